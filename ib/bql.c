// SPDX-License-Identifier: GPL-2.0
/*
 * Byte queue limits. A frame is charged to the netdev queue that it came from until it leaves
 * its send ring, and the stack stops a queue that has too much outstanding.
 */
#include <linux/sizes.h>

#include "ipoib.h"

/* One message of the largest size, so that light traffic never stops a queue. */
#define IPOIB_BQL_MIN SZ_64K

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
	__netdev_tx_sent_queue(netdev_get_tx_queue(priv->dev, queue), bytes, more);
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
		netdev_tx_completed_queue(netdev_get_tx_queue(priv->dev, queue), 1,
					  refunds->bytes[queue]);
		spin_unlock(&priv->bql[queue].lock);
		refunds->bytes[queue] = 0;
	}
	WRITE_ONCE(refunds->queues, 0);
}

void ipoib_bql_init(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->bql); i++)
		spin_lock_init(&priv->bql[i].lock);
	for (i = 0; i < priv->dev->num_tx_queues; i++) {
		struct netdev_queue *txq = netdev_get_tx_queue(priv->dev, i);

		netdev_queue_set_dql_min_limit(txq, IPOIB_BQL_MIN);
		netdev_tx_reset_queue(txq);
	}
}
