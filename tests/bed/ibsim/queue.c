// SPDX-License-Identifier: GPL-2.0
/* Work queues: their memory, moving data between their buffers, and completing their entries. */
#include <linux/vmalloc.h>

#include "ibsim.h"

static void count_bytes(struct ibsim_adapter *adapter, size_t bytes, int sign)
{
	s64 taken = bytes > PAGE_SIZE ? PAGE_ALIGN(bytes) : kmalloc_size_roundup(bytes);

	spin_lock_irq(&ibsim_lock);
	adapter->count.of[IBSIM_ADAPTER_BYTES] += sign * taken;
	spin_unlock_irq(&ibsim_lock);
}

/* Never a high-order allocation, which a test would blame on the driver. */
void *ibsim_ring_alloc(struct ibsim_adapter *adapter, size_t bytes)
{
	gfp_t gfp = GFP_KERNEL | __GFP_NOWARN;
	void *ring = bytes > PAGE_SIZE ? __vmalloc(bytes, gfp) : kmalloc(bytes, gfp);

	if (ring)
		count_bytes(adapter, bytes, 1);
	return ring;
}

void ibsim_ring_free(struct ibsim_adapter *adapter, void *ring, size_t bytes)
{
	if (ring)
		count_bytes(adapter, bytes, -1);
	kvfree(ring);
}

int ibsim_queue_init(struct ibsim_queue *queue, struct ibsim_adapter *adapter, u32 size,
		     u32 max_sge, u32 extra)
{
	queue->size = size;
	queue->max_sge = max_sge;
	queue->stride = sizeof(struct ibsim_wqe) + max_sge * sizeof(struct kvec) + extra;
	if (adapter->flavour.dma == IBSIM_DMA_IOMMU) {
		queue->bus_offset = queue->stride;
		queue->stride += max_sge * sizeof(u64);
	}
	queue->slots = ibsim_ring_alloc(adapter, size * queue->stride);
	return queue->slots ? 0 : -ENOMEM;
}

void ibsim_queue_free(struct ibsim_adapter *adapter, struct ibsim_queue *queue)
{
	ibsim_ring_free(adapter, queue->slots, queue->size * queue->stride);
}

static size_t contiguous(const struct ibsim_cursor *cursor)
{
	return cursor->vec->iov_len - cursor->offset;
}

static void *advance(struct ibsim_cursor *cursor, size_t length)
{
	void *start = cursor->vec->iov_base + cursor->offset;

	cursor->offset += length;
	if (!contiguous(cursor)) {
		cursor->vec++;
		cursor->offset = 0;
	}
	return start;
}

static void skip(struct ibsim_cursor *cursor, size_t length)
{
	while (length) {
		size_t step = min(length, contiguous(cursor));

		advance(cursor, step);
		length -= step;
	}
}

/* Both cursors must have @length bytes left. */
void ibsim_copy(struct ibsim_cursor *to, struct ibsim_cursor *from, size_t length)
{
	while (length) {
		size_t step = min3(length, contiguous(to), contiguous(from));
		const void *source = advance(from, step);
		void *target = advance(to, step);

		memcpy(target, source, step);
		length -= step;
	}
}

void ibsim_read(void *buffer, struct ibsim_cursor *from, size_t length)
{
	struct kvec vec = { buffer, length };
	struct ibsim_cursor to = { &vec };

	ibsim_copy(&to, from, length);
}

void ibsim_gather(void *buffer, const struct ibsim_packet *packet, size_t length)
{
	struct ibsim_cursor from = { packet->vec };

	ibsim_read(buffer, &from, length);
}

static struct ibsim_wqe *retire_send(struct ibsim_qp *qp)
{
	struct ibsim_wqe *wqe = ibsim_slot(&qp->sq, qp->sq.done++);

	if (wqe->ah)
		wqe->ah->pending_sends--;
	if (!qp->mad)
		qp->adapter->count.of[IBSIM_PENDING_SENDS]--;
	return wqe;
}

static void fail_send_queue(struct ibsim_qp *qp)
{
	qp->adapter->count.of[IBSIM_SEND_ERRORS]++;
	if (qp->transport == IBSIM_RC) {
		ibsim_qp_set_error(qp);
		qp->last_wqe_due &= !qp->adapter->flavour.rdmavt_habits;
	} else if (qp->attr.qp_state == IB_QPS_RTS) {
		qp->attr.qp_state = IB_QPS_SQE;
		qp->failed = true;
	}
}

void ibsim_report_send(struct ibsim_qp *qp, const struct ibsim_wqe *wqe, enum ib_wc_status status)
{
	struct ibsim_cqe cqe = {
		.wc.wr_id = wqe->wr_id,
		.wc.status = status,
		.wc.opcode = wqe->opcode == IB_WR_LSO ? IB_WC_LSO : IB_WC_SEND,
		.wc.qp = &qp->ib,
		.queue = &qp->sq,
		.slots = qp->unsignalled,
	};

	qp->unsignalled = 0;
	ibsim_cq_push(qp->ib.send_cq, &cqe, false);
}

/* Completes the oldest send. An error is always reported, signalled or not. */
void ibsim_complete_send(struct ibsim_qp *qp, enum ib_wc_status status)
{
	struct ibsim_wqe *wqe = retire_send(qp);

	qp->unsignalled++;
	if (status || (wqe->flags & IB_SEND_SIGNALED))
		qp->adapter->verbs->report_send(qp, wqe, status);
	if (status && status != IB_WC_WR_FLUSH_ERR)
		fail_send_queue(qp);
}

static struct ibsim_queue *receive_queue(struct ibsim_qp *qp)
{
	return qp->ib.srq ? &to_srq(qp->ib.srq)->queue : &qp->rq;
}

static void complete_receive(struct ibsim_qp *qp, struct ibsim_cqe *cqe, bool solicited)
{
	cqe->queue = receive_queue(qp);
	cqe->slots = 1;
	cqe->wc.wr_id = ibsim_slot(cqe->queue, cqe->queue->done++)->wr_id;
	cqe->wc.qp = &qp->ib;
	qp->adapter->count.of[IBSIM_POSTED_RECEIVES] -= !qp->mad;
	ibsim_cq_push(qp->ib.recv_cq, cqe, solicited);
	if (qp->ib.srq)
		ibsim_srq_check_limit(to_srq(qp->ib.srq), cqe->queue->posted - cqe->queue->done);
}

static bool can_receive(struct ibsim_qp *qp)
{
	const struct ibsim_queue *queue = receive_queue(qp);

	if (qp->ib.srq && to_srq(qp->ib.srq)->failed) {
		ibsim_qp_fatal(qp);
		return false;
	}
	return queue->done != queue->posted;
}

static void place_grh(struct ibsim_cursor *to, const struct ibsim_packet *packet)
{
	struct kvec vec = { (void *)&packet->grh, sizeof(packet->grh) };
	struct ibsim_cursor from = { &vec };

	if (packet->has_grh)
		ibsim_copy(to, &from, sizeof(packet->grh));
	else
		skip(to, sizeof(packet->grh));
}

static int checksum_flag(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	if (!qp->adapter->flavour.csum || qp->ib.qp_type != IB_QPT_UD || !ibsim_checksum_ok(packet))
		return 0;
	qp->adapter->count.of[IBSIM_CSUM_RX]++;
	return IB_WC_IP_CSUM_OK;
}

/* Copies a message into a buffer that has room for it. Returns flags for its completion. */
int ibsim_place(struct ibsim_qp *qp, const struct ibsim_packet *packet, const struct kvec *buffer)
{
	struct ibsim_cursor to = { buffer }, from = { packet->vec };

	if (qp->transport == IBSIM_UD)
		place_grh(&to, packet);
	ibsim_copy(&to, &from, packet->length);
	ibsim_count_received(qp, packet);
	return checksum_flag(qp, packet);
}

/* Uses up a receive, which the caller knows to be there. Returns false if it was unfit. */
static bool use_receive(struct ibsim_qp *qp, const struct ibsim_packet *packet, u16 pkey_index)
{
	struct ibsim_cqe cqe = { .wc = ibsim_receive_wc(qp, packet, pkey_index) };
	const struct ibsim_queue *queue = receive_queue(qp);
	struct ibsim_wqe *wqe = ibsim_next_wqe(queue);

	if (!ibsim_message_fits(qp, packet, wqe->length))
		cqe.wc.status = IB_WC_LOC_LEN_ERR;
	else if (queue->bus_offset && !ibsim_dma_still_mapped(qp, queue, wqe))
		cqe.wc.status = IB_WC_LOC_PROT_ERR;
	else
		cqe.wc.wc_flags |= ibsim_place(qp, packet, wqe->vec);
	complete_receive(qp, &cqe, packet->solicited);
	return !cqe.wc.status;
}

enum ibsim_answer ibsim_receive(struct ibsim_qp *qp, const struct ibsim_packet *packet,
				u16 pkey_index)
{
	bool connected = qp->transport != IBSIM_UD;

	if (packet->operation != IBSIM_SEND)
		return IBSIM_NAK_ACCESS;
	if (!can_receive(qp))
		return IBSIM_NAK_RNR;
	if (connected && qp->ib.srq && ibsim_fault(qp->adapter, IBSIM_STRAND)) {
		to_srq(qp->ib.srq)->queue.done++;
		qp->adapter->count.of[IBSIM_POSTED_RECEIVES]--;
		return IBSIM_ACK;
	}
	if (use_receive(qp, packet, pkey_index))
		return IBSIM_ACK;
	if (connected)
		ibsim_qp_set_error(qp);
	return IBSIM_NAK_INVALID;
}

/* For a QP in ERR or SQE. A flushed receive's opcode is undefined, so it is left misleading. */
void ibsim_flush(struct ibsim_qp *qp)
{
	bool flush_sends = qp->reached_rts || !qp->adapter->flavour.marker_needs_rts;
	u64 *flushed = &qp->adapter->count.of[IBSIM_FLUSHED];

	for (; flush_sends && qp->sq.done != qp->sq.posted; ++*flushed)
		ibsim_complete_send(qp, IB_WC_WR_FLUSH_ERR);
	if (qp->attr.qp_state != IB_QPS_ERR)
		return;
	for (; qp->rq.done != qp->rq.posted; ++*flushed) {
		struct ibsim_cqe cqe = { .wc.status = IB_WC_WR_FLUSH_ERR };

		complete_receive(qp, &cqe, false);
	}
	if (qp->last_wqe_due && !ibsim_fault(qp->adapter, IBSIM_LOSE_LAST_WQE))
		ibsim_irq_raise(&qp->events, IB_EVENT_QP_LAST_WQE_REACHED);
	qp->last_wqe_due = false;
}

/* For a QP that is being reset or destroyed: nothing more completes. */
void ibsim_discard_work(struct ibsim_qp *qp)
{
	if (qp->unpolled)
		ibsim_cq_forget(qp->ib.send_cq, qp);
	if (qp->unpolled)
		ibsim_cq_forget(qp->ib.recv_cq, qp);
	while (qp->sq.done != qp->sq.posted)
		retire_send(qp);
	qp->sq.freed = qp->sq.posted;
	qp->unsignalled = 0;
	qp->rq.freed = qp->rq.done;
}

void ibsim_discard_receives(struct ibsim_qp *qp)
{
	if (!qp->mad)
		qp->adapter->count.of[IBSIM_POSTED_RECEIVES] -= qp->rq.posted - qp->rq.done;
	qp->rq.done = qp->rq.posted;
	qp->rq.freed = qp->rq.posted;
}
