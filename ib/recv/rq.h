/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RQ_H
#define IPOIB_RQ_H

#include "ib/recv/rx_buf.h"
#include "packet/wire.h"

/* A work request's ID is the address of its send slot, or of its buffer with this bit set. */
#define IPOIB_WR_RECV 1UL

#define IPOIB_POLL_BATCH 16

struct ipoib_channel;
struct ipoib_dev;

/*
 * The buffers of the UD QP, of an SRQ, or of one connection where there is no SRQ. Only an SRQ's
 * ring grows.
 */
struct ipoib_rq {
	struct ipoib_dev *priv;
	struct ipoib_pools *pools;
	struct ipoib_ring_usage *usage;
	struct ib_qp *qp;
	struct ib_srq *srq;
	struct ipoib_rx_layout layout;
	bool closing;
	struct llist_head idle;		/* new, flushed, or refused by the adapter */
	atomic_t nr_idle;
	unsigned int max;

	spinlock_t lock;		/* guards @bufs and changes of @count */
	struct list_head bufs;
	unsigned int count;
	unsigned int wanted;		/* buffers beyond this many are freed as they complete */
};

/* Statistics of a channel's receive buffers, for the administrator. They outlive the rings. */
struct ipoib_ring_usage {
	atomic_t buffers;
	bool shared;			/* the buffers are an SRQ's, which reports running empty */
	/* The most buffers that NAPI has used without emptying the CQ, since the last tick. */
	unsigned int peak;
	unsigned int last_peak;		/* @peak of the second before; written by the tick */
	atomic_long_t empty;		/* how often the ring has run empty */
};

/* What a channel's NAPI needs to refill buffers. */
struct ipoib_channel_recv {
	struct ipoib_pools pools;	/* ib/recv/pool.c */
	/*
	 * The buffers to post after this batch of completions, and the ring to post them to. The
	 * work requests cannot live in the buffers, because rdmavt reads a request's next pointer
	 * after the request's buffer may have gone to another CPU.
	 */
	struct ipoib_rq *batch_rq;
	unsigned int batch_len;
	unsigned int used;		/* buffers used since the CQ was last found empty */
	struct ipoib_ring_usage usage;
	struct ib_recv_wr batch[IPOIB_POLL_BATCH];
};

/* Gives a new ring, which has no buffers yet, to an SRQ that has room for @max buffers. */
static inline void ipoib_rq_share(struct ipoib_rq *rq, struct ib_srq *srq, unsigned int max)
{
	rq->srq = srq;
	rq->max = max;
	WRITE_ONCE(rq->usage->shared, true);
}

/*
 * From now on a buffer that completes becomes idle instead of being reposted. A poll that is
 * already running may still repost.
 */
static inline void ipoib_rq_close(struct ipoib_rq *rq)
{
	WRITE_ONCE(rq->closing, true);
}

/* Whether neither the adapter nor NAPI has any of the buffers. */
static inline bool ipoib_rq_is_drained(struct ipoib_rq *rq)
{
	return atomic_read_acquire(&rq->nr_idle) == rq->count;
}

/*
 * Limits @bytes to a sixteenth of the host's memory. Pages that cannot be reclaimed must not starve
 * the host, whatever the settings ask for.
 */
static inline unsigned long ipoib_rq_affordable(unsigned long bytes)
{
	return min(bytes, totalram_pages() / 16 * PAGE_SIZE);
}

struct ipoib_rq *ipoib_rq_create(struct ipoib_channel *ch, struct ib_qp *qp,
				 const struct ipoib_rx_layout *layout, unsigned int count,
				 unsigned int least);
int ipoib_rq_post_idle(struct ipoib_rq *rq);
int ipoib_rq_resize(struct ipoib_rq *rq, unsigned int wanted);
void ipoib_rq_destroy(struct ipoib_rq *rq);

void ipoib_rx_buf_repost(struct ipoib_channel *ch, struct ipoib_rx_buf *buf, bool flushed);
void ipoib_rq_post_batch(struct ipoib_channel *ch);
void ipoib_rq_end_poll(struct ipoib_channel *ch, bool empty);
void ipoib_rq_count_empty(struct ipoib_channel *ch);
void ipoib_rqs_tick(struct ipoib_dev *priv);

#endif
