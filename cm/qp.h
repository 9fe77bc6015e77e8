/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_QP_H
#define IPOIB_QP_H

#include <rdma/ib_verbs.h>

struct ipoib_conn;
struct ipoib_dev;

struct ipoib_qp {
	struct ib_qp *ib;
	u32 num;			/* outlives the QP, for dumps and the log */
	struct ipoib_rq *own_rq;	/* only if there is no SRQ */
	u8 ack_timeout;
	bool uc_refused;		/* our adapter made no UC QP, and not for lack of memory */
	bool connected;			/* has left RESET, so it may have completions */
	bool ready;			/* has reached RTS */
	bool in_error;			/* we have moved it to the error state */
};

unsigned int ipoib_qp_depth(const struct ipoib_dev *priv);
u8 ipoib_qp_least_ack_timeout(const struct ipoib_conn *conn);
int ipoib_qp_create(struct ipoib_conn *conn);
int ipoib_qp_connect(struct ipoib_conn *conn);
int ipoib_qp_start(struct ipoib_conn *conn);
bool ipoib_qp_flush(struct ipoib_conn *conn);
void ipoib_qp_destroy(struct ipoib_conn *conn);
void ipoib_qp_send_keepalive(struct ipoib_conn *conn);
void ipoib_qp_confirm_sends(struct ipoib_conn *conn);

#endif
