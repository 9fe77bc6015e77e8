// SPDX-License-Identifier: GPL-2.0
/* Fair queues, under random packets without sockets. */
#include <linux/pkt_sched.h>

#include "ipoib.h"
#include "random.h"

#define FQ_FLOWS	8
#define FQ_STEPS	4000

static struct ipoib_dev fq_priv;
static DEFINE_SPINLOCK(fq_lock);
static struct ipoib_fq fq;
static unsigned int fq_added[FQ_FLOWS], fq_taken[FQ_FLOWS];

static int fq_init(struct kunit *test)
{
	memset(fq_added, 0, sizeof(fq_added));
	memset(fq_taken, 0, sizeof(fq_taken));
	ipoib_fq_init(&fq, &fq_priv, &fq_lock, NULL, IPOIB_TX_DROP_BACKLOG_FULL);
	return unit_reseed(test);
}

/* The packet has no data, only a length. Flow 0 is urgent. */
static void fq_add(unsigned int flow, unsigned int len)
{
	struct sk_buff *skb = alloc_skb(0, GFP_KERNEL | __GFP_NOFAIL);

	skb->len = len;
	skb->mark = ++fq_added[flow];
	skb->priority = flow ? TC_PRIO_BESTEFFORT : TC_PRIO_CONTROL;
	skb_set_hash(skb, flow + 1, PKT_HASH_TYPE_L4);
	spin_lock_bh(&fq_lock);
	ipoib_fq_add(&fq, skb, false);
	spin_unlock_bh(&fq_lock);
}

static struct sk_buff *fq_take(void)
{
	struct sk_buff *skb;

	spin_lock_bh(&fq_lock);
	skb = ipoib_fq_take(&fq);
	spin_unlock_bh(&fq_lock);
	return skb;
}

static void fq_finish(struct kunit *test)
{
	spin_lock_bh(&fq_lock);
	ipoib_fq_purge(&fq, IPOIB_TX_DROP_CLOSED);
	spin_unlock_bh(&fq_lock);
	ipoib_fq_destroy(&fq);
	KUNIT_EXPECT_TRUE(test, RB_EMPTY_ROOT(&fq.flows) && !atomic_read(&fq_priv.fqs.bytes));
}

static void fq_put_some_back(void)
{
	unsigned int count = unit_between(1, 20);
	struct sk_buff_head packets;
	struct sk_buff *skb;

	__skb_queue_head_init(&packets);
	while (count-- && (skb = fq_take()))
		__skb_queue_tail(&packets, skb);
	spin_lock_bh(&fq_lock);
	ipoib_fq_put_back(&fq, &packets);
	spin_unlock_bh(&fq_lock);
}

static void fq_keeps_each_flow_in_order_and_serves_urgent_ones_first(struct kunit *test)
{
	for (int step = 0; step < FQ_STEPS || fq.count; step++) {
		struct sk_buff *skb;
		unsigned int flow;

		if (step < FQ_STEPS && !unit_one_in(3)) {
			fq_add(unit_between(0, FQ_FLOWS - 1), unit_size(1, 2000));
			continue;
		}
		if (unit_one_in(10))
			fq_put_some_back();
		skb = fq_take();
		if (!skb)
			continue;
		flow = skb->hash - 1;
		KUNIT_EXPECT_TRUE(test, !flow || fq_taken[0] == fq_added[0]);
		KUNIT_EXPECT_EQ(test, skb->mark, ++fq_taken[flow]);
		consume_skb(skb);
	}
	KUNIT_EXPECT_MEMEQ(test, fq_taken, fq_added, sizeof(fq_added));
	fq_finish(test);
}

static void fq_gives_flows_equal_bytes_whatever_their_packets(struct kunit *test)
{
	unsigned int bytes[FQ_FLOWS] = {};

	for (int flow = 1; flow < FQ_FLOWS; flow++) {
		unsigned int len = unit_size(2000, SZ_64K);

		for (int total = 0; total < SZ_512K; total += len)
			fq_add(flow, len);
	}
	while (bytes[1] < 3 * SZ_128K) {
		struct sk_buff *skb = fq_take();

		KUNIT_ASSERT_NOT_NULL(test, skb);
		bytes[skb->hash - 1] += skb->len;
		consume_skb(skb);
	}
	for (int flow = 2; flow < FQ_FLOWS; flow++)
		KUNIT_EXPECT_LT(test, abs((int)(bytes[flow] - bytes[1])), SZ_64K + SZ_16K);
	fq_finish(test);
}

static void fq_drops_only_from_the_fattest_flow_that_is_not_urgent(struct kunit *test)
{
	struct sk_buff *skb;

	for (int i = 0; i < 400; i++) {
		fq_add(1, SZ_64K);
		fq_add(2, 100);
		if (i < 90)
			fq_add(0, SZ_64K);
		KUNIT_EXPECT_LE(test, atomic_read(&fq_priv.fqs.bytes), SZ_8M);
	}
	while ((skb = fq_take())) {
		fq_taken[skb->hash - 1]++;
		consume_skb(skb);
	}
	KUNIT_EXPECT_TRUE(test, fq_taken[0] == 90 && fq_taken[1] < 90 && fq_taken[2] == 400);
	fq_finish(test);
}

static struct kunit_case fq_cases[] = {
	KUNIT_CASE(fq_keeps_each_flow_in_order_and_serves_urgent_ones_first),
	KUNIT_CASE(fq_gives_flows_equal_bytes_whatever_their_packets),
	KUNIT_CASE(fq_drops_only_from_the_fattest_flow_that_is_not_urgent),
	{}
};

static struct kunit_suite fq_suite = {
	.name = "ipoib_fq", .init = fq_init, .test_cases = fq_cases,
};

kunit_test_suite(fq_suite);
