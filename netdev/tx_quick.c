// SPDX-License-Identifier: GPL-2.0
/*
 * A shortcut for the usual datagram: an IP packet that the adapter can take as it is, for a peer
 * that is in use or a group that has been joined. Recognising such a packet costs a fraction of
 * choosing a transport and building frames. In any doubt, the packet is left to the full transmit
 * path in tx.c.
 */
#include <net/ip.h>

#include "ipoib.h"
#include "netdev/tx_quick.h"
#include "packet/offload.h"

/*
 * Fills in as much of @pkt as the checks for offloads need. Returns false unless the packet is TCP,
 * UDP or ICMP (not ICMPv6), unfragmented, and without IP options or extension headers.
 */
static bool ipoib_tx_glance(const struct sk_buff *skb, struct ipoib_packet *pkt)
{
	const struct ipoib_header *header = (void *)skb->data;
	const struct ipv6hdr *ipv6 = (void *)(header + 1);
	const struct iphdr *ip = (void *)(header + 1);

	if (unlikely(skb_headlen(skb) < sizeof(*header) + sizeof(*ip) ||
		     skb_network_offset(skb) != sizeof(*header) || header->encap.flags ||
		     header->encap.proto != skb->protocol))
		return false;

	if (skb->protocol == htons(ETH_P_IP) &&
	    likely(ip->version == 4 && ip->ihl == 5 && !ip_is_fragment(ip)))
		*pkt = (struct ipoib_packet) { .l4_offset = sizeof(*ip), .l4_proto = ip->protocol };
	else if (skb->protocol == htons(ETH_P_IPV6) && ipv6->version == 6 &&
		 skb_headlen(skb) >= sizeof(*header) + sizeof(*ipv6))
		*pkt = (struct ipoib_packet) {
			.l4_offset = sizeof(*ipv6), .l4_proto = ipv6->nexthdr
		};
	else
		return false;
	pkt->len = skb->len - sizeof(*header);
	return pkt->l4_proto == IPPROTO_TCP || pkt->l4_proto == IPPROTO_UDP ||
	       pkt->l4_proto == IPPROTO_ICMP;
}

static bool ipoib_tx_is_for_ud(const struct ipoib_dev *priv, const struct sk_buff *skb,
			       const struct ipoib_packet *pkt)
{
	const struct ipoib_addr *dest = (void *)skb->data;

	return !READ_ONCE(priv->config.connected) || !(dest->flags & IPOIB_ADDR_RC) ||
	       pkt->l4_proto == IPPROTO_ICMP || ipoib_addr_is_multicast(dest);
}

/*
 * Returns the frame's lso_header_len, which is 0 for a packet without GSO. Returns -1 if the
 * adapter cannot take the packet as it is.
 */
static int ipoib_tx_leave_to_adapter(const struct ipoib_dev *priv, const struct sk_buff *skb,
				     const struct ipoib_packet *pkt)
{
	unsigned int len, most = IPOIB_HARD_HEADER_LEN + READ_ONCE(priv->port.ud_mtu);
	const struct skb_shared_info *info = skb_shinfo(skb);

	if (unlikely(info->frag_list || info->nr_frags >= priv->ud.max_sge ||
		     info->tx_flags & SKBTX_SW_TSTAMP))
		return -1;

	if (skb_is_gso(skb)) {
		len = ipoib_adapter_lso_header_len(skb, pkt, priv->ud.offloads);
		return len && len + info->gso_size <= most ? len - INFINIBAND_ALEN : -1;
	}
	if (skb->ip_summed == CHECKSUM_PARTIAL &&
	    !ipoib_adapter_can_checksum(skb, pkt, priv->ud.offloads))
		return -1;
	return likely(skb->len <= most) ? 0 : -1;
}

/*
 * Returns the address handle for the packet's peer. Returns NULL if there is none, if the packet
 * has to wait behind earlier packets, or if the full transmit path has to update the peer's state.
 */
static struct ipoib_ah *ipoib_tx_settled_path(struct ipoib_dev *priv, const struct sk_buff *skb,
					      struct ipoib_peer_memo *memo)
{
	const struct ipoib_addr *dest = (void *)skb->data;
	struct ipoib_peer *peer = ipoib_peer_in_use(priv, dest, memo);

	if (unlikely(!peer || READ_ONCE(peer->tx.flags) != dest->flags ||
		     READ_ONCE(peer->hold.gated) || !READ_ONCE(peer->watch.used)))
		return NULL;
	/* Just after a change to datagram mode, earlier packets can still be on a connection. */
	if (!READ_ONCE(priv->config.connected) && unlikely(ipoib_peer_has_route(peer)))
		return NULL;
	return ipoib_path_ah(peer, skb);
}

static struct ipoib_ah *ipoib_tx_joined_group(struct ipoib_dev *priv, const struct ipoib_addr *dest)
{
	struct ipoib_group *group = ipoib_mcast_get(priv, dest);

	return IS_ERR(group) || READ_ONCE(group->hold.gated) ? NULL :
							       rcu_dereference(group->join.ah);
}

/*
 * Turns @skb into the frame of a datagram and returns true, or leaves @skb unchanged and returns
 * false. The caller holds the RCU read lock.
 */
bool ipoib_tx_make_quickly(struct ipoib_dev *priv, struct ipoib_peer_memo *memo,
			   struct sk_buff *skb)
{
	const struct ipoib_addr *dest = (void *)skb->data;
	struct ipoib_frame *frame = ipoib_frame(skb);
	struct ipoib_packet pkt;
	struct ipoib_ah *ah;
	int lso_header_len;
	bool multicast;

	if (!ipoib_tx_glance(skb, &pkt) || !ipoib_tx_is_for_ud(priv, skb, &pkt))
		return false;
	lso_header_len = ipoib_tx_leave_to_adapter(priv, skb, &pkt);
	if (lso_header_len < 0)
		return false;
	multicast = ipoib_addr_is_multicast(dest);
	ah = multicast ? ipoib_tx_joined_group(priv, dest) :
			 ipoib_tx_settled_path(priv, skb, memo);
	if (unlikely(!ah))
		return false;

	__skb_pull(skb, sizeof(*dest));
	ipoib_frame_init(skb);
	frame->ah = ah;
	frame->qpn = multicast ? IPOIB_QPN_MASK : ipoib_addr_qpn(dest);
	frame->hw_csum = skb->ip_summed == CHECKSUM_PARTIAL;
	frame->lso_header_len = lso_header_len;
	return true;
}
