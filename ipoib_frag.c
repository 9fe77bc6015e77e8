// SPDX-License-Identifier: GPL-2.0
/*
 * Packets that are too large for their transport: deciding what to do with such a packet, and IP
 * fragmentation. The stack's fragmentation code does not suit, because it takes the MTU from the IP
 * route, and copies the payload.
 */
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/tcp.h>

#include "packet/frag.h"
#include "packet/frame.h"
#include "packet/wire.h"

#define IPOIB_TCPOPT_AO 29

/* How one packet is cut. Lengths and offsets count from the IP header. */
struct ipoib_cut {
	unsigned int kept_len;		/* of the headers that each fragment repeats */
	unsigned int header_len;	/* kept_len, plus the fragment header on IPv6 */
	unsigned int payload_offset;
	unsigned int payload_len;
	unsigned int base;		/* offset of the payload in its IP datagram */
	bool more;			/* the IP datagram goes on after this packet */
	__be32 id;
	unsigned int nexthdr_offset;	/* of the IPv6 field that names the fragment header */
	u8 nexthdr;
};

/*
 * An MD5 or AO signature covers the whole segment, so cutting the segment would break the
 * signature. Malformed options are treated as if they contained a signature.
 */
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

static noinline bool ipoib_packet_may_resegment(struct sk_buff *skb, const struct ipoib_packet *pkt,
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
 * A multicast packet is fragmented even if its sender forbade that. No connection can carry the
 * packet instead, and IPv4 forbids the ICMP error that would tell the sender of the loss.
 */
static bool ipoib_packet_may_fragment(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				      bool multicast)
{
	bool local = !skb->skb_iif;

	if (skb->protocol == htons(ETH_P_IP))
		return multicast || !(ip_hdr(skb)->frag_off & htons(IP_DF)) ||
		       (local && skb->ignore_df);
	/* A fragment that the local stack made has lost ignore_df, but still has its socket. */
	if (skb->protocol == htons(ETH_P_IPV6))
		return local && (skb->ignore_df || (skb->sk && (pkt->fragment || multicast)));
	return false;
}

/**
 * ipoib_packet_fit() - decide how a packet can pass an MTU
 * @skb: stays the caller's; its headers may move
 * @pkt: the parsed headers of @skb
 * @mtu: the MTU of the transport
 * @multicast: the packet goes to a group
 *
 * Context: The transmit path.
 * Return: What the packet needs.
 */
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

static int ipoib_cut_ipv4(struct net *net, struct sk_buff *skb, const struct ipoib_packet *pkt,
			  struct ipoib_cut *cut)
{
	struct iphdr ip = *ip_hdr(skb);

	/* A packet with DF often has the ID 0, but fragments need an ID of their own. */
	if (ip.frag_off & htons(IP_DF) && !pkt->fragment)
		__ip_select_ident(net, &ip, 1);

	cut->kept_len = pkt->l4_offset;
	cut->header_len = pkt->l4_offset;
	cut->payload_offset = pkt->l4_offset;
	cut->base = (ntohs(ip.frag_off) & IP_OFFSET) * 8;
	cut->more = ip.frag_off & htons(IP_MF);
	cut->id = htonl(ntohs(ip.id));
	return 0;
}

static int ipoib_cut_ipv6(struct net *net, struct sk_buff *skb, const struct ipoib_packet *pkt,
			  struct ipoib_cut *cut)
{
	const struct frag_hdr *frag;
	u8 *nexthdr;
	int len = ip6_find_1stfragopt(skb, &nexthdr);

	if (len < 0 || len > pkt->l4_offset || pkt->fragment != (*nexthdr == NEXTHDR_FRAGMENT))
		return -EINVAL;

	cut->kept_len = len;
	cut->header_len = len + sizeof(*frag);
	cut->nexthdr_offset = nexthdr - skb_network_header(skb);
	if (!pkt->fragment) {
		cut->payload_offset = len;
		cut->nexthdr = *nexthdr;
		cut->id = ipv6_select_ident(net, &ipv6_hdr(skb)->daddr, &ipv6_hdr(skb)->saddr);
		return 0;
	}

	frag = (void *)skb_network_header(skb) + len;
	cut->payload_offset = cut->header_len;
	cut->nexthdr = frag->nexthdr;
	cut->id = frag->identification;
	cut->base = ntohs(frag->frag_off) & IP6_OFFSET;
	cut->more = frag->frag_off & htons(IP6_MF);
	return 0;
}

/*
 * Some IP options belong only in the first fragment. Overwriting them with
 * no-ops, and not removing them, keeps all headers the same length.
 */
static void ipoib_blank_uncopied_options(struct iphdr *ip)
{
	u8 *option = (u8 *)(ip + 1), *end = (u8 *)ip + ip->ihl * 4;

	while (option < end && *option != IPOPT_END) {
		unsigned int len = 1;

		if (*option != IPOPT_NOOP) {
			if (end - option < 2 || option[1] < 2 || option[1] > end - option)
				return;
			len = option[1];
		}
		if (!IPOPT_COPIED(*option))
			memset(option, IPOPT_NOOP, len);
		option += len;
	}
}

static void ipoib_finish_ipv4(struct iphdr *ip, const struct ipoib_cut *cut, unsigned int offset,
			      unsigned int len, bool more)
{
	if (offset)
		ipoib_blank_uncopied_options(ip);
	ip->tot_len = htons(cut->header_len + len);
	ip->id = htons(ntohl(cut->id));
	ip->frag_off = htons(offset / 8 | (more ? IP_MF : 0));
	ip_send_check(ip);
}

static void ipoib_finish_ipv6(struct ipv6hdr *ip, const struct ipoib_cut *cut, unsigned int offset,
			      unsigned int len, bool more)
{
	struct frag_hdr *frag = (void *)ip + cut->kept_len;

	((u8 *)ip)[cut->nexthdr_offset] = NEXTHDR_FRAGMENT;
	ip->payload_len = htons(cut->header_len - sizeof(*ip) + len);
	*frag = (struct frag_hdr) {
		.nexthdr = cut->nexthdr,
		.frag_off = htons(offset | (more ? IP6_MF : 0)),
		.identification = cut->id,
	};
}

static struct sk_buff *ipoib_make_fragment(struct sk_buff *skb, const struct ipoib_cut *cut,
					   unsigned int offset, unsigned int len)
{
	bool more = cut->more || offset + len < cut->payload_len;
	struct sk_buff *frame;
	void *ip;

	frame = ipoib_frame_slice(skb, IPOIB_ENCAP_LEN + cut->header_len,
				  IPOIB_ENCAP_LEN + cut->payload_offset + offset, len);
	if (!frame)
		return NULL;

	memcpy(frame->data, skb->data, IPOIB_ENCAP_LEN + cut->kept_len);
	ip = frame->data + IPOIB_ENCAP_LEN;
	if (skb->protocol == htons(ETH_P_IP))
		ipoib_finish_ipv4(ip, cut, cut->base + offset, len, more);
	else
		ipoib_finish_ipv6(ip, cut, cut->base + offset, len, more);
	return frame;
}

static int ipoib_cut_plan(struct net *net, struct sk_buff *skb, unsigned int mtu,
			  struct ipoib_cut *cut)
{
	struct ipoib_packet pkt;
	int err;

	if (ipoib_packet_parse(skb, &pkt) || !pkt.len || pkt.len > ipoib_packet_len(skb))
		return -EINVAL;

	err = skb->protocol == htons(ETH_P_IP) ? ipoib_cut_ipv4(net, skb, &pkt, cut) :
						 ipoib_cut_ipv6(net, skb, &pkt, cut);
	if (err || pkt.len <= cut->payload_offset)
		return -EINVAL;

	cut->payload_len = pkt.len - cut->payload_offset;
	if (cut->base + cut->payload_len > IP_MAX_MTU)
		return -EINVAL;
	return cut->header_len + 8 > mtu ? -EMSGSIZE : 0;
}

/**
 * ipoib_fragment() - cut a packet into IP fragments that share its payload
 * @net: for choosing an IP ID
 * @skb: starts at the encapsulation header and has its checksum. The caller keeps its reference;
 *	each fragment takes another
 * @mtu: the MTU of the transport
 * @frames: gets all the fragments, or none
 *
 * Context: The transmit path.
 * Return: 0, -EINVAL for a malformed packet, -EMSGSIZE if its headers fill @mtu, or -ENOMEM.
 */
int ipoib_fragment(struct net *net, struct sk_buff *skb, unsigned int mtu,
		   struct sk_buff_head *frames)
{
	struct sk_buff_head fragments;
	struct ipoib_cut cut = {};
	unsigned int offset, step;
	int err;

	err = ipoib_cut_plan(net, skb, mtu, &cut);
	if (err)
		return err;

	__skb_queue_head_init(&fragments);
	step = round_down(mtu - cut.header_len, 8);
	for (offset = 0; offset < cut.payload_len; offset += step) {
		struct sk_buff *frame;

		frame = ipoib_make_fragment(skb, &cut, offset, min(step, cut.payload_len - offset));
		if (!frame) {
			__skb_queue_purge(&fragments);
			return -ENOMEM;
		}
		__skb_queue_tail(&fragments, frame);
	}
	skb_queue_splice_tail(&fragments, frames);
	return 0;
}
