/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PATH_H
#define IPOIB_PATH_H

#include <rdma/ib_sa.h>

/* A peer, a path or a group counts as in use for this long after its last packet. */
#define IPOIB_ACTIVE_TIME	(5 * HZ)
/* If a port's LMC is larger than this, only as many LIDs are used as this LMC would give. */
#define IPOIB_MAX_LMC		4

struct ipoib_dev;
struct ipoib_peer;

/* One of the SA's ways to a peer. A path lives as long as its peer. */
struct ipoib_path {
	/* The address handle for a QoS class's datagrams. Only a path of index 0 has one. */
	struct ipoib_ah __rcu *ah;
	u32 dlid;			/* 0 while rec is not valid */
	/*
	 * mtu, sl and rate are copied from rec for readers outside the peer's work item. They are
	 * valid once mtu is not 0.
	 */
	u16 mtu;			/* in bytes */
	u8 sl;
	u8 rate;			/* an enum ib_rate */
	bool stale;			/* to be asked for again; set from any context */
	u8 index;			/* XORed with the main path's LIDs, gives this path's */
	u16 qos;			/* the QoS class that the SA is asked with, or 0 */
	unsigned long used_at;		/* set from any context */
	struct list_head node;		/* in peer->paths */

	/* For the peer's work item. */
	struct sa_path_rec rec;
	u8 ah_index;			/* the index of the path that ah really takes */
	bool stands_in;			/* ah has been made from the main path's rec */
	u8 failures;			/* neigh/query.c, as are epoch and retry_at */
	unsigned int epoch;
	unsigned long retry_at;
	u8 unanswered;			/* cm/retry.c: unanswered REQs on this path, in a row */
	unsigned long redial_at;	/* cm/retry.c: no REQ before this, if unanswered is set */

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
