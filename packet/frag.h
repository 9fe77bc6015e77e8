/* SPDX-License-Identifier: GPL-2.0 */
/* ipoib_frag.c: packets that are too large for their transport. */
#ifndef IPOIB_FRAG_H
#define IPOIB_FRAG_H

#include "packet/parse.h"

/* What a packet needs in order to pass an MTU. */
enum ipoib_fit {
	IPOIB_FITS,		/* nothing, or only the segmenting that it already asks for */
	IPOIB_FIT_RESEGMENT,	/* smaller TCP segments */
	IPOIB_FIT_FRAGMENT,	/* IP fragments */
	IPOIB_TOO_BIG,		/* nothing helps, and the sender must be told */
};

enum ipoib_fit ipoib_packet_fit(struct sk_buff *skb, const struct ipoib_packet *pkt,
				unsigned int mtu, bool multicast);
int ipoib_fragment(struct net *net, struct sk_buff *skb, unsigned int mtu,
		   struct sk_buff_head *frames);

#endif
