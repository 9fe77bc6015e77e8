// SPDX-License-Identifier: GPL-2.0
/* Channels: their CQs, their interrupts, and starting and stopping their NAPIs. */
#include "ipoib.h"

static void ipoib_channel_schedule(struct ipoib_channel *ch)
{
	/*
	 * Some adapters call from a task. Enabling bottom halves then runs
	 * NAPI, which would otherwise wait for the next interrupt.
	 */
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
	ch->cq_failed(ch);
}

/**
 * ipoib_channel_advance_sweep() - report a poll's progress to a running sweep
 * @ch: the channel
 * @left: how many completions the sweep still covers; 0 or less ends it
 *
 * Context: The channel's NAPI.
 */
void ipoib_channel_advance_sweep(struct ipoib_channel *ch, int left)
{
	WRITE_ONCE(ch->sweep.left, max(left, 0));
	if (left <= 0)
		complete(&ch->sweep.done);
}

static void ipoib_channel_sweep_locked(struct ipoib_channel *ch)
{
	lockdep_assert_held(&ch->sweep.lock);

	reinit_completion(&ch->sweep.done);
	/* Pairs with the acquire in ipoib_poll(). */
	smp_store_release(&ch->sweep.left, ipoib_channel_cq(ch)->cqe + 1);
	ipoib_channel_schedule(ch);
	wait_for_completion(&ch->sweep.done);
}

/* Returns once NAPI has handled every completion that is in the CQ now. */
void ipoib_channel_sweep(struct ipoib_channel *ch)
{
	mutex_lock(&ch->sweep.lock);
	ipoib_channel_sweep_locked(ch);
	mutex_unlock(&ch->sweep.lock);
}

/**
 * ipoib_channel_destroy_qp() - destroy a QP that could not be drained
 * @ch: the channel
 * @qp: completes on @ch
 *
 * Some adapters leave such a QP's completions in the CQ, with wc->qp dangling. NAPI is told not to
 * follow that pointer until it has polled past them.
 *
 * Context: Process context, with NAPI enabled. Takes the channel's sweep lock and waits for NAPI.
 */
void ipoib_channel_destroy_qp(struct ipoib_channel *ch, struct ib_qp *qp)
{
	mutex_lock(&ch->sweep.lock);
	WRITE_ONCE(ch->sweep.dead_qp, qp);
	synchronize_rcu();
	ib_destroy_qp(qp);
	ipoib_channel_sweep_locked(ch);
	WRITE_ONCE(ch->sweep.dead_qp, NULL);
	mutex_unlock(&ch->sweep.lock);
}

/**
 * ipoib_channel_abandon() - have NAPI discard whatever completes on a channel's present CQ
 * @ch: the channel
 *
 * All its QPs can then be destroyed undrained, at the cost of one grace period between them.
 *
 * Context: Process context, as a user of the CQ. Takes the channel's sweep lock.
 */
void ipoib_channel_abandon(struct ipoib_channel *ch)
{
	struct ipoib_cq *cq = rcu_dereference_protected(ch->cq, true);

	mutex_lock(&ch->sweep.lock);
	if (!cq->abandoned) {
		WRITE_ONCE(cq->abandoned, true);
		synchronize_rcu();
	}
	mutex_unlock(&ch->sweep.lock);
}

static void ipoib_cq_free(struct ipoib_cq *cq)
{
	if (!IS_ERR(cq->cq))
		ib_destroy_cq(cq->cq);
	kfree(cq);
}

/**
 * ipoib_channel_create_cq() - give a channel its CQ
 * @ch: the channel
 * @sends: how many sends may be in flight on it, signalled or not: a flush completes them all
 * @receives: how many receives may complete on it
 * @failed: called if the adapter reports an error on the CQ, perhaps in an interrupt
 *
 * Context: Process context, under RTNL for the UD channel and ipoib_srqs.lock for the
 *	others. Takes ipoib_coalesce.lock.
 * Return: 0 or an error.
 */
int ipoib_channel_create_cq(struct ipoib_channel *ch, unsigned int sends, unsigned int receives,
			    void (*failed)(struct ipoib_channel *ch))
{
	struct ib_cq_init_attr attr = { .cqe = sends + receives, .comp_vector = ch->vector };
	struct ipoib_cq *cq = kzalloc(sizeof(*cq), GFP_KERNEL);
	int err;

	if (!cq)
		return -ENOMEM;

	ch->cq_failed = failed;
	cq->cq = ib_create_cq(ch->priv->ca, ipoib_cq_completion, ipoib_cq_event, ch, &attr);
	err = PTR_ERR_OR_ZERO(cq->cq);
	if (!err)
		err = min(ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP), 0);
	if (!err)
		err = ipoib_sq_start_channel(ch, sends);
	if (err) {
		ipoib_cq_free(cq);
		return err;
	}

	rcu_assign_pointer(ch->cq, cq);
	ipoib_coalesce_set_cq(ch, cq->cq);
	return 0;
}

/**
 * ipoib_channel_destroy_cq() - destroy a channel's CQ, if it has one
 * @ch: the channel
 *
 * Context: As for ipoib_channel_create_cq(), once the CQ has no QP. Waits for a running poll.
 */
void ipoib_channel_destroy_cq(struct ipoib_channel *ch)
{
	struct ipoib_cq *cq = rcu_replace_pointer(ch->cq, NULL, true);

	if (!cq)
		return;

	ipoib_coalesce_set_cq(ch, NULL);
	/* Waits for a poll that still uses the CQ. */
	synchronize_net();
	ipoib_sq_stop_channel(ch);
	ipoib_cq_free(cq);
}

/**
 * ipoib_channels_enable() - start an interface's NAPIs
 * @priv: the interface
 *
 * Context: ndo_open, under RTNL.
 */
void ipoib_channels_enable(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++)
		napi_enable(&priv->channels[i].napi);
	/*
	 * The UD CQ exists while the interface is down, and the last poll may
	 * have left it unarmed.
	 */
	ipoib_channel_schedule(&priv->channels[IPOIB_UD_CHANNEL]);
}

/**
 * ipoib_channels_disable() - stop an interface's NAPIs, and wait for them
 * @priv: the interface
 *
 * Context: ndo_stop, under RTNL, after the data path has stopped.
 */
void ipoib_channels_disable(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++) {
		napi_disable(&priv->channels[i].napi);
		ipoib_coalesce_wait(&priv->channels[i]);
	}
}

/**
 * ipoib_channels_destroy() - delete an interface's NAPIs
 * @priv: the interface
 *
 * free_netdev() would wait for a grace period after each. This leaves them to the one that the
 * core waits for before it frees a netdev that was registered.
 *
 * Context: ndo_uninit, under RTNL.
 */
void ipoib_channels_destroy(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++)
		__netif_napi_del(&priv->channels[i].napi);
}

void ipoib_channels_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int))
{
	static atomic_t interfaces;
	/* Interfaces start at different vectors, so that their first channels do not share one. */
	unsigned int first_vector = atomic_fetch_inc(&interfaces);
	unsigned int i, vectors = max(priv->ca->num_comp_vectors, 1);

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++) {
		struct ipoib_channel *ch = &priv->channels[i];

		ch->priv = priv;
		ch->index = i;
		ch->vector = (first_vector + i % IPOIB_MAX_QUEUES) % vectors;
		u64_stats_init(&ch->stats.sync);
		mutex_init(&ch->sweep.lock);
		init_completion(&ch->sweep.done);
		ipoib_sq_init_channel(ch);
		ipoib_coalesce_init_channel(ch);
		netif_napi_add(priv->dev, &ch->napi, poll);
	}
}
