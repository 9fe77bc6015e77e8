/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_GROUP_H
#define IPOIB_GROUP_H

#include <linux/rhashtable-types.h>

#include "ib/send/hold.h"
#include "neigh/join.h"
#include "packet/wire.h"

struct ipoib_mcast;

/*
 * Senders find a group under RCU. neigh/mcast.c makes it, and writes every field for which no other
 * owner is named.
 */
struct ipoib_group {
	struct rhash_head hash_node;
	union ib_gid mgid;
	struct ipoib_addr addr;		/* the MGID as a link-layer address */
	struct ipoib_dev *priv;
	unsigned long created;		/* in jiffies */
	unsigned long last_used;	/* stamped by senders */
	struct ipoib_join join;		/* neigh/join.c */

	/* Under ipoib_mcast.lock. */
	struct ipoib_hold hold;
	struct list_head pending;	/* in ipoib_mcast.pending or .later */
	bool retired;			/* out of the table */
	bool subscribed;		/* the host listens to the group */

	struct list_head node;
	unsigned long id;		/* rises along the list, so that a dump can resume */
	struct rcu_head rcu;
};

static inline bool ipoib_group_is_unused(const struct ipoib_group *group, unsigned long time)
{
	return !group->subscribed && time_is_before_jiffies(READ_ONCE(group->last_used) + time);
}

/* Under ipoib_mcast.lock. */
void ipoib_groups_wake(struct ipoib_mcast *mcast);
void ipoib_group_mark(struct ipoib_group *group);
void ipoib_group_kick(struct ipoib_group *group);

void ipoib_group_hold(struct ipoib_group *group, struct sk_buff *skb);

#endif
