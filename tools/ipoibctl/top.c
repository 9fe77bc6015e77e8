// SPDX-License-Identifier: GPL-2.0
/* The top command: the most troubled and the busiest peers, again and again. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "ipoibctl.h"

#define USUAL_LINES	10
/* The three tables' headings, two titles with a blank line each, and the cursor's line. */
#define OTHER_LINES	8
/* A row that wrapped would push the first table off the screen, so wrapping is off meanwhile. */
#define BEGIN_SCREEN	"\033[H\033[2J\033[?7l"
#define END_SCREEN	"\033[?7h"

static size_t lines_for_peers(const struct options *options, size_t interfaces)
{
	struct winsize window;

	if (options->lines)
		return options->lines;
	if (options->json || ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) || !window.ws_row)
		return USUAL_LINES;
	return MAX((window.ws_row - OTHER_LINES - (int)interfaces) / 2, 1);
}

/* Reading a large neighbour table is slow, so that is done only if a peer is not in it yet. */
static void name_peers(struct records *peers, const struct options *options, bool *loaded)
{
	for (size_t i = 0; i < peers->count; i++) {
		struct record *peer = &peers->items[i];

		add_ips(peer);
		if (!*loaded && !record_find(peer, OWN_A_IP, NULL)) {
			neighbours_load();
			*loaded = true;
			add_ips(peer);
		}
		if (options->resolve)
			add_hostname(peer);
	}
}

static void print_top_json(const struct records *tables[], const struct field *columns)
{
	fputs("{\"interfaces\": ", stdout);
	print_json_array(tables[0], top_interface_fields, ", ");
	fputs(", \"troubled\": ", stdout);
	print_json_array(tables[1], columns, ", ");
	fputs(", \"busiest\": ", stdout);
	print_json_array(tables[2], columns, ", ");
	puts("}");
}

static void print_top_text(const struct records *tables[], const struct field *columns)
{
	bool screen = isatty(STDOUT_FILENO);

	fputs(screen ? BEGIN_SCREEN : "", stdout);
	print_table(tables[0], top_interface_fields);
	puts("\nMost troubled peers");
	print_table(tables[1], columns);
	puts("\nBusiest peers");
	print_table(tables[2], columns);
	fputs(screen ? END_SCREEN : "\n", stdout);
}

static void show_survey(const struct survey *survey, const struct options *options)
{
	size_t lines = lines_for_peers(options, survey->interfaces.count);
	struct records troubled = peers_rank(&survey->peers, peer_trouble, lines);
	struct records busiest = peers_rank(&survey->peers, peer_traffic, lines);
	const struct records *tables[] = { &survey->interfaces, &troubled, &busiest };
	struct field columns[MAX_FIELDS] = {};
	bool loaded = false;

	choose_fields(columns, top_peer_fields, true, options->resolve);
	name_peers(&troubled, options, &loaded);
	name_peers(&busiest, options, &loaded);
	(options->json ? print_top_json : print_top_text)(tables, columns);
	flush_output();
	records_free(&troubled);
	records_free(&busiest);
}

int run_top(const struct options *options)
{
	struct driver driver = driver_open();
	struct survey survey = survey_begin(&driver, options->interface, false);

	for (unsigned long shown = 0; !options->count || shown < options->count; shown++) {
		struct survey before = survey;

		sleep_until(before.at_us + options->every_us);
		/* The driver may have been unloaded, or loaded anew. */
		mnl_socket_close(driver.socket);
		driver = driver_open();
		survey = survey_begin(&driver, options->interface, false);
		survey_compare(&survey, &before);
		show_survey(&survey, options);
	}
	return EXIT_SUCCESS;
}
