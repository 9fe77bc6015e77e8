/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SPREAD_H
#define IPOIB_SPREAD_H

#include "cm/conn.h"

bool ipoib_spread_has_class(struct ipoib_peer *peer, u16 qos);
struct ipoib_path *ipoib_spread_choose(struct ipoib_peer *peer, u16 qos, unsigned int *queue);
bool ipoib_spread_is_misplaced(const struct ipoib_conn *conn);
unsigned int ipoib_spread_index(const struct ipoib_conn *conn);
void ipoib_spread_path_failed(struct ipoib_conn *conn);
void ipoib_spread_datagrams(struct ipoib_peer *peer);

#endif
