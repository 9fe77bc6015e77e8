// SPDX-License-Identifier: GPL-2.0
/* What ip, tc and ethtool would do to the current namespace's ib0, without starting them. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "play.h"

#define POLL_US		10000
#define CARRIER_US	30000000

static void control(unsigned long request, void *argument, const char *what)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (ioctl(fd, request, argument))
		err(2, "%s", what);
	close(fd);
}

static void ethtool(void *command, const char *what)
{
	struct ifreq request = { .ifr_name = "ib0", .ifr_data = command };

	control(SIOCETHTOOL, &request, what);
}

/* sysfs shows the interfaces of the namespace that mounted it, so this makes a mount of its own. */
static int open_in_sysfs(const char *file, int flags)
{
	int context = fsopen("sysfs", 0), root, fd;
	char path[128];

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		err(2, "sysfs");
	root = fsmount(context, 0, 0);
	snprintf(path, sizeof(path), "class/net/ib0/%s", file);
	fd = openat(root, path, flags);
	close(root);
	close(context);
	return fd;
}

int link_open_file(const char *path, int flags)
{
	int fd = *path == '/' ? open(path, flags) : open_in_sysfs(path, flags);

	if (fd < 0)
		err(2, "%s", path);
	return fd;
}

static short get_flags(void)
{
	struct ifreq request = { .ifr_name = "ib0" };

	control(SIOCGIFFLAGS, &request, "ib0's flags");
	return request.ifr_flags;
}

void link_set_up(bool up)
{
	struct ifreq request = { .ifr_name = "ib0" };

	request.ifr_flags = (get_flags() & ~IFF_UP) | (up ? IFF_UP : 0);
	control(SIOCSIFFLAGS, &request, up ? "setting ib0 up" : "setting ib0 down");
}

void link_wait_running(void)
{
	for (long waited = 0; waited < CARRIER_US; waited += POLL_US) {
		struct ethtool_value link = { ETHTOOL_GLINK };

		/* The kernel acts on carrier changes once a second, but at once if it is asked. */
		ethtool(&link, "ib0's carrier");
		if (link.data && get_flags() & IFF_RUNNING)
			return;
		usleep(POLL_US);
	}
	errx(2, "ib0 has no carrier");
}

static struct ethtool_channels get_channels(void)
{
	struct ethtool_channels channels = { ETHTOOL_GCHANNELS };

	ethtool(&channels, "ethtool -l");
	return channels;
}

/* XPS would give all flows of the guest's one CPU the same queue. */
static void clear_xps(long count)
{
	for (long queue = 0; count > 1 && queue < count; queue++) {
		char path[64];
		int fd;

		snprintf(path, sizeof(path), "queues/tx-%ld/xps_cpus", queue);
		fd = link_open_file(path, O_WRONLY);
		if (write(fd, "0", 1) < 0)
			err(2, "%s", path);
		close(fd);
	}
}

void link_set_queues(long count)
{
	struct ethtool_channels channels = get_channels();

	channels.cmd = ETHTOOL_SCHANNELS;
	channels.combined_count = count;
	ethtool(&channels, "ethtool -L");
	clear_xps(count);
}

static void ask_rtnetlink(const struct nlmsghdr *request, const char *what)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} answer;

	if (send(fd, request, request->nlmsg_len, 0) < 0 ||
	    recv(fd, &answer, sizeof(answer), 0) < 0)
		err(2, "%s", what);
	errno = -answer.result.error;
	if (errno)
		err(2, "%s", what);
	close(fd);
}

/* The map has the class of each priority as a digit. Without a map, the qdisc is deleted. */
void link_set_mqprio(const char *map)
{
	struct {
		struct nlmsghdr header;
		struct tcmsg qdisc;
		struct rtattr kind;
		char name[8];
		struct rtattr options;
		struct tc_mqprio_qopt classes;
	} request = {
		.header = { sizeof(request), map ? RTM_NEWQDISC : RTM_DELQDISC,
			    NLM_F_REQUEST | NLM_F_ACK | (map ? NLM_F_CREATE : 0) },
		.qdisc = { .tcm_ifindex = if_nametoindex("ib0"), .tcm_parent = TC_H_ROOT },
		.kind = { RTA_LENGTH(sizeof(request.name)), TCA_KIND },
		.name = "mqprio",
		.options = { RTA_LENGTH(sizeof(request.classes)), TCA_OPTIONS },
		.classes.hw = TC_MQPRIO_HW_OFFLOAD_TCS,
	};

	for (int priority = 0; map && map[priority]; priority++) {
		int class = map[priority] - '0';

		if (priority > TC_QOPT_BITMASK || class < 0 || class > 9)
			errx(2, "%s is not a digit for each of up to 16 priorities", map);
		request.classes.prio_tc_map[priority] = class;
		if (class >= request.classes.num_tc)
			request.classes.num_tc = class + 1;
	}
	ask_rtnetlink(&request.header, map ? "adding mqprio" : "deleting mqprio");
	clear_xps(get_channels().combined_count);
}

void link_add_route(const char *destination, const char *gateway)
{
	struct sockaddr_in to = parse_address(destination), via = parse_address(gateway);
	struct rtentry route = { .rt_flags = RTF_UP | RTF_HOST | RTF_GATEWAY };

	memcpy(&route.rt_dst, &to, sizeof(to));
	memcpy(&route.rt_gateway, &via, sizeof(via));
	control(SIOCADDRT, &route, "adding a route");
}

/* Counters that are still 0 are left out. */
void link_print_stats(const char *label)
{
	struct ethtool_drvinfo info = { ETHTOOL_GDRVINFO };
	struct ethtool_gstrings *names;
	struct ethtool_stats *stats;

	ethtool(&info, "ethtool -i");
	names = calloc(1, sizeof(*names) + info.n_stats * ETH_GSTRING_LEN);
	stats = calloc(1, sizeof(*stats) + info.n_stats * sizeof(*stats->data));
	if (!names || !stats)
		err(2, "ethtool -S");
	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, info.n_stats };
	*stats = (struct ethtool_stats){ ETHTOOL_GSTATS, info.n_stats };
	ethtool(names, "the names of ethtool -S");
	ethtool(stats, "ethtool -S");
	for (unsigned int i = 0; i < stats->n_stats; i++)
		if (stats->data[i])
			printf("%s %.*s %llu\n", label, ETH_GSTRING_LEN,
			       names->data + i * ETH_GSTRING_LEN,
			       (unsigned long long)stats->data[i]);
	free(names);
	free(stats);
}
