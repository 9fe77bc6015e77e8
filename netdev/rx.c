// SPDX-License-Identifier: GPL-2.0
/* Checking a received frame and handing it to the stack. */
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/busy_poll.h>

#include "ipoib.h"
#include "cm/route.h"
#include "neigh/arp.h"
#include "netdev/rx.h"
#include "packet/bundle.h"
#include "packet/gro.h"
#include "packet/meta.h"

/* A packet up to this size is copied, and its buffer keeps its piece. */
#define IPOIB_COPYBREAK 256
/* A TCP header that starts at or before this offset ends within IPOIB_COPYBREAK bytes. */
#define IPOIB_MAX_TCP_OFFSET (IPOIB_COPYBREAK - 60)
/* How much is copied to the linear part for a protocol whose headers this file does not parse. */
#define IPOIB_DEFAULT_PULL 64U

struct ipoib_rx {
	struct ipoib_channel *ch;
	struct ipoib_rx_buf *buf;
	const struct ib_wc *wc;
	enum ipoib_transport transport;
	unsigned int frame_len;
	unsigned int offset;	/* of the packet in the first piece */
	unsigned int len;	/* of the packet */
	unsigned int tcp_offset;	/* from a super-packet's metadata, or 0 */
	unsigned int segments;	/* how many packets a super-packet was cut into, or 0 */
	__be16 proto;
	bool alone;		/* no other packet is received in this poll */
};

static void *ipoib_rx_data(const struct ipoib_rx *rx)
{
	return ipoib_rx_buf_data(rx->buf, 0) + rx->offset;
}

static void *ipoib_rx_pull(struct ipoib_rx *rx, unsigned int len)
{
	void *data = ipoib_rx_data(rx);

	rx->offset += len;
	rx->len -= len;
	return data;
}

/* Counts a dropped frame against its sender. @wc must be a successful completion. */
static noinline void ipoib_rx_count_drop(struct ipoib_channel *ch, const struct ib_wc *wc,
					 enum ipoib_counter reason, unsigned int len)
{
	const struct ipoib_conn *conn = ch->is_ud ? NULL : wc->qp->qp_context;

	if (conn)
		ipoib_count_drop(ch->priv, reason, len, &conn->peer->addr);
	else
		ipoib_count_datagram_drop(ch->priv, reason, len, wc);
}

static void ipoib_rx_drop(const struct ipoib_rx *rx, enum ipoib_counter reason)
{
	ipoib_rx_count_drop(rx->ch, rx->wc, reason, rx->frame_len);
}

/*
 * Returns how many bytes to copy to the linear part: exactly the headers, which suits GRO best. The
 * packet is longer than IPOIB_COPYBREAK, so the headers can be read without a length check.
 */
static unsigned int ipoib_rx_header_len(const struct ipoib_rx *rx)
{
	const void *data = ipoib_rx_data(rx);
	unsigned int len;
	u8 l4_proto;

	if (rx->tcp_offset) {
		len = rx->tcp_offset;
		l4_proto = IPPROTO_TCP;
	} else if (rx->proto == htons(ETH_P_IP)) {
		len = ((const struct iphdr *)data)->ihl * 4;
		l4_proto = ((const struct iphdr *)data)->protocol;
	} else if (rx->proto == htons(ETH_P_IPV6)) {
		len = sizeof(struct ipv6hdr);
		l4_proto = ((const struct ipv6hdr *)data)->nexthdr;
	} else {
		return IPOIB_DEFAULT_PULL;
	}

	if (l4_proto == IPPROTO_TCP)
		return len + ((const struct tcphdr *)(data + len))->doff * 4;
	return l4_proto == IPPROTO_UDP ? len + sizeof(struct udphdr) : IPOIB_DEFAULT_PULL;
}

/* Returns an skb that starts at the IP header, behind the header that packet sockets see. */
static struct sk_buff *ipoib_rx_build_skb(struct ipoib_rx *rx)
{
	unsigned int linear = rx->len <= IPOIB_COPYBREAK ? rx->len : ipoib_rx_header_len(rx);
	struct ipoib_encap *encap;
	struct sk_buff *skb;

	skb = ipoib_pools_alloc_skb(&rx->ch->recv.pools, IPOIB_HARD_HEADER_LEN + linear);
	if (unlikely(!skb))
		goto no_memory;

	skb->dev = rx->ch->priv->dev;
	skb->protocol = rx->proto;
	skb_reset_mac_header(skb);
	__skb_put_zero(skb, INFINIBAND_ALEN);
	encap = __skb_put(skb, sizeof(*encap));
	*encap = (struct ipoib_encap) { rx->proto };
	__skb_pull(skb, IPOIB_HARD_HEADER_LEN);
	__skb_put_data(skb, ipoib_rx_pull(rx, linear), linear);
	if (!rx->len || likely(!ipoib_rx_buf_give(rx->buf, rx->offset, rx->len, skb)))
		return skb;

	ipoib_free_dropped(skb, IPOIB_RX_DROP_NO_MEMORY);
no_memory:
	ipoib_rx_drop(rx, IPOIB_RX_DROP_NO_MEMORY);
	return NULL;
}

static void ipoib_rx_count(const struct ipoib_rx *rx)
{
	ipoib_traffic_add(&rx->ch->stats, rx->transport, IPOIB_RX_PACKETS, 1);
	ipoib_traffic_add(&rx->ch->stats, rx->transport, IPOIB_RX_BYTES, rx->frame_len);
}

/*
 * Returns whether GRO would add nothing to a super-packet. That is so if the packet is marked as
 * untrusted (SKB_GSO_DODGY), or is already more than half as large as GRO's limit. It is also so
 * for a tunnel's packet, which the GRO of the tunnel's own netdev joins.
 */
static bool ipoib_rx_is_complete(const struct sk_buff *skb)
{
	return skb->ip_summed == CHECKSUM_PARTIAL &&
	       (skb_shinfo(skb)->gso_type & SKB_GSO_DODGY || skb->encapsulation ||
		skb->len > ipoib_compat_gro_max_size(skb) / 2);
}

static noinline unsigned int ipoib_rx_deliver_undone(struct napi_struct *napi, struct sk_buff *skb)
{
	unsigned int segments = skb_shinfo(skb)->gso_segs;
	struct sk_buff_head packets;

	ipoib_gro_undo(skb, &packets);
	while ((skb = __skb_dequeue(&packets)))
		napi_gro_receive(napi, skb);
	return segments;
}

static void ipoib_rx_deliver(struct ipoib_rx *rx, struct sk_buff *skb)
{
	struct napi_struct *napi = &rx->ch->napi;

	if (unlikely(!ipoib_gro_could_make(skb))) {
		rx->segments = ipoib_rx_deliver_undone(napi, skb);
		return;
	}
	if (!(rx->alone || ipoib_rx_is_complete(skb)) || !ipoib_compat_gro_is_empty(napi)) {
		napi_gro_receive(napi, skb);
		return;
	}
	/* GRO has nothing to merge the packet with, and finding that out is much of GRO's cost. */
	skb_mark_napi_id(skb, napi);
	netif_receive_skb(skb);
}

static noinline void ipoib_rx_deliver_train(struct ipoib_rx *rx, struct ipoib_conn *conn)
{
	struct sk_buff_head parts;
	struct sk_buff *skb;

	rx->alone = false;
	ipoib_train_take(conn, &parts);
	while ((skb = __skb_dequeue(&parts)))
		ipoib_rx_deliver(rx, skb);
}

/* Reads the encapsulation header. Returns false if the frame has been dropped. */
static bool ipoib_rx_decapsulate(struct ipoib_rx *rx)
{
	if (unlikely(rx->len <= IPOIB_ENCAP_LEN)) {
		ipoib_rx_drop(rx, IPOIB_RX_DROP_SHORT);
		return false;
	}
	rx->proto = ((struct ipoib_encap *)ipoib_rx_pull(rx, IPOIB_ENCAP_LEN))->proto;
	if (unlikely(!ipoib_proto_is_carried(rx->proto))) {
		ipoib_rx_drop(rx, IPOIB_RX_DROP_PROTOCOL);
		return false;
	}
	return true;
}

static bool ipoib_rx_is_own_multicast(const struct ipoib_dev *priv, const struct ib_wc *wc,
				      const struct ib_grh *grh)
{
	return wc->src_qp == priv->ud.qpn && wc->slid == READ_ONCE(priv->port.lid) &&
	       grh->sgid.global.interface_id == priv->identity.gid.global.interface_id;
}

static unsigned int ipoib_rx_pkt_type(const struct ipoib_rx *rx, const struct ib_grh *grh)
{
	if (!grh || grh->dgid.raw[0] != 0xff)
		return PACKET_HOST;
	if (!memcmp(&grh->dgid, &rx->ch->priv->identity.broadcast, sizeof(grh->dgid)))
		return PACKET_BROADCAST;
	return PACKET_MULTICAST;
}

/* Returns false, having done nothing, unless the packet is a TCP segment that may be merged. */
static bool ipoib_rx_segment(struct ipoib_rx *rx, bool verified)
{
	struct ipoib_merge *merge = &rx->ch->priv->merge;
	struct ipoib_segment seg;
	struct sk_buff *skb;
	bool may_begin;

	if (rx->len <= IPOIB_COPYBREAK || rx->offset + rx->len > rx->buf->sges[0].length ||
	    rx->alone || netif_elide_gro(rx->ch->priv->dev) ||
	    !ipoib_segment_parse(&seg, ipoib_rx_data(rx), rx->len, rx->proto, verified))
		return false;

	/*
	 * The payload is no larger than IPOIB_SMALL_PIECE, so ipoib_rx_buf_give() appends all of it
	 * or nothing.
	 */
	if (ipoib_merge_takes(merge, &seg) &&
	    !ipoib_rx_buf_give(rx->buf, rx->offset + seg.header_len, seg.payload, merge->skb)) {
		ipoib_merge_add(merge, &seg);
	} else {
		ipoib_merge_flush(merge, &rx->ch->napi);
		/* Read the segment's headers now, because the skb is about to take their piece. */
		may_begin = ipoib_merge_may_begin(merge, &seg, &rx->ch->napi);
		skb = ipoib_rx_build_skb(rx);
		if (unlikely(!skb))
			return true;
		skb->ip_summed = CHECKSUM_UNNECESSARY;
		if (may_begin)
			ipoib_merge_begin(merge, skb, &seg);
		else
			napi_gro_receive(&rx->ch->napi, skb);
	}
	ipoib_rx_count(rx);
	return true;
}

static noinline void ipoib_rx_datagram(struct ipoib_rx *rx, const struct ib_wc *wc)
{
	struct ipoib_dev *priv = rx->ch->priv;
	bool verified = wc->wc_flags & IB_WC_IP_CSUM_OK && priv->ud_qp.rx_csum &&
			priv->dev->features & NETIF_F_RXCSUM;
	const struct ib_grh *grh = NULL;
	unsigned int pkt_type;
	struct sk_buff *skb;

	if (wc->wc_flags & IB_WC_GRH)
		grh = ipoib_rx_buf_data(rx->buf, 0);
	pkt_type = ipoib_rx_pkt_type(rx, grh);
	if (pkt_type != PACKET_HOST && ipoib_rx_is_own_multicast(priv, wc, grh))
		return;

	ipoib_peers_heard_port(&priv->peers, ipoib_port_of(priv, wc->slid));
	if (!ipoib_rx_decapsulate(rx) ||
	    (pkt_type == PACKET_HOST && ipoib_rx_segment(rx, verified)))
		return;

	ipoib_merge_flush(&priv->merge, &rx->ch->napi);
	skb = ipoib_rx_build_skb(rx);
	if (unlikely(!skb))
		return;

	skb->pkt_type = pkt_type;
	if (pkt_type == PACKET_MULTICAST)
		ipoib_traffic_add(&rx->ch->stats, IPOIB_UD, IPOIB_RX_MULTICAST, 1);
	if (verified)
		skb->ip_summed = CHECKSUM_UNNECESSARY;
	if (rx->proto != htons(ETH_P_IP))
		ipoib_arp_snoop(priv, skb, wc->slid);
	ipoib_rx_count(rx);
	ipoib_rx_deliver(rx, skb);
}

static int ipoib_rx_apply_flags(struct ipoib_rx *rx, struct sk_buff *skb, u16 flags,
				const struct ipoib_meta *meta, u32 caps)
{
	if (!(caps & IPOIB_CAPS_OFFLOADS))
		return -EINVAL;
	if (flags == IPOIB_FRAME_VERIFIED) {
		if (skb->dev->features & NETIF_F_RXCSUM)
			skb->ip_summed = CHECKSUM_UNNECESSARY;
		return 0;
	}
	if (flags != IPOIB_FRAME_META || ipoib_meta_apply(skb, meta))
		return -EINVAL;

	if (skb_is_gso(skb))
		ipoib_traffic_add(&rx->ch->stats, rx->transport, IPOIB_RX_SUPER, 1);
	return 0;
}

static void ipoib_rx_conn_frame(struct ipoib_rx *rx, struct ipoib_conn *conn, u32 caps)
{
	unsigned int queue = rx->ch->queue;
	struct ipoib_meta meta = {};
	struct sk_buff *skb;
	u16 flags = 0;

	if (caps && rx->len >= IPOIB_ENCAP_LEN)
		flags = ntohs(((struct ipoib_encap *)ipoib_rx_data(rx))->flags) & IPOIB_FRAME_KIND;
	if (unlikely(flags == IPOIB_FRAME_KEEPALIVE) || !ipoib_rx_decapsulate(rx))
		return;

	if (flags == IPOIB_FRAME_META) {
		if (unlikely(rx->len <= sizeof(meta))) {
			ipoib_rx_drop(rx, IPOIB_RX_DROP_METADATA);
			return;
		}
		memcpy(&meta, ipoib_rx_pull(rx, sizeof(meta)), sizeof(meta));
		if (ipoib_meta_is_tcp(&meta) && ntohs(meta.csum_start) <= IPOIB_MAX_TCP_OFFSET)
			rx->tcp_offset = ntohs(meta.csum_start);
	}
	skb = ipoib_rx_build_skb(rx);
	if (unlikely(!skb))
		return;

	if (flags && unlikely(ipoib_rx_apply_flags(rx, skb, flags, &meta, caps))) {
		ipoib_drop(rx->ch->priv, skb, IPOIB_RX_DROP_METADATA, &conn->peer->addr);
		return;
	}
	skb_record_rx_queue(skb, queue < skb->dev->real_num_rx_queues ? queue : 0);
	ipoib_conn_received(conn, rx->frame_len);
	ipoib_rx_count(rx);
	/*
	 * A new connection's first packets wait for older packets in the other CQs, because the
	 * peer may have moved a flow to this connection. A plain peer never moves a flow. The
	 * acquire pairs with the release in ipoib_route_deliver().
	 */
	if (unlikely(caps && !smp_load_acquire(&conn->first.delivered))) {
		ipoib_route_defer(conn, skb);
		return;
	}

	if (meta.flags & IPOIB_META_MORE && ipoib_meta_is_tcp(&meta)) {
		ipoib_coalesce_overlook(&rx->ch->coalesce, rx->frame_len);
		if (ipoib_train_hold(conn, skb))
			return;
	}
	if (ipoib_train_is_open(&conn->train))
		ipoib_rx_deliver_train(rx, conn);
	ipoib_rx_deliver(rx, skb);
}

/*
 * Receives a message on a connection, and returns how many packets it contained. In a bundle, all
 * frames but the last are small enough to be copied, so only the last frame can take pieces from
 * the buffer.
 */
static unsigned int ipoib_rx_connected(struct ipoib_rx *rx, struct ipoib_conn *conn)
{
	u32 caps = READ_ONCE(conn->hs.caps);
	unsigned int count = 0;
	int len = 0;

	BUILD_BUG_ON(IPOIB_BUNDLE_LEN > IPOIB_SMALL_PIECE);
	BUILD_BUG_ON(IPOIB_BUNDLE_FRAME_LEN > IPOIB_COPYBREAK);
	rx->transport = conn->transport;
	ipoib_conn_heard(conn);
	while (caps && (len = ipoib_bundle_frame_len(ipoib_rx_data(rx), rx->len, count)) > 0) {
		struct ipoib_rx frame;

		rx->alone = false;
		frame = *rx;
		frame.len = len;
		frame.frame_len = len;
		ipoib_rx_conn_frame(&frame, conn, caps);
		ipoib_rx_pull(rx, ALIGN(len, IPOIB_BUNDLE_ALIGN));
		rx->frame_len = rx->len;
		count++;
	}

	if (unlikely(len < 0))
		ipoib_rx_drop(rx, IPOIB_RX_DROP_METADATA);
	else
		ipoib_rx_conn_frame(rx, conn, caps);
	if (count)
		ipoib_traffic_add(&rx->ch->stats, rx->transport, IPOIB_RX_BUNDLED, count + !len);
	return count + (rx->segments ?: 1);
}

static unsigned int ipoib_rx_message(struct ipoib_channel *ch, struct ipoib_rx_buf *buf,
				     const struct ib_wc *wc, struct ipoib_conn *conn, bool alone)
{
	unsigned int grh_len = conn ? 0 : sizeof(struct ib_grh), frames = 1;
	const struct ipoib_rx_layout *layout = &buf->rq->layout;
	struct ipoib_rx rx = {
		.ch = ch,
		.buf = buf,
		.wc = wc,
		.frame_len = wc->byte_len - grh_len,
		.len = wc->byte_len - grh_len,
		.offset = layout->offset,
		.alone = alone,
	};

	if (unlikely(wc->byte_len < grh_len || rx.len > layout->len)) {
		ipoib_rx_count_drop(ch, wc, IPOIB_RX_ERROR_COMPLETION, wc->byte_len);
		return frames;
	}

	if (buf->needs_sync)
		ipoib_rx_buf_sync(buf, wc->byte_len, ib_dma_sync_single_for_cpu);
	if (conn)
		frames = ipoib_rx_connected(&rx, conn);
	else
		ipoib_rx_datagram(&rx, wc);
	if (buf->needs_sync)
		ipoib_rx_buf_sync(buf, wc->byte_len, ib_dma_sync_single_for_device);
	return frames;
}

static noinline void ipoib_rx_error(struct ipoib_channel *ch, const struct ib_wc *wc,
				    struct ipoib_conn *conn, bool closing)
{
	if (wc->status != IB_WC_WR_FLUSH_ERR)
		ipoib_count_drop(ch->priv, IPOIB_RX_ERROR_COMPLETION, 0,
				 conn ? &conn->peer->addr : NULL);
	if (conn)
		ipoib_conn_qp_failed(conn, ib_wc_status_msg(wc->status));
	else if (wc->status == IB_WC_WR_FLUSH_ERR && !closing)
		ipoib_port_notify(ch->priv, IPOIB_PORT_UD_FAILED);
}

/*
 * Handles one receive completion. @alone says that no other receive completes in this poll. Returns
 * the number of packets, which count against the NAPI budget.
 */
unsigned int ipoib_rx_complete(struct ipoib_channel *ch, const struct ib_wc *wc, bool alone)
{
	struct ipoib_rx_buf *buf = (void *)(uintptr_t)(wc->wr_id & ~IPOIB_WR_RECV);
	bool closing = READ_ONCE(buf->rq->closing);
	unsigned int frames = 1;

	if (likely(wc->qp != READ_ONCE(ch->sweep.dead_qp))) {
		struct ipoib_conn *conn = ch->is_ud ? NULL : wc->qp->qp_context;

		if (likely(wc->status == IB_WC_SUCCESS))
			frames = ipoib_rx_message(ch, buf, wc, conn, alone);
		else
			ipoib_rx_error(ch, wc, conn, closing);
	}
	ipoib_rx_buf_repost(ch, buf, wc->status == IB_WC_WR_FLUSH_ERR);
	return frames;
}
