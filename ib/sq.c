// SPDX-License-Identifier: GPL-2.0
/* Send rings: mapping frames, posting them in chains, and reaping them. */
#include <linux/sizes.h>

#include "ipoib.h"
#include "ib/affinity.h"

/* Large frames are signalled sooner, so that BQL can keep few of them in flight. */
#define IPOIB_SIGNAL_BYTES	SZ_32K
/*
 * With this many sends in flight, new frames wait for the next completion to
 * post them as one chain, unless IPOIB_GATHER of them are waiting.
 */
#define IPOIB_BUSY_RING		8
#define IPOIB_GATHER		16
/* Less than the time for which a peer keeps the buffers that it has added. */
#define IPOIB_WINDOW_MEMORY	HZ
#define IPOIB_MIN_MAPS		256U
#define IPOIB_MARKER_CREDIT	64
/*
 * The most sends that a connection may have in flight once the CQ's credit is below its
 * reserve. One whose peer lags is cut to a single send well before that, so that stalled
 * peers do not use up the credit that the others need.
 */
#define IPOIB_LOW_CREDIT_DEPTH		4

static noinline void ipoib_sq_drop(struct ipoib_sq *sq, struct sk_buff *skb,
				   enum ipoib_counter reason)
{
	unsigned int i;

	/* Each frame of a bundle is a lost packet. */
	for (i = 1; i < ipoib_frame(skb)->nr_bundled; i++)
		ipoib_count(sq->ch->priv, reason);
	ipoib_ah_put(ipoib_frame(skb)->ah);
	ipoib_backlog_refund(sq, skb);
	ipoib_bql_report(sq->ch);
	ipoib_backlog_drop(sq, skb, reason);
}

static void ipoib_sq_unmap(struct ipoib_sq *sq, unsigned int first, unsigned int count)
{
	struct ib_device *ca = sq->ch->priv->ca;

	while (count--) {
		const struct ipoib_sq_map *map = &sq->maps[first++ & sq->map_mask];

		ib_dma_unmap_page(ca, map->addr, map->len, DMA_TO_DEVICE);
	}
}

static int ipoib_sq_map(struct ipoib_sq *sq, struct sk_buff *skb, struct ib_sge *sges)
{
	struct ipoib_span *spans = sq->ch->send.spans;
	unsigned int i, count = ipoib_frame_spans(skb, spans);
	struct ipoib_dev *priv = sq->ch->priv;

	for (i = 0; i < count; i++) {
		u64 addr = ib_dma_map_page(priv->ca, spans[i].page, spans[i].offset, spans[i].len,
					   DMA_TO_DEVICE);

		if (unlikely(ib_dma_mapping_error(priv->ca, addr))) {
			ipoib_sq_unmap(sq, sq->map_head, i);
			return -ENOMEM;
		}
		sq->maps[(sq->map_head + i) & sq->map_mask] =
			(struct ipoib_sq_map) { addr, spans[i].len };
		sges[i] = (struct ib_sge) { addr, spans[i].len, priv->pd->local_dma_lkey };
	}
	sq->map_head += count;
	ipoib_frame(skb)->nr_sge = count;
	return 0;
}

static bool ipoib_sq_signals(struct ipoib_sq *sq, const struct sk_buff *skb)
{
	sq->unsignalled_bytes += skb->len;
	if (sq->head % IPOIB_SIGNAL_EVERY && sq->unsignalled_bytes < IPOIB_SIGNAL_BYTES)
		return false;
	sq->unsignalled_bytes = 0;
	return true;
}

static void ipoib_sq_fill_wr(struct ipoib_sq *sq, struct sk_buff *skb, struct ib_ud_wr *wr,
			     struct ib_sge *sges)
{
	struct ipoib_sq_slot *slot = &sq->slots[sq->head++ & sq->slot_mask];
	const struct ipoib_frame *frame = ipoib_frame(skb);

	*slot = (struct ipoib_sq_slot) { sq, skb };
	sq->ch->send.credit--;

	wr->wr.next = &wr[1].wr;
	wr->wr.wr_id = (uintptr_t)slot;
	wr->wr.sg_list = sges;
	wr->wr.num_sge = frame->nr_sge;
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

/* A ring without room has sends in flight, whose completion makes it post again. */
static bool ipoib_sq_has_room(const struct ipoib_sq *sq)
{
	const struct ipoib_channel_send *send = &sq->ch->send;
	unsigned int depth = sq->window;

	if (unlikely(send->credit < 2 * send->reserve) && ipoib_flow_lags(&sq->flow))
		depth = 1;
	else if (unlikely(send->credit < send->reserve) && sq->transport != IPOIB_UD)
		depth = min_t(unsigned int, depth, IPOIB_LOW_CREDIT_DEPTH);
	return !sq->halted && ipoib_sq_in_flight(sq) < depth &&
	       sq->map_head - sq->map_tail + sq->max_sge <= sq->map_mask + 1;
}

static bool ipoib_sq_can_post(const struct ipoib_sq *sq)
{
	return !skb_queue_empty(&sq->backlog) && ipoib_sq_has_room(sq);
}

static unsigned int ipoib_sq_build_chain(struct ipoib_sq *sq)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	unsigned int wrs = 0, sges = 0;

	while (ipoib_sq_can_post(sq) && send->credit && wrs < IPOIB_CHAIN_WRS &&
	       sges + sq->max_sge <= IPOIB_CHAIN_SGES) {
		struct sk_buff *skb = ipoib_backlog_take_message(sq);

		if (unlikely(ipoib_sq_map(sq, skb, &send->sges[sges]))) {
			ipoib_sq_drop(sq, skb, IPOIB_TX_DROP_DMA);
			continue;
		}
		ipoib_sq_fill_wr(sq, skb, &send->wrs[wrs++], &send->sges[sges]);
		sges += ipoib_frame(skb)->nr_sge;
	}
	return wrs;
}

/*
 * Undoes the newest @count slots, the first of which the adapter refused. On UD the cause may be
 * that frame's destination, so the others go back to the backlog. On a connection all are dropped.
 */
static void ipoib_sq_unwind(struct ipoib_sq *sq, unsigned int count)
{
	while (count--) {
		struct sk_buff *skb = sq->slots[--sq->head & sq->slot_mask].skb;

		sq->map_head -= ipoib_frame(skb)->nr_sge;
		ipoib_sq_unmap(sq, sq->map_head, ipoib_frame(skb)->nr_sge);
		sq->ch->send.credit++;
		if (count && sq->transport == IPOIB_UD)
			ipoib_backlog_put_back(sq, skb);
		else
			ipoib_sq_drop(sq, skb, IPOIB_TX_ERROR_POST);
	}
}

static noinline __flatten void ipoib_sq_post_chain(struct ipoib_sq *sq)
{
	struct ipoib_channel_send *send = &sq->ch->send;
	const struct ib_send_wr *bad = &send->wrs[0].wr;
	unsigned int count;

	if (!ipoib_sq_in_flight(sq))
		sq->progress = jiffies;
	count = ipoib_sq_build_chain(sq);
	if (!count)
		return;

	/* No other send may follow soon, and until this completes, the frames stay charged. */
	sq->unsignalled_bytes = 0;
	send->wrs[count - 1].wr.send_flags |= IB_SEND_SIGNALED;
	send->wrs[count - 1].wr.next = NULL;
	WRITE_ONCE(send->doorbells, send->doorbells + 1);
	sq->tail_is_signalled = !ib_post_send(sq->qp, &send->wrs[0].wr, &bad);
	if (likely(sq->tail_is_signalled))
		return;

	ipoib_sq_unwind(sq, count - (ud_wr(bad) - send->wrs));
	sq->ops->failed(sq, "the adapter refused a send");
}

/* Posts the ready rings' backlogs, a chain from each in turn, until they or the CQ are full. */
static noinline void ipoib_sq_post_ready(struct ipoib_channel *ch)
{
	lockdep_assert_held(&ch->send.lock);

	while (!list_empty(&ch->send.ready) && ch->send.credit) {
		struct ipoib_sq *sq = list_first_entry(&ch->send.ready, struct ipoib_sq, ready);

		ipoib_sq_post_chain(sq);
		if (ipoib_sq_can_post(sq))
			list_move_tail(&sq->ready, &ch->send.ready);
		else
			list_del_init(&sq->ready);
		if (skb_queue_empty(&sq->backlog))
			ipoib_backlog_wake_queues(sq);
	}
}

static void ipoib_sq_make_ready(struct ipoib_sq *sq)
{
	if (list_empty(&sq->ready) && !skb_queue_empty(&sq->backlog))
		list_add_tail(&sq->ready, &sq->ch->send.ready);
}

/* A completion is on its way and will post the backlog, so a doorbell now would gain nothing. */
static bool ipoib_sq_is_gathering(const struct ipoib_sq *sq)
{
	return ipoib_sq_in_flight(sq) >= IPOIB_BUSY_RING && sq->tail_is_signalled &&
	       skb_queue_len(&sq->backlog) < IPOIB_GATHER;
}

static void ipoib_sq_note_movement(struct ipoib_sq *sq)
{
	if (sq->transport != IPOIB_UD)
		sq->flow.moved_at = ktime_get();
}

/* An idle ring gets work. */
static void ipoib_sq_wake(struct ipoib_sq *sq)
{
	ipoib_sq_note_movement(sq);
	if (time_is_before_jiffies(sq->window_used_at + IPOIB_WINDOW_MEMORY))
		sq->window = sq->first_window;
}

/* The peer is about to add two buffers for each of the @count sends that have completed. */
static void ipoib_sq_open_window(struct ipoib_sq *sq, unsigned int count)
{
	if (2 * ipoib_sq_in_flight(sq) < sq->window)
		return;

	sq->window_used_at = jiffies;
	if (ipoib_sq_in_flight(sq) == sq->window)
		sq->window = min(sq->window + count, sq->depth);
}

/*
 * A ring without a charge is not watched for lag, so it must not stop a queue. Nor may any beside
 * a provider, because waking the queue again could overrun the provider's ring.
 */
static void ipoib_sq_stop_queue_if_full(struct ipoib_sq *sq, unsigned int queue)
{
	if (likely(skb_queue_len(&sq->backlog) < IPOIB_CHAIN_WRS) || queue == IPOIB_NO_QUEUE ||
	    !sq->flow.charged || sq->ch->priv->ud.shares_queues)
		return;

	ipoib_sq_post_ready(sq->ch);
	if (!skb_queue_empty(&sq->backlog))
		ipoib_backlog_stop_queue(sq, queue);
}

/**
 * ipoib_sq_send() - add frames to a ring's backlog, and post what it has room for
 * @sq: the send ring
 * @frames: consumed; all are taken or all are dropped
 * @queue: the netdev queue that they come from, which this may stop; or IPOIB_NO_QUEUE
 * @doorbell: false puts off the posting, and the caller owes ipoib_sq_ring_doorbells()
 *
 * Context: Bottom halves off, under the transmit lock of @queue, and under RCU if a frame has an
 *	address handle. Takes the channel's send lock.
 */
void ipoib_sq_send(struct ipoib_sq *sq, struct sk_buff_head *frames, unsigned int queue,
		   bool doorbell)
{
	struct ipoib_channel *ch = sq->ch;

	spin_lock(&ch->send.lock);
	if (!ipoib_sq_in_flight(sq) && skb_queue_empty(&sq->backlog))
		ipoib_sq_wake(sq);
	if (likely(sq->open))
		ipoib_backlog_add(sq, frames, queue, !doorbell);
	else
		ipoib_backlog_drop_all(sq, frames, IPOIB_TX_DROP_CLOSED);

	if (!ipoib_sq_is_gathering(sq)) {
		/* With no other ring waiting for its turn, the list is only a detour. */
		if (doorbell && list_empty(&ch->send.ready) && ch->send.credit && !sq->flow.stopped)
			ipoib_sq_post_chain(sq);
		ipoib_sq_make_ready(sq);
	}
	if (doorbell && !list_empty(&ch->send.ready))
		ipoib_sq_post_ready(ch);
	ipoib_sq_stop_queue_if_full(sq, queue);
	spin_unlock(&ch->send.lock);
}

/* ipoib_sq_send() for a single frame, with a doorbell. */
noinline void ipoib_sq_send_one(struct ipoib_sq *sq, struct sk_buff *skb, unsigned int queue)
{
	struct sk_buff_head frames;

	__skb_queue_head_init(&frames);
	__skb_queue_tail(&frames, skb);
	ipoib_sq_send(sq, &frames, queue, true);
}

/**
 * ipoib_sq_ring_doorbells() - post the backlogs of a channel's rings
 * @ch: the channel
 *
 * Context: Bottom halves off. Takes the channel's send lock.
 */
void ipoib_sq_ring_doorbells(struct ipoib_channel *ch)
{
	spin_lock(&ch->send.lock);
	ipoib_sq_post_ready(ch);
	spin_unlock(&ch->send.lock);
}

static struct sk_buff *ipoib_sq_reap_one(struct ipoib_sq *sq)
{
	struct sk_buff *skb = sq->slots[sq->tail++ & sq->slot_mask].skb;

	ipoib_sq_unmap(sq, sq->map_tail, ipoib_frame(skb)->nr_sge);
	sq->map_tail += ipoib_frame(skb)->nr_sge;
	sq->ch->send.credit++;
	return skb;
}

static void ipoib_sq_count_sent(struct ipoib_sq *sq, struct sk_buff *skb)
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
	if (frame->nr_bundled)
		ipoib_traffic_add(&sq->ch->stats, sq->transport, IPOIB_TX_BUNDLED, packets);
	else if (!frame->ah && skb_is_gso(skb))
		ipoib_traffic_add(&sq->ch->stats, sq->transport, IPOIB_TX_SUPER, 1);
}

/*
 * A send that the peer had no buffer for has not arrived, and nor has any after it. They are kept,
 * and the failure is reported only when all are back.
 */
static noinline void ipoib_sq_reap_error(struct ipoib_sq *sq, enum ib_wc_status status)
{
	struct sk_buff *skb = ipoib_sq_reap_one(sq);
	bool first = !sq->halted;

	if (first)
		WRITE_ONCE(sq->error, status);
	sq->halted = true;

	if (sq->open && sq->error == IB_WC_RNR_RETRY_EXC_ERR) {
		ipoib_backlog_refund(sq, skb);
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

	ipoib_sq_open_window(sq, count);
	for (count -= failed; count; count--) {
		struct sk_buff *skb = ipoib_sq_reap_one(sq);

		ipoib_sq_count_sent(sq, skb);
		ipoib_backlog_refund(sq, skb);
		ipoib_ah_put(ipoib_frame(skb)->ah);
		__skb_queue_tail(sent, skb);
	}
	if (unlikely(failed))
		ipoib_sq_reap_error(sq, status);
	if (unlikely(sq->halted) && sq->open && !ipoib_sq_in_flight(sq))
		sq->ops->drained(sq);

	sq->progress = jiffies;
	if (ipoib_sq_in_flight(sq) || !skb_queue_empty(&sq->backlog))
		ipoib_sq_note_movement(sq);
	ipoib_sq_make_ready(sq);
}

/**
 * ipoib_sq_complete() - handle a send completion
 * @ch: the channel
 * @wc: the completion
 *
 * Frees the frames that it covers, and posts whatever now has room. The caller owes
 * ipoib_sq_end_poll().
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
	/* Read under the lock: ipoib_sq_post_marker() sets this only after it has posted. */
	sq = slot->sq;
	if (likely(slot != &sq->marker))
		ipoib_sq_reap(sq, slot, wc->status, &sent);
	else
		sq->ops->drained(sq);
	if (!list_empty(&ch->send.ready))
		ipoib_sq_post_ready(ch);
	spin_unlock(&ch->send.lock);

	while ((skb = __skb_dequeue(&sent)))
		napi_consume_skb(skb, 1);
}

/**
 * ipoib_sq_end_poll() - tell BQL of the sends that a poll has completed
 * @ch: the channel
 *
 * Context: The channel's NAPI. Takes the channel's send lock.
 */
void ipoib_sq_end_poll(struct ipoib_channel *ch)
{
	if (!READ_ONCE(ch->send.refunds.queues))
		return;

	spin_lock(&ch->send.lock);
	ipoib_bql_report(ch);
	spin_unlock(&ch->send.lock);
}

/**
 * ipoib_sq_post_marker() - post an empty send to a QP that is in the error state
 * @sq: the send ring
 *
 * When NAPI reaches it, NAPI has handled all earlier completions of that QP, and ops->drained is
 * called. ipoib_sq_release() returns its CQ credit.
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

/* The QP is back in RTS after a failed send. */
void ipoib_sq_resume(struct ipoib_sq *sq)
{
	spin_lock_bh(&sq->ch->send.lock);
	sq->halted = false;
	ipoib_sq_make_ready(sq);
	ipoib_sq_post_ready(sq->ch);
	spin_unlock_bh(&sq->ch->send.lock);
}

/**
 * ipoib_sq_is_idle() - has a ring nothing left to send?
 * @sq: the send ring
 *
 * Context: Process context. Takes the channel's send lock.
 * Return: true if nothing is in flight or in the backlog.
 */
bool ipoib_sq_is_idle(struct ipoib_sq *sq)
{
	bool idle;

	spin_lock_bh(&sq->ch->send.lock);
	idle = !ipoib_sq_in_flight(sq) && skb_queue_empty(&sq->backlog);
	spin_unlock_bh(&sq->ch->send.lock);
	return idle;
}

/**
 * ipoib_sq_is_stalled() - has a ring stopped completing sends?
 * @sq: the send ring
 * @timeout: in jiffies
 *
 * Context: Process context. Takes the channel's send lock.
 * Return: true if sends are in flight and none has completed for that long.
 */
bool ipoib_sq_is_stalled(struct ipoib_sq *sq, unsigned long timeout)
{
	bool stalled;

	spin_lock_bh(&sq->ch->send.lock);
	stalled = ipoib_sq_in_flight(sq) && time_is_before_jiffies(sq->progress + timeout);
	spin_unlock_bh(&sq->ch->send.lock);
	return stalled;
}

/**
 * ipoib_sq_init() - prepare a send ring, closed
 * @sq: the send ring
 * @ch: the channel
 * @transport: of its QP
 * @ops: how it reports failures
 * @path: of a connection: where its peer keeps its address handle
 * @peer: of a connection: its peer's address
 *
 * Context: Before anything else uses @sq.
 */
void ipoib_sq_init(struct ipoib_sq *sq, struct ipoib_channel *ch, enum ipoib_transport transport,
		   const struct ipoib_sq_ops *ops, struct ipoib_ah __rcu **path,
		   const struct ipoib_addr *peer)
{
	sq->ch = ch;
	sq->transport = transport;
	sq->ops = ops;
	__skb_queue_head_init(&sq->backlog);
	__skb_queue_head_init(&sq->unsent);
	INIT_LIST_HEAD(&sq->ready);
	INIT_LIST_HEAD(&sq->flow.node);
	sq->flow.path = path;
	sq->peer = peer;
}

/**
 * ipoib_sq_open() - allocate a ring's slots and let it take frames
 * @sq: the send ring
 * @qp: where to post them
 * @depth: how many sends may be in flight
 * @max_sge: for each send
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
	sq->window = depth;
	sq->first_window = depth;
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
 * ipoib_sq_allow_bundles() - let a ring put small frames together in one message
 * @sq: the send ring
 *
 * Context: Before the ring's first send.
 */
void ipoib_sq_allow_bundles(struct ipoib_sq *sq)
{
	sq->may_bundle = true;
}

/**
 * ipoib_sq_start_slowly() - have a ring begin each burst with few sends, and double from there
 * @sq: the send ring
 *
 * An idle peer has few buffers. This gives it time to add more, and spares us the RNR wait.
 *
 * Context: Before the ring's first send.
 */
void ipoib_sq_start_slowly(struct ipoib_sq *sq)
{
	sq->first_window = min(IPOIB_FIRST_WINDOW, sq->depth);
	sq->window = sq->first_window;
}

/**
 * ipoib_sq_take_unsent() - take back the frames of a ring whose peer had no buffer
 * @sq: the send ring, halted by that
 * @frames: gets them, in order
 *
 * Context: Process context. Takes the channel's send lock.
 */
void ipoib_sq_take_unsent(struct ipoib_sq *sq, struct sk_buff_head *frames)
{
	spin_lock_bh(&sq->ch->send.lock);
	ipoib_backlog_release_queues(sq);
	skb_queue_splice_tail_init(&sq->unsent, frames);
	while (!skb_queue_empty(&sq->backlog))
		__skb_queue_tail(frames, ipoib_backlog_take(sq));
	spin_unlock_bh(&sq->ch->send.lock);
}

/**
 * ipoib_sq_close() - drop a ring's backlog, and every frame that comes later
 * @sq: the send ring
 *
 * Sends that are in flight still complete, but hold up no netdev queue.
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
		ipoib_sq_drop(sq, ipoib_backlog_take(sq), IPOIB_TX_DROP_CLOSED);
	ipoib_backlog_release_queues(sq);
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
	while (ipoib_sq_in_flight(sq))
		ipoib_sq_drop(sq, ipoib_sq_reap_one(sq), IPOIB_TX_ERROR_FLUSHED);
	if (sq->marker.sq)
		sq->ch->send.marker_credit++;
	sq->marker.sq = NULL;
	ipoib_sq_post_ready(sq->ch);
	spin_unlock_bh(&sq->ch->send.lock);

	kvfree(sq->slots);
	kvfree(sq->maps);
	sq->slots = NULL;
	sq->maps = NULL;
}

void ipoib_sq_init_channel(struct ipoib_channel *ch)
{
	spin_lock_init(&ch->send.lock);
	INIT_LIST_HEAD(&ch->send.ready);
	INIT_LIST_HEAD(&ch->send.charged);
}

/* The channel has no ring left. */
void ipoib_sq_stop_channel(struct ipoib_channel *ch)
{
	kfree(ch->send.spans);
	kfree(ch->send.sges);
	kfree(ch->send.wrs);
	ch->send.spans = NULL;
	ch->send.sges = NULL;
	ch->send.wrs = NULL;
}

/* The channel has a new CQ, with room for @credit sends, and no ring yet. */
int ipoib_sq_start_channel(struct ipoib_channel *ch, unsigned int credit)
{
	struct ipoib_channel_send *send = &ch->send;
	int node = ipoib_node(ch->priv);

	send->wrs = kcalloc_node(IPOIB_CHAIN_WRS, sizeof(*send->wrs), GFP_KERNEL, node);
	send->sges = kcalloc_node(IPOIB_CHAIN_SGES, sizeof(*send->sges), GFP_KERNEL, node);
	send->spans = kcalloc_node(IPOIB_MAX_SPANS, sizeof(*send->spans), GFP_KERNEL, node);
	if (!send->wrs || !send->sges || !send->spans) {
		ipoib_sq_stop_channel(ch);
		return -ENOMEM;
	}
	send->marker_credit = ch->is_ud ? 0 : IPOIB_MARKER_CREDIT;
	send->credit = credit - send->marker_credit;
	send->reserve = credit / 4;
	return 0;
}
