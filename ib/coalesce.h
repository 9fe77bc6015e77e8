/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_COALESCE_H
#define IPOIB_COALESCE_H

#include "ib/channel.h"

/* What ethtool -C sets. Under ipoib_srq.lock. */
struct ipoib_moderation {
	bool adaptive;
	u16 frames;
	u16 usecs;
};

void ipoib_coalesce_init(struct ipoib_channel *ch);
int ipoib_coalesce_cq(struct ipoib_channel *ch);
int ipoib_coalesce_set(struct ipoib_dev *priv, const struct ipoib_moderation *wanted);
void ipoib_coalesce_sample(struct ipoib_channel *ch);

#endif
