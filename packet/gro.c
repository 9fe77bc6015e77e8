// SPDX-License-Identifier: GPL-2.0
/*
 * Deciding in which form the stack gets a received packet. A peer cannot know who will read its
 * packets on this host, or how this interface is configured. So a packet keeps its size and its
 * partial checksum only if this host's own GRO could have made such a packet. Any other packet is
 * turned into the packets that a plain peer would have sent.
 */
#include <net/l3mdev.h>
#include <net/udp.h>

#include "ipoib.h"
#include "packet/gro.h"
#include "packet/tunnel.h"

/*
 * Returns whether the tunnel that owns @sk will read the packet's headers as tunnel.c did.
 *
 * Of the kernel's tunnels with GRO, only VXLAN and Geneve set encap_err_lookup. Each of the two
 * drops a packet whose header is valid only for the other, so only a header that is valid for both
 * could be misread. A netdev's table of UDP tunnel ports would tell which kind the socket is, but
 * with such a table some stable kernels sleep under VXLAN's spinlock.
 */
static bool ipoib_gro_reads_as_we_do(struct sock *sk, const struct sk_buff *skb)
{
	return READ_ONCE(udp_sk(sk)->encap_err_lookup) && !ipoib_tunnel_is_ambiguous(udp_hdr(skb));
}

/* The caller holds the RCU read lock, and gets no reference to the socket. */
static struct sock *ipoib_gro_find_socket(const struct sk_buff *skb)
{
	int master = l3mdev_master_ifindex_rcu(skb->dev), own = skb->dev->ifindex;
	const struct udphdr *udp = udp_hdr(skb);
	struct net *net = dev_net(skb->dev);

	if (skb->protocol == htons(ETH_P_IP))
		return ipoib_compat_udp_lookup(__udp4_lib_lookup, net, ip_hdr(skb)->saddr,
					       udp->source, ip_hdr(skb)->daddr, udp->dest,
					       master ?: own, master ? own : 0);
	if (!IS_ENABLED(CONFIG_IPV6))
		return NULL;
	return ipoib_compat_udp_lookup(__udp6_lib_lookup, net, &ipv6_hdr(skb)->saddr, udp->source,
				       &ipv6_hdr(skb)->daddr, udp->dest, master ?: own,
				       master ? own : 0);
}

/*
 * GRO joins UDP packets only for one of the kernel's tunnels, for a socket that has set UDP_GRO,
 * or, if no socket matches, when rx-udp-gro-forwarding is on.
 */
static noinline bool ipoib_gro_could_make_udp(const struct sk_buff *skb)
{
	struct sock *sk;
	bool could;

	rcu_read_lock();
	sk = ipoib_gro_find_socket(skb);
	if (sk && READ_ONCE(udp_sk(sk)->gro_receive))
		could = skb->encapsulation && ipoib_gro_reads_as_we_do(sk, skb);
	else if (sk)
		could = !skb->encapsulation && ipoib_compat_udp_wants_gro(sk);
	else
		could = !skb->encapsulation && skb->dev->features & NETIF_F_GRO_UDP_FWD;
	rcu_read_unlock();
	return could;
}

/**
 * ipoib_gro_could_make() - may the stack have a received packet as it is?
 * @skb: starts at its IP header; stays the caller's
 *
 * Context: Bottom halves off.
 * Return: false if the packet must go through ipoib_gro_undo() first.
 */
bool ipoib_gro_could_make(const struct sk_buff *skb)
{
	unsigned int udp = SKB_GSO_UDP_L4 | SKB_GSO_UDP_TUNNEL | SKB_GSO_UDP_TUNNEL_CSUM;

	if (skb->ip_summed != CHECKSUM_PARTIAL)
		return true;
	if (netif_elide_gro(skb->dev) || skb->len >= ipoib_compat_gro_max_size(skb) ||
	    (skb->protocol == htons(ETH_P_IP) && ip_hdr(skb)->ihl != 5))
		return false;
	if (!skb_is_gso(skb))
		return ipoib_gro_passes_for_merged(skb);
	return !(skb_shinfo(skb)->gso_type & udp) || ipoib_gro_could_make_udp(skb);
}

static void ipoib_gro_finish(struct sk_buff *skb, struct sk_buff_head *packets)
{
	if (skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb)) {
		ipoib_drop(ipoib_priv(skb->dev), skb, IPOIB_RX_DROP_NO_MEMORY, NULL);
		return;
	}
	skb->encapsulation = 0;
	skb->ip_summed = CHECKSUM_UNNECESSARY;
	__skb_queue_tail(packets, skb);
}

/**
 * ipoib_gro_undo() - segment a received packet, and finish its checksums
 * @skb: a packet that GRO could not have made; consumed
 * @packets: gets the resulting packets. Any packet that had to be dropped has been counted
 *
 * Context: Bottom halves off.
 */
noinline void ipoib_gro_undo(struct sk_buff *skb, struct sk_buff_head *packets)
{
	struct sk_buff *segments, *next;

	__skb_queue_head_init(packets);
	if (!skb_is_gso(skb)) {
		ipoib_gro_finish(skb, packets);
		return;
	}

	__skb_push(skb, IPOIB_HARD_HEADER_LEN);
	segments = __skb_gso_segment(skb, NETIF_F_SG, false);
	if (IS_ERR_OR_NULL(segments)) {
		ipoib_drop(ipoib_priv(skb->dev), skb, PTR_ERR(segments) == -ENOMEM ?
			   IPOIB_RX_DROP_NO_MEMORY : IPOIB_RX_DROP_METADATA, NULL);
		return;
	}
	ipoib_count(ipoib_priv(skb->dev), IPOIB_RX_SEGMENTED);
	consume_skb(skb);
	skb_list_walk_safe(segments, skb, next) {
		skb_mark_not_on_list(skb);
		__skb_pull(skb, IPOIB_HARD_HEADER_LEN);
		ipoib_gro_finish(skb, packets);
	}
}

/*
 * Gives received packets to the stack from outside NAPI, and consumes them. Bottom halves must be
 * off.
 */
void ipoib_gro_bypass(struct sk_buff_head *packets)
{
	struct sk_buff_head undone;
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(packets))) {
		if (ipoib_gro_could_make(skb)) {
			netif_receive_skb(skb);
		} else {
			ipoib_gro_undo(skb, &undone);
			skb_queue_splice(&undone, packets);
		}
	}
}
