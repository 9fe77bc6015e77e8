// SPDX-License-Identifier: GPL-2.0
/* One group's membership: the SA join, the attachment of the QP, and the address handle. */
#include <linux/random.h>

#include "ipoib.h"

#define IPOIB_JOIN_FULL			BIT(FULLMEMBER_JOIN)
#define IPOIB_JOIN_SEND_ONLY		BIT(SENDONLY_FULLMEMBER_JOIN)
/* The fallback for an SM that does not know send-only full members. It cannot create a group. */
#define IPOIB_JOIN_SEND_ONLY_OLD	BIT(SENDONLY_NONMEBER_JOIN)

#define IPOIB_JOIN_MIN_RETRY	(HZ / 16)
#define IPOIB_JOIN_MAX_SHIFT	8
/*
 * The carrier waits for the broadcast join, so that join backs off more slowly. Once its wait has
 * reached 2 s, the wait doubles only after every IPOIB_BROADCAST_TRIES failures.
 */
#define IPOIB_BROADCAST_SHIFT	5
#define IPOIB_BROADCAST_TRIES	8
#define IPOIB_JOIN_WARN_AFTER	4
#define IPOIB_JOIN_TURNS	4
/*
 * How many refusals of the broadcast join a working carrier survives. An SM that has just started
 * may refuse for a moment.
 */
#define IPOIB_JOIN_GRACE	3

#define IPOIB_BROADCAST_MASK	(IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID |	\
				 IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_JOIN_STATE)
/* These fields are enough for the SA to create a group that does not exist yet. */
#define IPOIB_GROUP_MASK	(IPOIB_BROADCAST_MASK | IB_SA_MCMEMBER_REC_QKEY |		\
				 IB_SA_MCMEMBER_REC_MTU_SELECTOR | IB_SA_MCMEMBER_REC_MTU |	\
				 IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE |	\
				 IB_SA_MCMEMBER_REC_TRAFFIC_CLASS | IB_SA_MCMEMBER_REC_SL |	\
				 IB_SA_MCMEMBER_REC_FLOW_LABEL | IB_SA_MCMEMBER_REC_HOP_LIMIT)

static bool ipoib_join_is_broadcast(const struct ipoib_group *group)
{
	return group == group->priv->mcast.broadcast;
}

bool ipoib_join_is_full(const struct ipoib_group *group)
{
	return group->join.state == IPOIB_JOIN_FULL;
}

void ipoib_join_init(struct ipoib_group *group)
{
	group->join.retry_at = jiffies;
	INIT_LIST_HEAD(&group->join.waiting);
}

void ipoib_join_end_backoff(struct ipoib_group *group)
{
	group->join.failures = 0;
	group->join.retry_at = jiffies;
}

static bool ipoib_join_turn_is_free(const struct ipoib_join_turns *turns)
{
	return turns->taken < (turns->timed_out ? 1 : IPOIB_JOIN_TURNS);
}

/* Returns true if the group may join now. Otherwise the group is kicked when its turn comes. */
static bool ipoib_join_take_turn(struct ipoib_group *group)
{
	struct ipoib_join_turns *turns = &group->priv->mcast.turns;
	struct ipoib_join *join = &group->join;

	if (join->has_turn || ipoib_join_is_broadcast(group))
		return true;

	if (list_empty(&turns->waiting) && ipoib_join_turn_is_free(turns)) {
		turns->taken++;
		join->has_turn = true;
	} else if (list_empty(&join->waiting) && group->subscribed) {
		/*
		 * Nobody repeats the packets that a listener misses, so a group that the host
		 * listens to goes ahead of the groups that it only sends to.
		 */
		list_add(&join->waiting, &turns->waiting);
	} else if (list_empty(&join->waiting)) {
		list_add_tail(&join->waiting, &turns->waiting);
	}
	return join->has_turn;
}

/* Gives up the group's turn, and hands all free turns to groups that are waiting. */
static void ipoib_join_give_up_turn(struct ipoib_group *group)
{
	struct ipoib_mcast *mcast = &group->priv->mcast;
	struct ipoib_join_turns *turns = &mcast->turns;

	list_del_init(&group->join.waiting);
	turns->taken -= group->join.has_turn;
	group->join.has_turn = false;

	while (!list_empty(&turns->waiting) && ipoib_join_turn_is_free(turns)) {
		group = list_first_entry(&turns->waiting, struct ipoib_group, join.waiting);
		list_del_init(&group->join.waiting);
		group->join.has_turn = true;
		turns->taken++;
		spin_lock_bh(&mcast->lock);
		ipoib_group_kick(group);
		spin_unlock_bh(&mcast->lock);
	}
}

/* A full join can create the group, so it may succeed where a send-only join did not. */
void ipoib_join_forget_refusal(struct ipoib_group *group)
{
	lockdep_assert_held(&group->priv->mcast.lock);

	if (group->join.refused)
		ipoib_join_end_backoff(group);
	group->join.refused = false;
}

void ipoib_join_reset_result(struct ipoib_dev *priv)
{
	lockdep_assert_held(&priv->mcast.lock);

	priv->mcast.result.state = IPOIB_LINK_JOINING;
}

/* Called with the join's result, and again with -ENETRESET when the SM has forgotten the join. */
static int ipoib_join_answered(int status, struct ib_sa_multicast *member)
{
	struct ipoib_group *group = member->context;
	struct ipoib_mcast *mcast = &group->priv->mcast;

	spin_lock_bh(&mcast->lock);
	group->join.answered = true;
	group->join.answer = status;
	if (!status)
		group->join.rec = member->rec;
	ipoib_group_kick(group);
	spin_unlock_bh(&mcast->lock);
	return 0;
}

/* Cancels the join or leaves the group, without waiting for the SA. */
static void ipoib_join_drop_member(struct ipoib_group *group)
{
	if (group->join.member)
		ib_sa_free_multicast(group->join.member);
	group->join.member = NULL;
	WRITE_ONCE(group->join.joined, false);

	spin_lock_bh(&group->priv->mcast.lock);
	group->join.answered = false;
	spin_unlock_bh(&group->priv->mcast.lock);
}

static void ipoib_join_detach(struct ipoib_group *group)
{
	u16 lid = group->join.attached_lid;

	if (lid && ipoib_ud_detach(group->priv, &group->mgid, lid))
		ipoib_warn(group->priv, "cannot detach from %pI6c\n", &group->mgid);
	group->join.attached_lid = 0;
}

/* Makes the interface receive the group as @rec describes it, if the host listens to the group. */
static int ipoib_join_attach(struct ipoib_group *group, const struct ib_sa_mcmember_rec *rec)
{
	u16 lid = group->subscribed ? be16_to_cpu(rec->mlid) : 0;
	u32 qkey = be32_to_cpu(rec->qkey);
	int err = 0;

	if (lid == group->join.attached_lid && qkey == group->join.attached_qkey)
		return 0;

	ipoib_join_detach(group);
	if (lid)
		err = ipoib_ud_attach(group->priv, &group->mgid, lid,
				      ipoib_join_is_broadcast(group) ? &qkey : NULL);
	if (err)
		return err;

	group->join.attached_lid = lid;
	group->join.attached_qkey = qkey;
	return 0;
}

void ipoib_join_leave(struct ipoib_group *group)
{
	if (group->join.joined)
		ipoib_debug(group->priv, mcast_debug_level, "leaving %pI6c\n", &group->mgid);
	ipoib_join_drop_member(group);
	ipoib_join_give_up_turn(group);
	ipoib_join_detach(group);
	ipoib_ah_replace(group->priv, &group->join.ah, NULL);
}

static void ipoib_join_set_result(struct ipoib_dev *priv, enum ipoib_link_state state,
				  const struct ib_sa_mcmember_rec *rec)
{
	spin_lock_bh(&priv->mcast.lock);
	priv->mcast.result.state = state;
	if (rec)
		priv->mcast.result.rec = *rec;
	spin_unlock_bh(&priv->mcast.lock);
	ipoib_port_notify(priv, IPOIB_PORT_BROADCAST);
}

static bool ipoib_join_mtu_fits(struct ipoib_dev *priv, u8 mtu)
{
	int bytes = rdma_mtu_enum_to_int(priv->ca, priv->port_num, mtu);

	return bytes > 0 && bytes <= priv->identity.max_ud_mtu + IPOIB_ENCAP_LEN;
}

/*
 * Finds out why the broadcast join was refused. The RDMA core reports every refusal as -EINVAL, but
 * a path query for the group tells whether the group exists, and whether its MTU and rate suit our
 * port.
 */
static enum ipoib_link_state ipoib_join_diagnose(struct ipoib_group *group)
{
	struct ipoib_dev *priv = group->priv;
	struct sa_path_rec rec;
	int err = ipoib_path_of_group(priv, &group->mgid, &rec);
	int speed = READ_ONCE(priv->port.speed);

	if (err)
		return err == -EINVAL ? IPOIB_LINK_NO_GROUP : priv->mcast.result.state;
	if (!ipoib_join_mtu_fits(priv, rec.mtu))
		return IPOIB_LINK_MTU_MISMATCH;
	/* The group's rate and the port's speed count the line code differently, so allow 10%. */
	if (speed && ib_rate_to_mbps(rec.rate) > speed + speed / 10)
		return IPOIB_LINK_RATE_MISMATCH;
	return IPOIB_LINK_REFUSED;
}

/* A timeout does not take the carrier away: the switches go on forwarding without an SM. */
static void ipoib_join_broadcast_failed(struct ipoib_group *group, int err)
{
	struct ipoib_dev *priv = group->priv;
	bool up = priv->mcast.result.state == IPOIB_LINK_UP;

	if (err == -ETIMEDOUT && !up)
		ipoib_join_set_result(priv, IPOIB_LINK_NO_SM, NULL);
	else if (err == -EMSGSIZE)
		ipoib_join_set_result(priv, IPOIB_LINK_MTU_MISMATCH, NULL);
	else if (err == -EINVAL && (!up || group->join.failures > IPOIB_JOIN_GRACE))
		ipoib_join_set_result(priv, ipoib_join_diagnose(group), NULL);
	else if (err == -ENOMEM && !up && group->join.failures > IPOIB_JOIN_GRACE)
		ipoib_join_set_result(priv, IPOIB_LINK_NO_RESOURCES, NULL);
}

static void ipoib_join_send_only_refused(struct ipoib_group *group)
{
	struct ipoib_dev *priv = group->priv;

	if (group->join.state == IPOIB_JOIN_SEND_ONLY) {
		group->join.retry_at = jiffies;
		return;
	}

	ipoib_ah_replace(priv, &group->join.ah, NULL);
	spin_lock_bh(&priv->mcast.lock);
	group->join.refused = true;
	ipoib_hold_purge(&group->hold, IPOIB_TX_DROP_NO_GROUP);
	spin_unlock_bh(&priv->mcast.lock);
}

/* Hosts that failed together, as all do when the SA is overloaded, must not retry together. */
static unsigned long ipoib_join_backoff(const struct ipoib_group *group)
{
	unsigned int shift = group->join.failures;
	unsigned long longest;

	if (ipoib_join_is_broadcast(group) && shift > IPOIB_BROADCAST_SHIFT)
		shift = IPOIB_BROADCAST_SHIFT +
			(shift - IPOIB_BROADCAST_SHIFT) / IPOIB_BROADCAST_TRIES;
	longest = IPOIB_JOIN_MIN_RETRY << min_t(unsigned int, shift, IPOIB_JOIN_MAX_SHIFT);
	return longest - get_random_u32() % (longest / 2);
}

static void ipoib_join_failed(struct ipoib_group *group, int err)
{
	ipoib_join_drop_member(group);
	WRITE_ONCE(group->join.error, err);
	if (err == -ENETRESET) {
		ipoib_join_end_backoff(group);
		return;
	}

	group->join.retry_at = jiffies + ipoib_join_backoff(group);
	group->join.failures += group->join.failures < U8_MAX;
	ipoib_count(group->priv, IPOIB_MCAST_JOIN_FAILURES);
	if (ipoib_join_is_broadcast(group))
		ipoib_join_broadcast_failed(group, err);
	else if (err == -EINVAL && !group->subscribed)
		ipoib_join_send_only_refused(group);
	else if (group->subscribed && group->join.failures == IPOIB_JOIN_WARN_AFTER)
		ipoib_warn(group->priv, "cannot join %pI6c: %pe\n", &group->mgid, ERR_PTR(err));
}

static int ipoib_join_complete(struct ipoib_group *group, struct ib_sa_mcmember_rec *rec)
{
	struct ipoib_dev *priv = group->priv;
	struct rdma_ah_attr attr;
	struct ipoib_ah *ah;

	if (!ipoib_join_mtu_fits(priv, rec->mtu))
		return -EMSGSIZE;
	/* Report any local failure as -ENOMEM, because -EINVAL would mean that the SA refused. */
	if (ipoib_join_attach(group, rec) ||
	    ib_init_ah_from_mcmember(priv->ca, priv->port_num, rec, NULL, IB_GID_TYPE_IB, &attr))
		return -ENOMEM;
	ah = ipoib_ah_create(priv, &attr, &group->addr, 0);
	if (IS_ERR(ah))
		return -ENOMEM;

	WRITE_ONCE(group->join.joined, true);
	WRITE_ONCE(group->join.refused, false);
	WRITE_ONCE(group->join.error, 0);
	WRITE_ONCE(group->join.mlid, be16_to_cpu(rec->mlid));
	group->join.failures = 0;
	ipoib_debug(priv, mcast_debug_level, "joined %pI6c, MLID %#x\n", &group->mgid,
		    group->join.mlid);

	ipoib_hold_gate(&group->hold);
	ipoib_ah_replace(priv, &group->join.ah, ah);
	ipoib_hold_release(&group->hold, group->priv->mcast.retry, group);
	if (ipoib_join_is_broadcast(group))
		ipoib_join_set_result(priv, IPOIB_LINK_UP, rec);
	return 0;
}

/*
 * Returns true if a join as a send-only non-member has succeeded, but should be replaced by another
 * try as a send-only full member. A non-member is not told when its group is deleted, so that kind
 * of join is the last resort. But an SM that has just started refuses every join for a moment. So
 * once the SM has admitted us as a non-member, we ask for full membership once more, and believe
 * only that second refusal. Sending goes on meanwhile.
 */
static bool ipoib_join_doubts_refusal(struct ipoib_join *join, int err)
{
	bool doubts = !err && join->state == IPOIB_JOIN_SEND_ONLY_OLD && !join->second_chance;

	if (join->state != IPOIB_JOIN_SEND_ONLY || err != -EINVAL)
		join->second_chance = doubts;
	return doubts;
}

static void ipoib_join_take_answer(struct ipoib_group *group)
{
	struct ipoib_mcast *mcast = &group->priv->mcast;
	struct ib_sa_mcmember_rec rec;
	bool answered, again;
	int err;

	spin_lock_bh(&mcast->lock);
	answered = group->join.answered;
	group->join.answered = false;
	err = group->join.answer;
	rec = group->join.rec;
	spin_unlock_bh(&mcast->lock);
	if (!answered)
		return;

	mcast->turns.timed_out = err == -ETIMEDOUT;
	ipoib_join_give_up_turn(group);
	again = ipoib_join_doubts_refusal(&group->join, err);
	err = err ?: ipoib_join_complete(group, &rec);
	if (err)
		ipoib_join_failed(group, err);
	else if (again)
		ipoib_join_drop_member(group);
}

static u8 ipoib_join_next_state(const struct ipoib_group *group)
{
	if (group->subscribed)
		return IPOIB_JOIN_FULL;
	if (group->join.state == IPOIB_JOIN_SEND_ONLY && group->join.error == -EINVAL)
		return IPOIB_JOIN_SEND_ONLY_OLD;
	return IPOIB_JOIN_SEND_ONLY;
}

static void ipoib_join_start(struct ipoib_group *group)
{
	bool broadcast = ipoib_join_is_broadcast(group);
	struct ipoib_dev *priv = group->priv;
	struct ib_sa_mcmember_rec rec = {};
	struct ib_sa_multicast *member;

	if (!broadcast) {
		rec = priv->mcast.result.rec;
		rec.mlid = 0;
		rec.mtu_selector = IB_SA_EQ;
		rec.rate_selector = IB_SA_EQ;
	}
	group->join.state = ipoib_join_next_state(group);
	rec.join_state = group->join.state;
	rec.mgid = group->mgid;
	rec.port_gid = priv->identity.gid;
	rec.pkey = cpu_to_be16(priv->identity.pkey);

	member = ib_sa_join_multicast(&ipoib_sa_client, priv->ca, priv->port_num, &rec,
				      broadcast ? IPOIB_BROADCAST_MASK : IPOIB_GROUP_MASK,
				      GFP_KERNEL, ipoib_join_answered, group);
	if (IS_ERR(member))
		ipoib_join_failed(group, PTR_ERR(member));
	else
		group->join.member = member;
}

static bool ipoib_join_is_wanted(const struct ipoib_group *group)
{
	if (ipoib_join_is_broadcast(group))
		return true;
	return group->priv->mcast.broadcast->join.joined &&
	       !ipoib_group_is_unused(group, IPOIB_ACTIVE_TIME);
}

/* Whether the group's next attempt to join waits only for retry_at. */
bool ipoib_join_backs_off(const struct ipoib_group *group)
{
	return !group->join.member && list_empty(&group->join.waiting) &&
	       ipoib_join_is_wanted(group);
}

static void ipoib_join_start_if_wanted(struct ipoib_group *group)
{
	if (ipoib_join_is_wanted(group) && time_is_before_eq_jiffies(group->join.retry_at)) {
		if (!ipoib_join_take_turn(group))
			return;
		ipoib_join_start(group);
	}
	if (!group->join.member)
		ipoib_join_give_up_turn(group);
}

void ipoib_join_step(struct ipoib_group *group)
{
	/*
	 * The host now listens to a group that it joined send-only, so join
	 * again. The old address handle stays in use meanwhile.
	 */
	if (group->subscribed && group->join.member && !ipoib_join_is_full(group))
		ipoib_join_drop_member(group);
	ipoib_join_take_answer(group);
	if (!group->join.member)
		ipoib_join_start_if_wanted(group);

	if (ipoib_hold_count(&group->hold))
		ipoib_hold_release(&group->hold, group->priv->mcast.retry, group);
}
