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

/*
 * Returns the private area and the numbers of queues that the port's netdevs must be allocated
 * with: what the provider asks for, or else what plain verbs need. Process context.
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
	/*
	 * Each of the parent's rings counts a child's packets in the child's channel of the same
	 * number, and mlx5 does not check that the child has such a channel.
	 */
	else if (ipoib_ud_receives_by_parent(priv) &&
		 priv->dev->real_num_rx_queues < priv->parent->dev->real_num_rx_queues)
		ipoib_ud_fall_back(priv, "the child has fewer queues than its parent", -EINVAL);
	else if (ipoib_provider_is_taken(priv))
		ipoib_ud_fall_back(priv, "another IPoIB driver has the accelerated path", -EBUSY);
}

/**
 * ipoib_ud_choose() - choose the back end, and let a provider set up the netdev
 * @priv: the interface, whose netdev is already in its network namespace
 *
 * The caller must call ipoib_ud_release() later.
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

/*
 * Undoes ipoib_ud_choose(), and may be called twice. Called from the netdev's destructor, or after
 * a failed registration. Children must be released before their parent.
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
		/* The verbs interface promises these offloads for IPv4 only. */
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
 * If the provider fails to initialise, the interface uses plain verbs for the rest of its life.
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

/* Undoes ipoib_ud_create(). Called from ndo_uninit, under RTNL. */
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

/*
 * Switches between the provider and plain verbs, which stand in for as long as the provider cannot
 * carry the datagrams.
 */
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
 * Return: true if the interface's address must name another QP than it does now, or may name the
 *	provider's QP again.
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
 * ipoib_ud_wake_children() - have the children of an interface follow its provider's state
 * @priv: the parent interface
 *
 * With mlx5, a child receives through its parent's provider. This wakes the port work item of each
 * started child that must now switch to or from plain verbs.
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
 * This may change priv->ud. The caller must put priv->ud.qpn into the interface's address before
 * calling ipoib_ud_start().
 *
 * Context: Under RTNL, with NAPI enabled; sleeps.
 * Return: 0, or an error, after which the caller must call this function again.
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
 * @stalled: true if datagrams no longer complete
 *
 * The back end keeps its QPN and its groups. A provider that works with our UD QP is left open,
 * because closing hfi1 would free sends that its engine still has. mlx5 is reopened only if its own
 * sends have stalled.
 *
 * Context: Under RTNL, with NAPI enabled; sleeps.
 * Return: 0; -EDEADLK if the provider cannot be closed yet, in which case no datagrams are sent
 *	until this function is called again; or another error, with the UD QP stopped.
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
	/*
	 * The address names the provider's QP, so no peer knows the number of our UD QP, which can
	 * therefore be replaced while traffic flows.
	 */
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
 * A provider stays open until ipoib_ud_close(), because reopening a provider holds RTNL for a long
 * time, and because children may be receiving through the provider.
 *
 * Context: Under RTNL, with NAPI enabled. Can wait two seconds for the adapter.
 */
void ipoib_ud_stop(struct ipoib_dev *priv, bool drain)
{
	ipoib_feed_stop(priv);
	ipoib_ud_qp_stop(priv, drain);
}

/**
 * ipoib_ud_close() - close the provider, which ipoib_ud_stop() leaves open
 * @priv: the interface
 * @at_once: true if the interface is going down, so that closing cannot be put off
 *
 * Context: Under RTNL.
 * Return: 0, or -EDEADLK if the provider may be repairing a send queue. The caller must then
 *	release RTNL and try again.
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
 * A QP refers to its entry in the P_Key table by index, and so follows the change by itself. hfi1
 * keeps a copy of the P_Key, and must be told.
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
 * @mtu: the new MTU. No sender may make larger datagrams during the call
 *
 * Context: Under RTNL; sleeps.
 * Return: 0; -EDEADLK if the call must be repeated from the port's work item; or another error if
 *	the back end cannot take datagrams of that size.
 */
int ipoib_ud_set_mtu(struct ipoib_dev *priv, unsigned int mtu)
{
	return ipoib_ud_is_provided(priv) ? ipoib_provider_set_mtu(priv, mtu) : 0;
}

/**
 * ipoib_ud_attach() - start to receive a multicast group's datagrams
 * @priv: the interface
 * @mgid: the group's GID
 * @lid: the group's LID
 * @qkey: the Q_Key if this is the broadcast group, or else NULL. A provider learns the Q_Key in no
 *	other way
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
 * @mgid: the group's GID
 * @lid: the group's LID
 *
 * A QP that is still attached cannot be destroyed, so this tries twice. If the UD QP is the QP that
 * receives, the second try bypasses the provider, because a provider cannot find the UD QP while
 * that QP is in the reset state.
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
 * @frames: consumed. All frames must have the same destination
 * @queue: the netdev queue that the frames come from, which this function may stop
 * @doorbell: false puts off the posting. The caller must then call again, with or without frames,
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
	/*
	 * A QoS class's QP is posted to at once. Only the main UD QP puts off its doorbell, so that
	 * one further call is enough to post everything.
	 */
	if (unlikely(!list_empty(&priv->ud_qp.classes)) && !skb_queue_empty(frames)) {
		sq = ipoib_ud_class_ring(priv, ipoib_frame(frames->next)->ah->qos);
		if (sq)
			ipoib_sq_send(sq, frames, queue, true);
	}
	ipoib_sq_send(&priv->ud_qp.sq, frames, queue, doorbell);
}

/**
 * ipoib_ud_send_fence() - send an empty datagram behind a queue's earlier datagrams
 * @priv: the interface
 * @skb: from ipoib_frame_empty(); consumed. The caller keeps the skb's address handle published
 * @queue: the netdev queue
 *
 * @skb is freed once the earlier datagrams have left, which is how the caller learns of that. On
 * plain verbs @skb is freed at once, unsent, if no frame uses its address handle.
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
	/*
	 * The provider's BQL may have stopped the queue for a moment. A qdisc that saw the queue
	 * stopped must be run again.
	 */
	netif_schedule_queue(txq);
	__netif_tx_unlock_bh(txq);
}

/* Lets a provider log what it knows about a queue that hangs. Called from ndo_tx_timeout. */
void ipoib_ud_report_timeout(struct ipoib_dev *priv, unsigned int queue)
{
	if (ipoib_ud_is_provided(priv))
		ipoib_compat_provider_timeout(priv->dev, queue);
}

/*
 * Reads the provider's counts, which cover the datagrams that pass through none of our channels.
 * The caller must have zeroed @stats. Any context.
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
 * Return: 0 or -ENOMEM. In both cases the caller must call ipoib_channels_remove() later.
 */
int ipoib_ib_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int))
{
	ipoib_coalesce_init(priv);
	ipoib_ahs_init(priv);
	return ipoib_channels_init(priv, poll);
}
