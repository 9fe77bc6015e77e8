// SPDX-License-Identifier: GPL-2.0
/* A ConnectX as one of the simulator's adapters. */
#include <linux/kallsyms.h>

#include "cx.h"

/* mlx5's own, which are the same for all functions. */
static int (*cx_real_params)(struct ib_device *device, port_t port, enum rdma_netdev_t type,
			     struct rdma_netdev_alloc_params *params);
static int (*cx_real_setup)(struct ib_device *device, port_t port, struct net_device *dev,
			    void *param);

static int cx_setup_for_owner(struct ib_device *device, port_t port, struct net_device *dev,
			      void *param)
{
	const struct ibsim_flavour *flavour = &cx_function_of(device->dev.parent)->adapter.flavour;
	bool for_ib_ipoib = flavour->owner == IBSIM_OWNER_IB_IPOIB;
	char symbol[KSYM_NAME_LEN];

	/* This names the function's module too. */
	snprintf(symbol, sizeof(symbol), "%ps", dev->header_ops->create);
	if (!!strstr(symbol, "[ib_ipoib]") != for_ib_ipoib)
		return -EOPNOTSUPP;
	return cx_real_setup(device, port, dev, param);
}

static int cx_params_for_owner(struct ib_device *device, port_t port, enum rdma_netdev_t type,
			       struct rdma_netdev_alloc_params *params)
{
	int err = cx_real_params(device, port, type, params);

	if (err)
		return err;
	cx_real_setup = params->initialize_rdma_netdev;
	params->initialize_rdma_netdev = cx_setup_for_owner;
	return 0;
}

/*
 * The hosts of a guest share one kernel, so both IPoIB drivers see every adapter, and mlx5 serves
 * whichever comes first. This hides the accelerated path from the driver that is not the host's.
 * It runs before either has been told of @device.
 */
void cx_reserve_netdev(struct ib_device *device)
{
	struct cx_function *fn = cx_function_of(device->dev.parent);

	if (!fn || fn->adapter.flavour.owner == IBSIM_OWNER_ANY ||
	    !device->ops.rdma_netdev_get_params ||
	    device->ops.rdma_netdev_get_params == cx_params_for_owner)
		return;
	cx_real_params = device->ops.rdma_netdev_get_params;
	device->ops.rdma_netdev_get_params = cx_params_for_owner;
}

static struct ibsim_adapter *cx_alloc(void)
{
	struct cx_function *fn = vzalloc(sizeof(*fn));
	int kind;

	if (!fn)
		return NULL;
	mutex_init(&fn->firmware);
	INIT_LIST_HEAD(&fn->qps);
	INIT_LIST_HEAD(&fn->unarmed_cqs);
	for (kind = 0; kind < CX_KINDS; kind++)
		xa_init_flags(&fn->objects[kind], XA_FLAGS_ALLOC);
	return &fn->adapter;
}

static void cx_free(struct ibsim_adapter *adapter)
{
	int kind;

	for (kind = 0; kind < CX_KINDS; kind++)
		xa_destroy(&to_function(adapter)->objects[kind]);
	vfree(to_function(adapter));
}

static int cx_add(struct ibsim_adapter *adapter)
{
	struct cx_function *fn = to_function(adapter);
	int err = cx_watch(fn);

	if (err)
		return err;
	ibsim_irq_use_engine(&adapter->ports->events, cx_port_event);
	err = cx_commands_init(fn) ?: cx_bus_add(fn);
	if (err)
		cx_unwatch(fn);
	return err;
}

static void cx_remove(struct ibsim_adapter *adapter)
{
	WRITE_ONCE(adapter->closing, true);
	cx_bus_remove(to_function(adapter));
	cx_unwatch(to_function(adapter));
}

static u64 cx_count_objects(struct cx_function *fn, enum cx_kind kind)
{
	struct cx_object *object;
	unsigned long id;
	u64 count = 0;

	xa_for_each(&fn->objects[kind], id, object)
		count++;
	return count;
}

static void cx_take_stock(struct ibsim_adapter *adapter)
{
	u64 *count = adapter->count.of;
	struct cx_function *fn = to_function(adapter);
	unsigned long id;
	struct cx_rq *srq;
	struct cx_qp *qp;

	adapter->count.live[IBSIM_PD] = cx_count_objects(fn, CX_PD);
	adapter->count.live[IBSIM_MR] = cx_count_objects(fn, CX_MKEY);
	count[IBSIM_POSTED_RECEIVES] = 0;
	if (fn->dead)
		return;
	list_for_each_entry(qp, &fn->qps, node)
		if (!qp->base.mad && qp->base.attr.qp_state != IB_QPS_RESET)
			count[IBSIM_POSTED_RECEIVES] += cx_posted(&qp->receives);
	xa_for_each(&fn->objects[CX_RMP], id, srq)
		count[IBSIM_POSTED_RECEIVES] += cx_posted(&srq->ring);
}

/* What happens inside mlx5_ib, out of the device's sight, and what only a slow host agent has. */
static const char *const cx_lacking[] = {
	"fail_create_ah", "fail_post", "fail_netdev", "delay_sma", "ah", "discarded_completions",
	"leaked_srq_buffers", NULL
};

const struct ibsim_verbs ibsim_connectx_verbs = {
	.alloc = cx_alloc,
	.add = cx_add,
	.remove = cx_remove,
	.free = cx_free,
	.lacks = cx_lacking,
	.serve = cx_serve,
	.report_send = cx_report_send,
	.receive = cx_receive,
	.multicast = ibsim_multicast_to_port,
	.fail = ibsim_qp_set_error,
	.take_stock = cx_take_stock,
	.show_queues = ibsim_show_queues,
	.show_groups = ibsim_show_groups,
};
