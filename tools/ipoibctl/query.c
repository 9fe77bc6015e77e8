// SPDX-License-Identifier: GPL-2.0
/* Asking the driver. A dump is read whole before anything is printed. */
#include <err.h>
#include <errno.h>
#include <linux/genetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ipoibctl.h"

/* The most that the kernel puts in one part of a dump. */
#define BUFFER_SIZE 32768

static char buffer[BUFFER_SIZE] __attribute__((aligned(NLMSG_ALIGNTO)));

static struct nlmsghdr *new_request(int family, int command, int flags)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = family;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	header->cmd = command;
	header->version = IPOIB_GENL_VERSION;
	return request;
}

static void keep(struct records *records, const struct nlmsghdr *message)
{
	size_t size = mnl_nlmsg_get_payload_len(message) - GENL_HDRLEN;
	void *copy = malloc(size);

	records->items = reallocarray(records->items, records->count + 1, sizeof(struct record));
	if (!copy || !records->items)
		err(EXIT_FAILURE, "cannot hold the answer");
	memcpy(copy, mnl_nlmsg_get_payload_offset(message, GENL_HDRLEN), size);
	records->items[records->count++] = (struct record) { copy, size };
}

/* Returns 0 or -errno. mnl_cb_run() would miss the error that ends a dump early. */
static int exchange(struct mnl_socket *socket, const struct nlmsghdr *request,
		    struct records *records)
{
	if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return -errno;

	for (;;) {
		int left = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));
		const struct nlmsghdr *message = (const void *)buffer;

		if (left < 0)
			return -errno;
		for (; mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
			if (mnl_nlmsg_get_payload_len(message) < GENL_HDRLEN)
				return -EBADMSG;
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return *(const int *)mnl_nlmsg_get_payload(message);
			keep(records, message);
		}
	}
}

static int find_family(struct mnl_socket *socket)
{
	struct nlmsghdr *request = new_request(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	struct records answer = {};
	const struct nlattr *id;
	int error;

	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, IPOIB_GENL_NAME);
	error = -exchange(socket, request, &answer);
	if (error == ENOENT)
		errx(EXIT_NO_DRIVER, "the driver is not loaded%s",
		     access("/sys/module/ib_ipoib", F_OK) ? "" :
		     ": the ib_ipoib that is running is another one, such as the kernel's own");

	id = answer.count ? record_find(answer.items, CTRL_ATTR_FAMILY_ID, NULL) : NULL;
	if (!id)
		errx(EXIT_FAILURE, "cannot look up the driver: %s", strerror(error ?: EBADMSG));
	return mnl_attr_get_u16(id);
}

static unsigned int find_interface(const char *name)
{
	unsigned int index = if_nametoindex(name);

	if (!index && errno == ENODEV)
		errx(EXIT_NO_INTERFACE, "%s: no such interface", name);
	if (!index)
		err(EXIT_FAILURE, "cannot look up %s", name);
	return index;
}

struct records query(enum ipoib_genl_command command, const char *interface)
{
	struct mnl_socket *socket = mnl_socket_open(NETLINK_GENERIC);
	struct records records = {};
	struct nlmsghdr *request;
	int error;

	if (!socket || mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID))
		err(EXIT_FAILURE, "cannot open a netlink socket");

	request = new_request(find_family(socket), command, NLM_F_DUMP);
	if (interface)
		mnl_attr_put_u32(request, IPOIB_A_IFINDEX, find_interface(interface));
	error = -exchange(socket, request, &records);
	if (error == ENODEV && interface)
		errx(EXIT_NOT_OURS, "%s: not an interface of this IPoIB driver", interface);
	if (error)
		errx(EXIT_FAILURE, "cannot read from the driver: %s", strerror(error));

	mnl_socket_close(socket);
	return records;
}
