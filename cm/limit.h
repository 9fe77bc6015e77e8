/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LIMIT_H
#define IPOIB_LIMIT_H

#include "cm/conn.h"

int ipoib_limit_admit(struct ipoib_conn *conn);
bool ipoib_limit_claim_idle_qp(struct ipoib_conn *conn);
void ipoib_limit_release(struct ipoib_conn *conn);
int ipoib_limit_enter_half_open(struct ipoib_conn *conn);
void ipoib_limit_leave_half_open(struct ipoib_conn *conn);
void ipoib_limit_trim(struct ipoib_dev *priv);

#endif
