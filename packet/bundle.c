// SPDX-License-Identifier: GPL-2.0
/*
 * Several small frames in one message. Copying one costs less than its own
 * work request, mapping, completion and receive buffer would.
 */
#include <linux/netdevice.h>

#include "packet/bundle.h"

/**
 * ipoib_bundle_alloc() - allocate an empty bundle for the first frames of a list
 * @frames: not empty; unchanged
 *
 * Context: Atomic context.
 * Return: A bundle whose nr_bundled says how many frames to add, or NULL to send them one by one.
 */
noinline struct sk_buff *ipoib_bundle_alloc(const struct sk_buff_head *frames)
{
	unsigned int count = 0, size = 0;
	struct sk_buff *skb, *bundle;

	skb_queue_walk(frames, skb) {
		if (!ipoib_bundle_takes(skb) || count == IPOIB_BUNDLE_FRAMES ||
		    size + ALIGN(skb->len, IPOIB_BUNDLE_ALIGN) > SKB_MAX_HEAD(0))
			break;
		size += ALIGN(skb->len, IPOIB_BUNDLE_ALIGN);
		count++;
	}
	bundle = count > 1 ? alloc_skb(size, GFP_ATOMIC | __GFP_NOWARN) : NULL;
	if (bundle)
		ipoib_frame(bundle)->nr_bundled = count;
	return bundle;
}

/**
 * ipoib_bundle_add() - copy a frame into a bundle
 * @bundle: from ipoib_bundle_alloc()
 * @skb: on no list; consumed
 * @last: no frame follows
 *
 * Context: Atomic context.
 */
void ipoib_bundle_add(struct sk_buff *bundle, struct sk_buff *skb, bool last)
{
	unsigned int padding = -bundle->len % IPOIB_BUNDLE_ALIGN;
	struct ipoib_encap *encap;

	__skb_put_zero(bundle, padding);
	ipoib_frame(bundle)->padding += padding;

	encap = __skb_put(bundle, skb->len);
	WARN_ON_ONCE(skb_copy_bits(skb, 0, encap, skb->len));
	if (!last)
		encap->flags |= htons(skb->len << IPOIB_FRAME_LEN_SHIFT);
	consume_skb(skb);
}

/**
 * ipoib_bundle_frame_len() - find the end of a frame in a received message
 * @data: the start of the frame; untrusted
 * @len: the bytes left in the message
 * @index: how many frames came before
 *
 * Context: Any context.
 * Return: Its length if another frame follows, 0 if it is the last, or -EINVAL.
 */
int ipoib_bundle_frame_len(const void *data, unsigned int len, unsigned int index)
{
	const struct ipoib_encap *encap = data;
	unsigned int frame_len;

	if (len < IPOIB_ENCAP_LEN)
		return 0;

	frame_len = ntohs(encap->flags) >> IPOIB_FRAME_LEN_SHIFT;
	if (frame_len && (frame_len <= IPOIB_ENCAP_LEN || len > IPOIB_BUNDLE_LEN ||
			  ALIGN(frame_len, IPOIB_BUNDLE_ALIGN) >= len ||
			  index + 1 >= IPOIB_BUNDLE_FRAMES))
		return -EINVAL;
	return frame_len;
}
