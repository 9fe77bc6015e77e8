// SPDX-License-Identifier: GPL-2.0
/* Asking the SA for paths. An old path stays in use until a new one has come. */
#include "ipoib.h"

#define IPOIB_PATH_TURNS	4
#define IPOIB_PATH_TIMEOUT_MS	2000U
#define IPOIB_PATH_LONGEST_MS	8000U
#define IPOIB_GROUP_TIMEOUT_MS	500
/*
 * Recent kernels repeat a query after a tenth of its timeout. With a timeout of
 * 20 times the SA's latency, most answers come before that.
 */
#define IPOIB_TIMEOUT_PER_LATENCY 20
#define IPOIB_PATH_MIN_RETRY	(HZ / 20)
#define IPOIB_PATH_MAX_SHIFT	5
#define IPOIB_PATH_MIN_AGE	HZ

#define IPOIB_PATH_MASK (IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_NUMB_PATH | \
			 IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_TRAFFIC_CLASS)

/* Multicast joins use it too. */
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

	/* After complete(), the work item may free the peer. RCU keeps it, and its interface. */
	rcu_read_lock();
	spin_lock(&peer->priv->paths.lock);
	complete(&query->done);
	spin_unlock(&peer->priv->paths.lock);
	ipoib_peer_kick(peer);
	rcu_read_unlock();
}

IPOIB_DEFINE_PATH_CALLBACK(ipoib_path_answered)

static int ipoib_path_ask(struct ipoib_dev *priv, struct ipoib_path_query *query, const void *dgid,
			  ib_sa_comp_mask mask, unsigned long timeout_ms)
{
	struct sa_path_rec *rec = &query->rec;

	rec->rec_type = rdma_cap_opa_ah(priv->ca, priv->port_num) ? SA_PATH_REC_TYPE_OPA :
								    SA_PATH_REC_TYPE_IB;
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

/* The SA answers a query for a multicast GID with the group's MTU and rate, if it exists. */
int ipoib_path_of_group(struct ipoib_dev *priv, const union ib_gid *mgid, struct sa_path_rec *rec)
{
	struct ipoib_path_query query = {};
	int err;

	/* With an SGID, OpenSM answers only members. */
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

void ipoib_path_init(struct ipoib_path *path)
{
	path->retry_at = jiffies;
	INIT_LIST_HEAD(&path->waiting);
}

/* Returns true if the peer may send a query now. Otherwise it is kicked when it may. */
static bool ipoib_path_take_turn(struct ipoib_peer *peer)
{
	struct ipoib_paths *paths = &peer->priv->paths;
	struct ipoib_path *path = &peer->path;
	bool has_turn;

	spin_lock(&paths->lock);
	if (!path->wants_turn) {
		path->wants_turn = true;
		path->has_turn = paths->turns < IPOIB_PATH_TURNS;
		if (path->has_turn)
			paths->turns++;
		else
			list_add_tail(&path->waiting, &paths->waiting);
	}
	has_turn = path->has_turn;
	spin_unlock(&paths->lock);
	return has_turn;
}

static void ipoib_path_give_up_turn(struct ipoib_peer *peer)
{
	struct ipoib_paths *paths = &peer->priv->paths;
	struct ipoib_path *path = &peer->path;
	struct ipoib_peer *next;

	if (!path->wants_turn)
		return;

	spin_lock(&paths->lock);
	list_del_init(&path->waiting);
	next = list_first_entry_or_null(&paths->waiting, struct ipoib_peer, path.waiting);
	if (path->has_turn && next) {
		list_del_init(&next->path.waiting);
		next->path.has_turn = true;
		ipoib_peer_kick(next);
	} else if (path->has_turn) {
		paths->turns--;
	}
	path->has_turn = false;
	path->wants_turn = false;
	spin_unlock(&paths->lock);
}

/**
 * ipoib_path_is_coming() - is a peer's first path only delayed by a busy SA?
 * @peer: the peer
 *
 * Context: The peer's work item.
 * Return: true if the SA is answering others, so that held packets should wait beyond their time.
 */
bool ipoib_path_is_coming(const struct ipoib_peer *peer)
{
	unsigned long last_answer = READ_ONCE(peer->priv->paths.last_answer);

	return !rcu_access_pointer(peer->path.ah) && peer->path.failures < IPOIB_PATH_MAX_SHIFT &&
	       time_is_after_jiffies(last_answer + msecs_to_jiffies(IPOIB_PATH_TIMEOUT_MS));
}

/**
 * ipoib_path_leads_to() - does the SA put a peer at the port that has this LID?
 * @peer: the peer
 * @lid: any of a port's LIDs
 *
 * Context: Any context.
 * Return: true if so; false if not, or if the peer has had no path yet.
 */
bool ipoib_path_leads_to(const struct ipoib_peer *peer, u32 lid)
{
	u32 dlid = READ_ONCE(peer->path.dlid);

	return dlid && !((dlid ^ lid) >> READ_ONCE(peer->priv->port.lmc));
}

static void ipoib_path_note_latency(struct ipoib_peer *peer)
{
	unsigned int latency_ms = jiffies_to_msecs(jiffies - peer->path.query->sent_at);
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

static void ipoib_path_failed(struct ipoib_peer *peer, int err)
{
	struct ipoib_path *path = &peer->path;

	ipoib_count(peer->priv, IPOIB_PATH_FAILURES);
	ipoib_peer_set_error(peer, "path query", ipoib_path_error(err));
	WRITE_ONCE(path->stale, true);
	/* After a timeout we have waited long enough already. */
	path->retry_at = jiffies + (err == -ETIMEDOUT ? 0 : IPOIB_PATH_MIN_RETRY << path->failures);
	if (path->failures < IPOIB_PATH_MAX_SHIFT) {
		if (++path->failures == IPOIB_PATH_MAX_SHIFT && !rcu_access_pointer(path->ah))
			ipoib_warn(peer->priv, "no path to %pI6c: %s\n", peer->addr.gid,
				   peer->error_why);
	} else if (err == -EINVAL && !rcu_access_pointer(path->ah)) {
		/* The peer does not exist, so its packets need not wait out their time. */
		ipoib_peer_drop_held(peer, IPOIB_TX_DROP_NO_PATH);
		ipoib_peer_want_none(peer);
	}
}

static void ipoib_path_start_query(struct ipoib_peer *peer)
{
	struct ipoib_path_query *query = kzalloc(sizeof(*query), GFP_KERNEL);
	struct ipoib_path *path = &peer->path;
	int err = -ENOMEM;

	WRITE_ONCE(path->stale, false);
	path->epoch = READ_ONCE(peer->priv->paths.epoch);
	if (query) {
		query->peer = peer;
		err = ipoib_path_ask(peer->priv, query, peer->addr.gid, IPOIB_PATH_MASK,
				     ipoib_path_timeout_ms(peer));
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
	err = ib_init_ah_attr_from_path(priv->ca, priv->port_num, rec, &attr, NULL);
	if (err)
		return err;
	ah = ipoib_ah_create(priv, &attr, &peer->addr);
	if (IS_ERR(ah))
		return -ENOMEM;

	path->rec = *rec;
	path->failures = 0;
	path->retry_at = jiffies + IPOIB_PATH_MIN_AGE;
	WRITE_ONCE(path->sl, rec->sl);
	WRITE_ONCE(path->rate, rec->rate);
	/* Pairs with the acquire in ipoib_fill_path(). */
	smp_store_release(&path->mtu, rdma_mtu_enum_to_int(priv->ca, priv->port_num, rec->mtu));
	WRITE_ONCE(path->dlid, be32_to_cpu(sa_path_get_dlid(rec)));
	ipoib_debug(priv, debug_level, "path to %pI6c: LID %u\n", peer->addr.gid, path->dlid);

	ipoib_hold_gate(&peer->hold);
	ipoib_ah_replace(priv, &path->ah, ah);
	ipoib_peer_release_held(peer);
	return 0;
}

/*
 * try_wait_for_completion() takes the completion's lock, so once it succeeds
 * the callback is done with the query, which can be freed.
 */
static bool ipoib_path_is_answered(struct ipoib_path *path)
{
	return path->query && try_wait_for_completion(&path->query->done);
}

static bool ipoib_path_is_wanted(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;

	if (!rcu_access_pointer(path->ah))
		return ipoib_hold_count(&peer->hold) || READ_ONCE(peer->wanted) ||
		       (READ_ONCE(path->stale) && READ_ONCE(peer->conns.count));
	return ipoib_peer_is_active(peer) &&
	       (READ_ONCE(path->stale) || path->epoch != READ_ONCE(peer->priv->paths.epoch));
}

static void ipoib_path_take_answer(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;
	int err = path->query->status;

	ipoib_path_give_up_turn(peer);
	if (!err) {
		ipoib_path_note_latency(peer);
		err = ipoib_path_install(peer, &path->query->rec);
	}
	kfree(path->query);
	path->query = NULL;
	if (err)
		ipoib_path_failed(peer, err);
}

static void ipoib_path_ask_if_wanted(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;
	bool wanted = ipoib_path_is_wanted(peer);

	if (wanted && time_is_before_eq_jiffies(path->retry_at)) {
		if (!ipoib_path_take_turn(peer))
			return;
		ipoib_path_start_query(peer);
	}
	if (path->query)
		return;

	ipoib_path_give_up_turn(peer);
	if (wanted)
		ipoib_peer_wake_at(peer, path->retry_at);
}

void ipoib_path_step(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;

	if (ipoib_path_is_answered(path))
		ipoib_path_take_answer(peer);
	if (!path->query)
		ipoib_path_ask_if_wanted(peer);
}

/*
 * Returns true if a query was still out. ib_sa_cancel_query() reads freed memory if the answer
 * comes meanwhile. The core frees a query only after its callback, so hold that up.
 */
static bool ipoib_path_cancel(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;
	bool out;

	spin_lock(&peer->priv->paths.lock);
	out = path->query && !ipoib_path_is_answered(path);
	if (out)
		ib_sa_cancel_query(path->query->id, path->query->query);
	spin_unlock(&peer->priv->paths.lock);
	return out;
}

/* Returns false while a query is still out. Its callback wakes the peer. */
bool ipoib_path_release(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path;

	if (ipoib_path_cancel(peer))
		return false;

	kfree(path->query);
	path->query = NULL;
	ipoib_path_give_up_turn(peer);
	ipoib_ah_replace(peer->priv, &path->ah, NULL);
	return true;
}

/**
 * ipoib_path_mark_stale() - have a peer's path asked for again
 * @peer: the peer
 *
 * The old path stays in use meanwhile.
 *
 * Context: Any context, under RCU or in the peer's work item.
 */
void ipoib_path_mark_stale(struct ipoib_peer *peer)
{
	WRITE_ONCE(peer->path.stale, true);
	ipoib_peer_kick(peer);
}
