// SPDX-License-Identifier: GPL-2.0
/* The settings that sysfs, rtnetlink and ethtool change, and their defaults. */
#include <linux/rtnetlink.h>

#include "admin/settings.h"

#define IPOIB_DEFAULT_CHANNELS	8U
#define IPOIB_NO_RECEIVE_QUEUES	"the adapter has no SRQ and max_nonsrq_conn_qp is 0"
#define IPOIB_NO_TRANSPORT	"cm_transport is none"

int ipoib_check_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack)
{
	if (!connected || (ipoib_conns_can_receive(priv) && ipoib_allows_conns(priv)))
		return 0;

	if (ipoib_allows_conns(priv))
		NL_SET_ERR_MSG(extack, "Connected mode is unavailable: " IPOIB_NO_RECEIVE_QUEUES);
	else
		NL_SET_ERR_MSG(extack, "Connected mode is unavailable: " IPOIB_NO_TRANSPORT);
	netdev_warn(priv->dev, "connected mode is unavailable, using datagrams: %s\n",
		    ipoib_allows_conns(priv) ? IPOIB_NO_RECEIVE_QUEUES : IPOIB_NO_TRANSPORT);
	return -EOPNOTSUPP;
}

int ipoib_set_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack)
{
	int err = ipoib_check_mode(priv, connected, extack);

	ASSERT_RTNL();

	if (err || connected == priv->config.connected)
		return err;

	netdev_lock_ops(priv->dev);
	WRITE_ONCE(priv->config.connected, connected);
	ipoib_port_mode_changed(priv);
	netdev_unlock_ops(priv->dev);
	return 0;
}

int ipoib_set_transport(struct ipoib_dev *priv, enum ipoib_transport transport)
{
	if (transport == priv->config.transport)
		return 0;
	if (transport == IPOIB_UD && priv->config.connected) {
		netdev_warn(priv->dev, "cm_transport can be none only in datagram mode\n");
		return -EBUSY;
	}

	netdev_lock_ops(priv->dev);
	WRITE_ONCE(priv->config.transport, transport);
	ipoib_port_sync(priv);
	netdev_unlock_ops(priv->dev);
	ipoib_cm_rebuild(priv);
	return 0;
}

void ipoib_set_umcast(struct ipoib_dev *priv, bool umcast)
{
	WRITE_ONCE(priv->config.umcast, umcast);
	ipoib_mcast_resync(priv);
}

/*
 * ndo_set_features, under RTNL. The two ends of a connection agree as they connect whether this
 * host trusts the peer's checksums, so a change of NETIF_F_RXCSUM renews all connections.
 */
int ipoib_set_features(struct net_device *dev, netdev_features_t features)
{
	bool renew = (dev->features ^ features) & NETIF_F_RXCSUM;

	WRITE_ONCE(dev->features, features);
	if (renew)
		ipoib_cm_renew(ipoib_priv(dev));
	return 0;
}

void ipoib_settings_init(struct ipoib_dev *priv)
{
	struct ipoib_config *config = &priv->config;
	struct net_device *dev = priv->dev;

	config->classes.count = 1;
	config->tx_ring = ipoib_params.send_queue_size;
	config->rx_ring = ipoib_params.recv_queue_size;
	config->channels = min3(min(IPOIB_DEFAULT_CHANNELS, num_online_cpus()),
				min(dev->num_tx_queues, dev->num_rx_queues),
				max_t(unsigned int, priv->ca->num_comp_vectors, 1));
	config->transport = READ_ONCE(ipoib_params.default_transport);
	config->connected = READ_ONCE(ipoib_params.default_connected) &&
			    !ipoib_check_mode(priv, true, NULL);
}
