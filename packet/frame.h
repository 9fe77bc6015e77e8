/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_FRAME_H
#define IPOIB_FRAME_H

#include <linux/skbuff.h>

struct ipoib_ah;

/*
 * The most spans that a frame can have: its own linear part, and its parent's linear part and
 * pages.
 */
#define IPOIB_MAX_SPANS (MAX_SKB_FRAGS + 2)

/*
 * The use of skb->cb by a frame, which is an skb that starts at the encapsulation header. A frame
 * may continue with a slice of a parent skb: that is how a fragment shares its payload, and how
 * the sending socket stays charged for it.
 */
struct ipoib_frame {
	union {
		struct sk_buff *parent;
		u64 dma;	/* of a short message's buffer */
	};
	unsigned int slice_offset;
	unsigned int slice_len;
	unsigned int path_mtu;	/* to report, while a packet waits for its ICMP error */
	u32 qpn;		/* on UD */
	struct ipoib_ah *ah;	/* on UD */
	u16 lso_header_len;	/* not 0 if the adapter is to segment the frame */
	u8 nr_sge;
	u8 hw_csum:1;
	u8 empty:1;		/* made by ipoib_frame_empty(); carries no packet */
	u8 is_short:1;		/* a copy of one or more frames, in a buffer of ib/send/short.c */
	u8 counted:1;		/* a quiet send, already counted as sent when it was posted */
	u8 queue;		/* in the UD QP's backlog: the netdev queue that it came from */
	u8 nr_bundled;		/* how many frames a short message has */
	u8 padding;		/* bytes between those frames */
};

struct ipoib_span {
	struct page *page;
	unsigned int offset;
	unsigned int len;
};

static inline struct ipoib_frame *ipoib_frame(const struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct ipoib_frame) > sizeof(skb->cb));
	return (struct ipoib_frame *)skb->cb;
}

static inline void ipoib_frame_init(struct sk_buff *skb)
{
	memset(ipoib_frame(skb), 0, sizeof(struct ipoib_frame));
}

static inline unsigned int ipoib_frame_len(const struct sk_buff *skb)
{
	return skb->len + ipoib_frame(skb)->slice_len;
}

struct sk_buff *ipoib_frame_slice(struct sk_buff *parent, unsigned int header_len,
				  unsigned int offset, unsigned int len);
struct sk_buff *ipoib_frame_empty(struct ipoib_ah *ah);
struct sk_buff *ipoib_frame_origin(struct sk_buff *skb);
unsigned int ipoib_frame_spans(const struct sk_buff *skb, struct ipoib_span *spans);
bool ipoib_frame_to_packet(struct sk_buff *skb);
struct sk_buff *ipoib_frame_compact(struct sk_buff *skb, unsigned int max_spans);
struct sk_buff *ipoib_frame_absorb_slice(struct sk_buff *skb);
void ipoib_frame_replace(struct sk_buff *skb, struct sk_buff *copy);

#endif
