// SPDX-License-Identifier: GPL-2.0
/* The netdev operations, and the settings that sysfs and netlink share. */
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include "admin/iface.h"
#include "admin/settings.h"
#include "netdev/tx.h"

#define IPOIB_WATCHDOG_TIME	(10 * HZ)
#define IPOIB_TX_QUEUE_LEN	256
#define IPOIB_NO_RECEIVE_QUEUES	"the adapter has no SRQ and max_nonsrq_conn_qp is 0"

/* Whatever the adapter lacks, the peer or ipoib_tx_build() makes up for. */
#define IPOIB_FEATURES (NETIF_F_SG | NETIF_F_HW_CSUM | NETIF_F_RXCSUM | NETIF_F_TSO | \
			NETIF_F_TSO6 | NETIF_F_TSO_ECN | NETIF_F_GSO_UDP_L4)

/* A bond calls this with its own netdev, so it must not look at @dev's private data. */
static int ipoib_header_create(struct sk_buff *skb, struct net_device *dev, unsigned short type,
			       const void *daddr, const void *saddr, unsigned int len)
{
	struct ipoib_addr *dest = skb_push(skb, IPOIB_HARD_HEADER_LEN);

	*(struct ipoib_encap *)(dest + 1) = (struct ipoib_encap) { htons(type) };
	if (daddr)
		memcpy(dest, daddr, sizeof(*dest));
	else
		memset(dest, 0, sizeof(*dest));
	return IPOIB_HARD_HEADER_LEN;
}

static const struct header_ops ipoib_header_ops = {
	.create = ipoib_header_create,
};

static unsigned int ipoib_allowed_mtu(const struct ipoib_dev *priv)
{
	return min_not_zero(priv->config.mtu,
			    priv->config.connected ? IPOIB_CM_MTU : priv->port.ud_mtu);
}

/* In datagram mode the port sets the maximum, and the broadcast group may allow less. */
static int ipoib_change_mtu(struct net_device *dev, int mtu)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	priv->config.mtu = mtu;
	WRITE_ONCE(dev->mtu, ipoib_allowed_mtu(priv));
	if (dev->mtu != mtu)
		netdev_info(dev, "the broadcast group limits the MTU to %u\n", dev->mtu);
	return 0;
}

void ipoib_update_mtu(struct ipoib_dev *priv)
{
	unsigned int chosen = priv->config.mtu;
	struct net_device *dev = priv->dev;

	dev->max_mtu = priv->config.connected ? IPOIB_CM_MTU : priv->port.max_ud_mtu;
	if (dev->reg_state != NETREG_REGISTERED) {
		dev->mtu = ipoib_allowed_mtu(priv);
		return;
	}
	dev_set_mtu(dev, ipoib_allowed_mtu(priv));
	priv->config.mtu = chosen;
}

int ipoib_check_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack)
{
	if (!connected || ipoib_srq_is_possible(priv))
		return 0;

	NL_SET_ERR_MSG(extack, "Connected mode is unavailable: " IPOIB_NO_RECEIVE_QUEUES);
	netdev_warn(priv->dev, "connected mode is unavailable, using datagrams: %s\n",
		    IPOIB_NO_RECEIVE_QUEUES);
	return -EOPNOTSUPP;
}

int ipoib_set_mode(struct ipoib_dev *priv, bool connected, struct netlink_ext_ack *extack)
{
	int err = ipoib_check_mode(priv, connected, extack);

	ASSERT_RTNL();

	if (err || connected == priv->config.connected)
		return err;

	WRITE_ONCE(priv->config.connected, connected);
	if (connected || priv->config.mtu > priv->port.max_ud_mtu)
		priv->config.mtu = 0;
	ipoib_update_mtu(priv);
	ipoib_peers_kick_all(priv);
	return 0;
}

void ipoib_set_transport(struct ipoib_dev *priv, bool use_uc)
{
	if (use_uc == priv->config.use_uc)
		return;

	WRITE_ONCE(priv->config.use_uc, use_uc);
	ipoib_port_sync(priv);
	ipoib_cm_renew(priv);
}

void ipoib_set_umcast(struct ipoib_dev *priv, bool umcast)
{
	WRITE_ONCE(priv->config.umcast, umcast);
	ipoib_mcast_resync(priv);
}

static int ipoib_stop(struct net_device *dev)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	netif_tx_disable(dev);
	ipoib_port_sync(priv);
	ipoib_pmtu_wait(&priv->pmtu);
	ipoib_channels_disable(priv);
	return 0;
}

/* Succeeds even if the port cannot be used yet: the carrier tells, and the driver keeps trying. */
static int ipoib_open(struct net_device *dev)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	ipoib_channels_enable(priv);
	netif_tx_start_all_queues(dev);
	ipoib_port_sync(priv);
	return 0;
}

static int ipoib_create_tables(struct ipoib_dev *priv)
{
	int err = ipoib_peers_init(priv);

	if (err)
		return err;
	err = ipoib_mcast_init(priv);
	if (err)
		ipoib_peers_destroy(priv);
	return err;
}

static void ipoib_destroy_tables(struct ipoib_dev *priv)
{
	ipoib_mcast_destroy(priv);
	ipoib_peers_destroy(priv);
}

static int ipoib_create_verbs(struct ipoib_dev *priv)
{
	int err;

	priv->pd = ib_alloc_pd(priv->ca, 0);
	if (IS_ERR(priv->pd))
		return PTR_ERR(priv->pd);

	err = ipoib_ud_create(priv);
	if (err)
		goto free_pd;
	err = ipoib_port_init(priv);
	if (!err)
		return 0;

	ipoib_ud_destroy(priv);
free_pd:
	ib_dealloc_pd(priv->pd);
	return err;
}

static int ipoib_init(struct net_device *dev)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	int err;

	ipoib_channels_init(priv);
	ipoib_ahs_init(priv);
	ipoib_pmtu_init(&priv->pmtu);
	ipoib_cm_init(priv);
	err = ipoib_create_tables(priv);
	if (err)
		return err;
	err = ipoib_create_verbs(priv);
	if (err) {
		ipoib_destroy_tables(priv);
		return err;
	}

	ipoib_update_mtu(priv);
	netif_carrier_off(dev);
	if (priv->parent)
		dev_hold(priv->parent->dev);
	return 0;
}

/* All that belongs to the adapter goes here, under RTNL, so that it is gone before the adapter. */
static void ipoib_uninit(struct net_device *dev)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	ipoib_iface_forget(priv);
	/* First, since the QP's events queue the port's work. */
	ipoib_ud_destroy(priv);
	ipoib_port_destroy(priv);
	/* A QP that could not be reset has kept its sends' address handles until now. */
	ipoib_ahs_reap_all(priv);
	ib_dealloc_pd(priv->pd);
}

static void ipoib_destructor(struct net_device *dev)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	ipoib_destroy_tables(priv);
	if (priv->parent)
		dev_put(priv->parent->dev);
}

void ipoib_tx_timed_out(struct ipoib_dev *priv)
{
	ipoib_count(priv, IPOIB_TX_TIMEOUTS);
	ipoib_warn(priv, "the adapter has stopped sending datagrams; restarting the UD QP\n");
	ipoib_port_notify(priv, IPOIB_PORT_UD_FAILED);
}

static void ipoib_tx_timeout(struct net_device *dev, unsigned int queue)
{
	ipoib_tx_timed_out(netdev_priv(dev));
}

static void ipoib_set_rx_mode(struct net_device *dev)
{
	ipoib_mcast_resync(netdev_priv(dev));
}

/* Whether we trust a peer's checksums is agreed when a connection is made. */
static int ipoib_set_features(struct net_device *dev, netdev_features_t features)
{
	bool renew = (dev->features ^ features) & NETIF_F_RXCSUM;

	WRITE_ONCE(dev->features, features);
	if (renew)
		ipoib_cm_renew(netdev_priv(dev));
	return 0;
}

static void ipoib_set_guid(struct ipoib_dev *priv, __be64 guid)
{
	priv->config.guid = guid;
	ipoib_port_sync(priv);
}

/* Only the GUID is ours to choose. Children follow their parent. */
static int ipoib_set_address(struct net_device *dev, void *sockaddr)
{
	const u8 *bytes = sockaddr + offsetof(struct sockaddr, sa_data);
	const unsigned int guid_at = INFINIBAND_ALEN - sizeof(__be64);
	struct ipoib_dev *priv = netdev_priv(dev), *child;
	__be64 guid = get_unaligned((const __be64 *)(bytes + guid_at));

	if (memcmp(bytes + 1, dev->dev_addr + 1, guid_at - 1) || !guid) {
		netdev_warn(dev, "only the GUID, the last 8 bytes of the address, can be set\n");
		return -EINVAL;
	}

	ipoib_set_guid(priv, guid);
	list_for_each_entry(child, &ipoib_interfaces, node)
		if (child->parent == priv)
			ipoib_set_guid(child, guid);
	return 0;
}

static int ipoib_get_iflink(const struct net_device *dev)
{
	const struct ipoib_dev *priv = netdev_priv(dev);

	return READ_ONCE((priv->parent ?: priv)->dev->ifindex);
}

static int ipoib_set_vf_link_state(struct net_device *dev, int vf, int state)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	return ib_set_vf_link_state(priv->ca, vf, priv->port.num, state);
}

static int ipoib_get_vf_config(struct net_device *dev, int vf, struct ifla_vf_info *info)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	int err = ib_get_vf_config(priv->ca, vf, priv->port.num, info);

	if (!err) {
		memcpy(info->mac, dev->dev_addr, INFINIBAND_ALEN);
		info->vf = vf;
	}
	return err;
}

static int ipoib_get_vf_stats(struct net_device *dev, int vf, struct ifla_vf_stats *stats)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	return ib_get_vf_stats(priv->ca, vf, priv->port.num, stats);
}

static int ipoib_set_vf_guid(struct net_device *dev, int vf, u64 guid, int type)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	if (type == IFLA_VF_IB_NODE_GUID || type == IFLA_VF_IB_PORT_GUID)
		return ib_set_vf_guid(priv->ca, vf, priv->port.num, guid, type);
	return -EINVAL;
}

static int ipoib_get_vf_guid(struct net_device *dev, int vf, struct ifla_vf_guid *node,
			     struct ifla_vf_guid *port)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	return ib_get_vf_guid(priv->ca, vf, priv->port.num, node, port);
}

static const struct net_device_ops ipoib_netdev_ops = {
	.ndo_init = ipoib_init,
	.ndo_uninit = ipoib_uninit,
	.ndo_open = ipoib_open,
	.ndo_stop = ipoib_stop,
	.ndo_start_xmit = ipoib_start_xmit,
	.ndo_tx_timeout = ipoib_tx_timeout,
	.ndo_get_stats64 = ipoib_stats_get64,
	.ndo_change_mtu = ipoib_change_mtu,
	.ndo_set_features = ipoib_set_features,
	.ndo_set_rx_mode = ipoib_set_rx_mode,
	.ndo_set_mac_address = ipoib_set_address,
	.ndo_get_iflink = ipoib_get_iflink,
	.ndo_set_vf_link_state = ipoib_set_vf_link_state,
	.ndo_get_vf_config = ipoib_get_vf_config,
	.ndo_get_vf_stats = ipoib_get_vf_stats,
	.ndo_set_vf_guid = ipoib_set_vf_guid,
	.ndo_get_vf_guid = ipoib_get_vf_guid,
};

bool ipoib_netdev_is_ours(const struct net_device *dev)
{
	return dev->netdev_ops == &ipoib_netdev_ops;
}

void ipoib_netdev_setup(struct net_device *dev)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	priv->dev = dev;
	INIT_LIST_HEAD(&priv->node);
	ratelimit_state_init(&priv->log_limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

	dev->netdev_ops = &ipoib_netdev_ops;
	dev->ethtool_ops = &ipoib_ethtool_ops;
	dev->header_ops = &ipoib_header_ops;
	dev->priv_destructor = ipoib_destructor;
	dev->needs_free_netdev = true;

	dev->type = ARPHRD_INFINIBAND;
	dev->addr_len = INFINIBAND_ALEN;
	dev->hard_header_len = IPOIB_HARD_HEADER_LEN;
	dev->min_mtu = ETH_MIN_MTU;
	dev->max_mtu = IPOIB_CM_MTU;
	dev->tx_queue_len = IPOIB_TX_QUEUE_LEN;
	dev->watchdog_timeo = IPOIB_WATCHDOG_TIME;
	dev->flags = IFF_BROADCAST | IFF_MULTICAST;
	dev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	dev->hw_features = IPOIB_FEATURES;
	dev->features = IPOIB_FEATURES | NETIF_F_HIGHDMA | NETIF_F_VLAN_CHALLENGED;
	/* A bond takes its features from these. */
	dev->vlan_features = IPOIB_FEATURES | NETIF_F_HIGHDMA;
	/* Reporting a path MTU needs the route. */
	netif_keep_dst(dev);
}
