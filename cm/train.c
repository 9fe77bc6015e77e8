// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving a train. Its parts wait for the last one, because GRO joins only what it gets in one
 * poll. Each part is a complete packet that has been checked, so whatever ends the wait early
 * loses nothing, and the sender's word that more will follow needs no trust.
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
 * An interface holds no more parts than `ethtool -G rx` gives it buffers.
 *
 * Context: The connection's NAPI. Takes the train's lock.
 * Return: false if the train ends here.
 */
bool ipoib_train_hold(struct ipoib_conn *conn, struct sk_buff *skb)
{
	struct ipoib_dev *priv = conn->peer->priv;
	struct ipoib_train *train = &conn->train;

	/* UC can lose the last part, and TCP would then wait for those that had arrived. */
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
 * ipoib_train_take() - end the wait
 * @conn: the connection
 * @parts: gets those that were held, in order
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

/* Delivers what there is of a train that has broken off. For the peer's work item. */
void ipoib_train_give_up(struct ipoib_conn *conn, bool closed)
{
	struct ipoib_train *train = &conn->train;

	if (!ipoib_train_is_open(train))
		return;

	spin_lock_bh(&train->parts.lock);
	if (closed || time_is_before_eq_jiffies(train->began + IPOIB_TRAIN_PATIENCE)) {
		atomic_sub(skb_queue_len(&train->parts), &conn->peer->priv->held_parts);
		ipoib_gro_bypass(&train->parts);
		/* NAPI's next packet must come after these. */
		smp_store_release(&train->open, false);
	}
	spin_unlock_bh(&train->parts.lock);
}

void ipoib_train_init(struct ipoib_conn *conn)
{
	__skb_queue_head_init(&conn->train.parts);
	/* The stack runs under this lock, so it cannot share lockdep's class of all skb queues. */
	spin_lock_init(&conn->train.parts.lock);
}
