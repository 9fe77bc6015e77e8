/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_HEADER_H
#define IPOIB_HEADER_H

#include <linux/netdevice.h>

extern const struct header_ops ipoib_header_ops;

#endif
