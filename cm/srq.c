// SPDX-License-Identifier: GPL-2.0
/* The SRQ, CQs and page pools of connected mode, made when a connection first needs them. */
#include "ipoib.h"

#define IPOIB_CQ_SENDS		4096
#define IPOIB_OWN_RQ_DEPTH	64U
/* Large, because a program that reads its socket returns a whole receive queue of pages at once. */
#define IPOIB_CM_POOL_SIZE	4096
#define IPOIB_FIRST_FILL_SIZE	16
/* How long all this outlives the last connection, so that reconnecting does not rebuild it. */
#define IPOIB_SRQ_LINGER	(2 * HZ)
#define IPOIB_SRQ_RETRY_TIME	(5 * HZ)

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

/* The SRQ or a CQ has failed. Every connection closes, and the next one builds everything anew. */
static void ipoib_srq_fail(struct ipoib_dev *priv)
{
	WRITE_ONCE(priv->srq.broken, true);
	ipoib_peers_kick_all(priv);
}

static void ipoib_srq_event(struct ib_event *event, void *priv)
{
	if (event->event != IB_EVENT_SRQ_ERR)
		return;

	ipoib_warn(priv, "the shared receive queue failed; replacing it\n");
	ipoib_srq_fail(priv);
}

static void ipoib_srq_tear_down(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq = &priv->srq;
	unsigned int i;

	lockdep_assert_held(&srq->lock);

	/*
	 * The CQs go first: destroying one waits for its poll, which may still
	 * repost to the SRQ.
	 */
	for (i = 0; i < srq->nr_channels; i++)
		ipoib_channel_destroy_cq(&priv->channels[i]);
	if (srq->ib_srq)
		ib_destroy_srq(srq->ib_srq);
	ipoib_rq_destroy(srq->rq);
	for (i = 0; i < srq->nr_channels; i++)
		ipoib_rq_destroy_pool(&priv->channels[i]);
	page_pool_destroy(srq->first_fill);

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

static struct ib_srq *ipoib_srq_alloc(struct ipoib_dev *priv, unsigned int depth,
				      struct ipoib_rx_layout *layout)
{
	struct ib_srq_init_attr attr = {
		.event_handler = ipoib_srq_event,
		.srq_context = priv,
		.srq_type = IB_SRQT_BASIC,
		.attr.max_wr = depth,
	};

	lockdep_assert_held(&priv->srq.lock);

	priv->srq.retry_at = jiffies + IPOIB_SRQ_RETRY_TIME;
	ipoib_rx_layout_cm(layout, priv->ca->attrs.max_srq_sge);
	attr.attr.max_sge = layout->nr_pages;
	return ib_create_srq(priv->pd, &attr);
}

/* Returns how many receives can complete on one CQ, or a negative error. */
static int ipoib_srq_create(struct ipoib_dev *priv)
{
	unsigned int depth = ipoib_srq_depth(priv);
	struct ib_srq *ib_srq;

	if (!ipoib_adapter_has_srq(priv->ca))
		return -EOPNOTSUPP;

	ib_srq = ipoib_srq_alloc(priv, depth, &priv->srq.layout);
	if (IS_ERR(ib_srq)) {
		ipoib_warn(priv, "cannot create a shared receive queue: %pe\n", ib_srq);
		return PTR_ERR(ib_srq);
	}
	priv->srq.ib_srq = ib_srq;
	return depth;
}

/* Sizes the buffers that each connection gets if there is no SRQ. Returns as ipoib_srq_create(). */
static int ipoib_srq_plan_own_rqs(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq = &priv->srq;

	ipoib_rx_layout_cm(&srq->layout, priv->ca->attrs.max_recv_sge);
	srq->own_rq_depth = min3(READ_ONCE(priv->config.rx_ring), IPOIB_OWN_RQ_DEPTH,
				 (unsigned int)priv->ca->attrs.max_qp_wr);
	srq->own_rq_limit = min(ipoib_params.max_nonsrq_conn_qp,
				ipoib_srq_cq_room(priv) / srq->own_rq_depth);
	return srq->own_rq_limit * srq->own_rq_depth ?: -EOPNOTSUPP;
}

static int ipoib_srq_create_channels(struct ipoib_dev *priv, unsigned int receives)
{
	unsigned int count = READ_ONCE(priv->config.channels);
	int err = 0;

	while (!err && priv->srq.nr_channels < count) {
		struct ipoib_channel *ch = &priv->channels[priv->srq.nr_channels++];

		err = ipoib_rq_create_pool(ch, IPOIB_CM_POOL_SIZE) ?:
		      ipoib_channel_create_cq(ch, ipoib_srq_cq_sends(priv), receives,
					      ipoib_srq_fail);
	}
	return err;
}

static int ipoib_srq_fill(struct ipoib_dev *priv, unsigned int receives)
{
	struct ipoib_srq *srq = &priv->srq;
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
	return ipoib_rq_start(srq->rq, NULL, srq->ib_srq);
}

static int ipoib_srq_build(struct ipoib_dev *priv)
{
	int receives = ipoib_srq_create(priv);
	int err;

	if (receives < 0)
		receives = ipoib_srq_plan_own_rqs(priv);
	if (receives < 0)
		return receives;

	err = ipoib_srq_create_channels(priv, receives) ?: ipoib_srq_fill(priv, receives);
	if (err)
		ipoib_srq_tear_down(priv);
	return err;
}

/*
 * Builds the SRQ, CQs and pools if need be, and counts a user. Returns -EAGAIN
 * while stale or broken ones still have users.
 */
int ipoib_srq_get(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq = &priv->srq;
	int err = 0;

	mutex_lock(&srq->lock);
	if (srq->stale || READ_ONCE(srq->broken)) {
		if (srq->users)
			err = -EAGAIN;
		else
			ipoib_srq_tear_down(priv);
	}
	if (!err && !srq->nr_channels)
		err = ipoib_srq_build(priv);
	if (!err)
		srq->users++;
	mutex_unlock(&srq->lock);
	return err;
}

void ipoib_srq_put(struct ipoib_dev *priv)
{
	mutex_lock(&priv->srq.lock);
	priv->srq.users--;
	priv->srq.last_used = jiffies;
	mutex_unlock(&priv->srq.lock);
}

struct ipoib_rq *ipoib_srq_create_own_rq(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq = &priv->srq;
	struct ipoib_rq *rq;

	mutex_lock(&srq->lock);
	rq = ipoib_rq_create(priv, &srq->layout, srq->own_rq_depth, srq->first_fill);
	mutex_unlock(&srq->lock);
	return rq;
}

void ipoib_srq_outdate(struct ipoib_dev *priv)
{
	mutex_lock(&priv->srq.lock);
	priv->srq.stale = true;
	mutex_unlock(&priv->srq.lock);
}

/*
 * Without an SRQ only max_nonsrq_conn_qp connections are possible. If the adapter has SRQs
 * but refused us one, try every few seconds whether it would make one now.
 */
static bool ipoib_srq_is_available_again(struct ipoib_dev *priv)
{
	struct ipoib_rx_layout layout;
	struct ib_srq *ib_srq;

	if (!ipoib_adapter_has_srq(priv->ca) || time_is_after_jiffies(priv->srq.retry_at))
		return false;

	ib_srq = ipoib_srq_alloc(priv, ipoib_srq_depth(priv), &layout);
	if (!IS_ERR(ib_srq))
		ib_destroy_srq(ib_srq);
	return !IS_ERR(ib_srq);
}

/*
 * Reposts refused buffers, or frees everything if it is unused. Returns true if
 * the connections should be rebuilt, because an SRQ can now be had.
 */
bool ipoib_srq_tick(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq = &priv->srq;
	bool rebuild = false;

	mutex_lock(&srq->lock);
	if (srq->users && srq->rq)
		ipoib_rq_post_idle(srq->rq);
	else if (srq->users)
		rebuild = ipoib_srq_is_available_again(priv);
	else if (srq->nr_channels &&
		 time_is_before_jiffies(srq->last_used + IPOIB_SRQ_LINGER))
		ipoib_srq_tear_down(priv);
	mutex_unlock(&srq->lock);
	return rebuild;
}

/**
 * ipoib_srq_release() - free the SRQ and the connections' CQs and pools
 * @priv: the interface
 *
 * Context: Process context, once no connection is left. Takes ipoib_srq.lock.
 */
void ipoib_srq_release(struct ipoib_dev *priv)
{
	mutex_lock(&priv->srq.lock);
	ipoib_srq_tear_down(priv);
	mutex_unlock(&priv->srq.lock);
}

void ipoib_srq_init(struct ipoib_dev *priv)
{
	mutex_init(&priv->srq.lock);
}
