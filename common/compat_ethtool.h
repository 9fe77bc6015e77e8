/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ethtool's operations on rings and coalescing have gained two arguments. Part of compat.h.
 *
 * IPOIB_*_ARGS() are the arguments of a call through ethtool_ops. IPOIB_DEFINE_*_OP() defines
 * fn_compat(), which fits into ethtool_ops and calls @fn with all four.
 */
#ifndef IPOIB_COMPAT_ETHTOOL_H
#define IPOIB_COMPAT_ETHTOOL_H

#include <linux/ethtool.h>

#include "ipoib_probes.h"

#ifdef IPOIB_HAVE_KERNEL_TS_INFO
#define ipoib_ts_info kernel_ethtool_ts_info
#else
#define ipoib_ts_info ethtool_ts_info
#endif

struct ipoib_no_more {};

#define IPOIB_DEFINE_LONG_OP(result, fn, kind)						\
static result fn##_compat(struct net_device *dev, struct ethtool_##kind *values,	\
			  struct kernel_ethtool_##kind *more,				\
			  struct netlink_ext_ack *extack)				\
{											\
	return fn(dev, values, more, extack);						\
}

#define IPOIB_DEFINE_SHORT_OP(result, fn, kind)						\
static result fn##_compat(struct net_device *dev, struct ethtool_##kind *values)	\
{											\
	return fn(dev, values, NULL, NULL);						\
}

#ifdef IPOIB_HAVE_RING_EXTACK
#define IPOIB_RING_ARGS(...) __VA_ARGS__
#define IPOIB_DEFINE_RING_OP(result, fn) IPOIB_DEFINE_LONG_OP(result, fn, ringparam)
#else
#define kernel_ethtool_ringparam ipoib_no_more
#define IPOIB_RING_ARGS(dev, values, more, extack) dev, ((void)(more), values)
#define IPOIB_DEFINE_RING_OP(result, fn) IPOIB_DEFINE_SHORT_OP(result, fn, ringparam)
#endif

#ifdef IPOIB_HAVE_COALESCE_EXTACK
#define IPOIB_COALESCE_ARGS(...) __VA_ARGS__
#define IPOIB_DEFINE_COALESCE_OP(fn) IPOIB_DEFINE_LONG_OP(int, fn, coalesce)
#else
#define kernel_ethtool_coalesce ipoib_no_more
#define IPOIB_COALESCE_ARGS(dev, values, more, extack) dev, ((void)(more), values)
#define IPOIB_DEFINE_COALESCE_OP(fn) IPOIB_DEFINE_SHORT_OP(int, fn, coalesce)
#endif

#endif
