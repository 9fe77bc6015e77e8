// SPDX-License-Identifier: GPL-2.0
/*
 * The way into the verbs layer, and the one interface to the two back ends for datagrams: the UD
 * QP on plain verbs, and the provider, where the adapter has one. ib/ also has the parts that
 * connections use: channels, rings and buffers.
 */
#include <linux/rtnetlink.h>

#include "ipoib.h"

static const struct ethtool_ops ipoib_no_settings;

static bool ipoib_ud_is_provided(const struct ipoib_dev *priv)
{
	return !READ_ONCE(priv->ud.why_verbs);
}

/**
 * ipoib_ud_room() - how large must a port's netdevs be?
 * @ca: the adapter
 * @port: the port number
 *
 * Context: Process context.
 * Return: What the provider asks for, or else what plain verbs need.
 */
struct ipoib_room ipoib_ud_room(struct ib_device *ca, u32 port)
{
	struct rdma_netdev_alloc_params params;

	if (!ipoib_params.enhanced || ipoib_provider_ask(ca, port, &params))
		params = (struct rdma_netdev_alloc_params) {
			sizeof(struct rdma_netdev), IPOIB_MAX_QUEUES, IPOIB_MAX_QUEUES
		};
	return (struct ipoib_room) { L1_CACHE_ALIGN(params.sizeof_priv), params.txqs, params.rxqs };
}

static void ipoib_ud_fall_back(struct ipoib_dev *priv, const char *why, int err)
{
	ipoib_provider_release(priv);
	priv->ud.why_verbs = why;
	ibdev_warn(priv->ca, "IPoIB on port %u, P_Key 0x%04x, uses plain verbs: %s (%pe)\n",
		   priv->port_num, priv->identity.pkey, why, ERR_PTR(err));
}

/* With mlx5, a child's packets arrive in its parent's rings. */
static bool ipoib_ud_receives_by_parent(const struct ipoib_dev *priv)
{
	return priv->parent && priv->parent->provider.own_qpn;
}

static void ipoib_ud_try_provider(struct ipoib_dev *priv)
{
	int err = ipoib_provider_attach(priv, &ipoib_no_settings);

	if (err == -EOPNOTSUPP)
		priv->ud.why_verbs = "the adapter offers no accelerated path";
	else if (err)
		ipoib_ud_fall_back(priv, "the accelerated path could not be set up", err);
	/* Each of the parent's rings counts into the child's channel of that number, unchecked. */
	else if (ipoib_ud_receives_by_parent(priv) &&
		 priv->dev->real_num_rx_queues < priv->parent->dev->real_num_rx_queues)
		ipoib_ud_fall_back(priv, "the child has fewer queues than its parent", -EINVAL);
	else if (ipoib_provider_is_taken(priv))
		ipoib_ud_fall_back(priv, "another IPoIB driver has the accelerated path", -EBUSY);
}

/**
 * ipoib_ud_choose() - choose the back end, and let a provider set up the netdev
 * @priv: the interface, in its namespace
 *
 * The caller owes ipoib_ud_release().
 *
 * Context: Just before the netdev is registered; for a child, under RTNL.
 */
void ipoib_ud_choose(struct ipoib_dev *priv)
{
	if (priv->parent && !priv->parent->provider.ops)
		priv->ud.why_verbs = priv->parent->ud.why_verbs;
	else if (!ipoib_params.enhanced)
		priv->ud.why_verbs = "ipoib_enhanced is 0";
	/* The provider looks for the parent in the child's namespace. */
	else if (ipoib_ud_receives_by_parent(priv) &&
		 !net_eq(dev_net(priv->dev), dev_net(priv->parent->dev)))
		ipoib_ud_fall_back(priv, "the child was made in another namespace", -EXDEV);
	else
		ipoib_ud_try_provider(priv);
}

/**
 * ipoib_ud_release() - undo ipoib_ud_choose(), if that has not been done yet
 * @priv: the interface
 *
 * Context: The netdev's destructor, or after a failed registration. Children come first.
 */
void ipoib_ud_release(struct ipoib_dev *priv)
{
	ipoib_provider_release(priv);
}

static void ipoib_ud_describe(struct ipoib_dev *priv)
{
	bool provided = ipoib_ud_is_provided(priv);
	struct ipoib_ud *ud = &priv->ud;

	ud->qpn = ipoib_ud_qp_receives(priv) ? priv->ud_qp.qp->qp_num : priv->provider.own_qpn;
	ud->sees_senders = !provided;
	ud->shares_queues = priv->provider.ops;
	ud->stamps_sends = provided && ipoib_provider_stamps_sends(priv);
	if (provided) {
		ud->offloads = priv->provider.features;
		ud->max_sge = IPOIB_MAX_SPANS;
		ud->ethtool = priv->provider.ethtool;
	} else {
		/* IPv4 is all that the verbs promise. */
		ud->offloads = priv->ud_qp.offloads ? NETIF_F_IP_CSUM | NETIF_F_TSO : 0;
		ud->max_sge = priv->ud_qp.max_sge;
		ud->ethtool = &ipoib_no_settings;
	}
}

static int ipoib_ud_create_provided(struct ipoib_dev *priv)
{
	bool steered = priv->ca->attrs.kernel_cap_flags & IBK_RDMA_NETDEV_OPA;
	int err = ipoib_ud_qp_create(priv, steered ? IB_QP_CREATE_NETDEV_USE : 0);

	if (err)
		return err;
	err = ipoib_provider_init(priv);
	if (err)
		ipoib_ud_qp_destroy(priv);
	return err;
}

static int ipoib_ud_create_plain(struct ipoib_dev *priv)
{
	unsigned int queues = priv->config.channels;

	return netif_set_real_num_queues(priv->dev, queues, queues) ?: ipoib_ud_qp_create(priv, 0);
}

/**
 * ipoib_ud_create() - create the back end, without buffers, and fill in priv->ud
 * @priv: the interface
 *
 * Plain verbs take over for good from a provider that fails.
 *
 * Context: ndo_init, under RTNL.
 * Return: 0 or an error.
 */
int ipoib_ud_create(struct ipoib_dev *priv)
{
	int err = ipoib_ud_is_provided(priv) ? ipoib_ud_create_provided(priv) : 0;

	if (err)
		ipoib_ud_fall_back(priv, "the accelerated path could not be initialised", err);
	err = ipoib_ud_is_provided(priv) ? 0 : ipoib_ud_create_plain(priv);
	if (!err)
		ipoib_ud_describe(priv);
	return err;
}

/**
 * ipoib_ud_destroy() - undo ipoib_ud_create()
 * @priv: the interface
 *
 * Context: ndo_uninit, under RTNL.
 */
void ipoib_ud_destroy(struct ipoib_dev *priv)
{
	if (priv->provider.ops)
		ipoib_provider_uninit(priv);
	ipoib_ud_qp_destroy(priv);
}

static int ipoib_ud_replace_qp(struct ipoib_dev *priv)
{
	int err;

	if (!priv->provider.own_qpn)
		ipoib_provider_unbind(priv);
	err = ipoib_ud_qp_renew(priv);
	if (err)
		return err;

	ipoib_count(priv, IPOIB_UD_RESTARTS);
	ipoib_ud_describe(priv);
	return 0;
}

static bool ipoib_ud_must_switch(const struct ipoib_dev *priv)
{
	return priv->provider.own_qpn && ipoib_provider_obstacle(priv) != priv->ud.why_verbs;
}

/* Plain verbs stand in for as long as the provider cannot carry the datagrams. */
static int ipoib_ud_switch(struct ipoib_dev *priv)
{
	const char *why = ipoib_provider_obstacle(priv);

	if (!ipoib_provider_is_stuck(priv) && ipoib_ud_close(priv, false))
		return -EDEADLK;

	ipoib_provider_set_aside(priv, why);
	WRITE_ONCE(priv->ud.why_verbs, why);
	ipoib_ud_describe(priv);
	if (why) {
		netdev_info(priv->dev, "uses plain verbs: %s\n", why);
		netif_tx_wake_all_queues(priv->dev);
	} else {
		netdev_info(priv->dev, "uses the accelerated path again\n");
	}
	return 0;
}

/**
 * ipoib_ud_is_outdated() - must the data path stop, so that the back end can be renewed?
 * @priv: the interface
 *
 * Context: Under RTNL.
 * Return: true if the address must name another QP, or may name the provider's again.
 */
bool ipoib_ud_is_outdated(const struct ipoib_dev *priv)
{
	return (ipoib_ud_qp_is_lost(priv) && ipoib_ud_qp_receives(priv)) ||
	       ipoib_ud_must_switch(priv);
}

/**
 * ipoib_ud_will_be_outdated() - will ipoib_ud_is_outdated() become true without any event?
 * @priv: the interface
 *
 * Context: Under RTNL.
 * Return: true while plain verbs stand in for a provider that could not be closed.
 */
bool ipoib_ud_will_be_outdated(const struct ipoib_dev *priv)
{
	return !ipoib_ud_is_provided(priv) && priv->provider.open;
}

/**
 * ipoib_ud_wake_children() - have those that receive through an interface follow its state
 * @priv: the interface
 *
 * Context: Under RTNL.
 */
void ipoib_ud_wake_children(struct ipoib_dev *priv)
{
	struct ipoib_dev *child;

	if (!priv->provider.own_qpn)
		return;

	list_for_each_entry(child, &priv->provider.children, provider.sibling)
		if (child->port.started && ipoib_ud_must_switch(child))
			ipoib_port_notify(child, IPOIB_PORT_CHANGED);
}

/**
 * ipoib_ud_renew() - make the stopped back end fit to start
 * @priv: the interface
 *
 * This may change priv->ud. The caller puts its QPN into the address before ipoib_ud_start().
 *
 * Context: Under RTNL, with NAPI enabled; sleeps.
 * Return: 0, or an error, and it must be called again.
 */
int ipoib_ud_renew(struct ipoib_dev *priv)
{
	int err = ipoib_ud_qp_is_lost(priv) ? ipoib_ud_replace_qp(priv) : 0;

	return !err && ipoib_ud_must_switch(priv) ? ipoib_ud_switch(priv) : err;
}

/**
 * ipoib_ud_start() - begin to send and receive datagrams
 * @priv: the interface, after ipoib_ud_renew()
 *
 * Context: Under RTNL, with NAPI enabled; sleeps.
 * Return: 0, or an error with the back end stopped.
 */
int ipoib_ud_start(struct ipoib_dev *priv)
{
	int err = ipoib_ud_qp_start(priv);

	if (err || !ipoib_ud_is_provided(priv))
		return err;

	err = ipoib_provider_start(priv);
	if (err) {
		ipoib_warn(priv, "cannot open the accelerated path: %pe\n", ERR_PTR(err));
		ipoib_ud_qp_stop(priv, true);
	}
	return err;
}

/**
 * ipoib_ud_restart() - give the running back end new rings
 * @priv: the interface
 * @stalled: datagrams no longer complete
 *
 * It keeps its QPN and its groups. A provider that works with our UD QP is left open: hfi1 would
 * free the sends that its engine still has. mlx5 is reopened only if it has stalled itself.
 *
 * Context: As for ipoib_ud_start().
 * Return: As there, or -EDEADLK if it sends no datagrams until this is called again.
 */
int ipoib_ud_restart(struct ipoib_dev *priv, bool stalled)
{
	bool carrier = netif_carrier_ok(priv->dev);
	int err;

	if (!ipoib_ud_is_provided(priv)) {
		netif_device_detach(priv->dev);
		err = ipoib_ud_start(priv);
		netif_device_attach(priv->dev);
		return err;
	}

	if (ipoib_ud_qp_receives(priv))
		return ipoib_ud_start(priv);

	if (stalled) {
		ipoib_feed_stop(priv);
		err = ipoib_ud_close(priv, false);
		if (err)
			return err;
	}
	/* Nobody knows the number of our QP, so it can be replaced under traffic. */
	err = ipoib_ud_qp_renew(priv) ?: ipoib_ud_start(priv);
	/* A provider may take the carrier away as it closes. */
	if (!err && carrier)
		netif_carrier_on(priv->dev);
	return err;
}

/**
 * ipoib_ud_stop() - stop sending datagrams, and let go of every address handle
 * @priv: the interface
 * @drain: false if the adapter has died, and so may never flush a QP
 *
 * A provider stays open until ipoib_ud_close(). Opening it again would hold RTNL for long, and
 * children may receive through it.
 *
 * Context: Under RTNL, with NAPI enabled. Can wait two seconds for the adapter.
 */
void ipoib_ud_stop(struct ipoib_dev *priv, bool drain)
{
	ipoib_feed_stop(priv);
	ipoib_ud_qp_stop(priv, drain);
}

/**
 * ipoib_ud_close() - close what ipoib_ud_stop() has left open
 * @priv: the interface
 * @at_once: the interface is going down, which cannot be put off
 *
 * Context: Under RTNL.
 * Return: 0, or -EDEADLK if it must be called again once RTNL has been released.
 */
int ipoib_ud_close(struct ipoib_dev *priv, bool at_once)
{
	if (!at_once && ipoib_provider_may_be_repairing(priv))
		return -EDEADLK;

	ipoib_provider_close(priv);
	return 0;
}

/**
 * ipoib_ud_reread_pkey() - let the back end follow a change between full and limited membership
 * @priv: the interface
 *
 * A QP names the table's entry by its index, but hfi1 keeps a copy.
 *
 * Context: Under RTNL; sleeps.
 */
void ipoib_ud_reread_pkey(struct ipoib_dev *priv)
{
	if (priv->provider.open)
		ipoib_provider_set_pkey(priv);
}

/**
 * ipoib_ud_set_mtu() - tell the running back end the broadcast group's MTU
 * @priv: the interface
 * @mtu: no sender may make larger datagrams meanwhile
 *
 * Context: Under RTNL; sleeps.
 * Return: 0, -EDEADLK if it must be told again from the work item, or an error if it cannot take
 *	that much.
 */
int ipoib_ud_set_mtu(struct ipoib_dev *priv, unsigned int mtu)
{
	return ipoib_ud_is_provided(priv) ? ipoib_provider_set_mtu(priv, mtu) : 0;
}

/**
 * ipoib_ud_attach() - receive a group
 * @priv: the interface
 * @mgid: the group
 * @lid: its LID
 * @qkey: for the broadcast group, its Q_Key, which a provider learns in no other way; else NULL
 *
 * Context: The multicast work item; sleeps.
 * Return: 0 or the adapter's error.
 */
int ipoib_ud_attach(struct ipoib_dev *priv, union ib_gid *mgid, u16 lid, const u32 *qkey)
{
	if (ipoib_ud_is_provided(priv))
		return ipoib_rn(priv->dev)->attach_mcast(priv->dev, priv->ca, mgid, lid, !!qkey,
							 qkey ? *qkey : 0);
	return ib_attach_mcast(priv->ud_qp.qp, mgid, lid);
}

static int ipoib_ud_try_detach(struct ipoib_dev *priv, union ib_gid *mgid, u16 lid, bool provider)
{
	if (provider)
		return ipoib_rn(priv->dev)->detach_mcast(priv->dev, priv->ca, mgid, lid);
	return ib_detach_mcast(priv->ud_qp.qp, mgid, lid);
}

/**
 * ipoib_ud_detach() - undo ipoib_ud_attach()
 * @priv: the interface
 * @mgid: the group
 * @lid: its LID
 *
 * A QP that is still attached cannot be destroyed, so this tries twice. The second try goes
 * straight to the UD QP if that is the one: a provider cannot find it while it is reset.
 *
 * Context: Process context; sleeps.
 * Return: 0 or the adapter's error.
 */
int ipoib_ud_detach(struct ipoib_dev *priv, union ib_gid *mgid, u16 lid)
{
	if (!ipoib_ud_try_detach(priv, mgid, lid, ipoib_ud_is_provided(priv)))
		return 0;
	return ipoib_ud_try_detach(priv, mgid, lid, !ipoib_ud_qp_receives(priv));
}

/**
 * ipoib_ud_send() - send frames as datagrams
 * @priv: the interface
 * @frames: consumed. All name the same destination
 * @queue: the netdev queue that they come from, which this may stop
 * @doorbell: false puts off the posting. The caller then owes another call, even without frames,
 *	before it unlocks the queue
 *
 * Context: Under RCU and the queue's transmit lock, with bottom halves off.
 */
void ipoib_ud_send(struct ipoib_dev *priv, struct sk_buff_head *frames, unsigned int queue,
		   bool doorbell)
{
	struct ipoib_sq *sq;

	if (ipoib_ud_is_provided(priv)) {
		ipoib_feed_send(priv, frames, queue, doorbell);
		return;
	}
	/* A doorbell is put off only on the UD QP itself, so that the caller owes just one call. */
	if (unlikely(!list_empty(&priv->ud_qp.classes)) && !skb_queue_empty(frames)) {
		sq = ipoib_ud_class_ring(priv, ipoib_frame(frames->next)->ah->qos);
		if (sq)
			ipoib_sq_send(sq, frames, queue, true);
	}
	ipoib_sq_send(&priv->ud_qp.sq, frames, queue, doorbell);
}

/**
 * ipoib_ud_send_fence() - have an empty datagram freed once a queue's earlier ones have left
 * @priv: the interface
 * @skb: from ipoib_frame_empty(); consumed. The caller keeps its address handle published
 * @queue: the netdev queue
 *
 * Context: Process context. Takes the queue's transmit lock.
 */
void ipoib_ud_send_fence(struct ipoib_dev *priv, struct sk_buff *skb, unsigned int queue)
{
	struct netdev_queue *txq = netdev_get_tx_queue(priv->dev, queue);
	struct sk_buff_head frames;

	__skb_queue_head_init(&frames);
	__skb_queue_tail(&frames, skb);
	__netif_tx_lock_bh(txq);
	rcu_read_lock();
	if (ipoib_ud_is_provided(priv) || ipoib_ah_in_use(priv, ipoib_frame(skb)->ah))
		ipoib_ud_send(priv, &frames, queue, true);
	else
		consume_skb(skb);
	rcu_read_unlock();
	/* The qdisc may have seen a provider's BQL stop the queue for a moment. */
	netif_schedule_queue(txq);
	__netif_tx_unlock_bh(txq);
}

/**
 * ipoib_ud_report_timeout() - let the back end log what it knows of a queue that hangs
 * @priv: the interface
 * @queue: the netdev queue
 *
 * Context: ndo_tx_timeout.
 */
void ipoib_ud_report_timeout(struct ipoib_dev *priv, unsigned int queue)
{
	if (ipoib_ud_is_provided(priv))
		ipoib_compat_provider_timeout(priv->dev, queue);
}

/**
 * ipoib_ud_read_stats() - read the counts of the datagrams that pass no channel
 * @priv: the interface
 * @stats: zeroed by the caller
 *
 * Context: Any context.
 */
void ipoib_ud_read_stats(struct ipoib_dev *priv, struct rtnl_link_stats64 *stats)
{
	if (priv->provider.ops)
		ipoib_provider_read_stats(priv, stats);
}

/**
 * ipoib_ib_init() - prepare an interface's channels and address handles
 * @priv: the interface
 * @poll: the NAPI poll function
 *
 * Context: ndo_init.
 * Return: 0 or -ENOMEM. Either way the caller owes ipoib_channels_remove().
 */
int ipoib_ib_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int))
{
	ipoib_coalesce_init(priv);
	ipoib_ahs_init(priv);
	return ipoib_channels_init(priv, poll);
}
