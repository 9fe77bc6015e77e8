// SPDX-License-Identifier: GPL-2.0
/* TCP packets, and what the stack's own segmentation makes of them. */
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/tcp.h>

#include "packet/big.h"
#include "packet/frame.h"
#include "packet/offload.h"
#include "segments.h"

/* The fields that it does not set stay random. @len includes the header. */
void unit_ip_header(void *header, __be16 proto, u8 l4_proto, unsigned int len)
{
	struct ipv6hdr *ipv6 = header;
	struct iphdr *ip = header;

	if (proto == htons(ETH_P_IPV6)) {
		ipv6->version = 6;
		ipv6->nexthdr = l4_proto;
		ipv6->payload_len = htons(len - sizeof(*ipv6));
		return;
	}
	ip->version = 4;
	ip->ihl = 5;
	ip->protocol = l4_proto;
	ip->frag_off &= htons(IP_DF);
	ip->tot_len = htons(len);
	ip_send_check(ip);
}

/* Makes the checksum fields fit the rest. */
void unit_tcp_seal(struct unit_tcp *packet)
{
	struct tcphdr *tcp = (void *)packet->bytes + packet->l4_offset;
	unsigned int len = packet->len - packet->l4_offset;
	struct ipv6hdr *ipv6 = (void *)packet->bytes;
	struct iphdr *ip = (void *)packet->bytes;

	if (packet->proto == htons(ETH_P_IPV6)) {
		tcp->check = ~tcp_v6_check(len, &ipv6->saddr, &ipv6->daddr, 0);
		return;
	}
	tcp->check = ~tcp_v4_check(len, ip->saddr, ip->daddr, 0);
	ip->check = 0;
	ip->check = ip_fast_csum(ip, 5);
}

void unit_tcp_make(struct unit_tcp *packet, unsigned int payload)
{
	unsigned int words = unit_size(5, 15);
	bool ipv4 = unit_one_in(2);
	struct tcphdr *tcp;

	packet->proto = ipv4 ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
	packet->l4_offset = ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
	packet->header_len = packet->l4_offset + 4 * words;
	packet->len = packet->header_len + payload;
	unit_fill(packet->bytes, packet->len);
	unit_ip_header(packet->bytes, packet->proto, IPPROTO_TCP, packet->len);
	tcp = (void *)packet->bytes + packet->l4_offset;
	tcp->doff = words;
	unit_tcp_seal(packet);
}

/* As the transmit path has it: behind its encapsulation header. */
struct sk_buff *unit_tcp_frame(struct kunit *test, const struct unit_tcp *packet,
			       unsigned int gso_size)
{
	struct sk_buff *skb = unit_skb(test, packet->bytes, packet->len, packet->header_len);

	KUNIT_ASSERT_EQ(test, skb_cow_head(skb, NET_SKB_PAD), 0);
	skb_reset_network_header(skb);
	skb_partial_csum_set(skb, packet->l4_offset, offsetof(struct tcphdr, check));
	*(struct ipoib_encap *)skb_push(skb, IPOIB_ENCAP_LEN) =
		(struct ipoib_encap) { packet->proto };
	skb->protocol = packet->proto;
	skb->dev = init_net.loopback_dev;
	skb_shinfo(skb)->gso_size = gso_size;
	skb_shinfo(skb)->gso_type = ipoib_tcp_gso_type(packet->proto);
	return skb;
}

/* What the receiver makes of a frame with metadata, or NULL if it refuses it. */
struct sk_buff *unit_receive(struct kunit *test, const void *frame, unsigned int len)
{
	unsigned int prefix = IPOIB_ENCAP_LEN + IPOIB_META_LEN;
	struct sk_buff *skb = unit_skb(test, frame + prefix, len - prefix, 0);

	skb->protocol = ((const struct ipoib_encap *)frame)->proto;
	skb->dev = init_net.loopback_dev;
	if (!ipoib_meta_apply(skb, frame + IPOIB_ENCAP_LEN))
		return skb;
	consume_skb(skb);
	return NULL;
}

/* Consumes @skb, and adds what a link without offloads would carry for it. */
void unit_wire_add(struct kunit *test, struct unit_wire *wire, struct sk_buff *skb)
{
	struct sk_buff *segments = skb, *next;

	if (skb_is_gso(skb)) {
		KUNIT_ASSERT_EQ(test, skb_cow_head(skb, NET_SKB_PAD), 0);
		local_bh_disable();
		segments = skb_gso_segment(skb, 0);
		local_bh_enable();
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, segments);
		consume_skb(skb);
	}
	skb_list_walk_safe(segments, skb, next) {
		unsigned int len = ipoib_packet_len(skb);

		skb_mark_not_on_list(skb);
		if (skb->ip_summed == CHECKSUM_PARTIAL)
			KUNIT_ASSERT_EQ(test, skb_checksum_help(skb), 0);
		if (wire->len + len <= sizeof(wire->bytes))
			skb_copy_bits(skb, skb_network_offset(skb), wire->bytes + wire->len, len);
		wire->len += len;
		wire->count++;
		consume_skb(skb);
	}
}

/* Cuts @skb, which stays the caller's, and adds what the receiver makes of each part. */
void unit_wire_add_train(struct kunit *test, struct unit_wire *wire, struct sk_buff *skb,
			 const struct ipoib_packet *pkt, unsigned int mtu)
{
	u8 *message = kunit_kmalloc(test, UNIT_TCP_ROOM, GFP_KERNEL);
	const struct ipoib_meta *meta = (void *)message + IPOIB_ENCAP_LEN;
	struct sk_buff *frame, *received;
	struct sk_buff_head frames;

	KUNIT_ASSERT_NOT_NULL(test, message);
	__skb_queue_head_init(&frames);
	KUNIT_ASSERT_EQ(test, ipoib_big_cut(skb, pkt, mtu, &frames), 0);
	while ((frame = __skb_dequeue(&frames))) {
		const struct ipoib_frame *part = ipoib_frame(frame);
		unsigned int len = ipoib_frame_len(frame);

		KUNIT_ASSERT_LE(test, len, IPOIB_ENCAP_LEN + IPOIB_META_LEN + mtu);
		memcpy(message, frame->data, frame->len);
		KUNIT_ASSERT_EQ(test, skb_copy_bits(part->parent, part->slice_offset,
						    message + frame->len, part->slice_len), 0);
		consume_skb(frame);
		KUNIT_ASSERT_EQ(test, meta->flags, skb_queue_empty(&frames) ? 0 : IPOIB_META_MORE);
		received = unit_receive(test, message, len);
		KUNIT_ASSERT_NOT_NULL(test, received);
		unit_wire_add(test, wire, received);
	}
	kunit_kfree(test, message);
}

/* Leaves both empty. */
void unit_wires_match(struct kunit *test, struct unit_wire *a, struct unit_wire *b)
{
	KUNIT_ASSERT_EQ(test, a->count, b->count);
	KUNIT_ASSERT_EQ(test, a->len, b->len);
	KUNIT_ASSERT_LE(test, a->len, sizeof(a->bytes));
	KUNIT_ASSERT_EQ(test, memcmp(a->bytes, b->bytes, a->len), 0);
	a->len = 0;
	a->count = 0;
	b->len = 0;
	b->count = 0;
}
