// SPDX-License-Identifier: GPL-2.0
/*
 * Sending a peer an ARP or ND request, a "question". The answer shows that the peer's stack has
 * received all the datagrams that were sent before the question.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/arp.h>
#include <net/ip6_checksum.h>

#include "ipoib.h"
#include "neigh/question.h"
#include "neigh/resolution.h"

/*
 * The stack shows the answer to @tap, whichever back end received it. The tap is for all protocols,
 * because adding a handler for a single protocol would let a packet overtake the rest of its batch.
 */
struct ipoib_question {
	struct packet_type tap;
	struct ipoib_peer *peer;
	struct in6_addr ip;
	bool answered;
	struct rcu_head rcu;
};

static void ipoib_question_solicit(struct net_device *dev, const struct ipoib_addr *addr,
				   const struct in6_addr *ip)
{
	unsigned int len = sizeof(struct ipoib_nd) - sizeof(struct ipv6hdr);
	struct ipoib_nd ns = {
		.ip = { .version = 6, .payload_len = htons(len), .nexthdr = IPPROTO_ICMPV6,
			.hop_limit = 255, .daddr = *ip },
		.icmp.icmp6_type = NDISC_NEIGHBOUR_SOLICITATION,
		.target = *ip,
	};
	struct sk_buff *skb;

	if (ipv6_dev_get_saddr(dev_net(dev), dev, ip, 0, &ns.ip.saddr))
		return;
	ns.icmp.icmp6_cksum = csum_ipv6_magic(&ns.ip.saddr, ip, len, IPPROTO_ICMPV6,
					      csum_partial(&ns.icmp, len, 0));
	skb = netdev_alloc_skb(dev, LL_RESERVED_SPACE(dev) + sizeof(ns));
	if (!skb)
		return;

	skb_reserve(skb, LL_RESERVED_SPACE(dev));
	skb_reset_network_header(skb);
	skb_put_data(skb, &ns, sizeof(ns));
	skb->protocol = htons(ETH_P_IPV6);
	dev_hard_header(skb, dev, ETH_P_IPV6, addr, NULL, skb->len);
	dev_queue_xmit(skb);
}

/* Under RCU. Sends ARP or ND for @ip along the peer's path, and changes no neighbour entry. */
void ipoib_question_send(struct ipoib_peer *peer, const struct in6_addr *ip)
{
	struct net_device *dev = peer->priv->dev;
	struct ipoib_addr addr = peer->addr;
	__be32 ipv4 = ip->s6_addr32[3];

	if (netif_is_bond_slave(dev))
		dev = netdev_master_upper_dev_get_rcu(dev) ?: dev;
	addr.flags = READ_ONCE(peer->tx.flags);
	if (ipv6_addr_v4mapped(ip))
		arp_send(ARPOP_REQUEST, ETH_P_ARP, ipv4, dev,
			 inet_select_addr(dev, ipv4, RT_SCOPE_LINK), (const u8 *)&addr,
			 dev->dev_addr, NULL);
	else if (IS_ENABLED(CONFIG_IPV6))
		ipoib_question_solicit(dev, &addr, ip);
}

static bool ipoib_question_is_answer(const struct sk_buff *skb, const struct in6_addr *ip)
{
	struct ipoib_nd nd;
	__be32 sender;

	if (skb->protocol == htons(ETH_P_ARP))
		return ipoib_packet_is_arp_reply(skb) &&
		       !skb_copy_bits(skb, offsetof(struct ipoib_arp_ipv4, sender_ip), &sender,
				      sizeof(sender)) && sender == ip->s6_addr32[3];
	return skb->protocol == htons(ETH_P_IPV6) && !skb_copy_bits(skb, 0, &nd, sizeof(nd)) &&
	       nd.ip.nexthdr == IPPROTO_ICMPV6 &&
	       nd.icmp.icmp6_type == NDISC_NEIGHBOUR_ADVERTISEMENT && nd.icmp.icmp6_solicited &&
	       ipv6_addr_equal(&nd.target, ip);
}

static int ipoib_question_tap(struct sk_buff *skb, struct net_device *dev, struct packet_type *tap,
			      struct net_device *first_dev)
{
	struct ipoib_question *question = container_of(tap, struct ipoib_question, tap);

	if (skb->pkt_type == PACKET_HOST && ipoib_question_is_answer(skb, &question->ip)) {
		WRITE_ONCE(question->answered, true);
		ipoib_peer_kick(question->peer);
	}
	consume_skb(skb);
	return NET_RX_SUCCESS;
}

/**
 * ipoib_question_ask() - send a peer ARP or ND, if its IP address is known
 * @peer: the peer, which the answer will kick. Call ipoib_question_end() before freeing the peer
 *
 * Context: The peer's work item; sleeps.
 */
void ipoib_question_ask(struct ipoib_peer *peer)
{
	struct ipoib_question *question;

	ipoib_question_end(peer);
	if (ipv6_addr_any(&peer->watch.ip))
		return;
	question = kzalloc(sizeof(*question), GFP_KERNEL | __GFP_NOWARN);
	if (!question)
		return;

	question->peer = peer;
	question->ip = peer->watch.ip;
	question->tap.type = htons(ETH_P_ALL);
	question->tap.dev = peer->priv->dev;
	question->tap.func = ipoib_question_tap;
	dev_add_pack(&question->tap);
	peer->question = question;
	rcu_read_lock();
	ipoib_question_send(peer, &question->ip);
	rcu_read_unlock();
}

/* Whether the peer has been asked and has not yet answered. Called in the peer's work item. */
bool ipoib_question_is_open(const struct ipoib_peer *peer)
{
	return peer->question && !READ_ONCE(peer->question->answered);
}

/* Stops waiting for the peer's answer, if it was asked. Called in the peer's work item. */
void ipoib_question_end(struct ipoib_peer *peer)
{
	if (!peer->question)
		return;

	__dev_remove_pack(&peer->question->tap);
	kfree_rcu(peer->question, rcu);
	peer->question = NULL;
}
