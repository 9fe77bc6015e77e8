// SPDX-License-Identifier: GPL-2.0
/* Checksum and segmentation work: passed to the peer, passed to the adapter, or done here. */
#include <linux/udp.h>
#include <net/ip6_checksum.h>
#include <net/tcp.h>

#include "packet/frame.h"
#include "packet/offload.h"

/* The lowest UDP_MAX_SEGMENTS of any kernel that a peer may run. */
#define IPOIB_MAX_UDP_SEGMENTS 64

static unsigned int ipoib_csum_start(const struct sk_buff *skb)
{
	return skb_checksum_start_offset(skb) - skb_network_offset(skb);
}

/* Whether the missing checksum is that of the TCP or UDP header after the IP headers. */
static bool ipoib_csum_is_outer(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	if (skb->ip_summed != CHECKSUM_PARTIAL || pkt->fragment ||
	    ipoib_csum_start(skb) != pkt->l4_offset)
		return false;
	if (pkt->l4_proto == IPPROTO_TCP)
		return skb->csum_offset == offsetof(struct tcphdr, check);
	return pkt->l4_proto == IPPROTO_UDP && skb->csum_offset == offsetof(struct udphdr, check);
}

static enum ipoib_gso_type ipoib_gso_type_of(const struct sk_buff *skb)
{
	switch (skb_is_gso(skb) ? skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY : 0) {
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

static unsigned int ipoib_tcp_gso_type(const struct sk_buff *skb)
{
	return skb->protocol == htons(ETH_P_IP) ? SKB_GSO_TCPV4 : SKB_GSO_TCPV6;
}

/**
 * ipoib_meta_can_describe() - can a packet's checksum and segmentation be left to the peer?
 * @skb: stays the caller's
 * @pkt: its parsed headers
 * @caps: of the connection
 *
 * Context: Any context.
 * Return: true if ipoib_meta_write() may be used.
 */
bool ipoib_meta_can_describe(const struct sk_buff *skb, const struct ipoib_packet *pkt, u32 caps)
{
	enum ipoib_gso_type type;

	if (!(caps & IPOIB_CAP_CSUM) || !pkt->len)
		return false;
	if (!skb_is_gso(skb))
		return skb->ip_summed == CHECKSUM_UNNECESSARY || ipoib_csum_is_outer(skb, pkt);

	type = ipoib_gso_type_of(skb);
	if (!(caps & IPOIB_CAP_GSO) || type == IPOIB_GSO_NONE || !ipoib_csum_is_outer(skb, pkt) ||
	    pkt->len != ipoib_packet_len(skb))
		return false;
	if (type == IPOIB_GSO_UDP)
		return skb_shinfo(skb)->gso_segs <= IPOIB_MAX_UDP_SEGMENTS;
	return skb_shinfo(skb)->gso_size >= TCP_MIN_GSO_SIZE;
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
	struct ipoib_encap *encap;
	struct ipoib_meta *meta;

	if (skb_cow_head(skb, IPOIB_META_LEN))
		return -ENOMEM;

	if (skb->ip_summed != CHECKSUM_PARTIAL) {
		((struct ipoib_encap *)skb->data)->flags = htons(IPOIB_FRAME_VERIFIED);
		return 0;
	}

	encap = __skb_push(skb, IPOIB_META_LEN);
	*encap = (struct ipoib_encap) { skb->protocol, htons(IPOIB_FRAME_META) };
	meta = (struct ipoib_meta *)(encap + 1);
	*meta = (struct ipoib_meta) {
		.gso_type = ipoib_gso_type_of(skb),
		.gso_size = htons(skb_shinfo(skb)->gso_size),
		.csum_start = htons(ipoib_csum_start(skb)),
		.csum_offset = htons(skb->csum_offset),
	};
	return 0;
}

/* Returns the length of all headers of a super-packet, or 0 if they do not suit @type. */
static unsigned int ipoib_gso_header_len(struct sk_buff *skb, const struct ipoib_packet *pkt,
					 u8 type)
{
	u8 l4_proto = type == IPOIB_GSO_UDP ? IPPROTO_UDP : IPPROTO_TCP;
	unsigned int len = pkt->l4_offset + sizeof(struct udphdr);

	if (type > IPOIB_GSO_UDP || !ipoib_csum_is_outer(skb, pkt) || pkt->l4_proto != l4_proto)
		return 0;

	if (type != IPOIB_GSO_UDP) {
		if (!pskb_may_pull(skb, pkt->l4_offset + sizeof(struct tcphdr)) ||
		    tcp_hdrlen(skb) < sizeof(struct tcphdr))
			return 0;
		len = pkt->l4_offset + tcp_hdrlen(skb);
	}
	return pskb_may_pull(skb, len) ? len : 0;
}

static int ipoib_meta_apply_gso(struct sk_buff *skb, const struct ipoib_packet *pkt,
				const struct ipoib_meta *meta)
{
	unsigned int header_len = ipoib_gso_header_len(skb, pkt, meta->gso_type);
	unsigned int size = ntohs(meta->gso_size), segments, type;
	bool udp = meta->gso_type == IPOIB_GSO_UDP;

	if (!header_len || pkt->len != skb->len || size == GSO_BY_FRAGS ||
	    size < (udp ? 1 : TCP_MIN_GSO_SIZE))
		return -EINVAL;

	segments = DIV_ROUND_UP(skb->len - header_len, size);
	if (udp && segments > IPOIB_MAX_UDP_SEGMENTS)
		return -EINVAL;
	if (segments < 2)
		return 0;

	type = udp ? SKB_GSO_UDP_L4 : ipoib_tcp_gso_type(skb);
	if (meta->gso_type == IPOIB_GSO_TCP_ECN)
		type |= SKB_GSO_TCP_ECN;
	skb_shinfo(skb)->gso_type = type | SKB_GSO_DODGY;
	skb_shinfo(skb)->gso_size = size;
	skb_shinfo(skb)->gso_segs = segments;
	return 0;
}

/*
 * A peer may also leave the checksum of a tunnel's inner packet to us. Its place cannot be checked
 * here, and filling it in on the way out of a router could rewrite what netfilter has judged. So
 * it is filled in now, which is the same as if the sender had done it.
 */
static int ipoib_meta_finish_inner_csum(struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	if (pkt->l4_proto == IPPROTO_TCP ||
	    (pkt->l4_proto == IPPROTO_UDP &&
	     ipoib_csum_start(skb) < pkt->l4_offset + sizeof(struct udphdr)))
		return -EINVAL;

	skb_set_transport_header(skb, pkt->l4_offset);
	return skb_checksum_help(skb) ? -EINVAL : 0;
}

/**
 * ipoib_meta_apply() - check a received frame's metadata, and mark the skb accordingly
 * @skb: starts at its IP header; stays the caller's
 * @meta: from the wire, untrusted
 * @caps: of the connection
 *
 * Context: NAPI.
 * Return: 0, or -EINVAL if the packet must be dropped.
 */
int ipoib_meta_apply(struct sk_buff *skb, const struct ipoib_meta *meta, u32 caps)
{
	unsigned int start = ntohs(meta->csum_start), offset = ntohs(meta->csum_offset);
	struct ipoib_packet pkt;

	skb_reset_network_header(skb);
	if (!(caps & IPOIB_CAP_CSUM) || ipoib_packet_parse(skb, &pkt) || !pkt.len || pkt.fragment)
		return -EINVAL;

	/* Headers only: the checksum must not drag a whole packet into the linear part. */
	if (start < pkt.l4_offset || (start | offset) & 1 ||
	    start + offset + sizeof(__sum16) > min_t(unsigned int, pkt.len, SKB_MAX_HEAD(0)) ||
	    !pskb_may_pull(skb, start + offset + sizeof(__sum16)) ||
	    !skb_partial_csum_set(skb, start, offset))
		return -EINVAL;

	if (meta->gso_type == IPOIB_GSO_NONE && meta->gso_size)
		return -EINVAL;
	if (meta->gso_type == IPOIB_GSO_NONE)
		return ipoib_csum_is_outer(skb, &pkt) ? 0 : ipoib_meta_finish_inner_csum(skb, &pkt);
	return caps & IPOIB_CAP_GSO ? ipoib_meta_apply_gso(skb, &pkt, meta) : -EINVAL;
}

/**
 * ipoib_adapter_can_checksum() - can an adapter with offloads complete this packet's checksum?
 * @skb: stays the caller's
 * @pkt: its parsed headers
 *
 * Context: Any context.
 * Return: true for TCP and UDP over IPv4, which is all that the verbs promise.
 */
bool ipoib_adapter_can_checksum(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	return skb->protocol == htons(ETH_P_IP) && ipoib_csum_is_outer(skb, pkt);
}

/**
 * ipoib_adapter_lso_header_len() - how much of a GSO packet would LSO repeat in each segment?
 * @skb: stays the caller's
 * @pkt: its parsed headers
 *
 * Context: Any context.
 * Return: The length of its headers, or 0 if an adapter cannot segment it.
 */
unsigned int ipoib_adapter_lso_header_len(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	unsigned int len;

	if (ipoib_gso_type_of(skb) != IPOIB_GSO_TCP || !ipoib_adapter_can_checksum(skb, pkt) ||
	    skb_headlen(skb) < skb_transport_offset(skb) + sizeof(struct tcphdr))
		return 0;

	len = skb_tcp_all_headers(skb);
	return len <= skb_headlen(skb) && len < skb->len && !tcp_hdr(skb)->cwr ? len : 0;
}

/**
 * ipoib_checksum_in_software() - complete a packet's checksum, if it is partial
 * @skb: may be replaced by a copy; the caller owns *@skb in any case
 *
 * Context: The transmit path.
 * Return: 0 or an error.
 */
int ipoib_checksum_in_software(struct sk_buff **skb)
{
	struct sk_buff *copy;

	if ((*skb)->ip_summed != CHECKSUM_PARTIAL)
		return 0;

	if (skb_has_shared_frag(*skb) && (*skb)->len > SKB_MAX_HEAD(skb_headroom(*skb))) {
		copy = ipoib_frame_unshare(*skb, skb_headlen(*skb));
		if (!copy)
			return -ENOMEM;
		*skb = copy;
	}
	return skb_checksum_help(*skb);
}

/*
 * Segmenting computes new checksums, which would hide damage to a forwarded packet.
 * So check the old one first, and then mark the checksum as partial.
 */
static int ipoib_tcp_verify_and_defer_csum(struct sk_buff *skb, unsigned int len)
{
	bool ipv4 = skb->protocol == htons(ETH_P_IP);
	__sum16 pseudo;

	pseudo = ipv4 ? ~tcp_v4_check(len, ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, 0) :
			~tcp_v6_check(len, &ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, 0);
	if (skb->ip_summed != CHECKSUM_UNNECESSARY && !skb_is_gso(skb) &&
	    csum_fold(skb_checksum(skb, skb_transport_offset(skb), len, csum_unfold(pseudo))))
		return -EBADMSG;

	tcp_hdr(skb)->check = pseudo;
	return skb_partial_csum_set(skb, skb_transport_offset(skb),
				    offsetof(struct tcphdr, check)) ? 0 : -EINVAL;
}

/**
 * ipoib_tcp_shrink_segments() - make a TCP packet a GSO packet with smaller segments
 * @net: for choosing IP IDs
 * @skb: one for which ipoib_packet_fit() said IPOIB_FIT_RESEGMENT; stays the caller's
 * @pkt: its parsed headers
 * @mtu: that each segment must fit
 *
 * Context: The transmit path.
 * Return: 0, -EBADMSG if its checksum is wrong, or another error.
 */
int ipoib_tcp_shrink_segments(struct net *net, struct sk_buff *skb, const struct ipoib_packet *pkt,
			      unsigned int mtu)
{
	struct skb_shared_info *info;
	unsigned int header_len;
	int err;

	/* TCP's retransmit queue shares the GSO fields of a clone. */
	if (skb_unclone(skb, GFP_ATOMIC))
		return -ENOMEM;

	skb_set_transport_header(skb, skb_network_offset(skb) + pkt->l4_offset);
	if (skb->ip_summed != CHECKSUM_PARTIAL) {
		err = ipoib_tcp_verify_and_defer_csum(skb, pkt->len - pkt->l4_offset);
		if (err)
			return err;
	}
	if (!ipoib_csum_is_outer(skb, pkt))
		return -EINVAL;

	header_len = pkt->l4_offset + tcp_hdrlen(skb);
	info = skb_shinfo(skb);
	if (!skb_is_gso(skb))
		info->gso_type = ipoib_tcp_gso_type(skb);
	info->gso_size = mtu - header_len;
	info->gso_segs = DIV_ROUND_UP(pkt->len - header_len, info->gso_size);

	/*
	 * The segments' IP IDs count up from the packet's, into those of the sender's next packets.
	 * That matters if they may be fragmented, so take a range that is free.
	 */
	if (skb->protocol == htons(ETH_P_IP) && !(ip_hdr(skb)->frag_off & htons(IP_DF))) {
		__ip_select_ident(net, ip_hdr(skb), info->gso_segs);
		ip_send_check(ip_hdr(skb));
	}
	return 0;
}
