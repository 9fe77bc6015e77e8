// SPDX-License-Identifier: GPL-2.0
/* Completion queues, their notifications and their moderation. */
#include "ibsim.h"

struct workqueue_struct *ibsim_completion_wq;

static void ibsim_cq_work(struct work_struct *work)
{
	struct ibsim_cq *cq = container_of(work, struct ibsim_cq, work);

	local_bh_disable();
	cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
	local_bh_enable();
}

static void ibsim_cq_interrupt(struct ibsim_irq *irq, unsigned int cause)
{
	struct ibsim_cq *cq = container_of(irq, struct ibsim_cq, completion);

	if (!cq->ib.comp_handler)
		return;
	if (to_adapter(cq->ib.device)->flavour.workqueue)
		queue_work(ibsim_completion_wq, &cq->work);
	else
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

static void ibsim_cq_event(struct ibsim_irq *irq, unsigned int cause)
{
	struct ib_cq *cq = &container_of(irq, struct ibsim_cq, events)->ib;
	struct ib_event event = { .device = cq->device, .element.cq = cq, .event = cause };

	if (cq->event_handler)
		cq->event_handler(&event, cq->cq_context);
}

static void ibsim_cq_notify(struct ibsim_timer *moderation)
{
	struct ibsim_cq *cq = container_of(moderation, struct ibsim_cq, moderation);
	struct ibsim_adapter *adapter = to_adapter(cq->ib.device);

	ibsim_timer_stop(moderation);
	cq->armed = 0;
	cq->unannounced = 0;
	adapter->count.interrupts[cq->vector]++;
	if (unlikely(ibsim_timed) && !cq->management)
		ibsim_raise_late(adapter, &cq->completion);
	else
		ibsim_irq_raise(&cq->completion, 0);
}

/* An armed CQ has one more completion. It interrupts when its moderation allows. */
void ibsim_cq_announce(struct ibsim_cq *cq)
{
	cq->unannounced++;
	if (!cq->max_usecs || (cq->max_count && cq->unannounced >= cq->max_count))
		ibsim_cq_notify(&cq->moderation);
	else if (cq->unannounced == 1)
		ibsim_timer_start(&cq->moderation, cq->max_usecs * NSEC_PER_USEC);
}

/* It takes no completion from now on. */
void ibsim_cq_fail(struct ib_cq *ibcq)
{
	struct ibsim_cq *cq = to_cq(ibcq);

	if (!cq->overrun)
		ibsim_irq_raise(&cq->events, IB_EVENT_CQ_ERR);
	cq->overrun = true;
}

void ibsim_cq_overrun(struct ibsim_cq *cq, struct ibsim_qp *qp)
{
	if (!cq->overrun)
		ibsim_violation(qp->adapter, "CQ overflow: %u entries, completion of QP %u",
				cq->size, qp->ib.qp_num);
	ibsim_cq_fail(&cq->ib);
	ibsim_qp_fatal(qp);
}

void ibsim_cq_push(struct ib_cq *ibcq, const struct ibsim_cqe *cqe, bool solicited)
{
	struct ibsim_qp *qp = to_qp(cqe->wc.qp);
	struct ibsim_cq *cq = to_cq(ibcq);

	lockdep_assert_held(&ibsim_lock);
	if (cq->overrun || cq->head - cq->tail == cq->size) {
		ibsim_cq_overrun(cq, qp);
		return;
	}
	cq->ring[cq->head++ % cq->size] = *cqe;
	qp->unpolled++;

	if (cq->armed & IB_CQ_NEXT_COMP || (cq->armed && (solicited || cqe->wc.status)))
		ibsim_cq_announce(cq);
}

static void release_slots(struct ibsim_cqe *cqe)
{
	if (!cqe->queue)
		return;
	cqe->queue->freed += cqe->slots;
	to_qp(cqe->wc.qp)->unpolled--;
	cqe->queue = NULL;
}

/* The QP is being reset or destroyed: its completions vanish, or stay with a dangling wc->qp. */
void ibsim_cq_forget(struct ib_cq *ibcq, struct ibsim_qp *qp)
{
	struct ibsim_cq *cq = to_cq(ibcq);
	unsigned long n, kept = cq->tail;
	u64 *count = qp->adapter->count.of;

	lockdep_assert_held(&ibsim_lock);
	for (n = cq->tail; n != cq->head; n++) {
		struct ibsim_cqe *cqe = &cq->ring[n % cq->size];

		if (cqe->queue && cqe->wc.qp == &qp->ib) {
			bool shared = cqe->queue != &qp->sq && cqe->queue != &qp->rq;

			release_slots(cqe);
			if (qp->mad || !qp->adapter->flavour.dangling_completions) {
				count[IBSIM_DISCARDED_COMPLETIONS]++;
				count[IBSIM_LEAKED_SRQ_BUFFERS] += shared;
				continue;
			}
		}
		cq->ring[kept++ % cq->size] = *cqe;
	}
	cq->head = kept;
}

static int ibsim_poll_cq(struct ib_cq *ibcq, int budget, struct ib_wc *wc)
{
	struct ibsim_cq *cq = to_cq(ibcq);
	unsigned long flags;
	int polled;

	spin_lock_irqsave(&ibsim_lock, flags);
	for (polled = 0; polled < budget && cq->tail != cq->head; polled++) {
		struct ibsim_cqe *cqe = &cq->ring[cq->tail++ % cq->size];

		wc[polled] = cqe->wc;
		release_slots(cqe);
	}
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return polled;
}

/* Only a later completion interrupts: the least that the specification promises. */
static int ibsim_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags how)
{
	struct ibsim_cq *cq = to_cq(ibcq);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&ibsim_lock, flags);
	if (unlikely(ibsim_timed) && !cq->management)
		ibsim_host_is_busy(to_adapter(ibcq->device));
	cq->armed |= how & IB_CQ_SOLICITED_MASK;
	missed = (how & IB_CQ_REPORT_MISSED_EVENTS) && cq->head != cq->tail;
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return missed;
}

/* For a CQ that has its device. ibsim_cq_exit() undoes it. */
void ibsim_cq_init(struct ibsim_cq *cq, u32 vector)
{
	struct ibsim_adapter *adapter = to_adapter(cq->ib.device);

	cq->vector = vector;
	ibsim_irq_init(&cq->completion, adapter->index + vector, ibsim_cq_interrupt);
	ibsim_irq_init(&cq->events, adapter->index, ibsim_cq_event);
	ibsim_timer_init(&cq->moderation, ibsim_cq_notify);
	INIT_WORK(&cq->work, ibsim_cq_work);
	ibsim_count_object(adapter, IBSIM_CQ, 1);
}

static int ibsim_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			   struct ibsim_cq_udata *udata)
{
	struct ibsim_adapter *adapter = to_adapter(ibcq->device);
	struct ibsim_cq *cq = to_cq(ibcq);

	if (attr->flags)
		return -EOPNOTSUPP;
	if (!attr->cqe || attr->cqe > adapter->flavour.max_cqe ||
	    attr->comp_vector >= adapter->flavour.vectors)
		return ibsim_violation(adapter, "CQ beyond the limits: %u entries, vector %u",
				       attr->cqe, attr->comp_vector);
	/* The MAD layer makes its CQs before a timing can be set. */
	ibsim_firmware_command(adapter);
	if (ibsim_fault(adapter, IBSIM_FAIL_CREATE_CQ))
		return -ENOMEM;
	cq->ring = ibsim_ring_alloc(adapter, attr->cqe * sizeof(*cq->ring));
	if (!cq->ring)
		return -ENOMEM;
	ibcq->cqe = attr->cqe;
	cq->size = attr->cqe;
	ibsim_cq_init(cq, attr->comp_vector);
	return 0;
}

/* On return its completion handler is not running, and is never called again. */
void ibsim_cq_silence(struct ib_cq *ibcq)
{
	ibsim_irq_disable(&to_cq(ibcq)->completion);
	cancel_work_sync(&to_cq(ibcq)->work);
}

void ibsim_cq_exit(struct ibsim_cq *cq)
{
	struct ibsim_adapter *adapter = to_adapter(cq->ib.device);

	if (!cq->management)
		ibsim_firmware_command(adapter);
	spin_lock_irq(&ibsim_lock);
	ibsim_timer_stop(&cq->moderation);
	adapter->count.live[IBSIM_CQ]--;
	spin_unlock_irq(&ibsim_lock);
	ibsim_cq_silence(&cq->ib);
	ibsim_irq_disable(&cq->events);
}

static int ibsim_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct ibsim_cq *cq = to_cq(ibcq);

	ibsim_cq_exit(cq);
	ibsim_ring_free(to_adapter(ibcq->device), cq->ring, cq->size * sizeof(*cq->ring));
	return 0;
}

static int ibsim_modify_cq(struct ib_cq *cq, u16 count, u16 usecs)
{
	unsigned long flags;

	ibsim_firmware_command(to_adapter(cq->device));
	if (ibsim_fault(to_adapter(cq->device), IBSIM_FAIL_MODIFY_CQ))
		return -EIO;
	spin_lock_irqsave(&ibsim_lock, flags);
	to_cq(cq)->max_count = count;
	to_cq(cq)->max_usecs = usecs;
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return 0;
}

const struct ib_device_ops ibsim_cq_ops = {
	.create_cq = ibsim_create_cq,
	.destroy_cq = ibsim_destroy_cq,
	.poll_cq = ibsim_poll_cq,
	.req_notify_cq = ibsim_req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, ibsim_cq, ib),
};

const struct ib_device_ops ibsim_moderation_ops = {
	.modify_cq = ibsim_modify_cq,
};
