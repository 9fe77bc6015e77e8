// SPDX-License-Identifier: GPL-2.0
/* The mlx5-like netdev's ethtool operations. */
#include "netdev.h"

#define MIN_RING	64
#define MAX_RING	8192
#define MAX_USECS	4095
#define MAX_FRAMES	65535

/* Each is shown for the netdev, as rx_packets, and for each channel, as rx0_packets. */
static const struct {
	const char *direction, *name;
} stat_names[IBSIM_STATS] = {
	[IBSIM_RX_PACKETS] = { "rx", "packets" },
	[IBSIM_RX_BYTES] = { "rx", "bytes" },
	[IBSIM_RX_CSUM_COMPLETE] = { "rx", "csum_complete" },
	[IBSIM_TX_PACKETS] = { "tx", "packets" },
	[IBSIM_TX_BYTES] = { "tx", "bytes" },
	[IBSIM_TX_TSO_PACKETS] = { "tx", "tso_packets" },
	[IBSIM_TX_XMIT_MORE] = { "tx", "xmit_more" },
	[IBSIM_TX_STOPPED] = { "tx", "queue_stopped" },
	[IBSIM_TX_WAKE] = { "tx", "queue_wake" },
	[IBSIM_TX_DROPPED] = { "tx", "queue_dropped" },
};

u64 ibsim_netdev_stat(const struct ibsim_netdev *netdev, enum ibsim_stat stat)
{
	u64 sum = 0;
	u32 i;

	for (i = 0; i < netdev->channel_count; i++)
		sum += READ_ONCE(netdev->channels[i].stats[stat]);
	return sum;
}

static int ibsim_get_sset_count(struct net_device *dev, int set)
{
	if (set != ETH_SS_STATS)
		return -EOPNOTSUPP;
	return IBSIM_STATS * (1 + to_netdev(dev)->layout.channels);
}

static void ibsim_get_strings(struct net_device *dev, u32 set, u8 *data)
{
	u32 i, stat;

	if (set != ETH_SS_STATS)
		return;
	for (stat = 0; stat < IBSIM_STATS; stat++)
		ethtool_sprintf(&data, "%s_%s", stat_names[stat].direction, stat_names[stat].name);
	for (i = 0; i < to_netdev(dev)->layout.channels; i++)
		for (stat = 0; stat < IBSIM_STATS; stat++)
			ethtool_sprintf(&data, "%s%u_%s", stat_names[stat].direction, i,
					stat_names[stat].name);
}

static void ibsim_get_ethtool_stats(struct net_device *dev, struct ethtool_stats *stats, u64 *data)
{
	const struct ibsim_netdev *netdev = to_netdev(dev);
	u32 i, stat;

	for (stat = 0; stat < IBSIM_STATS; stat++)
		*data++ = ibsim_netdev_stat(netdev, stat);
	for (i = 0; i < netdev->layout.channels; i++)
		for (stat = 0; stat < IBSIM_STATS; stat++)
			*data++ = READ_ONCE(netdev->channels[i].stats[stat]);
}

static void ibsim_get_drvinfo(struct net_device *dev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, "ibsim[ib_ipoib]", sizeof(info->driver));
	strscpy(info->fw_version, "1.0.0", sizeof(info->fw_version));
	strscpy(info->bus_info, dev_name(to_netdev(dev)->adapter->slot), sizeof(info->bus_info));
}

static void ibsim_get_ringparam(struct net_device *dev, IBSIM_RING_PARAMS)
{
	rings->rx_max_pending = MAX_RING;
	rings->tx_max_pending = MAX_RING;
	rings->rx_pending = to_netdev(dev)->layout.rx_size;
	rings->tx_pending = to_netdev(dev)->layout.tx_size;
}

static int change_if_new(struct ibsim_netdev *netdev, const struct ibsim_layout *layout)
{
	if (!memcmp(layout, &netdev->layout, sizeof(*layout)))
		return 0;
	return ibsim_mlx5_change_layout(netdev, layout);
}

static int ibsim_set_ringparam(struct net_device *dev, IBSIM_RING_PARAMS)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	struct ibsim_layout layout = netdev->layout;

	/* The core checks the maxima, but those that the ULP gave it. */
	if (max(rings->rx_pending, rings->tx_pending) > MAX_RING)
		return ibsim_misuse(netdev, "ring beyond its limit");
	if (min(rings->rx_pending, rings->tx_pending) < MIN_RING)
		return -EINVAL;
	layout.rx_size = roundup_pow_of_two(rings->rx_pending);
	layout.tx_size = roundup_pow_of_two(rings->tx_pending);
	return change_if_new(netdev, &layout);
}

static void ibsim_get_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	channels->max_combined = to_netdev(dev)->max_channels;
	channels->combined_count = to_netdev(dev)->layout.channels;
}

static int ibsim_set_channels(struct net_device *dev, struct ethtool_channels *channels)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	struct ibsim_layout layout = netdev->layout;

	/* This is what keeps children from coming meanwhile. */
	ASSERT_RTNL();
	if (channels->combined_count > netdev->max_channels)
		return ibsim_misuse(netdev, "channels beyond its limit");
	if (READ_ONCE(netdev->children) || !channels->combined_count)
		return -EINVAL;
	layout.channels = channels->combined_count;
	return change_if_new(netdev, &layout);
}

static int ibsim_get_coalesce(struct net_device *dev, IBSIM_COALESCE_PARAMS)
{
	u32 command = coalesce->cmd;

	*coalesce = to_netdev(dev)->coalesce;
	coalesce->cmd = command;
	return 0;
}

/* The settings are kept, and delay no interrupt. */
static int ibsim_set_coalesce(struct net_device *dev, IBSIM_COALESCE_PARAMS)
{
	if (max(coalesce->rx_coalesce_usecs, coalesce->tx_coalesce_usecs) > MAX_USECS ||
	    max(coalesce->rx_max_coalesced_frames, coalesce->tx_max_coalesced_frames) > MAX_FRAMES)
		return -ERANGE;
	to_netdev(dev)->coalesce = *coalesce;
	return 0;
}

static u32 ibsim_get_rx_ring_count(struct net_device *dev)
{
	return to_netdev(dev)->layout.channels;
}

static int ibsim_get_rxnfc(struct net_device *dev, struct ethtool_rxnfc *request, u32 *rules)
{
	if (request->cmd != ETHTOOL_GRXRINGS)
		return -EOPNOTSUPP;
	request->data = ibsim_get_rx_ring_count(dev);
	return 0;
}

static int ibsim_get_link_ksettings(struct net_device *dev,
				    struct ethtool_link_ksettings *settings)
{
	ethtool_link_ksettings_zero_link_mode(settings, supported);
	ethtool_link_ksettings_zero_link_mode(settings, advertising);
	settings->base.speed = SPEED_100000;
	settings->base.duplex = DUPLEX_FULL;
	settings->base.port = PORT_OTHER;
	settings->base.autoneg = AUTONEG_DISABLE;
	return 0;
}

const struct ethtool_ops ibsim_parent_ethtool_ops = {
	.supported_coalesce_params = ETHTOOL_COALESCE_USECS | ETHTOOL_COALESCE_MAX_FRAMES |
				     ETHTOOL_COALESCE_USE_ADAPTIVE,
#ifdef ETHTOOL_OP_NEEDS_RTNL_SCHANNELS
	.op_needs_rtnl = ETHTOOL_OP_NEEDS_RTNL_SCHANNELS | ETHTOOL_OP_NEEDS_RTNL_GLINK,
#endif
	.get_drvinfo = ibsim_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_ts_info = ibsim_get_ts_info,
	.get_sset_count = ibsim_get_sset_count,
	.get_strings = ibsim_get_strings,
	.get_ethtool_stats = ibsim_get_ethtool_stats,
	.get_ringparam = ibsim_get_ringparam,
	.set_ringparam = ibsim_set_ringparam,
	.get_channels = ibsim_get_channels,
	.set_channels = ibsim_set_channels,
	.get_coalesce = ibsim_get_coalesce,
	.set_coalesce = ibsim_set_coalesce,
	.get_rxnfc = ibsim_get_rxnfc,
#ifdef HAVE_RX_RING_COUNT
	.get_rx_ring_count = ibsim_get_rx_ring_count,
#endif
	.get_link_ksettings = ibsim_get_link_ksettings,
};

const struct ethtool_ops ibsim_child_ethtool_ops = {
#ifdef ETHTOOL_OP_NEEDS_RTNL_GLINK
	.op_needs_rtnl = ETHTOOL_OP_NEEDS_RTNL_GLINK,
#endif
	.get_drvinfo = ibsim_get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_ts_info = ibsim_get_ts_info,
};
