// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the TCP header in a VXLAN, Geneve, GRE or IP-in-IP packet. The sender and the receiver
 * both parse the headers with this code, so the receiver need not trust any offset from the sender.
 */
#include <net/geneve.h>
#include <net/gre.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/vxlan.h>

#include "packet/offload.h"
#include "packet/tunnel.h"

/* The flags of a plain VXLAN header, and those that a group policy adds. */
#define IPOIB_VXLAN_FLAGS	(VXLAN_HF_VNI | VXLAN_GBP_USED_BITS)

/*
 * Returns the @len bytes at @offset from the outer IP header, or NULL unless they are all in the
 * linear part.
 */
static const void *ipoib_tunnel_at(const struct sk_buff *skb, unsigned int offset, size_t len)
{
	offset += skb_network_offset(skb);
	return offset + len <= skb_headlen(skb) ? skb->data + offset : NULL;
}

/*
 * Checks a header's length field against @len. The length of a BIG TCP packet fits no such field,
 * so any value passes for it. Only the sender parses packets that large.
 */
static bool ipoib_tunnel_len_is(__be16 field, unsigned int len)
{
	return ntohs(field) == len || len > U16_MAX;
}

/*
 * The UDP port does not tell the sender which kind of tunnel this is. The header does: Geneve has a
 * protocol type where a plain VXLAN header has zeros.
 */
static bool ipoib_tunnel_is_geneve(const struct udphdr *udp)
{
	const struct genevehdr *geneve = (const void *)(udp + 1);

	return !geneve->ver && geneve->proto_type;
}

/*
 * With some lengths of options, a Geneve header also reads as a VXLAN header with a group policy.
 */
bool ipoib_tunnel_is_ambiguous(const struct udphdr *udp)
{
	const struct vxlanhdr *vxlan = (const void *)(udp + 1);

	return ipoib_tunnel_is_geneve(udp) && vxlan->vx_flags & VXLAN_HF_VNI;
}

static bool ipoib_tunnel_skip_udp(const struct sk_buff *skb, struct ipoib_tunnel *tunnel)
{
	const struct udphdr *udp = ipoib_tunnel_at(skb, tunnel->payload, VXLAN_HLEN);
	const struct genevehdr *geneve = (const void *)(udp + 1);
	const struct vxlanhdr *vxlan = (const void *)(udp + 1);

	if (!udp || !ipoib_tunnel_len_is(udp->len, ipoib_packet_len(skb) - tunnel->payload))
		return false;

	tunnel->gso_type = udp->check ? SKB_GSO_UDP_TUNNEL_CSUM : SKB_GSO_UDP_TUNNEL;
	tunnel->payload += VXLAN_HLEN;
	if (ipoib_tunnel_is_geneve(udp)) {
		tunnel->carries = geneve->proto_type;
		tunnel->payload += geneve->opt_len * 4;
		return true;
	}
	tunnel->carries = htons(ETH_P_TEB);
	return vxlan->vx_flags & VXLAN_HF_VNI && !(vxlan->vx_flags & ~IPOIB_VXLAN_FLAGS);
}

/* GRE with a sequence number is refused, because each segment would need its own number. */
static bool ipoib_tunnel_skip_gre(const struct sk_buff *skb, struct ipoib_tunnel *tunnel)
{
	const struct gre_base_hdr *gre = ipoib_tunnel_at(skb, tunnel->payload, sizeof(*gre));

	if (!gre || gre->flags & ~(GRE_CSUM | GRE_KEY))
		return false;

	tunnel->gso_type = gre->flags & GRE_CSUM ? SKB_GSO_GRE_CSUM : SKB_GSO_GRE;
	tunnel->carries = gre->protocol;
	tunnel->payload += sizeof(*gre) + GRE_HEADER_SECTION * hweight16((__force u16)gre->flags);
	return true;
}

static bool ipoib_tunnel_skip_outer(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				    struct ipoib_tunnel *tunnel)
{
	tunnel->payload = pkt->l4_offset;
	if (pkt->l4_proto == IPPROTO_UDP)
		return ipoib_tunnel_skip_udp(skb, tunnel);
	if (pkt->l4_proto == IPPROTO_GRE)
		return ipoib_tunnel_skip_gre(skb, tunnel);

	tunnel->gso_type = skb->protocol == htons(ETH_P_IP) ? SKB_GSO_IPXIP4 : SKB_GSO_IPXIP6;
	tunnel->carries = pkt->l4_proto == IPPROTO_IPIP ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
	return pkt->l4_proto == IPPROTO_IPIP || pkt->l4_proto == IPPROTO_IPV6;
}

/* Returns the length of the inner IP header, or 0 unless TCP follows and fills the packet. */
static unsigned int ipoib_tunnel_ip_len(const struct sk_buff *skb, unsigned int offset,
					__be16 proto)
{
	/* The IPv6 fields that are read below also lie within the size of an IPv4 header. */
	const struct iphdr *ip = ipoib_tunnel_at(skb, offset, sizeof(*ip));
	const struct ipv6hdr *ipv6 = (const void *)ip;
	unsigned int len = ipoib_packet_len(skb) - offset;

	if (ip && proto == htons(ETH_P_IP) && ip->version == 4 && ip->ihl >= 5 &&
	    ip->protocol == IPPROTO_TCP && !ip_is_fragment(ip) &&
	    ipoib_tunnel_len_is(ip->tot_len, len))
		return ip->ihl * 4;
	if (ip && proto == htons(ETH_P_IPV6) && ipv6->version == 6 &&
	    ipv6->nexthdr == IPPROTO_TCP && len >= sizeof(*ipv6) &&
	    ipoib_tunnel_len_is(ipv6->payload_len, len - sizeof(*ipv6)))
		return sizeof(*ipv6);
	return 0;
}

static bool ipoib_tunnel_skip_inner(const struct sk_buff *skb, struct ipoib_tunnel *tunnel)
{
	__be16 proto = tunnel->carries;
	const struct ethhdr *eth;

	tunnel->ip = tunnel->payload;
	if (proto == htons(ETH_P_TEB)) {
		eth = ipoib_tunnel_at(skb, tunnel->payload, ETH_HLEN);
		proto = eth ? eth->h_proto : 0;
		tunnel->ip += ETH_HLEN;
	}
	tunnel->gso_type |= ipoib_tcp_gso_type(proto);
	tunnel->tcp = tunnel->ip + ipoib_tunnel_ip_len(skb, tunnel->ip, proto);
	return tunnel->tcp != tunnel->ip;
}

/*
 * Fills in @tunnel and returns true if @skb is TCP in a tunnel, and its partial checksum is that of
 * the inner TCP header. The headers are untrusted, and must be linear up to that checksum field.
 */
noinline bool ipoib_tunnel_parse(const struct sk_buff *skb, const struct ipoib_packet *pkt,
				 struct ipoib_tunnel *tunnel)
{
	const struct tcphdr *tcp;

	if (skb->ip_summed != CHECKSUM_PARTIAL || pkt->fragment ||
	    !ipoib_tunnel_skip_outer(skb, pkt, tunnel) || !ipoib_tunnel_skip_inner(skb, tunnel) ||
	    ipoib_csum_start(skb) != tunnel->tcp ||
	    skb->csum_offset != offsetof(struct tcphdr, check))
		return false;

	tcp = ipoib_tunnel_at(skb, tunnel->tcp, offsetofend(struct tcphdr, check));
	tunnel->tcp_len = tcp ? tcp->doff * 4 : 0;
	return tcp;
}

/**
 * ipoib_tunnel_reopen_csum() - see that a GSO packet's outer UDP checksum is still to be done
 * @skb: of the type SKB_GSO_UDP_TUNNEL_CSUM; stays the caller's
 * @pkt: the parsed headers of @skb
 *
 * The stack splits a forwarded packet with a frag_list into smaller GSO packets, and finishes the
 * outer UDP checksum of each as if the packet were a single segment. Segmenting such a packet would
 * then give wrong checksums, so this puts the sum of the pseudo-header back.
 *
 * Context: The transmit path.
 * Return: 0 or -ENOMEM.
 */
int ipoib_tunnel_reopen_csum(struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	const struct udphdr *udp = ipoib_tunnel_at(skb, pkt->l4_offset, sizeof(*udp));
	unsigned int len = ipoib_packet_len(skb) - pkt->l4_offset;
	__sum16 pseudo;

	if (!udp || pkt->l4_proto != IPPROTO_UDP)
		return 0;
	if (skb->protocol == htons(ETH_P_IP))
		pseudo = ~udp_v4_check(len, ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, 0);
	else if (pkt->l4_offset == sizeof(struct ipv6hdr))
		pseudo = ~udp_v6_check(len, &ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, 0);
	else
		return 0;

	if (likely(udp->check == pseudo))
		return 0;
	if (skb_cow_head(skb, 0))
		return -ENOMEM;
	((struct udphdr *)(skb_network_header(skb) + pkt->l4_offset))->check = pseudo;
	return 0;
}

/*
 * Sets the header offsets of a received skb as the sender's tunnel driver had set them, so that the
 * stack can segment the skb.
 */
void ipoib_tunnel_mark(struct sk_buff *skb, const struct ipoib_packet *pkt,
		       const struct ipoib_tunnel *tunnel)
{
	skb->encapsulation = 1;
	skb_set_transport_header(skb, pkt->l4_offset);
	skb_set_inner_protocol(skb, tunnel->carries);
	skb_set_inner_mac_header(skb, tunnel->payload);
	skb_set_inner_network_header(skb, tunnel->ip);
	skb_set_inner_transport_header(skb, tunnel->tcp);
}
