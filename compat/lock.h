/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of compat/compat.h for the netdev's instance lock. A provider can ask the core to hold
 * that lock around all of the netdev's operations, including ours. netdev_lock_ops() takes the lock
 * only on such a netdev.
 */
#ifndef IPOIB_COMPAT_LOCK_H
#define IPOIB_COMPAT_LOCK_H

#include <linux/ethtool.h>
#include <linux/netdevice.h>

#include "ipoib_probes.h"

#ifdef IPOIB_HAVE_OPS_LOCK
#include <net/netdev_lock.h>

static inline bool ipoib_compat_trylock_ops(struct net_device *dev)
{
	return !netdev_need_ops_lock(dev) || netdev_trylock(dev);
}

static inline void ipoib_compat_assert_ops_locked(const struct net_device *dev)
{
	lockdep_assert(!netdev_need_ops_lock(dev) || lockdep_is_held(&dev->lock));
}

/*
 * Calls the NAPI function @fn for a caller that holds netdev_lock_ops(). The plain form of @fn
 * takes the instance lock itself, so the _locked form is used where the lock is already held.
 */
#define ipoib_compat_napi(dev, fn, ...) \
	(netdev_need_ops_lock(dev) ? fn##_locked(__VA_ARGS__) : fn(__VA_ARGS__))
#else
#define netdev_lock_ops(dev) ((void)(dev))
#define netdev_unlock_ops(dev) ((void)(dev))
#define netif_set_mtu dev_set_mtu
#define ipoib_compat_trylock_ops(dev) ((void)(dev), true)
#define ipoib_compat_assert_ops_locked(dev) ((void)(dev))
#define ipoib_compat_napi(dev, fn, ...) ((void)(dev), fn(__VA_ARGS__))
#endif

/*
 * On a netdev with the instance lock, later kernels take RTNL only for the ethtool operations that
 * ask for RTNL.
 */
#ifdef ETHTOOL_OP_NEEDS_RTNL_GLINK
#define ipoib_compat_ethtool_needs_rtnl(ops) \
	((ops)->op_needs_rtnl |= ETHTOOL_OP_NEEDS_RTNL_GLINK | ETHTOOL_OP_NEEDS_RTNL_SRINGPARAM | \
				 ETHTOOL_OP_NEEDS_RTNL_SCHANNELS | ETHTOOL_OP_NEEDS_RTNL_SCOALESCE)
#else
#define ipoib_compat_ethtool_needs_rtnl(ops) ((void)(ops))
#endif

/*
 * On such a netdev, later kernels also want ndo_set_rx_mode_async in place of ndo_set_rx_mode. On
 * those kernels this defines fn_compat(), which has the new type and calls @fn.
 */
#ifdef IPOIB_HAVE_RX_MODE_ASYNC
#define IPOIB_DEFINE_RX_MODE(fn)								\
static int fn##_compat(struct net_device *dev, struct netdev_hw_addr_list *unicast,		\
		       struct netdev_hw_addr_list *multicast)					\
{												\
	fn(dev);										\
	return 0;										\
}

#define IPOIB_RX_MODE_OP(fn) .ndo_set_rx_mode_async = fn##_compat
#else
#define IPOIB_DEFINE_RX_MODE(...)
#define IPOIB_RX_MODE_OP(fn) .ndo_set_rx_mode = fn
#endif

#endif
