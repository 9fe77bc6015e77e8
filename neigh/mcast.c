// SPDX-License-Identifier: GPL-2.0
/* The table of multicast groups, kept in step with what the host listens and sends to. */
#include <linux/rhashtable.h>
#include <linux/sched/mm.h>

#include "ipoib.h"

/* Eviction runs in the work item. The table may overshoot its limit by this much meanwhile. */
#define IPOIB_GROUP_SLACK	256
#define IPOIB_GROUP_LIFE	(120 * HZ)
#define IPOIB_EXPIRE_INTERVAL	(30 * HZ)
/*
 * Each run of the work item for a retry looks at all groups that are waiting, so retry times are
 * rounded up to this grain, and one run serves many groups.
 */
#define IPOIB_RETRY_GRAIN	(HZ / 16)

static const struct rhashtable_params ipoib_by_mgid = {
	.head_offset = offsetof(struct ipoib_group, hash_node),
	.key_offset = offsetof(struct ipoib_group, mgid),
	.key_len = sizeof(union ib_gid),
	.automatic_shrinking = true,
};

/*
 * Puts our P_Key into the MGID, because the address from a bond or an old neighbour entry may still
 * have an earlier P_Key.
 */
static void ipoib_mcast_mgid(const struct ipoib_dev *priv, const struct ipoib_addr *addr,
			     union ib_gid *mgid)
{
	memcpy(mgid, addr->gid, sizeof(*mgid));
	put_unaligned_be16(READ_ONCE(priv->identity.pkey), &mgid->raw[IPOIB_MGID_PKEY]);
}

static struct ipoib_group *ipoib_mcast_add(struct ipoib_dev *priv, const union ib_gid *mgid)
{
	struct ipoib_mcast *mcast = &priv->mcast;
	struct ipoib_group *group = rhashtable_lookup_fast(&mcast->table, mgid, ipoib_by_mgid);

	lockdep_assert_held(&mcast->lock);

	if (group)
		return group;
	if (!mcast->open)
		return ERR_PTR(-ENETDOWN);
	if (mcast->count >= READ_ONCE(ipoib_params.max_groups) + IPOIB_GROUP_SLACK)
		return ERR_PTR(-ENOSPC);

	group = kzalloc(sizeof(*group), GFP_ATOMIC | __GFP_NOWARN);
	if (!group)
		return ERR_PTR(-ENOMEM);

	group->priv = priv;
	group->mgid = *mgid;
	put_unaligned_be32(IPOIB_QPN_MASK, &group->addr);
	memcpy(group->addr.gid, mgid, sizeof(*mgid));
	group->created = jiffies;
	group->last_used = jiffies;
	group->id = ++mcast->next_id;
	ipoib_join_init(group);
	ipoib_fq_init(&group->hold.fq, priv, &mcast->lock, &group->addr, IPOIB_TX_DROP_HOLD_FULL);
	INIT_LIST_HEAD(&group->pending);
	if (rhashtable_insert_fast(&mcast->table, &group->hash_node, ipoib_by_mgid)) {
		kfree(group);
		return ERR_PTR(-ENOMEM);
	}
	list_add_tail_rcu(&group->node, &mcast->list);
	mcast->count++;
	ipoib_group_kick(group);
	return group;
}

/**
 * ipoib_mcast_get() - find or create the group that a packet is sent to
 * @priv: the interface
 * @addr: the packet's destination
 *
 * A group that this host does not listen to is joined send-only.
 *
 * Context: The transmit path, under RCU, which keeps the group alive. Takes ipoib_mcast.lock to
 *	create a group.
 * Return: The group, or an ERR_PTR(): -ENETDOWN, -ENOSPC if the table is full, or -ENOMEM.
 */
struct ipoib_group *ipoib_mcast_get(struct ipoib_dev *priv, const struct ipoib_addr *addr)
{
	struct ipoib_group *group;
	union ib_gid mgid;

	ipoib_mcast_mgid(priv, addr, &mgid);
	group = rhashtable_lookup(&priv->mcast.table, &mgid, ipoib_by_mgid);
	if (likely(group)) {
		ipoib_stamp(&group->last_used);
		return group;
	}

	spin_lock(&priv->mcast.lock);
	group = ipoib_mcast_add(priv, &mgid);
	spin_unlock(&priv->mcast.lock);
	return group;
}

static void ipoib_mcast_remove(struct ipoib_group *group)
{
	struct ipoib_dev *priv = group->priv;
	struct ipoib_mcast *mcast = &priv->mcast;

	spin_lock_bh(&mcast->lock);
	group->retired = true;
	rhashtable_remove_fast(&mcast->table, &group->hash_node, ipoib_by_mgid);
	list_del_rcu(&group->node);
	list_del_init(&group->pending);
	mcast->count--;
	ipoib_hold_purge(&group->hold, IPOIB_TX_DROP_NO_GROUP);
	spin_unlock_bh(&mcast->lock);

	ipoib_fq_destroy(&group->hold.fq);
	ipoib_join_leave(group);
	kfree_rcu(group, rcu);
}

/* With umcast, a group that a program has joined through verbs is left to that program. */
static bool ipoib_mcast_belongs_to_user(struct ipoib_dev *priv, union ib_gid *mgid)
{
	struct ib_sa_mcmember_rec rec;

	return READ_ONCE(priv->config.umcast) &&
	       !rhashtable_lookup_fast(&priv->mcast.table, mgid, ipoib_by_mgid) &&
	       !ib_sa_get_mcmember_rec(priv->ca, priv->port_num, mgid, &rec);
}

static int ipoib_mcast_subscribe(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				 unsigned int *subscriptions)
{
	struct ipoib_group *group;
	union ib_gid mgid;

	ipoib_mcast_mgid(priv, addr, &mgid);
	if (!ipoib_addr_is_multicast(addr) || ipoib_addr_qpn(addr) != IPOIB_QPN_MASK ||
	    ipoib_mcast_belongs_to_user(priv, &mgid))
		return 0;
	if (++*subscriptions > READ_ONCE(ipoib_params.max_groups))
		return -E2BIG;

	group = ipoib_mcast_add(priv, &mgid);
	if (IS_ERR(group))
		return PTR_ERR(group);

	group->subscribed = true;
	ipoib_join_forget_refusal(group);
	if (!ipoib_join_is_full(group))
		ipoib_group_mark(group);
	return 0;
}

static void ipoib_mcast_read_host_list(struct ipoib_dev *priv)
{
	struct ipoib_mcast *mcast = &priv->mcast;
	unsigned int subscriptions = 1;
	struct ipoib_group *group;
	struct netdev_hw_addr *ha;
	int err = 0;

	netif_addr_lock_bh(priv->dev);
	spin_lock(&mcast->lock);
	list_for_each_entry(group, &mcast->list, node)
		group->subscribed = group == mcast->broadcast;
	netdev_for_each_mc_addr(ha, priv->dev)
		err = ipoib_mcast_subscribe(priv, (void *)ha->addr, &subscriptions) ?: err;
	list_for_each_entry(group, &mcast->list, node)
		if (!group->subscribed && ipoib_join_is_full(group))
			ipoib_group_mark(group);
	mcast->resync = err && err != -E2BIG;
	spin_unlock(&mcast->lock);
	netif_addr_unlock_bh(priv->dev);

	if (err == -E2BIG)
		ipoib_warn(priv, "the host listens to more groups than max_groups allows\n");
}

/*
 * Needs no lock: only the multicast work item, which calls this, removes groups from an open table,
 * and other contexts only add groups at the tail.
 */
static struct ipoib_group *ipoib_mcast_longest_idle(struct ipoib_mcast *mcast)
{
	struct ipoib_group *group, *idlest = NULL;

	list_for_each_entry_lockless(group, &mcast->list, node)
		if (!group->subscribed &&
		    (!idlest ||
		     time_before(READ_ONCE(group->last_used), READ_ONCE(idlest->last_used))))
			idlest = group;
	return idlest;
}

static void ipoib_mcast_trim(struct ipoib_dev *priv)
{
	struct ipoib_mcast *mcast = &priv->mcast;
	struct ipoib_group *group;

	while (READ_ONCE(mcast->count) > READ_ONCE(ipoib_params.max_groups) &&
	       (group = ipoib_mcast_longest_idle(mcast))) {
		ipoib_count(priv, IPOIB_MCAST_EVICTIONS);
		ipoib_mcast_remove(group);
		cond_resched();
	}
	if (time_is_after_jiffies(mcast->expire_at))
		return;

	mcast->expire_at = jiffies + IPOIB_EXPIRE_INTERVAL;
	spin_lock_bh(&mcast->lock);
	list_for_each_entry(group, &mcast->list, node)
		if (ipoib_group_is_unused(group, IPOIB_GROUP_LIFE))
			ipoib_group_mark(group);
	spin_unlock_bh(&mcast->lock);
}

static bool ipoib_mcast_is_obsolete(const struct ipoib_group *group)
{
	if (!group->subscribed && ipoib_join_is_full(group))
		return true;
	if (group->join.member)
		return ipoib_group_is_unused(group, IPOIB_GROUP_LIFE);
	return ipoib_group_is_unused(group, IPOIB_ACTIVE_TIME);
}

static void ipoib_mcast_step_later(struct ipoib_group *group, unsigned long when)
{
	struct ipoib_mcast *mcast = &group->priv->mcast;

	if (time_before(when, mcast->later_at))
		mcast->later_at = when;
	spin_lock_bh(&mcast->lock);
	if (list_empty(&group->pending))
		list_add_tail(&group->pending, &mcast->later);
	spin_unlock_bh(&mcast->lock);
}

static void ipoib_mcast_step(struct ipoib_group *group)
{
	struct ipoib_mcast *mcast = &group->priv->mcast;
	bool was_joined = group->join.joined;

	if (ipoib_mcast_is_obsolete(group)) {
		ipoib_mcast_remove(group);
		return;
	}

	ipoib_join_step(group);
	/* The other groups can be joined only after the broadcast group, so step them now. */
	if (group == mcast->broadcast && group->join.joined && !was_joined)
		mcast->later_at = jiffies;
	if (ipoib_join_backs_off(group))
		ipoib_mcast_step_later(group, roundup(group->join.retry_at, IPOIB_RETRY_GRAIN));
	/* Come back in a tick, because held packets expire, and so does an unwanted group. */
	if (!group->join.joined || ipoib_hold_count(&group->hold))
		ipoib_mcast_step_later(group, jiffies + IPOIB_TICK);
}

/* Moves the groups that need a step to @due. */
static void ipoib_mcast_collect(struct ipoib_mcast *mcast, struct list_head *due)
{
	struct ipoib_group *group;

	lockdep_assert_held(&mcast->lock);

	if (mcast->new_sm) {
		list_for_each_entry(group, &mcast->list, node)
			ipoib_join_end_backoff(group);
		mcast->new_sm = false;
		mcast->later_at = jiffies;
	}
	if (time_is_before_eq_jiffies(mcast->later_at)) {
		list_splice_init(&mcast->later, due);
		mcast->later_at = jiffies + IPOIB_EXPIRE_INTERVAL;
	}
	list_splice_init(&mcast->pending, due);
}

static void ipoib_mcast_work(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, mcast.work.work);
	struct ipoib_mcast *mcast = &priv->mcast;
	unsigned int noio = memalloc_noio_save();
	struct ipoib_group *group;
	LIST_HEAD(due);

	if (READ_ONCE(mcast->resync))
		ipoib_mcast_read_host_list(priv);
	ipoib_mcast_trim(priv);

	spin_lock_bh(&mcast->lock);
	ipoib_mcast_collect(mcast, &due);
	while ((group = list_first_entry_or_null(&due, struct ipoib_group, pending))) {
		list_del_init(&group->pending);
		spin_unlock_bh(&mcast->lock);
		ipoib_mcast_step(group);
		cond_resched();
		spin_lock_bh(&mcast->lock);
	}
	queue_delayed_work(ipoib_conn_wq, &mcast->work,
			   clamp_t(long, mcast->later_at - jiffies, 0,
				   mcast->resync ? IPOIB_TICK : IPOIB_EXPIRE_INTERVAL));
	spin_unlock_bh(&mcast->lock);
	memalloc_noio_restore(noio);
}

/**
 * ipoib_mcast_end_backoff() - repeat failed joins at once, because there is a new subnet manager
 * @priv: the interface
 *
 * Context: Process context. Takes ipoib_mcast.lock.
 */
void ipoib_mcast_end_backoff(struct ipoib_dev *priv)
{
	spin_lock_bh(&priv->mcast.lock);
	priv->mcast.new_sm = true;
	ipoib_groups_wake(&priv->mcast);
	spin_unlock_bh(&priv->mcast.lock);
}

/**
 * ipoib_mcast_resync() - have the work item read the netdev's multicast list again
 * @priv: the interface
 *
 * Context: Not in a hard interrupt. Takes ipoib_mcast.lock.
 */
void ipoib_mcast_resync(struct ipoib_dev *priv)
{
	spin_lock_bh(&priv->mcast.lock);
	WRITE_ONCE(priv->mcast.resync, true);
	ipoib_groups_wake(&priv->mcast);
	spin_unlock_bh(&priv->mcast.lock);
}

/**
 * ipoib_mcast_broadcast_result() - fetch the outcome of the broadcast join
 * @priv: the interface
 * @rec: gets the group's record, which is valid with IPOIB_LINK_UP
 *
 * Context: Process context. Takes ipoib_mcast.lock.
 * Return: The link state, as far as the broadcast join decides it.
 */
enum ipoib_link_state ipoib_mcast_broadcast_result(struct ipoib_dev *priv,
						   struct ib_sa_mcmember_rec *rec)
{
	enum ipoib_link_state state;

	spin_lock_bh(&priv->mcast.lock);
	state = priv->mcast.result.state;
	*rec = priv->mcast.result.rec;
	spin_unlock_bh(&priv->mcast.lock);
	return state;
}

/**
 * ipoib_mcast_open() - begin to join the broadcast group, and after it all others
 * @priv: the interface
 *
 * IPOIB_PORT_BROADCAST reports the result.
 *
 * Context: Under RTNL. Takes ipoib_mcast.lock.
 * Return: 0 or an error.
 */
int ipoib_mcast_open(struct ipoib_dev *priv)
{
	struct ipoib_mcast *mcast = &priv->mcast;
	struct ipoib_group *group;

	spin_lock_bh(&mcast->lock);
	mcast->open = true;
	mcast->resync = true;
	ipoib_join_reset_result(priv);
	mcast->expire_at = jiffies;
	mcast->later_at = jiffies;
	group = ipoib_mcast_add(priv, &priv->identity.broadcast);
	mcast->open = !IS_ERR(group);
	if (mcast->open) {
		group->subscribed = true;
		mcast->broadcast = group;
	}
	spin_unlock_bh(&mcast->lock);
	return PTR_ERR_OR_ZERO(group);
}

/**
 * ipoib_mcast_close() - leave all groups, and allow no more
 * @priv: the interface
 *
 * Context: Under RTNL. Waits for the multicast work item, but not for the SA to confirm.
 */
void ipoib_mcast_close(struct ipoib_dev *priv)
{
	struct ipoib_mcast *mcast = &priv->mcast;
	struct ipoib_group *group, *next;

	spin_lock_bh(&mcast->lock);
	mcast->open = false;
	spin_unlock_bh(&mcast->lock);
	cancel_delayed_work_sync(&mcast->work);

	list_for_each_entry_safe(group, next, &mcast->list, node)
		ipoib_mcast_remove(group);
	mcast->broadcast = NULL;
}

/**
 * ipoib_mcast_init() - create an interface's group table, closed
 * @priv: the interface
 * @retry: offers a held packet to the transmit path again
 *
 * Context: ndo_init; sleeps.
 * Return: 0 or an error.
 */
int ipoib_mcast_init(struct ipoib_dev *priv, ipoib_hold_retry_t retry)
{
	struct ipoib_mcast *mcast = &priv->mcast;

	mcast->retry = retry;
	spin_lock_init(&mcast->lock);
	INIT_LIST_HEAD(&mcast->list);
	INIT_LIST_HEAD(&mcast->pending);
	INIT_LIST_HEAD(&mcast->later);
	INIT_LIST_HEAD(&mcast->turns.waiting);
	INIT_DELAYED_WORK(&mcast->work, ipoib_mcast_work);
	return rhashtable_init(&mcast->table, &ipoib_by_mgid);
}

/* Frees the group table, which must be closed. Called in process context. */
void ipoib_mcast_destroy(struct ipoib_dev *priv)
{
	rhashtable_destroy(&priv->mcast.table);
}
