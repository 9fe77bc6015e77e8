// SPDX-License-Identifier: GPL-2.0
/*
 * Messages and answers that have left one port and not yet reached the other, and holding them.
 *
 * A datagram or a UC message carries a copy of its payload, because its send has completed. An RC
 * message points to its sender's memory, and gets a copy only if its QP stops before it arrives.
 */
#include "ibsim.h"

/* What the switch buffers for a port that is held. Beyond that, senders wait. */
#define HOLD_BYTES	SZ_256K

/* Each flight is on one of these. The held ones are in the order in which they were due. */
static LIST_HEAD(flying);
static LIST_HEAD(held_flights);
static LIST_HEAD(held_qps);

bool ibsim_nothing_in_flight(void)
{
	return list_empty(&flying) && list_empty(&held_flights) && list_empty(&held_qps);
}

u64 ibsim_latency_ns(const struct ibsim_port *from, const struct ibsim_port *to)
{
	if (from == to)
		return 0;
	return ibsim_timing_ns(from->adapter, IBSIM_LATENCY) +
	       ibsim_timing_ns(to->adapter, IBSIM_LATENCY);
}

static void free_flight(struct ibsim_flight *flight)
{
	ibsim_timer_stop(&flight->timer);
	list_del(&flight->node);
	list_del(&flight->qp_node);
	while (flight->pieces)
		kfree(flight->copy[--flight->pieces].iov_base);
	if (flight->copy != &flight->only_piece)
		kfree(flight->copy);
	kfree(flight);
}

static void lose_for_memory(struct ibsim_flight *flight)
{
	flight->from->adapter->count.of[IBSIM_DROP_NO_MEMORY]++;
	free_flight(flight);
}

/* The copy is in pieces of a page, because larger atomic allocations fail on a busy host. */
static bool copy_payload(struct ibsim_flight *flight)
{
	struct ibsim_cursor from = { flight->packet.vec };
	u32 left = flight->packet.length;

	flight->copy = &flight->only_piece;
	if (left > PAGE_SIZE)
		flight->copy = kmalloc_array(DIV_ROUND_UP(left, PAGE_SIZE), sizeof(*flight->copy),
					     GFP_ATOMIC | __GFP_NOWARN);
	if (!flight->copy)
		return false;
	while (left) {
		struct kvec *piece = &flight->copy[flight->pieces];

		piece->iov_len = min_t(u32, left, PAGE_SIZE);
		piece->iov_base = kmalloc(piece->iov_len, GFP_ATOMIC | __GFP_NOWARN);
		if (!piece->iov_base)
			return false;
		flight->pieces++;
		ibsim_read(piece->iov_base, &from, piece->iov_len);
		left -= piece->iov_len;
	}
	flight->packet.vec = flight->copy;
	return true;
}

static void ibsim_flight_due(struct ibsim_timer *timer)
{
	struct ibsim_flight *flight = container_of(timer, struct ibsim_flight, timer);

	if (flight->from->adapter->held || flight->to->adapter->held) {
		list_move_tail(&flight->node, &held_flights);
		return;
	}
	/* The arrival can stop the flight's own QP, which must then not find the flight. */
	list_del_init(&flight->qp_node);
	if (ibsim_link_carries_data(flight->to))
		flight->arrive(flight);
	else
		flight->from->adapter->count.of[IBSIM_DROP_NO_ROUTE]++;
	free_flight(flight);
}

/* Makes a flight that calls @arrive at @due. Without memory it is lost, and NULL is returned. */
struct ibsim_flight *ibsim_launch(struct ibsim_port *from, struct ibsim_port *to, ktime_t due,
				  void (*arrive)(struct ibsim_flight *flight))
{
	struct ibsim_flight *flight = kzalloc(sizeof(*flight), GFP_ATOMIC | __GFP_NOWARN);

	lockdep_assert_held(&ibsim_lock);
	if (!flight) {
		from->adapter->count.of[IBSIM_DROP_NO_MEMORY]++;
		return NULL;
	}
	flight->from = from;
	flight->to = to;
	flight->arrive = arrive;
	list_add_tail(&flight->node, &flying);
	INIT_LIST_HEAD(&flight->qp_node);
	ibsim_timer_init(&flight->timer, ibsim_flight_due);
	ibsim_timer_at(&flight->timer, due, 0);
	return flight;
}

/* The same for the message that has just left @from. Its payload is still the sender's. */
struct ibsim_flight *ibsim_launch_message(struct ibsim_port *from, struct ibsim_port *to,
					  const struct ibsim_packet *packet,
					  void (*arrive)(struct ibsim_flight *flight))
{
	struct ibsim_route *route = ibsim_route_to(to, packet->dlid);
	struct ibsim_order *order = route ? &route->order : &to->order;
	/* A port's messages to itself need no lane, so theirs can be VL 15. */
	u8 vl = ibsim_inbound_vl(from, to, packet->sl) % IBSIM_VLS;
	ktime_t *due = &order->last_due[from->switch_port][vl];
	struct ibsim_flight *flight;

	/* Messages on one route and lane stay in order, even if the latency was just lowered. */
	*due = max_t(ktime_t, *due, from->through_at + ibsim_latency_ns(from, to));
	flight = ibsim_launch(from, to, *due, arrive);
	if (!flight)
		return NULL;
	flight->packet = *packet;
	if (from->adapter->held)
		from->adapter->held_bytes += packet->length;
	if (to->adapter->held)
		to->adapter->held_bytes += packet->length;
	return flight;
}

/* The same with a copy of the payload. */
void ibsim_launch_copy(struct ibsim_port *from, struct ibsim_port *to,
		       const struct ibsim_packet *packet,
		       void (*arrive)(struct ibsim_flight *flight))
{
	struct ibsim_flight *flight = ibsim_launch_message(from, to, packet, arrive);

	if (flight && !copy_payload(flight))
		lose_for_memory(flight);
}

/* Whether an RC message's request has completed, so that its memory is the consumer's again. */
bool ibsim_payload_is_gone(const struct ibsim_flight *flight)
{
	return flight->qp && ((long)(flight->request - flight->qp->sq.done) < 0 ||
			      flight->qp->adapter->fatal);
}

/* The QP is stopping. As on a real wire its messages still arrive, but it hears no answers. */
void ibsim_disown_flights(struct ibsim_qp *qp)
{
	struct ibsim_flight *flight, *next;

	list_for_each_entry_safe(flight, next, &qp->flights, qp_node) {
		if (flight->is_answer || ibsim_payload_is_gone(flight)) {
			free_flight(flight);
		} else if (copy_payload(flight)) {
			list_del_init(&flight->qp_node);
			flight->qp = NULL;
		} else {
			lose_for_memory(flight);
		}
	}
}

static void lose_flights_on(struct list_head *list, const struct ibsim_adapter *adapter)
{
	struct ibsim_flight *flight, *next;

	list_for_each_entry_safe(flight, next, list, node)
		if (flight->from->adapter == adapter || flight->to->adapter == adapter)
			free_flight(flight);
}

/* The adapter is being unplugged, and all that is on its way to or from it is lost. */
void ibsim_lose_flights(const struct ibsim_adapter *adapter)
{
	lose_flights_on(&flying, adapter);
	lose_flights_on(&held_flights, adapter);
}

static bool hold_has_room(const struct ibsim_qp *qp, const struct ibsim_adapter *adapter)
{
	/* A connection on rdmavt delivers without a flight, so the switch cannot buffer for it. */
	bool can_buffer = qp->transport == IBSIM_UD ||
			  qp->adapter->flavour.verbs != IBSIM_ON_RDMAVT;

	return !adapter->held || (can_buffer && adapter->held_bytes < HOLD_BYTES);
}

/* Sets the QP aside until a hold ends, if the switch can take no more for its port or for @to. */
bool ibsim_wait_for_hold(struct ibsim_qp *qp, const struct ibsim_port *to)
{
	qp->transfer.held = !hold_has_room(qp, qp->adapter) ||
			    (to && !hold_has_room(qp, to->adapter));
	if (qp->transfer.held)
		list_add_tail(&qp->ready, &held_qps);
	return qp->transfer.held;
}

/* Whatever another adapter's hold still concerns is set aside again. */
void ibsim_end_hold(struct ibsim_timer *timer)
{
	struct ibsim_adapter *adapter = container_of(timer, struct ibsim_adapter, hold);
	struct ibsim_flight *flight, *next_flight;
	struct ibsim_qp *qp, *next_qp;

	adapter->held = false;
	adapter->held_bytes = 0;
	list_for_each_entry_safe(flight, next_flight, &held_flights, node) {
		list_move_tail(&flight->node, &flying);
		/* Its first due time puts it ahead of every message that was sent after it. */
		ibsim_timer_at(&flight->timer, flight->timer.node.expires, 0);
	}
	list_for_each_entry_safe(qp, next_qp, &held_qps, ready) {
		list_del_init(&qp->ready);
		ibsim_schedule(qp);
	}
	ibsim_timing_changed(adapter);
}
