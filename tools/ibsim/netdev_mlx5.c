// SPDX-License-Identifier: GPL-2.0
/* The mlx5-like netdev: it replaces the ULP's operations, and has a QP that verbs cannot reach. */
#include <linux/rtnetlink.h>

#include "netdev.h"

#define RECEIVING_QKEY	0xb1b
#define DEFAULT_TX_SIZE	256
#define DEFAULT_RX_SIZE	512
#define FEATURES	(NETIF_F_SG | NETIF_F_IP_CSUM | NETIF_F_IPV6_CSUM | NETIF_F_GRO | \
			 NETIF_F_TSO | NETIF_F_TSO6 | NETIF_F_RXCSUM | NETIF_F_RXHASH)

static void check_locked(struct ibsim_netdev *netdev, const char *operation)
{
	if (!ibsim_ops_are_locked(netdev->dev))
		ibsim_misuse(netdev, "%s without the lock of the netdev's operations", operation);
}

static void set_qp_state(struct ibsim_netdev *netdev, enum ib_qp_state state)
{
	spin_lock_irq(&ibsim_lock);
	netdev->hidden.attr.qp_state = state;
	netdev->hidden.attr.pkey_index = netdev->pkey_index;
	netdev->adapter->count.of[IBSIM_NETDEV_OPENS] += state == IB_QPS_RTS;
	spin_unlock_irq(&ibsim_lock);
}

static int ibsim_mlx5_open(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	struct ibsim_rings *rings;
	int err;

	check_locked(netdev, "open");
	err = ibsim_netdev_may_open(netdev);
	if (err)
		return err;
	rings = ibsim_rings_alloc(netdev, &netdev->layout);
	if (!rings)
		return -ENOMEM;
	netdev->open = true;
	set_qp_state(netdev, IB_QPS_RTS);
	ibsim_channels_start(netdev, rings);
	return 0;
}

static void close_mlx5(struct ibsim_netdev *netdev)
{
	netdev->open = false;
	netif_carrier_off(netdev->dev);
	ibsim_rings_free(netdev, ibsim_channels_stop(netdev));
	set_qp_state(netdev, IB_QPS_RESET);
}

static int ibsim_mlx5_stop(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);

	check_locked(netdev, "stop");
	ibsim_check_poison(netdev);
	if (netdev->open)
		close_mlx5(netdev);
	return 0;
}

static int set_queue_counts(struct net_device *dev, u32 channels)
{
	return netif_set_real_num_queues(dev, channels, channels);
}

static int apply_layout(struct ibsim_netdev *netdev, const struct ibsim_layout *layout)
{
	int err = 0;

	if (layout->channels != netdev->layout.channels)
		err = set_queue_counts(netdev->dev, layout->channels);
	if (!err)
		netdev->layout = *layout;
	return err;
}

/* An open netdev loses its carrier for the while, and whatever is in its rings. */
int ibsim_mlx5_change_layout(struct ibsim_netdev *netdev, const struct ibsim_layout *layout)
{
	bool carrier = netif_carrier_ok(netdev->dev);
	struct ibsim_rings *rings, *old_rings;
	int err;

	check_locked(netdev, "reconfiguration");
	if (!netdev->open)
		return apply_layout(netdev, layout);
	rings = ibsim_rings_alloc(netdev, layout);
	if (!rings)
		return -ENOMEM;
	netif_carrier_off(netdev->dev);
	old_rings = ibsim_channels_stop(netdev);
	err = apply_layout(netdev, layout);
	ibsim_channels_start(netdev, err ? old_rings : rings);
	ibsim_rings_free(netdev, err ? rings : old_rings);
	if (carrier)
		netif_carrier_on(netdev->dev);
	return err;
}

static int ibsim_mlx5_change_mtu(struct net_device *dev, int mtu)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	struct ibsim_layout layout = netdev->layout;
	int err;

	if (mtu < ETH_MIN_MTU || mtu > ibsim_largest_mtu(netdev))
		return ibsim_misuse(netdev, "change_mtu to %d, beyond its limits", mtu);
	if (ibsim_fault(netdev->adapter, IBSIM_FAIL_NETDEV_MTU))
		return -ENOMEM;
	layout.mtu = mtu;
	err = netdev->child ? 0 : ibsim_mlx5_change_layout(netdev, &layout);
	if (!err)
		WRITE_ONCE(dev->mtu, mtu);
	return err;
}

/* The parent on @netdev's PCI function. Each port is a function. */
static struct ibsim_netdev *find_parent(const struct ibsim_netdev *netdev)
{
	struct ibsim_netdev *other;

	lockdep_assert_held(&ibsim_lock);
	list_for_each_entry(other, &netdev->adapter->netdevs, node)
		if (other->is_parent && other->function == netdev->function &&
		    other->hidden.port == netdev->hidden.port)
			return other;
	return NULL;
}

static struct net_device *linked_device(struct net_device *dev)
{
	const struct net_device_ops *ops = dev->netdev_ops;

	ASSERT_RTNL();
	if (!ops->ndo_get_iflink)
		return NULL;
	return __dev_get_by_index(dev_net(dev), ops->ndo_get_iflink(dev));
}

static int join_parent(struct ibsim_netdev *netdev)
{
	struct net_device *linked = linked_device(netdev->dev);
	struct ibsim_netdev *parent;
	int err = 0;

	spin_lock_irq(&ibsim_lock);
	parent = find_parent(netdev);
	if (!parent || parent->dev != linked) {
		err = ibsim_misuse(netdev, "a child's iflink does not name its parent");
	} else if (netdev->dev->num_rx_queues < linked->real_num_rx_queues) {
		pr_notice("%s: a child needs its parent's %u receive queues, and has %u\n",
			  netdev->adapter->name, linked->real_num_rx_queues,
			  netdev->dev->num_rx_queues);
		err = -EINVAL;
	} else {
		netdev->parent = parent;
		parent->children++;
	}
	spin_unlock_irq(&ibsim_lock);
	return err;
}

static int ibsim_mlx5_init(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	u8 qpn[3];
	int err;

	err = ibsim_netdev_may_init(netdev);
	if (!err && netdev->child)
		err = join_parent(netdev);
	if (err)
		return err;
	put_unaligned_be24(netdev->hidden.ib.qp_num, qpn);
	dev_addr_mod(dev, 1, qpn, sizeof(qpn));
	ibsim_netdev_set_stage(netdev, IBSIM_INITIALIZED);
	return 0;
}

static void ibsim_mlx5_uninit(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);

	if (netdev->open) {
		ibsim_misuse(netdev, "ndo_uninit while open");
		ibsim_lock_ops(dev);
		close_mlx5(netdev);
		ibsim_unlock_ops(dev);
	}
	spin_lock_irq(&ibsim_lock);
	if (netdev->parent)
		netdev->parent->children--;
	netdev->parent = NULL;
	spin_unlock_irq(&ibsim_lock);
	ibsim_netdev_set_stage(netdev, IBSIM_UNINITIALIZED);
}

static void ibsim_mlx5_get_stats(struct net_device *dev, struct rtnl_link_stats64 *stats)
{
	const struct ibsim_netdev *netdev = to_netdev(dev);

	stats->rx_packets = ibsim_netdev_stat(netdev, IBSIM_RX_PACKETS);
	stats->rx_bytes = ibsim_netdev_stat(netdev, IBSIM_RX_BYTES);
	stats->tx_packets = ibsim_netdev_stat(netdev, IBSIM_TX_PACKETS);
	stats->tx_bytes = ibsim_netdev_stat(netdev, IBSIM_TX_BYTES);
	stats->tx_dropped = ibsim_netdev_stat(netdev, IBSIM_TX_DROPPED);
}

static const struct net_device_ops mlx5_ops = {
	.ndo_init = ibsim_mlx5_init,
	.ndo_uninit = ibsim_mlx5_uninit,
	.ndo_open = ibsim_mlx5_open,
	.ndo_stop = ibsim_mlx5_stop,
	.ndo_change_mtu = ibsim_mlx5_change_mtu,
	.ndo_get_stats64 = ibsim_mlx5_get_stats,
#ifdef HAVE_HWTSTAMP_NDOS
	.ndo_hwtstamp_get = ibsim_get_stamping,
	.ndo_hwtstamp_set = ibsim_set_stamping,
#else
	.ndo_eth_ioctl = ibsim_stamping_ioctl,
#endif
};

/* It takes effect at the next open. */
static void ibsim_mlx5_set_id(struct net_device *dev, int index)
{
	struct ibsim_netdev *netdev = to_netdev(dev);

	if (ibsim_netdev_takes_id(netdev, index))
		netdev->pkey_index = index;
}

static int ibsim_mlx5_attach(struct net_device *dev, struct ib_device *device, union ib_gid *mgid,
			     u16 mlid, int set_qkey, u32 qkey)
{
	struct ibsim_netdev *netdev = to_netdev(dev);

	if (set_qkey)
		WRITE_ONCE(netdev->qkey, qkey);
	return ibsim_mcast_ops.attach_mcast(&netdev->hidden.ib, mgid, mlid);
}

static int ibsim_mlx5_detach(struct net_device *dev, struct ib_device *device, union ib_gid *mgid,
			     u16 mlid)
{
	return ibsim_mcast_ops.detach_mcast(&to_netdev(dev)->hidden.ib, mgid, mlid);
}

/* Only ndo_uninit counts: the core may run the destructors of one batch in any order. */
static void orphan_children(struct ibsim_netdev *netdev)
{
	struct ibsim_netdev *other;

	spin_lock_irq(&ibsim_lock);
	netdev->is_parent = false;
	if (netdev->children)
		ibsim_misuse(netdev, "parent freed before its child");
	list_for_each_entry(other, &netdev->adapter->netdevs, node)
		if (other->parent == netdev)
			other->parent = NULL;
	spin_unlock_irq(&ibsim_lock);
}

static void ibsim_mlx5_destructor(struct net_device *dev)
{
	struct ibsim_netdev *netdev = ibsim_netdev_to_destroy(dev);

	if (!netdev)
		return;
	if (netdev->stage == IBSIM_INITIALIZED)
		ibsim_mlx5_uninit(dev);
	orphan_children(netdev);
	ibsim_qp_withdraw(&netdev->hidden);
	ibsim_netdev_destroy(netdev);
}

static void choose_role(struct ibsim_netdev *netdev)
{
	spin_lock_irq(&ibsim_lock);
	/* Each ULP has header_ops of its own, and has set them by now. */
	if (!netdev->adapter->flavour.shared_function)
		netdev->function = netdev->dev->header_ops;
	netdev->child = find_parent(netdev);
	netdev->is_parent = !netdev->child;
	spin_unlock_irq(&ibsim_lock);
}

static void set_defaults(struct ibsim_netdev *netdev)
{
	const struct net_device *dev = netdev->dev;

	netdev->max_channels = min3(netdev->channel_count, dev->num_rx_queues, dev->num_tx_queues);
	netdev->layout = (struct ibsim_layout) {
		.channels = netdev->max_channels, .mtu = ibsim_largest_mtu(netdev),
		.tx_size = DEFAULT_TX_SIZE, .rx_size = DEFAULT_RX_SIZE,
	};
	netdev->coalesce = (struct ethtool_coalesce) {
		.rx_coalesce_usecs = 8, .rx_max_coalesced_frames = 128,
		.tx_coalesce_usecs = 8, .tx_max_coalesced_frames = 128,
		.use_adaptive_rx_coalesce = 1, .use_adaptive_tx_coalesce = 1,
	};
	netdev->hidden.attr.qkey = RECEIVING_QKEY;
}

static void take_over(struct ibsim_netdev *netdev)
{
	struct net_device *dev = netdev->dev;
	struct rdma_netdev *rn = netdev_priv(dev);

	netif_carrier_off(dev);
	dev->min_mtu = ETH_MIN_MTU;
	dev->max_mtu = netdev->layout.mtu;
	dev->mtu = netdev->layout.mtu;
	dev->hw_features |= FEATURES;
	dev->netdev_ops = &mlx5_ops;
	dev->ethtool_ops = netdev->child ? &ibsim_child_ethtool_ops : &ibsim_parent_ethtool_ops;
	dev->priv_destructor = ibsim_mlx5_destructor;
	dev->needs_free_netdev = true;
	ibsim_request_ops_lock(dev);
	rn->hca = &netdev->adapter->ib;
	rn->send = ibsim_netdev_send;
	rn->attach_mcast = ibsim_mlx5_attach;
	rn->detach_mcast = ibsim_mlx5_detach;
	rn->set_id = ibsim_mlx5_set_id;
}

int ibsim_mlx5_setup(struct ib_device *device, port_t port, struct net_device *dev, void *unused)
{
	u32 channels = to_adapter(device)->flavour.netdev_channels;
	struct ibsim_netdev *netdev = ibsim_netdev_create(device, port, dev, channels);
	int err;

	if (IS_ERR(netdev))
		return PTR_ERR(netdev);
	set_defaults(netdev);
	err = set_queue_counts(dev, netdev->layout.channels) ?: ibsim_qp_publish(&netdev->hidden);
	if (err) {
		ibsim_netdev_destroy(netdev);
		return err;
	}
	choose_role(netdev);
	take_over(netdev);
	return 0;
}
