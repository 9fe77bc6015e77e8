// SPDX-License-Identifier: GPL-2.0
/* Reading an IP packet's headers, and deciding what to do if it is too large. */
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/tcp.h>

#include "common/compat.h"
#include "packet/parse.h"

#define IPOIB_TCPOPT_AO 29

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

/* Stops at an authentication header: what it covers must be left alone. */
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

static int ipoib_packet_parse_ipv6(struct sk_buff *skb, struct ipoib_packet *pkt)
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

/* Leaves every IP header in the linear part, which it may move. */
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

	return err || !pskb_network_may_pull(skb, pkt->l4_offset) ? -EINVAL : 0;
}

/* A signature covers the whole segment. Options that cannot be read count as one. */
static bool ipoib_tcp_is_signed(const struct tcphdr *th)
{
	const u8 *option = (const u8 *)(th + 1), *end = (const u8 *)th + th->doff * 4;

	while (option < end && *option != TCPOPT_EOL) {
		if (*option == TCPOPT_NOP) {
			option++;
			continue;
		}
		if (*option == TCPOPT_MD5SIG || *option == IPOIB_TCPOPT_AO ||
		    end - option < 2 || option[1] < 2)
			return true;
		option += option[1];
	}
	return false;
}

static bool ipoib_packet_may_resegment(struct sk_buff *skb, const struct ipoib_packet *pkt,
				       unsigned int mtu)
{
	const struct tcphdr *th;
	unsigned int header_len;

	if (pkt->l4_proto != IPPROTO_TCP || pkt->fragment || skb->encapsulation ||
	    pkt->len != ipoib_packet_len(skb) ||
	    !pskb_network_may_pull(skb, pkt->l4_offset + sizeof(*th)))
		return false;

	th = (void *)skb_network_header(skb) + pkt->l4_offset;
	header_len = pkt->l4_offset + th->doff * 4;
	if (th->doff < 5 || th->syn || th->rst || th->urg ||
	    header_len + TCP_MIN_GSO_SIZE > mtu || !pskb_network_may_pull(skb, header_len))
		return false;

	return !ipoib_tcp_is_signed((void *)skb_network_header(skb) + pkt->l4_offset);
}

/*
 * Multicast is fragmented whatever the sender asked for: no connection can
 * take it, and IPv4 forbids the ICMP error that would explain its loss.
 */
static bool ipoib_packet_may_fragment(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				      bool multicast)
{
	bool local = !skb->skb_iif;

	if (skb->protocol == htons(ETH_P_IP))
		return multicast || !(ip_hdr(skb)->frag_off & htons(IP_DF)) ||
		       (local && skb->ignore_df);
	/* The stack's own fragments lose ignore_df, but keep their socket. */
	if (skb->protocol == htons(ETH_P_IPV6))
		return local && (skb->ignore_df || (skb->sk && (pkt->fragment || multicast)));
	return false;
}

enum ipoib_fit ipoib_packet_fit(struct sk_buff *skb, const struct ipoib_packet *pkt,
				unsigned int mtu, bool multicast)
{
	if (ipoib_packet_len(skb) <= mtu ||
	    (skb_is_gso(skb) && skb_gso_validate_network_len(skb, mtu)))
		return IPOIB_FITS;
	if (ipoib_packet_may_resegment(skb, pkt, mtu))
		return IPOIB_FIT_RESEGMENT;
	return ipoib_packet_may_fragment(skb, pkt, multicast) ? IPOIB_FIT_FRAGMENT : IPOIB_TOO_BIG;
}
