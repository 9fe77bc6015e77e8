// SPDX-License-Identifier: GPL-2.0
/* The monitor command: a line for each of the driver's events. */
#include <err.h>
#include <errno.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ipoibctl.h"

struct monitor {
	const struct options *options;
	unsigned int ifindex;		/* of the interface or bond that was named, or 0 */
	int family;
	struct mnl_socket *events;
	struct mnl_socket *stack;	/* tells of new links and neighbours */
	bool carriers_due;		/* what was last shown of them may be out of date */
};

static void add_time(struct record *event)
{
	char text[VALUE_SIZE], *end = text;
	struct timespec now;
	struct tm local;

	clock_gettime(CLOCK_REALTIME, &now);
	localtime_r(&now.tv_sec, &local);
	end += strftime(end, sizeof(text), "%FT%T", &local);
	end += sprintf(end, ".%03ld", now.tv_nsec / 1000000);
	strftime(end, text + sizeof(text) - end, "%z", &local);
	record_add_text(event, OWN_A_TIME, text);
}

static void show_event(const struct monitor *monitor, const char *kind, struct record *event)
{
	add_time(event);
	record_add_text(event, OWN_A_KIND, kind);
	if (monitor->options->resolve)
		add_hostname(event);
	(monitor->options->json ? print_json_line : print_line)(event, event_fields);
	flush_output();
}

/* A carrier concerns every peer, so its events pass any address. */
static bool is_wanted(const struct monitor *monitor, const struct record *event)
{
	unsigned int ifindex = record_number(event, IPOIB_A_IFINDEX);

	if (monitor->ifindex && monitor->ifindex != ifindex &&
	    monitor->ifindex != link_bond(ifindex))
		return false;
	return !record_find(event, IPOIB_A_ADDRESS, NULL) ||
	       selector_matches(&monitor->options->addresses, event);
}

static void show_carrier(const struct monitor *monitor, const struct record *status)
{
	static const int wanted[] = {
		IPOIB_A_IFINDEX, IPOIB_A_IFNAME, IPOIB_A_CARRIER, IPOIB_A_STATE, IPOIB_A_REASON,
	};
	struct record event = {};

	for (size_t i = 0; i < MNL_ARRAY_SIZE(wanted); i++) {
		const struct nlattr *attr = record_find(status, wanted[i], NULL);

		if (attr)
			record_add(&event, wanted[i], mnl_attr_get_payload(attr),
				   mnl_attr_get_payload_len(attr));
	}
	if (is_wanted(monitor, &event))
		show_event(monitor, "carrier", &event);
	free(event.attributes);
}

static void driver_has_gone(void)
{
	errx(EXIT_NO_DRIVER, "the driver has been unloaded");
}

/* Looks for the driver anew, because the news of its unloading may have been lost too. */
static void show_carriers(struct monitor *monitor)
{
	struct driver driver = driver_find();
	struct records interfaces;

	if (driver.family != monitor->family)
		driver_has_gone();
	interfaces = query(&driver, IPOIB_CMD_GET_STATUS, NULL);
	for (size_t i = 0; i < interfaces.count; i++)
		show_carrier(monitor, &interfaces.items[i]);
	records_free(&interfaces);
	mnl_socket_close(driver.socket);
	monitor->carriers_due = false;
}

static void show_loss(struct monitor *monitor)
{
	struct record event = {};

	record_add_text(&event, IPOIB_A_REASON, "events were lost, for want of buffer space");
	show_event(monitor, "lost", &event);
	free(event.attributes);
	monitor->carriers_due = true;
}

static void take_stack_news(const struct nlmsghdr *message, void *context)
{
	links_take(message, context);
	neighbours_take(message, context);
}

static void follow_stack(const struct monitor *monitor)
{
	bool lost = false;
	int error;

	while ((error = netlink_take_next(monitor->stack, take_stack_news, NULL)) != -EAGAIN)
		lost |= error == -ENOBUFS;
	if (lost)
		neighbours_load();
}

/* NULL for what a later driver may add. */
static const char *event_kind(int command)
{
	switch (command) {
	case IPOIB_CMD_CARRIER_NTF:
		return "carrier";
	case IPOIB_CMD_CONNECTION_NTF:
		return "connection";
	case IPOIB_CMD_PEER_ERROR_NTF:
		return "error";
	default:
		return NULL;
	}
}

static void take_event(const struct nlmsghdr *message, void *context)
{
	const struct genlmsghdr *header = mnl_nlmsg_get_payload(message);
	struct record event = record_in(message, GENL_HDRLEN);
	const struct monitor *monitor = context;

	if (message->nlmsg_type == GENL_ID_CTRL && header->cmd == CTRL_CMD_DELFAMILY &&
	    record_says(&event, CTRL_ATTR_FAMILY_NAME, IPOIB_GENL_NAME))
		driver_has_gone();
	if (message->nlmsg_type != monitor->family || !event_kind(header->cmd))
		return;

	/* A new peer's neighbour entry comes just before its first event. */
	follow_stack(monitor);
	event = record_copy(event);
	add_ips(&event);
	if (is_wanted(monitor, &event))
		show_event(monitor, event_kind(header->cmd), &event);
	free(event.attributes);
}

static void start_monitor(struct monitor *monitor)
{
	const char *interface = monitor->options->interface;
	struct driver driver = driver_open();

	if (interface) {
		/* Exits unless the interface is one of the driver's, or a bond of them. */
		query(&driver, IPOIB_CMD_GET_STATUS, interface);
		monitor->ifindex = find_interface(interface);
	}
	monitor->family = driver.family;
	monitor->events = driver.socket;
	monitor->stack = netlink_open(NETLINK_ROUTE);
	netlink_join(monitor->stack, RTNLGRP_LINK);
	netlink_join(monitor->stack, RTNLGRP_NEIGH);
	neighbours_load();
	/* The controller's group has the number of its family. */
	netlink_join(monitor->events, GENL_ID_CTRL);
	netlink_join(monitor->events, driver.monitor_group);
}

static void wait_for_news(const struct monitor *monitor)
{
	struct pollfd sockets[] = {
		{ .fd = mnl_socket_get_fd(monitor->events), .events = POLLIN },
		{ .fd = mnl_socket_get_fd(monitor->stack), .events = POLLIN },
	};

	if (poll(sockets, MNL_ARRAY_SIZE(sockets), -1) < 0)
		err(EXIT_FAILURE, "cannot wait for events");
	follow_stack(monitor);
}

int run_monitor(const struct options *options)
{
	struct monitor monitor = { .options = options };

	tzset();
	start_monitor(&monitor);
	show_carriers(&monitor);
	for (;;) {
		int error = netlink_take_next(monitor.events, take_event, &monitor);

		/* A loss is told ahead of older events. The carriers must come after those. */
		if (error == -ENOBUFS)
			show_loss(&monitor);
		else if (error && monitor.carriers_due)
			show_carriers(&monitor);
		else if (error)
			wait_for_news(&monitor);
	}
}
