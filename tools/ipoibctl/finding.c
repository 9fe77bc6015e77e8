// SPDX-License-Identifier: GPL-2.0
/* Noting something that a check has found wrong. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

const char *const check_names[CHECKS + 1] = {
	[CHECK_DRIVER] = "driver",
	[CHECK_CARRIER] = "carrier",
	[CHECK_CONNECTED_MODE] = "connected-mode",
	[CHECK_RING_EMPTY] = "ring-empty",
	[CHECK_DROPS] = "drops",
	[CHECK_NEIGHBOUR_TABLE] = "neighbour-table",
	[CHECK_UNREACHABLE] = "unreachable",
	[CHECK_NO_PATH] = "no-path",
	[CHECK_PEERS_ON_UD] = "peers-on-ud",
	[CHECK_SLOW_PEER] = "slow-peer",
	[CHECK_LIMITED_MEMBERS] = "limited-members",
	[CHECK_MODE] = "mode",
	[CHECK_MULTICAST] = "multicast",
	[CHECK_NEXT_BOOT] = "next-boot",
};

const char *peer_name(const struct record *peer, char name[VALUE_SIZE])
{
	const struct field guid = { .attribute = IPOIB_A_ADDRESS, .format = FORMAT_ADDRESS_GUID };
	const struct field ip = { .attribute = OWN_A_IP, .format = FORMAT_IPS };
	struct record named = record_copy(*peer);

	add_ips(&named);
	if (!record_format(&named, &ip, name) && !record_format(&named, &guid, name))
		*name = '\0';
	free(named.attributes);
	return name;
}

void report(struct inspection *inspection, struct finding finding, const char *problem, ...)
{
	struct record record = {};
	char text[VALUE_SIZE];
	va_list arguments;

	if (!(inspection->wanted & BIT(finding.check)))
		return;

	va_start(arguments, problem);
	vsnprintf(text, sizeof(text), problem, arguments);
	va_end(arguments);

	record_add_text(&record, OWN_A_PROBLEM, text);
	record_add_text(&record, OWN_A_KIND, check_names[finding.check]);
	record_add_text(&record, OWN_A_RESULT, finding.severity == FAILURE ? "failure" : "warning");
	record_add_text(&record, OWN_A_ADVICE, finding.advice);
	if (finding.peer)
		record_add_text(&record, OWN_A_PEER, finding.peer);
	if (finding.interface)
		record_add_text(&record, IPOIB_A_IFNAME,
				record_text(finding.interface, IPOIB_A_IFNAME, text));
	records_add(&inspection->findings, record);
	inspection->failed |= finding.severity == FAILURE;
}
