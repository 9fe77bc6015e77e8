// SPDX-License-Identifier: GPL-2.0
/* Choosing the transport for each packet. */
#include <net/sch_generic.h>

#include "ipoib.h"
#include "cm/conn.h"
#include "netdev/tx.h"
#include "netdev/tx_build.h"
#include "netdev/tx_quick.h"
#include "packet/big.h"

/* One packet on its way, under its queue's transmit lock. */
struct ipoib_tx {
	struct ipoib_dev *priv;
	struct ipoib_txq *txq;
	struct ipoib_packet pkt;
	unsigned int queue;
	unsigned int charge_to;		/* the same, or IPOIB_NO_QUEUE */
	bool more;			/* leave the doorbell to a later packet */
};

/* skb_tx_timestamp(), without its search for an Ethernet PHY. */
static void ipoib_tx_stamp(struct sk_buff *skb)
{
	if (unlikely(skb_shinfo(skb)->tx_flags & SKBTX_SW_TSTAMP))
		skb_tstamp_tx(skb, NULL);
}

static noinline void ipoib_tx_ring_doorbell(struct ipoib_tx *tx)
{
	struct ipoib_channel *due = tx->txq->doorbell_due;

	if (due->is_ud)
		ipoib_ud_ring_doorbell(tx->priv, tx->queue);
	else
		ipoib_sq_ring_doorbells(due);
	tx->txq->doorbell_due = NULL;
}

/* The packet is about to go to @ch. First rings what earlier ones left on another channel. */
static void ipoib_tx_turn_to(struct ipoib_tx *tx, struct ipoib_channel *ch)
{
	if (tx->txq->doorbell_due && tx->txq->doorbell_due != ch)
		ipoib_tx_ring_doorbell(tx);
	tx->txq->doorbell_due = tx->more ? ch : NULL;
}

static enum ipoib_fit ipoib_tx_fit_ud(struct ipoib_tx *tx, struct sk_buff *skb, bool multicast)
{
	return ipoib_packet_fit(skb, &tx->pkt, READ_ONCE(tx->priv->port.ud_mtu), multicast);
}

static noinline void ipoib_tx_on_ud(struct ipoib_tx *tx, struct sk_buff *skb, struct ipoib_ah *ah,
				    u32 qpn, enum ipoib_fit fit)
{
	struct ipoib_dev *priv = tx->priv;
	struct ipoib_tx_target target = {
		.ch = priv->channels.ud,
		.dest = &ah->dest,
		.max_sge = priv->ud.max_sge,
		.mtu = READ_ONCE(priv->port.ud_mtu),
		.ah = ah,
		.qpn = qpn,
		.offloads = priv->ud.offloads,
	};
	struct sk_buff_head frames;

	if (!priv->ud.stamps_sends || fit == IPOIB_FIT_FRAGMENT)
		ipoib_tx_stamp(skb);
	ipoib_tx_build(&target, skb, &tx->pkt, fit, &frames);
	ipoib_tx_turn_to(tx, target.ch);
	ipoib_ud_send(priv, &frames, tx->queue, tx->charge_to, !tx->more);
}

static void ipoib_tx_on_conn(struct ipoib_tx *tx, struct sk_buff *skb, struct ipoib_conn *conn)
{
	struct ipoib_tx_target target = {
		.ch = conn->sq.ch,
		.dest = &conn->peer->addr,
		.max_sge = conn->sq.max_sge,
		.mtu = conn->hs.mtu,
		.caps = conn->hs.caps,
	};
	enum ipoib_fit fit = ipoib_packet_fit(skb, &tx->pkt, target.mtu, false);
	struct sk_buff_head frames;

	ipoib_tx_stamp(skb);
	if (ipoib_packet_shares_socket(skb) && likely(fit != IPOIB_TOO_BIG))
		skb_orphan(skb);
	ipoib_conn_sending(conn);
	ipoib_tx_build(&target, skb, &tx->pkt, fit, &frames);
	ipoib_tx_turn_to(tx, target.ch);
	ipoib_sq_send(&conn->sq, &frames, tx->charge_to, !tx->more);
}

static bool ipoib_tx_to_group(struct ipoib_tx *tx, struct ipoib_group *group, struct sk_buff *skb)
{
	struct ipoib_ah *ah = rcu_dereference(group->join.ah);

	if (ah)
		ipoib_tx_on_ud(tx, skb, ah, IPOIB_QPN_MASK, ipoib_tx_fit_ud(tx, skb, true));
	return ah;
}

static bool ipoib_tx_may_connect(const struct ipoib_tx *tx, const struct ipoib_peer *peer)
{
	return READ_ONCE(tx->priv->config.connected) && READ_ONCE(peer->tx.flags) & IPOIB_ADDR_RC;
}

static bool ipoib_tx_wants_conn(struct ipoib_tx *tx, struct ipoib_peer *peer, struct sk_buff *skb)
{
	if (!ipoib_tx_may_connect(tx, peer))
		return false;

	if (unlikely(skb->protocol == htons(ETH_P_ARP) || skb->protocol == htons(ETH_P_RARP))) {
		/* A host that asked for our address is about to send, so connect ahead of time. */
		if (ipoib_packet_is_arp_reply(skb) && !rcu_access_pointer(peer->conns.any))
			ipoib_peer_want_conn(peer, 0);
		return false;
	}
	if (unlikely(ipoib_packet_is_icmp(&tx->pkt)))
		return ipoib_tx_fit_ud(tx, skb, false) == IPOIB_TOO_BIG;

	/* Later fragments stay on UD if the first went there, so that they arrive in order. */
	return likely(!tx->pkt.later_fragment) ||
	       READ_ONCE(peer->tx.ud_fragment_id) != tx->pkt.fragment_id;
}

/*
 * Until a queue has a connection of its own, it borrows another queue's. A provider can have more
 * queues than there are channels, and then they share.
 */
static struct ipoib_conn *ipoib_tx_pick_conn(struct ipoib_peer *peer, unsigned int queue)
{
	struct ipoib_conn_table *table = rcu_dereference(peer->conns.table);
	unsigned int channels = READ_ONCE(peer->priv->config.channels);
	struct ipoib_conn *conn;

	if (queue >= channels)
		queue %= channels;
	if (likely(table && queue < table->queues && table->by_queue[queue]))
		return table->by_queue[queue];

	conn = rcu_dereference(peer->conns.any);
	if (!conn || conn->hs.caps & IPOIB_CAP_MULTIQUEUE)
		ipoib_peer_want_conn(peer, queue);
	return conn;
}

/* Returns false if @skb has to wait, for a path or for a connection. */
static bool ipoib_tx_to_peer(struct ipoib_tx *tx, struct ipoib_peer *peer, struct sk_buff *skb)
{
	bool wants_conn = ipoib_tx_wants_conn(tx, peer, skb);
	struct ipoib_conn *conn = NULL;
	struct ipoib_ah *ah;
	enum ipoib_fit fit;

	if (wants_conn)
		conn = ipoib_tx_pick_conn(peer, tx->queue);
	if (conn) {
		ipoib_tx_on_conn(tx, skb, conn);
		return true;
	}

	ah = rcu_dereference(peer->path.ah);
	if (unlikely(!ah || (wants_conn && READ_ONCE(peer->dry.redialling))))
		return false;

	fit = ipoib_tx_fit_ud(tx, skb, false);
	/* Wait for the connection: the stack would remember the UD MTU for ten minutes. */
	if (unlikely(fit == IPOIB_TOO_BIG) && wants_conn && !ipoib_cm_peer_refuses(peer))
		return false;

	if (unlikely(tx->pkt.fragment))
		WRITE_ONCE(peer->tx.ud_fragment_id, tx->pkt.fragment_id);
	ipoib_watch_datagram(peer, skb, &tx->pkt);
	ipoib_tx_on_ud(tx, skb, ah, ipoib_addr_qpn(&peer->addr), fit);
	return true;
}

/* For a packet that was held. Returns the queue to lock, which may be stopped. */
static struct netdev_queue *ipoib_tx_resume(struct ipoib_tx *tx, struct ipoib_dev *priv,
					    struct sk_buff *skb)
{
	unsigned int index = skb_get_queue_mapping(skb) % READ_ONCE(priv->dev->real_num_tx_queues);

	*tx = (struct ipoib_tx) {
		.priv = priv, .txq = &priv->txqs[index], .queue = index,
		.charge_to = IPOIB_NO_QUEUE,
	};
	ipoib_packet_parse(skb, &tx->pkt);
	return netdev_get_tx_queue(priv->dev, index);
}

/* The qdisc may have seen a provider's BQL stop the queue for a moment. */
static void ipoib_tx_unlock(struct netdev_queue *queue) __releases(&queue->_xmit_lock)
{
	__netif_tx_unlock(queue);
	netif_schedule_queue(queue);
}

/**
 * ipoib_tx_retry_peer() - try again to send a packet that was held for a peer
 * @owner: the peer
 * @skb: consumed only if this returns true
 *
 * Context: The peer's work item, under RCU with bottom halves off. Takes a transmit lock.
 * Return: true if @skb was consumed: sent, or dropped and counted.
 */
bool ipoib_tx_retry_peer(void *owner, struct sk_buff *skb)
{
	struct ipoib_peer *peer = owner;
	struct ipoib_tx tx;
	struct netdev_queue *queue = ipoib_tx_resume(&tx, peer->priv, skb);
	bool sent;

	__netif_tx_lock(queue, smp_processor_id());
	sent = ipoib_tx_to_peer(&tx, peer, skb);
	ipoib_tx_unlock(queue);
	if (sent)
		return true;
	if (!ipoib_hold_has_expired(skb) || ipoib_path_is_coming(peer))
		return false;

	ipoib_drop(tx.priv, skb, rcu_access_pointer(peer->path.ah) ?
		   IPOIB_TX_DROP_NO_CONNECTION : IPOIB_TX_DROP_NO_PATH, &peer->addr);
	return true;
}

/**
 * ipoib_tx_retry_group() - try again to send a packet that was held for a group
 * @owner: the group
 * @skb: consumed only if this returns true
 *
 * Context: The multicast work item, under RCU with bottom halves off. Takes a transmit lock.
 * Return: true if @skb was consumed: sent, or dropped and counted.
 */
bool ipoib_tx_retry_group(void *owner, struct sk_buff *skb)
{
	struct ipoib_group *group = owner;
	struct ipoib_tx tx;
	struct netdev_queue *queue = ipoib_tx_resume(&tx, group->priv, skb);
	bool sent;

	__netif_tx_lock(queue, smp_processor_id());
	sent = ipoib_tx_to_group(&tx, group, skb);
	ipoib_tx_unlock(queue);
	if (sent)
		return true;
	if (!ipoib_hold_has_expired(skb))
		return false;

	ipoib_drop(tx.priv, skb, IPOIB_TX_DROP_NO_GROUP, &group->addr);
	return true;
}

static void ipoib_tx_drop_unlisted(struct ipoib_tx *tx, struct sk_buff *skb, int err,
				   const struct ipoib_addr *dest)
{
	enum ipoib_counter reason = IPOIB_TX_DROP_NO_MEMORY;

	if (err == -ENETDOWN)
		reason = IPOIB_TX_DROP_DOWN;
	else if (err == -ENOSPC)
		reason = IPOIB_TX_DROP_TABLE_FULL;
	ipoib_drop(tx->priv, skb, reason, dest);
}

static noinline void ipoib_tx_multicast(struct ipoib_tx *tx, struct sk_buff *skb,
					const struct ipoib_addr *dest)
{
	struct ipoib_group *group = ipoib_mcast_get(tx->priv, dest);

	if (IS_ERR(group))
		ipoib_tx_drop_unlisted(tx, skb, PTR_ERR(group), dest);
	else if (READ_ONCE(group->hold.gated) || !ipoib_tx_to_group(tx, group, skb))
		ipoib_group_hold(group, skb);
}

static void ipoib_tx_unicast(struct ipoib_tx *tx, struct sk_buff *skb, struct ipoib_addr *dest)
{
	struct ipoib_peer *peer;
	u8 flags = dest->flags;

	if (unlikely(!ipoib_qpn_is_unicast(ipoib_addr_qpn(dest)))) {
		ipoib_drop(tx->priv, skb, IPOIB_TX_DROP_ADDRESS, dest);
		return;
	}

	peer = ipoib_peer_in_use(tx->priv, dest, &tx->txq->last);
	dest->flags = 0;
	peer = peer ?: ipoib_peer_get(tx->priv, dest);
	if (IS_ERR(peer)) {
		ipoib_tx_drop_unlisted(tx, skb, PTR_ERR(peer), dest);
		return;
	}

	if (unlikely(READ_ONCE(peer->tx.flags) != flags))
		WRITE_ONCE(peer->tx.flags, flags);
	if (unlikely(READ_ONCE(peer->hold.gated)) || !ipoib_tx_to_peer(tx, peer, skb))
		ipoib_peer_hold(peer, skb);
}

/* Takes the destination off the front. A packet socket may have put anything there. */
static int ipoib_tx_take_header(struct sk_buff *skb, struct ipoib_addr *dest)
{
	struct ipoib_encap *encap;

	if (unlikely(skb->len <= IPOIB_HARD_HEADER_LEN || skb_has_frag_list(skb) ||
		     !pskb_may_pull(skb, IPOIB_HARD_HEADER_LEN)))
		return -EINVAL;

	memcpy(dest, skb->data, sizeof(*dest));
	encap = __skb_pull(skb, sizeof(*dest));
	skb->protocol = encap->proto;
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);
	if (unlikely(encap->flags)) {
		if (skb_cow_head(skb, 0))
			return -ENOMEM;
		((struct ipoib_encap *)skb->data)->flags = 0;
	}
	if (unlikely(skb->ip_summed == CHECKSUM_PARTIAL &&
		     skb_checksum_start_offset(skb) < (int)IPOIB_ENCAP_LEN))
		return -EINVAL;
	return unlikely(skb->len > U16_MAX) ? ipoib_big_remove_jumbo(skb) : 0;
}

static void ipoib_tx_packet(struct ipoib_tx *tx, struct sk_buff *skb)
{
	struct ipoib_addr dest __aligned(sizeof(u32));

	if (unlikely(ipoib_tx_take_header(skb, &dest)))
		ipoib_drop(tx->priv, skb, IPOIB_TX_DROP_MALFORMED, NULL);
	else if (unlikely(ipoib_packet_parse(skb, &tx->pkt)))
		ipoib_drop(tx->priv, skb, IPOIB_TX_DROP_MALFORMED, &dest);
	else if (unlikely(!ipoib_proto_is_carried(skb->protocol)))
		ipoib_drop(tx->priv, skb, IPOIB_TX_DROP_PROTOCOL, &dest);
	else if (ipoib_addr_is_multicast(&dest))
		ipoib_tx_multicast(tx, skb, &dest);
	else
		ipoib_tx_unicast(tx, skb, &dest);
}

/* Rings a doorbell that is still due, if no packet follows. This one may have been held. */
static void ipoib_tx_finish(struct ipoib_tx *tx, const struct netdev_queue *queue)
{
	if (tx->txq->doorbell_due && (!tx->more || netif_xmit_stopped(queue)))
		ipoib_tx_ring_doorbell(tx);
	if (netif_xmit_stopped(queue))
		ipoib_lag_watch(tx->priv);
}

static unsigned int ipoib_tx_charge_to(const struct netdev_queue *queue, unsigned int index)
{
	/* With `noqueue`, the stack would drop whatever comes to a stopped queue. */
	if (!rcu_dereference(queue->qdisc)->enqueue || index >= IPOIB_MAX_QUEUES)
		return IPOIB_NO_QUEUE;
	return index;
}

static noinline __flatten void ipoib_tx_any(struct ipoib_dev *priv, struct sk_buff *skb,
					    unsigned int index)
{
	struct netdev_queue *queue = netdev_get_tx_queue(priv->dev, index);
	struct ipoib_tx tx = {
		.priv = priv,
		.txq = &priv->txqs[index],
		.queue = index,
		.charge_to = ipoib_tx_charge_to(queue, index),
		.more = netdev_xmit_more(),
	};

	ipoib_tx_packet(&tx, skb);
	ipoib_tx_finish(&tx, queue);
}

/* For a packet that is no part of a burst. Returns false, having done nothing, if it needs more. */
static bool ipoib_tx_lone_datagram(struct ipoib_dev *priv, struct sk_buff *skb, unsigned int index)
{
	struct netdev_queue *queue = netdev_get_tx_queue(priv->dev, index);

	if (!ipoib_tx_make_quickly(priv, &priv->txqs[index].last, skb))
		return false;

	ipoib_ud_send_one(priv, skb, index, ipoib_tx_charge_to(queue, index));
	if (unlikely(netif_xmit_stopped(queue)))
		ipoib_lag_watch(priv);
	return true;
}

/* Many kernels requeue a packet behind those that they have requeued before, out of order. */
static noinline bool ipoib_tx_may_put_back(struct net_device *dev, unsigned int index)
{
	struct netdev_queue *queue = netdev_get_tx_queue(dev, index);

	return skb_queue_empty_lockless(&rcu_dereference_bh(queue->qdisc)->gso_skb);
}

/**
 * ipoib_start_xmit() - ndo_start_xmit
 * @skb: sent, held, or dropped and counted
 * @dev: the netdev
 *
 * The usual packet passes some twenty short functions, so this, ipoib_tx_any() and the NAPI poll
 * inline all that they call. Rare or large steps are marked noinline.
 *
 * Context: Bottom halves off, under the queue's transmit lock.
 * Return: NETDEV_TX_OK; or NETDEV_TX_BUSY, with @skb untouched and the queue stopped.
 */
__flatten netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	unsigned int index = skb_get_queue_mapping(skb);
	struct ipoib_dev *priv = ipoib_priv(dev);
	bool first = !priv->txqs[index].doorbell_due;

	if (first && unlikely(ipoib_ud_is_busy(priv, index)) && ipoib_tx_may_put_back(dev, index)) {
		ipoib_lag_watch(priv);
		return NETDEV_TX_BUSY;
	}

	rcu_read_lock();
	if (!first || netdev_xmit_more() || !ipoib_tx_lone_datagram(priv, skb, index))
		ipoib_tx_any(priv, skb, index);
	rcu_read_unlock();
	return NETDEV_TX_OK;
}
