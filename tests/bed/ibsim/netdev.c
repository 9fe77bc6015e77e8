// SPDX-License-Identifier: GPL-2.0
/* The life of an accelerated netdev, and the order that the ULP has to keep in it. */
#include <linux/delay.h>

#include "netdev.h"

#define POISON			0x6b
#define DESTRUCTOR_WAIT_MS	10000

static bool step_fails(struct ibsim_adapter *adapter, enum ibsim_netdev_step step,
		       enum ibsim_fault fault)
{
	return adapter->flavour.netdev_fails == step || ibsim_fault(adapter, fault);
}

static int ibsim_netdev_params(struct ib_device *device, port_t port, enum rdma_netdev_t type,
			       struct rdma_netdev_alloc_params *params)
{
	struct ibsim_adapter *adapter = to_adapter(device);
	u32 channels = adapter->flavour.netdev_channels;

	if (type != RDMA_NETDEV_IPOIB)
		return -EOPNOTSUPP;
	if (!rdma_is_port_valid(device, port))
		return -EINVAL;
	if (step_fails(adapter, IBSIM_STEP_PARAMS, IBSIM_FAIL_NETDEV_PARAMS))
		return -ENOMEM;
	*params = (struct rdma_netdev_alloc_params) {
		.sizeof_priv = sizeof(struct ibsim_private),
		.txqs = channels,
		.rxqs = channels,
		.initialize_rdma_netdev = ibsim_hfi1_setup,
	};
	return 0;
}

const struct ib_device_ops ibsim_netdev_ops = {
	.rdma_netdev_get_params = ibsim_netdev_params,
};

static int check_private_area(struct ibsim_adapter *adapter, struct net_device *dev)
{
	struct ibsim_private *private = netdev_priv(dev);

	if (!ibsim_private_area_holds(dev, sizeof(*private)))
		return ibsim_violation(adapter, "netdev: private area too small");
	if (memchr_inv(private->poison, 0, sizeof(*private) - sizeof(private->rn)))
		return ibsim_violation(adapter, "netdev: private area written before the setup");
	return 0;
}

void ibsim_check_poison(struct ibsim_netdev *netdev)
{
	struct ibsim_private *private = netdev_priv(netdev->dev);

	if (!memchr_inv(private->poison, POISON, sizeof(private->poison)))
		return;
	ibsim_misuse(netdev, "private area overwritten");
	memset(private->poison, POISON, sizeof(private->poison));
}

static void init_hidden_qp(struct ibsim_netdev *netdev, u32 port)
{
	struct ibsim_qp *qp = &netdev->hidden;

	ibsim_qp_init(qp, netdev->adapter);
	qp->ib.device = &netdev->adapter->ib;
	qp->ib.qp_type = IB_QPT_UD;
	qp->port = ibsim_port(qp->ib.device, port);
	qp->transport = IBSIM_UD;
	qp->netdev = netdev;
	qp->hidden = true;
	netdev->qp = qp;
}

/* ibsim_netdev_destroy() undoes it. */
struct ibsim_netdev *ibsim_netdev_create(struct ib_device *device, u32 port,
					 struct net_device *dev, u32 channels)
{
	struct ibsim_adapter *adapter = to_adapter(device);
	struct ibsim_private *private = netdev_priv(dev);
	struct ibsim_netdev *netdev;
	size_t bytes = struct_size(netdev, channels, channels);

	if (check_private_area(adapter, dev))
		return ERR_PTR(-EINVAL);
	if (step_fails(adapter, IBSIM_STEP_SETUP, IBSIM_FAIL_NETDEV_SETUP))
		return ERR_PTR(-ENOMEM);
	netdev = ibsim_ring_alloc(adapter, bytes);
	if (!netdev)
		return ERR_PTR(-ENOMEM);
	memset(netdev, 0, bytes);
	netdev->dev = dev;
	netdev->adapter = adapter;
	netdev->layout.channels = channels;
	init_hidden_qp(netdev, port);
	ibsim_channels_add(netdev);

	memset(private->poison, POISON, sizeof(private->poison));
	private->adapter = adapter;
	private->netdev = netdev;
	spin_lock_irq(&ibsim_lock);
	list_add_tail(&netdev->node, &adapter->netdevs);
	adapter->count.live[IBSIM_NETDEV]++;
	spin_unlock_irq(&ibsim_lock);
	return netdev;
}

/* What a destructor starts with. NULL if it has run before. */
struct ibsim_netdev *ibsim_netdev_to_destroy(struct net_device *dev)
{
	struct ibsim_private *private = netdev_priv(dev);

	if (!private->netdev)
		ibsim_violation(private->adapter, "netdev: destructor run twice");
	else if (private->netdev->stage == IBSIM_INITIALIZED)
		ibsim_misuse(private->netdev, "destructor run before ndo_uninit");
	return private->netdev;
}

static size_t size_of(const struct ibsim_netdev *netdev)
{
	return struct_size(netdev, channels, netdev->layout.channels);
}

void ibsim_netdev_destroy(struct ibsim_netdev *netdev)
{
	struct ibsim_private *private = netdev_priv(netdev->dev);
	struct ibsim_adapter *adapter = netdev->adapter;

	ibsim_check_poison(netdev);
	ibsim_channels_remove(netdev);
	private->netdev = NULL;
	/* Its removal may be waiting for just this netdev. */
	get_device(&adapter->ib.dev);
	spin_lock_irq(&ibsim_lock);
	list_del(&netdev->node);
	adapter->count.live[IBSIM_NETDEV]--;
	spin_unlock_irq(&ibsim_lock);
	ibsim_ring_free(adapter, netdev, size_of(netdev));
	put_device(&adapter->ib.dev);
}

void ibsim_netdev_set_stage(struct ibsim_netdev *netdev, enum ibsim_stage stage)
{
	spin_lock_irq(&ibsim_lock);
	netdev->stage = stage;
	spin_unlock_irq(&ibsim_lock);
}

int ibsim_netdev_may_init(struct ibsim_netdev *netdev)
{
	ibsim_check_poison(netdev);
	if (netdev->stage == IBSIM_INITIALIZED)
		return ibsim_misuse(netdev, "ndo_init run twice");
	return step_fails(netdev->adapter, IBSIM_STEP_INIT, IBSIM_FAIL_NETDEV_INIT) ? -ENOMEM : 0;
}

int ibsim_netdev_may_open(struct ibsim_netdev *netdev)
{
	ibsim_check_poison(netdev);
	if (netdev->stage != IBSIM_INITIALIZED)
		return ibsim_misuse(netdev, "open before ndo_init");
	if (netdev->open)
		return ibsim_misuse(netdev, "open while open");
	if (!netdev->has_id)
		return ibsim_misuse(netdev, "open before set_id");
	return ibsim_fault(netdev->adapter, IBSIM_FAIL_NETDEV_OPEN) ? -ENOMEM : 0;
}

bool ibsim_netdev_takes_id(struct ibsim_netdev *netdev, int index)
{
	if (index < 0 || index >= IBSIM_PKEYS)
		return !ibsim_misuse(netdev, "set_id with %#x, which is no P_Key index", index);
	netdev->has_id = true;
	return true;
}

static bool destructor_is_due(struct ibsim_adapter *adapter)
{
	struct ibsim_netdev *netdev;
	bool due = false;

	spin_lock_irq(&ibsim_lock);
	list_for_each_entry(netdev, &adapter->netdevs, node)
		due |= netdev->stage == IBSIM_UNINITIALIZED;
	spin_unlock_irq(&ibsim_lock);
	return due;
}

/*
 * For a removal, once the ULPs have let go. A netdev that another task has just unregistered is
 * destroyed by that task, a little later. Those that remain are leaks, which the engine must leave.
 */
void ibsim_settle_netdevs(struct ibsim_adapter *adapter)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(DESTRUCTOR_WAIT_MS);
	struct ibsim_netdev *netdev;

	while (destructor_is_due(adapter) && time_before(jiffies, deadline))
		msleep(20);
	spin_lock_irq(&ibsim_lock);
	list_for_each_entry(netdev, &adapter->netdevs, node)
		ibsim_qp_halt(&netdev->hidden);
	spin_unlock_irq(&ibsim_lock);
}

/* When the module goes. Their net_devices may be gone already. */
void ibsim_free_leaked_netdevs(struct ibsim_adapter *adapter)
{
	struct ibsim_netdev *netdev, *next;

	list_for_each_entry_safe(netdev, next, &adapter->netdevs, node)
		ibsim_ring_free(adapter, netdev, size_of(netdev));
}
