// SPDX-License-Identifier: GPL-2.0
/* Super-packets in tunnels, from the sender's skb to a router's segments. */
#include <net/gre.h>
#include <net/ip.h>
#include <net/tcp.h>
#include <net/udp.h>

#include "packet/big.h"
#include "packet/offload.h"
#include "packet/tunnel.h"
#include "segments.h"

#define TUNNEL_RUNS		200
#define TUNNEL_RANDOM_RUNS	1000

struct tunnel_scene {
	struct unit_tcp inner;
	struct unit_wire sent, routed;
	unsigned int len, header_len;
	u8 message[UNIT_TCP_ROOM] __aligned(sizeof(u32));
};

static void *tunnel_push(struct sk_buff *skb, unsigned int len)
{
	unit_fill(skb_push(skb, len), len);
	return skb->data;
}

static void tunnel_push_ethernet(struct sk_buff *skb)
{
	((struct ethhdr *)tunnel_push(skb, ETH_HLEN))->h_proto = skb->protocol;
	skb_reset_inner_mac_header(skb);
	skb_set_inner_protocol(skb, htons(ETH_P_TEB));
}

static u8 tunnel_push_udp(struct sk_buff *skb)
{
	unsigned int options = unit_size(0, 63);
	struct udphdr *udp;

	if (unit_one_in(2)) {
		tunnel_push_ethernet(skb);
		put_unaligned_be32(0x08000000, tunnel_push(skb, 8));
	} else {
		if (unit_one_in(2))
			tunnel_push_ethernet(skb);
		put_unaligned_be32(options << 24 | ntohs(skb->inner_protocol),
				   tunnel_push(skb, 8 + 4 * options));
	}
	udp = tunnel_push(skb, sizeof(*udp));
	udp->len = htons(skb->len);
	udp->check = unit_one_in(2) ? 0 : udp->check ?: CSUM_MANGLED_0;
	skb_shinfo(skb)->gso_type |= udp->check ? SKB_GSO_UDP_TUNNEL_CSUM : SKB_GSO_UDP_TUNNEL;
	return IPPROTO_UDP;
}

static u8 tunnel_push_gre(struct sk_buff *skb)
{
	bool csum = unit_one_in(2), key = unit_one_in(2);
	struct gre_base_hdr *gre;

	if (unit_one_in(2))
		tunnel_push_ethernet(skb);
	gre = tunnel_push(skb, 4 * (1 + csum + key));
	gre->flags = (csum ? GRE_CSUM : 0) | (key ? GRE_KEY : 0);
	gre->protocol = skb->inner_protocol;
	skb_shinfo(skb)->gso_type |= csum ? SKB_GSO_GRE_CSUM : SKB_GSO_GRE;
	return IPPROTO_GRE;
}

static u8 tunnel_push_header(struct sk_buff *skb, bool ipv4)
{
	if (unit_one_in(2))
		return tunnel_push_udp(skb);
	if (unit_one_in(2))
		return tunnel_push_gre(skb);
	skb_shinfo(skb)->gso_type |= ipv4 ? SKB_GSO_IPXIP4 : SKB_GSO_IPXIP6;
	return skb->protocol == htons(ETH_P_IP) ? IPPROTO_IPIP : IPPROTO_IPV6;
}

/* As a tunnel's driver and then ours would leave it. */
static struct sk_buff *tunnel_make(struct kunit *test, struct unit_tcp *inner)
{
	unsigned int mss = unit_size(100, 1400);
	bool ipv4 = unit_one_in(2);
	struct sk_buff *skb;
	void *ip;
	u8 proto;

	unit_tcp_make(inner, unit_size(mss + 1, 10 * mss));
	skb = unit_tcp_frame(test, inner, mss);
	KUNIT_ASSERT_EQ(test, skb_cow_head(skb, 512), 0);
	skb_pull(skb, IPOIB_ENCAP_LEN);
	skb_reset_mac_header(skb);
	skb_reset_inner_headers(skb);
	skb_set_inner_protocol(skb, skb->protocol);
	skb->encapsulation = 1;

	proto = tunnel_push_header(skb, ipv4);
	skb_reset_transport_header(skb);
	skb->protocol = ipv4 ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
	ip = tunnel_push(skb, ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr));
	unit_ip_header(ip, skb->protocol, proto, skb->len);
	skb_reset_network_header(skb);
	skb_push(skb, IPOIB_ENCAP_LEN);
	return skb;
}

/* Returns the sender's skb, and leaves its frame in the scene. */
static struct sk_buff *tunnel_send(struct kunit *test, struct tunnel_scene *scene)
{
	struct sk_buff *skb = tunnel_make(test, &scene->inner);
	struct ipoib_packet parsed;

	KUNIT_ASSERT_EQ(test, ipoib_packet_parse(skb, &parsed), 0);
	KUNIT_ASSERT_FALSE(test, ipoib_meta_can_describe(skb, &parsed, IPOIB_CAPS_BASE));
	KUNIT_ASSERT_TRUE(test, ipoib_meta_can_describe(skb, &parsed, IPOIB_CAPS_OFFLOADS));
	KUNIT_ASSERT_EQ(test, ipoib_meta_write(skb), 0);
	scene->len = skb->len;
	scene->header_len = skb->len - scene->inner.len + scene->inner.header_len;
	skb_copy_bits(skb, 0, scene->message, skb->len);
	skb_pull(skb, skb_network_offset(skb));
	return skb;
}

static void tunnel_is_segmented_as_its_sender_would_have(struct kunit *test)
{
	struct tunnel_scene *scene = kunit_kzalloc(test, sizeof(*scene), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, scene);
	for (int run = 0; run < TUNNEL_RUNS; run++) {
		struct sk_buff *skb;

		unit_wire_add(test, &scene->sent, tunnel_send(test, scene));
		skb = unit_receive(test, scene->message, scene->len);
		KUNIT_ASSERT_NOT_NULL(test, skb);
		KUNIT_ASSERT_EQ(test, skb_shinfo(skb)->gso_segs, scene->sent.count);
		unit_wire_add(test, &scene->routed, skb);
		unit_wires_match(test, &scene->sent, &scene->routed);
	}
}

static void tunnel_train_has_the_segments_of_the_whole(struct kunit *test)
{
	struct tunnel_scene *scene = kunit_kzalloc(test, sizeof(*scene), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, scene);
	for (int run = 0; run < TUNNEL_RUNS; run++) {
		struct sk_buff *skb = tunnel_make(test, &scene->inner);
		unsigned int headers = ipoib_csum_start(skb) + scene->inner.header_len -
				       scene->inner.l4_offset;
		unsigned int mss = skb_shinfo(skb)->gso_size;
		unsigned int mtu = headers + unit_size(3 * mss, 5 * mss);
		struct ipoib_packet parsed;

		KUNIT_ASSERT_EQ(test, ipoib_packet_parse(skb, &parsed), 0);
		KUNIT_ASSERT_FALSE(test, ipoib_big_can_cut(skb, &parsed, headers + 3 * mss - 1));
		KUNIT_ASSERT_TRUE(test, ipoib_big_can_cut(skb, &parsed, mtu));
		if (skb_shinfo(skb)->gso_type & SKB_GSO_UDP_TUNNEL_CSUM)
			KUNIT_ASSERT_EQ(test, ipoib_tunnel_reopen_csum(skb, &parsed), 0);
		unit_wire_add_train(test, &scene->routed, skb, &parsed, mtu);
		skb_pull(skb, skb_network_offset(skb));
		unit_wire_add(test, &scene->sent, skb);
		unit_wires_match(test, &scene->sent, &scene->routed);
	}
}

static void tunnel_damage(struct tunnel_scene *scene)
{
	for (int i = unit_between(1, 4); i; i--) {
		u8 *byte = &scene->message[unit_between(IPOIB_ENCAP_LEN, scene->header_len - 1)];

		*byte = unit_one_in(2) ? unit_size(0, U8_MAX) : *byte ^ BIT(unit_between(0, 7));
	}
	if (unit_one_in(10))
		scene->len = unit_size(IPOIB_ENCAP_LEN + IPOIB_META_LEN + 1, scene->len);
}

static void tunnel_of_random_bytes_is_refused_or_usable(struct kunit *test)
{
	struct tunnel_scene *scene = kunit_kzalloc(test, sizeof(*scene), GFP_KERNEL);
	int accepted = 0;

	KUNIT_ASSERT_NOT_NULL(test, scene);
	for (int run = 0; run < TUNNEL_RANDOM_RUNS; run++) {
		struct sk_buff *skb;

		consume_skb(tunnel_send(test, scene));
		tunnel_damage(scene);
		skb = unit_receive(test, scene->message, scene->len);
		if (!skb)
			continue;
		accepted++;
		scene->routed.len = 0;
		unit_wire_add(test, &scene->routed, skb);
	}
	KUNIT_EXPECT_GT(test, accepted, TUNNEL_RANDOM_RUNS / 10);
	KUNIT_EXPECT_LT(test, accepted, TUNNEL_RANDOM_RUNS * 9 / 10);
}

static struct kunit_case tunnel_cases[] = {
	KUNIT_CASE_SLOW(tunnel_is_segmented_as_its_sender_would_have),
	KUNIT_CASE_SLOW(tunnel_train_has_the_segments_of_the_whole),
	KUNIT_CASE_SLOW(tunnel_of_random_bytes_is_refused_or_usable),
	{}
};

static struct kunit_suite tunnel_suite = {
	.name = "ipoib_tunnel", .init = unit_reseed, .test_cases = tunnel_cases,
};

kunit_test_suite(tunnel_suite);
