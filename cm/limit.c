// SPDX-License-Identifier: GPL-2.0
/* The limits on connections, and who makes room at them. */
#include "cm/limit.h"

/* A connection in use is not given up for one that can make do with UD. */
#define IPOIB_EVICT_MIN_IDLE	HZ
/* Longer than an orderly close takes if the peer does not answer. */
#define IPOIB_EVICT_INTERVAL	(3 * HZ / 2)

static bool ipoib_limit_is_evictable(const struct ipoib_conn *conn)
{
	return READ_ONCE(conn->state) != IPOIB_CONN_NEW && ipoib_conn_is_live(conn) &&
	       !ipoib_conn_has(conn, IPOIB_EVENT_EVICT);
}

static bool ipoib_limit_evict(struct ipoib_dev *priv, unsigned long min_idle, bool half_open_only)
{
	struct ipoib_conn *conn, *idlest = NULL;

	lockdep_assert_held(&priv->cm.lock);

	list_for_each_entry(conn, &priv->cm.slots, slot)
		if (ipoib_limit_is_evictable(conn) &&
		    (!half_open_only || READ_ONCE(conn->half_open)) &&
		    (!idlest ||
		     time_before(ipoib_conn_last_used(conn), ipoib_conn_last_used(idlest))))
			idlest = conn;
	if (!idlest || time_is_after_jiffies(ipoib_conn_last_used(idlest) + min_idle))
		return false;

	ipoib_count(priv, IPOIB_CM_EVICTIONS);
	ipoib_conn_signal(idlest, IPOIB_EVENT_EVICT);
	return true;
}

/* A plain peer has no fallback to UD, and neither has a held packet. */
static bool ipoib_limit_is_urgent(const struct ipoib_conn *conn)
{
	return conn->active ? ipoib_hold_count(&conn->peer->hold) : !conn->offer.caps;
}

/* Returns true if a connection is on its way out for the sake of @conn. */
static bool ipoib_limit_make_room(struct ipoib_conn *conn, unsigned long min_idle)
{
	if (time_is_after_jiffies(conn->evict_at))
		return true;
	/* A further connection to the same peer is only a matter of speed. */
	if (!ipoib_limit_is_urgent(conn) && rcu_access_pointer(conn->peer->any_conn))
		return false;
	if (!ipoib_limit_evict(conn->peer->priv, min_idle, false))
		return false;

	conn->evict_at = jiffies + IPOIB_EVICT_INTERVAL;
	return true;
}

/* Returns -EAGAIN while room is being made, -EBUSY if none will be. */
int ipoib_limit_admit(struct ipoib_conn *conn)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_connections);
	struct ipoib_dev *priv = conn->peer->priv;
	struct ipoib_cm *cm = &priv->cm;
	bool urgent = ipoib_limit_is_urgent(conn);
	int err = 0;

	if (!list_empty(&conn->slot))
		return 0;
	if (!priv->srq.ib_srq)
		limit = min(limit, priv->srq.own_rq_limit);

	spin_lock_bh(&cm->lock);
	if (cm->nr_slots < limit) {
		list_add_tail(&conn->slot, &cm->slots);
		WRITE_ONCE(cm->nr_slots, cm->nr_slots + 1);
	} else {
		err = ipoib_limit_make_room(conn, urgent ? 0 : IPOIB_EVICT_MIN_IDLE) || urgent ?
		      -EAGAIN : -EBUSY;
	}
	spin_unlock_bh(&cm->lock);
	return err;
}

/* Never one that is in use: what the adapter lacked may have been memory. */
bool ipoib_limit_claim_idle_qp(struct ipoib_conn *conn)
{
	struct ipoib_cm *cm = &conn->peer->priv->cm;
	bool claimed;

	spin_lock_bh(&cm->lock);
	claimed = ipoib_limit_make_room(conn, IPOIB_EVICT_MIN_IDLE);
	spin_unlock_bh(&cm->lock);
	return claimed;
}

void ipoib_limit_release(struct ipoib_conn *conn)
{
	struct ipoib_cm *cm = &conn->peer->priv->cm;

	spin_lock_bh(&cm->lock);
	if (!list_empty(&conn->slot)) {
		list_del_init(&conn->slot);
		WRITE_ONCE(cm->nr_slots, cm->nr_slots - 1);
	}
	spin_unlock_bh(&cm->lock);
}

/* Over the limit the oldest goes. A REQ is turned away only if they come faster than that. */
int ipoib_limit_enter_half_open(struct ipoib_conn *conn)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_half_open);
	struct ipoib_dev *priv = conn->peer->priv;
	unsigned int count = atomic_inc_return(&priv->cm.half_open);

	if (count > 2 * limit) {
		atomic_dec(&priv->cm.half_open);
		return -ENOSPC;
	}

	conn->half_open = true;
	if (count > limit) {
		spin_lock_bh(&priv->cm.lock);
		ipoib_limit_evict(priv, 0, true);
		spin_unlock_bh(&priv->cm.lock);
	}
	return 0;
}

void ipoib_limit_leave_half_open(struct ipoib_conn *conn)
{
	if (conn->half_open)
		atomic_dec(&conn->peer->priv->cm.half_open);
	WRITE_ONCE(conn->half_open, false);
}

/* Follows a limit that has been lowered. */
void ipoib_limit_trim(struct ipoib_dev *priv)
{
	unsigned int limit = READ_ONCE(ipoib_params.max_connections), live = 0;
	struct ipoib_conn *conn;

	if (READ_ONCE(priv->cm.nr_slots) <= limit)
		return;

	spin_lock_bh(&priv->cm.lock);
	list_for_each_entry(conn, &priv->cm.slots, slot)
		live += ipoib_limit_is_evictable(conn);
	spin_unlock_bh(&priv->cm.lock);

	while (live-- > limit) {
		spin_lock_bh(&priv->cm.lock);
		ipoib_limit_evict(priv, 0, false);
		spin_unlock_bh(&priv->cm.lock);
		cond_resched();
	}
}
