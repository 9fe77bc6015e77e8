/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_BQL_H
#define IPOIB_BQL_H

#include <linux/netdevice.h>

/* A set of queues is one word of bits. */
#define IPOIB_MAX_QUEUES	BITS_PER_LONG
/* For frames that do not come straight from a qdisc, and so are charged to no queue. */
#define IPOIB_NO_QUEUE		IPOIB_MAX_QUEUES

struct ipoib_channel;
struct ipoib_dev;

/* One netdev queue. */
struct ipoib_bql {
	/* Guards its BQL completions: its frames can complete on several channels at once. */
	spinlock_t lock;
	struct dql *own;	/* the limit, if a provider uses that of the queue */
} ____cacheline_aligned_in_smp;

/* Bytes that have left a channel's rings, and that BQL has not been told of. */
struct ipoib_refunds {
	unsigned long queues;		/* a bit for each entry that is not 0 */
	unsigned int bytes[IPOIB_MAX_QUEUES];
};

int ipoib_bql_create(struct ipoib_dev *priv);
void ipoib_bql_destroy(struct ipoib_dev *priv);
bool ipoib_bql_stop_if_over(struct ipoib_dev *priv, unsigned int queue);
unsigned int ipoib_bql_charge(struct ipoib_dev *priv, struct sk_buff_head *frames,
			      unsigned int queue, bool more);
unsigned int ipoib_bql_refund(struct ipoib_refunds *refunds, struct sk_buff *skb);
void ipoib_bql_report(struct ipoib_channel *ch);

#endif
