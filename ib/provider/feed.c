// SPDX-License-Identifier: GPL-2.0
/*
 * Handing frames to a provider, as the stack would hand packets to a driver: one whole skb for each
 * call, on a running queue, under that queue's lock.
 *
 * A provider checks none of those conditions, and stops the queue when its ring has room for just
 * one more frame. But one packet can make many frames, so the remaining frames wait in the feed.
 * Nothing reports that a queue has been woken, so the next packet checks, or else a timer does.
 */
#include "ipoib.h"
#include "compat/compat.h"

#define IPOIB_FEED_MIN_PAUSE	(50 * NSEC_PER_USEC)
#define IPOIB_FEED_MAX_PAUSE	(2 * NSEC_PER_MSEC)
/*
 * Each time the provider wakes the queue, the stack sends another packet, which may make many
 * frames. So the number of waiting frames needs a bound.
 */
#define IPOIB_FEED_MAX_FRAMES	1024
/* BQL always allows the fragments of the largest packet, so that light traffic stops no queue. */
#define IPOIB_FEED_MIN_BQL	SZ_64K

static netdev_tx_t ipoib_feed_call(struct sk_buff *skb, struct net_device *dev)
{
	ipoib_rn(dev)->send(dev, skb, ipoib_frame(skb)->ah->ah, ipoib_frame(skb)->qpn);
	return NETDEV_TX_OK;
}

/* The provider reads netdev_xmit_more(), and __netdev_start_xmit() is the way to set that. */
static const struct net_device_ops ipoib_feed_ops = { .ndo_start_xmit = ipoib_feed_call };

static void ipoib_feed_drop(struct ipoib_feed *feed, struct sk_buff *skb, enum ipoib_counter reason)
{
	if (ipoib_frame(skb)->empty)
		consume_skb(skb);
	else
		ipoib_drop(feed->priv, skb, reason, &ipoib_frame(skb)->ah->dest);
}

/*
 * Hands one frame to the provider. With @more, the caller promises another frame before it unlocks
 * the queue, unless the provider stops the queue.
 */
static void ipoib_feed_give(struct ipoib_feed *feed, struct sk_buff *skb, bool more)
{
	struct net_device *dev = feed->priv->dev;

	lockdep_assert_held(&feed->txq->_xmit_lock);

	/* After `ethtool -L`, a queue that has no ring any more looks as if it were running. */
	if (unlikely(feed->queue >= dev->real_num_tx_queues)) {
		ipoib_feed_drop(feed, skb, IPOIB_TX_DROP_CLOSED);
		return;
	}

	WRITE_ONCE(feed->fed_at, jiffies);
	skb->dev = dev;
	skb_set_queue_mapping(skb, feed->queue);
	if (likely(!ipoib_frame(skb)->empty))
		ipoib_ah_count_fed(ipoib_frame(skb)->ah, skb->len);
	__netdev_start_xmit(&ipoib_feed_ops, skb, dev, more && feed->batches);
	WRITE_ONCE(feed->filled, netif_tx_queue_stopped(feed->txq));
}

static void ipoib_feed_start_timer(struct ipoib_feed *feed, unsigned int pause_ns)
{
	feed->pause_ns = pause_ns;
	hrtimer_start(&feed->timer, pause_ns, HRTIMER_MODE_REL_SOFT);
}

static noinline void ipoib_feed_park(struct ipoib_feed *feed, struct sk_buff *skb)
{
	struct sk_buff *prev = feed->waiting.prev;

	if (skb_queue_empty(&feed->waiting))
		ipoib_feed_start_timer(feed, IPOIB_FEED_MIN_PAUSE);
	ipoib_ah_keep(feed->priv, ipoib_frame(skb)->ah);
	if (ipoib_is_urgent(ipoib_frame_origin(skb)))
		skb_queue_reverse_walk(&feed->waiting, prev)
			if (ipoib_is_urgent(ipoib_frame_origin(prev)))
				break;
	__skb_queue_after(&feed->waiting, prev, skb);
}

static noinline void ipoib_feed_give_waiting(struct ipoib_feed *feed)
{
	while (!skb_queue_empty(&feed->waiting) && !netif_xmit_frozen_or_stopped(feed->txq)) {
		struct sk_buff *skb = __skb_dequeue(&feed->waiting);
		struct ipoib_ah *ah = ipoib_frame(skb)->ah;

		ipoib_feed_give(feed, skb, !skb_queue_empty(&feed->waiting));
		ipoib_ah_let_go(feed->priv, ah);
		txq_trans_cond_update(feed->txq);
	}
}

static void ipoib_feed_push(struct ipoib_feed *feed, struct sk_buff *skb, bool more)
{
	if (unlikely(!skb_queue_empty(&feed->waiting)))
		ipoib_feed_give_waiting(feed);
	if (likely(skb_queue_empty(&feed->waiting) && !netif_xmit_frozen_or_stopped(feed->txq)))
		ipoib_feed_give(feed, skb, more);
	else
		ipoib_feed_park(feed, skb);
}

/*
 * Whether to drop a packet's @frames. Only a packet of several frames can lengthen the feed, and
 * packets with a socket are already bounded by the socket's send buffer.
 */
static bool ipoib_feed_is_full(const struct ipoib_feed *feed, struct sk_buff_head *frames)
{
	return unlikely(skb_queue_len(&feed->waiting) >= IPOIB_FEED_MAX_FRAMES) &&
	       skb_queue_len(frames) > 1 && !ipoib_frame_origin(skb_peek_tail(frames))->sk;
}

/* Returns the frame as one skb, or NULL if it has been dropped. */
static struct sk_buff *ipoib_feed_admit(struct ipoib_feed *feed, struct sk_buff *skb)
{
	struct sk_buff *whole;

	if (unlikely(!feed->open)) {
		ipoib_feed_drop(feed, skb, IPOIB_TX_DROP_CLOSED);
		return NULL;
	}
	if (likely(!ipoib_frame(skb)->slice_len))
		return skb;

	whole = ipoib_frame_absorb_slice(skb);
	if (!whole)
		ipoib_feed_drop(feed, skb, IPOIB_TX_DROP_NO_MEMORY);
	return whole;
}

/*
 * A provider rings its doorbell only when it is given a frame. When the stack promises another
 * packet, that packet may go on a connection, or be held or dropped, and never reach the provider.
 * So the newest frame is kept back until another frame comes or @doorbell is set.
 */
void ipoib_feed_send(struct ipoib_dev *priv, struct sk_buff_head *frames, unsigned int queue,
		     bool doorbell)
{
	struct ipoib_feed *feed = &priv->feeds[queue];
	struct sk_buff *skb;

	if (ipoib_feed_is_full(feed, frames))
		while ((skb = __skb_dequeue(frames)))
			ipoib_feed_drop(feed, skb, IPOIB_TX_DROP_BACKLOG_FULL);
	while ((skb = __skb_dequeue(frames))) {
		skb = ipoib_feed_admit(feed, skb);
		if (unlikely(!skb))
			continue;
		if (feed->last)
			ipoib_feed_push(feed, feed->last, true);
		feed->last = skb;
	}
	if (doorbell && feed->last) {
		ipoib_feed_push(feed, feed->last, false);
		feed->last = NULL;
	}
}

static enum hrtimer_restart ipoib_feed_timer(struct hrtimer *timer)
{
	struct ipoib_feed *feed = container_of(timer, struct ipoib_feed, timer);
	unsigned int before, left;

	__netif_tx_lock(feed->txq, smp_processor_id());
	before = skb_queue_len(&feed->waiting);
	ipoib_feed_give_waiting(feed);
	left = skb_queue_len(&feed->waiting);
	if (left == before && left)
		ipoib_feed_start_timer(feed, min_t(u32, 2 * feed->pause_ns, IPOIB_FEED_MAX_PAUSE));
	else if (left)
		ipoib_feed_start_timer(feed, IPOIB_FEED_MIN_PAUSE);
	__netif_tx_unlock(feed->txq);
	/* BQL may have stopped the queue for a moment, so run a qdisc that has seen it stopped. */
	if (left < before)
		netif_schedule_queue(feed->txq);
	return HRTIMER_NORESTART;
}

static void ipoib_feed_set_open(struct ipoib_feed *feed, bool open)
{
	struct sk_buff *skb;

	__netif_tx_lock_bh(feed->txq);
	feed->open = open;
	/*
	 * Only mlx5 may put off its doorbell, because it rings the doorbell when it stops a queue.
	 * hfi1 does not. If hfi1 is closed before the next frame, it frees the requests that it has
	 * put off but leaves them on its list.
	 */
	feed->batches = open && !ipoib_ud_qp_receives(feed->priv);
	while (!open && (skb = __skb_dequeue(&feed->waiting))) {
		struct ipoib_ah *ah = ipoib_frame(skb)->ah;

		ipoib_feed_drop(feed, skb, IPOIB_TX_DROP_CLOSED);
		ipoib_ah_let_go(feed->priv, ah);
	}
	__netif_tx_unlock_bh(feed->txq);
}

void ipoib_feed_start(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; priv->feeds && i < priv->dev->num_tx_queues; i++)
		ipoib_feed_set_open(&priv->feeds[i], true);
}

/*
 * Drops the waiting frames, and all frames that come later. Once this returns, no feed is calling
 * the provider.
 */
void ipoib_feed_stop(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; priv->feeds && i < priv->dev->num_tx_queues; i++) {
		ipoib_feed_set_open(&priv->feeds[i], false);
		hrtimer_cancel(&priv->feeds[i].timer);
	}
}

int ipoib_feed_create(struct ipoib_dev *priv)
{
	unsigned int i, count = priv->dev->num_tx_queues;

	priv->feeds = kvcalloc(count, sizeof(*priv->feeds), GFP_KERNEL);
	if (!priv->feeds)
		return -ENOMEM;

	for (i = 0; i < count; i++) {
		struct ipoib_feed *feed = &priv->feeds[i];

		feed->priv = priv;
		feed->txq = netdev_get_tx_queue(priv->dev, i);
		feed->queue = i;
		netdev_queue_set_dql_min_limit(feed->txq, IPOIB_FEED_MIN_BQL);
		netdev_tx_reset_queue(feed->txq);
		__skb_queue_head_init(&feed->waiting);
		hrtimer_setup(&feed->timer, ipoib_feed_timer, CLOCK_MONOTONIC,
			      HRTIMER_MODE_REL_SOFT);
	}
	return 0;
}

void ipoib_feed_destroy(struct ipoib_dev *priv)
{
	kvfree(priv->feeds);
	priv->feeds = NULL;
}
