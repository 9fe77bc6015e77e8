// SPDX-License-Identifier: GPL-2.0
/* IPv4 frames that ask for each kind of offload. */
#include <linux/ip.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "ulp.h"

#define ENCAP_LEN	4
#define HEADERS_LEN	(ENCAP_LEN + sizeof(struct iphdr) + sizeof(struct tcphdr))
#define TCP_CHECK	offsetof(struct tcphdr, check)
#define UDP_CHECK	offsetof(struct udphdr, check)

static const struct shape {
	const char *kind;
	u32 length;
	u8 protocol;
	/* Either is 0 if that offload is not asked for. */
	u16 csum_offset, mss;
	u32 gso_type;
	bool tunnel, page, list;
} shapes[] = {
	{ "plain", 100, IPPROTO_TCP },
	{ "stub", ENCAP_LEN - 1, IPPROTO_TCP },
	{ "full", 2048, IPPROTO_TCP },
	{ "long", 2049, IPPROTO_TCP },
	{ "page", 100, IPPROTO_TCP, .page = true },
	{ "list", 100, IPPROTO_TCP, .list = true },
	{ "tcp_sum", 100, IPPROTO_TCP, TCP_CHECK },
	{ "udp_sum", 100, IPPROTO_UDP, UDP_CHECK },
	{ "gre_sum", 100, IPPROTO_GRE, 4 },
	{ "tunnel_sum", 100, IPPROTO_UDP, UDP_CHECK, .tunnel = true },
	{ "tso", 3000, IPPROTO_TCP, TCP_CHECK, 1000, SKB_GSO_TCPV4 },
	{ "long_tso", 3000, IPPROTO_TCP, TCP_CHECK, 2049 - HEADERS_LEN, SKB_GSO_TCPV4 },
	{ "ecn_tso", 3000, IPPROTO_TCP, TCP_CHECK, 1000, SKB_GSO_TCPV4 | SKB_GSO_TCP_ECN },
	{ "tunnel_tso", 3000, IPPROTO_TCP, TCP_CHECK, 1000, SKB_GSO_TCPV4, .tunnel = true },
	{ "udp_gso", 3000, IPPROTO_UDP, UDP_CHECK, 1000, SKB_GSO_UDP_L4 },
};

static void write_headers(struct sk_buff *skb, const struct shape *shape)
{
	struct iphdr *ip = (void *)skb->data + ENCAP_LEN;

	*(__be16 *)skb->data = htons(ETH_P_IP);
	*ip = (struct iphdr) { .version = 4, .ihl = 5, .protocol = shape->protocol };
	skb_set_transport_header(skb, ENCAP_LEN + sizeof(*ip));
	tcp_hdr(skb)->doff = sizeof(struct tcphdr) / 4;
	skb->encapsulation = shape->tunnel;
	skb->ip_summed = shape->csum_offset ? CHECKSUM_PARTIAL : CHECKSUM_NONE;
	skb->csum_start = skb->transport_header;
	skb->csum_offset = shape->csum_offset;
	skb_shinfo(skb)->gso_size = shape->mss;
	skb_shinfo(skb)->gso_type = shape->gso_type;
	if (shape->mss)
		skb_shinfo(skb)->gso_segs = DIV_ROUND_UP(shape->length - HEADERS_LEN, shape->mss);
}

static bool add_tail(struct sk_buff *skb, const struct shape *shape)
{
	struct page *page;

	if (shape->list) {
		skb_shinfo(skb)->frag_list = alloc_skb(0, GFP_KERNEL);
		return skb_has_frag_list(skb);
	}
	if (!shape->page)
		return true;
	page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (page)
		skb_add_rx_frag(skb, 0, page, 0, shape->length, PAGE_SIZE);
	return page;
}

/* NULL if there is no such kind, or no memory. */
struct sk_buff *make_frame(const char *kind)
{
	const struct shape *shape = shapes;
	struct sk_buff *skb;

	while (strcmp(shape->kind, kind))
		if (++shape == shapes + ARRAY_SIZE(shapes))
			return NULL;
	skb = alloc_skb(HEADERS_LEN + shape->length, GFP_KERNEL);
	if (!skb)
		return NULL;
	skb_put_zero(skb, shape->length);
	write_headers(skb, shape);
	if (add_tail(skb, shape))
		return skb;
	kfree_skb(skb);
	return NULL;
}
