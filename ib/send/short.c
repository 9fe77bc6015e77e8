// SPDX-License-Identifier: GPL-2.0
/*
 * The buffers into which small frames are copied. They stay mapped from one message to the next,
 * and the packets are freed at once, so that nothing waits for such a message's completion.
 */
#include "ib/send/short.h"
#include "packet/frame.h"

static void ipoib_short_unmap(struct ipoib_shorts *shorts, struct sk_buff *skb)
{
	ib_dma_unmap_single(shorts->ca, ipoib_frame(skb)->dma, IPOIB_SHORT_LEN, DMA_TO_DEVICE);
}

static noinline struct sk_buff *ipoib_short_create(struct ipoib_shorts *shorts)
{
	struct sk_buff *skb = alloc_skb(IPOIB_SHORT_LEN, GFP_ATOMIC | __GFP_NOWARN);
	u64 dma;

	if (!skb)
		return NULL;

	dma = ib_dma_map_single(shorts->ca, skb->data, IPOIB_SHORT_LEN, DMA_TO_DEVICE);
	if (ib_dma_mapping_error(shorts->ca, dma)) {
		consume_skb(skb);
		return NULL;
	}
	*ipoib_frame(skb) = (struct ipoib_frame) { .dma = dma, .is_short = 1 };
	return skb;
}

/* Returns an empty buffer, or NULL if there is no memory or no mapping for one. */
struct sk_buff *ipoib_short_get(struct ipoib_shorts *shorts)
{
	struct sk_buff *skb = __skb_dequeue(&shorts->spare) ?: ipoib_short_create(shorts);

	if (likely(skb))
		shorts->in_use++;
	return skb;
}

/* Syncs the buffer's contents for the adapter, and returns the buffer's DMA address. */
u64 ipoib_short_hand_over(struct ipoib_shorts *shorts, const struct sk_buff *skb)
{
	ib_dma_sync_single_for_device(shorts->ca, ipoib_frame(skb)->dma, skb->len, DMA_TO_DEVICE);
	return ipoib_frame(skb)->dma;
}

/* Unmaps the buffer, which leaves an ordinary skb for the caller to free. */
void ipoib_short_detach(struct ipoib_shorts *shorts, struct sk_buff *skb)
{
	shorts->in_use--;
	ipoib_short_unmap(shorts, skb);
}

/* Takes back a buffer that the adapter has finished with, and keeps it for reuse or frees it. */
void ipoib_short_put(struct ipoib_shorts *shorts, struct sk_buff *skb)
{
	if (unlikely(skb_queue_len(&shorts->spare) == IPOIB_SHORTS_KEPT)) {
		ipoib_short_detach(shorts, skb);
		consume_skb(skb);
		return;
	}
	ib_dma_sync_single_for_cpu(shorts->ca, ipoib_frame(skb)->dma, skb->len, DMA_TO_DEVICE);
	__skb_set_length(skb, 0);
	ipoib_frame(skb)->padding = 0;
	ipoib_frame(skb)->counted = false;
	shorts->in_use--;
	__skb_queue_head(&shorts->spare, skb);
}

/* Frees the spare buffers. No buffer may be in use. */
void ipoib_shorts_free(struct ipoib_shorts *shorts)
{
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(&shorts->spare))) {
		ipoib_short_unmap(shorts, skb);
		consume_skb(skb);
	}
}

void ipoib_shorts_init(struct ipoib_shorts *shorts, struct ib_device *ca)
{
	shorts->ca = ca;
	__skb_queue_head_init(&shorts->spare);
}
