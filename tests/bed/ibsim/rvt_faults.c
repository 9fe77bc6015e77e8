// SPDX-License-Identifier: GPL-2.0
/* Standing in front of rdmavt's verbs: to refuse or delay a call, and to know the SRQs. */
#include "rvt.h"

/* rdmavt's own functions, which it does not export. They are the same for every adapter. */
static struct ib_device_ops rdmavt;

static bool is_management(const struct ib_pd *pd)
{
	struct ibsim_rvt_adapter *adapter = to_rvt_adapter(pd->device);

	return pd == adapter->management_pds[0] || pd == adapter->management_pds[1];
}

static int guard_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	if (ibsim_fault(to_adapter(pd->device), IBSIM_FAIL_ALLOC_PD))
		return -ENOMEM;
	return rdmavt.alloc_pd(pd, udata);
}

static int guard_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init,
			   struct ibsim_cq_udata *udata)
{
	ibsim_firmware_command(to_adapter(cq->device));
	if (ibsim_fault(to_adapter(cq->device), IBSIM_FAIL_CREATE_CQ))
		return -ENOMEM;
	return rdmavt.create_cq(cq, init, udata);
}

static int guard_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	if (!is_management(ah->pd) && ibsim_fault(to_adapter(ah->device), IBSIM_FAIL_CREATE_AH))
		return -ENOMEM;
	return rdmavt.create_ah(ah, init, udata);
}

static int guard_attach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid)
{
	if (ibsim_fault(to_adapter(qp->device), IBSIM_FAIL_ATTACH_MCAST))
		return -ENOMEM;
	return rdmavt.attach_mcast(qp, mgid, mlid);
}

static int guard_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			   struct ib_udata *udata)
{
	if (!is_management(qp->pd))
		ibsim_firmware_command(to_adapter(qp->device));
	return rdmavt.modify_qp(qp, attr, mask, udata);
}

static int guard_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			   const struct ib_recv_wr **bad)
{
	int err = 0;

	if (!is_management(qp->pd))
		err = ibsim_refuses_post(to_adapter(qp->device), IBSIM_FAIL_POST_RECV);
	*bad = wr;
	return err ?: rdmavt.post_recv(qp, wr, bad);
}

static int guard_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
			       const struct ib_recv_wr **bad)
{
	*bad = wr;
	return ibsim_refuses_post(to_adapter(srq->device), IBSIM_FAIL_POST_SRQ_RECV) ?:
	       rdmavt.post_srq_recv(srq, wr, bad);
}

static int guard_create_srq(struct ib_srq *srq, struct ib_srq_init_attr *init,
			    struct ib_udata *udata)
{
	struct ibsim_adapter *adapter = to_adapter(srq->device);
	int err;

	if (!adapter->flavour.srq)
		return -EOPNOTSUPP;
	ibsim_firmware_command(adapter);
	if (ibsim_fault(adapter, IBSIM_FAIL_CREATE_SRQ))
		return -ENOMEM;
	err = rdmavt.create_srq(srq, init, udata);
	if (err)
		return err;
	spin_lock_irq(&ibsim_lock);
	list_add(&to_rvt_srq(srq)->node, &adapter->srqs);
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static int guard_destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	ibsim_firmware_command(to_adapter(srq->device));
	spin_lock_irq(&ibsim_lock);
	list_del(&to_rvt_srq(srq)->node);
	spin_unlock_irq(&ibsim_lock);
	return rdmavt.destroy_srq(srq, udata);
}

/* The core calls this once rdmavt has filled in its verbs, and before any consumer sees them. */
int ibsim_rvt_guard_verbs(struct ib_device *device)
{
	struct ib_device_ops *ops = &device->ops;

	if (!rdmavt.owner)
		rdmavt = *ops;
	ops->alloc_pd = guard_alloc_pd;
	ops->attach_mcast = guard_attach_mcast;
	ops->create_ah = guard_create_ah;
	ops->create_cq = guard_create_cq;
	ops->create_srq = guard_create_srq;
	ops->destroy_srq = guard_destroy_srq;
	ops->modify_qp = guard_modify_qp;
	ops->post_recv = guard_post_recv;
	ops->post_srq_recv = guard_post_srq_recv;
	return 0;
}
