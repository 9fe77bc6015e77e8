// SPDX-License-Identifier: GPL-2.0
/* The check command: running the checks, and printing what they find. */
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

#define WATCH_US 1000000
/* These judge what happens in a second. The others need only one reading. */
#define WATCHING_CHECKS (BIT(CHECK_RING_EMPTY) | BIT(CHECK_DROPS) | BIT(CHECK_UNREACHABLE) | \
			 BIT(CHECK_SLOW_PEER) | BIT(CHECK_LIMITED_MEMBERS) | BIT(CHECK_MODE))

static bool is_worth_watching(const struct inspection *inspection)
{
	const struct records *interfaces = &inspection->survey.interfaces;
	bool carrier = false;

	for (size_t i = 0; i < interfaces->count; i++)
		carrier |= record_number(&interfaces->items[i], IPOIB_A_CARRIER);
	return carrier && inspection->wanted & WATCHING_CHECKS;
}

static void watch(struct inspection *inspection, const char *interface)
{
	struct records unanswered = neighbours_unanswered(NULL);
	struct survey before = inspection->survey;

	sleep_until(now_us() + WATCH_US);
	inspection->survey = survey_begin(&inspection->driver, interface, true);
	survey_compare(&inspection->survey, &before);
	inspection->unanswered = neighbours_unanswered(&unanswered);
	records_free(&unanswered);
}

static void check_driver(struct inspection *inspection, const char *interface)
{
	const struct records *interfaces = &inspection->survey.interfaces;
	char version[VALUE_SIZE] = "";

	inspection->survey = survey_begin(&inspection->driver, interface, true);
	neighbours_load();
	if (is_worth_watching(inspection))
		watch(inspection, interface);

	check_carriers(inspection);
	for (size_t i = 0; i < interfaces->count; i++) {
		if (!record_number(&interfaces->items[i], IPOIB_A_CARRIER))
			continue;
		check_mode(inspection, i);
		check_drops(inspection, i);
		check_peers(inspection, i);
	}
	check_neighbour_tables(inspection);
	if (interfaces->count)
		record_text(interfaces->items, IPOIB_A_DRIVER_VERSION, version);
	check_next_boot(inspection, version);
}

struct inspection inspect(const char *interface, unsigned int wanted)
{
	const struct finding absent = {
		CHECK_DRIVER, FAILURE, NULL,
		"Install it, then reboot or run: modprobe -r ib_ipoib; modprobe ib_ipoib",
	};
	struct inspection inspection = { .wanted = wanted, .driver = driver_find() };

	if (inspection.driver.family) {
		check_driver(&inspection, interface);
	} else {
		report(&inspection, absent, "%s", driver_absence());
		check_next_boot(&inspection, "");
	}
	return inspection;
}

static void print_findings(const struct records *findings, const char *severity)
{
	static const int parts[] = {
		OWN_A_RESULT, OWN_A_KIND, IPOIB_A_IFNAME, OWN_A_PROBLEM, OWN_A_ADVICE,
	};
	static const char *const endings[] = { " ", ": ", ": ", "\n    ", "\n" };
	char value[VALUE_SIZE];

	for (size_t i = 0; i < findings->count; i++) {
		if (!record_says(&findings->items[i], OWN_A_RESULT, severity))
			continue;
		for (size_t j = 0; j < MNL_ARRAY_SIZE(parts); j++)
			if (*record_text(&findings->items[i], parts[j], value))
				printf("%s%s", printable(value), endings[j]);
	}
}

unsigned int parse_checks(const char *list)
{
	return parse_words(list, check_names, "check");
}

int run_check(const struct options *options)
{
	struct inspection inspection = inspect(options->interface,
					       (options->only ?: ~0U) & ~options->skip);

	if (options->json) {
		print_json(&inspection.findings, finding_fields);
	} else if (inspection.findings.count) {
		/* A script may keep only the first line. */
		print_findings(&inspection.findings, "failure");
		print_findings(&inspection.findings, "warning");
	} else {
		puts("No problems found.");
	}
	if (!inspection.failed)
		return EXIT_SUCCESS;
	return inspection.driver.family ? EXIT_PROBLEMS : EXIT_NO_DRIVER;
}
