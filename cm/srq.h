/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SRQ_H
#define IPOIB_SRQ_H

#include <linux/workqueue.h>

#include "ib/channel.h"

/*
 * What the connections of one queue share: an SRQ with its buffers, and a channel's CQ and pools.
 * It is built for its first user, and freed soon after the last. The first queue always has one
 * ready, without buffers, because a plain peer loses packets while it waits for our REP.
 */
struct ipoib_srq {
	bool broken;		/* the adapter, the SRQ or the CQ has failed; set from anywhere */
	bool crowded;		/* NAPI has found half of the buffers used, and asks for more */
	bool watched;		/* the adapter will report an empty ring; cleared by that event */
	bool may_grow;		/* set under ipoib_srqs.lock, for NAPI to read */

	/* Under ipoib_srqs.lock. A user needs no lock to read what was built for it. */
	bool stale;		/* built for an earlier configuration */
	bool short_of_memory;	/* and the log has said so */
	unsigned int users;
	unsigned int plain_users;	/* those of them that plain peers opened */
	unsigned long last_used;
	struct ipoib_channel *ch;	/* NULL until built */
	struct ib_srq *ib_srq;
	struct ipoib_rq *rq;
	struct ipoib_rx_layout layout;	/* of the SRQ's buffers, or of each connection's */

	/* If there is no SRQ. */
	unsigned int own_rq_depth;	/* buffers for each connection */
	unsigned int own_rq_limit;	/* connections */
	unsigned long retry_at;		/* when to ask for an SRQ again */
};

/*
 * One for each connection channel. Of a queue's two, at most one takes new users. The other is
 * unbuilt, or waits for its last users to close.
 */
struct ipoib_srqs {
	struct mutex lock;	/* guards the building and the use counts of all */
	/*
	 * A parent's serialises the making and destroying of ib_srqs, its children's too. mlx5
	 * forgets a new SRQ that has the number of one that is still being destroyed.
	 */
	struct mutex verbs_lock;
	unsigned int built;
	struct delayed_work resize;
	struct delayed_work rewatch;	/* queues that work, after a ring has run empty */
	struct ipoib_srq all[IPOIB_CONN_CHANNELS];
};

/* If so, its CQ may never report anything again. @srq may be NULL. */
static inline bool ipoib_srq_is_broken(const struct ipoib_srq *srq)
{
	return srq && READ_ONCE(srq->broken);
}

void ipoib_srqs_init(struct ipoib_dev *priv);
void ipoib_srqs_prepare(struct ipoib_dev *priv);
void ipoib_srqs_outdate(struct ipoib_dev *priv);
void ipoib_srqs_fail(struct ipoib_dev *priv);
bool ipoib_srqs_tick(struct ipoib_dev *priv);
void ipoib_srqs_release(struct ipoib_dev *priv);
bool ipoib_conns_can_receive(const struct ipoib_dev *priv);

struct ipoib_srq *ipoib_srq_get(struct ipoib_dev *priv, unsigned int queue, bool plain);
void ipoib_srq_put(struct ipoib_srq *srq, bool plain);
int ipoib_srq_fill(struct ipoib_srq *srq);
void ipoib_srq_end_poll(struct ipoib_channel *ch);

#endif
