// SPDX-License-Identifier: GPL-2.0
/* Page pools, which hand out pieces by their size in bytes, whatever the size of a page. */
#include <net/sock.h>

#include "ipoib.h"
#include "ib/affinity.h"

/* A large page only saves time, so it is worth neither the reserves nor waking kswapd. */
#define IPOIB_LARGE_GFP		(__GFP_NOMEMALLOC | __GFP_NOWARN)
/* Swapping over the network needs its packets when no memory is left. */
#define IPOIB_SMALL_GFP		(GFP_ATOMIC | __GFP_NOWARN | \
				 (sk_memalloc_socks() ? __GFP_MEMALLOC : 0))
/* A channel that takes less than this between two ticks has its pools trimmed to a small stock. */
#define IPOIB_POOL_BUSY_BYTES	SZ_1M
/*
 * Pools are trimmed only if this much has been taken since the last trim, because they have little
 * to spare before that. With pages above 4 KiB, a single batch of pages is already worth trimming.
 */
#define IPOIB_POOL_TRIM_BYTES	(PAGE_SHIFT > 12 ? 1 : SZ_1M)
/* The pieces that a trim leaves, so that a request after a pause need not wait for new pages. */
#define IPOIB_STOCK_SMALL	32
#define IPOIB_STOCK_LARGE	6

static struct page_pool *ipoib_pool_create(struct ipoib_channel *ch, unsigned int order,
					   unsigned long keep_bytes)
{
	struct ipoib_dev *priv = ch->priv;
	int node = ipoib_node(priv);
	struct page_pool_params params = {
		.order = order,
		.pool_size = DIV_ROUND_UP(keep_bytes, PAGE_SIZE << order),
		/* A pool reuses no page of another node, so name only a node that has memory. */
		.nid = node != NUMA_NO_NODE && node_state(node, N_MEMORY) ? node : NUMA_NO_NODE,
		.dma_dir = DMA_FROM_DEVICE,
	};

	if (!ib_uses_virt_dma(priv->ca)) {
		params.flags |= PP_FLAG_DMA_MAP;
		params.dev = priv->ca->dma_device;
	}
	ipoib_compat_pool_set_netdev(&params, priv->dev);
	ipoib_compat_pool_set_napi(&params, &ch->alias);
	return page_pool_create(&params);
}

static void ipoib_pools_replace(struct ipoib_pools *pools, struct page_pool *small,
				struct page_pool *large)
{
	spin_lock_bh(&pools->lock);
	swap(pools->small, small);
	swap(pools->large, large);
	pools->large_retry_at = jiffies;
	spin_unlock_bh(&pools->lock);

	if (small) {
		page_pool_destroy(small);
		page_pool_destroy(large);
	}
}

/**
 * ipoib_pools_create() - give a channel its pools
 * @ch: the channel
 * @large_size: the size of the largest piece, in bytes
 * @keep_bytes: the most that each pool keeps for reuse
 *
 * Context: Process context, with NAPI enabled; sleeps.
 * Return: 0 or an error.
 */
int ipoib_pools_create(struct ipoib_channel *ch, unsigned int large_size, unsigned long keep_bytes)
{
	struct page_pool *small = ipoib_pool_create(ch, 0, keep_bytes), *large;

	if (IS_ERR(small))
		return PTR_ERR(small);

	large = ipoib_pool_create(ch, get_order(large_size), keep_bytes);
	if (IS_ERR(large)) {
		page_pool_destroy(small);
		return PTR_ERR(large);
	}
	ipoib_pools_replace(&ch->recv.pools, small, large);
	return 0;
}

/*
 * Destroys a channel's pools, if it has any. Pages that skbs still hold are freed when they come
 * back. Process context.
 */
void ipoib_pools_destroy(struct ipoib_pools *pools)
{
	ipoib_pools_replace(pools, NULL, NULL);
}

static bool ipoib_pool_take(struct page_pool *pool, unsigned int size, gfp_t gfp,
			    struct ipoib_piece *piece)
{
	unsigned int page_size = PAGE_SIZE << pool->p.order;

	if (size > page_size)
		return false;

	piece->page = page_pool_alloc_frag(pool, &piece->offset, size, gfp);
	piece->pool = pool;
	piece->truesize = page_size / (page_size / size);
	return piece->page;
}

static bool ipoib_pools_take_large(struct ipoib_pools *pools, unsigned int size,
				   struct ipoib_piece *piece)
{
	lockdep_assert_held(&pools->lock);

	/* A failed allocation of a large page is slow, so after a failure wait a jiffy. */
	if (unlikely(time_is_after_jiffies(pools->large_retry_at)))
		return false;
	if (likely(ipoib_pool_take(pools->large, size, IPOIB_LARGE_GFP, piece)))
		return true;
	pools->large_retry_at = jiffies + 1;
	return false;
}

/**
 * ipoib_pools_take() - take a piece
 * @pools: the channel's pools
 * @size: in bytes, not 0. A power of two up to IPOIB_SMALL_PIECE comes from a single page. Any
 *	other size comes from a large page or, failing that, from a single page if it fits
 * @piece: the result
 *
 * Context: Bottom halves off. Takes ipoib_pools.lock.
 * Return: false if there is no memory for the piece.
 */
bool ipoib_pools_take(struct ipoib_pools *pools, unsigned int size, struct ipoib_piece *piece)
{
	bool small = size <= IPOIB_SMALL_PIECE && is_power_of_2(size), taken = false;

	spin_lock(&pools->lock);
	if (likely(pools->small))
		taken = (!small && ipoib_pools_take_large(pools, size, piece)) ||
			ipoib_pool_take(pools->small, size, IPOIB_SMALL_GFP, piece);
	pools->taken += size;
	spin_unlock(&pools->lock);
	return taken;
}

/**
 * ipoib_pools_reclaim() - make memory free for a piece
 * @pools: the channel's pools
 * @size: the size of the piece, in bytes
 *
 * A pool cannot be asked to block, because it allocates with bottom halves off. So this function
 * makes a blocking allocation of the same order, and frees the page again for the pool to find.
 *
 * Context: Process context; sleeps.
 * Return: true if ipoib_pools_take() is worth another try.
 */
bool ipoib_pools_reclaim(struct ipoib_pools *pools, unsigned int size)
{
	unsigned int order = size > PAGE_SIZE ? pools->large->p.order : 0;
	struct page *page = alloc_pages(IPOIB_REMOTE_GFP, order);

	if (!page)
		return false;

	__free_pages(page, order);
	spin_lock_bh(&pools->lock);
	pools->large_retry_at = jiffies;
	spin_unlock_bh(&pools->lock);
	return true;
}

/**
 * ipoib_pools_append() - lengthen an skb by a new piece
 * @pools: the channel's pools
 * @skb: must be marked for recycling; the caller keeps ownership
 * @size: in bytes
 *
 * Context: Bottom halves off. Takes ipoib_pools.lock.
 * Return: Where the caller is to put that many bytes, or NULL.
 */
void *ipoib_pools_append(struct ipoib_pools *pools, struct sk_buff *skb, unsigned int size)
{
	unsigned int index = skb_shinfo(skb)->nr_frags;
	struct ipoib_piece piece;

	if (index == MAX_SKB_FRAGS ||
	    !ipoib_pools_take(pools, size <= IPOIB_SMALL_PIECE ? roundup_pow_of_two(size) : size,
			      &piece))
		return NULL;

	skb_add_rx_frag(skb, index, piece.page, piece.offset, size, piece.truesize);
	return page_address(piece.page) + piece.offset;
}

/**
 * ipoib_pools_alloc_skb() - allocate an skb for a received packet
 * @pools: the channel's pools
 * @len: the length of the skb's linear part, which must be small
 *
 * The skb's head comes from the pools, because napi_alloc_skb() would take new pages, which many
 * kernels have to clear.
 *
 * Context: NAPI. Takes ipoib_pools.lock.
 * Return: The skb, empty and marked for recycling, or NULL.
 */
struct sk_buff *ipoib_pools_alloc_skb(struct ipoib_pools *pools, unsigned int len)
{
	unsigned int size = roundup_pow_of_two(SKB_DATA_ALIGN(NET_SKB_PAD + len) +
					       SKB_DATA_ALIGN(sizeof(struct skb_shared_info)));
	struct ipoib_piece piece;
	struct sk_buff *skb;

	if (unlikely(!ipoib_pools_take(pools, size, &piece)))
		return NULL;

	skb = napi_build_skb(page_address(piece.page) + piece.offset, size);
	if (unlikely(!skb)) {
		ipoib_piece_free(&piece);
		return NULL;
	}
	skb_reserve(skb, NET_SKB_PAD);
	skb_mark_for_recycle(skb);
	return skb;
}

void ipoib_piece_free(const struct ipoib_piece *piece)
{
	page_pool_put_full_page(piece->pool, piece->page, false);
}

/*
 * Frees the pools' idle pages except for a stock. page_pool cannot be told how many pages to keep,
 * so the stock is taken out first, and put back after all other idle pages have been freed.
 */
static void ipoib_pools_trim(struct ipoib_pools *pools)
{
	struct ipoib_piece *stock = kcalloc(IPOIB_STOCK_SMALL + IPOIB_STOCK_LARGE, sizeof(*stock),
					    IPOIB_REMOTE_GFP);
	unsigned int count = 0;
	bool released;

	local_bh_disable();
	while (stock && count < IPOIB_STOCK_SMALL + IPOIB_STOCK_LARGE &&
	       ipoib_pools_take(pools, count < IPOIB_STOCK_SMALL ? IPOIB_SMALL_PIECE :
				IPOIB_LARGE_PIECE, &stock[count]))
		count++;
	local_bh_enable();

	do {
		spin_lock_bh(&pools->lock);
		released = pools->small && pools->taken < IPOIB_POOL_BUSY_BYTES &&
			   (ipoib_compat_pool_shrink(pools->small) ||
			    ipoib_compat_pool_shrink(pools->large));
		spin_unlock_bh(&pools->lock);
		cond_resched();
	} while (released);

	while (count--)
		ipoib_piece_free(&stock[count]);
	kfree(stock);
}

/**
 * ipoib_pools_tick() - free most of the pages that a channel keeps, unless it is busy
 * @pools: the channel's pools
 *
 * Context: The tick. Takes ipoib_pools.lock.
 */
void ipoib_pools_tick(struct ipoib_pools *pools)
{
	bool trim;

	spin_lock_bh(&pools->lock);
	trim = pools->taken < IPOIB_POOL_BUSY_BYTES && pools->untrimmed >= IPOIB_POOL_TRIM_BYTES;
	pools->untrimmed = trim ? 0 : pools->untrimmed + pools->taken;
	pools->taken = 0;
	spin_unlock_bh(&pools->lock);
	if (trim)
		ipoib_pools_trim(pools);
}

void ipoib_pools_init(struct ipoib_pools *pools)
{
	spin_lock_init(&pools->lock);
}
