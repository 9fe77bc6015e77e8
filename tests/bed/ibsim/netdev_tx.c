// SPDX-License-Identifier: GPL-2.0
/* An accelerated netdev's transmit rings: filled by the ULP, sent by the engine, reaped by NAPI. */
#include "netdev.h"

/* The request that the engine is executing, in the form that verbs have. Under ibsim_lock. */
static u8 request[sizeof(struct ibsim_wqe) + (MAX_SKB_FRAGS + 1) * sizeof(struct kvec)]
	__aligned(8);

static u32 slots_used(const struct ibsim_channel *channel)
{
	return channel->posted - READ_ONCE(channel->freed);
}

/* The queue stops when this many slots are used, and wakes at half. It follows tx_queue_len. */
static u32 stop_level(const struct ibsim_netdev *netdev)
{
	return clamp(READ_ONCE(netdev->dev->tx_queue_len), 1U, netdev->layout.tx_size - 1);
}

/* The caller holds the transmit queue's lock. */
void ibsim_ring_doorbell(struct ibsim_channel *channel)
{
	struct ibsim_netdev *netdev = channel->netdev;
	u32 fresh = channel->posted - channel->rung;
	u64 *count = netdev->adapter->count.of;
	unsigned long flags;

	if (!fresh)
		return;
	spin_lock_irqsave(&ibsim_lock, flags);
	channel->rung = channel->posted;
	netdev->pending += fresh;
	count[IBSIM_PENDING_SENDS] += fresh;
	count[IBSIM_DOORBELLS]++;
	if (list_empty(&channel->turn))
		list_add_tail(&channel->turn, &netdev->turns);
	ibsim_doorbell(&netdev->hidden);
	spin_unlock_irqrestore(&ibsim_lock, flags);
}

/* Returns whether the doorbell is due. A queue that stops rings it only with unrung=ring. */
static bool post(struct ibsim_channel *channel, struct sk_buff *skb, struct ib_ah *ah, u32 qpn)
{
	struct ibsim_netdev *netdev = channel->netdev;

	*ibsim_ring_slot(channel, channel->posted++) = (struct ibsim_send) {
		.skb = skb,
		.ah = to_ah(ah)->attr,
		.remote_qpn = qpn & IBSIM_24_BITS,
		.qkey = READ_ONCE(netdev->qkey),
	};
	if (unlikely(slots_used(channel) >= stop_level(netdev))) {
		channel->stopped = true;
		netif_tx_stop_queue(ibsim_tx_queue(channel));
	}
	return !netdev_xmit_more() || (channel->stopped && netdev->adapter->flavour.rings_unrung);
}

static bool post_fails(struct ibsim_adapter *adapter)
{
	return unlikely(READ_ONCE(adapter->faults[IBSIM_FAIL_POST_SEND])) &&
	       ibsim_fault(adapter, IBSIM_FAIL_POST_SEND);
}

static void drop(struct ibsim_channel *channel, struct sk_buff *skb)
{
	DEV_STATS_INC(channel->netdev->dev, tx_errors);
	dev_kfree_skb_any(skb);
	ibsim_ring_doorbell(channel);
}

int ibsim_netdev_send(struct net_device *dev, struct sk_buff *skb, struct ib_ah *ah, u32 qpn)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	struct ibsim_channel *channel = ibsim_channel_for(netdev, skb);

	if (!channel)
		dev_kfree_skb_any(skb);
	else if (!ibsim_may_send(channel, skb, ah) || slots_used(channel) >= stop_level(netdev) ||
		 post_fails(netdev->adapter))
		drop(channel, skb);
	else if (post(channel, skb, ah, qpn))
		ibsim_ring_doorbell(channel);
	else if (!delayed_work_pending(&netdev->doorbell_watch))
		schedule_delayed_work(&netdev->doorbell_watch, HZ);
	return NETDEV_TX_OK;
}

static void add_vec(struct ibsim_wqe *wqe, void *start, u32 length)
{
	if (length)
		wqe->vec[wqe->vecs++] = (struct kvec) { start, length };
}

static struct ibsim_wqe *make_request(const struct ibsim_send *send)
{
	const struct skb_shared_info *shared = skb_shinfo(send->skb);
	struct ibsim_wqe *wqe = (void *)request;
	const struct sk_buff *skb = send->skb;
	u32 i;

	*wqe = (struct ibsim_wqe) {
		.length = skb->len,
		.remote_qpn = send->remote_qpn,
		.remote_qkey = send->qkey,
	};
	add_vec(wqe, skb->data, skb_headlen(skb));
	for (i = 0; i < shared->nr_frags; i++)
		add_vec(wqe, skb_frag_address(&shared->frags[i]), skb_frag_size(&shared->frags[i]));
	return wqe;
}

static void transmit(struct ibsim_netdev *netdev, const struct ibsim_send *send)
{
	struct ibsim_wqe *wqe = make_request(send);
	struct ibsim_qp *qp = netdev->qp;
	struct ibsim_packet packet = {
		.vec = wqe->vec,
		.length = wqe->length,
		.source_qpn = qp->ib.qp_num,
		.pkey = netdev->pkey,
	};

	ibsim_emit_datagram(qp, wqe, &send->ah, &packet);
}

static struct ibsim_channel *next_channel(struct ibsim_netdev *netdev)
{
	lockdep_assert_held(&ibsim_lock);
	return list_first_entry_or_null(&netdev->turns, struct ibsim_channel, turn);
}

/* The length of what ibsim_netdev_execute() would send, or 0 if nothing waits. */
u32 ibsim_netdev_next_length(struct ibsim_netdev *netdev)
{
	struct ibsim_channel *channel = next_channel(netdev);

	return channel ? ibsim_ring_slot(channel, channel->done)->skb->len : 0;
}

/* Where that request goes. The caller knows that there is one. */
const struct rdma_ah_attr *ibsim_netdev_next_path(struct ibsim_netdev *netdev)
{
	struct ibsim_channel *channel = next_channel(netdev);

	return &ibsim_ring_slot(channel, channel->done)->ah;
}

u32 ibsim_netdev_pending(const struct ibsim_netdev *netdev)
{
	return netdev->pending;
}

/* Sends one request. The rings take turns. An error costs that request and no other. */
void ibsim_netdev_execute(struct ibsim_netdev *netdev)
{
	struct ibsim_channel *channel = next_channel(netdev);
	struct ibsim_send *send = ibsim_ring_slot(channel, channel->done);
	struct ibsim_counters *count = &netdev->adapter->count;

	send->failed = ibsim_fault(netdev->adapter, IBSIM_SEND_ERROR + IBSIM_UD);
	if (send->failed) {
		count->of[IBSIM_SEND_ERRORS]++;
	} else {
		count->of[IBSIM_NETDEV_TX]++;
		count->netdev_tx[channel->index % IBSIM_MAX_CHANNELS]++;
		transmit(netdev, send);
	}
	count->of[IBSIM_PENDING_SENDS]--;
	netdev->pending--;
	/* Pairs with ibsim_reap_sends(). */
	smp_store_release(&channel->done, channel->done + 1);
	if (channel->done == channel->rung)
		list_del_init(&channel->turn);
	else
		list_move_tail(&channel->turn, &netdev->turns);
	ibsim_channel_notify(channel);
}

static void finish(struct ibsim_netdev *netdev, const struct ibsim_send *send, int budget)
{
	if (send->failed)
		DEV_STATS_INC(netdev->dev, tx_errors);
	else
		dev_sw_netstats_tx_add(netdev->dev, 1, send->skb->len);
	napi_consume_skb(send->skb, budget);
}

static void wake_queue(struct ibsim_channel *channel)
{
	struct netdev_queue *queue = ibsim_tx_queue(channel);

	__netif_tx_lock(queue, smp_processor_id());
	if (channel->stopped && slots_used(channel) <= stop_level(channel->netdev) / 2) {
		channel->stopped = false;
		netif_tx_wake_queue(queue);
	}
	__netif_tx_unlock(queue);
}

void ibsim_reap_sends(struct ibsim_channel *channel, int budget)
{
	/* Pairs with ibsim_netdev_execute(). */
	unsigned long n, done = smp_load_acquire(&channel->done);

	if (done == channel->freed)
		return;
	for (n = channel->freed; n != done; n++)
		finish(channel->netdev, ibsim_ring_slot(channel, n), budget);
	/* The slots have been read before slots_used() lets a sender have them. */
	smp_store_release(&channel->freed, done);
	if (unlikely(READ_ONCE(channel->stopped)))
		wake_queue(channel);
}

static void withdraw_from_engine(struct ibsim_netdev *netdev)
{
	u64 *count = netdev->adapter->count.of;
	struct ibsim_channel *channel;

	spin_lock_irq(&ibsim_lock);
	ibsim_qp_halt(&netdev->hidden);
	while ((channel = next_channel(netdev))) {
		channel->done = channel->rung;
		list_del_init(&channel->turn);
	}
	count[IBSIM_PENDING_SENDS] -= netdev->pending;
	count[IBSIM_FLUSHED] += netdev->pending;
	netdev->pending = 0;
	spin_unlock_irq(&ibsim_lock);
}

/* The senders and the NAPIs have stopped, and every doorbell has been rung. */
void ibsim_discard_sends(struct ibsim_netdev *netdev)
{
	u32 i;

	withdraw_from_engine(netdev);
	for (i = 0; i < netdev->layout.channels; i++) {
		struct ibsim_channel *channel = &netdev->channels[i];

		while (channel->freed != channel->done)
			dev_kfree_skb_any(ibsim_ring_slot(channel, channel->freed++)->skb);
	}
}
