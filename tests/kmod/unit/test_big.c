// SPDX-License-Identifier: GPL-2.0
/* Cutting a TCP packet into super-packets changes none of its segments. */
#include <net/tcp.h>

#include "packet/big.h"
#include "packet/frame.h"
#include "segments.h"

#define BIG_RUNS 150

struct big_scene {
	struct unit_tcp packet;
	struct unit_wire whole, cut;
	u8 message[UNIT_TCP_ROOM] __aligned(sizeof(u32));
};

static void big_deliver(struct kunit *test, struct big_scene *scene, struct sk_buff *frame,
			unsigned int mtu)
{
	const struct ipoib_frame *part = ipoib_frame(frame);
	unsigned int len = ipoib_frame_len(frame);
	struct sk_buff *skb;

	KUNIT_ASSERT_LE(test, len, IPOIB_ENCAP_LEN + IPOIB_META_LEN + mtu);
	memcpy(scene->message, frame->data, frame->len);
	KUNIT_ASSERT_EQ(test, skb_copy_bits(part->parent, part->slice_offset,
					    scene->message + frame->len, part->slice_len), 0);
	consume_skb(frame);
	skb = unit_receive(test, scene->message, len);
	KUNIT_ASSERT_NOT_NULL(test, skb);
	unit_wire_add(test, &scene->cut, skb);
}

static void big_parts_have_the_segments_of_the_whole(struct kunit *test)
{
	struct big_scene *scene = kunit_kzalloc(test, sizeof(*scene), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, scene);
	for (int run = 0; run < BIG_RUNS; run++) {
		unsigned int mss = unit_size(200, 2000), mtu;
		struct sk_buff_head frames;
		struct ipoib_packet parsed;
		struct sk_buff *skb;

		unit_tcp_make(&scene->packet, unit_between(mss + 1, 10 * mss));
		mtu = scene->packet.header_len + unit_size(mss, 4 * mss);
		skb = unit_tcp_frame(test, &scene->packet, mss);
		KUNIT_ASSERT_EQ(test, ipoib_packet_parse(skb, &parsed), 0);
		KUNIT_ASSERT_FALSE(test, ipoib_big_can_cut(skb, &parsed, mss));
		KUNIT_ASSERT_TRUE(test, ipoib_big_can_cut(skb, &parsed, mtu));

		__skb_queue_head_init(&frames);
		KUNIT_ASSERT_EQ(test, ipoib_big_cut(skb, &parsed, mtu, &frames), 0);
		while (!skb_queue_empty(&frames))
			big_deliver(test, scene, __skb_dequeue(&frames), mtu);
		unit_wire_add(test, &scene->whole, skb);
		unit_wires_match(test, &scene->whole, &scene->cut);
	}
}

static struct kunit_case big_cases[] = {
	KUNIT_CASE_SLOW(big_parts_have_the_segments_of_the_whole),
	{}
};

static struct kunit_suite big_suite = {
	.name = "ipoib_big", .init = unit_reseed, .test_cases = big_cases,
};

kunit_test_suite(big_suite);
