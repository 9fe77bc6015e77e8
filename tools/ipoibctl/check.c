// SPDX-License-Identifier: GPL-2.0
/* The check command: running the checks, and printing what they find. */
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

static void print_finding(const struct record *finding)
{
	static const int parts[] = { IPOIB_A_IFNAME, OWN_A_PROBLEM, OWN_A_ADVICE };
	static const char *const endings[] = { ": ", "\n    ", "\n" };
	char value[VALUE_SIZE];

	for (size_t i = 0; i < MNL_ARRAY_SIZE(parts); i++)
		if (*record_text(finding, parts[i], value))
			printf("%s%s", printable(value), endings[i]);
}

static void print_findings(const struct records *findings)
{
	for (size_t i = 0; i < findings->count; i++)
		print_finding(&findings->items[i]);
	if (!findings->count)
		puts("No problems found.");
}

static void check_driver(struct records *findings, struct driver *driver, const char *interface)
{
	struct records interfaces = query(driver, IPOIB_CMD_GET_STATUS, interface);
	char version[VALUE_SIZE] = "";

	neighbours_load();
	check_carriers(findings, &interfaces);
	for (size_t i = 0; i < interfaces.count; i++)
		check_peers(findings, driver, &interfaces.items[i]);
	check_drops(findings, &interfaces);
	check_neighbour_tables(findings, &interfaces);
	if (interfaces.count)
		record_text(interfaces.items, IPOIB_A_DRIVER_VERSION, version);
	check_next_boot(findings, version);
}

static void check_without_driver(struct records *findings)
{
	const struct finding finding = {
		.check = "driver",
		.advice = "Install it, then reboot or run: modprobe -r ib_ipoib; modprobe ib_ipoib",
	};

	report(findings, finding, "%s", driver_absence());
	check_next_boot(findings, "");
}

int run_check(const struct options *options)
{
	struct driver driver = driver_find();
	struct records findings = {};

	if (driver.family)
		check_driver(&findings, &driver, options->interface);
	else
		check_without_driver(&findings);

	if (options->json)
		print_json(&findings, finding_fields);
	else
		print_findings(&findings);
	if (!driver.family)
		return EXIT_NO_DRIVER;
	return findings.count ? EXIT_PROBLEMS : EXIT_SUCCESS;
}
