/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_ROUTE_H
#define IPOIB_ROUTE_H

#include "cm/conn.h"

void ipoib_route_change(struct ipoib_peer *peer);
bool ipoib_route_step(struct ipoib_peer *peer);

void ipoib_route_init_conn(struct ipoib_conn *conn);
void ipoib_route_release_conn(struct ipoib_conn *conn);
void ipoib_route_defer(struct ipoib_conn *conn, struct sk_buff *skb);

#endif
