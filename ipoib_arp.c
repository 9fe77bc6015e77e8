// SPDX-License-Identifier: GPL-2.0
/* What ARP and neighbour discovery tell about a peer. The stack does the protocols. */
#include <linux/if_arp.h>
#include <net/ndisc.h>

#include "ipoib.h"
#include "neigh/arp.h"

struct ipoib_arp_head {
	struct arphdr header;
	struct ipoib_addr sender;
};

/* A solicitation or advertisement whose first option is the sender's address. */
struct ipoib_nd_head {
	struct ipv6hdr ip;
	struct icmp6hdr icmp;
	struct in6_addr target;
	struct nd_opt_hdr option;
	u8 padding[2];
	struct ipoib_addr sender;
};

bool ipoib_arp_is_reply(const struct sk_buff *skb)
{
	struct arphdr copy;
	const struct arphdr *arp = skb_header_pointer(skb, skb_network_offset(skb), sizeof(copy),
						      &copy);

	return arp && arp->ar_op == htons(ARPOP_REPLY);
}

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

	if (skb_headlen(skb) < sizeof(*nd) || nd->ip.nexthdr != IPPROTO_ICMPV6)
		return NULL;
	if (nd->icmp.icmp6_type == NDISC_NEIGHBOUR_SOLICITATION)
		return nd->option.nd_opt_type == ND_OPT_SOURCE_LL_ADDR ? &nd->sender : NULL;
	if (nd->icmp.icmp6_type == NDISC_NEIGHBOUR_ADVERTISEMENT)
		return nd->option.nd_opt_type == ND_OPT_TARGET_LL_ADDR ? &nd->sender : NULL;
	return NULL;
}

/* A known peer that speaks from another LID has moved. The SA has the last word on where. */
void ipoib_arp_snoop(struct ipoib_dev *priv, const struct sk_buff *skb, u32 slid)
{
	struct ipoib_addr key __aligned(sizeof(u32));
	const struct ipoib_addr *sender = NULL;
	struct ipoib_peer *peer;

	if (skb->protocol == htons(ETH_P_ARP))
		sender = ipoib_arp_sender(skb);
	else if (skb->protocol == htons(ETH_P_IPV6))
		sender = ipoib_nd_sender(skb);
	if (!sender)
		return;

	key = *sender;
	key.flags = 0;
	rcu_read_lock();
	peer = ipoib_peer_find(priv, &key);
	if (peer && rcu_access_pointer(peer->path.ah) &&
	    (READ_ONCE(peer->path.dlid) ^ slid) >> READ_ONCE(priv->port.lmc))
		ipoib_path_mark_stale(peer);
	rcu_read_unlock();
}
