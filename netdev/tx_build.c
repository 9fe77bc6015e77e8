// SPDX-License-Identifier: GPL-2.0
/* Turning a packet into frames that its route can carry. */
#include "ipoib.h"
#include "netdev/tx_build.h"
#include "packet/frag.h"
#include "packet/offload.h"

/* Every function here that takes an skb consumes it, whether or not it fails. */
struct ipoib_emit {
	struct ipoib_dev *priv;
	const struct ipoib_route *route;
	const struct ipoib_packet *pkt;
	struct sk_buff_head frames;
};

static void ipoib_emit_drop(struct ipoib_emit *emit, struct sk_buff *skb, int err)
{
	enum ipoib_counter reason = IPOIB_TX_DROP_MALFORMED;

	if (err == -ENOMEM)
		reason = IPOIB_TX_DROP_NO_MEMORY;
	else if (err == -EBADMSG)
		reason = IPOIB_TX_DROP_CHECKSUM;
	else if (err == -EMSGSIZE)
		reason = IPOIB_TX_DROP_TOO_BIG;
	ipoib_drop(emit->priv, skb, reason);
}

static bool ipoib_emit_has_sges(const struct ipoib_emit *emit, const struct sk_buff *skb)
{
	unsigned int max_sge = emit->route->sq->max_sge;

	if (likely(!ipoib_frame(skb)->slice_len && skb_shinfo(skb)->nr_frags < max_sge))
		return true;
	return ipoib_frame_spans(skb, NULL) <= max_sge;
}

static void ipoib_emit_frame(struct ipoib_emit *emit, struct sk_buff *skb)
{
	if (unlikely(!ipoib_emit_has_sges(emit, skb))) {
		struct sk_buff *copy = ipoib_frame_compact(skb, emit->route->sq->max_sge);

		if (!copy) {
			ipoib_emit_drop(emit, skb, -ENOMEM);
			return;
		}
		ipoib_count(emit->priv, IPOIB_TX_COPIED);
		skb = copy;
	}
	ipoib_frame(skb)->ah = emit->route->ah;
	ipoib_frame(skb)->qpn = emit->route->qpn;
	__skb_queue_tail(&emit->frames, skb);
}

static void ipoib_emit_fragments(struct ipoib_emit *emit, struct sk_buff *skb)
{
	struct sk_buff_head fragments;
	struct sk_buff *fragment;
	int err;

	__skb_queue_head_init(&fragments);
	err = ipoib_checksum_in_software(&skb) ?:
	      ipoib_fragment(dev_net(emit->priv->dev), skb, emit->route->mtu, &fragments);
	if (err) {
		ipoib_emit_drop(emit, skb, err);
		return;
	}

	consume_skb(skb);
	ipoib_count(emit->priv, IPOIB_TX_FRAGMENTED);
	while ((fragment = __skb_dequeue(&fragments)))
		ipoib_emit_frame(emit, fragment);
}

/* One packet that is not GSO. */
static void ipoib_emit_packet(struct ipoib_emit *emit, struct sk_buff *skb)
{
	const struct ipoib_route *route = emit->route;
	int err = 0;

	if (unlikely(ipoib_packet_len(skb) > route->mtu)) {
		ipoib_emit_fragments(emit, skb);
		return;
	}

	if (ipoib_meta_can_describe(skb, emit->pkt, route->caps))
		err = ipoib_meta_write(skb);
	else if (route->offloads && ipoib_adapter_can_checksum(skb, emit->pkt))
		ipoib_frame(skb)->hw_csum = true;
	else
		err = ipoib_checksum_in_software(&skb);

	if (unlikely(err))
		ipoib_emit_drop(emit, skb, err);
	else
		ipoib_emit_frame(emit, skb);
}

static void ipoib_emit_segments(struct ipoib_emit *emit, struct sk_buff *skb)
{
	/* The segments share the pages and leave their checksums to ipoib_emit_packet(). */
	struct sk_buff *segments = skb_gso_segment(skb, NETIF_F_SG | NETIF_F_HW_CSUM), *next;

	if (IS_ERR_OR_NULL(segments)) {
		ipoib_emit_drop(emit, skb, PTR_ERR(segments));
		return;
	}

	consume_skb(skb);
	skb_list_walk_safe(segments, skb, next) {
		skb_mark_not_on_list(skb);
		ipoib_frame_init(skb);
		ipoib_emit_packet(emit, skb);
	}
}

static bool ipoib_emit_try_lso(struct ipoib_emit *emit, struct sk_buff *skb)
{
	struct ipoib_frame *frame = ipoib_frame(skb);

	frame->lso_header_len = ipoib_adapter_lso_header_len(skb, emit->pkt);
	if (!frame->lso_header_len || !ipoib_emit_has_sges(emit, skb) ||
	    !skb_gso_validate_network_len(skb, emit->route->mtu))
		return false;

	frame->hw_csum = true;
	ipoib_emit_frame(emit, skb);
	return true;
}

static void ipoib_emit_gso(struct ipoib_emit *emit, struct sk_buff *skb)
{
	const struct ipoib_route *route = emit->route;

	if (ipoib_packet_len(skb) <= route->mtu &&
	    ipoib_meta_can_describe(skb, emit->pkt, route->caps)) {
		if (unlikely(ipoib_meta_write(skb)))
			ipoib_emit_drop(emit, skb, -ENOMEM);
		else
			ipoib_emit_frame(emit, skb);
	} else if (!route->offloads || !ipoib_emit_try_lso(emit, skb)) {
		ipoib_emit_segments(emit, skb);
	}
}

static void ipoib_emit_smaller_segments(struct ipoib_emit *emit, struct sk_buff *skb)
{
	int err = ipoib_tcp_shrink_segments(skb, emit->pkt, emit->route->mtu);

	ipoib_count(emit->priv, IPOIB_TX_RESEGMENTED);
	if (err)
		ipoib_emit_drop(emit, skb, err);
	else
		ipoib_emit_gso(emit, skb);
}

/* @fit is what ipoib_packet_fit() said of the route's MTU. Consumes @skb. */
void ipoib_emit(const struct ipoib_route *route, struct sk_buff *skb,
		const struct ipoib_packet *pkt, enum ipoib_fit fit, bool flush)
{
	struct ipoib_emit emit = { .priv = route->sq->q->priv, .route = route, .pkt = pkt };

	__skb_queue_head_init(&emit.frames);
	ipoib_frame_init(skb);
	if (unlikely(fit == IPOIB_TOO_BIG))
		ipoib_icmp_too_big(emit.priv, skb, route->mtu);
	else if (unlikely(fit == IPOIB_FIT_RESEGMENT))
		ipoib_emit_smaller_segments(&emit, skb);
	else if (skb_is_gso(skb))
		ipoib_emit_gso(&emit, skb);
	else
		ipoib_emit_packet(&emit, skb);
	ipoib_sq_send(route->sq, &emit.frames, flush);
}
