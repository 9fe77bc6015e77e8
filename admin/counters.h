/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_COUNTERS_H
#define IPOIB_COUNTERS_H

#include "ipoib.h"

struct ipoib_ring_counts {
	unsigned int buffers;
	unsigned int used;	/* the most buffers in use at once, in the last second or two */
	u64 empty;
};

struct ipoib_ring_counts ipoib_counters_of_ud_ring(struct ipoib_dev *priv);
struct ipoib_ring_counts ipoib_counters_of_queue_ring(struct ipoib_dev *priv, unsigned int queue);
void ipoib_counters_get64(struct net_device *dev, struct rtnl_link_stats64 *stats);
void ipoib_counters_install(struct ipoib_dev *priv);
int ipoib_counters_list(struct ipoib_dev *priv, u8 *names, u64 *values);

#endif
