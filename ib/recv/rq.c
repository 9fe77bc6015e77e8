// SPDX-License-Identifier: GPL-2.0
/* Receive rings: allocating their buffers, and keeping them posted. */
#include "ipoib.h"
#include "ib/affinity.h"

/*
 * A ring may always grow to IPOIB_RQ_MIN_BYTES. It grows further only while the host has more than
 * IPOIB_HOST_RESERVE free.
 */
#define IPOIB_RQ_MIN_BYTES	SZ_512K
#define IPOIB_HOST_RESERVE	SZ_8M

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
		.num_sge = buf->count,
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
 * ipoib_rq_post_idle() - post new buffers, and buffers that the adapter has refused before
 * @rq: the receive ring
 *
 * Context: Process context or NAPI, even both at once.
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

static unsigned long ipoib_rq_bytes(const struct ipoib_rq *rq)
{
	return (unsigned long)READ_ONCE(rq->count) * rq->layout.len;
}

static bool ipoib_rq_add(struct ipoib_rq *rq)
{
	struct ipoib_rx_buf *buf = ipoib_rx_buf_create(rq);

	if (!buf)
		return false;

	spin_lock_bh(&rq->lock);
	list_add(&buf->node, &rq->bufs);
	WRITE_ONCE(rq->count, rq->count + 1);
	spin_unlock_bh(&rq->lock);
	atomic_inc(&rq->usage->buffers);
	ipoib_rx_buf_park(buf);
	cond_resched();
	return true;
}

/*
 * A failed allocation is the usual sign that memory is short. On a very small host that sign would
 * come so late that the next allocation by any other code woke the OOM killer, so a ring leaves
 * some free pages alone.
 */
static bool ipoib_rq_may_grow(const struct ipoib_rq *rq)
{
	unsigned long bytes = ipoib_rq_bytes(rq);
	struct sysinfo memory;

	if (bytes < IPOIB_RQ_MIN_BYTES)
		return true;
	/* With UC every queue's ring has the full size, and all of them must be affordable. */
	if (rq->srq && ipoib_uses_uc(rq->priv))
		bytes *= rq->priv->srqs.built;
	si_meminfo(&memory);
	return ipoib_rq_affordable(bytes + 1) > bytes &&
	       memory.freeram > IPOIB_HOST_RESERVE / PAGE_SIZE;
}

static void ipoib_rq_remove(struct ipoib_rq *rq, struct ipoib_rx_buf *buf)
{
	spin_lock(&rq->lock);
	list_del(&buf->node);
	WRITE_ONCE(rq->count, rq->count - 1);
	spin_unlock(&rq->lock);
	atomic_dec(&rq->usage->buffers);
	ipoib_rx_buf_free(buf);
}

/**
 * ipoib_rq_resize() - change the size of an SRQ's ring
 * @rq: the receive ring
 * @wanted: how many buffers, up to rq->max
 *
 * A posted buffer cannot be taken back, so a surplus buffer is freed only when it completes.
 *
 * Context: Process context, one caller at a time; sleeps. Takes ipoib_rq.lock.
 * Return: 0, or -ENOMEM if the ring has fewer than @wanted buffers.
 */
int ipoib_rq_resize(struct ipoib_rq *rq, unsigned int wanted)
{
	WRITE_ONCE(rq->wanted, wanted);
	ipoib_rq_post_idle(rq);
	while (READ_ONCE(rq->count) < wanted) {
		if (!ipoib_rq_may_grow(rq) || !ipoib_rq_add(rq))
			return -ENOMEM;
		ipoib_rq_post_idle(rq);
	}
	return 0;
}

/* Posts the buffers that ipoib_rx_buf_repost() has gathered. Called from the channel's NAPI. */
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
 * @flushed: true if the buffer completed with a flush error
 *
 * Buffers are gathered, to be posted in one chain. The caller must call ipoib_rq_post_batch() after
 * at most IPOIB_POLL_BATCH buffers.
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
	ch->recv.used++;
	if (unlikely(READ_ONCE(rq->count) > READ_ONCE(rq->wanted))) {
		ipoib_rq_remove(rq, buf);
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

/* Counts that a channel's receive ring has run out of posted buffers. Any context. */
noinline void ipoib_rq_count_empty(struct ipoib_channel *ch)
{
	atomic_long_inc(&ch->recv.usage.empty);
	ipoib_count(ch->priv, IPOIB_RX_RING_EMPTY);
}

/**
 * ipoib_rq_end_poll() - note how far behind the adapter a channel's NAPI is
 * @ch: the channel
 * @empty: true if the poll has emptied the CQ
 *
 * Unlike an SRQ, a QP's own ring raises no event when it runs empty. Such a ring is assumed to have
 * run empty when NAPI has gone through as many buffers as the ring has without emptying the CQ.
 *
 * Context: The channel's NAPI.
 */
void ipoib_rq_end_poll(struct ipoib_channel *ch, bool empty)
{
	struct ipoib_ring_usage *usage = &ch->recv.usage;
	unsigned int used = ch->recv.used;

	if (unlikely(used > 1 && used >= READ_ONCE(usage->peak))) {
		unsigned int buffers = atomic_read(&usage->buffers);

		WRITE_ONCE(usage->peak, min(used, buffers));
		if (used >= buffers && !READ_ONCE(usage->shared)) {
			ipoib_rq_count_empty(ch);
			empty = true;
		}
	}
	if (empty)
		ch->recv.used = 0;
}

/* Called by the tick. Saves each channel's peak use of buffers, and starts a new second. */
void ipoib_rqs_tick(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch;

	ipoib_for_each_channel(ch, priv)
		WRITE_ONCE(ch->recv.usage.last_peak, xchg(&ch->recv.usage.peak, 0));
}

/**
 * ipoib_rq_create() - allocate receive buffers, all idle
 * @ch: the channel on which the buffers will complete, and whose pools supply their pieces
 * @qp: the QP to post the buffers to, or NULL for an SRQ
 * @layout: the layout of each buffer
 * @count: how many buffers are wanted; the ring gets fewer if memory is short
 * @least: how many buffers the ring must start with. Buffers beyond @count are freed after use
 *
 * Context: Process context; sleeps.
 * Return: The ring, for ipoib_rq_post_idle() or ipoib_rq_share(), or NULL.
 */
struct ipoib_rq *ipoib_rq_create(struct ipoib_channel *ch, struct ib_qp *qp,
				 const struct ipoib_rx_layout *layout, unsigned int count,
				 unsigned int least)
{
	struct ipoib_rq *rq = kzalloc_node(sizeof(*rq), IPOIB_REMOTE_GFP, ipoib_node(ch->priv));

	if (!rq)
		return NULL;

	rq->priv = ch->priv;
	rq->qp = qp;
	rq->pools = &ch->recv.pools;
	rq->usage = &ch->recv.usage;
	rq->layout = *layout;
	init_llist_head(&rq->idle);
	spin_lock_init(&rq->lock);
	INIT_LIST_HEAD(&rq->bufs);
	while ((rq->count < least || (rq->count < count && ipoib_rq_may_grow(rq))) &&
	       ipoib_rq_add(rq))
		;
	if (rq->count < least || (rq->count < count && ipoib_rq_bytes(rq) < IPOIB_RQ_MIN_BYTES)) {
		ipoib_rq_destroy(rq);
		return NULL;
	}
	rq->wanted = min(rq->count, count);
	return rq;
}

/*
 * Frees a ring and its buffers; @rq may be NULL. Call in process context, once neither the adapter
 * nor NAPI has any of the buffers.
 */
void ipoib_rq_destroy(struct ipoib_rq *rq)
{
	struct ipoib_rx_buf *buf, *next;

	if (!rq)
		return;

	list_for_each_entry_safe(buf, next, &rq->bufs, node)
		ipoib_rx_buf_free(buf);
	atomic_sub(rq->count, &rq->usage->buffers);
	WRITE_ONCE(rq->usage->shared, false);
	kfree(rq);
}
