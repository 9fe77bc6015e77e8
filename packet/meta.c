// SPDX-License-Identifier: GPL-2.0
/* Checksums and segmentation that are left to the peer: writing and checking their metadata. */
#include <linux/udp.h>
#include <net/tcp.h>

#include "packet/meta.h"
#include "packet/offload.h"
#include "packet/tunnel.h"

/* The lowest UDP_MAX_SEGMENTS of any kernel that a peer may run. */
#define IPOIB_MAX_UDP_SEGMENTS 64

static enum ipoib_gso_type ipoib_gso_type_of(const struct sk_buff *skb)
{
	unsigned int ignored = SKB_GSO_DODGY | IPOIB_TUNNEL_GSO_TYPES;

	switch (skb_is_gso(skb) ? skb_shinfo(skb)->gso_type & ~ignored : 0) {
	case SKB_GSO_TCPV4:
	case SKB_GSO_TCPV6:
		return IPOIB_GSO_TCP;
	case SKB_GSO_TCPV4 | SKB_GSO_TCP_ECN:
	case SKB_GSO_TCPV6 | SKB_GSO_TCP_ECN:
		return IPOIB_GSO_TCP_ECN;
	case SKB_GSO_UDP_L4:
		return IPOIB_GSO_UDP;
	default:
		return IPOIB_GSO_NONE;
	}
}

/*
 * The metadata does not describe a tunnel: the receiver works that out from the packet's headers.
 * Returns whether the receiver would arrive at the GSO type that @skb has, and would find more than
 * one segment.
 */
static bool ipoib_meta_suits_tunnel(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	unsigned int type = skb_shinfo(skb)->gso_type & ~(SKB_GSO_DODGY | SKB_GSO_TCP_ECN);
	struct ipoib_tunnel tunnel;

	return ipoib_tunnel_parse(skb, pkt, &tunnel) && type == tunnel.gso_type &&
	       pkt->len > tunnel.tcp + tunnel.tcp_len + skb_shinfo(skb)->gso_size;
}

/**
 * ipoib_meta_can_describe() - can a packet's checksum and segmentation be left to the peer?
 * @skb: stays the caller's
 * @pkt: the parsed headers of @skb
 * @caps: the caps of the connection
 *
 * Context: Any context.
 * Return: true if ipoib_meta_write() may be used.
 */
bool ipoib_meta_can_describe(const struct sk_buff *skb, const struct ipoib_packet *pkt, u32 caps)
{
	enum ipoib_gso_type type;

	if (!(caps & IPOIB_CAPS_OFFLOADS) || !pkt->len)
		return false;
	if (!skb_is_gso(skb))
		return skb->ip_summed == CHECKSUM_UNNECESSARY || ipoib_csum_is_outer(skb, pkt);

	type = ipoib_gso_type_of(skb);
	if (type == IPOIB_GSO_NONE || pkt->len != ipoib_packet_len(skb))
		return false;
	if (skb_shinfo(skb)->gso_type & IPOIB_TUNNEL_GSO_TYPES ?
	    !ipoib_meta_suits_tunnel(skb, pkt) : !ipoib_csum_is_outer(skb, pkt))
		return false;
	if (type == IPOIB_GSO_UDP)
		return skb_shinfo(skb)->gso_segs <= IPOIB_MAX_UDP_SEGMENTS;
	return skb_shinfo(skb)->gso_size >= TCP_MIN_GSO_SIZE;
}

/* Writes the encapsulation header for @skb at @encap, and the metadata after that header. */
void ipoib_meta_fill(const struct sk_buff *skb, struct ipoib_encap *encap)
{
	*encap = (struct ipoib_encap) { skb->protocol, htons(IPOIB_FRAME_META) };
	*(struct ipoib_meta *)(encap + 1) = (struct ipoib_meta) {
		.gso_type = ipoib_gso_type_of(skb),
		.gso_size = htons(skb_shinfo(skb)->gso_size),
		.csum_start = htons(ipoib_csum_start(skb)),
		.csum_offset = htons(skb->csum_offset),
	};
}

/**
 * ipoib_meta_write() - put a packet's checksum and GSO state into its frame
 * @skb: starts at the encapsulation header; stays the caller's
 *
 * Context: The transmit path.
 * Return: 0 or -ENOMEM.
 */
int ipoib_meta_write(struct sk_buff *skb)
{
	if (skb_cow_head(skb, IPOIB_META_LEN))
		return -ENOMEM;

	if (skb->ip_summed == CHECKSUM_PARTIAL)
		ipoib_meta_fill(skb, __skb_push(skb, IPOIB_META_LEN));
	else
		((struct ipoib_encap *)skb->data)->flags = htons(IPOIB_FRAME_VERIFIED);
	return 0;
}

/* Returns the length of all headers of a super-packet, or 0 if the packet does not contain them. */
static unsigned int ipoib_gso_header_len(struct sk_buff *skb, bool udp)
{
	unsigned int start = skb_transport_offset(skb), len = start + sizeof(struct udphdr);

	if (!udp) {
		if (!pskb_may_pull(skb, start + sizeof(struct tcphdr)) ||
		    tcp_hdrlen(skb) < sizeof(struct tcphdr))
			return 0;
		len = start + tcp_hdrlen(skb);
	}
	return pskb_may_pull(skb, len) ? len : 0;
}

/*
 * Returns whether a received super-packet may go without SKB_GSO_DODGY. GRO merges only such
 * trusted GSO packets, and merging is how a BIG TCP packet becomes whole again. Trust is safe,
 * because this file has made every check that the stack would make of an untrusted packet.
 *
 * Some packets must still be kept from merging. A merged packet could not be segmented again if one
 * of its parts had payload in the linear area. Older GRO also forgets that a GRE header has a
 * checksum, and mishandles the types in IPOIB_GRO_KEEPS_OFF.
 */
static bool ipoib_gso_may_merge(const struct sk_buff *skb, unsigned int header_len)
{
	unsigned int excluded = SKB_GSO_UDP_L4 | SKB_GSO_GRE_CSUM | IPOIB_GRO_KEEPS_OFF;

	return !(skb_shinfo(skb)->gso_type & excluded) && skb_headlen(skb) == header_len;
}

/*
 * Checks the GSO size in @meta, and makes @skb a GSO packet of @type if it has more than one
 * segment. The transport header of @skb must be the TCP or UDP header that is to be segmented,
 * which in a tunnel is the inner header.
 */
static int ipoib_meta_set_gso(struct sk_buff *skb, const struct ipoib_meta *meta, unsigned int type)
{
	bool udp = meta->gso_type == IPOIB_GSO_UDP;
	unsigned int header_len = ipoib_gso_header_len(skb, udp);
	unsigned int size = ntohs(meta->gso_size), segments;
	struct skb_shared_info *info = skb_shinfo(skb);

	if (!header_len || size == GSO_BY_FRAGS || size < (udp ? 1 : TCP_MIN_GSO_SIZE))
		return -EINVAL;

	segments = DIV_ROUND_UP(skb->len - header_len, size);
	if (udp && segments > IPOIB_MAX_UDP_SEGMENTS)
		return -EINVAL;
	if (segments < 2)
		return 0;

	info->gso_type = type | (meta->gso_type == IPOIB_GSO_TCP_ECN ? SKB_GSO_TCP_ECN : 0);
	if (!ipoib_gso_may_merge(skb, header_len))
		info->gso_type |= SKB_GSO_DODGY;
	info->gso_size = size;
	info->gso_segs = segments;
	return 0;
}

static int ipoib_meta_apply_tunnel(struct sk_buff *skb, const struct ipoib_packet *pkt,
				   const struct ipoib_meta *meta)
{
	struct ipoib_tunnel tunnel;

	/*
	 * A tunnel's packet must have more than one segment, because only segmentation finishes the
	 * outer checksum.
	 */
	if (meta->gso_type == IPOIB_GSO_UDP || !ipoib_tunnel_parse(skb, pkt, &tunnel) ||
	    ipoib_meta_set_gso(skb, meta, tunnel.gso_type) || !skb_is_gso(skb))
		return -EINVAL;

	ipoib_tunnel_mark(skb, pkt, &tunnel);
	return 0;
}

/**
 * ipoib_meta_apply() - check a received frame's metadata, and mark the skb accordingly
 * @skb: starts at its IP header; stays the caller's
 * @meta: from the wire, untrusted
 *
 * Context: NAPI.
 * Return: 0, or -EINVAL if the packet must be dropped.
 */
int ipoib_meta_apply(struct sk_buff *skb, const struct ipoib_meta *meta)
{
	unsigned int start = ntohs(meta->csum_start), offset = ntohs(meta->csum_offset);
	bool udp = meta->gso_type == IPOIB_GSO_UDP;
	struct ipoib_packet pkt;

	skb_reset_network_header(skb);
	if (ipoib_packet_parse(skb, &pkt) || !pkt.len || pkt.fragment)
		return -EINVAL;

	/*
	 * The checksum field must lie among the headers, or else pulling the field would drag a
	 * whole packet into the linear part.
	 */
	if (start < pkt.l4_offset || (start | offset) & 1 ||
	    start + offset + sizeof(__sum16) > min_t(unsigned int, pkt.len, SKB_MAX_HEAD(0)) ||
	    !pskb_may_pull(skb, start + offset + sizeof(__sum16)) ||
	    !skb_partial_csum_set(skb, start, offset))
		return -EINVAL;

	if (meta->gso_type == IPOIB_GSO_NONE)
		return !meta->gso_size && ipoib_csum_is_outer(skb, &pkt) ? 0 : -EINVAL;
	if (meta->gso_type > IPOIB_GSO_UDP || pkt.len != skb->len)
		return -EINVAL;
	if (!ipoib_csum_is_outer(skb, &pkt))
		return ipoib_meta_apply_tunnel(skb, &pkt, meta);
	if (pkt.l4_proto != (udp ? IPPROTO_UDP : IPPROTO_TCP))
		return -EINVAL;
	return ipoib_meta_set_gso(skb, meta,
				  udp ? SKB_GSO_UDP_L4 : ipoib_tcp_gso_type(skb->protocol));
}
