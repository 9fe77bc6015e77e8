// SPDX-License-Identifier: GPL-2.0
/* Channels: their CQs, their interrupts, and starting and stopping their NAPIs. */
#include "ipoib.h"
#include "ib/affinity.h"

static void ipoib_channel_schedule(struct ipoib_channel *ch)
{
	/*
	 * Some adapters call the completion handler from a task. Enabling bottom halves then runs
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
 * @left: how many completions the sweep still covers; 0 or less ends the sweep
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
	struct ipoib_cq *cq;
	int size;

	lockdep_assert_held(&ch->sweep.lock);

	rcu_read_lock();
	cq = rcu_dereference(ch->cq);
	size = cq ? cq->cq->cqe : 0;
	rcu_read_unlock();
	if (!size)
		return;

	reinit_completion(&ch->sweep.done);
	/* Pairs with the acquire in ipoib_poll(). */
	smp_store_release(&ch->sweep.left, size + 1);
	ipoib_channel_schedule(ch);
	wait_for_completion(&ch->sweep.done);
}

/**
 * ipoib_channel_sweep() - wait until NAPI has handled every completion that a channel has now
 * @ch: the channel, with or without a CQ
 *
 * Context: Process context, with NAPI enabled. Takes the channel's sweep lock.
 */
void ipoib_channel_sweep(struct ipoib_channel *ch)
{
	mutex_lock(&ch->sweep.lock);
	ipoib_channel_sweep_locked(ch);
	mutex_unlock(&ch->sweep.lock);
}

/**
 * ipoib_channel_destroy_qp() - destroy a QP that could not be drained
 * @ch: the channel
 * @qp: a QP that completes on @ch
 *
 * Some adapters leave such a QP's completions in the CQ, with wc->qp dangling. NAPI is told not to
 * follow that pointer until it has polled past those completions.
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
 * All QPs on the CQ can then be destroyed without a drain, and one RCU grace period serves them
 * all.
 *
 * Context: Process context, as a user of the CQ. Takes the channel's sweep lock.
 */
void ipoib_channel_abandon(struct ipoib_channel *ch)
{
	struct ipoib_cq *cq = rcu_dereference_protected(ch->cq, true);

	mutex_lock(&ch->sweep.lock);
	if (!cq->abandoned) {
		WRITE_ONCE(cq->abandoned, true);
		synchronize_net();
	}
	mutex_unlock(&ch->sweep.lock);
}

static void ipoib_cq_free(struct ipoib_cq *cq)
{
	if (!IS_ERR(cq->cq))
		ib_destroy_cq(cq->cq);
	kfree(cq);
}

/*
 * Records that @ch is now its queue's newest channel. Linking the queue to the channel's NAPI needs
 * RTNL, which code that makes a connection must not take, so the port's work item does the linking.
 */
static void ipoib_channel_take_over_queue(struct ipoib_channel *ch)
{
	u8 *newest = &ch->priv->channels.newest[ch->queue];
	u8 set = ch->index % IPOIB_CHANNEL_SETS;

	lockdep_assert_held(&ch->priv->srqs.lock);

	if (*newest == set)
		return;
	WRITE_ONCE(*newest, set);
	ipoib_port_notify(ch->priv, IPOIB_PORT_QUEUES);
}

/**
 * ipoib_channel_create_cq() - give a channel its CQ
 * @ch: the channel
 * @sends: how many sends may be in flight on the CQ. Unsignalled sends count too, because a flush
 *	completes every send
 * @receives: how many receives may complete on the CQ
 * @failed: called if the adapter reports an error on the CQ, perhaps in an interrupt
 *
 * Context: Process context, under RTNL for the UD channel and ipoib_srqs.lock for the
 *	others. Takes ipoib_coalesce.lock.
 * Return: 0 or an error.
 */
int ipoib_channel_create_cq(struct ipoib_channel *ch, unsigned int sends, unsigned int receives,
			    void (*failed)(struct ipoib_channel *ch))
{
	struct ib_cq_init_attr attr = {
		.cqe = sends + receives,
		.comp_vector = ipoib_queue_vector(ch->priv, ch->queue),
	};
	struct ipoib_cq *cq = kzalloc_node(sizeof(*cq), GFP_KERNEL, ipoib_node(ch->priv));
	int err;

	if (!cq)
		return -ENOMEM;

	ch->cq_failed = failed;
	ch->vector = attr.comp_vector;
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
	if (!ch->is_ud)
		ipoib_channel_take_over_queue(ch);
	return 0;
}

/**
 * ipoib_channel_destroy_cq() - destroy a channel's CQ, if it has one
 * @ch: the channel
 *
 * Context: Process context, once no QP uses the CQ; under RTNL for the UD channel and
 *	ipoib_srqs.lock for the others. Takes ipoib_coalesce.lock, and waits for a running poll.
 */
void ipoib_channel_destroy_cq(struct ipoib_channel *ch)
{
	struct ipoib_cq *cq = rcu_replace_pointer(ch->cq, NULL, true);

	if (!cq)
		return;

	ipoib_coalesce_set_cq(ch, NULL);
	/* Waits for a poll that still uses the CQ. */
	synchronize_net();
	ipoib_coalesce_stop(ch);
	ipoib_sq_stop_channel(ch);
	ipoib_cq_free(cq);
}

/* Returns the NAPI that completes what a queue sends in the present mode, or NULL. */
static struct napi_struct *ipoib_queue_napi(struct ipoib_dev *priv, unsigned int queue)
{
	struct ipoib_channels *channels = &priv->channels;
	unsigned int set = READ_ONCE(channels->newest[queue]);

	if (!netif_running(priv->dev) || queue >= priv->config.channels)
		return NULL;
	if (!priv->config.connected)
		return &channels->ud->napi;
	return &channels->conn[queue * IPOIB_CHANNEL_SETS + set]->napi;
}

/**
 * ipoib_channels_link() - tell netdev netlink which NAPI serves each queue
 * @priv: the interface
 *
 * If the interface has a provider, linking the queues is left to the provider.
 *
 * Context: Under RTNL, after a change of the interface's state, mode or number of queues, and
 *	after IPOIB_PORT_QUEUES.
 */
void ipoib_channels_link(struct ipoib_dev *priv)
{
	unsigned int queue;

	ASSERT_RTNL();

	if (priv->ud.shares_queues)
		return;

	for (queue = 0; queue < priv->channels.count / IPOIB_CHANNEL_SETS; queue++)
		ipoib_compat_queue_set_napi(priv->dev, queue, ipoib_queue_napi(priv, queue));
}

static void ipoib_channel_enable(struct ipoib_channel *ch)
{
	ipoib_compat_napi(ch->priv->dev, napi_enable, &ch->napi);
	/* Some kernels give a NAPI a new ID each time it is enabled, so update the alias. */
	ipoib_compat_alias_napi(&ch->alias, &ch->napi);
}

/* Starts all of an interface's NAPIs. Called from ndo_open, under RTNL. */
void ipoib_channels_enable(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch;

	ipoib_for_each_channel(ch, priv)
		ipoib_channel_enable(ch);
	/*
	 * The UD CQ exists while the interface is down, and the last poll may
	 * have left it unarmed.
	 */
	ipoib_channel_schedule(priv->channels.ud);
}

/*
 * Stops all of an interface's NAPIs, and waits for them. Called from ndo_stop, under RTNL, after
 * the data path has stopped.
 */
void ipoib_channels_disable(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch;

	ipoib_for_each_channel(ch, priv)
		ipoib_compat_napi(priv->dev, napi_disable, &ch->napi);
}

/**
 * ipoib_channels_remove() - delete an interface's NAPIs
 * @priv: the interface
 *
 * If this were left to free_netdev(), it would wait for an RCU grace period after each NAPI. This
 * function does not wait, and nor does ipoib_channels_free(), which uses kfree_rcu().
 *
 * Context: ndo_uninit, under RTNL.
 */
void ipoib_channels_remove(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch;

	ipoib_for_each_channel(ch, priv)
		__netif_napi_del(&ch->napi);
}

/*
 * Frees the channels, and with them the traffic counts. Call after ipoib_channels_remove(), once
 * nobody can ask for the interface's statistics.
 */
void ipoib_channels_free(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch, *next;

	list_for_each_entry_safe(ch, next, &priv->channels.list, node)
		kfree_rcu(ch, rcu);
}

static int ipoib_channel_add(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch = kzalloc_node(sizeof(*ch), GFP_KERNEL, ipoib_node(priv));
	struct ipoib_channels *channels = &priv->channels;

	if (!ch)
		return -ENOMEM;

	ch->priv = priv;
	ch->is_ud = !channels->ud;
	ch->index = channels->count;
	ch->queue = ch->index / IPOIB_CHANNEL_SETS;
	u64_stats_init(&ch->stats.rx_sync);
	u64_stats_init(&ch->stats.tx_sync);
	mutex_init(&ch->sweep.lock);
	init_completion(&ch->sweep.done);
	ipoib_pools_init(&ch->recv.pools);
	ipoib_sq_init_channel(ch);
	ipoib_coalesce_init_channel(ch);
	ipoib_compat_napi(priv->dev, netif_napi_add, priv->dev, &ch->napi, channels->poll);
	if (netif_running(priv->dev))
		ipoib_channel_enable(ch);

	if (ch->is_ud)
		channels->ud = ch;
	else
		channels->conn[channels->count++] = ch;
	list_add_tail_rcu(&ch->node, &channels->list);
	return 0;
}

/*
 * Adds channels until there are enough for @queues queues, at most IPOIB_MAX_QUEUES. Call under
 * RTNL and netdev_lock_ops(). Returns 0 or -ENOMEM.
 */
int ipoib_channels_provide(struct ipoib_dev *priv, unsigned int queues)
{
	int err = 0;

	ASSERT_RTNL();
	ipoib_compat_assert_ops_locked(priv->dev);

	while (!err && priv->channels.count < IPOIB_CHANNEL_SETS * queues)
		err = ipoib_channel_add(priv);
	return err;
}

int ipoib_channels_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int))
{
	int err;

	INIT_LIST_HEAD(&priv->channels.list);
	priv->channels.poll = poll;
	netdev_lock_ops(priv->dev);
	err = ipoib_channels_provide(priv, priv->config.channels);
	netdev_unlock_ops(priv->dev);
	return err;
}
