// SPDX-License-Identifier: GPL-2.0
/*
 * Checksums in software. A payload that its owner may still change, as with sendfile(), has to be
 * copied before its checksum can be relied on. The stack would copy the payload into one allocation
 * of the whole length, and then read the copy again to sum it. This file sums the payload while
 * copying it, into pages that the channel reuses.
 */
#include "ipoib.h"
#include "netdev/tx_csum.h"

/*
 * Appends the paged data of @skb to @copy, and adds that data to the checksum *@sum. @start is the
 * offset in @skb at which the checksummed data begins.
 */
static int ipoib_tx_copy_pages(struct ipoib_pools *pools, const struct sk_buff *skb,
			       struct sk_buff *copy, unsigned int start, __wsum *sum)
{
	unsigned int size = IPOIB_LARGE_PIECE;

	while (copy->len < skb->len) {
		unsigned int offset = copy->len, len = min(skb->len - offset, size);
		void *to = ipoib_pools_append(pools, copy, len);

		if (to)
			*sum = csum_block_add(*sum, skb_copy_and_csum_bits(skb, offset, to, len),
					      offset - start);
		else if (len > IPOIB_SMALL_PIECE)
			size = IPOIB_SMALL_PIECE;
		else
			return -ENOMEM;
	}
	return 0;
}

static struct sk_buff *ipoib_tx_copy_and_sum(struct ipoib_pools *pools, struct sk_buff *skb)
{
	unsigned int start = skb_checksum_start_offset(skb), head_len = skb_headlen(skb);
	struct sk_buff *copy = alloc_skb(skb_headroom(skb) + head_len, GFP_ATOMIC | __GFP_NOWARN);
	__wsum sum = csum_partial(skb->data + start, head_len - start, 0);

	if (!copy)
		return NULL;

	skb_reserve(copy, skb_headroom(skb));
	__skb_put_data(copy, skb->data, head_len);
	skb_mark_for_recycle(copy);
	if (ipoib_tx_copy_pages(pools, skb, copy, start, &sum)) {
		kfree_skb(copy);
		return NULL;
	}
	*(__sum16 *)(copy->data + start + skb->csum_offset) = csum_fold(sum) ?: CSUM_MANGLED_0;
	ipoib_frame_replace(skb, copy);
	copy->ip_summed = CHECKSUM_NONE;
	return copy;
}

/*
 * Completes a packet's checksum, if it is partial. The packet may be replaced by a copy; the
 * caller owns *@skb in any case.
 */
noinline int ipoib_tx_checksum(struct ipoib_channel *ch, struct sk_buff **skb)
{
	struct sk_buff *copy = *skb;

	if (copy->ip_summed != CHECKSUM_PARTIAL)
		return 0;
	if (!skb_has_shared_frag(copy))
		return skb_checksum_help(copy);
	if (skb_checksum_start_offset(copy) + copy->csum_offset + sizeof(__sum16) >
	    skb_headlen(copy))
		return -EINVAL;

	copy = ipoib_tx_copy_and_sum(&ch->recv.pools, copy);
	if (!copy)
		return -ENOMEM;
	*skb = copy;
	return 0;
}
