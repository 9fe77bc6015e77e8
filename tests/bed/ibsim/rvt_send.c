// SPDX-License-Identifier: GPL-2.0
/* Carrying out the requests in rdmavt's send queues. */
#include <rdma/ib_hdrs.h>

#include "rvt.h"

#define CONNECTED	(BIT(IB_QPT_RC) | BIT(IB_QPT_UC))
#define ANY_QP		(CONNECTED | BIT(IB_QPT_UD) | BIT(IB_QPT_SMI) | BIT(IB_QPT_GSI))

const struct rvt_operation_params ibsim_rvt_requests[RVT_OPERATION_MAX] = {
	[IB_WR_SEND] = { sizeof(struct ib_send_wr), ANY_QP },
	[IB_WR_SEND_WITH_IMM] = { sizeof(struct ib_send_wr), ANY_QP },
	[IB_WR_SEND_WITH_INV] = { sizeof(struct ib_send_wr), BIT(IB_QPT_RC) },
	[IB_WR_RDMA_WRITE] = { sizeof(struct ib_rdma_wr), CONNECTED },
	[IB_WR_RDMA_WRITE_WITH_IMM] = { sizeof(struct ib_rdma_wr), CONNECTED },
	[IB_WR_RDMA_READ] = { sizeof(struct ib_rdma_wr), BIT(IB_QPT_RC), RVT_OPERATION_ATOMIC },
	[IB_WR_REG_MR] = { sizeof(struct ib_reg_wr), CONNECTED, RVT_OPERATION_LOCAL },
	[IB_WR_LOCAL_INV] = { sizeof(struct ib_send_wr), CONNECTED, RVT_OPERATION_LOCAL },
};

const enum ib_wc_opcode ibsim_rvt_completions[RVT_OPERATION_MAX] = {
	[IB_WR_SEND] = IB_WC_SEND,
	[IB_WR_SEND_WITH_IMM] = IB_WC_SEND,
	[IB_WR_SEND_WITH_INV] = IB_WC_SEND,
	[IB_WR_RDMA_WRITE] = IB_WC_RDMA_WRITE,
	[IB_WR_RDMA_WRITE_WITH_IMM] = IB_WC_RDMA_WRITE,
	[IB_WR_RDMA_READ] = IB_WC_RDMA_READ,
	[IB_WR_REG_MR] = IB_WC_REG_MR,
	[IB_WR_LOCAL_INV] = IB_WC_LOCAL_INV,
};

/* What became of one attempt at a request. Only an ACK or a NAK other than RNR has a status. */
struct attempt {
	enum ibsim_answer answer;
	enum ib_wc_status status;
	u8 rnr_timer;
};

/* The memory of the message under way, where each SGE can add two part pages. Under ibsim_lock. */
static struct kvec pieces[IBSIM_RVT_MAX_MESSAGE / PAGE_SIZE + 2 * U8_MAX];

/* Called in post_send, once rdmavt has checked the request's keys and its room in the queue. */
int ibsim_rvt_check_request(struct rvt_qp *qp, struct rvt_swqe *wqe, bool *call_send)
{
	struct ibsim_qp *end = ibsim_from_rvt(qp);
	int err;

	if (end->mad)
		err = ibsim_too_late_to_send(end) ? -EIO : 0;
	else
		err = ibsim_refuses_post(end->adapter, IBSIM_FAIL_POST_SEND);
	if (err)
		return err;
	if (end->transport == IBSIM_UD)
		return ibsim_check_datagram_size(end, wqe->length);
	return wqe->length > IBSIM_RVT_MAX_MESSAGE ? -EINVAL : 0;
}

/* Returns false if a memory region is in so many pieces that they do not fit. */
static bool find_pieces(struct rvt_swqe *wqe)
{
	struct kvec *piece = pieces;
	struct rvt_sge_state sges;
	u32 left = wqe->length;

	if (left)
		rvt_restart_sge(&sges, wqe, 0);
	for (; left && piece < pieces + ARRAY_SIZE(pieces); piece++) {
		*piece = (struct kvec) { sges.sge.vaddr, rvt_get_sge_length(&sges.sge, left) };
		rvt_update_sge(&sges, piece->iov_len, false);
		left -= piece->iov_len;
	}
	return !left;
}

static void set_operation(struct ibsim_packet *packet, const struct rvt_swqe *wqe)
{
	enum ib_wr_opcode opcode = wqe->wr.opcode;

	packet->has_immediate = opcode == IB_WR_SEND_WITH_IMM ||
				opcode == IB_WR_RDMA_WRITE_WITH_IMM;
	if (packet->has_immediate)
		packet->immediate = wqe->wr.ex.imm_data;
	if (opcode == IB_WR_SEND_WITH_INV) {
		packet->invalidates = true;
		packet->rkey = wqe->wr.ex.invalidate_rkey;
	} else if (ibsim_rvt_completions[opcode] != IB_WC_SEND) {
		packet->operation = opcode == IB_WR_RDMA_READ ? IBSIM_RDMA_READ : IBSIM_RDMA_WRITE;
		packet->remote_address = wqe->rdma_wr.remote_addr;
		packet->rkey = wqe->rdma_wr.rkey;
	}
}

static void emit_request(struct ibsim_qp *end, struct rvt_swqe *wqe, struct ibsim_packet *packet)
{
	struct ibsim_wqe target = {
		.remote_qpn = rvt_get_swqe_remote_qpn(wqe) & IBSIM_24_BITS,
		.remote_qkey = rvt_get_swqe_remote_qkey(wqe),
	};

	if (end->ib.qp_type == IB_QPT_GSI)
		packet->pkey = rvt_get_pkey(&end->adapter->rdi, end->port->number - 1,
					    rvt_get_swqe_pkey_index(wqe));
	ibsim_emit_datagram(end, &target, rvt_get_swqe_ah_attr(wqe), packet);
}

static void transmit_request(struct ibsim_qp *end, struct rvt_swqe *wqe, struct attempt *attempt)
{
	struct ibsim_packet packet = {
		.vec = pieces,
		.length = wqe->length,
		.source_qpn = end->ib.qp_num,
		.psn = wqe->psn,
		.last_psn = wqe->lpsn,
		.pkey = end->port->pkeys[end->attr.pkey_index],
		.solicited = wqe->wr.send_flags & IB_SEND_SOLICITED,
	};

	set_operation(&packet, wqe);
	if (end->transport == IBSIM_UD)
		emit_request(end, wqe, &packet);
	else
		attempt->answer = ibsim_transmit_connected(end, &packet, &attempt->rnr_timer);
	if (attempt->answer == IBSIM_NAK_INVALID)
		attempt->status = IB_WC_REM_INV_REQ_ERR;
	if (attempt->answer == IBSIM_NAK_ACCESS)
		attempt->status = IB_WC_REM_ACCESS_ERR;
}

/* rdmavt has done it in post_send, unless it is an invalidation that had to wait for its turn. */
static enum ib_wc_status finish_local(struct rvt_qp *qp, const struct rvt_swqe *wqe)
{
	int err;

	if (wqe->wr.send_flags & RVT_SEND_COMPLETION_ONLY)
		return IB_WC_SUCCESS;
	err = rvt_invalidate_rkey(qp, wqe->wr.ex.invalidate_rkey);
	atomic_dec(&qp->local_ops_pending);
	return err ? IB_WC_LOC_PROT_ERR : IB_WC_SUCCESS;
}

static struct attempt try_request(struct ibsim_qp *end, struct rvt_swqe *wqe)
{
	struct attempt attempt = { IBSIM_ACK, IB_WC_SUCCESS };
	struct rvt_qp *qp = ibsim_to_rvt(end);

	if (ibsim_rvt_requests[wqe->wr.opcode].flags & RVT_OPERATION_LOCAL)
		attempt.status = finish_local(qp, wqe);
	else if (end->ack_overdue && !qp->s_retry--)
		attempt.status = IB_WC_RETRY_EXC_ERR;
	else if (!end->mad && ibsim_fault(end->adapter, IBSIM_SEND_ERROR + end->transport))
		attempt.status = IB_WC_LOC_QP_OP_ERR;
	else if (!find_pieces(wqe))
		attempt.status = IB_WC_LOC_LEN_ERR;
	else
		transmit_request(end, wqe, &attempt);
	return attempt;
}

/*
 * As hfi1 and qib do, a requester that fails raises no IB_EVENT_QP_LAST_WQE_REACHED, and only RC
 * stops at an error.
 */
static void complete_request(struct ibsim_qp *end, struct rvt_swqe *wqe, enum ib_wc_status status)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);

	end->retries = 0;
	qp->s_retry = qp->s_retry_cnt;
	qp->s_rnr_retry = qp->s_rnr_retry_cnt;
	rvt_send_complete(qp, wqe, status);
	end->adapter->count.of[IBSIM_SEND_ERRORS] += !!status;
	if (status && end->transport == IBSIM_RC)
		rvt_error_qp(qp, IB_WC_WR_FLUSH_ERR);
}

static void conclude(struct ibsim_qp *end, struct rvt_swqe *wqe, const struct attempt *attempt)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);

	lockdep_assert_held(&qp->s_lock);
	end->ack_overdue = attempt->answer == IBSIM_SILENCE;
	if (attempt->answer != IBSIM_SILENCE && attempt->answer != IBSIM_NAK_RNR) {
		complete_request(end, wqe, attempt->status);
		return;
	}
	/* The consumer may have stopped the QP meanwhile. */
	if (!ibsim_rvt_may(qp, RVT_PROCESS_SEND_OK))
		return;
	/* This only marks the next attempt as a retransmission. The counts are rdmavt's. */
	end->retries = 1;
	if (end->ack_overdue) {
		rvt_add_retry_timer(qp);
	} else if (qp->s_rnr_retry) {
		qp->s_rnr_retry -= qp->s_rnr_retry_cnt != IBSIM_RNR_FOR_EVER;
		rvt_add_rnr_timer(qp, attempt->rnr_timer << IB_AETH_CREDIT_SHIFT);
	} else {
		complete_request(end, wqe, IB_WC_RNR_RETRY_EXC_ERR);
	}
}

/* A completion can overflow its CQ and so fail the QP, which takes both locks. */
static void lock_queues(struct rvt_qp *qp)
	__acquires(&qp->r_lock) __acquires(&qp->s_lock)
{
	spin_lock(&qp->r_lock);
	spin_lock(&qp->s_lock);
}

static void unlock_queues(struct rvt_qp *qp)
	__releases(&qp->s_lock) __releases(&qp->r_lock)
{
	spin_unlock(&qp->s_lock);
	spin_unlock(&qp->r_lock);
}

static struct rvt_swqe *oldest_request(struct rvt_qp *qp)
{
	/* Pairs with the barrier before rdmavt moves the head. */
	bool empty = qp->s_last == smp_load_acquire(&qp->s_head);

	return empty ? NULL : rvt_get_swqe_ptr(qp, qp->s_last);
}

/* The request to carry out now, if any. It stays in the queue as long as ibsim_lock is held. */
static struct rvt_swqe *next_request(struct rvt_qp *qp)
{
	struct rvt_swqe *wqe;

	lock_queues(qp);
	while ((wqe = oldest_request(qp)) && ibsim_rvt_may(qp, RVT_FLUSH_SEND))
		rvt_send_complete(qp, wqe, IB_WC_WR_FLUSH_ERR);
	if (!ibsim_rvt_may(qp, RVT_PROCESS_NEXT_SEND_OK) ||
	    (qp->s_flags & (RVT_S_TIMER | RVT_S_WAIT_RNR)))
		wqe = NULL;
	unlock_queues(qp);
	return wqe;
}

static bool must_wait(struct ibsim_qp *end, struct rvt_swqe *wqe)
{
	const struct rdma_ah_attr *path;

	if (ibsim_stalls(end))
		return true;
	if (!ibsim_timed || (ibsim_rvt_requests[wqe->wr.opcode].flags & RVT_OPERATION_LOCAL))
		return false;
	path = end->transport == IBSIM_UD ? rvt_get_swqe_ah_attr(wqe) : &end->attr.ah_attr;
	return !ibsim_link_has_sent(end, wqe->length, path);
}

u32 ibsim_rvt_serve(struct ibsim_qp *end)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);
	struct rvt_swqe *wqe = next_request(qp);
	struct attempt attempt;
	u32 length;

	if (!wqe || (!end->mad && must_wait(end, wqe)))
		return 0;
	length = wqe->length;
	/* Without the QP's locks, because the responder can be the same QP. */
	attempt = try_request(end, wqe);
	lock_queues(qp);
	conclude(end, wqe, &attempt);
	unlock_queues(qp);
	if (ibsim_rvt_pending(end))
		ibsim_schedule(end);
	return length;
}
