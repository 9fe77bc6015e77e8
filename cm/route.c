// SPDX-License-Identifier: GPL-2.0
/*
 * Which connection each class and queue sends on, and changing that without reordering a flow.
 *
 * While the route changes, the peer holds all packets that a connection could carry. The held
 * packets are released once every earlier send has completed, both on the connections and on UD.
 * The earlier packets may then still lie in the receiver's CQs, so the receiver sweeps its other
 * CQs before it delivers the first packets of a new connection.
 */
#include "cm/dry.h"
#include "cm/route.h"
#include "neigh/question.h"
#include "packet/gro.h"

/*
 * While a change of route waits for completions, the peer's work item puts off its slow verbs calls
 * for up to this long. The answer to an ARP or ND question is awaited for the same time.
 */
#define IPOIB_ROUTE_HURRY (HZ / 10)
/*
 * If more than this many bytes of a new connection wait for the sweep of the other CQs, they are
 * delivered without waiting any longer.
 */
#define IPOIB_FIRST_BYTES SZ_2M

/*
 * Empty datagrams that follow the last real datagrams to a peer. Each empty datagram holds a
 * reference to the fence until its skb is freed, and the peer holds one more.
 */
struct ipoib_fence {
	refcount_t refs;
	struct ipoib_peer __rcu *peer;
};

static void ipoib_fence_put(struct ipoib_fence *fence)
{
	if (refcount_dec_and_test(&fence->refs))
		kfree(fence);
}

static void ipoib_fence_passed(struct sk_buff *skb)
{
	struct ipoib_fence *fence = skb_shinfo(skb)->destructor_arg;
	struct ipoib_peer *peer;

	rcu_read_lock();
	peer = rcu_dereference(fence->peer);
	ipoib_fence_put(fence);
	if (peer)
		ipoib_peer_kick(peer);
	rcu_read_unlock();
}

static void ipoib_route_drop_fence(struct ipoib_peer *peer)
{
	struct ipoib_fence *fence = peer->route.fence;

	ipoib_question_end(peer);
	if (!fence)
		return;

	RCU_INIT_POINTER(fence->peer, NULL);
	ipoib_fence_put(fence);
	peer->route.fence = NULL;
}

static void ipoib_route_send_fence(struct ipoib_peer *peer, struct ipoib_path *path,
				   unsigned int queue)
{
	struct ipoib_ah *ah = rcu_dereference_protected(path->ah, true);
	struct sk_buff *skb = ah ? ipoib_frame_empty(ah) : NULL;

	if (!skb)
		return;

	refcount_inc(&peer->route.fence->refs);
	skb_shinfo(skb)->destructor_arg = peer->route.fence;
	skb->destructor = ipoib_fence_passed;
	ipoib_ud_send_fence(peer->priv, skb, queue);
}

/*
 * Sends a fence on each queue whose datagrams have stood in for a connection. A provider does not
 * report when a datagram has left, but it frees the skbs of a queue in order, so the fence's
 * destructor tells. If there is no memory for a fence, the held packets do not wait for one.
 */
static void ipoib_route_raise_fence(struct ipoib_peer *peer, bool plain)
{
	/* The full barrier pairs with the one in ipoib_tx_may_stand_in(). */
	unsigned long used = xchg(&peer->tx.stood_in, 0);
	struct ipoib_fence *fence = peer->route.fence;
	struct ipoib_path *path;
	unsigned int queue;

	if (!used || !rcu_access_pointer(peer->path.ah))
		return;

	/*
	 * The in-tree driver lets a connection's packets overtake datagrams of the same poll, so a
	 * plain peer must also answer a question, to show that its stack has had the datagrams.
	 */
	peer->route.must_ask |= plain;
	if (!fence) {
		fence = kzalloc(sizeof(*fence), GFP_KERNEL | __GFP_NOWARN);
		if (!fence)
			return;
		refcount_set(&fence->refs, 1);
		RCU_INIT_POINTER(fence->peer, peer);
		peer->route.fence = fence;
	}
	for (queue = 0; queue < READ_ONCE(peer->priv->dev->real_num_tx_queues); queue++)
		if (used & BIT(queue % BITS_PER_LONG))
			ipoib_for_each_path(path, peer)
				ipoib_route_send_fence(peer, path, queue);
}

static struct ipoib_conn *ipoib_route_own_conn(struct ipoib_peer *peer, u16 qos, unsigned int queue)
{
	struct ipoib_conn *conn;

	ipoib_for_each_conn(conn, peer)
		if (conn->routed && ipoib_conn_is_for(conn, qos, queue))
			return conn;
	return NULL;
}

/*
 * Returns the next routed connection of the QoS class @qos after @last, wrapping around at the end
 * of the list; or NULL if the class has no routed connection.
 */
static struct ipoib_conn *ipoib_route_next_lender(struct ipoib_peer *peer, u16 qos,
						  struct ipoib_conn *last)
{
	struct ipoib_conn *conn, *first = NULL;
	bool past = false;

	ipoib_for_each_conn(conn, peer) {
		if (!conn->routed || conn->qos != qos)
			continue;
		if (past)
			return conn;
		first = first ?: conn;
		past = conn == last;
	}
	return first;
}

/*
 * A queue without a connection of its own borrows a connection of its QoS class; failing that, one
 * without a QoS class; failing that, @any. The lending connections take turns, so that the flows of
 * a dead path spread over the other paths. A queue keeps the lender that it had in the old table,
 * because the receiver restores the order of a flow only when a new connection begins.
 */
static void ipoib_route_fill_class(struct ipoib_conn_table *table, unsigned int class,
				   struct ipoib_conn *any)
{
	struct ipoib_peer *peer = any->peer;
	struct ipoib_conn_table *old = rcu_dereference_protected(peer->route.table, true);
	u16 qos = ipoib_class_qos(peer->priv, class);
	struct ipoib_conn *lender = NULL, *before;
	unsigned int queue, entry;

	for (queue = 0; queue < table->queues; queue++) {
		entry = class * table->queues + queue;
		table->conns[entry] = ipoib_route_own_conn(peer, qos, queue);
		if (table->conns[entry])
			continue;

		lender = ipoib_route_next_lender(peer, qos, lender) ?:
			 ipoib_route_next_lender(peer, 0, lender) ?: any;
		before = old && entry < old->classes * old->queues ? old->conns[entry] : NULL;
		if (before && before->routed && before->qos == lender->qos)
			table->conns[entry] = before;
		else
			table->conns[entry] = lender;
		table->borrowed |= BIT(entry);
	}
}

static struct ipoib_conn_table *ipoib_route_make_table(struct ipoib_conn *any)
{
	struct ipoib_dev *priv = any->peer->priv;
	unsigned int class, classes = READ_ONCE(priv->config.classes.count);
	unsigned int queues = 1, paths = ipoib_path_count(priv);
	struct ipoib_conn_table *table;

	/* Each path gets the same number of queues, whether or not the netdev has that many. */
	if (any->hs.caps & IPOIB_CAP_MULTIQUEUE)
		queues = min(round_up(READ_ONCE(priv->config.channels), paths),
			     IPOIB_MAX_QUEUES / classes);
	table = kzalloc(struct_size(table, conns, classes * queues), GFP_KERNEL | __GFP_NOWARN);
	if (!table)
		return NULL;

	table->classes = classes;
	table->queues = queues;
	table->in_turn = paths > 1;
	for (class = 0; class < classes; class++)
		ipoib_route_fill_class(table, class, any);
	return table;
}

/*
 * Begins a change of route: pauses the connections, takes back the packets that wait for them, and
 * publishes the new route. ipoib_route_step() ends the change.
 */
void ipoib_route_change(struct ipoib_peer *peer)
{
	struct ipoib_conn_table *table = NULL;
	struct ipoib_conn *any = NULL, *conn;
	struct sk_buff_head packets;
	bool other_path;

	WRITE_ONCE(peer->route.changing, true);
	peer->route.hurry_until = jiffies + IPOIB_ROUTE_HURRY;

	ipoib_for_each_conn(conn, peer) {
		conn->routed = conn->state == IPOIB_CONN_ESTABLISHED && ipoib_conn_may_send(conn) &&
			       !conn->path_failed;
		if (!any && conn->routed)
			any = conn;
	}

	other_path = any && ipoib_path_count(peer->priv) > 1;
	__skb_queue_head_init(&packets);
	ipoib_for_each_conn(conn, peer) {
		if (conn->qp.ib)
			ipoib_sq_pause(&conn->sq, &peer->hold.fq, &packets, other_path);
		ipoib_qp_confirm_sends(conn);
	}
	ipoib_peer_put_back(peer, &packets);

	if (any && READ_ONCE(peer->priv->config.connected))
		table = ipoib_route_make_table(any);
	if (table)
		ipoib_route_raise_fence(peer, !any->hs.caps);
	/* A sender that sees the new table must also see route.changing set. */
	smp_wmb();
	table = rcu_replace_pointer(peer->route.table, table, true);
	rcu_assign_pointer(peer->route.any, any);
	kfree_rcu(table, rcu);
}

/*
 * Checks the packets that were sent before the change of route. Returns 0 if all have arrived,
 * -EAGAIN while some are on their way, and -EIO if a connection that had some has failed.
 */
static int ipoib_route_check_earlier(struct ipoib_peer *peer)
{
	int err = peer->route.fence && refcount_read(&peer->route.fence->refs) > 1 ? -EAGAIN : 0;
	struct ipoib_conn *conn;

	/* Ask only after the fence, or the question could overtake datagrams on another queue. */
	if (!err && peer->route.must_ask) {
		peer->route.must_ask = false;
		peer->route.hurry_until = jiffies + IPOIB_ROUTE_HURRY;
		ipoib_question_ask(peer);
	}
	if (ipoib_question_is_open(peer) && time_is_after_jiffies(peer->route.hurry_until))
		err = -EAGAIN;
	ipoib_for_each_conn(conn, peer) {
		if (conn->state != IPOIB_CONN_ESTABLISHED && conn->state != IPOIB_CONN_FINISHING)
			continue;
		if (READ_ONCE(conn->sq.halted) || conn->path_failed)
			return -EIO;
		if (ipoib_sq_is_busy(&conn->sq))
			err = -EAGAIN;
	}
	return err;
}

/*
 * Changes the route if the interface's mode calls for that, and ends a change of route once the
 * earlier packets have arrived. Returns true if the peer's work item should do nothing else for
 * now, because the held packets wait only for completions or an answer, which will kick the peer.
 */
bool ipoib_route_step(struct ipoib_peer *peer)
{
	struct ipoib_peer_route *route = &peer->route;
	bool due = rcu_access_pointer(route->any) && READ_ONCE(peer->priv->config.connected);
	struct ipoib_conn *conn;
	int err;

	if (READ_ONCE(peer->retired)) {
		ipoib_route_drop_fence(peer);
		return false;
	}
	if (due != !!rcu_access_pointer(route->table))
		ipoib_route_change(peer);
	if (!route->changing)
		return false;

	err = ipoib_route_check_earlier(peer);
	if (err) {
		bool hurry = time_is_after_jiffies(route->hurry_until);

		ipoib_peer_wake_at(peer, hurry ? route->hurry_until : jiffies + IPOIB_ROUTE_HURRY);
		return err == -EAGAIN && hurry;
	}
	if (ipoib_dry_is_redialling(peer))
		return false;

	ipoib_route_drop_fence(peer);
	ipoib_hold_gate(&peer->hold);
	ipoib_for_each_conn(conn, peer)
		if (conn->routed)
			ipoib_sq_resume(&conn->sq);
	WRITE_ONCE(route->changing, false);
	ipoib_peer_release_held(peer);
	return false;
}

static void ipoib_route_deliver(struct ipoib_conn_first *first)
{
	spin_lock_bh(&first->packets.lock);
	ipoib_gro_bypass(&first->packets);
	/*
	 * NAPI reads the flag without the lock, and its next packet must follow the packets above.
	 */
	smp_store_release(&first->delivered, true);
	spin_unlock_bh(&first->packets.lock);
}

static void ipoib_route_catch_up(struct work_struct *work)
{
	struct ipoib_conn *conn = container_of(work, struct ipoib_conn, first.work);
	struct ipoib_channel *ch;

	ipoib_for_each_channel(ch, conn->peer->priv)
		if (ch != conn->sq.ch)
			ipoib_channel_sweep(ch);
	ipoib_route_deliver(&conn->first);
}

/**
 * ipoib_route_defer() - deliver a new connection's packet after those in the other CQs
 * @conn: the connection
 * @skb: consumed
 *
 * Context: The connection's NAPI.
 */
noinline void ipoib_route_defer(struct ipoib_conn *conn, struct sk_buff *skb)
{
	struct ipoib_conn_first *first = &conn->first;
	bool now;

	spin_lock(&first->packets.lock);
	if (!first->bytes)
		queue_work(ipoib_conn_wq, &first->work);
	first->bytes += skb->truesize;
	now = first->delivered || first->bytes > IPOIB_FIRST_BYTES;
	__skb_queue_tail(&first->packets, skb);
	spin_unlock(&first->packets.lock);
	if (now)
		ipoib_route_deliver(first);
}

/* Delivers any first packets that still wait. The connection's QP must be gone. */
void ipoib_route_release_conn(struct ipoib_conn *conn)
{
	if (cancel_work_sync(&conn->first.work))
		ipoib_route_deliver(&conn->first);
}

void ipoib_route_init_conn(struct ipoib_conn *conn)
{
	__skb_queue_head_init(&conn->first.packets);
	/*
	 * The stack runs under this lock, so the lock needs a lockdep class of its own, and not the
	 * one that all skb queues share.
	 */
	spin_lock_init(&conn->first.packets.lock);
	INIT_WORK(&conn->first.work, ipoib_route_catch_up);
}
