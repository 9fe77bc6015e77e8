/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_HANDSHAKE_H
#define IPOIB_HANDSHAKE_H

#include <rdma/ib_cm.h>

#include "packet/wire.h"

struct ipoib_conn;
struct ipoib_dev;

struct ipoib_handshake {
	/* What was agreed. Until the REP comes, an active connection's caps are those we offer. */
	u32 caps;
	unsigned int mtu;

	struct ib_cm_id *cm_id;
	u32 psn;

	/* What the peer said. The CM handler writes these fields before it signals the event. */
	struct ipoib_offer offer;
	bool offer_is_bad;
	u8 ack_delay;		/* the ACK delay of the peer's adapter, from the REP */
	bool crossed;		/* the REJ says that the peer's own REQ is to be used instead */
	enum ib_cm_rej_reason rej_reason;
};

void ipoib_handshake_adopt(struct ipoib_conn *conn, struct ib_cm_id *cm_id,
			   const struct ipoib_offer *offer);
void ipoib_handshake_agree(struct ipoib_conn *conn);
int ipoib_handshake_send_req(struct ipoib_conn *conn);
int ipoib_handshake_send_rep(struct ipoib_conn *conn);
int ipoib_handshake_send_rtu(struct ipoib_conn *conn);
void ipoib_handshake_reject(struct ipoib_dev *priv, struct ib_cm_id *cm_id,
			    enum ib_cm_rej_reason reason, bool crossed);
void ipoib_handshake_end(struct ipoib_conn *conn);

#endif
