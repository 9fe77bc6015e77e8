/* SPDX-License-Identifier: GPL-2.0 */
/* ipoib_arp.c: what ARP and neighbour discovery reveal. */
#ifndef IPOIB_ARP_H
#define IPOIB_ARP_H

#include <linux/skbuff.h>

struct ipoib_dev;

void ipoib_arp_snoop(struct ipoib_dev *priv, const struct sk_buff *skb, u32 slid);
void ipoib_arp_tap_add(struct ipoib_dev *priv);
void ipoib_arp_tap_remove(struct ipoib_dev *priv);

#endif
