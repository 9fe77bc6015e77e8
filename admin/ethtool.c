// SPDX-License-Identifier: GPL-2.0
/* ethtool. Every setting can change while the interface carries traffic. */
#include <linux/ethtool.h>

#include "ipoib.h"
#include "admin/counters.h"
#include "admin/ethtool.h"
#include "ib/affinity.h"

static void ipoib_get_drvinfo(struct net_device *dev, struct ethtool_drvinfo *info)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	char firmware[IB_FW_VERSION_NAME_MAX] = "";

	/* Scripts look for this name, whatever the module was built as. */
	strscpy(info->driver, "ib_ipoib", sizeof(info->driver));
	strscpy(info->version, "ng-" IPOIB_VERSION, sizeof(info->version));
	ib_get_device_fw_str(priv->ca, firmware);
	strscpy(info->fw_version, firmware, sizeof(info->fw_version));
	strscpy(info->bus_info, dev_name(priv->ca->dev.parent ?: &priv->ca->dev),
		sizeof(info->bus_info));
}

static int ipoib_get_link_ksettings(struct net_device *dev, struct ethtool_link_ksettings *link)
{
	int speed = netif_carrier_ok(dev) ? ipoib_ib_speed(netdev_priv(dev)) : -ENOLINK;

	link->base.speed = speed > 0 ? speed : SPEED_UNKNOWN;
	link->base.duplex = speed > 0 ? DUPLEX_FULL : DUPLEX_UNKNOWN;
	link->base.port = PORT_OTHER;
	link->base.autoneg = AUTONEG_ENABLE;
	return 0;
}

static int ipoib_get_sset_count(struct net_device *dev, int set)
{
	if (set != ETH_SS_STATS)
		return -EOPNOTSUPP;
	return ipoib_counters_list(netdev_priv(dev), NULL, NULL);
}

static void ipoib_get_strings(struct net_device *dev, u32 set, u8 *names)
{
	if (set == ETH_SS_STATS)
		ipoib_counters_list(netdev_priv(dev), names, NULL);
}

static void ipoib_get_stats(struct net_device *dev, struct ethtool_stats *stats, u64 *values)
{
	ipoib_counters_list(netdev_priv(dev), NULL, values);
}

static void ipoib_get_rings(struct net_device *dev, struct ethtool_ringparam *rings,
			    struct kernel_ethtool_ringparam *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	rings->rx_max_pending = IPOIB_MAX_RING;
	rings->tx_max_pending = IPOIB_MAX_RING;
	rings->rx_pending = priv->config.rx_ring;
	rings->tx_pending = priv->config.tx_ring;
}

static int ipoib_apply_rings(struct ipoib_dev *priv, unsigned int rx, unsigned int tx)
{
	WRITE_ONCE(priv->config.rx_ring, rx);
	WRITE_ONCE(priv->config.tx_ring, tx);
	return ipoib_port_restart_ud(priv);
}

static int ipoib_set_rings(struct net_device *dev, struct ethtool_ringparam *rings,
			   struct kernel_ethtool_ringparam *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	unsigned int rx = priv->config.rx_ring, tx = priv->config.tx_ring;
	int err;

	if (rings->rx_pending < IPOIB_MIN_RING || rings->tx_pending < IPOIB_MIN_RING) {
		NL_SET_ERR_MSG(extack, "A ring needs at least 2 entries");
		return -EINVAL;
	}

	err = ipoib_apply_rings(priv, rings->rx_pending, rings->tx_pending);
	if (err) {
		NL_SET_ERR_MSG(extack, "Cannot make rings of that size; keeping the old size");
		ipoib_apply_rings(priv, rx, tx);
		return err;
	}
	ipoib_cm_rebuild(priv);
	return 0;
}

static void ipoib_get_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	channels->max_combined = min3(dev->num_tx_queues, dev->num_rx_queues,
				      (unsigned int)IPOIB_MAX_QUEUES);
	channels->combined_count = priv->config.channels;
}

/* The core has checked the count against the maximum, and against 0. */
static int ipoib_set_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	int err;

	err = ipoib_channels_provide(priv, channels->combined_count) ?:
	      netif_set_real_num_queues(dev, channels->combined_count, channels->combined_count);
	if (err)
		return err;

	/* Pairs with the acquire in ipoib_srq_get(). */
	smp_store_release(&priv->config.channels, channels->combined_count);
	ipoib_affinity_set_xps(priv);
	ipoib_cm_rebuild(priv);
	return 0;
}

static int ipoib_get_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
			      struct kernel_ethtool_coalesce *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	coalesce->use_adaptive_rx_coalesce = priv->coalesce.setting.adaptive;
	coalesce->rx_max_coalesced_frames = priv->coalesce.setting.frames;
	coalesce->rx_coalesce_usecs = priv->coalesce.setting.usecs;
	return 0;
}

static int ipoib_set_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
			      struct kernel_ethtool_coalesce *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	const struct ipoib_moderation *now = &priv->coalesce.setting;
	struct ipoib_moderation wanted = {
		.adaptive = coalesce->use_adaptive_rx_coalesce,
		.frames = coalesce->rx_max_coalesced_frames,
		.usecs = coalesce->rx_coalesce_usecs,
	};
	int err;

	if (coalesce->rx_max_coalesced_frames > U16_MAX || coalesce->rx_coalesce_usecs > U16_MAX) {
		NL_SET_ERR_MSG(extack, "rx-frames and rx-usecs go up to 65535");
		return -EINVAL;
	}
	/*
	 * A script written for the in-tree driver sets values without turning
	 * adaptive-rx off, and expects them to take effect.
	 */
	if (now->adaptive && wanted.adaptive &&
	    (wanted.frames != now->frames || wanted.usecs != now->usecs)) {
		NL_SET_ERR_MSG(extack, "New values turn adaptive-rx off");
		wanted.adaptive = false;
	}

	err = ipoib_coalesce_set(priv, &wanted);
	if (err == -EOPNOTSUPP) {
		/*
		 * Succeed with a warning: boot scripts run ethtool -C on any
		 * adapter, and may stop at an error.
		 */
		NL_SET_ERR_MSG(extack, "The adapter has no CQ moderation, so this has no effect");
		return 0;
	}
	if (err)
		NL_SET_ERR_MSG(extack, "The adapter refuses these values");
	return err;
}

const struct ethtool_ops ipoib_ethtool_ops = {
	.supported_coalesce_params = ETHTOOL_COALESCE_RX_USECS | ETHTOOL_COALESCE_RX_MAX_FRAMES |
				     ETHTOOL_COALESCE_USE_ADAPTIVE_RX,
	.get_drvinfo = ipoib_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = ipoib_get_link_ksettings,
	.get_ts_info = ethtool_op_get_ts_info,
	.get_sset_count = ipoib_get_sset_count,
	.get_strings = ipoib_get_strings,
	.get_ethtool_stats = ipoib_get_stats,
	.get_ringparam = ipoib_get_rings,
	.set_ringparam = ipoib_set_rings,
	.get_channels = ipoib_get_channels,
	.set_channels = ipoib_set_channels,
	.get_coalesce = ipoib_get_coalesce,
	.set_coalesce = ipoib_set_coalesce,
};
