// SPDX-License-Identifier: GPL-2.0
/*
 * Checking that the stack's neighbour tables are large enough. Above gc_thresh2 it throws out
 * entries that are five seconds old, and at gc_thresh3 it makes no new ones.
 */
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/param.h>

#include "check.h"

#define FULL_PERCENT	90
#define USUAL_THRESH2	512UL

struct table {
	const char *name;		/* as in the sysctls */
	unsigned long entries;		/* of all namespaces */
	unsigned long permanent;	/* these count against no limit */
	unsigned long thresh2, thresh3;
	bool used_by_ipoib;
};

static struct table *table_of(struct table *tables, int family)
{
	return family == AF_INET ? &tables[0] : family == AF_INET6 ? &tables[1] : NULL;
}

/* Each table also sends a message for each interface, which has no totals. */
static void take_table(const struct nlmsghdr *message, void *tables)
{
	const struct ndtmsg *header = mnl_nlmsg_get_payload(message);
	struct record record = record_in(message, sizeof(*header));
	const struct ndt_config *config = record_bytes(&record, NDTA_CONFIG, sizeof(*config));
	struct table *table = table_of(tables, header->ndtm_family);

	if (!table || !config)
		return;
	table->entries = config->ndtc_entries;
	table->thresh2 = record_number(&record, NDTA_THRESH2);
	table->thresh3 = record_number(&record, NDTA_THRESH3);
}

static void take_entry(const struct nlmsghdr *message, void *tables)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	struct record record = record_in(message, sizeof(*header));
	const struct in6_addr *ipv6 = record_bytes(&record, NDA_DST, sizeof(*ipv6));
	struct table *table = table_of(tables, header->ndm_family);

	if (table && (header->ndm_state & NUD_PERMANENT || header->ndm_flags & NTF_EXT_LEARNED))
		table->permanent++;
	else if (table && !(header->ndm_state & NUD_NOARP) &&
		 link_is_infiniband(header->ndm_ifindex) && !(ipv6 && IN6_IS_ADDR_LINKLOCAL(ipv6)))
		table->used_by_ipoib = true;
}

/* Below its last limit, a table only forgets neighbours early, and ARP finds them again. */
static bool is_full(const struct table *table)
{
	return table->used_by_ipoib && table->entries >= table->permanent + table->thresh3;
}

/* A table that is too small hides the demand, which the driver's peers still show. */
static void judge_table(struct inspection *inspection, const struct table *table,
			unsigned long peers)
{
	unsigned long wanted = MAX(table->entries, table->used_by_ipoib ? peers : 0);
	unsigned long needed = wanted - MIN(wanted, table->permanent);
	unsigned long size = USUAL_THRESH2;
	char advice[VALUE_SIZE];
	struct finding finding = {
		CHECK_NEIGHBOUR_TABLE, is_full(table) ? FAILURE : WARNING, NULL, advice
	};

	if (!needed || needed * 100 < MIN(table->thresh2, table->thresh3) * FULL_PERCENT)
		return;

	while (size < 2 * needed)
		size *= 2;
	snprintf(advice, sizeof(advice),
		 "On the host, and in /etc/sysctl.d, set net.%s.neigh.default.gc_thresh2=%lu and net.%s.neigh.default.gc_thresh3=%lu or more.",
		 table->name, MAX(size, table->thresh2), table->name,
		 MAX(2 * size, table->thresh3));
	report(inspection, finding,
	       "the %s neighbour table is too small for %lu neighbours: gc_thresh2 is %lu, gc_thresh3 is %lu",
	       table->name, needed, table->thresh2, table->thresh3);
}

/* The slaves of a bond have the same neighbours, so only those of the busiest slave count. */
static unsigned long count_peers(const struct records *interfaces)
{
	unsigned long plain = 0, bonded = 0;

	for (size_t i = 0; i < interfaces->count; i++) {
		unsigned long peers = record_number(&interfaces->items[i], IPOIB_A_PEERS);

		if (link_bond(record_number(&interfaces->items[i], IPOIB_A_IFINDEX)))
			bonded = MAX(bonded, peers);
		else
			plain += peers;
	}
	return plain + bonded;
}

void check_neighbour_tables(struct inspection *inspection)
{
	struct table tables[] = { { .name = "ipv4" }, { .name = "ipv6" } };

	netlink_dump_route(RTM_GETNEIGHTBL, sizeof(struct ndtmsg), take_table, tables);
	netlink_dump_route(RTM_GETNEIGH, sizeof(struct ndmsg), take_entry, tables);
	for (size_t i = 0; i < MNL_ARRAY_SIZE(tables); i++)
		judge_table(inspection, &tables[i], count_peers(&inspection->survey.interfaces));
}
