/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the supported kernels. Each is found by compiling
 * (tools/compat/probe.sh), because version numbers say nothing of backports.
 */
#ifndef IPOIB_COMPAT_H
#define IPOIB_COMPAT_H

#include <net/rtnetlink.h>

#include "ipoib_probes.h"

#ifdef IPOIB_HAVE_NET_PAGE_POOL_HELPERS_H
#include <net/page_pool/helpers.h>
#else
#include <net/page_pool.h>
#endif

#ifdef IPOIB_HAVE_NET_GSO_H
#include <net/gso.h>
#endif

#ifdef IPOIB_HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* The type in which a path query's callback is told how many paths came. */
#ifdef IPOIB_HAVE_SIGNED_PATH_COUNT
#define ipoib_path_count_t int
#else
#define ipoib_path_count_t unsigned int
#endif

static inline unsigned int ipoib_compat_gro_max_size(const struct sk_buff *skb)
{
#ifdef IPOIB_HAVE_GRO_IPV4_MAX_SIZE
	if (skb->protocol == htons(ETH_P_IP))
		return READ_ONCE(skb->dev->gro_ipv4_max_size);
#endif
	return READ_ONCE(skb->dev->gro_max_size);
}

/* Older GRO cannot follow the IP IDs of an IPv4 GSO packet, and declares them fixed. */
#ifdef IPOIB_HAVE_GRO_IS_ATOMIC
#define IPOIB_GRO_KEEPS_OFF SKB_GSO_TCPV4
#else
#define IPOIB_GRO_KEEPS_OFF 0
#endif

/* Whether GRO has no packet that another could overtake. */
static inline bool ipoib_compat_gro_is_empty(const struct napi_struct *napi)
{
#ifdef IPOIB_HAVE_GRO_NODE
	return !napi->gro.bitmask && !napi->gro.rx_count;
#else
	return !napi->gro_bitmask && !napi->rx_count;
#endif
}

/* Pools once had to be told that their pages would be handed out in pieces. */
#ifdef PP_FLAG_PAGE_FRAG
#define IPOIB_POOL_FLAGS PP_FLAG_PAGE_FRAG
#else
#define IPOIB_POOL_FLAGS 0
#endif

#ifdef IPOIB_HAVE_HRTIMER_SETUP
#define ipoib_compat_hrtimer_setup hrtimer_setup
#else
static inline void ipoib_compat_hrtimer_setup(struct hrtimer *timer,
					      enum hrtimer_restart (*function)(struct hrtimer *),
					      clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

/* A kernel that knows a pool's netdev does not warn when the pool's last pages are late. */
#ifdef IPOIB_HAVE_POOL_NETDEV
#define ipoib_compat_pool_set_netdev(params, dev) ((params)->netdev = (dev))
#define ipoib_compat_pool_destroy_quietly page_pool_destroy
#else
static inline void ipoib_compat_pool_set_netdev(struct page_pool_params *params,
						struct net_device *dev)
{
}

static inline void ipoib_compat_pool_destroy_quietly(struct page_pool *pool)
{
	/* The pool lives for as long as it has a page out. */
	struct page *page = page_pool_dev_alloc_pages(pool);

	page_pool_destroy(pool);
	if (!page)
		return;
	pool->defer_warn = jiffies + MAX_JIFFY_OFFSET;
	page_pool_fragment_page(page, 1);
	/* A page with another reference is unmapped at once, while its adapter is still there. */
	get_page(page);
	page_pool_put_full_page(pool, page, false);
	put_page(page);
}
#endif

/* Hardware timestamps were once set up by an ioctl. */
static inline void ipoib_compat_copy_timestamp_ops(struct net_device_ops *to,
						   const struct net_device_ops *from)
{
	to->ndo_eth_ioctl = from->ndo_eth_ioctl;
#ifdef IPOIB_HAVE_HWTSTAMP_OPS
	to->ndo_hwtstamp_get = from->ndo_hwtstamp_get;
	to->ndo_hwtstamp_set = from->ndo_hwtstamp_set;
#endif
}

#ifdef IPOIB_HAVE_KERNEL_TS_INFO
#define ipoib_ts_info kernel_ethtool_ts_info
#else
#define ipoib_ts_info ethtool_ts_info
#endif

/*
 * A provider may ask the core to hold the netdev's instance lock around all operations, ours too,
 * and to do without RTNL for some. This withdraws that request, and returns true if there was one.
 * RTNL then stays, and we take the lock around the provider's operations.
 */
static inline bool ipoib_compat_take_over_lock(struct net_device *dev)
{
	bool wanted = false;

#ifdef IPOIB_HAVE_OPS_LOCK
	swap(dev->request_ops_lock, wanted);
#endif
	return wanted;
}

static inline void ipoib_compat_netdev_lock(struct net_device *dev)
{
#ifdef IPOIB_HAVE_OPS_LOCK
	netdev_lock(dev);
#endif
}

static inline void ipoib_compat_netdev_unlock(struct net_device *dev)
{
#ifdef IPOIB_HAVE_OPS_LOCK
	netdev_unlock(dev);
#endif
}

#ifndef __flatten
#define __flatten __attribute__((__flatten__))
#endif

/* Defines fn_compat(), which has the type of rtnl_link_ops.newlink and calls @fn. */
#ifdef IPOIB_HAVE_NEWLINK_PARAMS
#define IPOIB_DEFINE_NEWLINK(fn)								\
static int fn##_compat(struct net_device *dev, struct rtnl_newlink_params *params,		\
		       struct netlink_ext_ack *extack)						\
{												\
	return fn(rtnl_newlink_link_net(params), dev, params->tb, params->data, extack);	\
}
#else
#define IPOIB_DEFINE_NEWLINK(fn)								\
static int fn##_compat(struct net *net, struct net_device *dev, struct nlattr **tb,		\
		       struct nlattr **data, struct netlink_ext_ack *extack)			\
{												\
	return fn(net, dev, tb, data, extack);							\
}
#endif

#endif
