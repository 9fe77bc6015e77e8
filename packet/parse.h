/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PARSE_H
#define IPOIB_PARSE_H

#include <linux/hash.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/skbuff.h>
#include <net/sock.h>

/* What the IP headers say. All zero for a packet that is not IP. */
struct ipoib_packet {
	unsigned int len;	/* as the header gives it */
	unsigned int l4_offset;	/* from the IP header */
	u32 fragment_id;
	u8 l4_proto;
	bool fragment;
	bool later_fragment;
};

int ipoib_packet_parse(struct sk_buff *skb, struct ipoib_packet *pkt);
bool ipoib_packet_is_arp_reply(const struct sk_buff *skb);

static inline bool ipoib_packet_is_icmp(const struct ipoib_packet *pkt)
{
	return pkt->l4_proto == IPPROTO_ICMP || pkt->l4_proto == IPPROTO_ICMPV6;
}

static inline unsigned int ipoib_packet_len(const struct sk_buff *skb)
{
	return skb->len - skb_network_offset(skb);
}

/* Returns whether @skb is an IP packet with a dst entry of the same address family. */
static inline bool ipoib_packet_has_route(const struct sk_buff *skb)
{
	const struct dst_entry *dst = skb_dst(skb);

	return dst && ((skb->protocol == htons(ETH_P_IP) && dst->ops->family == AF_INET) ||
		       (skb->protocol == htons(ETH_P_IPV6) && dst->ops->family == AF_INET6));
}

/*
 * Returns whether @skb comes from an unconnected socket. Such a socket has one send buffer for all
 * its destinations. Packets that wait for one peer must not stay charged to the socket, or they
 * would block its packets to other peers.
 */
static inline bool ipoib_packet_shares_socket(const struct sk_buff *skb)
{
	return skb->sk && READ_ONCE(skb->sk->sk_state) == TCP_CLOSE;
}

/*
 * Identifies a socket by its pointer and its local port. A new socket often reuses the memory of an
 * old socket, but rarely the port as well.
 */
static inline u32 ipoib_socket_id(const struct sock *sk)
{
	return hash_ptr(sk, 32) + sk->sk_num;
}

#endif
