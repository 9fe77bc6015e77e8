// SPDX-License-Identifier: GPL-2.0
/* An accelerated netdev's receive rings: the engine fills buffers, and NAPI passes them up. */
#include <linux/jhash.h>
#include <net/ip.h>

#include "netdev.h"

#define GRH_LEN			sizeof(struct ib_grh)
#define PSEUDO_HEADER_LEN	20
#define STALE_BYTE		0xa5

/* What a completion would say. It is in the buffer's cb. */
struct arrival {
	struct ibsim_netdev *to;
	ktime_t time;
	u32 length, source_qpn, hash;
	__wsum sum;
	enum pkt_hash_types hash_type;
	bool has_grh;
};

static struct arrival *arrival_of(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct arrival) > sizeof(skb->cb));
	return (struct arrival *)skb->cb;
}

/* By addresses, and by ports too for whole TCP and UDP packets. */
static void hash_flow(const struct ibsim_packet *packet, struct arrival *arrival)
{
	bool has_ports = packet->payload == IBSIM_TCP || packet->payload == IBSIM_UDP;
	u8 frame[IBSIM_ENCAP_LEN + 64] __aligned(4) = {};
	const void *ip = frame + IBSIM_ENCAP_LEN;
	const struct ipv6hdr *v6 = ip;
	const struct iphdr *v4 = ip;
	u32 ports = 0;

	ibsim_gather(frame, packet, min_t(u32, packet->length, sizeof(frame)));
	if (get_unaligned_be16(frame) == ETH_P_IP) {
		if (has_ports)
			ports = *(const u32 *)(ip + v4->ihl * 4);
		arrival->hash = jhash(&v4->addrs, sizeof(v4->addrs), ports);
	} else if (get_unaligned_be16(frame) == ETH_P_IPV6) {
		if (has_ports)
			ports = *(const u32 *)(v6 + 1);
		arrival->hash = jhash(&v6->addrs, sizeof(v6->addrs), ports);
	} else {
		return;
	}
	arrival->hash_type = has_ports ? PKT_HASH_TYPE_L4 : PKT_HASH_TYPE_L3;
}

static struct sk_buff *take_buffer(struct ibsim_channel *channel)
{
	if (skb_queue_len(&channel->arrived) >= channel->netdev->layout.rx_size)
		return NULL;
	return __skb_dequeue(&channel->buffers) ?: ibsim_first_buffer(channel);
}

static void fill_buffer(struct sk_buff *skb, const struct ibsim_packet *packet,
			struct arrival *arrival)
{
	struct ibsim_netdev *netdev = arrival->to;
	void *frame = skb->data + GRH_LEN;

	if (packet->has_grh)
		memcpy(skb->data, &packet->grh, GRH_LEN);
	ibsim_gather(frame, packet, packet->length);
	if (netdev->mlx5) {
		arrival->sum = csum_partial(frame + IBSIM_ENCAP_LEN,
					    packet->length - IBSIM_ENCAP_LEN, 0);
		netdev->adapter->count.of[IBSIM_CSUM_RX] += ibsim_checksum_ok(packet);
		if (READ_ONCE(netdev->timestamps.rx_filter))
			arrival->time = ktime_get_real();
	}
	*arrival_of(skb) = *arrival;
}

static bool place(struct ibsim_netdev *netdev, struct ibsim_netdev *owner,
		  const struct ibsim_packet *packet)
{
	u32 rings = owner->mlx5 ? owner->layout.channels : owner->adapter->flavour.netdev_channels;
	struct arrival arrival = {
		.to = netdev, .length = packet->length,
		.source_qpn = packet->source_qpn, .has_grh = packet->has_grh,
	};
	struct ibsim_channel *channel;
	struct sk_buff *skb;

	hash_flow(packet, &arrival);
	channel = &owner->channels[arrival.hash % min(rings, owner->layout.channels)];
	skb = take_buffer(channel);
	if (!skb)
		return false;
	fill_buffer(skb, packet, &arrival);
	__skb_queue_tail(&channel->arrived, skb);
	netdev->adapter->count.netdev_rx[channel->index]++;
	ibsim_channel_notify(channel);
	return true;
}

/* Whose rings a netdev receives on. NULL for a child without a parent. */
static struct ibsim_netdev *ring_owner(struct ibsim_netdev *netdev)
{
	lockdep_assert_held(&ibsim_lock);
	return netdev->child ? netdev->parent : netdev;
}

/* For a packet that has passed the checks of @qp's transport. Returns false if it is dropped. */
bool ibsim_netdev_receive(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_netdev *netdev = qp->netdev, *owner = ring_owner(netdev);
	struct ibsim_counters *count = &qp->adapter->count;
	bool ready = netdev->receiving && owner && owner->receiving;

	if (ready && (packet->length < IBSIM_ENCAP_LEN ||
		      packet->length > IBSIM_ENCAP_LEN + owner->layout.mtu)) {
		count->of[IBSIM_DROP_TOO_LONG]++;
		return false;
	}
	if (!ready || !place(netdev, owner, packet)) {
		count->of[IBSIM_DROP_NO_RECEIVE]++;
		return false;
	}
	qp->received++;
	count->of[IBSIM_NETDEV_RX]++;
	ibsim_count_traffic(&count->rx[IBSIM_UD], packet);
	return true;
}

static bool is_own_multicast(const struct arrival *arrival, const struct ib_grh *grh)
{
	return arrival->has_grh && arrival->source_qpn == arrival->to->hidden.ib.qp_num &&
	       !memcmp(&grh->sgid, arrival->to->dev->dev_addr + 4, sizeof(grh->sgid));
}

static u8 packet_type(const struct arrival *arrival, const struct ib_grh *grh)
{
	if (!arrival->has_grh || grh->dgid.raw[0] != 0xff)
		return PACKET_HOST;
	if (memcmp(&grh->dgid, arrival->to->dev->broadcast + 4, sizeof(grh->dgid)))
		return PACKET_MULTICAST;
	return PACKET_BROADCAST;
}

static void describe(struct sk_buff *skb, const struct arrival *arrival, u32 ring)
{
	u64 *stats = arrival->to->channels[ring].stats;
	struct net_device *dev = arrival->to->dev;

	skb->dev = dev;
	if (dev->features & NETIF_F_RXCSUM) {
		skb->ip_summed = CHECKSUM_COMPLETE;
		skb->csum = arrival->sum;
		stats[IBSIM_RX_CSUM_COMPLETE]++;
	}
	if (dev->features & NETIF_F_RXHASH)
		skb_set_hash(skb, arrival->hash, arrival->hash_type);
	skb_hwtstamps(skb)->hwtstamp = arrival->time;
	skb_record_rx_queue(skb, ring);
	stats[IBSIM_RX_PACKETS]++;
	stats[IBSIM_RX_BYTES] += GRH_LEN + arrival->length;
}

/* Returns the buffer that takes the place of @skb, if there is memory. */
static struct sk_buff *deliver_in_place(struct ibsim_channel *channel, struct sk_buff *skb)
{
	const struct ib_grh *grh = (void *)skb->data;
	struct arrival arrival = *arrival_of(skb);

	if (is_own_multicast(&arrival, grh))
		return skb;
	skb->pkt_type = packet_type(&arrival, grh);
	skb_reserve(skb, GRH_LEN - PSEUDO_HEADER_LEN);
	skb_reset_mac_header(skb);
	memset(skb_put(skb, PSEUDO_HEADER_LEN + arrival.length), 0, PSEUDO_HEADER_LEN);
	skb->protocol = *(__be16 *)(skb->data + PSEUDO_HEADER_LEN);
	__skb_pull(skb, PSEUDO_HEADER_LEN + IBSIM_ENCAP_LEN);
	describe(skb, &arrival, channel->index);
	napi_gro_receive(&channel->napi, skb);
	return ibsim_next_buffer(channel);
}

/* As on the real adapter, the mac header starts 20 bytes into the headroom, which is stale. */
static struct sk_buff *deliver_copy(struct ibsim_channel *channel, struct sk_buff *buffer)
{
	u32 length = arrival_of(buffer)->length;
	struct sk_buff *skb = napi_alloc_skb(&channel->napi, length);

	if (!skb) {
		DEV_STATS_INC(channel->netdev->dev, rx_dropped);
		return buffer;
	}
	memset(skb->head, STALE_BYTE, skb_headroom(skb));
	skb->mac_header = PSEUDO_HEADER_LEN;
	skb->protocol = *(__be16 *)skb_put_data(skb, buffer->data + GRH_LEN, length);
	skb->pkt_type = PACKET_HOST;
	__skb_pull(skb, IBSIM_ENCAP_LEN);
	dev_sw_netstats_rx_add(skb->dev, skb->len);
	netif_receive_skb(skb);
	return buffer;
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
	struct sk_buff_head taken, fresh;
	unsigned long flags;
	struct sk_buff *skb;
	int count;

	if (skb_queue_empty_lockless(&channel->arrived))
		return 0;
	__skb_queue_head_init(&taken);
	__skb_queue_head_init(&fresh);
	count = take_arrivals(channel, &taken, budget);
	while ((skb = __skb_dequeue(&taken))) {
		if (channel->netdev->mlx5)
			skb = deliver_in_place(channel, skb);
		else
			skb = deliver_copy(channel, skb);
		if (skb)
			__skb_queue_tail(&fresh, skb);
	}
	spin_lock_irqsave(&ibsim_lock, flags);
	skb_queue_splice_tail(&fresh, &channel->buffers);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return count;
}

static void forget_arrivals(struct ibsim_channel *channel, const struct ibsim_netdev *netdev)
{
	struct sk_buff *skb, *next;

	skb_queue_walk_safe(&channel->arrived, skb, next) {
		if (channel->netdev != netdev && arrival_of(skb)->to != netdev)
			continue;
		__skb_unlink(skb, &channel->arrived);
		__skb_queue_tail(&channel->buffers, skb);
	}
}

/* After a grace period, nothing more is delivered to @netdev or from its rings. */
void ibsim_stop_receiving(struct ibsim_netdev *netdev)
{
	struct ibsim_netdev *owner;
	u32 i;

	spin_lock_irq(&ibsim_lock);
	netdev->receiving = false;
	owner = ring_owner(netdev);
	for (i = 0; owner && i < owner->channel_count; i++)
		forget_arrivals(&owner->channels[i], netdev);
	spin_unlock_irq(&ibsim_lock);
}
