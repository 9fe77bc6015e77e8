// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. */
#include "ibsim.h"

static void ibsim_srq_event(struct ibsim_irq *irq, unsigned int cause)
{
	struct ib_srq *srq = &container_of(irq, struct ibsim_srq, events)->ib;
	struct ib_event event = { .device = srq->device, .element.srq = srq, .event = cause };

	if (srq->event_handler)
		srq->event_handler(&event, srq->srq_context);
}

void ibsim_srq_init(struct ibsim_srq *srq, struct ibsim_adapter *adapter)
{
	ibsim_irq_init(&srq->events, adapter->index, ibsim_srq_event);
	spin_lock_irq(&ibsim_lock);
	list_add(&srq->node, &adapter->srqs);
	adapter->count.live[IBSIM_SRQ]++;
	spin_unlock_irq(&ibsim_lock);
}

static int ibsim_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			    struct ib_udata *udata)
{
	struct ibsim_adapter *adapter = to_adapter(ibsrq->device);
	const struct ib_srq_attr *attr = &init->attr;
	struct ibsim_srq *srq = to_srq(ibsrq);
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	if (!attr->max_wr || attr->max_wr > adapter->flavour.max_srq_wr ||
	    attr->max_sge > adapter->flavour.max_srq_sge)
		return ibsim_violation(adapter, "SRQ beyond the limits: %u requests of %u SGEs",
				       attr->max_wr, attr->max_sge);
	ibsim_firmware_command(adapter);
	if (ibsim_fault(adapter, IBSIM_FAIL_CREATE_SRQ))
		return -ENOMEM;
	srq->queue.lkey = to_pd(ibsrq->pd)->lkey;
	err = ibsim_queue_init(&srq->queue, adapter, attr->max_wr, attr->max_sge, 0);
	if (!err)
		ibsim_srq_init(srq, adapter);
	return err;
}

void ibsim_srq_exit(struct ibsim_srq *srq, struct ibsim_adapter *adapter)
{
	ibsim_firmware_command(adapter);
	spin_lock_irq(&ibsim_lock);
	list_del(&srq->node);
	adapter->count.live[IBSIM_SRQ]--;
	adapter->count.of[IBSIM_POSTED_RECEIVES] -= srq->queue.posted - srq->queue.done;
	spin_unlock_irq(&ibsim_lock);
	ibsim_irq_disable(&srq->events);
}

static int ibsim_destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	ibsim_srq_exit(to_srq(srq), to_adapter(srq->device));
	ibsim_queue_free(to_adapter(srq->device), &to_srq(srq)->queue);
	return 0;
}

static int ibsim_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			    enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct ibsim_srq *srq = to_srq(ibsrq);

	might_sleep();
	if (mask != IB_SRQ_LIMIT || attr->srq_limit > srq->queue.size)
		return ibsim_violation(to_adapter(ibsrq->device),
				       "SRQ resized, or its limit set above its size");
	ibsim_firmware_command(to_adapter(ibsrq->device));
	spin_lock_irq(&ibsim_lock);
	srq->limit = attr->srq_limit;
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static int ibsim_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct ibsim_srq *srq = to_srq(ibsrq);

	attr->max_wr = srq->queue.size;
	attr->max_sge = srq->queue.max_sge;
	attr->srq_limit = READ_ONCE(srq->limit);
	return 0;
}

static int ibsim_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
			       const struct ib_recv_wr **bad)
{
	unsigned long flags;
	int err;

	spin_lock_irqsave(&ibsim_lock, flags);
	err = ibsim_post_receives(to_adapter(srq->device), &to_srq(srq)->queue,
				  IBSIM_FAIL_POST_SRQ_RECV, wr, bad, &flags);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return err;
}

void ibsim_srq_check_limit(struct ibsim_srq *srq, u32 posted)
{
	if (posted >= srq->limit)
		return;
	srq->limit = 0;
	ibsim_irq_raise(&srq->events, IB_EVENT_SRQ_LIMIT_REACHED);
}

void ibsim_fail_srqs(struct ibsim_adapter *adapter)
{
	struct ibsim_srq *srq;
	struct ibsim_qp *qp;
	unsigned long qpn;

	list_for_each_entry(srq, &adapter->srqs, node) {
		srq->failed = true;
		ibsim_irq_raise(&srq->events, IB_EVENT_SRQ_ERR);
	}
	xa_for_each(&adapter->qps, qpn, qp)
		if (qp->ib.srq)
			ibsim_qp_fatal(qp);
}

const struct ib_device_ops ibsim_srq_ops = {
	.create_srq = ibsim_create_srq,
	.destroy_srq = ibsim_destroy_srq,
	.modify_srq = ibsim_modify_srq,
	.post_srq_recv = ibsim_post_srq_recv,
	.query_srq = ibsim_query_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, ibsim_srq, ib),
};
