/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TX_QUICK_H
#define IPOIB_TX_QUICK_H

#include "neigh/table.h"

bool ipoib_tx_make_quickly(struct ipoib_dev *priv, struct ipoib_peer_memo *memo,
			   struct sk_buff *skb);

#endif
