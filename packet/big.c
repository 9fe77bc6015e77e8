// SPDX-License-Identifier: GPL-2.0
/*
 * BIG TCP. A packet that is too large for one message is cut into a train of super-packets, which
 * share the packet's payload. The peer's GRO joins them again, as far as the peer's gro_max_size
 * allows. So receive buffers need not grow, and the peer need not run the same kernel.
 */
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/tcp.h>

#include "packet/big.h"
#include "packet/frame.h"
#include "packet/meta.h"
#include "packet/tunnel.h"

#define IPOIB_JUMBO_LEN	8
#define IPOIB_BIG_PREFIX (IPOIB_ENCAP_LEN + IPOIB_META_LEN)

/* A packet that is being cut. Outside a tunnel, only tunnel.tcp and tunnel.tcp_len are not 0. */
struct ipoib_big {
	struct sk_buff *skb;
	const struct ipoib_packet *pkt;
	struct ipoib_tunnel tunnel;
	unsigned int header_len;
	unsigned int payload;
};

static bool ipoib_big_is_tunnelled(const struct sk_buff *skb)
{
	return skb_shinfo(skb)->gso_type & IPOIB_TUNNEL_GSO_TYPES;
}

/**
 * ipoib_big_remove_jumbo() - remove the IPv6 jumbo payload option from a BIG TCP packet
 * @skb: starts at the encapsulation header; stays the caller's
 *
 * Some kernels put a big packet's length into this hop-by-hop option. The option follows the IPv6
 * header that TCP made, which in a tunnel is the inner header.
 *
 * Context: The transmit path.
 * Return: 0, also if the packet has no such option, or -ENOMEM.
 */
noinline int ipoib_big_remove_jumbo(struct sk_buff *skb)
{
	static const u8 jumbo[] = { 0, IPV6_TLV_JUMBO, sizeof(__be32) };
	bool tunnelled = ipoib_big_is_tunnelled(skb);
	int ip = tunnelled ? skb_inner_network_offset(skb) : IPOIB_ENCAP_LEN;
	unsigned int before = ip + sizeof(struct ipv6hdr);

	if (!skb_is_gso(skb) || !skb_is_gso_v6(skb) || ip < (int)IPOIB_ENCAP_LEN ||
	    (!tunnelled && skb->protocol != htons(ETH_P_IPV6)) ||
	    (skb->ip_summed == CHECKSUM_PARTIAL &&
	     skb_checksum_start_offset(skb) < before + IPOIB_JUMBO_LEN) ||
	    skb_headlen(skb) < before + IPOIB_JUMBO_LEN ||
	    ((struct ipv6hdr *)(skb->data + ip))->nexthdr != NEXTHDR_HOP ||
	    memcmp(skb->data + before + 1, jumbo, sizeof(jumbo)))
		return 0;
	if (skb_cow_head(skb, 0))
		return -ENOMEM;

	((struct ipv6hdr *)(skb->data + ip))->nexthdr = skb->data[before];
	memmove(skb->data + IPOIB_JUMBO_LEN, skb->data, before);
	__skb_pull(skb, IPOIB_JUMBO_LEN);
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	if (tunnelled) {
		skb->transport_header += IPOIB_JUMBO_LEN;
		skb->inner_mac_header += IPOIB_JUMBO_LEN;
		skb->inner_network_header += IPOIB_JUMBO_LEN;
	}
	return 0;
}

/*
 * Fills in @big. Returns false unless @skb is a TCP GSO packet with all its headers in the linear
 * part.
 */
static bool ipoib_big_parse(struct ipoib_big *big, struct sk_buff *skb,
			    const struct ipoib_packet *pkt)
{
	const struct tcphdr *tcp = (void *)skb_network_header(skb) + pkt->l4_offset;
	unsigned int linear = skb_headlen(skb) - IPOIB_ENCAP_LEN;

	*big = (struct ipoib_big) { skb, pkt, { .tcp = pkt->l4_offset } };
	if (ipoib_big_is_tunnelled(skb)) {
		if (!ipoib_tunnel_parse(skb, pkt, &big->tunnel))
			return false;
	} else if (pkt->l4_proto == IPPROTO_TCP && pkt->l4_offset + sizeof(*tcp) <= linear) {
		big->tunnel.tcp_len = tcp->doff * 4;
	}
	big->header_len = big->tunnel.tcp + big->tunnel.tcp_len;
	big->payload = pkt->len - big->header_len;
	return skb_is_gso_tcp(skb) && big->tunnel.tcp_len >= sizeof(*tcp) &&
	       big->header_len <= linear;
}

/**
 * ipoib_big_can_cut() - is this a packet for ipoib_big_cut()?
 * @skb: a packet for which ipoib_meta_can_describe() holds, or one outside a tunnel that is meant
 *	for ipoib_big_split(); stays the caller's
 * @pkt: the parsed headers of @skb
 * @mtu: the MTU of the connection
 *
 * In a tunnel, every part of the train needs at least two segments. The last part but one may have
 * to give up a segment to the last part, so @mtu must allow three segments.
 *
 * Context: Any context.
 * Return: true for TCP whose segments fit, with all its headers in the linear part.
 */
bool ipoib_big_can_cut(struct sk_buff *skb, const struct ipoib_packet *pkt, unsigned int mtu)
{
	unsigned int segments = ipoib_big_is_tunnelled(skb) ? 3 : 1;
	struct ipoib_big big;

	return ipoib_big_parse(&big, skb, pkt) &&
	       big.header_len + segments * skb_shinfo(skb)->gso_size <= mtu;
}

/*
 * Sets the length in a copied IP header to @len. On IPv4, also advances the ID past the
 * @segments_before segments of the earlier parts.
 */
static void ipoib_big_fix_ip(void *header, unsigned int len, unsigned int segments_before)
{
	struct ipv6hdr *ipv6 = header;
	struct iphdr *ip = header;

	if (ip->version == 6) {
		ipv6->payload_len = htons(len - sizeof(*ipv6));
		return;
	}
	ip->tot_len = htons(len);
	be16_add_cpu(&ip->id, segments_before);
	ip_send_check(ip);
}

/*
 * A partial checksum field contains the sum of the pseudo-header, which includes the length.
 * Adjusts that sum for a packet that is @less bytes smaller.
 */
static void ipoib_big_shorten_sum(__sum16 *check, unsigned int less)
{
	*check = ~csum_fold(csum_sub(csum_unfold(*check), (__force __wsum)htonl(less)));
}

/*
 * Adapts @headers, a copy of the packet's headers, to the part that carries the @len bytes of
 * payload at @offset.
 */
static void ipoib_big_fix_headers(const struct ipoib_big *big, void *headers, unsigned int offset,
				  unsigned int len)
{
	unsigned int before = offset / skb_shinfo(big->skb)->gso_size;
	struct udphdr *udp = headers + big->pkt->l4_offset;
	struct tcphdr *tcp = headers + big->tunnel.tcp;
	unsigned int total = big->header_len + len;

	ipoib_big_shorten_sum(&tcp->check, big->payload - len);
	be32_add_cpu(&tcp->seq, offset);
	if (offset)
		tcp->cwr = 0;
	if (offset + len < big->payload) {
		tcp->fin = 0;
		tcp->psh = 0;
	}

	ipoib_big_fix_ip(headers, total, before);
	if (big->tunnel.ip)
		ipoib_big_fix_ip(headers + big->tunnel.ip, total - big->tunnel.ip, before);
	if (big->pkt->l4_proto != IPPROTO_UDP)
		return;
	udp->len = htons(total - big->pkt->l4_offset);
	if (udp->check)
		ipoib_big_shorten_sum(&udp->check, big->payload - len);
}

static struct sk_buff *ipoib_big_slice(const struct ipoib_big *big, unsigned int offset,
				       unsigned int len)
{
	struct sk_buff *skb = big->skb, *frame;
	struct ipoib_meta *meta;

	frame = ipoib_frame_slice(skb, IPOIB_BIG_PREFIX + big->header_len,
				  IPOIB_ENCAP_LEN + big->header_len + offset, len);
	if (!frame)
		return NULL;

	ipoib_meta_fill(skb, (void *)frame->data);
	meta = (void *)frame->data + IPOIB_ENCAP_LEN;
	if (offset)
		meta->gso_type = IPOIB_GSO_TCP;
	if (offset + len < big->payload)
		meta->flags = IPOIB_META_MORE;
	memcpy(meta + 1, skb_network_header(skb), big->header_len);
	ipoib_big_fix_headers(big, meta + 1, offset, len);
	/* The send ring counts a frame as a super-packet if the frame has a gso_size. */
	if (len > skb_shinfo(skb)->gso_size)
		skb_shinfo(frame)->gso_size = skb_shinfo(skb)->gso_size;
	return frame;
}

/**
 * ipoib_big_cut() - cut a TCP packet into super-packets, each with its metadata
 * @skb: starts at the encapsulation header. The caller keeps its reference;
 *	each frame takes another
 * @pkt: the parsed headers of @skb
 * @mtu: the MTU of the connection
 * @frames: empty; gets all the frames, or none
 *
 * Context: The transmit path, if ipoib_big_can_cut() holds.
 * Return: 0 or -ENOMEM.
 */
int ipoib_big_cut(struct sk_buff *skb, const struct ipoib_packet *pkt, unsigned int mtu,
		  struct sk_buff_head *frames)
{
	unsigned int size = skb_shinfo(skb)->gso_size, offset, len;
	struct sk_buff *frame;
	struct ipoib_big big;

	ipoib_big_parse(&big, skb, pkt);
	for (offset = 0; offset < big.payload; offset += len) {
		unsigned int left = big.payload - offset;

		len = min(rounddown(mtu - big.header_len, size), left);
		if (big.tunnel.ip && len < left && left - len <= size)
			len -= size;
		frame = ipoib_big_slice(&big, offset, len);
		if (!frame) {
			__skb_queue_purge(frames);
			return -ENOMEM;
		}
		__skb_queue_tail(frames, frame);
	}
	return 0;
}

/**
 * ipoib_big_split() - split a TCP packet into GSO packets of under 64 KiB, for an adapter's LSO
 * @skb: a packet outside a tunnel for which ipoib_big_can_cut() holds. It stays the caller's, but
 *	is changed, so the caller may only free it
 * @pkt: the parsed headers of @skb
 *
 * Context: The transmit path.
 * Return: The list of new packets, linked by skb->next, or an ERR_PTR() or NULL if
 *	skb_gso_segment() gives no list.
 */
struct sk_buff *ipoib_big_split(struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	const struct tcphdr *tcp = (void *)skb_network_header(skb) + pkt->l4_offset;
	unsigned int header_len = pkt->l4_offset + tcp->doff * 4;
	unsigned int size = skb_shinfo(skb)->gso_size, type = skb_shinfo(skb)->gso_type;
	unsigned int each = (IPOIB_CM_MTU - header_len) / size, skipped = 0;
	struct sk_buff *parts, *part;

	/* TCP's retransmit queue shares the GSO fields of a clone. */
	if (skb_unclone(skb, GFP_ATOMIC))
		return ERR_PTR(-ENOMEM);

	skb_shinfo(skb)->gso_size = each * size;
	parts = skb_gso_segment(skb, NETIF_F_SG | NETIF_F_HW_CSUM);
	for (part = IS_ERR(parts) ? NULL : parts; part; part = part->next, skipped += each - 1) {
		unsigned int count = DIV_ROUND_UP(ipoib_packet_len(part) - header_len, size);

		if (part->protocol == htons(ETH_P_IP)) {
			be16_add_cpu(&ip_hdr(part)->id, skipped);
			ip_send_check(ip_hdr(part));
		}
		if (count > 1) {
			skb_shinfo(part)->gso_type = type;
			skb_shinfo(part)->gso_size = size;
			skb_shinfo(part)->gso_segs = count;
		}
	}
	return parts;
}
