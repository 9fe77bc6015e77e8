// SPDX-License-Identifier: GPL-2.0
/*
 * A substitute for page_pool, on kernels whose page_pool lacks what compat/pool.h asks for.
 *
 * Each piece is a plain reference to its page, and the pool holds one more reference. So the stack
 * frees a piece as it would any other page fragment, and a page is ready for reuse when only the
 * pool's reference is left. Pages mostly come back in the order in which they went out, so only the
 * oldest few pages are checked.
 */
#include "compat/compat.h"

#ifdef IPOIB_OWN_POOL

/* How many pages to check in search of an idle page: to hand it out, and to free it. */
#define IPOIB_OWN_POOL_TAKE_TRIES	8
#define IPOIB_OWN_POOL_SHRINK_TRIES	1024

/* The page's private field points to this. */
struct ipoib_own_page {
	struct list_head node;
	struct page *page;
	dma_addr_t dma;
};

/*
 * Maps the page without a sync. The pool's user syncs each piece, and a sync of the whole page
 * could overwrite data that an skb holds.
 */
static int ipoib_own_page_map(const struct ipoib_own_pool *pool, struct ipoib_own_page *own)
{
	if (!pool->p.dev)
		return 0;

	own->dma = dma_map_page_attrs(pool->p.dev, own->page, 0, PAGE_SIZE << pool->p.order,
				      pool->p.dma_dir, DMA_ATTR_SKIP_CPU_SYNC);
	return dma_mapping_error(pool->p.dev, own->dma);
}

static struct ipoib_own_page *ipoib_own_page_add(struct ipoib_own_pool *pool, gfp_t gfp)
{
	struct ipoib_own_page *own = kmalloc_node(sizeof(*own), gfp, pool->p.nid);

	if (!own)
		return NULL;

	own->page = alloc_pages_node(pool->p.nid, gfp | __GFP_COMP, pool->p.order);
	if (!own->page)
		goto free_own;
	if (ipoib_own_page_map(pool, own))
		goto free_page;

	set_page_private(own->page, (unsigned long)own);
	list_add_tail(&own->node, &pool->pages);
	pool->count++;
	return own;

free_page:
	put_page(own->page);
free_own:
	kfree(own);
	return NULL;
}

/* The page must not be in any receive buffer of the adapter, but skbs may still hold it. */
static void ipoib_own_page_remove(struct ipoib_own_pool *pool, struct ipoib_own_page *own)
{
	if (pool->open == own->page)
		pool->open = NULL;
	if (pool->p.dev)
		dma_unmap_page_attrs(pool->p.dev, own->dma, PAGE_SIZE << pool->p.order,
				     pool->p.dma_dir, DMA_ATTR_SKIP_CPU_SYNC);
	set_page_private(own->page, 0);
	put_page(own->page);
	list_del(&own->node);
	pool->count--;
	kfree(own);
}

/*
 * Moves up to @tries of the oldest pages to the list's end. Returns the first idle page, or NULL.
 */
static struct ipoib_own_page *ipoib_own_pool_find_idle(struct ipoib_own_pool *pool,
						       unsigned int tries)
{
	for (tries = min(tries, pool->count); tries; tries--) {
		struct ipoib_own_page *own = list_first_entry(&pool->pages, typeof(*own), node);

		list_move_tail(&own->node, &pool->pages);
		if (page_ref_count(own->page) == 1) {
			/* Order our accesses after those of the page's last user. */
			smp_acquire__after_ctrl_dep();
			return own;
		}
	}
	return NULL;
}

/*
 * A page from the emergency reserves must be given back. A page of another NUMA node is not reused
 * either, because it would then stay in the pool for good.
 */
static bool ipoib_own_page_is_reusable(const struct ipoib_own_pool *pool, struct page *page)
{
	return !page_is_pfmemalloc(page) &&
	       (pool->p.nid == NUMA_NO_NODE || page_to_nid(page) == pool->p.nid);
}

static struct page *ipoib_own_pool_next_page(struct ipoib_own_pool *pool, gfp_t gfp)
{
	struct ipoib_own_page *own;

	/* After a burst the pool is too large. Shrink it by at most one idle page in each call. */
	if (pool->count > pool->p.pool_size) {
		own = list_first_entry(&pool->pages, typeof(*own), node);
		if (page_ref_count(own->page) == 1 && !list_is_last(&own->node, &pool->pages) &&
		    page_ref_count(list_next_entry(own, node)->page) == 1)
			ipoib_own_page_remove(pool, own);
	}

	own = ipoib_own_pool_find_idle(pool, IPOIB_OWN_POOL_TAKE_TRIES);
	if (own && ipoib_own_page_is_reusable(pool, own->page))
		return own->page;
	if (own)
		ipoib_own_page_remove(pool, own);
	own = ipoib_own_page_add(pool, gfp);
	return own ? own->page : NULL;
}

/* Returns the page of a piece of @size bytes, with a reference for the caller, or NULL. */
struct page *ipoib_own_pool_take(struct ipoib_own_pool *pool, unsigned int *offset,
				 unsigned int size, gfp_t gfp)
{
	size = ALIGN(size, dma_get_cache_alignment());
	if (!pool->open || pool->used + size > PAGE_SIZE << pool->p.order) {
		pool->open = ipoib_own_pool_next_page(pool, gfp);
		pool->used = 0;
		if (!pool->open)
			return NULL;
	}
	*offset = pool->used;
	pool->used += size;
	get_page(pool->open);
	return pool->open;
}

/* Frees one idle page. Returns false if no idle page was found. */
bool ipoib_own_pool_shrink(struct ipoib_own_pool *pool)
{
	struct ipoib_own_page *own = ipoib_own_pool_find_idle(pool, IPOIB_OWN_POOL_SHRINK_TRIES);

	if (own)
		ipoib_own_page_remove(pool, own);
	return own;
}

dma_addr_t ipoib_own_pool_dma_addr(const struct page *page)
{
	return ((const struct ipoib_own_page *)page_private(page))->dma;
}

struct ipoib_own_pool *ipoib_own_pool_create(const struct ipoib_own_pool_params *params)
{
	struct ipoib_own_pool *pool = kzalloc_node(sizeof(*pool), GFP_KERNEL, params->nid);

	if (!pool)
		return ERR_PTR(-ENOMEM);

	pool->p = *params;
	INIT_LIST_HEAD(&pool->pages);
	return pool;
}

/* All receive buffers must be gone. Pages that skbs hold outlive the pool. Sleeps. */
void ipoib_own_pool_destroy(struct ipoib_own_pool *pool)
{
	struct ipoib_own_page *own, *next;

	list_for_each_entry_safe(own, next, &pool->pages, node) {
		ipoib_own_page_remove(pool, own);
		cond_resched();
	}
	kfree(pool);
}

#endif
