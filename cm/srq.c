// SPDX-License-Identifier: GPL-2.0
/* The SRQ, CQs and page pools of connected mode, made when a connection first needs them. */
#include "ipoib.h"

#define IPOIB_CQ_SENDS		4096
#define IPOIB_OWN_RQ_DEPTH	64U
/* Large, because a program that reads its socket returns a whole receive queue of pages at once. */
#define IPOIB_CM_POOL_BUFFERS	240
#define IPOIB_FIRST_FILL_SIZE	16
/* How long all this outlives the last connection, so that reconnecting does not rebuild it. */
#define IPOIB_SRQ_LINGER	(2 * HZ)
#define IPOIB_SRQ_RETRY_TIME	(5 * HZ)

static struct ipoib_srq *ipoib_srqs_end(struct ipoib_dev *priv)
{
	return priv->srqs.sets + IPOIB_CHANNEL_SETS;
}

static bool ipoib_adapter_has_srq(const struct ib_device *ca)
{
	return ca->ops.create_srq && ca->attrs.max_srq_wr > 0 && ca->attrs.max_srq_sge > 0;
}

/**
 * ipoib_conns_can_receive() - can this interface receive on connections at all?
 * @priv: the interface
 *
 * Context: Any context.
 * Return: true if the adapter has SRQs, or connections may have buffers of their own.
 */
bool ipoib_conns_can_receive(const struct ipoib_dev *priv)
{
	return ipoib_adapter_has_srq(priv->ca) || ipoib_params.max_nonsrq_conn_qp;
}

/* Every connection that uses @srq closes at once, and the next one builds everything anew. */
static void ipoib_srq_fail(struct ipoib_srq *srq)
{
	WRITE_ONCE(srq->broken, true);
	ipoib_peers_kick_all(srq->priv);
}

/**
 * ipoib_srqs_fail() - give up all connections without waiting for the adapter, which has died
 * @priv: the interface
 *
 * Context: Any context.
 */
void ipoib_srqs_fail(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;

	for (srq = priv->srqs.sets; srq < ipoib_srqs_end(priv); srq++)
		ipoib_srq_fail(srq);
}

static void ipoib_srq_cq_failed(struct ipoib_channel *ch)
{
	ipoib_srq_fail(&ch->priv->srqs.sets[ch->index / IPOIB_MAX_QUEUES]);
}

static void ipoib_srq_event(struct ib_event *event, void *context)
{
	struct ipoib_srq *srq = context;

	if (event->event != IB_EVENT_SRQ_ERR)
		return;

	ipoib_warn(srq->priv, "the shared receive queue failed; replacing it\n");
	ipoib_srq_fail(srq);
}

static void ipoib_srq_tear_down(struct ipoib_srq *srq)
{
	unsigned int i;

	lockdep_assert_held(&srq->priv->srqs.lock);

	/*
	 * The CQs go first: destroying one waits for its poll, which may still
	 * repost to the SRQ.
	 */
	for (i = 0; i < srq->nr_channels; i++)
		ipoib_channel_destroy_cq(&srq->channels[i]);
	if (srq->ib_srq)
		ib_destroy_srq(srq->ib_srq);
	ipoib_rq_destroy(srq->rq);
	for (i = 0; i < srq->nr_channels; i++)
		ipoib_rq_destroy_pool(&srq->channels[i]);
	ipoib_pool_destroy(srq->first_fill);

	srq->first_fill = NULL;
	srq->rq = NULL;
	srq->ib_srq = NULL;
	srq->nr_channels = 0;
	srq->stale = false;
	WRITE_ONCE(srq->broken, false);
}

static unsigned int ipoib_srq_cq_sends(const struct ipoib_dev *priv)
{
	return min(IPOIB_CQ_SENDS, priv->ca->attrs.max_cqe / 2);
}

static unsigned int ipoib_srq_cq_room(const struct ipoib_dev *priv)
{
	return priv->ca->attrs.max_cqe - ipoib_srq_cq_sends(priv);
}

static unsigned int ipoib_srq_depth(const struct ipoib_dev *priv)
{
	return min3(READ_ONCE(priv->config.rx_ring), (unsigned int)priv->ca->attrs.max_srq_wr,
		    ipoib_srq_cq_room(priv));
}

/* Also says how many buffers it is for, and their layout. */
static struct ib_srq *ipoib_srq_alloc(struct ipoib_srq *srq, unsigned int *depth,
				      struct ipoib_rx_layout *layout)
{
	struct ipoib_dev *priv = srq->priv;
	struct ib_srq_init_attr attr = {
		.event_handler = ipoib_srq_event,
		.srq_context = srq,
		.srq_type = IB_SRQT_BASIC,
	};

	lockdep_assert_held(&priv->srqs.lock);

	srq->retry_at = jiffies + IPOIB_SRQ_RETRY_TIME;
	ipoib_rx_layout_cm(layout, priv->ca->attrs.max_srq_sge);
	*depth = ipoib_rq_affordable(layout, ipoib_srq_depth(priv));
	attr.attr.max_wr = *depth;
	attr.attr.max_sge = layout->nr_pages;
	return ib_create_srq(priv->pd, &attr);
}

/* Returns how many receives can complete on one CQ, or a negative error. */
static int ipoib_srq_create(struct ipoib_srq *srq)
{
	struct ib_srq *ib_srq;
	unsigned int depth;

	if (!ipoib_adapter_has_srq(srq->priv->ca))
		return -EOPNOTSUPP;

	ib_srq = ipoib_srq_alloc(srq, &depth, &srq->layout);
	if (IS_ERR(ib_srq)) {
		ipoib_warn(srq->priv, "cannot create a shared receive queue: %pe\n", ib_srq);
		return PTR_ERR(ib_srq);
	}
	srq->ib_srq = ib_srq;
	return depth;
}

/* Sizes the buffers that each connection gets if there is no SRQ. Returns as ipoib_srq_create(). */
static int ipoib_srq_plan_own_rqs(struct ipoib_srq *srq)
{
	struct ipoib_dev *priv = srq->priv;

	ipoib_rx_layout_cm(&srq->layout, priv->ca->attrs.max_recv_sge);
	srq->own_rq_depth = min3(READ_ONCE(priv->config.rx_ring), IPOIB_OWN_RQ_DEPTH,
				 (unsigned int)priv->ca->attrs.max_qp_wr);
	srq->own_rq_limit = min(ipoib_params.max_nonsrq_conn_qp,
				ipoib_srq_cq_room(priv) / srq->own_rq_depth);
	return srq->own_rq_limit * srq->own_rq_depth ?: -EOPNOTSUPP;
}

static int ipoib_srq_create_channels(struct ipoib_srq *srq, unsigned int receives)
{
	unsigned int count = READ_ONCE(srq->priv->config.channels);
	/* A pool's pages cannot be reclaimed, so a host that is short of memory gets small ones. */
	unsigned int pool_size = ipoib_rq_affordable(&srq->layout, IPOIB_CM_POOL_BUFFERS * count) /
				 count * IPOIB_RX_MAX_SGE;
	int err = 0;

	while (!err && srq->nr_channels < count) {
		struct ipoib_channel *ch = &srq->channels[srq->nr_channels++];

		err = ipoib_rq_create_pool(ch, pool_size) ?:
		      ipoib_channel_create_cq(ch, ipoib_srq_cq_sends(srq->priv), receives,
					      ipoib_srq_cq_failed);
	}
	return err;
}

static int ipoib_srq_fill(struct ipoib_srq *srq, unsigned int receives)
{
	struct ipoib_dev *priv = srq->priv;
	struct page_pool *pool;

	pool = ipoib_pool_create(priv, srq->layout.order, IPOIB_FIRST_FILL_SIZE);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	srq->first_fill = pool;
	if (!srq->ib_srq)
		return 0;

	srq->rq = ipoib_rq_create(priv, &srq->layout, receives, pool);
	if (!srq->rq)
		return -ENOMEM;
	if (srq->rq->count < ipoib_srq_depth(priv))
		ipoib_warn(priv, "memory is short: connections get %u receive buffers, not %u\n",
			   srq->rq->count, ipoib_srq_depth(priv));
	return ipoib_rq_start(srq->rq, NULL, srq->ib_srq);
}

static int ipoib_srq_build(struct ipoib_srq *srq)
{
	int receives = ipoib_srq_create(srq);
	int err;

	if (receives < 0)
		receives = ipoib_srq_plan_own_rqs(srq);
	if (receives < 0)
		return receives;

	err = ipoib_srq_create_channels(srq, receives) ?: ipoib_srq_fill(srq, receives);
	if (err)
		ipoib_srq_tear_down(srq);
	return err;
}

static bool ipoib_srq_is_current(const struct ipoib_srq *srq)
{
	return srq->nr_channels && !srq->stale && !READ_ONCE(srq->broken);
}

static struct ipoib_srq *ipoib_srq_find_or_build(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq, *unused = NULL;

	for (srq = priv->srqs.sets; srq < ipoib_srqs_end(priv); srq++)
		if (ipoib_srq_is_current(srq))
			return srq;

	for (srq = priv->srqs.sets; srq < ipoib_srqs_end(priv); srq++) {
		if (srq->users)
			continue;
		ipoib_srq_tear_down(srq);
		unused = unused ?: srq;
	}
	if (!unused)
		return ERR_PTR(-EAGAIN);
	return ERR_PTR(ipoib_srq_build(unused)) ?: unused;
}

/*
 * Builds the SRQ, CQs and pools if need be, and counts a user. Fails with -EAGAIN while both sets
 * are stale or broken and still have users.
 */
struct ipoib_srq *ipoib_srq_get(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;

	mutex_lock(&priv->srqs.lock);
	srq = ipoib_srq_find_or_build(priv);
	if (!IS_ERR(srq))
		srq->users++;
	mutex_unlock(&priv->srqs.lock);
	return srq;
}

void ipoib_srq_put(struct ipoib_srq *srq)
{
	mutex_lock(&srq->priv->srqs.lock);
	srq->users--;
	srq->last_used = jiffies;
	mutex_unlock(&srq->priv->srqs.lock);
}

struct ipoib_rq *ipoib_srq_create_own_rq(struct ipoib_srq *srq)
{
	struct ipoib_rq *rq;

	mutex_lock(&srq->priv->srqs.lock);
	rq = ipoib_rq_create(srq->priv, &srq->layout, srq->own_rq_depth, srq->first_fill);
	mutex_unlock(&srq->priv->srqs.lock);
	return rq;
}

void ipoib_srqs_outdate(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;

	mutex_lock(&priv->srqs.lock);
	for (srq = priv->srqs.sets; srq < ipoib_srqs_end(priv); srq++)
		srq->stale = true;
	mutex_unlock(&priv->srqs.lock);
}

/*
 * Without an SRQ only max_nonsrq_conn_qp connections are possible. If the adapter has SRQs
 * but refused us one, try every few seconds whether it would make one now.
 */
static bool ipoib_srq_is_available_again(struct ipoib_srq *srq)
{
	struct ipoib_rx_layout layout;
	struct ib_srq *ib_srq;
	unsigned int depth;

	if (!ipoib_adapter_has_srq(srq->priv->ca) || time_is_after_jiffies(srq->retry_at))
		return false;

	ib_srq = ipoib_srq_alloc(srq, &depth, &layout);
	if (!IS_ERR(ib_srq))
		ib_destroy_srq(ib_srq);
	return !IS_ERR(ib_srq);
}

/*
 * Reposts refused buffers, and frees what is unused. Returns true if the connections should be
 * rebuilt, because an SRQ can now be had.
 */
bool ipoib_srqs_tick(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;
	bool rebuild = false;

	mutex_lock(&priv->srqs.lock);
	for (srq = priv->srqs.sets; srq < ipoib_srqs_end(priv); srq++) {
		if (srq->users && srq->rq)
			ipoib_rq_post_idle(srq->rq);
		else if (srq->users)
			rebuild |= ipoib_srq_is_current(srq) && ipoib_srq_is_available_again(srq);
		else if (!ipoib_srq_is_current(srq) ||
			 time_is_before_jiffies(srq->last_used + IPOIB_SRQ_LINGER))
			ipoib_srq_tear_down(srq);
	}
	mutex_unlock(&priv->srqs.lock);
	return rebuild;
}

/**
 * ipoib_srqs_release() - free the SRQs and the connections' CQs and pools
 * @priv: the interface
 *
 * Context: Process context, once no connection is left. Takes ipoib_srqs.lock.
 */
void ipoib_srqs_release(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;

	mutex_lock(&priv->srqs.lock);
	for (srq = priv->srqs.sets; srq < ipoib_srqs_end(priv); srq++)
		ipoib_srq_tear_down(srq);
	mutex_unlock(&priv->srqs.lock);
}

void ipoib_srqs_init(struct ipoib_dev *priv)
{
	unsigned int i;

	mutex_init(&priv->srqs.lock);
	for (i = 0; i < IPOIB_CHANNEL_SETS; i++) {
		priv->srqs.sets[i].priv = priv;
		priv->srqs.sets[i].channels = &priv->channels[i * IPOIB_MAX_QUEUES];
	}
}
