// SPDX-License-Identifier: GPL-2.0
/*
 * Checking an interface's peers and groups. Their troubles are only warnings, and last only while
 * this host has traffic for them. However many share a trouble, it is one finding.
 */
#include "check.h"

#define SLOW_WAIT_PERCENT	25
/* Packets also wait when this host's link is full, but each peer then gets its share of that. */
#define SLOW_SHARE_ONE_IN	10
#define SLOWEST_LINK_MBPS	2500

struct trouble {
	enum check check;
	uint64_t (*afflicts)(const struct record *record);
	const char *problem;
	const char *advice;
};

static bool is_in_use(const struct record *peer)
{
	return record_number(peer, IPOIB_A_IDLE_MS) < RECENT_MS;
}

/* A peer that offers no connections is on UD by its own choice, and in neither state. */
static bool has_failing_connections(const struct record *peer)
{
	return record_says(peer, IPOIB_A_STATE, "backing-off") ||
	       (record_says(peer, IPOIB_A_STATE, "connecting") &&
		record_number(peer, IPOIB_A_ERROR_AGE_MS) < LONGEST_BACKOFF_MS &&
		record_find(peer, IPOIB_A_LAST_ERROR, NULL));
}

static uint64_t is_unreachable(const struct record *peer)
{
	bool silence = record_begins(peer, IPOIB_A_LAST_ERROR, "connection request") ||
		       record_begins(peer, IPOIB_A_LAST_ERROR, "connection lost") ||
		       record_says(peer, IPOIB_A_LAST_ERROR, "path query: the SA knows no path");

	return is_in_use(peer) && silence &&
	       record_number(peer, IPOIB_A_SILENT_MS) > record_number(peer, IPOIB_A_ERROR_AGE_MS) &&
	       (has_failing_connections(peer) ||
		(record_says(peer, IPOIB_A_STATE, "datagram") && peer_has_recent_error(peer)));
}

static uint64_t is_stuck_on_ud(const struct record *peer)
{
	return is_in_use(peer) && has_failing_connections(peer) && !is_unreachable(peer);
}

static uint64_t lacks_path(const struct record *peer)
{
	return record_says(peer, IPOIB_A_STATE, "no-path") && peer_has_recent_error(peer);
}

static uint64_t keeps_waiting(const struct record *peer)
{
	uint64_t percent = record_number(peer, OWN_A_WAIT_PERCENT);

	return percent >= SLOW_WAIT_PERCENT && record_says(peer, IPOIB_A_STATE, "connected") ?
	       percent : 0;
}

static const struct trouble unreachable = {
	CHECK_UNREACHABLE, is_unreachable, "peers that do not answer",
	"See that they are up, and look at their cables. 'ipoibctl top' lists them, and 'ipoibctl ping PEER' tests one.",
};

static const struct trouble without_path = {
	CHECK_NO_PATH, lacks_path, "peers without a path",
	"List them with 'ipoibctl peers --ip --state no-path'. See that they are up and in this partition, and that no static neighbour entry is out of date.",
};

static const struct trouble stuck_on_ud = {
	CHECK_PEERS_ON_UD, is_stuck_on_ud, "peers stuck on UD because their connections fail",
	"List them with 'ipoibctl peers --ip --state backing-off,connecting', and run 'ipoibctl check' on them. 'ipoibctl reset PEER' tries again at once.",
};

/* Returns whether it has found any. @name is then that of one of them. */
static bool look_for(struct inspection *inspection, const struct record *interface,
		     const struct records *peers, const struct trouble *trouble,
		     char name[VALUE_SIZE])
{
	struct records found = peers_rank(peers, trouble->afflicts, peers->count);
	struct finding finding = { trouble->check, WARNING, interface, trouble->advice };
	char error[VALUE_SIZE];

	if (!found.count)
		return false;

	finding.peer = peer_name(found.items, name);
	report(inspection, finding, "%s: %zu, such as %s (%s)", trouble->problem, found.count, name,
	       record_text(found.items, IPOIB_A_LAST_ERROR, error));
	records_free(&found);
	return true;
}

static void look_for_slow(struct inspection *inspection, const struct record *interface,
			  const struct records *peers)
{
	struct records waiting = peers_rank(peers, keeps_waiting, peers->count);
	struct finding finding = {
		CHECK_SLOW_PEER, WARNING, interface,
		"Run 'ipoibctl check' on them, and look at their load, their links and the switches between. 'ipoibctl top' lists them.",
	};
	const struct record *worst = NULL;
	char name[VALUE_SIZE];
	size_t count = 0;

	for (size_t i = 0; i < waiting.count; i++) {
		const struct record *peer = &waiting.items[i];
		uint64_t mbps = record_number(peer, IPOIB_A_RATE_MBPS) ?: SLOWEST_LINK_MBPS;
		uint64_t share = mbps * 1000000 / 8 / waiting.count;

		if (record_number(peer, OWN_A_TX_RATE) < share / SLOW_SHARE_ONE_IN && !count++)
			worst = peer;
	}
	if (worst) {
		finding.peer = peer_name(worst, name);
		report(inspection, finding,
		       "peers that are slow to take packets: %zu, such as %s (packets waited %u%% of the time)",
		       count, name, (unsigned int)keeps_waiting(worst));
	}
	records_free(&waiting);
}

/* A slave's neighbours are on its bond. Returns as look_for(). */
static bool look_for_unanswered(struct inspection *inspection, const struct record *interface,
				char name[VALUE_SIZE])
{
	const struct finding finding = {
		CHECK_UNREACHABLE, WARNING, interface,
		"See that they are up and in this partition, and look at their cables. 'ip neigh show nud failed' lists them.",
		name,
	};
	unsigned int ifindex = record_number(interface, IPOIB_A_IFINDEX);
	size_t count = 0;

	for (size_t i = 0; i < inspection->unanswered.count; i++) {
		const struct record *neighbour = &inspection->unanswered.items[i];

		if (record_number(neighbour, IPOIB_A_IFINDEX) == (link_bond(ifindex) ?: ifindex) &&
		    !count++)
			peer_name(neighbour, name);
	}
	if (count)
		report(inspection, finding,
		       "unreachable addresses: %zu, such as %s (no answer to ARP or neighbour discovery)",
		       count, name);
	return count;
}

/* It is common to send to a group that nobody has made. */
static uint64_t cannot_join(const struct record *group)
{
	return record_says(group, IPOIB_A_STATE, "failed") &&
	       record_says(group, IPOIB_A_ROLE, "full");
}

static void check_groups(struct inspection *inspection, const struct record *interface)
{
	const struct field mgid = { .attribute = IPOIB_A_ADDRESS, .format = FORMAT_ADDRESS_GID };
	const struct finding finding = {
		CHECK_MULTICAST, WARNING, interface,
		"List them with 'ipoibctl groups', and read the subnet manager's log: it may have run out of multicast LIDs.",
	};
	struct records groups = query_again(&inspection->driver, IPOIB_CMD_GET_GROUPS, interface);
	struct records failed = peers_rank(&groups, cannot_join, groups.count);
	char name[VALUE_SIZE], error[VALUE_SIZE];

	if (failed.count && record_format(failed.items, &mgid, name))
		report(inspection, finding,
		       "multicast groups that cannot be joined: %zu, such as %s (%s)", failed.count,
		       name, record_text(failed.items, IPOIB_A_LAST_ERROR, error));
	records_free(&failed);
	records_free(&groups);
}

void check_peers(struct inspection *inspection, size_t index)
{
	const struct record *interface = &inspection->survey.interfaces.items[index];
	struct records peers = survey_peers_of(&inspection->survey, interface);
	char name[VALUE_SIZE];
	const struct finding limited = {
		CHECK_LIMITED_MEMBERS, WARNING, interface,
		"See 'ipoibctl status' on the peer. If it is limited too, make one of the two ports a full member in the subnet manager's partition file.",
		name,
	};
	bool cut_off;

	/* In datagram mode no new attempt is made, so a peer's last failure stays for good. */
	if (record_says(interface, IPOIB_A_MODE, "connected"))
		look_for(inspection, interface, &peers, &stuck_on_ud, name);
	cut_off = look_for(inspection, interface, &peers, &unreachable, name);
	cut_off |= look_for(inspection, interface, &peers, &without_path, name);
	cut_off |= look_for_unanswered(inspection, interface, name);
	if (cut_off && record_says(interface, IPOIB_A_MEMBERSHIP, "limited"))
		report(inspection, limited,
		       "this port is a limited member of its partition, and cannot reach %s (two limited members cannot talk)",
		       name);
	look_for_slow(inspection, interface, &peers);
	check_groups(inspection, interface);
}
