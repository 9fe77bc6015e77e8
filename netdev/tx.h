/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TX_H
#define IPOIB_TX_H

#include <linux/netdevice.h>

#include "neigh/arp.h"

/* One netdev queue. Under its transmit lock. */
struct ipoib_txq {
	struct ipoib_peer_memo last;
	struct ipoib_channel *doorbell_due;	/* where earlier packets wait to be posted */
} ____cacheline_aligned_in_smp;

netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev);

/* ipoib_hold_retry_t for a peer and for a group. */
bool ipoib_tx_retry_peer(void *peer, struct sk_buff *skb);
bool ipoib_tx_retry_group(void *group, struct sk_buff *skb);

#endif
