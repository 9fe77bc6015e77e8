/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RETRY_H
#define IPOIB_RETRY_H

#include "cm/conn.h"

void ipoib_retry_reset(struct ipoib_peer *peer);
bool ipoib_retry_is_refused(const struct ipoib_peer *peer);
unsigned long ipoib_retry_next(const struct ipoib_peer *peer);
void ipoib_retry_attempt(struct ipoib_peer *peer);
void ipoib_retry_listen(struct ipoib_peer *peer);
void ipoib_retry_soon(struct ipoib_peer *peer);
void ipoib_retry_accepted(struct ipoib_dev *priv);
void ipoib_retry_conn_leaving(struct ipoib_conn *conn);
void ipoib_retry_conn_ended(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
			    bool was_established);

#endif
