// SPDX-License-Identifier: GPL-2.0
/* Interrupt moderation of the CQs: as the administrator set it, or following the load. */
#include "ipoib.h"

/* The setting for each of net_dim's levels. The first is off, so that light traffic never waits. */
static const struct ipoib_moderation ipoib_levels[] = {
	{ .usecs = 0, .frames = 0 },
	{ .usecs = 24, .frames = 16 },
	{ .usecs = 32, .frames = 16 },
	{ .usecs = 48, .frames = 32 },
	{ .usecs = 64, .frames = 32 },
};

/* UD carries ARP and ping, which no bulk transfer should delay. */
static bool ipoib_coalesce_adapts(const struct ipoib_channel *ch)
{
	return READ_ONCE(ch->priv->coalesce.setting.adaptive) && ch->index != IPOIB_UD_CHANNEL;
}

/* Gives the current setting to the channel's CQ, if it has one. */
static int ipoib_coalesce_cq(struct ipoib_channel *ch)
{
	const struct ipoib_moderation *setting = &ch->priv->coalesce.setting;
	unsigned int level = READ_ONCE(ch->coalesce.dim.profile_ix);

	lockdep_assert_held(&ch->priv->coalesce.lock);

	if (!ch->coalesce.cq)
		return 0;
	if (ipoib_coalesce_adapts(ch))
		setting = &ipoib_levels[min_t(unsigned int, level, ARRAY_SIZE(ipoib_levels) - 1)];
	return rdma_set_cq_moderation(ch->coalesce.cq, setting->frames, setting->usecs);
}

/* Takes note of a new CQ, or with NULL, that the CQ is about to be destroyed. */
void ipoib_coalesce_set_cq(struct ipoib_channel *ch, struct ib_cq *cq)
{
	mutex_lock(&ch->priv->coalesce.lock);
	ch->coalesce.cq = cq;
	/* The UD CQ is made with the interface, before anything can have been set. */
	if (ch->index != IPOIB_UD_CHANNEL)
		ipoib_coalesce_cq(ch);
	mutex_unlock(&ch->priv->coalesce.lock);
}

static int ipoib_coalesce_apply(struct ipoib_dev *priv, const struct ipoib_moderation *setting)
{
	unsigned int i;
	int err = 0;

	lockdep_assert_held(&priv->coalesce.lock);

	priv->coalesce.setting = *setting;
	for (i = 0; i < ARRAY_SIZE(priv->channels); i++)
		err = ipoib_coalesce_cq(&priv->channels[i]) ?: err;
	return err;
}

/**
 * ipoib_coalesce_set() - change the interrupt moderation of all CQs
 * @priv: the interface
 * @wanted: the new setting
 *
 * Context: Under RTNL. Takes ipoib_coalesce.lock.
 * Return: 0; -EOPNOTSUPP if the adapter has no moderation, and the setting is kept all the same; or
 *	another error, and the old setting stays.
 */
int ipoib_coalesce_set(struct ipoib_dev *priv, const struct ipoib_moderation *wanted)
{
	struct ipoib_moderation old = priv->coalesce.setting;
	int err;

	mutex_lock(&priv->coalesce.lock);
	err = ipoib_coalesce_apply(priv, wanted);
	if (err && err != -EOPNOTSUPP)
		ipoib_coalesce_apply(priv, &old);
	mutex_unlock(&priv->coalesce.lock);
	return err;
}

static void ipoib_coalesce_work(struct work_struct *work)
{
	struct ipoib_channel *ch = container_of(work, struct ipoib_channel, coalesce.dim.work);

	mutex_lock(&ch->priv->coalesce.lock);
	ipoib_coalesce_cq(ch);
	mutex_unlock(&ch->priv->coalesce.lock);
	ch->coalesce.dim.state = DIM_START_MEASURE;
}

static u64 ipoib_coalesce_total(struct ipoib_channel *ch, enum ipoib_traffic rx,
				enum ipoib_traffic tx)
{
	return u64_stats_read(&ch->stats.value[IPOIB_RC][rx]) +
	       u64_stats_read(&ch->stats.value[IPOIB_RC][tx]) +
	       u64_stats_read(&ch->stats.value[IPOIB_UC][rx]) +
	       u64_stats_read(&ch->stats.value[IPOIB_UC][tx]);
}

/**
 * ipoib_coalesce_sample() - tell net_dim of one interrupt's traffic
 * @ch: the channel
 *
 * Context: The channel's NAPI, when a poll has emptied the CQ.
 */
void ipoib_coalesce_sample(struct ipoib_channel *ch)
{
	struct dim_sample sample = {};

	if (!ipoib_coalesce_adapts(ch))
		return;

	dim_update_sample(++ch->coalesce.interrupts,
			  ipoib_coalesce_total(ch, IPOIB_RX_PACKETS, IPOIB_TX_PACKETS),
			  ipoib_coalesce_total(ch, IPOIB_RX_BYTES, IPOIB_TX_BYTES), &sample);
	ipoib_compat_net_dim(&ch->coalesce.dim, &sample);
}

/* Waits for a change that net_dim has queued. The channel's NAPI must be disabled. */
void ipoib_coalesce_wait(struct ipoib_channel *ch)
{
	flush_work(&ch->coalesce.dim.work);
}

void ipoib_coalesce_init_channel(struct ipoib_channel *ch)
{
	INIT_WORK(&ch->coalesce.dim.work, ipoib_coalesce_work);
	ch->coalesce.dim.tune_state = DIM_GOING_RIGHT;
}

void ipoib_coalesce_init(struct ipoib_dev *priv)
{
	mutex_init(&priv->coalesce.lock);
	priv->coalesce.setting.adaptive = priv->ca->ops.modify_cq;
}
