/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TABLE_H
#define IPOIB_TABLE_H

#include "neigh/peer.h"

#define IPOIB_LIDS 0x10000

/**
 * struct ipoib_peer_ops - what a peer's work item needs from the layers above
 * @step_conns: opens, advances and closes the peer's connections, after any
 *	change to its path. Called in the work item; may sleep.
 * @retry: offers a held packet to the transmit path again.
 */
struct ipoib_peer_ops {
	void (*step_conns)(struct ipoib_peer *peer);
	ipoib_hold_retry_t retry;
};

struct ipoib_peers {
	struct rhashtable by_addr;
	unsigned long retirements;	/* changes under the lock */
	unsigned long *heard_ports;	/* a bit for each remote port heard since the last tick */
	unsigned long ticked_at;
	unsigned int idle_timeout;	/* the parameter, as the last tick saw it */
	const struct ipoib_peer_ops *ops;
	/* Lets any layer, in any context, count a lost packet for the peer with this address. */
	void (*count_drop)(struct ipoib_dev *priv, const struct ipoib_addr *addr,
			   enum ipoib_counter reason);
	struct packet_type tap;		/* ipoib_arp.c */

	/* Guards changes to by_addr, and all the fields below. */
	spinlock_t lock;
	struct rhltable by_gid;
	struct list_head list;		/* includes retired peers, until they are freed */
	unsigned int count;		/* of the peers that are not retired */
	unsigned long next_id;
	bool open;			/* new peers may be added */

	wait_queue_head_t gone;		/* woken when a closed table's list has become empty */
	struct work_struct trim;
};

/*
 * The result of a caller's last lookup. If any peer has been retired since then, the remembered
 * peer may have been freed.
 */
struct ipoib_peer_memo {
	struct ipoib_addr addr;		/* with its flags */
	struct ipoib_peer *peer;
	unsigned long retirements;
};

int ipoib_peers_init(struct ipoib_dev *priv, const struct ipoib_peer_ops *ops);
void ipoib_peers_destroy(struct ipoib_dev *priv);
void ipoib_peers_open(struct ipoib_dev *priv);
void ipoib_peers_close(struct ipoib_dev *priv);
bool ipoib_peers_are_gone(struct ipoib_dev *priv);
void ipoib_peers_wait_gone(struct ipoib_dev *priv);
void ipoib_peers_retire_all(struct ipoib_dev *priv);
int ipoib_peer_reset(struct ipoib_dev *priv, const struct ipoib_addr *addr);
void ipoib_peers_tick(struct ipoib_dev *priv);
void ipoib_peers_kick_all(struct ipoib_dev *priv);
struct ipoib_peer *ipoib_peer_get(struct ipoib_dev *priv, const struct ipoib_addr *addr);
struct ipoib_peer *ipoib_peer_in_use(struct ipoib_dev *priv, const struct ipoib_addr *addr,
				     struct ipoib_peer_memo *memo);
struct ipoib_peer *ipoib_peer_of_sender(struct ipoib_dev *priv, const struct ipoib_addr *sender);

static inline void ipoib_peers_heard_port(struct ipoib_peers *peers, u32 port)
{
	if (!test_bit(port % IPOIB_LIDS, peers->heard_ports))
		set_bit(port % IPOIB_LIDS, peers->heard_ports);
}

#endif
