// SPDX-License-Identifier: GPL-2.0
/*
 * Dumps a command of the netdev netlink family, which Debian 12 has no tool for. Each message
 * becomes a line of "attribute=value", by number. A second argument is the statistics' scope.
 */
#include <err.h>
#include <errno.h>
#include <linux/genetlink.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define QSTATS_SCOPE 4

static uint16_t family;

static void ask(int fd, int type, int flags, int command, int attribute, const void *value,
		size_t len)
{
	struct {
		struct nlmsghdr header;
		struct genlmsghdr genl;
		struct nlattr attribute;
		char value[8];
	} request = {
		{ NLMSG_LENGTH(GENL_HDRLEN), type, NLM_F_REQUEST | flags },
		{ command, 1 },
		{ NLA_HDRLEN + len, attribute },
	};

	memcpy(request.value, value, len);
	if (len)
		request.header.nlmsg_len += NLA_HDRLEN + NLA_ALIGN(len);
	if (send(fd, &request, request.header.nlmsg_len, 0) < 0)
		err(1, "send");
}

static void show(struct nlmsghdr *header)
{
	void *at = NLMSG_DATA(header) + GENL_HDRLEN, *end = (void *)header + header->nlmsg_len;

	for (struct nlattr *attr; attr = at, at < end; at += NLA_ALIGN(attr->nla_len)) {
		void *value = at + NLA_HDRLEN;
		uint64_t wide;

		if (header->nlmsg_type == GENL_ID_CTRL) {
			if (attr->nla_type == CTRL_ATTR_FAMILY_ID)
				family = *(uint16_t *)value;
		} else if (attr->nla_len == NLA_HDRLEN + sizeof(wide)) {
			memcpy(&wide, value, sizeof(wide));
			printf("%u=%llu ", attr->nla_type, (unsigned long long)wide);
		} else if (attr->nla_len == NLA_HDRLEN + sizeof(uint32_t)) {
			printf("%u=%u ", attr->nla_type, *(uint32_t *)value);
		}
	}
	if (header->nlmsg_type != GENL_ID_CTRL)
		putchar('\n');
}

static void read_answers(int fd)
{
	static struct nlmsghdr buffer[2048];
	int len;

	while ((len = recv(fd, buffer, sizeof(buffer), 0)) > 0) {
		for (struct nlmsghdr *at = buffer; NLMSG_OK(at, len); at = NLMSG_NEXT(at, len)) {
			if (at->nlmsg_type != NLMSG_DONE && at->nlmsg_type != NLMSG_ERROR) {
				show(at);
				continue;
			}
			errno = -*(int *)NLMSG_DATA(at);
			if (errno)
				err(1, "the kernel's answer");
			return;
		}
	}
	err(1, "recv");
}

int main(int argc, char **argv)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);
	uint32_t scope = argc > 2 ? atoi(argv[2]) : 0;

	if (argc < 2)
		errx(2, "usage: netdevdump COMMAND [SCOPE]");
	ask(fd, GENL_ID_CTRL, NLM_F_ACK, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, "netdev",
	    sizeof("netdev"));
	read_answers(fd);
	ask(fd, family, NLM_F_DUMP, atoi(argv[1]), QSTATS_SCOPE, &scope, scope ? sizeof(scope) : 0);
	read_answers(fd);
	return 0;
}
