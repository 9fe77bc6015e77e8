// SPDX-License-Identifier: GPL-2.0
/* Seeded numbers, bytes and skb layouts. */
#include <linux/module.h>
#include <linux/prandom.h>

#include "random.h"

#define UNIT_HEADROOM 64

static unsigned int seed = 1;
module_param(seed, uint, 0444);
MODULE_PARM_DESC(seed, "Decides every input of every test");

static struct rnd_state unit_state;

int unit_reseed(struct kunit *test)
{
	prandom_seed_state(&unit_state, seed);
	return 0;
}

u32 unit_between(u32 low, u32 high)
{
	return low + prandom_u32_state(&unit_state) % (high - low + 1ULL);
}

/* Small sizes are as likely as large ones, and the limits come up often. */
u32 unit_size(u32 low, u32 high)
{
	if (unit_one_in(8))
		return unit_one_in(2) ? low : high;
	return low + (unit_between(0, high - low) >> unit_between(0, fls(high - low) * 3 / 4));
}

void unit_fill(void *data, size_t len)
{
	prandom_bytes_state(&unit_state, data, len);
}

static void unit_add_frag(struct kunit *test, struct sk_buff *skb, const void *data,
			  unsigned int len)
{
	unsigned int offset = unit_size(0, PAGE_SIZE - 1);
	struct page *page = alloc_pages(GFP_KERNEL | __GFP_COMP, get_order(offset + len));

	KUNIT_ASSERT_NOT_NULL(test, page);
	memcpy(page_address(page) + offset, data, len);
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, offset, len, page_size(page));
}

/* The data, cut at random between the linear part and any number of pages. */
struct sk_buff *unit_skb(struct kunit *test, const void *data, unsigned int len,
			 unsigned int min_linear)
{
	unsigned int linear = unit_size(min_linear, len), frags = unit_between(1, MAX_SKB_FRAGS);
	unsigned int headroom = unit_size(0, UNIT_HEADROOM);
	struct sk_buff *skb = alloc_skb(headroom + linear, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, skb);
	skb_reserve(skb, headroom);
	skb_put_data(skb, data, linear);
	skb_reset_mac_header(skb);
	while (skb->len < len)
		unit_add_frag(test, skb, data + skb->len,
			      --frags ? unit_size(1, len - skb->len) : len - skb->len);
	return skb;
}
