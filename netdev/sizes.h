/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SIZES_H
#define IPOIB_SIZES_H

#include <linux/types.h>

struct ipoib_dev;

/* Written under RTNL. */
struct ipoib_sizes {
	/* Which limits the driver has raised: GSO and GRO for IPv4, then GSO and GRO for IPv6. */
	bool raised[4];
};

bool ipoib_sizes_are_outdated(struct ipoib_dev *priv);
void ipoib_sizes_update(struct ipoib_dev *priv);

#endif
