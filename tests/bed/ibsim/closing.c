// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping the RDMA core's MAD layer out of its own races when an adapter is removed.
 *
 * It frees a port's agents, then its QPs, and only then waits for its completion handler. A handler
 * that is still running answers through a freed agent, or posts a receive to a freed QP. No
 * hardware driver prevents that, but an emulated CPU can stand still for the whole removal. So the
 * adapter does the waiting, and the checks on posting stay the same for every QP.
 */
#include "ibsim.h"

/* The MAD QPs come and go only under the plug mutex, which the caller holds. */
static struct ib_cq *mad_cq(struct ibsim_port *port)
{
	return port->mad_qp[0] ? port->mad_qp[0]->ib.recv_cq : NULL;
}

static int ibsim_client_add(struct ib_device *device)
{
	cx_reserve_netdev(device);
	if (device->ops.owner != THIS_MODULE)
		return -EOPNOTSUPP;

	/* A move to another namespace removes all clients, and then adds them again. */
	WRITE_ONCE(to_adapter(device)->closing, false);
	return 0;
}

/* Clients are removed newest first: this follows the drivers, and precedes the MAD layer. */
static void ibsim_stop_answering(struct ib_device *device, void *unused)
{
	u32 number;

	WRITE_ONCE(to_adapter(device)->closing, true);
	rdma_for_each_port(device, number) {
		struct ib_cq *cq = mad_cq(ibsim_port(device, number));

		if (cq)
			flush_work(&cq->work);
	}
}

struct ib_client ibsim_closing_client = {
	.name = "ibsim",
	.add = ibsim_client_add,
	.remove = ibsim_stop_answering,
};

/* Whether to keep a MAD from the core, which answers every Get and Set. Responses still pass. */
bool ibsim_too_late_to_answer(struct ibsim_adapter *adapter, const struct ib_mad_hdr *header)
{
	return READ_ONCE(adapter->closing) &&
	       (header->method == IB_MGMT_METHOD_GET || header->method == IB_MGMT_METHOD_SET);
}

/*
 * The core waits for the SA to answer its multicast leaves, for up to 13 s. Without a link no
 * answer can come, so refuse the sends, as an adapter that is gone does. For MAD QPs.
 */
bool ibsim_too_late_to_send(const struct ibsim_qp *qp)
{
	return READ_ONCE(qp->adapter->closing) && !ibsim_link_carries_data(qp->port);
}

/* Before a MAD QP is destroyed. The port's other one shares the CQ, and goes with it. */
void ibsim_stop_mad_handler(struct ibsim_qp *qp)
{
	/* Else a late interrupt could queue the handler again, even after ib_free_cq()'s wait. */
	ibsim_cq_silence(qp->ib.recv_cq);
	cancel_work_sync(&qp->ib.recv_cq->work);
}
