/* SPDX-License-Identifier: GPL-2.0 */
/* The part of compat/compat.h for drop reasons, and for what netdev netlink shows of queues. */
#ifndef IPOIB_COMPAT_QUEUES_H
#define IPOIB_COMPAT_QUEUES_H

#include <linux/netdevice.h>

#include "compat/pool.h"

/* A reason that is not in the probe's list must be added there. */
#ifdef IPOIB_HAVE_DROP_REASONS
#define IPOIB_SKB_REASON(name) SKB_DROP_REASON_##name
#define ipoib_compat_kfree_skb_reason kfree_skb_reason
#else
#define IPOIB_SKB_REASON(...) 0
static inline void ipoib_compat_kfree_skb_reason(struct sk_buff *skb, unsigned int reason)
{
	kfree_skb(skb);
}
#endif

#ifdef IPOIB_HAVE_QUEUE_STATS
#include <net/netdev_queues.h>

#define ipoib_stat_ops netdev_stat_ops
#define ipoib_rx_stats netdev_queue_stats_rx
#define ipoib_tx_stats netdev_queue_stats_tx
#else
struct ipoib_rx_stats {
	u64 bytes;
	u64 packets;
};

struct ipoib_tx_stats {
	u64 bytes;
	u64 packets;
};

struct ipoib_stat_ops {
	void (*get_queue_stats_rx)(struct net_device *dev, int queue, struct ipoib_rx_stats *rx);
	void (*get_queue_stats_tx)(struct net_device *dev, int queue, struct ipoib_tx_stats *tx);
	void (*get_base_stats)(struct net_device *dev, struct ipoib_rx_stats *rx,
			       struct ipoib_tx_stats *tx);
};
#endif

static inline bool ipoib_compat_has_stat_ops(const struct net_device *dev)
{
#ifdef IPOIB_HAVE_QUEUE_STATS
	return dev->stat_ops;
#else
	return false;
#endif
}

static inline void ipoib_compat_set_stat_ops(struct net_device *dev,
					     const struct ipoib_stat_ops *ops)
{
#ifdef IPOIB_HAVE_QUEUE_STATS
	dev->stat_ops = ops;
#endif
}

static inline void ipoib_compat_queue_set_napi(struct net_device *dev, unsigned int queue,
					       struct napi_struct *napi)
{
#ifdef IPOIB_HAVE_QUEUE_NAPI
	netif_queue_set_napi(dev, queue, NETDEV_QUEUE_TYPE_RX, napi);
	netif_queue_set_napi(dev, queue, NETDEV_QUEUE_TYPE_TX, napi);
#endif
}

#if defined(IPOIB_HAVE_POOL_NAPI) && defined(IPOIB_HAVE_NAPI_LIST_OWNER) && !defined(IPOIB_OWN_POOL)
#define IPOIB_POOL_SHOWS_NAPI
#endif

/*
 * A pool that is given a NAPI shows its ID. But it also recycles without a lock on the CPU that
 * runs that NAPI, and may be destroyed only while the NAPI is disabled. Ours are drawn on by
 * senders and work items too, and come and go while NAPI runs. So they are given an alias: it has
 * the same ID, and looks like a NAPI that is disabled for good. The core knows it in no other way.
 */
struct ipoib_napi_alias {
#ifdef IPOIB_POOL_SHOWS_NAPI
	struct napi_struct napi;
#endif
};

static inline void ipoib_compat_alias_napi(struct ipoib_napi_alias *alias,
					   const struct napi_struct *napi)
{
#ifdef IPOIB_POOL_SHOWS_NAPI
	alias->napi.dev = napi->dev;
	WRITE_ONCE(alias->napi.state, NAPIF_STATE_SCHED | NAPIF_STATE_NPSVC);
	WRITE_ONCE(alias->napi.list_owner, -1);
	WRITE_ONCE(alias->napi.napi_id, napi->napi_id);
#endif
}

#ifdef IPOIB_POOL_SHOWS_NAPI
#define ipoib_compat_pool_set_napi(params, alias) ((params)->napi = &(alias)->napi)
#else
#define ipoib_compat_pool_set_napi(params, alias) ((void)(params), (void)(alias))
#endif

#endif
