/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_MCAST_H
#define IPOIB_MCAST_H

#include <linux/rhashtable-types.h>
#include <rdma/ib_sa.h>

#include "neigh/hold.h"
#include "netdev/port.h"
#include "packet/wire.h"

/* Found under RCU. Changed by the multicast work item alone, unless noted. */
struct ipoib_group {
	struct rhash_head hash_node;
	union ib_gid mgid;
	struct ipoib_dev *priv;
	struct ipoib_ah __rcu *ah;
	unsigned long last_used;	/* by senders */

	/* Under ipoib_mcast.lock. */
	struct ipoib_hold hold;
	struct list_head pending;
	bool retired;
	bool subscribed;		/* the host listens to it */
	bool answered;
	int answer;
	struct ib_sa_mcmember_rec rec;

	struct ib_sa_multicast *member;	/* NULL unless joining or joined */
	u8 join_state;
	bool joined;
	bool refused;			/* send-only, and not to be had: hold nothing */
	u16 attached_lid;
	u16 mlid;
	u8 failures;
	int error;
	unsigned long retry_at;

	struct list_head node;
	unsigned long id;		/* rises along the list, so that a dump can resume */
	struct rcu_head rcu;
};

struct ipoib_mcast {
	struct rhashtable table;
	struct delayed_work work;
	unsigned long expire_at;

	/* Guards changes to the table, and all that follows. */
	spinlock_t lock;
	struct list_head list;
	struct list_head pending;	/* groups that the work item must look at */
	unsigned int count;
	unsigned long next_id;
	bool open;
	bool resync;			/* the host's list has changed */
	struct ipoib_group *broadcast;
	/* The broadcast group sets the link's state, and the parameters of all other groups. */
	enum ipoib_link_state state;
	struct ib_sa_mcmember_rec link;
};

int ipoib_mcast_init(struct ipoib_dev *priv);
void ipoib_mcast_destroy(struct ipoib_dev *priv);
int ipoib_mcast_open(struct ipoib_dev *priv);
void ipoib_mcast_close(struct ipoib_dev *priv);
void ipoib_mcast_resync(struct ipoib_dev *priv);
enum ipoib_link_state ipoib_mcast_link(struct ipoib_dev *priv, struct ib_sa_mcmember_rec *rec);

struct ipoib_group *ipoib_mcast_get(struct ipoib_dev *priv, const struct ipoib_addr *addr);
void ipoib_mcast_hold(struct ipoib_group *group, struct sk_buff *skb);
void ipoib_mcast_kick(struct ipoib_group *group);

#endif
