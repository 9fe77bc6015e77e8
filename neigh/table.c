// SPDX-License-Identifier: GPL-2.0
/*
 * The table of peers, and each peer's work item.
 *
 * All slow work for a peer, such as path queries and connection set-up, runs in
 * that peer's own work item. So a peer that does not answer delays no other.
 */
#include <linux/jhash.h>
#include <linux/rhashtable.h>
#include <linux/sched/mm.h>

#include "ipoib.h"

/* Eviction runs in a work item. The table may overshoot its limit by this much meanwhile. */
#define IPOIB_PEER_SLACK	256
#define IPOIB_PEER_MIN_LIFE	(60 * HZ)
/*
 * A new peer is empty until its creator has added a packet or a connection, so for this long it
 * does not count as empty.
 */
#define IPOIB_PEER_SETTLE	(HZ / 50)

static u32 ipoib_addr_hash(const void *key, u32 len, u32 seed)
{
	const u32 *word = key;

	return jhash_3words(word[0], word[3], word[4], jhash_2words(word[1], word[2], seed));
}

static int ipoib_addr_differs(struct rhashtable_compare_arg *arg, const void *peer)
{
	return !ipoib_addr_equal(arg->key, &((const struct ipoib_peer *)peer)->addr);
}

static const struct rhashtable_params ipoib_by_addr = {
	.hashfn = ipoib_addr_hash,
	.obj_cmpfn = ipoib_addr_differs,
	.head_offset = offsetof(struct ipoib_peer, entry.hash_node),
	.key_offset = offsetof(struct ipoib_peer, addr),
	.key_len = sizeof(struct ipoib_addr),
	.automatic_shrinking = true,
};

static const struct rhashtable_params ipoib_by_gid = {
	.head_offset = offsetof(struct ipoib_peer, entry.gid_node),
	.key_offset = offsetof(struct ipoib_peer, addr.gid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

/*
 * Takes a peer out of the table. The peer's work item then frees it, and a later packet to the same
 * address creates a new peer.
 */
static void ipoib_peer_retire(struct ipoib_peer *peer)
{
	struct ipoib_peers *peers = &peer->priv->peers;

	lockdep_assert_held(&peers->lock);

	if (peer->retired)
		return;

	rhashtable_remove_fast(&peers->by_addr, &peer->entry.hash_node, ipoib_by_addr);
	rhltable_remove(&peers->by_gid, &peer->entry.gid_node, ipoib_by_gid);
	peers->count--;
	/* Pairs with the acquire in ipoib_peer_in_use(). */
	smp_store_release(&peers->retirements, peers->retirements + 1);
	ipoib_peer_mark_retired(peer);
}

static void ipoib_peer_free(struct ipoib_peer *peer)
{
	struct ipoib_peers *peers = &peer->priv->peers;

	ipoib_peer_stop_work(peer);
	ipoib_fq_destroy(&peer->hold.fq);
	ipoib_path_free_all(peer);

	/*
	 * Wake the waiter under the lock. ipoib_peers_are_gone() takes the lock too, so the
	 * interface cannot be freed during the wake-up.
	 */
	spin_lock_bh(&peers->lock);
	list_del_rcu(&peer->entry.node);
	if (!peers->open && list_empty(&peers->list)) {
		ipoib_port_notify(peer->priv, IPOIB_PORT_CHANGED);
		wake_up(&peers->gone);
	}
	spin_unlock_bh(&peers->lock);
	kfree_rcu(peer, rcu);
}

/* Returns true when nothing is left of the peer but its memory. */
static bool ipoib_peer_dismantle(struct ipoib_peer *peer)
{
	peer->priv->peers.ops->step_conns(peer);
	ipoib_peer_drop_held(peer, IPOIB_TX_DROP_DOWN);
	return ipoib_path_release(peer) && !READ_ONCE(peer->conns.count);
}

static void ipoib_peer_expire(struct ipoib_peer *peer)
{
	unsigned long life = max_t(unsigned long, READ_ONCE(ipoib_params.idle_timeout) * HZ,
				   IPOIB_PEER_MIN_LIFE);
	struct ipoib_peers *peers = &peer->priv->peers;

	if (READ_ONCE(peer->conns.count))
		return;

	if (time_is_after_jiffies(READ_ONCE(peer->last_used) + life)) {
		ipoib_peer_wake_at(peer, READ_ONCE(peer->last_used) + life);
		return;
	}
	spin_lock_bh(&peers->lock);
	ipoib_peer_retire(peer);
	spin_unlock_bh(&peers->lock);
}

static void ipoib_peer_maintain(struct ipoib_peer *peer)
{
	if (ipoib_hold_count(&peer->hold))
		ipoib_peer_release_held(peer);
	ipoib_path_step(peer);
	peer->priv->peers.ops->step_conns(peer);
	if (ipoib_hold_count(&peer->hold))
		ipoib_peer_wake_at(peer, jiffies + IPOIB_TICK / 4);
	ipoib_peer_expire(peer);
}

static void ipoib_peer_work(struct work_struct *work)
{
	struct ipoib_peer *peer = container_of(work, struct ipoib_peer, work.work);
	/*
	 * Writeback to a network file system may be waiting for this peer, so
	 * allocations must not start I/O.
	 */
	unsigned int noio = memalloc_noio_save();
	bool finished = false;

	ipoib_peer_begin_work(peer);
	if (READ_ONCE(peer->retired))
		finished = ipoib_peer_dismantle(peer);
	else
		ipoib_peer_maintain(peer);

	if (finished)
		ipoib_peer_free(peer);
	else
		ipoib_peer_requeue_work(peer);
	memalloc_noio_restore(noio);
}

/*
 * A host that reboots comes back with its old GID and often a new QPN, and so as a new peer. Mark
 * the other peers that have the GID of @addr, so that a sign of life from their port is not
 * credited to them. With @close, their connections also close soon unless they are used.
 */
static void ipoib_peers_mark_replaced(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				      bool close)
{
	struct rhlist_head *same_gid, *pos;
	struct ipoib_peer *other;

	same_gid = rhltable_lookup(&priv->peers.by_gid, addr->gid, ipoib_by_gid);
	rhl_for_each_entry_rcu(other, pos, same_gid, entry.gid_node) {
		if (ipoib_addr_qpn(&other->addr) == ipoib_addr_qpn(addr))
			continue;
		WRITE_ONCE(other->entry.sibling_at, jiffies);
		if (!close || !READ_ONCE(other->conns.count))
			continue;
		WRITE_ONCE(other->entry.replaced_at, jiffies);
		/* Pairs with the acquire in ipoib_conn_idle_at(). */
		smp_store_release(&other->entry.maybe_replaced, true);
		ipoib_peer_kick(other);
	}
}

static int ipoib_peer_insert(struct ipoib_peers *peers, struct ipoib_peer *peer)
{
	int err;

	err = rhltable_insert(&peers->by_gid, &peer->entry.gid_node, ipoib_by_gid);
	if (err)
		return err;
	err = rhashtable_insert_fast(&peers->by_addr, &peer->entry.hash_node, ipoib_by_addr);
	if (err) {
		rhltable_remove(&peers->by_gid, &peer->entry.gid_node, ipoib_by_gid);
		return err;
	}

	peer->entry.id = ++peers->next_id;
	list_add_tail_rcu(&peer->entry.node, &peers->list);
	if (++peers->count > READ_ONCE(ipoib_params.max_peers))
		queue_work(ipoib_conn_wq, &peers->trim);
	return 0;
}

/* Under RCU. @addr is aligned for hashing and has its flags zeroed. */
static struct ipoib_peer *ipoib_peer_find(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	return rhashtable_lookup(&priv->peers.by_addr, addr, ipoib_by_addr);
}

/*
 * Returns the peer that ARP or ND names as its sender. If the sender is unknown, marks the peers
 * that have the same GID, and returns NULL. Called under RCU.
 */
struct ipoib_peer *ipoib_peer_of_sender(struct ipoib_dev *priv, const struct ipoib_addr *sender)
{
	struct ipoib_addr key __aligned(sizeof(u32)) = *sender;
	struct ipoib_peer *peer;

	key.flags = 0;
	peer = ipoib_peer_find(priv, &key);
	if (!peer)
		ipoib_peers_mark_replaced(priv, &key, false);
	return peer;
}

static void ipoib_peer_count_drop(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				  enum ipoib_counter reason)
{
	struct ipoib_peer *peer;

	rcu_read_lock();
	peer = ipoib_peer_find(priv, addr);
	if (peer)
		atomic_long_inc(reason < IPOIB_RX_DROP_SHORT ? &peer->tx_dropped :
							       &peer->rx_dropped);
	rcu_read_unlock();
}

static struct ipoib_peer *ipoib_peer_add(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_peers *peers = &priv->peers;
	struct ipoib_peer *peer = ipoib_peer_find(priv, addr);

	lockdep_assert_held(&peers->lock);

	if (peer)
		return peer;
	if (!peers->open)
		return ERR_PTR(-ENETDOWN);
	if (peers->count >= READ_ONCE(ipoib_params.max_peers) + IPOIB_PEER_SLACK) {
		queue_work(ipoib_conn_wq, &peers->trim);
		return ERR_PTR(-ENOSPC);
	}

	peer = ipoib_peer_alloc(priv, addr, ipoib_peer_work);
	if (!peer)
		return ERR_PTR(-ENOMEM);
	ipoib_path_init_peer(peer);
	ipoib_watch_init(peer);
	if (ipoib_peer_insert(peers, peer)) {
		kfree_rcu(peer, rcu);
		return ERR_PTR(-ENOMEM);
	}
	ipoib_peers_mark_replaced(priv, addr, true);
	return peer;
}

/**
 * ipoib_peer_get() - find or create a peer, and mark it as in use
 * @priv: the interface
 * @addr: aligned to 4 bytes, with its flags zeroed
 *
 * Context: Under RCU, which keeps the peer alive. Takes ipoib_peers.lock to create a peer.
 * Return: The peer, or an ERR_PTR(): -ENETDOWN, -ENOSPC if the table is full, or -ENOMEM.
 */
noinline struct ipoib_peer *ipoib_peer_get(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_peer *peer = ipoib_peer_find(priv, addr);

	if (unlikely(!peer)) {
		spin_lock_bh(&priv->peers.lock);
		peer = ipoib_peer_add(priv, addr);
		spin_unlock_bh(&priv->peers.lock);
	} else if (time_is_before_jiffies(READ_ONCE(peer->last_used))) {
		ipoib_peer_mark_used(peer);
	}
	return peer;
}

static noinline void ipoib_peer_memorise(struct ipoib_dev *priv, const struct ipoib_addr *addr,
					 struct ipoib_peer_memo *memo)
{
	struct ipoib_addr key __aligned(sizeof(u32)) = *addr;

	key.flags = 0;
	memo->addr = *addr;
	memo->peer = ipoib_peer_find(priv, &key);
}

/**
 * ipoib_peer_in_use() - find a peer that has been marked as in use in this jiffy
 * @priv: the interface
 * @addr: the address as a packet has it, with its flags
 * @memo: the caller's own cache, zeroed at first. It saves the lookup if the peer is the same as in
 *	the previous call
 *
 * Context: Under RCU, which keeps the peer alive.
 * Return: The peer, or NULL if the caller has to use ipoib_peer_get().
 */
struct ipoib_peer *ipoib_peer_in_use(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				     struct ipoib_peer_memo *memo)
{
	/* Pairs with the release in ipoib_peer_retire(). */
	unsigned long retirements = smp_load_acquire(&priv->peers.retirements);

	if (!memo->peer || memo->retirements != retirements ||
	    !ipoib_addr_equal(addr, &memo->addr)) {
		memo->retirements = retirements;
		ipoib_peer_memorise(priv, addr, memo);
	}
	if (!memo->peer || time_is_before_jiffies(READ_ONCE(memo->peer->last_used)))
		return NULL;
	return memo->peer;
}

/*
 * Whether the peer has no path, no connection and no held packet. Any REQ creates a peer, so empty
 * peers are evicted first: REQs that came to nothing must not push out real peers.
 */
static bool ipoib_peer_is_empty(const struct ipoib_peer *peer)
{
	return !rcu_access_pointer(peer->path.ah) && !READ_ONCE(peer->conns.count) &&
	       !ipoib_hold_count(&peer->hold) &&
	       time_is_before_jiffies(READ_ONCE(peer->last_used) + IPOIB_PEER_SETTLE);
}

static bool ipoib_peer_goes_before(const struct ipoib_peer *peer, const struct ipoib_peer *other)
{
	if (ipoib_peer_is_empty(peer) != ipoib_peer_is_empty(other))
		return ipoib_peer_is_empty(peer);
	return time_before(READ_ONCE(peer->last_used), READ_ONCE(other->last_used));
}

static struct ipoib_peer *ipoib_peers_next_to_go(struct ipoib_peers *peers)
{
	struct ipoib_peer *peer, *next = NULL;

	list_for_each_entry_rcu(peer, &peers->list, entry.node)
		if (!READ_ONCE(peer->retired) && (!next || ipoib_peer_goes_before(peer, next)))
			next = peer;
	return next;
}

static void ipoib_peers_trim(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, peers.trim);
	struct ipoib_peers *peers = &priv->peers;

	while (READ_ONCE(peers->count) > READ_ONCE(ipoib_params.max_peers)) {
		struct ipoib_peer *peer;

		rcu_read_lock();
		peer = ipoib_peers_next_to_go(peers);
		if (peer) {
			spin_lock_bh(&peers->lock);
			ipoib_peer_retire(peer);
			spin_unlock_bh(&peers->lock);
			ipoib_count(priv, IPOIB_PEER_EVICTIONS);
		}
		rcu_read_unlock();
		cond_resched();
	}
}

/*
 * Applies a lowered idle_timeout or max_peers. An idle peer's work item would
 * not notice until its old timeout.
 */
static void ipoib_peers_follow_limits(struct ipoib_dev *priv)
{
	unsigned int idle_timeout = READ_ONCE(ipoib_params.idle_timeout);
	struct ipoib_peers *peers = &priv->peers;

	if (idle_timeout < peers->idle_timeout)
		ipoib_peers_kick_all(priv);
	peers->idle_timeout = idle_timeout;
	if (READ_ONCE(peers->count) > READ_ONCE(ipoib_params.max_peers))
		queue_work(ipoib_conn_wq, &peers->trim);
}

/**
 * ipoib_peers_tick() - look for peers that have gone silent, and kick all that are in use
 * @priv: the interface
 *
 * The peers' work items then check their timeouts, so sending and receiving need no timers.
 *
 * Context: The tick.
 */
void ipoib_peers_tick(struct ipoib_dev *priv)
{
	struct ipoib_peers *peers = &priv->peers;
	struct ipoib_peer *peer;

	rcu_read_lock();
	list_for_each_entry_rcu(peer, &peers->list, entry.node) {
		if (!ipoib_peer_is_active(peer))
			continue;
		if (test_bit(ipoib_port_of(priv, READ_ONCE(peer->path.dlid)) % IPOIB_LIDS,
			     peers->heard_ports))
			ipoib_peer_mark_heard_since(peer, peers->ticked_at);
		ipoib_watch_tick(peer,
				 time_after_eq(READ_ONCE(peer->last_heard), peers->ticked_at));
		ipoib_peer_kick(peer);
	}
	rcu_read_unlock();

	peers->ticked_at = jiffies;
	bitmap_zero(peers->heard_ports, IPOIB_LIDS);
	ipoib_peers_follow_limits(priv);
}

/* Kicks every peer, after a change that may concern them all. May be called in any context. */
void ipoib_peers_kick_all(struct ipoib_dev *priv)
{
	struct ipoib_peer *peer;

	rcu_read_lock();
	list_for_each_entry_rcu(peer, &priv->peers.list, entry.node)
		ipoib_peer_kick(peer);
	rcu_read_unlock();
}

/**
 * ipoib_peers_retire_all() - drop every peer, with its path and connections
 * @priv: the interface
 *
 * The peers' work items finish the teardown later. The next packet creates a peer anew.
 *
 * Context: Process context. Takes ipoib_peers.lock.
 */
void ipoib_peers_retire_all(struct ipoib_dev *priv)
{
	struct ipoib_peer *peer;

	spin_lock_bh(&priv->peers.lock);
	/*
	 * Go from newest to oldest. Removal searches the list of a GID's peers from its head, where
	 * the newest peer is.
	 */
	list_for_each_entry_reverse(peer, &priv->peers.list, entry.node)
		ipoib_peer_retire(peer);
	spin_unlock_bh(&priv->peers.lock);
}

/**
 * ipoib_peer_reset() - drop one peer, with its path, its connections and its back-off
 * @priv: the interface
 * @addr: the peer's address, whose flags are ignored
 *
 * The peer's work item finishes the teardown later. The next packet creates the peer anew.
 *
 * Context: Process context. Takes ipoib_peers.lock.
 * Return: 0, or -ENOENT if there is no such peer.
 */
int ipoib_peer_reset(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_addr key __aligned(sizeof(u32)) = *addr;
	struct ipoib_peer *peer;

	key.flags = 0;
	rcu_read_lock();
	spin_lock_bh(&priv->peers.lock);
	peer = ipoib_peer_find(priv, &key);
	if (peer)
		ipoib_peer_retire(peer);
	spin_unlock_bh(&priv->peers.lock);
	rcu_read_unlock();
	return peer ? 0 : -ENOENT;
}

static void ipoib_peers_set_open(struct ipoib_peers *peers, bool open)
{
	spin_lock_bh(&peers->lock);
	peers->open = open;
	spin_unlock_bh(&peers->lock);
}

/* Allows peers to be created. Called under RTNL. Takes ipoib_peers.lock. */
void ipoib_peers_open(struct ipoib_dev *priv)
{
	priv->peers.ticked_at = jiffies;
	ipoib_peers_set_open(&priv->peers, true);
}

/**
 * ipoib_peers_close() - allow no more peers, and retire all
 * @priv: the interface
 *
 * IPOIB_PORT_CHANGED reports when the last peer is gone. Every stage of a peer's teardown has a
 * deadline, so the report is sure to come.
 *
 * Context: Under RTNL. NAPI must stay enabled until the last peer is gone, because connections need
 *	NAPI to drain.
 */
void ipoib_peers_close(struct ipoib_dev *priv)
{
	ipoib_peers_set_open(&priv->peers, false);
	ipoib_peers_retire_all(priv);
	cancel_work_sync(&priv->peers.trim);
}

/* Whether all peers of a closed table have been freed. Process context; takes ipoib_peers.lock. */
bool ipoib_peers_are_gone(struct ipoib_dev *priv)
{
	bool gone;

	spin_lock_bh(&priv->peers.lock);
	gone = list_empty(&priv->peers.list);
	spin_unlock_bh(&priv->peers.lock);
	return gone;
}

/* Sleeps until all peers of a closed table have been freed. The caller may hold RTNL. */
void ipoib_peers_wait_gone(struct ipoib_dev *priv)
{
	wait_event(priv->peers.gone, ipoib_peers_are_gone(priv));
}

/**
 * ipoib_peers_init() - create an interface's peer table, closed
 * @priv: the interface
 * @ops: kept for the life of the table
 *
 * Context: ndo_init; sleeps.
 * Return: 0 or an error.
 */
int ipoib_peers_init(struct ipoib_dev *priv, const struct ipoib_peer_ops *ops)
{
	struct ipoib_peers *peers = &priv->peers;
	int err;

	peers->ops = ops;
	peers->count_drop = ipoib_peer_count_drop;
	spin_lock_init(&peers->lock);
	INIT_LIST_HEAD(&peers->list);
	ipoib_paths_init(&priv->paths);
	init_waitqueue_head(&peers->gone);
	INIT_WORK(&peers->trim, ipoib_peers_trim);

	peers->heard_ports = kvzalloc(IPOIB_LIDS / BITS_PER_BYTE, GFP_KERNEL);
	if (!peers->heard_ports)
		return -ENOMEM;
	err = rhashtable_init(&peers->by_addr, &ipoib_by_addr);
	if (err)
		goto free_ports;
	err = rhltable_init(&peers->by_gid, &ipoib_by_gid);
	if (!err)
		return 0;

	rhashtable_destroy(&peers->by_addr);
free_ports:
	kvfree(peers->heard_ports);
	return err;
}

/* Frees the peer table, which must be closed. Called in process context. */
void ipoib_peers_destroy(struct ipoib_dev *priv)
{
	rhltable_destroy(&priv->peers.by_gid);
	rhashtable_destroy(&priv->peers.by_addr);
	kvfree(priv->peers.heard_ports);
}
