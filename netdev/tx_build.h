/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TX_BUILD_H
#define IPOIB_TX_BUILD_H

#include "ib/sq.h"
#include "packet/frag.h"

/* The transport that was chosen for a packet, and the offloads that it has. */
struct ipoib_tx_target {
	struct ipoib_sq *sq;
	unsigned int mtu;
	u32 caps;		/* of a connection */
	struct ipoib_ah *ah;	/* on UD */
	u32 qpn;		/* on UD */
	bool offloads;		/* on UD: checksums and LSO */
};

void ipoib_tx_build(const struct ipoib_tx_target *target, struct sk_buff *skb,
		    const struct ipoib_packet *pkt, enum ipoib_fit fit, unsigned int queue,
		    bool doorbell);

#endif
