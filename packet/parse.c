// SPDX-License-Identifier: GPL-2.0
/* Reading an IP packet's headers. */
#include <linux/if_arp.h>
#include <net/ip.h>
#include <net/ipv6.h>

#include "packet/parse.h"

static int ipoib_packet_parse_ipv4(struct sk_buff *skb, struct ipoib_packet *pkt)
{
	const struct iphdr *ip;

	if (!pskb_network_may_pull(skb, sizeof(*ip)))
		return -EINVAL;

	ip = ip_hdr(skb);
	pkt->len = ntohs(ip->tot_len);
	pkt->l4_offset = ip->ihl * 4;
	pkt->l4_proto = ip->protocol;
	pkt->fragment = ip_is_fragment(ip);
	pkt->later_fragment = ip->frag_off & htons(IP_OFFSET);
	pkt->fragment_id = ntohs(ip->id);
	return ip->version == 4 && ip->ihl >= 5 ? 0 : -EINVAL;
}

/* Stops at an authentication header, because the data that AH covers must not be changed. */
static int ipoib_packet_skip_ipv6_options(struct sk_buff *skb, struct ipoib_packet *pkt)
{
	while (!pkt->later_fragment && ipv6_ext_hdr(pkt->l4_proto) &&
	       pkt->l4_proto != NEXTHDR_AUTH && pkt->l4_proto != NEXTHDR_NONE) {
		const struct ipv6_opt_hdr *option;
		const struct frag_hdr *frag;

		if (!pskb_network_may_pull(skb, pkt->l4_offset + sizeof(*frag)))
			return -EINVAL;

		option = (void *)skb_network_header(skb) + pkt->l4_offset;
		if (pkt->l4_proto == NEXTHDR_FRAGMENT) {
			frag = (void *)option;
			pkt->fragment = true;
			pkt->later_fragment = frag->frag_off & htons(IP6_OFFSET);
			pkt->fragment_id = ntohl(frag->identification);
			pkt->l4_offset += sizeof(*frag);
		} else {
			pkt->l4_offset += ipv6_optlen(option);
		}
		pkt->l4_proto = option->nexthdr;
	}
	return 0;
}

static noinline int ipoib_packet_parse_ipv6(struct sk_buff *skb, struct ipoib_packet *pkt)
{
	const struct ipv6hdr *ip;

	if (!pskb_network_may_pull(skb, sizeof(*ip)) || ipv6_hdr(skb)->version != 6)
		return -EINVAL;

	ip = ipv6_hdr(skb);
	pkt->len = sizeof(*ip) + ntohs(ip->payload_len);
	pkt->l4_offset = sizeof(*ip);
	pkt->l4_proto = ip->nexthdr;
	if (likely(pkt->l4_proto == IPPROTO_TCP || pkt->l4_proto == IPPROTO_UDP))
		return 0;
	return ipoib_packet_skip_ipv6_options(skb, pkt);
}

/**
 * ipoib_packet_parse() - read a packet's IP headers
 * @skb: stays the caller's. The headers are pulled into its linear part, which may move
 * @pkt: the result
 *
 * Context: Atomic context.
 * Return: 0, also for a packet that is not IP, or -EINVAL.
 */
int ipoib_packet_parse(struct sk_buff *skb, struct ipoib_packet *pkt)
{
	int err;

	*pkt = (struct ipoib_packet) {};
	if (skb->protocol == htons(ETH_P_IP))
		err = ipoib_packet_parse_ipv4(skb, pkt);
	else if (skb->protocol == htons(ETH_P_IPV6))
		err = ipoib_packet_parse_ipv6(skb, pkt);
	else
		return 0;

	/*
	 * The length of a BIG TCP packet does not fit into the IP header, so use the skb's length.
	 */
	if (unlikely(ipoib_packet_len(skb) > U16_MAX) && skb_is_gso(skb) && skb_is_gso_tcp(skb))
		pkt->len = ipoib_packet_len(skb);
	return err || !pskb_network_may_pull(skb, pkt->l4_offset) ? -EINVAL : 0;
}

/* @skb must be an ARP or RARP packet, and is only read. */
bool ipoib_packet_is_arp_reply(const struct sk_buff *skb)
{
	struct arphdr copy;
	const struct arphdr *arp = skb_header_pointer(skb, skb_network_offset(skb), sizeof(copy),
						      &copy);

	return arp && arp->ar_op == htons(ARPOP_REPLY);
}
