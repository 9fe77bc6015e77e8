// SPDX-License-Identifier: GPL-2.0
/*
 * Checking the counters of lost packets. They are never cleared and every host loses a few, so
 * one counts only if it is rising, or is a real share of the traffic.
 */
#include <err.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "check.h"

#define MIN_LOST_IN_A_SECOND	10
#define MIN_LOST		100
#define MIN_LOST_ONE_IN		1000
/* The kernel writes as many as there are by then, so asking for their number first is no use. */
#define MAX_COUNTERS		262144

struct counter {
	char name[ETH_GSTRING_LEN + 1];
	unsigned long long value;
};

/* An interface's losses that are not 0, and its totals. */
struct losses {
	struct counter *counters;
	size_t count;
	unsigned long long sent, received;
};

/* The first that matches applies. */
static const struct {
	const char *pattern;
	const char *advice;
} drop_advice[] = {
	{ "*_no_memory", "Memory ran short: free some, or raise vm.min_free_kbytes." },
	{ "*_no_path",
	  "Destinations are gone or in another partition: see 'ipoibctl peers --ip --state no-path'.",
	},
	{ "*_no_connection",
	  "Large packets waited in vain for a connection: see the errors in 'ipoibctl peers --ip'.",
	},
	{ "*_hold_full",
	  "Paths, joins or connections come too slowly: look at the subnet manager's load." },
	{ "*_backlog_full",
	  "A peer takes packets more slowly than they are sent: look at its load and its link." },
	{ "*_table_full", "Raise the module parameter max_peers or max_groups." },
	{ "*_too_big",
	  "Give all hosts in the partition the same mode and MTU, or lower this host's MTU." },
	{ "*_address",
	  "Correct the link addresses of the static neighbour entries: see 'ip neigh'." },
	{ "?x_error_*",
	  "Peers died or the fabric loses packets: run 'ibqueryerrors'. If it is congested, raise the subnet manager's packet lifetime.",
	},
	{ "*",
	  "Look the counter up in the driver's troubleshooting.md, and follow the tracepoint ipoib:ipoib_drop.",
	},
};

/* False if the interface has gone. */
static bool ask_ethtool(const struct record *interface, void *request)
{
	struct ifreq ifreq = { .ifr_data = request };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	char name[VALUE_SIZE] = "";
	bool answered;

	memcpy(ifreq.ifr_name, record_text(interface, IPOIB_A_IFNAME, name), IFNAMSIZ - 1);
	answered = fd >= 0 && !ioctl(fd, SIOCETHTOOL, &ifreq);
	if (!answered && errno != ENODEV)
		err(EXIT_FAILURE, "cannot read the counters of %s", printable(name));
	close(fd);
	return answered;
}

static void note_counter(struct losses *losses, struct counter counter)
{
	if (!strcmp(counter.name, "tx_packets"))
		losses->sent = counter.value;
	if (!strcmp(counter.name, "rx_packets"))
		losses->received = counter.value;
	/* Sending to a group that nobody has made is common. Failed joins have their own check. */
	if (!counter.value || !strcmp(counter.name, "tx_drop_no_group") ||
	    (fnmatch("[rt]x_drop_*", counter.name, 0) && fnmatch("[rt]x_error_*", counter.name, 0)))
		return;

	losses->counters = grow(losses->counters, losses->count, sizeof(counter));
	losses->counters[losses->count++] = counter;
}

static struct losses read_losses(const struct record *interface)
{
	struct ethtool_gstrings *names = allocated(calloc(MAX_COUNTERS, ETH_GSTRING_LEN));
	struct ethtool_stats *values = allocated(calloc(MAX_COUNTERS, sizeof(values->data[0])));
	struct losses losses = {};
	bool there;

	/* They differ if the number of queues changes between the two. */
	do {
		*names = (struct ethtool_gstrings) { ETHTOOL_GSTRINGS, ETH_SS_STATS };
		*values = (struct ethtool_stats) { ETHTOOL_GSTATS };
		there = ask_ethtool(interface, names) && ask_ethtool(interface, values);
	} while (there && names->len != values->n_stats);

	for (size_t i = 0; there && i < names->len; i++) {
		struct counter counter = { .value = values->data[i] };

		memcpy(counter.name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
		note_counter(&losses, counter);
	}
	free(names);
	free(values);
	return losses;
}

static unsigned long long rise_since(const struct losses *before, const struct counter *counter)
{
	for (size_t i = 0; i < before->count; i++)
		if (!strcmp(before->counters[i].name, counter->name))
			return counter->value - before->counters[i].value;
	return counter->value;
}

static const char *advice_on_drops(const char *name)
{
	size_t i = 0;

	while (fnmatch(drop_advice[i].pattern, name, 0))
		i++;
	return drop_advice[i].advice;
}

/* Path MTU discovery loses a packet for each destination, again and again. */
static bool is_large_share(const struct counter *lost, unsigned long long carried)
{
	return lost->value >= MIN_LOST && lost->value >= carried / MIN_LOST_ONE_IN &&
	       strcmp(lost->name, "tx_drop_too_big");
}

static void judge_losses(struct records *findings, const struct record *interface,
			 const struct losses *before)
{
	struct losses now = read_losses(interface);

	for (size_t i = 0; i < now.count; i++) {
		const struct counter *lost = &now.counters[i];
		const struct finding finding = { "drops", interface, advice_on_drops(lost->name) };
		unsigned long long carried = lost->name[0] == 't' ? now.sent : now.received;
		unsigned long long rise = rise_since(before, lost);

		if (rise >= MIN_LOST_IN_A_SECOND)
			report(findings, finding,
			       "packets are being lost: %s rose by %llu in a second",
			       lost->name, rise);
		else if (is_large_share(lost, carried))
			report(findings, finding,
			       "packets were lost: %s is %llu, beside %llu carried",
			       lost->name, lost->value, carried);
	}
}

void check_drops(struct records *findings, const struct records *interfaces)
{
	struct losses *before = allocated(calloc(interfaces->count + 1, sizeof(*before)));
	bool any = false;

	for (size_t i = 0; i < interfaces->count; i++) {
		before[i] = read_losses(&interfaces->items[i]);
		any |= before[i].count;
	}
	if (any)
		sleep(1);
	for (size_t i = 0; any && i < interfaces->count; i++)
		judge_losses(findings, &interfaces->items[i], &before[i]);
	free(before);
}
