// SPDX-License-Identifier: GPL-2.0
/*
 * Connections of the simulator's own verbs on a fabric that takes time.
 *
 * An RC QP sends all that is posted without waiting for answers. The requests from sq.done up to
 * next_send are on their way, and attr.sq_psn is the PSN of the first. An answer acknowledges all
 * earlier requests too. After a NAK or an ACK timeout, the QP goes back to its oldest request.
 */
#include "ibsim.h"

static bool waits_for_receiver(struct ibsim_qp *qp)
{
	return timerqueue_node_queued(&qp->retry.node) && !qp->ack_overdue;
}

/* Requests can also complete on the untimed path, which does not move next_send. */
static unsigned long on_their_way(const struct ibsim_qp *qp)
{
	return max_t(long, qp->next_send - qp->sq.done, 0);
}

void ibsim_go_back(struct ibsim_qp *qp)
{
	qp->next_send = qp->sq.done;
	ibsim_link_abandon(qp);
}

/* Returns false if a completion has overrun its CQ, and so stopped the QP. */
static bool acknowledge(struct ibsim_qp *qp, u32 requests)
{
	/* The QP had gone back, and what it is sending again has arrived after all. */
	if (requests > on_their_way(qp))
		ibsim_go_back(qp);
	for (; requests && qp->attr.qp_state == IB_QPS_RTS; requests--)
		ibsim_send_succeeded(qp);
	return qp->attr.qp_state == IB_QPS_RTS;
}

static void ibsim_answer_arrives(struct ibsim_flight *flight)
{
	const struct ibsim_reply *reply = &flight->reply;
	struct ibsim_qp *qp = flight->qp;
	s32 earlier = sign_extend32(reply->psn - qp->attr.sq_psn, 23);

	if (qp->adapter->faults[IBSIM_DEAD] || earlier < 0 ||
	    earlier >= (long)(qp->never_sent - qp->sq.done))
		return;
	if (!acknowledge(qp, reply->answer == IBSIM_ACK ? earlier + 1 : earlier))
		return;
	qp->adapter->count.of[IBSIM_RNR_NAKS_RECEIVED] += reply->answer == IBSIM_NAK_RNR;
	if (waits_for_receiver(qp))
		return;

	ibsim_timer_stop(&qp->retry);
	if (reply->answer == IBSIM_ACK) {
		if (on_their_way(qp))
			ibsim_wait_for_ack(qp);
	} else if (reply->answer == IBSIM_NAK_RNR) {
		ibsim_go_back(qp);
		ibsim_wait_for_receiver(qp, reply->rnr_timer);
	} else if (reply->answer == IBSIM_NAK_SEQUENCE) {
		qp->ack_overdue = true;
		ibsim_retry(&qp->retry);
	} else {
		ibsim_give_up(qp, IB_WC_REM_INV_REQ_ERR);
	}
	ibsim_schedule(qp);
}

static void ibsim_message_arrives(struct ibsim_flight *flight)
{
	struct ibsim_adapter *far = flight->to->adapter;
	struct ibsim_qp *qp = flight->qp;
	struct ibsim_flight *answer;
	struct ibsim_reply reply;
	ktime_t due;

	if (ibsim_payload_is_gone(flight)) {
		far->count.of[qp->adapter->fatal ? IBSIM_DROP_FAULT : IBSIM_DUPLICATES]++;
		return;
	}
	reply = ibsim_arrive_connected(flight->from, flight->to, &flight->packet);
	if (!qp || qp->attr.qp_state != IB_QPS_RTS || reply.answer == IBSIM_SILENCE)
		return;
	due = ibsim_now() + ibsim_latency_ns(flight->to, flight->from);
	if (reply.answer == IBSIM_ACK)
		due += ibsim_timing_ns(far, IBSIM_ACK_DELAY);
	answer = ibsim_launch(flight->to, flight->from, due, ibsim_answer_arrives);
	if (!answer)
		return;
	answer->is_answer = true;
	answer->reply = reply;
	answer->qp = qp;
	list_add_tail(&answer->qp_node, &qp->flights);
}

/* Puts the request that ibsim_next_to_send() gave on the wire. */
void ibsim_send_in_window(struct ibsim_qp *qp, struct ibsim_packet *packet)
{
	unsigned long request = qp->sq.done + on_their_way(qp);
	bool again = (long)(request - qp->never_sent) < 0;
	struct ibsim_flight *flight;
	struct ibsim_port *to;

	packet->psn = (qp->attr.sq_psn + on_their_way(qp)) & IBSIM_24_BITS;
	packet->last_psn = packet->psn;
	to = ibsim_depart_connected(qp, packet, again);
	if (qp->transport == IBSIM_UC) {
		if (to)
			ibsim_launch_copy(qp->port, to, packet, ibsim_message_arrives);
		ibsim_send_succeeded(qp);
		return;
	}
	qp->next_send = request + 1;
	if (!again)
		qp->never_sent = request + 1;
	if (!timerqueue_node_queued(&qp->retry.node))
		ibsim_wait_for_ack(qp);
	flight = to ? ibsim_launch_message(qp->port, to, packet, ibsim_message_arrives) : NULL;
	if (!flight)
		return;
	flight->qp = qp;
	flight->request = request;
	list_add_tail(&flight->qp_node, &qp->flights);
}

/* The request that a QP of any transport may send now, if there is one. */
struct ibsim_wqe *ibsim_next_to_send(struct ibsim_qp *qp)
{
	unsigned long request = qp->sq.done + on_their_way(qp);

	if (request == qp->sq.posted || waits_for_receiver(qp))
		return NULL;
	/* Requests complete in order, so one that is to fail waits for those before it. */
	if (on_their_way(qp) && qp->adapter->faults[IBSIM_SEND_ERROR + qp->transport])
		return NULL;
	return ibsim_slot(&qp->sq, request);
}
