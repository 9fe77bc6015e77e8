/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The interface, made of one part from each file that keeps state.
 *
 * Lock order, outermost first:
 *
 *   RTNL				ipoib_dev, ipoib_port, ipoib_ud, listeners
 *   ipoib_srq.lock			the SRQ and the connections' CQs
 *   ipoib_channel.sweep_lock		one sweep of a CQ at a time
 *   the netdev's transmit and address locks
 *   ipoib_peers.lock, ipoib_mcast.lock	the tables
 *   ipoib_peer.lock			a peer's held packets and connection list
 *   ipoib_cm.lock			the connections that own a QP
 *   ipoib_channel.lock			a queue's send rings
 *   ipoib_paths.lock		whose turn it is to ask the SA
 *   ipoib_peer.work_lock		queueing a peer's work, from any context
 *
 * A peer's path and connections change only in that peer's work item, and a
 * multicast group only in the interface's multicast work item. Neither takes
 * RTNL, so whoever holds RTNL may wait for them.
 */
#ifndef IPOIB_H
#define IPOIB_H

#include <linux/netdevice.h>
#include <linux/ratelimit.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>

#include "ib/ah.h"
#include "cm/cm.h"
#include "netdev/pmtu.h"
#include "cm/req.h"
#include "neigh/mcast.h"
#include "ib/coalesce.h"
#include "common/params.h"
#include "neigh/peer.h"
#include "netdev/port.h"
#include "ib/channel.h"
#include "cm/srq.h"
#include "common/stats.h"
#include "ib/ib.h"
#include "packet/wire.h"

#define IPOIB_VERSION "1.0.0"

/* What the administrator chose. Written under RTNL, read anywhere with READ_ONCE(). */
struct ipoib_config {
	bool connected;
	bool use_uc;
	bool umcast;
	unsigned int mtu;	/* 0: as large as the mode allows */
	unsigned int channels;
	unsigned int tx_ring;
	unsigned int rx_ring;
	struct ipoib_moderation moderation;
	__be64 guid;		/* 0: the port's own */
};

struct ipoib_dev {
	struct net_device *dev;
	struct ib_device *ca;
	struct ib_pd *pd;
	struct ipoib_config config;
	struct ipoib_port port;
	struct ipoib_peers peers;
	struct ipoib_ud ud;
	struct ipoib_ahs ahs;
	struct ipoib_mcast mcast;
	struct ipoib_pmtu pmtu;
	struct ipoib_cm cm;
	struct ipoib_listener listener;
	struct ipoib_srq srq;
	struct ipoib_channel channels[IPOIB_MAX_QUEUES + 1];

	atomic_t held_bytes;
	atomic_long_t counters[IPOIB_COUNTERS];
	struct ratelimit_state log_limit;

	struct list_head node;		/* in ipoib_interfaces */
	struct ipoib_dev *parent;
	bool made_by_sysfs;
	bool deleting;			/* delete_child has named it */
};

/* The connection workqueue: all that sending may depend on. Never takes RTNL. */
extern struct workqueue_struct *ipoib_conn_wq;
/* For work that needs RTNL. */
extern struct workqueue_struct *ipoib_rtnl_wq;
extern struct ib_sa_client ipoib_sa_client;

#define ipoib_warn(priv, fmt, ...)						\
do {										\
	struct ipoib_dev *__priv = (priv);					\
										\
	if (__ratelimit(&__priv->log_limit))					\
		netdev_warn(__priv->dev, fmt, ##__VA_ARGS__);			\
} while (0)

#define ipoib_debug(priv, level, fmt, ...)					\
do {										\
	if (READ_ONCE(ipoib_params.level) > 0 && net_ratelimit())		\
		netdev_printk(KERN_DEBUG, (priv)->dev, fmt, ##__VA_ARGS__);	\
} while (0)

/* Skips the store when it would change nothing, so that CPUs can share the line. */
static inline void ipoib_stamp(unsigned long *stamp)
{
	unsigned long now = jiffies;

	if (READ_ONCE(*stamp) != now)
		WRITE_ONCE(*stamp, now);
}

#endif
