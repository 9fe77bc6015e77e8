// SPDX-License-Identifier: GPL-2.0
/* Checking that interfaces have a carrier. */
#include "check.h"

static const struct {
	const char *state;
	const char *advice;
} carrier_advice[] = {
	{ "admin-down", "Bring it up with 'ip link set', and in the network configuration." },
	{ "adapter-failed", "Read the messages of the adapter's driver in the kernel log." },
	{ "port-down", "Check the cable and the switch's port." },
	{ "no-sm", "Start a subnet manager, such as opensm; 'sminfo' shows whether one answers." },
	{ "no-pkey",
	  "Add the port's GUID to the partition, in the subnet manager's partition file." },
	{ "no-gid", "Have the subnet manager assign the GUID, or set the old address again." },
	{ "no-resources", "Free some memory, or make the rings smaller with 'ethtool -G'." },
	{ "joining", "Check again in a few seconds. If it lasts, read the subnet manager's log." },
	{ "no-broadcast-group", "Give the partition the 'ipoib' flag in OpenSM's partition file." },
	{ "mtu-mismatch", "Lower the partition's 'mtu=' in OpenSM's partition file." },
	{ "rate-mismatch", "Check the link with 'ibstat', or lower the partition's 'rate='." },
	{ "join-refused", "Read the subnet manager's log." },
};

static void report_no_carrier(struct inspection *inspection, const struct record *interface)
{
	struct finding finding = { CHECK_CARRIER, FAILURE, interface, "Read the kernel log." };
	const uint8_t *address = record_bytes(interface, IPOIB_A_ADDRESS, INFINIBAND_ALEN);
	char reason[VALUE_SIZE];

	for (size_t i = 0; i < MNL_ARRAY_SIZE(carrier_advice); i++)
		if (record_says(interface, IPOIB_A_STATE, carrier_advice[i].state))
			finding.advice = carrier_advice[i].advice;
	report(inspection, finding, "no carrier: %s (port GUID 0x%016llx, P_Key 0x%04x)",
	       record_text(interface, IPOIB_A_REASON, reason),
	       address ? address_guid(address) : 0ULL,
	       (unsigned int)record_number(interface, IPOIB_A_PKEY));
}

static bool is_down(const struct record *interface)
{
	return record_says(interface, IPOIB_A_STATE, "admin-down");
}

/* A spare port is often left down. That is wrong only in a bond, or if no other is up. */
void check_carriers(struct inspection *inspection)
{
	const struct records *interfaces = &inspection->survey.interfaces;
	const struct finding none = {
		CHECK_DRIVER, FAILURE, NULL,
		"Load the adapter's driver, and see that 'ibstat' shows an InfiniBand port.",
	};
	bool all_down = true;

	if (!interfaces->count)
		report(inspection, none, "the driver has no interface in this network namespace");
	for (size_t i = 0; i < interfaces->count; i++)
		all_down &= is_down(&interfaces->items[i]);

	for (size_t i = 0; i < interfaces->count; i++) {
		const struct record *interface = &interfaces->items[i];

		if (!record_says(interface, IPOIB_A_STATE, "up") &&
		    (!is_down(interface) || all_down ||
		     link_bond(record_number(interface, IPOIB_A_IFINDEX))))
			report_no_carrier(inspection, interface);
	}
}
