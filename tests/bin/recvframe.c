// SPDX-License-Identifier: GPL-2.0
/* Prints in hex the payload of the next frame of one EtherType that an interface receives. */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
	static unsigned char payload[1 << 16];
	struct sockaddr_ll from = { .sll_family = AF_PACKET };
	int fd = socket(AF_PACKET, SOCK_DGRAM, 0);
	ssize_t len;

	if (argc != 3)
		errx(2, "usage: recvframe INTERFACE ETHERTYPE");
	from.sll_ifindex = if_nametoindex(argv[1]);
	from.sll_protocol = htons(strtoul(argv[2], NULL, 0));
	if (!from.sll_ifindex || bind(fd, (struct sockaddr *)&from, sizeof(from)))
		err(2, "%s", argv[1]);
	fputs("ready\n", stderr);

	len = recv(fd, payload, sizeof(payload), 0);
	if (len < 0)
		err(1, "recv");
	for (ssize_t i = 0; i < len; i++)
		printf("%02x", payload[i]);
	putchar('\n');
	return 0;
}
