// SPDX-License-Identifier: GPL-2.0
/*
 * A peer's paths. The main path says where the peer is, and every peer has one. A further path has
 * a QoS class, or leads to another LID of the peer's port, and exists only once traffic has needed
 * it.
 */
#include "ipoib.h"

static void ipoib_path_init(struct ipoib_peer *peer, struct ipoib_path *path)
{
	path->retry_at = jiffies;
	path->used_at = jiffies;
	list_add_tail_rcu(&path->node, &peer->paths);
}

void ipoib_path_init_peer(struct ipoib_peer *peer)
{
	INIT_LIST_HEAD(&peer->asking.waiting);
	INIT_LIST_HEAD(&peer->paths);
	ipoib_path_init(peer, &peer->path);
}

/*
 * Frees the further paths. The peer is retired and has no connection left, but senders may still be
 * walking the list under RCU.
 */
void ipoib_path_free_all(struct ipoib_peer *peer)
{
	struct ipoib_path *path = &peer->path, *next;

	spin_lock_bh(&peer->lock);
	list_for_each_entry_safe_continue(path, next, &peer->paths, node) {
		list_del_rcu(&path->node);
		kfree_rcu(path, rcu);
	}
	spin_unlock_bh(&peer->lock);
}

static struct ipoib_path *ipoib_path_find(struct ipoib_peer *peer, u16 qos, unsigned int index)
{
	struct ipoib_path *path;

	ipoib_for_each_path(path, peer)
		if (path->qos == qos && path->index == index)
			return path;
	return NULL;
}

static struct ipoib_path *ipoib_path_add(struct ipoib_peer *peer, u16 qos, unsigned int index)
{
	struct ipoib_path *path = ipoib_path_find(peer, qos, index);

	lockdep_assert_held(&peer->lock);

	if (path || peer->retired)
		return path;
	path = kzalloc(sizeof(*path), GFP_ATOMIC | __GFP_NOWARN);
	if (!path)
		return NULL;

	path->qos = qos;
	path->index = index;
	path->stale = true;
	ipoib_path_init(peer, path);
	ipoib_peer_kick(peer);
	return path;
}

/**
 * ipoib_path_get() - find one of a peer's paths, and have the SA asked for it if need be
 * @peer: the peer
 * @qos: the QoS class, or 0 for none
 * @index: below ipoib_path_count()
 *
 * The path is kept up to date for as long as calls of this function show that it is in use.
 *
 * Context: Under RCU, or the peer's work item. Takes the peer's lock to add a path.
 * Return: The path, whose dlid is 0 until the SA has answered; or NULL if the path is new and
 *	either memory is short or the peer is retired.
 */
noinline struct ipoib_path *ipoib_path_get(struct ipoib_peer *peer, u16 qos, unsigned int index)
{
	struct ipoib_path *path = ipoib_path_find(peer, qos, index);
	bool was_idle;

	if (unlikely(!path)) {
		spin_lock_bh(&peer->lock);
		path = ipoib_path_add(peer, qos, index);
		spin_unlock_bh(&peer->lock);
		return path;
	}
	was_idle = !ipoib_path_is_in_use(path);
	ipoib_stamp(&path->used_at);
	if (was_idle && READ_ONCE(path->stale))
		ipoib_peer_kick(peer);
	return path;
}

/**
 * ipoib_path_ah() - find the address handle for a datagram to a peer
 * @peer: the peer
 * @skb: the packet, whose priority chooses the class; stays the caller's
 *
 * Context: The transmit path, under RCU, which keeps the handle valid.
 * Return: The handle, or NULL if the packet must be held until there is a handle.
 */
struct ipoib_ah *ipoib_path_ah(struct ipoib_peer *peer, const struct sk_buff *skb)
{
	u16 qos = ipoib_class_qos(peer->priv, ipoib_class_of(peer->priv, skb));
	struct ipoib_path *path = unlikely(qos) ? ipoib_path_get(peer, qos, 0) : NULL;

	return rcu_dereference((path ?: &peer->path)->ah);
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

	return dlid && ipoib_port_of(peer->priv, dlid) == ipoib_port_of(peer->priv, lid);
}

static struct ipoib_ah *ipoib_path_make_ah(struct ipoib_peer *peer, struct sa_path_rec *rec,
					   u16 qos)
{
	struct ipoib_dev *priv = peer->priv;
	struct rdma_ah_attr attr;
	struct ipoib_ah *ah;
	int err;

	err = ib_init_ah_attr_from_path(priv->ca, priv->port_num, rec, &attr, NULL);
	if (err)
		return ERR_PTR(err);
	/*
	 * Windows replies to the QP that a datagram came from, and the QP of a QoS class receives
	 * nothing. Windows usually offers no connections, so datagrams to a peer without the RC
	 * flag always leave from the UD QP.
	 */
	ah = ipoib_ah_create(priv, &attr, &peer->addr,
			     READ_ONCE(peer->tx.flags) & IPOIB_ADDR_RC ? qos : 0);
	return IS_ERR(ah) ? ERR_PTR(-ENOMEM) : ah;
}

static void ipoib_path_publish(struct ipoib_peer *peer, struct ipoib_path *path,
			       struct ipoib_ah *ah)
{
	path->ah_index = 0;
	ipoib_hold_gate(&peer->hold);
	ipoib_ah_replace(peer->priv, &path->ah, ah);
	ipoib_peer_release_held(peer);
}

/* The peer has a new LID. Its further paths lead to the old LID, so they must be asked for anew. */
static void ipoib_path_forget_further(struct ipoib_peer *peer)
{
	struct ipoib_path *path;

	ipoib_for_each_path(path, peer) {
		if (path == &peer->path)
			continue;
		WRITE_ONCE(path->dlid, 0);
		WRITE_ONCE(path->stale, true);
		path->stands_in = false;
		path->failures = 0;
		path->retry_at = jiffies;
	}
}

/* Installs the SA's answer @rec in @path. Returns 0, or an error with @path unchanged. */
int ipoib_path_install(struct ipoib_peer *peer, struct ipoib_path *path, struct sa_path_rec *rec)
{
	u32 dlid = be32_to_cpu(sa_path_get_dlid(rec));
	struct ipoib_dev *priv = peer->priv;
	struct ipoib_ah *ah;
	bool moved;

	if (ib_mtu_enum_to_int(rec->mtu) < 0 && !sa_path_is_opa(rec))
		return -EINVAL;
	/*
	 * Check that the answer has the LID that we asked for. The RDMA core does not pass the LIDs
	 * of a query on to a local resolver, such as ibacm.
	 */
	if (path != &peer->path && dlid != (peer->path.dlid ^ path->index))
		return -EINVAL;
	/* Datagrams that have followed the connections to another path stay on that path. */
	moved = path->ah_index && dlid == path->dlid && rec->sl == path->sl &&
		rcu_access_pointer(peer->route.any);
	ah = path->index || moved ? NULL : ipoib_path_make_ah(peer, rec, path->qos);
	if (IS_ERR(ah))
		return PTR_ERR(ah);

	if (path == &peer->path && dlid != path->dlid)
		ipoib_path_forget_further(peer);
	path->rec = *rec;
	WRITE_ONCE(path->sl, rec->sl);
	WRITE_ONCE(path->rate, rec->rate);
	/* Pairs with the acquire in ipoib_fill_path(). */
	smp_store_release(&path->mtu, rdma_mtu_enum_to_int(priv->ca, priv->port_num, rec->mtu));
	WRITE_ONCE(path->dlid, dlid);
	ipoib_debug(priv, debug_level, "path to %pI6c: LID %u\n", peer->addr.gid, dlid);
	if (ah)
		ipoib_path_publish(peer, path, ah);
	return 0;
}

/*
 * A class's datagrams take the main path until the class has a path of its own, so that a silent SA
 * delays no packet. They get their own address handle for the main path. With the main path's
 * handle they would leave by another QP than the class's later datagrams, which could overtake
 * them.
 */
void ipoib_path_stand_in(struct ipoib_peer *peer)
{
	struct ipoib_path *path;
	struct ipoib_ah *ah;

	ipoib_for_each_path(path, peer) {
		if (!peer->path.dlid || path->dlid || path->index || path->stands_in)
			continue;
		ah = ipoib_path_make_ah(peer, &peer->path.rec, path->qos);
		path->stands_in = !IS_ERR(ah);
		if (path->stands_in)
			ipoib_path_publish(peer, path, ah);
	}
}

/**
 * ipoib_path_follow_conns() - keep a peer's datagrams on a path that also has a connection
 * @peer: the peer
 * @indexes: a bit for the index of each path that has a connection; not 0
 *
 * UD reports no loss, so only a connection can show that a path works. A second path is asked for
 * ahead of time, because the SA's answer may not get through once the first path has died.
 *
 * Context: The peer's work item; sleeps.
 */
void ipoib_path_follow_conns(struct ipoib_peer *peer, unsigned long indexes)
{
	struct ipoib_path *path, *other;
	struct ipoib_ah *ah;

	ipoib_for_each_path(path, peer) {
		unsigned long others = indexes & ~BIT(path->ah_index);

		if (path->index || !path->dlid || !others ||
		    (path->qos && !ipoib_path_is_in_use(path)))
			continue;
		other = ipoib_path_get(peer, path->qos, __ffs(others));
		if (!other || !other->dlid || others != indexes)
			continue;
		ah = ipoib_path_make_ah(peer, &other->rec, path->qos);
		if (IS_ERR(ah))
			continue;
		path->ah_index = other->index;
		ipoib_ah_replace(peer->priv, &path->ah, ah);
	}
}

/**
 * ipoib_path_mark_stale() - have a peer's main path asked for again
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
