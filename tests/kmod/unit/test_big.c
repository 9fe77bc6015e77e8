// SPDX-License-Identifier: GPL-2.0
/* Cutting a TCP packet into super-packets changes none of its segments. */
#include <net/tcp.h>

#include "packet/big.h"
#include "segments.h"

#define BIG_RUNS 150

struct big_scene {
	struct unit_tcp packet;
	struct unit_wire whole, cut;
};

static void big_parts_have_the_segments_of_the_whole(struct kunit *test)
{
	struct big_scene *scene = kunit_kzalloc(test, sizeof(*scene), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, scene);
	for (int run = 0; run < BIG_RUNS; run++) {
		unsigned int mss = unit_size(200, 2000), mtu;
		struct ipoib_packet parsed;
		struct sk_buff *skb;

		unit_tcp_make(&scene->packet, unit_between(mss + 1, 10 * mss));
		mtu = scene->packet.header_len + unit_size(mss, 4 * mss);
		skb = unit_tcp_frame(test, &scene->packet, mss);
		KUNIT_ASSERT_EQ(test, ipoib_packet_parse(skb, &parsed), 0);
		KUNIT_ASSERT_FALSE(test, ipoib_big_can_cut(skb, &parsed, mss));
		KUNIT_ASSERT_TRUE(test, ipoib_big_can_cut(skb, &parsed, mtu));

		unit_wire_add_train(test, &scene->cut, skb, &parsed, mtu);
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
