/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_REPORT_H
#define IPOIB_REPORT_H

#include "cm/conn.h"

int ipoib_report_put_conn(struct sk_buff *skb, const struct ipoib_conn *conn);
void ipoib_report_conn(const struct ipoib_conn *conn, enum ipoib_conn_state old);

#endif
