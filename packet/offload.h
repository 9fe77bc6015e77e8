/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_OFFLOAD_H
#define IPOIB_OFFLOAD_H

#include "packet/parse.h"
#include "packet/wire.h"

bool ipoib_meta_can_describe(const struct sk_buff *skb, const struct ipoib_packet *pkt, u32 caps);
int ipoib_meta_write(struct sk_buff *skb);
int ipoib_meta_apply(struct sk_buff *skb, const struct ipoib_meta *meta, u32 caps);

bool ipoib_adapter_can_checksum(const struct sk_buff *skb, const struct ipoib_packet *pkt);
unsigned int ipoib_adapter_lso_header_len(const struct sk_buff *skb,
					  const struct ipoib_packet *pkt);
int ipoib_checksum_in_software(struct sk_buff **skb);
int ipoib_tcp_shrink_segments(struct net *net, struct sk_buff *skb, const struct ipoib_packet *pkt,
			      unsigned int mtu);

#endif
