/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_META_H
#define IPOIB_META_H

#include "packet/parse.h"
#include "packet/wire.h"

bool ipoib_meta_can_describe(const struct sk_buff *skb, const struct ipoib_packet *pkt, u32 caps);
void ipoib_meta_fill(const struct sk_buff *skb, struct ipoib_encap *encap);
int ipoib_meta_write(struct sk_buff *skb);
int ipoib_meta_apply(struct sk_buff *skb, const struct ipoib_meta *meta);

static inline bool ipoib_meta_is_tcp(const struct ipoib_meta *meta)
{
	return meta->gso_type == IPOIB_GSO_TCP || meta->gso_type == IPOIB_GSO_TCP_ECN;
}

#endif
