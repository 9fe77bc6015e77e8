// SPDX-License-Identifier: GPL-2.0
/*
 * The RC and UC transports, between the two ends' queues. A message moves whole. Without timings
 * its answer is immediate; with them, window.c puts time between its departure and its arrival.
 */
#include "ibsim.h"

static bool connected_to(const struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	return qp->transport == packet->transport &&
	       qp->attr.qp_state >= IB_QPS_RTR && qp->attr.qp_state != IB_QPS_ERR &&
	       qp->attr.dest_qp_num == packet->source_qpn &&
	       rdma_ah_get_dlid(&qp->attr.ah_attr) == packet->slid;
}

static void *lose(struct ibsim_adapter *adapter, enum ibsim_counter reason)
{
	adapter->count.of[reason]++;
	return NULL;
}

static __always_inline struct ibsim_qp *find_responder(struct ibsim_port *to,
						       const struct ibsim_packet *packet)
{
	struct ibsim_adapter *far = to->adapter;
	int mtu = packet->path_mtu;
	struct ibsim_qp *responder;

	if (far->faults[IBSIM_DEAD] || (far->faults[IBSIM_NO_ACK] && packet->transport == IBSIM_RC))
		return lose(far, IBSIM_DROP_FAULT);
	responder = xa_load(&far->qps, packet->dest_qpn);
	if (!responder || responder->port != to || !connected_to(responder, packet))
		return lose(far, IBSIM_DROP_NO_QP);
	if (!ibsim_pkeys_match(to->pkeys[responder->attr.pkey_index], packet->pkey))
		return lose(far, IBSIM_DROP_PKEY);
	if (mtu != responder->attr.path_mtu &&
	    packet->length > opa_mtu_enum_to_int(min_t(int, mtu, responder->attr.path_mtu)))
		return lose(far, IBSIM_DROP_MTU);
	return responder;
}

static __always_inline struct ibsim_port *depart(struct ibsim_qp *qp, struct ibsim_packet *packet,
						 bool again)
{
	struct ibsim_counters *count = &qp->adapter->count;
	struct ibsim_port *to;

	ibsim_set_path(packet, qp->port, &qp->attr.ah_attr);
	packet->dest_qpn = qp->attr.dest_qp_num;
	packet->transport = qp->transport;
	packet->path_mtu = qp->attr.path_mtu;
	ibsim_classify(packet);
	if (again) {
		count->of[IBSIM_RETRANSMITS]++;
	} else if (packet->operation == IBSIM_SEND) {
		ibsim_count_traffic(&count->tx[qp->transport], packet);
		count->of[IBSIM_PASSIVE_TX] += qp->passive;
		qp->sent++;
	}
	if (qp->adapter->faults[IBSIM_DEAD] || ibsim_fault(qp->adapter, IBSIM_LOSE + qp->transport))
		return lose(qp->adapter, IBSIM_DROP_FAULT);
	to = ibsim_route(qp->port, packet->dlid);
	if (!to)
		return lose(qp->adapter, IBSIM_DROP_NO_ROUTE);
	return ibsim_lost_on_the_way(qp->port, to, packet->dlid, packet->sl) ? NULL : to;
}

/* An answer takes the path of the responder's QP, and must come from the LID that was called. */
static __always_inline bool answer_is_lost(struct ibsim_qp *responder, struct ibsim_port *requester,
					   const struct ibsim_packet *packet)
{
	const struct rdma_ah_attr *path = &responder->attr.ah_attr;
	struct ibsim_port *port = responder->port;

	/* connected_to() has seen that the path leads to the packet's source LID. */
	if (ibsim_lost_on_the_way(port, requester, packet->slid, ibsim_sl(path)))
		return true;
	if (likely(!ibsim_path_bits(port, rdma_ah_get_path_bits(path) ^ packet->dlid)))
		return false;
	lose(requester->adapter, IBSIM_DROP_NO_QP);
	return true;
}

static bool feigns_no_buffer(struct ibsim_adapter *adapter)
{
	return (adapter->rnr_until && ktime_get() < adapter->rnr_until) ||
	       ibsim_fault(adapter, IBSIM_RNR);
}

static __always_inline enum ibsim_answer respond(struct ibsim_qp *qp,
						 const struct ibsim_packet *packet)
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
	struct ibsim_port *to = depart(qp, packet, qp->retries || qp->rnr_retries);
	struct ibsim_qp *responder = to ? find_responder(to, packet) : NULL;
	enum ibsim_answer answer = IBSIM_SILENCE;

	if (responder) {
		answer = respond(responder, packet);
		*rnr_timer = responder->attr.min_rnr_timer;
	}
	if (qp->transport == IBSIM_UC)
		return IBSIM_ACK;
	if (answer == IBSIM_ACK && ibsim_fault(responder->adapter, IBSIM_LOSE_ACK))
		return IBSIM_SILENCE;
	if (answer != IBSIM_SILENCE && answer_is_lost(responder, qp->port, packet))
		return IBSIM_SILENCE;
	qp->adapter->count.of[IBSIM_RNR_NAKS_RECEIVED] += answer == IBSIM_NAK_RNR;
	return answer;
}

/* Returns the port that the message is bound for, or NULL if it is lost. */
struct ibsim_port *ibsim_depart_connected(struct ibsim_qp *qp, struct ibsim_packet *packet,
					  bool again)
{
	return depart(qp, packet, again);
}

struct ibsim_reply ibsim_arrive_connected(struct ibsim_port *from, struct ibsim_port *to,
					  const struct ibsim_packet *packet)
{
	struct ibsim_qp *responder = find_responder(to, packet);
	struct ibsim_reply reply = { IBSIM_SILENCE, packet->psn };
	u32 expected;

	if (!responder)
		return reply;
	expected = responder->attr.rq_psn & IBSIM_24_BITS;
	reply.answer = respond(responder, packet);
	reply.rnr_timer = responder->attr.min_rnr_timer;
	if (packet->transport == IBSIM_UC)
		return reply;
	if (packet->psn == expected) {
		responder->nak_sent = reply.answer != IBSIM_ACK;
	} else if (reply.answer == IBSIM_SILENCE && !responder->nak_sent) {
		/* This is the first message after a gap. */
		responder->nak_sent = true;
		reply.answer = IBSIM_NAK_SEQUENCE;
		reply.psn = expected;
	}
	if (reply.answer == IBSIM_ACK && ibsim_fault(to->adapter, IBSIM_LOSE_ACK))
		reply.answer = IBSIM_SILENCE;
	if (reply.answer != IBSIM_SILENCE && answer_is_lost(responder, from, packet))
		reply.answer = IBSIM_SILENCE;
	return reply;
}
