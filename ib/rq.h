/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RQ_H
#define IPOIB_RQ_H

#include <linux/llist.h>
#include <rdma/ib_verbs.h>

#include "packet/wire.h"

/* A work request's ID is the address of its send slot, or of its buffer with this bit set. */
#define IPOIB_WR_RECV 1UL

#define IPOIB_POLL_BATCH 16
#define IPOIB_RX_MAX_SGE (DIV_ROUND_UP(IPOIB_CM_BUFFER_LEN, PAGE_SIZE) + 1)

struct ipoib_channel;
struct ipoib_dev;

/* A buffer is nr_pages pages of one order. On UD the GRH lands in front of the frame. */
struct ipoib_rx_layout {
	unsigned int len;	/* of the largest message */
	unsigned int nr_pages;
	unsigned int order;	/* above 0 only where the adapter has too few SGEs */
	unsigned int offset;	/* of the frame in its first page */
	bool grh_apart;		/* the frame fills the page, so the GRH has an SGE of its own */
};

struct ipoib_rx_page {
	struct page *page;
	struct page_pool *pool;
};

struct ipoib_rx_buf {
	struct ipoib_rq *rq;
	struct llist_node idle;
	struct ib_grh *grh;
	bool needs_sync;
	struct ib_sge sges[IPOIB_RX_MAX_SGE];
	struct ipoib_rx_page pages[];
};

/* The buffers of the UD QP, of the SRQ, or of one connection where there is no SRQ. */
struct ipoib_rq {
	struct ipoib_dev *priv;
	struct ib_qp *qp;
	struct ib_srq *srq;
	struct ipoib_rx_layout layout;
	bool closing;
	struct llist_head idle;		/* flushed, or refused by the adapter */
	atomic_t nr_idle;
	unsigned int count;
	struct ipoib_rx_buf *bufs[];
};

/* What a channel's NAPI needs to refill buffers. */
struct ipoib_channel_recv {
	struct page_pool *pool;
	/*
	 * Buffers to post after this batch of completions, and where. The requests cannot live in
	 * the buffers: rdmavt reads a request's link after its buffer may have gone to another CPU.
	 */
	struct ipoib_rq *batch_rq;
	unsigned int batch_len;
	struct ib_recv_wr batch[IPOIB_POLL_BATCH];
};

/* Returns the page that held data. The caller owes ipoib_rx_buf_adopt_pages(). */
static inline struct page *ipoib_rx_buf_swap_page(struct ipoib_rx_buf *buf, unsigned int index,
						  struct page *fresh, struct page_pool *pool)
{
	struct page *full = buf->pages[index].page;

	buf->pages[index] = (struct ipoib_rx_page) { fresh, pool };
	return full;
}

static inline unsigned int ipoib_rx_page_size(const struct ipoib_rx_layout *layout)
{
	return PAGE_SIZE << layout->order;
}

void ipoib_rx_layout_ud(struct ipoib_rx_layout *layout, unsigned int len, unsigned int max_sge);
void ipoib_rx_layout_cm(struct ipoib_rx_layout *layout, unsigned int max_sge);
struct page_pool *ipoib_pool_create(struct ipoib_dev *priv, unsigned int order, unsigned int size);
void ipoib_pool_destroy(struct page_pool *pool);
int ipoib_rq_create_pool(struct ipoib_channel *ch, unsigned int size);
void ipoib_rq_destroy_pool(struct ipoib_channel *ch);

unsigned int ipoib_rq_affordable(const struct ipoib_rx_layout *layout, unsigned int wanted);
struct ipoib_rq *ipoib_rq_create(struct ipoib_dev *priv, const struct ipoib_rx_layout *layout,
				 unsigned int count, struct page_pool *pool);
int ipoib_rq_start(struct ipoib_rq *rq, struct ib_qp *qp, struct ib_srq *srq);
int ipoib_rq_post_idle(struct ipoib_rq *rq);
void ipoib_rq_close(struct ipoib_rq *rq);
bool ipoib_rq_is_drained(struct ipoib_rq *rq);
void ipoib_rq_destroy(struct ipoib_rq *rq);

void ipoib_rx_buf_sync_for_cpu(struct ipoib_rx_buf *buf, unsigned int len);
void ipoib_rx_buf_sync_for_device(struct ipoib_rx_buf *buf, unsigned int len);
void ipoib_rx_buf_adopt_pages(struct ipoib_rx_buf *buf, unsigned int count);
void ipoib_rx_buf_repost(struct ipoib_channel *ch, struct ipoib_rx_buf *buf, bool flushed);
void ipoib_rq_post_batch(struct ipoib_channel *ch);

#endif
