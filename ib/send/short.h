/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SHORT_H
#define IPOIB_SHORT_H

#include <linux/sizes.h>
#include <linux/skbuff.h>
#include <rdma/ib_verbs.h>

/* The largest short message. It holds a packet of MTU 1500, in an allocation of 2 KiB. */
#define IPOIB_SHORT_LEN		1536U
#define IPOIB_SHORTS_KEPT	128

/* A channel's buffers for short messages. Under the channel's send lock. */
struct ipoib_shorts {
	struct ib_device *ca;
	struct sk_buff_head spare;
	unsigned int in_use;
};

void ipoib_shorts_init(struct ipoib_shorts *shorts, struct ib_device *ca);
void ipoib_shorts_free(struct ipoib_shorts *shorts);

struct sk_buff *ipoib_short_get(struct ipoib_shorts *shorts);
u64 ipoib_short_hand_over(struct ipoib_shorts *shorts, const struct sk_buff *skb);
void ipoib_short_put(struct ipoib_shorts *shorts, struct sk_buff *skb);
void ipoib_short_detach(struct ipoib_shorts *shorts, struct sk_buff *skb);

#endif
