/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SETTINGS_H
#define IPOIB_SETTINGS_H

#include "ipoib.h"

extern const struct ethtool_ops ipoib_ethtool_ops;

void ipoib_netdev_setup(struct net_device *dev);
bool ipoib_netdev_is_ours(const struct net_device *dev);
int ipoib_check_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack);
int ipoib_set_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack);
void ipoib_set_transport(struct ipoib_dev *priv, bool use_uc);
void ipoib_set_umcast(struct ipoib_dev *priv, bool umcast);
void ipoib_update_mtu(struct ipoib_dev *priv);
void ipoib_tx_timed_out(struct ipoib_dev *priv);

#endif
