/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_GRO_H
#define IPOIB_GRO_H

#include <linux/netdevice.h>
#include <linux/tcp.h>

#include "compat/compat.h"

bool ipoib_gro_could_make(const struct sk_buff *skb);
void ipoib_gro_undo(struct sk_buff *skb, struct sk_buff_head *packets);
void ipoib_gro_bypass(struct sk_buff_head *packets);

/* Whether GRO may join packets like this one beyond 64 KiB. */
static inline bool ipoib_gro_makes_big(const struct sk_buff *skb)
{
	return !netif_elide_gro(skb->dev) && ipoib_compat_gro_max_size(skb) > SZ_64K;
}

/*
 * Returns whether a packet without GSO, whose outer checksum is partial, may enter the stack like
 * that. A TCP packet of more than 4096 bytes may, because GRO leaves the checksum of such a packet
 * partial too. Whoever reads any other packet may rely on its checksum being complete.
 */
static inline bool ipoib_gro_passes_for_merged(const struct sk_buff *skb)
{
	return skb->csum_offset == offsetof(struct tcphdr, check) &&
	       skb->len - skb_network_offset(skb) > SZ_4K;
}

#endif
