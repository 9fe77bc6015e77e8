/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_HANDSHAKE_H
#define IPOIB_HANDSHAKE_H

#include "cm/conn.h"

int ipoib_handshake_event(struct ib_cm_id *cm_id, const struct ib_cm_event *event);
void ipoib_handshake_agree(struct ipoib_conn *conn);
int ipoib_handshake_send_req(struct ipoib_conn *conn);
int ipoib_handshake_send_rep(struct ipoib_conn *conn);
int ipoib_handshake_send_rtu(struct ipoib_conn *conn);
void ipoib_handshake_reject(struct ipoib_dev *priv, struct ib_cm_id *cm_id,
			    enum ib_cm_rej_reason reason, bool crossed);

#endif
