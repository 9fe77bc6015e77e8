/* SPDX-License-Identifier: GPL-2.0 */
/*
 * IP over InfiniBand: the state of an interface, who may write it, and the lock order.
 *
 * Documentation/architecture.md describes the layers, and follows a packet through them.
 * Documentation/glossary.md defines the words that the code and its comments use.
 *
 * Ownership
 * ---------
 * Any file may read any struct. A field is written by its owner: the file whose header defines the
 * struct, unless a comment at the struct or the field names another writer. Where several files
 * keep state in one object, each usually has a sub-struct of its own, such as peer->path or
 * conn->qp. Whoever allocates an object sets its initial values. Two things have no such owner: an
 * skb's control block, which whoever holds the skb writes, and the times that ipoib_stamp() sets.
 *
 * Locks
 * -----
 * Outermost first:
 *
 *   RTNL				interfaces, settings, the port, the back end, listeners
 *   netdev_lock_ops()			the same for one interface, against ethtool without RTNL
 *   ipoib_srqs.lock			the SRQs, and the connections' CQs and pools
 *   ipoib_srqs.verbs_lock		making and destroying an ib_srq, on a whole port
 *   ipoib_coalesce.lock		interrupt moderation
 *   ipoib_sweep.lock			one sweep of a CQ at a time
 *   ipoib_conn_first.packets.lock	a new connection's first packets, as they enter the stack
 *   ipoib_train.parts.lock		the parts that wait for the rest of their train
 *   the netdev's transmit and address locks
 *   ipoib_peers.lock, ipoib_mcast.lock	the tables, and a group's held packets
 *   ipoib_peer.lock			a peer's held packets, connections and paths
 *   ipoib_limits.lock			the connections that count against the limit
 *   ipoib_channel_send.lock		the send rings of a channel, with their fair queues
 *   ipoib_rq.lock, ipoib_pools.lock	a receive ring's size; a channel's pages
 *   ipoib_paths.lock			whose turn it is to ask the SA
 *   ipoib_peer.work_lock		queueing a peer's work, from any context
 *   ipoib_pmtu.unanswered.lock		packets that wait for their ICMP error
 *
 * Only a peer's work item installs its paths and changes the state of its
 * connections; the listener only adds new ones. Only the interface's multicast
 * work item joins and leaves groups, until the table is closed. Neither work item
 * takes RTNL, so whoever holds RTNL may wait for both.
 *
 * Between ndo_init and ndo_uninit, whoever runs the port or the back end under RTNL also holds
 * netdev_lock_ops(). A parent's instance lock is taken before those of its children.
 */
#ifndef IPOIB_H
#define IPOIB_H

#include <linux/netdevice.h>
#include <linux/ratelimit.h>
#include <rdma/ib_verbs.h>

#include "admin/classes.h"
#include "admin/debugfs.h"
#include "cm/cm.h"
#include "cm/limit.h"
#include "cm/srq.h"
#include "common/params.h"
#include "common/stats.h"
#include "common/work.h"
#include "ib/ah.h"
#include "ib/channel.h"
#include "ib/ib.h"
#include "ib/provider/feed.h"
#include "ib/provider/provider.h"
#include "ib/send/fq.h"
#include "ib/ud/ud_qp.h"
#include "neigh/mcast.h"
#include "neigh/table.h"
#include "netdev/identity.h"
#include "netdev/merge.h"
#include "netdev/pmtu.h"
#include "netdev/port.h"
#include "netdev/sizes.h"
#include "netdev/tx.h"

#define IPOIB_TICK	HZ

/* What the administrator chose. admin/ writes it under RTNL; others read it with READ_ONCE(). */
struct ipoib_config {
	bool connected;
	enum ipoib_transport transport;	/* of connections; IPOIB_UD if there are to be none */
	bool umcast;
	unsigned int channels;	/* for connections; also the number of netdev queues */
	unsigned int first_vector;	/* the completion vector of the first; never changes */
	unsigned int tx_ring;
	unsigned int rx_ring;
	struct ipoib_classes classes;
};

/* An interface. It ends its netdev's private area. Each part is listed with its owner. */
struct ipoib_dev {
	struct net_device *dev;			/* admin/iface.c */
	struct ib_pd *pd;			/* ipoib_main.c */
	struct ib_device *ca;			/* admin/iface.c */
	u32 port_num;				/* admin/iface.c */
	struct ipoib_config config;		/* admin/ */
	struct ipoib_identity identity;		/* netdev/identity.c */
	struct ipoib_port port;			/* netdev/port.c */
	struct ipoib_sizes sizes;			/* netdev/sizes.c */
	struct ipoib_txq *txqs;			/* netdev/tx.c: one for each queue */
	struct ipoib_flow_place places[IPOIB_FLOW_PLACES];	/* netdev/tx.c */
	struct ipoib_merge merge;		/* netdev/merge.c */
	struct ipoib_pmtu pmtu;			/* netdev/pmtu.c */
	struct ipoib_cm cm;			/* ipoib_cm.c */
	struct ipoib_limits limits;		/* cm/limit.c */
	struct ipoib_srqs srqs;			/* cm/srq.c */
	atomic_t failed_accepts;		/* cm/retry.c: of plain peers, in a row */
	atomic_t held_parts;			/* cm/train.c */
	struct ipoib_peers peers;		/* neigh/table.c */
	struct ipoib_paths paths;		/* neigh/query.c */
	struct ipoib_mcast mcast;		/* neigh/mcast.c */
	struct ipoib_ud ud;			/* ipoib_ib.c */
	struct ipoib_feed *feeds;		/* ib/provider/feed.c: one per queue, or NULL */
	struct ipoib_provider provider;		/* ib/provider/provider.c */
	struct ipoib_ud_qp ud_qp;		/* ib/ud/ud_qp.c */
	struct ipoib_ahs ahs;			/* ib/ah.c */
	struct ipoib_coalesce coalesce;		/* ib/coalesce.c */
	struct ipoib_fqs fqs;			/* ib/send/fq.c */
	struct ipoib_channels channels;		/* ib/channel.c */
	struct ipoib_port_events port_events;	/* netdev/port.c */
	struct ipoib_counts __percpu *counts;	/* common/stats.c */
	struct ratelimit_state log_limit;	/* ipoib_warn() */
	struct ethtool_ops ethtool_ops;		/* admin/ethtool.c */
	struct ipoib_debugfs debugfs;		/* admin/debugfs.c */

	/* admin/iface.c, under RTNL. */
	struct list_head node;			/* in ipoib_interfaces */
	struct ipoib_dev *parent;
	bool made_by_sysfs;
	bool deleting;				/* delete_child has named it */
};

/* The private area begins with this on either back end. A provider's own data follows it. */
static inline struct rdma_netdev *ipoib_rn(const struct net_device *dev)
{
	return netdev_priv(dev);
}

static inline struct ipoib_dev *ipoib_priv(const struct net_device *dev)
{
	return ipoib_rn(dev)->clnt_priv;
}

static inline bool ipoib_uses_uc(const struct ipoib_dev *priv)
{
	return READ_ONCE(priv->config.transport) == IPOIB_UC;
}

static inline bool ipoib_allows_conns(const struct ipoib_dev *priv)
{
	return READ_ONCE(priv->config.transport) != IPOIB_UD;
}

static inline unsigned int ipoib_class_of(const struct ipoib_dev *priv, const struct sk_buff *skb)
{
	return READ_ONCE(priv->config.classes.of_priority[skb->priority & TC_BITMASK]);
}

static inline u16 ipoib_class_qos(const struct ipoib_dev *priv, unsigned int class)
{
	return READ_ONCE(priv->config.classes.qos[class]);
}

/* The most queues that one class can have connections for. */
static inline unsigned int ipoib_class_queues(const struct ipoib_dev *priv)
{
	return IPOIB_MAX_QUEUES / READ_ONCE(priv->config.classes.count);
}

/* How many paths a class has to each peer. It is a power of two. */
static inline unsigned int ipoib_path_count(const struct ipoib_dev *priv)
{
	return 1U << min_t(u8, READ_ONCE(priv->port.lmc), IPOIB_MAX_LMC);
}

/* The same number for all LIDs of one port. */
static inline u32 ipoib_port_of(const struct ipoib_dev *priv, u32 lid)
{
	return lid >> READ_ONCE(priv->port.lmc);
}

#define ipoib_for_each_channel(ch, priv) \
	list_for_each_entry_lockless(ch, &(priv)->channels.list, node)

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

/* Sets *@stamp to now. Skipping a store that changes nothing keeps the cache line shared. */
static inline void ipoib_stamp(unsigned long *stamp)
{
	unsigned long now = jiffies;

	if (READ_ONCE(*stamp) != now)
		WRITE_ONCE(*stamp, now);
}

#endif
