/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_EVENTS_H
#define IPOIB_EVENTS_H

#include <linux/types.h>

struct ipoib_conn;

/* Events are set from any context and never cleared. The peer's work item acts on them. */
enum ipoib_conn_event {
	IPOIB_EVENT_REP,
	IPOIB_EVENT_RTU,
	IPOIB_EVENT_REJ,
	IPOIB_EVENT_NO_ANSWER,		/* the CM has given up repeating our REQ or REP */
	IPOIB_EVENT_DREQ,
	IPOIB_EVENT_DREP,
	IPOIB_EVENT_TIMEWAIT_OVER,
	IPOIB_EVENT_HEARD,		/* data has arrived, which is as good as an RTU */
	IPOIB_EVENT_QP_FAILED,
	IPOIB_EVENT_LAST_WQE,		/* the QP will take no more buffers from the SRQ */
	IPOIB_EVENT_MARKER,		/* NAPI has reached the drain marker */
	IPOIB_EVENT_EVICT,		/* another connection needs the room */
};

struct ipoib_conn_events {
	unsigned long set;		/* a bit for each event */
	const char *qp_failure;		/* the first cause of IPOIB_EVENT_QP_FAILED */
};

void ipoib_conn_signal(struct ipoib_conn *conn, enum ipoib_conn_event event);
void ipoib_conn_qp_failed(struct ipoib_conn *conn, const char *why);
bool ipoib_conn_has(const struct ipoib_conn *conn, enum ipoib_conn_event event);

#endif
