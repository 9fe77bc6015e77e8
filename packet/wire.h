/* SPDX-License-Identifier: GPL-2.0 */
/* What goes on the wire: RFC 4391, RFC 4755, and Documentation/wire-extension.md. */
#ifndef IPOIB_WIRE_H
#define IPOIB_WIRE_H

#include <linux/if_ether.h>
#include <linux/if_infiniband.h>
#include <linux/types.h>

#include "common/uapi.h"
#include "compat/compat.h"

#define IPOIB_ADDR_RC		0x80
#define IPOIB_ADDR_UC		0x40
#define IPOIB_QPN_MASK		0xffffff
#define IPOIB_PKEY_FULL		0x8000
#define IPOIB_PKEY_MASK		0x7fff
#define IPOIB_QOS_MASK		0xfff	/* a path record's QoS class has 12 bits */
#define IPOIB_MGID_PKEY		4	/* where an MGID holds the P_Key */

struct ipoib_addr {
	u8 flags;
	u8 qpn[3];
	u8 gid[16];
};

struct ipoib_encap {
	__be16 proto;
	__be16 flags;	/* reserved, unless the connection agreed on the extension */
};

/* The stack sees the destination address in front of the encapsulation. */
struct ipoib_header {
	struct ipoib_addr dest;
	struct ipoib_encap encap;
};

#define IPOIB_FRAME_META	0x0001	/* struct ipoib_meta follows */
#define IPOIB_FRAME_VERIFIED	0x0002	/* the sender has verified the checksum */
#define IPOIB_FRAME_KEEPALIVE	0x0004	/* no packet follows */
#define IPOIB_FRAME_KIND	0x00ff
/* In a bundle, each frame but the last has its length in the flags, above IPOIB_FRAME_KIND. */
#define IPOIB_FRAME_LEN_SHIFT	8

#define IPOIB_BUNDLE_FRAME_LEN	255
#define IPOIB_BUNDLE_FRAMES	16
#define IPOIB_BUNDLE_ALIGN	4U
#define IPOIB_BUNDLE_LEN	4096

enum ipoib_gso_type {
	IPOIB_GSO_NONE,
	IPOIB_GSO_TCP,
	IPOIB_GSO_TCP_ECN,
	IPOIB_GSO_UDP,
};

#define IPOIB_META_MORE		0x01	/* the next frame is likely to continue this TCP packet */
#define IPOIB_TRAIN_PARTS	9	/* the most parts of a train: 512 KiB, in whole segments */

/* Offsets count from the start of the IP header. */
struct ipoib_meta {
	u8 gso_type;
	u8 flags;
	__be16 gso_size;
	__be16 csum_start;
	__be16 csum_offset;
};

#define IPOIB_ENCAP_LEN		((unsigned int)sizeof(struct ipoib_encap))
#define IPOIB_META_LEN		((unsigned int)sizeof(struct ipoib_meta))
#define IPOIB_HARD_HEADER_LEN	((unsigned int)sizeof(struct ipoib_header))

#define IPOIB_CM_MTU		65520U
#define IPOIB_CM_BUFFER_LEN	(IPOIB_ENCAP_LEN + IPOIB_META_LEN + IPOIB_CM_MTU)

#define IPOIB_SERVICE_LINUX	0x1000000000000000ULL
#define IPOIB_SERVICE_RFC	0x0100000000000000ULL

#define IPOIB_EXT_MAGIC		0x49504f58	/* "IPOX" */
#define IPOIB_EXT_VERSION	3
#define IPOIB_EXT_CROSSED	0x01		/* in a REJ: use the connection we are opening */
#define IPOIB_EXT_OFFLOADS	0x02
#define IPOIB_EXT_MULTIQUEUE	0x04

/* What every extended connection can do, and what IPOIB_EXT_OFFLOADS adds. */
#define IPOIB_CAPS_BASE		(IPOIB_CAP_TWO_WAY | IPOIB_CAP_BUNDLE)
#define IPOIB_CAPS_OFFLOADS	(IPOIB_CAP_CSUM | IPOIB_CAP_GSO | IPOIB_CAP_TUNNEL)

/* CM private data. The standard ends after rx_size. */
struct ipoib_cm_data {
	__be32 qpn;
	__be32 rx_size;
	__be32 magic;
	u8 version;
	u8 queue;
	u8 flags;
	u8 reserved;
	__be32 qos;
};

/* The contents of struct ipoib_cm_data, checked and in host order. A plain peer has no caps. */
struct ipoib_offer {
	u32 qpn;
	u32 mtu;
	u32 caps;
	u16 qos;
	u8 queue;
	bool crossed;
};

void ipoib_offer_write(const struct ipoib_offer *offer, struct ipoib_cm_data *data);
int ipoib_offer_read(const struct ipoib_cm_data *data, struct ipoib_offer *offer);

static inline u32 ipoib_addr_qpn(const struct ipoib_addr *addr)
{
	return get_unaligned_be32(addr) & IPOIB_QPN_MASK;
}

static inline bool ipoib_addr_equal(const struct ipoib_addr *a, const struct ipoib_addr *b)
{
	const u64 *a_gid = (const u64 *)a->gid, *b_gid = (const u64 *)b->gid;

	return get_unaligned((const u32 *)a) == get_unaligned((const u32 *)b) &&
	       get_unaligned(a_gid) == get_unaligned(b_gid) &&
	       get_unaligned(a_gid + 1) == get_unaligned(b_gid + 1);
}

static inline bool ipoib_addr_is_multicast(const struct ipoib_addr *addr)
{
	return addr->gid[0] == 0xff;
}

/* QPs 0 and 1 belong to management, and the last number means multicast. */
static inline bool ipoib_qpn_is_unicast(u32 qpn)
{
	return qpn > 1 && qpn < IPOIB_QPN_MASK;
}

static inline bool ipoib_proto_is_carried(__be16 proto)
{
	return proto == htons(ETH_P_IP) || proto == htons(ETH_P_IPV6) ||
	       proto == htons(ETH_P_ARP) || proto == htons(ETH_P_RARP) ||
	       proto == htons(ETH_P_TIPC);
}

#endif
