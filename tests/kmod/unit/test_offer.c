// SPDX-License-Identifier: GPL-2.0
/* The private data of CM messages. */
#include "packet/wire.h"
#include "random.h"

#define OFFER_RUNS	5000

static void offer_is_read_as_written(struct kunit *test)
{
	for (int run = 0; run < OFFER_RUNS; run++) {
		struct ipoib_offer read, written = {
			.qpn = unit_size(2, 0xfffffe),
			.mtu = unit_size(68, 65520),
		};
		struct ipoib_cm_data data;

		if (written.mtu + 4 >= 4096 && !unit_one_in(4)) {
			written.caps = IPOIB_CAPS_BASE;
			written.caps |= unit_one_in(2) ? IPOIB_CAPS_OFFLOADS : 0;
			written.caps |= unit_one_in(2) ? IPOIB_CAP_MULTIQUEUE : 0;
			written.queue = unit_size(0, U8_MAX);
			written.qos = unit_size(0, 4095);
			written.crossed = unit_one_in(2);
		}
		unit_fill(&data, sizeof(data));
		ipoib_offer_write(&written, &data);

		/* RFC 4755: a reserved byte, the QPN, and the size with the encapsulation. */
		KUNIT_ASSERT_EQ(test, get_unaligned_be64(&data),
				(u64)written.qpn << 32 | (written.mtu + 4));
		KUNIT_ASSERT_EQ(test, !!memchr_inv((u8 *)&data + 8, 0, sizeof(data) - 8),
				!!written.caps);
		KUNIT_ASSERT_EQ(test, ipoib_offer_read(&data, &read), 0);
		KUNIT_ASSERT_EQ(test, read.qpn, written.qpn);
		KUNIT_ASSERT_EQ(test, read.mtu, written.mtu);
		KUNIT_ASSERT_EQ(test, read.caps, written.caps);
		KUNIT_ASSERT_EQ(test, read.queue, written.queue);
		KUNIT_ASSERT_EQ(test, read.qos, written.qos);
		KUNIT_ASSERT_EQ(test, read.crossed, written.crossed);
	}
}

static void offer_make_random(u8 *bytes)
{
	unit_fill(bytes, sizeof(struct ipoib_cm_data));
	if (unit_one_in(2))
		put_unaligned_be24(unit_size(0, 0xffffff), bytes + 1);
	if (unit_one_in(2))
		put_unaligned_be32(unit_size(0, 70000), bytes + 4);
	if (unit_one_in(2))
		memcpy(bytes + 8, "IPOX", 4);
	bytes[12] = unit_size(1, 4);
}

static void offer_of_random_bytes_is_refused_or_usable(struct kunit *test)
{
	int refused = 0, extended = 0;

	for (int run = 0; run < OFFER_RUNS; run++) {
		struct ipoib_offer offer;
		struct ipoib_cm_data data;
		u8 *bytes = (u8 *)&data;

		offer_make_random(bytes);
		if (ipoib_offer_read(&data, &offer)) {
			refused++;
			continue;
		}
		KUNIT_ASSERT_TRUE(test, offer.qpn >= 2 && offer.qpn <= 0xfffffe);
		KUNIT_ASSERT_TRUE(test, offer.mtu >= 68 && offer.mtu <= 65520);
		KUNIT_ASSERT_LE(test, offer.mtu + 4, get_unaligned_be32(bytes + 4));
		KUNIT_ASSERT_TRUE(test, bytes[14] & 2 || !(offer.caps & IPOIB_CAPS_OFFLOADS));
		KUNIT_ASSERT_TRUE(test, bytes[14] & 4 || !(offer.caps & IPOIB_CAP_MULTIQUEUE));
		if (memcmp(bytes + 8, "IPOX\3", 5) || offer.mtu + 4 < 4096)
			KUNIT_ASSERT_FALSE(test, offer.caps || offer.queue || offer.crossed);
		extended += !!offer.caps;
	}
	KUNIT_EXPECT_GT(test, refused, 0);
	KUNIT_EXPECT_GT(test, extended, 0);
}

static struct kunit_case offer_cases[] = {
	KUNIT_CASE(offer_is_read_as_written),
	KUNIT_CASE(offer_of_random_bytes_is_refused_or_usable),
	{}
};

static struct kunit_suite offer_suite = {
	.name = "ipoib_offer", .init = unit_reseed, .test_cases = offer_cases,
};

kunit_test_suite(offer_suite);
