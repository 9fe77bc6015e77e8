// SPDX-License-Identifier: GPL-2.0
/* Checksum and segmentation work: passed to the adapter, or done here. */
#include <linux/udp.h>
#include <net/ip6_checksum.h>
#include <net/tcp.h>

#include "packet/offload.h"

/* Whether the missing checksum is that of the TCP or UDP header after the IP headers. */
bool ipoib_csum_is_outer(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	if (skb->ip_summed != CHECKSUM_PARTIAL || pkt->fragment ||
	    ipoib_csum_start(skb) != pkt->l4_offset)
		return false;
	if (pkt->l4_proto == IPPROTO_TCP)
		return skb->csum_offset == offsetof(struct tcphdr, check);
	return pkt->l4_proto == IPPROTO_UDP && skb->csum_offset == offsetof(struct udphdr, check);
}

/**
 * ipoib_adapter_can_checksum() - can an adapter complete this packet's checksum?
 * @skb: stays the caller's
 * @pkt: the parsed headers of @skb
 * @offloads: the offloads that the adapter has
 *
 * Context: Any context.
 * Return: true only for TCP and UDP, outside a tunnel and without IPv6 extension headers.
 */
bool ipoib_adapter_can_checksum(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				netdev_features_t offloads)
{
	if (skb->encapsulation || !ipoib_csum_is_outer(skb, pkt))
		return false;
	if (skb->protocol == htons(ETH_P_IP))
		return offloads & NETIF_F_IP_CSUM;
	return offloads & NETIF_F_IPV6_CSUM && pkt->l4_offset == sizeof(struct ipv6hdr);
}

/**
 * ipoib_adapter_lso_header_len() - how much of a GSO packet would LSO repeat in each segment?
 * @skb: stays the caller's
 * @pkt: the parsed headers of @skb
 * @offloads: the offloads that the adapter has
 *
 * Context: Any context.
 * Return: The length of the packet's headers, or 0 if the adapter cannot segment the packet.
 */
unsigned int ipoib_adapter_lso_header_len(const struct sk_buff *skb, const struct ipoib_packet *pkt,
					  netdev_features_t offloads)
{
	unsigned int len, type = skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY;

	if (type != ipoib_tcp_gso_type(skb->protocol) || !net_gso_ok(offloads, type) ||
	    skb->len - skb_network_offset(skb) > U16_MAX ||
	    !ipoib_adapter_can_checksum(skb, pkt, offloads) ||
	    skb_headlen(skb) < skb_transport_offset(skb) + sizeof(struct tcphdr))
		return 0;

	len = skb_tcp_all_headers(skb);
	return len <= skb_headlen(skb) && len < skb->len && !tcp_hdr(skb)->cwr ? len : 0;
}

/*
 * Segmenting computes new checksums, which would hide damage to a forwarded packet.
 * So check the old one first, and then mark the checksum as partial.
 */
static int ipoib_tcp_verify_and_defer_csum(struct sk_buff *skb, unsigned int len)
{
	bool ipv4 = skb->protocol == htons(ETH_P_IP);
	__sum16 pseudo;

	pseudo = ipv4 ? ~tcp_v4_check(len, ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, 0) :
			~tcp_v6_check(len, &ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, 0);
	if (skb->ip_summed != CHECKSUM_UNNECESSARY && !skb_is_gso(skb) &&
	    csum_fold(skb_checksum(skb, skb_transport_offset(skb), len, csum_unfold(pseudo))))
		return -EBADMSG;

	tcp_hdr(skb)->check = pseudo;
	return skb_partial_csum_set(skb, skb_transport_offset(skb),
				    offsetof(struct tcphdr, check)) ? 0 : -EINVAL;
}

/**
 * ipoib_tcp_shrink_segments() - make a TCP packet a GSO packet with smaller segments
 * @net: for choosing IP IDs
 * @skb: a packet for which ipoib_packet_fit() returned IPOIB_FIT_RESEGMENT; stays the caller's
 * @pkt: the parsed headers of @skb
 * @mtu: the MTU that each segment must fit
 *
 * Context: The transmit path.
 * Return: 0, -EBADMSG if its checksum is wrong, or another error.
 */
int ipoib_tcp_shrink_segments(struct net *net, struct sk_buff *skb, const struct ipoib_packet *pkt,
			      unsigned int mtu)
{
	struct skb_shared_info *info;
	unsigned int header_len;
	int err;

	/* TCP's retransmit queue shares the GSO fields of a clone. */
	if (skb_unclone(skb, GFP_ATOMIC))
		return -ENOMEM;

	skb_set_transport_header(skb, skb_network_offset(skb) + pkt->l4_offset);
	if (skb->ip_summed != CHECKSUM_PARTIAL) {
		err = ipoib_tcp_verify_and_defer_csum(skb, pkt->len - pkt->l4_offset);
		if (err)
			return err;
	}
	if (!ipoib_csum_is_outer(skb, pkt))
		return -EINVAL;

	header_len = pkt->l4_offset + tcp_hdrlen(skb);
	info = skb_shinfo(skb);
	if (!skb_is_gso(skb))
		info->gso_type = ipoib_tcp_gso_type(skb->protocol);
	info->gso_size = mtu - header_len;
	info->gso_segs = DIV_ROUND_UP(pkt->len - header_len, info->gso_size);

	/*
	 * The segments' IP IDs count up from the packet's ID, and would collide with the IDs of the
	 * sender's next packets. That matters if the segments may be fragmented, so take a fresh
	 * range of IDs.
	 */
	if (skb->protocol == htons(ETH_P_IP) && !(ip_hdr(skb)->frag_off & htons(IP_DF))) {
		__ip_select_ident(net, ip_hdr(skb), info->gso_segs);
		ip_send_check(ip_hdr(skb));
	}
	return 0;
}
