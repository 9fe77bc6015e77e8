// SPDX-License-Identifier: GPL-2.0
/* One receive buffer: its pieces, and passing their data to an skb. */
#include "ipoib.h"
#include "ib/affinity.h"

/*
 * A socket is charged only for the pages of a piece that hold data, because TCP would otherwise
 * shrink its receive window. If less than this share of a large piece holds data, the data is
 * copied, so that a socket pins at most three times its charge.
 */
#define IPOIB_COPY_BELOW(size) ((size) / 3)

/*
 * Lays out a buffer for datagrams: one piece, which shares a page with other buffers. The bytes
 * that Omni-Path allows beyond InfiniBand's largest MTU go in a second piece, so that a smaller
 * datagram does not pay for them.
 */
void ipoib_rx_layout_ud(struct ipoib_rx_layout *layout, unsigned int len, unsigned int max_sge)
{
	*layout = (struct ipoib_rx_layout) {
		.offset = sizeof(struct ib_grh),
		.len = len,
		.first = sizeof(struct ib_grh) + min_t(unsigned int, len, IPOIB_SMALL_PIECE),
		.large = IPOIB_LARGE_PIECE,
		.max_sge = clamp(max_sge, 1U, len > IPOIB_SMALL_PIECE ? 3U : 2U),
	};
}

/**
 * ipoib_rx_layout_cm() - lay out a buffer for connections
 * @layout: the result
 * @max_sge: how many SGEs the adapter allows for a receive
 *
 * The buffer always has the full size, because some peers ignore a smaller advertised size when
 * they send. The first piece is small if the SGEs allow, because many messages need no more.
 *
 * Context: Any context.
 */
void ipoib_rx_layout_cm(struct ipoib_rx_layout *layout, unsigned int max_sge)
{
	unsigned int large = max_sge > 1 ? IPOIB_LARGE_PIECE : 2 * IPOIB_LARGE_PIECE;
	unsigned int most = DIV_ROUND_UP(IPOIB_CM_BUFFER_LEN - IPOIB_SMALL_PIECE,
					 min_t(unsigned int, PAGE_SIZE, large)) + 1;

	*layout = (struct ipoib_rx_layout) {
		.len = IPOIB_CM_BUFFER_LEN,
		.first = max_sge > 2 ? IPOIB_SMALL_PIECE : large,
		.large = large,
		.max_sge = clamp(max_sge, 1U, most),
	};
}

/* Points an SGE at its new piece, and syncs the piece for the adapter. */
static void ipoib_rx_buf_adopt(struct ipoib_rx_buf *buf, unsigned int index)
{
	const struct ipoib_piece *piece = &buf->pieces[index];
	struct ib_device *ca = buf->rq->priv->ca;
	struct ib_sge *sge = &buf->sges[index];

	if (ib_uses_virt_dma(ca))
		sge->addr = ib_dma_map_page(ca, piece->page, piece->offset, sge->length,
					    DMA_FROM_DEVICE);
	else
		sge->addr = page_pool_get_dma_addr(piece->page) + piece->offset;
	if (buf->needs_sync)
		ib_dma_sync_single_for_device(ca, sge->addr, sge->length, DMA_FROM_DEVICE);
}

/*
 * Moves a piece to @skb without copying. The replacement is allocated first, so that the buffer
 * stays complete even if that fails. Returns false if the caller must copy the data instead.
 */
static bool ipoib_rx_buf_move(struct ipoib_rx_buf *buf, unsigned int index, unsigned int offset,
			      unsigned int len, struct sk_buff *skb)
{
	unsigned int size = buf->sges[index].length, frag = skb_shinfo(skb)->nr_frags;
	struct ipoib_piece *piece = &buf->pieces[index], fresh;

	if ((size > 2 * IPOIB_SMALL_PIECE && len < IPOIB_COPY_BELOW(size)) ||
	    unlikely(frag == MAX_SKB_FRAGS || !ipoib_pools_take(buf->rq->pools, size, &fresh)))
		return false;

	__skb_fill_page_desc(skb, frag, piece->page, piece->offset + offset, len);
	skb_shinfo(skb)->nr_frags++;
	skb->len += len;
	skb->data_len += len;
	skb->truesize += min(piece->truesize, round_up(offset + len, IPOIB_SMALL_PIECE));
	*piece = fresh;
	ipoib_rx_buf_adopt(buf, index);
	return true;
}

static bool ipoib_rx_buf_copy(struct ipoib_rx_buf *buf, const void *from, unsigned int len,
			      struct sk_buff *skb)
{
	while (len) {
		unsigned int part = min_t(unsigned int, len, IPOIB_SMALL_PIECE);
		void *to = ipoib_pools_append(buf->rq->pools, skb, part);

		if (!to)
			return false;
		memcpy(to, from, part);
		from += part;
		len -= part;
	}
	return true;
}

/**
 * ipoib_rx_buf_give() - append received data to an skb
 * @buf: the buffer
 * @offset: where the data starts, within the first piece
 * @len: the length of the data
 * @skb: must be marked for recycling; the caller keeps ownership
 *
 * A piece that cannot be replaced stays in the buffer, and its data is copied into single pages.
 *
 * Context: The channel's NAPI.
 * Return: 0, or -ENOMEM with only some of the data in @skb.
 */
noinline int ipoib_rx_buf_give(struct ipoib_rx_buf *buf, unsigned int offset, unsigned int len,
			       struct sk_buff *skb)
{
	unsigned int i, part;

	for (i = 0; len; i++, offset = 0, len -= part) {
		part = min(len, buf->sges[i].length - offset);
		if (!ipoib_rx_buf_move(buf, i, offset, part, skb) &&
		    !ipoib_rx_buf_copy(buf, ipoib_rx_buf_data(buf, i) + offset, part, skb))
			return -ENOMEM;
	}
	return 0;
}

/**
 * ipoib_rx_buf_sync() - hand what was received to the CPU, or back to the adapter
 * @buf: the buffer
 * @len: the length in the completion, which on UD includes the GRH
 * @sync: the RDMA core's call for that direction
 *
 * Context: NAPI, if buf->needs_sync.
 */
void ipoib_rx_buf_sync(struct ipoib_rx_buf *buf, unsigned int len, ipoib_sync_t sync)
{
	const struct ib_sge *sge;

	for (sge = buf->sges; len; len -= min(len, sge->length), sge++)
		sync(buf->rq->priv->ca, sge->addr, min(len, sge->length), DMA_FROM_DEVICE);
}

void ipoib_rx_buf_free(struct ipoib_rx_buf *buf)
{
	while (buf->count)
		ipoib_piece_free(&buf->pieces[--buf->count]);
	kfree(buf);
}

static bool ipoib_rx_buf_add_piece(struct ipoib_rx_buf *buf, unsigned int size)
{
	bool taken;

	local_bh_disable();
	taken = ipoib_pools_take(buf->rq->pools, size, &buf->pieces[buf->count]);
	local_bh_enable();
	if (taken)
		buf->sges[buf->count++] = (struct ib_sge) {
			.length = size, .lkey = buf->rq->priv->pd->local_dma_lkey,
		};
	return taken;
}

/* Adds the next piece of a buffer that lacks @left bytes. */
static bool ipoib_rx_buf_extend(struct ipoib_rx_buf *buf, unsigned int left)
{
	const struct ipoib_rx_layout *layout = &buf->rq->layout;
	unsigned int size = min(left, buf->count ? layout->large : layout->first);

	if (ipoib_rx_buf_add_piece(buf, size))
		return true;

	/*
	 * Fall back on single pages if the SGEs allow. A pool can take single pages from the
	 * emergency reserves, so first check that ordinary memory is left.
	 */
	if (size > PAGE_SIZE && buf->count + DIV_ROUND_UP(left, PAGE_SIZE) <= layout->max_sge)
		size = PAGE_SIZE;
	return ipoib_pools_reclaim(buf->rq->pools, size) && ipoib_rx_buf_add_piece(buf, size);
}

/*
 * This is decided once for each buffer, although the buffer's pieces get replaced. If the adapter
 * can reach all memory, the answer for one page holds for every page.
 */
static bool ipoib_rx_buf_needs_sync(struct ipoib_rx_buf *buf)
{
	struct ib_device *ca = buf->rq->priv->ca;

	if (ib_uses_virt_dma(ca))
		return false;
	return dma_addressing_limited(ca->dma_device) ||
	       dma_need_sync(ca->dma_device, page_pool_get_dma_addr(buf->pieces[0].page));
}

/* Sleeps. Returns NULL if memory is short. */
struct ipoib_rx_buf *ipoib_rx_buf_create(struct ipoib_rq *rq)
{
	unsigned int i, max_sge = rq->layout.max_sge, left = rq->layout.offset + rq->layout.len;
	struct ipoib_rx_buf *buf;

	buf = kzalloc_node(struct_size(buf, sges, max_sge) + max_sge * sizeof(*buf->pieces),
			   IPOIB_REMOTE_GFP, ipoib_node(rq->priv));
	if (!buf)
		return NULL;

	buf->rq = rq;
	buf->pieces = (void *)&buf->sges[max_sge];
	for (; left; left -= buf->sges[buf->count - 1].length) {
		if (!ipoib_rx_buf_extend(buf, left)) {
			ipoib_rx_buf_free(buf);
			return NULL;
		}
	}
	buf->needs_sync = ipoib_rx_buf_needs_sync(buf);
	for (i = 0; i < buf->count; i++)
		ipoib_rx_buf_adopt(buf, i);
	return buf;
}
