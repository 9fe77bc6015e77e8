// SPDX-License-Identifier: GPL-2.0
/*
 * BIG TCP. A packet that no message can hold is cut into super-packets that share its payload, and
 * the peer's GRO joins them as far as its gro_max_size allows. So receive buffers need not grow,
 * and the peer need not have the same kernel.
 */
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/tcp.h>

#include "packet/big.h"
#include "packet/frame.h"
#include "packet/meta.h"

#define IPOIB_JUMBO_LEN	8
#define IPOIB_BIG_PREFIX (IPOIB_ENCAP_LEN + IPOIB_META_LEN)

/**
 * ipoib_big_remove_jumbo() - take out the option in which some kernels give a big packet's length
 * @skb: starts at the encapsulation header; stays the caller's
 *
 * Context: The transmit path.
 * Return: 0, also if it has none, or -ENOMEM.
 */
noinline int ipoib_big_remove_jumbo(struct sk_buff *skb)
{
	unsigned int before = IPOIB_ENCAP_LEN + sizeof(struct ipv6hdr);
	static const u8 jumbo[] = { 0, IPV6_TLV_JUMBO, sizeof(__be32) };

	if (skb->protocol != htons(ETH_P_IPV6) || !skb_is_gso(skb) ||
	    skb_headlen(skb) < before + IPOIB_JUMBO_LEN || ipv6_hdr(skb)->nexthdr != NEXTHDR_HOP ||
	    memcmp(skb->data + before + 1, jumbo, sizeof(jumbo)))
		return 0;
	if (skb_cow_head(skb, 0))
		return -ENOMEM;

	ipv6_hdr(skb)->nexthdr = skb->data[before];
	memmove(skb->data + IPOIB_JUMBO_LEN, skb->data, before);
	__skb_pull(skb, IPOIB_JUMBO_LEN);
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	return 0;
}

static const struct tcphdr *ipoib_big_tcp(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	return (const void *)skb_network_header(skb) + pkt->l4_offset;
}

/**
 * ipoib_big_can_cut() - is this a packet for ipoib_big_cut()?
 * @skb: one whose metadata can be written; stays the caller's
 * @pkt: its parsed headers
 * @mtu: of the connection
 *
 * Context: Any context.
 * Return: true for TCP whose segments fit, with all its headers in the linear part.
 */
bool ipoib_big_can_cut(const struct sk_buff *skb, const struct ipoib_packet *pkt, unsigned int mtu)
{
	unsigned int linear = skb_headlen(skb) - IPOIB_ENCAP_LEN, header_len;

	if (pkt->l4_proto != IPPROTO_TCP || !skb_is_gso_tcp(skb) ||
	    pkt->l4_offset + sizeof(struct tcphdr) > linear || ipoib_big_tcp(skb, pkt)->doff < 5)
		return false;

	header_len = pkt->l4_offset + ipoib_big_tcp(skb, pkt)->doff * 4;
	return header_len <= linear && header_len + skb_shinfo(skb)->gso_size <= mtu;
}

/* @ip is a copy of the headers of @skb, for the @len bytes of payload at @offset. */
static void ipoib_big_fix_headers(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				  struct iphdr *ip, unsigned int offset, unsigned int len)
{
	struct tcphdr *tcp = (void *)ip + pkt->l4_offset;
	struct ipv6hdr *ipv6 = (void *)ip;
	unsigned int header_len = pkt->l4_offset + tcp->doff * 4;
	/* The field holds the pseudo-header's sum, of which the length is a part. */
	__wsum less = (__force __wsum)htonl(pkt->len - header_len - len);

	tcp->check = ~csum_fold(csum_sub(csum_unfold(tcp->check), less));
	be32_add_cpu(&tcp->seq, offset);
	if (offset)
		tcp->cwr = 0;
	if (header_len + offset + len < pkt->len) {
		tcp->fin = 0;
		tcp->psh = 0;
	}

	if (skb->protocol == htons(ETH_P_IPV6)) {
		ipv6->payload_len = htons(header_len + len - sizeof(*ipv6));
		return;
	}
	ip->tot_len = htons(header_len + len);
	be16_add_cpu(&ip->id, offset / skb_shinfo(skb)->gso_size);
	ip_send_check(ip);
}

static struct sk_buff *ipoib_big_slice(struct sk_buff *skb, const struct ipoib_packet *pkt,
				       unsigned int header_len, unsigned int offset,
				       unsigned int len)
{
	struct sk_buff *frame = ipoib_frame_slice(skb, IPOIB_BIG_PREFIX + header_len,
						  IPOIB_ENCAP_LEN + header_len + offset, len);

	if (!frame)
		return NULL;

	ipoib_meta_fill(skb, (void *)frame->data);
	if (offset)
		((struct ipoib_meta *)(frame->data + IPOIB_ENCAP_LEN))->gso_type = IPOIB_GSO_TCP;
	memcpy(frame->data + IPOIB_BIG_PREFIX, skb_network_header(skb), header_len);
	ipoib_big_fix_headers(skb, pkt, (void *)frame->data + IPOIB_BIG_PREFIX, offset, len);
	/* So that it is counted as a super-packet. */
	if (len > skb_shinfo(skb)->gso_size)
		skb_shinfo(frame)->gso_size = skb_shinfo(skb)->gso_size;
	return frame;
}

/**
 * ipoib_big_cut() - cut a TCP packet into super-packets, each with its metadata
 * @skb: starts at the encapsulation header. The caller keeps its reference;
 *	each frame takes another
 * @pkt: its parsed headers
 * @mtu: of the connection
 * @frames: empty; gets all the frames, or none
 *
 * Context: The transmit path.
 * Return: 0 or -ENOMEM.
 */
int ipoib_big_cut(struct sk_buff *skb, const struct ipoib_packet *pkt, unsigned int mtu,
		  struct sk_buff_head *frames)
{
	unsigned int header_len = pkt->l4_offset + ipoib_big_tcp(skb, pkt)->doff * 4;
	unsigned int payload = pkt->len - header_len, offset, step;
	struct sk_buff *frame;

	step = rounddown(mtu - header_len, skb_shinfo(skb)->gso_size);
	for (offset = 0; offset < payload; offset += step) {
		frame = ipoib_big_slice(skb, pkt, header_len, offset, min(step, payload - offset));
		if (!frame) {
			__skb_queue_purge(frames);
			return -ENOMEM;
		}
		__skb_queue_tail(frames, frame);
	}
	return 0;
}

/**
 * ipoib_big_split() - split a TCP packet into the GSO packets of 64 KiB that an adapter can segment
 * @skb: one for which ipoib_big_can_cut() holds; stays the caller's, but only to be freed
 * @pkt: its parsed headers
 *
 * Context: The transmit path.
 * Return: What skb_gso_segment() would.
 */
struct sk_buff *ipoib_big_split(struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	unsigned int header_len = pkt->l4_offset + ipoib_big_tcp(skb, pkt)->doff * 4;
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
