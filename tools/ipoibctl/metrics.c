// SPDX-License-Identifier: GPL-2.0
/*
 * The metrics command: the Prometheus text format. A metric's samples must stand together, so each
 * metric goes through all the interfaces. Only the most troubled peers get series of their own.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

#define PEERS_FOR_EACH_INTERFACE 10

/* A number in a record. A list of metrics ends with one that has no name. */
struct metric {
	const char *name;
	int attribute;
	unsigned int per_unit;		/* of the driver's, in one of Prometheus's; 0 if the same */
	const char *help;
};

static const struct metric interface_metrics[] = {
	{ "carrier", IPOIB_A_CARRIER, 0, "Whether the interface has a carrier." },
	{ "mtu_bytes", IPOIB_A_MTU, 0, "The interface's MTU." },
	{ "connections", IPOIB_A_CONNECTIONS, 0, "Connections, incoming and outgoing." },
	{ "groups", IPOIB_A_GROUPS, 0, "Multicast groups." },
	{}
};

static const struct metric ring_metrics[] = {
	{ "ring_buffers", IPOIB_A_BUFFERS, 0, "The buffers of a receive ring." },
	{ "ring_used_buffers", IPOIB_A_BUFFERS_USED, 0,
	  "The most buffers that were in use at one time, in the last second or two." },
	{ "ring_empty_total", IPOIB_A_RAN_EMPTY, 0, "How often a receive ring has run empty." },
	{}
};

static const struct metric peer_metrics[] = {
	{ "peer_wait_ratio", OWN_A_WAIT_PERCENT, 100,
	  "The part of the last second in which packets waited for a troubled peer." },
	{ "peer_waiting_packets", IPOIB_A_WAITING, 0, "Packets that wait for a troubled peer." },
	{ "peer_round_trip_seconds", IPOIB_A_ROUND_TRIP_US, 1000000,
	  "The round trip to a troubled peer." },
	{ "peer_dropped_packets_total", IPOIB_A_TX_DROPPED, 0,
	  "Packets for a troubled peer that were dropped." },
	{}
};

static const struct field info_labels[] = {
	{ "state", NULL, IPOIB_A_STATE, FORMAT_STRING },
	{ "mode", NULL, IPOIB_A_MODE, FORMAT_STRING },
	{ "cm_transport", NULL, IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "ud_path", NULL, IPOIB_A_UD_PATH, FORMAT_STRING },
	{ "pkey", NULL, IPOIB_A_PKEY, FORMAT_PKEY },
	{ "membership", NULL, IPOIB_A_MEMBERSHIP, FORMAT_STRING },
	{ "guid", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS_GUID },
	{ "driver_version", NULL, IPOIB_A_DRIVER_VERSION, FORMAT_STRING },
	{}
};

static const struct field peer_labels[] = {
	{ "gid", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS_GID },
	{ "qpn", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS_QPN },
	{ "ip", NULL, OWN_A_IP, FORMAT_IPS },
	{ "hostname", NULL, OWN_A_HOSTNAME, FORMAT_STRING },
	{}
};

static void describe(const char *name, const char *help)
{
	printf("# HELP ipoib_%s %s\n# TYPE ipoib_%s %s\n", name, help, name,
	       strstr(name, "_total") ? "counter" : "gauge");
}

/*
 * A label must be UTF-8, and two interfaces must not get the same one. So other bytes and control
 * characters are written as %XX, which no interface's name can hold.
 */
static void print_label(const char *separator, const char *key, const char *value)
{
	const unsigned char *text = (const unsigned char *)value;

	printf("%s%s=\"", separator, key);
	while (*text) {
		int length = utf8_length(text);

		if (!length || *text < ' ' || *text == 0x7f)
			printf("%%%02X", *text);
		else
			printf("%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", length, text);
		text += length ?: 1;
	}
	putchar('"');
}

/* The label is called device, as in node_exporter's own metrics of a network interface. */
static void begin_sample(const char *name, const struct record *record, const struct field *labels)
{
	char value[VALUE_SIZE];

	printf("ipoib_%s", name);
	print_label("{", "device", record_text(record, IPOIB_A_IFNAME, value));
	for (; labels && labels->key; labels++)
		if (record_format(record, labels, value))
			print_label(",", labels->key, value);
}

static void end_sample(uint64_t number, unsigned int per_unit)
{
	if (per_unit)
		printf("} %g\n", (double)number / per_unit);
	else
		printf("} %" PRIu64 "\n", number);
}

static void print_metrics(const struct metric *metric, const struct records *records,
			  const struct field *labels)
{
	for (; metric->name; metric++) {
		describe(metric->name, metric->help);
		for (size_t i = 0; i < records->count; i++) {
			const struct record *record = &records->items[i];

			if (!record_find(record, metric->attribute, NULL))
				continue;
			begin_sample(metric->name, record, labels);
			end_sample(record_number(record, metric->attribute), metric->per_unit);
		}
	}
}

static void print_interfaces(const struct survey *survey)
{
	const struct records *interfaces = &survey->interfaces;

	describe("interface_info", "An interface's state and settings.");
	for (size_t i = 0; i < interfaces->count; i++) {
		begin_sample("interface_info", &interfaces->items[i], info_labels);
		end_sample(1, 0);
	}
	print_metrics(interface_metrics, interfaces, NULL);

	describe("peers", "The peers in each state.");
	for (size_t i = 0; i < interfaces->count; i++) {
		struct records peers = survey_peers_of(survey, &interfaces->items[i]);

		for (const char *const *state = peer_states; *state; state++) {
			size_t count = 0;

			for (size_t j = 0; j < peers.count; j++)
				count += record_says(&peers.items[j], IPOIB_A_STATE, *state);
			begin_sample("peers", &interfaces->items[i], NULL);
			print_label(",", "state", *state);
			end_sample(count, 0);
		}
	}
}

/* The queues' counters would more than double the series of a large host. */
static void print_counters(const struct survey *survey)
{
	describe("ethtool_total", "The counters of ethtool -S, without those of each queue.");
	for (size_t i = 0; i < survey->interfaces.count; i++) {
		for (size_t j = 0; j < survey->counters[i].count; j++) {
			const struct counter *counter = &survey->counters[i].items[j];

			if (!strncmp(counter->name, "queue", strlen("queue")))
				continue;
			begin_sample("ethtool_total", &survey->interfaces.items[i], NULL);
			print_label(",", "counter", counter->name);
			end_sample(counter->value, 0);
		}
	}
}

static void print_rings(const struct records *interfaces)
{
	static const struct field labels[] = { { "queue", NULL, OWN_A_KIND, FORMAT_STRING }, {} };
	const struct field queue = { .attribute = IPOIB_A_QUEUE, .format = FORMAT_NUMBER };
	struct records rings = {};
	char value[VALUE_SIZE];

	for (size_t i = 0; i < interfaces->count; i++) {
		struct record nest = {};

		while (record_next_nest(&interfaces->items[i], IPOIB_A_RING, &nest)) {
			struct record ring = record_copy(nest);

			record_add_text(&ring, IPOIB_A_IFNAME,
					record_text(&interfaces->items[i], IPOIB_A_IFNAME, value));
			record_add_text(&ring, OWN_A_KIND,
					record_format(&nest, &queue, value) ? value : "ud");
			records_add(&rings, ring);
		}
	}
	print_metrics(ring_metrics, &rings, labels);
	records_free(&rings);
}

static void print_troubled_peers(const struct survey *survey, bool resolve)
{
	struct records troubled = {};

	for (size_t i = 0; i < survey->interfaces.count; i++) {
		struct records peers = survey_peers_of(survey, &survey->interfaces.items[i]);
		struct records worst = peers_rank(&peers, peer_trouble, PEERS_FOR_EACH_INTERFACE);

		for (size_t j = 0; j < worst.count; j++) {
			add_ips(&worst.items[j]);
			if (resolve)
				add_hostname(&worst.items[j]);
			records_add(&troubled, worst.items[j]);
		}
		free(worst.items);
	}
	print_metrics(peer_metrics, &troubled, peer_labels);
	records_free(&troubled);
}

static void print_checks(const struct inspection *inspection)
{
	static const char *const severities[] = { "failure", "warning" };
	const struct records *findings = &inspection->findings;

	describe("findings", "How many findings each of ipoibctl's checks has.");
	for (enum check check = 0; check < CHECKS; check++) {
		for (size_t i = 0; i < MNL_ARRAY_SIZE(severities); i++) {
			size_t count = 0;

			for (size_t j = 0; j < findings->count; j++)
				count += record_says(&findings->items[j], OWN_A_KIND,
						     check_names[check]) &&
					 record_says(&findings->items[j], OWN_A_RESULT,
						     severities[i]);
			printf("ipoib_findings{check=\"%s\",severity=\"%s\"", check_names[check],
			       severities[i]);
			end_sample(count, 0);
		}
	}
}

/* A missing driver is no error here: the last metrics would otherwise go on being served. */
int run_metrics(const struct options *options)
{
	struct inspection inspection = inspect(options->interface, ~0U);

	print_checks(&inspection);
	print_interfaces(&inspection.survey);
	print_counters(&inspection.survey);
	print_rings(&inspection.survey.interfaces);
	print_troubled_peers(&inspection.survey, options->resolve);
	return EXIT_SUCCESS;
}
