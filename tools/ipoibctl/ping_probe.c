// SPDX-License-Identifier: GPL-2.0
/* The packets that ping sends. Any IP host answers them, so the peer needs no program. */
#include <err.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "ping.h"

#define ASK_EVERY_US	500000
#define ND_HOP_LIMIT	255

struct arp_packet {
	struct arphdr header;
	uint8_t sender[INFINIBAND_ALEN];
	struct in_addr sender_ip;
	uint8_t target[INFINIBAND_ALEN];
	struct in_addr target_ip;
};

/* struct sockaddr_ll ends in room for only 8 bytes of an address. */
union link_address {
	struct sockaddr any;
	struct sockaddr_ll link;
	uint8_t bytes[offsetof(struct sockaddr_ll, sll_addr) + INFINIBAND_ALEN];
};

static int checked_socket(int fd)
{
	if (fd < 0 && errno == EPERM)
		errx(EXIT_FAILURE, "ping needs CAP_NET_RAW over this network namespace");
	if (fd < 0)
		err(EXIT_FAILURE, "cannot open a socket");
	return fd;
}

static int open_ip_socket(const struct target *target, int type, int protocol)
{
	int fd = socket(target->ip.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (setsockopt(checked_socket(fd), SOL_SOCKET, SO_BINDTODEVICE, target->ifname,
		       strlen(target->ifname)))
		checked_socket(-1);
	return fd;
}

static bool wait_for(int fd, short events, uint64_t deadline)
{
	struct pollfd waiting = { .fd = fd, .events = events };
	uint64_t now = now_us();

	return now < deadline && poll(&waiting, 1, howmany(deadline - now, 1000)) > 0;
}

int probe_open_question(const struct target *target)
{
	const struct sockaddr_ll link = { AF_PACKET, htons(ETH_P_ARP), target->ifindex };
	int fd, hops = ND_HOP_LIMIT;

	if (target->ip.any.sa_family == AF_INET6) {
		fd = open_ip_socket(target, SOCK_RAW, IPPROTO_ICMPV6);
		if (setsockopt(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, &hops, sizeof(hops)))
			checked_socket(-1);
		return fd;
	}
	fd = checked_socket(socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (bind(fd, (const struct sockaddr *)&link, sizeof(link)))
		checked_socket(-1);
	return fd;
}

/* Any error but a firewall's is left to show as a missing answer. */
void probe_send_udp(const struct target *target, size_t size)
{
	int fd = open_ip_socket(target, SOCK_DGRAM, 0);
	void *zeros = allocated(calloc(1, size));

	if (sendto(fd, zeros, size, 0, &target->ip.any, sizeof(target->ip)) < 0 && errno == EPERM)
		errx(EXIT_FAILURE, "this host's firewall refuses UDP to that port; see --port");
	free(zeros);
	close(fd);
}

static void send_arp(const struct target *target, int fd, const uint8_t *own_address)
{
	struct arp_packet request = {
		.header = { htons(ARPHRD_INFINIBAND), htons(ETH_P_IP), INFINIBAND_ALEN,
			    sizeof(struct in_addr), htons(ARPOP_REQUEST) },
		.sender_ip = target->source,
		.target_ip = target->ip.v4.sin_addr,
	};
	union link_address to = {
		.link = { AF_PACKET, htons(ETH_P_ARP), target->ifindex,
			  .sll_halen = INFINIBAND_ALEN },
	};

	memcpy(request.sender, own_address, INFINIBAND_ALEN);
	memcpy(to.bytes + offsetof(struct sockaddr_ll, sll_addr), target->address, INFINIBAND_ALEN);
	sendto(fd, &request, sizeof(request), 0, &to.any, sizeof(to));
}

static void send_solicitation(const struct target *target, int fd)
{
	const struct nd_neighbor_solicit request = {
		.nd_ns_type = ND_NEIGHBOR_SOLICIT, .nd_ns_target = target->ip.v6.sin6_addr,
	};
	union ip_address to = target->ip;

	/* A raw socket takes a port for a protocol's number. */
	to.v6.sin6_port = 0;
	sendto(fd, &request, sizeof(request), 0, &to.any, sizeof(to));
}

static bool take_answer(const struct target *target, int fd)
{
	union {
		struct arp_packet arp;
		struct nd_neighbor_advert nd;
	} packet = {};

	if (recv(fd, &packet, sizeof(packet), 0) < 0)
		return false;
	if (target->ip.any.sa_family == AF_INET)
		return packet.arp.header.ar_op == htons(ARPOP_REPLY) &&
		       packet.arp.sender_ip.s_addr == target->ip.v4.sin_addr.s_addr;
	return packet.nd.nd_na_type == ND_NEIGHBOR_ADVERT &&
	       IN6_ARE_ADDR_EQUAL(&packet.nd.nd_na_target, &target->ip.v6.sin6_addr);
}

bool probe_ask(const struct target *target, int fd, const uint8_t *own_address, uint64_t deadline)
{
	/* The answer to the stack's own question may have come to this socket too. */
	while (now_us() < deadline && recv(fd, NULL, 0, 0) >= 0)
		;
	while (now_us() < deadline) {
		uint64_t again = MIN(now_us() + ASK_EVERY_US, deadline);

		if (target->ip.any.sa_family == AF_INET)
			send_arp(target, fd, own_address);
		else
			send_solicitation(target, fd);
		while (wait_for(fd, POLLIN, again))
			if (take_answer(target, fd))
				return true;
	}
	return false;
}

bool probe_call_tcp(const struct target *target, uint64_t deadline)
{
	int fd = open_ip_socket(target, SOCK_STREAM, 0), error = 0;
	socklen_t size = sizeof(error);
	bool answered = !connect(fd, &target->ip.any, sizeof(target->ip));

	if (!answered && errno == EINPROGRESS && wait_for(fd, POLLOUT, deadline) &&
	    !getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size))
		answered = error != ETIMEDOUT;
	close(fd);
	return answered;
}
