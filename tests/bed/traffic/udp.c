// SPDX-License-Identifier: GPL-2.0
/* Checked UDP datagrams: unicast, multicast and broadcast. */
#include <err.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "traffic.h"

#define SENDERS 256
/* Duplicates are recognised within this many datagrams of a sender's newest. */
#define WINDOW 65536
#define SOCKET_BUFFER (64 << 20)

struct header {
	uint32_t sender;
	uint32_t sequence;
	uint32_t size;
};

struct datagram {
	struct header header;
	uint8_t payload[MAX_CHUNK];
};

struct sender {
	/* Sequence numbers plus one, so that zero is "none". */
	uint32_t newest;
	uint32_t seen[WINDOW];
};

static const uint8_t *payload_for(const struct header *header)
{
	return pattern(header->sequence * 7919ULL + header->sender * 509ULL);
}

/* IPv6 uses the same values. */
static int discovery_mode(void)
{
	static const char * const names[] = {
		[IP_PMTUDISC_DONT] = "dont", [IP_PMTUDISC_WANT] = "want",
		[IP_PMTUDISC_DO] = "do", [IP_PMTUDISC_PROBE] = "probe",
	};

	for (int mode = 0; mode <= IP_PMTUDISC_PROBE; mode++)
		if (!strcmp(options.df, names[mode]))
			return mode;
	errx(2, "df=%s: use want, do, dont or probe", options.df);
}

static int open_sender(void)
{
	struct ip_mreqn interface = { .imr_ifindex = if_nametoindex(options.dev) };
	int fd = open_socket(options.addresses, SOCK_DGRAM);

	if (!options.impatient)
		set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER);
	set_option(fd, SOL_SOCKET, SO_BROADCAST, 1);
	if (options.gso && (options.step || options.address_count > 1))
		errx(2, "gso=1 takes one size and one destination");
	if (options.gso)
		set_option(fd, SOL_UDP, UDP_SEGMENT, options.size);
	if (options.addresses->any.sa_family == AF_INET6) {
		set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, discovery_mode());
		set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, interface.imr_ifindex);
		return fd;
	}
	set_option(fd, IPPROTO_IP, IP_TOS, options.tos);
	set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, discovery_mode());
	if (setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &interface, sizeof(interface)))
		err(2, "multicast on %s", options.dev);
	return fd;
}

static void send_one(int fd, const struct datagram *datagram, const union address *to)
{
	long number = datagram->header.sequence + 1L;
	int flags = options.gso && number % options.burst && number != options.count ? MSG_MORE : 0;

	if (options.impatient)
		flags |= MSG_DONTWAIT;
	while (sendto(fd, datagram, datagram->header.size, flags, &to->any, sizeof(*to)) < 0)
		if (count_error() || options.impatient || !keep_going())
			return;
	tally.packets++;
	tally.bytes += datagram->header.size;
}

bool udp_send(void)
{
	static struct datagram datagram;
	int fds[SENDERS];

	if (!options.sockets || options.id + options.sockets > SENDERS)
		errx(2, "sockets=%ld: the senders' ids must be 0 to 255", options.sockets);
	for (int i = 0; i < options.sockets; i++)
		fds[i] = open_sender();

	for (long n = 0; (!options.count || n < options.count) && keep_going(); n++) {
		size_t size = options.size + n * options.step;

		if (size < sizeof(struct header) || size > MAX_CHUNK)
			errx(2, "size %zu is not from 12 to %d", size, MAX_CHUNK);
		datagram.header = (struct header){ options.id + n % options.sockets, n, size };
		memcpy(datagram.payload, payload_for(&datagram.header), size);
		for (int i = 0; i < options.address_count; i++)
			send_one(fds[n % options.sockets], &datagram, &options.addresses[i]);
		if (options.gap_us && (n + 1) % options.burst == 0)
			usleep(options.gap_us);
	}
	return !options.count || tally.packets == options.count * options.address_count;
}

static void join_if_group(int fd, const union address *address)
{
	struct group_req request = { .gr_interface = if_nametoindex(options.dev) };
	bool v4 = address->any.sa_family == AF_INET;

	if (v4 ? !IN_MULTICAST(ntohl(address->v4.sin_addr.s_addr)) :
		 !IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr))
		return;
	memcpy(&request.gr_group, address, sizeof(*address));
	if (setsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, &request,
		       sizeof(request)))
		err(2, "join on %s", options.dev);
}

static bool intact(const struct datagram *datagram, size_t size)
{
	const struct header *header = &datagram->header;

	return size >= sizeof(*header) && size == header->size && header->sender < SENDERS &&
	       !memcmp(datagram->payload, payload_for(header), size - sizeof(*header));
}

static void count_datagram(const struct header *header)
{
	static struct sender senders[SENDERS];
	struct sender *sender = &senders[header->sender];
	uint32_t number = header->sequence + 1;

	if (sender->seen[number % WINDOW] == number) {
		tally.duplicates++;
		return;
	}
	sender->seen[number % WINDOW] = number;
	tally.senders += !sender->newest;
	if (number < sender->newest)
		tally.reordered++;
	else
		sender->newest = number;
	tally.packets++;
	tally.bytes += header->size;
}

bool udp_receive(void)
{
	static struct datagram datagram;
	int fd = open_socket(options.addresses, SOCK_DGRAM);

	set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	if (bind(fd, &options.addresses->any, sizeof(union address)))
		err(2, "bind to port %ld", options.port);
	join_if_group(fd, options.addresses);
	announce_ready();

	while ((!options.count || tally.packets + tally.corrupt < options.count) && keep_going()) {
		ssize_t size = recv(fd, &datagram, sizeof(datagram), 0);

		if (size < 0)
			count_error();
		else if (intact(&datagram, size))
			count_datagram(&datagram.header);
		else
			tally.corrupt++;
	}
	return tally.packets >= options.count;
}
