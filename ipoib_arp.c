// SPDX-License-Identifier: GPL-2.0
/* What ARP and neighbour discovery reveal about a peer. The stack runs those protocols itself. */
#include "ipoib.h"
#include "neigh/arp.h"
#include "neigh/resolution.h"

static const struct ipoib_addr *ipoib_arp_sender(const struct sk_buff *skb)
{
	const struct ipoib_arp_head *arp = (void *)skb->data;

	if (skb_headlen(skb) < sizeof(*arp) || arp->header.ar_hln != INFINIBAND_ALEN)
		return NULL;
	return &arp->sender;
}

static const struct ipoib_addr *ipoib_nd_sender(const struct sk_buff *skb)
{
	const struct ipoib_nd_head *nd = (void *)skb->data;

	if (skb_headlen(skb) < sizeof(*nd) || nd->msg.ip.nexthdr != IPPROTO_ICMPV6)
		return NULL;
	if (nd->msg.icmp.icmp6_type == NDISC_NEIGHBOUR_SOLICITATION)
		return nd->option.nd_opt_type == ND_OPT_SOURCE_LL_ADDR ? &nd->sender : NULL;
	if (nd->msg.icmp.icmp6_type == NDISC_NEIGHBOUR_ADVERTISEMENT)
		return nd->option.nd_opt_type == ND_OPT_TARGET_LL_ADDR ? &nd->sender : NULL;
	return NULL;
}

/**
 * ipoib_arp_snoop() - learn from a received ARP or ND packet that a peer has moved
 * @priv: the interface
 * @skb: starts at its network header; stays the caller's
 * @slid: the LID that the packet came from
 *
 * If a known peer sent the packet from another port than its main path leads to, the SA is asked
 * for the path again. The packet itself changes no path.
 *
 * Context: NAPI.
 */
void ipoib_arp_snoop(struct ipoib_dev *priv, const struct sk_buff *skb, u32 slid)
{
	const struct ipoib_addr *sender = NULL;
	struct ipoib_peer *peer;

	if (skb->protocol == htons(ETH_P_ARP))
		sender = ipoib_arp_sender(skb);
	else if (skb->protocol == htons(ETH_P_IPV6))
		sender = ipoib_nd_sender(skb);
	if (!sender)
		return;

	rcu_read_lock();
	peer = ipoib_peer_of_sender(priv, sender);
	if (peer && rcu_access_pointer(peer->path.ah) && !ipoib_path_leads_to(peer, slid))
		ipoib_path_mark_stale(peer);
	rcu_read_unlock();
}

static int ipoib_arp_tap(struct sk_buff *skb, struct net_device *dev, struct packet_type *tap,
			 struct net_device *first_dev)
{
	struct ipoib_dev *priv = container_of(tap, struct ipoib_dev, peers.tap);
	struct ipoib_arp_ipv4 copy;
	const struct ipoib_arp_ipv4 *arp = skb_header_pointer(skb, 0, sizeof(copy), &copy);
	struct ipoib_peer *peer = NULL;

	if (arp && arp->head.header.ar_hln == INFINIBAND_ALEN && !priv->ud.sees_senders)
		peer = ipoib_peer_of_sender(priv, &arp->head.sender);
	if (peer)
		ipoib_watch_arp(peer, arp->sender_ip == arp->target_ip);
	consume_skb(skb);
	return NET_RX_SUCCESS;
}

/**
 * ipoib_arp_tap_add() - have the stack show us the ARP packets that the back end hides
 * @priv: the interface
 *
 * Only ARP is tapped. ND has no protocol number of its own, and a tap for all of IPv6 would slow
 * every packet.
 *
 * Context: ndo_init.
 */
void ipoib_arp_tap_add(struct ipoib_dev *priv)
{
	if (priv->ud.sees_senders)
		return;

	priv->peers.tap = (struct packet_type) {
		.type = htons(ETH_P_ARP), .dev = priv->dev, .func = ipoib_arp_tap,
	};
	dev_add_pack(&priv->peers.tap);
}

/*
 * Called from ndo_uninit. The tap may still be running on return, but the core waits for an RCU
 * grace period before it calls the netdev's destructor.
 */
void ipoib_arp_tap_remove(struct ipoib_dev *priv)
{
	if (priv->peers.tap.func)
		__dev_remove_pack(&priv->peers.tap);
}
