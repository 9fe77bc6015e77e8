// SPDX-License-Identifier: GPL-2.0
/* Each queue's SRQ, CQ and page pools, made when a connection first needs them. */
#include <linux/sched/mm.h>

#include "ipoib.h"

#define IPOIB_CQ_SENDS		4096
#define IPOIB_OWN_RQ_DEPTH	64U
/*
 * The most that a pool keeps for reuse. It is large because a program that reads its socket returns
 * the pages of a whole receive queue at once.
 */
#define IPOIB_CM_POOL_BYTES	SZ_16M
/*
 * A ring's first connection waits for at most this many buffers, so that its first packets are
 * quick. A deep ring starts with more: see ipoib_srq_fill().
 */
#define IPOIB_FIRST_BUFFERS	16U
/* The other buffers follow after this time, which is less than a plain peer's RNR retries last. */
#define IPOIB_FILL_DELAY	(HZ / 125)
/* The bounds of a ring's base, the number of buffers that it has however busy other rings are. */
#define IPOIB_MIN_BASE		4U
#define IPOIB_MAX_BASE		32U
/*
 * How long a queue's SRQ, CQ and pools outlive its last connection, so that reconnecting does not
 * have to rebuild them.
 */
#define IPOIB_SRQ_LINGER	(2 * HZ)
#define IPOIB_SRQ_RETRY_TIME	(5 * HZ)
/*
 * The adapter reports an empty ring only once. Asking for the next report takes a firmware command,
 * so that request is delayed by this long.
 */
#define IPOIB_REWATCH_DELAY	(HZ / 10)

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

static struct ipoib_srq *ipoib_srq_of(const struct ipoib_channel *ch)
{
	return &ch->priv->srqs.all[ch->index];
}

/* Makes every connection on @ch close at once. The next connection builds a new SRQ and CQ. */
static void ipoib_srq_fail(struct ipoib_channel *ch)
{
	WRITE_ONCE(ipoib_srq_of(ch)->broken, true);
	ipoib_peers_kick_all(ch->priv);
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

	for (srq = priv->srqs.all; srq < priv->srqs.all + IPOIB_CONN_CHANNELS; srq++)
		WRITE_ONCE(srq->broken, true);
	ipoib_peers_kick_all(priv);
}

static void ipoib_srq_event(struct ib_event *event, void *context)
{
	struct ipoib_channel *ch = context;

	if (event->event == IB_EVENT_SRQ_LIMIT_REACHED) {
		ipoib_rq_count_empty(ch);
		WRITE_ONCE(ipoib_srq_of(ch)->watched, false);
		queue_delayed_work(ipoib_conn_wq, &ch->priv->srqs.rewatch, IPOIB_REWATCH_DELAY);
	} else if (event->event == IB_EVENT_SRQ_ERR) {
		ipoib_warn(ch->priv, "the shared receive queue failed; replacing it\n");
		ipoib_srq_fail(ch);
	}
}

static struct mutex *ipoib_srq_verbs_lock(struct ipoib_dev *priv)
{
	return &(priv->parent ?: priv)->srqs.verbs_lock;
}

static void ipoib_srq_free(struct ipoib_dev *priv, struct ib_srq *ib_srq)
{
	mutex_lock(ipoib_srq_verbs_lock(priv));
	ib_destroy_srq(ib_srq);
	mutex_unlock(ipoib_srq_verbs_lock(priv));
}

static void ipoib_srq_tear_down(struct ipoib_srq *srq)
{
	struct ipoib_channel *ch = srq->ch;

	if (ch) {
		lockdep_assert_held(&ch->priv->srqs.lock);
		WRITE_ONCE(srq->may_grow, false);
		/*
		 * The CQ goes first: destroying it waits for NAPI, which may still repost to the
		 * SRQ.
		 */
		ipoib_channel_destroy_cq(ch);
		if (srq->ib_srq)
			ipoib_srq_free(ch->priv, srq->ib_srq);
		ipoib_rq_destroy(srq->rq);
		ipoib_pools_destroy(&ch->recv.pools);
		ch->priv->srqs.built--;
	}
	*srq = (struct ipoib_srq) {};
}

static unsigned int ipoib_srq_cq_sends(const struct ipoib_dev *priv)
{
	return min(IPOIB_CQ_SENDS, priv->ca->attrs.max_cqe / 2);
}

/*
 * Returns one queue's share of @size. Normally each queue gets all of @size. But if DMA goes
 * through bounce buffers, which are scarce, every mapped page occupies one, so @size is then
 * divided among the queues.
 */
static unsigned int ipoib_srq_share(const struct ipoib_dev *priv, unsigned int size)
{
	if (ib_uses_virt_dma(priv->ca) || dma_max_mapping_size(priv->ca->dma_device) == SIZE_MAX)
		return size;
	return max(size / READ_ONCE(priv->config.channels), min(size, IPOIB_MIN_BASE));
}

static unsigned int ipoib_srq_depth(const struct ipoib_dev *priv)
{
	return min3(ipoib_srq_share(priv, READ_ONCE(priv->config.rx_ring)),
		    (unsigned int)priv->ca->attrs.max_srq_wr,
		    priv->ca->attrs.max_cqe - ipoib_srq_cq_sends(priv));
}

/* A pool's pages cannot be reclaimed, so a small host gets small pools. */
static unsigned long ipoib_srq_pool_bytes(const struct ipoib_dev *priv)
{
	unsigned long each = ipoib_srq_share(priv, IPOIB_CM_POOL_BYTES);

	return ipoib_rq_affordable(each * priv->srqs.built) / priv->srqs.built;
}

static struct ib_srq *ipoib_srq_alloc(struct ipoib_srq *srq, unsigned int depth,
				      struct ipoib_rx_layout *layout)
{
	struct ipoib_dev *priv = srq->ch->priv;
	struct ib_srq_init_attr attr = {
		.event_handler = ipoib_srq_event,
		.srq_context = srq->ch,
		.srq_type = IB_SRQT_BASIC,
	};
	struct ib_srq *ib_srq;

	lockdep_assert_held(&priv->srqs.lock);

	srq->retry_at = jiffies + IPOIB_SRQ_RETRY_TIME;
	ipoib_rx_layout_cm(layout, priv->ca->attrs.max_srq_sge);
	attr.attr.max_wr = depth;
	attr.attr.max_sge = layout->max_sge;
	mutex_lock(ipoib_srq_verbs_lock(priv));
	ib_srq = ib_create_srq(priv->pd, &attr);
	mutex_unlock(ipoib_srq_verbs_lock(priv));
	return ib_srq;
}

/* Returns how many receives can complete on the CQ, or a negative error. */
static int ipoib_srq_create(struct ipoib_srq *srq)
{
	struct ipoib_dev *priv = srq->ch->priv;
	unsigned int depth = ipoib_srq_depth(priv);
	struct ib_srq *ib_srq;

	if (!ipoib_adapter_has_srq(priv->ca))
		return -EOPNOTSUPP;

	ib_srq = ipoib_srq_alloc(srq, depth, &srq->layout);
	if (IS_ERR(ib_srq)) {
		ipoib_warn(priv, "cannot create a shared receive queue: %pe\n", ib_srq);
		return PTR_ERR(ib_srq);
	}
	srq->ib_srq = ib_srq;
	return depth;
}

/*
 * Sizes the receive rings that connections have when there is no SRQ. Returns how many receives can
 * complete on the CQ, or a negative error.
 */
static int ipoib_srq_plan_own_rqs(struct ipoib_srq *srq)
{
	struct ipoib_dev *priv = srq->ch->priv;

	ipoib_rx_layout_cm(&srq->layout, priv->ca->attrs.max_recv_sge);
	srq->own_rq_depth = min3(READ_ONCE(priv->config.rx_ring), IPOIB_OWN_RQ_DEPTH,
				 (unsigned int)priv->ca->attrs.max_qp_wr);
	srq->own_rq_limit = min(ipoib_params.max_nonsrq_conn_qp,
				(priv->ca->attrs.max_cqe - ipoib_srq_cq_sends(priv)) /
				srq->own_rq_depth);
	return srq->own_rq_limit * srq->own_rq_depth ?: -EOPNOTSUPP;
}

static int ipoib_srq_equip(struct ipoib_srq *srq)
{
	struct ipoib_channel *ch = srq->ch;
	int receives = ipoib_srq_create(srq), err;

	if (receives < 0)
		receives = ipoib_srq_plan_own_rqs(srq);
	if (receives < 0)
		return receives;

	err = ipoib_pools_create(ch, srq->layout.large, ipoib_srq_pool_bytes(ch->priv)) ?:
	      ipoib_channel_create_cq(ch, ipoib_srq_cq_sends(ch->priv), receives, ipoib_srq_fail);
	if (err || !srq->ib_srq)
		return err;

	srq->rq = ipoib_rq_create(ch, NULL, &srq->layout, 0, 0);
	if (!srq->rq)
		return -ENOMEM;
	ipoib_rq_share(srq->rq, srq->ib_srq, receives);
	return 0;
}

static struct ipoib_srq *ipoib_srq_build(struct ipoib_dev *priv, struct ipoib_srq *srq)
{
	int err;

	srq->ch = priv->channels.conn[srq - priv->srqs.all];
	srq->last_used = jiffies;
	priv->srqs.built++;
	err = ipoib_srq_equip(srq);
	if (!err)
		return srq;

	ipoib_srq_tear_down(srq);
	return ERR_PTR(err);
}

static bool ipoib_srq_is_current(const struct ipoib_srq *srq)
{
	return srq->ch && !srq->stale && !READ_ONCE(srq->broken);
}

static struct ipoib_srq *ipoib_srq_find_or_build(struct ipoib_dev *priv, unsigned int queue)
{
	struct ipoib_srq *first = &priv->srqs.all[queue * IPOIB_CHANNEL_SETS], *srq, *unused = NULL;

	for (srq = first; srq < first + IPOIB_CHANNEL_SETS; srq++)
		if (ipoib_srq_is_current(srq))
			return srq;

	for (srq = first; srq < first + IPOIB_CHANNEL_SETS; srq++) {
		if (srq->users)
			continue;
		ipoib_srq_tear_down(srq);
		unused = unused ?: srq;
	}
	return unused ? ipoib_srq_build(priv, unused) : ERR_PTR(-EAGAIN);
}

/*
 * Builds a queue's SRQ, CQ and pools if need be, and counts one more user. @queue may be the number
 * of a peer's queue, and so exceed our own number of queues. Fails with -EAGAIN while both of the
 * queue's ipoib_srq structs are stale or broken and still have users.
 */
struct ipoib_srq *ipoib_srq_get(struct ipoib_dev *priv, unsigned int queue, bool plain)
{
	struct ipoib_srq *srq;

	mutex_lock(&priv->srqs.lock);
	/* Pairs with the release in ipoib_set_channels(): all the channels counted do exist. */
	srq = ipoib_srq_find_or_build(priv, queue % smp_load_acquire(&priv->config.channels));
	if (!IS_ERR(srq)) {
		srq->users++;
		srq->plain_users += plain;
	}
	mutex_unlock(&priv->srqs.lock);
	return srq;
}

void ipoib_srq_put(struct ipoib_srq *srq, bool plain)
{
	struct ipoib_dev *priv = srq->ch->priv;

	mutex_lock(&priv->srqs.lock);
	srq->users--;
	srq->plain_users -= plain;
	srq->last_used = jiffies;
	mutex_unlock(&priv->srqs.lock);
}

void ipoib_srqs_outdate(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;

	mutex_lock(&priv->srqs.lock);
	for (srq = priv->srqs.all; srq < priv->srqs.all + IPOIB_CONN_CHANNELS; srq++)
		srq->stale = true;
	mutex_unlock(&priv->srqs.lock);
}

/*
 * Without an SRQ only max_nonsrq_conn_qp connections are possible. So if the adapter supports SRQs
 * but refused to make one, test every few seconds whether it would make one now.
 */
static bool ipoib_srq_is_available_again(struct ipoib_srq *srq)
{
	struct ipoib_dev *priv = srq->ch->priv;
	struct ipoib_rx_layout layout;
	struct ib_srq *ib_srq;

	if (!ipoib_adapter_has_srq(priv->ca) || time_is_after_jiffies(srq->retry_at))
		return false;

	ib_srq = ipoib_srq_alloc(srq, ipoib_srq_depth(priv), &layout);
	if (!IS_ERR(ib_srq))
		ipoib_srq_free(priv, ib_srq);
	return !IS_ERR(ib_srq);
}

/*
 * Whether the ring is deep, which means that it always has its full size. A plain peer does not
 * wait long for a buffer, and UC does not wait at all.
 */
static bool ipoib_srq_is_deep(const struct ipoib_srq *srq)
{
	return srq->plain_users || ipoib_uses_uc(srq->ch->priv);
}

static unsigned int ipoib_srq_base(const struct ipoib_dev *priv)
{
	return clamp(READ_ONCE(priv->config.rx_ring) / 2 / READ_ONCE(priv->config.channels),
		     IPOIB_MIN_BASE, IPOIB_MAX_BASE);
}

/*
 * Returns the most buffers that @srq may have. The rings that are not deep share the size set by
 * `ethtool -G rx`. An idle ring cannot give buffers back, so beyond its base a ring may have only
 * half of what the other rings have left.
 */
static unsigned int ipoib_srq_allowance(const struct ipoib_dev *priv, const struct ipoib_srq *srq)
{
	int base = ipoib_srq_base(priv), total = READ_ONCE(priv->config.rx_ring);
	int queues = READ_ONCE(priv->config.channels);
	int spare = max(total - base * queues, total / 2);
	const struct ipoib_srq *other;

	for (other = priv->srqs.all; other < priv->srqs.all + IPOIB_CONN_CHANNELS; other++)
		if (other != srq && other->rq && !other->stale && !ipoib_srq_is_deep(other))
			spare -= max_t(int, READ_ONCE(other->rq->count) - base, 0);
	return min_t(unsigned int, base + max(spare, 0) / min(queues, 2), srq->rq->max);
}

/*
 * Asks the adapter to report when it takes the ring's last buffer. If the request fails, the tick
 * repeats it.
 */
static void ipoib_srq_watch(struct ipoib_srq *srq)
{
	struct ib_srq_attr attr = { .srq_limit = 1 };

	if (READ_ONCE(srq->watched))
		return;

	WRITE_ONCE(srq->watched, true);
	if (ib_modify_srq(srq->ib_srq, &attr, IB_SRQ_LIMIT))
		WRITE_ONCE(srq->watched, false);
}

/* A ring doubles when NAPI finds it crowded, and shrinks when its allowance does. */
static void ipoib_srq_resize(struct ipoib_dev *priv, struct ipoib_srq *srq)
{
	bool crowded = READ_ONCE(srq->crowded);
	unsigned int wanted, most;
	int err;

	lockdep_assert_held(&priv->srqs.lock);

	/* A ring whose connections only send has no buffers. */
	if (!srq->rq || !srq->rq->wanted || !srq->users || ipoib_srq_is_broken(srq))
		return;

	/*
	 * A sender that dies in the middle of a message strands a buffer, so the ring needs one
	 * more buffer for each connection.
	 */
	wanted = max3(crowded ? 2 * READ_ONCE(srq->rq->count) : srq->rq->wanted,
		      ipoib_srq_base(priv), srq->users + IPOIB_MIN_BASE);
	most = ipoib_srq_is_deep(srq) ? srq->rq->max : ipoib_srq_allowance(priv, srq);
	if (ipoib_srq_is_deep(srq))
		wanted = most;

	err = ipoib_rq_resize(srq->rq, min(wanted, most));
	WRITE_ONCE(srq->may_grow, !err && (wanted < most || !crowded));
	WRITE_ONCE(srq->crowded, false);
	if (err && !srq->short_of_memory) {
		srq->short_of_memory = true;
		ipoib_warn(priv, "memory is short: a queue has only %u receive buffers\n",
			   READ_ONCE(srq->rq->count));
	}
	ipoib_srq_watch(srq);
}

static void ipoib_srqs_rewatch(struct work_struct *work)
{
	ipoib_srqs_prepare(container_of(work, struct ipoib_dev, srqs.rewatch.work));
}

static void ipoib_srqs_resize(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, srqs.resize.work);
	unsigned int noio = memalloc_noio_save();
	struct ipoib_srq *srq;

	mutex_lock(&priv->srqs.lock);
	for (srq = priv->srqs.all; srq < priv->srqs.all + IPOIB_CONN_CHANNELS; srq++)
		ipoib_srq_resize(priv, srq);
	/*
	 * Keep the first queue's SRQ ready while we listen. The listener may be going away right
	 * now, but then ipoib_srqs_release() follows and frees the SRQ again.
	 */
	if (data_race(priv->cm.listeners[0]) && ipoib_adapter_has_srq(priv->ca))
		ipoib_srq_find_or_build(priv, 0);
	mutex_unlock(&priv->srqs.lock);
	memalloc_noio_restore(noio);
}

void ipoib_srqs_prepare(struct ipoib_dev *priv)
{
	mod_delayed_work(ipoib_conn_wq, &priv->srqs.resize, 0);
}

/* A connection is about to receive. Returns 0 once the ring has its first buffers, or -ENOMEM. */
int ipoib_srq_fill(struct ipoib_srq *srq)
{
	struct ipoib_dev *priv = srq->ch->priv;
	unsigned int first = ipoib_srq_is_deep(srq) ? IPOIB_MAX_BASE :
			     min(IPOIB_FIRST_BUFFERS, ipoib_srq_base(priv));

	/* UC does not wait for a buffer, and would lose what arrives before the ring is full. */
	if (ipoib_uses_uc(priv))
		first = IPOIB_MAX_RING;

	mutex_lock(&priv->srqs.lock);
	first = min(first, srq->rq->max);
	if (READ_ONCE(srq->rq->count) < first)
		ipoib_rq_resize(srq->rq, max(first, srq->rq->wanted));
	WRITE_ONCE(srq->may_grow, true);
	mutex_unlock(&priv->srqs.lock);

	queue_delayed_work(ipoib_conn_wq, &priv->srqs.resize, IPOIB_FILL_DELAY);
	return READ_ONCE(srq->rq->count) ? 0 : -ENOMEM;
}

/**
 * ipoib_srq_end_poll() - have a ring grow if NAPI has used half of it without emptying the CQ
 * @ch: a channel for connections
 *
 * Context: The channel's NAPI.
 */
void ipoib_srq_end_poll(struct ipoib_channel *ch)
{
	struct ipoib_srq *srq = ipoib_srq_of(ch);

	if (ch->recv.used > 1 && READ_ONCE(srq->may_grow) && !READ_ONCE(srq->crowded) &&
	    2 * ch->recv.used > READ_ONCE(srq->rq->count)) {
		WRITE_ONCE(srq->crowded, true);
		ipoib_srqs_prepare(ch->priv);
	}
}

/* Returns true if the queue has no SRQ, and the adapter would now make one. */
static bool ipoib_srq_tick(struct ipoib_srq *srq)
{
	struct ipoib_dev *priv = srq->ch->priv;
	bool first = !srq->ch->queue && srq->rq;
	bool expired = time_is_before_jiffies(srq->last_used + IPOIB_SRQ_LINGER) &&
		       (!first || srq->rq->wanted);

	if (!srq->users && (!ipoib_srq_is_current(srq) || expired)) {
		if (first)
			ipoib_srqs_prepare(priv);
		ipoib_srq_tear_down(srq);
		return false;
	}
	ipoib_srq_resize(priv, srq);
	ipoib_pools_tick(&srq->ch->recv.pools);
	return !srq->rq && srq->users && ipoib_srq_is_current(srq) &&
	       ipoib_srq_is_available_again(srq);
}

/*
 * Resizes the rings, and frees unused SRQs, CQs and pools. Returns true if the connections should
 * be rebuilt, because the adapter would now make an SRQ that it had refused.
 */
bool ipoib_srqs_tick(struct ipoib_dev *priv)
{
	struct ipoib_srq *srq;
	bool rebuild = false;

	/*
	 * Freeing an SRQ with its CQ takes RCU grace periods, so the lock is dropped after each
	 * queue to let new connections in.
	 */
	for (srq = priv->srqs.all; srq < priv->srqs.all + IPOIB_CONN_CHANNELS; srq++) {
		/* An SRQ that is being built right now is left for the next tick. */
		if (!data_race(srq->ch))
			continue;
		mutex_lock(&priv->srqs.lock);
		if (srq->ch)
			rebuild |= ipoib_srq_tick(srq);
		mutex_unlock(&priv->srqs.lock);
	}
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
	for (srq = priv->srqs.all; srq < priv->srqs.all + IPOIB_CONN_CHANNELS; srq++)
		ipoib_srq_tear_down(srq);
	mutex_unlock(&priv->srqs.lock);
	cancel_delayed_work_sync(&priv->srqs.rewatch);
	cancel_delayed_work_sync(&priv->srqs.resize);
}

void ipoib_srqs_init(struct ipoib_dev *priv)
{
	mutex_init(&priv->srqs.lock);
	mutex_init(&priv->srqs.verbs_lock);
	INIT_DELAYED_WORK(&priv->srqs.resize, ipoib_srqs_resize);
	INIT_DELAYED_WORK(&priv->srqs.rewatch, ipoib_srqs_rewatch);
}
