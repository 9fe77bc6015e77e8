// SPDX-License-Identifier: GPL-2.0
/* Turning a packet into frames that its target can carry. */
#include "ipoib.h"
#include "netdev/tx_build.h"
#include "netdev/tx_csum.h"
#include "packet/big.h"
#include "packet/frag.h"
#include "packet/gro.h"
#include "packet/meta.h"
#include "packet/offload.h"
#include "packet/tunnel.h"

/*
 * The state of turning one packet into frames. The functions in this file consume the skb that they
 * are given, even if they fail. The exceptions are ipoib_build_has_sges(), which only looks, and
 * ipoib_build_try_lso() when it returns false.
 */
struct ipoib_build {
	struct ipoib_dev *priv;
	const struct ipoib_tx_target *target;
	const struct ipoib_packet *pkt;
	struct sk_buff_head *frames;
};

static void ipoib_build_drop(struct ipoib_build *build, struct sk_buff *skb, int err)
{
	enum ipoib_counter reason = IPOIB_TX_DROP_MALFORMED;

	if (err == -ENOMEM)
		reason = IPOIB_TX_DROP_NO_MEMORY;
	else if (err == -EBADMSG)
		reason = IPOIB_TX_DROP_CHECKSUM;
	else if (err == -EMSGSIZE)
		reason = IPOIB_TX_DROP_TOO_BIG;
	ipoib_drop(build->priv, skb, reason, build->target->dest);
}

static bool ipoib_build_has_sges(const struct ipoib_build *build, const struct sk_buff *skb)
{
	unsigned int max_sge = build->target->max_sge, most = 1 + skb_shinfo(skb)->nr_frags;
	const struct ipoib_frame *frame = ipoib_frame(skb);

	if (frame->slice_len)
		most += skb_shinfo(frame->parent)->nr_frags +
			(frame->slice_offset < skb_headlen(frame->parent));
	return likely(most <= max_sge) || ipoib_frame_spans(skb, NULL) <= max_sge;
}

static void ipoib_build_frame(struct ipoib_build *build, struct sk_buff *skb)
{
	if (unlikely(!ipoib_build_has_sges(build, skb))) {
		struct sk_buff *copy = ipoib_frame_compact(skb, build->target->max_sge);

		if (!copy) {
			ipoib_build_drop(build, skb, -ENOMEM);
			return;
		}
		ipoib_count(build->priv, IPOIB_TX_COPIED);
		skb = copy;
	}
	ipoib_frame(skb)->ah = build->target->ah;
	ipoib_frame(skb)->qpn = build->target->qpn;
	__skb_queue_tail(build->frames, skb);
}

static noinline void ipoib_build_fragments(struct ipoib_build *build, struct sk_buff *skb)
{
	struct sk_buff_head fragments;
	struct sk_buff *fragment;
	int err;

	__skb_queue_head_init(&fragments);
	err = ipoib_tx_checksum(build->target->ch, &skb) ?:
	      ipoib_fragment(dev_net(build->priv->dev), skb, build->target->mtu, &fragments);
	if (err) {
		ipoib_build_drop(build, skb, err);
		return;
	}

	consume_skb(skb);
	ipoib_count(build->priv, IPOIB_TX_FRAGMENTED);
	while ((fragment = __skb_dequeue(&fragments)))
		ipoib_build_frame(build, fragment);
}

/* Builds the frame for a packet without GSO, or its fragments if the packet exceeds the MTU. */
static void ipoib_build_packet(struct ipoib_build *build, struct sk_buff *skb)
{
	const struct ipoib_tx_target *target = build->target;
	int err = 0;

	if (unlikely(ipoib_packet_len(skb) > target->mtu)) {
		ipoib_build_fragments(build, skb);
		return;
	}

	if (ipoib_meta_can_describe(skb, build->pkt, target->caps)) {
		/*
		 * The peer would have to finish this checksum before its stack gets the packet.
		 * Doing so here is cheaper, because the data is still in the cache.
		 */
		if (!ipoib_gro_passes_for_merged(skb))
			err = ipoib_tx_checksum(target->ch, &skb);
		err = err ?: ipoib_meta_write(skb);
	} else if (target->offloads &&
		   ipoib_adapter_can_checksum(skb, build->pkt, target->offloads)) {
		ipoib_frame(skb)->hw_csum = true;
	} else {
		err = ipoib_tx_checksum(target->ch, &skb);
	}

	if (unlikely(err))
		ipoib_build_drop(build, skb, err);
	else
		ipoib_build_frame(build, skb);
}

static bool ipoib_build_try_lso(struct ipoib_build *build, struct sk_buff *skb)
{
	struct ipoib_frame *frame = ipoib_frame(skb);

	frame->lso_header_len = ipoib_adapter_lso_header_len(skb, build->pkt,
							     build->target->offloads);
	if (!frame->lso_header_len || !ipoib_build_has_sges(build, skb) ||
	    !skb_gso_validate_network_len(skb, build->target->mtu))
		return false;

	frame->hw_csum = true;
	ipoib_build_frame(build, skb);
	return true;
}

/*
 * Calls @each for every skb in @parts, which is the result of segmenting @skb, and may be an error.
 * Those skbs share the pages of @skb, and their checksums are still partial.
 */
static void ipoib_build_parts(struct ipoib_build *build, struct sk_buff *skb, struct sk_buff *parts,
			      void (*each)(struct ipoib_build *build, struct sk_buff *part))
{
	struct sk_buff *next;

	if (IS_ERR_OR_NULL(parts)) {
		ipoib_build_drop(build, skb, PTR_ERR(parts));
		return;
	}

	consume_skb(skb);
	skb_list_walk_safe(parts, skb, next) {
		skb_mark_not_on_list(skb);
		ipoib_frame_init(skb);
		each(build, skb);
	}
}

/*
 * Builds the frames for a packet whose segments fit the MTU, but whose segmentation cannot be left
 * to the peer. The adapter segments the packet if it can, and otherwise software does.
 */
static void ipoib_build_segments(struct ipoib_build *build, struct sk_buff *skb)
{
	if (!skb_is_gso(skb))
		ipoib_build_packet(build, skb);
	else if (!build->target->offloads || !ipoib_build_try_lso(build, skb))
		ipoib_build_parts(build, skb, skb_gso_segment(skb, NETIF_F_SG | NETIF_F_HW_CSUM),
				  ipoib_build_packet);
}

static void ipoib_build_big(struct ipoib_build *build, struct sk_buff *skb)
{
	struct sk_buff_head parts;
	struct sk_buff *part;
	int err;

	__skb_queue_head_init(&parts);
	err = ipoib_big_cut(skb, build->pkt, build->target->mtu, &parts);
	if (err) {
		ipoib_build_drop(build, skb, err);
		return;
	}

	consume_skb(skb);
	while ((part = __skb_dequeue(&parts)))
		ipoib_build_frame(build, part);
}

static noinline void ipoib_build_gso(struct ipoib_build *build, struct sk_buff *skb)
{
	const struct ipoib_tx_target *target = build->target;
	bool for_peer;

	if (skb_shinfo(skb)->gso_type & SKB_GSO_UDP_TUNNEL_CSUM &&
	    unlikely(ipoib_tunnel_reopen_csum(skb, build->pkt))) {
		ipoib_build_drop(build, skb, -ENOMEM);
		return;
	}

	for_peer = ipoib_meta_can_describe(skb, build->pkt, target->caps);
	if (for_peer && ipoib_packet_len(skb) <= target->mtu) {
		if (unlikely(ipoib_meta_write(skb)))
			ipoib_build_drop(build, skb, -ENOMEM);
		else
			ipoib_build_frame(build, skb);
	} else if (for_peer && ipoib_big_can_cut(skb, build->pkt, target->mtu)) {
		ipoib_build_big(build, skb);
	} else if (ipoib_packet_len(skb) > U16_MAX && !skb->encapsulation &&
		   net_gso_ok(target->offloads, skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY) &&
		   ipoib_big_can_cut(skb, build->pkt, target->mtu)) {
		ipoib_build_parts(build, skb, ipoib_big_split(skb, build->pkt),
				  ipoib_build_segments);
	} else {
		ipoib_build_segments(build, skb);
	}
}

static noinline void ipoib_build_smaller_segments(struct ipoib_build *build, struct sk_buff *skb)
{
	int err = ipoib_tcp_shrink_segments(dev_net(build->priv->dev), skb, build->pkt,
					    build->target->mtu);

	ipoib_count(build->priv, IPOIB_TX_RESEGMENTED);
	if (err)
		ipoib_build_drop(build, skb, err);
	else
		ipoib_build_gso(build, skb);
}

/*
 * Consumes @skb, and fills @frames. @fit is the result of ipoib_packet_fit() for the target's MTU.
 */
void ipoib_tx_build(const struct ipoib_tx_target *target, struct sk_buff *skb,
		    const struct ipoib_packet *pkt, enum ipoib_fit fit, struct sk_buff_head *frames)
{
	struct ipoib_build build = { target->ch->priv, target, pkt, frames };

	__skb_queue_head_init(frames);
	ipoib_frame_init(skb);
	if (unlikely(fit == IPOIB_TOO_BIG))
		ipoib_pmtu_too_big(build.priv, skb, target->mtu, target->dest);
	else if (unlikely(fit == IPOIB_FIT_RESEGMENT))
		ipoib_build_smaller_segments(&build, skb);
	else if (skb_is_gso(skb))
		ipoib_build_gso(&build, skb);
	else
		ipoib_build_packet(&build, skb);
}
