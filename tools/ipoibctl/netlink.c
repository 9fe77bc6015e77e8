// SPDX-License-Identifier: GPL-2.0
/* Requests and notifications, on any netlink protocol. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "ipoibctl.h"

/* The most that the kernel puts in one part of a dump. */
#define BUFFER_SIZE	32768
#define REQUEST_SIZE	256
/* Thousands of connections can change at once. The memory is used only while events wait. */
#define BACKLOG_SIZE	(16 << 20)

struct mnl_socket *netlink_open(int protocol)
{
	struct mnl_socket *socket = mnl_socket_open2(protocol, SOCK_CLOEXEC);

	if (!socket || mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID))
		err(EXIT_FAILURE, "cannot open a netlink socket");
	return socket;
}

void netlink_join(struct mnl_socket *socket, unsigned int group)
{
	int fd = mnl_socket_get_fd(socket), size = BACKLOG_SIZE;

	/* The first takes privilege. The second stops at net.core.rmem_max. */
	if ((setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) &&
	     setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size))) ||
	    mnl_socket_setsockopt(socket, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)))
		err(EXIT_FAILURE, "cannot listen for events");
}

struct nlmsghdr *netlink_request(int type, int flags)
{
	static char buffer[REQUEST_SIZE] __attribute__((aligned(NLMSG_ALIGNTO)));
	struct nlmsghdr *request = mnl_nlmsg_put_header(memset(buffer, 0, sizeof(buffer)));

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	return request;
}

/*
 * Returns -EINPROGRESS if the answer goes on, or else 0 or -errno. mnl_cb_run() would miss the
 * error that ends a dump early.
 */
static int receive(struct mnl_socket *socket, take_t take, void *context)
{
	/* Not static: @take may make requests of its own. */
	char buffer[BUFFER_SIZE] __attribute__((aligned(NLMSG_ALIGNTO)));
	int left = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));
	const struct nlmsghdr *message = (const void *)buffer;

	if (left < 0)
		return -errno;
	for (; mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
		if (mnl_nlmsg_get_payload_len(message) < sizeof(int))
			return -EBADMSG;
		if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
			return *(const int *)mnl_nlmsg_get_payload(message);
		if (take)
			take(message, context);
	}
	return -EINPROGRESS;
}

int netlink_exchange(struct mnl_socket *socket, const struct nlmsghdr *request, take_t take,
		     void *context)
{
	int error = -EINPROGRESS;

	if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return -errno;
	while (error == -EINPROGRESS)
		error = receive(socket, take, context);
	return error;
}

int netlink_take_next(struct mnl_socket *socket, take_t take, void *context)
{
	struct pollfd waiting = { .fd = mnl_socket_get_fd(socket), .events = POLLIN };
	int ready = poll(&waiting, 1, 0), error;

	if (!ready)
		return -EAGAIN;
	error = ready < 0 ? -errno : receive(socket, take, context);
	if (error != -EINPROGRESS && error != -ENOBUFS)
		errx(EXIT_FAILURE, "cannot read events: %s", strerror(-error));
	return error == -ENOBUFS ? error : 0;
}

void netlink_dump_route(int type, size_t header, take_t take, void *context)
{
	struct mnl_socket *socket = netlink_open(NETLINK_ROUTE);
	struct nlmsghdr *request = netlink_request(type, NLM_F_DUMP);
	int error;

	mnl_nlmsg_put_extra_header(request, header);
	error = netlink_exchange(socket, request, take, context);
	if (error)
		errx(EXIT_FAILURE, "cannot read the links and neighbours: %s", strerror(-error));
	mnl_socket_close(socket);
}
