// SPDX-License-Identifier: GPL-2.0
/*
 * Noticing that a peer has a new LID. UD reports no loss, so a peer that stays silent while we send
 * may have moved, and its path is asked for again. One-way traffic looks the same as a move, so the
 * interval between such queries doubles each time.
 *
 * A provider hides what we receive. Signs of life then come from ARP, and from the stack's
 * neighbour entry, which a TCP sender or ping confirms all the time. Other traffic looks one-way,
 * so to spare the SA, the peer itself is first probed by ARP. If our stack repeats an ARP or ND
 * packet to the peer, that is a sign of a move too.
 */
#include <net/arp.h>
#include <net/dst.h>
#include <net/ndisc.h>

#include "ipoib.h"
#include "neigh/question.h"

#define IPOIB_MAX_SILENCE_SHIFT	5
/* The stack repeats an unanswered request after a second. */
#define IPOIB_REPEAT_MIN	(HZ / 2)
#define IPOIB_REPEAT_MAX	(3 * HZ / 2)
/* The least time between two path queries that are caused by a sign that the peer has moved. */
#define IPOIB_DOUBT_PAUSE	(2 * HZ)

void ipoib_watch_init(struct ipoib_peer *peer)
{
	struct ipoib_watch *watch = &peer->watch;

	watch->confirmed_at = peer->last_heard;
	watch->seen_confirmed_at = peer->last_heard;
	watch->asked_at = jiffies - IPOIB_DOUBT_PAUSE;
}

static void ipoib_watch_act_on_doubt(struct ipoib_peer *peer)
{
	struct ipoib_watch *watch = &peer->watch;

	if (time_is_after_jiffies(READ_ONCE(watch->asked_at) + IPOIB_DOUBT_PAUSE))
		return;

	WRITE_ONCE(watch->doubted, false);
	WRITE_ONCE(watch->asked_at, jiffies);
	ipoib_path_mark_stale(peer);
}

static void ipoib_watch_doubt(struct ipoib_peer *peer)
{
	WRITE_ONCE(peer->watch.doubted, true);
	ipoib_watch_act_on_doubt(peer);
}

/**
 * ipoib_watch_read_neighbour() - learn a peer's IP address, and when the stack last confirmed it
 * @watch: the peer's watch
 * @skb: a packet for the peer; stays the caller's
 *
 * Context: The transmit path.
 */
void ipoib_watch_read_neighbour(struct ipoib_watch *watch, struct sk_buff *skb)
{
	struct neighbour *neighbour;
	unsigned long confirmed;
	u8 state;

	if (!ipoib_packet_has_route(skb))
		return;
	neighbour = dst_neigh_lookup_skb(skb_dst(skb), skb);
	if (!neighbour)
		return;

	confirmed = READ_ONCE(neighbour->confirmed);
	if (time_after(confirmed, READ_ONCE(watch->confirmed_at)))
		WRITE_ONCE(watch->confirmed_at, confirmed);
	state = READ_ONCE(neighbour->nud_state);
	WRITE_ONCE(watch->permanent, state & NUD_PERMANENT);
	if (state & NUD_NOARP || neighbour->dev->flags & IFF_NOARP)
		watch->ip = (struct in6_addr) {};
	else if (neighbour->tbl == &arp_tbl)
		ipv6_addr_set_v4mapped(*(__be32 *)neighbour->primary_key, &watch->ip);
	else
		watch->ip = *(struct in6_addr *)neighbour->primary_key;
	neigh_release(neighbour);
}

/* Returns ARP's operation or ND's type, or 0 for any other packet. */
static u8 ipoib_watch_resolution_kind(const struct sk_buff *skb, const struct ipoib_packet *pkt)
{
	const u8 *type;
	u8 copy;

	if (skb->protocol == htons(ETH_P_ARP))
		return ipoib_packet_is_arp_reply(skb) ? ARPOP_REPLY : ARPOP_REQUEST;
	if (likely(pkt->l4_proto != IPPROTO_ICMPV6) || pkt->fragment)
		return 0;

	type = skb_header_pointer(skb, skb_network_offset(skb) + pkt->l4_offset, 1, &copy);
	if (type &&
	    (*type == NDISC_NEIGHBOUR_SOLICITATION || *type == NDISC_NEIGHBOUR_ADVERTISEMENT))
		return *type;
	return 0;
}

/*
 * We are sending the peer ARP or ND of the given @kind. If the same kind was sent about a second
 * ago, be it a request or an answer, the peer has not received the first packet and may have moved.
 */
static void ipoib_watch_resolution(struct ipoib_peer *peer, u8 kind)
{
	struct ipoib_watch *watch = &peer->watch;
	unsigned long since = jiffies - READ_ONCE(watch->resolved_at);

	if (kind == READ_ONCE(watch->resolution) && since >= IPOIB_REPEAT_MIN &&
	    since < IPOIB_REPEAT_MAX)
		ipoib_watch_doubt(peer);
	WRITE_ONCE(watch->resolution, kind);
	WRITE_ONCE(watch->resolved_at, jiffies);
}

/**
 * ipoib_watch_datagram() - note that a packet is about to go to a peer on UD
 * @peer: the peer
 * @skb: stays the caller's
 * @pkt: the parsed headers of @skb
 *
 * Context: The transmit path.
 */
void ipoib_watch_datagram(struct ipoib_peer *peer, struct sk_buff *skb,
			  const struct ipoib_packet *pkt)
{
	bool blind = !peer->priv->ud.sees_senders;
	u8 kind = blind ? ipoib_watch_resolution_kind(skb, pkt) : 0;
	bool first = !READ_ONCE(peer->watch.used);

	if (unlikely(first))
		WRITE_ONCE(peer->watch.used, true);
	if (first && blind)
		ipoib_watch_read_neighbour(&peer->watch, skb);
	if (unlikely(kind))
		ipoib_watch_resolution(peer, kind);
}

/*
 * Records ARP from the peer. An announcement is a sign of a move, because hosts announce themselves
 * when their LID changes.
 */
void ipoib_watch_arp(struct ipoib_peer *peer, bool announcement)
{
	WRITE_ONCE(peer->watch.confirmed_at, jiffies);
	if (announcement && rcu_access_pointer(peer->path.ah))
		ipoib_watch_doubt(peer);
}

/*
 * Sends the peer an ARP probe and returns true, if the peer can be expected to answer ARP. IPv6
 * neighbours are not probed, because a provider would hide the ND answer.
 */
static bool ipoib_watch_probe(struct ipoib_peer *peer)
{
	struct in6_addr ip = peer->watch.ip;

	if (!ipv6_addr_v4mapped(&ip) || READ_ONCE(peer->watch.permanent))
		return false;

	WRITE_ONCE(peer->watch.resolution, 0);
	ipoib_question_send(peer, &ip);
	return true;
}

/* Handles a tick in which we sent datagrams to the peer, and nothing came from the peer's LID. */
static void ipoib_watch_unheard(struct ipoib_peer *peer)
{
	struct ipoib_watch *watch = &peer->watch;
	unsigned long confirmed_at = READ_ONCE(watch->confirmed_at);
	bool confirmed = confirmed_at != watch->seen_confirmed_at;

	if (confirmed) {
		watch->silent_ticks = 0;
		if (watch->was_confirmed)
			watch->silence_shift = 0;
	} else if (++watch->silent_ticks >= 2 << watch->silence_shift) {
		watch->silent_ticks = 0;
		watch->silence_shift = min(watch->silence_shift + 1, IPOIB_MAX_SILENCE_SHIFT);
		watch->probing = !peer->priv->ud.sees_senders && ipoib_watch_probe(peer);
		if (!watch->probing)
			ipoib_path_mark_stale(peer);
	}
	watch->was_confirmed = confirmed;
	watch->seen_confirmed_at = confirmed_at;
}

/* Under RCU. @heard says that something has come from the peer's LID since the last tick. */
void ipoib_watch_tick(struct ipoib_peer *peer, bool heard)
{
	struct ipoib_watch *watch = &peer->watch;
	bool used = READ_ONCE(watch->used);

	if (used)
		WRITE_ONCE(watch->used, false);
	if (watch->probing && !heard && READ_ONCE(watch->confirmed_at) == watch->seen_confirmed_at)
		ipoib_path_mark_stale(peer);
	watch->probing = false;
	if (heard) {
		watch->silent_ticks = 0;
		/*
		 * Beside a provider, later silence would prove nothing, so keep the long interval.
		 */
		if (peer->priv->ud.sees_senders)
			watch->silence_shift = 0;
	} else if (used) {
		ipoib_watch_unheard(peer);
	}
	if (READ_ONCE(watch->doubted))
		ipoib_watch_act_on_doubt(peer);
	ipoib_peer_mark_heard_since(peer, READ_ONCE(watch->confirmed_at));
}
