// SPDX-License-Identifier: GPL-2.0
/* The SRQ, CQs and page pools of connected mode, made when a connection first needs them. */
#include "ipoib.h"

#define IPOIB_CQ_SENDS		4096
#define IPOIB_OWN_RQ_DEPTH	64U
/* A socket that is read gives back its whole receive queue at once. */
#define IPOIB_CM_POOL_SIZE	4096
#define IPOIB_FIRST_FILL_SIZE	16
/* A connection that is being replaced should not cost a new SRQ. */
#define IPOIB_SHARED_LINGER	(2 * HZ)
#define IPOIB_SRQ_RETRY_TIME	(5 * HZ)

static bool ipoib_adapter_has_srq(const struct ib_device *ca)
{
	return ca->ops.create_srq && ca->attrs.max_srq_wr > 0 && ca->attrs.max_srq_sge > 0;
}

bool ipoib_shared_is_possible(const struct ipoib_dev *priv)
{
	return ipoib_adapter_has_srq(priv->ca) || ipoib_params.max_nonsrq_conn_qp;
}

/* Every connection then closes, and the next one builds all of this anew. */
void ipoib_shared_fail(struct ipoib_dev *priv)
{
	WRITE_ONCE(priv->shared.broken, true);
	ipoib_peers_kick_all(priv);
}

static void ipoib_srq_event(struct ib_event *event, void *priv)
{
	if (event->event != IB_EVENT_SRQ_ERR)
		return;

	ipoib_warn(priv, "the shared receive queue failed; replacing it\n");
	ipoib_shared_fail(priv);
}

static void ipoib_shared_tear_down(struct ipoib_dev *priv)
{
	struct ipoib_shared *shared = &priv->shared;
	unsigned int i;

	lockdep_assert_held(&shared->lock);

	/* First, since it also waits out the polls that may still repost to the SRQ. */
	for (i = 0; i < shared->nr_queues; i++)
		ipoib_queue_destroy_cq(&priv->queues[i]);
	if (shared->srq)
		ib_destroy_srq(shared->srq);
	ipoib_rq_destroy(shared->rq);
	for (i = 0; i < shared->nr_queues; i++) {
		page_pool_destroy(priv->queues[i].pool);
		priv->queues[i].pool = NULL;
	}
	page_pool_destroy(shared->first_fill);

	shared->first_fill = NULL;
	shared->rq = NULL;
	shared->srq = NULL;
	shared->nr_queues = 0;
	shared->stale = false;
	WRITE_ONCE(shared->broken, false);
}

static unsigned int ipoib_shared_cq_sends(const struct ipoib_dev *priv)
{
	return min(IPOIB_CQ_SENDS, priv->ca->attrs.max_cqe / 2);
}

static unsigned int ipoib_shared_cq_room(const struct ipoib_dev *priv)
{
	return priv->ca->attrs.max_cqe - ipoib_shared_cq_sends(priv);
}

static unsigned int ipoib_shared_srq_depth(const struct ipoib_dev *priv)
{
	return min3(READ_ONCE(priv->config.rx_ring), (unsigned int)priv->ca->attrs.max_srq_wr,
		    ipoib_shared_cq_room(priv));
}

static struct ib_srq *ipoib_shared_ask_for_srq(struct ipoib_dev *priv, unsigned int depth,
					       struct ipoib_rx_layout *layout)
{
	struct ib_srq_init_attr attr = {
		.event_handler = ipoib_srq_event,
		.srq_context = priv,
		.srq_type = IB_SRQT_BASIC,
		.attr.max_wr = depth,
	};

	lockdep_assert_held(&priv->shared.lock);

	priv->shared.srq_retry_at = jiffies + IPOIB_SRQ_RETRY_TIME;
	ipoib_rx_layout_cm(layout, priv->ca->attrs.max_srq_sge);
	attr.attr.max_sge = layout->nr_pages;
	return ib_create_srq(priv->pd, &attr);
}

/* These two return how many receives can complete on one CQ. */
static int ipoib_shared_create_srq(struct ipoib_dev *priv)
{
	unsigned int depth = ipoib_shared_srq_depth(priv);
	struct ib_srq *srq;

	if (!ipoib_adapter_has_srq(priv->ca))
		return -EOPNOTSUPP;

	srq = ipoib_shared_ask_for_srq(priv, depth, &priv->shared.layout);
	if (IS_ERR(srq)) {
		ipoib_warn(priv, "cannot create a shared receive queue: %pe\n", srq);
		return PTR_ERR(srq);
	}
	priv->shared.srq = srq;
	return depth;
}

static int ipoib_shared_plan_own_rqs(struct ipoib_dev *priv)
{
	struct ipoib_shared *shared = &priv->shared;

	ipoib_rx_layout_cm(&shared->layout, priv->ca->attrs.max_recv_sge);
	shared->own_rq_depth = min3(READ_ONCE(priv->config.rx_ring), IPOIB_OWN_RQ_DEPTH,
				    (unsigned int)priv->ca->attrs.max_qp_wr);
	shared->own_rq_limit = min(ipoib_params.max_nonsrq_conn_qp,
				   ipoib_shared_cq_room(priv) / shared->own_rq_depth);
	return shared->own_rq_limit * shared->own_rq_depth ?: -EOPNOTSUPP;
}

static int ipoib_shared_create_queues(struct ipoib_dev *priv, unsigned int receives)
{
	unsigned int count = READ_ONCE(priv->config.queues);
	int err = 0;

	while (!err && priv->shared.nr_queues < count) {
		struct ipoib_queue *q = &priv->queues[priv->shared.nr_queues++];
		struct page_pool *pool = ipoib_pool_create(priv, 0, IPOIB_CM_POOL_SIZE);

		if (IS_ERR(pool))
			return PTR_ERR(pool);
		q->pool = pool;
		err = ipoib_queue_create_cq(q, ipoib_shared_cq_sends(priv), receives);
	}
	return err;
}

static int ipoib_shared_fill(struct ipoib_dev *priv, unsigned int receives)
{
	struct ipoib_shared *shared = &priv->shared;
	struct page_pool *pool;

	pool = ipoib_pool_create(priv, shared->layout.order, IPOIB_FIRST_FILL_SIZE);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	shared->first_fill = pool;
	if (!shared->srq)
		return 0;

	shared->rq = ipoib_rq_create(priv, &shared->layout, receives, pool);
	if (!shared->rq)
		return -ENOMEM;
	shared->rq->srq = shared->srq;
	return ipoib_rq_post_idle(shared->rq);
}

static int ipoib_shared_build(struct ipoib_dev *priv)
{
	int receives = ipoib_shared_create_srq(priv);
	int err;

	if (receives < 0)
		receives = ipoib_shared_plan_own_rqs(priv);
	if (receives < 0)
		return receives;

	err = ipoib_shared_create_queues(priv, receives) ?: ipoib_shared_fill(priv, receives);
	if (err)
		ipoib_shared_tear_down(priv);
	return err;
}

/* Returns -EAGAIN while an outdated set still has users. */
int ipoib_shared_get(struct ipoib_dev *priv)
{
	struct ipoib_shared *shared = &priv->shared;
	int err = 0;

	mutex_lock(&shared->lock);
	if (shared->stale || READ_ONCE(shared->broken)) {
		if (shared->users)
			err = -EAGAIN;
		else
			ipoib_shared_tear_down(priv);
	}
	if (!err && !shared->nr_queues)
		err = ipoib_shared_build(priv);
	if (!err)
		shared->users++;
	mutex_unlock(&shared->lock);
	return err;
}

void ipoib_shared_put(struct ipoib_dev *priv)
{
	mutex_lock(&priv->shared.lock);
	priv->shared.users--;
	priv->shared.last_used = jiffies;
	mutex_unlock(&priv->shared.lock);
}

struct ipoib_rq *ipoib_shared_create_own_rq(struct ipoib_dev *priv)
{
	struct ipoib_shared *shared = &priv->shared;
	struct ipoib_rq *rq;

	mutex_lock(&shared->lock);
	rq = ipoib_rq_create(priv, &shared->layout, shared->own_rq_depth, shared->first_fill);
	mutex_unlock(&shared->lock);
	return rq;
}

void ipoib_shared_outdate(struct ipoib_dev *priv)
{
	mutex_lock(&priv->shared.lock);
	priv->shared.stale = true;
	mutex_unlock(&priv->shared.lock);
}

/* Doing without allows few connections, so it must not outlast its cause. */
static bool ipoib_shared_could_have_srq(struct ipoib_dev *priv)
{
	struct ipoib_rx_layout layout;
	struct ib_srq *srq;

	if (!ipoib_adapter_has_srq(priv->ca) || time_is_after_jiffies(priv->shared.srq_retry_at))
		return false;

	srq = ipoib_shared_ask_for_srq(priv, ipoib_shared_srq_depth(priv), &layout);
	if (!IS_ERR(srq))
		ib_destroy_srq(srq);
	return !IS_ERR(srq);
}

/* Returns true if it would be better to build all of this anew. */
bool ipoib_shared_tick(struct ipoib_dev *priv)
{
	struct ipoib_shared *shared = &priv->shared;
	bool rebuild = false;

	mutex_lock(&shared->lock);
	if (shared->users && shared->rq)
		ipoib_rq_post_idle(shared->rq);
	else if (shared->users)
		rebuild = ipoib_shared_could_have_srq(priv);
	else if (shared->nr_queues &&
		 time_is_before_jiffies(shared->last_used + IPOIB_SHARED_LINGER))
		ipoib_shared_tear_down(priv);
	mutex_unlock(&shared->lock);
	return rebuild;
}

/* No connection is left. */
void ipoib_shared_release(struct ipoib_dev *priv)
{
	mutex_lock(&priv->shared.lock);
	ipoib_shared_tear_down(priv);
	mutex_unlock(&priv->shared.lock);
}
