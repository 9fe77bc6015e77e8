/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_CONN_H
#define IPOIB_CONN_H

#include <rdma/ib_cm.h>

#include "ipoib.h"

/* Set from any context and never cleared. The peer's work item acts on them. */
enum ipoib_conn_event {
	IPOIB_EVENT_REP,
	IPOIB_EVENT_RTU,
	IPOIB_EVENT_REJ,
	IPOIB_EVENT_NO_ANSWER,
	IPOIB_EVENT_DREQ,
	IPOIB_EVENT_DREP,
	IPOIB_EVENT_TIMEWAIT_OVER,
	IPOIB_EVENT_HEARD,	/* data has arrived, which is as good as an RTU */
	IPOIB_EVENT_QP_FAILED,
	IPOIB_EVENT_LAST_WQE,
	IPOIB_EVENT_MARKER,
	IPOIB_EVENT_EVICT,
};

/* Changed only by the peer's work item, unless noted. Senders find it under RCU. */
struct ipoib_conn {
	struct ipoib_sq sq;
	u32 caps;
	unsigned int mtu;
	unsigned long last_tx;		/* by senders */
	unsigned long last_rx;		/* by NAPI, as are the next two */
	unsigned int frames_heard;
	struct ipoib_tally received;

	struct ipoib_peer *peer;
	struct list_head node;
	enum ipoib_conn_state state;
	unsigned long deadline;		/* of this state */
	unsigned long events;
	unsigned long grace_period;
	bool active;
	u8 queue;			/* the index it was opened for, on the wire */
	unsigned int epoch;

	struct ib_cm_id *cm_id;
	u32 psn;
	/* Written by the handlers before they set their event. */
	struct ipoib_offer offer;
	bool offer_is_bad;
	bool crossed;
	enum ib_cm_rej_reason rej_reason;
	const char *qp_failure;

	struct ib_qp *qp;
	u32 qpn;
	struct ipoib_rq *own_rq;
	bool uc_refused;		/* by our adapter, and not for a shortage */
	bool qp_connected;		/* reached RTR, so it may have completions */
	bool qp_ready;			/* reached RTS */
	bool qp_in_error;

	bool uses_srq;
	bool half_open;
	struct list_head slot;		/* under ipoib_cm.lock */
	unsigned long evict_at;		/* when it may next ask for room */

	/* UC has no ACKs, so keepalives show that the peer still has the connection. */
	u64 rx_answered;
	u64 tx_answered;
	unsigned int frames_seen;
	unsigned long answer_due;

	struct rcu_head rcu;
};

struct ipoib_conn *ipoib_conn_create(struct ipoib_peer *peer, enum ipoib_transport transport,
				     unsigned int queue, gfp_t gfp);
int ipoib_cm_add_conn(struct ipoib_conn *conn);
void ipoib_conn_adopt(struct ipoib_conn *conn, struct ib_cm_id *cm_id);
void ipoib_conn_signal(struct ipoib_conn *conn, enum ipoib_conn_event event);
void ipoib_conn_qp_failed(struct ipoib_conn *conn, const char *why);

void ipoib_conn_open(struct ipoib_conn *conn);
bool ipoib_conn_step(struct ipoib_conn *conn);
void ipoib_conn_close(struct ipoib_conn *conn);
void ipoib_conn_abort(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why);
void ipoib_conn_fail_locally(struct ipoib_conn *conn, int err);
void ipoib_conn_free(struct ipoib_conn *conn);

static inline bool ipoib_conn_has(const struct ipoib_conn *conn, enum ipoib_conn_event event)
{
	return test_bit_acquire(event, &conn->events);
}

/* Not yet on its way out. */
static inline bool ipoib_conn_is_live(const struct ipoib_conn *conn)
{
	return READ_ONCE(conn->state) <= IPOIB_CONN_ESTABLISHED;
}

/* A plain peer receives only on connections that it accepted. */
static inline bool ipoib_conn_may_send(const struct ipoib_conn *conn)
{
	return conn->active || conn->caps & IPOIB_CAP_TWO_WAY;
}

static inline unsigned long ipoib_conn_last_used(const struct ipoib_conn *conn)
{
	unsigned long tx = READ_ONCE(conn->last_tx), rx = READ_ONCE(conn->last_rx);

	return time_after(tx, rx) ? tx : rx;
}

/* NAPI calls this for every message. */
static inline void ipoib_conn_heard(struct ipoib_conn *conn)
{
	WRITE_ONCE(conn->frames_heard, conn->frames_heard + 1);
	if (unlikely(!test_bit(IPOIB_EVENT_HEARD, &conn->events)))
		ipoib_conn_signal(conn, IPOIB_EVENT_HEARD);
}

/* And this for every packet. */
static inline void ipoib_conn_received(struct ipoib_conn *conn, unsigned int len)
{
	ipoib_tally_add(&conn->received, 1, len);
	if (time_is_before_jiffies(conn->last_rx)) {
		WRITE_ONCE(conn->last_rx, jiffies);
		ipoib_stamp(&conn->peer->last_heard);
		ipoib_stamp(&conn->peer->last_used);
	}
}

#define ipoib_for_each_conn(conn, peer) list_for_each_entry_lockless(conn, &(peer)->conns, node)

#endif
