// SPDX-License-Identifier: GPL-2.0
/* Interrupt moderation of the CQs: as the administrator set it, or following the load. */
#include "ipoib.h"

/* For each of net_dim's levels. The first is off, so that light traffic never waits. */
static const struct ipoib_moderation ipoib_levels[] = {
	{ .usecs = 0, .frames = 0 },
	{ .usecs = 24, .frames = 16 },
	{ .usecs = 32, .frames = 16 },
	{ .usecs = 48, .frames = 32 },
	{ .usecs = 64, .frames = 32 },
};

/* UD carries ARP and ping, which no bulk transfer should delay. */
static bool ipoib_moderate_adapts(const struct ipoib_queue *q)
{
	return READ_ONCE(q->priv->config.moderation.adaptive) && q->index != IPOIB_UD_QUEUE;
}

/* Gives the queue's CQ, if it has one, today's setting. */
int ipoib_moderate_cq(struct ipoib_queue *q)
{
	const struct ipoib_moderation *setting = &q->priv->config.moderation;
	struct ipoib_cq *cq = ipoib_queue_cq(q);

	if (ipoib_moderate_adapts(q))
		setting = &ipoib_levels[min_t(unsigned int, READ_ONCE(q->dim.profile_ix),
					      ARRAY_SIZE(ipoib_levels) - 1)];
	return cq ? rdma_set_cq_moderation(cq->cq, setting->frames, setting->usecs) : 0;
}

static int ipoib_moderate_apply(struct ipoib_dev *priv, const struct ipoib_moderation *setting)
{
	unsigned int i;
	int err = 0;

	lockdep_assert_held(&priv->shared.lock);

	priv->config.moderation = *setting;
	for (i = 0; i < ARRAY_SIZE(priv->queues); i++)
		err = ipoib_moderate_cq(&priv->queues[i]) ?: err;
	return err;
}

/* An adapter without moderation gives -EOPNOTSUPP, and the setting is still kept. */
int ipoib_moderate_set(struct ipoib_dev *priv, const struct ipoib_moderation *wanted)
{
	struct ipoib_moderation old = priv->config.moderation;
	int err;

	mutex_lock(&priv->shared.lock);
	err = ipoib_moderate_apply(priv, wanted);
	if (err && err != -EOPNOTSUPP)
		ipoib_moderate_apply(priv, &old);
	mutex_unlock(&priv->shared.lock);
	return err;
}

static void ipoib_moderate_work(struct work_struct *work)
{
	struct ipoib_queue *q = container_of(work, struct ipoib_queue, dim.work);

	mutex_lock(&q->priv->shared.lock);
	ipoib_moderate_cq(q);
	mutex_unlock(&q->priv->shared.lock);
	q->dim.state = DIM_START_MEASURE;
}

static u64 ipoib_moderate_total(struct ipoib_queue *q, enum ipoib_traffic rx, enum ipoib_traffic tx)
{
	return u64_stats_read(&q->stats.value[IPOIB_RC][rx]) +
	       u64_stats_read(&q->stats.value[IPOIB_RC][tx]) +
	       u64_stats_read(&q->stats.value[IPOIB_UC][rx]) +
	       u64_stats_read(&q->stats.value[IPOIB_UC][tx]);
}

/* From NAPI, once for each interrupt. */
void ipoib_moderate_sample(struct ipoib_queue *q)
{
	struct dim_sample sample = {};

	if (!ipoib_moderate_adapts(q))
		return;

	dim_update_sample(++q->interrupts,
			  ipoib_moderate_total(q, IPOIB_RX_PACKETS, IPOIB_TX_PACKETS),
			  ipoib_moderate_total(q, IPOIB_RX_BYTES, IPOIB_TX_BYTES), &sample);
	ipoib_compat_net_dim(&q->dim, &sample);
}

void ipoib_moderate_init(struct ipoib_queue *q)
{
	INIT_WORK(&q->dim.work, ipoib_moderate_work);
	q->dim.tune_state = DIM_GOING_RIGHT;
}
