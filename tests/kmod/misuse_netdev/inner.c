// SPDX-License-Identifier: GPL-2.0
/* The operations that the netdev wraps: they look after a UD QP. */
#include "ulp.h"

static int inner_init(struct net_device *dev)
{
	struct interface *interface = to_interface(dev);
	struct ib_cq_init_attr cq_attr = { .cqe = 2 };
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD, .create_flags = IB_QP_CREATE_NETDEV_USE,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	__be32 qpn;

	interface->cq = ib_create_cq(ulp_pd->device, NULL, NULL, NULL, &cq_attr);
	if (IS_ERR(interface->cq))
		return PTR_ERR(interface->cq);
	attr.send_cq = interface->cq;
	attr.recv_cq = interface->cq;
	interface->qp = ib_create_qp(ulp_pd, &attr);
	if (IS_ERR(interface->qp)) {
		ib_destroy_cq(interface->cq);
		return PTR_ERR(interface->qp);
	}
	qpn = cpu_to_be32(interface->qp->qp_num);
	dev_addr_mod(dev, 0, &qpn, sizeof(qpn));
	return 0;
}

static void inner_uninit(struct net_device *dev)
{
	struct interface *interface = to_interface(dev);

	if (interface->qp)
		ib_destroy_qp(interface->qp);
	ib_destroy_cq(interface->cq);
}

static int inner_open(struct net_device *dev)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = 1, .qkey = QKEY };
	struct interface *interface = to_interface(dev);

	if (interface->leaves_qp_in_reset)
		return 0;
	return ib_modify_qp(interface->qp, &attr,
			    IB_QP_STATE | IB_QP_PORT | IB_QP_QKEY | IB_QP_PKEY_INDEX);
}

static int inner_stop(struct net_device *dev)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RESET };
	struct ib_qp *qp = to_interface(dev)->qp;

	return qp ? ib_modify_qp(qp, &attr, IB_QP_STATE) : 0;
}

const struct net_device_ops inner_ops = {
	.ndo_init = inner_init,
	.ndo_uninit = inner_uninit,
	.ndo_open = inner_open,
	.ndo_stop = inner_stop,
};
