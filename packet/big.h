/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_BIG_H
#define IPOIB_BIG_H

#include "packet/parse.h"

int ipoib_big_remove_jumbo(struct sk_buff *skb);
bool ipoib_big_can_cut(struct sk_buff *skb, const struct ipoib_packet *pkt, unsigned int mtu);
int ipoib_big_cut(struct sk_buff *skb, const struct ipoib_packet *pkt, unsigned int mtu,
		  struct sk_buff_head *frames);
struct sk_buff *ipoib_big_split(struct sk_buff *skb, const struct ipoib_packet *pkt);

#endif
