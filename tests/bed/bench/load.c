// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: load KIND SINK_NETNS ADDRESS NUMBER...
 * Workloads that iperf3 lacks. One process holds both ends, so that no start of a program is in
 * the time. Prints the nanoseconds that each run took, and how many of them the fabric worked.
 * A multicast ADDRESS is joined on the sink's ib0.
 *
 *   bursts SIZE SEGMENTS COUNT	sends UDP in bursts, and reads each burst in full
 *   paused-bursts SIZE COUNT MS	the same, each run after a pause
 *   writes SIZE TOTAL		one TCP stream
 *   sendfile SIZE TOTAL		the same, from a file in memory
 *   splice SIZE TOTAL		the same, with the program's pages spliced through a pipe
 *   zerocopy SIZE TOTAL		the same, with MSG_ZEROCOPY
 *   flows COUNT ROUNDS		a small request on each of many sockets, then all the answers
 *   peers ROUNDS MS NETNS...	the same from the sink to each namespace, each run after a pause
 *   answers SIZE COUNT MS	small requests with large answers; the pauses between do not count
 *   dials COUNT			a new connection for each small request
 *   paused-trips SIZE COUNT MS	TCP round trips, each run after a pause
 *   trips SIZE COUNT BULK STREAMS	TCP round trips, after BULK bytes and beside STREAMS others
 *   first SIZE			connects, sends, and waits for one byte in answer
 *   fan-in SIZE NETNS...		a TCP stream from each of the namespaces
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "moment.h"

#define RUNS		3
#define BURST		16
#define SMALL_REQUEST	100
#define WARM_UP_BYTES	(4 << 20)
/* Long enough for a connection to come up. */
#define SETTLE_US	100000
/* Beside streams, requests are far enough apart for fq_codel to favour them. */
#define SPARSE_GAP_US	80000

typedef long (*sender_t)(int fd, size_t len);

static char buffer[1 << 20];
/* The most that one call reads or writes. */
static long step = 1 << 17;
static struct sockaddr_in sink = { AF_INET };
static const char *sink_netns;

static int socket_in(const char *netns, int type)
{
	int home = open("/proc/self/ns/net", O_RDONLY), there = open(netns, O_RDONLY), fd;

	if (setns(there, CLONE_NEWNET))
		err(1, "%s", netns);
	fd = socket(AF_INET, type, 0);
	setns(home, CLONE_NEWNET);
	close(home);
	close(there);
	return fd;
}

static void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		err(1, "socket option %d", name);
}

static int open_sink(int type)
{
	int fd = socket_in(sink_netns, type);
	socklen_t len = sizeof(sink);

	if (bind(fd, (void *)&sink, len) || getsockname(fd, (void *)&sink, &len) ||
	    (type == SOCK_STREAM && listen(fd, SOMAXCONN)))
		err(1, "cannot listen");
	return fd;
}

static int dial(int fd)
{
	if (connect(fd, (void *)&sink, sizeof(sink)))
		err(1, "cannot connect");
	return fd;
}

static size_t chunk(long left)
{
	return left < step ? left : step;
}

static long by_write(int fd, size_t len)
{
	return write(fd, buffer, len);
}

static long by_sendfile(int fd, size_t len)
{
	static int file = -1;
	off_t offset = 0;

	if (file < 0) {
		file = memfd_create("load", 0);
		if (write(file, buffer, sizeof(buffer)) != sizeof(buffer))
			err(1, "cannot fill a file");
	}
	return sendfile(fd, file, &offset, len);
}

static long by_splice(int fd, size_t len)
{
	static int ends[2] = { -1, -1 };
	struct iovec pages = { buffer, len };
	long piped;

	/* The buffer is not aligned, so it takes a page more than its size. */
	if (ends[0] < 0 && (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, 2 * sizeof(buffer)) < 0))
		err(1, "cannot make a pipe");
	piped = vmsplice(ends[1], &pages, 1, 0);
	for (long left = piped, done; left > 0; left -= done) {
		done = splice(ends[0], NULL, fd, NULL, left, 0);
		if (done < 0)
			return done;
	}
	return piped;
}

static long by_zerocopy(int fd, size_t len)
{
	char control[128];
	struct msghdr notice = { .msg_control = control, .msg_controllen = sizeof(control) };

	/* A real program reads these to learn when it may use its buffer again. */
	recvmsg(fd, &notice, MSG_ERRQUEUE);
	return send(fd, buffer, len, MSG_ZEROCOPY);
}

static void put_by(sender_t sender, int fd, long bytes)
{
	for (long done; bytes; bytes -= done) {
		done = sender(fd, chunk(bytes));
		if (done < 0)
			err(1, "cannot send");
	}
}

static void put(int fd, long bytes)
{
	put_by(by_write, fd, bytes);
}

static void get(int fd, long bytes)
{
	for (long done; bytes; bytes -= done) {
		done = read(fd, buffer, chunk(bytes));
		if (done <= 0)
			err(1, "cannot receive");
	}
}

/* Returns true in the child, which ends with its parent. */
static int in_child(void)
{
	return !fork() && !prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Forks a child that takes requests of @size bytes, and answers each with @answer bytes. */
static void serve(int listener, long bulk, long size, long answer)
{
	int fd;

	if (!in_child())
		return;
	fd = accept(listener, NULL, NULL);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	for (;;) {
		get(fd, bulk);
		get(fd, size);
		put(fd, answer);
		bulk = 0;
	}
}

/* Sets a multicast option for the sink's group, on the ib0 of the socket's namespace. */
static int use_group(int fd, int option)
{
	struct ip_mreqn group = { sink.sin_addr };
	struct ifreq request = { .ifr_name = "ib0" };

	if (!IN_MULTICAST(ntohl(sink.sin_addr.s_addr)))
		return fd;
	ioctl(fd, SIOCGIFINDEX, &request);
	group.imr_ifindex = request.ifr_ifindex;
	if (setsockopt(fd, IPPROTO_IP, option, &group, sizeof(group)))
		err(1, "cannot use the group");
	usleep(5 * SETTLE_US);
	return fd;
}

static void bursts(long size, long segments, long count, long pause_ms)
{
	int in = use_group(open_sink(SOCK_DGRAM), IP_ADD_MEMBERSHIP);
	int out = dial(use_group(socket(AF_INET, SOCK_DGRAM, 0), IP_MULTICAST_IF));
	struct timeval patience = { 1 };

	setsockopt(in, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	set_option(in, SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20);
	if (segments > 1) {
		set_option(in, IPPROTO_UDP, UDP_GRO, 1);
		set_option(out, IPPROTO_UDP, UDP_SEGMENT, size);
	}
	/* The first datagram to a group can leave before the switch knows its sender. */
	put(out, 1);
	usleep(5 * SETTLE_US);
	recv(in, buffer, 1, MSG_DONTWAIT);
	for (int run = -1; run < RUNS; run++) {
		struct moment start;

		usleep(pause_ms * 1000);
		start = moment();
		for (long sent = 0; sent < count; sent += BURST) {
			for (int i = 0; i < BURST; i++)
				put(out, size * segments);
			get(in, BURST * size * segments);
		}
		if (run >= 0)
			report(start);
	}
}

static void stream(int listener)
{
	int out = dial(socket(AF_INET, SOCK_STREAM, 0)), in = accept(listener, NULL, NULL);
	struct linger none = { 1, 0 };

	/* Else the unsent data would outlive this process, and weigh on the next case. */
	setsockopt(out, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
	if (in_child())
		put(out, -1UL >> 1);
	if (in_child())
		get(in, -1UL >> 1);
}

static void trips(long size, long count, long bulk, long streams, long pause_ms)
{
	int listener = open_sink(SOCK_STREAM);

	for (long i = 0; i < streams; i++)
		stream(listener);
	usleep(streams ? 15 * SETTLE_US : 0);
	/* A socket for each run, because a flow can share its qdisc's bucket with a stream. */
	for (int run = streams ? -2 * RUNS : -1; run < RUNS; run++) {
		struct moment start;
		int fd;

		serve(listener, bulk, size, size);
		fd = dial(socket(AF_INET, SOCK_STREAM, 0));
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
		usleep(SETTLE_US);
		put(fd, bulk + size);
		get(fd, size);
		usleep(streams ? SPARSE_GAP_US : pause_ms * 1000);
		start = moment();
		for (long i = 0; i < count; i++) {
			put(fd, size);
			get(fd, size);
		}
		if (run >= 0 || streams)
			report(start);
	}
}

static void writes(sender_t sender, long size, long total)
{
	int listener = open_sink(SOCK_STREAM), fd;

	step = size < (long)sizeof(buffer) ? size : (long)sizeof(buffer);
	serve(listener, 0, total, 1);
	fd = dial(socket(AF_INET, SOCK_STREAM, 0));
	if (sender == by_zerocopy)
		set_option(fd, SOL_SOCKET, SO_ZEROCOPY, 1);
	usleep(SETTLE_US);
	for (int run = -1; run < RUNS; run++) {
		struct moment start = moment();

		put_by(sender, fd, total);
		/* Else a short last segment can wait 40 ms for a delayed ACK. */
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
		get(fd, 1);
		if (run >= 0)
			report(start);
	}
}

/* The sockets in ends[0] ask, and those in ends[1] answer. */
static void ask_on_each(long count, int ends[2][count], long rounds, long pause_ms)
{
	usleep(SETTLE_US);
	for (int run = -1; run < RUNS; run++) {
		struct moment start;

		if (pause_ms)
			usleep(pause_ms * 1000);
		start = moment();
		for (long turn = 0; turn < 2 * rounds; turn++) {
			for (long i = 0; i < count; i++)
				put(ends[turn % 2][i], SMALL_REQUEST);
			for (long i = 0; i < count; i++)
				get(ends[!(turn % 2)][i], SMALL_REQUEST);
		}
		if (run >= 0)
			report(start);
	}
}

static void flows(long count, long rounds)
{
	int listener = open_sink(SOCK_STREAM), ends[2][count];

	for (long i = 0; i < count; i++) {
		ends[0][i] = dial(socket(AF_INET, SOCK_STREAM, 0));
		ends[1][i] = accept(listener, NULL, NULL);
	}
	ask_on_each(count, ends, rounds, 0);
}

static void peers(long rounds, long pause_ms, long count, char **netns)
{
	int listener = open_sink(SOCK_STREAM), ends[2][count];

	for (long i = 0; i < count; i++) {
		ends[1][i] = dial(socket_in(netns[i], SOCK_STREAM));
		ends[0][i] = accept(listener, NULL, NULL);
	}
	ask_on_each(count, ends, rounds, pause_ms);
}

/* Sleeps, and moves @start on by as much. */
static void pause_uncounted(struct moment *start, long pause_ms)
{
	struct moment before = moment(), after;

	usleep(pause_ms * 1000);
	after = moment();
	start->now += after.now - before.now;
	start->fabric += after.fabric - before.fabric;
}

static void answers(long size, long count, long pause_ms)
{
	int listener = open_sink(SOCK_STREAM), fd;

	step = sizeof(buffer);
	serve(listener, 0, SMALL_REQUEST, size);
	fd = dial(socket(AF_INET, SOCK_STREAM, 0));
	usleep(SETTLE_US);
	for (int run = -1; run < RUNS; run++) {
		struct moment start = moment();

		for (long i = 0; i < count; i++) {
			pause_uncounted(&start, pause_ms);
			put(fd, SMALL_REQUEST);
			get(fd, size);
		}
		if (run >= 0)
			report(start);
	}
}

static void dials(long count)
{
	int listener = open_sink(SOCK_STREAM);

	for (int run = -1; run < RUNS; run++) {
		struct moment start = moment();

		for (long i = 0; i < count; i++) {
			int near = dial(socket(AF_INET, SOCK_STREAM, 0));
			int far = accept(listener, NULL, NULL);

			put(near, SMALL_REQUEST);
			get(far, SMALL_REQUEST);
			put(far, SMALL_REQUEST);
			get(near, SMALL_REQUEST);
			close(far);
			close(near);
		}
		if (run >= 0)
			report(start);
		else
			usleep(SETTLE_US);
	}
}

static void first(long size)
{
	int listener = open_sink(SOCK_STREAM), fd = socket(AF_INET, SOCK_STREAM, 0);
	struct moment start;

	serve(listener, 0, size, 1);
	usleep(SETTLE_US);
	moment();
	start = moment();
	put(dial(fd), size);
	get(fd, 1);
	report(start);
}

static void fan_in(long size, char **sources)
{
	int listener = open_sink(SOCK_STREAM);

	for (int run = -1; run < RUNS; run++) {
		long bytes = run < 0 ? WARM_UP_BYTES : size;
		struct moment start = moment();

		for (char **source = sources; *source; source++) {
			if (in_child()) {
				put(dial(socket_in(*source, SOCK_STREAM)), bytes);
				exit(0);
			}
			if (in_child()) {
				get(accept(listener, NULL, NULL), bytes);
				exit(0);
			}
		}
		for (int status; wait(&status) > 0;)
			if (status)
				errx(1, "a stream failed");
		if (run >= 0)
			report(start);
	}
}

int main(int argc, char **argv)
{
	if (argc < 5 || !inet_aton(argv[3], &sink.sin_addr))
		errx(2, "usage: load KIND SINK_NETNS ADDRESS NUMBER...");

	sink_netns = argv[2];
	memset(buffer, 0x5a, sizeof(buffer));
	if (!strcmp(argv[1], "bursts") && argc == 7)
		bursts(atol(argv[4]), atol(argv[5]), atol(argv[6]), 0);
	else if (!strcmp(argv[1], "paused-bursts") && argc == 7)
		bursts(atol(argv[4]), 1, atol(argv[5]), atol(argv[6]));
	else if (!strcmp(argv[1], "trips") && argc == 8)
		trips(atol(argv[4]), atol(argv[5]), atol(argv[6]), atol(argv[7]), 0);
	else if (!strcmp(argv[1], "paused-trips") && argc == 7)
		trips(atol(argv[4]), atol(argv[5]), 0, 0, atol(argv[6]));
	else if (!strcmp(argv[1], "writes") && argc == 6)
		writes(by_write, atol(argv[4]), atol(argv[5]));
	else if (!strcmp(argv[1], "sendfile") && argc == 6)
		writes(by_sendfile, atol(argv[4]), atol(argv[5]));
	else if (!strcmp(argv[1], "splice") && argc == 6)
		writes(by_splice, atol(argv[4]), atol(argv[5]));
	else if (!strcmp(argv[1], "zerocopy") && argc == 6)
		writes(by_zerocopy, atol(argv[4]), atol(argv[5]));
	else if (!strcmp(argv[1], "flows") && argc == 6)
		flows(atol(argv[4]), atol(argv[5]));
	else if (!strcmp(argv[1], "peers") && argc > 6)
		peers(atol(argv[4]), atol(argv[5]), argc - 6, argv + 6);
	else if (!strcmp(argv[1], "answers") && argc == 7)
		answers(atol(argv[4]), atol(argv[5]), atol(argv[6]));
	else if (!strcmp(argv[1], "dials"))
		dials(atol(argv[4]));
	else if (!strcmp(argv[1], "first"))
		first(atol(argv[4]));
	else if (!strcmp(argv[1], "fan-in"))
		fan_in(atol(argv[4]), argv + 5);
	else
		errx(2, "no such workload");
	return 0;
}
