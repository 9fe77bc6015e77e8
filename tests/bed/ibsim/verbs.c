// SPDX-License-Identifier: GPL-2.0
/* Protection domains, DMA memory regions and address handles. */
#include "ibsim.h"

static int ibsim_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	struct ibsim_adapter *adapter = to_adapter(pd->device);
	static atomic_t last_lkey;

	if (ibsim_fault(adapter, IBSIM_FAIL_ALLOC_PD))
		return -ENOMEM;
	/* A key for each PD shows up a buffer that is posted with another PD's key. */
	to_pd(pd)->lkey = atomic_inc_return(&last_lkey) << 8;
	ibsim_count_object(adapter, IBSIM_PD, 1);
	return 0;
}

static int ibsim_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	struct ibsim_adapter *adapter = to_adapter(pd->device);
	int users = atomic_read(&pd->usecnt);

	if (users) {
		ibsim_violation(adapter, "PD destroyed while in use by %d objects", users);
		return -EBUSY;
	}
	ibsim_count_object(adapter, IBSIM_PD, -1);
	return 0;
}

static struct ib_mr *ibsim_get_dma_mr(struct ib_pd *pd, int access)
{
	struct ib_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->lkey = to_pd(pd)->lkey;
	ibsim_count_object(to_adapter(pd->device), IBSIM_MR, 1);
	return mr;
}

static int ibsim_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	ibsim_count_object(to_adapter(mr->device), IBSIM_MR, -1);
	kfree(mr);
	return 0;
}

static int ibsim_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct ibsim_adapter *adapter = to_adapter(ah->device);

	if (!to_pd(ah->pd)->management && ibsim_fault(adapter, IBSIM_FAIL_CREATE_AH))
		return -ENOMEM;
	to_ah(ah)->attr = *init->ah_attr;
	to_ah(ah)->attr.grh.sgid_attr = NULL;
	ibsim_count_object(adapter, IBSIM_AH, 1);
	return 0;
}

static int ibsim_query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ah)->attr;
	return 0;
}

static void forget_ah(struct ibsim_qp *qp, const struct ibsim_ah *ah)
{
	unsigned long n;

	if (!qp)
		return;
	for (n = qp->sq.done; n != qp->sq.posted; n++)
		if (ibsim_slot(&qp->sq, n)->ah == ah)
			ibsim_slot(&qp->sq, n)->ah = NULL;
}

static int ibsim_destroy_ah(struct ib_ah *ibah, u32 destroy_flags)
{
	struct ibsim_adapter *adapter = to_adapter(ibah->device);
	struct ibsim_ah *ah = to_ah(ibah);
	struct ibsim_port *port = ibsim_port(ibah->device, ah->attr.port_num);
	unsigned long flags, qpn;
	struct ibsim_qp *qp;

	spin_lock_irqsave(&ibsim_lock, flags);
	if (ah->pending_sends) {
		ibsim_violation(adapter, "AH destroyed while in use by %u sends",
				ah->pending_sends);
		xa_for_each(&adapter->qps, qpn, qp)
			forget_ah(qp, ah);
		forget_ah(port->mad_qp[0], ah);
		forget_ah(port->mad_qp[1], ah);
	}
	adapter->count.live[IBSIM_AH]--;
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return 0;
}

const struct ib_device_ops ibsim_verbs_ops = {
	.alloc_pd = ibsim_alloc_pd,
	.create_ah = ibsim_create_ah,
#ifndef IBSIM_ON_5_10
	.create_user_ah = ibsim_create_ah,
#endif
	.dealloc_pd = ibsim_dealloc_pd,
	.dereg_mr = ibsim_dereg_mr,
	.destroy_ah = ibsim_destroy_ah,
	.get_dma_mr = ibsim_get_dma_mr,
	.query_ah = ibsim_query_ah,
	.reg_user_mr = ibsim_reg_user_mr,
	INIT_RDMA_OBJ_SIZE(ib_ah, ibsim_ah, ib),
	INIT_RDMA_OBJ_SIZE(ib_pd, ibsim_pd, ib),
};
