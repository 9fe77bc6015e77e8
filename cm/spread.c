// SPDX-License-Identifier: GPL-2.0
/*
 * Which path each connection takes.
 *
 * The connection for queue N belongs on path N, modulo the number of paths. Both hosts open
 * connections, and with that rule they spread the connections evenly without having to negotiate.
 * The queues of a dead path borrow other connections, and keep trying to open their own.
 */
#include "cm/spread.h"

/* Whether the route has a connection of the QoS class @qos. */
bool ipoib_spread_has_class(struct ipoib_peer *peer, u16 qos)
{
	struct ipoib_conn *conn;

	ipoib_for_each_conn(conn, peer)
		if (conn->routed && conn->qos == qos)
			return true;
	return false;
}

/*
 * Returns the path that @queue belongs on, or NULL while the SA is being asked for it. Returns an
 * ERR_PTR() if the path cannot be added, or if it is still unknown and the last query for it or for
 * the main path has failed.
 */
static struct ipoib_path *ipoib_spread_try(struct ipoib_peer *peer, u16 qos, unsigned int queue)
{
	struct ipoib_path *path = ipoib_path_get(peer, qos, queue % ipoib_path_count(peer->priv));

	if (path && path->dlid)
		return path;
	return path && !path->failures && !peer->path.failures ? NULL : ERR_PTR(-ENOENT);
}

/*
 * Returns the path for a new connection, or NULL if the connection has to wait. All queues of a
 * class depend on the class's first connection, which must not be stuck on a dead path. So the
 * first connection takes the path after the one that failed last, and *@queue is changed to the
 * queue that belongs on the chosen path.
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

	/* If the SA does not give the right path, use the class's path 0, or else the main path. */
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

/*
 * Whether the path that the active connection @conn belongs on now has another LID or service level
 * than @conn was opened with.
 */
bool ipoib_spread_is_misplaced(const struct ipoib_conn *conn)
{
	struct ipoib_path *path;

	/*
	 * Skip an idle connection. Looking up its path would mark the path as in use, and the path
	 * would then be asked for again whenever there is a new SM.
	 */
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
 * The adapter has run out of retries on @conn. Each other connection on the same path would lose
 * packets for just as long before it failed, and would delay every change of route meanwhile, so
 * fail those connections now. Connections of another QoS class are spared, because a busy virtual
 * lane can starve one class and not another.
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
 * Keeps the datagrams on a path that works, which only a connection on the path can show. A
 * connection on which we only receive never fails, and if its path dies, the peer's DREQ is lost
 * too. So a silent connection on the datagrams' path is sent a keepalive, which fails if the path
 * is dead.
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
