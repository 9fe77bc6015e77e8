/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SRQ_H
#define IPOIB_SRQ_H

#include "ib/channel.h"

/*
 * What connections share: an SRQ with its buffers, and the CQs and page pools of one set of
 * channels. It is built for its first user, and freed soon after the last.
 */
struct ipoib_srq {
	struct ipoib_dev *priv;
	struct ipoib_channel *channels;
	bool broken;		/* the adapter, the SRQ or a CQ has failed; set from anywhere */

	/* Under ipoib_srqs.lock. A user needs no lock to read what was built for it. */
	unsigned int users;
	unsigned long last_used;
	bool stale;		/* built for an earlier configuration */
	unsigned int nr_channels;	/* 0 until built */
	struct ipoib_rx_layout layout;
	struct page_pool *first_fill;	/* for new buffers; a channel's pool is NAPI's alone */
	struct ib_srq *ib_srq;
	struct ipoib_rq *rq;

	/* If there is no SRQ. */
	unsigned int own_rq_depth;	/* buffers for each connection */
	unsigned int own_rq_limit;	/* connections */
	unsigned long retry_at;		/* when to ask for an SRQ again */
};

/* At most one takes new users. The other is unbuilt, or waits for its last users to close. */
struct ipoib_srqs {
	struct mutex lock;	/* guards the building and the use counts of both */
	struct ipoib_srq sets[IPOIB_CHANNEL_SETS];
};

/* If so, its CQs may never report anything again. @srq may be NULL. */
static inline bool ipoib_srq_is_broken(const struct ipoib_srq *srq)
{
	return srq && READ_ONCE(srq->broken);
}

void ipoib_srqs_init(struct ipoib_dev *priv);
void ipoib_srqs_outdate(struct ipoib_dev *priv);
void ipoib_srqs_fail(struct ipoib_dev *priv);
bool ipoib_srqs_tick(struct ipoib_dev *priv);
void ipoib_srqs_release(struct ipoib_dev *priv);
bool ipoib_conns_can_receive(const struct ipoib_dev *priv);

struct ipoib_srq *ipoib_srq_get(struct ipoib_dev *priv);
void ipoib_srq_put(struct ipoib_srq *srq);
struct ipoib_rq *ipoib_srq_create_own_rq(struct ipoib_srq *srq);

#endif
