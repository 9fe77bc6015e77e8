// SPDX-License-Identifier: GPL-2.0
/*
 * Carrying on when a plain peer's receive ring has run dry. A dry ring is routine, but such a peer
 * would make our adapter wait 655 ms before it retries. So the connection ends instead, and the
 * next connection sends what the peer did not take.
 */
#include <net/tcp.h>

#include "cm/dry.h"
#include "packet/parse.h"

/* A peer that takes nothing for this long loses its packets, and UD is used between attempts. */
#define IPOIB_DRY_PATIENCE	(HZ / 5)
/*
 * The least and the most time to wait after a connection on which the peer took nothing. The wait
 * is the time that has passed since IPOIB_DRY_PATIENCE ran out, so it doubles with each attempt.
 */
#define IPOIB_DRY_WAIT		(HZ / 100)
#define IPOIB_DRY_MAX_WAIT	(2 * HZ)

/*
 * TCP slows down only after a loss, and without a loss it would overrun every new connection too.
 * So the flow that met the dry ring loses all but its last few segments, which let TCP repair the
 * loss without waiting for a timer. If the previous connection also ran dry, at most a jiffy ago,
 * the flow's first segment is dropped even if it is one of those last few.
 */
static void ipoib_dry_slow_tcp(struct ipoib_peer *peer, struct sk_buff_head *packets)
{
	struct sk_buff *skb = skb_peek(packets), *prev;
	bool again = time_is_after_eq_jiffies(peer->dry.last_end + 1);
	struct ipoib_packet pkt;
	unsigned int later = 0;
	u32 flow;

	if (!skb || ipoib_packet_parse(skb, &pkt) || pkt.l4_proto != IPPROTO_TCP)
		return;

	flow = skb_get_hash(skb);
	skb_queue_reverse_walk_safe(packets, skb, prev) {
		if (skb_get_hash(skb) != flow ||
		    (++later <= TCP_FASTRETRANS_THRESH && !(again && skb == skb_peek(packets))))
			continue;
		__skb_unlink(skb, packets);
		ipoib_drop(peer->priv, skb, IPOIB_TX_DROP_CLOSED, &peer->addr);
	}
}

static void ipoib_dry_send_again(struct ipoib_conn *conn)
{
	struct sk_buff_head frames, packets;
	struct sk_buff *skb;

	__skb_queue_head_init(&frames);
	__skb_queue_head_init(&packets);
	ipoib_sq_take_unsent(&conn->sq, &frames);
	while ((skb = __skb_dequeue(&frames))) {
		if (ipoib_frame_to_packet(skb))
			__skb_queue_tail(&packets, skb);
		else
			ipoib_drop(conn->peer->priv, skb, IPOIB_TX_ERROR_FLUSHED,
				   &conn->peer->addr);
	}
	ipoib_dry_slow_tcp(conn->peer, &packets);

	skb_queue_walk(&packets, skb) {
		*ipoib_waiting(skb) = (struct ipoib_waiting) {
			IPOIB_FLOW_REPLAY, IPOIB_RELIEVED, skb->truesize, jiffies
		};
	}
	ipoib_peer_put_back(conn->peer, &packets);
	ipoib_peer_release_held(conn->peer);
}

/* @conn has ended because the peer had no buffer. Returns when the next connection may open. */
unsigned long ipoib_dry_conn_ended(struct ipoib_conn *conn)
{
	struct ipoib_peer_dry *dry = &conn->peer->dry;
	bool took_some = conn->sq.sent.packets;

	ipoib_count(conn->peer->priv, IPOIB_CM_DRY_PEERS);
	if (took_some || time_is_before_jiffies(dry->last_end + 2 * IPOIB_DRY_MAX_WAIT))
		dry->patience_ends = jiffies + IPOIB_DRY_PATIENCE;

	if (!conn->hs.caps && time_is_after_jiffies(dry->patience_ends)) {
		/*
		 * Datagrams would overtake the unsent packets, and the peer's UD ring is likely to
		 * be dry too. So all packets wait for the next connection.
		 */
		dry->redialling = true;
		ipoib_dry_send_again(conn);
	}
	dry->last_end = jiffies;
	if (took_some)
		return jiffies;
	return jiffies + clamp_t(long, jiffies - dry->patience_ends, IPOIB_DRY_WAIT,
				 IPOIB_DRY_MAX_WAIT);
}

/* Whether packets are to go on waiting for the next connection, and not take UD meanwhile. */
bool ipoib_dry_is_redialling(struct ipoib_peer *peer)
{
	struct ipoib_peer_dry *dry = &peer->dry;

	if (rcu_access_pointer(peer->route.any) || time_is_before_eq_jiffies(dry->patience_ends))
		dry->redialling = false;
	if (dry->redialling)
		ipoib_peer_wake_at(peer, dry->patience_ends);
	return dry->redialling;
}
