// SPDX-License-Identifier: GPL-2.0
/*
 * The peer table. Each peer has a work item of its own that does all its slow
 * business, so one peer never waits for another.
 */
#include <linux/jhash.h>
#include <linux/rhashtable.h>
#include <linux/sched/mm.h>

#include "ipoib.h"
#include "netdev/tx.h"

/* Eviction runs in a work item. The table may overshoot its limit by this much meanwhile. */
#define IPOIB_PEER_SLACK	256
#define IPOIB_PEER_MIN_LIFE	(60 * HZ)

/* The subnet prefix is nearly always the same, so it is compared but not hashed. */
static u32 ipoib_addr_hash(const void *key, u32 len, u32 seed)
{
	const u32 *word = key;

	return jhash_3words(word[0], word[3], word[4], seed);
}

static int ipoib_addr_differs(struct rhashtable_compare_arg *arg, const void *peer)
{
	const u32 *a = arg->key, *b = (const u32 *)&((const struct ipoib_peer *)peer)->addr;

	return !!((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) | (a[4] ^ b[4]));
}

static const struct rhashtable_params ipoib_by_addr = {
	.hashfn = ipoib_addr_hash,
	.obj_cmpfn = ipoib_addr_differs,
	.head_offset = offsetof(struct ipoib_peer, hash_node),
	.key_offset = offsetof(struct ipoib_peer, addr),
	.key_len = sizeof(struct ipoib_addr),
	.automatic_shrinking = true,
};

static const struct rhashtable_params ipoib_by_gid = {
	.head_offset = offsetof(struct ipoib_peer, gid_node),
	.key_offset = offsetof(struct ipoib_peer, addr.gid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

/* Safe in any context, for a peer that RCU or one of its connections keeps. */
void ipoib_peer_kick(struct ipoib_peer *peer)
{
	unsigned long flags;

	spin_lock_irqsave(&peer->work_lock, flags);
	if (!peer->dead)
		mod_delayed_work(ipoib_conn_wq, &peer->work, 0);
	spin_unlock_irqrestore(&peer->work_lock, flags);
}

void ipoib_peer_wake_at(struct ipoib_peer *peer, unsigned long when)
{
	if (time_before(when, peer->wake_at))
		peer->wake_at = when;
}

/* Both strings are static. */
void ipoib_peer_set_error(struct ipoib_peer *peer, const char *what, const char *why)
{
	spin_lock_bh(&peer->lock);
	peer->error_what = what;
	peer->error_why = why;
	spin_unlock_bh(&peer->lock);
}

void ipoib_peer_want_conn(struct ipoib_peer *peer, unsigned int queue)
{
	if (!test_bit(queue, &peer->wanted) && !test_and_set_bit(queue, &peer->wanted))
		ipoib_peer_kick(peer);
}

void ipoib_peer_hold(struct ipoib_peer *peer, struct sk_buff *skb)
{
	spin_lock(&peer->lock);
	if (peer->retired) {
		ipoib_drop(peer->priv, skb, IPOIB_TX_DROP_DOWN);
	} else {
		/* What it waits for may have come since the caller looked. */
		if (!ipoib_hold_count(&peer->hold))
			ipoib_peer_kick(peer);
		ipoib_hold_add(peer->priv, &peer->hold, skb);
	}
	spin_unlock(&peer->lock);
}

void ipoib_peer_release_held(struct ipoib_peer *peer)
{
	ipoib_hold_release(peer->priv, &peer->hold, &peer->lock, ipoib_tx_retry_peer, peer);
}

void ipoib_peer_drop_held(struct ipoib_peer *peer, enum ipoib_counter reason)
{
	spin_lock_bh(&peer->lock);
	ipoib_hold_purge(peer->priv, &peer->hold, reason);
	spin_unlock_bh(&peer->lock);
}

/* Later packets make a new peer. This one's work item takes it apart. */
static void ipoib_peer_retire(struct ipoib_peer *peer)
{
	struct ipoib_peers *peers = &peer->priv->peers;

	lockdep_assert_held(&peers->lock);

	if (peer->retired)
		return;

	rhashtable_remove_fast(&peers->by_addr, &peer->hash_node, ipoib_by_addr);
	rhltable_remove(&peers->by_gid, &peer->gid_node, ipoib_by_gid);
	peers->count--;

	spin_lock(&peer->lock);
	WRITE_ONCE(peer->retired, true);
	spin_unlock(&peer->lock);
	ipoib_peer_kick(peer);
}

static void ipoib_peer_free(struct ipoib_peer *peer)
{
	struct ipoib_peers *peers = &peer->priv->peers;

	spin_lock_irq(&peer->work_lock);
	peer->dead = true;
	spin_unlock_irq(&peer->work_lock);
	cancel_delayed_work(&peer->work);

	/* Wakes under the lock, which the waiter takes before it lets the interface go. */
	spin_lock_bh(&peers->lock);
	list_del_rcu(&peer->node);
	if (list_empty(&peers->list))
		wake_up(&peers->gone);
	spin_unlock_bh(&peers->lock);
	kfree_rcu(peer, rcu);
}

/* Returns true when nothing is left of the peer but its memory. */
static bool ipoib_peer_dismantle(struct ipoib_peer *peer)
{
	ipoib_peer_drop_held(peer, IPOIB_TX_DROP_DOWN);
	ipoib_cm_step(peer, false);
	return ipoib_path_release(peer) && !READ_ONCE(peer->nr_conns);
}

static void ipoib_peer_expire(struct ipoib_peer *peer)
{
	unsigned long life = max_t(unsigned long, READ_ONCE(ipoib_params.idle_timeout) * HZ,
				   IPOIB_PEER_MIN_LIFE);
	struct ipoib_peers *peers = &peer->priv->peers;

	if (READ_ONCE(peer->nr_conns))
		return;

	if (time_is_after_jiffies(READ_ONCE(peer->last_used) + life)) {
		ipoib_peer_wake_at(peer, READ_ONCE(peer->last_used) + life);
		return;
	}
	spin_lock_bh(&peers->lock);
	ipoib_peer_retire(peer);
	spin_unlock_bh(&peers->lock);
}

static void ipoib_peer_maintain(struct ipoib_peer *peer)
{
	if (ipoib_hold_count(&peer->hold)) {
		ipoib_hold_gate(&peer->hold, &peer->lock);
		ipoib_peer_release_held(peer);
	}
	ipoib_cm_step(peer, ipoib_path_step(peer));
	if (ipoib_hold_count(&peer->hold))
		ipoib_peer_wake_at(peer, jiffies + IPOIB_TICK / 4);
	ipoib_peer_expire(peer);
}

static void ipoib_peer_work(struct work_struct *work)
{
	struct ipoib_peer *peer = container_of(work, struct ipoib_peer, work.work);
	/* Writeback may be waiting for this connection. */
	unsigned int noio = memalloc_noio_save();
	bool finished = false;

	peer->wake_at = jiffies + MAX_JIFFY_OFFSET / 2;
	if (READ_ONCE(peer->retired))
		finished = ipoib_peer_dismantle(peer);
	else
		ipoib_peer_maintain(peer);

	if (finished)
		ipoib_peer_free(peer);
	else
		queue_delayed_work(ipoib_conn_wq, &peer->work,
				   max_t(long, peer->wake_at - jiffies, 1));
	memalloc_noio_restore(noio);
}

static struct ipoib_peer *ipoib_peer_alloc(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_peer *peer = kzalloc(sizeof(*peer), GFP_ATOMIC | __GFP_NOWARN);

	if (!peer)
		return NULL;

	peer->priv = priv;
	peer->addr = *addr;
	peer->last_used = jiffies;
	peer->last_heard = jiffies - IPOIB_ACTIVE_TIME;
	peer->retry_at = jiffies;
	peer->path.retry_at = jiffies;
	peer->ud_fragment_id = U64_MAX;
	spin_lock_init(&peer->lock);
	spin_lock_init(&peer->work_lock);
	ipoib_hold_init(&peer->hold);
	INIT_LIST_HEAD(&peer->conns);
	INIT_LIST_HEAD(&peer->path.waiting);
	INIT_DELAYED_WORK(&peer->work, ipoib_peer_work);
	return peer;
}

/* A host that reboots comes back with its old GID and, often, a new QPN. */
static void ipoib_peers_mark_replaced(struct ipoib_peer *peer)
{
	struct rhlist_head *same_gid, *pos;
	struct ipoib_peer *other;

	same_gid = rhltable_lookup(&peer->priv->peers.by_gid, peer->addr.gid, ipoib_by_gid);
	rhl_for_each_entry_rcu(other, pos, same_gid, gid_node) {
		if (other == peer || !READ_ONCE(other->nr_conns))
			continue;
		WRITE_ONCE(other->replaced_at, jiffies);
		/* Pairs with the acquire in ipoib_conn_idle_at(). */
		smp_store_release(&other->maybe_replaced, true);
		ipoib_peer_kick(other);
	}
}

static int ipoib_peer_insert(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	int err;

	err = rhltable_insert(&peers->by_gid, &peer->gid_node, ipoib_by_gid);
	if (err)
		return err;
	err = rhashtable_insert_fast(&peers->by_addr, &peer->hash_node, ipoib_by_addr);
	if (err) {
		rhltable_remove(&peers->by_gid, &peer->gid_node, ipoib_by_gid);
		return err;
	}

	peer->id = ++peers->next_id;
	list_add_tail_rcu(&peer->node, &peers->list);
	if (++peers->count > READ_ONCE(ipoib_params.max_peers))
		queue_work(ipoib_conn_wq, &peers->trim);
	return 0;
}

static struct ipoib_peer *ipoib_peer_add(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_peers *peers = &priv->peers;
	struct ipoib_peer *peer = ipoib_peer_find(priv, addr);

	lockdep_assert_held(&peers->lock);

	if (peer)
		return peer;
	if (!peers->open)
		return ERR_PTR(-ENETDOWN);
	if (peers->count >= READ_ONCE(ipoib_params.max_peers) + IPOIB_PEER_SLACK) {
		queue_work(ipoib_conn_wq, &peers->trim);
		return ERR_PTR(-ENOSPC);
	}

	peer = ipoib_peer_alloc(priv, addr);
	if (!peer)
		return ERR_PTR(-ENOMEM);
	if (ipoib_peer_insert(peers, peer)) {
		kfree_rcu(peer, rcu);
		return ERR_PTR(-ENOMEM);
	}
	ipoib_peers_mark_replaced(peer);
	return peer;
}

/* Under RCU. @addr is aligned for hashing and has its flags zeroed. */
struct ipoib_peer *ipoib_peer_find(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	return rhashtable_lookup(&priv->peers.by_addr, addr, ipoib_by_addr);
}

/* The same, but makes the peer if need be, and marks it as in use. */
struct ipoib_peer *ipoib_peer_get(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_peer *peer = ipoib_peer_find(priv, addr);

	if (unlikely(!peer)) {
		spin_lock_bh(&priv->peers.lock);
		peer = ipoib_peer_add(priv, addr);
		spin_unlock_bh(&priv->peers.lock);
	} else if (time_is_before_jiffies(READ_ONCE(peer->last_used))) {
		bool woken = !ipoib_peer_is_active(peer);

		WRITE_ONCE(peer->last_used, jiffies);
		/* Its path may have gone stale while it slept. */
		if (woken)
			ipoib_peer_kick(peer);
	}
	return peer;
}

static struct ipoib_peer *ipoib_peers_longest_idle(struct ipoib_peers *peers)
{
	struct ipoib_peer *peer, *idlest = NULL;

	list_for_each_entry_rcu(peer, &peers->list, node)
		if (!READ_ONCE(peer->retired) &&
		    (!idlest ||
		     time_before(READ_ONCE(peer->last_used), READ_ONCE(idlest->last_used))))
			idlest = peer;
	return idlest;
}

static void ipoib_peers_trim(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, peers.trim);
	struct ipoib_peers *peers = &priv->peers;

	while (READ_ONCE(peers->count) > READ_ONCE(ipoib_params.max_peers)) {
		struct ipoib_peer *peer;

		rcu_read_lock();
		peer = ipoib_peers_longest_idle(peers);
		if (peer) {
			spin_lock_bh(&peers->lock);
			ipoib_peer_retire(peer);
			spin_unlock_bh(&peers->lock);
			ipoib_count(priv, IPOIB_PEER_EVICTIONS);
		}
		rcu_read_unlock();
		cond_resched();
	}
}

/* The parameters can be lowered at any time, and an idle peer would sleep through that. */
static void ipoib_peers_follow_limits(struct ipoib_dev *priv)
{
	unsigned int idle_timeout = READ_ONCE(ipoib_params.idle_timeout);
	struct ipoib_peers *peers = &priv->peers;

	if (idle_timeout < peers->idle_timeout)
		ipoib_peers_kick_all(priv);
	peers->idle_timeout = idle_timeout;
	if (READ_ONCE(peers->count) > READ_ONCE(ipoib_params.max_peers))
		queue_work(ipoib_conn_wq, &peers->trim);
}

/* Peers in use get their work item run once a tick, which spares the fast path all timers. */
void ipoib_peers_tick(struct ipoib_dev *priv)
{
	struct ipoib_peers *peers = &priv->peers;
	struct ipoib_peer *peer;

	rcu_read_lock();
	list_for_each_entry_rcu(peer, &peers->list, node) {
		if (!ipoib_peer_is_active(peer))
			continue;
		ipoib_path_watch(peer,
				 test_bit(READ_ONCE(peer->path.dlid) % IPOIB_LIDS,
					  peers->heard_lids) ||
				 time_is_after_jiffies(READ_ONCE(peer->last_heard) + IPOIB_TICK));
		ipoib_peer_kick(peer);
	}
	rcu_read_unlock();

	bitmap_zero(peers->heard_lids, IPOIB_LIDS);
	ipoib_peers_follow_limits(priv);
}

void ipoib_peers_kick_all(struct ipoib_dev *priv)
{
	struct ipoib_peer *peer;

	rcu_read_lock();
	list_for_each_entry_rcu(peer, &priv->peers.list, node)
		ipoib_peer_kick(peer);
	rcu_read_unlock();
}

void ipoib_peers_retire_all(struct ipoib_dev *priv)
{
	struct ipoib_peer *peer;

	spin_lock_bh(&priv->peers.lock);
	list_for_each_entry(peer, &priv->peers.list, node)
		ipoib_peer_retire(peer);
	spin_unlock_bh(&priv->peers.lock);
}

static void ipoib_peers_set_open(struct ipoib_peers *peers, bool open)
{
	spin_lock_bh(&peers->lock);
	peers->open = open;
	spin_unlock_bh(&peers->lock);
}

void ipoib_peers_open(struct ipoib_dev *priv)
{
	ipoib_peers_set_open(&priv->peers, true);
}

static bool ipoib_peers_are_gone(struct ipoib_peers *peers)
{
	bool gone;

	spin_lock_bh(&peers->lock);
	gone = list_empty(&peers->list);
	spin_unlock_bh(&peers->lock);
	return gone;
}

/* Every stage of a peer's teardown has a deadline, so the wait ends. */
void ipoib_peers_close(struct ipoib_dev *priv)
{
	struct ipoib_peers *peers = &priv->peers;

	ipoib_peers_set_open(peers, false);
	ipoib_peers_retire_all(priv);
	cancel_work_sync(&peers->trim);
	wait_event(peers->gone, ipoib_peers_are_gone(peers));
}

int ipoib_peers_init(struct ipoib_dev *priv)
{
	struct ipoib_peers *peers = &priv->peers;
	int err;

	spin_lock_init(&peers->lock);
	INIT_LIST_HEAD(&peers->list);
	ipoib_paths_init(&peers->paths);
	init_waitqueue_head(&peers->gone);
	INIT_WORK(&peers->trim, ipoib_peers_trim);

	peers->heard_lids = kvzalloc(IPOIB_LIDS / BITS_PER_BYTE, GFP_KERNEL);
	if (!peers->heard_lids)
		return -ENOMEM;
	err = rhashtable_init(&peers->by_addr, &ipoib_by_addr);
	if (err)
		goto free_lids;
	err = rhltable_init(&peers->by_gid, &ipoib_by_gid);
	if (!err)
		return 0;

	rhashtable_destroy(&peers->by_addr);
free_lids:
	kvfree(peers->heard_lids);
	return err;
}

void ipoib_peers_destroy(struct ipoib_dev *priv)
{
	rhltable_destroy(&priv->peers.by_gid);
	rhashtable_destroy(&priv->peers.by_addr);
	kvfree(priv->peers.heard_lids);
}
