// SPDX-License-Identifier: GPL-2.0
/*
 * The limit on what a send ring has in flight: the ring's rate times its round trip, plus a margin.
 *
 * With a smaller limit, the wire to a distant peer would stand idle. With a much larger limit, an
 * urgent packet would wait behind sends that the adapter cannot reorder. BQL does not serve,
 * because it assumes that the wire is busy whenever a send is in flight, and an RC send stays in
 * flight until its ACK has come.
 */
#include <linux/math64.h>

#include "ib/send/window.h"

#define IPOIB_RATE_SHIFT	20
/*
 * Interrupts and tasks are often late by a good part of this time, so a window always covers at
 * least this long.
 */
#define IPOIB_WINDOW_MIN_NS	BIT_ULL(IPOIB_RATE_SHIFT)
/*
 * Measuring the round trip means letting the ring run empty, which costs one round trip. So it is
 * done only once in this many rounds with a full ring.
 */
#define IPOIB_WINDOW_ROUNDS	32
/*
 * A ring with one small send at a time has no use for its window yet, so it times only one in this
 * many such sends.
 */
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
 * Called when an idle ring gets work. The rate may have changed while the ring was idle, so the
 * window starts wide, at @weight for each millisecond, and narrows only when sends are seen to
 * queue.
 */
void ipoib_window_open(struct ipoib_window *window, unsigned int weight)
{
	window->rate = weight;
	window->opening = true;
	window->emptying = false;
	ipoib_window_set_limit(window, 4ULL * weight);
}

/*
 * Called after a chain has been posted. Starts to time @send, the last of the chain, unless a send
 * is already being timed. @alone is true if the ring awaits no other send.
 */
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

	/* A send that did not have to queue gives only a lower bound for the rate. */
	window->rate = took > target ? rate : max(window->rate, rate);
	ipoib_window_set_limit(window, 2ULL * max(window->limit, window->timed_used));

	/*
	 * While the ring is full, a longer round trip looks the same as a lower rate. Let the ring
	 * run empty, so that the round trip can be timed by itself.
	 */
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
