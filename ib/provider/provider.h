/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PROVIDER_H
#define IPOIB_PROVIDER_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"

struct ipoib_dev;

/* Changes under RTNL, or before the netdev is registered. */
struct ipoib_provider {
	/* What the provider wrote to the netdev, before our own values were put back. */
	const struct net_device_ops *ops;	/* NULL if the interface has no provider */
	const struct ethtool_ops *ethtool;
	void (*destructor)(struct net_device *dev);
	netdev_features_t features;

	u32 own_qpn;			/* 0 if the provider works with our UD QP */
	bool initialised;		/* readers of the counters check this under RCU */
	bool open;
	u8 pauses;			/* how many pauses closing the rings has waited for */
	unsigned long paused_at;
	unsigned int rx_mtu;		/* the MTU that the receive buffers are sized for */
	unsigned int children_mtu;	/* the largest MTU that any child has had */

	struct rtnl_link_stats64 last_counts;	/* reported while not @initialised */
	struct ipoib_tally forgotten_rx;	/* counts that the provider's last ndo_init lost */
	struct ipoib_tally forgotten_tx;

	struct list_head children;	/* interfaces that receive through this provider */
	struct list_head sibling;

	const struct net_device_ops *plain_ops;	/* this driver's operations */
	struct net_device_ops joint_ops;	/* the same, plus the provider's timestamping */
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
