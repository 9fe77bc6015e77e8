// SPDX-License-Identifier: GPL-2.0
/*
 * Plays a script of settings, flows and timed events on several hosts. One process does all of it,
 * because an instruction-counted clock races ahead between commands, and because starting a program
 * costs more than most of these flows.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "play.h"

#define MAX_LINE	1024
#define MAX_WORDS	64

static const char usage[] =
	"usage: play <SCRIPT\n"
	"Each line is a step. A relative FILE is in ib0's sysfs directory.\n"
	"  in NETNS            take the following steps in this namespace\n"
	"  write FILE WORD...\n"
	"  read LABEL FILE     print the file, with the label before each line\n"
	"  stats LABEL         the same for ethtool -S\n"
	"  up, down, running   set ib0 up or down, or wait until it can send\n"
	"  queues N            ethtool -L, with flows spread over the queues by their hash\n"
	"  mqprio MAP|off      offloaded traffic classes; MAP has a digit for each priority\n"
	"  route ADDRESS GATEWAY\n"
	"  sleep US\n"
	"  tcp|udp|requests [OPTION=VALUE...] NETNS@ADDRESS...   add a flow to the next round\n"
	"      size= count=    bytes in a message, and messages for each destination\n"
	"      start_us=       when it starts\n"
	"      gap_us= burst=  the time between bursts of messages, or before each request\n"
	"      connected= priority= sndbuf= sendfile=   how it uses its socket\n"
	"      background=1    stop it when the other flows have ended\n"
	"  start               start the round\n"
	"  at US               wait until this long after the start\n"
	"  finish US           wait until the flows end, or stand still for this long; then print\n"
	"                      a line of JSON for each destination of each flow\n";

void enter(const char *netns)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/run/netns/%s", netns);
	fd = open(path, O_RDONLY);
	if (fd < 0 || setns(fd, CLONE_NEWNET))
		err(2, "%s", path);
	close(fd);
}

long parse_number(const char *text)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (value < 0 || *end || !*text)
		errx(2, "\"%s\" is not a number from 0 up", text);
	return value;
}

struct sockaddr_in parse_address(const char *text)
{
	struct sockaddr_in address = { AF_INET };

	if (!inet_aton(text, &address.sin_addr))
		errx(2, "%s is no IPv4 address", text);
	return address;
}

static void write_file(const char *path, char **words)
{
	int fd = link_open_file(path, O_WRONLY), length = 0;
	char line[MAX_LINE];

	/* The in-tree driver insists on the newline. */
	for (; *words; words++)
		length += sprintf(line + length, "%s%c", *words, words[1] ? ' ' : '\n');
	if (write(fd, line, length) < 0)
		err(2, "writing %.*s to %s", length - 1, line, path);
	close(fd);
}

static void print_file(const char *label, const char *path)
{
	FILE *file = fdopen(link_open_file(path, O_RDONLY), "r");
	char line[256];

	while (fgets(line, sizeof(line), file))
		printf("%s %s", label, line);
	fclose(file);
}

static bool is(char **words, int count, const char *verb, int arguments)
{
	return !strcmp(words[0], verb) && count == arguments + 1;
}

static void take_step(char **words, int count)
{
	if (is(words, count, "in", 1))
		enter(words[1]);
	else if (!strcmp(words[0], "write") && count > 2)
		write_file(words[1], words + 2);
	else if (is(words, count, "read", 2))
		print_file(words[1], words[2]);
	else if (is(words, count, "stats", 1))
		link_print_stats(words[1]);
	else if (is(words, count, "up", 0))
		link_set_up(true);
	else if (is(words, count, "down", 0))
		link_set_up(false);
	else if (is(words, count, "running", 0))
		link_wait_running();
	else if (is(words, count, "queues", 1))
		link_set_queues(parse_number(words[1]));
	else if (is(words, count, "mqprio", 1))
		link_set_mqprio(strcmp(words[1], "off") ? words[1] : NULL);
	else if (is(words, count, "route", 2))
		link_add_route(words[1], words[2]);
	else if (is(words, count, "sleep", 1))
		round_sleep_until(round_now() + parse_number(words[1]));
	else if (!strcmp(words[0], "tcp"))
		round_add_flow(STREAM, words + 1);
	else if (!strcmp(words[0], "udp"))
		round_add_flow(DATAGRAMS, words + 1);
	else if (!strcmp(words[0], "requests"))
		round_add_flow(REQUESTS, words + 1);
	else if (is(words, count, "start", 0))
		round_start();
	else if (is(words, count, "at", 1))
		round_sleep_until(parse_number(words[1]));
	else if (is(words, count, "finish", 1))
		round_finish(parse_number(words[1]));
	else
		errx(2, "%s: no such step, or wrong arguments\n%s", words[0], usage);
}

int main(int argc, char **argv)
{
	static char output[1 << 20];
	struct sched_param urgent = { 1 };
	char line[MAX_LINE];

	if (argc > 1)
		errx(2, "%s: there are no arguments\n%s", argv[1], usage);
	/* Output would wake the guest's agent in the middle of a measurement. */
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	signal(SIGPIPE, SIG_IGN);
	/* Events must be on time, however busy the flows keep the one CPU. */
	if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &urgent))
		err(2, "real-time priority");

	while (fgets(line, sizeof(line), stdin)) {
		char *words[MAX_WORDS + 1] = {};
		int count = 0;

		for (char *word = strtok(line, "\n "); word; word = strtok(NULL, "\n ")) {
			if (count == MAX_WORDS)
				errx(2, "%s: too many words", words[0]);
			words[count++] = word;
		}
		if (count)
			take_step(words, count);
	}
	return 0;
}
