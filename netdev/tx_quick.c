// SPDX-License-Identifier: GPL-2.0
/*
 * The usual small datagram: a whole IP packet that fits, for a peer that is in use. Finding that
 * out costs a fraction of choosing a transport and building frames. Any doubt goes the long way.
 */
#include <net/ip.h>

#include "ipoib.h"
#include "netdev/tx_quick.h"
#include "packet/offload.h"

/* Fills in as much of @pkt as a checksum needs. Returns false unless it is TCP, UDP or ICMP. */
static bool ipoib_tx_glance(const struct sk_buff *skb, struct ipoib_packet *pkt)
{
	const struct ipoib_header *header = (void *)skb->data;
	const struct ipv6hdr *ipv6 = (void *)(header + 1);
	const struct iphdr *ip = (void *)(header + 1);

	if (skb_headlen(skb) < sizeof(*header) + sizeof(*ip) ||
	    skb_network_offset(skb) != sizeof(*header) || header->encap.flags ||
	    header->encap.proto != skb->protocol)
		return false;

	if (skb->protocol == htons(ETH_P_IP) && ip->version == 4 && ip->ihl == 5 &&
	    !ip_is_fragment(ip))
		*pkt = (struct ipoib_packet) { .l4_offset = sizeof(*ip), .l4_proto = ip->protocol };
	else if (skb->protocol == htons(ETH_P_IPV6) && ipv6->version == 6 &&
		 skb_headlen(skb) >= sizeof(*header) + sizeof(*ipv6))
		*pkt = (struct ipoib_packet) { .l4_offset = sizeof(*ipv6), .l4_proto = ipv6->nexthdr };
	else
		return false;
	return pkt->l4_proto == IPPROTO_TCP || pkt->l4_proto == IPPROTO_UDP ||
	       pkt->l4_proto == IPPROTO_ICMP;
}

static __always_inline bool ipoib_tx_needs_no_work(const struct ipoib_dev *priv,
						   const struct sk_buff *skb)
{
	const struct ipoib_header *header = (void *)skb->data;
	struct ipoib_packet pkt;

	if (skb->len > IPOIB_HARD_HEADER_LEN + READ_ONCE(priv->port.ud_mtu) || skb_is_gso(skb) ||
	    !ipoib_tx_glance(skb, &pkt))
		return false;
	if (READ_ONCE(priv->config.connected) && header->dest.flags & IPOIB_ADDR_RC &&
	    pkt.l4_proto != IPPROTO_ICMP)
		return false;
	if (skb_has_frag_list(skb) || skb_shinfo(skb)->nr_frags >= priv->ud.max_sge ||
	    skb_shinfo(skb)->tx_flags & SKBTX_SW_TSTAMP)
		return false;
	return skb->ip_summed != CHECKSUM_PARTIAL ||
	       ipoib_adapter_can_checksum(skb, &pkt, priv->ud.offloads);
}

/* Under RCU. Returns true if it has made @skb a datagram's frame, and otherwise leaves it alone. */
__always_inline bool ipoib_tx_make_quickly(struct ipoib_dev *priv, struct ipoib_peer_memo *memo,
					   struct sk_buff *skb)
{
	const struct ipoib_addr *dest = (void *)skb->data;
	struct ipoib_peer *peer;
	struct ipoib_ah *ah;

	if (!ipoib_tx_needs_no_work(priv, skb))
		return false;

	peer = ipoib_peer_in_use(priv, dest, memo);
	if (!peer || READ_ONCE(peer->tx.flags) != dest->flags || READ_ONCE(peer->hold.gated) ||
	    !READ_ONCE(peer->watch.used))
		return false;
	ah = rcu_dereference(peer->path.ah);
	if (!ah)
		return false;

	__skb_pull(skb, sizeof(*dest));
	*ipoib_frame(skb) = (struct ipoib_frame) {
		.ah = ah, .qpn = ipoib_addr_qpn(dest), .hw_csum = skb->ip_summed == CHECKSUM_PARTIAL,
	};
	return true;
}
