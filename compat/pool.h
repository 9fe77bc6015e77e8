/* SPDX-License-Identifier: GPL-2.0 */
/* page_pool, or on older kernels the substitute in compat/pool.c. Part of compat.h. */
#ifndef IPOIB_COMPAT_POOL_H
#define IPOIB_COMPAT_POOL_H

#include <linux/dma-mapping.h>
#include <linux/netdevice.h>

#include "ipoib_probes.h"

#if defined(IPOIB_HAVE_NET_PAGE_POOL_HELPERS_H)
#include <net/page_pool/helpers.h>
#elif defined(IPOIB_HAVE_NET_PAGE_POOL_H)
#include <net/page_pool.h>
#endif

/*
 * The driver needs pools that hand out parts of pages, and get those parts back from skbs. A socket
 * may keep a page until after the adapter has gone, so a pool must unmap all its pages when it is
 * destroyed.
 */
#if defined(CONFIG_PAGE_POOL) && defined(IPOIB_HAVE_POOL_TRACKS_MAPPINGS) && \
	defined(IPOIB_HAVE_POOL_NETDEV)

/* Frees one of the pages that the pool keeps for reuse. Returns false if it found none. */
static inline bool ipoib_compat_pool_shrink(struct page_pool *pool)
{
	/* Allocating from an empty cache could fetch new pages, so use the ring in that case. */
	struct page *page = pool->alloc.count ? page_pool_dev_alloc_pages(pool) :
						ptr_ring_consume(&pool->ring);

	if (!page)
		return false;

	/*
	 * page_pool has no call to release a page, but it does release a page that is returned
	 * while someone else has a reference. So hold an extra reference while returning the page.
	 */
	page_pool_fragment_page(page, 1);
	get_page(page);
	page_pool_put_full_page(pool, page, false);
	put_page(page);
	return true;
}

/* A pool that knows its netdev does not warn when its last pages are late. */
#define ipoib_compat_pool_set_netdev(params, dev) ((params)->netdev = (dev))

#else

#define IPOIB_OWN_POOL
#ifndef PP_FLAG_DMA_MAP
#define PP_FLAG_DMA_MAP 1
#endif

struct ipoib_own_pool_params {
	unsigned int flags;
	unsigned int order;
	unsigned int pool_size;
	int nid;
	struct device *dev;		/* the device to map the pages for, or NULL */
	enum dma_data_direction dma_dir;
};

/* The pool has no lock: its user must serialise all calls that are passed the pool. */
struct ipoib_own_pool {
	struct ipoib_own_pool_params p;
	struct list_head pages;		/* the page that was handed out last is at the end */
	unsigned int count;
	struct page *open;		/* the next piece is cut from this page, at @used */
	unsigned int used;
};

struct ipoib_own_pool *ipoib_own_pool_create(const struct ipoib_own_pool_params *params);
void ipoib_own_pool_destroy(struct ipoib_own_pool *pool);
struct page *ipoib_own_pool_take(struct ipoib_own_pool *pool, unsigned int *offset,
				 unsigned int size, gfp_t gfp);
bool ipoib_own_pool_shrink(struct ipoib_own_pool *pool);
dma_addr_t ipoib_own_pool_dma_addr(const struct page *page);

#define page_pool ipoib_own_pool
#define page_pool_params ipoib_own_pool_params
#define page_pool_create ipoib_own_pool_create
#define page_pool_destroy ipoib_own_pool_destroy
#define page_pool_alloc_frag ipoib_own_pool_take
#define page_pool_get_dma_addr ipoib_own_pool_dma_addr
#define page_pool_put_full_page(pool, page, direct) ((void)(pool), (void)(direct), put_page(page))
#define skb_mark_for_recycle(skb) ((void)(skb))
#define ipoib_compat_pool_shrink ipoib_own_pool_shrink
#define ipoib_compat_pool_set_netdev(params, dev) ((void)(params), (void)(dev))

#endif
#endif
