// SPDX-License-Identifier: GPL-2.0
/* The rules for sending on an accelerated netdev. A real one checks almost none of them. */
#include <net/sch_generic.h>

#include "netdev.h"

/* NULL if the caller has no right to any ring. */
struct ibsim_channel *ibsim_channel_for(struct ibsim_netdev *netdev, const struct sk_buff *skb)
{
	u16 index = skb_get_queue_mapping(skb);

	/* Pairs with ibsim_channels_start(). */
	if (!smp_load_acquire(&netdev->sending))
		ibsim_misuse(netdev, "send while closed");
	else if (index >= netdev->layout.channels)
		ibsim_misuse(netdev, "send beyond the real queue count: queue %u of %u", index,
			     netdev->layout.channels);
	else if (READ_ONCE(netdev_get_tx_queue(netdev->dev, index)->xmit_lock_owner) !=
		 raw_smp_processor_id())
		ibsim_misuse(netdev, "send without the lock of queue %u", index);
	else
		return &netdev->channels[index];
	return NULL;
}

/* The adapter takes page fragments, and would send a packet without its frag_list. */
static const char *unoffered_offload(const struct sk_buff *skb)
{
	if (skb_has_frag_list(skb))
		return "frag_list";
	if (skb_is_gso(skb))
		return "segmentation";
	return skb->ip_summed == CHECKSUM_PARTIAL ? "checksum" : NULL;
}

static bool fits(struct ibsim_netdev *netdev, const struct sk_buff *skb)
{
	const struct rdma_netdev *rn = netdev_priv(netdev->dev);
	u32 frame = skb->len, limit = min_t(u32, ibsim_port_bytes(netdev->hidden.port),
					    READ_ONCE(rn->mtu) + IBSIM_ENCAP_LEN);

	if (frame < IBSIM_ENCAP_LEN)
		return !ibsim_misuse(netdev, "frame without a header");
	if (frame <= limit)
		return true;
	if (!netdev->adapter->flavour.drops_oversize)
		ibsim_misuse(netdev, "frame of %u bytes exceeds the MTU of %u", frame, limit);
	return false;
}

/* A ring protects itself, so a ULP that has woken the queue loses only the packet. */
static bool is_stopped(const struct ibsim_channel *channel)
{
	return channel->stopped && netif_tx_queue_stopped(ibsim_tx_queue(channel));
}

/* A send on a stopped queue is reported, and goes ahead if there is room. */
bool ibsim_may_send(struct ibsim_channel *channel, const struct sk_buff *skb, struct ib_ah *ah)
{
	struct ibsim_netdev *netdev = channel->netdev;
	const char *offload = unoffered_offload(skb);

	if (is_stopped(channel))
		ibsim_misuse(netdev, "send on stopped queue %u", channel->index);
	if (offload)
		return !ibsim_misuse(netdev, "offload that was not offered: %s", offload);
	if (!ah || ah->device != &netdev->adapter->ib ||
	    to_ah(ah)->attr.port_num != netdev->hidden.port->number)
		return !ibsim_misuse(netdev, "no AH, or one of another port");
	return fits(netdev, skb);
}

/* Rings it too. The caller holds the transmit queue's lock, or has stopped all senders. */
void ibsim_report_unrung(struct ibsim_channel *channel)
{
	if (channel->rung == channel->posted)
		return;
	if (!channel->netdev->adapter->flavour.rings_unrung)
		ibsim_misuse(channel->netdev, "doorbell of queue %u left unrung", channel->index);
	ibsim_ring_doorbell(channel);
}

/* Whether the stack may yet bring the packet that xmit_more promised. */
static bool more_may_come(struct netdev_queue *queue)
{
	return netif_xmit_frozen_or_drv_stopped(queue) ||
	       qdisc_is_running(rcu_dereference_bh(queue->qdisc)) ||
	       test_bit(__QDISC_STATE_SCHED, &rcu_dereference_bh(queue->qdisc)->state);
}

/* A burst holds the queue's lock to its end, so no delay of the sender's can look like this. */
static bool watch_channel(struct ibsim_channel *channel)
{
	struct netdev_queue *queue = ibsim_tx_queue(channel);
	bool unrung;

	__netif_tx_lock_bh(queue);
	if (channel->suspect == channel->rung + 1 && !more_may_come(queue))
		ibsim_report_unrung(channel);
	unrung = channel->rung != channel->posted;
	channel->suspect = unrung && !more_may_come(queue) ? channel->rung + 1 : 0;
	__netif_tx_unlock_bh(queue);
	return unrung;
}

/* Reports a request that it finds unrung twice, a second apart. */
void ibsim_watch_doorbells(struct work_struct *work)
{
	struct ibsim_netdev *netdev = container_of(work, struct ibsim_netdev, doorbell_watch.work);
	bool again = false;
	u32 i;

	for (i = 0; i < netdev->layout.channels; i++)
		again |= watch_channel(&netdev->channels[i]);
	if (again)
		schedule_delayed_work(&netdev->doorbell_watch, HZ);
}
