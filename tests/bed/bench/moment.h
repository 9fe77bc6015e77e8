/* SPDX-License-Identifier: GPL-2.0 */
/* Timing a run: its nanoseconds, and how many of them the fabric worked. */
#ifndef BENCH_MOMENT_H
#define BENCH_MOMENT_H

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct moment {
	long long now, fabric;
};

static inline struct moment moment(void)
{
	int busy = open("/sys/kernel/debug/ibsim/busy_ns", O_RDONLY);
	char text[32] = "";
	struct timespec time;

	if (read(busy, text, sizeof(text) - 1) <= 0)
		err(1, "the fabric's time");
	close(busy);
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (struct moment) { time.tv_sec * 1000000000LL + time.tv_nsec, atoll(text) };
}

static inline void report(struct moment start)
{
	struct moment end = moment();

	printf("%lld %lld\n", end.now - start.now, end.fabric - start.fabric);
	fflush(stdout);
}

#endif
