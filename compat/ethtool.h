/* SPDX-License-Identifier: GPL-2.0 */
/*
 * On newer kernels, ethtool's operations on rings and coalescing take four arguments instead of
 * two. Part of compat.h.
 *
 * ipoib_call_*_op() takes all four arguments, and calls a member of ethtool_ops with as many as the
 * kernel has. To put a function of four arguments into ethtool_ops, define its wrapper with
 * IPOIB_DEFINE_*(), and name the function through ipoib_*_op().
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

#define ipoib_call_long_op(op, ...) ((op)(__VA_ARGS__))
#define ipoib_call_short_op(op, dev, values, more, extack) \
	((void)(more), (void)(extack), (op)(dev, values))

#ifdef IPOIB_HAVE_RING_EXTACK
#define ipoib_call_ring_op ipoib_call_long_op
#define ipoib_ring_op(fn) fn
#define IPOIB_DEFINE_RING_OPS(...)
#else
#define kernel_ethtool_ringparam ipoib_no_more
#define ipoib_call_ring_op ipoib_call_short_op
#define ipoib_ring_op(fn) fn##_compat
#define IPOIB_DEFINE_RING_OPS(get, set)							\
static void get##_compat(struct net_device *dev, struct ethtool_ringparam *rings)	\
{											\
	get(dev, rings, NULL, NULL);							\
}											\
static int set##_compat(struct net_device *dev, struct ethtool_ringparam *rings)	\
{											\
	return set(dev, rings, NULL, NULL);						\
}
#endif

#ifdef IPOIB_HAVE_COALESCE_EXTACK
#define ipoib_call_coalesce_op ipoib_call_long_op
#define ipoib_coalesce_op(fn) fn
#define IPOIB_DEFINE_COALESCE_OP(...)
#else
#define kernel_ethtool_coalesce ipoib_no_more
#define ipoib_call_coalesce_op ipoib_call_short_op
#define ipoib_coalesce_op(fn) fn##_compat
#define IPOIB_DEFINE_COALESCE_OP(fn)							\
static int fn##_compat(struct net_device *dev, struct ethtool_coalesce *coalesce)	\
{											\
	return fn(dev, coalesce, NULL, NULL);						\
}
#endif

#endif
