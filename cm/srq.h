/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SRQ_H
#define IPOIB_SRQ_H

#include "ib/rq.h"

/*
 * What an interface's connections share: the SRQ with its buffers, and the CQs and page
 * pools of their channels. It is made for the first connection, and freed soon after the last.
 */
struct ipoib_srq {
	bool broken;		/* the SRQ or a CQ has failed; set from anywhere */

	/* Guards all below. A user needs no lock to read what was built for it. */
	struct mutex lock;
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

void ipoib_srq_init(struct ipoib_dev *priv);
bool ipoib_conns_can_receive(const struct ipoib_dev *priv);
int ipoib_srq_get(struct ipoib_dev *priv);
void ipoib_srq_put(struct ipoib_dev *priv);
struct ipoib_rq *ipoib_srq_create_own_rq(struct ipoib_dev *priv);
void ipoib_srq_outdate(struct ipoib_dev *priv);
bool ipoib_srq_tick(struct ipoib_dev *priv);
void ipoib_srq_release(struct ipoib_dev *priv);

#endif
