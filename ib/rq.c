// SPDX-License-Identifier: GPL-2.0
/* Receive buffers: their layout, their pages, and keeping them posted. */
#include <linux/sizes.h>

#include "ipoib.h"

/* A ring always gets this many buffers' worth of memory, and more only if the host can spare it. */
#define IPOIB_RQ_MIN_BYTES	SZ_512K
#define IPOIB_HOST_RESERVE	SZ_16M
/* A remote packet can cause these allocations, so they must not wake the OOM killer. */
#define IPOIB_RQ_GFP		(GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN)

/* If the GRH and the frame overflow a page, the GRH gets its own SGE, or both a larger page. */
void ipoib_rx_layout_ud(struct ipoib_rx_layout *layout, unsigned int len, unsigned int max_sge)
{
	unsigned int order = get_order(sizeof(struct ib_grh) + len);
	bool apart = order && max_sge > 1;

	*layout = (struct ipoib_rx_layout) {
		.len = len,
		.nr_pages = 1,
		.order = apart ? 0 : order,
		.offset = apart ? 0 : sizeof(struct ib_grh),
		.grh_apart = apart,
	};
}

/**
 * ipoib_rx_layout_cm() - lay out a buffer for connections
 * @layout: the result
 * @max_sge: how many SGEs the adapter allows for a receive
 *
 * It always has the full size, because some peers ignore a smaller one when they send.
 *
 * Context: Any context.
 */
void ipoib_rx_layout_cm(struct ipoib_rx_layout *layout, unsigned int max_sge)
{
	unsigned int order = get_order(DIV_ROUND_UP(IPOIB_CM_BUFFER_LEN, max(max_sge, 1U)));

	*layout = (struct ipoib_rx_layout) {
		.len = IPOIB_CM_BUFFER_LEN,
		.nr_pages = DIV_ROUND_UP(IPOIB_CM_BUFFER_LEN, PAGE_SIZE << order),
		.order = order,
	};
}

/**
 * ipoib_pool_create() - create a pool of pages that the adapter can receive into
 * @priv: the interface
 * @order: of its pages
 * @size: how many it keeps for reuse
 *
 * Context: Process context; sleeps.
 * Return: The pool, for ipoib_pool_destroy(), or an ERR_PTR().
 */
struct page_pool *ipoib_pool_create(struct ipoib_dev *priv, unsigned int order, unsigned int size)
{
	struct page_pool_params params = {
		.order = order,
		.pool_size = size,
		.nid = NUMA_NO_NODE,
		.dma_dir = DMA_FROM_DEVICE,
	};

	if (!ib_uses_virt_dma(priv->ca)) {
		params.flags = PP_FLAG_DMA_MAP;
		params.dev = priv->ca->dma_device;
	}
	ipoib_compat_pool_set_netdev(&params, priv->dev);
	return page_pool_create(&params);
}

/**
 * ipoib_pool_destroy() - destroy a pool, once the stack has returned its pages
 * @pool: may be NULL
 *
 * A socket may keep a packet for as long as it likes, so the kernel is not to warn about the wait.
 *
 * Context: Process context.
 */
void ipoib_pool_destroy(struct page_pool *pool)
{
	if (pool)
		ipoib_compat_pool_destroy_quietly(pool);
}

/**
 * ipoib_rq_create_pool() - create the pool from which a channel's NAPI refills buffers
 * @ch: the channel
 * @size: how many pages it keeps for reuse
 *
 * Context: Process context, while no receive can complete on @ch.
 * Return: 0 or an error.
 */
int ipoib_rq_create_pool(struct ipoib_channel *ch, unsigned int size)
{
	struct page_pool *pool = ipoib_pool_create(ch->priv, 0, size);

	if (IS_ERR(pool))
		return PTR_ERR(pool);
	ch->recv.pool = pool;
	return 0;
}

/**
 * ipoib_rq_destroy_pool() - destroy a channel's refill pool, if it has one
 * @ch: the channel
 *
 * Context: Process context, once the buffers that it refilled are freed.
 */
void ipoib_rq_destroy_pool(struct ipoib_channel *ch)
{
	ipoib_pool_destroy(ch->recv.pool);
	ch->recv.pool = NULL;
}

static struct ib_sge *ipoib_rx_buf_sge(struct ipoib_rx_buf *buf, unsigned int page)
{
	return &buf->sges[buf->rq->layout.grh_apart + page];
}

/**
 * ipoib_rx_buf_adopt_pages() - point a buffer's SGEs at new pages, and sync those for the adapter
 * @buf: the buffer
 * @count: how many of its first pages are new
 *
 * Context: Any context, while the adapter does not have @buf.
 */
void ipoib_rx_buf_adopt_pages(struct ipoib_rx_buf *buf, unsigned int count)
{
	struct ib_device *ca = buf->rq->priv->ca;
	struct ib_sge *sges = ipoib_rx_buf_sge(buf, 0);
	unsigned int i;

	if (ib_uses_virt_dma(ca)) {
		for (i = 0; i < count; i++)
			sges[i].addr = ib_dma_map_page(ca, buf->pages[i].page, 0, sges[i].length,
						       DMA_FROM_DEVICE);
		return;
	}

	for (i = 0; i < count; i++)
		sges[i].addr = page_pool_get_dma_addr(buf->pages[i].page);
	for (i = 0; buf->needs_sync && i < count; i++)
		ib_dma_sync_single_for_device(ca, sges[i].addr, sges[i].length, DMA_FROM_DEVICE);
}

/**
 * ipoib_rx_buf_sync_for_cpu() - make what was received readable
 * @buf: the buffer
 * @len: as the completion gives it, which on UD includes the GRH
 *
 * Context: NAPI, if buf->needs_sync.
 */
void ipoib_rx_buf_sync_for_cpu(struct ipoib_rx_buf *buf, unsigned int len)
{
	const struct ib_sge *sge;

	for (sge = buf->sges; len; len -= min(len, sge->length), sge++)
		ib_dma_sync_single_for_cpu(buf->rq->priv->ca, sge->addr, min(len, sge->length),
					   DMA_FROM_DEVICE);
}

/**
 * ipoib_rx_buf_sync_for_device() - undo ipoib_rx_buf_sync_for_cpu()
 * @buf: the buffer
 * @len: as given there
 *
 * Context: NAPI, if buf->needs_sync.
 */
void ipoib_rx_buf_sync_for_device(struct ipoib_rx_buf *buf, unsigned int len)
{
	const struct ib_sge *sge;

	for (sge = buf->sges; len; len -= min(len, sge->length), sge++)
		ib_dma_sync_single_for_device(buf->rq->priv->ca, sge->addr, min(len, sge->length),
					      DMA_FROM_DEVICE);
}

static void ipoib_rx_buf_park(struct ipoib_rx_buf *buf)
{
	struct ipoib_rq *rq = buf->rq;

	llist_add(&buf->idle, &rq->idle);
	/* This comes last: once all buffers count as idle, the ring may be freed. */
	atomic_inc_return_release(&rq->nr_idle);
}

static void ipoib_rx_buf_fill_wr(struct ipoib_rx_buf *buf, struct ib_recv_wr *wr)
{
	*wr = (struct ib_recv_wr) {
		.wr_id = (uintptr_t)buf | IPOIB_WR_RECV,
		.sg_list = buf->sges,
		.num_sge = buf->rq->layout.grh_apart + buf->rq->layout.nr_pages,
	};
}

static int ipoib_rq_post(struct ipoib_rq *rq, const struct ib_recv_wr *chain)
{
	const struct ib_recv_wr *bad = chain;
	int err;

	err = rq->srq ? ib_post_srq_recv(rq->srq, chain, &bad) : ib_post_recv(rq->qp, chain, &bad);
	if (likely(!err))
		return 0;

	ipoib_count(rq->priv, IPOIB_RX_REPOST_FAILURES);
	for (; bad; bad = bad->next)
		ipoib_rx_buf_park((void *)(uintptr_t)(bad->wr_id & ~IPOIB_WR_RECV));
	return err;
}

/**
 * ipoib_rq_post_idle() - post again the buffers that the adapter once refused
 * @rq: the receive ring
 *
 * Context: Process context. NAPI may run meanwhile.
 * Return: 0 or the adapter's error.
 */
int ipoib_rq_post_idle(struct ipoib_rq *rq)
{
	struct ipoib_rx_buf *buf, *next;
	struct ib_recv_wr wr;
	int err = 0;

	llist_for_each_entry_safe(buf, next, llist_del_all(&rq->idle), idle) {
		atomic_dec(&rq->nr_idle);
		ipoib_rx_buf_fill_wr(buf, &wr);
		if (err)
			ipoib_rx_buf_park(buf);
		else
			err = ipoib_rq_post(rq, &wr);
	}
	return err;
}

/**
 * ipoib_rq_start() - post the buffers of a new ring
 * @rq: the receive ring
 * @qp: where to post them, or NULL
 * @srq: where to post them if @qp is NULL
 *
 * Context: Process context.
 * Return: 0 or the adapter's error.
 */
int ipoib_rq_start(struct ipoib_rq *rq, struct ib_qp *qp, struct ib_srq *srq)
{
	rq->qp = qp;
	rq->srq = srq;
	return ipoib_rq_post_idle(rq);
}

/**
 * ipoib_rq_close() - stop reposting, so that buffers become idle as they complete
 * @rq: the receive ring
 *
 * Context: Any context. A poll that is running may still repost.
 */
void ipoib_rq_close(struct ipoib_rq *rq)
{
	WRITE_ONCE(rq->closing, true);
}

/**
 * ipoib_rq_post_batch() - post the buffers that ipoib_rx_buf_repost() has gathered
 * @ch: the channel
 *
 * Context: The channel's NAPI.
 */
void ipoib_rq_post_batch(struct ipoib_channel *ch)
{
	if (ch->recv.batch_len)
		ipoib_rq_post(ch->recv.batch_rq, ch->recv.batch);
	ch->recv.batch_len = 0;
}

/**
 * ipoib_rx_buf_repost() - give back a buffer whose completion has been handled
 * @ch: the channel
 * @buf: the buffer
 * @flushed: it completed with a flush error
 *
 * Buffers are posted in one chain, by the ipoib_rq_post_batch() that the caller owes after at
 * most IPOIB_POLL_BATCH of them.
 *
 * Context: The channel's NAPI, which must not touch @buf afterwards.
 */
void ipoib_rx_buf_repost(struct ipoib_channel *ch, struct ipoib_rx_buf *buf, bool flushed)
{
	struct ipoib_rq *rq = buf->rq;
	struct ib_recv_wr *wr;

	/*
	 * A buffer reposted to a failed QP would be flushed again at once. An
	 * SRQ is not affected by one QP's failure.
	 */
	if (unlikely((flushed && !rq->srq) || READ_ONCE(rq->closing))) {
		ipoib_rx_buf_park(buf);
		return;
	}
	if (ch->recv.batch_rq != rq) {
		ipoib_rq_post_batch(ch);
		ch->recv.batch_rq = rq;
	}
	wr = &ch->recv.batch[ch->recv.batch_len++];
	ipoib_rx_buf_fill_wr(buf, wr);
	if (wr != ch->recv.batch)
		wr[-1].next = wr;
}

/**
 * ipoib_rq_is_drained() - are all buffers idle?
 * @rq: the receive ring
 *
 * Context: Any context.
 * Return: true if neither the adapter nor NAPI has any of them.
 */
bool ipoib_rq_is_drained(struct ipoib_rq *rq)
{
	return atomic_read_acquire(&rq->nr_idle) == rq->count;
}

static void ipoib_rx_buf_free(struct ipoib_rx_buf *buf)
{
	const struct ipoib_rq *rq = buf->rq;
	unsigned int i;

	for (i = 0; i < rq->layout.nr_pages && buf->pages[i].page; i++)
		page_pool_put_full_page(buf->pages[i].pool, buf->pages[i].page, false);
	if (buf->grh)
		ib_dma_unmap_single(rq->priv->ca, buf->sges[0].addr, sizeof(*buf->grh),
				    DMA_FROM_DEVICE);
	kfree(buf->grh);
	kfree(buf);
}

static int ipoib_rx_buf_add_grh(struct ipoib_rx_buf *buf)
{
	struct ipoib_dev *priv = buf->rq->priv;
	struct ib_grh *grh = kzalloc(L1_CACHE_ALIGN(sizeof(*grh)), IPOIB_RQ_GFP);
	u64 addr;

	if (!grh)
		return -ENOMEM;

	addr = ib_dma_map_single(priv->ca, grh, sizeof(*grh), DMA_FROM_DEVICE);
	if (ib_dma_mapping_error(priv->ca, addr)) {
		kfree(grh);
		return -ENOMEM;
	}
	buf->grh = grh;
	buf->sges[0] = (struct ib_sge) { addr, sizeof(*grh), priv->pd->local_dma_lkey };
	return 0;
}

/*
 * page_pool can sleep with bottom halves off if it is given GFP_KERNEL. So the
 * pool is never allowed to block: if it has no page, allocate and free one here
 * to force reclaim, and ask the pool again.
 */
static struct page *ipoib_pool_alloc_or_reclaim(struct page_pool *pool, unsigned int order)
{
	struct page *page = page_pool_alloc_pages(pool, GFP_NOWAIT | __GFP_NOWARN);

	if (page)
		return page;

	page = alloc_pages(IPOIB_RQ_GFP, order);
	if (!page)
		return NULL;
	__free_pages(page, order);
	return page_pool_dev_alloc_pages(pool);
}

/*
 * Decided once for each buffer, although its pages get replaced: if the adapter
 * can reach all memory, then what holds for one page holds for all.
 */
static bool ipoib_rx_buf_needs_sync(struct ipoib_rx_buf *buf)
{
	struct ib_device *ca = buf->rq->priv->ca;

	if (ib_uses_virt_dma(ca))
		return false;
	return dma_addressing_limited(ca->dma_device) ||
	       dma_need_sync(ca->dma_device, page_pool_get_dma_addr(buf->pages[0].page)) ||
	       (buf->grh && dma_need_sync(ca->dma_device, buf->sges[0].addr));
}

static int ipoib_rx_buf_fill(struct ipoib_rx_buf *buf, struct page_pool *pool)
{
	const struct ipoib_rx_layout *layout = &buf->rq->layout;
	unsigned int i, left = layout->offset + layout->len;

	if (layout->grh_apart && ipoib_rx_buf_add_grh(buf))
		return -ENOMEM;

	for (i = 0; i < layout->nr_pages; i++) {
		struct page *page = ipoib_pool_alloc_or_reclaim(pool, layout->order);
		struct ib_sge *sge = ipoib_rx_buf_sge(buf, i);

		if (!page)
			return -ENOMEM;
		sge->length = min(left, ipoib_rx_page_size(layout));
		sge->lkey = buf->rq->priv->pd->local_dma_lkey;
		left -= sge->length;
		buf->pages[i] = (struct ipoib_rx_page) { page, pool };
	}
	buf->needs_sync = ipoib_rx_buf_needs_sync(buf);
	ipoib_rx_buf_adopt_pages(buf, layout->nr_pages);
	return 0;
}

static struct ipoib_rx_buf *ipoib_rx_buf_create(struct ipoib_rq *rq, struct page_pool *pool)
{
	struct ipoib_rx_buf *buf = kzalloc(struct_size(buf, pages, rq->layout.nr_pages),
					   IPOIB_RQ_GFP);

	if (!buf)
		return NULL;

	buf->rq = rq;
	if (ipoib_rx_buf_fill(buf, pool)) {
		ipoib_rx_buf_free(buf);
		return NULL;
	}
	return buf;
}

static unsigned int ipoib_rx_buf_size(const struct ipoib_rx_layout *layout)
{
	return layout->nr_pages * ipoib_rx_page_size(layout);
}

/* How many buffers a ring may have, if it is to leave free as much memory as it takes. */
static unsigned long ipoib_rq_limit(const struct ipoib_rx_layout *layout, unsigned int has)
{
	long spare = si_mem_available() - (IPOIB_HOST_RESERVE >> PAGE_SHIFT);
	unsigned int size = ipoib_rx_buf_size(layout);

	return max_t(long, (has + spare / (long)(size >> PAGE_SHIFT)) / 2,
		     DIV_ROUND_UP(IPOIB_RQ_MIN_BYTES, size));
}

/**
 * ipoib_rq_affordable() - how many buffers can the host spare for a new ring?
 * @layout: of each buffer
 * @wanted: the most that are of use
 *
 * Context: Any context.
 * Return: Up to @wanted.
 */
unsigned int ipoib_rq_affordable(const struct ipoib_rx_layout *layout, unsigned int wanted)
{
	return min_t(unsigned long, wanted, ipoib_rq_limit(layout, 0));
}

/**
 * ipoib_rq_create() - allocate receive buffers, all idle
 * @priv: the interface
 * @layout: of each buffer
 * @count: how many; it gets fewer if memory runs short meanwhile
 * @pool: for their pages; nobody else may allocate from it meanwhile
 *
 * Context: Process context; sleeps.
 * Return: The ring, for ipoib_rq_start(), or NULL.
 */
struct ipoib_rq *ipoib_rq_create(struct ipoib_dev *priv, const struct ipoib_rx_layout *layout,
				 unsigned int count, struct page_pool *pool)
{
	struct ipoib_rq *rq = kvzalloc(struct_size(rq, bufs, count), GFP_KERNEL | __GFP_NOWARN);

	if (!rq)
		return NULL;

	rq->priv = priv;
	rq->layout = *layout;
	init_llist_head(&rq->idle);
	while (rq->count < count && rq->count < ipoib_rq_limit(layout, rq->count)) {
		struct ipoib_rx_buf *buf = ipoib_rx_buf_create(rq, pool);

		if (!buf && rq->count * ipoib_rx_buf_size(layout) >= IPOIB_RQ_MIN_BYTES)
			break;
		if (!buf) {
			ipoib_rq_destroy(rq);
			return NULL;
		}
		rq->bufs[rq->count++] = buf;
		ipoib_rx_buf_park(buf);
		cond_resched();
	}
	return rq;
}

/**
 * ipoib_rq_destroy() - free a ring and its buffers
 * @rq: may be NULL
 *
 * Context: Process context, once neither the adapter nor NAPI has any of the buffers.
 */
void ipoib_rq_destroy(struct ipoib_rq *rq)
{
	if (!rq)
		return;

	while (rq->count)
		ipoib_rx_buf_free(rq->bufs[--rq->count]);
	kvfree(rq);
}
