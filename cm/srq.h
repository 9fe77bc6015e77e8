/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SRQ_H
#define IPOIB_SRQ_H

#include <linux/workqueue.h>

#include "ib/channel.h"

/*
 * What the connections of one queue share: an SRQ with its buffers, and a channel's CQ and pools.
 * These are built for the first connection that uses them, and freed soon after the last has gone.
 * The first queue always has them ready, though without buffers, because a plain peer loses packets
 * while it waits for our REP.
 */
struct ipoib_srq {
	bool broken;		/* the adapter, the SRQ or the CQ has failed; set from anywhere */
	bool crowded;		/* NAPI has found half of the buffers used, and asks for more */
	bool watched;		/* the adapter will report an empty ring; cleared by that event */
	bool may_grow;		/* set under ipoib_srqs.lock, for NAPI to read */

	/* Under ipoib_srqs.lock. A connection needs no lock to read what was built for it. */
	bool stale;		/* built for an earlier configuration */
	bool short_of_memory;	/* a shortage of buffers has been logged */
	unsigned int users;
	unsigned int plain_users;	/* the users that plain peers opened */
	unsigned long last_used;
	struct ipoib_channel *ch;	/* NULL until built */
	struct ib_srq *ib_srq;
	struct ipoib_rq *rq;
	struct ipoib_rx_layout layout;	/* of the SRQ's buffers, or of each connection's */

	/* Used only if there is no SRQ, so that each connection has its own receive ring. */
	unsigned int own_rq_depth;	/* buffers for each connection */
	unsigned int own_rq_limit;	/* the most connections that may have such a ring */
	unsigned long retry_at;		/* when to ask for an SRQ again */
};

/*
 * An interface has one ipoib_srq for each connection channel, which makes two for each queue. At
 * most one of the two takes new users. The other is unbuilt, or waits for its last users to close.
 */
struct ipoib_srqs {
	struct mutex lock;	/* guards the building and the use counts of all[] */
	/*
	 * Serialises the making and destroying of ib_srqs. A child interface uses its parent's
	 * lock. mlx5 forgets a new SRQ that has the same number as an SRQ that is still being
	 * destroyed.
	 */
	struct mutex verbs_lock;
	unsigned int built;
	struct delayed_work resize;
	struct delayed_work rewatch;	/* queues the resize work after a ring has run empty */
	struct ipoib_srq all[IPOIB_CONN_CHANNELS];
};

/* The CQ of a broken SRQ may never report a completion again. @srq may be NULL. */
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
