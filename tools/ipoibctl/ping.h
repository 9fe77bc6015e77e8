/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the ping command share. */
#ifndef IPOIBCTL_PING_H
#define IPOIBCTL_PING_H

#include <netinet/in.h>

#include "ipoibctl.h"

union ip_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* The peer, and the stack's way to it. */
struct target {
	union ip_address ip;		/* with the port */
	const void *ip_bytes;
	size_t ip_size;
	struct in_addr source;		/* for IPv4 */
	unsigned int ifindex;		/* of an interface of the driver's, or of a bond of them */
	char ifname[VALUE_SIZE];
	uint8_t address[INFINIBAND_ALEN];	/* once the neighbour is resolved */
};

/* ping_target.c. Exits unless the peer is on the link of one of the driver's interfaces. */
void target_find(struct target *target, struct driver *driver, const struct options *options);
/* False until the stack has the peer's link address. */
bool target_resolve(struct target *target);

/* ping_probe.c. Deadlines are in now_us()'s time. */
int probe_open_question(const struct target *target);
void probe_send_udp(const struct target *target, size_t size);
/* ARP or neighbour discovery, which take UD and pass any firewall. */
bool probe_ask(const struct target *target, int fd, const uint8_t *own_address, uint64_t deadline);
/* A refusal is an answer too. */
bool probe_call_tcp(const struct target *target, uint64_t deadline);

#endif
