// SPDX-License-Identifier: GPL-2.0
/* Small frames that share a message. */
#include "packet/bundle.h"
#include "packet/frame.h"
#include "packet/wire.h"
#include "random.h"

#define BUNDLE_RUNS	300
#define BUNDLE_WAITING	20
#define BUNDLE_LARGEST	260

struct bundle_input {
	u8 data[BUNDLE_LARGEST];
	unsigned int len;
};

static int bundle_frames_freed;

static void bundle_note_free(struct sk_buff *skb)
{
	bundle_frames_freed++;
}

static void bundle_make_frames(struct kunit *test, struct bundle_input *inputs,
			       struct sk_buff_head *frames)
{
	unsigned int largest = unit_one_in(2) ? 255 : BUNDLE_LARGEST;
	unsigned int smallest = unit_one_in(4) ? 250 : 5;

	__skb_queue_head_init(frames);
	for (int i = 0; i < BUNDLE_WAITING; i++) {
		struct sk_buff *skb;

		inputs[i].len = unit_size(smallest, largest);
		unit_fill(inputs[i].data, inputs[i].len);
		inputs[i].data[2] = 0;
		skb = unit_skb(test, inputs[i].data, inputs[i].len, 4);
		skb->destructor = bundle_note_free;
		__skb_queue_tail(frames, skb);
	}
}

static void bundle_expect_frames(struct kunit *test, struct sk_buff *bundle,
				 const struct bundle_input *inputs, int count)
{
	unsigned int offset = 0, bytes = 0;

	for (int i = 0; i < count; i++) {
		int len = ipoib_bundle_frame_len(bundle->data + offset, bundle->len - offset, i);

		KUNIT_ASSERT_EQ(test, len, i == count - 1 ? 0 : (int)inputs[i].len);
		KUNIT_ASSERT_EQ(test, len ?: bundle->len - offset, inputs[i].len);
		bundle->data[offset + 2] = 0;
		KUNIT_ASSERT_MEMEQ(test, bundle->data + offset, inputs[i].data, inputs[i].len);
		offset += ALIGN(len, 4);
		bytes += inputs[i].len;
	}
	KUNIT_ASSERT_EQ(test, bundle->len - ipoib_frame(bundle)->padding, bytes);
}

static void bundle_is_read_as_written(struct kunit *test)
{
	struct bundle_input *inputs = kunit_kcalloc(test, BUNDLE_WAITING, sizeof(*inputs),
						    GFP_KERNEL);
	int most = 0;

	KUNIT_ASSERT_NOT_NULL(test, inputs);
	for (int run = 0; run < BUNDLE_RUNS; run++) {
		unsigned int room = 4 * unit_size(1, IPOIB_BUNDLE_LEN / 4);
		struct sk_buff_head frames;
		struct sk_buff *bundle;
		int count;

		bundle_make_frames(test, inputs, &frames);
		count = ipoib_bundle_count(&frames, room);
		KUNIT_ASSERT_EQ(test, !count, inputs[0].len > room);
		bundle = alloc_skb(IPOIB_BUNDLE_LEN, GFP_KERNEL);
		KUNIT_ASSERT_NOT_NULL(test, bundle);

		bundle_frames_freed = 0;
		for (int i = 0; i < count; i++)
			ipoib_bundle_add(bundle, __skb_dequeue(&frames), i == count - 1);
		bundle_expect_frames(test, bundle, inputs, count);
		KUNIT_ASSERT_LE(test, bundle->len, room);
		KUNIT_ASSERT_EQ(test, bundle_frames_freed, count);
		consume_skb(bundle);
		__skb_queue_purge(&frames);
		most = max(most, count);
	}
	KUNIT_EXPECT_EQ(test, most, 16);
}

/* The message has an allocation of its own, so KASAN sees any read past its end. */
static void bundle_of_random_bytes_stays_within_its_message(struct kunit *test)
{
	int refused = 0;

	for (int run = 0; run < BUNDLE_RUNS; run++) {
		unsigned int size = unit_size(1, 4200), offset = 0, count = 0;
		u8 *message = kunit_kmalloc(test, size, GFP_KERNEL);
		int len;

		KUNIT_ASSERT_NOT_NULL(test, message);
		unit_fill(message, size);
		while ((len = ipoib_bundle_frame_len(message + offset, size - offset, count)) > 0) {
			offset += ALIGN(len, 4);
			KUNIT_ASSERT_TRUE(test, len > 4 && offset < size && size <= 4096);
			count++;
			KUNIT_ASSERT_LT(test, count, 16);
		}
		refused += len < 0;
		kunit_kfree(test, message);
	}
	KUNIT_EXPECT_GT(test, refused, 0);
}

static struct kunit_case bundle_cases[] = {
	KUNIT_CASE(bundle_is_read_as_written),
	KUNIT_CASE(bundle_of_random_bytes_stays_within_its_message),
	{}
};

static struct kunit_suite bundle_suite = {
	.name = "ipoib_bundle", .init = unit_reseed, .test_cases = bundle_cases,
};

kunit_test_suite(bundle_suite);
