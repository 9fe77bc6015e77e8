/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_CHANNEL_H
#define IPOIB_CHANNEL_H

#include <linux/dim.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "packet/frame.h"
#include "common/stats.h"

/* Connections use the first IPOIB_MAX_QUEUES queues. The UD QP has one of its own. */
#define IPOIB_MAX_QUEUES	8
#define IPOIB_UD_CHANNEL		IPOIB_MAX_QUEUES

/* A work request's ID is the address of its send slot, or of its buffer with this bit set. */
#define IPOIB_WR_RECV		1UL

#define IPOIB_POLL_BATCH	16
/* Room for all fragments of the largest packet in one chain. */
#define IPOIB_CHAIN_WRS		40
#define IPOIB_CHAIN_SGES	128

struct ipoib_rq;

/* The part of a queue that costs memory, and exists only while it is needed. */
struct ipoib_cq {
	struct ib_cq *cq;
	struct ib_ud_wr *wrs;	/* the chain being built, under ipoib_channel.lock */
	struct ib_sge *sges;
	struct ipoib_span spans[IPOIB_MAX_SPANS];
	struct ib_wc wcs[IPOIB_POLL_BATCH];
};

/* One CQ for sends and receives, with its NAPI and completion vector. */
struct ipoib_channel {
	struct ipoib_dev *priv;
	struct ipoib_cq __rcu *cq;
	unsigned int index;

	/* Guards the fields below, the send rings on this CQ, and their address handles' users. */
	spinlock_t lock;
	struct list_head ready;		/* rings with a backlog to post */
	unsigned int send_credit;	/* sends that the CQ still has room for */
	unsigned int credit_reserve;
	unsigned int backlog_bytes;
	unsigned long doorbells;

	/* Queues that the netdev queue of this index has yet to flush, under its xmit lock. */
	unsigned long doorbells_due;

	/* For NAPI alone. */
	struct napi_struct napi ____cacheline_aligned_in_smp;
	struct page_pool *pool;
	struct ipoib_rq *repost_rq;
	struct ib_recv_wr *repost;
	struct ipoib_traffic_stats stats;
	struct dim dim;
	u16 interrupts;

	struct mutex sweep_lock;	/* guards the sweep: see ipoib_channel_destroy_qp() */
	struct ib_qp *dead_qp;
	int sweep_left;
	struct completion swept;
};

void ipoib_channels_init(struct ipoib_dev *priv);
void ipoib_channels_enable(struct ipoib_dev *priv);
void ipoib_channels_disable(struct ipoib_dev *priv);

int ipoib_channel_create_cq(struct ipoib_channel *ch, unsigned int sends, unsigned int receives);
void ipoib_channel_destroy_cq(struct ipoib_channel *ch);
void ipoib_channel_sweep(struct ipoib_channel *ch);
void ipoib_channel_destroy_qp(struct ipoib_channel *ch, struct ib_qp *qp);

/* For callers whose QP keeps the CQ alive. */
static inline struct ipoib_cq *ipoib_channel_cq(struct ipoib_channel *ch)
{
	return rcu_dereference_protected(ch->cq, true);
}

static inline void ipoib_channel_count(struct ipoib_channel *ch, enum ipoib_transport transport,
				       enum ipoib_traffic kind, unsigned int amount)
{
	u64_stats_update_begin(&ch->stats.sync);
	u64_stats_add(&ch->stats.value[transport][kind], amount);
	u64_stats_update_end(&ch->stats.sync);
}

#endif
