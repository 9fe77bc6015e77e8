/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_BACKLOG_H
#define IPOIB_BACKLOG_H

#include <linux/ktime.h>
#include <linux/skbuff.h>

#include "common/stats.h"

struct ipoib_ah;
struct ipoib_sq;

/* What a send ring holds against the netdev queues. Under its channel's send lock. */
struct ipoib_sq_flow {
	unsigned int charged;		/* bytes, in flight or in the backlog, that BQL counts */
	unsigned long stopped;		/* a bit for each queue that waits for the backlog to go */

	/* For connections only. */
	struct list_head node;		/* in ipoib_channel_send.charged */
	ktime_t moved_at;		/* when it last completed a send, or became busy */
	ktime_t lags_until;
	struct ipoib_ah __rcu **path;	/* to the peer, for probes */
};

/* Only a completion, or new work for an idle ring, ends the lag: time alone does not. */
static inline bool ipoib_flow_lags(const struct ipoib_sq_flow *flow)
{
	return flow->moved_at < flow->lags_until;
}

/* All under the channel's send lock. */
void ipoib_backlog_add(struct ipoib_sq *sq, struct sk_buff_head *frames, unsigned int queue,
		       bool more);
void ipoib_backlog_drop(struct ipoib_sq *sq, struct sk_buff *skb, enum ipoib_counter reason);
void ipoib_backlog_drop_all(struct ipoib_sq *sq, struct sk_buff_head *frames,
			    enum ipoib_counter reason);
void ipoib_backlog_put_back(struct ipoib_sq *sq, struct sk_buff *skb);
struct sk_buff *ipoib_backlog_take(struct ipoib_sq *sq);
struct sk_buff *ipoib_backlog_take_message(struct ipoib_sq *sq);
void ipoib_backlog_refund(struct ipoib_sq *sq, struct sk_buff *skb);
void ipoib_backlog_stop_queue(struct ipoib_sq *sq, unsigned int queue);
void ipoib_backlog_wake_queues(struct ipoib_sq *sq);
void ipoib_backlog_release_queues(struct ipoib_sq *sq);
bool ipoib_backlog_forget_if_uncharged(struct ipoib_sq *sq);
void ipoib_backlog_set_lagging(struct ipoib_sq *sq, ktime_t now);

#endif
