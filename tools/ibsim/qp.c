// SPDX-License-Identifier: GPL-2.0
/* Queue pairs and their state machine. */
#include <linux/delay.h>

#include "ibsim.h"

#define FIRST_QPN	0x48
#define NETDEV_QPNS	0x810000
#define MAX_DELAY_MS	10000U

static const char *const state_names[] = {
	[IB_QPS_RESET] = "RESET", [IB_QPS_INIT] = "INIT", [IB_QPS_RTR] = "RTR",
	[IB_QPS_RTS] = "RTS", [IB_QPS_SQD] = "SQD", [IB_QPS_SQE] = "SQE", [IB_QPS_ERR] = "ERR",
};

/* Outlives an adapter, so that its numbers differ after a replug. Guarded by its qps' lock. */
static u32 next_qpn[IBSIM_MAX_ADAPTERS], next_netdev_qpn[IBSIM_MAX_ADAPTERS];

void ibsim_qp_numbers_init(struct ibsim_adapter *adapter)
{
	if (!adapter->flavour.qpns_restart)
		return;
	next_qpn[adapter->index] = 0;
	next_netdev_qpn[adapter->index] = 0;
}

static void ibsim_qp_event(struct ibsim_irq *irq, unsigned int cause)
{
	struct ib_qp *qp = &container_of(irq, struct ibsim_qp, events)->ib;
	struct ib_event event = { .device = qp->device, .element.qp = qp, .event = cause };

	if (qp->event_handler)
		qp->event_handler(&event, qp->qp_context);
}

static enum ibsim_object object_kind(const struct ibsim_qp *qp)
{
	return qp->mad ? IBSIM_QP_MAD : IBSIM_QP_UD + qp->transport;
}

static int set_type(struct ibsim_qp *qp, const struct ib_qp_init_attr *init)
{
	const struct ibsim_flavour *flavour = &qp->adapter->flavour;
	u32 ud_flags = (flavour->csum == IBSIM_CSUM_ON ? IB_QP_CREATE_IPOIB_UD_LSO : 0) |
		       (flavour->block_loopback ? IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK : 0) |
		       (flavour->netdev == IBSIM_HFI1 ? IB_QP_CREATE_NETDEV_USE : 0);

	qp->mad = init->qp_type == IB_QPT_SMI || init->qp_type == IB_QPT_GSI;
	if (qp->mad || init->qp_type == IB_QPT_UD)
		qp->transport = IBSIM_UD;
	else if (init->qp_type == IB_QPT_RC)
		qp->transport = IBSIM_RC;
	else if (init->qp_type == IB_QPT_UC && qp->adapter->flavour.uc)
		qp->transport = IBSIM_UC;
	else
		return -EOPNOTSUPP;

	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->lso = init->create_flags & IB_QP_CREATE_IPOIB_UD_LSO;
	qp->blocks_loopback = init->create_flags & IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	qp->for_netdev = init->create_flags & IB_QP_CREATE_NETDEV_USE;
	if (init->create_flags & ~(init->qp_type == IB_QPT_UD ? ud_flags : 0))
		return -EOPNOTSUPP;
	return 0;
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
	return ibsim_verb_fails(adapter, IBSIM_FAIL_CREATE_QP) ? -ENOMEM : 0;
}

/* Gives the QP a number, by which packets find it. ibsim_qp_withdraw() undoes it. */
int ibsim_qp_publish(struct ibsim_qp *qp)
{
	struct xa_limit limit = XA_LIMIT(FIRST_QPN, NETDEV_QPNS - 1);
	struct ibsim_adapter *adapter = qp->adapter;
	u32 *next = &next_qpn[adapter->index];
	int err;

	if (qp->for_netdev) {
		limit = XA_LIMIT(NETDEV_QPNS + FIRST_QPN, NETDEV_QPNS + U16_MAX);
		next = &next_netdev_qpn[adapter->index];
	}
	err = xa_alloc_cyclic(&adapter->qps, &qp->ib.qp_num, qp, limit, next, GFP_KERNEL);
	if (err < 0)
		return err;
	ibsim_count_object(adapter, object_kind(qp), 1);
	return 0;
}

static int publish_mad_qp(struct ibsim_qp *qp, u32 port_number)
{
	qp->ib.qp_num = qp->ib.qp_type == IB_QPT_GSI;
	qp->port = ibsim_port(&qp->adapter->ib, port_number);
	to_pd(qp->ib.pd)->management = true;
	spin_lock_irq(&ibsim_lock);
	qp->port->mad_qp[qp->ib.qp_num] = qp;
	qp->adapter->count.live[IBSIM_QP_MAD]++;
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static void delay_creation(struct ibsim_adapter *adapter)
{
	u32 ms;

	spin_lock_irq(&ibsim_lock);
	ms = min(adapter->faults[IBSIM_DELAY_CREATE_QP], MAX_DELAY_MS);
	adapter->count.of[IBSIM_FAULTS_FIRED] += !!ms;
	spin_unlock_irq(&ibsim_lock);
	if (ms)
		msleep(ms);
}

static void free_queues(struct ibsim_qp *qp)
{
	ibsim_queue_free(qp->adapter, &qp->sq);
	ibsim_queue_free(qp->adapter, &qp->rq);
}

void ibsim_qp_init(struct ibsim_qp *qp, struct ibsim_adapter *adapter)
{
	qp->adapter = adapter;
	qp->port = &adapter->ports[0];
	INIT_LIST_HEAD(&qp->ready);
	ibsim_timer_init(&qp->retry, ibsim_retry);
	ibsim_irq_init(&qp->events, adapter->index, ibsim_qp_event);
}

static int ibsim_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	const struct ib_qp_cap *cap = &init->cap;
	struct ibsim_qp *qp = to_qp(ibqp);
	int err;

	ibsim_qp_init(qp, to_adapter(ibqp->device));
	qp->attr.cap = *cap;
	delay_creation(qp->adapter);
	err = set_type(qp, init);
	/* The MAD layer never asks about limits, and no real adapter's are that low. */
	if (!err && !qp->mad)
		err = check_limits(qp->adapter, init);
	if (!err)
		err = ibsim_queue_init(&qp->sq, ibqp->pd, cap->max_send_wr, cap->max_send_sge,
				       qp->lso ? IBSIM_MAX_LSO_HEADER : 0);
	if (!err && !init->srq)
		err = ibsim_queue_init(&qp->rq, ibqp->pd, cap->max_recv_wr, cap->max_recv_sge, 0);
	if (!err)
		err = qp->mad ? publish_mad_qp(qp, init->port_num) : ibsim_qp_publish(qp);
	if (err)
		free_queues(qp);
	return err;
}

/* Takes the QP away from the engine. */
void ibsim_qp_halt(struct ibsim_qp *qp)
{
	ibsim_timer_stop(&qp->retry);
	list_del_init(&qp->ready);
}

static void reset(struct ibsim_qp *qp)
{
	ibsim_qp_halt(qp);
	ibsim_discard_work(qp);
	qp->attr = (struct ib_qp_attr) { .qp_state = IB_QPS_RESET, .cap = qp->attr.cap };
	qp->retries = 0;
	qp->rnr_retries = 0;
	qp->reached_rts = false;
	qp->established = false;
	qp->last_wqe_due = false;
}

void ibsim_qp_withdraw(struct ibsim_qp *qp)
{
	struct ib_qp *ibqp = &qp->ib;

	spin_lock_irq(&ibsim_lock);
	/* The real adapter would wait here for ever. */
	if (qp->netdev && !qp->hidden) {
		ibsim_violation(qp->adapter, "QP %u destroyed while its netdev is open",
				ibqp->qp_num);
		ibsim_netdev_release_qp(qp->netdev);
	}
	if (qp->attachments) {
		ibsim_violation(qp->adapter, "QP %u destroyed while attached to %u groups",
				ibqp->qp_num, qp->attachments);
		ibsim_detach_all(qp);
	}
	reset(qp);
	if (qp->mad)
		qp->port->mad_qp[ibqp->qp_num] = NULL;
	spin_unlock_irq(&ibsim_lock);

	if (!qp->mad)
		xa_erase(&qp->adapter->qps, ibqp->qp_num);
	/* This takes ibsim_lock, and so also waits for whoever had found the QP. */
	ibsim_irq_disable(&qp->events);
	ibsim_count_object(qp->adapter, object_kind(qp), -1);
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

void ibsim_qp_fatal(struct ibsim_qp *qp)
{
	if (qp->hidden || qp->attr.qp_state == IB_QPS_RESET || qp->attr.qp_state == IB_QPS_ERR)
		return;
	ibsim_qp_set_error(qp);
	ibsim_irq_raise(&qp->events, IB_EVENT_QP_FATAL);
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
	    (attr->path_mtu < IB_MTU_256 || attr->path_mtu > qp->port->info.inittypereply_mtucap))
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
				       qp->ib.qp_num, state_names[from], state_names[to], mask);
	}
	bad = bad_attribute(qp, attr, mask);
	if (bad)
		return ibsim_violation(qp->adapter, "QP %u: bad %s", qp->ib.qp_num, bad);
	if (to == IB_QPS_SQD)
		return -EOPNOTSUPP;
	return !qp->mad && ibsim_fault(qp->adapter, IBSIM_FAIL_MODIFY_QP) ? -EIO : 0;
}

static void store_attributes(struct ibsim_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct ib_qp_attr *kept = &qp->attr;

	if (mask & IB_QP_ACCESS_FLAGS)
		kept->qp_access_flags = attr->qp_access_flags;
	if (mask & IB_QP_PKEY_INDEX)
		kept->pkey_index = attr->pkey_index;
	if (mask & IB_QP_PORT)
		kept->port_num = attr->port_num;
	if (mask & IB_QP_QKEY)
		kept->qkey = attr->qkey;
	if (mask & IB_QP_AV)
		kept->ah_attr = attr->ah_attr;
	if (mask & IB_QP_PATH_MTU)
		kept->path_mtu = attr->path_mtu;
	if (mask & IB_QP_TIMEOUT)
		kept->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		kept->retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		kept->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_RQ_PSN)
		kept->rq_psn = attr->rq_psn;
	if (mask & IB_QP_SQ_PSN)
		kept->sq_psn = attr->sq_psn;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		kept->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		kept->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (mask & IB_QP_MIN_RNR_TIMER)
		kept->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_DEST_QPN)
		kept->dest_qp_num = attr->dest_qp_num;
	kept->ah_attr.grh.sgid_attr = NULL;
	if (mask & IB_QP_PORT)
		qp->port = ibsim_port(qp->ib.device, attr->port_num);
}

static void enter(struct ibsim_qp *qp, enum ib_qp_state state)
{
	/* Whatever was posted before the error does not survive the recovery. */
	if (qp->attr.qp_state == IB_QPS_SQE && state == IB_QPS_RTS)
		ibsim_flush(qp);
	qp->failed = false;
	if (state == IB_QPS_RESET)
		reset(qp);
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
	spin_lock_irq(&ibsim_lock);
	to = mask & IB_QP_STATE ? attr->qp_state : qp->attr.qp_state;
	err = check_transition(qp, to, attr, mask);
	if (!err) {
		store_attributes(qp, attr, mask);
		enter(qp, to);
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

static unsigned long pending_sends(const struct ibsim_qp *qp)
{
	return qp->sq.posted - qp->sq.done + (qp->netdev ? ibsim_netdev_pending(qp->netdev) : 0);
}

void ibsim_show_qps(struct seq_file *file, struct ibsim_adapter *adapter)
{
	struct ibsim_qp *qp;
	unsigned long qpn;

	lockdep_assert_held(&ibsim_lock);
	xa_for_each(&adapter->qps, qpn, qp) {
		const struct ib_qp_attr *attr = &qp->attr;

		seq_printf(file, "qpn=%lu type=%s state=%s port=%u pkey=%#x ", qpn,
			   ibsim_transport_names[qp->transport], state_names[attr->qp_state],
			   qp->port->number, qp->port->pkeys[attr->pkey_index]);
		seq_printf(file, "remote_lid=%u remote_qpn=%u passive=%d srq=%d access=%#x ",
			   attr->ah_attr.ib.dlid, attr->dest_qp_num, qp->passive, !!qp->ib.srq,
			   attr->qp_access_flags);
		seq_printf(file, "timeout=%u retry_cnt=%u rnr_retry=%u min_rnr_timer=%u ",
			   attr->timeout, attr->retry_cnt, attr->rnr_retry, attr->min_rnr_timer);
		seq_printf(file, "send_vector=%u recv_vector=%u ", vector_of(qp->ib.send_cq),
			   vector_of(qp->ib.recv_cq));
		seq_printf(file, "pending=%lu sent=%llu received=%llu\n", pending_sends(qp),
			   qp->sent, qp->received);
		if (seq_has_overflowed(file))
			break;
	}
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
