// SPDX-License-Identifier: GPL-2.0
/*
 * The frames that wait for a slot of a send ring, and what they cost other traffic.
 *
 * Usually they count against their netdev queue, which stops long before the backlog is large.
 * While a ring's peer lags they do not, so that the queue goes on serving other peers. Then the
 * backlog has a limit of its own.
 */
#include <linux/sizes.h>

#include "ipoib.h"
#include "packet/bundle.h"

#define IPOIB_RING_BACKLOG	SZ_8M
#define IPOIB_CHANNEL_BACKLOG	SZ_32M
/* Finding a lag stops a queue for about 2 ms, so a peer that keeps lagging costs 2% of the time. */
#define IPOIB_LAG_TERM		(100 * NSEC_PER_MSEC)

static void ipoib_backlog_grow(struct ipoib_sq *sq, int bytes)
{
	sq->backlog_bytes += bytes;
	sq->ch->send.backlog_bytes += bytes;
}

/*
 * A ring takes no more than is still free on its channel, so any number of full rings leave room
 * for one more. A frame that is charged to a socket is bounded by that socket's buffer instead.
 */
static bool ipoib_backlog_refuses(const struct ipoib_sq *sq, const struct sk_buff *skb)
{
	return !skb->sk && sq->backlog_bytes &&
	       (sq->backlog_bytes > IPOIB_RING_BACKLOG ||
		sq->backlog_bytes + sq->ch->send.backlog_bytes > IPOIB_CHANNEL_BACKLOG);
}

static void ipoib_backlog_charge(struct ipoib_sq *sq, struct sk_buff_head *frames,
				 unsigned int queue, bool more)
{
	if (list_empty(&sq->flow.node) && sq->transport != IPOIB_UD)
		list_add_tail(&sq->flow.node, &sq->ch->send.charged);
	sq->flow.charged += ipoib_bql_charge(sq->ch->priv, frames, queue, more);
}

/* For a frame that has no charge. The lock keeps its address handle, even one without users. */
void ipoib_backlog_drop(struct ipoib_sq *sq, struct sk_buff *skb, enum ipoib_counter reason)
{
	struct ipoib_ah *ah = ipoib_frame(skb)->ah;

	lockdep_assert_held(&sq->ch->send.lock);

	ipoib_drop(sq->ch->priv, skb, reason, ah ? &ah->dest : sq->peer);
}

noinline void ipoib_backlog_drop_all(struct ipoib_sq *sq, struct sk_buff_head *frames,
				     enum ipoib_counter reason)
{
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(frames)))
		ipoib_backlog_drop(sq, skb, reason);
}

/* Takes all of @frames, or drops all. @more says that the queue has further packets ready. */
void ipoib_backlog_add(struct ipoib_sq *sq, struct sk_buff_head *frames, unsigned int queue,
		       bool more)
{
	struct sk_buff *skb = skb_peek(frames);

	lockdep_assert_held(&sq->ch->send.lock);

	if (!skb)
		return;

	if (likely(queue != IPOIB_NO_QUEUE && !ipoib_flow_lags(&sq->flow)))
		ipoib_backlog_charge(sq, frames, queue, more);
	else if (ipoib_backlog_refuses(sq, skb))
		ipoib_backlog_drop_all(sq, frames, IPOIB_TX_DROP_BACKLOG_FULL);

	while ((skb = __skb_dequeue(frames))) {
		ipoib_ah_get(ipoib_frame(skb)->ah);
		ipoib_backlog_grow(sq, skb->truesize);
		__skb_queue_tail(&sq->backlog, skb);
	}
}

void ipoib_backlog_put_back(struct ipoib_sq *sq, struct sk_buff *skb)
{
	ipoib_backlog_grow(sq, skb->truesize);
	__skb_queue_head(&sq->backlog, skb);
}

struct sk_buff *ipoib_backlog_take(struct ipoib_sq *sq)
{
	struct sk_buff *skb = __skb_dequeue(&sq->backlog);

	ipoib_backlog_grow(sq, -skb->truesize);
	return skb;
}

/* Bundles only what is waiting anyway, so that no frame is delayed for it. */
struct sk_buff *ipoib_backlog_take_message(struct ipoib_sq *sq)
{
	struct sk_buff *bundle = NULL;
	unsigned int left;

	if (sq->may_bundle && skb_queue_len(&sq->backlog) > 1)
		bundle = ipoib_bundle_alloc(&sq->backlog);
	if (!bundle)
		return ipoib_backlog_take(sq);

	for (left = ipoib_frame(bundle)->nr_bundled; left; left--)
		ipoib_bundle_add(bundle, ipoib_backlog_take(sq), left == 1);
	return bundle;
}

/* @skb no longer counts against its queue. The caller owes ipoib_bql_report(). */
void ipoib_backlog_refund(struct ipoib_sq *sq, struct sk_buff *skb)
{
	sq->flow.charged -= ipoib_bql_refund(&sq->ch->send.refunds, skb);
}

/* For when BQL allows more than the ring holds, as it does for small frames after large ones. */
void ipoib_backlog_stop_queue(struct ipoib_sq *sq, unsigned int queue)
{
	sq->flow.stopped |= BIT(queue);
	netif_stop_subqueue(sq->ch->priv->dev, queue);
}

void ipoib_backlog_wake_queues(struct ipoib_sq *sq)
{
	for (; sq->flow.stopped; sq->flow.stopped &= sq->flow.stopped - 1)
		netif_wake_subqueue(sq->ch->priv->dev, __ffs(sq->flow.stopped));
}

/* Lets go of the netdev queues. The ring keeps its frames. */
void ipoib_backlog_release_queues(struct ipoib_sq *sq)
{
	struct sk_buff *skb;
	unsigned int i;

	lockdep_assert_held(&sq->ch->send.lock);

	for (i = sq->tail; i != sq->head; i++)
		ipoib_backlog_refund(sq, sq->slots[i & sq->slot_mask].skb);
	skb_queue_walk(&sq->backlog, skb)
		ipoib_backlog_refund(sq, skb);
	list_del_init(&sq->flow.node);
	ipoib_bql_report(sq->ch);
	ipoib_backlog_wake_queues(sq);
}

/* Taking a ring off the list with each last refund would cost every sparse packet its time. */
bool ipoib_backlog_forget_if_uncharged(struct ipoib_sq *sq)
{
	if (!sq->flow.charged)
		list_del_init(&sq->flow.node);
	return !sq->flow.charged;
}

void ipoib_backlog_set_lagging(struct ipoib_sq *sq, ktime_t now)
{
	ipoib_count(sq->ch->priv, IPOIB_TX_PEER_LAGS);
	sq->flow.lags_until = now + IPOIB_LAG_TERM;
	ipoib_backlog_release_queues(sq);
}
