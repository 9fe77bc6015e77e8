/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_DRY_H
#define IPOIB_DRY_H

#include "cm/conn.h"

unsigned long ipoib_dry_conn_ended(struct ipoib_conn *conn);
bool ipoib_dry_is_redialling(struct ipoib_peer *peer);

#endif
