/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_WATCH_H
#define IPOIB_WATCH_H

#include "packet/parse.h"

struct ipoib_peer;

/* Whether a peer's path still leads to it. No lock: a lost update only moves a query by a tick. */
struct ipoib_watch {
	/* Written by senders and receivers. */
	bool used;			/* a datagram has gone out since the last tick */
	bool doubted;			/* there is a sign that the peer has moved */
	bool awaited;			/* its next ARP packet is to kick the peer */
	u8 resolution;			/* the kind of ARP or ND that it was last sent */
	__be32 ip;			/* which it answers ARP for, or 0 */
	unsigned long resolved_at;
	unsigned long confirmed_at;	/* the last sign of life that came without a LID */
	unsigned long asked_at;		/* when a doubt last made the path stale */

	/* For the tick. After 2 << silence_shift ticks of sending unheard, the path is checked. */
	u8 silent_ticks;
	u8 silence_shift;
	bool probing;			/* by ARP, since the last tick */
	bool was_confirmed;		/* in the last tick with sends */
	unsigned long seen_confirmed_at;
};

void ipoib_watch_init(struct ipoib_peer *peer);
void ipoib_watch_datagram(struct ipoib_peer *peer, struct sk_buff *skb,
			  const struct ipoib_packet *pkt);
bool ipoib_watch_probe(struct ipoib_peer *peer, bool await);
void ipoib_watch_arp(struct ipoib_peer *peer, bool announcement);
void ipoib_watch_tick(struct ipoib_peer *peer, bool heard);

#endif
