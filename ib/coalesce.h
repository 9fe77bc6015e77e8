/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_COALESCE_H
#define IPOIB_COALESCE_H

#include <linux/dim.h>
#include <linux/mutex.h>
#include <rdma/ib_verbs.h>

struct ipoib_channel;
struct ipoib_dev;

/* What ethtool -C sets. */
struct ipoib_moderation {
	bool adaptive;
	u16 frames;	/* ethtool's word; the adapter counts completions */
	u16 usecs;
};

struct ipoib_coalesce {
	struct mutex lock;	/* guards each channel's coalesce.cq, and changes to the setting */
	struct ipoib_moderation setting;
};

struct ipoib_channel_coalesce {
	struct dim dim;
	u16 interrupts;
	struct ib_cq *cq;	/* NULL while the channel has none */
};

void ipoib_coalesce_init(struct ipoib_dev *priv);
int ipoib_coalesce_set(struct ipoib_dev *priv, const struct ipoib_moderation *wanted);

void ipoib_coalesce_init_channel(struct ipoib_channel *ch);
void ipoib_coalesce_set_cq(struct ipoib_channel *ch, struct ib_cq *cq);
void ipoib_coalesce_sample(struct ipoib_channel *ch);
void ipoib_coalesce_wait(struct ipoib_channel *ch);

#endif
