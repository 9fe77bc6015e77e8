// SPDX-License-Identifier: GPL-2.0
/* What follows when a connection ends: the log line, and when and how to connect again. */
#include "cm/dry.h"
#include "cm/retry.h"
#include "cm/spread.h"

#define IPOIB_BACKOFF_MIN		(HZ / 4)
#define IPOIB_BACKOFF_MAX_SHIFT		7
#define IPOIB_MAX_FAILED_ACCEPTS	3
#define IPOIB_REFUSAL_FAILURES		3
/*
 * The longest wait between attempts to reach a peer that seems to be away, while packets are held
 * for the peer or after it has been heard from.
 */
#define IPOIB_AWAY_WAIT			(HZ / 10)

/* Allows the next attempt at once. */
void ipoib_retry_reset(struct ipoib_peer *peer)
{
	struct ipoib_path *path;

	ipoib_for_each_path(path, peer)
		path->unanswered = 0;
	WRITE_ONCE(peer->retry.failures, 0);
	WRITE_ONCE(peer->retry.refusals, 0);
	peer->retry.silent = false;
	peer->retry.at = jiffies;
}

bool ipoib_retry_is_refused(const struct ipoib_peer *peer)
{
	return READ_ONCE(peer->retry.refusals) >= IPOIB_REFUSAL_FAILURES;
}

/* When the next attempt may start. */
unsigned long ipoib_retry_next(const struct ipoib_peer *peer)
{
	const struct ipoib_peer_retry *retry = &peer->retry;
	unsigned long soon = retry->failed_at + IPOIB_AWAY_WAIT;
	unsigned long wanted_at = READ_ONCE(peer->tx.wanted_at);
	unsigned long asked_at = READ_ONCE(peer->tx.asked_at);

	/*
	 * We have just answered the peer's ARP, so the peer is about to send a REQ. Let it go
	 * first: a plain peer loses packets while our verbs calls delay the REP.
	 */
	if (time_in_range(jiffies, asked_at, asked_at + 2))
		return asked_at + 3;
	if (READ_ONCE(peer->tx.small_talk) && time_in_range(jiffies, wanted_at, wanted_at + 1))
		return wanted_at + 2;
	if (retry->silent && !ipoib_retry_is_refused(peer) && time_before(soon, retry->at) &&
	    (retry->heard || ipoib_hold_count(&peer->hold)))
		return soon;
	return retry->at;
}

/* Records that an attempt to connect is starting. */
void ipoib_retry_attempt(struct ipoib_peer *peer)
{
	ipoib_count(peer->priv, IPOIB_CM_ATTEMPTS);
	if (peer->retry.silent)
		return;
	peer->retry.silence_from = jiffies;
	peer->retry.heard = false;
}

/* Records when the peer first showed a sign of life after retry.silence_from. */
void ipoib_retry_listen(struct ipoib_peer *peer)
{
	if (peer->retry.heard || !time_after(READ_ONCE(peer->last_heard), peer->retry.silence_from))
		return;
	peer->retry.heard = true;
	peer->retry.heard_at = jiffies;
}

/* Allows the next attempt after the shortest wait, and counts no failure. */
void ipoib_retry_soon(struct ipoib_peer *peer)
{
	peer->retry.at = jiffies + IPOIB_BACKOFF_MIN;
}

void ipoib_retry_accepted(struct ipoib_dev *priv)
{
	atomic_set(&priv->failed_accepts, 0);
}

/*
 * Whether the peer is known to be present although it accepts no connection. We can only tell which
 * port a packet came from, and the sender on that port may be the peer's successor after a reboot.
 * So after a new QPN has appeared at the peer's GID, wait until the packets held for the old QPN
 * have expired.
 */
static bool ipoib_retry_peer_is_there(const struct ipoib_peer *peer)
{
	return peer->retry.heard && time_is_before_jiffies(peer->retry.heard_at + IPOIB_TICK) &&
	       time_is_before_eq_jiffies(READ_ONCE(peer->entry.sibling_at) + 2 * IPOIB_ACTIVE_TIME);
}

/*
 * A host that is down does not answer, and a host whose interface is down has no listener. Such a
 * failure counts as a refusal only if the peer has been heard from, and REQs sent after that have
 * failed too. The difference matters: a refusal lowers the path MTU, which the stack remembers for
 * ten minutes.
 */
static void ipoib_retry_count_refusal(struct ipoib_conn *conn, enum ipoib_conn_end end)
{
	struct ipoib_peer_retry *retry = &conn->peer->retry;

	retry->silent = end == IPOIB_END_NO_ANSWER ||
			(end == IPOIB_END_REJECTED &&
			 conn->hs.rej_reason == IB_CM_REJ_INVALID_SERVICE_ID);
	if (!retry->silent)
		WRITE_ONCE(retry->refusals, min(retry->refusals + 1, IPOIB_REFUSAL_FAILURES));
	else if (ipoib_retry_peer_is_there(conn->peer))
		WRITE_ONCE(retry->refusals, IPOIB_REFUSAL_FAILURES);
}

static void ipoib_retry_back_off(struct ipoib_conn *conn, enum ipoib_conn_end end)
{
	/* The CM has repeated an unanswered REQ for seconds, so it counts as several failures. */
	unsigned int weight = end == IPOIB_END_NO_ANSWER ? IPOIB_REFUSAL_FAILURES : 1;
	struct ipoib_peer_retry *retry = &conn->peer->retry;
	unsigned int failures = min(retry->failures + weight, IPOIB_BACKOFF_MAX_SHIFT + 1U);
	struct ipoib_path *path = conn->path;

	/* If the peer answers on other paths, back off on the silent path alone. */
	if (end == IPOIB_END_NO_ANSWER && ipoib_path_count(conn->peer->priv) > 1 &&
	    ipoib_spread_has_class(conn->peer, conn->qos)) {
		path->unanswered = min(path->unanswered + weight, IPOIB_BACKOFF_MAX_SHIFT + 1U);
		path->redial_at = jiffies + (IPOIB_BACKOFF_MIN << (path->unanswered - 1));
		return;
	}

	ipoib_retry_count_refusal(conn, end);
	WRITE_ONCE(retry->failures, failures);
	retry->failed_at = jiffies;
	retry->at = jiffies + (IPOIB_BACKOFF_MIN << (failures - 1));
}

/*
 * Switches to the other service ID, or from UC to RC, if the failure calls for a switch. Returns
 * true if the next attempt should then follow at once.
 */
static bool ipoib_retry_adapt(struct ipoib_conn *conn, enum ipoib_conn_end end)
{
	struct ipoib_peer *peer = conn->peer;
	bool rejected = end == IPOIB_END_REJECTED;

	if (rejected && conn->hs.rej_reason == IB_CM_REJ_INVALID_SERVICE_ID) {
		peer->retry.rfc_service = !peer->retry.rfc_service;
		return peer->retry.rfc_service;
	}
	if (conn->qp.uc_refused || (conn->transport == IPOIB_UC && rejected &&
				    conn->hs.rej_reason == IB_CM_REJ_INVALID_TRANSPORT_TYPE)) {
		peer->retry.no_uc = true;
		return true;
	}
	return false;
}

/*
 * A plain peer does not fall back to UD, so rejecting its REQ cuts the peer off. After a few such
 * failures netdev/port.c takes the RC flag out of our address, which makes plain peers use UD.
 * Removing the flag affects all peers, so a failure counts only if it comes from a shortage on this
 * host, and the sender's port has not caused the shortage by being greedy.
 */
static void ipoib_retry_accept_failed(struct ipoib_conn *conn, enum ipoib_conn_end end,
				      const char *why)
{
	struct ipoib_dev *priv = conn->peer->priv;

	ipoib_warn(priv, "cannot accept a connection from %pI6c: %s\n", conn->peer->addr.gid, why);
	if (end == IPOIB_END_LOCAL && !conn->hs.offer.caps && !ipoib_limit_port_is_greedy(conn) &&
	    atomic_inc_return(&priv->failed_accepts) % IPOIB_MAX_FAILED_ACCEPTS == 0)
		ipoib_port_notify(priv, IPOIB_PORT_CM_FAILED);
}

static bool ipoib_retry_failed_here(enum ipoib_conn_end end)
{
	return end == IPOIB_END_LOCAL || end == IPOIB_END_UNUSABLE;
}

static void ipoib_retry_note_failure(struct ipoib_conn *conn, enum ipoib_conn_end end,
				     const char *why)
{
	static const char * const what[] = {
		[IPOIB_END_LOCAL] = "cannot connect",
		[IPOIB_END_UNUSABLE] = "cannot connect",
		[IPOIB_END_REJECTED] = "connection rejected",
		[IPOIB_END_NO_ANSWER] = "connection request",
		[IPOIB_END_BROKEN] = "connection lost",
	};
	struct ipoib_peer *peer = conn->peer;

	ipoib_count(peer->priv, IPOIB_CM_FAILURES);
	ipoib_peer_set_error(peer, what[end], why);
	if (end == IPOIB_END_NO_ANSWER || end == IPOIB_END_BROKEN) {
		ipoib_path_mark_stale(peer);
		peer->retry.first_path = ipoib_spread_index(conn) + 1;
	}

	if (ipoib_retry_failed_here(end) && !conn->active) {
		ipoib_retry_accept_failed(conn, end, why);
	} else if (!peer->retry.logged) {
		peer->retry.logged = true;
		ipoib_warn(peer->priv, "%pI6c: %s: %s; using %s meanwhile\n", peer->addr.gid,
			   what[end], why,
			   rcu_access_pointer(peer->route.any) ? "other connections" : "datagrams");
	}
}

static bool ipoib_retry_has_carried_data(const struct ipoib_conn *conn)
{
	return conn->sq.sent.packets || ipoib_conn_has(conn, IPOIB_EVENT_HEARD);
}

/*
 * @conn is leaving the established state. If it has carried data and we could send on it, the
 * failures before it are forgotten. Call this before the route drops @conn, or senders would act on
 * refusals that are older than the connection.
 */
void ipoib_retry_conn_leaving(struct ipoib_conn *conn)
{
	if (!ipoib_retry_has_carried_data(conn) || !ipoib_conn_may_send(conn))
		return;

	ipoib_retry_reset(conn->peer);
	conn->peer->retry.logged = false;
}

void ipoib_retry_conn_ended(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
			    bool was_established)
{
	bool proven = was_established && ipoib_retry_has_carried_data(conn);
	struct ipoib_peer *peer = conn->peer;

	if (!conn->active && !was_established) {
		/*
		 * The peer opened this connection, so retrying is the peer's job. Only a failure on
		 * this host is worth noting.
		 */
		if (ipoib_retry_failed_here(end))
			ipoib_retry_note_failure(conn, end, why);
		return;
	}
	if (conn->active && !was_established && ipoib_retry_adapt(conn, end))
		return;

	/* A host that only claims to be the peer must not affect our attempts to reach the peer. */
	if (!conn->active && peer->path.dlid && !ipoib_conn_leads_to_peer(conn))
		return;

	/* The next packet asks for a connection again, so an idle peer gets no new attempt. */
	ipoib_peer_want_none(peer);
	if (end == IPOIB_END_REJECTED && conn->hs.crossed) {
		ipoib_retry_soon(peer);
	} else if (end == IPOIB_END_DRY) {
		peer->retry.at = ipoib_dry_conn_ended(conn);
	} else if (end != IPOIB_END_ORDERLY) {
		ipoib_retry_note_failure(conn, end, why);
		if (!proven && ipoib_conn_may_send(conn))
			ipoib_retry_back_off(conn, end);
		/*
		 * The only path in use to this peer has died. The next packet would be lost as a
		 * datagram on the dead path, so ask now for a connection, which will take another
		 * path. A connection of any class will do.
		 */
		if (proven && ipoib_path_count(peer->priv) > 1 &&
		    READ_ONCE(conn->sq.error) == IB_WC_RETRY_EXC_ERR &&
		    !rcu_access_pointer(peer->route.any))
			ipoib_peer_want_conn(peer, 0, 0);
	}
}
