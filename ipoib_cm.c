// SPDX-License-Identifier: GPL-2.0
/*
 * Which connections a peer should have: when to open one, which to accept,
 * which to send on, and how long to wait after a failure.
 */
#include "cm/handshake.h"
#include "cm/qp.h"
#include "cm/limit.h"

#define IPOIB_BACKOFF_MIN	(HZ / 4)
#define IPOIB_BACKOFF_MAX_SHIFT	7
#define IPOIB_ROOM_POLL		(HZ / 100)
#define IPOIB_MAX_FAILED_ACCEPTS 3

static bool ipoib_cm_is_usable(const struct ipoib_dev *priv)
{
	return READ_ONCE(priv->config.connected) && !READ_ONCE(priv->port.cm_error);
}

bool ipoib_cm_peer_refuses(const struct ipoib_peer *peer)
{
	return READ_ONCE(peer->failures) >= IPOIB_REFUSAL_FAILURES ||
	       !ipoib_cm_is_usable(peer->priv);
}

static enum ipoib_transport ipoib_cm_transport(const struct ipoib_peer *peer)
{
	bool uc = READ_ONCE(peer->priv->config.use_uc) && READ_ONCE(peer->flags) & IPOIB_ADDR_UC;

	return uc && !peer->no_uc ? IPOIB_UC : IPOIB_RC;
}

/* Whether @conn carries, or is meant to carry, what @queue sends. */
static bool ipoib_cm_serves(const struct ipoib_conn *conn, unsigned int queue)
{
	return ipoib_conn_may_send(conn) &&
	       (conn->queue == queue || !(conn->caps & IPOIB_CAP_MULTIQUEUE));
}

static void ipoib_cm_publish(struct ipoib_peer *peer)
{
	struct ipoib_conn *by_queue[IPOIB_MAX_QUEUES] = {}, *any = NULL, *conn;
	unsigned int i;

	ipoib_for_each_conn(conn, peer) {
		if (conn->state != IPOIB_CONN_ESTABLISHED || !ipoib_conn_may_send(conn))
			continue;
		any = any ?: conn;
		for (i = 0; i < IPOIB_MAX_QUEUES; i++)
			if (!by_queue[i] && ipoib_cm_serves(conn, i))
				by_queue[i] = conn;
	}

	ipoib_hold_gate(&peer->hold, &peer->lock);
	for (i = 0; i < IPOIB_MAX_QUEUES; i++)
		rcu_assign_pointer(peer->queue_conn[i], by_queue[i]);
	rcu_assign_pointer(peer->any_conn, any);
	ipoib_peer_release_held(peer);
}

/* A peer opens a second two-way connection for a queue only if it has lost the first. */
static void ipoib_cm_close_superseded(struct ipoib_conn *conn)
{
	struct ipoib_conn *other;

	if (conn->active || !(conn->caps & IPOIB_CAP_TWO_WAY))
		return;

	ipoib_for_each_conn(other, conn->peer)
		if (other != conn && other->state == IPOIB_CONN_ESTABLISHED &&
		    ipoib_cm_serves(other, conn->queue))
			ipoib_conn_close(other);
}

void ipoib_cm_state_changed(struct ipoib_conn *conn, enum ipoib_conn_state old)
{
	struct ipoib_dev *priv = conn->peer->priv;

	if (conn->state >= IPOIB_CONN_ESTABLISHED)
		ipoib_limit_leave_half_open(conn);
	if (conn->state == IPOIB_CONN_ESTABLISHED || old == IPOIB_CONN_ESTABLISHED)
		ipoib_cm_publish(conn->peer);
	if (conn->state != IPOIB_CONN_ESTABLISHED)
		return;

	ipoib_count(priv, IPOIB_CM_ESTABLISHED);
	if (!conn->active)
		atomic_set(&priv->cm.failed_accepts, 0);
	ipoib_cm_close_superseded(conn);
}

static void ipoib_cm_back_off(struct ipoib_peer *peer, unsigned int weight)
{
	unsigned int failures = min(peer->failures + weight, IPOIB_BACKOFF_MAX_SHIFT + 1U);

	WRITE_ONCE(peer->failures, failures);
	peer->retry_at = jiffies + (IPOIB_BACKOFF_MIN << (failures - 1));
}

/* Returns true if the failure says how the next attempt can do better. */
static bool ipoib_retry_adapt(struct ipoib_conn *conn, enum ipoib_conn_end end)
{
	struct ipoib_peer *peer = conn->peer;
	bool rejected = end == IPOIB_END_REJECTED;

	if (rejected && conn->rej_reason == IB_CM_REJ_INVALID_SERVICE_ID) {
		peer->rfc_service = !peer->rfc_service;
		return peer->rfc_service;
	}
	if (conn->uc_refused || (conn->sq.transport == IPOIB_UC && rejected &&
				 conn->rej_reason == IB_CM_REJ_INVALID_TRANSPORT_TYPE)) {
		peer->no_uc = true;
		return true;
	}
	return false;
}

/* A plain peer that we keep rejecting is cut off. Without the RC flag it would use UD. */
static void ipoib_cm_accept_failed(struct ipoib_conn *conn, const char *why)
{
	struct ipoib_dev *priv = conn->peer->priv;

	ipoib_warn(priv, "cannot accept a connection from %pI6c: %s\n", conn->peer->addr.gid, why);
	if (!conn->offer.caps &&
	    atomic_inc_return(&priv->cm.failed_accepts) % IPOIB_MAX_FAILED_ACCEPTS == 0)
		ipoib_port_notify(priv, IPOIB_PORT_CM_FAILED);
}

static void ipoib_cm_note_failure(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why)
{
	static const char * const what[] = {
		[IPOIB_END_LOCAL] = "cannot connect",
		[IPOIB_END_REJECTED] = "connection rejected",
		[IPOIB_END_NO_ANSWER] = "connection request",
		[IPOIB_END_BROKEN] = "connection lost",
	};
	struct ipoib_peer *peer = conn->peer;

	ipoib_count(peer->priv, IPOIB_CM_FAILURES);
	ipoib_peer_set_error(peer, what[end], why);
	if (end == IPOIB_END_NO_ANSWER || end == IPOIB_END_BROKEN)
		ipoib_path_mark_stale(peer);

	if (end == IPOIB_END_LOCAL && !conn->active) {
		ipoib_cm_accept_failed(conn, why);
	} else if (!peer->logged_failure) {
		peer->logged_failure = true;
		ipoib_warn(peer->priv, "%pI6c: %s: %s; using datagrams meanwhile\n",
			   peer->addr.gid, what[end], why);
	}
}

static bool ipoib_cm_has_carried_data(const struct ipoib_conn *conn)
{
	return conn->sq.sent.packets || ipoib_conn_has(conn, IPOIB_EVENT_HEARD);
}

void ipoib_cm_conn_ended(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
			 bool was_established)
{
	bool proven = was_established && ipoib_cm_has_carried_data(conn);
	struct ipoib_peer *peer = conn->peer;

	if (!conn->active && !was_established) {
		/* Whatever else went wrong with the peer's attempt is the peer's business. */
		if (end == IPOIB_END_LOCAL)
			ipoib_cm_note_failure(conn, end, why);
		return;
	}
	if (conn->active && !was_established && ipoib_retry_adapt(conn, end))
		return;

	/* Only traffic that still flows asks again. */
	WRITE_ONCE(peer->wanted, 0);
	if (proven && ipoib_conn_may_send(conn)) {
		WRITE_ONCE(peer->failures, 0);
		peer->logged_failure = false;
	}
	if (end == IPOIB_END_REJECTED && conn->crossed) {
		peer->retry_at = jiffies + IPOIB_BACKOFF_MIN;
	} else if (end != IPOIB_END_ORDERLY) {
		ipoib_cm_note_failure(conn, end, why);
		if (!proven && ipoib_conn_may_send(conn))
			ipoib_cm_back_off(peer, end == IPOIB_END_NO_ANSWER ?
						IPOIB_REFUSAL_FAILURES : 1);
	}
}

/* RFC 4755, 3.3: of two REQs that cross, the one to the smaller address is accepted. */
static bool ipoib_cm_wins_crossing(struct ipoib_conn *incoming)
{
	struct ipoib_peer *peer = incoming->peer;
	struct ipoib_addr own = { .flags = 0 };
	struct ipoib_conn *conn;

	put_unaligned_be32(peer->priv->ud.qp->qp_num, &own);
	memcpy(own.gid, &peer->priv->port.gid, sizeof(own.gid));

	ipoib_for_each_conn(conn, peer) {
		if (!conn->active || conn->state > IPOIB_CONN_REQ_SENT ||
		    !ipoib_cm_serves(incoming, conn->queue))
			continue;
		if (conn->state == IPOIB_CONN_REQ_SENT) {
			ipoib_count(peer->priv, IPOIB_CM_CROSSED);
			if (memcmp(&own, &peer->addr, sizeof(own)) > 0)
				return false;
		}
		ipoib_conn_close(conn);
	}
	return true;
}

static int ipoib_cm_find_room(struct ipoib_conn *conn)
{
	struct ipoib_dev *priv = conn->peer->priv;
	int err;

	if (!conn->uses_srq) {
		/* Before the settings are read, so that a change is never missed. */
		conn->epoch = smp_load_acquire(&priv->cm.epoch);
		err = ipoib_srq_get(priv);
		if (err)
			return err;
		conn->uses_srq = true;
	}
	if (!conn->active) {
		ipoib_handshake_agree(conn);
		if (!ipoib_cm_wins_crossing(conn))
			return -EALREADY;
	}
	return ipoib_limit_admit(conn);
}

/* The adapter's supply of QPs is a limit too, and its other users draw on it. */
static int ipoib_cm_find_qp(struct ipoib_conn *conn)
{
	int err = ipoib_qp_create(conn);

	return err == -ENOMEM && !conn->qp && ipoib_limit_claim_idle_qp(conn) ? -EAGAIN : err;
}

static void ipoib_cm_admit(struct ipoib_conn *conn)
{
	int err = ipoib_cm_find_room(conn) ?: ipoib_cm_find_qp(conn);

	if (!err) {
		ipoib_conn_open(conn);
	} else if (err == -EAGAIN) {
		ipoib_peer_wake_at(conn->peer, jiffies + IPOIB_ROOM_POLL);
	} else if (err == -EALREADY) {
		ipoib_handshake_reject(conn->peer->priv, conn->cm_id, IB_CM_REJ_CONSUMER_DEFINED,
				       true);
		ipoib_conn_close(conn);
	} else {
		ipoib_conn_fail_locally(conn, err);
	}
}

static bool ipoib_cm_is_unwanted(const struct ipoib_conn *conn)
{
	const struct ipoib_peer *peer = conn->peer;

	if (ipoib_conn_has(conn, IPOIB_EVENT_EVICT) ||
	    (conn->uses_srq && conn->epoch != READ_ONCE(peer->priv->cm.epoch)))
		return true;
	return conn->active && (!READ_ONCE(peer->priv->config.connected) ||
				conn->sq.transport != ipoib_cm_transport(peer));
}

static void ipoib_cm_apply_policy(struct ipoib_conn *conn, bool moved)
{
	struct ipoib_peer *peer = conn->peer;

	/* A connection that the peer opens now comes from where it is now. */
	if (READ_ONCE(peer->retired) ||
	    (moved && (conn->active || conn->state >= IPOIB_CONN_ESTABLISHED)))
		ipoib_conn_abort(conn, IPOIB_END_ORDERLY, NULL);
	else if (conn->uses_srq && READ_ONCE(peer->priv->srq.broken))
		ipoib_conn_abort(conn, IPOIB_END_BROKEN, "a shared queue failed");
	else if (ipoib_conn_is_live(conn) && ipoib_cm_is_unwanted(conn))
		ipoib_conn_close(conn);
	else if (conn->state == IPOIB_CONN_NEW && !ipoib_conn_has(conn, IPOIB_EVENT_REJ))
		ipoib_cm_admit(conn);
}

static void ipoib_cm_dispose(struct ipoib_conn *conn)
{
	ipoib_qp_destroy(conn);
	ipoib_limit_release(conn);
	if (conn->uses_srq)
		ipoib_srq_put(conn->peer->priv);
	ipoib_conn_free(conn);
}

/* Until one connection is up we do not know whether the peer takes several. */
static bool ipoib_cm_is_served(struct ipoib_peer *peer, unsigned int queue)
{
	struct ipoib_conn *conn;

	ipoib_for_each_conn(conn, peer)
		if (ipoib_conn_is_live(conn) &&
		    (ipoib_cm_serves(conn, queue) ||
		     (ipoib_conn_may_send(conn) && !rcu_access_pointer(peer->any_conn))))
			return true;
	return false;
}

static bool ipoib_cm_start(struct ipoib_peer *peer, unsigned int queue)
{
	struct ipoib_conn *conn;

	conn = ipoib_conn_create(peer, ipoib_cm_transport(peer), queue, GFP_KERNEL);
	if (!conn || ipoib_cm_add_conn(conn)) {
		kfree(conn);
		peer->retry_at = jiffies + IPOIB_BACKOFF_MIN;
		ipoib_peer_wake_at(peer, peer->retry_at);
		return false;
	}
	ipoib_count(peer->priv, IPOIB_CM_ATTEMPTS);
	return true;
}

static bool ipoib_cm_start_wanted(struct ipoib_peer *peer)
{
	unsigned long wanted = READ_ONCE(peer->wanted);
	unsigned int queue;

	if (!ipoib_cm_is_usable(peer->priv))
		WRITE_ONCE(peer->wanted, 0);
	if (!ipoib_cm_is_usable(peer->priv) || READ_ONCE(peer->retired) ||
	    !rcu_access_pointer(peer->path.ah))
		return false;

	for_each_set_bit(queue, &wanted, IPOIB_MAX_QUEUES) {
		if (ipoib_cm_is_served(peer, queue))
			continue;
		if (time_is_before_eq_jiffies(peer->retry_at))
			return ipoib_cm_start(peer, queue);
		ipoib_peer_wake_at(peer, peer->retry_at);
	}
	return false;
}

/* Returns true if anything changed, since one connection's step can affect another. */
static bool ipoib_cm_pass(struct ipoib_peer *peer, bool moved)
{
	struct ipoib_conn *conn, *closed = NULL;
	bool changed = false;

	ipoib_for_each_conn(conn, peer) {
		enum ipoib_conn_state state = conn->state;

		ipoib_cm_apply_policy(conn, moved);
		ipoib_conn_step(conn);
		changed |= conn->state != state;
		if (conn->state == IPOIB_CONN_CLOSED)
			closed = conn;
	}
	if (closed)
		ipoib_cm_dispose(closed);
	return ipoib_cm_start_wanted(peer) || changed || closed;
}

/* From the peer's work item. @moved: its connections lead to a LID that it has left. */
void ipoib_cm_step(struct ipoib_peer *peer, bool moved)
{
	if (moved) {
		WRITE_ONCE(peer->failures, 0);
		peer->retry_at = jiffies;
	}
	while (ipoib_cm_pass(peer, moved)) {
		moved = false;
		cond_resched();
	}
}

/* Closes every connection in an orderly way. Traffic opens new ones with today's settings. */
void ipoib_cm_renew(struct ipoib_dev *priv)
{
	spin_lock_bh(&priv->cm.lock);
	/* Pairs with the acquire in ipoib_cm_find_room(). */
	smp_store_release(&priv->cm.epoch, priv->cm.epoch + 1);
	spin_unlock_bh(&priv->cm.lock);
	ipoib_peers_kick_all(priv);
}

/* The same, and what they share is made anew too. */
void ipoib_cm_rebuild(struct ipoib_dev *priv)
{
	ipoib_srq_outdate(priv);
	ipoib_cm_renew(priv);
}

void ipoib_cm_init(struct ipoib_dev *priv)
{
	spin_lock_init(&priv->cm.lock);
	INIT_LIST_HEAD(&priv->cm.slots);
	mutex_init(&priv->srq.lock);
}
