// SPDX-License-Identifier: GPL-2.0
/*
 * Which path each connection takes.
 *
 * The connection for queue N belongs on path N, modulo the number of paths. Both hosts open
 * connections, and with that rule they spread them evenly without a word to each other. The queues
 * of a dead path borrow other connections, and keep trying to open their own.
 */
#include "cm/spread.h"

/* Whether senders have a connection of this QoS class. */
bool ipoib_spread_has_class(struct ipoib_peer *peer, u16 qos)
{
	struct ipoib_conn *conn;

	ipoib_for_each_conn(conn, peer)
		if (conn->routed && conn->qos == qos)
			return true;
	return false;
}

/* Returns the path, NULL while the SA is being asked for it, or an ERR_PTR() if that has failed. */
static struct ipoib_path *ipoib_spread_try(struct ipoib_peer *peer, u16 qos, unsigned int queue)
{
	struct ipoib_path *path = ipoib_path_get(peer, qos, queue % ipoib_path_count(peer->priv));

	if (path && path->dlid)
		return path;
	return path && !path->failures && !peer->path.failures ? NULL : ERR_PTR(-ENOENT);
}

/*
 * Returns the path for a new connection, or NULL if the connection has to wait. All queues of a
 * class depend on its first connection. That one therefore takes the path after the last that has
 * failed, and @queue is changed to the queue of that path.
 */
struct ipoib_path *ipoib_spread_choose(struct ipoib_peer *peer, u16 qos, unsigned int *queue)
{
	unsigned int i, count = ipoib_path_count(peer->priv);
	bool first = !ipoib_spread_has_class(peer, qos);
	struct ipoib_path *path;

	if (count > 1 && first) {
		for (i = 0; i < count; i++) {
			*queue = (peer->retry.first_path + i) % count;
			if (!IS_ERR(ipoib_spread_try(peer, qos, *queue)))
				break;
		}
	}

	/* If the SA does not give the right path, the class's first or the main one stands in. */
	path = ipoib_spread_try(peer, qos, *queue);
	if (IS_ERR(path))
		path = ipoib_spread_try(peer, qos, 0);
	if (IS_ERR(path))
		path = &peer->path;
	if (!first && path && path->unanswered && time_is_after_jiffies(path->redial_at)) {
		ipoib_peer_wake_at(peer, path->redial_at);
		return NULL;
	}
	return path;
}

/* Whether the SA has since given a connection of ours another LID or service level than it has. */
bool ipoib_spread_is_misplaced(const struct ipoib_conn *conn)
{
	struct ipoib_path *path;

	/* Looking at the path would keep it in use, and have a new SM asked for it. */
	if (time_is_before_jiffies(ipoib_conn_last_used(conn) + IPOIB_ACTIVE_TIME))
		return false;

	path = ipoib_spread_try(conn->peer, conn->qos, conn->queue);
	return !IS_ERR_OR_NULL(path) && (path->dlid != conn->lid || path->sl != conn->sl);
}

/* The index of the path that a connection takes, whichever host has opened it. */
unsigned int ipoib_spread_index(const struct ipoib_conn *conn)
{
	return (conn->lid ^ conn->peer->path.dlid) % ipoib_path_count(conn->peer->priv);
}

/*
 * The adapter has run out of retries on @conn. Other connections on its path would each lose
 * packets for as long again, and hold up every change of the route meanwhile, so they fail too.
 * Those of another class do not: a busy lane can starve one class and spare the other.
 */
void ipoib_spread_path_failed(struct ipoib_conn *conn)
{
	struct ipoib_conn *other;

	if (ipoib_path_count(conn->peer->priv) == 1)
		return;

	ipoib_for_each_conn(other, conn->peer) {
		if (other->lid != conn->lid || other->qos != conn->qos ||
		    (other->state != IPOIB_CONN_ESTABLISHED &&
		     other->state != IPOIB_CONN_FINISHING))
			continue;
		other->path_failed = true;
		ipoib_conn_qp_failed(other, "another connection on its path has failed");
	}
}

static bool ipoib_spread_is_silent(const struct ipoib_conn *conn)
{
	return !ipoib_sq_is_busy(&conn->sq) &&
	       time_is_before_jiffies(READ_ONCE(conn->last_rx) + IPOIB_TICK / 2) &&
	       time_is_before_jiffies(READ_ONCE(conn->sq.progress) + IPOIB_TICK / 2);
}

/*
 * Keeps the datagrams on a path that works. A connection that we only receive on never fails, and
 * the peer's DREQ dies with the path. So a silent one on the datagrams' path is sent a keepalive.
 */
void ipoib_spread_datagrams(struct ipoib_peer *peer)
{
	struct ipoib_conn *conn, *witness = NULL;
	unsigned long indexes = 0;

	if (ipoib_path_count(peer->priv) == 1 || !ipoib_peer_is_active(peer))
		return;

	ipoib_for_each_conn(conn, peer) {
		if (!conn->routed)
			continue;
		indexes |= BIT(ipoib_spread_index(conn));
		if (!witness && ipoib_spread_index(conn) == peer->path.ah_index)
			witness = conn;
	}
	if (witness && !is_power_of_2(indexes) && witness->hs.caps &&
	    witness->transport == IPOIB_RC && ipoib_spread_is_silent(witness))
		ipoib_qp_send_keepalive(witness);
	if (indexes)
		ipoib_path_follow_conns(peer, indexes);
}
