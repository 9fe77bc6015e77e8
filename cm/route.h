/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_ROUTE_H
#define IPOIB_ROUTE_H

#include "cm/conn.h"

void ipoib_route_change(struct ipoib_peer *peer);
bool ipoib_route_step(struct ipoib_peer *peer);

#endif
