// SPDX-License-Identifier: GPL-2.0
/* An adapter on the simulator's own verbs. */
#include <linux/module.h>

#include "ibsim.h"

static int ibsim_query_device(struct ib_device *device, struct ib_device_attr *attr,
			      struct ib_udata *udata)
{
	ibsim_describe_adapter(to_adapter(device), attr);
	return 0;
}

/* The core moves an adapter between namespaces only if it has this. Ours have no user contexts. */
static void ibsim_disassociate_ucontext(struct ib_ucontext *context)
{
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.disassociate_ucontext = ibsim_disassociate_ucontext,
	.query_device = ibsim_query_device,
};

static void set_ops(struct ibsim_adapter *adapter)
{
	struct ib_device *device = &adapter->ib;

	ib_set_device_ops(device, &device_ops);
	ib_set_device_ops(device, &ibsim_port_ops);
	ib_set_device_ops(device, &ibsim_sma_ops);
	ib_set_device_ops(device, &ibsim_verbs_ops);
	ib_set_device_ops(device, &ibsim_cq_ops);
	ib_set_device_ops(device, &ibsim_qp_ops);
	ib_set_device_ops(device, &ibsim_post_ops);
	ib_set_device_ops(device, &ibsim_mcast_ops);
	if (adapter->flavour.srq)
		ib_set_device_ops(device, &ibsim_srq_ops);
	if (adapter->flavour.moderation)
		ib_set_device_ops(device, &ibsim_moderation_ops);
	if (adapter->flavour.vf)
		ib_set_device_ops(device, &ibsim_vf_ops);
	if (adapter->flavour.netdev)
		ib_set_device_ops(device, &ibsim_netdev_ops);
}

static struct ibsim_adapter *own_alloc(void)
{
	struct ibsim_adapter *adapter = ib_alloc_device(ibsim_adapter, ib);

	if (adapter)
		INIT_LIST_HEAD(&adapter->netdevs);
	return adapter;
}

static int own_add(struct ibsim_adapter *adapter)
{
	struct device *dma = ibsim_dma_device(adapter);

	set_ops(adapter);
	return PTR_ERR_OR_ZERO(dma) ?: ib_register_device(&adapter->ib, adapter->name, dma);
}

static void own_remove(struct ibsim_adapter *adapter)
{
	ib_unregister_device(&adapter->ib);
	ibsim_settle_netdevs(adapter);
}

static void own_free(struct ibsim_adapter *adapter)
{
	ibsim_free_leaked_netdevs(adapter);
	ib_dealloc_device(&adapter->ib);
}

const struct ibsim_verbs ibsim_own_verbs = {
	.alloc = own_alloc,
	.add = own_add,
	.remove = own_remove,
	.free = own_free,
	.serve = ibsim_serve,
	.report_send = ibsim_report_send,
	.receive = ibsim_receive,
	.multicast = ibsim_multicast_to_port,
	.fail = ibsim_qp_set_error,
	.show_queues = ibsim_show_queues,
	.show_groups = ibsim_show_groups,
};
