/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_COUNTERS_H
#define IPOIB_COUNTERS_H

#include "ipoib.h"

void ipoib_counters_get64(struct net_device *dev, struct rtnl_link_stats64 *stats);
void ipoib_counters_install(struct ipoib_dev *priv);
int ipoib_counters_list(struct ipoib_dev *priv, u8 *names, u64 *values);

#endif
