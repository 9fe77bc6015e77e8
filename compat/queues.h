/* SPDX-License-Identifier: GPL-2.0 */
/* The part of compat/compat.h for drop reasons, and for what netdev netlink shows of queues. */
#ifndef IPOIB_COMPAT_QUEUES_H
#define IPOIB_COMPAT_QUEUES_H

#include <linux/netdevice.h>

#include "compat/pool.h"

/* Each reason that the driver uses must be listed in the DROP_REASONS probe in probes.sh. */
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
 * A page_pool that is given a NAPI shows that NAPI's ID on netdev netlink. But such a pool also
 * recycles without a lock on the CPU that runs the NAPI, and may be destroyed only while the NAPI
 * is disabled. Senders and work items take from our pools too, and the pools come and go while NAPI
 * runs. So our pools are given an alias, which has the real NAPI's ID and looks like a NAPI that is
 * disabled for good. The alias is never registered: the core sees it only through the pools.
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
