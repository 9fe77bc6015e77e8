/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_CONN_H
#define IPOIB_CONN_H

#include "ipoib.h"
#include "cm/events.h"
#include "cm/handshake.h"
#include "cm/limit.h"
#include "cm/qp.h"
#include "cm/state.h"
#include "cm/train.h"

/* Why a connection stopped being usable. The reason decides when the next attempt is made. */
enum ipoib_conn_end {
	IPOIB_END_ORDERLY,
	IPOIB_END_LOCAL,	/* this host lacked memory, a QP, or room under its limits */
	IPOIB_END_UNUSABLE,	/* the CM or the adapter refused what the peer had asked for */
	IPOIB_END_REJECTED,
	IPOIB_END_NO_ANSWER,
	IPOIB_END_BROKEN,
	IPOIB_END_DRY,		/* the peer had no receive buffer */
};

/**
 * struct ipoib_conn_ops - how the state machine reports to the code that opens connections
 * @state_changed: the connection has left the state @old.
 * @ended: the connection takes no more packets. Called once for each connection. @why is a static
 *	string, or NULL after an orderly end.
 * @lost_buffers: a connection's QP could not be drained, and may have kept buffers of the SRQ.
 *
 * All are called in the peer's work item with no lock held, and may sleep.
 */
struct ipoib_conn_ops {
	void (*state_changed)(struct ipoib_conn *conn, enum ipoib_conn_state old);
	void (*ended)(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
		      bool was_established);
	void (*lost_buffers)(struct ipoib_dev *priv);
};

/* Written by ipoib_cm.c. */
struct ipoib_conn_admission {
	struct ipoib_srq *srq;		/* NULL until admission begins */
	unsigned int epoch;		/* ipoib_cm.epoch when admission began */
	bool from_outside;		/* the REQ arrived in another partition than ours */
};

/* UC has no ACKs, so keepalives show that the peer still has the connection. */
struct ipoib_conn_uc {
	u64 rx_answered;		/* received.packets when we last sent a keepalive */
	u64 tx_answered;		/* last_tx when we last heard from the peer */
	unsigned int messages_seen;	/* messages_heard when we last heard from the peer */
	unsigned long answer_due;	/* 0 if we are not waiting for an answer */
};

/*
 * The first packets that a connection receives, which wait until the other CQs have been swept.
 * Written by cm/route.c, under packets.lock.
 */
struct ipoib_conn_first {
	struct sk_buff_head packets;
	unsigned int bytes;
	bool delivered;
	struct work_struct work;
};

/* Senders find a connection under RCU. Only the peer's work item writes it, except as noted. */
struct ipoib_conn {
	struct ipoib_sq sq;			/* ib/send/sq.c; unused until there is a QP */
	unsigned long last_tx;			/* written by senders */
	atomic_t flows;				/* netdev/tx.c: that have taken a turn */

	/* Written by NAPI, which may run on another CPU than the senders. */
	unsigned long last_rx ____cacheline_aligned_in_smp;
	unsigned int messages_heard;
	struct ipoib_tally received;
	struct ipoib_conn_first first;
	struct ipoib_train train;		/* cm/train.c */

	enum ipoib_transport transport ____cacheline_aligned_in_smp;
	struct ipoib_handshake hs;		/* cm/handshake.c */
	struct ipoib_peer *peer;
	const struct ipoib_conn_ops *ops;
	struct list_head node;			/* ipoib_cm.c: in peer->conns.list */
	enum ipoib_conn_state state;
	unsigned long deadline;			/* when the current state times out */
	bool active;				/* we sent the REQ */
	bool routed;				/* cm/route.c: senders may use the connection */
	bool path_failed;			/* cm/spread.c: a send on its path has timed out */
	struct ipoib_path *path;		/* of our REQ; if passive, the main path */
	u32 lid;				/* the LID that the connection sends to */
	u16 qos;				/* the opener's QoS class, as on the wire */
	u8 sl;
	bool lingering;				/* the DREP has come, but the peer may still send */
	u8 queue;				/* the opener's queue, as on the wire */
	struct ipoib_conn_uc uc;

	struct ipoib_conn_events events;	/* cm/events.c */
	struct ipoib_conn_admission admission;
	struct ipoib_qp qp;			/* cm/qp.c */
	struct ipoib_conn_limit limit;		/* cm/limit.c */
	struct rcu_head rcu;
};

struct ipoib_conn *ipoib_conn_create(struct ipoib_peer *peer, const struct ipoib_conn_ops *ops,
				     enum ipoib_transport transport, unsigned int queue, gfp_t gfp);
void ipoib_conn_adopt(struct ipoib_conn *conn, struct ib_cm_id *cm_id,
		      const struct ipoib_offer *offer, u32 lid, u8 sl);
void ipoib_conn_aim(struct ipoib_conn *conn, u16 qos, struct ipoib_path *path);
void ipoib_conn_open(struct ipoib_conn *conn);
bool ipoib_conn_step(struct ipoib_conn *conn);
void ipoib_conn_close(struct ipoib_conn *conn);
void ipoib_conn_abort(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why);
void ipoib_conn_fail_locally(struct ipoib_conn *conn, int err);

/* Whether @conn is opening or established, as opposed to closing. */
static inline bool ipoib_conn_is_live(const struct ipoib_conn *conn)
{
	return READ_ONCE(conn->state) <= IPOIB_CONN_ESTABLISHED;
}

/*
 * Whether @conn ends at the port where the SA says that the peer is. A REQ alone does not prove
 * that, because any host can name a peer's GID and QPN in a REQ.
 */
static inline bool ipoib_conn_leads_to_peer(const struct ipoib_conn *conn)
{
	return ipoib_path_leads_to(conn->peer, conn->lid);
}

/* Whether we may send on @conn. A plain peer receives only on connections that it accepted. */
static inline bool ipoib_conn_may_send(const struct ipoib_conn *conn)
{
	return conn->active || (conn->hs.caps && ipoib_conn_leads_to_peer(conn));
}

static inline bool ipoib_conn_is_for(const struct ipoib_conn *conn, u16 qos, unsigned int queue)
{
	return conn->qos == qos &&
	       (conn->queue == queue || !(conn->hs.caps & IPOIB_CAP_MULTIQUEUE));
}

static inline u32 ipoib_conn_port(const struct ipoib_conn *conn)
{
	return ipoib_port_of(conn->peer->priv, conn->lid);
}

/*
 * Whether a plain peer opened @conn. We only receive on such a connection, and its sender cannot
 * wait for a receive buffer.
 */
static inline bool ipoib_conn_is_from_plain_peer(const struct ipoib_conn *conn)
{
	return !conn->active && !conn->hs.offer.caps;
}

static inline unsigned long ipoib_conn_last_used(const struct ipoib_conn *conn)
{
	unsigned long tx = READ_ONCE(conn->last_tx), rx = READ_ONCE(conn->last_rx);

	return time_after(tx, rx) ? tx : rx;
}

/* NAPI calls this for every message, keepalives included. */
static inline void ipoib_conn_heard(struct ipoib_conn *conn)
{
	WRITE_ONCE(conn->messages_heard, conn->messages_heard + 1);
	if (unlikely(!test_bit(IPOIB_EVENT_HEARD, &conn->events.set)))
		ipoib_conn_signal(conn, IPOIB_EVENT_HEARD);
}

/* NAPI calls this for every packet. */
static inline void ipoib_conn_received(struct ipoib_conn *conn, unsigned int len)
{
	ipoib_tally_add(&conn->received, 1, len);
	if (time_is_before_jiffies(conn->last_rx)) {
		WRITE_ONCE(conn->last_rx, jiffies);
		ipoib_stamp(&conn->peer->last_heard);
		ipoib_stamp(&conn->peer->last_used);
	}
}

#define ipoib_for_each_conn(conn, peer) \
	list_for_each_entry_lockless(conn, &(peer)->conns.list, node)

#endif
