/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_POOL_H
#define IPOIB_POOL_H

#include <linux/sizes.h>
#include <linux/spinlock.h>

#include "compat/compat.h"

/*
 * A small piece fits in a single page, and so needs no large page. IPOIB_LARGE_PIECE is the usual
 * size of a large piece.
 */
#define IPOIB_SMALL_PIECE	SZ_4K
#define IPOIB_LARGE_PIECE	SZ_32K
/* For allocations that a remote packet can cause, which must not wake the OOM killer. */
#define IPOIB_REMOTE_GFP	(GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN)

struct ipoib_channel;
struct sk_buff;

/* Part of a page, or a whole page. The size is not stored, because the piece's user knows it. */
struct ipoib_piece {
	struct page *page;
	struct page_pool *pool;
	unsigned int offset;
	unsigned int truesize;	/* its share of the page */
};

/* A channel's pages, mapped for receiving and kept for reuse. */
struct ipoib_pools {
	spinlock_t lock;		/* guards this struct, and taking from either pool */
	struct page_pool *small;	/* single pages */
	struct page_pool *large;
	unsigned long large_retry_at;
	unsigned long taken;		/* bytes taken since the last tick */
	unsigned long untrimmed;	/* bytes taken between the last trim and the last tick */
};

void ipoib_pools_init(struct ipoib_pools *pools);
int ipoib_pools_create(struct ipoib_channel *ch, unsigned int large_size, unsigned long keep_bytes);
void ipoib_pools_destroy(struct ipoib_pools *pools);
void ipoib_pools_tick(struct ipoib_pools *pools);

bool ipoib_pools_take(struct ipoib_pools *pools, unsigned int size, struct ipoib_piece *piece);
bool ipoib_pools_reclaim(struct ipoib_pools *pools, unsigned int size);
void *ipoib_pools_append(struct ipoib_pools *pools, struct sk_buff *skb, unsigned int size);
struct sk_buff *ipoib_pools_alloc_skb(struct ipoib_pools *pools, unsigned int len);
void ipoib_piece_free(const struct ipoib_piece *piece);

#endif
