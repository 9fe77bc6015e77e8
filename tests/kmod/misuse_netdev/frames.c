// SPDX-License-Identifier: GPL-2.0
/* IPv4 frames of several sizes and shapes, some of which ask for an offload. */
#include <linux/ip.h>
#include <linux/tcp.h>

#include "ulp.h"

#define ENCAP_LEN	4
#define HEADERS_LEN	(ENCAP_LEN + sizeof(struct iphdr) + sizeof(struct tcphdr))
#define TCP_CHECK	offsetof(struct tcphdr, check)

static const struct shape {
	const char *kind;
	u32 length;
	/* Either is 0 if that offload is not asked for. */
	u16 csum_offset, mss;
	bool page, list;
} shapes[] = {
	{ "plain", 100 },
	{ "stub", ENCAP_LEN - 1 },
	{ "full", 2048 },
	{ "long", 2049 },
	{ "page", 100, .page = true },
	{ "list", 100, .list = true },
	{ "tcp_sum", 100, TCP_CHECK },
	{ "tso", 3000, TCP_CHECK, 1000 },
};

static void write_headers(struct sk_buff *skb, const struct shape *shape)
{
	struct iphdr *ip = (void *)skb->data + ENCAP_LEN;

	*(__be16 *)skb->data = htons(ETH_P_IP);
	*ip = (struct iphdr) { .version = 4, .ihl = 5, .protocol = IPPROTO_TCP };
	skb_set_transport_header(skb, ENCAP_LEN + sizeof(*ip));
	tcp_hdr(skb)->doff = sizeof(struct tcphdr) / 4;
	skb->ip_summed = shape->csum_offset ? CHECKSUM_PARTIAL : CHECKSUM_NONE;
	skb->csum_start = skb->transport_header;
	skb->csum_offset = shape->csum_offset;
	skb_shinfo(skb)->gso_size = shape->mss;
	skb_shinfo(skb)->gso_type = shape->mss ? SKB_GSO_TCPV4 : 0;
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
