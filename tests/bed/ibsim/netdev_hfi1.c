// SPDX-License-Identifier: GPL-2.0
/* The netdev's operations. They wrap the ULP's, and it sends in the name of the ULP's QP. */
#include "netdev.h"

#define RX_SIZE		2048
#define MAX_TX_SIZE	65536U

static u32 addressed_qpn(const struct ibsim_netdev *netdev)
{
	return get_unaligned_be24(netdev->dev->dev_addr + 1);
}

/* The real one steers to the QPN that ndo_init found, until ndo_uninit finds the same. */
static int check_steering(struct ibsim_netdev *netdev, const char *operation)
{
	if (addressed_qpn(netdev) == netdev->steered_qpn)
		return 0;
	return ibsim_misuse(netdev, "%s with another QPN than ndo_init", operation);
}

/* The QP that the address names. One in RESET cannot be found. */
static struct ibsim_qp *addressed_qp(struct ibsim_netdev *netdev)
{
	struct ibsim_qp *qp;

	lockdep_assert_held(&ibsim_lock);
	qp = xa_load(&netdev->adapter->qps, addressed_qpn(netdev));
	if (!qp || qp->transport != IBSIM_UD || qp->attr.qp_state == IB_QPS_RESET)
		return NULL;
	return qp;
}

static int hold_qp(struct ibsim_netdev *netdev)
{
	struct ibsim_qp *qp;
	int err = 0;

	spin_lock_irq(&ibsim_lock);
	qp = addressed_qp(netdev);
	if (qp && !qp->netdev) {
		qp->netdev = netdev;
		netdev->qp = qp;
		netdev->adapter->count.of[IBSIM_NETDEV_OPENS]++;
	} else {
		err = ibsim_misuse(netdev, "open, but the address names no UD QP out of RESET");
	}
	spin_unlock_irq(&ibsim_lock);
	return err;
}

void ibsim_netdev_release_qp(struct ibsim_netdev *netdev)
{
	lockdep_assert_held(&ibsim_lock);
	if (!netdev->qp->hidden)
		netdev->qp->netdev = NULL;
	netdev->qp = &netdev->hidden;
}

static int start(struct ibsim_netdev *netdev)
{
	struct ibsim_rings *rings = ibsim_rings_alloc(netdev);
	int err;

	if (!rings)
		return -ENOMEM;
	err = check_steering(netdev, "open") ?: hold_qp(netdev);
	if (err) {
		ibsim_rings_free(netdev, rings);
		return err;
	}
	netdev->open = true;
	ibsim_channels_start(netdev, rings);
	return 0;
}

static int ibsim_hfi1_open(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	int err;

	err = ibsim_netdev_may_open(netdev) ?: netdev->inner_ops->ndo_open(dev);
	if (err)
		return err;
	err = start(netdev);
	if (err)
		netdev->inner_ops->ndo_stop(dev);
	return err;
}

static void close_hfi1(struct ibsim_netdev *netdev)
{
	netdev->open = false;
	ibsim_rings_free(netdev, ibsim_channels_stop(netdev));
	spin_lock_irq(&ibsim_lock);
	ibsim_netdev_release_qp(netdev);
	spin_unlock_irq(&ibsim_lock);
}

static int ibsim_hfi1_stop(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);

	ibsim_check_poison(netdev);
	if (!netdev->open)
		return 0;
	close_hfi1(netdev);
	return netdev->inner_ops->ndo_stop(dev);
}

static int ibsim_hfi1_init(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	int err;

	err = ibsim_netdev_may_init(netdev) ?: netdev->inner_ops->ndo_init(dev);
	if (err)
		return err;
	netdev->steered_qpn = addressed_qpn(netdev);
	ibsim_begin_own_counts(dev);
	ibsim_netdev_set_stage(netdev, IBSIM_INITIALIZED);
	return 0;
}

static void ibsim_hfi1_uninit(struct net_device *dev)
{
	struct ibsim_netdev *netdev = to_netdev(dev);

	if (netdev->open) {
		ibsim_misuse(netdev, "ndo_uninit while open");
		close_hfi1(netdev);
	}
	if (netdev->stage == IBSIM_INITIALIZED)
		check_steering(netdev, "ndo_uninit");
	netdev->inner_ops->ndo_uninit(dev);
	ibsim_netdev_set_stage(netdev, IBSIM_UNINITIALIZED);
}

static const struct net_device_ops hfi1_ops = {
	.ndo_init = ibsim_hfi1_init,
	.ndo_uninit = ibsim_hfi1_uninit,
	.ndo_open = ibsim_hfi1_open,
	.ndo_stop = ibsim_hfi1_stop,
	.ndo_get_stats64 = ibsim_own_stats_op,
};

/* It takes effect at once, and keeps the P_Key that is at @index now. */
static void ibsim_hfi1_set_id(struct net_device *dev, int index)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	unsigned long flags;

	if (!ibsim_netdev_takes_id(netdev, index))
		return;
	spin_lock_irqsave(&ibsim_lock, flags);
	netdev->pkey = netdev->hidden.port->pkeys[index];
	spin_unlock_irqrestore(&ibsim_lock, flags);
}

/* The QP is the caller's own, so it stays. */
static struct ibsim_qp *multicast_qp(struct ibsim_netdev *netdev)
{
	struct ibsim_qp *qp;

	spin_lock_irq(&ibsim_lock);
	qp = addressed_qp(netdev);
	spin_unlock_irq(&ibsim_lock);
	return qp;
}

/*
 * The real adapter leaves the QP's own Q_Key alone, and so does the in-tree driver, which then
 * hears only groups whose Q_Key is 0. OpenSM's have another, so by default the QP is given it.
 */
static void take_qkey(struct ibsim_netdev *netdev, struct ibsim_qp *qp, u32 qkey)
{
	WRITE_ONCE(netdev->qkey, qkey);
	if (netdev->adapter->flavour.qp_keeps_qkey)
		return;
	spin_lock_irq(&ibsim_lock);
	qp->attr.qkey = qkey;
	spin_unlock_irq(&ibsim_lock);
}

static int ibsim_hfi1_attach(struct net_device *dev, struct ib_device *device, union ib_gid *mgid,
			     u16 mlid, int set_qkey, u32 qkey)
{
	struct ibsim_netdev *netdev = to_netdev(dev);
	struct ibsim_qp *qp = multicast_qp(netdev);

	if (!qp)
		return -EINVAL;
	if (set_qkey)
		take_qkey(netdev, qp, qkey);
	return ib_attach_mcast(&qp->ib, mgid, mlid);
}

static int ibsim_hfi1_detach(struct net_device *dev, struct ib_device *device, union ib_gid *mgid,
			     u16 mlid)
{
	struct ibsim_qp *qp = multicast_qp(to_netdev(dev));

	return qp ? ib_detach_mcast(&qp->ib, mgid, mlid) : -EINVAL;
}

/* The real one repairs nothing either. */
static void ibsim_hfi1_tx_timeout(struct net_device *dev, unsigned int queue)
{
	pr_info("%s: transmit queue %u timed out\n", to_netdev(dev)->adapter->name, queue);
}

static void ibsim_hfi1_destructor(struct net_device *dev)
{
	struct ibsim_netdev *netdev = ibsim_netdev_to_destroy(dev);

	if (!netdev)
		return;
	if (netdev->stage == IBSIM_INITIALIZED)
		ibsim_hfi1_uninit(dev);
	ibsim_netdev_destroy(netdev);
}

static void wrap(struct ibsim_netdev *netdev, u32 port)
{
	struct net_device *dev = netdev->dev;
	struct rdma_netdev *rn = netdev_priv(dev);

	netdev->inner_ops = dev->netdev_ops;
	dev->netdev_ops = &hfi1_ops;
	dev->priv_destructor = ibsim_hfi1_destructor;
	dev->needs_free_netdev = true;
	ibsim_let_core_count(dev);
	rn->hca = &netdev->adapter->ib;
	rn->port_num = port;
	rn->mtu = dev->mtu;
	rn->send = ibsim_netdev_send;
	rn->attach_mcast = ibsim_hfi1_attach;
	rn->detach_mcast = ibsim_hfi1_detach;
	rn->set_id = ibsim_hfi1_set_id;
	ibsim_set_tx_timeout(rn, ibsim_hfi1_tx_timeout);
}

int ibsim_hfi1_setup(struct ib_device *device, port_t port, struct net_device *dev, void *unused)
{
	const struct net_device_ops *ops = dev->netdev_ops;
	struct ibsim_adapter *adapter = to_adapter(device);
	struct ibsim_netdev *netdev;

	if (!ops || !ops->ndo_init || !ops->ndo_uninit || !ops->ndo_open || !ops->ndo_stop)
		return ibsim_violation(adapter, "netdev: no operations to wrap");
	netdev = ibsim_netdev_create(device, port, dev, dev->num_tx_queues);
	if (IS_ERR(netdev))
		return PTR_ERR(netdev);
	netdev->layout = (struct ibsim_layout) {
		.channels = dev->num_tx_queues,
		.tx_size = roundup_pow_of_two(clamp(dev->tx_queue_len, 1U, MAX_TX_SIZE - 1) + 1),
		.rx_size = RX_SIZE,
		.mtu = ibsim_largest_mtu(netdev) - IBSIM_ENCAP_LEN,
	};
	wrap(netdev, port);
	return 0;
}
