/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_MCAST_H
#define IPOIB_MCAST_H

#include "neigh/group.h"
#include "packet/wire.h"

/* The table of groups. While it is open, only its work item joins, leaves and removes groups. */
struct ipoib_mcast {
	struct rhashtable table;
	struct delayed_work work;
	unsigned long expire_at;	/* when next to look for unused groups */
	unsigned long later_at;		/* when the first group on the later list is due */
	struct ipoib_join_turns turns;	/* neigh/join.c */
	ipoib_hold_retry_t retry;

	/* Guards changes to the table, and all the fields below. */
	spinlock_t lock;
	struct list_head list;
	struct list_head pending;	/* groups that need a step now; neigh/group.c adds them */
	struct list_head later;		/* groups that need another step even without a kick */
	unsigned int count;
	unsigned long next_id;
	bool open;			/* new groups may be added */
	bool resync;			/* the netdev's multicast list must be read again */
	bool new_sm;			/* there is a new SM, so failed joins are worth a retry */
	struct ipoib_group *broadcast;	/* set while the table is open */
	struct ipoib_broadcast_result result;	/* neigh/join.c */
};

int ipoib_mcast_init(struct ipoib_dev *priv, ipoib_hold_retry_t retry);
void ipoib_mcast_destroy(struct ipoib_dev *priv);
int ipoib_mcast_open(struct ipoib_dev *priv);
void ipoib_mcast_close(struct ipoib_dev *priv);
void ipoib_mcast_resync(struct ipoib_dev *priv);
void ipoib_mcast_end_backoff(struct ipoib_dev *priv);
enum ipoib_link_state ipoib_mcast_broadcast_result(struct ipoib_dev *priv,
						   struct ib_sa_mcmember_rec *rec);
struct ipoib_group *ipoib_mcast_get(struct ipoib_dev *priv, const struct ipoib_addr *addr);

#endif
