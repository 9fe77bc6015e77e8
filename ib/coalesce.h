/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_MODERATE_H
#define IPOIB_MODERATE_H

#include "ib/channel.h"

/* What ethtool -C sets. Under ipoib_shared.lock. */
struct ipoib_moderation {
	bool adaptive;
	u16 frames;
	u16 usecs;
};

void ipoib_moderate_init(struct ipoib_queue *q);
int ipoib_moderate_cq(struct ipoib_queue *q);
int ipoib_moderate_set(struct ipoib_dev *priv, const struct ipoib_moderation *wanted);
void ipoib_moderate_sample(struct ipoib_queue *q);

#endif
