// SPDX-License-Identifier: GPL-2.0
/*
 * Checking for lost packets and empty receive rings. The counters are never cleared and every host
 * loses a few packets, so only one that is rising counts.
 */
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "check.h"

#define MIN_LOST_IN_A_SECOND	10
/* A ring that starts small runs empty once or twice as it grows. */
#define MIN_EMPTY_IN_A_SECOND	3
/* From this size on, an empty ring is a sign of load and not of a bad setting. */
#define SOUND_RING_SIZE		64

/* The first that matches applies. Only a cause in this host's memory, adapter or limits fails. */
static const struct drop_cause {
	const char *pattern;
	enum severity severity;
	const char *advice;
} drop_causes[] = {
	{ "*_no_memory", FAILURE, "Memory ran short: free some, or raise vm.min_free_kbytes." },
	{ "*_table_full", FAILURE, "Raise the module parameter max_peers or max_groups." },
	{ "*_dma", FAILURE, "Packets cannot be mapped: look for swiotlb or the IOMMU in the log." },
	{ "*_post", FAILURE, "The adapter refuses sends: read its driver's messages in the log." },
	{ "*_no_path", WARNING,
	  "Destinations are gone or in another partition: see 'ipoibctl peers --ip --state no-path'.",
	},
	{ "*_no_connection", WARNING,
	  "Large packets waited in vain for a connection: see the errors in 'ipoibctl peers --ip'.",
	},
	{ "*_hold_full", WARNING,
	  "Paths, joins or connections come too slowly: look at the subnet manager's load." },
	{ "*_backlog_full", WARNING,
	  "A peer takes packets more slowly than they are sent: look at its load and its link." },
	{ "*_too_big", WARNING,
	  "Give all hosts in the partition the same mode and MTU, or lower this host's MTU." },
	{ "*_address", WARNING,
	  "Correct the link addresses of the static neighbour entries: see 'ip neigh'." },
	{ "?x_error_*", WARNING,
	  "Peers died or the fabric loses packets: run 'ibqueryerrors'. If it is congested, raise the subnet manager's packet lifetime.",
	},
	{ "*", WARNING,
	  "Look the counter up in the driver's troubleshooting.md, and follow the tracepoint ipoib:ipoib_drop.",
	},
};

/* Sending to a group that nobody has made is common. Failed joins have their own check. */
static bool is_loss(const char *name)
{
	return (!fnmatch("[rt]x_drop_*", name, 0) || !fnmatch("[rt]x_error_*", name, 0)) &&
	       strcmp(name, "tx_drop_no_group");
}

static uint64_t peer_drops(const struct record *peer)
{
	return record_number(peer, OWN_A_DROP_RATE);
}

static void report_loss(struct inspection *inspection, const struct record *interface,
			const struct counter *lost)
{
	struct records peers = survey_peers_of(&inspection->survey, interface);
	struct records worst = peers_rank(&peers, peer_drops, 1);
	const struct drop_cause *cause = drop_causes;
	struct finding finding;
	char name[VALUE_SIZE];

	while (fnmatch(cause->pattern, lost->name, 0))
		cause++;
	finding = (struct finding) { CHECK_DROPS, cause->severity, interface, cause->advice };
	if (cause->severity == WARNING && worst.count && 2 * peer_drops(worst.items) >= lost->rate)
		finding.peer = peer_name(worst.items, name);
	report(inspection, finding,
	       "packets are being lost%s%s: %s rose by %" PRIu64 " in a second",
	       finding.peer ? ", most of them with " : "", finding.peer ?: "", lost->name,
	       lost->rate);
	records_free(&worst);
}

static void check_rings(struct inspection *inspection, const struct record *interface)
{
	uint64_t size = record_number(interface, IPOIB_A_RING_SIZE);
	uint64_t empty = record_number(interface, OWN_A_EMPTY_RATE);
	const struct finding finding = {
		CHECK_RING_EMPTY, size < SOUND_RING_SIZE ? FAILURE : WARNING, interface,
		"Senders have to wait, or lose packets. Enlarge the rings with 'ethtool -G DEV rx N'; the default is 256. If that does not help, see that the CPUs which take the adapter's interrupts are not overloaded.",
	};

	if (empty >= MIN_EMPTY_IN_A_SECOND)
		report(inspection, finding,
		       "a receive ring ran empty %" PRIu64 " times in a second (rx is %" PRIu64 ")",
		       empty, size);
}

void check_drops(struct inspection *inspection, size_t index)
{
	const struct record *interface = &inspection->survey.interfaces.items[index];
	const struct counters *counters = &inspection->survey.counters[index];

	check_rings(inspection, interface);
	for (size_t i = 0; i < counters->count; i++)
		if (counters->items[i].rate >= MIN_LOST_IN_A_SECOND &&
		    is_loss(counters->items[i].name))
			report_loss(inspection, interface, &counters->items[i]);
}
