// SPDX-License-Identifier: GPL-2.0
/* A connection's QP: making it, connecting it and taking it down. */
#include "cm/conn.h"

/* The most sends that one connection has in flight, whatever ring size is configured. */
#define IPOIB_CONN_MAX_DEPTH 1024U
/*
 * The least RNR timer for a plain peer; the code 16 means 2.56 ms. A plain peer retries six times
 * at most, and six such waits give a new receive ring time to fill.
 */
#define IPOIB_PLAIN_RNR_TIMER 16U

static void ipoib_qp_send_failed(struct ipoib_sq *sq, const char *why)
{
	ipoib_conn_qp_failed(container_of(sq, struct ipoib_conn, sq), why);
}

static void ipoib_qp_send_drained(struct ipoib_sq *sq)
{
	struct ipoib_conn *conn = container_of(sq, struct ipoib_conn, sq);

	if (sq->marker.sq)
		ipoib_conn_signal(conn, IPOIB_EVENT_MARKER);
	else
		ipoib_peer_kick(conn->peer);
}

static const struct ipoib_sq_ops ipoib_qp_sq_ops = {
	.failed = ipoib_qp_send_failed,
	.drained = ipoib_qp_send_drained,
};

static void ipoib_qp_event(struct ib_event *event, void *conn)
{
	switch (event->event) {
	case IB_EVENT_COMM_EST:
		ipoib_conn_signal(conn, IPOIB_EVENT_HEARD);
		break;
	case IB_EVENT_QP_LAST_WQE_REACHED:
		ipoib_conn_signal(conn, IPOIB_EVENT_LAST_WQE);
		break;
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		ipoib_conn_qp_failed(conn, "the QP entered the error state");
		break;
	default:
		break;
	}
}

/* How many sends a connection may have in flight. */
unsigned int ipoib_qp_depth(const struct ipoib_dev *priv)
{
	return min3(READ_ONCE(priv->config.tx_ring), IPOIB_CONN_MAX_DEPTH,
		    priv->ca->attrs.max_qp_wr - 1U);
}

int ipoib_qp_create(struct ipoib_conn *conn)
{
	struct ipoib_dev *priv = conn->peer->priv;
	const struct ipoib_srq *srq = conn->admission.srq;
	struct ipoib_channel *ch = srq->ch;
	/*
	 * The adapter's send ring is most of a connection's memory, so a QP that only receives gets
	 * the smallest ring possible.
	 */
	bool sends = conn->active || conn->hs.caps;
	unsigned int depth = sends ? ipoib_qp_depth(priv) : 1;
	unsigned int max_sge = sends ? priv->ud_qp.max_sge : 1;
	struct ib_qp_init_attr attr = {
		.event_handler = ipoib_qp_event,
		.qp_context = conn,
		.send_cq = ipoib_channel_cq(ch),
		.recv_cq = ipoib_channel_cq(ch),
		.srq = srq->ib_srq,
		.cap.max_send_wr = depth + 1,	/* one more for the drain marker */
		.cap.max_send_sge = max_sge,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = conn->transport == IPOIB_UC ? IB_QPT_UC : IB_QPT_RC,
	};
	struct ib_qp *qp;

	if (!srq->ib_srq) {
		attr.cap.max_recv_wr = srq->own_rq_depth;
		attr.cap.max_recv_sge = srq->layout.max_sge;
	}
	qp = ib_create_qp(priv->pd, &attr);
	/* mlx5 says -EAGAIN when it is out of resources. */
	if (qp == ERR_PTR(-ENOMEM) || qp == ERR_PTR(-EAGAIN))
		return -ENOMEM;
	if (IS_ERR(qp)) {
		conn->qp.uc_refused = attr.qp_type == IB_QPT_UC;
		return PTR_ERR(qp);
	}

	conn->qp.ib = qp;
	conn->qp.num = qp->qp_num;
	ipoib_sq_init(&conn->sq, ch, conn->transport, &ipoib_qp_sq_ops, &conn->peer->addr);
	return ipoib_sq_open(&conn->sq, qp, depth, max_sge);
}

/*
 * Returns the ACK timeout that we want, before the peer's ACK delay is considered. The path's
 * packet lifetime says how long the fabric may keep a packet. Unless the ack_timeout parameter is
 * set, the timeout is chosen so that all retries together wait for such a slow packet and its ACK,
 * while the first retry repairs a real loss much sooner.
 */
u8 ipoib_qp_least_ack_timeout(const struct ipoib_conn *conn)
{
	int spread = conn->path->rec.packet_life_time + 1 -
		     ilog2(READ_ONCE(ipoib_params.retry_count) + 1);

	return READ_ONCE(ipoib_params.ack_timeout) ?:
	       clamp_t(int, spread, IPOIB_USUAL_ACK_TIMEOUT, IPOIB_MAX_ACK_TIMEOUT);
}

/*
 * The peer's adapter may take as long over an ACK as it has declared, so the timeout must cover
 * that delay. A REP states the delay. A REQ only has @cm_timeout, which the peer's CM computed.
 * That value is at most one above the timeout that we want, unless the declared delay has raised
 * it.
 */
static u8 ipoib_qp_ack_timeout(const struct ipoib_conn *conn, u8 cm_timeout)
{
	unsigned int wanted = ipoib_qp_least_ack_timeout(conn), delay = conn->hs.ack_delay;

	if (!conn->active && cm_timeout > wanted + 1)
		delay = cm_timeout;
	if (wanted < IPOIB_USUAL_ACK_TIMEOUT)
		return wanted;
	return clamp(delay, wanted, IPOIB_MAX_ACK_TIMEOUT);
}

static int ipoib_qp_advance(struct ipoib_conn *conn, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };
	int mask, err;

	err = ib_cm_init_qp_attr(conn->hs.cm_id, &attr, &mask);
	if (err)
		return err;

	/*
	 * The CM proposes remote access and long timers, which suit RDMA but not IP. Of the
	 * fields set here, only those in the CM's mask for this state take effect.
	 */
	attr.qp_access_flags = 0;
	attr.max_rd_atomic = 0;
	attr.max_dest_rd_atomic = 0;
	attr.pkey_index = conn->peer->priv->identity.pkey_index;
	attr.rq_psn = conn->hs.psn;
	attr.min_rnr_timer = READ_ONCE(ipoib_params.rnr_timer);
	/* The timer code 0 stands for the longest wait, so it needs no raising. */
	if (!conn->hs.caps && attr.min_rnr_timer)
		attr.min_rnr_timer = max_t(u8, attr.min_rnr_timer, IPOIB_PLAIN_RNR_TIMER);
	conn->qp.ack_timeout = ipoib_qp_ack_timeout(conn, attr.timeout);
	attr.timeout = conn->qp.ack_timeout;
	attr.retry_cnt = READ_ONCE(ipoib_params.retry_count);
	/*
	 * The receiver chooses how long an RNR retry waits, and other drivers choose 655 ms.
	 * Reconnecting is faster than that, so sends to a plain peer get no RNR retries.
	 */
	attr.rnr_retry = conn->hs.caps ? READ_ONCE(ipoib_params.rnr_retry_count) : 0;
	return ib_modify_qp(conn->qp.ib, &attr, mask);
}

static int ipoib_qp_provide_buffers(struct ipoib_conn *conn)
{
	struct ipoib_srq *srq = conn->admission.srq;

	if (conn->active && !conn->hs.caps)
		return 0;
	if (conn->qp.ib->srq)
		return ipoib_srq_fill(srq);

	conn->qp.own_rq = ipoib_rq_create(srq->ch, conn->qp.ib, &srq->layout, srq->own_rq_depth, 0);
	return conn->qp.own_rq ? ipoib_rq_post_idle(conn->qp.own_rq) : -ENOMEM;
}

/* Takes the QP to RTR, the state in which it can receive. */
int ipoib_qp_connect(struct ipoib_conn *conn)
{
	int err = ipoib_qp_advance(conn, IB_QPS_INIT);

	if (err)
		return err;

	if (conn->hs.caps)
		ipoib_sq_extend(&conn->sq);
	conn->qp.connected = true;
	return ipoib_qp_provide_buffers(conn) ?: ipoib_qp_advance(conn, IB_QPS_RTR);
}

/*
 * Takes the QP to RTS. Even a QP that only receives needs that, because some firmware flushes the
 * drain marker only on a QP that has reached RTS.
 */
int ipoib_qp_start(struct ipoib_conn *conn)
{
	int err = ipoib_qp_advance(conn, IB_QPS_RTS);

	conn->qp.ready = !err;
	return err;
}

/*
 * Whether a send has failed on a QP that never received. Such a QP has no buffer of the SRQ to give
 * back, and after such a failure rdmavt does not raise IB_EVENT_QP_LAST_WQE_REACHED.
 */
static bool ipoib_qp_only_sent(const struct ipoib_conn *conn)
{
	return conn->active && !conn->hs.caps && READ_ONCE(conn->sq.error) != IB_WC_SUCCESS &&
	       !ipoib_conn_has(conn, IPOIB_EVENT_HEARD);
}

/*
 * Moves the QP to the error state. Call this function again until it returns true, which means that
 * the QP has completed its last receive.
 */
bool ipoib_qp_flush(struct ipoib_conn *conn)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (conn->qp.own_rq)
		ipoib_rq_close(conn->qp.own_rq);
	if (!conn->qp.in_error)
		conn->qp.in_error = !ib_modify_qp(conn->qp.ib, &attr, IB_QP_STATE);
	if (!conn->qp.in_error)
		return false;

	if (conn->qp.ib->srq)
		return ipoib_conn_has(conn, IPOIB_EVENT_LAST_WQE) || ipoib_qp_only_sent(conn);
	return !conn->qp.own_rq || ipoib_rq_is_drained(conn->qp.own_rq);
}

void ipoib_qp_destroy(struct ipoib_conn *conn)
{
	if (!conn->qp.ib)
		return;

	if (!conn->qp.connected || ipoib_conn_has(conn, IPOIB_EVENT_MARKER)) {
		ib_destroy_qp(conn->qp.ib);
	} else if (ipoib_srq_is_broken(conn->admission.srq)) {
		ipoib_channel_abandon(conn->sq.ch);
		ib_destroy_qp(conn->qp.ib);
	} else {
		ipoib_channel_destroy_qp(conn->sq.ch, conn->qp.ib);
	}
	conn->qp.ib = NULL;
	ipoib_sq_release(&conn->sq);
	ipoib_rq_destroy(conn->qp.own_rq);
	conn->qp.own_rq = NULL;
}

void ipoib_qp_send_keepalive(struct ipoib_conn *conn)
{
	const struct ipoib_encap encap = { .flags = htons(IPOIB_FRAME_KEEPALIVE) };
	struct sk_buff *skb = alloc_skb(sizeof(encap), GFP_KERNEL);
	struct sk_buff_head frames;

	if (!skb)
		return;

	skb_put_data(skb, &encap, sizeof(encap));
	ipoib_frame(skb)->empty = true;
	__skb_queue_head_init(&frames);
	__skb_queue_tail(&frames, skb);
	local_bh_disable();
	ipoib_sq_send(&conn->sq, &frames, 0, true);
	local_bh_enable();
}

/*
 * Sends a keepalive if the connection has quiet sends. Quiet sends have no completion of their own,
 * so the keepalive's completion is needed to free their buffers, to reveal a stalled peer, and to
 * end a wait for the send ring to empty.
 */
void ipoib_qp_confirm_sends(struct ipoib_conn *conn)
{
	if (conn->qp.ib && ipoib_sq_end_streak(&conn->sq))
		ipoib_qp_send_keepalive(conn);
}
