// SPDX-License-Identifier: GPL-2.0
/* The commands that choose peers: peers and reset. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ipoibctl.h"

/* Reading the neighbours waits for RTNL, which a sick host may never release. */
static bool needs_neighbours(const struct options *options)
{
	return options->by_ip || options->addresses.count;
}

struct records choose_peers(struct driver *driver, const struct options *options)
{
	struct records peers = query(driver, IPOIB_CMD_GET_PEERS, options->interface), chosen = {};

	if (peers.count && needs_neighbours(options))
		neighbours_load();

	for (size_t i = 0; i < peers.count; i++) {
		struct record *peer = &peers.items[i];

		add_ips(peer);
		if (!state_matches(options->states, peer) ||
		    !selector_matches(&options->addresses, peer))
			continue;
		if (options->resolve)
			add_hostname(peer);
		records_add(&chosen, *peer);
	}
	return chosen;
}

/* By interface, then IPv4 before IPv6 before none, then by address. */
static int compare_peers(const void *a, const void *b)
{
	const struct nlattr *left = record_find(a, OWN_A_IP, NULL);
	const struct nlattr *right = record_find(b, OWN_A_IP, NULL);
	int order = record_number(a, IPOIB_A_IFINDEX) - record_number(b, IPOIB_A_IFINDEX);

	if (order || !left || !right)
		return order ?: !left - !right;
	return left->nla_len - right->nla_len ?:
	       memcmp(mnl_attr_get_payload(left), mnl_attr_get_payload(right),
		      mnl_attr_get_payload_len(left));
}

static void print_connections(const struct records *peers, const struct options *options)
{
	static const int of_peer[] = { IPOIB_A_IFNAME, IPOIB_A_ADDRESS, OWN_A_IP, OWN_A_HOSTNAME };
	struct field shown[MAX_FIELDS] = {};
	struct records rows = {};

	for (size_t i = 0; i < peers->count; i++) {
		const struct record *peer = &peers->items[i];
		struct record connection = {};

		while (record_next_nest(peer, IPOIB_A_CONNECTION, &connection)) {
			struct record row = record_copy(connection);

			for (size_t j = 0; j < MNL_ARRAY_SIZE(of_peer); j++) {
				const struct nlattr *attr = record_find(peer, of_peer[j], NULL);

				if (attr)
					record_add(&row, of_peer[j], mnl_attr_get_payload(attr),
						   mnl_attr_get_payload_len(attr));
			}
			records_add(&rows, row);
		}
	}
	choose_fields(shown, connection_row_fields, needs_neighbours(options), options->resolve);
	print_table(&rows, shown);
	records_free(&rows);
}

static void print_peers(struct records *peers, const struct options *options)
{
	struct field shown[MAX_FIELDS] = {};

	choose_fields(shown, peer_fields, needs_neighbours(options), options->resolve);
	if (needs_neighbours(options))
		records_sort(peers, compare_peers);
	if (options->json)
		print_json(peers, shown);
	else if (options->connections)
		print_connections(peers, options);
	else
		print_table(peers, shown);
}

int run_peers(const struct options *options)
{
	struct driver driver = driver_open();
	struct records peers = choose_peers(&driver, options);

	print_peers(&peers, options);
	return EXIT_SUCCESS;
}

/* False if the peer, or its interface, has gone since the dump. */
static bool reset_peer(struct driver *driver, const struct record *peer)
{
	int error = driver_reset(driver, peer);

	if (error == -EPERM)
		errx(EXIT_FAILURE, "reset needs CAP_NET_ADMIN over this network namespace");
	if (error && error != -ENOENT && error != -ENODEV)
		errx(EXIT_FAILURE, "cannot reset the peer: %s", strerror(-error));
	return !error;
}

int run_reset(const struct options *options)
{
	struct driver driver = driver_open();
	struct records peers = choose_peers(&driver, options), done = {};

	for (size_t i = 0; i < peers.count; i++)
		if (reset_peer(&driver, &peers.items[i]))
			records_add(&done, peers.items[i]);
	if (!done.count)
		errx(EXIT_NO_PEER, "%s: no such peer; see 'ipoibctl peers --ip'", options->peer);

	print_peers(&done, options);
	return EXIT_SUCCESS;
}
