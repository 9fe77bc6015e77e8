// SPDX-License-Identifier: GPL-2.0
/* Sends datagrams that ask for a hardware timestamp, and prints how many got one. */
#include <arpa/inet.h>
#include <err.h>
#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#define PTP_EVENT_PORT	319
#define PATIENCE_MS	10000

int main(int argc, char **argv)
{
	int flags = SOF_TIMESTAMPING_TX_HARDWARE | SOF_TIMESTAMPING_RAW_HARDWARE, stamped = 0;
	struct hwtstamp_config config = { .tx_type = HWTSTAMP_TX_ON };
	struct ifreq request = { .ifr_name = "ib0", .ifr_data = (void *)&config };
	struct sockaddr_in to = { AF_INET, htons(PTP_EVENT_PORT) };
	struct pollfd errors = { socket(AF_INET, SOCK_DGRAM, 0) };
	char payload[44] = {};

	if (argc != 3 || !inet_aton(argv[1], &to.sin_addr))
		errx(2, "usage: txstamps ADDRESS COUNT");
	if (ioctl(errors.fd, SIOCSHWTSTAMP, &request) ||
	    setsockopt(errors.fd, SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof(flags)))
		err(2, "cannot turn timestamps on");

	while (stamped < atoi(argv[2]) &&
	       sendto(errors.fd, payload, sizeof(payload), 0, (void *)&to, sizeof(to)) > 0 &&
	       poll(&errors, 1, PATIENCE_MS) > 0 &&
	       recv(errors.fd, payload, sizeof(payload), MSG_ERRQUEUE) > 0)
		stamped++;
	printf("%d\n", stamped);
	return 0;
}
