/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the check command share. Each adds what it finds wrong to a list. */
#ifndef IPOIBCTL_CHECK_H
#define IPOIBCTL_CHECK_H

#include "ipoibctl.h"

struct finding {
	const char *check;		/* scripts rely on these words, which ipoibctl.8 lists */
	const struct record *interface;	/* NULL if it concerns the host */
	const char *advice;
};

void report(struct records *findings, struct finding finding, const char *problem, ...)
	__attribute__((format(printf, 3, 4)));

/* Call neighbours_load() before any of these. */
void check_carriers(struct records *findings, const struct records *interfaces);
void check_peers(struct records *findings, struct driver *driver, const struct record *interface);
void check_drops(struct records *findings, const struct records *interfaces);
void check_neighbour_tables(struct records *findings, const struct records *interfaces);
/* @running is the loaded driver's version, or "" if that is unknown. */
void check_next_boot(struct records *findings, const char *running);

#endif
