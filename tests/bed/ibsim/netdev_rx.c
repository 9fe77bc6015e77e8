// SPDX-License-Identifier: GPL-2.0
/* An accelerated netdev's receive rings: the engine fills buffers, and NAPI passes them up. */
#include <linux/jhash.h>
#include <net/ip.h>

#include "netdev.h"

#define PSEUDO_HEADER_LEN	20
#define STALE_BYTE		0xa5

/* By addresses, and by ports too for whole TCP and UDP packets. */
static u32 hash_flow(const struct ibsim_packet *packet)
{
	bool has_ports = packet->payload == IBSIM_TCP || packet->payload == IBSIM_UDP;
	u8 frame[IBSIM_ENCAP_LEN + 64] __aligned(4) = {};
	const void *ip = frame + IBSIM_ENCAP_LEN;
	const struct ipv6hdr *v6 = ip;
	const struct iphdr *v4 = ip;

	ibsim_gather(frame, packet, min_t(u32, packet->length, sizeof(frame)));
	if (get_unaligned_be16(frame) == ETH_P_IP)
		return jhash(&v4->addrs, sizeof(v4->addrs),
			     has_ports ? *(const u32 *)(ip + v4->ihl * 4) : 0);
	if (get_unaligned_be16(frame) == ETH_P_IPV6)
		return jhash(&v6->addrs, sizeof(v6->addrs), has_ports ? *(const u32 *)(v6 + 1) : 0);
	return 0;
}

/* A ring starts without buffers, so that an idle one takes no memory. They are used again. */
static struct sk_buff *take_buffer(struct ibsim_channel *channel)
{
	const struct ibsim_layout *layout = &channel->netdev->layout;

	if (skb_queue_len(&channel->arrived) >= layout->rx_size)
		return NULL;
	return __skb_dequeue(&channel->buffers) ?:
	       alloc_skb(IBSIM_ENCAP_LEN + layout->mtu, GFP_ATOMIC | __GFP_NOWARN);
}

static bool place(struct ibsim_netdev *netdev, const struct ibsim_packet *packet)
{
	u32 rings = min(netdev->adapter->flavour.netdev_channels, netdev->layout.channels);
	struct ibsim_channel *channel = &netdev->channels[hash_flow(packet) % rings];
	struct sk_buff *skb = take_buffer(channel);

	if (!skb)
		return false;
	__skb_trim(skb, 0);
	ibsim_gather(skb_put(skb, packet->length), packet, packet->length);
	__skb_queue_tail(&channel->arrived, skb);
	netdev->adapter->count.netdev_rx[channel->index]++;
	ibsim_channel_notify(channel);
	return true;
}

/* For unicast to the ULP's QP, while the netdev holds that. */
void ibsim_netdev_receive(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_counters *count = &qp->adapter->count;
	struct ibsim_netdev *netdev = qp->netdev;

	if (netdev->receiving && (packet->length < IBSIM_ENCAP_LEN ||
				  packet->length > IBSIM_ENCAP_LEN + netdev->layout.mtu)) {
		count->of[IBSIM_DROP_TOO_LONG]++;
	} else if (!netdev->receiving || !place(netdev, packet)) {
		count->of[IBSIM_DROP_NO_RECEIVE]++;
	} else {
		qp->received++;
		count->of[IBSIM_NETDEV_RX]++;
		ibsim_count_arrival(qp, packet);
	}
}

/* As on the real adapter, the mac header starts 20 bytes into the headroom, which is stale. */
static void deliver_copy(struct ibsim_channel *channel, const struct sk_buff *buffer)
{
	struct sk_buff *skb = napi_alloc_skb(&channel->napi, buffer->len);

	if (!skb) {
		DEV_STATS_INC(channel->netdev->dev, rx_dropped);
		return;
	}
	memset(skb->head, STALE_BYTE, skb_headroom(skb));
	skb->mac_header = PSEUDO_HEADER_LEN;
	skb->protocol = *(__be16 *)skb_put_data(skb, buffer->data, buffer->len);
	skb->pkt_type = PACKET_HOST;
	__skb_pull(skb, IBSIM_ENCAP_LEN);
	dev_sw_netstats_rx_add(skb->dev, skb->len);
	netif_receive_skb(skb);
}

static int take_arrivals(struct ibsim_channel *channel, struct sk_buff_head *taken, int budget)
{
	unsigned long flags;

	spin_lock_irqsave(&ibsim_lock, flags);
	while (budget-- && !skb_queue_empty(&channel->arrived))
		__skb_queue_tail(taken, __skb_dequeue(&channel->arrived));
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return skb_queue_len(taken);
}

int ibsim_deliver_arrivals(struct ibsim_channel *channel, int budget)
{
	struct sk_buff_head taken;
	unsigned long flags;
	struct sk_buff *skb;
	int count;

	if (skb_queue_empty_lockless(&channel->arrived))
		return 0;
	__skb_queue_head_init(&taken);
	count = take_arrivals(channel, &taken, budget);
	skb_queue_walk(&taken, skb)
		deliver_copy(channel, skb);
	spin_lock_irqsave(&ibsim_lock, flags);
	skb_queue_splice_tail(&taken, &channel->buffers);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return count;
}

/* After a grace period, nothing more is delivered from the netdev's rings. */
void ibsim_stop_receiving(struct ibsim_netdev *netdev)
{
	u32 i;

	spin_lock_irq(&ibsim_lock);
	netdev->receiving = false;
	for (i = 0; i < netdev->layout.channels; i++)
		skb_queue_splice_init(&netdev->channels[i].arrived, &netdev->channels[i].buffers);
	spin_unlock_irq(&ibsim_lock);
}
