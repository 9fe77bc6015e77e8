// SPDX-License-Identifier: GPL-2.0
/* Finding the route to the peer that ping is to test, and its link address. */
#include <err.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "ping.h"

static void take_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	struct record route = record_in(message, sizeof(*header));
	const void *source = record_bytes(&route, RTA_PREFSRC, sizeof(struct in_addr));
	struct target *target = context;

	if (header->rtm_type == RTN_UNICAST && !record_find(&route, RTA_GATEWAY, NULL) &&
	    !record_find(&route, RTA_VIA, NULL))
		target->ifindex = record_number(&route, RTA_OIF);
	if (source)
		memcpy(&target->source, source, sizeof(target->source));
}

/* @named has an IP address. False unless an InfiniBand link leads to that without a router. */
static bool try_route(struct target *target, const struct record *named, unsigned int only)
{
	const struct nlattr *ip = record_find(named, OWN_A_IP, NULL);
	struct nlmsghdr *request = netlink_request(RTM_GETROUTE, NLM_F_ACK);
	struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
	unsigned int ifindex = only ?: record_number(named, IPOIB_A_IFINDEX);
	struct mnl_socket *socket;
	bool v4;

	if (!ip)
		return false;

	*target = (struct target) { .ip_size = mnl_attr_get_payload_len(ip) };
	v4 = target->ip_size == sizeof(struct in_addr);
	target->ip.any.sa_family = v4 ? AF_INET : AF_INET6;
	target->ip_bytes = memcpy(v4 ? (void *)&target->ip.v4.sin_addr : &target->ip.v6.sin6_addr,
				  mnl_attr_get_payload(ip), target->ip_size);
	header->rtm_family = target->ip.any.sa_family;
	header->rtm_dst_len = 8 * target->ip_size;
	mnl_attr_put(request, RTA_DST, target->ip_size, target->ip_bytes);
	if (ifindex)
		mnl_attr_put_u32(request, RTA_OIF, link_bond(ifindex) ?: ifindex);
	socket = netlink_open(NETLINK_ROUTE);
	netlink_exchange(socket, request, take_route, target);
	mnl_socket_close(socket);
	return link_is_infiniband(target->ifindex) &&
	       if_indextoname(target->ifindex, target->ifname);
}

static bool try_routes(struct target *target, struct records named, unsigned int only)
{
	bool found = false;

	for (size_t i = 0; !found && i < named.count; i++)
		found = try_route(target, &named.items[i], only);
	records_free(&named);
	return found;
}

void target_find(struct target *target, struct driver *driver, const struct options *options)
{
	unsigned int only = options->interface ? find_interface(options->interface) : 0;
	/* This exits unless a named interface is one of the driver's, or a bond of them. */
	struct records interfaces = query(driver, IPOIB_CMD_GET_STATUS, options->interface);

	links_load();
	if (!try_routes(target, selector_ips(&options->addresses), only) &&
	    !try_routes(target, choose_peers(driver, options), only))
		errx(EXIT_NO_PEER, "%s: not a neighbour on an IPoIB interface; see 'ip route get'",
		     options->peer);

	if (target->ip.any.sa_family == AF_INET)
		target->ip.v4.sin_port = htons(options->port);
	else
		target->ip.v6.sin6_port = htons(options->port);
	records_free(&interfaces);
}

struct resolution {
	struct target *target;
	bool found;
};

static void take_neighbour(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	struct record neighbour = record_in(message, sizeof(*header));
	struct resolution *resolution = context;
	struct target *target = resolution->target;
	const void *address = record_bytes(&neighbour, NDA_LLADDR, INFINIBAND_ALEN);
	const void *ip = record_bytes(&neighbour, NDA_DST, target->ip_size);

	if (!address || !ip || (unsigned int)header->ndm_ifindex != target->ifindex ||
	    memcmp(ip, target->ip_bytes, target->ip_size))
		return;
	memcpy(target->address, address, INFINIBAND_ALEN);
	resolution->found = true;
}

bool target_resolve(struct target *target)
{
	struct resolution resolution = { target, false };

	netlink_dump_route(RTM_GETNEIGH, sizeof(struct ndmsg), take_neighbour, &resolution);
	return resolution.found;
}
