/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_QUERY_H
#define IPOIB_QUERY_H

#include "neigh/path.h"

struct ipoib_path_query {
	struct ib_sa_query *query;
	int id;
	int status;
	unsigned long sent_at;
	struct sa_path_rec rec;
	struct completion done;
	struct ipoib_peer *peer;	/* the peer to kick when done, or NULL */
	struct ipoib_path *path;	/* which of the peer's paths is asked for */
};

/*
 * An interface has only a few queries out at a time, and its other peers wait for a turn. Otherwise
 * a slow SA would get so many repeated queries that all its answers would come too late.
 */
struct ipoib_paths {
	unsigned int epoch;		/* paths of an earlier epoch are asked for again */
	unsigned int latency_ms;	/* of recent answers */
	unsigned long last_answer;

	/*
	 * Guards the fields below, and each peer's asking.waiting and asking.has_turn. A peer's
	 * query is also completed and cancelled under this lock.
	 */
	spinlock_t lock;
	struct list_head waiting;	/* peers without any path, whose packets are held */
	struct list_head waiting_more;	/* peers with a path, which get their turn later */
	unsigned int turns;
};

/* A peer's query, and its turn to send one. */
struct ipoib_asking {
	/* For the peer's work item. */
	struct ipoib_path_query *query;
	bool wants_turn;		/* the peer has a turn, or waits for one */

	struct list_head waiting;
	bool has_turn;
};

extern struct ib_sa_client ipoib_sa_client;

void ipoib_paths_init(struct ipoib_paths *paths);
void ipoib_paths_outdate(struct ipoib_dev *priv);

bool ipoib_path_is_coming(const struct ipoib_peer *peer);
void ipoib_path_step(struct ipoib_peer *peer);
bool ipoib_path_release(struct ipoib_peer *peer);
int ipoib_path_of_group(struct ipoib_dev *priv, const union ib_gid *mgid, struct sa_path_rec *rec);

#endif
