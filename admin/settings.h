/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SETTINGS_H
#define IPOIB_SETTINGS_H

#include "ipoib.h"

void ipoib_settings_init(struct ipoib_dev *priv);
int ipoib_check_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack);
int ipoib_set_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack);
int ipoib_set_transport(struct ipoib_dev *priv, enum ipoib_transport transport);
void ipoib_set_umcast(struct ipoib_dev *priv, bool umcast);
int ipoib_set_features(struct net_device *dev, netdev_features_t features);

#endif
