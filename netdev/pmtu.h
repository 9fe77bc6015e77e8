/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PMTU_H
#define IPOIB_PMTU_H

#include <linux/skbuff.h>
#include <linux/workqueue.h>

struct ipoib_addr;
struct ipoib_dev;

struct ipoib_pmtu {
	struct sk_buff_head unanswered;	/* under its own lock, which is innermost */
	struct work_struct work;
};

void ipoib_pmtu_init(struct ipoib_pmtu *pmtu);
void ipoib_pmtu_too_big(struct ipoib_dev *priv, struct sk_buff *skb, unsigned int mtu,
			const struct ipoib_addr *dest);

#endif
