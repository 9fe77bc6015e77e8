/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_OFFLOAD_H
#define IPOIB_OFFLOAD_H

#include <linux/netdev_features.h>

#include "packet/parse.h"
#include "packet/wire.h"

/* Where the checksummed data starts, from the IP header. */
static inline unsigned int ipoib_csum_start(const struct sk_buff *skb)
{
	return skb_checksum_start_offset(skb) - skb_network_offset(skb);
}

static inline unsigned int ipoib_tcp_gso_type(__be16 proto)
{
	return proto == htons(ETH_P_IP) ? SKB_GSO_TCPV4 : SKB_GSO_TCPV6;
}

bool ipoib_csum_is_outer(const struct sk_buff *skb, const struct ipoib_packet *pkt);
bool ipoib_adapter_can_checksum(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				netdev_features_t offloads);
unsigned int ipoib_adapter_lso_header_len(const struct sk_buff *skb, const struct ipoib_packet *pkt,
					  netdev_features_t offloads);
int ipoib_tcp_shrink_segments(struct net *net, struct sk_buff *skb, const struct ipoib_packet *pkt,
			      unsigned int mtu);

#endif
