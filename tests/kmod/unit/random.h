/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UNIT_RANDOM_H
#define UNIT_RANDOM_H

#include <kunit/test.h>
#include <linux/skbuff.h>

int unit_reseed(struct kunit *test);
u32 unit_between(u32 low, u32 high);
u32 unit_size(u32 low, u32 high);
void unit_fill(void *data, size_t len);
struct sk_buff *unit_skb(struct kunit *test, const void *data, unsigned int len,
			 unsigned int min_linear);

static inline bool unit_one_in(u32 n)
{
	return unit_between(1, n) == 1;
}

#endif
