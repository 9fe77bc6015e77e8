/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_BUNDLE_H
#define IPOIB_BUNDLE_H

#include "packet/frame.h"
#include "packet/wire.h"

static inline bool ipoib_bundle_can_copy(const struct sk_buff *skb, unsigned int room)
{
	return skb->len <= room && skb->len > IPOIB_ENCAP_LEN && !ipoib_frame(skb)->slice_len &&
	       !skb_is_gso(skb);
}

/* Whether another frame could follow this one in a message. */
static inline bool ipoib_bundle_takes(const struct sk_buff *skb)
{
	return ipoib_bundle_can_copy(skb, IPOIB_BUNDLE_FRAME_LEN);
}

unsigned int ipoib_bundle_count(const struct sk_buff_head *frames, unsigned int room);
void ipoib_bundle_add(struct sk_buff *bundle, struct sk_buff *skb, bool last);
int ipoib_bundle_frame_len(const void *data, unsigned int len, unsigned int index);

#endif
