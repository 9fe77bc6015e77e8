// SPDX-License-Identifier: GPL-2.0
/*
 * Interrupt moderation of the CQs. Moderation is either fixed, as the administrator set it, or
 * adaptive: on only while each interrupt finds much to receive. net_dim does not suit, because it
 * goes by throughput, and keeps the delay high after a transfer has ended.
 */
#include "ipoib.h"

#define IPOIB_BUSY_PACKETS	8
#define IPOIB_BUSY_BYTES	120000
/*
 * Moderation starts only after several busy polls in a row. A single burst is not sustained load,
 * and the next packet may be the answer that a program is waiting for.
 */
#define IPOIB_BUSY_POLLS	4
#define IPOIB_LIGHT_POLLS	2
/*
 * Changing the moderation costs a firmware command, so adaptive moderation is turned on no sooner
 * than this after the last change.
 */
#define IPOIB_COALESCE_PAUSE	(HZ / 100)

static const struct ipoib_moderation ipoib_when_busy = { .usecs = 64, .frames = 32 };
static const struct ipoib_moderation ipoib_when_light;

/* UD carries ARP and ping, which no bulk transfer should delay. */
static bool ipoib_coalesce_adapts(const struct ipoib_channel *ch)
{
	return READ_ONCE(ch->priv->coalesce.setting.adaptive) && !ch->is_ud;
}

/* Gives the current setting to the channel's CQ, if it has one. */
static int ipoib_coalesce_cq(struct ipoib_channel *ch)
{
	const struct ipoib_moderation *setting = &ch->priv->coalesce.setting;

	lockdep_assert_held(&ch->priv->coalesce.lock);

	if (!ch->coalesce.cq)
		return 0;
	if (ipoib_coalesce_adapts(ch))
		setting = ch->coalesce.on ? &ipoib_when_busy : &ipoib_when_light;
	return rdma_set_cq_moderation(ch->coalesce.cq, setting->frames, setting->usecs);
}

/* Records the channel's new CQ. A NULL @cq says that the CQ is about to be destroyed. */
void ipoib_coalesce_set_cq(struct ipoib_channel *ch, struct ib_cq *cq)
{
	const struct ipoib_moderation *setting = &ch->priv->coalesce.setting;

	mutex_lock(&ch->priv->coalesce.lock);
	ch->coalesce.cq = cq;
	/* A new CQ starts unmoderated. The UD CQ stays so unless fixed values have been set. */
	if (!ch->is_ud || setting->usecs || setting->frames)
		ipoib_coalesce_cq(ch);
	mutex_unlock(&ch->priv->coalesce.lock);
}

static int ipoib_coalesce_apply(struct ipoib_dev *priv, const struct ipoib_moderation *setting)
{
	struct ipoib_channel *ch;
	int err = 0;

	lockdep_assert_held(&priv->coalesce.lock);

	priv->coalesce.setting = *setting;
	ipoib_for_each_channel(ch, priv)
		err = ipoib_coalesce_cq(ch) ?: err;
	return err;
}

/**
 * ipoib_coalesce_set() - change the interrupt moderation of all CQs
 * @priv: the interface
 * @wanted: the new setting
 *
 * Context: Under RTNL. Takes ipoib_coalesce.lock.
 * Return: 0; -EOPNOTSUPP if the adapter has no moderation, in which case the new setting is still
 *	stored; or another error, in which case the old setting stays.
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

/*
 * Turns adaptive moderation on or off. The work item requeues itself while moderation is on,
 * because traffic may stop without NAPI ever seeing a light poll.
 */
static void ipoib_coalesce_work(struct work_struct *work)
{
	struct ipoib_channel *ch = container_of(work, struct ipoib_channel, coalesce.work.work);
	struct ipoib_channel_coalesce *state = &ch->coalesce;
	bool on = READ_ONCE(state->busy) &&
		  time_is_after_eq_jiffies(READ_ONCE(state->busy_at) + IPOIB_COALESCE_PAUSE);

	mutex_lock(&ch->priv->coalesce.lock);
	if (on != state->on) {
		WRITE_ONCE(state->on, on);
		WRITE_ONCE(state->changed_at, jiffies);
		ipoib_coalesce_cq(ch);
	}
	mutex_unlock(&ch->priv->coalesce.lock);
	if (on)
		queue_delayed_work(ipoib_conn_wq, &state->work, IPOIB_COALESCE_PAUSE);
}

static u64 ipoib_coalesce_total(struct ipoib_channel *ch, enum ipoib_traffic kind)
{
	return u64_stats_read(&ch->stats.value[IPOIB_RC][kind]) +
	       u64_stats_read(&ch->stats.value[IPOIB_UC][kind]);
}

static bool ipoib_coalesce_poll_was_busy(struct ipoib_channel *ch)
{
	struct ipoib_tally *seen = &ch->coalesce.seen, before = *seen;

	seen->packets = ipoib_coalesce_total(ch, IPOIB_RX_PACKETS);
	seen->bytes = ipoib_coalesce_total(ch, IPOIB_RX_BYTES);
	return seen->packets - before.packets >= IPOIB_BUSY_PACKETS ||
	       seen->bytes - before.bytes >= IPOIB_BUSY_BYTES;
}

/**
 * ipoib_coalesce_sample() - take note of one interrupt's traffic
 * @ch: the channel
 * @received: true if the poll has received anything
 *
 * Context: The channel's NAPI, when a poll has emptied the CQ.
 */
void ipoib_coalesce_sample(struct ipoib_channel *ch, bool received)
{
	struct ipoib_channel_coalesce *state = &ch->coalesce;
	bool busy;

	if ((!received && !state->busy) || !ipoib_coalesce_adapts(ch))
		return;

	busy = ipoib_coalesce_poll_was_busy(ch);
	state->against = busy == state->busy ? 0 : state->against + 1;
	if (busy)
		WRITE_ONCE(state->busy_at, jiffies);
	if (state->against == (busy ? IPOIB_BUSY_POLLS : IPOIB_LIGHT_POLLS)) {
		state->against = 0;
		WRITE_ONCE(state->busy, busy);
	}

	if (likely(state->busy == READ_ONCE(state->on)))
		return;
	if (!state->busy)
		mod_delayed_work(ipoib_conn_wq, &state->work, 0);
	else if (busy && jiffies - READ_ONCE(state->changed_at) > IPOIB_COALESCE_PAUSE)
		queue_delayed_work(ipoib_conn_wq, &state->work, 0);
}

/* Call once the channel's CQ has been unpublished and no poll uses that CQ any more. */
void ipoib_coalesce_stop(struct ipoib_channel *ch)
{
	cancel_delayed_work_sync(&ch->coalesce.work);
	WRITE_ONCE(ch->coalesce.on, false);
}

void ipoib_coalesce_init_channel(struct ipoib_channel *ch)
{
	INIT_DELAYED_WORK(&ch->coalesce.work, ipoib_coalesce_work);
}

void ipoib_coalesce_init(struct ipoib_dev *priv)
{
	mutex_init(&priv->coalesce.lock);
	priv->coalesce.setting.adaptive = priv->ca->ops.modify_cq;
}
