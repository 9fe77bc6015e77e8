// SPDX-License-Identifier: GPL-2.0
/* One peer: kicking its work item, and holding packets for the peer. */
#include <net/netlink.h>

#include "ipoib.h"
#include "common/monitor.h"

/**
 * ipoib_peer_kick() - run a peer's work item as soon as possible
 * @peer: the peer
 *
 * Context: Any context. The caller keeps @peer alive, for example by RCU.
 */
void ipoib_peer_kick(struct ipoib_peer *peer)
{
	unsigned long flags;

	spin_lock_irqsave(&peer->work_lock, flags);
	if (!peer->dead)
		mod_delayed_work(ipoib_conn_wq, &peer->work, 0);
	spin_unlock_irqrestore(&peer->work_lock, flags);
}

/*
 * Adds up the time in which packets are held. The work item can measure that time, because the
 * first held packet kicks it, and it is the work item that releases the last.
 */
static void ipoib_peer_time_hold(struct ipoib_peer *peer)
{
	unsigned long now = jiffies;

	if (peer->holding)
		WRITE_ONCE(peer->held_for, peer->held_for + now - peer->held_at);
	peer->holding = ipoib_hold_count(&peer->hold);
	peer->held_at = now;
}

void ipoib_peer_begin_work(struct ipoib_peer *peer)
{
	ipoib_peer_time_hold(peer);
	peer->wake_at = jiffies + MAX_JIFFY_OFFSET / 2;
}

/**
 * ipoib_peer_wake_at() - have the work item run again by a certain time
 * @peer: the peer
 * @when: in jiffies. The request lasts for one run, so each run of the work item must ask anew
 *
 * Context: The peer's work item.
 */
void ipoib_peer_wake_at(struct ipoib_peer *peer, unsigned long when)
{
	if (time_before(when, peer->wake_at))
		peer->wake_at = when;
}

/*
 * Queues the next run of the work item, for wake_at. If the peer was kicked during this run, the
 * work item is queued already and still runs at once.
 */
void ipoib_peer_requeue_work(struct ipoib_peer *peer)
{
	ipoib_peer_time_hold(peer);
	queue_delayed_work(ipoib_conn_wq, &peer->work, max_t(long, peer->wake_at - jiffies, 1));
}

/* Makes the current run of the work item the last, even if the peer is kicked again. */
void ipoib_peer_stop_work(struct ipoib_peer *peer)
{
	spin_lock_irq(&peer->work_lock);
	peer->dead = true;
	spin_unlock_irq(&peer->work_lock);
	cancel_delayed_work(&peer->work);
}

/* From now on the peer takes no packet to hold and no new connection. */
void ipoib_peer_mark_retired(struct ipoib_peer *peer)
{
	spin_lock(&peer->lock);
	WRITE_ONCE(peer->retired, true);
	spin_unlock(&peer->lock);
	ipoib_peer_kick(peer);
}

void ipoib_peer_mark_used(struct ipoib_peer *peer)
{
	bool was_idle = !ipoib_peer_is_active(peer);

	WRITE_ONCE(peer->last_used, jiffies);
	/* The path of an idle peer is not kept up to date, so it may need a query now. */
	if (was_idle)
		ipoib_peer_kick(peer);
}

void ipoib_peer_mark_heard_since(struct ipoib_peer *peer, unsigned long when)
{
	if (time_before(READ_ONCE(peer->last_heard), when))
		WRITE_ONCE(peer->last_heard, when);
}

/* Adds the peer's address to the netlink message @skb, in any context. Returns 0 or -EMSGSIZE. */
int ipoib_peer_put_address(struct sk_buff *skb, const struct ipoib_peer *peer)
{
	struct ipoib_addr addr = peer->addr;

	addr.flags = READ_ONCE(peer->tx.flags);
	return nla_put(skb, IPOIB_A_ADDRESS, sizeof(addr), &addr);
}

/*
 * Adds the peer's last error, if it has one, to the netlink message @skb. The caller holds the
 * peer's lock. Returns 0 or -EMSGSIZE.
 */
int ipoib_peer_put_error(struct sk_buff *skb, const struct ipoib_peer *peer)
{
	char text[IPOIB_ERROR_LEN];

	lockdep_assert_held(&peer->lock);

	if (!peer->error_what)
		return 0;
	snprintf(text, sizeof(text), "%s: %s", peer->error_what, peer->error_why);
	return nla_put_string(skb, IPOIB_A_LAST_ERROR, text);
}

static int ipoib_peer_fill_error(struct sk_buff *skb, void *object)
{
	struct ipoib_peer *peer = object;
	int err;

	spin_lock_bh(&peer->lock);
	err = ipoib_peer_put_address(skb, peer) ?: ipoib_peer_put_error(skb, peer);
	spin_unlock_bh(&peer->lock);
	return err;
}

/**
 * ipoib_peer_set_error() - record and report a peer's last error, for ipoibctl
 * @peer: the peer
 * @what: what failed; a static string
 * @why: its cause; a static string
 *
 * Context: The peer's work item. Takes the peer's lock.
 */
void ipoib_peer_set_error(struct ipoib_peer *peer, const char *what, const char *why)
{
	spin_lock_bh(&peer->lock);
	peer->error_what = what;
	peer->error_why = why;
	peer->error_at = ktime_get();
	spin_unlock_bh(&peer->lock);
	ipoib_monitor_report(peer->priv->dev, IPOIB_CMD_PEER_ERROR_NTF, ipoib_peer_fill_error,
			     peer);
}

/**
 * ipoib_peer_want_conn() - ask for a connection to a peer
 * @peer: the peer
 * @class: the traffic class that would use the connection
 * @queue: the queue that would use the connection
 *
 * Context: The transmit path, under RCU; or the peer's work item.
 */
noinline void ipoib_peer_want_conn(struct ipoib_peer *peer, unsigned int class, unsigned int queue)
{
	unsigned int queues = ipoib_class_queues(peer->priv);
	/* The number of classes may have changed since the caller looked. */
	unsigned int bit = (class * queues + queue % queues) % IPOIB_MAX_QUEUES;

	if (!test_bit(bit, &peer->wanted) && !test_and_set_bit(bit, &peer->wanted))
		ipoib_peer_kick(peer);
}

/**
 * ipoib_peer_hold() - keep a packet until its peer has a path or a connection
 * @peer: the peer
 * @skb: consumed
 *
 * Context: The transmit path, under RCU. Takes the peer's lock.
 */
noinline void ipoib_peer_hold(struct ipoib_peer *peer, struct sk_buff *skb)
{
	bool soon = ipoib_peer_has_route(peer) ||
		    (READ_ONCE(peer->hold.gated) && rcu_access_pointer(peer->path.ah));

	spin_lock(&peer->lock);
	if (peer->retired)
		ipoib_drop(peer->priv, skb, IPOIB_TX_DROP_DOWN, &peer->addr);
	else if (ipoib_hold_add(&peer->hold, skb, !soon))
		ipoib_peer_kick(peer);
	spin_unlock(&peer->lock);
}

/**
 * ipoib_peer_put_back() - hold packets that a connection has not delivered
 * @peer: the peer, whose route is changing
 * @packets: consumed; they go ahead of the packets that are held already
 *
 * Context: The peer's work item, with no lock held. Takes the peer's lock.
 */
void ipoib_peer_put_back(struct ipoib_peer *peer, struct sk_buff_head *packets)
{
	spin_lock_bh(&peer->lock);
	ipoib_fq_put_back(&peer->hold.fq, packets);
	spin_unlock_bh(&peer->lock);
}

/**
 * ipoib_peer_release_held() - offer a peer's held packets to the transmit path again
 * @peer: the peer
 *
 * Context: The peer's work item, with no lock held.
 */
void ipoib_peer_release_held(struct ipoib_peer *peer)
{
	ipoib_hold_release(&peer->hold, peer->priv->peers.ops->retry, peer);
}

void ipoib_peer_drop_held(struct ipoib_peer *peer, enum ipoib_counter reason)
{
	spin_lock_bh(&peer->lock);
	ipoib_hold_purge(&peer->hold, reason);
	spin_unlock_bh(&peer->lock);
}

struct ipoib_peer *ipoib_peer_alloc(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				    work_func_t work)
{
	struct ipoib_peer *peer = kzalloc(sizeof(*peer), GFP_ATOMIC | __GFP_NOWARN);

	if (!peer)
		return NULL;

	peer->priv = priv;
	peer->addr = *addr;
	peer->last_used = jiffies;
	peer->last_heard = jiffies - IPOIB_ACTIVE_TIME;
	peer->retry.at = jiffies;
	peer->entry.sibling_at = jiffies - 2 * IPOIB_ACTIVE_TIME;
	peer->retry.silence_from = jiffies;
	peer->dry.last_end = jiffies - IPOIB_ACTIVE_TIME;
	peer->tx.ud_fragment_id = U64_MAX;
	spin_lock_init(&peer->lock);
	spin_lock_init(&peer->work_lock);
	ipoib_fq_init(&peer->hold.fq, priv, &peer->lock, &peer->addr, IPOIB_TX_DROP_HOLD_FULL);
	INIT_LIST_HEAD(&peer->conns.list);
	INIT_DELAYED_WORK(&peer->work, work);
	return peer;
}
