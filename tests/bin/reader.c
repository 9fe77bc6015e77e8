// SPDX-License-Identifier: GPL-2.0
/* Reads IPv4 packets in one of the ways that programs do, and checks TCP's and UDP's checksums. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <linux/if_xdp.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LINK_HEADER	24
#define FRAMES		512
#define FRAME_SIZE	2048
#define SOCKET_BUFFER	(64 << 20)

static const char usage[] =
	"usage: reader packet|xdp|tun DEV    print each packet's length, protocol and verdict\n"
	"       reader raw PROTOCOL          the same from a raw socket\n"
	"       reader nfqueue NUMBER        the same from a queue, whose packets it keeps\n"
	"       reader gro PORT              the same from a socket that asks for joined datagrams\n"
	"       reader relay PORT A B        the same, and relay them between two hosts";

static unsigned char buffer[1 << 17] __attribute__((aligned(8)));

static int must(int result, const char *what)
{
	if (result < 0)
		err(2, "%s", what);
	return result;
}

static int open_socket(int family, int type, int protocol)
{
	int fd = must(socket(family, type, protocol), "socket"), room = SOCKET_BUFFER;

	must(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)), "SO_RCVBUFFORCE");
	return fd;
}

static void show(const unsigned char *ip, size_t size)
{
	size_t start = (ip[0] & 15) * 4;
	unsigned long sum = ip[9] + size - start;

	if (ip[0] >> 4 != 4)
		return;
	for (size_t i = offsetof(struct ip, ip_src); i < sizeof(struct ip); i++)
		sum += i % 2 ? ip[i] : ip[i] << 8;
	for (size_t i = start; i < size; i++)
		sum += i % 2 ? ip[i] : ip[i] << 8;
	printf("%zu %d %s\n", size, ip[9], sum % 0xffff ? "wrong" : "right");
}

static void show_all(int fd)
{
	fputs("ready\n", stderr);
	for (;;)
		show(buffer, must(read(fd, buffer, sizeof(buffer)), "read"));
}

static int open_packet_socket(const char *dev)
{
	struct sockaddr_ll link = { AF_PACKET, htons(ETH_P_IP), if_nametoindex(dev) };
	int fd = open_socket(AF_PACKET, SOCK_DGRAM, 0);

	must(bind(fd, (struct sockaddr *)&link, sizeof(link)), dev);
	return fd;
}

static int open_tun(const char *dev)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
	int fd = must(open("/dev/net/tun", O_RDWR), "/dev/net/tun");

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", dev);
	must(ioctl(fd, TUNSETIFF, &request), dev);
	return fd;
}

static void read_queue(int number)
{
	struct {
		struct nlmsghdr header;
		struct nfgenmsg queue;
		struct nlattr command_attr;
		struct nfqnl_msg_config_cmd command;
		struct nlattr params_attr;
		struct nfqnl_msg_config_params params;
	} request = {
		{ sizeof(request), NFNL_SUBSYS_QUEUE << 8 | NFQNL_MSG_CONFIG, NLM_F_REQUEST },
		{ .res_id = htons(number) },
		{ NLA_HDRLEN + sizeof(request.command), NFQA_CFG_CMD }, { NFQNL_CFG_CMD_BIND },
		{ NLA_HDRLEN + sizeof(request.params), NFQA_CFG_PARAMS },
		{ htonl(0xffff), NFQNL_COPY_PACKET },
	};
	int fd = open_socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER);

	must(write(fd, &request, sizeof(request)), "binding the queue");
	fputs("ready\n", stderr);
	for (;;) {
		int size = must(read(fd, buffer, sizeof(buffer)), "read");
		struct nlattr *attr;

		if (((struct nlmsghdr *)buffer)->nlmsg_type == NLMSG_ERROR)
			errx(2, "the queue was refused");
		for (int at = NLMSG_SPACE(sizeof(struct nfgenmsg)); at < size;
		     at += NLA_ALIGN(attr->nla_len)) {
			attr = (struct nlattr *)(buffer + at);
			if (attr->nla_type == NFQA_PAYLOAD)
				show(buffer + at + NLA_HDRLEN, attr->nla_len - NLA_HDRLEN);
		}
	}
}

static int bpf(int command, union bpf_attr *attr)
{
	return must(syscall(SYS_bpf, command, attr, sizeof(*attr)), "bpf");
}

/* Frames of 1000 bytes or more go to the socket. The others, such as ARP, go to the stack. */
static void redirect_to(int socket, int index)
{
	static union bpf_attr make = {
		.map_type = BPF_MAP_TYPE_XSKMAP, .key_size = 4, .value_size = 4, .max_entries = 1,
	}, put, load, attach;
	int map = bpf(BPF_MAP_CREATE, &make), key = 0;
	struct bpf_insn program[] = {
		{ BPF_LDX | BPF_MEM | BPF_W, 2, 1, offsetof(struct xdp_md, data) },
		{ BPF_LDX | BPF_MEM | BPF_W, 3, 1, offsetof(struct xdp_md, data_end) },
		{ BPF_ALU64 | BPF_ADD, 2, .imm = 1000 },
		{ BPF_ALU64 | BPF_MOV, 0, .imm = XDP_PASS },
		{ BPF_JMP | BPF_JGT | BPF_X, 2, 3, 5 },
		{ BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_FD, .imm = map }, {},
		{ BPF_ALU64 | BPF_MOV, 2 },
		{ BPF_ALU64 | BPF_MOV, 3 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect_map },
		{ BPF_JMP | BPF_EXIT },
	};

	put.map_fd = map;
	put.key = (uintptr_t)&key;
	put.value = (uintptr_t)&socket;
	bpf(BPF_MAP_UPDATE_ELEM, &put);
	load.prog_type = BPF_PROG_TYPE_XDP;
	load.insn_cnt = sizeof(program) / sizeof(*program);
	load.insns = (uintptr_t)program;
	load.license = (uintptr_t)"GPL";
	attach.link_create.prog_fd = bpf(BPF_PROG_LOAD, &load);
	attach.link_create.target_ifindex = index;
	attach.link_create.attach_type = BPF_XDP;
	attach.link_create.flags = XDP_FLAGS_SKB_MODE;
	bpf(BPF_LINK_CREATE, &attach);
}

static void *map_ring(int fd, const struct xdp_ring_offset *ring, off_t which)
{
	void *map = mmap(NULL, ring->desc + FRAMES * sizeof(uint64_t) *
			 (which == XDP_PGOFF_RX_RING ? 2 : 1), PROT_READ | PROT_WRITE, MAP_SHARED,
			 fd, which);

	if (map == MAP_FAILED)
		err(2, "mmap");
	return map;
}

/* Each frame is used once. */
static void read_xdp(const char *dev)
{
	static unsigned char frames[FRAMES * FRAME_SIZE] __attribute__((aligned(1 << 16)));
	static const int rings[] = { XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING, XDP_RX_RING };
	struct xdp_umem_reg memory = { (uintptr_t)frames, sizeof(frames), FRAME_SIZE };
	struct sockaddr_xdp link = { AF_XDP, XDP_COPY, if_nametoindex(dev) };
	struct pollfd ready = { must(socket(AF_XDP, SOCK_RAW, 0), "socket"), POLLIN };
	struct xdp_mmap_offsets at;
	socklen_t size = sizeof(at);
	int count = FRAMES;
	void *fill, *rx;

	must(setsockopt(ready.fd, SOL_XDP, XDP_UMEM_REG, &memory, sizeof(memory)), "XDP_UMEM_REG");
	for (int i = 0; i < 3; i++)
		must(setsockopt(ready.fd, SOL_XDP, rings[i], &count, sizeof(count)), "a ring");
	must(getsockopt(ready.fd, SOL_XDP, XDP_MMAP_OFFSETS, &at, &size), "XDP_MMAP_OFFSETS");
	fill = map_ring(ready.fd, &at.fr, XDP_UMEM_PGOFF_FILL_RING);
	rx = map_ring(ready.fd, &at.rx, XDP_PGOFF_RX_RING);
	for (int i = 0; i < FRAMES; i++)
		((uint64_t *)(fill + at.fr.desc))[i] = i * FRAME_SIZE;
	*(uint32_t *)(fill + at.fr.producer) = FRAMES;
	must(bind(ready.fd, (struct sockaddr *)&link, sizeof(link)), dev);
	redirect_to(ready.fd, link.sxdp_ifindex);

	fputs("ready\n", stderr);
	for (int i = 0; i < FRAMES && must(poll(&ready, 1, -1), "poll"); i++) {
		const struct xdp_desc *frame = (struct xdp_desc *)(rx + at.rx.desc) + i;

		show(frames + frame->addr + LINK_HEADER, frame->len - LINK_HEADER);
		*(uint32_t *)(rx + at.rx.consumer) = i + 1;
	}
}

static void read_joined(int port)
{
	struct sockaddr_in6 address = { AF_INET6, htons(port) };
	int fd = open_socket(AF_INET6, SOCK_DGRAM, 0), on = 1;

	must(setsockopt(fd, IPPROTO_UDP, UDP_GRO, &on, sizeof(on)), "UDP_GRO");
	must(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	fputs("ready\n", stderr);
	for (;;)
		printf("%d %d unread\n", must(read(fd, buffer, sizeof(buffer)), "read"),
		       IPPROTO_UDP);
}

static void relay(int port, in_addr_t a, in_addr_t b)
{
	struct sockaddr_in address = { AF_INET, htons(port) };
	int fd = open_socket(AF_INET, SOCK_DGRAM, 0);
	socklen_t len = sizeof(address);

	must(bind(fd, (struct sockaddr *)&address, len), "bind");
	fputs("ready\n", stderr);
	for (;;) {
		int size = must(recvfrom(fd, buffer, sizeof(buffer), 0, (struct sockaddr *)&address,
					 &len), "receive");

		printf("%d %d unread\n", size, IPPROTO_UDP);
		address.sin_addr.s_addr = address.sin_addr.s_addr == a ? b : a;
		address.sin_port = htons(port);
		must(sendto(fd, buffer, size, 0, (struct sockaddr *)&address, len), "send");
	}
}

int main(int argc, char **argv)
{
	const char *way = argc == 3 ? argv[1] : "";

	setlinebuf(stdout);
	if (!strcmp(way, "packet"))
		show_all(open_packet_socket(argv[2]));
	else if (!strcmp(way, "raw"))
		show_all(open_socket(AF_INET, SOCK_RAW, atoi(argv[2])));
	else if (!strcmp(way, "tun"))
		show_all(open_tun(argv[2]));
	else if (!strcmp(way, "nfqueue"))
		read_queue(atoi(argv[2]));
	else if (!strcmp(way, "xdp"))
		read_xdp(argv[2]);
	else if (!strcmp(way, "gro"))
		read_joined(atoi(argv[2]));
	else if (argc == 5 && !strcmp(argv[1], "relay"))
		relay(atoi(argv[2]), inet_addr(argv[3]), inet_addr(argv[4]));
	else
		errx(2, "%s", usage);
	return 0;
}
