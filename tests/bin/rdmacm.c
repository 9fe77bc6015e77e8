// SPDX-License-Identifier: GPL-2.0
/*
 * Uses rdma_cm by IP address. The simulator has no user-space verbs, which
 * librdmacm needs, so this talks to rdma_ucm itself and names a QP that it never makes.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <arpa/inet.h>
#include <rdma/rdma_user_cm.h>

#define PORT		7471
#define TIMEOUT_MS	20000
#define QP_TYPE_RC	2
#define QP_TYPE_UD	4

/* The kernel's headers do not export these. */
enum event {
	ADDR_RESOLVED = 0,
	ROUTE_RESOLVED = 2,
	CONNECT_REQUEST = 4,
	CONNECT_RESPONSE = 5,
	ESTABLISHED = 9,
	MULTICAST_JOIN = 12,
};

static const char usage[] =
	"usage: rdmacm listen ADDRESS | connect ADDRESS | join LOCAL-ADDRESS GROUP";
static const struct rdma_ucm_conn_param bare_qp = { .qp_num = 0xabcd, .valid = 1 };
static int channel;

static void submit(const char *name, uint32_t command, const void *in, size_t size, size_t out)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		char body[512];
	} message = { { .cmd = command, .in = size, .out = out } };

	memcpy(message.body, in, size);
	if (write(channel, &message, sizeof(message.header) + size) < 0)
		err(1, "%s", name);
}

#define SUBMIT(command, in, out) \
	submit(#command, RDMA_USER_CM_CMD_##command, &(in), sizeof(in), out)

static struct sockaddr_in6 parse(const char *text)
{
	union {
		struct sockaddr_in6 v6;
		struct sockaddr_in v4;
	} address = { .v6.sin6_port = htons(PORT) };

	if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1)
		address.v4.sin_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &address.v6.sin6_addr) == 1)
		address.v6.sin6_family = AF_INET6;
	else
		errx(2, "%s is no IP address", text);
	return address.v6;
}

static uint32_t create_id(uint16_t port_space, uint8_t qp_type)
{
	struct rdma_ucm_create_id_resp created;
	/* An ID without a uid gets no events. */
	struct rdma_ucm_create_id request = {
		.uid = 1, .response = (uintptr_t)&created, .ps = port_space, .qp_type = qp_type,
	};

	SUBMIT(CREATE_ID, request, sizeof(created));
	return created.id;
}

static void bind_id(uint32_t id, const char *address)
{
	struct rdma_ucm_bind_ip request = { .id = id, .addr = parse(address) };

	SUBMIT(BIND_IP, request, 0);
}

static uint32_t expect(enum event wanted)
{
	struct rdma_ucm_event_resp event;
	struct rdma_ucm_get_event request = { .response = (uintptr_t)&event };

	SUBMIT(GET_EVENT, request, sizeof(event));
	if (event.event != wanted)
		errx(1, "event %u with status %d, not event %u", event.event, event.status, wanted);
	return event.id;
}

/* Closing the channel would disconnect, or leave the group, before the test has looked. */
static void report_and_stay(uint32_t id)
{
	struct rdma_ucm_query_route_resp route;
	struct rdma_ucm_query request = { .id = id, .response = (uintptr_t)&route };
	char local[INET6_ADDRSTRLEN], remote[INET6_ADDRSTRLEN];

	SUBMIT(QUERY_ROUTE, request, sizeof(route));
	printf("established port=%u pkey=0x%04x local=%s remote=%s\n", route.port_num,
	       ntohs(route.ib_route[0].pkey),
	       inet_ntop(AF_INET6, route.ib_route[0].sgid, local, sizeof(local)),
	       inet_ntop(AF_INET6, route.ib_route[0].dgid, remote, sizeof(remote)));
	pause();
}

static void serve(const char *address)
{
	struct rdma_ucm_listen listener = {
		.id = create_id(RDMA_PS_TCP, QP_TYPE_RC), .backlog = 1,
	};
	struct rdma_ucm_accept reply = { .uid = 1, .conn_param = bare_qp };

	bind_id(listener.id, address);
	SUBMIT(LISTEN, listener, 0);
	puts("listening");
	reply.id = expect(CONNECT_REQUEST);
	SUBMIT(ACCEPT, reply, 0);
	expect(ESTABLISHED);
	report_and_stay(reply.id);
}

static void call(const char *address)
{
	uint32_t id = create_id(RDMA_PS_TCP, QP_TYPE_RC);
	struct rdma_ucm_resolve_ip peer = {
		.id = id, .dst_addr = parse(address), .timeout_ms = TIMEOUT_MS,
	};
	struct rdma_ucm_resolve_route route = { .id = id, .timeout_ms = TIMEOUT_MS };
	struct rdma_ucm_connect request = { .id = id, .conn_param = bare_qp };
	struct rdma_ucm_accept ready = { .id = id };

	SUBMIT(RESOLVE_IP, peer, 0);
	expect(ADDR_RESOLVED);
	SUBMIT(RESOLVE_ROUTE, route, 0);
	expect(ROUTE_RESOLVED);
	SUBMIT(CONNECT, request, 0);
	expect(CONNECT_RESPONSE);
	SUBMIT(ACCEPT, ready, 0);
	report_and_stay(id);
}

static void join(const char *address, const char *group)
{
	struct rdma_ucm_create_id_resp joined;
	struct rdma_ucm_join_ip_mcast request = {
		.id = create_id(RDMA_PS_IPOIB, QP_TYPE_UD), .addr = parse(group),
		.response = (uintptr_t)&joined,
	};

	bind_id(request.id, address);
	SUBMIT(JOIN_IP_MCAST, request, sizeof(joined));
	expect(MULTICAST_JOIN);
	report_and_stay(request.id);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	channel = open("/dev/infiniband/rdma_cm", O_RDWR);
	if (channel < 0)
		err(1, "is rdma_ucm loaded? /dev/infiniband/rdma_cm");

	if (argc == 3 && !strcmp(argv[1], "listen"))
		serve(argv[2]);
	else if (argc == 3 && !strcmp(argv[1], "connect"))
		call(argv[2]);
	else if (argc == 4 && !strcmp(argv[1], "join"))
		join(argv[2], argv[3]);
	errx(2, "%s", usage);
}
