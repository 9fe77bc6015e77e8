/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_ARP_H
#define IPOIB_ARP_H

#include <linux/skbuff.h>

struct ipoib_dev;

bool ipoib_arp_is_reply(const struct sk_buff *skb);
void ipoib_arp_snoop(struct ipoib_dev *priv, const struct sk_buff *skb, u32 slid);

#endif
