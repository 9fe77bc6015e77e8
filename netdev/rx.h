/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RX_H
#define IPOIB_RX_H

#include "ib/channel.h"

unsigned int ipoib_rx_complete(struct ipoib_channel *ch, const struct ib_wc *wc, bool alone);

#endif
