// SPDX-License-Identifier: GPL-2.0
/* One multicast group: kicking the multicast work item for the group, and holding its packets. */
#include "ipoib.h"

void ipoib_groups_wake(struct ipoib_mcast *mcast)
{
	lockdep_assert_held(&mcast->lock);

	if (mcast->open)
		mod_delayed_work(ipoib_conn_wq, &mcast->work, 0);
}

void ipoib_group_mark(struct ipoib_group *group)
{
	lockdep_assert_held(&group->priv->mcast.lock);

	if (!group->retired)
		list_move_tail(&group->pending, &group->priv->mcast.pending);
}

void ipoib_group_kick(struct ipoib_group *group)
{
	ipoib_group_mark(group);
	ipoib_groups_wake(&group->priv->mcast);
}

/**
 * ipoib_group_hold() - keep a packet until its group is joined
 * @group: the group
 * @skb: consumed
 *
 * Context: The transmit path, under RCU. Takes ipoib_mcast.lock.
 */
void ipoib_group_hold(struct ipoib_group *group, struct sk_buff *skb)
{
	struct ipoib_dev *priv = group->priv;

	spin_lock(&priv->mcast.lock);
	if (group->retired || group->join.refused)
		ipoib_drop(priv, skb, IPOIB_TX_DROP_NO_GROUP, &group->addr);
	else if (ipoib_hold_add(&group->hold, skb, !rcu_access_pointer(group->join.ah)))
		ipoib_group_kick(group);
	spin_unlock(&priv->mcast.lock);
}
