// SPDX-License-Identifier: GPL-2.0
/* The ping command: each step on the way to a peer by itself, and where that way ends. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "ping.h"

#define POLL_EVERY_US	5000
#define IPV6_AND_UDP	48
#define EARLIER_HINT	"; that was earlier, and 'ipoibctl reset' has the driver try again now"
#define LIMITED_HINT	"; this port is a limited member, and cannot reach another one"

struct ping {
	const struct options *options;
	struct driver driver;
	struct target target;
	struct record interface;	/* of a bond, the slave that carries the packets */
	struct record peer;		/* as last read; empty while the driver has none */
	uint64_t began_us;
	const char *step;
	uint64_t step_us;		/* when the step began */
	struct records results;
	bool failed;
};

static void begin_step(struct ping *ping, const char *step)
{
	ping->step = step;
	ping->step_us = now_us();
}

static uint64_t step_deadline(const struct ping *ping)
{
	return ping->step_us + ping->options->wait_us;
}

/* Returns false once the step's time is up. */
static bool keep_waiting(const struct ping *ping)
{
	uint64_t now = now_us();

	sleep_until(now + POLL_EVERY_US + (now - ping->step_us) / 8);
	return now < step_deadline(ping);
}

enum result { OK, FAILED, SKIPPED };

/* Returns whether the step has passed. */
static __attribute__((format(printf, 3, 4)))
bool end_step(struct ping *ping, enum result result, const char *detail, ...)
{
	static const char *const results[] = { "ok", "failed", "skipped" };
	struct record record = {};
	char text[VALUE_SIZE];
	va_list arguments;

	va_start(arguments, detail);
	vsnprintf(text, sizeof(text), detail, arguments);
	va_end(arguments);

	record_add_text(&record, OWN_A_KIND, ping->step);
	record_add_text(&record, OWN_A_RESULT, results[result]);
	record_add_text(&record, OWN_A_PROBLEM, text);
	record_add_number(&record, OWN_A_TIME, now_us() - ping->step_us);
	records_add(&ping->results, record);
	ping->failed |= result == FAILED;
	if (!ping->options->json) {
		printf("%-9s  %-7s  %8.2f ms  %s\n", ping->step, results[result],
		       record_number(&record, OWN_A_TIME) / 1000.0, printable(text));
		flush_output();
	}
	return result == OK;
}

/* Of a bond's slaves, the one that has used the peer last is the active one. */
static void read_peer(struct ping *ping, const struct records *interfaces)
{
	free(ping->peer.attributes);
	ping->peer = (struct record) {};
	for (size_t i = 0; i < interfaces->count; i++) {
		struct records found = query_peer(&ping->driver, &interfaces->items[i],
						  ping->target.address);

		if (found.count && (!ping->peer.size ||
				    record_number(found.items, IPOIB_A_IDLE_MS) <
				    record_number(&ping->peer, IPOIB_A_IDLE_MS))) {
			free(ping->peer.attributes);
			ping->peer = record_copy(*found.items);
			ping->interface = interfaces->items[i];
		}
		records_free(&found);
	}
}

static void read_peer_again(struct ping *ping)
{
	struct record interface = ping->interface;

	read_peer(ping, &(struct records) { &interface, 1 });
}

/* Whether the peer's last error begins with @what, and has come since @us. */
static bool has_failed_since(const struct ping *ping, const char *what, uint64_t us)
{
	return record_begins(&ping->peer, IPOIB_A_LAST_ERROR, what) &&
	       record_number(&ping->peer, IPOIB_A_ERROR_AGE_MS) * 1000 <= now_us() - us;
}

static bool end_with_error(struct ping *ping)
{
	char error[VALUE_SIZE];

	return end_step(ping, FAILED, "%s%s", record_text(&ping->peer, IPOIB_A_LAST_ERROR, error),
			has_failed_since(ping, "", ping->began_us) ? "" : EARLIER_HINT);
}

static bool test_neighbour(struct ping *ping, const struct records *interfaces)
{
	const struct field field = { .attribute = IPOIB_A_ADDRESS, .format = FORMAT_ADDRESS };
	bool carrier = false, limited = false;
	struct record neighbour = {};
	char value[VALUE_SIZE];

	begin_step(ping, "neighbour");
	for (size_t i = 0; i < interfaces->count; i++) {
		carrier |= record_number(&interfaces->items[i], IPOIB_A_CARRIER);
		limited |= record_says(&interfaces->items[i], IPOIB_A_MEMBERSHIP, "limited");
	}
	if (!carrier)
		return end_step(ping, FAILED, "%s has no carrier: %s", ping->target.ifname,
				record_text(interfaces->items, IPOIB_A_REASON, value));

	probe_send_udp(&ping->target, 1);
	while (!target_resolve(&ping->target))
		if (!keep_waiting(ping))
			return end_step(ping, FAILED, "no answer to ARP or neighbour discovery%s",
					limited ? LIMITED_HINT : "");

	record_add(&neighbour, IPOIB_A_ADDRESS, ping->target.address, INFINIBAND_ALEN);
	record_format(&neighbour, &field, value);
	free(neighbour.attributes);
	return end_step(ping, OK, "%s on %s", value, ping->target.ifname);
}

static bool test_path(struct ping *ping, const struct records *interfaces)
{
	begin_step(ping, "path");
	do {
		read_peer(ping, interfaces);
		if (record_number(&ping->peer, IPOIB_A_PATH_MTU) &&
		    record_number(&ping->peer, IPOIB_A_LID))
			return end_step(ping, OK, "LID %" PRIu64 ", SL %" PRIu64 ", MTU %" PRIu64,
					record_number(&ping->peer, IPOIB_A_LID),
					record_number(&ping->peer, IPOIB_A_SL),
					record_number(&ping->peer, IPOIB_A_PATH_MTU));
		if (has_failed_since(ping, "path query", ping->began_us))
			return end_with_error(ping);
	} while (keep_waiting(ping));
	return end_step(ping, FAILED, ping->peer.size ? "no answer from the SA" :
			"no packet reached the driver: see this host's firewall, and 'ip neigh'");
}

static void test_datagram(struct ping *ping, int question)
{
	const void *own = record_bytes(&ping->interface, IPOIB_A_ADDRESS, INFINIBAND_ALEN);
	const char *what = ping->target.ip.any.sa_family == AF_INET ? "ARP" : "neighbour discovery";

	begin_step(ping, "datagram");
	if (own && probe_ask(&ping->target, question, own, step_deadline(ping)))
		end_step(ping, OK, "the peer answers %s on UD", what);
	else
		end_step(ping, FAILED, "no answer to %s on UD", what);
}

/* Returns whether the data step is to follow, which also reports a connection that was lost. */
static bool test_handshake(struct ping *ping)
{
	char value[VALUE_SIZE];

	do {
		probe_send_udp(&ping->target, 1);
		read_peer_again(ping);
		if (record_says(&ping->peer, IPOIB_A_STATE, "connected"))
			return end_step(ping, OK, "%s, MTU %" PRIu64,
					record_text(&ping->peer, IPOIB_A_TRANSPORT, value),
					record_number(&ping->peer, IPOIB_A_MTU));
		if (!record_says(&ping->peer, IPOIB_A_STATE, "backing-off"))
			continue;
		if (has_failed_since(ping, "connection lost", ping->began_us))
			return end_step(ping, OK, "a connection came up, but did not last");
		if (has_failed_since(ping, "", ping->began_us))
			return end_with_error(ping);
	} while (keep_waiting(ping));

	if (!record_says(&ping->peer, IPOIB_A_STATE, "backing-off"))
		return end_step(ping, FAILED, "no answer to the connection request");
	if (!record_begins(&ping->peer, IPOIB_A_LAST_ERROR, "connection lost"))
		return end_with_error(ping);
	end_step(ping, SKIPPED, "the driver is waiting to try again");
	return true;
}

static bool has_lost_connection(const struct ping *ping)
{
	return has_failed_since(ping, "connection lost", ping->step_us) ||
	       record_says(&ping->peer, IPOIB_A_STATE, "backing-off");
}

/* A large send counts only once it has completed, which on RC takes the peer's ACK. */
static bool send_full_packet(struct ping *ping)
{
	uint64_t size = MIN(record_number(&ping->peer, IPOIB_A_MTU),
			    record_number(&ping->interface, IPOIB_A_MTU)) - IPV6_AND_UDP;
	uint64_t goal = record_number(&ping->peer, IPOIB_A_TX_BYTES) + size;

	if (!has_lost_connection(ping))
		probe_send_udp(&ping->target, size);
	while (!has_lost_connection(ping) && record_number(&ping->peer, IPOIB_A_TX_BYTES) < goal) {
		if (!keep_waiting(ping))
			return end_step(ping, FAILED, "the peer's adapter does not take the data");
		read_peer_again(ping);
	}
	return !has_lost_connection(ping) || end_with_error(ping);
}

static void test_data(struct ping *ping, bool connected)
{
	bool answered;

	begin_step(ping, "data");
	if (connected && !send_full_packet(ping))
		return;

	/* This host's stack also ends a call, if it loses the neighbour meanwhile. */
	answered = probe_call_tcp(&ping->target, step_deadline(ping)) &&
		   target_resolve(&ping->target);
	read_peer_again(ping);
	/* TCP would have gone on by UD. */
	if (connected && has_lost_connection(ping))
		end_with_error(ping);
	else if (answered)
		end_step(ping, OK, "the peer answers TCP that is sent on %s",
			 connected ? "the connection" : "UD");
	else
		end_step(ping, FAILED,
			 "no answer to TCP: the way back is broken, or a firewall drops port %lu",
			 ping->options->port);
}

static void test_connection(struct ping *ping)
{
	bool connected = record_says(&ping->interface, IPOIB_A_MODE, "connected");

	begin_step(ping, "handshake");
	if (!connected || !peer_offers_connections(&ping->peer)) {
		end_step(ping, SKIPPED, connected ? "the peer offers no connections" :
						    "this interface is in datagram mode");
		test_data(ping, false);
	} else if (record_find(&ping->interface, IPOIB_A_LAST_ERROR, NULL)) {
		end_step(ping, FAILED, "connected mode is unavailable on this host");
	} else if (test_handshake(ping)) {
		test_data(ping, true);
	}
}

int run_ping(const struct options *options)
{
	struct ping ping = { .options = options, .driver = driver_open() };
	struct records interfaces;
	int question;

	target_find(&ping.target, &ping.driver, options);
	interfaces = query(&ping.driver, IPOIB_CMD_GET_STATUS, ping.target.ifname);
	question = probe_open_question(&ping.target);
	ping.began_us = now_us();
	if (test_neighbour(&ping, &interfaces) && test_path(&ping, &interfaces)) {
		test_datagram(&ping, question);
		test_connection(&ping);
	}
	close(question);

	if (options->json)
		print_json(&ping.results, step_fields);
	return ping.failed ? EXIT_PROBLEMS : EXIT_SUCCESS;
}
