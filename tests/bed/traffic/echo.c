// SPDX-License-Identifier: GPL-2.0
/* Small requests and their answers, one at a time. Unlike ping, they take a connection. */
#include <err.h>
#include <netinet/ip.h>
#include <stdio.h>
#include <unistd.h>

#include "traffic.h"

static bool ask_once(int fd, long number)
{
	long answer = -1;

	if (send(fd, &number, sizeof(number), 0) < 0)
		return false;
	while (answer != number && keep_going())
		if (recv(fd, &answer, sizeof(answer), 0) < 0 && count_error())
			return false;
	return answer == number;
}

bool udp_ask(void)
{
	int fd = open_socket(options.addresses, SOCK_DGRAM);

	/* Else fq_codel may drop a request whose bucket a stream has filled. */
	set_option(fd, IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0);
	if (connect(fd, &options.addresses->any, sizeof(union address)))
		err(2, "connect");
	for (; tally.packets < options.count; tally.packets++) {
		long start = microseconds();

		if (!ask_once(fd, tally.packets))
			return false;
		printf("%ld\n", microseconds() - start);
		usleep(options.gap_us);
	}
	return true;
}

bool udp_answer(void)
{
	int fd = open_socket(options.addresses, SOCK_DGRAM);

	if (bind(fd, &options.addresses->any, sizeof(union address)))
		err(2, "bind to port %ld", options.port);
	while (keep_going()) {
		socklen_t size = sizeof(union address);
		union address from;
		long number;

		if (recvfrom(fd, &number, sizeof(number), 0, &from.any, &size) > 0)
			sendto(fd, &number, sizeof(number), 0, &from.any, size);
	}
	return true;
}
