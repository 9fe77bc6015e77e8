/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_CM_H
#define IPOIB_CM_H

#include "cm/state.h"
#include "neigh/peer.h"

/* After this many failures in a row, a peer counts as having no connection to give. */
#define IPOIB_REFUSAL_FAILURES 3

/* Why a connection stopped being usable, which decides when the next is tried. */
enum ipoib_conn_end {
	IPOIB_END_ORDERLY,
	IPOIB_END_LOCAL,	/* we lacked something */
	IPOIB_END_REJECTED,
	IPOIB_END_NO_ANSWER,
	IPOIB_END_BROKEN,
};

struct ipoib_cm {
	unsigned int epoch;		/* connections from an earlier one are closed */
	atomic_t half_open;
	atomic_t failed_accepts;	/* of plain peers, in a row */

	spinlock_t lock;		/* guards the slots */
	struct list_head slots;		/* connections that may own a QP, oldest first */
	unsigned int nr_slots;
};

void ipoib_cm_init(struct ipoib_dev *priv);
void ipoib_cm_renew(struct ipoib_dev *priv);
void ipoib_cm_rebuild(struct ipoib_dev *priv);
void ipoib_cm_step(struct ipoib_peer *peer, bool moved);
bool ipoib_cm_peer_refuses(const struct ipoib_peer *peer);

/* The state machine reports back through these. */
void ipoib_cm_state_changed(struct ipoib_conn *conn, enum ipoib_conn_state old);
void ipoib_cm_conn_ended(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
			 bool was_established);

#endif
