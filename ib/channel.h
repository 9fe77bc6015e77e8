/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_CHANNEL_H
#define IPOIB_CHANNEL_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"
#include "compat/compat.h"
#include "ib/coalesce.h"
#include "ib/recv/rq.h"
#include "ib/send/sq.h"

/*
 * Connections use one channel for each netdev queue. Each queue also has a second channel, so that
 * after a change of settings new connections need not wait for the old connections to close. The UD
 * QP has a channel of its own.
 */
#define IPOIB_CHANNEL_SETS	2
#define IPOIB_CONN_CHANNELS	(IPOIB_CHANNEL_SETS * IPOIB_MAX_QUEUES)

/* A channel's CQ. It exists only while it is needed, and NAPI finds it under RCU. */
struct ipoib_cq {
	struct ib_cq *cq;
	bool abandoned;				/* NAPI discards its completions */
	struct ib_wc wcs[IPOIB_POLL_BATCH];	/* scratch space of netdev/poll.c */
};

/* A request that NAPI handle all the completions that are in the CQ now. */
struct ipoib_sweep {
	struct mutex lock;	/* allows one sweep at a time */
	struct ib_qp *dead_qp;	/* a destroyed QP, whose completions NAPI must ignore */
	int left;		/* the sweep ends after at most this many more completions */
	struct completion done;
};

/* One CQ for sends and receives, with its NAPI and its completion vector. */
struct ipoib_channel {
	struct ipoib_dev *priv;
	struct ipoib_cq __rcu *cq;
	struct list_head node;
	bool is_ud;
	unsigned int index;			/* in ipoib_channels.conn */
	unsigned int queue;			/* 0 for UD */
	unsigned int vector;			/* completion vector of the newest CQ */
	struct ipoib_channel_send send;		/* ib/send/sq.c */

	/* What NAPI writes for each packet starts a new cache line. */
	struct napi_struct napi ____cacheline_aligned_in_smp;
	struct ipoib_channel_recv recv;		/* ib/recv/rq.c */
	struct ipoib_traffic_stats stats;	/* common/stats.h */
	struct ipoib_channel_coalesce coalesce;	/* ib/coalesce.c */
	struct ipoib_sweep sweep;
	void (*cq_failed)(struct ipoib_channel *ch);
	struct rcu_head rcu;

	/*
	 * Any CPU that frees a page of the pools reads the alias, so the alias must not share a
	 * cache line with the fields that NAPI writes.
	 */
	struct ipoib_napi_alias alias ____cacheline_aligned_in_smp;
};

/*
 * An interface's channels. They are added under RTNL when the number of queues grows, and stay
 * until the interface is destroyed.
 */
struct ipoib_channels {
	struct list_head list;		/* all channels; can be walked without a lock */
	struct ipoib_channel *ud;
	unsigned int count;		/* entries in @conn */
	struct ipoib_channel *conn[IPOIB_CONN_CHANNELS];
	/* Which of each queue's channels got a CQ last. Written under ipoib_srqs.lock. */
	u8 newest[IPOIB_MAX_QUEUES];
	int (*poll)(struct napi_struct *napi, int budget);
};

int ipoib_channels_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int));
int ipoib_channels_provide(struct ipoib_dev *priv, unsigned int queues);
void ipoib_channels_remove(struct ipoib_dev *priv);
void ipoib_channels_free(struct ipoib_dev *priv);
void ipoib_channels_enable(struct ipoib_dev *priv);
void ipoib_channels_disable(struct ipoib_dev *priv);
void ipoib_channels_link(struct ipoib_dev *priv);

int ipoib_channel_create_cq(struct ipoib_channel *ch, unsigned int sends, unsigned int receives,
			    void (*failed)(struct ipoib_channel *ch));
void ipoib_channel_destroy_cq(struct ipoib_channel *ch);
void ipoib_channel_sweep(struct ipoib_channel *ch);
void ipoib_channel_advance_sweep(struct ipoib_channel *ch, int left);
void ipoib_channel_destroy_qp(struct ipoib_channel *ch, struct ib_qp *qp);
void ipoib_channel_abandon(struct ipoib_channel *ch);

/*
 * The caller must keep the CQ alive, by holding the lock under which the CQ is created or by being
 * one of the CQ's users.
 */
static inline struct ib_cq *ipoib_channel_cq(struct ipoib_channel *ch)
{
	return rcu_dereference_protected(ch->cq, true)->cq;
}

#endif
