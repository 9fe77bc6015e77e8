// SPDX-License-Identifier: GPL-2.0
/* Following what rdmavt does with a queue pair. */
#include "rvt.h"

static void answer_doorbell(struct irq_work *work)
{
	struct ibsim_qp *end = &container_of(work, struct ibsim_rvt_qp, doorbell)->end;

	spin_lock(&ibsim_lock);
	/* A QP that waits for the link is flushed all the same. */
	if (end->attr.qp_state == IB_QPS_ERR)
		ibsim_qp_halt(end);
	ibsim_schedule(end);
	spin_unlock(&ibsim_lock);
}

static bool ring_doorbell(struct rvt_qp *qp)
{
	struct ibsim_rvt_qp *priv = qp->priv;

	return irq_work_queue(&priv->doorbell);
}

static void send_now(struct rvt_qp *qp)
{
	ring_doorbell(qp);
}

static void *alloc_end(struct rvt_dev_info *rdi, struct rvt_qp *qp)
{
	struct ibsim_rvt_qp *priv = kzalloc(sizeof(*priv), GFP_KERNEL);

	if (!priv)
		return ERR_PTR(-ENOMEM);
	ibsim_qp_init(&priv->end, to_adapter(&rdi->ibdev));
	priv->end.handle = &qp->ibqp;
	priv->doorbell = IRQ_WORK_INIT_HARD(answer_doorbell);
	return priv;
}

static int announce_end(struct rvt_dev_info *rdi, struct rvt_qp *qp, struct ib_qp_init_attr *init)
{
	struct ibsim_rvt_qp *priv = qp->priv;
	struct ibsim_qp *end = &priv->end;
	int err = ibsim_qp_prepare(end, init);

	if (err)
		return err;
	end->ib.qp_num = qp->ibqp.qp_num;
	end->ib.qp_type = init->qp_type;
	end->ib.recv_cq = init->recv_cq;
	end->ib.srq = init->srq;
	if (end->mad) {
		to_rvt_adapter(&rdi->ibdev)->management_pds[init->port_num - 1] = qp->ibqp.pd;
	} else {
		if (ibsim_fault(end->adapter, IBSIM_FAIL_CREATE_QP))
			return -ENOMEM;
		err = xa_insert(&end->adapter->qps, end->ib.qp_num, end, GFP_KERNEL);
		if (err)
			return err;
	}
	ibsim_qp_announce(end);
	priv->announced = true;
	return 0;
}

static void free_end(struct rvt_dev_info *rdi, struct rvt_qp *qp)
{
	struct ibsim_rvt_qp *priv = qp->priv;

	irq_work_sync(&priv->doorbell);
	if (priv->announced)
		ibsim_qp_withdraw(&priv->end);
	kfree(priv);
}

static int check_change(struct rvt_qp *qp, struct ib_qp_attr *attr, int mask,
			struct ib_udata *udata)
{
	struct ibsim_qp *end = ibsim_from_rvt(qp);

	return !end->mad && ibsim_fault(end->adapter, IBSIM_FAIL_MODIFY_QP) ? -EIO : 0;
}

static void copy_state(struct rvt_qp *qp)
{
	lockdep_assert_held(&qp->s_lock);
	ibsim_from_rvt(qp)->attr.qp_state = qp->state;
}

static void copy_change(struct rvt_qp *qp, struct ib_qp_attr *attr, int mask,
			struct ib_udata *udata)
{
	ibsim_qp_store_attributes(ibsim_from_rvt(qp), attr, mask);
	copy_state(qp);
	if (ibsim_rvt_pending(ibsim_from_rvt(qp)))
		ring_doorbell(qp);
}

/* The MAD layer resets a QP only to destroy it, and closing.c says why its handler must stop. */
static void stop_mad_handler(struct rvt_qp *qp)
{
	if (ibsim_from_rvt(qp)->mad)
		disable_work_sync(&qp->ibqp.recv_cq->work);
}

/* rdmavt is about to take back the requests, so wait for the engine to let go of them. */
static void quiesce(struct rvt_qp *qp)
{
	spin_lock_irq(&ibsim_lock);
	ibsim_qp_reset(ibsim_from_rvt(qp));
	spin_unlock_irq(&ibsim_lock);
}

static int path_mtu_bytes(struct rvt_dev_info *rdi, struct rvt_qp *qp, struct ib_qp_attr *attr)
{
	return ib_mtu_enum_to_int(attr->path_mtu);
}

static u32 packet_bytes(struct rvt_dev_info *rdi, struct rvt_qp *qp, u32 path_mtu)
{
	return path_mtu;
}

static int path_mtu_code(u32 bytes)
{
	return ib_mtu_int_to_enum(bytes);
}

/* rdmavt insists on these two. It rings the doorbell after an ACK timeout, and frees all QPs. */
static void ack_timeout(struct rvt_qp *qp, u32 psn, int wait)
{
}

static unsigned int no_other_qps(struct rvt_dev_info *rdi)
{
	return 0;
}

void ibsim_rvt_set_qp_hooks(struct rvt_driver_provided *hooks)
{
	hooks->qp_priv_alloc = alloc_end;
	hooks->qp_priv_init = announce_end;
	hooks->qp_priv_free = free_end;
	hooks->schedule_send = ring_doorbell;
	hooks->schedule_send_no_lock = ring_doorbell;
	hooks->do_send = send_now;
	hooks->check_modify_qp = check_change;
	hooks->modify_qp = copy_change;
	hooks->notify_error_qp = copy_state;
	hooks->flush_qp_waiters = copy_state;
	hooks->stop_send_queue = stop_mad_handler;
	hooks->quiesce_qp = quiesce;
	hooks->notify_qp_reset = copy_state;
	hooks->get_pmtu_from_attr = path_mtu_bytes;
	hooks->mtu_from_qp = packet_bytes;
	hooks->mtu_to_path_mtu = path_mtu_code;
	hooks->notify_restart_rc = ack_timeout;
	hooks->free_all_qps = no_other_qps;
}

/* A receive that is under way completes with @status. */
void ibsim_rvt_fail_responder(struct ibsim_qp *end, enum ib_wc_status status)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);

	lockdep_assert_held(&qp->r_lock);
	spin_lock(&qp->s_lock);
	if (rvt_error_qp(qp, status))
		ibsim_irq_raise(&end->events, IB_EVENT_QP_LAST_WQE_REACHED);
	spin_unlock(&qp->s_lock);
}

void ibsim_rvt_fail(struct ibsim_qp *end)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);

	spin_lock(&qp->r_lock);
	ibsim_rvt_fail_responder(end, IB_WC_WR_FLUSH_ERR);
	spin_unlock(&qp->r_lock);
}

u32 ibsim_rvt_pending(const struct ibsim_qp *end)
{
	const struct rvt_qp *qp = ibsim_to_rvt(end);

	return (READ_ONCE(qp->s_head) + qp->s_size - READ_ONCE(qp->s_last)) % qp->s_size;
}

void ibsim_rvt_show_queues(struct seq_file *file, const struct ibsim_qp *end)
{
	seq_printf(file, "pending=%u ", ibsim_rvt_pending(end));
}
