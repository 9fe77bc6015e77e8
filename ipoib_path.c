// SPDX-License-Identifier: GPL-2.0
/* Asking the SA for paths. An old path stays in use until a new one has come. */
#include "ipoib.h"

#define IPOIB_PATH_TIMEOUT_MS	1000
#define IPOIB_PATH_MIN_RETRY	(HZ / 20)
#define IPOIB_PATH_MAX_SHIFT	5
#define IPOIB_PATH_MIN_AGE	HZ
#define IPOIB_MAX_PATIENCE	5

#define IPOIB_PATH_MASK (IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_NUMB_PATH | \
			 IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_TRAFFIC_CLASS)

static void ipoib_path_answered(int status, struct sa_path_rec *rec, ipoib_path_count_t count,
				void *context)
{
	struct ipoib_path_query *query = context;
	struct ipoib_peer *peer = query->peer;

	query->status = status;
	if (!status)
		query->rec = *rec;

	/* Once it is done, only RCU keeps the peer. */
	rcu_read_lock();
	complete(&query->done);
	if (peer)
		ipoib_peer_kick(peer);
	rcu_read_unlock();
}

static int ipoib_path_ask(struct ipoib_dev *priv, struct ipoib_path_query *query, const void *dgid,
			  ib_sa_comp_mask mask, unsigned long timeout_ms)
{
	struct sa_path_rec *rec = &query->rec;

	rec->rec_type = rdma_cap_opa_ah(priv->ca, priv->port.num) ? SA_PATH_REC_TYPE_OPA :
								    SA_PATH_REC_TYPE_IB;
	memcpy(&rec->dgid, dgid, sizeof(rec->dgid));
	rec->sgid = priv->port.gid;
	rec->pkey = cpu_to_be16(priv->port.pkey);
	rec->numb_path = 1;
	rec->traffic_class = READ_ONCE(priv->port.traffic_class);

	init_completion(&query->done);
	ipoib_count(priv, IPOIB_PATH_QUERIES);
	query->id = ib_sa_path_rec_get(&ipoib_sa_client, priv->ca, priv->port.num, rec, mask,
				       timeout_ms, GFP_KERNEL, ipoib_path_answered, query,
				       &query->query);
	return min(query->id, 0);
}

/* The SA answers a query for a multicast GID with the group's MTU and rate, if it exists. */
int ipoib_path_of_group(struct ipoib_dev *priv, const union ib_gid *mgid, struct sa_path_rec *rec)
{
	struct ipoib_path_query query = {};
	int err;

	/* With an SGID, OpenSM answers only members. */
	err = ipoib_path_ask(priv, &query, mgid, IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_NUMB_PATH,
			     IPOIB_PATH_TIMEOUT_MS / 2);
	if (err)
		return err;

	wait_for_completion(&query.done);
	*rec = query.rec;
	return query.status;
}

static void ipoib_path_failed(struct ipoib_peer *peer, int err)
{
	struct ipoib_path *path = &peer->path;

	ipoib_count(peer->priv, IPOIB_PATH_FAILURES);
	ipoib_peer_set_error(peer, "path query", err == -EINVAL ? "the SA knows no path" :
			     err == -ENOMEM ? "out of memory" : "no answer from the SA");
	WRITE_ONCE(path->stale, true);
	/* A timeout has done its waiting. */
	path->retry_at = jiffies + (err == -ETIMEDOUT ? 0 : IPOIB_PATH_MIN_RETRY << path->failures);
	if (path->failures < IPOIB_PATH_MAX_SHIFT) {
		if (++path->failures == IPOIB_PATH_MAX_SHIFT && !rcu_access_pointer(path->ah))
			ipoib_warn(peer->priv, "no path to %pI6c: %s\n", peer->addr.gid,
				   peer->error_why);
	} else if (err == -EINVAL && !rcu_access_pointer(path->ah)) {
		/* Held packets use up their socket's buffer, which other peers need too. */
		ipoib_peer_drop_held(peer, IPOIB_TX_DROP_NO_PATH);
		WRITE_ONCE(peer->wanted, 0);
	}
}

static void ipoib_path_start_query(struct ipoib_peer *peer)
{
	struct ipoib_path_query *query = kzalloc(sizeof(*query), GFP_KERNEL);
	struct ipoib_path *path = &peer->path;
	int err = -ENOMEM;

	WRITE_ONCE(path->stale, false);
	path->epoch = READ_ONCE(peer->priv->peers.path_epoch);
	if (query) {
		query->peer = peer;
		/* 1, 2, then 4 s: the answer of a slow SA must not always come too late. */
		err = ipoib_path_ask(peer->priv, query, peer->addr.gid, IPOIB_PATH_MASK,
				     IPOIB_PATH_TIMEOUT_MS << path->failures / 2);
	}
	if (err) {
		kfree(query);
		ipoib_path_failed(peer, err);
		return;
	}
	path->query = query;
}

static int ipoib_path_install(struct ipoib_peer *peer, struct sa_path_rec *rec)
{
	struct ipoib_dev *priv = peer->priv;
	struct ipoib_path *path = &peer->path;
	struct rdma_ah_attr attr;
	struct ipoib_ah *ah;
	int err;

	if (ib_mtu_enum_to_int(rec->mtu) < 0 && !sa_path_is_opa(rec))
		return -EINVAL;
	err = ib_init_ah_attr_from_path(priv->ca, priv->port.num, rec, &attr, NULL);
	if (err)
		return err;
	ah = ipoib_ah_create(priv, &attr);
	if (IS_ERR(ah))
		return -ENOMEM;

	path->rec = *rec;
	path->failures = 0;
	path->retry_at = jiffies + IPOIB_PATH_MIN_AGE;
	WRITE_ONCE(path->dlid, be32_to_cpu(sa_path_get_dlid(rec)));
	ipoib_debug(priv, debug_level, "path to %pI6c: LID %u\n", peer->addr.gid, path->dlid);

	ipoib_hold_gate(&peer->hold, &peer->lock);
	ipoib_ah_replace(priv, &path->ah, ah);
	ipoib_peer_release_held(peer);
	return 0;
}

/* Taking the completion's lock waits until the callback has let go of it. */
static bool ipoib_path_is_answered(struct ipoib_path *path)
{
	return path->query && try_wait_for_completion(&path->query->done);
}

static bool ipoib_path_is_wanted(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;

	if (!rcu_access_pointer(path->ah))
		return ipoib_hold_count(&peer->hold) || READ_ONCE(peer->wanted);
	return ipoib_peer_is_active(peer) &&
	       (READ_ONCE(path->stale) || path->epoch != READ_ONCE(peer->priv->peers.path_epoch));
}

/* Returns true if the peer has moved to another LID. */
bool ipoib_path_step(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;
	u32 old_dlid = path->dlid;

	if (ipoib_path_is_answered(path)) {
		int err = path->query->status ?: ipoib_path_install(peer, &path->query->rec);

		kfree(path->query);
		path->query = NULL;
		if (err)
			ipoib_path_failed(peer, err);
	}
	if (!path->query && ipoib_path_is_wanted(peer)) {
		if (time_is_before_eq_jiffies(path->retry_at))
			ipoib_path_start_query(peer);
		if (!path->query)
			ipoib_peer_wake_at(peer, path->retry_at);
	}
	return old_dlid && old_dlid != path->dlid;
}

/* Returns false while a query is still out. Its callback wakes the peer. */
bool ipoib_path_release(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;

	if (path->query && !ipoib_path_is_answered(path)) {
		ib_sa_cancel_query(path->query->id, path->query->query);
		return false;
	}
	kfree(path->query);
	path->query = NULL;
	ipoib_ah_replace(peer->priv, &path->ah, NULL);
	return true;
}

void ipoib_path_doubt(struct ipoib_peer *peer)
{
	WRITE_ONCE(peer->path.stale, true);
	ipoib_peer_kick(peer);
}

/*
 * Once a tick. UD reports no loss, so a peer that stays silent while we send
 * may have a new LID. One-way traffic looks the same, so patience grows.
 */
void ipoib_path_watch(struct ipoib_peer *peer, bool heard)
{
	struct ipoib_path *path = &peer->path;
	bool used = READ_ONCE(path->used);

	if (used)
		WRITE_ONCE(path->used, false);
	if (heard) {
		path->silent_ticks = 0;
		path->patience_shift = 0;
	} else if (used && ++path->silent_ticks >= 2 << path->patience_shift) {
		path->silent_ticks = 0;
		path->patience_shift = min(path->patience_shift + 1, IPOIB_MAX_PATIENCE);
		WRITE_ONCE(path->stale, true);
	}
}
