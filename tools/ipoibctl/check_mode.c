// SPDX-License-Identifier: GPL-2.0
/*
 * Checking an interface's mode. No host says which mode it is in, so a peer's is inferred: only one
 * in connected mode opens a connection, or sends on one.
 */
#include "check.h"

/* Fewer unicast datagrams in a second could all be ARP and ICMP, which take UD in either mode. */
#define MIN_DATAGRAMS		10
#define JUST_HEARD_MS		3000

static bool has_opened_connection(const struct record *peer)
{
	struct record connection = {};

	while (record_next_nest(peer, IPOIB_A_CONNECTION, &connection))
		if (record_says(&connection, IPOIB_A_ROLE, "passive") &&
		    record_says(&connection, IPOIB_A_STATE, "established"))
			return true;
	return false;
}

static bool receives_datagrams(const struct counters *counters)
{
	const struct counter *all = counters_find(counters, "ud_rx_packets");
	const struct counter *multicast = counters_find(counters, "multicast");

	return all && multicast && all->rate >= multicast->rate + MIN_DATAGRAMS;
}

static bool sends_only_datagrams(const struct record *peer, bool datagrams_arrive)
{
	if (record_number(peer, IPOIB_A_RX_PACKETS) || has_opened_connection(peer))
		return false;
	return !peer_offers_connections(peer) ||
	       (datagrams_arrive && record_says(peer, IPOIB_A_STATE, "connected") &&
		record_number(peer, IPOIB_A_SILENT_MS) < JUST_HEARD_MS);
}

static void compare_modes(struct inspection *inspection, size_t index, bool connected)
{
	const struct record *interface = &inspection->survey.interfaces.items[index];
	struct records peers = survey_peers_of(&inspection->survey, interface);
	bool datagrams_arrive = receives_datagrams(&inspection->survey.counters[index]);
	struct finding finding = {
		CHECK_MODE, WARNING, interface,
		"Mixed modes work, but at the speed of datagrams. Unless that is meant, write the peers' mode to /sys/class/net/DEV/mode, and to the network configuration.",
	};
	const struct record *example = NULL;
	size_t known = 0, other = 0;
	char name[VALUE_SIZE];

	for (size_t i = 0; i < peers.count; i++) {
		const struct record *peer = &peers.items[i];

		if (!record_number(peer, IPOIB_A_TX_PACKETS))
			continue;
		known++;
		if ((connected ? sends_only_datagrams(peer, datagrams_arrive) :
				 has_opened_connection(peer)) && !other++)
			example = peer;
	}
	/* Of just two hosts that differ, the one in datagram mode gets the finding. */
	if (2 * other <= known || (connected && other < 2))
		return;

	finding.peer = peer_name(example, name);
	report(inspection, finding,
	       "it is in %s mode, but %zu of its %zu peers, such as %s, %s",
	       connected ? "connected" : "datagram", other, known, name,
	       connected ? "send only datagrams" : "are in connected mode");
}

void check_mode(struct inspection *inspection, size_t index)
{
	const struct record *interface = &inspection->survey.interfaces.items[index];
	const struct finding unavailable = {
		CHECK_CONNECTED_MODE, FAILURE, interface,
		"Read the kernel log. Free memory or QPs if they ran out; the driver tries again.",
	};
	bool connected = record_says(interface, IPOIB_A_MODE, "connected");
	char error[VALUE_SIZE];

	if (connected && *record_text(interface, IPOIB_A_LAST_ERROR, error))
		report(inspection, unavailable, "%s", error);
	else
		compare_modes(inspection, index, connected);
}
