// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving a train. The parts of a train wait for its last part, because GRO joins only what it
 * gets in one poll. Each part is a complete packet that has been checked, so ending the wait early
 * loses nothing, and we need not trust the sender's word that more parts will follow.
 */
#include "cm/conn.h"
#include "packet/gro.h"

/* Parts that have waited for this long are delivered when the peer's work item next runs. */
#define IPOIB_TRAIN_PATIENCE (HZ / 10)

/**
 * ipoib_train_hold() - let a part of a train wait for the rest
 * @conn: the connection
 * @skb: a TCP packet whose sender has announced another part; consumed only if this returns true
 *
 * No more parts wait on an interface than the ring size that `ethtool -G rx` sets.
 *
 * Context: The connection's NAPI. Takes the train's lock.
 * Return: true if @skb now waits; false if the train ends with @skb.
 */
bool ipoib_train_hold(struct ipoib_conn *conn, struct sk_buff *skb)
{
	struct ipoib_dev *priv = conn->peer->priv;
	struct ipoib_train *train = &conn->train;

	/* UC can lose the last part, and the parts that had arrived would then be kept from TCP. */
	if (conn->transport != IPOIB_RC || !ipoib_gro_makes_big(skb) ||
	    skb_queue_len_lockless(&train->parts) >= IPOIB_TRAIN_PARTS - 1 ||
	    atomic_read(&priv->held_parts) >= READ_ONCE(priv->config.rx_ring))
		return false;

	atomic_inc(&priv->held_parts);
	spin_lock(&train->parts.lock);
	if (!train->open)
		train->began = jiffies;
	WRITE_ONCE(train->open, true);
	__skb_queue_tail(&train->parts, skb);
	spin_unlock(&train->parts.lock);
	return true;
}

/**
 * ipoib_train_take() - end the wait of a train's parts, and hand them to the caller
 * @conn: the connection
 * @parts: initialised here; gets the parts that were waiting, in order
 *
 * Context: The connection's NAPI. Takes the train's lock.
 */
void ipoib_train_take(struct ipoib_conn *conn, struct sk_buff_head *parts)
{
	__skb_queue_head_init(parts);
	spin_lock(&conn->train.parts.lock);
	skb_queue_splice_init(&conn->train.parts, parts);
	WRITE_ONCE(conn->train.open, false);
	spin_unlock(&conn->train.parts.lock);
	atomic_sub(skb_queue_len(parts), &conn->peer->priv->held_parts);
}

/*
 * Delivers the waiting parts of a train that has broken off: at once if the connection is @closed,
 * and otherwise after IPOIB_TRAIN_PATIENCE. Called in the peer's work item.
 */
void ipoib_train_give_up(struct ipoib_conn *conn, bool closed)
{
	struct ipoib_train *train = &conn->train;

	if (!ipoib_train_is_open(train))
		return;

	spin_lock_bh(&train->parts.lock);
	if (closed || time_is_before_eq_jiffies(train->began + IPOIB_TRAIN_PATIENCE)) {
		atomic_sub(skb_queue_len(&train->parts), &conn->peer->priv->held_parts);
		ipoib_gro_bypass(&train->parts);
		/* NAPI's next packet must follow the parts that were just delivered. */
		smp_store_release(&train->open, false);
	}
	spin_unlock_bh(&train->parts.lock);
}

void ipoib_train_init(struct ipoib_conn *conn)
{
	__skb_queue_head_init(&conn->train.parts);
	/*
	 * The stack runs under this lock, so the lock needs a lockdep class of its own, and not the
	 * one that all skb queues share.
	 */
	spin_lock_init(&conn->train.parts.lock);
}
