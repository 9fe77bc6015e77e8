/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_FRAG_H
#define IPOIB_FRAG_H

#include "packet/parse.h"

int ipoib_fragment(struct net *net, struct sk_buff *skb, unsigned int mtu,
		   struct sk_buff_head *frames);

#endif
