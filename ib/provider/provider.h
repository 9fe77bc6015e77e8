/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PROVIDER_H
#define IPOIB_PROVIDER_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"

struct ipoib_dev;

/* Changes under RTNL, or before the netdev is registered. */
struct ipoib_provider {
	/* What it put on the netdev, before ours were put back. */
	const struct net_device_ops *ops;	/* NULL if the interface has no provider */
	const struct ethtool_ops *ethtool;
	void (*destructor)(struct net_device *dev);
	netdev_features_t features;

	u32 own_qpn;			/* 0 if it works with our UD QP */
	bool initialised;		/* readers of its counts check this under RCU */
	bool open;
	u8 pauses;			/* for which closing its rings has been put off */
	unsigned long paused_at;
	unsigned int rx_mtu;		/* that its buffers are sized for */
	unsigned int children_mtu;	/* the largest that a child has had */

	struct rtnl_link_stats64 last_counts;	/* stand in while it is not initialised */
	struct ipoib_tally forgotten_rx;	/* what it had counted before its last ndo_init */
	struct ipoib_tally forgotten_tx;

	struct list_head children;	/* that receive through it */
	struct list_head sibling;

	const struct net_device_ops *plain_ops;	/* ours */
	struct net_device_ops joint_ops;	/* ours, with its timestamping */
};

int ipoib_provider_ask(struct ib_device *ca, u32 port, struct rdma_netdev_alloc_params *params);
int ipoib_provider_attach(struct ipoib_dev *priv, const struct ethtool_ops *none);
bool ipoib_provider_is_taken(const struct ipoib_dev *priv);
void ipoib_provider_release(struct ipoib_dev *priv);
bool ipoib_provider_stamps_sends(struct ipoib_dev *priv);
int ipoib_provider_init(struct ipoib_dev *priv);
void ipoib_provider_uninit(struct ipoib_dev *priv);
void ipoib_provider_unbind(struct ipoib_dev *priv);
void ipoib_provider_read_stats(struct ipoib_dev *priv, struct rtnl_link_stats64 *stats);
void ipoib_provider_set_pkey(struct ipoib_dev *priv);
int ipoib_provider_start(struct ipoib_dev *priv);
bool ipoib_provider_is_stuck(const struct ipoib_dev *priv);
bool ipoib_provider_may_be_repairing(struct ipoib_dev *priv);
void ipoib_provider_close(struct ipoib_dev *priv);
int ipoib_provider_set_mtu(struct ipoib_dev *priv, unsigned int mtu);
const char *ipoib_provider_obstacle(const struct ipoib_dev *priv);
void ipoib_provider_set_aside(struct ipoib_dev *priv, bool aside);

#endif
