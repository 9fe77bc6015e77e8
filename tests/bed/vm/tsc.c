// SPDX-License-Identifier: GPL-2.0
/* Prints the frequency of this machine's time stamp counter, in kHz. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define MEASURE_US	50000
/* A reading that takes more cycles than this has been interrupted. */
#define MOST_CYCLES	100000

struct reading {
	double ms;
	unsigned long long cycles;
};

static struct reading read_both(void)
{
	unsigned long long cycles;
	struct timespec now;

	do {
		cycles = __rdtsc();
		clock_gettime(CLOCK_MONOTONIC, &now);
	} while (__rdtsc() - cycles > MOST_CYCLES);
	return (struct reading) { now.tv_sec * 1e3 + now.tv_nsec / 1e6, cycles };
}

int main(void)
{
	struct reading first = read_both(), last;

	usleep(MEASURE_US);
	last = read_both();
	printf("%.0f\n", (last.cycles - first.cycles) / (last.ms - first.ms));
	return 0;
}
