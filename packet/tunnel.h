/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TUNNEL_H
#define IPOIB_TUNNEL_H

#include <linux/netdev_features.h>
#include <linux/udp.h>

#include "packet/parse.h"

#define IPOIB_TUNNEL_GSO_TYPES	(SKB_GSO_UDP_TUNNEL | SKB_GSO_UDP_TUNNEL_CSUM | SKB_GSO_GRE | \
				 SKB_GSO_GRE_CSUM | SKB_GSO_IPXIP4 | SKB_GSO_IPXIP6)
#define IPOIB_TUNNEL_FEATURES	((netdev_features_t)IPOIB_TUNNEL_GSO_TYPES << NETIF_F_GSO_SHIFT)

/* TCP in a tunnel, as its headers have it. Offsets count from the outer IP header. */
struct ipoib_tunnel {
	unsigned int gso_type;
	__be16 carries;		/* Ethernet, IPv4 or IPv6 */
	unsigned int payload;	/* the offset of the carried Ethernet or IP header */
	unsigned int ip;
	unsigned int tcp;
	unsigned int tcp_len;	/* the length of the TCP header */
};

bool ipoib_tunnel_is_ambiguous(const struct udphdr *udp);
bool ipoib_tunnel_parse(const struct sk_buff *skb, const struct ipoib_packet *pkt,
			struct ipoib_tunnel *tunnel);
int ipoib_tunnel_reopen_csum(struct sk_buff *skb, const struct ipoib_packet *pkt);
void ipoib_tunnel_mark(struct sk_buff *skb, const struct ipoib_packet *pkt,
		       const struct ipoib_tunnel *tunnel);

#endif
