/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PEER_H
#define IPOIB_PEER_H

#include <linux/rhashtable-types.h>

#include "neigh/hold.h"
#include "neigh/path.h"
#include "ib/channel.h"
#include "packet/wire.h"

#define IPOIB_TICK		HZ
#define IPOIB_ACTIVE_TIME	(5 * HZ)
#define IPOIB_LIDS		0x10000

struct ipoib_conn;

/* Another interface on the link: one UD QPN on one port. Found under RCU. */
struct ipoib_peer {
	struct rhash_head hash_node;
	struct ipoib_addr addr;		/* with the flags zeroed */
	u8 flags;			/* as the last packet's destination had them */
	struct ipoib_dev *priv;
	unsigned long last_used;
	unsigned long last_heard;	/* on a connection */
	struct ipoib_conn __rcu *any_conn;
	struct ipoib_conn __rcu *queue_conn[IPOIB_MAX_QUEUES];
	unsigned long wanted;		/* queues that have asked for a connection */
	u64 ud_fragment_id;		/* of the last datagram that began on UD */
	struct ipoib_path path;

	/* Guards hold, changes to conns, nr_conns and retired. */
	spinlock_t lock;
	struct ipoib_hold hold;
	struct list_head conns;
	unsigned int nr_conns;
	bool retired;			/* out of the table, and being taken apart */

	/* Written by the work item alone. */
	unsigned long retry_at;		/* no connection attempt before this */
	unsigned long wake_at;
	u8 failures;
	bool logged_failure;
	bool rfc_service;
	bool no_uc;
	const char *error_what;
	const char *error_why;
	struct ipoib_tally sent;	/* on connections that have closed */
	struct ipoib_tally received;

	/* A newer peer has the same GID, so this may be an earlier life of that host. */
	unsigned long replaced_at;
	bool maybe_replaced;

	spinlock_t work_lock;		/* guards dead, after which work is never queued */
	bool dead;
	struct delayed_work work;

	struct rhlist_head gid_node;
	struct list_head node;
	unsigned long id;		/* rises along the list, so that a dump can resume */
	struct rcu_head rcu;
};

struct ipoib_peers {
	struct rhashtable by_addr;
	unsigned long *heard_lids;	/* since the last tick */
	unsigned int idle_timeout;	/* as the last tick saw it */
	struct ipoib_paths paths;

	/* Guards changes to the tables and to all that follows. */
	spinlock_t lock;
	struct rhltable by_gid;
	struct list_head list;		/* also the retired, until they are freed */
	unsigned int count;		/* not the retired */
	unsigned long next_id;
	bool open;

	wait_queue_head_t gone;
	struct work_struct trim;
};

int ipoib_peers_init(struct ipoib_dev *priv);
void ipoib_peers_destroy(struct ipoib_dev *priv);
void ipoib_peers_open(struct ipoib_dev *priv);
void ipoib_peers_close(struct ipoib_dev *priv);
void ipoib_peers_retire_all(struct ipoib_dev *priv);
void ipoib_peers_tick(struct ipoib_dev *priv);
void ipoib_peers_kick_all(struct ipoib_dev *priv);

struct ipoib_peer *ipoib_peer_find(struct ipoib_dev *priv, const struct ipoib_addr *addr);
struct ipoib_peer *ipoib_peer_get(struct ipoib_dev *priv, const struct ipoib_addr *addr);
void ipoib_peer_hold(struct ipoib_peer *peer, struct sk_buff *skb);
void ipoib_peer_want_conn(struct ipoib_peer *peer, unsigned int queue);
void ipoib_peer_kick(struct ipoib_peer *peer);

/* For the peer's work item. */
void ipoib_peer_wake_at(struct ipoib_peer *peer, unsigned long when);
void ipoib_peer_release_held(struct ipoib_peer *peer);
void ipoib_peer_drop_held(struct ipoib_peer *peer, enum ipoib_counter reason);
void ipoib_peer_set_error(struct ipoib_peer *peer, const char *what, const char *why);

static inline bool ipoib_peer_is_active(const struct ipoib_peer *peer)
{
	return time_is_after_jiffies(READ_ONCE(peer->last_used) + IPOIB_ACTIVE_TIME);
}

static inline void ipoib_peers_heard_lid(struct ipoib_peers *peers, u32 lid)
{
	if (!test_bit(lid % IPOIB_LIDS, peers->heard_lids))
		set_bit(lid % IPOIB_LIDS, peers->heard_lids);
}

#endif
