/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_CHUNK 65536
/* A prime, so that data displaced by whole pages or segments does not match. */
#define PERIOD 131071

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct options {
	long port, seed, size, step, count, bytes, burst, gap_us, id, timeout, sendfile, gso;
	long tos, priority, sockets, impatient;
	const char *dev, *df, *md5;
	union address *addresses;
	int address_count;
};

struct tally {
	long packets, bytes, corrupt, duplicates, reordered, senders, errors;
	long microseconds;	/* that received TCP streams took */
	int last_errno;
};

extern struct options options;
extern struct tally tally;

/* MAX_CHUNK bytes of the seed's endless stream, from @offset on. */
const uint8_t *pattern(uint64_t offset);

long microseconds(void);
int open_socket(const union address *address, int type);
void set_option(int fd, int level, int name, int value);
void announce_ready(void);
/* False after SIGTERM, or when the tally has stood still for the timeout. */
bool keep_going(void);
/* Count errno, unless it only says to try again. Returns whether it counted. */
bool count_error(void);

/* Each returns whether all that was asked for happened. */
bool tcp_send(void);
bool tcp_receive(void);
bool udp_send(void);
bool udp_receive(void);
bool udp_ask(void);
bool udp_answer(void);

#endif
