/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_FEED_H
#define IPOIB_FEED_H

#include <linux/hrtimer.h>
#include <linux/netdevice.h>

struct ipoib_dev;

/* One netdev queue's frames, on their way to the provider. Under that queue's transmit lock. */
struct ipoib_feed {
	struct ipoib_dev *priv;
	struct netdev_queue *txq;
	u16 queue;
	bool open;
	bool batches;			/* frames may share a doorbell */
	struct sk_buff *last;		/* kept back to carry the doorbell; only within a burst */
	struct sk_buff_head waiting;	/* frames for a stopped queue; each keeps its AH */
	unsigned long fed_at;		/* when the last frame was given; read without the lock */
	bool filled;			/* that frame stopped the queue; read without the lock */
	unsigned int pause_ns;		/* the timer's current interval */
	struct hrtimer timer;		/* runs while frames wait */
} ____cacheline_aligned_in_smp;

/* Under RTNL. Starting and stopping do nothing on plain verbs. */
int ipoib_feed_create(struct ipoib_dev *priv);
void ipoib_feed_destroy(struct ipoib_dev *priv);
void ipoib_feed_start(struct ipoib_dev *priv);
void ipoib_feed_stop(struct ipoib_dev *priv);

/* Under RCU and the queue's transmit lock. */
void ipoib_feed_send(struct ipoib_dev *priv, struct sk_buff_head *frames, unsigned int queue,
		     bool doorbell);

#endif
