// SPDX-License-Identifier: GPL-2.0
/* The rules for sending on an accelerated netdev. A real one checks almost none of them. */
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/sch_generic.h>

#include "netdev.h"

/* The last two say nothing about what the adapter has to do. */
#define OFFERED_GSO (SKB_GSO_TCPV4 | SKB_GSO_TCPV6 | SKB_GSO_DODGY | SKB_GSO_TCP_FIXEDID)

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

/* Returns the protocol that directly follows the IP header, and where. 0 if there is none. */
static u8 find_transport(const struct sk_buff *skb, int *offset)
{
	const void *ip = skb->data + IBSIM_ENCAP_LEN;
	int room = skb_headlen(skb) - IBSIM_ENCAP_LEN;
	const struct ipv6hdr *v6 = ip;
	const struct iphdr *v4 = ip;

	if (room < (int)sizeof(*v4))
		return 0;
	if (get_unaligned_be16(skb->data) == ETH_P_IP && !ip_is_fragment(v4)) {
		*offset = IBSIM_ENCAP_LEN + v4->ihl * 4;
		return v4->protocol;
	}
	*offset = IBSIM_ENCAP_LEN + sizeof(*v6);
	return get_unaligned_be16(skb->data) == ETH_P_IPV6 ? v6->nexthdr : 0;
}

/* The adapter finds the checksum by parsing the frame, whatever the skb says. */
static bool is_plain_checksum(const struct sk_buff *skb)
{
	int offset = 0;
	u8 protocol = find_transport(skb, &offset);

	if (skb->encapsulation || skb_checksum_start_offset(skb) != offset)
		return false;
	return (protocol == IPPROTO_TCP && skb->csum_offset == offsetof(struct tcphdr, check)) ||
	       (protocol == IPPROTO_UDP && skb->csum_offset == offsetof(struct udphdr, check));
}

static bool is_plain_tso(const struct sk_buff *skb)
{
	int offset = 0;

	if ((skb_shinfo(skb)->gso_type & ~OFFERED_GSO) || skb->encapsulation ||
	    skb->len > IBSIM_ENCAP_LEN + GSO_LEGACY_MAX_SIZE)
		return false;
	if (find_transport(skb, &offset) != IPPROTO_TCP || skb_transport_offset(skb) != offset ||
	    offset + sizeof(struct tcphdr) > skb_headlen(skb))
		return false;
	return skb_tcp_all_headers(skb) <= min_t(u32, skb_headlen(skb), IBSIM_MAX_LSO_HEADER);
}

/* Both kinds take page fragments, and would send a packet without its frag_list. */
static const char *unoffered_offload(const struct ibsim_netdev *netdev, const struct sk_buff *skb)
{
	if (skb_has_frag_list(skb))
		return "frag_list";
	if (skb_is_gso(skb) && !(netdev->mlx5 && is_plain_tso(skb)))
		return "segmentation";
	if (skb->ip_summed == CHECKSUM_PARTIAL && !(netdev->mlx5 && is_plain_checksum(skb)))
		return "checksum";
	return NULL;
}

static u32 largest_frame(const struct sk_buff *skb)
{
	if (!skb_is_gso(skb))
		return skb->len;
	return min_t(u32, skb->len, skb_tcp_all_headers(skb) + skb_shinfo(skb)->gso_size);
}

/* Not what change_mtu was given: packets that were queued before a change still come after it. */
static u32 frame_limit(const struct ibsim_netdev *netdev)
{
	const struct rdma_netdev *rn = netdev_priv(netdev->dev);
	u32 limit = ibsim_port_bytes(netdev->hidden.port);

	return netdev->mlx5 ? limit : min_t(u32, limit, READ_ONCE(rn->mtu) + IBSIM_ENCAP_LEN);
}

static bool fits(struct ibsim_netdev *netdev, const struct sk_buff *skb)
{
	u32 frame = largest_frame(skb), limit = frame_limit(netdev);

	if (frame < IBSIM_ENCAP_LEN)
		return !ibsim_misuse(netdev, "frame without a header");
	if (frame <= limit)
		return true;
	if (!netdev->adapter->flavour.drops_oversize)
		ibsim_misuse(netdev, "frame of %u bytes exceeds the MTU of %u", frame, limit);
	return false;
}

/* A hfi1-like ring protects itself, so a ULP that has woken the queue loses only the packet. */
static bool is_stopped(const struct ibsim_channel *channel)
{
	return channel->stopped &&
	       (channel->netdev->mlx5 || netif_tx_queue_stopped(ibsim_tx_queue(channel)));
}

/* A send on a stopped queue is reported, and goes ahead if there is room. */
bool ibsim_may_send(struct ibsim_channel *channel, const struct sk_buff *skb, struct ib_ah *ah)
{
	struct ibsim_netdev *netdev = channel->netdev;
	const char *offload = unoffered_offload(netdev, skb);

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
