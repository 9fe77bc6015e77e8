/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TX_BUILD_H
#define IPOIB_TX_BUILD_H

#include "ib/send/sq.h"
#include "packet/frag.h"

/* The transport that was chosen for a packet, and the offloads that it has. */
struct ipoib_tx_target {
	struct ipoib_channel *ch;
	const struct ipoib_addr *dest;
	unsigned int max_sge;
	unsigned int mtu;
	u32 caps;			/* of a connection */
	u32 qpn;			/* on UD */
	struct ipoib_ah *ah;		/* on UD */
	netdev_features_t offloads;	/* on UD */
};

void ipoib_tx_build(const struct ipoib_tx_target *target, struct sk_buff *skb,
		    const struct ipoib_packet *pkt, enum ipoib_fit fit,
		    struct sk_buff_head *frames);

#endif
