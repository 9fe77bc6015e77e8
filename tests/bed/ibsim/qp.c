// SPDX-License-Identifier: GPL-2.0
/* The simulator's own queue pairs, and their state machine. */
#include "ibsim.h"

#define NETDEV_QPNS	0x810000

/* Outlives an adapter, so that its numbers differ after a replug. Guarded by its qps' lock. */
static u32 next_qpn[IBSIM_MAX_ADAPTERS], next_netdev_qpn[IBSIM_MAX_ADAPTERS];

void ibsim_qp_numbers_init(struct ibsim_adapter *adapter)
{
	if (!adapter->flavour.qpns_restart)
		return;
	next_qpn[adapter->index] = 0;
	next_netdev_qpn[adapter->index] = 0;
}

static int check_limits(struct ibsim_adapter *adapter, const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;
	u32 requests = max(cap->max_send_wr, init->srq ? 0 : cap->max_recv_wr);
	u32 sges = max(cap->max_send_sge, init->srq ? 0 : cap->max_recv_sge);
	const u64 *live = adapter->count.live;

	if (!init->send_cq || !init->recv_cq)
		return ibsim_violation(adapter, "QP without a CQ");
	if (requests > adapter->flavour.max_qp_wr || sges > adapter->flavour.max_sge ||
	    (!init->srq && cap->max_recv_sge > adapter->flavour.max_recv_sge))
		return ibsim_violation(adapter, "QP beyond the limits: %u requests of %u SGEs",
				       requests, sges);
	if (cap->max_inline_data)
		return -EINVAL;
	/* A consumer cannot know that it is about to reach these, so they are no violation. */
	if (cap->max_send_wr * cap->max_send_sge > adapter->flavour.send_ring_sges ||
	    live[IBSIM_QP_UD] + live[IBSIM_QP_RC] + live[IBSIM_QP_UC] >= adapter->flavour.max_qp)
		return -ENOMEM;
	return ibsim_fault(adapter, IBSIM_FAIL_CREATE_QP) ? -ENOMEM : 0;
}

/* Gives the QP a number, by which packets find it. ibsim_qp_withdraw() undoes it. */
int ibsim_qp_publish(struct ibsim_qp *qp)
{
	struct xa_limit limit = XA_LIMIT(IBSIM_FIRST_QPN, NETDEV_QPNS - 1);
	struct ibsim_adapter *adapter = qp->adapter;
	u32 *next = &next_qpn[adapter->index];
	int err;

	if (qp->for_netdev) {
		limit = XA_LIMIT(NETDEV_QPNS + IBSIM_FIRST_QPN, NETDEV_QPNS + U16_MAX);
		next = &next_netdev_qpn[adapter->index];
	}
	err = xa_alloc_cyclic(&adapter->qps, &qp->ib.qp_num, qp, limit, next, GFP_KERNEL);
	if (err < 0)
		return err;
	ibsim_qp_announce(qp);
	return 0;
}

static int publish_mad_qp(struct ibsim_qp *qp)
{
	qp->ib.qp_num = qp->ib.qp_type == IB_QPT_GSI;
	to_pd(qp->ib.pd)->management = true;
	to_cq(qp->ib.send_cq)->management = true;
	to_cq(qp->ib.recv_cq)->management = true;
	ibsim_qp_announce(qp);
	return 0;
}

static void free_queues(struct ibsim_qp *qp)
{
	ibsim_queue_free(qp->adapter, &qp->sq);
	ibsim_queue_free(qp->adapter, &qp->rq);
}

static int ibsim_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	const struct ib_qp_cap *cap = &init->cap;
	struct ibsim_qp *qp = to_qp(ibqp);
	int err;

	ibsim_qp_init(qp, to_adapter(ibqp->device));
	qp->attr.cap = *cap;
	qp->sq.lkey = to_pd(ibqp->pd)->lkey;
	qp->rq.lkey = qp->sq.lkey;
	err = ibsim_qp_prepare(qp, init);
	/* The MAD layer never asks about limits, and no real adapter's are that low. */
	if (!err && !qp->mad)
		err = check_limits(qp->adapter, init);
	if (!err)
		err = ibsim_queue_init(&qp->sq, qp->adapter, cap->max_send_wr, cap->max_send_sge,
				       qp->lso ? IBSIM_MAX_LSO_HEADER : 0);
	if (!err && !init->srq)
		err = ibsim_queue_init(&qp->rq, qp->adapter, cap->max_recv_wr, cap->max_recv_sge,
				       0);
	if (!err)
		err = qp->mad ? publish_mad_qp(qp) : ibsim_qp_publish(qp);
	if (err)
		free_queues(qp);
	return err;
}

static int ibsim_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct ibsim_qp *qp = to_qp(ibqp);

	might_sleep();
	if (qp->mad)
		ibsim_stop_mad_handler(qp);
	ibsim_qp_withdraw(qp);
	free_queues(qp);
	return 0;
}

static void enter_error(struct ibsim_qp *qp)
{
	if (qp->attr.qp_state != IB_QPS_ERR)
		qp->last_wqe_due = qp->ib.srq;
	qp->attr.qp_state = IB_QPS_ERR;
	ibsim_qp_halt(qp);
	ibsim_schedule(qp);
}

void ibsim_qp_set_error(struct ibsim_qp *qp)
{
	qp->failed = true;
	enter_error(qp);
}

/* Returns the name of an attribute whose value is out of range, if there is one. */
static const char *bad_attribute(const struct ibsim_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	if ((mask & IB_QP_PORT) && !rdma_is_port_valid(qp->ib.device, attr->port_num))
		return "port";
	if ((mask & IB_QP_PKEY_INDEX) && attr->pkey_index >= IBSIM_PKEYS)
		return "P_Key index";
	if ((mask & IB_QP_AV) && attr->ah_attr.port_num != qp->port->number)
		return "port in its path";
	if ((mask & IB_QP_PATH_MTU) &&
	    (attr->path_mtu < IB_MTU_256 ||
	     attr->path_mtu > ibsim_flavour_mtu(&qp->adapter->flavour)))
		return "path MTU";
	if ((mask & IB_QP_DEST_QPN) && attr->dest_qp_num > IBSIM_24_BITS)
		return "destination QPN";
	if ((mask & IB_QP_TIMEOUT) && attr->timeout > 31)
		return "ACK timeout";
	if ((mask & IB_QP_MIN_RNR_TIMER) && attr->min_rnr_timer > 31)
		return "RNR timer";
	if ((mask & IB_QP_RETRY_CNT) && attr->retry_cnt > 7)
		return "retry count";
	if ((mask & IB_QP_RNR_RETRY) && attr->rnr_retry > 7)
		return "RNR retry count";
	return NULL;
}

static int check_transition(struct ibsim_qp *qp, enum ib_qp_state to,
			    const struct ib_qp_attr *attr, int mask)
{
	enum ib_qp_state from = qp->attr.qp_state;
	const char *bad;

	if (to > IB_QPS_ERR)
		return ibsim_violation(qp->adapter, "QP %u: no such state %u", qp->ib.qp_num, to);
	if (!ib_modify_qp_is_ok(from, to, qp->ib.qp_type, mask)) {
		/* Losing a race with an error is no fault, and nor is stopping a QP twice. */
		if (qp->failed || (from == IB_QPS_RESET && to == IB_QPS_ERR))
			return -EINVAL;
		return ibsim_violation(qp->adapter, "QP %u: illegal transition %s to %s, mask %#x",
				       qp->ib.qp_num, ibsim_state_names[from],
				       ibsim_state_names[to], mask);
	}
	bad = bad_attribute(qp, attr, mask);
	if (bad)
		return ibsim_violation(qp->adapter, "QP %u: bad %s", qp->ib.qp_num, bad);
	if (to == IB_QPS_SQD)
		return -EOPNOTSUPP;
	return !qp->mad && ibsim_fault(qp->adapter, IBSIM_FAIL_MODIFY_QP) ? -EIO : 0;
}

void ibsim_qp_enter(struct ibsim_qp *qp, enum ib_qp_state state)
{
	/* Whatever was posted before the error does not survive the recovery. */
	if (qp->attr.qp_state == IB_QPS_SQE && state == IB_QPS_RTS)
		ibsim_flush(qp);
	qp->failed = false;
	if (state == IB_QPS_RESET)
		ibsim_qp_reset(qp);
	else if (state == IB_QPS_ERR)
		enter_error(qp);
	else
		qp->attr.qp_state = state;
	qp->reached_rts |= state == IB_QPS_RTS;
}

static int ibsim_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			   struct ib_udata *udata)
{
	struct ibsim_qp *qp = to_qp(ibqp);
	enum ib_qp_state to;
	int err;

	/* On hardware this is a firmware command. */
	might_sleep();
	if (!qp->mad)
		ibsim_firmware_command(qp->adapter);
	spin_lock_irq(&ibsim_lock);
	to = mask & IB_QP_STATE ? attr->qp_state : qp->attr.qp_state;
	err = check_transition(qp, to, attr, mask);
	if (!err) {
		ibsim_qp_store_attributes(qp, attr, mask);
		ibsim_qp_enter(qp, to);
	}
	spin_unlock_irq(&ibsim_lock);
	return err;
}

static int ibsim_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			  struct ib_qp_init_attr *init)
{
	struct ibsim_qp *qp = to_qp(ibqp);

	might_sleep();
	spin_lock_irq(&ibsim_lock);
	*attr = qp->attr;
	attr->cur_qp_state = attr->qp_state;
	attr->port_num = qp->port->number;
	spin_unlock_irq(&ibsim_lock);
	*init = (struct ib_qp_init_attr) {
		.qp_type = ibqp->qp_type, .cap = attr->cap, .srq = ibqp->srq,
		.send_cq = ibqp->send_cq, .recv_cq = ibqp->recv_cq,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
	};
	return 0;
}

static u32 vector_of(const struct ib_cq *cq)
{
	return cq ? to_cq(cq)->vector : 0;
}

void ibsim_show_queues(struct seq_file *file, const struct ibsim_qp *qp)
{
	u32 in_rings = qp->netdev ? ibsim_netdev_pending(qp->netdev) : 0;

	seq_printf(file, "max_send_wr=%u ", qp->attr.cap.max_send_wr);
	seq_printf(file, "send_vector=%u recv_vector=%u pending=%lu ", vector_of(qp->ib.send_cq),
		   vector_of(qp->ib.recv_cq), qp->sq.posted - qp->sq.done + in_rings);
}

#ifdef IBSIM_ON_5_10
/* There the provider allocates a QP. */
static struct ib_qp *ibsim_alloc_qp(struct ib_pd *pd, struct ib_qp_init_attr *init,
				    struct ib_udata *udata)
{
	struct ibsim_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	int err;

	if (!qp)
		return ERR_PTR(-ENOMEM);
	/* The core sets these too, but only afterwards. */
	qp->ib = (struct ib_qp) {
		.device = pd->device, .pd = pd, .qp_type = init->qp_type, .port = init->port_num,
		.send_cq = init->send_cq, .recv_cq = init->recv_cq, .srq = init->srq,
		.event_handler = init->event_handler, .qp_context = init->qp_context,
	};
	err = ibsim_create_qp(&qp->ib, init, udata);
	if (err)
		kfree(qp);
	return err ? ERR_PTR(err) : &qp->ib;
}

static int ibsim_free_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	ibsim_destroy_qp(ibqp, udata);
	kfree(to_qp(ibqp));
	return 0;
}
#endif

const struct ib_device_ops ibsim_qp_ops = {
#ifndef IBSIM_ON_5_10
	.create_qp = ibsim_create_qp,
	.destroy_qp = ibsim_destroy_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, ibsim_qp, ib),
#else
	.create_qp = ibsim_alloc_qp,
	.destroy_qp = ibsim_free_qp,
#endif
	.modify_qp = ibsim_modify_qp,
	.query_qp = ibsim_query_qp,
};
