/* SPDX-License-Identifier: GPL-2.0 */
/* The states of a connection, and the steps that are legal between them. */
#ifndef IPOIB_STATE_H
#define IPOIB_STATE_H

#include <linux/bits.h>
#include <linux/types.h>

enum ipoib_conn_state {
	IPOIB_CONN_NEW,		/* waiting for admission: room under the limits, and a QP */
	IPOIB_CONN_REQ_SENT,
	IPOIB_CONN_REP_SENT,
	IPOIB_CONN_ESTABLISHED,
	IPOIB_CONN_FINISHING,	/* takes no new packets, and completes the sends that it has */
	IPOIB_CONN_DREQ_SENT,	/* still receiving, until the peer has finished too */
	IPOIB_CONN_FLUSHING,	/* waiting for the QP, in the error state, to end its receives */
	IPOIB_CONN_DRAINING,	/* waiting for NAPI to reach the marker */
	IPOIB_CONN_CLOSED,
};

static inline bool ipoib_conn_step_is_legal(enum ipoib_conn_state from, enum ipoib_conn_state to)
{
	static const u16 next[] = {
		[IPOIB_CONN_NEW] = BIT(IPOIB_CONN_REQ_SENT) | BIT(IPOIB_CONN_REP_SENT) |
				   BIT(IPOIB_CONN_FLUSHING),
		[IPOIB_CONN_REQ_SENT] = BIT(IPOIB_CONN_ESTABLISHED) | BIT(IPOIB_CONN_FLUSHING),
		[IPOIB_CONN_REP_SENT] = BIT(IPOIB_CONN_ESTABLISHED) | BIT(IPOIB_CONN_FLUSHING),
		[IPOIB_CONN_ESTABLISHED] = BIT(IPOIB_CONN_FINISHING) | BIT(IPOIB_CONN_FLUSHING),
		[IPOIB_CONN_FINISHING] = BIT(IPOIB_CONN_DREQ_SENT) | BIT(IPOIB_CONN_FLUSHING),
		[IPOIB_CONN_DREQ_SENT] = BIT(IPOIB_CONN_FLUSHING),
		[IPOIB_CONN_FLUSHING] = BIT(IPOIB_CONN_DRAINING) | BIT(IPOIB_CONN_CLOSED),
		[IPOIB_CONN_DRAINING] = BIT(IPOIB_CONN_CLOSED),
		[IPOIB_CONN_CLOSED] = 0,
	};

	return next[from] & BIT(to);
}

static inline const char *ipoib_conn_state_name(enum ipoib_conn_state state)
{
	static const char * const names[] = {
		[IPOIB_CONN_NEW] = "new",
		[IPOIB_CONN_REQ_SENT] = "req-sent",
		[IPOIB_CONN_REP_SENT] = "rep-sent",
		[IPOIB_CONN_ESTABLISHED] = "established",
		[IPOIB_CONN_FINISHING] = "finishing",
		[IPOIB_CONN_DREQ_SENT] = "dreq-sent",
		[IPOIB_CONN_FLUSHING] = "flushing",
		[IPOIB_CONN_DRAINING] = "draining",
		[IPOIB_CONN_CLOSED] = "closed",
	};

	return names[state];
}

#endif
