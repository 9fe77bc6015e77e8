// SPDX-License-Identifier: GPL-2.0
/* ipoibctl's command line. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ipoibctl.h"

#define HINT "Try 'ipoibctl --help'."

static const char help[] =
	"Usage: ipoibctl [--json] COMMAND [INTERFACE]\n"
	"Show the state of the IP-over-InfiniBand driver in this network namespace.\n"
	"\n"
	"  status         each interface's mode and MTUs, and why it has no carrier\n"
	"  peers          each peer's transport, state, capabilities, traffic and last error\n"
	"  groups         multicast groups\n"
	"\n"
	"  -j, --json     print JSON, with more detail; see ipoibctl(8)\n"
	"  -h, --help     print this help\n"
	"  -V, --version  print the version\n";

static const struct command {
	const char *name;
	enum ipoib_genl_command request;
	const struct field *fields;
	void (*print_text)(const struct records *records, const struct field *fields);
} commands[] = {
	{ "status", IPOIB_CMD_GET_STATUS, status_fields, print_blocks },
	{ "peers", IPOIB_CMD_GET_PEERS, peer_fields, print_table },
	{ "groups", IPOIB_CMD_GET_GROUPS, group_fields, print_table },
};

static void run(const char *name, const char *interface, bool json)
{
	for (size_t i = 0; i < MNL_ARRAY_SIZE(commands); i++) {
		const struct command *command = &commands[i];
		struct records records;

		if (strcmp(name, command->name))
			continue;
		records = query(command->request, interface);
		(json ? print_json : command->print_text)(&records, command->fields);
		return;
	}
	errx(EXIT_USAGE, "unknown command '%s'\n" HINT, name);
}

static int finish(void)
{
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the output");
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{}
	};
	bool json = false;
	int option;

	while ((option = getopt_long(argc, argv, "jhV", options, NULL)) != -1) {
		switch (option) {
		case 'j':
			json = true;
			break;
		case 'h':
			fputs(help, stdout);
			return finish();
		case 'V':
			puts("ipoibctl " IPOIB_VERSION);
			return finish();
		default:
			fputs(HINT "\n", stderr);
			return EXIT_USAGE;
		}
	}
	if (optind == argc)
		errx(EXIT_USAGE, "a command is needed: status, peers or groups\n" HINT);
	if (argc - optind > 2)
		errx(EXIT_USAGE, "unexpected argument '%s'\n" HINT, argv[optind + 2]);

	run(argv[optind], argv[optind + 1], json);
	return finish();
}
