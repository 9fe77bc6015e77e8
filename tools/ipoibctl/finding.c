// SPDX-License-Identifier: GPL-2.0
/* Noting something that check has found wrong. */
#include <stdarg.h>
#include <stdio.h>

#include "check.h"

void report(struct records *findings, struct finding finding, const char *problem, ...)
{
	struct record record = {};
	char text[VALUE_SIZE];
	va_list arguments;

	va_start(arguments, problem);
	vsnprintf(text, sizeof(text), problem, arguments);
	va_end(arguments);

	record_add_text(&record, OWN_A_PROBLEM, text);
	record_add_text(&record, OWN_A_KIND, finding.check);
	record_add_text(&record, OWN_A_ADVICE, finding.advice);
	if (finding.interface)
		record_add_text(&record, IPOIB_A_IFNAME,
				record_text(finding.interface, IPOIB_A_IFNAME, text));
	records_add(findings, record);
}
