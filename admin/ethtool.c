// SPDX-License-Identifier: GPL-2.0
/*
 * The ethtool operations. Every setting can change while the interface carries traffic.
 *
 * Where the back end has a setting of its own, ethtool shows the back end's value, and a change
 * applies both to the back end and to the connections. "Below" in a name refers to the back end.
 */
#include <linux/ethtool.h>

#include "ipoib.h"
#include "admin/counters.h"
#include "admin/ethtool.h"
#include "compat/compat.h"
#include "ib/affinity.h"

static const struct ethtool_ops *ipoib_below(const struct net_device *dev)
{
	return ipoib_priv(dev)->ud.ethtool;
}

/*
 * Returns the provider's ethtool operations even while plain verbs stand in for the provider, so
 * that the driver name and the list of counters stay the same.
 */
static const struct ethtool_ops *ipoib_lasting(const struct net_device *dev)
{
	const struct ipoib_dev *priv = ipoib_priv(dev);

	return priv->provider.ops ? priv->provider.ethtool : priv->ud.ethtool;
}

/*
 * After a change of its settings, a provider starts its queues again but does not schedule their
 * qdiscs, so the packets that wait in the qdiscs would not be sent.
 */
static void ipoib_restart_qdiscs(struct net_device *dev)
{
	netif_tx_schedule_all(dev);
}

/*
 * Scripts match the driver name that the in-tree driver shows. If the provider has get_drvinfo,
 * that name is the provider's, such as "mlx5_core[ib_ipoib]". A child reports its parent's answer,
 * because the child may have fallen back to plain verbs.
 */
static void ipoib_get_drvinfo(struct net_device *dev, struct ethtool_drvinfo *info)
{
	struct ipoib_dev *priv = ipoib_priv(dev);
	struct net_device *parent = priv->parent ? priv->parent->dev : dev;
	char firmware[IB_FW_VERSION_NAME_MAX] = "";

	strscpy(info->driver, "ib_ipoib", sizeof(info->driver));
	ib_get_device_fw_str(priv->ca, firmware);
	strscpy(info->fw_version, firmware, sizeof(info->fw_version));
	strscpy(info->bus_info, dev_name(priv->ca->dev.parent ?: &priv->ca->dev),
		sizeof(info->bus_info));
	if (ipoib_lasting(parent)->get_drvinfo)
		ipoib_lasting(parent)->get_drvinfo(parent, info);
	strscpy(info->version, "ng-" IPOIB_VERSION, sizeof(info->version));
}

static int ipoib_get_link_ksettings(struct net_device *dev, struct ethtool_link_ksettings *link)
{
	int speed = netif_carrier_ok(dev) ? READ_ONCE(ipoib_priv(dev)->port.speed) : 0;

	link->base.speed = speed ?: SPEED_UNKNOWN;
	link->base.duplex = speed ? DUPLEX_FULL : DUPLEX_UNKNOWN;
	link->base.port = PORT_OTHER;
	/*
	 * mlx5 reports autonegotiation as off, so do the same for a provider that has this
	 * operation. The provider's operation is not called, because it queries the firmware.
	 */
	link->base.autoneg = ipoib_lasting(dev)->get_link_ksettings ? AUTONEG_DISABLE :
								      AUTONEG_ENABLE;
	return 0;
}

static int ipoib_get_ts_info(struct net_device *dev, struct ipoib_ts_info *info)
{
	int err = (ipoib_below(dev)->get_ts_info ?: ethtool_op_get_ts_info)(dev, info);

	info->so_timestamping |= SOF_TIMESTAMPING_TX_SOFTWARE;
	return err;
}

static int ipoib_count_below(struct net_device *dev, int set)
{
	if (!ipoib_lasting(dev)->get_sset_count)
		return -EOPNOTSUPP;
	return ipoib_lasting(dev)->get_sset_count(dev, set);
}

/* The back end's counters follow ours. */
static int ipoib_get_sset_count(struct net_device *dev, int set)
{
	int below = ipoib_count_below(dev, set);

	if (set != ETH_SS_STATS)
		return below;
	return ipoib_counters_list(ipoib_priv(dev), NULL, NULL) + max(below, 0);
}

/*
 * Prefixes the back end's counter name at @name with "adapter_" if the same name is among the
 * driver's own @count names at @ours.
 */
static void ipoib_tell_apart(u8 *name, const u8 *ours, int count)
{
	for (; count--; ours += ETH_GSTRING_LEN) {
		if (!strncmp(name, ours, ETH_GSTRING_LEN)) {
			ethtool_sprintf(&name, "adapter_%s", ours);
			return;
		}
	}
}

static void ipoib_get_strings(struct net_device *dev, u32 set, u8 *names)
{
	int ours = set == ETH_SS_STATS ? ipoib_counters_list(ipoib_priv(dev), names, NULL) : 0;
	int i, below = ipoib_count_below(dev, set);

	if (below > 0)
		ipoib_lasting(dev)->get_strings(dev, set, names + ours * ETH_GSTRING_LEN);
	for (i = 0; i < below; i++)
		ipoib_tell_apart(names + (ours + i) * ETH_GSTRING_LEN, names, ours);
}

static void ipoib_get_stats(struct net_device *dev, struct ethtool_stats *stats, u64 *values)
{
	int ours = ipoib_counters_list(ipoib_priv(dev), NULL, values);

	if (ipoib_count_below(dev, ETH_SS_STATS) > 0)
		ipoib_lasting(dev)->get_ethtool_stats(dev, stats, values + ours);
}

static void ipoib_get_rings(struct net_device *dev, struct ethtool_ringparam *rings,
			    struct kernel_ethtool_ringparam *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	if (ipoib_below(dev)->get_ringparam) {
		ipoib_call_ring_op(ipoib_below(dev)->get_ringparam, dev, rings, more, extack);
		return;
	}
	rings->rx_max_pending = IPOIB_MAX_RING;
	rings->tx_max_pending = IPOIB_MAX_RING;
	rings->rx_pending = priv->config.rx_ring;
	rings->tx_pending = priv->config.tx_ring;
}

/*
 * Sets the back end's ring sizes. The administrator may choose rings for connections that are
 * smaller than the back end accepts, and the back end does not publish its minimum. So after each
 * refusal, try the next power of two, up to the old sizes.
 */
static int ipoib_set_rings_below(struct net_device *dev, struct ethtool_ringparam rings,
				 const struct ethtool_ringparam *old,
				 struct kernel_ethtool_ringparam *more)
{
	unsigned int least = min(rings.rx_pending, rings.tx_pending);
	const struct ethtool_ops *ops = ipoib_below(dev);
	int err;

	while ((err = ipoib_call_ring_op(ops->set_ringparam, dev, &rings, more, NULL)) == -EINVAL &&
	       least < max(old->rx_pending, old->tx_pending)) {
		least = roundup_pow_of_two(least + 1);
		rings.rx_pending = max(rings.rx_pending, min(least, old->rx_pending));
		rings.tx_pending = max(rings.tx_pending, min(least, old->tx_pending));
	}
	ipoib_restart_qdiscs(dev);
	return err;
}

static int ipoib_set_rings(struct net_device *dev, struct ethtool_ringparam *rings,
			   struct kernel_ethtool_ringparam *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = ipoib_priv(dev);
	struct ipoib_config *config = &priv->config;
	unsigned int rx = config->rx_ring, tx = config->tx_ring;
	struct kernel_ethtool_ringparam old_more = {};
	struct ethtool_ringparam old = {};
	int err;

	if (rings->rx_pending < IPOIB_MIN_RING || rings->tx_pending < IPOIB_MIN_RING) {
		NL_SET_ERR_MSG(extack, "A ring needs at least 2 entries");
		return -EINVAL;
	}

	/*
	 * For a ring that the administrator did not name, ethtool passes the size that it read,
	 * which may be the back end's. So store only a size that has changed.
	 */
	ipoib_call_ring_op(dev->ethtool_ops->get_ringparam, dev, &old, &old_more, extack);
	if (rings->rx_pending != old.rx_pending)
		WRITE_ONCE(config->rx_ring, min(rings->rx_pending, IPOIB_MAX_RING));
	if (rings->tx_pending != old.tx_pending)
		WRITE_ONCE(config->tx_ring, min(rings->tx_pending, IPOIB_MAX_RING));

	if (ipoib_below(dev)->set_ringparam)
		err = ipoib_set_rings_below(dev, *rings, &old, more);
	else
		err = ipoib_port_restart_ud(priv);
	if (err) {
		NL_SET_ERR_MSG(extack, "Cannot make rings of that size; keeping the old size");
		WRITE_ONCE(config->rx_ring, rx);
		WRITE_ONCE(config->tx_ring, tx);
		return err;
	}
	ipoib_cm_rebuild(priv);
	return 0;
}

static void ipoib_get_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	if (ipoib_below(dev)->get_channels) {
		ipoib_below(dev)->get_channels(dev, channels);
		return;
	}
	channels->max_combined = IPOIB_MAX_QUEUES;
	if (!priv->ud.shares_queues)
		channels->max_combined = min3(dev->num_tx_queues, dev->num_rx_queues,
					      channels->max_combined);
	channels->combined_count = priv->config.channels;
}

static int ipoib_set_queues(struct net_device *dev, struct ethtool_channels *channels)
{
	unsigned int count = channels->combined_count;
	struct ipoib_dev *priv = ipoib_priv(dev);
	int err;

	if (!ipoib_below(dev)->set_channels)
		return priv->ud.shares_queues ? 0 : netif_set_real_num_queues(dev, count, count);

	err = ipoib_below(dev)->set_channels(dev, channels);
	ipoib_restart_qdiscs(dev);
	return err;
}

/* The ethtool core has checked that the count is neither 0 nor above the maximum. */
static int ipoib_set_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	unsigned int count = clamp_t(unsigned int, channels->combined_count, 1, IPOIB_MAX_QUEUES);
	struct ipoib_dev *priv = ipoib_priv(dev);
	int err;

	if (priv->config.classes.qdiscs) {
		netdev_warn(dev, "mqprio has shared out the queues; delete that qdisc first\n");
		return -EBUSY;
	}

	err = ipoib_channels_provide(priv, count) ?: ipoib_set_queues(dev, channels);
	if (err)
		return err;

	/* Pairs with the acquire in ipoib_srq_get(). */
	smp_store_release(&priv->config.channels, count);
	ipoib_affinity_set_xps(priv);
	ipoib_channels_link(priv);
	ipoib_cm_rebuild(priv);
	return 0;
}

static int ipoib_get_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
			      struct kernel_ethtool_coalesce *more, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	if (ipoib_below(dev)->get_coalesce)
		return ipoib_call_coalesce_op(ipoib_below(dev)->get_coalesce, dev, coalesce, more,
					      extack);

	coalesce->use_adaptive_rx_coalesce = priv->coalesce.setting.adaptive;
	coalesce->rx_max_coalesced_frames = priv->coalesce.setting.frames;
	coalesce->rx_coalesce_usecs = priv->coalesce.setting.usecs;
	return 0;
}

static bool ipoib_rx_values_differ(const struct ethtool_coalesce *a,
				   const struct ethtool_coalesce *b)
{
	return a->rx_max_coalesced_frames != b->rx_max_coalesced_frames ||
	       a->rx_coalesce_usecs != b->rx_coalesce_usecs;
}

static int ipoib_coalesce_channels(struct ipoib_dev *priv, const struct ethtool_coalesce *coalesce,
				   struct netlink_ext_ack *extack)
{
	struct ipoib_moderation wanted = {
		.adaptive = coalesce->use_adaptive_rx_coalesce,
		.frames = coalesce->rx_max_coalesced_frames,
		.usecs = coalesce->rx_coalesce_usecs,
	};
	int err = ipoib_coalesce_set(priv, &wanted);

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

static int ipoib_coalesce_below(struct net_device *dev, struct ethtool_coalesce *coalesce,
				struct kernel_ethtool_coalesce *more,
				struct netlink_ext_ack *extack)
{
	int err;

	if (!ipoib_below(dev)->set_coalesce)
		return 0;

	err = ipoib_call_coalesce_op(ipoib_below(dev)->set_coalesce, dev, coalesce, more, extack);
	ipoib_restart_qdiscs(dev);
	return err;
}

/*
 * When adaptive-rx is turned off, mlx5 returns to its own default values and ignores the values in
 * the request. Keep those defaults, but set again any value that the administrator has changed. On
 * return, @coalesce holds the values that are in force.
 */
static int ipoib_end_adaptive_below(struct net_device *dev, struct ethtool_coalesce *coalesce,
				    const struct ethtool_coalesce *old,
				    struct kernel_ethtool_coalesce *more)
{
	struct ethtool_coalesce asked = *coalesce;
	int err;

	if (!ipoib_below(dev)->get_coalesce)
		return 0;

	err = ipoib_call_coalesce_op(ipoib_below(dev)->get_coalesce, dev, coalesce, more, NULL);
	if (err || !ipoib_rx_values_differ(&asked, old))
		return err;
	if (asked.rx_coalesce_usecs != old->rx_coalesce_usecs)
		coalesce->rx_coalesce_usecs = asked.rx_coalesce_usecs;
	if (asked.rx_max_coalesced_frames != old->rx_max_coalesced_frames)
		coalesce->rx_max_coalesced_frames = asked.rx_max_coalesced_frames;
	return ipoib_coalesce_below(dev, coalesce, more, NULL);
}

static int ipoib_set_coalesce(struct net_device *dev, struct ethtool_coalesce *coalesce,
			      struct kernel_ethtool_coalesce *more, struct netlink_ext_ack *extack)
{
	struct kernel_ethtool_coalesce old_more = {};
	struct ethtool_coalesce old = {};
	int err;

	if (coalesce->rx_max_coalesced_frames > U16_MAX || coalesce->rx_coalesce_usecs > U16_MAX) {
		NL_SET_ERR_MSG(extack, "rx-frames and rx-usecs go up to 65535");
		return -EINVAL;
	}
	err = ipoib_call_coalesce_op(dev->ethtool_ops->get_coalesce, dev, &old, &old_more, extack);
	if (err)
		return err;
	/*
	 * A script written for the in-tree driver sets values without turning
	 * adaptive-rx off, and expects them to take effect.
	 */
	if (old.use_adaptive_rx_coalesce && coalesce->use_adaptive_rx_coalesce &&
	    ipoib_rx_values_differ(coalesce, &old)) {
		NL_SET_ERR_MSG(extack, "New values turn adaptive-rx off");
		coalesce->use_adaptive_rx_coalesce = false;
	}

	err = ipoib_coalesce_below(dev, coalesce, more, extack);
	if (!err && old.use_adaptive_rx_coalesce && !coalesce->use_adaptive_rx_coalesce)
		err = ipoib_end_adaptive_below(dev, coalesce, &old, more);
	if (err || (coalesce->use_adaptive_rx_coalesce == old.use_adaptive_rx_coalesce &&
		    !ipoib_rx_values_differ(coalesce, &old)))
		return err;
	err = ipoib_coalesce_channels(ipoib_priv(dev), coalesce, extack);
	if (err)
		ipoib_coalesce_below(dev, &old, &old_more, NULL);
	return err;
}

IPOIB_DEFINE_RING_OPS(ipoib_get_rings, ipoib_set_rings)
IPOIB_DEFINE_COALESCE_OP(ipoib_get_coalesce)
IPOIB_DEFINE_COALESCE_OP(ipoib_set_coalesce)

/*
 * Gives the netdev a copy of the back end's ethtool operations, overridden by the driver's own.
 * Called from ndo_init, once the back end exists.
 */
void ipoib_ethtool_install(struct ipoib_dev *priv)
{
	struct ethtool_ops *ops = &priv->ethtool_ops;

	*ops = *priv->ud.ethtool;
	ops->get_drvinfo = ipoib_get_drvinfo;
	ops->get_link = ethtool_op_get_link;
	ops->get_link_ksettings = ipoib_get_link_ksettings;
	ops->get_ts_info = ipoib_get_ts_info;
	ops->get_sset_count = ipoib_get_sset_count;
	ops->get_strings = ipoib_get_strings;
	ops->get_ethtool_stats = ipoib_get_stats;
	ops->get_ringparam = ipoib_ring_op(ipoib_get_rings);
	ops->set_ringparam = ipoib_ring_op(ipoib_set_rings);
	ops->get_channels = ipoib_get_channels;
	ops->set_channels = ipoib_set_channels;
	ops->get_coalesce = ipoib_coalesce_op(ipoib_get_coalesce);
	ops->set_coalesce = ipoib_coalesce_op(ipoib_set_coalesce);
	ops->supported_coalesce_params |= ETHTOOL_COALESCE_RX_USECS |
					  ETHTOOL_COALESCE_RX_MAX_FRAMES |
					  ETHTOOL_COALESCE_USE_ADAPTIVE_RX;
	ipoib_compat_ethtool_needs_rtnl(ops);
	priv->dev->ethtool_ops = ops;
}
