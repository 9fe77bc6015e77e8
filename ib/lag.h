/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LAG_H
#define IPOIB_LAG_H

#include <linux/hrtimer.h>

struct ipoib_dev;

/* The timer writes this while no probe is out, and the probe's destructor while one is. */
struct ipoib_lag {
	struct hrtimer timer;
	bool probing;
	ktime_t probe_sent_at;
	ktime_t link_delay;	/* that recent probes have met */
	s64 round_bytes;
};

void ipoib_lag_init(struct ipoib_dev *priv);
void ipoib_lag_watch(struct ipoib_dev *priv);
void ipoib_lag_stop(struct ipoib_dev *priv);

#endif
