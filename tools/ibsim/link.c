// SPDX-License-Identifier: GPL-2.0
/*
 * The rate of links: whose turn it is to send, and when a message has left.
 *
 * A message crosses two lanes in pieces: the outbound lane of its own port, where QPs take turns,
 * and the inbound lane of its destination, where the sending ports take turns. A piece asks for the
 * inbound lane as soon as it starts on the outbound one. Its QP goes on once the piece has left the
 * first lane and has started on the second. The switch thus buffers one piece for each QP, and a QP
 * that waits for a full destination leaves its own port to the other QPs.
 *
 * Only the timing is modelled here. No byte moves until the whole message has left.
 */
#include "ibsim.h"

#define TURN_BYTES	SZ_8K
/* Nobody can see the middle of a message, so the engine may leave several pieces to one run. */
#define MAX_SLACK_NS	(25 * NSEC_PER_USEC)

/* The QPs whose piece is on a lane. While a QP is on this list, its doorbell wakes nobody. */
static LIST_HEAD(moving_qps);
static unsigned int transfers;

bool ibsim_links_are_idle(void)
{
	return !transfers;
}

static u32 rate_of(const struct ibsim_port *port)
{
	return port ? port->adapter->timing[IBSIM_RATE] : 0;
}

static u64 wire_ns(const struct ibsim_port *port, u32 bytes)
{
	return rate_of(port) ? div_u64(bytes * 8000ULL, rate_of(port)) : 0;
}

/* The port that sets a message's pace, if there is one. A group's is its slowest member. */
static struct ibsim_port *pacing_port(struct ibsim_port *from, u16 dlid)
{
	struct ibsim_port *member, *slowest = NULL;
	unsigned int number;

	if (dlid < be16_to_cpu(IB_MULTICAST_LID_BASE))
		return ibsim_route(from, dlid);
	for (number = 1; number <= IBSIM_SWITCH_PORTS; number++) {
		member = ibsim_group_member(number, dlid);
		if (!member || member == from)
			continue;
		if (member->adapter->held)
			return member;
		if (rate_of(member) && (!slowest || rate_of(member) < rate_of(slowest)))
			slowest = member;
	}
	return slowest;
}

/* A lane picks its next piece in its timer, after all who are ready at that moment have queued. */
static void call_lane(struct ibsim_lane *lane)
{
	if (!timerqueue_node_queued(&lane->timer.node))
		ibsim_timer_at(&lane->timer, ibsim_now(), 0);
}

static bool turn_goes_on(const struct ibsim_lane *lane, const void *user, u32 piece)
{
	return lane->user == user && lane->used + piece <= TURN_BYTES;
}

/* Returns when the transfer's piece will have crossed the lane, which belongs to @port. */
static ktime_t occupy_lane(struct ibsim_lane *lane, const struct ibsim_port *port, const void *user,
			   const struct ibsim_transfer *transfer)
{
	ktime_t end = ibsim_now() + wire_ns(port, transfer->piece);

	if (!turn_goes_on(lane, user, transfer->piece))
		lane->used = 0;
	lane->user = user;
	lane->used += transfer->piece;
	ibsim_timer_at(&lane->timer, end, transfer->left ? MAX_SLACK_NS : 0);
	return end;
}

static void go_on_if_through(struct ibsim_qp *qp)
{
	if (qp->port->outbound.sending == qp || !list_empty(&qp->transfer.inbound))
		return;
	list_del_init(&qp->ready);
	ibsim_schedule(qp);
}

static void ibsim_run_outbound(struct ibsim_timer *timer)
{
	struct ibsim_port *port = container_of(timer, struct ibsim_port, outbound.timer);
	struct ibsim_lane *lane = &port->outbound;
	struct ibsim_qp *qp = lane->sending;
	struct ibsim_port *to;

	if (qp) {
		lane->sending = NULL;
		go_on_if_through(qp);
		call_lane(lane);
		return;
	}
	qp = list_first_entry_or_null(&lane->waiting, struct ibsim_qp, ready);
	if (!qp)
		return;
	list_move(&qp->ready, &moving_qps);
	lane->sending = qp;
	occupy_lane(lane, port, qp, &qp->transfer);
	to = pacing_port(port, qp->transfer.dlid);
	if (rate_of(to)) {
		list_add_tail(&qp->transfer.inbound, &to->inbound.waiting);
		call_lane(&to->inbound);
	}
}

/* As in a switch, each sending port gets the same share, however many of its QPs are waiting. */
static struct ibsim_qp *next_inbound(struct ibsim_lane *lane)
{
	struct ibsim_qp *qp, *next = NULL;
	u8 distance, nearest = U8_MAX;

	list_for_each_entry(qp, &lane->waiting, transfer.inbound) {
		if (turn_goes_on(lane, qp->port, qp->transfer.piece))
			return qp;
		distance = qp->port->switch_port - lane->last_port - 1;
		if (!next || distance < nearest) {
			next = qp;
			nearest = distance;
		}
	}
	return next;
}

static void ibsim_run_inbound(struct ibsim_timer *timer)
{
	struct ibsim_port *port = container_of(timer, struct ibsim_port, inbound.timer);
	struct ibsim_lane *lane = &port->inbound;
	struct ibsim_qp *qp = next_inbound(lane);

	if (!qp)
		return;
	list_del_init(&qp->transfer.inbound);
	lane->last_port = qp->port->switch_port;
	qp->transfer.through_at = occupy_lane(lane, port, qp->port, &qp->transfer);
	go_on_if_through(qp);
}

static void end_transfer(struct ibsim_transfer *transfer)
{
	transfers -= transfer->begun;
	transfer->begun = false;
}

/*
 * Returns true once the QP's next message, of @length bytes, has left its port. Until then the QP
 * is set aside, and is served again whenever it has to ask for its next piece.
 */
bool ibsim_link_has_sent(struct ibsim_qp *qp, u32 length, u16 dlid)
{
	struct ibsim_transfer *transfer = &qp->transfer;
	struct ibsim_lane *lane = &qp->port->outbound;
	struct ibsim_port *to;

	lockdep_assert_held(&ibsim_lock);
	if (!transfer->begun) {
		to = pacing_port(qp->port, dlid);
		if (ibsim_wait_for_hold(qp, to))
			return false;
		transfer->begun = true;
		transfer->left = rate_of(qp->port) || rate_of(to) ? length : 0;
		transfer->dlid = dlid;
		transfer->through_at = 0;
		transfers++;
	}
	if (!transfer->left) {
		qp->port->through_at = max(transfer->through_at, ibsim_now());
		end_transfer(transfer);
		return true;
	}
	transfer->piece = min_t(u32, transfer->left, TURN_BYTES);
	transfer->left -= transfer->piece;
	if (turn_goes_on(lane, qp, transfer->piece))
		list_add(&qp->ready, &lane->waiting);
	else
		list_add_tail(&qp->ready, &lane->waiting);
	call_lane(lane);
	return false;
}

/* Takes the QP off every list of the engine's. A message that had begun to leave starts anew. */
void ibsim_link_abandon(struct ibsim_qp *qp)
{
	list_del_init(&qp->ready);
	list_del_init(&qp->transfer.inbound);
	if (qp->port->outbound.sending == qp)
		qp->port->outbound.sending = NULL;
	end_transfer(&qp->transfer);
}

void ibsim_link_init(struct ibsim_port *port)
{
	INIT_LIST_HEAD(&port->outbound.waiting);
	INIT_LIST_HEAD(&port->inbound.waiting);
	ibsim_timer_init(&port->outbound.timer, ibsim_run_outbound);
	ibsim_timer_init(&port->inbound.timer, ibsim_run_inbound);
}

/* The port is off the switch. Other adapters' QPs that wait for it go on, and find no route. */
void ibsim_link_exit(struct ibsim_port *port)
{
	struct ibsim_qp *qp;

	while ((qp = next_inbound(&port->inbound))) {
		list_del_init(&qp->transfer.inbound);
		go_on_if_through(qp);
	}
	ibsim_timer_stop(&port->outbound.timer);
	ibsim_timer_stop(&port->inbound.timer);
}
