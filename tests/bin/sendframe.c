// SPDX-License-Identifier: GPL-2.0
/* Hands each line of hex on standard input to an interface, link-layer header included. */
#include <err.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
	static unsigned char frame[1 << 16];
	struct sockaddr_ll to = { .sll_family = AF_PACKET };
	int fd = socket(AF_PACKET, SOCK_RAW, 0);
	char *line = NULL;
	size_t room;

	if (argc != 2)
		errx(2, "usage: sendframe INTERFACE < FRAMES");
	to.sll_ifindex = if_nametoindex(argv[1]);
	if (!to.sll_ifindex || bind(fd, (struct sockaddr *)&to, sizeof(to)))
		err(2, "%s", argv[1]);

	while (getline(&line, &room, stdin) > 0) {
		size_t len = 0;

		while (len < sizeof(frame) && sscanf(line + 2 * len, "%2hhx", &frame[len]) == 1)
			len++;
		if (send(fd, frame, len, 0) < 0)
			err(1, "a frame of %zu bytes", len);
	}
	return 0;
}
