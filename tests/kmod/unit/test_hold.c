// SPDX-License-Identifier: GPL-2.0
/* Releasing held packets while senders go on adding to them. */
#include "ipoib.h"
#include "random.h"

#define HOLD_RUNS	20
#define HOLD_FOR_EVER	5000

static struct ipoib_dev hold_priv;
static DEFINE_SPINLOCK(hold_lock);

struct hold_run {
	struct kunit *test;
	struct ipoib_hold hold;
	unsigned int added;
	unsigned int sent;
};

void ipoib_drop(struct ipoib_dev *priv, struct sk_buff *skb, enum ipoib_counter reason,
		const struct ipoib_addr *peer)
{
	kfree_skb(skb);
}

static void hold_add_next(struct hold_run *run)
{
	struct sk_buff *skb = alloc_skb(0, GFP_ATOMIC);

	if (!skb)
		return;
	skb->mark = run->added++;
	ipoib_hold_add(&hold_priv, &run->hold, skb);
}

/* For each packet that leaves, a sender brings another. */
static bool hold_send_one(void *owner, struct sk_buff *skb)
{
	struct hold_run *run = owner;

	KUNIT_EXPECT_EQ(run->test, skb->mark, run->sent);
	run->sent++;
	consume_skb(skb);
	if (run->hold.gated && run->added < HOLD_FOR_EVER)
		hold_add_next(run);
	return true;
}

static void hold_release_keeps_the_order_and_ends(struct kunit *test)
{
	for (int i = 0; i < HOLD_RUNS; i++) {
		unsigned int held = unit_between(1, 100);
		struct hold_run run = { .test = test };

		ipoib_hold_init(&run.hold, NULL);
		for (int n = 0; n < held; n++)
			hold_add_next(&run);
		ipoib_hold_gate(&run.hold, &hold_lock);
		ipoib_hold_release(&hold_priv, &run.hold, &hold_lock, hold_send_one, &run);

		KUNIT_ASSERT_EQ(test, run.sent, run.added);
		KUNIT_ASSERT_GT(test, run.sent, 2 * held);
		KUNIT_ASSERT_LT(test, run.sent, HOLD_FOR_EVER);
		KUNIT_ASSERT_FALSE(test, run.hold.gated || atomic_read(&hold_priv.held_bytes));
	}
}

/* Its sender may have looked for the path just before it came. */
static void hold_gates_later_packets_behind_the_first(struct kunit *test)
{
	struct hold_run run = { .test = test, .added = HOLD_FOR_EVER, .sent = HOLD_FOR_EVER };

	ipoib_hold_init(&run.hold, NULL);
	ipoib_hold_gate(&run.hold, &hold_lock);
	ipoib_hold_release(&hold_priv, &run.hold, &hold_lock, hold_send_one, &run);
	hold_add_next(&run);
	KUNIT_EXPECT_TRUE(test, run.hold.gated);
	ipoib_hold_release(&hold_priv, &run.hold, &hold_lock, hold_send_one, &run);
	KUNIT_EXPECT_FALSE(test, run.hold.gated);
}

static struct kunit_case hold_cases[] = {
	KUNIT_CASE(hold_gates_later_packets_behind_the_first),
	KUNIT_CASE(hold_release_keeps_the_order_and_ends),
	{}
};

static struct kunit_suite hold_suite = {
	.name = "ipoib_hold", .init = unit_reseed, .test_cases = hold_cases,
};

kunit_test_suite(hold_suite);
