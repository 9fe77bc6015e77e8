// SPDX-License-Identifier: GPL-2.0
/* What is happening now: the difference between two readings of the interfaces and their peers. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "ipoibctl.h"

uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

void sleep_until(uint64_t us)
{
	const struct timespec end = { us / 1000000, us % 1000000 * 1000 };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
		;
}

/* The first byte of an address holds flags, which change with a peer's settings. */
static int compare_identities(const void *a, const void *b)
{
	const uint8_t *left = record_bytes(a, IPOIB_A_ADDRESS, INFINIBAND_ALEN);
	const uint8_t *right = record_bytes(b, IPOIB_A_ADDRESS, INFINIBAND_ALEN);
	int order = record_number(a, IPOIB_A_IFINDEX) - record_number(b, IPOIB_A_IFINDEX);

	return order || !left || !right ? order : memcmp(left + 1, right + 1, INFINIBAND_ALEN - 1);
}

struct survey survey_begin(struct driver *driver, const char *interface, bool with_counters)
{
	struct survey survey = { .interfaces = query(driver, IPOIB_CMD_GET_STATUS, interface) };

	survey.counters = allocated(calloc(survey.interfaces.count + 1, sizeof(*survey.counters)));
	for (size_t i = 0; with_counters && i < survey.interfaces.count; i++)
		survey.counters[i] = counters_read(&survey.interfaces.items[i]);
	survey.at_us = now_us();
	survey.peers = query(driver, IPOIB_CMD_GET_PEERS, interface);
	records_sort(&survey.peers, compare_identities);
	return survey;
}

/* A count that has fallen belongs to a peer that was reset meanwhile. */
static uint64_t per_second(uint64_t now, uint64_t before, uint64_t us)
{
	return now > before ? (now - before) * 1e6 / MAX(us, 1) + 0.5 : 0;
}

static uint64_t rate_of(const struct record *now, const struct record *before, int type,
			uint64_t us)
{
	return per_second(record_number(now, type), record_number(before, type), us);
}

static void add_peer_rates(struct record *peer, const struct records *earlier, uint64_t us)
{
	const struct record *before = earlier->count ? bsearch(peer, earlier->items, earlier->count,
							       sizeof(*peer), compare_identities) :
						       NULL;
	const struct record none = {};

	before = before ?: &none;
	record_add_number(peer, OWN_A_TX_RATE, rate_of(peer, before, IPOIB_A_TX_BYTES, us));
	record_add_number(peer, OWN_A_RX_RATE, rate_of(peer, before, IPOIB_A_RX_BYTES, us));
	record_add_number(peer, OWN_A_DROP_RATE, rate_of(peer, before, IPOIB_A_TX_DROPPED, us) +
						 rate_of(peer, before, IPOIB_A_RX_DROPPED, us));
	/* Packets can wait on several connections at once. */
	record_add_number(peer, OWN_A_WAIT_PERCENT,
			  MIN(rate_of(peer, before, IPOIB_A_WAITED_MS, us) / 10, 100));
}

static uint64_t times_empty(const struct record *interface)
{
	struct record ring = {};
	uint64_t sum = 0;

	while (record_next_nest(interface, IPOIB_A_RING, &ring))
		sum += record_number(&ring, IPOIB_A_RAN_EMPTY);
	return sum;
}

static void add_ring_use(struct record *interface)
{
	struct record ring = {};
	uint64_t percent = 0;

	while (record_next_nest(interface, IPOIB_A_RING, &ring))
		percent = MAX(percent, 100 * record_number(&ring, IPOIB_A_BUFFERS_USED) /
				       MAX(record_number(&ring, IPOIB_A_BUFFERS), 1));
	record_add_number(interface, OWN_A_RING_PERCENT, percent);
}

static void add_interface_rates(struct record *interface, struct counters *counters,
				const struct survey *before, uint64_t us)
{
	uint64_t ifindex = record_number(interface, IPOIB_A_IFINDEX), empty = 0;

	for (size_t i = 0; i < before->interfaces.count; i++) {
		if (record_number(&before->interfaces.items[i], IPOIB_A_IFINDEX) != ifindex)
			continue;
		empty = per_second(times_empty(interface),
				   times_empty(&before->interfaces.items[i]), us);
		for (size_t j = 0; j < counters->count; j++) {
			struct counter *counter = &counters->items[j];
			const struct counter *old = counters_find(&before->counters[i],
								  counter->name);

			counter->rate = old ? per_second(counter->value, old->value, us) : 0;
		}
	}
	record_add_number(interface, OWN_A_EMPTY_RATE, empty);
	add_ring_use(interface);
}

void survey_compare(struct survey *now, struct survey *before)
{
	uint64_t us = now->at_us - before->at_us;

	for (size_t i = 0; i < now->interfaces.count; i++)
		add_interface_rates(&now->interfaces.items[i], &now->counters[i], before, us);
	for (size_t i = 0; i < now->peers.count; i++)
		add_peer_rates(&now->peers.items[i], &before->peers, us);

	for (size_t i = 0; i < before->interfaces.count; i++)
		free(before->counters[i].items);
	free(before->counters);
	records_free(&before->interfaces);
	records_free(&before->peers);
}

bool peer_has_recent_error(const struct record *peer)
{
	return record_find(peer, IPOIB_A_LAST_ERROR, NULL) &&
	       record_number(peer, IPOIB_A_ERROR_AGE_MS) < RECENT_MS;
}

/* Losing packets is worse than any wait. */
uint64_t peer_trouble(const struct record *peer)
{
	bool failing = peer_has_recent_error(peer) &&
		       !record_says(peer, IPOIB_A_STATE, "connected");

	return 1000 * record_number(peer, OWN_A_DROP_RATE) + 100 * failing +
	       record_number(peer, OWN_A_WAIT_PERCENT);
}

uint64_t peer_traffic(const struct record *peer)
{
	return record_number(peer, OWN_A_TX_RATE) + record_number(peer, OWN_A_RX_RATE);
}

struct ranked {
	uint64_t score;
	size_t index;
};

static int compare_ranks(const void *a, const void *b)
{
	const struct ranked *left = a, *right = b;

	if (left->score != right->score)
		return left->score < right->score ? 1 : -1;
	return left->index < right->index ? -1 : 1;
}

struct records peers_rank(const struct records *peers, uint64_t (*score)(const struct record *peer),
			  size_t most)
{
	struct ranked *ranks = allocated(calloc(peers->count + 1, sizeof(*ranks)));
	struct records first = {};
	size_t count = 0;

	for (size_t i = 0; i < peers->count; i++) {
		ranks[count] = (struct ranked) { score(&peers->items[i]), i };
		count += ranks[count].score > 0;
	}
	qsort(ranks, count, sizeof(*ranks), compare_ranks);
	for (size_t i = 0; i < MIN(count, most); i++)
		records_add(&first, record_copy(peers->items[ranks[i].index]));
	free(ranks);
	return first;
}

/* The peers are sorted by their interface. Returns how many have a lower index than @ifindex. */
static size_t count_before(const struct records *peers, uint64_t ifindex)
{
	size_t low = 0, high = peers->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (record_number(&peers->items[middle], IPOIB_A_IFINDEX) < ifindex)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct records survey_peers_of(const struct survey *survey, const struct record *interface)
{
	uint64_t ifindex = record_number(interface, IPOIB_A_IFINDEX);
	size_t first = count_before(&survey->peers, ifindex);
	size_t count = count_before(&survey->peers, ifindex + 1) - first;

	return (struct records) { count ? &survey->peers.items[first] : NULL, count };
}
