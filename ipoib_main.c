// SPDX-License-Identifier: GPL-2.0
/*
 * The module, its InfiniBand client and its netdev operations. This is the top
 * layer: it hands the lower ones every callback that leads back up.
 */
#include <linux/if_arp.h>
#include <linux/module.h>

#include "ipoib.h"
#include "admin/counters.h"
#include "admin/debugfs.h"
#include "admin/ethtool.h"
#include "admin/genl.h"
#include "admin/iface.h"
#include "admin/lookup.h"
#include "admin/rtnl.h"
#include "admin/settings.h"
#include "admin/sysfs.h"
#include "admin/vf.h"
#include "ib/layout.h"
#include "neigh/arp.h"
#include "netdev/poll.h"
#include "netdev/tx.h"
#include "packet/header.h"
#include "packet/tunnel.h"

#define IPOIB_WATCHDOG_TIME	(10 * HZ)
#define IPOIB_TX_QUEUE_LEN	256

/*
 * These features are always on offer. If the adapter lacks a feature, the peer or ipoib_tx_build()
 * does the work instead.
 */
#define IPOIB_FEATURES (NETIF_F_SG | NETIF_F_HW_CSUM | NETIF_F_RXCSUM | NETIF_F_TSO | \
			NETIF_F_TSO6 | NETIF_F_TSO_ECN | NETIF_F_GSO_UDP_L4 | IPOIB_TUNNEL_FEATURES)

static const struct ipoib_peer_ops ipoib_peer_ops = {
	.step_conns = ipoib_cm_step,
	.retry = ipoib_tx_retry_peer,
};

static int ipoib_stop(struct net_device *dev)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	netif_tx_disable(dev);
	ipoib_port_sync(priv);
	ipoib_ud_close(priv, true);
	flush_work(&priv->pmtu.work);
	ipoib_channels_disable(priv);
	ipoib_iface_set_children(priv, false);
	return 0;
}

/*
 * Opening succeeds even if the port cannot be used yet. The carrier then stays off, and the port's
 * work item keeps trying to start the data path.
 */
static int ipoib_open(struct net_device *dev)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	ipoib_channels_enable(priv);
	netif_tx_start_all_queues(dev);
	ipoib_port_sync(priv);
	/*
	 * Ask the adapter about the port again, because an event may have been missed: the RDMA
	 * core drops a port event if the core fails to read the port itself.
	 */
	ipoib_port_notify(priv, IPOIB_PORT_ASK);
	ipoib_iface_set_children(priv, true);
	return 0;
}

static int ipoib_create_tables(struct ipoib_dev *priv)
{
	int err = ipoib_peers_init(priv, &ipoib_peer_ops);

	if (err)
		return err;
	err = ipoib_mcast_init(priv, ipoib_tx_retry_group);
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

static int ipoib_create_tables_and_verbs(struct ipoib_dev *priv)
{
	int err = ipoib_create_tables(priv);

	if (err)
		return err;
	err = ipoib_create_verbs(priv);
	if (err)
		ipoib_destroy_tables(priv);
	return err;
}

static int ipoib_create_layers(struct ipoib_dev *priv)
{
	int err;

	ipoib_pmtu_init(&priv->pmtu);
	ipoib_cm_init(priv);
	err = ipoib_ib_init(priv, ipoib_poll) ?: ipoib_create_tables_and_verbs(priv);
	if (err) {
		ipoib_channels_remove(priv);
		ipoib_channels_free(priv);
	}
	return err;
}

static int ipoib_init(struct net_device *dev)
{
	struct ipoib_dev *priv = ipoib_priv(dev);
	int err;

	priv->counts = alloc_percpu(struct ipoib_counts);
	priv->txqs = kvcalloc(dev->num_tx_queues, sizeof(*priv->txqs), GFP_KERNEL);
	err = priv->counts && priv->txqs ? ipoib_create_layers(priv) : -ENOMEM;
	if (err) {
		kvfree(priv->txqs);
		free_percpu(priv->counts);
		return err;
	}

	ipoib_arp_tap_add(priv);
	ipoib_ethtool_install(priv);
	ipoib_counters_install(priv);
	ipoib_debugfs_add(priv);
	netif_carrier_off(dev);
	if (priv->parent)
		dev_hold(priv->parent->dev);
	return 0;
}

/*
 * Every verbs object is freed here and not in the destructor, which can run
 * after the adapter is gone.
 */
static void ipoib_uninit(struct net_device *dev)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	ipoib_iface_forget(priv);
	ipoib_debugfs_remove(priv);
	ipoib_arp_tap_remove(priv);
	/* Destroy the UD QP first, because its events would queue the port's work item again. */
	ipoib_ud_destroy(priv);
	ipoib_port_destroy(priv);
	/* A QP that could not be reset has kept its sends' address handles until now. */
	ipoib_ahs_reap_all(priv);
	ib_dealloc_pd(priv->pd);
	ipoib_channels_remove(priv);
}

static void ipoib_destructor(struct net_device *dev)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	ipoib_ud_release(priv);
	ipoib_destroy_tables(priv);
	ipoib_channels_free(priv);
	kvfree(priv->txqs);
	free_percpu(priv->counts);
	/*
	 * Release the parent last. This reference is what ensures that a provider's children are
	 * released before their parent.
	 */
	if (priv->parent)
		dev_put(priv->parent->dev);
}

static void ipoib_tx_timeout(struct net_device *dev, unsigned int queue)
{
	ipoib_ud_report_timeout(ipoib_priv(dev), queue);
	ipoib_port_tx_timed_out(ipoib_priv(dev));
}

static void ipoib_set_rx_mode(struct net_device *dev)
{
	ipoib_mcast_resync(ipoib_priv(dev));
}

IPOIB_DEFINE_RX_MODE(ipoib_set_rx_mode)

static int ipoib_get_iflink(const struct net_device *dev)
{
	const struct ipoib_dev *priv = ipoib_priv(dev);

	return READ_ONCE((priv->parent ?: priv)->dev->ifindex);
}

static const struct net_device_ops ipoib_netdev_ops = {
	.ndo_init = ipoib_init,
	.ndo_uninit = ipoib_uninit,
	.ndo_open = ipoib_open,
	.ndo_stop = ipoib_stop,
	.ndo_start_xmit = ipoib_start_xmit,
	.ndo_select_queue = ipoib_select_queue,
	.ndo_tx_timeout = ipoib_tx_timeout,
	.ndo_get_stats64 = ipoib_counters_get64,
	.ndo_change_mtu = ipoib_port_change_mtu,
	.ndo_set_features = ipoib_set_features,
	.ndo_setup_tc = ipoib_setup_tc,
	IPOIB_RX_MODE_OP(ipoib_set_rx_mode),
	.ndo_set_mac_address = ipoib_iface_set_address,
	.ndo_get_iflink = ipoib_get_iflink,
	.ndo_set_vf_link_state = ipoib_set_vf_link_state,
	.ndo_get_vf_config = ipoib_get_vf_config,
	.ndo_get_vf_stats = ipoib_get_vf_stats,
	.ndo_set_vf_guid = ipoib_set_vf_guid,
	.ndo_get_vf_guid = ipoib_get_vf_guid,
};

/*
 * The setup callback for a new netdev. It must not use ipoib_priv(), because struct ipoib_dev has
 * not been placed in the netdev's private area yet.
 */
static void ipoib_netdev_setup(struct net_device *dev)
{
	dev->netdev_ops = &ipoib_netdev_ops;
	dev->header_ops = &ipoib_header_ops;
	dev->rtnl_link_ops = ipoib_rtnl_kind();
	dev->sysfs_groups[0] = &ipoib_sysfs_group;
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
	/* netpoll puts an Ethernet header on its packets, and cannot store a 20-byte address. */
	dev->priv_flags |= IFF_LIVE_ADDR_CHANGE | IFF_DISABLE_NETPOLL;
	dev->hw_features = IPOIB_FEATURES;
	dev->features = IPOIB_FEATURES | NETIF_F_HIGHDMA | NETIF_F_VLAN_CHALLENGED;
	/* A bond computes its own features from the vlan_features of its slaves. */
	dev->vlan_features = IPOIB_FEATURES | NETIF_F_HIGHDMA;
	dev->hw_enc_features = (IPOIB_FEATURES & ~NETIF_F_GSO_UDP_L4) | NETIF_F_HIGHDMA;
	netif_set_tso_max_size(dev, GSO_MAX_SIZE);
	/* Keep each packet's dst entry, which is needed to report a path MTU to the sender. */
	netif_keep_dst(dev);
}

static int ipoib_add_adapter(struct ib_device *ca)
{
	bool added = false;
	unsigned int port;

	rdma_for_each_port(ca, port) {
		int err;

		if (!rdma_protocol_ib(ca, port))
			continue;
		ipoib_rtnl_make_room(ca, port);
		err = ipoib_iface_add_port(ca, port);
		if (err)
			ibdev_warn(ca, "no IPoIB interface for port %u: %pe\n", port, ERR_PTR(err));
		added |= !err;
	}
	return added ? 0 : -EOPNOTSUPP;
}

static void ipoib_remove_adapter(struct ib_device *ca, void *client_data)
{
	ipoib_iface_remove_adapter(ca);
}

static struct ib_client ipoib_client = {
	.name = KBUILD_MODNAME,
	.add = ipoib_add_adapter,
	.remove = ipoib_remove_adapter,
	.get_net_dev_by_params = ipoib_lookup_netdev,
};

static int __init ipoib_register(void)
{
	int err = ipoib_rtnl_register(ipoib_netdev_setup);

	if (err)
		return err;
	err = ipoib_genl_register();
	if (err)
		goto unregister_rtnl;
	err = ipoib_debugfs_register();
	if (err)
		goto unregister_genl;
	ib_sa_register_client(&ipoib_sa_client);
	err = ib_register_client(&ipoib_client);
	if (!err)
		return 0;

	ib_sa_unregister_client(&ipoib_sa_client);
	ipoib_debugfs_unregister();
unregister_genl:
	ipoib_genl_unregister();
unregister_rtnl:
	ipoib_rtnl_unregister();
	return err;
}

static int __init ipoib_module_init(void)
{
	int err = ipoib_layout_check() ?: ipoib_workqueues_create();

	if (err)
		return err;

	ipoib_ifaces_init(ipoib_netdev_setup);
	err = ipoib_register();
	if (err)
		ipoib_workqueues_destroy();
	return err;
}

static void __exit ipoib_module_exit(void)
{
	ib_unregister_client(&ipoib_client);
	ib_sa_unregister_client(&ipoib_sa_client);
	ipoib_debugfs_unregister();
	ipoib_genl_unregister();
	ipoib_rtnl_unregister();
	ipoib_workqueues_destroy();
}

module_init(ipoib_module_init);
module_exit(ipoib_module_exit);

MODULE_DESCRIPTION("IP over InfiniBand, in datagram and connected mode");
MODULE_LICENSE("GPL");
MODULE_INFO(rdma_headers, IPOIB_RDMA_HEADERS);
MODULE_VERSION(IPOIB_VERSION);
#ifdef IPOIB_REPLACES_IN_TREE
MODULE_ALIAS_RTNL_LINK("ipoib");
#endif
