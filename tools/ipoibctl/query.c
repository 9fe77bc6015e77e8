// SPDX-License-Identifier: GPL-2.0
/* Asking the driver. A dump is read whole before anything is printed. */
#include <err.h>
#include <errno.h>
#include <linux/genetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ipoibctl.h"

static struct nlmsghdr *new_request(int family, int command, int flags)
{
	struct nlmsghdr *request = netlink_request(family, flags);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	header->cmd = command;
	header->version = IPOIB_GENL_VERSION;
	return request;
}

static void take_family(const struct nlmsghdr *message, void *context)
{
	struct record family = record_in(message, GENL_HDRLEN);
	const struct nlattr *groups = record_find(&family, CTRL_ATTR_MCAST_GROUPS, NULL), *nest;
	struct driver *driver = context;

	driver->family = record_number(&family, CTRL_ATTR_FAMILY_ID);
	if (!groups)
		return;

	mnl_attr_for_each_nested(nest, groups) {
		struct record group = {
			mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest)
		};

		if (record_says(&group, CTRL_ATTR_MCAST_GRP_NAME, IPOIB_GENL_MONITOR))
			driver->monitor_group = record_number(&group, CTRL_ATTR_MCAST_GRP_ID);
	}
}

struct driver driver_find(void)
{
	struct nlmsghdr *request = new_request(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	struct driver driver = { .socket = netlink_open(NETLINK_GENERIC) };
	int error;

	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, IPOIB_GENL_NAME);
	error = netlink_exchange(driver.socket, request, take_family, &driver);
	if (!driver.family && error != -ENOENT)
		errx(EXIT_FAILURE, "cannot look up the driver: %s", strerror(-error ?: EBADMSG));
	return driver;
}

const char *driver_absence(void)
{
	static const char *const why[] = {
		"the driver is not loaded",
		"the driver is not loaded: the ib_ipoib that is running is another one, such as the kernel's own",
	};

	return why[!access("/sys/module/ib_ipoib", F_OK)];
}

struct driver driver_open(void)
{
	struct driver driver = driver_find();

	if (!driver.family)
		errx(EXIT_NO_DRIVER, "%s", driver_absence());
	return driver;
}

unsigned int find_interface(const char *name)
{
	unsigned int index = if_nametoindex(name);

	if (!index && errno == ENODEV)
		errx(EXIT_NO_INTERFACE, "%s: no such interface", name);
	if (!index)
		err(EXIT_FAILURE, "cannot look up %s", name);
	return index;
}

static void keep(const struct nlmsghdr *message, void *records)
{
	records_add(records, record_copy(record_in(message, GENL_HDRLEN)));
}

/* With @ifindex 0, of all interfaces. False if the driver has no such interface. */
static bool dump(struct driver *driver, int command, unsigned int ifindex, const uint8_t *address,
		 struct records *records)
{
	struct nlmsghdr *request = new_request(driver->family, command, NLM_F_DUMP);
	int error;

	if (ifindex)
		mnl_attr_put_u32(request, IPOIB_A_IFINDEX, ifindex);
	if (address)
		mnl_attr_put(request, IPOIB_A_ADDRESS, INFINIBAND_ALEN, address);
	error = netlink_exchange(driver->socket, request, keep, records);
	/* The module is being unloaded, or has been since it was looked up. */
	if (error == -EPROTONOSUPPORT || error == -ENOENT)
		errx(EXIT_NO_DRIVER, "the driver is not loaded");
	if (error && !(error == -ENODEV && ifindex))
		errx(EXIT_FAILURE, "cannot read from the driver: %s", strerror(-error));
	return !error;
}

/* False if none of the driver's interfaces is a slave of @bond. */
static bool dump_slaves(struct driver *driver, int command, unsigned int bond,
			struct records *records)
{
	struct records interfaces = {};
	bool found = false;

	links_load();
	dump(driver, IPOIB_CMD_GET_STATUS, 0, NULL, &interfaces);
	for (size_t i = 0; i < interfaces.count; i++) {
		unsigned int ifindex = record_number(&interfaces.items[i], IPOIB_A_IFINDEX);

		if (link_bond(ifindex) == bond)
			found |= dump(driver, command, ifindex, NULL, records);
	}
	records_free(&interfaces);
	return found;
}

/* The links are read last, because that waits for RTNL, which a sick host may never release. */
struct records query(struct driver *driver, enum ipoib_genl_command command, const char *interface)
{
	unsigned int ifindex = interface ? find_interface(interface) : 0;
	struct records records = {};

	if (!dump(driver, command, ifindex, NULL, &records) &&
	    !dump_slaves(driver, command, ifindex, &records))
		errx(EXIT_NOT_OURS, "%s: not an interface of this IPoIB driver", interface);
	return records;
}

/* Finds nothing if the interface has gone. */
struct records query_again(struct driver *driver, enum ipoib_genl_command command,
			   const struct record *interface)
{
	struct records records = {};

	dump(driver, command, record_number(interface, IPOIB_A_IFINDEX), NULL, &records);
	return records;
}

struct records query_peer(struct driver *driver, const struct record *interface,
			  const uint8_t *address)
{
	struct records records = {};

	dump(driver, IPOIB_CMD_GET_PEERS, record_number(interface, IPOIB_A_IFINDEX), address,
	     &records);
	return records;
}

int driver_reset(struct driver *driver, const struct record *peer)
{
	struct nlmsghdr *request = new_request(driver->family, IPOIB_CMD_RESET_PEER, NLM_F_ACK);
	const void *address = record_bytes(peer, IPOIB_A_ADDRESS, INFINIBAND_ALEN);

	if (!address)
		return -EBADMSG;
	mnl_attr_put_u32(request, IPOIB_A_IFINDEX, record_number(peer, IPOIB_A_IFINDEX));
	mnl_attr_put(request, IPOIB_A_ADDRESS, INFINIBAND_ALEN, address);
	return netlink_exchange(driver->socket, request, NULL, NULL);
}
