/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_ICMP_H
#define IPOIB_ICMP_H

#include <linux/skbuff.h>
#include <linux/workqueue.h>

struct ipoib_dev;

struct ipoib_icmp {
	struct sk_buff_head unanswered;	/* under its own lock, which is innermost */
	struct work_struct work;
};

void ipoib_icmp_init(struct ipoib_icmp *icmp);
void ipoib_icmp_flush(struct ipoib_icmp *icmp);
void ipoib_icmp_too_big(struct ipoib_dev *priv, struct sk_buff *skb, unsigned int mtu);

#endif
