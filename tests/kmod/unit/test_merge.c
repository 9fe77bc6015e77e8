// SPDX-License-Identifier: GPL-2.0
/* Whatever segments arrive, segmenting what was merged gives back the same packets. */
#include <net/ip.h>
#include <net/tcp.h>

#include "netdev/merge.h"
#include "segments.h"

#define MERGE_RUNS	200
#define MERGE_SEGMENTS	24

static struct merge_scene {
	struct kunit *test;
	struct ipoib_merge merge;
	struct unit_tcp flow, packet;
	struct unit_wire arrived, delivered;
	unsigned int merged;
} *scene;

void unit_merged(struct napi_struct *napi, struct sk_buff *skb)
{
	scene->merged += skb_is_gso(skb);
	unit_wire_add(scene->test, &scene->delivered, skb);
}

static void merge_append(struct sk_buff *skb, const void *data, unsigned int len)
{
	struct page *page = alloc_page(GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(scene->test, page);
	memcpy(page_address(page), data, len);
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, 0, len, PAGE_SIZE);
}

static struct sk_buff *merge_skb(const struct unit_tcp *packet, unsigned int linear)
{
	struct sk_buff *skb = dev_alloc_skb(linear);

	KUNIT_ASSERT_NOT_NULL(scene->test, skb);
	skb_put_data(skb, packet->bytes, linear);
	merge_append(skb, packet->bytes + linear, packet->len - linear);
	skb_reset_network_header(skb);
	skb->protocol = packet->proto;
	skb->dev = init_net.loopback_dev;
	return skb;
}

/* The flow's next segment. Some are shorter, have one bit of a header changed, or are damaged. */
static bool merge_make_next(struct unit_tcp *flow, struct unit_tcp *packet)
{
	struct tcphdr *tcp = (void *)packet->bytes + flow->l4_offset;
	bool damaged = unit_one_in(40);

	memcpy(packet, flow, offsetof(struct unit_tcp, bytes) + flow->len);
	if (unit_one_in(15))
		packet->len -= unit_size(1, 100);
	unit_fill(packet->bytes + flow->header_len, packet->len - flow->header_len);
	unit_ip_header(packet->bytes, packet->proto, IPPROTO_TCP, packet->len);
	tcp->psh = unit_one_in(15);
	if (unit_one_in(5))
		packet->bytes[unit_between(0, flow->header_len - 1)] ^= BIT(unit_between(0, 7));
	unit_tcp_seal(packet);
	tcp->check = csum_fold(csum_partial(tcp, packet->len - flow->l4_offset, 0));
	packet->bytes[packet->len - 1] ^= damaged;

	be32_add_cpu(&((struct tcphdr *)(flow->bytes + flow->l4_offset))->seq,
		     packet->len - flow->header_len);
	if (flow->proto == htons(ETH_P_IP))
		be16_add_cpu(&((struct iphdr *)flow->bytes)->id, 1);
	return damaged;
}

/* As netdev/rx.c does it. */
static void merge_receive(const struct unit_tcp *packet, bool damaged)
{
	struct ipoib_merge *merge = &scene->merge;
	struct ipoib_segment seg;

	unit_wire_add(scene->test, &scene->arrived, merge_skb(packet, 0));
	if (!ipoib_segment_parse(&seg, packet->bytes, packet->len, packet->proto, false)) {
		ipoib_merge_flush(merge, NULL);
		unit_merged(NULL, merge_skb(packet, 0));
		return;
	}
	KUNIT_ASSERT_FALSE(scene->test, damaged);
	if (ipoib_merge_takes(merge, &seg)) {
		merge_append(merge->skb, packet->bytes + seg.header_len, seg.payload);
		ipoib_merge_add(merge, &seg);
	} else {
		ipoib_merge_flush(merge, NULL);
		ipoib_merge_begin(merge, merge_skb(packet, seg.header_len), &seg);
	}
}

static void merging_loses_nothing(struct kunit *test)
{
	scene = kunit_kzalloc(test, sizeof(*scene), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, scene);
	scene->test = test;
	for (int run = 0; run < MERGE_RUNS; run++) {
		struct tcphdr *tcp;

		unit_tcp_make(&scene->flow, unit_size(400, 3800));
		tcp = (void *)scene->flow.bytes + scene->flow.l4_offset;
		tcp_flag_word(tcp) &= TCP_DATA_OFFSET | htonl(U16_MAX);
		tcp->ack = 1;
		for (int i = unit_size(1, MERGE_SEGMENTS); i; i--)
			merge_receive(&scene->packet,
				      merge_make_next(&scene->flow, &scene->packet));
		ipoib_merge_flush(&scene->merge, NULL);
		unit_wires_match(test, &scene->arrived, &scene->delivered);
	}
	KUNIT_EXPECT_GT(test, scene->merged, MERGE_RUNS / 2);
}

static struct kunit_case merge_cases[] = {
	KUNIT_CASE_SLOW(merging_loses_nothing),
	{}
};

static struct kunit_suite merge_suite = {
	.name = "ipoib_merge", .init = unit_reseed, .test_cases = merge_cases,
};

kunit_test_suite(merge_suite);
