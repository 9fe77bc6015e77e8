/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_QP_H
#define IPOIB_QP_H

#include "cm/conn.h"

extern const struct ipoib_sq_ops ipoib_qp_sq_ops;

int ipoib_qp_create(struct ipoib_conn *conn);
int ipoib_qp_connect(struct ipoib_conn *conn);
bool ipoib_qp_flush(struct ipoib_conn *conn);
void ipoib_qp_destroy(struct ipoib_conn *conn);
void ipoib_qp_send_keepalive(struct ipoib_conn *conn);

static inline enum ib_qp_type ipoib_qp_type(const struct ipoib_conn *conn)
{
	return conn->sq.transport == IPOIB_UC ? IB_QPT_UC : IB_QPT_RC;
}

#endif
