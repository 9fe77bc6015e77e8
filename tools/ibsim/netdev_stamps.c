// SPDX-License-Identifier: GPL-2.0
/* The mlx5-like netdev's settings for hardware timestamps. Its clock is the system's. */
#include "netdev.h"

/* It stamps every received packet or none, and says so in @rx_filter. */
static int set_stamping(struct net_device *dev, int tx_type, int *rx_filter)
{
	struct hwtstamp_config *kept = &to_netdev(dev)->timestamps;

	if (tx_type != HWTSTAMP_TX_OFF && tx_type != HWTSTAMP_TX_ON)
		return -ERANGE;
	if (*rx_filter != HWTSTAMP_FILTER_NONE)
		*rx_filter = HWTSTAMP_FILTER_ALL;
	kept->tx_type = tx_type;
	WRITE_ONCE(kept->rx_filter, *rx_filter);
	return 0;
}

#ifdef HAVE_HWTSTAMP_NDOS
int ibsim_get_stamping(struct net_device *dev, struct kernel_hwtstamp_config *config)
{
	config->tx_type = to_netdev(dev)->timestamps.tx_type;
	config->rx_filter = to_netdev(dev)->timestamps.rx_filter;
	return 0;
}

int ibsim_set_stamping(struct net_device *dev, struct kernel_hwtstamp_config *config,
		       struct netlink_ext_ack *extack)
{
	return set_stamping(dev, config->tx_type, &config->rx_filter);
}
#else
int ibsim_stamping_ioctl(struct net_device *dev, struct ifreq *request, int command)
{
	struct hwtstamp_config config;
	int err;

	if (command == SIOCSHWTSTAMP) {
		if (copy_from_user(&config, request->ifr_data, sizeof(config)))
			return -EFAULT;
		err = set_stamping(dev, config.tx_type, &config.rx_filter);
		if (err)
			return err;
	} else if (command != SIOCGHWTSTAMP) {
		return -EOPNOTSUPP;
	}
	config = to_netdev(dev)->timestamps;
	return copy_to_user(request->ifr_data, &config, sizeof(config)) ? -EFAULT : 0;
}
#endif

int ibsim_get_ts_info(struct net_device *dev, struct ibsim_ts_info *info)
{
	info->so_timestamping = SOF_TIMESTAMPING_TX_HARDWARE | SOF_TIMESTAMPING_RX_HARDWARE |
				SOF_TIMESTAMPING_RAW_HARDWARE;
	info->phc_index = -1;
	info->tx_types = BIT(HWTSTAMP_TX_OFF) | BIT(HWTSTAMP_TX_ON);
	info->rx_filters = BIT(HWTSTAMP_FILTER_NONE) | BIT(HWTSTAMP_FILTER_ALL);
	return 0;
}
