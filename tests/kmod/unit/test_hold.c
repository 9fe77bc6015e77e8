// SPDX-License-Identifier: GPL-2.0
/* Releasing held packets while senders go on adding to them. */
#include "ipoib.h"
#include "random.h"

#define HOLD_RUNS	20
#define HOLD_FOR_EVER	1000

static struct net_device hold_dev = {
	.tx_global_lock = __SPIN_LOCK_UNLOCKED(hold_dev.tx_global_lock),
};

static struct ipoib_dev hold_priv = { .dev = &hold_dev };
static DEFINE_SPINLOCK(hold_lock);

struct hold_run {
	struct kunit *test;
	struct ipoib_hold hold;
	unsigned int added;
	unsigned int sent;
	unsigned int len;
};

void ipoib_drop(struct ipoib_dev *priv, struct sk_buff *skb, enum ipoib_counter reason,
		const struct ipoib_addr *peer)
{
	kfree_skb(skb);
}

/* The run is static, because the timer of its fair queue must not be on a stack. */
static struct hold_run *hold_start(struct kunit *test)
{
	static struct hold_run run;

	run = (struct hold_run) { .test = test };
	ipoib_fq_init(&run.hold.fq, &hold_priv, &hold_lock, NULL, IPOIB_TX_DROP_HOLD_FULL);
	return &run;
}

static void hold_add_next(struct hold_run *run)
{
	struct sk_buff *skb = alloc_skb(0, GFP_ATOMIC);

	if (!skb)
		return;
	skb->mark = run->added++;
	skb->len = run->len;
	skb_set_hash(skb, 1, PKT_HASH_TYPE_L4);
	spin_lock_bh(&hold_lock);
	ipoib_hold_add(&run->hold, skb, true);
	spin_unlock_bh(&hold_lock);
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
		struct hold_run *run = hold_start(test);

		for (int n = 0; n < held; n++)
			hold_add_next(run);
		ipoib_hold_release(&run->hold, hold_send_one, run);

		KUNIT_ASSERT_EQ(test, run->sent, run->added);
		KUNIT_ASSERT_GT(test, run->sent, 2 * held);
		KUNIT_ASSERT_LT(test, run->sent, HOLD_FOR_EVER);
		KUNIT_ASSERT_FALSE(test, run->hold.gated || atomic_read(&hold_priv.fqs.bytes));
	}
}

/* Its sender may have looked for the path just before it came. */
static void hold_gates_later_packets_behind_the_first(struct kunit *test)
{
	struct hold_run *run = hold_start(test);

	run->added = HOLD_FOR_EVER;
	run->sent = HOLD_FOR_EVER;
	ipoib_hold_release(&run->hold, hold_send_one, run);
	hold_add_next(run);
	KUNIT_EXPECT_TRUE(test, run->hold.gated);
	ipoib_hold_release(&run->hold, hold_send_one, run);
	KUNIT_EXPECT_FALSE(test, run->hold.gated);
}

/* Nothing can be sent, and for each packet that is tried a sender brings another. */
static bool hold_keep_one(void *owner, struct sk_buff *skb)
{
	struct hold_run *run = owner;

	if (run->hold.gated)
		hold_add_next(run);
	return false;
}

static void hold_stays_within_its_bound_while_nothing_can_be_sent(struct kunit *test)
{
	struct hold_run *run = hold_start(test);

	run->len = SZ_64K;
	hold_add_next(run);
	for (int i = 0; i < 4; i++)
		ipoib_hold_release(&run->hold, hold_keep_one, run);
	KUNIT_EXPECT_GT(test, atomic_read(&hold_priv.fqs.bytes), SZ_4M);
	KUNIT_EXPECT_LT(test, atomic_read(&hold_priv.fqs.bytes), SZ_8M + SZ_256K);
	spin_lock_bh(&hold_lock);
	ipoib_hold_purge(&run->hold, IPOIB_TX_DROP_DOWN);
	spin_unlock_bh(&hold_lock);
}

static struct kunit_case hold_cases[] = {
	KUNIT_CASE(hold_stays_within_its_bound_while_nothing_can_be_sent),
	KUNIT_CASE(hold_gates_later_packets_behind_the_first),
	KUNIT_CASE(hold_release_keeps_the_order_and_ends),
	{}
};

static struct kunit_suite hold_suite = {
	.name = "ipoib_hold", .init = unit_reseed, .test_cases = hold_cases,
};

kunit_test_suite(hold_suite);
