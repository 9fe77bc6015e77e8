// SPDX-License-Identifier: GPL-2.0
/* Checksum and segmentation metadata, from the sender's skb to the receiver's. */
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/tcp.h>

#include "packet/meta.h"
#include "random.h"

#define META_RUNS		300
#define META_RANDOM_RUNS	1000
#define META_MAX_SEGMENTS	8
#define META_MAX_PAYLOAD	4000
#define META_BUFFER_LEN		(META_MAX_PAYLOAD + 256)

struct meta_packet {
	__be16 proto;
	unsigned int len, l4_offset, header_len, csum_offset;
	unsigned int gso_type, gso_size, gso_segs;
	u8 bytes[META_BUFFER_LEN];	/* a frame: the encapsulation, then the packet */
};

static void meta_write_ip(struct meta_packet *packet, u8 l4_proto)
{
	struct ipv6hdr *ipv6 = (void *)packet->bytes + IPOIB_ENCAP_LEN;
	struct iphdr *ip = (void *)ipv6;

	*(struct ipoib_encap *)packet->bytes = (struct ipoib_encap) { packet->proto };
	if (packet->proto == htons(ETH_P_IP)) {
		*ip = (struct iphdr) { .version = 4, .ihl = packet->l4_offset / 4,
				       .tot_len = htons(packet->len), .protocol = l4_proto };
		return;
	}
	*ipv6 = (struct ipv6hdr) { .version = 6, .nexthdr = l4_proto,
				   .payload_len = htons(packet->len - sizeof(*ipv6)) };
	if (packet->l4_offset > sizeof(*ipv6)) {
		ipv6->nexthdr = NEXTHDR_DEST;
		*(struct ipv6_opt_hdr *)(ipv6 + 1) = (struct ipv6_opt_hdr) {
			l4_proto, (packet->l4_offset - sizeof(*ipv6)) / 8 - 1
		};
	}
}

static void meta_make(struct meta_packet *packet)
{
	unsigned int payload = unit_size(1, META_MAX_PAYLOAD), tcp_words = unit_size(5, 15);
	bool ipv4 = unit_one_in(2), udp = unit_one_in(2);
	u8 *ip = packet->bytes + IPOIB_ENCAP_LEN;

	packet->proto = ipv4 ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
	packet->l4_offset = ipv4 ? 4 * unit_size(5, 15) : 8 * unit_size(5, 10);
	packet->header_len = packet->l4_offset + (udp ? sizeof(struct udphdr) : 4 * tcp_words);
	packet->len = packet->header_len + payload;
	packet->csum_offset = udp ? offsetof(struct udphdr, check) : offsetof(struct tcphdr, check);
	unit_fill(ip, packet->header_len);
	meta_write_ip(packet, udp ? IPPROTO_UDP : IPPROTO_TCP);
	if (!udp)
		((struct tcphdr *)(ip + packet->l4_offset))->doff = tcp_words;

	packet->gso_size = unit_size(TCP_MIN_GSO_SIZE + payload / META_MAX_SEGMENTS, 1500);
	packet->gso_segs = DIV_ROUND_UP(payload, packet->gso_size);
	packet->gso_type = udp ? SKB_GSO_UDP_L4 : (ipv4 ? SKB_GSO_TCPV4 : SKB_GSO_TCPV6) |
						  (unit_one_in(2) ? SKB_GSO_TCP_ECN : 0);
	if (packet->gso_segs < 2) {
		packet->gso_type = 0;
		packet->gso_size = 0;
		packet->gso_segs = 0;
	}
}

/* Makes a packet, and returns the metadata that the sender puts in front of it. */
static struct ipoib_meta meta_send(struct kunit *test, struct meta_packet *packet)
{
	struct ipoib_packet parsed;
	struct ipoib_meta meta;
	struct sk_buff *skb;

	meta_make(packet);
	skb = unit_skb(test, packet->bytes, IPOIB_ENCAP_LEN + packet->len,
		       IPOIB_ENCAP_LEN + packet->header_len);
	skb->protocol = packet->proto;
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	KUNIT_ASSERT_TRUE(test, skb_partial_csum_set(skb, IPOIB_ENCAP_LEN + packet->l4_offset,
						     packet->csum_offset));
	skb_shinfo(skb)->gso_type = packet->gso_type;
	skb_shinfo(skb)->gso_size = packet->gso_size;
	skb_shinfo(skb)->gso_segs = packet->gso_segs;

	KUNIT_ASSERT_EQ(test, ipoib_packet_parse(skb, &parsed), 0);
	KUNIT_ASSERT_FALSE(test, ipoib_meta_can_describe(skb, &parsed, IPOIB_CAPS_BASE));
	KUNIT_ASSERT_TRUE(test, ipoib_meta_can_describe(skb, &parsed, IPOIB_CAPS_OFFLOADS));
	KUNIT_ASSERT_EQ(test, ipoib_meta_write(skb), 0);
	KUNIT_ASSERT_EQ(test, get_unaligned_be32(skb->data),
			(u32)ntohs(packet->proto) << 16 | IPOIB_FRAME_META);
	KUNIT_ASSERT_MEMEQ(test, skb->data + IPOIB_ENCAP_LEN + sizeof(meta),
			   packet->bytes + IPOIB_ENCAP_LEN, packet->header_len);
	memcpy(&meta, skb->data + IPOIB_ENCAP_LEN, sizeof(meta));
	consume_skb(skb);
	return meta;
}

static struct sk_buff *meta_receive(struct kunit *test, const struct meta_packet *packet)
{
	struct sk_buff *skb = unit_skb(test, packet->bytes + IPOIB_ENCAP_LEN, packet->len, 0);

	skb->protocol = packet->proto;
	skb->dev = init_net.loopback_dev;
	return skb;
}

static void meta_is_applied_as_written(struct kunit *test)
{
	struct meta_packet *packet = kunit_kzalloc(test, sizeof(*packet), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, packet);
	for (int run = 0; run < META_RUNS; run++) {
		struct ipoib_meta meta = meta_send(test, packet);
		struct sk_buff *skb = meta_receive(test, packet);

		KUNIT_ASSERT_EQ(test, ipoib_meta_apply(skb, &meta), 0);
		KUNIT_ASSERT_TRUE(test, skb->ip_summed == CHECKSUM_PARTIAL);
		KUNIT_ASSERT_EQ(test, skb_checksum_start_offset(skb), packet->l4_offset);
		KUNIT_ASSERT_EQ(test, skb->csum_offset, packet->csum_offset);
		KUNIT_ASSERT_EQ(test, skb_shinfo(skb)->gso_size, packet->gso_size);
		KUNIT_ASSERT_EQ(test, skb_shinfo(skb)->gso_segs, packet->gso_segs);
		KUNIT_ASSERT_EQ(test, skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY, packet->gso_type);
		if (packet->gso_size && !(skb_shinfo(skb)->gso_type & SKB_GSO_DODGY))
			KUNIT_ASSERT_TRUE(test, skb_is_gso_tcp(skb) &&
					  skb_headlen(skb) == packet->header_len);
		consume_skb(skb);
	}
}

/* Wholly random bytes would rarely get past the first check. */
static void meta_damage(struct meta_packet *packet, struct ipoib_meta *meta)
{
	u8 *ip = packet->bytes + IPOIB_ENCAP_LEN;

	if (unit_one_in(10))
		unit_fill(meta, sizeof(*meta));
	if (unit_one_in(10))
		unit_fill(ip, packet->header_len);
	for (int i = unit_between(0, 2); i; i--)
		((u8 *)meta)[unit_between(0, sizeof(*meta) - 1)] = unit_size(0, U8_MAX);
	for (int i = unit_between(0, 2); i; i--)
		ip[unit_size(0, packet->header_len - 1)] = unit_size(0, U8_MAX);
	if (unit_one_in(5))
		packet->len = unit_size(1, packet->len);
}

/* What a router would do next. The stack warns of any skb that it cannot handle. */
static void meta_forward(struct kunit *test, struct sk_buff *skb)
{
	struct sk_buff *segments;

	KUNIT_ASSERT_GE(test, skb_checksum_start_offset(skb), (int)sizeof(struct iphdr));
	KUNIT_ASSERT_LE(test, skb_checksum_start_offset(skb) + skb->csum_offset + sizeof(__sum16),
			skb_headlen(skb));
	if (!skb_is_gso(skb)) {
		KUNIT_ASSERT_EQ(test, skb_checksum_help(skb), 0);
		return;
	}
	local_bh_disable();
	segments = skb_gso_segment(skb, 0);
	local_bh_enable();
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, segments);
	kfree_skb_list(segments);
}

static void meta_of_random_bytes_is_refused_or_usable(struct kunit *test)
{
	struct meta_packet *packet = kunit_kzalloc(test, sizeof(*packet), GFP_KERNEL);
	int accepted = 0;

	KUNIT_ASSERT_NOT_NULL(test, packet);
	for (int run = 0; run < META_RANDOM_RUNS; run++) {
		struct ipoib_meta meta = meta_send(test, packet);
		struct sk_buff *skb;

		meta_damage(packet, &meta);
		skb = meta_receive(test, packet);
		if (!ipoib_meta_apply(skb, &meta)) {
			accepted++;
			meta_forward(test, skb);
		}
		consume_skb(skb);
	}
	KUNIT_EXPECT_GT(test, accepted, META_RANDOM_RUNS / 10);
	KUNIT_EXPECT_LT(test, accepted, META_RANDOM_RUNS * 9 / 10);
}

static struct kunit_case meta_cases[] = {
	KUNIT_CASE_SLOW(meta_is_applied_as_written),
	KUNIT_CASE_SLOW(meta_of_random_bytes_is_refused_or_usable),
	{}
};

static struct kunit_suite meta_suite = {
	.name = "ipoib_meta", .init = unit_reseed, .test_cases = meta_cases,
};

kunit_test_suite(meta_suite);
