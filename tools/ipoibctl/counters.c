// SPDX-License-Identifier: GPL-2.0
/* An interface's counters, as `ethtool -S` shows them. */
#include <err.h>
#include <errno.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ipoibctl.h"

/* The kernel writes as many as there are by then, so asking for their number first is no use. */
#define MAX_COUNTERS 262144

/* False if the interface has gone. */
static bool ask_ethtool(const struct record *interface, void *request)
{
	struct ifreq ifreq = { .ifr_data = request };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	char name[VALUE_SIZE] = "";
	bool answered;

	memcpy(ifreq.ifr_name, record_text(interface, IPOIB_A_IFNAME, name), IFNAMSIZ - 1);
	answered = fd >= 0 && !ioctl(fd, SIOCETHTOOL, &ifreq);
	if (!answered && errno != ENODEV)
		err(EXIT_FAILURE, "cannot read the counters of %s", printable(name));
	close(fd);
	return answered;
}

struct counters counters_read(const struct record *interface)
{
	static struct ethtool_gstrings *names;
	static struct ethtool_stats *values;
	struct counters counters;
	bool there;

	names = names ?: allocated(calloc(MAX_COUNTERS, ETH_GSTRING_LEN));
	values = values ?: allocated(calloc(MAX_COUNTERS, sizeof(values->data[0])));
	/* The two lengths differ if the number of queues changes between the requests. */
	do {
		*names = (struct ethtool_gstrings) { ETHTOOL_GSTRINGS, ETH_SS_STATS };
		*values = (struct ethtool_stats) { ETHTOOL_GSTATS };
		there = ask_ethtool(interface, names) && ask_ethtool(interface, values);
	} while (there && names->len != values->n_stats);

	counters.count = there ? names->len : 0;
	counters.items = allocated(calloc(counters.count + 1, sizeof(*counters.items)));
	for (size_t i = 0; i < counters.count; i++) {
		memcpy(counters.items[i].name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
		counters.items[i].value = values->data[i];
	}
	return counters;
}

const struct counter *counters_find(const struct counters *counters, const char *name)
{
	for (size_t i = 0; i < counters->count; i++)
		if (!strcmp(counters->items[i].name, name))
			return &counters->items[i];
	return NULL;
}
