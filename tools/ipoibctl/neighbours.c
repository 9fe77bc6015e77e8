// SPDX-License-Identifier: GPL-2.0
/*
 * Peers' IP addresses and names. The driver knows only link addresses, so they come from the
 * stack's neighbour tables, which are kept here in two search trees.
 */
#include <linux/rtnetlink.h>
#include <netdb.h>
#include <netinet/in.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ipoibctl.h"

/* In the order in which people would rather see them. */
enum ip_kind {
	KIND_IPV4,
	KIND_IPV6,
	KIND_LINK_LOCAL,
};

/* Both keys are compared as bytes, and so have no padding. */
struct neighbour {
	struct neighbour_key {
		uint32_t ifindex;
		uint32_t kind;
		struct in6_addr ip;
	} key;
	struct station *station;
};

/* A link address, and the neighbours that have it. */
struct station {
	struct station_key {
		uint32_t ifindex;
		uint8_t address[INFINIBAND_ALEN];
	} key;
	struct neighbour **neighbours;
	size_t count;
};

static void *neighbours, *stations;

static int compare_neighbours(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct neighbour_key));
}

static int compare_stations(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct station_key));
}

/* The first byte holds flags, which change with a peer's mode. */
static struct station station_at(unsigned int ifindex, const uint8_t *address)
{
	struct station station = { .key.ifindex = ifindex };

	memcpy(station.key.address + 1, address + 1, INFINIBAND_ALEN - 1);
	return station;
}

/* The tree's item that equals @item. If there is none, a copy of @item is added. */
static void *intern(void **tree, const void *item, size_t size,
		    int (*compare)(const void *, const void *))
{
	void **node = allocated(tsearch(item, tree, compare));

	if (*node == item)
		*node = memcpy(allocated(malloc(size)), item, size);
	return *node;
}

static void move_neighbour(struct neighbour *neighbour, struct station *to)
{
	struct station *from = neighbour->station;

	if (from == to)
		return;
	for (size_t i = 0; from && i < from->count; i++)
		if (from->neighbours[i] == neighbour)
			from->neighbours[i] = from->neighbours[--from->count];

	to->neighbours = grow(to->neighbours, to->count, sizeof(*to->neighbours));
	to->neighbours[to->count++] = neighbour;
	neighbour->station = to;
}

static size_t ip_size(enum ip_kind kind)
{
	return kind == KIND_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/* Deletions are passed over: a connection often closes after its neighbour has expired. */
void neighbours_take(const struct nlmsghdr *message, void *unused __attribute__((unused)))
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	struct neighbour neighbour = {};
	const void *address, *ip;
	struct station station;
	struct record record;

	if (message->nlmsg_type != RTM_NEWNEIGH)
		return;
	record = record_in(message, sizeof(*header));
	neighbour.key.ifindex = header->ndm_ifindex;
	neighbour.key.kind = header->ndm_family == AF_INET ? KIND_IPV4 : KIND_IPV6;
	address = record_bytes(&record, NDA_LLADDR, INFINIBAND_ALEN);
	ip = record_bytes(&record, NDA_DST, ip_size(neighbour.key.kind));
	if (!address || !ip)
		return;

	memcpy(&neighbour.key.ip, ip, ip_size(neighbour.key.kind));
	if (neighbour.key.kind == KIND_IPV6 && IN6_IS_ADDR_LINKLOCAL(&neighbour.key.ip))
		neighbour.key.kind = KIND_LINK_LOCAL;
	station = station_at(header->ndm_ifindex, address);
	move_neighbour(intern(&neighbours, &neighbour, sizeof(neighbour), compare_neighbours),
		       intern(&stations, &station, sizeof(station), compare_stations));
}

void neighbours_load(void)
{
	links_load();
	netlink_dump_route(RTM_GETNEIGH, sizeof(struct ndmsg), neighbours_take, NULL);
}

/* A neighbour stays FAILED for a minute after its last use, whether or not it is back. */
static void take_unanswered(const struct nlmsghdr *message, void *unanswered)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	struct record entry = record_in(message, sizeof(*header)), record = {};
	const struct nda_cacheinfo *ages = record_bytes(&entry, NDA_CACHEINFO, sizeof(*ages));
	const struct nlattr *ip = record_find(&entry, NDA_DST, NULL);

	if (!(header->ndm_state & (NUD_INCOMPLETE | NUD_FAILED)) || !ip || !ages ||
	    !link_is_infiniband(header->ndm_ifindex) ||
	    ages->ndm_used >= RECENT_MS / 1000 * sysconf(_SC_CLK_TCK))
		return;

	record_add_number(&record, IPOIB_A_IFINDEX, header->ndm_ifindex);
	record_add(&record, OWN_A_IP, mnl_attr_get_payload(ip), mnl_attr_get_payload_len(ip));
	records_add(unanswered, record);
}

static int compare_bytes(const void *a, const void *b)
{
	const struct record *left = a, *right = b;

	return (int)(left->size - right->size) ?:
	       memcmp(left->attributes, right->attributes, left->size);
}

struct records neighbours_unanswered(const struct records *before)
{
	struct records now = {}, both = {};

	netlink_dump_route(RTM_GETNEIGH, sizeof(struct ndmsg), take_unanswered, &now);
	records_sort(&now, compare_bytes);
	if (!before)
		return now;

	for (size_t i = 0; before->count && i < now.count; i++)
		if (bsearch(&now.items[i], before->items, before->count, sizeof(*now.items),
			    compare_bytes))
			records_add(&both, record_copy(now.items[i]));
	records_free(&now);
	return both;
}

static int compare_neighbour_pointers(const void *a, const void *b)
{
	return compare_neighbours(*(void *const *)a, *(void *const *)b);
}

/* A slave's neighbours are on its bond. */
void add_ips(struct record *peer)
{
	const uint8_t *address = record_bytes(peer, IPOIB_A_ADDRESS, INFINIBAND_ALEN);
	unsigned int ifindex = record_number(peer, IPOIB_A_IFINDEX);
	struct station key, **found;

	if (!address)
		return;
	key = station_at(link_bond(ifindex) ?: ifindex, address);
	found = tfind(&key, &stations, compare_stations);
	if (!found)
		return;

	qsort((*found)->neighbours, (*found)->count, sizeof(*key.neighbours),
	      compare_neighbour_pointers);
	for (size_t i = 0; i < (*found)->count; i++) {
		const struct neighbour_key *ip = &(*found)->neighbours[i]->key;

		record_add(peer, OWN_A_IP, &ip->ip, ip_size(ip->kind));
	}
}

/* Of the first address alone, because each name that is missing can cost a DNS timeout. */
void add_hostname(struct record *peer)
{
	const void *ipv4 = record_bytes(peer, OWN_A_IP, sizeof(struct in_addr));
	const void *ipv6 = record_bytes(peer, OWN_A_IP, sizeof(struct in6_addr));
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} ip = { .v6.sin6_family = ipv4 ? AF_INET : AF_INET6 };
	char name[NI_MAXHOST];

	if (ipv4)
		memcpy(&ip.v4.sin_addr, ipv4, sizeof(ip.v4.sin_addr));
	else if (ipv6)
		memcpy(&ip.v6.sin6_addr, ipv6, sizeof(ip.v6.sin6_addr));
	else
		return;
	if (!getnameinfo(&ip.any, sizeof(ip), name, sizeof(name), NULL, 0, NI_NAMEREQD))
		record_add_text(peer, OWN_A_HOSTNAME, name);
}
