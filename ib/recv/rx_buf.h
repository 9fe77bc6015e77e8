/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RX_BUF_H
#define IPOIB_RX_BUF_H

#include <linux/llist.h>
#include <rdma/ib_verbs.h>

#include "ib/recv/pool.h"

struct ipoib_rq;

/*
 * A buffer is a row of pieces, one for each SGE. If a large piece cannot be allocated, single pages
 * take its place, provided that there are enough SGEs.
 */
struct ipoib_rx_layout {
	unsigned int offset;	/* of the frame: on UD the GRH lands in front of it */
	unsigned int len;	/* of the largest frame */
	unsigned int first;	/* the size of the first piece */
	unsigned int large;	/* the size of each later piece */
	unsigned int max_sge;
};

struct ipoib_rx_buf {
	struct ipoib_rq *rq;		/* ib/recv/rq.c owns @rq, @node and @idle */
	struct list_head node;
	struct llist_node idle;
	bool needs_sync;
	unsigned int count;
	struct ipoib_piece *pieces;
	struct ib_sge sges[];
};

typedef void (*ipoib_sync_t)(struct ib_device *, u64, size_t, enum dma_data_direction);

static inline void *ipoib_rx_buf_data(const struct ipoib_rx_buf *buf, unsigned int index)
{
	return page_address(buf->pieces[index].page) + buf->pieces[index].offset;
}

/* Omni-Path's largest MTU takes two pieces. */
static inline int ipoib_rx_largest_datagram(const struct ib_device *ca)
{
	return ca->attrs.max_recv_sge > 1 ? opa_mtu_enum_to_int(OPA_MTU_10240) : IPOIB_SMALL_PIECE;
}

void ipoib_rx_layout_ud(struct ipoib_rx_layout *layout, unsigned int len, unsigned int max_sge);
void ipoib_rx_layout_cm(struct ipoib_rx_layout *layout, unsigned int max_sge);

struct ipoib_rx_buf *ipoib_rx_buf_create(struct ipoib_rq *rq);
void ipoib_rx_buf_free(struct ipoib_rx_buf *buf);
int ipoib_rx_buf_give(struct ipoib_rx_buf *buf, unsigned int offset, unsigned int len,
		      struct sk_buff *skb);
void ipoib_rx_buf_sync(struct ipoib_rx_buf *buf, unsigned int len, ipoib_sync_t sync);

#endif
