// SPDX-License-Identifier: GPL-2.0
/* Choosing the transport for each packet. */
#include <linux/jhash.h>
#include <linux/tcp.h>

#include "ipoib.h"
#include "cm/conn.h"
#include "netdev/tx.h"
#include "netdev/tx_build.h"
#include "netdev/tx_quick.h"
#include "packet/big.h"

/*
 * The number of packets that make a brief exchange. A TCP handshake, a request, its answer and the
 * close take no more packets than this in each direction.
 */
#define IPOIB_SMALL_TALK 8
/*
 * A flow that pauses this long may change its connection, because the receiver is assumed to have
 * polled its CQs in the meantime.
 */
#define IPOIB_FLOW_PAUSE	(HZ / 2)
/* After this long, a flow has no packet left on any connection that still works. */
#define IPOIB_FLOW_LIFE		(30 * HZ)

/* One packet on its way, under its queue's transmit lock. */
struct ipoib_tx {
	struct ipoib_dev *priv;
	struct ipoib_txq *txq;
	struct ipoib_packet pkt;
	unsigned int queue;
	bool more;			/* leave the doorbell to a later packet */
};

/* skb_tx_timestamp(), without its search for an Ethernet PHY. */
static void ipoib_tx_stamp(struct sk_buff *skb)
{
	if (unlikely(skb_shinfo(skb)->tx_flags & SKBTX_SW_TSTAMP))
		skb_tstamp_tx(skb, NULL);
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
	tx->txq->doorbell_due = tx->more;
	ipoib_ud_send(priv, &frames, tx->queue, !tx->more);
}

/*
 * The ipoib_build_t of every connection: consumes @skb, and appends its frames to the backlog of
 * @sq. @pkt is NULL if the headers have to be parsed again.
 */
__flatten void ipoib_tx_build_for_conn(struct ipoib_sq *sq, struct sk_buff *skb,
				       const struct ipoib_packet *pkt)
{
	struct ipoib_conn *conn = container_of(sq, struct ipoib_conn, sq);
	struct ipoib_tx_target target = {
		.ch = sq->ch,
		.dest = &conn->peer->addr,
		.max_sge = sq->max_sge,
		.mtu = conn->hs.mtu,
		.caps = conn->hs.caps,
	};
	struct ipoib_packet parsed;
	struct sk_buff_head frames;

	if (!pkt) {
		ipoib_packet_parse(skb, &parsed);
		pkt = &parsed;
	}
	ipoib_tx_stamp(skb);
	ipoib_stamp(&conn->last_tx);
	ipoib_tx_build(&target, skb, pkt, ipoib_packet_fit(skb, pkt, target.mtu, false), &frames);
	skb_queue_splice_tail(&frames, &sq->backlog);
}

static bool ipoib_tx_to_group(struct ipoib_tx *tx, struct ipoib_group *group, struct sk_buff *skb)
{
	struct ipoib_ah *ah = rcu_dereference(group->join.ah);

	if (ah)
		ipoib_tx_on_ud(tx, skb, ah, IPOIB_QPN_MASK, ipoib_tx_fit_ud(tx, skb, true));
	return ah;
}

/*
 * Returns whether a packet should go as a datagram to get a hardware timestamp, which only a
 * provider can take. TCP marks only some of its packets for a timestamp, but a flow must not be
 * split between UD and a connection. So for a stream, the socket's flags decide.
 */
static bool ipoib_tx_wants_stamp(const struct ipoib_dev *priv, struct sk_buff *skb)
{
	struct sock *sk = skb->sk;

	if (!priv->ud.ethtool->get_ts_info || !sk || !sk_fullsock(sk))
		return false;
	if (sk->sk_type == SOCK_STREAM)
		return READ_ONCE(sk->sk_tsflags) & SOF_TIMESTAMPING_TX_HARDWARE;
	return skb_shinfo(skb)->tx_flags & SKBTX_HW_TSTAMP;
}

static bool ipoib_tx_wants_conn(struct ipoib_tx *tx, struct ipoib_peer *peer, struct sk_buff *skb)
{
	bool connected = READ_ONCE(tx->priv->config.connected);

	/*
	 * After a change to datagram mode, keep using the route until the peer's work item removes
	 * it. The work item does so without reordering packets.
	 */
	if (!(READ_ONCE(peer->tx.flags) & IPOIB_ADDR_RC) ||
	    (!connected && !ipoib_peer_has_route(peer)))
		return false;

	if (unlikely(skb->protocol == htons(ETH_P_ARP) || skb->protocol == htons(ETH_P_RARP))) {
		/* A host that asked for our address is about to send, so connect ahead of time. */
		if (connected && ipoib_packet_is_arp_reply(skb) &&
		    !rcu_access_pointer(peer->route.any)) {
			ipoib_stamp(&peer->tx.asked_at);
			ipoib_peer_want_conn(peer, ipoib_class_of(tx->priv, skb), 0);
		}
		return false;
	}
	if (unlikely(ipoib_packet_is_icmp(&tx->pkt) || ipoib_tx_wants_stamp(tx->priv, skb)))
		return ipoib_tx_fit_ud(tx, skb, false) == IPOIB_TOO_BIG;

	/* If the first fragment went on UD, the later ones do too, so that all arrive in order. */
	return likely(!tx->pkt.later_fragment) ||
	       READ_ONCE(peer->tx.ud_fragment_id) != tx->pkt.fragment_id;
}

/*
 * Hashes a packet's source and destination IP addresses. The stack's flow hash would not keep a
 * flow in order: it covers the ports, which a fragment lacks.
 */
static u32 ipoib_tx_hash_hosts(const struct sk_buff *skb)
{
	bool v6 = skb->protocol == htons(ETH_P_IPV6);
	int offset = v6 ? offsetof(struct ipv6hdr, saddr) : offsetof(struct iphdr, saddr);
	u32 words[8], count = v6 ? 8 : 2;

	if (skb_copy_bits(skb, skb_network_offset(skb) + offset, words, count * sizeof(*words)))
		return 0;
	return jhash2(words, count, 0);
}

/*
 * Chooses the queue of a new flow when the peer has several paths. New flows take the queues in
 * turn. Choosing by CPU would put all flows of one program on one path. Choosing by hash would
 * every so often give the busiest of four paths half of 16 flows.
 *
 * Each class counts its turns in @first, the connection of its first queue. The turns start again
 * whenever that connection is idle, so that a peer with little traffic needs no other.
 */
static unsigned int ipoib_tx_next_queue(struct ipoib_conn *first, unsigned int queues)
{
	if (time_is_before_jiffies(READ_ONCE(first->last_tx) + IPOIB_FLOW_PAUSE) &&
	    !ipoib_sq_is_busy(&first->sq))
		atomic_set(&first->flows, 0);
	return (atomic_inc_return(&first->flows) - 1U) % queues;
}

/*
 * Returns the queue that a flow is to keep to. This is needed for the flow of a datagram socket,
 * which the stack moves to another queue when the sender's CPU or the number of queues changes.
 * When the peer has several paths, it is needed for every flow.
 *
 * To stay in order, a flow keeps its connection until it has paused for IPOIB_FLOW_PAUSE, because
 * packets whose sends have completed may still lie in the receiver's CQ. If the connection is busy,
 * the flow's packets may not even have left, so the pause must then last for IPOIB_FLOW_LIFE.
 */
static noinline unsigned int ipoib_tx_keep_queue(struct ipoib_dev *priv,
						 struct ipoib_conn_table *table, unsigned int class,
						 struct sk_buff *skb, unsigned int queue)
{
	u32 hash = ipoib_tx_hash_hosts(skb) + (skb->sk ? ipoib_socket_id(skb->sk) : 0);
	struct ipoib_flow_place *place = &priv->places[hash % IPOIB_FLOW_PLACES];
	struct ipoib_conn **conns = &table->conns[class * table->queues];
	unsigned int last = READ_ONCE(place->queue);
	u32 now = jiffies, pause = now - READ_ONCE(place->used);

	if (pause)
		WRITE_ONCE(place->used, now);
	if (likely(READ_ONCE(place->taken)) && last < table->queues &&
	    (pause < IPOIB_FLOW_PAUSE ||
	     (pause < IPOIB_FLOW_LIFE && ipoib_sq_is_busy(&conns[last]->sq))))
		return last;

	if (table->in_turn)
		queue = ipoib_tx_next_queue(conns[0], table->queues);
	WRITE_ONCE(place->queue, queue);
	WRITE_ONCE(place->taken, true);
	return queue;
}

/*
 * Returns the connection for a packet. If the peer's route has no connections, asks for a
 * connection and returns NULL.
 *
 * Until a queue has a connection of its own, the route lends it another queue's connection. A
 * provider can give the netdev more queues than there are channels, and then several queues share a
 * connection.
 */
static struct ipoib_conn *ipoib_tx_pick_conn(struct ipoib_peer *peer, struct sk_buff *skb,
					     unsigned int queue)
{
	struct ipoib_conn_table *table = rcu_dereference(peer->route.table);
	unsigned int entry, class = ipoib_class_of(peer->priv, skb);

	if (unlikely(!table)) {
		if (!READ_ONCE(peer->wanted)) {
			WRITE_ONCE(peer->tx.wanted_at, jiffies);
			WRITE_ONCE(peer->tx.small_talk, IPOIB_SMALL_TALK);
		}
		/* With several paths, the first flow will get queue 0, so connect that queue. */
		if (ipoib_path_count(peer->priv) > 1)
			queue = 0;
		ipoib_peer_want_conn(peer, class, queue % READ_ONCE(peer->priv->config.channels));
		return NULL;
	}

	/* The table may have been made before the number of classes changed. */
	if (unlikely(class >= table->classes))
		class = 0;
	if (table->queues == 1) {
		queue = 0;
	} else if (table->in_turn) {
		/*
		 * A SYN-ACK has only a request socket, and takes no turn. Otherwise each accepted
		 * stream would use two turns, and a server would use only every other path.
		 */
		queue = skb->sk && !sk_fullsock(skb->sk) ? 0 :
			ipoib_tx_keep_queue(peer->priv, table, class, skb, queue);
	} else {
		if (queue >= table->queues)
			queue %= table->queues;
		if (skb->sk && sk_fullsock(skb->sk) && skb->sk->sk_type != SOCK_STREAM)
			queue = ipoib_tx_keep_queue(peer->priv, table, class, skb, queue);
	}

	entry = class * table->queues + queue;
	if (unlikely(table->borrowed & BIT(entry)))
		ipoib_peer_want_conn(peer, class, queue);
	return table->conns[entry];
}

/*
 * Counts a packet that finds no connection. A brief exchange would be over on UD before a
 * connection was up, and opening the connection meanwhile would only delay the exchange. So the
 * peer's work item puts off the attempt a little. This function ends the delay once the traffic
 * shows that more is coming: after IPOIB_SMALL_TALK packets, or at a packet that exceeds the UD
 * MTU. It also ends the delay if packets must already go by the route.
 */
static void ipoib_tx_count_small_talk(struct ipoib_peer *peer, const struct sk_buff *skb)
{
	unsigned int left = READ_ONCE(peer->tx.small_talk);

	if (!left)
		return;
	if (ipoib_packet_len(skb) > READ_ONCE(peer->priv->port.ud_mtu) ||
	    ipoib_peer_has_route(peer))
		left = 1;
	WRITE_ONCE(peer->tx.small_talk, --left);
	if (!left)
		ipoib_peer_kick(peer);
}

/*
 * Returns whether a packet that wants a connection may be sent as a datagram instead. The packet's
 * queue is recorded in peer->tx.stood_in, so that the next change of the route sends a fence on
 * that queue, and waits until the datagram has left.
 */
static noinline bool ipoib_tx_may_stand_in(struct ipoib_tx *tx, struct ipoib_peer *peer,
					   struct sk_buff *skb)
{
	ipoib_tx_count_small_talk(peer, skb);
	if (!test_bit(tx->queue % BITS_PER_LONG, &peer->tx.stood_in)) {
		ipoib_watch_read_neighbour(&peer->watch, skb);
		/*
		 * A change of the route that sees the bit may send ARP or ND to the peer, so it
		 * must also see the IP address that has just been stored in peer->watch.
		 */
		smp_mb__before_atomic();
		set_bit(tx->queue % BITS_PER_LONG, &peer->tx.stood_in);
	}
	/*
	 * Either ipoib_route_raise_fence() sees the bit in stood_in, or the test below sees that
	 * the route is changing.
	 */
	smp_mb();
	return !ipoib_peer_has_route(peer);
}

/* Returns false if @skb has to wait, for a path or for a connection. */
static bool ipoib_tx_to_peer(struct ipoib_tx *tx, struct ipoib_peer *peer, struct sk_buff *skb)
{
	bool wants_conn = ipoib_tx_wants_conn(tx, peer, skb);
	struct ipoib_conn *conn = NULL;
	struct ipoib_ah *ah;
	enum ipoib_fit fit;

	if (wants_conn)
		conn = ipoib_tx_pick_conn(peer, skb, tx->queue);
	if (conn)
		return ipoib_sq_offer(&conn->sq, skb, &tx->pkt, ipoib_tx_build_for_conn);

	ah = ipoib_path_ah(peer, skb);
	if (unlikely(!ah || (wants_conn && !ipoib_tx_may_stand_in(tx, peer, skb))))
		return false;

	fit = ipoib_tx_fit_ud(tx, skb, false);
	/*
	 * Wait for the connection instead of reporting the UD MTU as the path MTU, which the stack
	 * would remember for ten minutes.
	 */
	if (unlikely(fit == IPOIB_TOO_BIG) && wants_conn && !ipoib_cm_peer_refuses(peer))
		return false;

	if (unlikely(tx->pkt.fragment))
		WRITE_ONCE(peer->tx.ud_fragment_id, tx->pkt.fragment_id);
	ipoib_watch_datagram(peer, skb, &tx->pkt);
	ipoib_tx_on_ud(tx, skb, ah, ipoib_addr_qpn(&peer->addr), fit);
	return true;
}

/*
 * Tries to send a held packet to @peer, or to @group if @peer is NULL. Returns false if the packet
 * has to go on waiting. Unlike in ndo_start_xmit, the packet's queue may be stopped.
 */
static bool ipoib_tx_retry(struct ipoib_dev *priv, struct ipoib_peer *peer,
			   struct ipoib_group *group, struct sk_buff *skb)
{
	unsigned int index = skb_get_queue_mapping(skb) % READ_ONCE(priv->dev->real_num_tx_queues);
	struct ipoib_tx tx = { .priv = priv, .txq = &priv->txqs[index], .queue = index };
	struct netdev_queue *queue = netdev_get_tx_queue(priv->dev, index);
	bool sent;

	ipoib_packet_parse(skb, &tx.pkt);
	__netif_tx_lock(queue, smp_processor_id());
	sent = peer ? ipoib_tx_to_peer(&tx, peer, skb) : ipoib_tx_to_group(&tx, group, skb);
	__netif_tx_unlock(queue);
	/*
	 * A provider's BQL may have stopped the queue for a moment. If the qdisc saw that, it has
	 * to be scheduled again.
	 */
	netif_schedule_queue(queue);
	return sent;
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

	if (ipoib_tx_retry(peer->priv, peer, NULL, skb))
		return true;
	if (!ipoib_hold_has_expired(skb) || ipoib_path_is_coming(peer) || peer->route.changing)
		return false;

	ipoib_drop(peer->priv, skb, rcu_access_pointer(peer->path.ah) ?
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

	if (ipoib_tx_retry(group->priv, NULL, group, skb))
		return true;
	if (!ipoib_hold_has_expired(skb))
		return false;

	ipoib_drop(group->priv, skb, IPOIB_TX_DROP_NO_GROUP, &group->addr);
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

/*
 * Moves the destination address from the front of @skb to @dest, so that @skb starts at the
 * encapsulation header. The header is untrusted, because a packet socket may have written it.
 */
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

	ipoib_waiting(skb)->flow = 0;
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

static noinline __flatten void ipoib_tx_any(struct ipoib_dev *priv, struct sk_buff *skb,
					    unsigned int index)
{
	struct ipoib_tx tx = {
		.priv = priv,
		.txq = &priv->txqs[index],
		.queue = index,
		.more = netdev_xmit_more(),
	};
	struct sk_buff_head none;

	ipoib_tx_packet(&tx, skb);
	/*
	 * Ring the doorbell for the earlier datagrams of this burst if no further packet will
	 * follow. The present packet has not rung it if it was not sent as a datagram.
	 */
	if (tx.txq->doorbell_due &&
	    (!tx.more || netif_xmit_stopped(netdev_get_tx_queue(priv->dev, index)))) {
		__skb_queue_head_init(&none);
		ipoib_ud_send(priv, &none, index, true);
		tx.txq->doorbell_due = false;
	}
}

/*
 * ndo_select_queue. In connected mode, two kinds of flow must be kept from changing queues, because
 * a packet could overtake earlier packets on another connection.
 *
 * For a forwarded flow, the stack would choose by the receive queue, which changes with the
 * connection that the flow arrives on. So the flow's two IP addresses choose the queue instead.
 *
 * TCP lets a flow change queues when none of its packets is charged to the socket. But a packet
 * that has been posted is no longer charged. So the flow keeps its queue while it has
 * unacknowledged packets.
 */
u16 ipoib_select_queue(struct net_device *dev, struct sk_buff *skb,
		       IPOIB_SELECT_QUEUE_REST())
{
	bool connected = READ_ONCE(ipoib_priv(dev)->config.connected);
	struct sock *sk = skb->sk;

	if (connected && !sk && skb->skb_iif) {
		struct netdev_tc_txq range = { .count = dev->real_num_tx_queues };

		if (netdev_get_num_tc(dev) > 0)
			range = dev->tc_to_txq[netdev_get_prio_tc_map(dev, skb->priority)];
		return range.offset + reciprocal_scale(ipoib_tx_hash_hosts(skb), range.count);
	}
	if (connected && skb->ooo_okay && sk && sk_fullsock(sk) && sk->sk_type == SOCK_STREAM &&
	    sk->sk_protocol == IPPROTO_TCP && READ_ONCE(tcp_sk(sk)->packets_out))
		skb->ooo_okay = 0;
	return netdev_pick_tx(dev, skb, subordinate);
}

/**
 * ipoib_start_xmit() - ndo_start_xmit
 * @skb: sent, held, or dropped and counted
 * @dev: the netdev
 *
 * The usual packet passes through some twenty small functions, so this function, ipoib_tx_any() and
 * the NAPI poll inline everything that they call. Rare or large steps are marked noinline.
 *
 * Context: Bottom halves off, under the queue's transmit lock.
 * Return: NETDEV_TX_OK.
 */
__flatten netdev_tx_t ipoib_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	unsigned int index = skb_get_queue_mapping(skb);
	struct ipoib_dev *priv = ipoib_priv(dev);
	struct ipoib_txq *txq = &priv->txqs[index];
	struct sk_buff_head frames;

	if (READ_ONCE(priv->config.connected) && ipoib_packet_shares_socket(skb))
		ipoib_fq_note_socket(priv, skb);

	rcu_read_lock();
	if (!txq->doorbell_due && !netdev_xmit_more() &&
	    ipoib_tx_make_quickly(priv, &txq->last, skb)) {
		__skb_queue_head_init(&frames);
		__skb_queue_tail(&frames, skb);
		ipoib_ud_send(priv, &frames, index, true);
	} else {
		ipoib_tx_any(priv, skb, index);
	}
	rcu_read_unlock();
	return NETDEV_TX_OK;
}
