// SPDX-License-Identifier: GPL-2.0
/* An accelerated netdev's channels: starting and stopping them, their interrupts and NAPIs. */
#include "netdev.h"

/* The engine has put something on one of the channel's rings. */
void ibsim_channel_notify(struct ibsim_channel *channel)
{
	struct ibsim_adapter *adapter = channel->netdev->adapter;

	lockdep_assert_held(&ibsim_lock);
	if (!channel->armed)
		return;
	channel->armed = false;
	adapter->count.interrupts[channel->index % adapter->flavour.vectors]++;
	if (unlikely(ibsim_timed))
		ibsim_raise_late(adapter, &channel->irq);
	else
		ibsim_irq_raise(&channel->irq, 0);
}

static void ibsim_channel_interrupt(struct ibsim_irq *irq, unsigned int cause)
{
	napi_schedule(&container_of(irq, struct ibsim_channel, irq)->napi);
}

static void arm(struct ibsim_channel *channel)
{
	unsigned long flags;
	bool idle;

	spin_lock_irqsave(&ibsim_lock, flags);
	idle = channel->done == READ_ONCE(channel->freed) && skb_queue_empty(&channel->arrived);
	channel->armed = idle;
	if (unlikely(ibsim_timed))
		ibsim_host_is_busy(channel->netdev->adapter);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	if (!idle)
		napi_schedule(&channel->napi);
}

static int ibsim_channel_poll(struct napi_struct *napi, int budget)
{
	struct ibsim_channel *channel = container_of(napi, struct ibsim_channel, napi);
	int received;

	ibsim_reap_sends(channel, budget);
	if (!budget)
		return 0;
	received = ibsim_deliver_arrivals(channel, budget);
	if (received < budget && napi_complete_done(napi, received))
		arm(channel);
	return received;
}

void ibsim_channels_add(struct ibsim_netdev *netdev)
{
	u32 i;

	INIT_LIST_HEAD(&netdev->turns);
	INIT_DELAYED_WORK(&netdev->doorbell_watch, ibsim_watch_doorbells);
	for (i = 0; i < netdev->layout.channels; i++) {
		struct ibsim_channel *channel = &netdev->channels[i];

		channel->netdev = netdev;
		channel->index = i;
		INIT_LIST_HEAD(&channel->turn);
		__skb_queue_head_init(&channel->buffers);
		__skb_queue_head_init(&channel->arrived);
		ibsim_irq_init(&channel->irq, netdev->adapter->index + i, ibsim_channel_interrupt);
	}
}

void ibsim_channels_remove(struct ibsim_netdev *netdev)
{
	u32 i;

	for (i = 0; i < netdev->layout.channels; i++)
		ibsim_irq_disable(&netdev->channels[i].irq);
}

struct ibsim_rings *ibsim_rings_alloc(struct ibsim_netdev *netdev)
{
	const struct ibsim_layout *layout = &netdev->layout;
	struct ibsim_rings *rings;
	size_t bytes = struct_size(rings, slots, layout->channels * layout->tx_size);

	rings = ibsim_ring_alloc(netdev->adapter, bytes);
	if (rings)
		rings->bytes = bytes;
	return rings;
}

void ibsim_rings_free(struct ibsim_netdev *netdev, struct ibsim_rings *rings)
{
	ibsim_ring_free(netdev->adapter, rings, rings->bytes);
}

/* Only the queues that the adapter itself had stopped are started. */
static void start_queues(struct ibsim_netdev *netdev)
{
	u32 i;

	for (i = 0; i < netdev->layout.channels; i++) {
		struct ibsim_channel *channel = &netdev->channels[i];

		if (!channel->stopped)
			continue;
		channel->stopped = false;
		netif_tx_wake_queue(ibsim_tx_queue(channel));
	}
}

/* @rings were allocated for the netdev's layout. */
void ibsim_channels_start(struct ibsim_netdev *netdev, struct ibsim_rings *rings)
{
	u32 i;

	netdev->rings = rings;
	for (i = 0; i < netdev->layout.channels; i++) {
		netdev->channels[i].ring = rings->slots + i * netdev->layout.tx_size;
		netif_napi_add(netdev->dev, &netdev->channels[i].napi, ibsim_channel_poll);
		napi_enable(&netdev->channels[i].napi);
	}
	spin_lock_irq(&ibsim_lock);
	for (i = 0; i < netdev->layout.channels; i++)
		netdev->channels[i].armed = true;
	netdev->receiving = true;
	spin_unlock_irq(&ibsim_lock);
	/* Pairs with ibsim_channel_for(). */
	smp_store_release(&netdev->sending, true);
	start_queues(netdev);
}

/* Returns the rings, which are empty. */
struct ibsim_rings *ibsim_channels_stop(struct ibsim_netdev *netdev)
{
	u32 i;

	ibsim_stop_receiving(netdev);
	for (i = 0; i < netdev->layout.channels; i++) {
		napi_disable(&netdev->channels[i].napi);
		__netif_napi_del(&netdev->channels[i].napi);
	}
	WRITE_ONCE(netdev->sending, false);
	/* This waits for the NAPIs' removal, and for senders. */
	synchronize_net();
	cancel_delayed_work_sync(&netdev->doorbell_watch);
	for (i = 0; i < netdev->layout.channels; i++) {
		ibsim_report_unrung(&netdev->channels[i]);
		__skb_queue_purge(&netdev->channels[i].buffers);
	}
	ibsim_discard_sends(netdev);
	return netdev->rings;
}
