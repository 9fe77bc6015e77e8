// SPDX-License-Identifier: GPL-2.0
/*
 * The rate of links: whose turn it is to send, and when a message has left.
 *
 * A message crosses links in pieces: the outbound link of its own port, where QPs take turns, and
 * then a slowed route, if there is one, and the inbound link of its destination, where the sending
 * ports take turns. Each virtual lane of a link has its own turns, and lanes.c chooses among them.
 * A piece asks for the next link as soon as it starts on one. Its QP goes on once the piece has
 * left the first link and has started on the last. The switch thus buffers one piece for each QP,
 * and a QP that waits for a full destination leaves its own port to the other QPs.
 *
 * Only the timing is modelled here. No byte moves until the whole message has left.
 */
#include "ibsim.h"

#define TURN_BYTES	SZ_8K
/* Nobody can see the middle of a message, so the engine may leave several pieces to one run. */
#define MAX_SLACK_NS	(25 * NSEC_PER_USEC)

/* The QPs whose piece is on a link. While a QP is on this list, its doorbell wakes nobody. */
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

static u64 wire_ns(const struct ibsim_link *link, u32 bytes)
{
	return *link->rate ? div_u64(bytes * 8000ULL, *link->rate) : 0;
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

/* The first link with a rate that a message meets between its own port and @to, if any. */
static struct ibsim_link *link_toward(struct ibsim_port *from, struct ibsim_port *to, u16 dlid)
{
	struct ibsim_route *route = to && to != from ? ibsim_route_to(to, dlid) : NULL;

	if (ibsim_is_cut(route, from))
		return NULL;
	if (route && route->rate)
		return &route->link;
	return rate_of(to) ? &to->inbound : NULL;
}

/* A link picks its next piece in its timer, after all who are ready at that moment have queued. */
static void call_link(struct ibsim_link *link)
{
	if (!timerqueue_node_queued(&link->timer.node))
		ibsim_timer_at(&link->timer, ibsim_now(), 0);
}

/* A piece has queued on @vl. One of high priority must not wait for the engine's slack too. */
static void call_link_for(struct ibsim_link *link, u8 vl)
{
	if (link->tables->high_lanes & BIT(vl))
		link->timer.slack_ns = 0;
	call_link(link);
}

static bool turn_goes_on(const struct ibsim_lane *lane, const void *user, u32 piece)
{
	return lane->user == user && lane->used + piece <= TURN_BYTES;
}

/* Returns when the transfer's piece will have crossed the link. */
static ktime_t occupy_link(struct ibsim_link *link, struct ibsim_lane *lane, const void *user,
			   const struct ibsim_transfer *transfer)
{
	ktime_t end = ibsim_now() + wire_ns(link, transfer->piece);

	if (!turn_goes_on(lane, user, transfer->piece))
		lane->used = 0;
	lane->user = user;
	lane->used += transfer->piece;
	if (link->tables->written)
		ibsim_charge_lane(link, lane, transfer->piece);
	ibsim_timer_at(&link->timer, end, transfer->left ? MAX_SLACK_NS : 0);
	return end;
}

static void go_on_if_through(struct ibsim_qp *qp)
{
	if (qp->port->outbound.sending == qp || !list_empty(&qp->transfer.inbound))
		return;
	list_del_init(&qp->ready);
	ibsim_schedule(qp);
}

/* A piece that the switch has no lane for is dropped there, and so waits for nothing. */
static void queue_inbound(struct ibsim_qp *qp, struct ibsim_link *link)
{
	u8 vl = ibsim_inbound_vl(qp->port, link->port, qp->transfer.sl);

	if (vl >= IBSIM_VLS)
		return;
	list_add_tail(&qp->transfer.inbound, &link->lanes[vl].waiting);
	call_link_for(link, vl);
}

static void ibsim_run_outbound(struct ibsim_timer *timer)
{
	struct ibsim_link *next, *link = container_of(timer, struct ibsim_link, timer);
	struct ibsim_qp *qp = link->sending;
	struct ibsim_lane *lane;

	if (qp) {
		link->sending = NULL;
		go_on_if_through(qp);
		call_link(link);
		return;
	}
	lane = ibsim_arbitrate(link);
	qp = list_first_entry_or_null(&lane->waiting, struct ibsim_qp, ready);
	if (!qp)
		return;
	list_move(&qp->ready, &moving_qps);
	link->sending = qp;
	occupy_link(link, lane, qp, &qp->transfer);
	next = link_toward(qp->port, pacing_port(qp->port, qp->transfer.dlid), qp->transfer.dlid);
	if (next)
		queue_inbound(qp, next);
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

/* This serves a port's inbound link, and the slowed routes that lead to it. */
static void ibsim_run_inbound(struct ibsim_timer *timer)
{
	struct ibsim_link *link = container_of(timer, struct ibsim_link, timer);
	struct ibsim_lane *lane = ibsim_arbitrate(link);
	struct ibsim_qp *qp = next_inbound(lane);
	ktime_t end;

	if (!qp)
		return;
	list_del_init(&qp->transfer.inbound);
	lane->last_port = qp->port->switch_port;
	end = occupy_link(link, lane, qp->port, &qp->transfer);
	qp->transfer.through_at = max(qp->transfer.through_at, end);
	if (link != &link->port->inbound && rate_of(link->port))
		queue_inbound(qp, &link->port->inbound);
	go_on_if_through(qp);
}

static void end_transfer(struct ibsim_transfer *transfer)
{
	transfers -= transfer->begun;
	transfer->begun = false;
}

/* Lanes are arbitrated for each packet. With a single lane, a piece can be a whole turn. */
static u32 largest_piece(const struct ibsim_port *from, const struct ibsim_port *to)
{
	if (!from->tables.written && !(to && to->inbound.tables->written))
		return TURN_BYTES;
	return min3(ibsim_port_bytes(from), ibsim_port_bytes(to ?: from), (u32)TURN_BYTES);
}

/*
 * Returns true once the QP's next message, of @length bytes, has left its port. Until then the QP
 * is set aside, and is served again whenever it has to ask for its next piece.
 */
bool ibsim_link_has_sent(struct ibsim_qp *qp, u32 length, const struct rdma_ah_attr *path)
{
	struct ibsim_transfer *transfer = &qp->transfer;
	struct ibsim_link *link = &qp->port->outbound;
	struct ibsim_lane *lane;
	struct ibsim_port *to;
	u8 vl;

	lockdep_assert_held(&ibsim_lock);
	if (!transfer->begun) {
		transfer->dlid = rdma_ah_get_dlid(path);
		to = pacing_port(qp->port, transfer->dlid);
		if (ibsim_wait_for_hold(qp, to))
			return false;
		transfer->begun = true;
		transfer->left = 0;
		if (*link->rate || link_toward(qp->port, to, transfer->dlid))
			transfer->left = length;
		transfer->largest_piece = largest_piece(qp->port, to);
		transfer->sl = ibsim_sl(path);
		transfer->through_at = 0;
		transfers++;
	}
	vl = ibsim_outbound_vl(qp->port, transfer->sl);
	/* A message without a lane takes no time, and is dropped as it leaves. */
	if (!transfer->left || vl >= IBSIM_VLS) {
		qp->port->through_at = max(transfer->through_at, ibsim_now());
		end_transfer(transfer);
		return true;
	}
	transfer->piece = min(transfer->left, transfer->largest_piece);
	transfer->left -= transfer->piece;
	lane = &link->lanes[vl];
	if (turn_goes_on(lane, qp, transfer->piece))
		list_add(&qp->ready, &lane->waiting);
	else
		list_add_tail(&qp->ready, &lane->waiting);
	call_link_for(link, vl);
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

static void init_link(struct ibsim_link *link, struct ibsim_port *port, const u32 *rate,
		      void (*run)(struct ibsim_timer *timer))
{
	u32 vl;

	link->port = port;
	link->rate = rate;
	for (vl = 0; vl < IBSIM_VLS; vl++)
		INIT_LIST_HEAD(&link->lanes[vl].waiting);
	ibsim_timer_init(&link->timer, run);
}

/* The inbound link gets its end and its tables when the port is cabled to the switch. */
void ibsim_link_init(struct ibsim_port *port)
{
	const u32 *rate = &port->adapter->timing[IBSIM_RATE];

	init_link(&port->outbound, port, rate, ibsim_run_outbound);
	init_link(&port->inbound, port, rate, ibsim_run_inbound);
	port->outbound.end = &port->info;
	port->outbound.tables = &port->tables;
}

/* A route has no agent of its own, so it arbitrates as the link that it leads to. */
void ibsim_route_link_init(struct ibsim_port *port, struct ibsim_route *route)
{
	init_link(&route->link, port, &route->rate, ibsim_run_inbound);
	route->link.end = port->inbound.end;
	route->link.tables = port->inbound.tables;
}

static void close_inbound(struct ibsim_link *link)
{
	struct ibsim_qp *qp;
	u32 vl;

	for (vl = 0; vl < IBSIM_VLS; vl++) {
		while ((qp = next_inbound(&link->lanes[vl]))) {
			list_del_init(&qp->transfer.inbound);
			go_on_if_through(qp);
		}
	}
	ibsim_timer_stop(&link->timer);
}

/* The port is off the switch. Other adapters' QPs that wait for it go on, and find no route. */
void ibsim_link_exit(struct ibsim_port *port)
{
	u32 i;

	for (i = 0; i < port->route_count; i++)
		if (port->routes[i])
			close_inbound(&port->routes[i]->link);
	close_inbound(&port->inbound);
	ibsim_timer_stop(&port->outbound.timer);
	ibsim_free_routes(port);
}
