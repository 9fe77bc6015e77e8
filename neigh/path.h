/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PATH_H
#define IPOIB_PATH_H

#include <rdma/ib_sa.h>

/* A peer, a path or a group counts as in use for this long after its last packet. */
#define IPOIB_ACTIVE_TIME	(5 * HZ)
/* Of a port that has more LIDs than this LMC gives it, the others are not used. */
#define IPOIB_MAX_LMC		4

struct ipoib_dev;
struct ipoib_peer;

/* One of the SA's ways to a peer. It lives as long as the peer. */
struct ipoib_path {
	/* A class's path of index 0 has the handle for the datagrams of that class. */
	struct ipoib_ah __rcu *ah;
	u32 dlid;			/* 0 while there is no rec */
	/* Of rec, for readers outside the work item. Valid once mtu is not 0. */
	u16 mtu;			/* in bytes */
	u8 sl;
	u8 rate;			/* an enum ib_rate */
	bool stale;			/* set from anywhere */
	u8 index;			/* the bits in which its LIDs are not the main path's */
	u16 qos;			/* the QoS class that the SA is asked with, or 0 */
	unsigned long used_at;		/* set from anywhere */
	struct list_head node;		/* in peer->paths */

	/* For the peer's work item. */
	struct sa_path_rec rec;
	u8 ah_index;			/* of the path that ah takes */
	bool stands_in;			/* ah has been made from the main path's rec */
	u8 failures;			/* neigh/query.c, as are the next two */
	unsigned int epoch;
	unsigned long retry_at;
	u8 unanswered;			/* cm/retry.c: REQs on it, in a row */
	unsigned long redial_at;	/* cm/retry.c: valid unless that is 0 */

	struct rcu_head rcu;
};

/* The main path comes first. */
#define ipoib_for_each_path(path, peer) list_for_each_entry_lockless(path, &(peer)->paths, node)

void ipoib_path_init_peer(struct ipoib_peer *peer);
void ipoib_path_free_all(struct ipoib_peer *peer);
struct ipoib_path *ipoib_path_get(struct ipoib_peer *peer, u16 qos, unsigned int index);
struct ipoib_ah *ipoib_path_ah(struct ipoib_peer *peer, const struct sk_buff *skb);
bool ipoib_path_leads_to(const struct ipoib_peer *peer, u32 lid);
int ipoib_path_install(struct ipoib_peer *peer, struct ipoib_path *path, struct sa_path_rec *rec);
void ipoib_path_stand_in(struct ipoib_peer *peer);
void ipoib_path_follow_conns(struct ipoib_peer *peer, unsigned long indexes);
void ipoib_path_mark_stale(struct ipoib_peer *peer);

static inline bool ipoib_path_is_in_use(const struct ipoib_path *path)
{
	return time_is_after_jiffies(READ_ONCE(path->used_at) + IPOIB_ACTIVE_TIME);
}

#endif
