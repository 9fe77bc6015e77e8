// SPDX-License-Identifier: GPL-2.0
/* How handlers and NAPI report to a connection: they set an event and kick the peer. */
#include "cm/conn.h"

noinline void ipoib_conn_signal(struct ipoib_conn *conn, enum ipoib_conn_event event)
{
	/*
	 * Once the bit is set, the peer's work item may free the connection and the peer. RCU keeps
	 * both alive until the kick is done.
	 */
	rcu_read_lock();
	if (!test_and_set_bit(event, &conn->events.set))
		ipoib_peer_kick(conn->peer);
	rcu_read_unlock();
}

/**
 * ipoib_conn_qp_failed() - report that a connection's QP is in the error state
 * @conn: the connection
 * @why: a static string for the log; if several causes are reported, the first is kept
 *
 * Context: Any context, for as long as the QP exists.
 */
void ipoib_conn_qp_failed(struct ipoib_conn *conn, const char *why)
{
	cmpxchg(&conn->events.qp_failure, NULL, why);
	ipoib_conn_signal(conn, IPOIB_EVENT_QP_FAILED);
}

/* Once this returns true, the caller also sees what was written before the signal. */
bool ipoib_conn_has(const struct ipoib_conn *conn, enum ipoib_conn_event event)
{
	return test_bit_acquire(event, &conn->events.set);
}
