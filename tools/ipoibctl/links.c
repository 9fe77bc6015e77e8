// SPDX-License-Identifier: GPL-2.0
/* The stack's InfiniBand links, and which of them are bonded. */
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <search.h>
#include <stdlib.h>

#include "ipoibctl.h"

struct link {
	unsigned int ifindex;
	unsigned int master;
};

static void *links;

static int compare_links(const void *a, const void *b)
{
	const struct link *left = a, *right = b;

	return (left->ifindex > right->ifindex) - (left->ifindex < right->ifindex);
}

static struct link *find_link(unsigned int ifindex)
{
	struct link key = { .ifindex = ifindex };
	struct link **found = tfind(&key, &links, compare_links);

	return found ? *found : NULL;
}

void links_take(const struct nlmsghdr *message, void *unused __attribute__((unused)))
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	struct record record;
	struct link *link;

	if (message->nlmsg_type != RTM_NEWLINK)
		return;
	record = record_in(message, sizeof(*header));
	if (header->ifi_type != ARPHRD_INFINIBAND)
		return;

	link = find_link(header->ifi_index);
	if (!link) {
		link = allocated(malloc(sizeof(*link)));
		link->ifindex = header->ifi_index;
		allocated(tsearch(link, &links, compare_links));
	}
	link->master = record_number(&record, IFLA_MASTER);
}

void links_load(void)
{
	netlink_dump_route(RTM_GETLINK, sizeof(struct ifinfomsg), links_take, NULL);
}

bool link_is_infiniband(unsigned int ifindex)
{
	return find_link(ifindex);
}

/* A bond takes the type of its slaves. A VRF is a master too, but does not. */
unsigned int link_bond(unsigned int ifindex)
{
	const struct link *link = find_link(ifindex);

	return link && link_is_infiniband(link->master) ? link->master : 0;
}
