/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_ETHTOOL_H
#define IPOIB_ETHTOOL_H

struct ipoib_dev;

void ipoib_ethtool_install(struct ipoib_dev *priv);

#endif
