// SPDX-License-Identifier: GPL-2.0
/* The limits on the number of connections, and evicting connections to stay within them. */
#include <linux/sizes.h>

#include "cm/conn.h"
#include "cm/spread.h"

/* A connection must have been idle this long to be evicted for traffic that can use UD instead. */
#define IPOIB_EVICT_MIN_IDLE	HZ
/*
 * How long a new connection waits for one eviction before it starts another. An orderly close takes
 * less time than this, even if the peer does not answer.
 */
#define IPOIB_EVICT_INTERVAL	(3 * HZ / 2)
/* The most connections with one remote port: enough for 512 interfaces, far below max_peers. */
#define IPOIB_MAX_PORT_CONNS	4096
/* A port with more connections than this is greedy. A plain peer's port usually needs fewer. */
#define IPOIB_FAIR_PORT_CONNS	8
/* A connection's memory for each slot of its send ring. On mlx4, the default 128 take 130 KiB. */
#define IPOIB_SEND_MEMORY	SZ_1K

/*
 * A remote port and how many connections it has. Connections are counted by port because a host can
 * invent QPNs and GIDs, but not LIDs.
 */
struct ipoib_holder {
	struct hlist_node node;
	u32 lid;
	unsigned int count;
};

/* Which connections may be evicted. */
struct ipoib_eviction {
	unsigned long min_idle;
	unsigned int claimant_has;	/* how many connections the port that needs room has */
	bool half_open_only;
};

static struct ipoib_holder *ipoib_limit_find_holder(const struct ipoib_conn *conn)
{
	struct ipoib_limits *limits = &conn->peer->priv->limits;
	u32 lid = ipoib_conn_port(conn);
	struct ipoib_holder *holder;

	lockdep_assert_held(&limits->lock);

	hash_for_each_possible(limits->holders, holder, node, lid)
		if (holder->lid == lid)
			return holder;
	return NULL;
}

/* How many other connections the port at the far end of @conn has. */
static unsigned int ipoib_limit_port_has(const struct ipoib_conn *conn)
{
	const struct ipoib_holder *holder = ipoib_limit_find_holder(conn);

	return holder ? holder->count - !!conn->limit.holder : 0;
}

/* Whether the port at the far end of @conn has more than its fair number of connections. */
bool ipoib_limit_port_is_greedy(const struct ipoib_conn *conn)
{
	struct ipoib_limits *limits = &conn->peer->priv->limits;
	bool greedy;

	spin_lock_bh(&limits->lock);
	greedy = ipoib_limit_port_has(conn) > IPOIB_FAIR_PORT_CONNS;
	spin_unlock_bh(&limits->lock);
	return greedy;
}

static bool ipoib_limit_is_evictable(const struct ipoib_conn *conn)
{
	return READ_ONCE(conn->state) != IPOIB_CONN_NEW && ipoib_conn_is_live(conn) &&
	       !ipoib_conn_has(conn, IPOIB_EVENT_EVICT);
}

/*
 * Whether @rule allows evicting @conn. A port never loses a connection to a port that has more
 * connections. A port that has at least two more than the claimant loses even a busy connection.
 * Otherwise @conn must have been idle for the time that @rule asks.
 */
static bool ipoib_limit_qualifies(const struct ipoib_conn *conn, const struct ipoib_eviction *rule)
{
	unsigned int has = conn->limit.holder->count;

	if (!ipoib_limit_is_evictable(conn) || has < rule->claimant_has ||
	    (rule->half_open_only && !READ_ONCE(conn->limit.half_open)))
		return false;
	return has > rule->claimant_has + 1 ||
	       time_is_before_eq_jiffies(ipoib_conn_last_used(conn) + rule->min_idle);
}

static bool ipoib_limit_goes_before(const struct ipoib_conn *conn, const struct ipoib_conn *other)
{
	if (conn->limit.holder->count != other->limit.holder->count)
		return conn->limit.holder->count > other->limit.holder->count;
	return time_before(ipoib_conn_last_used(conn), ipoib_conn_last_used(other));
}

/*
 * Of the connections that @rule allows, evicts the longest idle one of the port that has the most.
 * Returns false if @rule allows none.
 */
static bool ipoib_limit_evict(struct ipoib_dev *priv, const struct ipoib_eviction *rule)
{
	struct ipoib_conn *conn, *victim = NULL;

	lockdep_assert_held(&priv->limits.lock);

	list_for_each_entry(conn, &priv->limits.conns, limit.node)
		if (ipoib_limit_qualifies(conn, rule) &&
		    (!victim || ipoib_limit_goes_before(conn, victim)))
			victim = conn;
	if (!victim)
		return false;

	ipoib_count(priv, IPOIB_CM_EVICTIONS);
	ipoib_conn_signal(victim, IPOIB_EVENT_EVICT);
	return true;
}

/*
 * Whether traffic may be lost without @conn. A plain peer that calls us does not fall back to UD,
 * and a packet that is held for a connection is usually too large for UD.
 */
static bool ipoib_limit_is_urgent(const struct ipoib_conn *conn)
{
	return conn->active ? ipoib_hold_count(&conn->peer->hold) : !conn->hs.offer.caps;
}

/*
 * Evicts a connection to make room for @conn. Returns true if an eviction for @conn is under way,
 * whether this call or an earlier one started it.
 */
static bool ipoib_limit_make_room(struct ipoib_conn *conn, unsigned long min_idle)
{
	struct ipoib_eviction rule = { min_idle, ipoib_limit_port_has(conn) };

	if (time_is_after_jiffies(conn->limit.evict_at))
		return true;
	/* A second connection of the same class only adds speed, which is not worth an eviction. */
	if (!ipoib_limit_is_urgent(conn) && ipoib_spread_has_class(conn->peer, conn->qos))
		return false;
	if (!ipoib_limit_evict(conn->peer->priv, &rule))
		return false;

	conn->limit.evict_at = jiffies + IPOIB_EVICT_INTERVAL;
	return true;
}

/*
 * Returns the limit on connections that applies to @conn. Any host can ask for connections, so
 * their send rings together may take no more than three quarters of the memory.
 */
static unsigned int ipoib_limit_now(const struct ipoib_conn *conn)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_connections);
	unsigned int each = ipoib_qp_depth(conn->peer->priv) * IPOIB_SEND_MEMORY;

	if (!conn->admission.srq->ib_srq)
		limit = min(limit, conn->admission.srq->own_rq_limit);
	return min_t(u64, limit, div_u64((u64)totalram_pages() * PAGE_SIZE * 3 / 4, each));
}

static int ipoib_limit_add(struct ipoib_conn *conn)
{
	struct ipoib_limits *limits = &conn->peer->priv->limits;
	struct ipoib_holder *holder = ipoib_limit_find_holder(conn);

	if (!holder) {
		holder = kzalloc(sizeof(*holder), GFP_ATOMIC | __GFP_NOWARN);
		if (!holder)
			return -ENOMEM;
		holder->lid = ipoib_conn_port(conn);
		hash_add(limits->holders, &holder->node, holder->lid);
	}
	holder->count++;
	conn->limit.holder = holder;
	list_add_tail(&conn->limit.node, &limits->conns);
	WRITE_ONCE(limits->count, limits->count + 1);
	return 0;
}

/*
 * Counts @conn against the limits. Returns 0 if @conn is admitted, -EAGAIN if it should wait for
 * room, -EBUSY if no eviction can make room and @conn is not urgent, or -ENOMEM.
 */
int ipoib_limit_admit(struct ipoib_conn *conn)
{
	struct ipoib_limits *limits = &conn->peer->priv->limits;
	unsigned int limit = ipoib_limit_now(conn);
	bool urgent = ipoib_limit_is_urgent(conn);
	int err;

	if (conn->limit.holder)
		return 0;

	/*
	 * Evict nothing while the count is above the limit. One eviction would make no room then,
	 * and the victim's next connection would cause another eviction.
	 */
	spin_lock_bh(&limits->lock);
	if (limits->count > limit)
		err = urgent ? -EAGAIN : -EBUSY;
	else if (limits->count < limit && ipoib_limit_port_has(conn) < IPOIB_MAX_PORT_CONNS)
		err = ipoib_limit_add(conn);
	else if (ipoib_limit_make_room(conn, urgent ? 0 : IPOIB_EVICT_MIN_IDLE) || urgent)
		err = -EAGAIN;
	else
		err = -EBUSY;
	spin_unlock_bh(&limits->lock);
	return err;
}

/*
 * The adapter has refused a QP for @conn, so evict another connection to free a QP. A busy
 * connection is spared, unless its port has at least two more connections than the port of @conn:
 * the adapter may have lacked memory and not QPs, and then an eviction does not help.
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
	struct ipoib_holder *holder = conn->limit.holder;

	if (!holder)
		return;

	spin_lock_bh(&limits->lock);
	list_del(&conn->limit.node);
	WRITE_ONCE(limits->count, limits->count - 1);
	if (!--holder->count) {
		hash_del(&holder->node);
		kfree(holder);
	}
	spin_unlock_bh(&limits->lock);
}

/*
 * Counts an incoming connection as half open. Above max_half_open, another half-open connection is
 * evicted. Above twice that limit, evictions are not keeping up, so this fails and the REQ is
 * dropped.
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
		ipoib_limit_evict(priv, &(struct ipoib_eviction) { .half_open_only = true });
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
		ipoib_limit_evict(priv, &(struct ipoib_eviction) {});
		spin_unlock_bh(&priv->limits.lock);
		cond_resched();
	}
}

void ipoib_limits_init(struct ipoib_dev *priv)
{
	spin_lock_init(&priv->limits.lock);
	INIT_LIST_HEAD(&priv->limits.conns);
	hash_init(priv->limits.holders);
}
