// SPDX-License-Identifier: GPL-2.0
/* Completion queues, and the NAPI that polls them. */
#include "ipoib.h"
#include "netdev/rx.h"

/* Send completions cost no NAPI budget, but one poll must still end. */
#define IPOIB_POLL_LIMIT 512

static void ipoib_queue_schedule(struct ipoib_queue *q)
{
	/* From a task, NAPI would otherwise wait for the next interrupt. */
	if (in_task() && !irqs_disabled()) {
		local_bh_disable();
		napi_schedule(&q->napi);
		local_bh_enable();
	} else {
		napi_schedule(&q->napi);
	}
}

static void ipoib_cq_completion(struct ib_cq *cq, void *q)
{
	ipoib_queue_schedule(q);
}

static void ipoib_cq_event(struct ib_event *event, void *context)
{
	struct ipoib_queue *q = context;

	ipoib_warn(q->priv, "completion queue failed: %s\n", ib_event_msg(event->event));
	if (q->index == IPOIB_UD_QUEUE)
		ipoib_port_notify(q->priv, IPOIB_PORT_UD_FAILED);
	else
		ipoib_shared_fail(q->priv);
}

static void ipoib_queue_advance_sweep(struct ipoib_queue *q, int left)
{
	WRITE_ONCE(q->sweep_left, max(left, 0));
	if (left <= 0)
		complete(&q->swept);
}

static int ipoib_queue_dispatch(struct ipoib_queue *q, const struct ib_wc *wcs, int count)
{
	int i, received = 0;

	for (i = 0; i < count; i++) {
		if (wcs[i].wr_id & IPOIB_WR_RECV)
			received += ipoib_rx_complete(q, &wcs[i]);
		else
			ipoib_sq_complete(q, &wcs[i]);
	}
	ipoib_rq_flush_reposts(q);
	return received;
}

static int ipoib_queue_poll(struct napi_struct *napi, int budget)
{
	struct ipoib_queue *q = container_of(napi, struct ipoib_queue, napi);
	/* Read before the CQ is, so that a sweep covers all that came before it. */
	int sweep = smp_load_acquire(&q->sweep_left);
	struct ipoib_cq *cq = rcu_dereference_bh(q->cq);
	int received = 0, polled = 0;
	bool empty = !cq;

	while (!empty && received < budget && polled < IPOIB_POLL_LIMIT) {
		int wanted = min(budget - received, IPOIB_POLL_BATCH);
		int count = max(ib_poll_cq(cq->cq, wanted, cq->wcs), 0);

		received += ipoib_queue_dispatch(q, cq->wcs, count);
		polled += count;
		empty = count < wanted;
	}
	if (unlikely(sweep))
		ipoib_queue_advance_sweep(q, empty ? 0 : sweep - polled);
	/* Bundles can overshoot the budget. */
	if (!empty || received >= budget)
		return budget;

	ipoib_moderate_sample(q);
	if (napi_complete_done(napi, received) && cq &&
	    ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
		napi_schedule(napi);
	return received;
}

static void ipoib_queue_sweep_locked(struct ipoib_queue *q)
{
	lockdep_assert_held(&q->sweep_lock);

	reinit_completion(&q->swept);
	/* Pairs with the acquire in ipoib_queue_poll(). */
	smp_store_release(&q->sweep_left, ipoib_queue_cq(q)->cq->cqe + 1);
	ipoib_queue_schedule(q);
	wait_for_completion(&q->swept);
}

/* Returns once NAPI has handled every completion that is in the CQ now. */
void ipoib_queue_sweep(struct ipoib_queue *q)
{
	mutex_lock(&q->sweep_lock);
	ipoib_queue_sweep_locked(q);
	mutex_unlock(&q->sweep_lock);
}

/*
 * Destroys a QP that could not be drained. Some adapters leave its completions
 * in the CQ with wc->qp dangling, so NAPI is told not to follow that pointer.
 */
void ipoib_queue_destroy_qp(struct ipoib_queue *q, struct ib_qp *qp)
{
	mutex_lock(&q->sweep_lock);
	WRITE_ONCE(q->dead_qp, qp);
	synchronize_rcu();
	ib_destroy_qp(qp);
	ipoib_queue_sweep_locked(q);
	WRITE_ONCE(q->dead_qp, NULL);
	mutex_unlock(&q->sweep_lock);
}

static void ipoib_cq_free(struct ipoib_cq *cq)
{
	if (!IS_ERR_OR_NULL(cq->cq))
		ib_destroy_cq(cq->cq);
	kfree(cq->sges);
	kfree(cq->wrs);
	kfree(cq);
}

/* Interfaces start at different vectors, so that their first queues do not all share one. */
static unsigned int ipoib_queue_vector(const struct ipoib_queue *q)
{
	const struct ipoib_dev *priv = q->priv;

	return (priv->ud.first_vector + q->index % IPOIB_MAX_QUEUES) %
	       max(priv->ca->num_comp_vectors, 1);
}

/* The CQ holds a completion for every send, signalled or not: a flush completes them all. */
int ipoib_queue_create_cq(struct ipoib_queue *q, unsigned int sends, unsigned int receives)
{
	struct ib_cq_init_attr attr = {
		.cqe = sends + receives,
		.comp_vector = ipoib_queue_vector(q),
	};
	struct ipoib_cq *cq = kzalloc(sizeof(*cq), GFP_KERNEL);
	int err = -ENOMEM;

	if (!cq)
		return err;

	cq->wrs = kcalloc(IPOIB_CHAIN_WRS, sizeof(*cq->wrs), GFP_KERNEL);
	cq->sges = kcalloc(IPOIB_CHAIN_SGES, sizeof(*cq->sges), GFP_KERNEL);
	if (cq->wrs && cq->sges) {
		cq->cq = ib_create_cq(q->priv->ca, ipoib_cq_completion, ipoib_cq_event, q, &attr);
		err = PTR_ERR_OR_ZERO(cq->cq) ?: min(ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP), 0);
	}
	if (err) {
		ipoib_cq_free(cq);
		return err;
	}

	q->send_credit = sends;
	q->credit_reserve = sends / 4;
	rcu_assign_pointer(q->cq, cq);
	if (q->index != IPOIB_UD_QUEUE)
		ipoib_moderate_cq(q);
	return 0;
}

/* The CQ has no QP left. */
void ipoib_queue_destroy_cq(struct ipoib_queue *q)
{
	struct ipoib_cq *cq = rcu_replace_pointer(q->cq, NULL, true);

	if (!cq)
		return;

	synchronize_net();
	ipoib_cq_free(cq);
}

void ipoib_queues_enable(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->queues); i++)
		napi_enable(&priv->queues[i].napi);
	/* The UD CQ outlives NAPI, whose last poll may have left it unarmed. */
	ipoib_queue_schedule(&priv->queues[IPOIB_UD_QUEUE]);
}

void ipoib_queues_disable(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->queues); i++) {
		napi_disable(&priv->queues[i].napi);
		flush_work(&priv->queues[i].dim.work);
	}
}

/* free_netdev() deletes the NAPIs. */
void ipoib_queues_init(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->queues); i++) {
		struct ipoib_queue *q = &priv->queues[i];

		q->priv = priv;
		q->index = i;
		spin_lock_init(&q->lock);
		INIT_LIST_HEAD(&q->ready);
		u64_stats_init(&q->stats.sync);
		mutex_init(&q->sweep_lock);
		init_completion(&q->swept);
		ipoib_moderate_init(q);
		netif_napi_add(priv->dev, &q->napi, ipoib_queue_poll);
	}
}
