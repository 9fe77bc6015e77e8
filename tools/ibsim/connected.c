// SPDX-License-Identifier: GPL-2.0
/*
 * The RC and UC transports, between the two ends' queues. A message moves whole and its answer is
 * immediate, so only the oldest send of a QP is ever waiting for a timer.
 */
#include "ibsim.h"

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

static void count_attempt(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_counters *count = &qp->adapter->count;

	if (qp->retries || qp->rnr_retries) {
		count->of[IBSIM_RETRANSMITS]++;
		return;
	}
	if (packet->operation != IBSIM_SEND)
		return;
	ibsim_count_traffic(&count->tx[qp->transport], packet);
	count->of[IBSIM_PASSIVE_TX] += qp->passive;
	qp->sent++;
}

static bool feigns_no_buffer(struct ibsim_adapter *adapter)
{
	return (adapter->rnr_until && ktime_get() < adapter->rnr_until) ||
	       ibsim_fault(adapter, IBSIM_RNR);
}

static enum ibsim_answer respond(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	s32 ahead = sign_extend32(packet->psn - qp->attr.rq_psn, 23);
	bool reliable = qp->transport == IBSIM_RC;
	enum ibsim_answer answer = IBSIM_NAK_RNR;
	u64 *count = qp->adapter->count.of;

	if (qp->attr.qp_state == IB_QPS_RTR && !qp->established)
		ibsim_irq_raise(&qp->events, IB_EVENT_COMM_EST);
	qp->established = true;

	if (reliable && ahead) {
		count[ahead < 0 ? IBSIM_DUPLICATES : IBSIM_DROP_SEQUENCE]++;
		return ahead < 0 ? IBSIM_ACK : IBSIM_SILENCE;
	}
	if (packet->operation != IBSIM_SEND || !feigns_no_buffer(qp->adapter))
		answer = qp->adapter->verbs->receive(qp, packet, qp->attr.pkey_index);
	if (answer == IBSIM_NAK_RNR)
		count[reliable ? IBSIM_RNR_NAKS_SENT : IBSIM_DROP_NO_RECEIVE]++;
	if (answer == IBSIM_ACK)
		qp->attr.rq_psn = (packet->last_psn + 1) & IBSIM_24_BITS;
	return answer;
}

/* Returns what the sender hears. With IBSIM_NAK_RNR, @rnr_timer is how long it is to wait. */
enum ibsim_answer ibsim_transmit_connected(struct ibsim_qp *qp, struct ibsim_packet *packet,
					   u8 *rnr_timer)
{
	struct ibsim_qp *responder = find_responder(qp, packet);
	enum ibsim_answer answer = IBSIM_SILENCE;

	packet->sl = qp->attr.ah_attr.sl;
	ibsim_classify(packet);
	count_attempt(qp, packet);
	if (responder) {
		answer = respond(responder, packet);
		*rnr_timer = responder->attr.min_rnr_timer;
	}
	if (qp->transport == IBSIM_UC)
		return IBSIM_ACK;
	if (answer == IBSIM_ACK && ibsim_fault(responder->adapter, IBSIM_LOSE_ACK))
		return IBSIM_SILENCE;
	qp->adapter->count.of[IBSIM_RNR_NAKS_RECEIVED] += answer == IBSIM_NAK_RNR;
	return answer;
}
