// SPDX-License-Identifier: GPL-2.0
/* The connection state machine. No step waits: each sets a deadline and returns. */
#include "cm/conn.h"
#include "common/trace.h"

#define IPOIB_POLL_TIME		(HZ / 100)
#define IPOIB_CONFIRM_TIME	(HZ / 10)
#define IPOIB_STALL_TIME	(5 * HZ)
#define IPOIB_REPLACED_IDLE_TIME	(2 * HZ)
#define IPOIB_KEEPALIVE_WAIT	(3 * IPOIB_TICK)
/*
 * A plain peer sends no keepalives on UC, so a UC connection to a plain peer is replaced after this
 * long without an answer.
 */
#define IPOIB_PLAIN_UC_LIFE	(30 * HZ)
/*
 * How long to wait for the CM's timewait, on top of the wait for the DREP.
 * Timewait takes 2 s with OpenSM's defaults.
 */
#define IPOIB_TIMEWAIT_LIMIT	(3 * HZ)
/* The peer's timewait can end after ours: a kernel timer may be late by an eighth. */
#define IPOIB_TIMEWAIT_SLACK	(HZ / 3)

static const unsigned long ipoib_conn_time_limit[IPOIB_CONN_CLOSED + 1] = {
	[IPOIB_CONN_NEW] = 5 * HZ,
	[IPOIB_CONN_REQ_SENT] = 10 * HZ,
	[IPOIB_CONN_REP_SENT] = 10 * HZ,
	[IPOIB_CONN_FINISHING] = HZ,
	[IPOIB_CONN_DREQ_SENT] = HZ,
	[IPOIB_CONN_FLUSHING] = 2 * HZ,
	[IPOIB_CONN_DRAINING] = 2 * HZ,
};

static void ipoib_conn_set_state(struct ipoib_conn *conn, enum ipoib_conn_state state)
{
	enum ipoib_conn_state old = conn->state;
	struct ipoib_peer *peer = conn->peer;

	lockdep_assert(current_work() == &peer->work.work);
	WARN_ON_ONCE(!ipoib_conn_step_is_legal(old, state));

	WRITE_ONCE(conn->state, state);
	conn->deadline = jiffies + ipoib_conn_time_limit[state];
	trace_ipoib_conn_state(peer->priv->dev, &peer->addr, conn->queue,
			       ipoib_conn_state_name(old), ipoib_conn_state_name(state));
	ipoib_debug(peer->priv, debug_level, "connection %u with %pI6c: %s\n", conn->queue,
		    peer->addr.gid, ipoib_conn_state_name(state));
	conn->ops->state_changed(conn, old);
}

/* Ends @conn at once. Whatever the connection has not yet sent is lost. */
void ipoib_conn_abort(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why)
{
	bool was_established = conn->state == IPOIB_CONN_ESTABLISHED;
	bool was_live = ipoib_conn_is_live(conn);

	if (conn->state >= IPOIB_CONN_FLUSHING)
		return;

	ipoib_conn_set_state(conn, IPOIB_CONN_FLUSHING);
	if (was_live)
		conn->ops->ended(conn, end, why, was_established);
}

/* Closes in an orderly way. No packet is lost in either direction if the peer answers in time. */
void ipoib_conn_close(struct ipoib_conn *conn)
{
	if (conn->state < IPOIB_CONN_ESTABLISHED) {
		ipoib_conn_abort(conn, IPOIB_END_ORDERLY, NULL);
	} else if (conn->state == IPOIB_CONN_ESTABLISHED) {
		ipoib_conn_set_state(conn, IPOIB_CONN_FINISHING);
		conn->ops->ended(conn, IPOIB_END_ORDERLY, NULL, true);
	}
}

static const char *ipoib_conn_local_error(int err)
{
	switch (err) {
	case -ENOMEM:
		return "out of memory or adapter resources";
	case -EBUSY:
		return "at the connection limit";
	case -EOPNOTSUPP:
		return "the adapter lacks the queues for it";
	default:
		return "the adapter or the CM refused";
	}
}

/* Ends @conn, which is being opened, because of the error @err on this host. */
void ipoib_conn_fail_locally(struct ipoib_conn *conn, int err)
{
	enum ib_cm_rej_reason reason = IB_CM_REJ_NO_RESOURCES;
	struct ipoib_dev *priv = conn->peer->priv;

	/* The peer has withdrawn its REQ, as it does when a REQ of ours has crossed it and won. */
	if (!conn->active && READ_ONCE(conn->hs.cm_id->state) == IB_CM_IDLE) {
		ipoib_conn_close(conn);
		return;
	}
	/* Not every adapter supports UC. This reject reason makes the peer try RC. */
	if (conn->qp.uc_refused)
		reason = IB_CM_REJ_INVALID_TRANSPORT_TYPE;
	if (!conn->active) {
		ipoib_count(priv, IPOIB_CM_REJECT_RESOURCES);
		ipoib_handshake_reject(priv, conn->hs.cm_id, reason, false);
	}
	/* -EINVAL is the result when the sender has filled its REQ with nonsense. */
	ipoib_conn_abort(conn, err == -EINVAL ? IPOIB_END_UNUSABLE : IPOIB_END_LOCAL,
			 ipoib_conn_local_error(err));
}

/* Sends the REQ or the REP for @conn, which is in IPOIB_CONN_NEW and has been given a QP. */
void ipoib_conn_open(struct ipoib_conn *conn)
{
	int err = conn->active ? ipoib_handshake_send_req(conn) : ipoib_handshake_send_rep(conn);

	if (err)
		ipoib_conn_fail_locally(conn, err);
	else
		ipoib_conn_set_state(conn, conn->active ? IPOIB_CONN_REQ_SENT :
							  IPOIB_CONN_REP_SENT);
}

static bool ipoib_conn_is_overdue(struct ipoib_conn *conn)
{
	if (time_is_before_eq_jiffies(conn->deadline))
		return true;
	ipoib_peer_wake_at(conn->peer, conn->deadline);
	return false;
}

static void ipoib_conn_take_rep(struct ipoib_conn *conn)
{
	int err;

	if (conn->hs.offer_is_bad) {
		ipoib_count(conn->peer->priv, IPOIB_CM_REJECT_SIZE);
		ipoib_handshake_reject(conn->peer->priv, conn->hs.cm_id, IB_CM_REJ_CONSUMER_DEFINED,
				       false);
		ipoib_conn_abort(conn, IPOIB_END_REJECTED, "its REP has a bad QPN or receive size");
		return;
	}

	ipoib_handshake_agree(conn);
	err = ipoib_handshake_send_rtu(conn);
	if (err)
		ipoib_conn_fail_locally(conn, err);
	else
		ipoib_conn_set_state(conn, IPOIB_CONN_ESTABLISHED);
}

static void ipoib_conn_step_opening(struct ipoib_conn *conn)
{
	if (ipoib_conn_has(conn, IPOIB_EVENT_REJ)) {
		ipoib_conn_abort(conn, IPOIB_END_REJECTED, ibcm_reject_msg(conn->hs.rej_reason));
	} else if (ipoib_conn_has(conn, IPOIB_EVENT_DREQ)) {
		ipoib_conn_close(conn);
	} else if (conn->state == IPOIB_CONN_REQ_SENT && ipoib_conn_has(conn, IPOIB_EVENT_REP)) {
		ipoib_conn_take_rep(conn);
	} else if (conn->state == IPOIB_CONN_REP_SENT &&
		   (ipoib_conn_has(conn, IPOIB_EVENT_RTU) ||
		    ipoib_conn_has(conn, IPOIB_EVENT_HEARD))) {
		/*
		 * Received data stands in for the RTU, but the CM is not told so, and repeats the
		 * REP until an RTU comes. ib_cm_notify() would cancel the REP later, in a work
		 * item, and not at all if the connection had begun to close by then.
		 * ib_destroy_cm_id() would then wait for all the REP's retries. If no RTU ever
		 * comes, the CM forgets the connection, but the QP goes on working.
		 */
		ipoib_conn_set_state(conn, IPOIB_CONN_ESTABLISHED);
	} else if (ipoib_conn_has(conn, IPOIB_EVENT_NO_ANSWER) || ipoib_conn_is_overdue(conn)) {
		if (conn->state == IPOIB_CONN_NEW)
			ipoib_conn_fail_locally(conn, -EBUSY);
		else
			ipoib_conn_abort(conn, IPOIB_END_NO_ANSWER, "no answer");
	}
}

static unsigned long ipoib_conn_idle_at(const struct ipoib_conn *conn)
{
	unsigned long last_used = ipoib_conn_last_used(conn);
	unsigned long at = last_used + READ_ONCE(ipoib_params.idle_timeout) * HZ;
	const struct ipoib_peer *peer = conn->peer;

	/* Pairs with the release in ipoib_peers_mark_replaced(). */
	if (smp_load_acquire(&peer->entry.maybe_replaced)) {
		unsigned long replaced_at = READ_ONCE(peer->entry.replaced_at);

		if (time_before_eq(last_used, replaced_at) &&
		    time_before(replaced_at + IPOIB_REPLACED_IDLE_TIME, at))
			return replaced_at + IPOIB_REPLACED_IDLE_TIME;
	}
	return at;
}

/*
 * Sends a keepalive if packets have arrived since the previous keepalive, unless the peer is a
 * plain one. Returns false if the peer has sent nothing for too long after our own packets.
 */
static bool ipoib_conn_keep_uc_alive(struct ipoib_conn *conn)
{
	bool two_way = conn->hs.caps;
	unsigned int heard = READ_ONCE(conn->messages_heard);
	u64 received = conn->received.packets;
	u64 sent = READ_ONCE(conn->last_tx);

	if (two_way && received != conn->uc.rx_answered)
		ipoib_qp_send_keepalive(conn);
	conn->uc.rx_answered = received;

	if (heard != conn->uc.messages_seen) {
		conn->uc.messages_seen = heard;
		conn->uc.tx_answered = sent;
		conn->uc.answer_due = 0;
	} else if (!conn->uc.answer_due && sent != conn->uc.tx_answered) {
		unsigned long wait = two_way ? IPOIB_KEEPALIVE_WAIT : IPOIB_PLAIN_UC_LIFE;

		/* jiffies can wrap to 0, which here means that nothing is due. */
		conn->uc.answer_due = (jiffies + wait) | 1;
	}
	if (conn->uc.answer_due)
		ipoib_peer_wake_at(conn->peer, conn->uc.answer_due);
	return !conn->uc.answer_due || time_is_after_jiffies(conn->uc.answer_due);
}

/*
 * A peer without receive buffers can make the adapter retry for ever, so the driver has a timeout
 * of its own. The time that the adapter's ACK retries can take is added to that timeout.
 */
static bool ipoib_conn_is_stalled(struct ipoib_conn *conn)
{
	unsigned int retries_us = (READ_ONCE(ipoib_params.retry_count) + 1) *
				  (4 << conn->qp.ack_timeout);

	if (!ipoib_sq_is_busy(&conn->sq))
		return false;
	ipoib_peer_wake_at(conn->peer, jiffies + IPOIB_TICK);
	return ipoib_sq_is_stalled(&conn->sq, IPOIB_STALL_TIME + usecs_to_jiffies(retries_us));
}

static void ipoib_conn_step_established(struct ipoib_conn *conn)
{
	unsigned long idle_at = ipoib_conn_idle_at(conn);

	if (conn->qp.own_rq)
		ipoib_rq_post_idle(conn->qp.own_rq);

	if (ipoib_conn_has(conn, IPOIB_EVENT_DREQ)) {
		ipoib_conn_close(conn);
	} else if (ipoib_conn_has(conn, IPOIB_EVENT_REJ)) {
		ipoib_conn_abort(conn, IPOIB_END_BROKEN, ibcm_reject_msg(conn->hs.rej_reason));
	} else if (ipoib_conn_has(conn, IPOIB_EVENT_DREP) ||
		   ipoib_conn_has(conn, IPOIB_EVENT_TIMEWAIT_OVER)) {
		/*
		 * The CM has sent a DREQ by itself, as it does when a new REQ names the peer's QP.
		 */
		ipoib_conn_abort(conn, IPOIB_END_BROKEN, "the CM found it stale");
	} else if (ipoib_conn_is_stalled(conn)) {
		ipoib_conn_abort(conn, IPOIB_END_BROKEN, "the peer takes no more data");
	} else if (conn->transport == IPOIB_UC && !ipoib_conn_keep_uc_alive(conn)) {
		ipoib_conn_close(conn);
	} else if (time_is_before_eq_jiffies(idle_at)) {
		ipoib_count(conn->peer->priv, IPOIB_CM_IDLE_CLOSES);
		ipoib_conn_close(conn);
	} else {
		ipoib_peer_wake_at(conn->peer, idle_at);
	}
}

/*
 * Whether closing has to wait for the RTU. Until the RTU has come, the CM can end the connection
 * only with a REJ, and the peer would then lose the sends that it has in flight.
 */
static bool ipoib_conn_awaits_rtu(const struct ipoib_conn *conn)
{
	return !conn->active && !ipoib_conn_has(conn, IPOIB_EVENT_RTU) &&
	       !ipoib_conn_has(conn, IPOIB_EVENT_DREQ) &&
	       !ipoib_conn_has(conn, IPOIB_EVENT_NO_ANSWER);
}

static void ipoib_conn_step_finishing(struct ipoib_conn *conn)
{
	/* Extend the deadline for as long as a slow peer keeps taking the sends in flight. */
	if (time_after(READ_ONCE(conn->sq.progress) + HZ, conn->deadline))
		conn->deadline = READ_ONCE(conn->sq.progress) + HZ;
	/*
	 * Only quiet sends and the keepalive behind them are left, and the peer has sent a DREQ. A
	 * peer that has closed abruptly never acknowledges the keepalive, and other packets for
	 * that peer are held meanwhile, so wait only briefly.
	 */
	if (READ_ONCE(conn->sq.confirming) && ipoib_conn_has(conn, IPOIB_EVENT_DREQ))
		conn->deadline = READ_ONCE(conn->sq.progress) + IPOIB_CONFIRM_TIME;
	/* The send ring is paused, so its last completion kicks the peer's work item. */
	if ((ipoib_sq_is_busy(&conn->sq) || ipoib_conn_awaits_rtu(conn)) &&
	    !ipoib_conn_is_overdue(conn))
		return;

	if (!ipoib_conn_has(conn, IPOIB_EVENT_DREQ) && !ib_send_cm_dreq(conn->hs.cm_id, NULL, 0))
		ipoib_conn_set_state(conn, IPOIB_CONN_DREQ_SENT);
	else
		ipoib_conn_set_state(conn, IPOIB_CONN_FLUSHING);
}

/*
 * The in-tree driver answers a DREQ but goes on sending until the CM's timewait is over. Returns
 * true while @conn must keep receiving for the sake of such a peer.
 */
static bool ipoib_conn_lingers(struct ipoib_conn *conn)
{
	/* An evicted connection does not wait, because another peer needs its QP. */
	if (conn->active || conn->hs.caps || ipoib_conn_has(conn, IPOIB_EVENT_EVICT))
		return false;

	if (!conn->lingering) {
		conn->lingering = true;
		conn->deadline += IPOIB_TIMEWAIT_LIMIT;
	}
	if (ipoib_conn_has(conn, IPOIB_EVENT_TIMEWAIT_OVER) &&
	    time_is_after_jiffies(conn->deadline - IPOIB_TIMEWAIT_SLACK))
		conn->deadline = jiffies + IPOIB_TIMEWAIT_SLACK;
	return !ipoib_conn_is_overdue(conn);
}

static void ipoib_conn_step_dreq_sent(struct ipoib_conn *conn)
{
	bool done;

	if (ipoib_conn_has(conn, IPOIB_EVENT_DREQ))
		done = true;
	else if (ipoib_conn_has(conn, IPOIB_EVENT_DREP))
		done = !ipoib_conn_lingers(conn);
	else
		done = ipoib_conn_is_overdue(conn);
	if (done)
		ipoib_conn_set_state(conn, IPOIB_CONN_FLUSHING);
}

static void ipoib_conn_give_up_drain(struct ipoib_conn *conn)
{
	ipoib_count(conn->peer->priv, IPOIB_CM_DRAIN_TIMEOUTS);
	ipoib_warn(conn->peer->priv, "the adapter did not drain QP %#x\n", conn->qp.num);
	/* A QP that is destroyed undrained may never complete the SRQ buffers that it had taken. */
	if (conn->qp.ib->srq)
		conn->ops->lost_buffers(conn->peer->priv);
	ipoib_conn_set_state(conn, IPOIB_CONN_CLOSED);
}

static void ipoib_conn_step_flushing(struct ipoib_conn *conn)
{
	bool overdue = ipoib_conn_is_overdue(conn);

	ipoib_handshake_end(conn);
	if (conn->qp.ib)
		ipoib_sq_close(&conn->sq);

	/*
	 * Skip the drain if the QP never reached RTS, because no marker can be posted on such a QP;
	 * or if the SRQ is broken, because its buffers need not come back.
	 */
	if (!conn->qp.ready || ipoib_srq_is_broken(conn->admission.srq))
		ipoib_conn_set_state(conn, IPOIB_CONN_CLOSED);
	else if ((ipoib_qp_flush(conn) || (overdue && conn->qp.in_error)) &&
		 !ipoib_sq_post_marker(&conn->sq))
		ipoib_conn_set_state(conn, IPOIB_CONN_DRAINING);
	else if (overdue)
		ipoib_conn_give_up_drain(conn);
	else
		ipoib_peer_wake_at(conn->peer, jiffies + IPOIB_POLL_TIME);
}

static void ipoib_conn_step_draining(struct ipoib_conn *conn)
{
	if (ipoib_conn_has(conn, IPOIB_EVENT_MARKER) ||
	    ipoib_srq_is_broken(conn->admission.srq))
		ipoib_conn_set_state(conn, IPOIB_CONN_CLOSED);
	else if (ipoib_conn_is_overdue(conn))
		ipoib_conn_give_up_drain(conn);
}

static bool ipoib_conn_has_failed(struct ipoib_conn *conn)
{
	/* If sends are in flight, wait for the first to fail: its status tells the cause. */
	if (ipoib_conn_has(conn, IPOIB_EVENT_LAST_WQE) && !ipoib_sq_is_busy(&conn->sq))
		ipoib_conn_qp_failed(conn, "the QP entered the error state");
	return ipoib_conn_has(conn, IPOIB_EVENT_QP_FAILED);
}

static void ipoib_conn_step_failed(struct ipoib_conn *conn)
{
	bool dry = READ_ONCE(conn->sq.error) == IB_WC_RNR_RETRY_EXC_ERR;

	ipoib_conn_abort(conn, dry ? IPOIB_END_DRY : IPOIB_END_BROKEN, conn->events.qp_failure);
}

/* Makes at most one change of state, and returns whether the state has changed. */
bool ipoib_conn_step(struct ipoib_conn *conn)
{
	enum ipoib_conn_state state = conn->state;

	if (state < IPOIB_CONN_FLUSHING && ipoib_conn_has_failed(conn))
		ipoib_conn_step_failed(conn);
	else if (state < IPOIB_CONN_ESTABLISHED)
		ipoib_conn_step_opening(conn);
	else if (state == IPOIB_CONN_ESTABLISHED)
		ipoib_conn_step_established(conn);
	else if (state == IPOIB_CONN_FINISHING)
		ipoib_conn_step_finishing(conn);
	else if (state == IPOIB_CONN_DREQ_SENT)
		ipoib_conn_step_dreq_sent(conn);
	else if (state == IPOIB_CONN_FLUSHING)
		ipoib_conn_step_flushing(conn);
	else if (state == IPOIB_CONN_DRAINING)
		ipoib_conn_step_draining(conn);
	return conn->state != state;
}

/* Returns a connection in IPOIB_CONN_NEW, for ipoib_conn_aim() or ipoib_conn_adopt(). */
struct ipoib_conn *ipoib_conn_create(struct ipoib_peer *peer, const struct ipoib_conn_ops *ops,
				     enum ipoib_transport transport, unsigned int queue, gfp_t gfp)
{
	struct ipoib_conn *conn = kzalloc(sizeof(*conn), gfp | __GFP_NOWARN);

	if (!conn)
		return NULL;

	conn->peer = peer;
	conn->ops = ops;
	conn->transport = transport;
	conn->active = true;
	conn->queue = queue;
	conn->path = &peer->path;
	conn->deadline = jiffies + ipoib_conn_time_limit[IPOIB_CONN_NEW];
	conn->limit.evict_at = jiffies;
	conn->last_tx = jiffies;
	conn->last_rx = jiffies - 1;
	conn->uc.tx_answered = conn->last_tx;
	return conn;
}

/* Has a new connection send its REQ on @path, for the traffic of the QoS class @qos. */
void ipoib_conn_aim(struct ipoib_conn *conn, u16 qos, struct ipoib_path *path)
{
	conn->qos = qos;
	conn->path = path;
	conn->lid = path->dlid;
	conn->sl = path->sl;
}

/* Makes a new connection the passive side of the REQ that came on @cm_id, from @lid on @sl. */
void ipoib_conn_adopt(struct ipoib_conn *conn, struct ib_cm_id *cm_id,
		      const struct ipoib_offer *offer, u32 lid, u8 sl)
{
	conn->active = false;
	conn->qos = offer->qos;
	conn->lid = lid;
	conn->sl = sl;
	ipoib_handshake_adopt(conn, cm_id, offer);
}
