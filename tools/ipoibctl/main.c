// SPDX-License-Identifier: GPL-2.0
/* ipoibctl's command line. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ipoibctl.h"

#define LETTERS		"jhVirCa:s:o:x:e:c:l:w:p:"
#define DISCARD_PORT	9

static const char help[] =
	"Usage: ipoibctl [OPTION]... COMMAND [INTERFACE]\n"
	"       ipoibctl [OPTION]... ping|reset [INTERFACE] PEER\n"
	"Look after the IP-over-InfiniBand driver in this network namespace.\n"
	"\n"
	"  status              each interface's mode and MTUs, and why it has no carrier\n"
	"  peers               each peer's path, transport, state, traffic and last error\n"
	"  groups              multicast groups\n"
	"  check               look for what is wrong; fail only if that is this host's trouble\n"
	"  top                 the most troubled and the busiest peers, live\n"
	"  ping                test UD and the connection to a peer, and say where it stops\n"
	"  metrics             print the Prometheus text format\n"
	"  monitor             print carrier changes, connection steps and errors as they come\n"
	"  reset               close a peer's connections and forget its path\n"
	"\n"
	"  -i, --ip            peers: with IP addresses, and sorted by them\n"
	"  -r, --resolve       peers, top, metrics, monitor, reset: with host names\n"
	"  -C, --connections   peers: a row for each connection, with its QoS class, SL and LID\n"
	"  -a, --address=PEER  peers, monitor: only this peer; may be repeated\n"
	"  -s, --state=LIST    peers: only no-path, datagram, connecting, connected, backing-off\n"
	"  -o, --only=LIST     check: only these checks; ipoibctl(8) has their names\n"
	"  -x, --skip=LIST     check: not these\n"
	"  -e, --every=SECONDS top: the time between two screens (default 1)\n"
	"  -c, --count=N       top: end after N screens\n"
	"  -l, --lines=N       top: N peers in each table\n"
	"  -w, --wait=SECONDS  ping: the time for each step (default 3)\n"
	"  -p, --port=N        ping: the port that it sends UDP and TCP to (default 9)\n"
	"  -j, --json          print JSON, with more detail; see ipoibctl(8)\n"
	"  -h, --help          print this help\n"
	"  -V, --version       print the version of ipoibctl; status shows the driver's\n"
	"\n"
	"INTERFACE may be a bond.\n"
	"PEER is an IP address, host name, port GUID, GID or link address.\n";

/* No other name may begin like one of the first three, whose abbreviations scripts may use. */
static const struct option long_options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ "ip", no_argument, NULL, 'i' },
	{ "resolve", no_argument, NULL, 'r' },
	{ "connections", no_argument, NULL, 'C' },
	{ "address", required_argument, NULL, 'a' },
	{ "state", required_argument, NULL, 's' },
	{ "only", required_argument, NULL, 'o' },
	{ "skip", required_argument, NULL, 'x' },
	{ "every", required_argument, NULL, 'e' },
	{ "count", required_argument, NULL, 'c' },
	{ "lines", required_argument, NULL, 'l' },
	{ "wait", required_argument, NULL, 'w' },
	{ "port", required_argument, NULL, 'p' },
	{}
};

static int run_status(const struct options *options)
{
	struct driver driver = driver_open();
	struct records interfaces = query(&driver, IPOIB_CMD_GET_STATUS, options->interface);

	(options->json ? print_json : print_blocks)(&interfaces, status_fields);
	return EXIT_SUCCESS;
}

static int run_groups(const struct options *options)
{
	struct driver driver = driver_open();
	struct records groups = query(&driver, IPOIB_CMD_GET_GROUPS, options->interface);

	(options->json ? print_json : print_table)(&groups, group_fields);
	return EXIT_SUCCESS;
}

static const struct command {
	const char *name;
	int (*run)(const struct options *options);
	const char *letters;		/* of the options that it takes */
	bool takes_peer;
} commands[] = {
	{ "status", run_status, "j" },
	{ "peers", run_peers, "jirCas" },
	{ "groups", run_groups, "j" },
	{ "check", run_check, "jox" },
	{ "top", run_top, "jrecl" },
	{ "ping", run_ping, "jwp", true },
	{ "metrics", run_metrics, "r" },
	{ "monitor", run_monitor, "jra" },
	{ "reset", run_reset, "jr", true },
};

static const struct command *find_command(const char *name)
{
	if (!name)
		errx(EXIT_USAGE,
		     "a command is needed: status, peers, groups, check, top, ping, metrics, monitor or reset\n"
		     HINT);
	for (size_t i = 0; i < MNL_ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	errx(EXIT_USAGE, "unknown command '%s'\n" HINT, name);
}

static void print_and_exit(const char *text)
{
	fputs(text, stdout);
	flush_output();
	exit(EXIT_SUCCESS);
}

static unsigned long parse_number(const char *option, const char *text, unsigned long most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || (unsigned long)number > most)
		errx(EXIT_USAGE, "--%s takes a number from 1 to %lu, not '%s'", option, most, text);
	return number;
}

/* Returns microseconds. */
static uint64_t parse_seconds(const char *option, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if ((*end && strcmp(end, "s")) || !(seconds >= 0.1 && seconds <= 3600))
		errx(EXIT_USAGE, "--%s takes 0.1 to 3600 seconds, not '%s'", option, text);
	return seconds * 1e6;
}

static void take_option(struct options *options, int letter)
{
	switch (letter) {
	case 'j':
		options->json = true;
		break;
	case 'r':
		options->resolve = true;
		options->by_ip = true;
		break;
	case 'i':
		options->by_ip = true;
		break;
	case 'C':
		options->connections = true;
		break;
	case 'a':
		selector_add(&options->addresses, optarg);
		break;
	case 's':
		options->states |= parse_words(optarg, peer_states, "state");
		break;
	case 'o':
		options->only |= parse_checks(optarg);
		break;
	case 'x':
		options->skip |= parse_checks(optarg);
		break;
	case 'e':
		options->every_us = parse_seconds("every", optarg);
		break;
	case 'w':
		options->wait_us = parse_seconds("wait", optarg);
		break;
	case 'c':
		options->count = parse_number("count", optarg, INT_MAX);
		break;
	case 'l':
		options->lines = parse_number("lines", optarg, INT_MAX);
		break;
	case 'p':
		options->port = parse_number("port", optarg, UINT16_MAX);
		break;
	case 'h':
		print_and_exit(help);
		break;
	case 'V':
		print_and_exit("ipoibctl " IPOIB_VERSION "\n");
		break;
	default:
		fputs(HINT "\n", stderr);
		exit(EXIT_USAGE);
	}
}

static void take_arguments(struct options *options, const struct command *command, char **words,
			   int count)
{
	int most = command->takes_peer ? 2 : 1;

	if (count > most)
		errx(EXIT_USAGE, "unexpected argument '%s'\n" HINT, words[most]);
	if (command->takes_peer) {
		if (!count || (count == 1 && if_nametoindex(words[0])))
			errx(EXIT_USAGE, "%s needs a peer\n" HINT, command->name);
		options->peer = words[--count];
		selector_add(&options->addresses, options->peer);
	}
	options->interface = count ? words[0] : NULL;
}

int main(int argc, char **argv)
{
	const struct command *command;
	struct options options = { .port = DISCARD_PORT, .every_us = 1000000, .wait_us = 3000000 };
	bool given[128] = {};
	int letter, status;

	while ((letter = getopt_long(argc, argv, LETTERS, long_options, NULL)) != -1) {
		take_option(&options, letter);
		given[letter] = true;
	}
	command = find_command(argv[optind]);
	for (const struct option *option = long_options; option->name; option++)
		if (given[option->val] && !strchr(command->letters, option->val))
			errx(EXIT_USAGE, "%s does not take --%s\n" HINT, command->name,
			     option->name);
	take_arguments(&options, command, argv + optind + 1, argc - optind - 1);

	status = command->run(&options);
	flush_output();
	return status;
}
