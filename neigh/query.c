// SPDX-License-Identifier: GPL-2.0
/* Asking the SA for paths, one at a time for each peer. An old path stays in use meanwhile. */
#include "ipoib.h"

#define IPOIB_PATH_TURNS	4
#define IPOIB_PATH_TIMEOUT_MS	2000U
#define IPOIB_PATH_LONGEST_MS	8000U
#define IPOIB_GROUP_TIMEOUT_MS	500
/*
 * Recent kernels repeat a query after a tenth of its timeout. With a timeout of 20 times the SA's
 * latency, most answers come before the first repeat.
 */
#define IPOIB_TIMEOUT_PER_LATENCY 20
#define IPOIB_PATH_MIN_RETRY	(HZ / 20)
#define IPOIB_PATH_MAX_SHIFT	5
#define IPOIB_PATH_MIN_AGE	HZ
/* The main path can stand in for any further path, so further paths are retried more slowly. */
#define IPOIB_OTHER_MIN_RETRY	(2 * HZ)

#define IPOIB_PATH_MASK (IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_NUMB_PATH | \
			 IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_TRAFFIC_CLASS)

/* The SA client for path queries, and for multicast joins too. */
struct ib_sa_client ipoib_sa_client;

static void ipoib_path_answered(int status, struct sa_path_rec *rec, void *context)
{
	struct ipoib_path_query *query = context;
	struct ipoib_peer *peer = query->peer;

	query->status = status;
	if (!status)
		query->rec = *rec;

	if (!peer) {
		complete(&query->done);
		return;
	}

	/*
	 * After complete(), the peer's work item may free the peer. RCU keeps the peer and its
	 * interface alive until the kick is done. The lock lets ipoib_path_cancel() hold up this
	 * callback.
	 */
	rcu_read_lock();
	spin_lock(&peer->priv->paths.lock);
	complete(&query->done);
	spin_unlock(&peer->priv->paths.lock);
	ipoib_peer_kick(peer);
	rcu_read_unlock();
}

IPOIB_DEFINE_PATH_CALLBACK(ipoib_path_answered)

static enum sa_path_rec_type ipoib_path_rec_type(const struct ipoib_dev *priv)
{
	return rdma_cap_opa_ah(priv->ca, priv->port_num) ? SA_PATH_REC_TYPE_OPA :
							   SA_PATH_REC_TYPE_IB;
}

static int ipoib_path_ask(struct ipoib_dev *priv, struct ipoib_path_query *query, const void *dgid,
			  ib_sa_comp_mask mask, unsigned long timeout_ms)
{
	struct sa_path_rec *rec = &query->rec;

	memcpy(&rec->dgid, dgid, sizeof(rec->dgid));
	rec->sgid = priv->identity.gid;
	rec->pkey = cpu_to_be16(priv->identity.pkey);
	rec->numb_path = 1;
	rec->traffic_class = READ_ONCE(priv->port.traffic_class);

	query->sent_at = jiffies;
	init_completion(&query->done);
	ipoib_count(priv, IPOIB_PATH_QUERIES);
	query->id = ib_sa_path_rec_get(&ipoib_sa_client, priv->ca, priv->port_num, rec, mask,
				       timeout_ms, GFP_KERNEL, ipoib_path_answered_compat, query,
				       &query->query);
	return min(query->id, 0);
}

/* The SA answers a query for a multicast GID with the group's MTU and rate, if the group exists. */
int ipoib_path_of_group(struct ipoib_dev *priv, const union ib_gid *mgid, struct sa_path_rec *rec)
{
	struct ipoib_path_query query = { .rec.rec_type = ipoib_path_rec_type(priv) };
	int err;

	/* Leave out the SGID: if the query has one, OpenSM answers only members of the group. */
	err = ipoib_path_ask(priv, &query, mgid, IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_NUMB_PATH,
			     IPOIB_GROUP_TIMEOUT_MS);
	if (err)
		return err;

	wait_for_completion(&query.done);
	*rec = query.rec;
	return query.status;
}

void ipoib_paths_init(struct ipoib_paths *paths)
{
	spin_lock_init(&paths->lock);
	INIT_LIST_HEAD(&paths->waiting);
	INIT_LIST_HEAD(&paths->waiting_more);
	paths->last_answer = jiffies;
}

/**
 * ipoib_paths_outdate() - have the path of every peer in use asked for again
 * @priv: the interface
 *
 * Context: Under RTNL.
 */
void ipoib_paths_outdate(struct ipoib_dev *priv)
{
	WRITE_ONCE(priv->paths.epoch, priv->paths.epoch + 1);
}

/*
 * Returns true if the peer may send a query now. Otherwise the peer is kicked when its turn comes.
 */
static bool ipoib_path_take_turn(struct ipoib_peer *peer)
{
	struct ipoib_paths *paths = &peer->priv->paths;
	struct ipoib_asking *asking = &peer->asking;
	bool has_turn;

	spin_lock(&paths->lock);
	if (!asking->wants_turn) {
		asking->wants_turn = true;
		asking->has_turn = paths->turns < IPOIB_PATH_TURNS;
		if (asking->has_turn)
			paths->turns++;
		else if (rcu_access_pointer(peer->path.ah))
			list_add_tail(&asking->waiting, &paths->waiting_more);
		else
			list_add_tail(&asking->waiting, &paths->waiting);
	}
	has_turn = asking->has_turn;
	spin_unlock(&paths->lock);
	return has_turn;
}

static void ipoib_path_give_up_turn(struct ipoib_peer *peer)
{
	struct ipoib_paths *paths = &peer->priv->paths;
	struct ipoib_asking *asking = &peer->asking;
	struct ipoib_peer *next;

	if (!asking->wants_turn)
		return;

	spin_lock(&paths->lock);
	list_del_init(&asking->waiting);
	next = list_first_entry_or_null(&paths->waiting, struct ipoib_peer, asking.waiting) ?:
	       list_first_entry_or_null(&paths->waiting_more, struct ipoib_peer, asking.waiting);
	if (asking->has_turn && next) {
		list_del_init(&next->asking.waiting);
		next->asking.has_turn = true;
		ipoib_peer_kick(next);
	} else if (asking->has_turn) {
		paths->turns--;
	}
	asking->has_turn = false;
	asking->wants_turn = false;
	spin_unlock(&paths->lock);
}

/**
 * ipoib_path_is_coming() - is a peer's first path only delayed by a busy SA?
 * @peer: the peer
 *
 * Context: The peer's work item.
 * Return: true if the SA is answering other queries, so that the peer's held packets should wait
 *	beyond their usual time limit.
 */
bool ipoib_path_is_coming(const struct ipoib_peer *peer)
{
	unsigned long last_answer = READ_ONCE(peer->priv->paths.last_answer);

	return !rcu_access_pointer(peer->path.ah) && peer->path.failures < IPOIB_PATH_MAX_SHIFT &&
	       time_is_after_jiffies(last_answer + msecs_to_jiffies(IPOIB_PATH_TIMEOUT_MS));
}

static void ipoib_path_note_latency(struct ipoib_peer *peer)
{
	unsigned int latency_ms = jiffies_to_msecs(jiffies - peer->asking.query->sent_at);
	struct ipoib_paths *paths = &peer->priv->paths;

	WRITE_ONCE(paths->latency_ms, (READ_ONCE(paths->latency_ms) + latency_ms) / 2);
	WRITE_ONCE(paths->last_answer, jiffies);
}

static unsigned int ipoib_path_timeout_ms(const struct ipoib_peer *peer)
{
	unsigned int latency_ms = READ_ONCE(peer->priv->paths.latency_ms);

	return clamp(latency_ms * IPOIB_TIMEOUT_PER_LATENCY,
		     IPOIB_PATH_TIMEOUT_MS << (peer->path.failures > 1), IPOIB_PATH_LONGEST_MS);
}

static const char *ipoib_path_error(int err)
{
	switch (err) {
	case -EINVAL:
		return "the SA knows no path";
	case -ENOMEM:
		return "out of memory";
	default:
		return "no answer from the SA";
	}
}

static void ipoib_path_failed(struct ipoib_peer *peer, struct ipoib_path *path, int err)
{
	bool is_main = path == &peer->path;

	ipoib_count(peer->priv, IPOIB_PATH_FAILURES);
	ipoib_peer_set_error(peer, is_main ? "path query" : "query for a further path",
			     ipoib_path_error(err));
	WRITE_ONCE(path->stale, true);
	if (!is_main)
		path->retry_at = jiffies + (IPOIB_OTHER_MIN_RETRY << path->failures);
	else if (err == -ETIMEDOUT)	/* the timeout was a long enough wait */
		path->retry_at = jiffies;
	else
		path->retry_at = jiffies + (IPOIB_PATH_MIN_RETRY << path->failures);

	if (path->failures < IPOIB_PATH_MAX_SHIFT) {
		if (++path->failures == IPOIB_PATH_MAX_SHIFT && !rcu_access_pointer(peer->path.ah))
			ipoib_warn(peer->priv, "no path to %pI6c: %s\n", peer->addr.gid,
				   peer->error_why);
	} else if (err == -EINVAL && !rcu_access_pointer(peer->path.ah)) {
		/*
		 * The peer does not exist, so drop its held packets without waiting for them to
		 * expire.
		 */
		ipoib_peer_drop_held(peer, IPOIB_TX_DROP_NO_PATH);
		ipoib_peer_want_none(peer);
	}
}

/* Fills in the fields of @rec that distinguish @path from the main path, and returns their mask. */
static ib_sa_comp_mask ipoib_path_describe(struct ipoib_peer *peer, const struct ipoib_path *path,
					   struct sa_path_rec *rec)
{
	ib_sa_comp_mask mask = 0;

	if (path->qos) {
		rec->qos_class = cpu_to_be16(path->qos);
		mask |= IB_SA_PATH_REC_QOS_CLASS;
	}
	if (path != &peer->path && READ_ONCE(peer->priv->port.lmc)) {
		sa_path_set_dlid(rec, peer->path.dlid ^ path->index);
		sa_path_set_slid(rec, be32_to_cpu(sa_path_get_slid(&peer->path.rec)) ^ path->index);
		mask |= IB_SA_PATH_REC_DLID | IB_SA_PATH_REC_SLID;
	}
	return mask;
}

static void ipoib_path_start_query(struct ipoib_peer *peer, struct ipoib_path *path)
{
	struct ipoib_path_query *query = kzalloc(sizeof(*query), GFP_KERNEL);
	int err = -ENOMEM;

	WRITE_ONCE(path->stale, false);
	path->epoch = READ_ONCE(peer->priv->paths.epoch);
	if (query) {
		query->peer = peer;
		query->path = path;
		query->rec.rec_type = ipoib_path_rec_type(peer->priv);
		err = ipoib_path_ask(peer->priv, query, peer->addr.gid,
				     IPOIB_PATH_MASK | ipoib_path_describe(peer, path, &query->rec),
				     ipoib_path_timeout_ms(peer));
	}
	if (err) {
		kfree(query);
		ipoib_path_failed(peer, path, err);
		return;
	}
	peer->asking.query = query;
}

/*
 * try_wait_for_completion() takes the completion's lock, so once it succeeds
 * the callback is done with the query, which can be freed.
 */
static bool ipoib_path_is_answered(struct ipoib_asking *asking)
{
	return asking->query && try_wait_for_completion(&asking->query->done);
}

static bool ipoib_path_is_wanted(struct ipoib_peer *peer, const struct ipoib_path *path)
{
	if (!rcu_access_pointer(peer->path.ah))
		return path == &peer->path &&
		       (ipoib_hold_count(&peer->hold) || READ_ONCE(peer->wanted) ||
			(READ_ONCE(path->stale) && READ_ONCE(peer->conns.count)));
	return ipoib_peer_is_active(peer) && (path == &peer->path || ipoib_path_is_in_use(path)) &&
	       (READ_ONCE(path->stale) || path->epoch != READ_ONCE(peer->priv->paths.epoch));
}

static void ipoib_path_take_answer(struct ipoib_peer *peer)
{
	struct ipoib_path_query *query = peer->asking.query;
	struct ipoib_path *path = query->path;
	int err = query->status;

	ipoib_path_give_up_turn(peer);
	if (!err) {
		ipoib_path_note_latency(peer);
		err = ipoib_path_install(peer, path, &query->rec);
	}
	kfree(query);
	peer->asking.query = NULL;
	if (err) {
		ipoib_path_failed(peer, path, err);
		return;
	}
	path->failures = 0;
	path->retry_at = jiffies + IPOIB_PATH_MIN_AGE;
}

/* Takes the SA's answer if one has come, and then asks for the first path that is due. */
void ipoib_path_step(struct ipoib_peer *peer)
{
	struct ipoib_path *path;

	if (ipoib_path_is_answered(&peer->asking))
		ipoib_path_take_answer(peer);
	ipoib_path_stand_in(peer);
	if (peer->asking.query)
		return;

	ipoib_for_each_path(path, peer) {
		if (!ipoib_path_is_wanted(peer, path))
			continue;
		if (time_is_before_eq_jiffies(path->retry_at)) {
			if (!ipoib_path_take_turn(peer))
				return;
			ipoib_path_start_query(peer, path);
		}
		if (peer->asking.query)
			return;
		ipoib_peer_wake_at(peer, path->retry_at);
	}
	ipoib_path_give_up_turn(peer);
}

/*
 * Cancels the peer's query, and returns true if the query was still out. ib_sa_cancel_query() reads
 * freed memory if the answer comes during the call. The RDMA core frees a query only after its
 * callback has returned, so hold paths.lock, which the callback has to take.
 */
static bool ipoib_path_cancel(struct ipoib_peer *peer)
{
	struct ipoib_asking *asking = &peer->asking;
	bool out;

	spin_lock(&peer->priv->paths.lock);
	out = asking->query && !ipoib_path_is_answered(asking);
	if (out)
		ib_sa_cancel_query(asking->query->id, asking->query->query);
	spin_unlock(&peer->priv->paths.lock);
	return out;
}

/*
 * Gives up a retired peer's query, its turn and its address handles. Returns false while the query
 * is still out; the query's callback then kicks the peer.
 */
bool ipoib_path_release(struct ipoib_peer *peer)
{
	struct ipoib_path *path;

	if (ipoib_path_cancel(peer))
		return false;

	kfree(peer->asking.query);
	peer->asking.query = NULL;
	ipoib_path_give_up_turn(peer);
	ipoib_for_each_path(path, peer)
		ipoib_ah_replace(peer->priv, &path->ah, NULL);
	return true;
}
