// SPDX-License-Identifier: GPL-2.0
/* Checking an interface's peers and groups. However many share a trouble, it is one finding. */
#include "check.h"

/* A peer that has been idle for longer, or an error that is older, is history. */
#define RECENT_MS 60000

struct trouble {
	const char *check;
	bool (*afflicts)(const struct record *record);
	enum format name;		/* for one without an IP address */
	const char *problem;
	const char *advice;
};

static bool has_recent_error(const struct record *peer)
{
	return record_find(peer, IPOIB_A_LAST_ERROR, NULL) &&
	       record_number(peer, IPOIB_A_ERROR_AGE_MS) < RECENT_MS;
}

/* A peer that offers no connections is on UD by its own choice, and in neither state. */
static bool is_stuck_on_ud(const struct record *peer)
{
	return record_number(peer, IPOIB_A_IDLE_MS) < RECENT_MS &&
	       (record_says(peer, IPOIB_A_STATE, "backing-off") ||
		(record_says(peer, IPOIB_A_STATE, "connecting") && has_recent_error(peer)));
}

static bool lacks_path(const struct record *peer)
{
	return record_says(peer, IPOIB_A_STATE, "no-path") && has_recent_error(peer);
}

/* It is common to send to a group that nobody has made. */
static bool cannot_join(const struct record *group)
{
	return record_says(group, IPOIB_A_STATE, "failed") &&
	       record_says(group, IPOIB_A_ROLE, "full");
}

static const struct trouble stuck_on_ud = {
	"peers-on-ud", is_stuck_on_ud, FORMAT_ADDRESS_GUID,
	"peers stuck on UD because their connections fail",
	"List them with 'ipoibctl peers --ip --state backing-off,connecting', and run 'ipoibctl check' on them. 'ipoibctl reset PEER' tries again at once.",
};

static const struct trouble without_path = {
	"no-path", lacks_path, FORMAT_ADDRESS_GUID, "peers without a path",
	"List them with 'ipoibctl peers --ip --state no-path'. See that they are up and in this partition, and that no static neighbour entry is out of date.",
};

static const struct trouble not_joined = {
	"multicast", cannot_join, FORMAT_ADDRESS_GID, "multicast groups that cannot be joined",
	"List them with 'ipoibctl groups', and read the subnet manager's log: it may have run out of multicast LIDs.",
};

static void look_for(struct records *findings, const struct record *interface,
		     const struct records *records, const struct trouble *trouble)
{
	const struct field address = { .attribute = IPOIB_A_ADDRESS, .format = trouble->name };
	const struct field ip = { .attribute = OWN_A_IP, .format = FORMAT_IPS };
	char name[VALUE_SIZE] = "", error[VALUE_SIZE];
	struct record *example = NULL;
	size_t count = 0;

	for (size_t i = 0; i < records->count; i++)
		if (trouble->afflicts(&records->items[i]) && !count++)
			example = &records->items[i];
	if (!example)
		return;

	if (trouble->name == FORMAT_ADDRESS_GUID)
		add_ips(example);
	if (!record_format(example, &ip, name))
		record_format(example, &address, name);
	report(findings, (struct finding) { trouble->check, interface, trouble->advice },
	       "%s: %zu, such as %s (%s)", trouble->problem, count, name,
	       record_text(example, IPOIB_A_LAST_ERROR, error));
}

void check_peers(struct records *findings, struct driver *driver, const struct record *interface)
{
	const struct finding unavailable = {
		"connected-mode", interface,
		"Read the kernel log. Free memory or QPs if they ran out; the driver tries again.",
	};
	bool connected = record_says(interface, IPOIB_A_MODE, "connected");
	char error[VALUE_SIZE];
	struct records peers, groups;

	if (!record_number(interface, IPOIB_A_CARRIER))
		return;
	peers = query_again(driver, IPOIB_CMD_GET_PEERS, interface);
	groups = query_again(driver, IPOIB_CMD_GET_GROUPS, interface);

	if (connected && *record_text(interface, IPOIB_A_LAST_ERROR, error))
		report(findings, unavailable, "%s", error);
	if (connected)
		look_for(findings, interface, &peers, &stuck_on_ud);
	look_for(findings, interface, &peers, &without_path);
	look_for(findings, interface, &groups, &not_joined);
}
