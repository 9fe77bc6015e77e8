// SPDX-License-Identifier: GPL-2.0
/* Send rings: mapping frames, posting them in chains, and reaping them. */
#include <linux/sizes.h>

#include "ipoib.h"
#include "ib/affinity.h"
#include "packet/bundle.h"

/*
 * A completion is asked for after this many sends, or after this many bytes. The limit in bytes
 * signals large frames sooner, so that a small window keeps moving.
 */
#define IPOIB_SIGNAL_EVERY	32U
#define IPOIB_SIGNAL_BYTES	SZ_32K
/*
 * A ring signals its first IPOIB_QUIET_AFTER short messages after ipoib_sq_end_streak(). It may
 * then post up to IPOIB_QUIET_MOST quiet sends in a row.
 */
#define IPOIB_QUIET_AFTER	8
#define IPOIB_QUIET_MOST	15
#define IPOIB_BUSY_RING		8
#define IPOIB_MIN_MAPS		256U
#define IPOIB_MARKER_CREDIT	64
/* A netdev queue stops with this much in the UD QP's backlog, and runs again with half of it. */
#define IPOIB_BACKLOG_BYTES	SZ_32K
#define IPOIB_BACKLOG_MIN_FRAME	SZ_1K
/* One chain of work requests is large enough for all fragments of the largest packet. */
#define IPOIB_CHAIN_WRS		40
#define IPOIB_CHAIN_SGES	128

struct ipoib_chain {
	struct ib_ud_wr wrs[IPOIB_CHAIN_WRS];
	struct ib_sge sges[IPOIB_CHAIN_SGES];
	struct ipoib_span spans[IPOIB_MAX_SPANS];
};

/*
 * @dest may point into the frame's address handle after the frame's reference has been put. That is
 * safe because the reaper takes the send lock before it destroys a handle.
 */
static noinline void ipoib_sq_drop(struct ipoib_sq *sq, struct sk_buff *skb,
				   enum ipoib_counter reason)
{
	struct ipoib_ah *ah = ipoib_frame(skb)->ah;
	const struct ipoib_addr *dest = ah ? &ah->dest : sq->fq.dest;
	unsigned int i;

	lockdep_assert_held(&sq->ch->send.lock);

	ipoib_ah_put(ah);
	if (ipoib_frame(skb)->is_short)
		ipoib_short_detach(&sq->ch->send.shorts, skb);
	if (ipoib_frame(skb)->empty) {
		consume_skb(skb);
		return;
	}
	/* Each frame of a bundle is a lost packet. */
	for (i = 1; i < ipoib_frame(skb)->nr_bundled; i++)
		ipoib_count_drop(sq->ch->priv, reason, 0, dest);
	ipoib_drop(sq->ch->priv, skb, reason, dest);
}

/* Counts a datagram that enters the backlog, or with a @sign of -1 leaves it. */
static void ipoib_sq_count_backlog(struct ipoib_sq *sq, const struct sk_buff *skb, int sign)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	unsigned int queue = ipoib_frame(skb)->queue;

	if (sq->transport != IPOIB_UD)
		return;

	send->backlog_bytes[queue] += sign * max_t(int, ipoib_frame_len(skb),
						   IPOIB_BACKLOG_MIN_FRAME);
	if (unlikely(send->stopped & BIT(queue)) &&
	    send->backlog_bytes[queue] <= IPOIB_BACKLOG_BYTES / 2) {
		send->stopped &= ~BIT(queue);
		for (; queue < sq->ch->priv->dev->num_tx_queues; queue += IPOIB_MAX_QUEUES)
			netif_wake_subqueue(sq->ch->priv->dev, queue);
	}
}

static struct sk_buff *ipoib_sq_take_frame(struct ipoib_sq *sq)
{
	struct sk_buff *skb = __skb_dequeue(&sq->backlog);

	if (skb)
		ipoib_sq_count_backlog(sq, skb, -1);
	if (unlikely(sq->train.frames > skb_queue_len(&sq->backlog))) {
		sq->train.frames--;
		sq->train.passed = false;
	}
	return skb;
}

static void ipoib_sq_build(struct ipoib_sq *sq, ipoib_build_t build, struct sk_buff *skb,
			   const struct ipoib_packet *pkt)
{
	bool is_train = skb->len > IPOIB_CM_BUFFER_LEN;
	unsigned int ahead = skb_queue_len(&sq->backlog);
	u32 hash = is_train ? skb_get_hash(skb) : 0;

	build(sq, skb, pkt);
	if (is_train)
		sq->train = (struct ipoib_sq_train) {
			.frames = skb_queue_len(&sq->backlog) - ahead,
			.hash = hash,
			.passed = ahead,
		};
}

/*
 * Lets one small packet of another flow go ahead of the next part of a train. On a slow fabric, a
 * small request would otherwise wait for up to eight messages instead of one.
 */
static noinline void ipoib_sq_let_pass(struct ipoib_sq *sq, ipoib_build_t build)
{
	struct sk_buff *skb = ipoib_fq_take_short(&sq->fq, sq->train.hash);
	struct sk_buff_head rest;

	if (!skb)
		return;

	__skb_queue_head_init(&rest);
	skb_queue_splice_init(&sq->backlog, &rest);
	build(sq, skb, NULL);
	ipoib_fq_moved(&sq->fq);
	skb_queue_splice_tail(&rest, &sq->backlog);
	sq->train.passed = true;
}

/*
 * Copies the backlog's first frames into one short message, and returns that message. Returns NULL,
 * with the backlog unchanged, if the first frame does not qualify or there is no buffer.
 */
static struct sk_buff *ipoib_sq_take_short(struct ipoib_sq *sq)
{
	unsigned int left = ipoib_bundle_count(&sq->backlog, IPOIB_SHORT_LEN);
	struct sk_buff *message = left ? ipoib_short_get(&sq->ch->send.shorts) : NULL;

	if (!message)
		return NULL;

	for (ipoib_frame(message)->nr_bundled = left; left; left--)
		ipoib_bundle_add(message, ipoib_sq_take_frame(sq), left == 1);
	return message;
}

/*
 * Returns the next message, or NULL. Only frames that are waiting anyway are bundled: no frame is
 * delayed to fill a bundle.
 */
static struct sk_buff *ipoib_sq_take_message(struct ipoib_sq *sq, ipoib_build_t build)
{
	struct sk_buff_head *backlog = &sq->backlog;

	if (sq->train.frames && !sq->train.passed && sq->fq.count && build)
		ipoib_sq_let_pass(sq, build);
	while (sq->fq.count && build && !sq->train.frames &&
	       (skb_queue_empty(backlog) ||
		(sq->extended && skb_queue_len(backlog) < IPOIB_BUNDLE_FRAMES &&
		 ipoib_bundle_takes(skb_peek(backlog)) &&
		 ipoib_bundle_takes(skb_peek_tail(backlog))))) {
		ipoib_sq_build(sq, build, ipoib_fq_take(&sq->fq), NULL);
		ipoib_fq_moved(&sq->fq);
	}

	/*
	 * A plain peer gets no short messages. If it has no buffer for a message, the packet must
	 * be sent again, and a short message's packet has already been freed.
	 */
	return (sq->extended ? ipoib_sq_take_short(sq) : NULL) ?: ipoib_sq_take_frame(sq);
}

/* Counts a send that enters the ring, or with a @sign of -1 leaves it. */
static void ipoib_sq_count_send(struct ipoib_sq *sq, const struct sk_buff *skb, int sign)
{
	int weight = sign * max_t(int, ipoib_frame_len(skb), IPOIB_SEND_WEIGHT);

	sq->window.used += weight;
	sq->ch->send.spare -= weight;
	sq->ch->send.credit -= sign;
}

static void ipoib_sq_unmap(struct ipoib_sq *sq, unsigned int first, unsigned int count)
{
	struct ib_device *ca = sq->ch->priv->ca;

	while (count--) {
		const struct ipoib_sq_map *map = &sq->maps[first++ & sq->map_mask];

		ib_dma_unmap_page(ca, map->addr, map->len, DMA_TO_DEVICE);
	}
}

/* Returns how many SGEs it has filled, or 0 if the message cannot be mapped. */
static unsigned int ipoib_sq_map(struct ipoib_sq *sq, struct sk_buff *skb, struct ib_sge *sges)
{
	struct ipoib_span *spans = sq->ch->send.chain->spans;
	struct ipoib_dev *priv = sq->ch->priv;
	unsigned int i, count;

	if (ipoib_frame(skb)->is_short) {
		*sges = (struct ib_sge) {
			ipoib_short_hand_over(&sq->ch->send.shorts, skb), skb->len,
			priv->pd->local_dma_lkey
		};
		return 1;
	}

	count = ipoib_frame_spans(skb, spans);
	for (i = 0; i < count; i++) {
		u64 addr = ib_dma_map_page(priv->ca, spans[i].page, spans[i].offset, spans[i].len,
					   DMA_TO_DEVICE);

		if (unlikely(ib_dma_mapping_error(priv->ca, addr))) {
			ipoib_sq_unmap(sq, sq->map_head, i);
			return 0;
		}
		sq->maps[(sq->map_head + i) & sq->map_mask] =
			(struct ipoib_sq_map) { addr, spans[i].len };
		sges[i] = (struct ib_sge) { addr, spans[i].len, priv->pd->local_dma_lkey };
	}
	sq->map_head += count;
	ipoib_frame(skb)->nr_sge = count;
	return count;
}

static bool ipoib_sq_signals(struct ipoib_sq *sq, const struct sk_buff *skb)
{
	sq->unsignalled_bytes += ipoib_frame_len(skb);
	if (sq->head % IPOIB_SIGNAL_EVERY && sq->unsignalled_bytes < IPOIB_SIGNAL_BYTES)
		return false;
	sq->unsignalled_bytes = 0;
	return true;
}

static void ipoib_sq_fill_wr(struct ipoib_sq *sq, struct sk_buff *skb, struct ib_ud_wr *wr,
			     struct ib_sge *sges, unsigned int nr_sges)
{
	struct ipoib_sq_slot *slot = &sq->slots[sq->head++ & sq->slot_mask];
	const struct ipoib_frame *frame = ipoib_frame(skb);
	struct sock *sk = ipoib_frame_origin(skb)->sk;

	*slot = (struct ipoib_sq_slot) { sq, skb };
	ipoib_sq_count_send(sq, skb, 1);
	/*
	 * End the socket's charge now: a socket that stayed charged until the completion could send
	 * only one send buffer per round trip. The exception is a large TCP packet in the busy ring
	 * of a near peer, where the charge only makes TCP fill its next packet.
	 */
	if (sk && (ipoib_sq_in_flight(sq) <= IPOIB_BUSY_RING || !sq->window.near || frame->ah ||
		   skb->len < SZ_32K || sk->sk_type != SOCK_STREAM ||
		   sq->window.round_trip > 2 * NSEC_PER_MSEC))
		skb_orphan(ipoib_frame_origin(skb));

	wr->wr.next = &wr[1].wr;
	wr->wr.wr_id = (uintptr_t)slot;
	wr->wr.sg_list = sges;
	wr->wr.num_sge = nr_sges;
	wr->wr.opcode = frame->lso_header_len ? IB_WR_LSO : IB_WR_SEND;
	wr->wr.send_flags = (frame->hw_csum ? IB_SEND_IP_CSUM : 0) |
			    (ipoib_sq_signals(sq, skb) ? IB_SEND_SIGNALED : 0);
	if (!frame->ah)
		return;

	wr->ah = frame->ah->ah;
	wr->remote_qpn = frame->qpn;
	wr->remote_qkey = sq->ch->priv->ud_qp.qkey;
	wr->header = skb->data;
	wr->hlen = frame->lso_header_len;
	wr->mss = skb_shinfo(skb)->gso_size;
}

/*
 * Unless it is halted, a ring that has no room always has a signalled send in flight, whose
 * completion makes the ring post again. However many peers stall, they leave room in the CQ,
 * because a connection's opening window gets only an eighth of the channel's spare weight.
 */
static bool ipoib_sq_has_room(const struct ipoib_sq *sq)
{
	if (sq->halted || !ipoib_sq_awaited(sq))
		return !sq->halted;

	return ipoib_sq_in_flight(sq) < sq->depth &&
	       sq->map_head - sq->map_tail + sq->max_sge <= sq->map_mask + 1 &&
	       ipoib_window_has_room(&sq->window, sq->transport == IPOIB_UD ? INT_MAX :
						  sq->ch->send.spare / 8);
}

static bool ipoib_sq_has_waiting(const struct ipoib_sq *sq)
{
	return !skb_queue_empty(&sq->backlog) || sq->fq.count;
}

static unsigned int ipoib_sq_build_chain(struct ipoib_sq *sq, ipoib_build_t build)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	unsigned int wrs = 0, sges = 0;

	while (ipoib_sq_has_waiting(sq) && ipoib_sq_has_room(sq) && send->credit &&
	       wrs < IPOIB_CHAIN_WRS && sges + sq->max_sge <= IPOIB_CHAIN_SGES) {
		struct sk_buff *skb = ipoib_sq_take_message(sq, build);
		unsigned int count;

		if (unlikely(!skb))
			break;
		count = ipoib_sq_map(sq, skb, &send->chain->sges[sges]);
		if (unlikely(!count)) {
			ipoib_sq_drop(sq, skb, IPOIB_TX_DROP_DMA);
			continue;
		}
		ipoib_sq_fill_wr(sq, skb, &send->chain->wrs[wrs++], &send->chain->sges[sges],
				 count);
		sges += count;
	}
	return wrs;
}

/*
 * Undoes the newest @count slots, the first of which the adapter refused. On UD the cause may be
 * that frame's destination, so only that frame is dropped and the others go back to the backlog. On
 * a connection all the frames are dropped.
 */
static void ipoib_sq_unwind(struct ipoib_sq *sq, unsigned int count)
{
	while (count--) {
		struct sk_buff *skb = sq->slots[--sq->head & sq->slot_mask].skb;

		sq->map_head -= ipoib_frame(skb)->nr_sge;
		ipoib_sq_unmap(sq, sq->map_head, ipoib_frame(skb)->nr_sge);
		ipoib_sq_count_send(sq, skb, -1);
		if (count && sq->transport == IPOIB_UD) {
			__skb_queue_head(&sq->backlog, skb);
			ipoib_sq_count_backlog(sq, skb, 1);
		} else {
			ipoib_sq_drop(sq, skb, IPOIB_TX_ERROR_POST);
		}
	}
	sq->halted = sq->transport != IPOIB_UD;
	/*
	 * The sends that are left in flight may all be unsignalled. Open the window, so that a
	 * later send can follow and complete them.
	 */
	ipoib_window_open(&sq->window, sq->depth * IPOIB_SEND_WEIGHT);
}

static void ipoib_sq_count_sent(struct ipoib_sq *sq, const struct sk_buff *skb)
{
	const struct ipoib_frame *frame = ipoib_frame(skb);
	unsigned int len = ipoib_frame_len(skb) - frame->padding;
	unsigned int packets = frame->nr_bundled ?: 1;

	if (unlikely(frame->empty))
		return;
	if (frame->ah)
		ipoib_ah_count_sent(frame->ah, packets, len);
	else
		ipoib_tally_add(&sq->sent, packets, len);
	ipoib_traffic_add(&sq->ch->stats, sq->transport, IPOIB_TX_PACKETS, packets);
	ipoib_traffic_add(&sq->ch->stats, sq->transport, IPOIB_TX_BYTES, len);
	if (packets > 1)
		ipoib_traffic_add(&sq->ch->stats, sq->transport, IPOIB_TX_BUNDLED, packets);
	else if (!frame->ah && skb_is_gso(skb))
		ipoib_traffic_add(&sq->ch->stats, sq->transport, IPOIB_TX_SUPER, 1);
}

/*
 * Whether the newest message can be posted without asking for a completion. These are the limits:
 *
 * Code that needs the completion later must send a keepalive, which would cost a ring with little
 * traffic more than the quiet send had saved. So a streak of short messages must come first.
 *
 * A quiet send keeps its buffer and its CQ credit, so a channel may have only a few.
 *
 * A quiet send is counted as sent at once. So a ring that is not moving may have only a few, and a
 * ring whose peer has taken nothing yet may have none.
 */
static bool ipoib_sq_may_be_quiet(struct ipoib_sq *sq, const struct sk_buff *skb)
{
	const struct ipoib_channel_send *send = &sq->ch->send;

	return ipoib_frame(skb)->is_short && ++sq->streak > IPOIB_QUIET_AFTER &&
	       sq->sent.packets && sq->quiet < IPOIB_QUIET_MOST &&
	       ipoib_sq_in_flight(sq) < min(sq->depth, 2U * IPOIB_QUIET_MOST) &&
	       !ipoib_sq_has_waiting(sq) && !sq->paused && send->spare > 0 &&
	       send->shorts.in_use < IPOIB_SHORTS_KEPT;
}

/* Returns false if it found nothing to post. */
static noinline __flatten bool ipoib_sq_post_chain(struct ipoib_sq *sq, ipoib_build_t build)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	const struct ib_send_wr *bad = &send->chain->wrs[0].wr;
	struct ipoib_sq_slot *slot;
	struct ib_send_wr *last;
	unsigned int count;
	bool quiet;

	lockdep_assert_held(&send->lock);

	count = ipoib_sq_build_chain(sq, build);
	if (!count)
		return false;

	slot = &sq->slots[(sq->head - 1) & sq->slot_mask];
	quiet = count == 1 && ipoib_sq_may_be_quiet(sq, slot->skb);
	last = &send->chain->wrs[count - 1].wr;
	last->next = NULL;
	/*
	 * Signal the last send unless it is quiet: no other send may follow soon, and the frames
	 * take up the window until a completion covers them.
	 */
	last->send_flags = quiet ? 0 : last->send_flags | IB_SEND_SIGNALED;
	sq->unsignalled_bytes = 0;
	WRITE_ONCE(send->doorbells, send->doorbells + 1);

	if (unlikely(ib_post_send(sq->qp, &send->chain->wrs[0].wr, &bad))) {
		ipoib_sq_unwind(sq, count - (ud_wr(bad) - send->chain->wrs));
		sq->ops->failed(sq, "the adapter refused a send");
	} else if (quiet) {
		sq->quiet++;
		ipoib_sq_count_sent(sq, slot->skb);
		ipoib_frame(slot->skb)->counted = true;
	} else {
		ipoib_window_time(&sq->window, slot, ipoib_sq_awaited(sq) == 1);
		WRITE_ONCE(sq->confirming,
			   ipoib_frame(slot->skb)->empty && ipoib_sq_awaited(sq) == 1);
		sq->quiet = 0;
	}
	return true;
}

/*
 * Puts the ring on the channel's ready list if it has something waiting and room to post. Marks the
 * ring as idle if nothing waits and nothing is in flight.
 */
static void ipoib_sq_settle(struct ipoib_sq *sq)
{
	if (ipoib_sq_has_waiting(sq)) {
		if (list_empty(&sq->ready) && ipoib_sq_has_room(sq))
			list_add_tail(&sq->ready, &sq->ch->send.ready);
	} else if (!ipoib_sq_in_flight(sq)) {
		WRITE_ONCE(sq->busy, false);
	}
}

static void ipoib_sq_post(struct ipoib_sq *sq, ipoib_build_t build)
{
	while (ipoib_sq_has_waiting(sq) && ipoib_sq_post_chain(sq, build))
		;
	ipoib_sq_settle(sq);
}

static void ipoib_sq_wake(struct ipoib_sq *sq)
{
	if (sq->busy && (ipoib_sq_awaited(sq) || ipoib_sq_has_waiting(sq)))
		return;

	ipoib_window_open(&sq->window, sq->depth * IPOIB_SEND_WEIGHT);
	WRITE_ONCE(sq->progress, jiffies);
	/* Pairs with the acquire in ipoib_sq_is_busy(). */
	smp_store_release(&sq->busy, true);
}

/**
 * ipoib_sq_offer() - send a packet on a connection, or let it wait for its turn there
 * @sq: the connection's send ring
 * @skb: consumed only if this returns true
 * @pkt: the packet's parsed headers
 * @build: makes the frames of this packet, and of any waiting packet that can be posted
 *
 * Context: Bottom halves off, under RCU. Takes the channel's send lock.
 * Return: false if the ring is paused or closed, because the peer's route is changing.
 */
bool ipoib_sq_offer(struct ipoib_sq *sq, struct sk_buff *skb, const struct ipoib_packet *pkt,
		    ipoib_build_t build)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	bool takes;

	spin_lock(&send->lock);
	takes = sq->open && !sq->paused;
	if (likely(takes)) {
		ipoib_sq_wake(sq);
		if (likely(!ipoib_sq_has_waiting(sq) && ipoib_sq_has_room(sq) && send->credit))
			ipoib_sq_build(sq, build, skb, pkt);
		else
			ipoib_fq_add(&sq->fq, skb, false);
		ipoib_sq_post(sq, build);
	}
	spin_unlock(&send->lock);
	return takes;
}

/**
 * ipoib_sq_send() - add frames to a ring's backlog, and post what it has room for
 * @sq: the send ring
 * @frames: consumed: datagrams, or a connection's keepalive
 * @queue: the netdev queue that datagrams come from, which this function may stop
 * @doorbell: false puts off the posting until the next call, which the caller must then make
 *
 * Context: Bottom halves off; for datagrams, under RCU and the transmit lock of @queue. Takes the
 *	channel's send lock.
 */
void ipoib_sq_send(struct ipoib_sq *sq, struct sk_buff_head *frames, unsigned int queue,
		   bool doorbell)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	/*
	 * A provider that has been set aside can leave the netdev with more queues than
	 * backlog_bytes[] has entries, so several queues may share an entry.
	 */
	unsigned int share = queue % IPOIB_MAX_QUEUES;
	struct sk_buff *skb;

	spin_lock(&send->lock);
	ipoib_sq_wake(sq);
	while ((skb = __skb_dequeue(frames))) {
		ipoib_ah_get(ipoib_frame(skb)->ah);
		if (unlikely(!sq->open)) {
			ipoib_sq_drop(sq, skb, IPOIB_TX_DROP_CLOSED);
			continue;
		}
		ipoib_frame(skb)->queue = share;
		__skb_queue_tail(&sq->backlog, skb);
		ipoib_sq_count_backlog(sq, skb, 1);
	}
	if (doorbell || send->backlog_bytes[share] >= IPOIB_BACKLOG_BYTES)
		ipoib_sq_post(sq, NULL);
	if (unlikely(send->backlog_bytes[share] >= IPOIB_BACKLOG_BYTES)) {
		send->stopped |= BIT(share);
		netif_stop_subqueue(sq->ch->priv->dev, queue);
	}
	spin_unlock(&send->lock);
}

/**
 * ipoib_sq_post_ready() - post for the rings on a channel's ready list, one chain each in turn
 * @ch: the channel
 * @build: makes the frames of a connection's packet
 *
 * Context: The channel's NAPI. Takes the channel's send lock.
 */
noinline void ipoib_sq_post_ready(struct ipoib_channel *ch, ipoib_build_t build)
{
	rcu_read_lock();
	spin_lock(&ch->send.lock);
	while (!list_empty(&ch->send.ready) && ch->send.credit) {
		struct ipoib_sq *sq = list_first_entry(&ch->send.ready, struct ipoib_sq, ready);

		list_del_init(&sq->ready);
		ipoib_sq_post_chain(sq, build);
		ipoib_sq_settle(sq);
	}
	spin_unlock(&ch->send.lock);
	rcu_read_unlock();
}

static struct sk_buff *ipoib_sq_reap_one(struct ipoib_sq *sq)
{
	struct ipoib_sq_slot *slot = &sq->slots[sq->tail++ & sq->slot_mask];
	struct sk_buff *skb = slot->skb;

	ipoib_sq_unmap(sq, sq->map_tail, ipoib_frame(skb)->nr_sge);
	sq->map_tail += ipoib_frame(skb)->nr_sge;
	ipoib_sq_count_send(sq, skb, -1);
	/* A quiet send that fails does get a completion, and is then no longer quiet. */
	sq->quiet = min(sq->quiet, ipoib_sq_in_flight(sq));
	ipoib_window_completed(&sq->window, slot);
	return skb;
}

/*
 * Reaps a failed send. If the peer had no buffer for a send, neither that send nor any later send
 * has arrived. Their frames are kept in sq->unsent, and the failure is reported only when all those
 * sends have completed.
 */
static noinline void ipoib_sq_reap_error(struct ipoib_sq *sq, enum ib_wc_status status)
{
	struct sk_buff *skb = ipoib_sq_reap_one(sq);
	bool first = !sq->halted;

	if (first)
		WRITE_ONCE(sq->error, status);
	sq->halted = true;

	if (sq->open && sq->error == IB_WC_RNR_RETRY_EXC_ERR) {
		__skb_queue_tail(&sq->unsent, skb);
		if (!ipoib_sq_in_flight(sq))
			sq->ops->failed(sq, ib_wc_status_msg(sq->error));
		return;
	}
	ipoib_sq_drop(sq, skb, status == IB_WC_WR_FLUSH_ERR ? IPOIB_TX_ERROR_FLUSHED :
							      IPOIB_TX_ERROR_COMPLETION);
	if (first)
		sq->ops->failed(sq, ib_wc_status_msg(status));
}

/* A completion also covers the unsignalled sends before it, which have succeeded. */
static void ipoib_sq_reap(struct ipoib_sq *sq, const struct ipoib_sq_slot *slot,
			  enum ib_wc_status status, struct sk_buff_head *sent)
{
	unsigned int count = ((slot - sq->slots - sq->tail) & sq->slot_mask) + 1;
	bool failed = status != IB_WC_SUCCESS;

	if (unlikely(count > ipoib_sq_in_flight(sq)))
		return;

	if (unlikely(time_is_before_jiffies(sq->progress)) && ipoib_sq_awaited(sq))
		WRITE_ONCE(sq->waited, sq->waited + ipoib_sq_current_wait(sq));
	for (count -= failed; count; count--) {
		struct sk_buff *skb = ipoib_sq_reap_one(sq);

		if (!ipoib_frame(skb)->counted)
			ipoib_sq_count_sent(sq, skb);
		ipoib_ah_put(ipoib_frame(skb)->ah);
		if (ipoib_frame(skb)->is_short)
			ipoib_short_put(&sq->ch->send.shorts, skb);
		else
			__skb_queue_tail(sent, skb);
	}
	if (unlikely(failed))
		ipoib_sq_reap_error(sq, status);

	WRITE_ONCE(sq->progress, jiffies);
	ipoib_fq_moved(&sq->fq);
	if (unlikely(sq->paused) && !failed)
		WRITE_ONCE(sq->paused->moved_at, jiffies);
	ipoib_sq_settle(sq);
	if (unlikely(sq->halted || sq->paused) && sq->open && !ipoib_sq_in_flight(sq))
		sq->ops->drained(sq);
}

/**
 * ipoib_sq_complete() - handle a send completion
 * @ch: the channel
 * @wc: the completion
 *
 * Frees the frames that the completion covers. The caller must call ipoib_sq_post_ready() later.
 *
 * Context: The channel's NAPI. Takes the channel's send lock.
 */
void ipoib_sq_complete(struct ipoib_channel *ch, const struct ib_wc *wc)
{
	const struct ipoib_sq_slot *slot = (void *)(uintptr_t)wc->wr_id;
	struct sk_buff_head sent;
	struct ipoib_sq *sq;
	struct sk_buff *skb;

	__skb_queue_head_init(&sent);
	spin_lock(&ch->send.lock);
	/* Read slot->sq under the lock: ipoib_sq_post_marker() sets it only after posting. */
	sq = slot->sq;
	if (likely(slot != &sq->marker))
		ipoib_sq_reap(sq, slot, wc->status, &sent);
	else
		sq->ops->drained(sq);
	spin_unlock(&ch->send.lock);

	while ((skb = __skb_dequeue(&sent)))
		napi_consume_skb(skb, 1);
}

/**
 * ipoib_sq_post_marker() - post an empty send to a QP that is in the error state
 * @sq: the send ring
 *
 * When NAPI reaches the marker, it has handled all earlier completions of that QP, and calls
 * ops->drained. ipoib_sq_release() returns the marker's CQ credit.
 *
 * Context: Process context. Takes the channel's send lock.
 * Return: 0, -EAGAIN if too many other markers are out, or the adapter's error.
 */
int ipoib_sq_post_marker(struct ipoib_sq *sq)
{
	struct ib_send_wr wr = {
		.wr_id = (uintptr_t)&sq->marker,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};
	int err = -EAGAIN;

	spin_lock_bh(&sq->ch->send.lock);
	if (sq->ch->send.marker_credit)
		err = ib_post_send(sq->qp, &wr, NULL);
	if (!err) {
		sq->marker.sq = sq;
		sq->ch->send.marker_credit--;
	}
	spin_unlock_bh(&sq->ch->send.lock);
	return err;
}

/**
 * ipoib_sq_resume() - go on after ipoib_sq_pause(), or once a halted UD QP is back in RTS
 * @sq: the send ring
 *
 * Context: Process context. Takes the channel's send lock.
 */
void ipoib_sq_resume(struct ipoib_sq *sq)
{
	spin_lock_bh(&sq->ch->send.lock);
	sq->paused = NULL;
	sq->halted &= sq->transport != IPOIB_UD;
	ipoib_sq_post(sq, NULL);
	spin_unlock_bh(&sq->ch->send.lock);
}

/**
 * ipoib_sq_end_streak() - have a ring's next few short messages signalled
 * @sq: the send ring
 *
 * Context: Process context. Takes the channel's send lock.
 * Return: true if the ring has quiet sends, and so stays busy until another send follows them.
 */
bool ipoib_sq_end_streak(struct ipoib_sq *sq)
{
	bool quiet;

	spin_lock_bh(&sq->ch->send.lock);
	sq->streak = 0;
	quiet = sq->quiet && sq->open && !sq->halted;
	spin_unlock_bh(&sq->ch->send.lock);
	return quiet;
}

/**
 * ipoib_sq_init() - prepare a send ring, closed
 * @sq: the send ring
 * @ch: the channel
 * @transport: the transport of the ring's QP
 * @ops: the callbacks for a failed send and for a drained ring
 * @peer: the peer's address for a connection; NULL for UD
 *
 * Context: Before anything else uses @sq.
 */
void ipoib_sq_init(struct ipoib_sq *sq, struct ipoib_channel *ch, enum ipoib_transport transport,
		   const struct ipoib_sq_ops *ops, const struct ipoib_addr *peer)
{
	sq->ch = ch;
	sq->transport = transport;
	sq->ops = ops;
	__skb_queue_head_init(&sq->backlog);
	__skb_queue_head_init(&sq->unsent);
	INIT_LIST_HEAD(&sq->ready);
	ipoib_fq_init(&sq->fq, ch->priv, &ch->send.lock, peer, IPOIB_TX_DROP_BACKLOG_FULL);
}

/**
 * ipoib_sq_open() - allocate a ring's slots and let it take frames
 * @sq: the send ring
 * @qp: the QP to post the frames to
 * @depth: how many sends may be in flight
 * @max_sge: the most SGEs that one send may have
 *
 * Context: Process context; sleeps. Takes the channel's send lock.
 * Return: 0 or -ENOMEM.
 */
int ipoib_sq_open(struct ipoib_sq *sq, struct ib_qp *qp, unsigned int depth, unsigned int max_sge)
{
	unsigned int nr_slots = roundup_pow_of_two(depth);
	unsigned int nr_maps = max(2 * nr_slots, IPOIB_MIN_MAPS);
	struct ipoib_sq_slot *slots = kvcalloc(nr_slots, sizeof(*slots), GFP_KERNEL);
	struct ipoib_sq_map *maps = kvcalloc(nr_maps, sizeof(*maps), GFP_KERNEL);

	if (!slots || !maps) {
		kvfree(slots);
		kvfree(maps);
		return -ENOMEM;
	}

	spin_lock_bh(&sq->ch->send.lock);
	sq->qp = qp;
	sq->depth = depth;
	sq->window = (struct ipoib_window) {};
	sq->busy = false;
	sq->max_sge = max_sge;
	sq->slots = slots;
	sq->slot_mask = nr_slots - 1;
	sq->maps = maps;
	sq->map_mask = nr_maps - 1;
	sq->halted = false;
	sq->open = true;
	spin_unlock_bh(&sq->ch->send.lock);
	return 0;
}

/**
 * ipoib_sq_pause() - have a connection's ring refuse packets, and take back those that wait
 * @sq: the send ring
 * @instead: the fair queue in which the packets will wait. Each successful completion on this ring
 *	counts as progress of that fair queue
 * @packets: gets the packets that were waiting, with each flow in order
 * @other_path: true if the peer has a connection on another path, which can take all the packets
 *	that have piled up
 *
 * Frames that are already in the ring or its backlog are still sent, and ops->drained reports the
 * last completion.
 *
 * Context: Process context. Takes the channel's send lock.
 */
void ipoib_sq_pause(struct ipoib_sq *sq, struct ipoib_fq *instead, struct sk_buff_head *packets,
		    bool other_path)
{
	struct sk_buff *skb;

	spin_lock_bh(&sq->ch->send.lock);
	sq->paused = instead;
	/* Packets that piled up for a connection that then failed would only flood the UD QP. */
	if (sq->halted && sq->fq.late && sq->error != IB_WC_RNR_RETRY_EXC_ERR && !other_path)
		ipoib_fq_purge(&sq->fq, IPOIB_TX_DROP_CLOSED);
	while ((skb = ipoib_fq_take(&sq->fq)))
		__skb_queue_tail(packets, skb);
	ipoib_fq_moved(&sq->fq);
	ipoib_sq_settle(sq);
	spin_unlock_bh(&sq->ch->send.lock);
}

/**
 * ipoib_sq_take_unsent() - take back the frames of a ring whose peer had no buffer
 * @sq: the send ring, halted by IB_WC_RNR_RETRY_EXC_ERR
 * @frames: gets the failed frames and then the backlog, in order
 *
 * Context: Process context. Takes the channel's send lock.
 */
void ipoib_sq_take_unsent(struct ipoib_sq *sq, struct sk_buff_head *frames)
{
	spin_lock_bh(&sq->ch->send.lock);
	skb_queue_splice_tail_init(&sq->unsent, frames);
	skb_queue_splice_tail_init(&sq->backlog, frames);
	sq->train.frames = 0;
	spin_unlock_bh(&sq->ch->send.lock);
}

/**
 * ipoib_sq_close() - drop what waits for a ring, and every frame that comes later
 * @sq: the send ring
 *
 * Sends that are in flight still complete.
 *
 * Context: Process context. Takes the channel's send lock.
 */
void ipoib_sq_close(struct ipoib_sq *sq)
{
	spin_lock_bh(&sq->ch->send.lock);
	sq->open = false;
	list_del_init(&sq->ready);
	while (!skb_queue_empty(&sq->unsent))
		ipoib_sq_drop(sq, __skb_dequeue(&sq->unsent), IPOIB_TX_ERROR_FLUSHED);
	while (!skb_queue_empty(&sq->backlog))
		ipoib_sq_drop(sq, ipoib_sq_take_frame(sq), IPOIB_TX_DROP_CLOSED);
	ipoib_fq_purge(&sq->fq, IPOIB_TX_DROP_CLOSED);
	ipoib_sq_settle(sq);
	spin_unlock_bh(&sq->ch->send.lock);
}

/**
 * ipoib_sq_release() - free a closed ring's slots, and the frames left in them
 * @sq: the send ring
 *
 * Context: Process context, once neither the adapter nor the CQ refers to the ring. Takes the
 *	channel's send lock.
 */
void ipoib_sq_release(struct ipoib_sq *sq)
{
	spin_lock_bh(&sq->ch->send.lock);
	while (ipoib_sq_in_flight(sq)) {
		struct sk_buff *skb = ipoib_sq_reap_one(sq);

		/* A quiet send is taken to have arrived, unless a flush has reported it. */
		if (ipoib_frame(skb)->counted)
			ipoib_short_put(&sq->ch->send.shorts, skb);
		else
			ipoib_sq_drop(sq, skb, IPOIB_TX_ERROR_FLUSHED);
	}
	if (sq->marker.sq)
		sq->ch->send.marker_credit++;
	sq->marker.sq = NULL;
	/* Other rings may be waiting for the credit that has come back. */
	if (!list_empty(&sq->ch->send.ready))
		napi_schedule(&sq->ch->napi);
	spin_unlock_bh(&sq->ch->send.lock);

	ipoib_fq_destroy(&sq->fq);
	kvfree(sq->slots);
	kvfree(sq->maps);
	sq->slots = NULL;
	sq->maps = NULL;
}

void ipoib_sq_init_channel(struct ipoib_channel *ch)
{
	spin_lock_init(&ch->send.lock);
	INIT_LIST_HEAD(&ch->send.ready);
	ipoib_shorts_init(&ch->send.shorts, ch->priv->ca);
}

/* Frees what the channel's rings have shared. The channel must have no send ring left. */
void ipoib_sq_stop_channel(struct ipoib_channel *ch)
{
	ipoib_shorts_free(&ch->send.shorts);
	kvfree(ch->send.chain);
	ch->send.chain = NULL;
}

/* Prepares a channel for sending. Its CQ is new, with room for @credit sends and no ring yet. */
int ipoib_sq_start_channel(struct ipoib_channel *ch, unsigned int credit)
{
	struct ipoib_channel_send *send = &ch->send;

	send->chain = kvzalloc_node(sizeof(*send->chain), GFP_KERNEL, ipoib_node(ch->priv));
	send->marker_credit = ch->is_ud ? 0 : IPOIB_MARKER_CREDIT;
	send->credit = credit - send->marker_credit;
	send->spare = send->credit * 3 / 4 * IPOIB_SEND_WEIGHT;
	return send->chain ? 0 : -ENOMEM;
}
