// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the memory that a frame's bytes lie in, and copying a frame that cannot be sent in place.
 */
#include <linux/netdevice.h>

#include "packet/frame.h"
#include "packet/wire.h"

#define IPOIB_FRAME_GFP (GFP_ATOMIC | __GFP_NOWARN)
/* No adapter gives out this QPN, so the peer's adapter drops a datagram for it without a trace. */
#define IPOIB_NOBODYS_QPN (IPOIB_QPN_MASK - 1)
/*
 * The length of an empty datagram. It is not 0, because a provider may copy the first bytes of a
 * frame into its work request, as if they were headers.
 */
#define IPOIB_EMPTY_LEN 64

/*
 * The parent's reference is kept in destructor_arg, because skb->cb is
 * reinitialised on the way to the ring.
 */
static void ipoib_frame_release_parent(struct sk_buff *skb)
{
	dev_consume_skb_any(skb_shinfo(skb)->destructor_arg);
}

static void ipoib_frame_keep_parent(struct sk_buff *skb, struct sk_buff *parent)
{
	skb_shinfo(skb)->destructor_arg = skb_get(parent);
	skb->destructor = ipoib_frame_release_parent;
}

/*
 * Makes a frame of @header_len bytes, which the caller fills in, followed by the @len bytes of
 * @parent at @offset. The frame takes a reference to @parent. Returns NULL without memory.
 */
struct sk_buff *ipoib_frame_slice(struct sk_buff *parent, unsigned int header_len,
				  unsigned int offset, unsigned int len)
{
	struct sk_buff *skb = alloc_skb(header_len, IPOIB_FRAME_GFP);

	if (!skb)
		return NULL;

	__skb_put(skb, header_len);
	*ipoib_frame(skb) = (struct ipoib_frame) {
		.parent = parent, .slice_offset = offset, .slice_len = len,
	};
	ipoib_frame_keep_parent(skb, parent);
	return skb;
}

/*
 * Makes a datagram that carries no packet. It is sent with @ah, but to a QPN that does not exist.
 * Returns NULL without memory. May be called in any context.
 */
struct sk_buff *ipoib_frame_empty(struct ipoib_ah *ah)
{
	struct sk_buff *skb = alloc_skb(IPOIB_EMPTY_LEN, IPOIB_FRAME_GFP);

	if (!skb)
		return NULL;

	__skb_put_zero(skb, IPOIB_EMPTY_LEN);
	skb_reset_mac_header(skb);
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	*ipoib_frame(skb) = (struct ipoib_frame) { .ah = ah, .qpn = IPOIB_NOBODYS_QPN, .empty = 1 };
	return skb;
}

/*
 * Returns the packet that a frame was made from, which is the skb that has the socket. That is
 * either @skb itself, or a parent that @skb keeps alive. No reference changes hands.
 */
struct sk_buff *ipoib_frame_origin(struct sk_buff *skb)
{
	while (unlikely(skb->destructor == ipoib_frame_release_parent))
		skb = skb_shinfo(skb)->destructor_arg;
	return skb;
}

/**
 * ipoib_frame_to_packet() - make a frame fit to enter the transmit path again
 * @skb: a frame without the wire extension; stays the caller's
 *
 * Context: Any context.
 * Return: false if the frame has a slice, as a fragment does, or if its encapsulation header cannot
 *	be pulled into the linear part.
 */
bool ipoib_frame_to_packet(struct sk_buff *skb)
{
	if (ipoib_frame(skb)->slice_len || !pskb_may_pull(skb, IPOIB_ENCAP_LEN))
		return false;

	skb->protocol = ((struct ipoib_encap *)skb->data)->proto;
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	return true;
}

static unsigned int ipoib_skb_spans(const struct sk_buff *skb, unsigned int offset,
				    unsigned int len, struct ipoib_span *spans)
{
	const skb_frag_t *frag = skb_shinfo(skb)->frags;
	unsigned int size = skb_headlen(skb), count = 0;
	unsigned int start = offset_in_page(skb->data);
	struct page *page = virt_to_page(skb->data);

	for (;;) {
		if (offset < size) {
			unsigned int part = min(len, size - offset);

			if (spans)
				spans[count] = (struct ipoib_span) { page, start + offset, part };
			count++;
			len -= part;
			offset = 0;
		} else {
			offset -= size;
		}
		if (!len)
			return count;
		page = skb_frag_page(frag);
		start = skb_frag_off(frag);
		size = skb_frag_size(frag++);
	}
}

/**
 * ipoib_frame_spans() - list a frame's spans of contiguous memory, without any LSO header
 * @skb: stays the caller's
 * @spans: an array of IPOIB_MAX_SPANS for the result, or NULL to count only
 *
 * Context: Any context.
 * Return: The number of spans. No span is empty.
 */
unsigned int ipoib_frame_spans(const struct sk_buff *skb, struct ipoib_span *spans)
{
	const struct ipoib_frame *frame = ipoib_frame(skb);
	unsigned int count;

	count = ipoib_skb_spans(skb, frame->lso_header_len, skb->len - frame->lso_header_len,
				spans);
	if (frame->slice_len)
		count += ipoib_skb_spans(frame->parent, frame->slice_offset, frame->slice_len,
					 spans ? spans + count : NULL);
	return count;
}

static int ipoib_frame_read(const struct sk_buff *skb, unsigned int offset, void *to,
			    unsigned int len)
{
	const struct ipoib_frame *frame = ipoib_frame(skb);
	unsigned int own = offset < skb->len ? min(len, skb->len - offset) : 0;

	if (own && skb_copy_bits(skb, offset, to, own))
		return -EFAULT;
	if (own == len)
		return 0;
	return skb_copy_bits(frame->parent, frame->slice_offset + offset + own - skb->len,
			     to + own, len - own);
}

static int ipoib_frame_copy_pages(const struct sk_buff *skb, struct sk_buff *copy,
				  unsigned int order)
{
	while (copy->len < ipoib_frame_len(skb)) {
		unsigned int offset = copy->len;
		unsigned int len = min_t(unsigned int, ipoib_frame_len(skb) - offset,
					 PAGE_SIZE << order);
		unsigned int index = skb_shinfo(copy)->nr_frags;
		struct page *page;

		if (index == MAX_SKB_FRAGS)
			return -EMSGSIZE;
		page = alloc_pages(IPOIB_FRAME_GFP | __GFP_COMP, get_order(len));
		if (!page)
			return -ENOMEM;
		skb_add_rx_frag(copy, index, page, 0, len, page_size(page));
		if (ipoib_frame_read(skb, offset, page_address(page), len))
			return -EFAULT;
	}
	return 0;
}

/**
 * ipoib_frame_replace() - let a copy of a frame's bytes take its place
 * @skb: consumed, but kept until the copy is freed, so that its socket stays charged
 * @copy: must have the same headroom as @skb, if its header offsets are to be valid
 *
 * Context: Atomic context.
 */
void ipoib_frame_replace(struct sk_buff *skb, struct sk_buff *copy)
{
	skb_copy_header(copy, skb);
	ipoib_frame(copy)->slice_len = 0;
	ipoib_frame_keep_parent(copy, skb);
	consume_skb(skb);
}

/* On success the copy takes over the caller's reference to @skb. */
static struct sk_buff *ipoib_frame_copy(struct sk_buff *skb, unsigned int head_len,
					unsigned int order)
{
	struct sk_buff *copy = alloc_skb(head_len, IPOIB_FRAME_GFP);

	if (!copy)
		return NULL;

	if (ipoib_frame_read(skb, 0, __skb_put(copy, head_len), head_len) ||
	    ipoib_frame_copy_pages(skb, copy, order)) {
		kfree_skb(copy);
		return NULL;
	}
	ipoib_frame_replace(skb, copy);
	return copy;
}

/**
 * ipoib_frame_compact() - copy a frame into fewer spans, for an adapter with few SGEs
 * @skb: taken over by the copy; on failure it stays the caller's
 * @max_spans: the most spans that the copy may have. The copy uses the smallest pages that allow
 *	this
 *
 * Context: Atomic context.
 * Return: The copy, or NULL.
 */
noinline struct sk_buff *ipoib_frame_compact(struct sk_buff *skb, unsigned int max_spans)
{
	unsigned int len = ipoib_frame_len(skb);

	if (len <= SKB_MAX_HEAD(0))
		return ipoib_frame_copy(skb, len, 0);

	max_spans = min_t(unsigned int, max_spans, MAX_SKB_FRAGS);
	return ipoib_frame_copy(skb, 0, get_order(DIV_ROUND_UP(len, max_spans)));
}

/**
 * ipoib_frame_absorb_slice() - make a frame's slice part of its own skb
 * @skb: has a slice, and no pages of its own. Taken over by the result; on failure it stays the
 *	caller's
 *
 * The frame shares the parent's pages. The parent's linear part cannot be shared, so a slice that
 * begins in the linear part is copied.
 *
 * Context: Atomic context.
 * Return: @skb, a copy, or NULL.
 */
struct sk_buff *ipoib_frame_absorb_slice(struct sk_buff *skb)
{
	struct ipoib_frame *frame = ipoib_frame(skb);
	struct ipoib_span spans[IPOIB_MAX_SPANS];
	unsigned int i, count, len = ipoib_frame_len(skb);

	skb->protocol = frame->parent->protocol;
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	if (frame->slice_offset < skb_headlen(frame->parent))
		return ipoib_frame_copy(skb, len <= SKB_MAX_HEAD(0) ? len : skb->len, 0);

	count = ipoib_skb_spans(frame->parent, frame->slice_offset, frame->slice_len, spans);
	for (i = 0; i < count; i++) {
		get_page(spans[i].page);
		skb_add_rx_frag(skb, i, spans[i].page, spans[i].offset, spans[i].len, spans[i].len);
	}
	frame->slice_len = 0;
	return skb;
}
