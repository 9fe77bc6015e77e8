/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TX_CSUM_H
#define IPOIB_TX_CSUM_H

#include "ib/channel.h"

int ipoib_tx_checksum(struct ipoib_channel *ch, struct sk_buff **skb);

#endif
