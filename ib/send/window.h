/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_WINDOW_H
#define IPOIB_WINDOW_H

#include <linux/ktime.h>
#include <linux/sizes.h>

/*
 * The weight of a send is its size in bytes, but at least this much. The one limit on weight thus
 * also bounds the number of sends, and so the CQ entries that they take.
 */
#define IPOIB_SEND_WEIGHT SZ_16K

/* How much one send ring may have in flight, by weight. Under its channel's send lock. */
struct ipoib_window {
	unsigned int used;
	unsigned int limit;
	u64 rate;		/* weight for each 2^20 ns, which is about a millisecond */
	u64 round_trip;		/* in ns, of a send that had no other to wait for */
	unsigned int full_rounds;
	bool near;		/* some send has taken less than 0.1 ms */
	bool opening;		/* no send has completed since the ring was idle */
	bool emptying;		/* the ring is to run empty, to time a round trip anew */

	/* One send at a time is timed. */
	const void *timed;
	ktime_t timed_at;
	unsigned int timed_used;	/* @used just after the timed send was posted */
	unsigned int lone_sends;	/* counts small sends that were alone in the ring */
	bool timed_alone;		/* the timed send had no other send to wait for */
};

/* An opening window must also stay below @share, because its peer may have stalled. */
static inline bool ipoib_window_has_room(const struct ipoib_window *window, int share)
{
	return window->used < window->limit && !window->emptying &&
	       (!window->opening || (int)window->used < share);
}

void ipoib_window_open(struct ipoib_window *window, unsigned int weight);
void ipoib_window_time(struct ipoib_window *window, const void *send, bool alone);
void ipoib_window_completed(struct ipoib_window *window, const void *send);

#endif
