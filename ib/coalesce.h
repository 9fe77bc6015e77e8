/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_COALESCE_H
#define IPOIB_COALESCE_H

#include <linux/mutex.h>
#include <linux/workqueue.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"

struct ipoib_channel;
struct ipoib_dev;

/* What ethtool -C sets. */
struct ipoib_moderation {
	bool adaptive;
	u16 frames;	/* ethtool's word; the adapter counts completions */
	u16 usecs;
};

struct ipoib_coalesce {
	struct mutex lock;	/* guards changes to the setting, and to each channel's CQ */
	struct ipoib_moderation setting;
};

struct ipoib_channel_coalesce {
	/* These four are written by NAPI. */
	struct ipoib_tally seen;	/* the channel's traffic when the last poll ended */
	bool busy;
	unsigned int against;		/* polls in a row that disagree with @busy */
	unsigned long busy_at;

	struct ib_cq *cq;		/* NULL while the channel has none */
	bool on;			/* adaptive moderation delays interrupts now */
	unsigned long changed_at;
	struct delayed_work work;
};

/*
 * Keeps a part of a train, other than the last part, from counting as traffic. A train is a single
 * write, whose sender is waiting for the ACK, and so is not sustained load.
 */
static inline void ipoib_coalesce_overlook(struct ipoib_channel_coalesce *state, unsigned int len)
{
	ipoib_tally_add(&state->seen, 1, len);
}

void ipoib_coalesce_init(struct ipoib_dev *priv);
int ipoib_coalesce_set(struct ipoib_dev *priv, const struct ipoib_moderation *wanted);

void ipoib_coalesce_init_channel(struct ipoib_channel *ch);
void ipoib_coalesce_set_cq(struct ipoib_channel *ch, struct ib_cq *cq);
void ipoib_coalesce_sample(struct ipoib_channel *ch, bool received);
void ipoib_coalesce_stop(struct ipoib_channel *ch);

#endif
