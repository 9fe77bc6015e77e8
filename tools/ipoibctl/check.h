/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the check command share. Each adds what it finds wrong to a list. */
#ifndef IPOIBCTL_CHECK_H
#define IPOIBCTL_CHECK_H

#include "ipoibctl.h"

/* Scripts rely on their names, which are in check_names[] and in ipoibctl.8. */
enum check {
	CHECK_DRIVER,
	CHECK_CARRIER,
	CHECK_CONNECTED_MODE,
	CHECK_RING_EMPTY,
	CHECK_DROPS,
	CHECK_NEIGHBOUR_TABLE,
	CHECK_UNREACHABLE,
	CHECK_NO_PATH,
	CHECK_PEERS_ON_UD,
	CHECK_SLOW_PEER,
	CHECK_LIMITED_MEMBERS,
	CHECK_MODE,
	CHECK_MULTICAST,
	CHECK_NEXT_BOOT,
	CHECKS
};

enum severity {
	WARNING,
	FAILURE,	/* something is wrong with this host now */
};

struct finding {
	enum check check;
	enum severity severity;
	const struct record *interface;	/* NULL if it concerns the host */
	const char *advice;
	const char *peer;		/* the one that the problem names, or NULL */
};

/* One run of the checks: what they look at, and what they have found. */
struct inspection {
	unsigned int wanted;		/* a bit for each check */
	struct driver driver;
	struct survey survey;
	struct records unanswered;	/* the stack's neighbours that stayed without an answer */
	struct records findings;
	bool failed;
};

extern const char *const check_names[CHECKS + 1];

struct inspection inspect(const char *interface, unsigned int wanted);
void report(struct inspection *inspection, struct finding finding, const char *problem, ...)
	__attribute__((format(printf, 3, 4)));
/* Its first IP address, or else its GUID. */
const char *peer_name(const struct record *peer, char name[VALUE_SIZE]);

/* Call neighbours_load() before any of these. @index is that of an interface in the survey. */
void check_carriers(struct inspection *inspection);
void check_peers(struct inspection *inspection, size_t index);
void check_mode(struct inspection *inspection, size_t index);
void check_drops(struct inspection *inspection, size_t index);
void check_neighbour_tables(struct inspection *inspection);
/* @running is the loaded driver's version, or "" if that is unknown. */
void check_next_boot(struct inspection *inspection, const char *running);

#endif
