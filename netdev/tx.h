/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TX_H
#define IPOIB_TX_H

#include <linux/netdevice.h>

#include "neigh/table.h"

/* The driver's state for one netdev queue. Protected by that queue's transmit lock. */
struct ipoib_txq {
	struct ipoib_peer_memo last;
	bool doorbell_due;	/* earlier datagrams of this burst wait to be posted */
} ____cacheline_aligned_in_smp;

#define IPOIB_FLOW_PLACES 1024

/*
 * The queue that a flow keeps to; see ipoib_tx_keep_queue(). Flows that hash to the same entry
 * share the entry. No lock protects it.
 */
struct ipoib_flow_place {
	u32 used;		/* the low bits of jiffies at the flow's last packet */
	u8 queue;
	bool taken;
};

u16 ipoib_select_queue(struct net_device *dev, struct sk_buff *skb,
		       IPOIB_SELECT_QUEUE_REST());
netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev);
void ipoib_tx_build_for_conn(struct ipoib_sq *sq, struct sk_buff *skb,
			     const struct ipoib_packet *pkt);

/* ipoib_hold_retry_t for a peer and for a group. */
bool ipoib_tx_retry_peer(void *peer, struct sk_buff *skb);
bool ipoib_tx_retry_group(void *group, struct sk_buff *skb);

#endif
