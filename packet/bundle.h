/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_BUNDLE_H
#define IPOIB_BUNDLE_H

#include "packet/frame.h"
#include "packet/wire.h"

static inline bool ipoib_bundle_takes(const struct sk_buff *skb)
{
	return skb->len <= IPOIB_BUNDLE_FRAME_LEN && skb->len > IPOIB_ENCAP_LEN &&
	       !ipoib_frame(skb)->slice_len && !skb_is_gso(skb);
}

struct sk_buff *ipoib_bundle_alloc(const struct sk_buff_head *frames);
void ipoib_bundle_add(struct sk_buff *bundle, struct sk_buff *skb, bool last);
int ipoib_bundle_frame_len(const void *data, unsigned int len, unsigned int index);

#endif
