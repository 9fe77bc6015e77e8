/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SIZES_H
#define IPOIB_SIZES_H

#include <linux/types.h>

struct ipoib_dev;

/* Written under RTNL. */
struct ipoib_sizes {
	bool raised[4];		/* by the driver: the GSO and GRO limits, for IPv4 and IPv6 */
};

bool ipoib_sizes_are_outdated(struct ipoib_dev *priv);
void ipoib_sizes_update(struct ipoib_dev *priv);

#endif
