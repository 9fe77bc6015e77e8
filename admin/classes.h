/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_CLASSES_H
#define IPOIB_CLASSES_H

#include <linux/netdevice.h>

struct ipoib_dev;

/* Without an offloaded mqprio qdisc, every packet is in class 0. */
struct ipoib_classes {
	u8 of_priority[TC_BITMASK + 1];
	u16 qos[TC_MAX_QUEUE];		/* the QoS class of each traffic class; 0 for none */
	unsigned int count;
	unsigned int qdiscs;		/* offloaded mqprio qdiscs; two during a replacement */
};

int ipoib_setup_tc(struct net_device *dev, enum tc_setup_type type, void *data);
void ipoib_classes_set_qos(struct ipoib_dev *priv, const u16 qos[TC_MAX_QUEUE]);

#endif
