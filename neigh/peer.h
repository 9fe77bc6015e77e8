/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PEER_H
#define IPOIB_PEER_H

#include <linux/rhashtable-types.h>

#include "ib/channel.h"
#include "ib/send/hold.h"
#include "neigh/query.h"
#include "neigh/watch.h"
#include "packet/wire.h"

struct ipoib_conn;
struct ipoib_fence;

/* A peer's place in the table. Written by neigh/table.c, under the table's lock. */
struct ipoib_peer_entry {
	struct rhash_head hash_node;
	struct rhlist_head gid_node;
	struct list_head node;
	unsigned long id;		/* rises along the list, so that a dump can resume */
	/* A newer peer has the same GID, so this peer's host may have rebooted. */
	bool maybe_replaced;
	unsigned long replaced_at;
	unsigned long sibling_at;	/* when an unknown QPN last appeared at the GID; no lock */
};

/*
 * What senders remember from one packet to the next. Written by netdev/tx.c, without a lock;
 * cm/route.c also clears stood_in.
 */
struct ipoib_peer_tx {
	u8 flags;			/* of the last packet's destination address */
	u64 ud_fragment_id;		/* of the last IP datagram whose fragments began on UD */
	unsigned long asked_at;		/* when we last answered ARP while we had no connection */
	unsigned long wanted_at;	/* when a packet first asked for a connection */
	unsigned int small_talk;	/* datagrams left before a connection is opened at once */
	unsigned long stood_in;		/* bits of queues that used UD for want of a connection */
};

/* Which connection each class and queue sends on. A table never changes once it is published. */
struct ipoib_conn_table {
	struct rcu_head rcu;
	u8 classes;
	u8 queues;			/* how many queues each class has */
	bool in_turn;			/* flows take the queues in turn, to use every path */
	unsigned long borrowed;		/* a bit for each entry that borrows a connection */
	struct ipoib_conn *conns[];	/* class by class; none is NULL */
};

/* Written by cm/route.c, in the peer's work item. Senders read it under RCU. */
struct ipoib_peer_route {
	struct ipoib_conn_table __rcu *table;	/* NULL while packets are to take UD */
	struct ipoib_conn __rcu *any;	/* an established connection that we may send on */
	bool changing;			/* packets that a connection could carry are held */
	bool must_ask;			/* send the peer ARP or ND once the fence has passed */
	unsigned long hurry_until;
	struct ipoib_fence *fence;
};

/* A peer's connections. Written by ipoib_cm.c. */
struct ipoib_peer_conns {
	u32 lid;			/* the main path's LID when the route was last chosen */

	/* Changed under the peer's lock. */
	struct list_head list;
	unsigned int count;
	struct ipoib_tally sent;	/* on connections that have closed */
	struct ipoib_tally received;	/* on connections that have closed */
	unsigned long waited;		/* sq.waited of connections that have closed */
};

/* When and how to try the next connection. Written by cm/retry.c, in the peer's work item. */
struct ipoib_peer_retry {
	unsigned long at;		/* no attempt starts before this time */
	unsigned long failed_at;
	u8 failures;			/* in a row */
	u8 refusals;			/* the failures that the peer's absence does not explain */
	bool silent;			/* the last failure found nobody listening */
	bool heard;			/* the peer has sent something since silence_from */
	unsigned long silence_from;	/* when the run of unanswered attempts began */
	unsigned long heard_at;
	bool logged;			/* this run of failures has had its log line */
	bool rfc_service;		/* call the RFC's service ID, not Linux's */
	bool no_uc;			/* one of the two sides has refused UC */
	u8 first_path;			/* the path index that a class's first connection tries */
};

/* Connections that ended because the peer had no buffer. Written by cm/dry.c. */
struct ipoib_peer_dry {
	bool redialling;		/* senders are to wait for the next connection */
	unsigned long patience_ends;
	unsigned long last_end;
};

/* Another interface on the subnet: one UD QPN on one port. Found under RCU. */
struct ipoib_peer {
	struct ipoib_peer_entry entry;
	struct ipoib_addr addr;		/* with the flags zeroed */
	struct ipoib_dev *priv;
	unsigned long last_used;
	unsigned long last_heard;	/* on UD this is known only to within a tick */
	unsigned long wanted;		/* connections: ipoib_class_queues() bits for each class */
	struct ipoib_peer_tx tx;
	struct ipoib_peer_route route;
	struct ipoib_peer_conns conns;
	struct ipoib_peer_retry retry;
	struct ipoib_peer_dry dry;
	struct ipoib_path path;		/* neigh/path.c: the main path */
	struct list_head paths;		/* neigh/path.c: all paths, the main one included */
	struct ipoib_asking asking;	/* neigh/query.c */
	struct ipoib_watch watch;	/* neigh/watch.c */
	struct ipoib_question *question;	/* neigh/question.c */
	atomic_long_t tx_dropped, rx_dropped;	/* neigh/table.c */

	/* Guards the next five fields, and changes to conns.list and paths. */
	spinlock_t lock;
	struct ipoib_hold hold;
	bool retired;			/* out of the table, and being taken apart */
	const char *error_what;
	const char *error_why;
	ktime_t error_at;

	spinlock_t work_lock;		/* guards dead; a dead peer's work is never queued */
	bool dead;
	struct delayed_work work;
	unsigned long wake_at;		/* the earliest time that this run has asked for */
	bool holding;			/* packets were held when the work item last looked */
	unsigned long held_at;		/* when the work item last looked */
	unsigned long held_for;		/* the jiffies in which packets have been held */

	struct rcu_head rcu;
};

struct ipoib_peer *ipoib_peer_alloc(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				    work_func_t work);
void ipoib_peer_mark_retired(struct ipoib_peer *peer);
void ipoib_peer_mark_used(struct ipoib_peer *peer);
void ipoib_peer_mark_heard_since(struct ipoib_peer *peer, unsigned long when);
void ipoib_peer_hold(struct ipoib_peer *peer, struct sk_buff *skb);
void ipoib_peer_want_conn(struct ipoib_peer *peer, unsigned int class, unsigned int queue);
void ipoib_peer_kick(struct ipoib_peer *peer);
int ipoib_peer_put_address(struct sk_buff *skb, const struct ipoib_peer *peer);
int ipoib_peer_put_error(struct sk_buff *skb, const struct ipoib_peer *peer);

/* For the peer's work item. */
void ipoib_peer_begin_work(struct ipoib_peer *peer);
void ipoib_peer_requeue_work(struct ipoib_peer *peer);
void ipoib_peer_stop_work(struct ipoib_peer *peer);
void ipoib_peer_wake_at(struct ipoib_peer *peer, unsigned long when);
void ipoib_peer_put_back(struct ipoib_peer *peer, struct sk_buff_head *packets);
void ipoib_peer_release_held(struct ipoib_peer *peer);
void ipoib_peer_drop_held(struct ipoib_peer *peer, enum ipoib_counter reason);
void ipoib_peer_set_error(struct ipoib_peer *peer, const char *what, const char *why);

static inline void ipoib_peer_want_none(struct ipoib_peer *peer)
{
	WRITE_ONCE(peer->wanted, 0);
}

/* Whether packets must go by the route: as datagrams, they could overtake earlier ones. */
static inline bool ipoib_peer_has_route(const struct ipoib_peer *peer)
{
	if (rcu_access_pointer(peer->route.table))
		return true;
	/* Pairs with the barrier in ipoib_route_change(). */
	smp_rmb();
	return READ_ONCE(peer->route.changing);
}

static inline bool ipoib_peer_is_active(const struct ipoib_peer *peer)
{
	return time_is_after_jiffies(READ_ONCE(peer->last_used) + IPOIB_ACTIVE_TIME);
}

#endif
