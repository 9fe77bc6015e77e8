// SPDX-License-Identifier: GPL-2.0
/* The limits on the number of connections, and evicting connections to stay within them. */
#include "cm/conn.h"

/* A connection must have been idle this long to be evicted for traffic that can use UD instead. */
#define IPOIB_EVICT_MIN_IDLE	HZ
/*
 * How long a new connection waits for one eviction before it starts another. An
 * orderly close takes less, even if the peer does not answer.
 */
#define IPOIB_EVICT_INTERVAL	(3 * HZ / 2)

static bool ipoib_limit_is_evictable(const struct ipoib_conn *conn)
{
	return READ_ONCE(conn->state) != IPOIB_CONN_NEW && ipoib_conn_is_live(conn) &&
	       !ipoib_conn_has(conn, IPOIB_EVENT_EVICT);
}

static bool ipoib_limit_evict(struct ipoib_dev *priv, unsigned long min_idle, bool half_open_only)
{
	struct ipoib_conn *conn, *idlest = NULL;

	lockdep_assert_held(&priv->limits.lock);

	list_for_each_entry(conn, &priv->limits.conns, limit.node)
		if (ipoib_limit_is_evictable(conn) &&
		    (!half_open_only || READ_ONCE(conn->limit.half_open)) &&
		    (!idlest ||
		     time_before(ipoib_conn_last_used(conn), ipoib_conn_last_used(idlest))))
			idlest = conn;
	if (!idlest || time_is_after_jiffies(ipoib_conn_last_used(idlest) + min_idle))
		return false;

	ipoib_count(priv, IPOIB_CM_EVICTIONS);
	ipoib_conn_signal(idlest, IPOIB_EVENT_EVICT);
	return true;
}

/*
 * Whether traffic is lost without @conn: a plain peer does not fall back to UD,
 * and a held packet is too large for it.
 */
static bool ipoib_limit_is_urgent(const struct ipoib_conn *conn)
{
	return conn->active ? ipoib_hold_count(&conn->peer->hold) : !conn->hs.offer.caps;
}

/* Evicts a connection for @conn. Returns true if that, or an earlier eviction, is under way. */
static bool ipoib_limit_make_room(struct ipoib_conn *conn, unsigned long min_idle)
{
	if (time_is_after_jiffies(conn->limit.evict_at))
		return true;
	/* A second connection to the same peer only adds speed, which is not worth an eviction. */
	if (!ipoib_limit_is_urgent(conn) && rcu_access_pointer(conn->peer->conns.any))
		return false;
	if (!ipoib_limit_evict(conn->peer->priv, min_idle, false))
		return false;

	conn->limit.evict_at = jiffies + IPOIB_EVICT_INTERVAL;
	return true;
}

/* Counts @conn against the limit. Returns -EAGAIN while an eviction makes room, or -EBUSY. */
int ipoib_limit_admit(struct ipoib_conn *conn)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_connections);
	struct ipoib_dev *priv = conn->peer->priv;
	struct ipoib_limits *limits = &priv->limits;
	bool urgent = ipoib_limit_is_urgent(conn);
	int err = 0;

	if (!list_empty(&conn->limit.node))
		return 0;
	if (!priv->srq.ib_srq)
		limit = min(limit, priv->srq.own_rq_limit);

	spin_lock_bh(&limits->lock);
	if (limits->count < limit) {
		list_add_tail(&conn->limit.node, &limits->conns);
		WRITE_ONCE(limits->count, limits->count + 1);
	} else if (ipoib_limit_make_room(conn, urgent ? 0 : IPOIB_EVICT_MIN_IDLE) || urgent) {
		err = -EAGAIN;
	} else {
		err = -EBUSY;
	}
	spin_unlock_bh(&limits->lock);
	return err;
}

/*
 * The adapter has refused a QP for @conn: evict another connection to free one. Only an idle one,
 * because the adapter may have lacked memory instead, and then this does not help.
 */
bool ipoib_limit_claim_idle_qp(struct ipoib_conn *conn)
{
	struct ipoib_limits *limits = &conn->peer->priv->limits;
	bool claimed;

	spin_lock_bh(&limits->lock);
	claimed = ipoib_limit_make_room(conn, IPOIB_EVICT_MIN_IDLE);
	spin_unlock_bh(&limits->lock);
	return claimed;
}

void ipoib_limit_release(struct ipoib_conn *conn)
{
	struct ipoib_limits *limits = &conn->peer->priv->limits;

	spin_lock_bh(&limits->lock);
	if (!list_empty(&conn->limit.node)) {
		list_del_init(&conn->limit.node);
		WRITE_ONCE(limits->count, limits->count - 1);
	}
	spin_unlock_bh(&limits->lock);
}

/*
 * Counts an incoming connection as half open. Above the limit the oldest half-open one is
 * evicted. Above twice the limit, evictions are not keeping up, and the REQ is dropped.
 */
int ipoib_limit_enter_half_open(struct ipoib_conn *conn)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_half_open);
	struct ipoib_dev *priv = conn->peer->priv;
	unsigned int count = atomic_inc_return(&priv->limits.half_open);

	if (count > 2 * limit) {
		atomic_dec(&priv->limits.half_open);
		return -ENOSPC;
	}

	conn->limit.half_open = true;
	if (count > limit) {
		spin_lock_bh(&priv->limits.lock);
		ipoib_limit_evict(priv, 0, true);
		spin_unlock_bh(&priv->limits.lock);
	}
	return 0;
}

void ipoib_limit_leave_half_open(struct ipoib_conn *conn)
{
	if (conn->limit.half_open)
		atomic_dec(&conn->peer->priv->limits.half_open);
	WRITE_ONCE(conn->limit.half_open, false);
}

/* Evicts connections after max_connections has been lowered. */
void ipoib_limit_trim(struct ipoib_dev *priv)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_connections), live = 0;
	struct ipoib_conn *conn;

	if (READ_ONCE(priv->limits.count) <= limit)
		return;

	spin_lock_bh(&priv->limits.lock);
	list_for_each_entry(conn, &priv->limits.conns, limit.node)
		live += ipoib_limit_is_evictable(conn);
	spin_unlock_bh(&priv->limits.lock);

	while (live-- > limit) {
		spin_lock_bh(&priv->limits.lock);
		ipoib_limit_evict(priv, 0, false);
		spin_unlock_bh(&priv->limits.lock);
		cond_resched();
	}
}

void ipoib_limit_init(struct ipoib_conn *conn)
{
	INIT_LIST_HEAD(&conn->limit.node);
	conn->limit.evict_at = jiffies;
}

void ipoib_limits_init(struct ipoib_dev *priv)
{
	spin_lock_init(&priv->limits.lock);
	INIT_LIST_HEAD(&priv->limits.conns);
}
