/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_WATCH_H
#define IPOIB_WATCH_H

#include "packet/parse.h"

struct ipoib_peer;

/*
 * The evidence on whether a peer's path still leads to the peer. There is no lock, because a lost
 * update only moves a query by a tick.
 */
struct ipoib_watch {
	/* Written by senders and receivers. */
	bool used;			/* a datagram has gone out since the last tick */
	bool doubted;			/* there is a sign that the peer has moved */
	bool permanent;			/* the neighbour entry is permanent and never probed */
	u8 resolution;			/* the kind of ARP or ND that we last sent to the peer */
	struct in6_addr ip;		/* the neighbour entry's IP, if known; IPv4 is mapped */
	unsigned long resolved_at;
	unsigned long confirmed_at;	/* the last sign of life that came without a LID */
	unsigned long asked_at;		/* when a doubt last made the path stale */

	/*
	 * Written by the tick. The path is checked after 2 << silence_shift ticks in which we sent
	 * datagrams but heard nothing.
	 */
	u8 silent_ticks;
	u8 silence_shift;
	bool probing;			/* the last tick sent an ARP probe */
	bool was_confirmed;		/* confirmed_at advanced in the last tick with sends */
	unsigned long seen_confirmed_at;
};

void ipoib_watch_init(struct ipoib_peer *peer);
void ipoib_watch_datagram(struct ipoib_peer *peer, struct sk_buff *skb,
			  const struct ipoib_packet *pkt);
void ipoib_watch_read_neighbour(struct ipoib_watch *watch, struct sk_buff *skb);
void ipoib_watch_arp(struct ipoib_peer *peer, bool announcement);
void ipoib_watch_tick(struct ipoib_peer *peer, bool heard);

#endif
