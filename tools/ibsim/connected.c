// SPDX-License-Identifier: GPL-2.0
/*
 * The RC and UC transports. A message moves whole and takes one PSN, and its answer is immediate,
 * so only the oldest send of a QP is ever waiting for a timer.
 */
#include "ibsim.h"

#define RNR_FOR_EVER	7
#define ACK_TICK_NS	4096ULL

enum answer { SILENCE, ACK, NAK_RNR, NAK_INVALID };

/* Codes 1, 2, 3, 4, 5... are 10, 20, 30, 40, 60... us, doubling every second step. 0 is 32. */
static u64 rnr_delay_ns(u8 code)
{
	u32 step = code ?: 32;

	if (step == 1)
		return 10 * NSEC_PER_USEC;
	return (step & 1 ? 30ULL : 20ULL) * NSEC_PER_USEC << (step / 2 - 1);
}

static bool connected_to(const struct ibsim_qp *qp, const struct ibsim_qp *sender)
{
	return qp->transport == sender->transport &&
	       qp->attr.qp_state >= IB_QPS_RTR && qp->attr.qp_state != IB_QPS_ERR &&
	       qp->attr.dest_qp_num == sender->ib.qp_num &&
	       qp->attr.ah_attr.ib.dlid == ibsim_port_lid(sender->port);
}

static struct ibsim_qp *lose(struct ibsim_adapter *adapter, enum ibsim_counter reason)
{
	adapter->count.of[reason]++;
	return NULL;
}

static struct ibsim_qp *find_responder(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_qp *responder;
	struct ibsim_adapter *far;
	struct ibsim_port *to;

	if (qp->adapter->faults[IBSIM_DEAD] || ibsim_fault(qp->adapter, IBSIM_LOSE + qp->transport))
		return lose(qp->adapter, IBSIM_DROP_FAULT);
	to = ibsim_route(qp->port, qp->attr.ah_attr.ib.dlid);
	if (!to)
		return lose(qp->adapter, IBSIM_DROP_NO_ROUTE);
	far = to->adapter;
	if (far->faults[IBSIM_DEAD] || (far->faults[IBSIM_NO_ACK] && qp->transport == IBSIM_RC))
		return lose(far, IBSIM_DROP_FAULT);
	responder = xa_load(&far->qps, qp->attr.dest_qp_num);
	if (!responder || responder->port != to || !connected_to(responder, qp))
		return lose(far, IBSIM_DROP_NO_QP);
	if (!ibsim_pkeys_match(to->pkeys[responder->attr.pkey_index], packet->pkey))
		return lose(far, IBSIM_DROP_PKEY);
	if (qp->attr.path_mtu != responder->attr.path_mtu &&
	    packet->length > ib_mtu_enum_to_int(min(qp->attr.path_mtu, responder->attr.path_mtu)))
		return lose(far, IBSIM_DROP_MTU);
	return responder;
}

static bool receiver_ready(struct ibsim_qp *qp)
{
	struct ibsim_adapter *adapter = qp->adapter;

	if (adapter->rnr_until && ktime_get() < adapter->rnr_until)
		return false;
	return !ibsim_fault(adapter, IBSIM_RNR) && ibsim_can_receive(qp);
}

static enum answer respond(struct ibsim_qp *qp, const struct ibsim_packet *packet, u32 psn)
{
	bool reliable = qp->transport == IBSIM_RC;
	s32 ahead = sign_extend32(psn - qp->attr.rq_psn, 23);
	u64 *count = qp->adapter->count.of;

	if (qp->attr.qp_state == IB_QPS_RTR && !qp->established)
		ibsim_irq_raise(&qp->events, IB_EVENT_COMM_EST);
	qp->established = true;

	if (reliable && ahead) {
		count[ahead < 0 ? IBSIM_DUPLICATES : IBSIM_DROP_SEQUENCE]++;
		return ahead < 0 ? ACK : SILENCE;
	}
	if (!receiver_ready(qp)) {
		count[reliable ? IBSIM_RNR_NAKS_SENT : IBSIM_DROP_NO_RECEIVE]++;
		return NAK_RNR;
	}
	if (qp->ib.srq && ibsim_fault(qp->adapter, IBSIM_STRAND)) {
		to_srq(qp->ib.srq)->queue.done++;
		count[IBSIM_POSTED_RECEIVES]--;
	} else if (!ibsim_receive(qp, packet, qp->attr.pkey_index)) {
		ibsim_qp_set_error(qp);
		return NAK_INVALID;
	}
	qp->attr.rq_psn = (psn + 1) & IBSIM_24_BITS;
	return ACK;
}

static void succeed(struct ibsim_qp *qp)
{
	qp->attr.sq_psn = (qp->attr.sq_psn + 1) & IBSIM_24_BITS;
	qp->retries = 0;
	qp->rnr_retries = 0;
	ibsim_complete_send(qp, IB_WC_SUCCESS);
}

static void wait_for_receiver(struct ibsim_qp *qp, u8 timer_code)
{
	qp->adapter->count.of[IBSIM_RNR_NAKS_RECEIVED]++;
	if (qp->attr.rnr_retry != RNR_FOR_EVER && qp->rnr_retries == qp->attr.rnr_retry) {
		ibsim_complete_send(qp, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	qp->rnr_retries = min(qp->rnr_retries + 1, RNR_FOR_EVER);
	qp->ack_overdue = false;
	ibsim_timer_start(&qp->retry, rnr_delay_ns(timer_code));
}

static void wait_for_ack(struct ibsim_qp *qp)
{
	qp->ack_overdue = true;
	/* A timeout of 0 means for ever; this is 200 days. */
	ibsim_timer_start(&qp->retry, ACK_TICK_NS << (qp->attr.timeout ?: 42));
}

void ibsim_retry(struct ibsim_timer *timer)
{
	struct ibsim_qp *qp = container_of(timer, struct ibsim_qp, retry);

	if (qp->ack_overdue && qp->retries++ == qp->attr.retry_cnt)
		ibsim_complete_send(qp, IB_WC_RETRY_EXC_ERR);
	else
		ibsim_schedule(qp);
}

static void count_attempt(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_counters *count = &qp->adapter->count;

	if (qp->retries || qp->rnr_retries) {
		count->of[IBSIM_RETRANSMITS]++;
		return;
	}
	ibsim_count_traffic(&count->tx[qp->transport], packet);
	count->of[IBSIM_PASSIVE_TX] += qp->passive;
	qp->sent++;
}

void ibsim_send_connected(struct ibsim_qp *qp, struct ibsim_wqe *wqe, struct ibsim_packet *packet)
{
	struct ibsim_qp *responder = find_responder(qp, packet);
	enum answer answer = SILENCE;

	packet->sl = qp->attr.ah_attr.sl;
	ibsim_classify(packet);
	count_attempt(qp, packet);
	if (responder)
		answer = respond(responder, packet, qp->attr.sq_psn);

	if (qp->transport == IBSIM_UC)
		succeed(qp);
	else if (answer == NAK_RNR)
		wait_for_receiver(qp, responder->attr.min_rnr_timer);
	else if (answer == NAK_INVALID)
		ibsim_complete_send(qp, IB_WC_REM_INV_REQ_ERR);
	else if (answer == SILENCE || ibsim_fault(responder->adapter, IBSIM_LOSE_ACK))
		wait_for_ack(qp);
	else
		succeed(qp);
}
