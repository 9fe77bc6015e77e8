// SPDX-License-Identifier: GPL-2.0
/* Completion queues, and the NAPI that polls them. */
#include "ipoib.h"
#include "netdev/rx.h"

/* Send completions cost no NAPI budget, but one poll must still end. */
#define IPOIB_POLL_LIMIT 512

static void ipoib_channel_schedule(struct ipoib_channel *ch)
{
	/* From a task, NAPI would otherwise wait for the next interrupt. */
	if (in_task() && !irqs_disabled()) {
		local_bh_disable();
		napi_schedule(&ch->napi);
		local_bh_enable();
	} else {
		napi_schedule(&ch->napi);
	}
}

static void ipoib_cq_completion(struct ib_cq *cq, void *ch)
{
	ipoib_channel_schedule(ch);
}

static void ipoib_cq_event(struct ib_event *event, void *context)
{
	struct ipoib_channel *ch = context;

	ipoib_warn(ch->priv, "completion queue failed: %s\n", ib_event_msg(event->event));
	if (ch->index == IPOIB_UD_CHANNEL)
		ipoib_port_notify(ch->priv, IPOIB_PORT_UD_FAILED);
	else
		ipoib_srq_fail(ch->priv);
}

static void ipoib_channel_advance_sweep(struct ipoib_channel *ch, int left)
{
	WRITE_ONCE(ch->sweep_left, max(left, 0));
	if (left <= 0)
		complete(&ch->swept);
}

static int ipoib_channel_dispatch(struct ipoib_channel *ch, const struct ib_wc *wcs, int count)
{
	int i, received = 0;

	for (i = 0; i < count; i++) {
		if (wcs[i].wr_id & IPOIB_WR_RECV)
			received += ipoib_rx_complete(ch, &wcs[i]);
		else
			ipoib_sq_complete(ch, &wcs[i]);
	}
	ipoib_rq_post_batch(ch);
	return received;
}

static int ipoib_channel_poll(struct napi_struct *napi, int budget)
{
	struct ipoib_channel *ch = container_of(napi, struct ipoib_channel, napi);
	/* Read before the CQ is, so that a sweep covers all that came before it. */
	int sweep = smp_load_acquire(&ch->sweep_left);
	struct ipoib_cq *cq = rcu_dereference_bh(ch->cq);
	int received = 0, polled = 0;
	bool empty = !cq;

	while (!empty && received < budget && polled < IPOIB_POLL_LIMIT) {
		int wanted = min(budget - received, IPOIB_POLL_BATCH);
		int count = max(ib_poll_cq(cq->cq, wanted, cq->wcs), 0);

		received += ipoib_channel_dispatch(ch, cq->wcs, count);
		polled += count;
		empty = count < wanted;
	}
	if (unlikely(sweep))
		ipoib_channel_advance_sweep(ch, empty ? 0 : sweep - polled);
	/* Bundles can overshoot the budget. */
	if (!empty || received >= budget)
		return budget;

	ipoib_coalesce_sample(ch);
	if (napi_complete_done(napi, received) && cq &&
	    ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
		napi_schedule(napi);
	return received;
}

static void ipoib_channel_sweep_locked(struct ipoib_channel *ch)
{
	lockdep_assert_held(&ch->sweep_lock);

	reinit_completion(&ch->swept);
	/* Pairs with the acquire in ipoib_channel_poll(). */
	smp_store_release(&ch->sweep_left, ipoib_channel_cq(ch)->cq->cqe + 1);
	ipoib_channel_schedule(ch);
	wait_for_completion(&ch->swept);
}

/* Returns once NAPI has handled every completion that is in the CQ now. */
void ipoib_channel_sweep(struct ipoib_channel *ch)
{
	mutex_lock(&ch->sweep_lock);
	ipoib_channel_sweep_locked(ch);
	mutex_unlock(&ch->sweep_lock);
}

/*
 * Destroys a QP that could not be drained. Some adapters leave its completions
 * in the CQ with wc->qp dangling, so NAPI is told not to follow that pointer.
 */
void ipoib_channel_destroy_qp(struct ipoib_channel *ch, struct ib_qp *qp)
{
	mutex_lock(&ch->sweep_lock);
	WRITE_ONCE(ch->dead_qp, qp);
	synchronize_rcu();
	ib_destroy_qp(qp);
	ipoib_channel_sweep_locked(ch);
	WRITE_ONCE(ch->dead_qp, NULL);
	mutex_unlock(&ch->sweep_lock);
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
static unsigned int ipoib_channel_vector(const struct ipoib_channel *ch)
{
	const struct ipoib_dev *priv = ch->priv;

	return (priv->ud.first_vector + ch->index % IPOIB_MAX_QUEUES) %
	       max(priv->ca->num_comp_vectors, 1);
}

/* The CQ holds a completion for every send, signalled or not: a flush completes them all. */
int ipoib_channel_create_cq(struct ipoib_channel *ch, unsigned int sends, unsigned int receives)
{
	struct ib_cq_init_attr attr = {
		.cqe = sends + receives,
		.comp_vector = ipoib_channel_vector(ch),
	};
	struct ipoib_cq *cq = kzalloc(sizeof(*cq), GFP_KERNEL);
	int err = -ENOMEM;

	if (!cq)
		return err;

	cq->wrs = kcalloc(IPOIB_CHAIN_WRS, sizeof(*cq->wrs), GFP_KERNEL);
	cq->sges = kcalloc(IPOIB_CHAIN_SGES, sizeof(*cq->sges), GFP_KERNEL);
	if (cq->wrs && cq->sges) {
		cq->cq = ib_create_cq(ch->priv->ca, ipoib_cq_completion, ipoib_cq_event, ch, &attr);
		err = PTR_ERR_OR_ZERO(cq->cq) ?: min(ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP), 0);
	}
	if (err) {
		ipoib_cq_free(cq);
		return err;
	}

	ch->send_credit = sends;
	ch->credit_reserve = sends / 4;
	rcu_assign_pointer(ch->cq, cq);
	if (ch->index != IPOIB_UD_CHANNEL)
		ipoib_coalesce_cq(ch);
	return 0;
}

/* The CQ has no QP left. */
void ipoib_channel_destroy_cq(struct ipoib_channel *ch)
{
	struct ipoib_cq *cq = rcu_replace_pointer(ch->cq, NULL, true);

	if (!cq)
		return;

	synchronize_net();
	ipoib_cq_free(cq);
}

void ipoib_channels_enable(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++)
		napi_enable(&priv->channels[i].napi);
	/* The UD CQ outlives NAPI, whose last poll may have left it unarmed. */
	ipoib_channel_schedule(&priv->channels[IPOIB_UD_CHANNEL]);
}

void ipoib_channels_disable(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++) {
		napi_disable(&priv->channels[i].napi);
		flush_work(&priv->channels[i].dim.work);
	}
}

/* free_netdev() deletes the NAPIs. */
void ipoib_channels_init(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++) {
		struct ipoib_channel *ch = &priv->channels[i];

		ch->priv = priv;
		ch->index = i;
		spin_lock_init(&ch->lock);
		INIT_LIST_HEAD(&ch->ready);
		u64_stats_init(&ch->stats.sync);
		mutex_init(&ch->sweep_lock);
		init_completion(&ch->swept);
		ipoib_coalesce_init(ch);
		netif_napi_add(priv->dev, &ch->napi, ipoib_channel_poll);
	}
}
