// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: fanout INTERFACE GID COUNT ROUNDS
 * Sends to COUNT peers with that GID in turn, and prints the nanoseconds that a
 * packet took in each of the rounds. A packet socket keeps the stack's own
 * neighbour table out of the figure.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_infiniband.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FIRST_QPN	0x10000
#define GID_LEN		16
#define ROUND_PACKETS	20000
/* New peers between pauses, so that the SA keeps up. */
#define WARM_UP_BURST	32

static union {
	struct sockaddr_ll link;
	unsigned char bytes[offsetof(struct sockaddr_ll, sll_addr) + INFINIBAND_ALEN];
} to;

static unsigned char * const address = to.bytes + offsetof(struct sockaddr_ll, sll_addr);

static void send_to(int fd, unsigned int peer)
{
	static const unsigned char packet[64] = { 0x45, 0, 0, sizeof(packet), [9] = IPPROTO_UDP };
	uint32_t qpn = htonl(FIRST_QPN + peer);

	memcpy(address, &qpn, sizeof(qpn));
	if (sendto(fd, packet, sizeof(packet), 0, (struct sockaddr *)&to, sizeof(to)) < 0)
		err(1, "sendto");
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	int count = argc == 5 ? atoi(argv[3]) : 0;
	int fd = socket(AF_PACKET, SOCK_DGRAM, 0);

	if (count < 1 || strlen(argv[2]) != 2 * GID_LEN)
		errx(2, "usage: fanout INTERFACE GID COUNT ROUNDS, with the GID as 32 hex digits");
	if (fd < 0)
		err(1, "socket");

	to.link.sll_family = AF_PACKET;
	to.link.sll_protocol = htons(ETH_P_IP);
	to.link.sll_ifindex = if_nametoindex(argv[1]);
	to.link.sll_halen = INFINIBAND_ALEN;
	for (int i = 0; i < GID_LEN; i++)
		if (sscanf(argv[2] + 2 * i, "%2hhx", &address[INFINIBAND_ALEN - GID_LEN + i]) != 1)
			errx(2, "the GID is not hexadecimal");

	for (int peer = 0; peer < count; peer++) {
		send_to(fd, peer);
		if (peer % WARM_UP_BURST == 0)
			usleep(1000);
	}
	sleep(1);
	for (int round = 0; round < atoi(argv[4]); round++) {
		double start = now();

		for (int i = 0; i < ROUND_PACKETS; i++)
			send_to(fd, i % count);
		printf("%.0f\n", (now() - start) / ROUND_PACKETS);
	}
	return 0;
}
