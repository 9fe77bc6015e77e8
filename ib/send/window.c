// SPDX-License-Identifier: GPL-2.0
/*
 * The limit on what a send ring has in flight: its rate times its round trip, and some more.
 *
 * With less, a distant peer's link would stand idle. With much more, an urgent packet would wait
 * behind sends that the adapter cannot reorder. BQL does not serve, because it takes a ring with
 * any send in flight for a busy link, and an RC send is in flight until its ACK has come.
 */
#include <linux/math64.h>

#include "ib/send/window.h"

#define IPOIB_RATE_SHIFT	20
/* Interrupts and tasks are often late by a part of this, so a window covers no less time. */
#define IPOIB_WINDOW_MIN_NS	BIT_ULL(IPOIB_RATE_SHIFT)
/* Letting the ring run empty costs one round trip, so it is done once in this many rounds. */
#define IPOIB_WINDOW_ROUNDS	32
/* A ring with one small send at a time has no use for its window yet, so it times few of them. */
#define IPOIB_WINDOW_LONE_SENDS	8

/* How long a send may take, from its posting to its completion. */
static u64 ipoib_window_target(const struct ipoib_window *window)
{
	return max(window->round_trip * 7 / 4, IPOIB_WINDOW_MIN_NS);
}

static void ipoib_window_set_limit(struct ipoib_window *window, u64 most)
{
	window->limit = min3(window->rate * ipoib_window_target(window) >> IPOIB_RATE_SHIFT, most,
			     (u64)SZ_1G);
}

/*
 * An idle ring gets work. The rate may have changed since, so the window starts wide, at @weight
 * for each millisecond, and narrows only for sends that are seen to queue.
 */
void ipoib_window_open(struct ipoib_window *window, unsigned int weight)
{
	window->rate = weight;
	window->opening = true;
	window->emptying = false;
	ipoib_window_set_limit(window, 4ULL * weight);
}

/* A chain of sends has been posted, the last of which is @send. */
void ipoib_window_time(struct ipoib_window *window, const void *send, bool alone)
{
	if (window->timed || (window->used == IPOIB_SEND_WEIGHT && !window->emptying &&
			      window->lone_sends++ % IPOIB_WINDOW_LONE_SENDS))
		return;

	window->timed = send;
	window->timed_at = ktime_get();
	window->timed_used = window->used;
	window->timed_alone = alone;
	if (alone)
		window->emptying = false;
}

static void ipoib_window_adapt(struct ipoib_window *window)
{
	u64 took = max_t(s64, ktime_get() - window->timed_at, 1), target;
	u64 rate = div64_u64((u64)window->timed_used << IPOIB_RATE_SHIFT, took);

	window->timed = NULL;
	window->near |= took < 100 * NSEC_PER_USEC;
	if (window->timed_alone || took < window->round_trip)
		window->round_trip = took;
	target = ipoib_window_target(window);

	/* A send that met no queue shows only that the rate is at least this. */
	window->rate = took > target ? rate : max(window->rate, rate);
	ipoib_window_set_limit(window, 2ULL * max(window->limit, window->timed_used));

	/* From inside a full ring, a longer round trip looks the same as a lower rate. */
	if (took > 2 * target ||
	    (4 * took > 3 * target && !(++window->full_rounds % IPOIB_WINDOW_ROUNDS)))
		window->emptying = true;
}

void ipoib_window_completed(struct ipoib_window *window, const void *send)
{
	window->opening = false;
	if (send == window->timed)
		ipoib_window_adapt(window);
}
