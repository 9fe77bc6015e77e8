// SPDX-License-Identifier: GPL-2.0
/*
 * Merging the TCP segments of consecutive datagrams before they have skbs, as an adapter with
 * hardware GRO would. The rules are those of GRO, or stricter: segmenting a merged packet gives
 * back exactly the packets that arrived. The merged packet then goes to GRO, as do the segments
 * that do not qualify.
 */
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/tcp.h>

#include "netdev/merge.h"
#include "packet/offload.h"

#define IPOIB_MERGE_FLAGS (TCP_FLAG_ACK | TCP_FLAG_PSH | TCP_DATA_OFFSET | htonl(U16_MAX))

static bool ipoib_segment_is_ipv4(const struct ipoib_segment *seg)
{
	return seg->ip_len == sizeof(struct iphdr);
}

/*
 * Returns the length of the IP header if the header is valid, has no options, and is followed by
 * TCP that fills the rest of the @len bytes. Returns 0 otherwise.
 */
static unsigned int ipoib_segment_ip_len(const struct iphdr *ip, unsigned int len, __be16 proto)
{
	const struct ipv6hdr *ipv6 = (const void *)ip;

	if (proto == htons(ETH_P_IP) && ip->protocol == IPPROTO_TCP && ip->version == 4 &&
	    ip->ihl == 5 && !(ip->frag_off & ~htons(IP_DF)) && ntohs(ip->tot_len) == len &&
	    !ip_fast_csum(ip, 5))
		return sizeof(*ip);
	if (proto == htons(ETH_P_IPV6) && ipv6->nexthdr == IPPROTO_TCP && ipv6->version == 6 &&
	    sizeof(*ipv6) + ntohs(ipv6->payload_len) == len)
		return sizeof(*ipv6);
	return 0;
}

static __sum16 ipoib_segment_check(const void *ip, unsigned int ip_len, unsigned int len,
				   __wsum sum)
{
	const struct ipv6hdr *ipv6 = ip;
	const struct iphdr *ipv4 = ip;

	if (ip_len == sizeof(*ipv4))
		return tcp_v4_check(len - ip_len, ipv4->saddr, ipv4->daddr, sum);
	return tcp_v6_check(len - ip_len, &ipv6->saddr, &ipv6->daddr, sum);
}

/*
 * Fills in @seg and returns true if the packet at @ip is plain TCP data with a good checksum. The
 * packet is untrusted. The caller ensures that it is contiguous, and longer than the longest IP and
 * TCP headers. @verified says that the adapter has checked the checksum.
 */
bool ipoib_segment_parse(struct ipoib_segment *seg, const void *ip, unsigned int len, __be16 proto,
			 bool verified)
{
	unsigned int ip_len = ipoib_segment_ip_len(ip, len, proto);
	const struct tcphdr *tcp = ip + ip_len;

	if (!ip_len || tcp->doff < 5 || tcp_flag_word(tcp) & ~IPOIB_MERGE_FLAGS)
		return false;

	seg->ip = ip;
	seg->ip_len = ip_len;
	seg->header_len = ip_len + tcp->doff * 4;
	seg->payload = len - seg->header_len;
	return verified ||
	       !ipoib_segment_check(ip, ip_len, len, csum_partial(tcp, len - ip_len, 0));
}

static void ipoib_merge_note(struct ipoib_merge *merge, const struct ipoib_segment *seg)
{
	const struct tcphdr *tcp = seg->ip + seg->ip_len;
	const struct iphdr *ip = seg->ip;

	merge->next_seq = ntohl(tcp->seq) + seg->payload;
	merge->next_id = ntohs(ip->id) + 1;
}

/*
 * Returns whether @seg may begin a merged packet. This file merges only IPv4 segments whose IDs
 * count up, but GRO also joins segments that all have the same ID. If GRO has a packet pending,
 * that packet may be of the second kind, and @seg may belong to it. So an IPv4 segment then begins
 * a merged packet only if its sequence number and ID follow on from the previous segment's.
 */
bool ipoib_merge_may_begin(struct ipoib_merge *merge, const struct ipoib_segment *seg,
			   const struct napi_struct *napi)
{
	const struct tcphdr *tcp = seg->ip + seg->ip_len;
	const struct iphdr *ip = seg->ip;
	bool counts_on = ntohl(tcp->seq) == merge->next_seq && ntohs(ip->id) == merge->next_id;

	ipoib_merge_note(merge, seg);
	return counts_on || !ipoib_segment_is_ipv4(seg) || ipoib_compat_gro_is_empty(napi);
}

/* Takes over @skb, which was made of @seg and has exactly its headers in the linear part. */
void ipoib_merge_begin(struct ipoib_merge *merge, struct sk_buff *skb,
		       const struct ipoib_segment *seg)
{
	merge->skb = skb;
	merge->ip_len = seg->ip_len;
	merge->mss = seg->payload;
	merge->count = 1;
}

static bool ipoib_merge_ip_matches(const struct ipoib_merge *merge, const struct ipoib_segment *seg)
{
	const struct ipv6hdr *first6 = (void *)merge->skb->data, *next6 = seg->ip;
	const struct iphdr *first = (void *)merge->skb->data, *next = seg->ip;

	if (ipoib_segment_is_ipv4(seg))
		return next->saddr == first->saddr && next->daddr == first->daddr &&
		       next->tos == first->tos && next->ttl == first->ttl &&
		       next->frag_off == first->frag_off &&
		       ntohs(next->id) == (u16)(ntohs(first->id) + merge->count);
	return ip6_flowinfo(next6) == ip6_flowinfo(first6) &&
	       next6->hop_limit == first6->hop_limit &&
	       ipv6_addr_equal(&next6->saddr, &first6->saddr) &&
	       ipv6_addr_equal(&next6->daddr, &first6->daddr);
}

/*
 * The merged packet's TCP header takes the PSH flag of the segment that was added last. Once the
 * flag is set, the comparison of the flags fails, so that no segment can follow.
 */
static bool ipoib_merge_tcp_matches(const struct ipoib_merge *merge,
				    const struct ipoib_segment *seg)
{
	const struct tcphdr *first = (void *)merge->skb->data + seg->ip_len;
	const struct tcphdr *next = seg->ip + seg->ip_len;
	const u32 *ours = (const u32 *)first, *theirs = (const u32 *)next;
	unsigned int i;

	if (next->source != first->source || next->dest != first->dest ||
	    ntohl(next->seq) != ntohl(first->seq) + merge->count * merge->mss ||
	    next->ack_seq != first->ack_seq || next->urg_ptr != first->urg_ptr ||
	    (tcp_flag_word(next) & ~TCP_FLAG_PSH) != tcp_flag_word(first))
		return false;

	for (i = sizeof(*first) / 4; i < first->doff; i++)
		if (ours[i] != theirs[i])
			return false;
	return true;
}

/*
 * Returns whether @seg continues the merged packet. If so, the caller may append the payload of
 * @seg as one page fragment.
 */
bool ipoib_merge_takes(const struct ipoib_merge *merge, const struct ipoib_segment *seg)
{
	const struct sk_buff *skb = merge->skb;

	return skb && seg->ip_len == merge->ip_len && seg->payload <= merge->mss &&
	       skb->data_len == merge->count * merge->mss &&
	       skb_shinfo(skb)->nr_frags < MAX_SKB_FRAGS &&
	       skb->len + seg->payload < min(ipoib_compat_gro_max_size(skb), U16_MAX + 1U) &&
	       ipoib_merge_ip_matches(merge, seg) && ipoib_merge_tcp_matches(merge, seg);
}

/* Records @seg as part of the merged packet, after the caller has appended its payload. */
void ipoib_merge_add(struct ipoib_merge *merge, const struct ipoib_segment *seg)
{
	struct tcphdr *first = (void *)merge->skb->data + seg->ip_len;
	const struct tcphdr *next = seg->ip + seg->ip_len;

	first->psh = next->psh;
	merge->count++;
	ipoib_merge_note(merge, seg);
}

static void ipoib_merge_finish(const struct ipoib_merge *merge)
{
	struct sk_buff *skb = merge->skb;
	struct tcphdr *tcp = (void *)skb->data + merge->ip_len;
	struct ipv6hdr *ipv6 = (void *)skb->data;
	struct iphdr *ip = (void *)skb->data;

	if (skb->protocol == htons(ETH_P_IP)) {
		ip->tot_len = htons(skb->len);
		ip_send_check(ip);
	} else {
		ipv6->payload_len = htons(skb->len - sizeof(*ipv6));
	}
	tcp->check = ~ipoib_segment_check(ip, merge->ip_len, skb->len, 0);
	skb_partial_csum_set(skb, merge->ip_len, offsetof(struct tcphdr, check));
	skb_shinfo(skb)->gso_type = ipoib_tcp_gso_type(skb->protocol);
	if (skb_shinfo(skb)->gso_type & IPOIB_GRO_KEEPS_OFF)
		skb_shinfo(skb)->gso_type |= SKB_GSO_DODGY;
	skb_shinfo(skb)->gso_size = merge->mss;
	skb_shinfo(skb)->gso_segs = merge->count;
}

/*
 * Passes the merged packet to GRO, if there is one. To keep packets in order, this must be called
 * before any other datagram is delivered, and at the end of each poll.
 */
void ipoib_merge_flush(struct ipoib_merge *merge, struct napi_struct *napi)
{
	if (!merge->skb)
		return;

	if (merge->count > 1)
		ipoib_merge_finish(merge);
	napi_gro_receive(napi, merge->skb);
	merge->skb = NULL;
}
