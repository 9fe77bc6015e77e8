// SPDX-License-Identifier: GPL-2.0
/* Sends IP packets exactly as given, and shows those that an interface receives. */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdio.h>
#include <string.h>

#define SHOWN		80
#define SOCKET_BUFFER	(64 << 20)

static const char usage[] =
	"usage: rawip send HEX...   send these packets, routed by their headers\n"
	"       rawip watch DEV     print the length, checksum state and start of each arrival\n"
	"       rawip watch-out DEV the same for what it sends";

static size_t parse_hex(const char *hex, unsigned char *bytes, size_t room)
{
	static const char digits[] = "0123456789abcdef";
	size_t size = strlen(hex) / 2;

	if (size > room || size < sizeof(struct ip) || strspn(hex, digits) != size * 2)
		errx(2, "not a packet in hex: %.40s", hex);
	for (size_t i = 0; i < size; i++, hex += 2)
		bytes[i] = (strchr(digits, hex[0]) - digits) * 16 + strchr(digits, hex[1]) - digits;
	return size;
}

static void send_packet(const char *hex)
{
	static union {
		struct ip v4;
		struct ip6_hdr v6;
		unsigned char bytes[IP_MAXPACKET];
	} packet;
	size_t size = parse_hex(hex, packet.bytes, sizeof(packet));
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_addr = packet.v6.ip6_dst };
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_addr = packet.v4.ip_dst };
	struct sockaddr *to = packet.v4.ip_v == 4 ? (void *)&v4 : (void *)&v6;
	int fd = socket(to->sa_family, SOCK_RAW, IPPROTO_RAW);

	if (fd < 0 || sendto(fd, &packet, size, 0, to, packet.v4.ip_v == 4 ? sizeof(v4) :
									   sizeof(v6)) < 0)
		err(1, "send");
}

static const char *checksum_state(unsigned int status)
{
	if (status & TP_STATUS_CSUMNOTREADY)
		return "partial";
	return status & TP_STATUS_CSUM_VALID ? "verified" : "unchecked";
}

static void show_next(int fd, int type)
{
	unsigned char bytes[SHOWN];
	struct sockaddr_ll from;
	struct {
		struct cmsghdr header;
		struct tpacket_auxdata data;
	} control;
	struct iovec vector = { bytes, sizeof(bytes) };
	struct msghdr message = {
		.msg_name = &from, .msg_namelen = sizeof(from),
		.msg_iov = &vector, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};
	ssize_t size = recvmsg(fd, &message, 0);

	if (size < 0)
		err(1, "receive");
	if (from.sll_pkttype != type ||
	    (from.sll_protocol != htons(ETH_P_IP) && from.sll_protocol != htons(ETH_P_IPV6)))
		return;

	printf("%u %s ", control.data.tp_len, checksum_state(control.data.tp_status));
	for (ssize_t i = 0; i < size; i++)
		printf("%02x", bytes[i]);
	putchar('\n');
	fflush(stdout);
}

static void watch(const char *dev, int type)
{
	struct sockaddr_ll link = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = if_nametoindex(dev),
	};
	int fd = socket(AF_PACKET, SOCK_DGRAM, 0), on = 1, room = SOCKET_BUFFER;

	if (fd < 0 || !link.sll_ifindex ||
	    setsockopt(fd, SOL_PACKET, PACKET_AUXDATA, &on, sizeof(on)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) ||
	    bind(fd, (struct sockaddr *)&link, sizeof(link)))
		err(2, "cannot listen on %s", dev);
	fputs("ready\n", stderr);
	for (;;)
		show_next(fd, type);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "watch"))
		watch(argv[2], PACKET_HOST);
	if (argc == 3 && !strcmp(argv[1], "watch-out"))
		watch(argv[2], PACKET_OUTGOING);
	if (argc < 3 || strcmp(argv[1], "send"))
		errx(2, "%s", usage);
	for (int i = 2; i < argc; i++)
		send_packet(argv[i]);
	return 0;
}
