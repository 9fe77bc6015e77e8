// SPDX-License-Identifier: GPL-2.0
/* Sends and receives seeded payloads, checks every byte, and reports in JSON. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "traffic.h"

static const char usage[] =
	"usage: traffic tcp-send|udp-send [OPTION=VALUE...] DESTINATION...\n"
	"       traffic tcp-recv|udp-recv [OPTION=VALUE...] [ADDRESS or GROUP]\n"
	"       traffic udp-ask count=N DESTINATION   print each round trip in microseconds\n"
	"       traffic udp-answer [ADDRESS]\n"
	"  port=5001 seed=1 dev=ib0 (for multicast and link-local addresses)\n"
	"  timeout=60   give up after this many seconds without progress\n"
	"  bytes=0      TCP: the stream's length; 0 sends until SIGTERM, or receives any length\n"
	"  md5=KEY      TCP: sign segments; the receiver then needs its ADDRESS\n"
	"  sendfile=0   TCP: 1 sends from a file's pages, without a copy\n"
	"  count=0      UDP: datagrams for each destination, or expected; 0 is until SIGTERM\n"
	"               TCP: streams to receive, if several; each destination gets one\n"
	"  size=1000    bytes in a datagram (12 or more); step=0 adds to it each time\n"
	"  burst=1 gap_us=0   pause after each burst of datagrams, or each 64 KiB of TCP\n"
	"  df=want|do|dont|probe   UDP: path MTU discovery\n"
	"  gso=0        UDP: 1 hands each burst to the kernel as one packet to segment\n"
	"  id=0         UDP: tells the senders to one receiver apart (0 to 255)\n"
	"  sockets=1    UDP: send from this many in turn, each as a sender with the next id\n"
	"  tos=0        UDP over IPv4: the type of service\n"
	"  priority=0   the socket's priority, which chooses its traffic class\n"
	"  impatient=0  UDP: 1 keeps the default send buffer, and skips what does not fit it\n"
	"SIGUSR1 prints the figures so far.\n";

struct options options = {
	.port = 5001, .seed = 1, .size = 1000, .burst = 1, .timeout = 60,
	.dev = "ib0", .df = "want", .sockets = 1,
};

struct tally tally;

static volatile sig_atomic_t stopped, report_wanted;
static uint8_t stream[PERIOD + MAX_CHUNK];

static void make_pattern(void)
{
	uint64_t state = options.seed;

	for (size_t i = 0; i < PERIOD; i += sizeof(uint32_t)) {
		uint32_t word;

		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		word = state >> 32;
		memcpy(stream + i, &word, sizeof(word));
	}
	memcpy(stream + PERIOD, stream, MAX_CHUNK);
}

const uint8_t *pattern(uint64_t offset)
{
	return stream + offset % PERIOD;
}

long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		err(2, "socket option %d at level %d", name, level);
}

/* Calls on it give up several times a second, so that keep_going() has its say. */
int open_socket(const union address *address, int type)
{
	struct timeval tick = { .tv_usec = 200000 };
	int fd = socket(address->any.sa_family, type, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof(tick)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof(tick)))
		err(2, "socket");
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	set_option(fd, SOL_SOCKET, SO_PRIORITY, options.priority);
	return fd;
}

void announce_ready(void)
{
	fputs("ready\n", stderr);
}

static void report(void)
{
	printf("{\"packets\": %ld, \"bytes\": %ld, \"corrupt\": %ld, \"duplicates\": %ld, ",
	       tally.packets, tally.bytes, tally.corrupt, tally.duplicates);
	printf("\"microseconds\": %ld, ", tally.microseconds);
	printf("\"reordered\": %ld, \"senders\": %ld, \"errors\": %ld, \"error\": \"%s\"}\n",
	       tally.reordered, tally.senders, tally.errors,
	       tally.errors ? strerrorname_np(tally.last_errno) : "");
	fflush(stdout);
}

bool count_error(void)
{
	if (errno == EAGAIN || errno == EINTR || errno == EINPROGRESS || errno == EALREADY)
		return false;
	tally.last_errno = errno;
	tally.errors++;
	return true;
}

bool keep_going(void)
{
	static long bytes = -1;
	static time_t progress;

	if (report_wanted) {
		report_wanted = 0;
		report();
	}
	if (bytes != tally.bytes) {
		bytes = tally.bytes;
		progress = time(NULL);
	} else if (time(NULL) - progress > options.timeout) {
		errno = ETIMEDOUT;
		return !count_error();
	}
	return !stopped;
}

static void on_signal(int number)
{
	if (number == SIGUSR1)
		report_wanted = 1;
	else
		stopped = 1;
}

static long *number_option(const char *name)
{
	static const struct {
		const char *name;
		long *value;
	} numbers[] = {
		{ "port", &options.port }, { "seed", &options.seed }, { "size", &options.size },
		{ "step", &options.step }, { "count", &options.count }, { "id", &options.id },
		{ "bytes", &options.bytes }, { "burst", &options.burst },
		{ "gap_us", &options.gap_us }, { "timeout", &options.timeout },
		{ "sendfile", &options.sendfile }, { "gso", &options.gso },
		{ "tos", &options.tos }, { "impatient", &options.impatient },
		{ "priority", &options.priority }, { "sockets", &options.sockets }, { NULL },
	};

	for (int i = 0; numbers[i].name; i++)
		if (!strcmp(name, numbers[i].name))
			return numbers[i].value;
	errx(2, "unknown option %s\n%s", name, usage);
}

static long parse_number(const char *text)
{
	char *end;
	long number = strtol(text, &end, 0);

	if (number < 0 || *end || !*text)
		errx(2, "\"%s\" is not a number from 0 up", text);
	return number;
}

static void parse_option(char *value)
{
	char *name = strsep(&value, "=");

	if (!strcmp(name, "dev"))
		options.dev = value;
	else if (!strcmp(name, "df"))
		options.df = value;
	else if (!strcmp(name, "md5"))
		options.md5 = value;
	else
		*number_option(name) = parse_number(value);
}

static void parse_address(const char *text)
{
	union address *address = &options.addresses[options.address_count++];

	if (inet_pton(AF_INET, text, &address->v4.sin_addr) == 1) {
		address->v4.sin_family = AF_INET;
		address->v4.sin_port = htons(options.port);
	} else if (inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1) {
		address->v6.sin6_family = AF_INET6;
		address->v6.sin6_port = htons(options.port);
		address->v6.sin6_scope_id = if_nametoindex(options.dev);
	} else {
		errx(2, "%s is no IP address", text);
	}
}

static void parse_arguments(int argc, char **argv)
{
	int words = 0;

	for (int i = 2; i < argc; i++)
		if (strchr(argv[i], '='))
			parse_option(argv[i]);
		else
			argv[2 + words++] = argv[i];
	if (options.port > UINT16_MAX || options.id > UINT8_MAX || !options.burst)
		errx(2, "port, id or burst is out of range\n%s", usage);
	options.addresses = calloc(words + 1, sizeof(*options.addresses));
	if (!options.addresses)
		err(2, "addresses");
	for (int i = 0; i < words; i++)
		parse_address(argv[2 + i]);
	if (!words && strstr(argv[1], "send"))
		errx(2, "no destination\n%s", usage);
	if (!words)
		parse_address("::");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		bool (*run)(void);
	} commands[] = {
		{ "tcp-send", tcp_send }, { "tcp-recv", tcp_receive },
		{ "udp-send", udp_send }, { "udp-recv", udp_receive },
		{ "udp-ask", udp_ask }, { "udp-answer", udp_answer }, { NULL },
	};
	bool complete;

	signal(SIGTERM, on_signal);
	signal(SIGUSR1, on_signal);
	for (int i = 0; argc > 1 && commands[i].name; i++) {
		if (strcmp(argv[1], commands[i].name))
			continue;
		parse_arguments(argc, argv);
		make_pattern();
		complete = commands[i].run();
		report();
		return !complete || tally.corrupt || tally.duplicates || tally.errors;
	}
	errx(2, "%s", usage);
}
