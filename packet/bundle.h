/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_BUNDLE_H
#define IPOIB_BUNDLE_H

#include <linux/skbuff.h>

bool ipoib_bundle_takes(const struct sk_buff *skb);
struct sk_buff *ipoib_bundle_alloc(const struct sk_buff_head *frames);
void ipoib_bundle_add(struct sk_buff *bundle, struct sk_buff *skb, bool last);
int ipoib_bundle_frame_len(const void *data, unsigned int len, unsigned int index);

#endif
