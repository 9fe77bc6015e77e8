// SPDX-License-Identifier: GPL-2.0
/* Carrying out the requests in the simulator's own send queues. A message takes one PSN. */
#include "ibsim.h"

#define ACK_TICK_NS	4096ULL

/* Codes 1, 2, 3, 4, 5... are 10, 20, 30, 40, 60... us, doubling every second step. 0 is 32. */
static u64 rnr_delay_ns(u8 code)
{
	u32 step = code ?: 32;

	if (step == 1)
		return 10 * NSEC_PER_USEC;
	return (step & 1 ? 30ULL : 20ULL) * NSEC_PER_USEC << (step / 2 - 1);
}

void ibsim_send_succeeded(struct ibsim_qp *qp)
{
	qp->attr.sq_psn = (qp->attr.sq_psn + 1) & IBSIM_24_BITS;
	qp->retries = 0;
	qp->rnr_retries = 0;
	ibsim_complete_send(qp, IB_WC_SUCCESS);
}

/* Fails an RC QP's oldest request. The QP lets go of its flights while their memory is there. */
void ibsim_give_up(struct ibsim_qp *qp, enum ib_wc_status status)
{
	ibsim_qp_halt(qp);
	ibsim_complete_send(qp, status);
}

void ibsim_wait_for_receiver(struct ibsim_qp *qp, u8 timer_code)
{
	if (qp->attr.rnr_retry != IBSIM_RNR_FOR_EVER && qp->rnr_retries == qp->attr.rnr_retry) {
		ibsim_give_up(qp, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	qp->rnr_retries = min(qp->rnr_retries + 1, IBSIM_RNR_FOR_EVER);
	qp->ack_overdue = false;
	ibsim_timer_start(&qp->retry, rnr_delay_ns(timer_code));
}

void ibsim_wait_for_ack(struct ibsim_qp *qp)
{
	qp->ack_overdue = true;
	/* A timeout of 0 means for ever; this is 200 days. */
	ibsim_timer_start(&qp->retry, ACK_TICK_NS << (qp->attr.timeout ?: 42));
}

void ibsim_retry(struct ibsim_timer *timer)
{
	struct ibsim_qp *qp = container_of(timer, struct ibsim_qp, retry);

	ibsim_go_back(qp);
	if (qp->ack_overdue && qp->retries++ == qp->attr.retry_cnt)
		ibsim_give_up(qp, IB_WC_RETRY_EXC_ERR);
	else
		ibsim_schedule(qp);
}

static void send_connected(struct ibsim_qp *qp, struct ibsim_packet *packet)
{
	enum ibsim_answer answer;
	u8 rnr_timer = 0;

	packet->psn = qp->attr.sq_psn;
	packet->last_psn = packet->psn;
	answer = ibsim_transmit_connected(qp, packet, &rnr_timer);
	if (answer == IBSIM_ACK)
		ibsim_send_succeeded(qp);
	else if (answer == IBSIM_NAK_RNR)
		ibsim_wait_for_receiver(qp, rnr_timer);
	else if (answer == IBSIM_SILENCE)
		ibsim_wait_for_ack(qp);
	else
		ibsim_complete_send(qp, IB_WC_REM_INV_REQ_ERR);
}

static void send_datagram(struct ibsim_qp *qp, struct ibsim_wqe *wqe, struct ibsim_packet *packet)
{
	u32 largest = wqe->mss ? wqe->header_len + min_t(u32, wqe->mss, wqe->length) : wqe->length;

	if (!wqe->ah) {
		ibsim_complete_send(qp, IB_WC_LOC_QP_OP_ERR);
	} else if (ibsim_check_datagram_size(qp, largest)) {
		ibsim_complete_send(qp, IB_WC_LOC_LEN_ERR);
	} else {
		ibsim_emit_datagram(qp, wqe, &wqe->ah->attr, packet);
		ibsim_complete_send(qp, IB_WC_SUCCESS);
	}
}

static void ibsim_execute(struct ibsim_qp *qp, struct ibsim_wqe *wqe)
{
	struct ibsim_packet packet = {
		.vec = wqe->vec,
		.length = wqe->length,
		.source_qpn = qp->ib.qp_num,
		.pkey = qp->port->pkeys[qp->mad ? wqe->pkey_index : qp->attr.pkey_index],
		.immediate = wqe->immediate,
		.has_immediate = wqe->opcode == IB_WR_SEND_WITH_IMM,
		.solicited = wqe->flags & IB_SEND_SOLICITED,
	};

	if (!qp->mad && ibsim_fault(qp->adapter, IBSIM_SEND_ERROR + qp->transport))
		ibsim_complete_send(qp, IB_WC_LOC_QP_OP_ERR);
	else if (qp->sq.bus_offset && !ibsim_dma_still_mapped(qp, &qp->sq, wqe))
		ibsim_complete_send(qp, IB_WC_LOC_PROT_ERR);
	else if (qp->transport == IBSIM_UD)
		send_datagram(qp, wqe, &packet);
	else if (unlikely(ibsim_timed))
		ibsim_send_in_window(qp, &packet);
	else
		send_connected(qp, &packet);
}

static u32 ibsim_serve_netdev(struct ibsim_qp *qp)
{
	u32 length = ibsim_netdev_next_length(qp->netdev);

	if (!length || ibsim_stalls(qp))
		return 0;
	if (unlikely(ibsim_timed) &&
	    !ibsim_link_has_sent(qp, length, ibsim_netdev_next_path(qp->netdev)))
		return 0;
	ibsim_netdev_execute(qp->netdev);
	if (ibsim_netdev_pending(qp->netdev))
		ibsim_schedule(qp);
	return length;
}

static u32 ibsim_serve_timed(struct ibsim_qp *qp)
{
	struct ibsim_wqe *wqe = ibsim_next_to_send(qp);
	const struct rdma_ah_attr *path;

	if (!wqe || ibsim_stalls(qp))
		return 0;
	path = wqe->ah ? &wqe->ah->attr : &qp->attr.ah_attr;
	if (!ibsim_link_has_sent(qp, wqe->length, path)) {
		/* An adapter cannot tell packets that are held from ones that are lost. */
		if (qp->transport == IBSIM_RC && qp->transfer.held &&
		    !timerqueue_node_queued(&qp->retry.node))
			ibsim_wait_for_ack(qp);
		return 0;
	}
	ibsim_execute(qp, wqe);
	ibsim_schedule(qp);
	return wqe->length;
}

u32 ibsim_serve(struct ibsim_qp *qp)
{
	struct ibsim_wqe *wqe = ibsim_next_wqe(&qp->sq);

	if (qp->adapter->fatal && !qp->mad)
		return 0;
	if (qp->hidden)
		return ibsim_serve_netdev(qp);
	if (qp->attr.qp_state == IB_QPS_ERR || qp->attr.qp_state == IB_QPS_SQE) {
		ibsim_flush(qp);
		return 0;
	}
	if (!wqe || qp->attr.qp_state != IB_QPS_RTS)
		return 0;
	if (unlikely(ibsim_timed) && !qp->mad)
		return ibsim_serve_timed(qp);
	if (timerqueue_node_queued(&qp->retry.node) || (!qp->mad && ibsim_stalls(qp)))
		return 0;
	ibsim_execute(qp, wqe);
	if (qp->sq.done != qp->sq.posted)
		ibsim_schedule(qp);
	return wqe->length;
}
