/* SPDX-License-Identifier: GPL-2.0 */
/* ARP and ND packets, as they are on an IPoIB link. */
#ifndef IPOIB_RESOLUTION_H
#define IPOIB_RESOLUTION_H

#include <linux/if_arp.h>
#include <net/ndisc.h>

#include "packet/wire.h"

struct ipoib_arp_head {
	struct arphdr header;
	struct ipoib_addr sender;
};

struct ipoib_arp_ipv4 {
	struct ipoib_arp_head head;
	__be32 sender_ip;
	struct ipoib_addr target;
	__be32 target_ip;
} __packed;

/* A solicitation or advertisement, up to its options. */
struct ipoib_nd {
	struct ipv6hdr ip;
	struct icmp6hdr icmp;
	struct in6_addr target;
};

/* A solicitation or advertisement whose first option is the sender's link-layer address. */
struct ipoib_nd_head {
	struct ipoib_nd msg;
	struct nd_opt_hdr option;
	u8 padding[2];
	struct ipoib_addr sender;
};

#endif
