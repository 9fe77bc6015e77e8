// SPDX-License-Identifier: GPL-2.0
/*
 * Several small frames in one message. Copying a small frame costs less than giving the frame a
 * work request, a DMA mapping, a completion and a receive buffer of its own.
 */
#include <linux/netdevice.h>

#include "packet/bundle.h"

/**
 * ipoib_bundle_count() - how many of a list's first frames can be copied into one message?
 * @frames: not empty
 * @room: the bytes that are free in the message; at most IPOIB_BUNDLE_LEN
 *
 * Context: Any context.
 * Return: The number of frames. It is 0 if even the first frame has to be sent without copying.
 */
unsigned int ipoib_bundle_count(const struct sk_buff_head *frames, unsigned int room)
{
	unsigned int count = 0, size = 0;
	struct sk_buff *skb;

	skb_queue_walk(frames, skb) {
		if (!ipoib_bundle_can_copy(skb, room - size))
			break;
		size += ALIGN(skb->len, IPOIB_BUNDLE_ALIGN);
		/* Only the last frame can be longer than a length field allows. */
		if (++count == IPOIB_BUNDLE_FRAMES || skb->len > IPOIB_BUNDLE_FRAME_LEN)
			break;
	}
	return count;
}

/**
 * ipoib_bundle_add() - copy a frame into a bundle
 * @bundle: the message, which must have room for the frame
 * @skb: the frame, which is on no list; consumed
 * @last: no frame follows
 *
 * Context: Atomic context.
 */
void ipoib_bundle_add(struct sk_buff *bundle, struct sk_buff *skb, bool last)
{
	unsigned int padding = -bundle->len % IPOIB_BUNDLE_ALIGN;
	struct ipoib_encap *encap;

	if (padding) {
		__skb_put_zero(bundle, padding);
		ipoib_frame(bundle)->padding += padding;
	}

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
 * Return: The frame's length if another frame follows, 0 if this frame is the last, or -EINVAL.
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
