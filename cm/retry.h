/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RETRY_H
#define IPOIB_RETRY_H

#include "cm/conn.h"

/* After this many failures in a row, senders stop waiting for a connection to the peer. */
#define IPOIB_REFUSAL_FAILURES 3

void ipoib_retry_reset(struct ipoib_peer *peer);
void ipoib_retry_soon(struct ipoib_peer *peer);
void ipoib_retry_accepted(struct ipoib_dev *priv);
void ipoib_retry_conn_ended(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
			    bool was_established);

#endif
