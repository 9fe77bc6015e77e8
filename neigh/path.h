/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PATH_H
#define IPOIB_PATH_H

#include <rdma/ib_sa.h>

struct ipoib_dev;
struct ipoib_peer;

struct ipoib_path_query {
	struct ib_sa_query *query;
	int id;
	int status;
	unsigned long sent_at;
	struct sa_path_rec rec;
	struct completion done;
	struct ipoib_peer *peer;	/* to wake when done, if any */
};

/*
 * An interface has only a few queries out at a time, and its other peers wait for a turn.
 * Otherwise a slow SA gets so many repeats that all its answers come too late.
 */
struct ipoib_paths {
	unsigned int epoch;		/* paths from an earlier one are asked for again */
	unsigned int latency_ms;	/* of recent answers */
	unsigned long last_answer;

	/* Guards the rest, each path's waiting and has_turn, and the end of its query. */
	spinlock_t lock;
	struct list_head waiting;
	unsigned int turns;
};

struct ipoib_path {
	struct ipoib_ah __rcu *ah;
	u32 dlid;
	/* Of rec, for readers outside the work item. Valid once mtu is not 0. */
	u16 mtu;			/* in bytes */
	u8 sl;
	u8 rate;			/* an enum ib_rate */
	bool stale;			/* set from anywhere */

	/* For the peer's work item. */
	struct sa_path_rec rec;		/* valid once there is an ah */
	struct ipoib_path_query *query;
	unsigned long retry_at;
	unsigned int epoch;
	u8 failures;
	bool wants_turn;			/* it has a turn, or waits for one */

	struct list_head waiting;
	bool has_turn;
};

extern struct ib_sa_client ipoib_sa_client;

void ipoib_paths_init(struct ipoib_paths *paths);
void ipoib_paths_outdate(struct ipoib_dev *priv);

void ipoib_path_init(struct ipoib_path *path);
bool ipoib_path_is_coming(const struct ipoib_peer *peer);
bool ipoib_path_leads_to(const struct ipoib_peer *peer, u32 lid);
void ipoib_path_step(struct ipoib_peer *peer);
bool ipoib_path_release(struct ipoib_peer *peer);
void ipoib_path_mark_stale(struct ipoib_peer *peer);
int ipoib_path_of_group(struct ipoib_dev *priv, const union ib_gid *mgid, struct sa_path_rec *rec);

#endif
