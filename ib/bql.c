// SPDX-License-Identifier: GPL-2.0
/*
 * Byte queue limits. A frame is charged to the netdev queue that it came from until it leaves
 * its send ring, and the stack stops a queue that has too much outstanding.
 *
 * A provider uses the queues' own limits, without a lock, and resets them when it likes.
 * Connections then have a second limit, which stops a queue by the same bit. Either side may
 * clear that bit while the other wants it set, at no risk: a full ring is marked by another.
 */
#include <linux/sizes.h>

#include "ipoib.h"

/* One message of the largest size, so that light traffic never stops a queue. */
#define IPOIB_BQL_MIN SZ_64K

/* For the second limit. Under the queue's transmit lock. Returns true if the queue is stopped. */
bool ipoib_bql_stop_if_over(struct ipoib_dev *priv, unsigned int queue)
{
	struct netdev_queue *txq = netdev_get_tx_queue(priv->dev, queue);

	if (queue >= IPOIB_MAX_QUEUES || likely(dql_avail(priv->bql[queue].own) >= 0))
		return false;

	set_bit(__QUEUE_STATE_STACK_XOFF, &txq->state);
	/* Pairs with the barrier in ipoib_bql_complete(), so that one of the two wakes it. */
	smp_mb__after_atomic();
	if (dql_avail(priv->bql[queue].own) < 0)
		return true;
	clear_bit(__QUEUE_STATE_STACK_XOFF, &txq->state);
	return false;
}

static void ipoib_bql_complete(struct ipoib_bql *bql, struct netdev_queue *txq, unsigned int bytes)
{
	lockdep_assert_held(&bql->lock);

	if (!bql->own) {
		netdev_tx_completed_queue(txq, 1, bytes);
		return;
	}

	/* The bounds in the queue's sysfs files apply to both limits. */
	bql->own->max_limit = READ_ONCE(txq->dql.max_limit);
	bql->own->min_limit = READ_ONCE(txq->dql.min_limit);
	dql_completed(bql->own, bytes);
	/* Pairs with the barrier in ipoib_bql_stop_if_over(). */
	smp_mb();
	if (dql_avail(bql->own) >= 0 && test_and_clear_bit(__QUEUE_STATE_STACK_XOFF, &txq->state))
		netif_schedule_queue(txq);
}

/* Under the queue's transmit lock, before any of @frames can complete. Returns their bytes. */
unsigned int ipoib_bql_charge(struct ipoib_dev *priv, struct sk_buff_head *frames,
			      unsigned int queue, bool more)
{
	unsigned int bytes = 0;
	struct sk_buff *skb;

	skb_queue_walk(frames, skb) {
		ipoib_frame(skb)->queue = queue;
		ipoib_frame(skb)->charge = ipoib_frame_len(skb);
		bytes += ipoib_frame_len(skb);
	}
	if (!priv->bql[queue].own) {
		__netdev_tx_sent_queue(netdev_get_tx_queue(priv->dev, queue), bytes, more);
		return bytes;
	}

	dql_queued(priv->bql[queue].own, bytes);
	if (!more)
		ipoib_bql_stop_if_over(priv, queue);
	return bytes;
}

/* Takes a frame's charge off it, and returns that. The caller owes ipoib_bql_report(). */
unsigned int ipoib_bql_refund(struct ipoib_refunds *refunds, struct sk_buff *skb)
{
	struct ipoib_frame *frame = ipoib_frame(skb);
	unsigned int bytes = frame->charge;

	if (bytes) {
		frame->charge = 0;
		refunds->bytes[frame->queue] += bytes;
		WRITE_ONCE(refunds->queues, refunds->queues | BIT(frame->queue));
	}
	return bytes;
}

/* BQL sizes its limit by the bytes of each report, so a NAPI poll makes only one. */
void ipoib_bql_report(struct ipoib_channel *ch)
{
	struct ipoib_refunds *refunds = &ch->send.refunds;
	struct ipoib_dev *priv = ch->priv;
	unsigned long queues;

	lockdep_assert_held(&ch->send.lock);

	for (queues = refunds->queues; queues; queues &= queues - 1) {
		unsigned int queue = __ffs(queues);

		spin_lock(&priv->bql[queue].lock);
		ipoib_bql_complete(&priv->bql[queue], netdev_get_tx_queue(priv->dev, queue),
				   refunds->bytes[queue]);
		spin_unlock(&priv->bql[queue].lock);
		refunds->bytes[queue] = 0;
	}
	WRITE_ONCE(refunds->queues, 0);
}

static int ipoib_bql_create_own(struct ipoib_dev *priv)
{
	unsigned int i, queues = min_t(unsigned int, priv->dev->num_tx_queues, IPOIB_MAX_QUEUES);
	struct dql *limits = kvcalloc(queues, sizeof(*limits), GFP_KERNEL);

	if (!limits)
		return -ENOMEM;

	for (i = 0; i < queues; i++) {
		dql_init(&limits[i], HZ);
		limits[i].limit = IPOIB_BQL_MIN;
		limits[i].adj_limit = IPOIB_BQL_MIN;
		priv->bql[i].own = &limits[i];
	}
	return 0;
}

int ipoib_bql_create(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->bql); i++)
		spin_lock_init(&priv->bql[i].lock);
	for (i = 0; i < priv->dev->num_tx_queues; i++) {
		struct netdev_queue *txq = netdev_get_tx_queue(priv->dev, i);

		netdev_queue_set_dql_min_limit(txq, IPOIB_BQL_MIN);
		netdev_tx_reset_queue(txq);
	}
	return priv->ud.shares_queues ? ipoib_bql_create_own(priv) : 0;
}

void ipoib_bql_destroy(struct ipoib_dev *priv)
{
	kvfree(priv->bql[0].own);
}
