/* SPDX-License-Identifier: GPL-2.0 */
#ifndef UNIT_SEGMENTS_H
#define UNIT_SEGMENTS_H

#include "packet/meta.h"
#include "random.h"

#define UNIT_TCP_ROOM 24000

/* A TCP packet whose checksum field holds the pseudo-header's sum, as a GSO packet's does. */
struct unit_tcp {
	__be16 proto;
	unsigned int len, l4_offset, header_len;
	u8 bytes[UNIT_TCP_ROOM] __aligned(sizeof(u32));
};

/* Packets one after the other, from their IP headers on. */
struct unit_wire {
	unsigned int len, count;
	u8 bytes[4 * UNIT_TCP_ROOM];
};

void unit_ip_header(void *header, __be16 proto, u8 l4_proto, unsigned int len);
void unit_tcp_make(struct unit_tcp *packet, unsigned int payload);
void unit_tcp_seal(struct unit_tcp *packet);
struct sk_buff *unit_tcp_frame(struct kunit *test, const struct unit_tcp *packet,
			       unsigned int gso_size);
struct sk_buff *unit_receive(struct kunit *test, const void *frame, unsigned int len);
void unit_wire_add(struct kunit *test, struct unit_wire *wire, struct sk_buff *skb);
void unit_wire_add_train(struct kunit *test, struct unit_wire *wire, struct sk_buff *skb,
			 const struct ipoib_packet *pkt, unsigned int mtu);
void unit_wires_match(struct kunit *test, struct unit_wire *a, struct unit_wire *b);
void unit_merged(struct napi_struct *napi, struct sk_buff *skb);

#endif
