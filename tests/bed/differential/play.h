/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PLAY_H
#define PLAY_H

#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>

#define MAX_SIZE	1048576
#define MAX_LEGS	16

enum kind { STREAM, DATAGRAMS, REQUESTS };

/* What a flow sends to one of its destinations, and what became of it. Times are microseconds. */
struct leg {
	struct flow *flow;
	struct sockaddr_in address;
	int fd, accepted;
	pthread_t receiver;
	long sent, received, reordered, retransmitted;
	/* The latency of each message, or 0 until it has arrived. */
	long *latencies;
	long last_arrival, longest_silence, second_silence;
};

/* One sending socket. The usage in main.c explains the options. */
struct flow {
	enum kind kind;
	long size, count, start_us, gap_us, burst;
	long connected, priority, sndbuf, sendfile, background;
	int fd, leg_count;
	pthread_t sender;
	struct leg legs[MAX_LEGS];
	struct flow *next;
};

/* main.c */
void enter(const char *netns);
long parse_number(const char *text);
struct sockaddr_in parse_address(const char *text);

/* round.c: the flows that run together, and their clock. */
extern volatile bool stopping;
extern volatile long progress;

long round_now(void);
void round_sleep_until(long us);
void round_add_flow(enum kind kind, char **words);
void round_start(void);
void round_finish(long patience_us);

/* flow.c: the two ends of a flow. */
void flow_open(struct flow *flow);
void flow_send(struct flow *flow);
void flow_close(struct flow *flow);
void leg_open(struct leg *leg);
void leg_receive(struct leg *leg);
void leg_report(struct leg *leg);

/* link.c: the current namespace's ib0. */
int link_open_file(const char *path, int flags);
void link_set_up(bool up);
void link_wait_running(void);
void link_set_queues(long count);
void link_set_mqprio(const char *map);
void link_add_route(const char *destination, const char *gateway);
void link_print_stats(const char *label);

#endif
