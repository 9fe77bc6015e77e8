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
	bool permanent;			/* its neighbour entry is, so the stack never asks it */
	u8 resolution;			/* the kind of ARP or ND that it was last sent */
	struct in6_addr ip;		/* of that entry, if known; IPv4 is mapped */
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
void ipoib_watch_read_neighbour(struct ipoib_watch *watch, struct sk_buff *skb);
void ipoib_watch_arp(struct ipoib_peer *peer, bool announcement);
void ipoib_watch_tick(struct ipoib_peer *peer, bool heard);

#endif
