/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_MERGE_H
#define IPOIB_MERGE_H

#include <linux/netdevice.h>

/* A TCP segment that may be merged, where it lies in its buffer. */
struct ipoib_segment {
	const void *ip;
	unsigned int ip_len;		/* of the IP header */
	unsigned int header_len;	/* with the TCP header */
	unsigned int payload;
};

/* The packet that the UD channel's NAPI is putting together. */
struct ipoib_merge {
	struct sk_buff *skb;		/* NULL if there is none */
	unsigned int ip_len;
	unsigned int mss;
	unsigned int count;
	u32 next_seq;			/* of a segment that would follow the last one seen */
	u16 next_id;			/* the IPv4 ID that such a segment would have */
} ____cacheline_aligned_in_smp;

bool ipoib_segment_parse(struct ipoib_segment *seg, const void *ip, unsigned int len, __be16 proto,
			 bool verified);
bool ipoib_merge_may_begin(struct ipoib_merge *merge, const struct ipoib_segment *seg,
			   const struct napi_struct *napi);
void ipoib_merge_begin(struct ipoib_merge *merge, struct sk_buff *skb,
		       const struct ipoib_segment *seg);
bool ipoib_merge_takes(const struct ipoib_merge *merge, const struct ipoib_segment *seg);
void ipoib_merge_add(struct ipoib_merge *merge, const struct ipoib_segment *seg);
void ipoib_merge_flush(struct ipoib_merge *merge, struct napi_struct *napi);

#endif
