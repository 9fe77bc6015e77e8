// SPDX-License-Identifier: GPL-2.0
/*
 * Setting up, opening and closing the adapter's own datagram path, its struct rdma_netdev.
 *
 * There are two kinds of provider. mlx5 has a QP of its own, and replaces the netdev's operations.
 * hfi1 wraps those operations, and takes over the sends and the received unicast of our UD QP. One
 * order of steps suits both: the UD QP is made before the provider is initialised, started before
 * the provider is opened, and destroyed after the provider is uninitialised.
 */
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "compat/compat.h"

/*
 * mlx5 takes less than this to begin or to finish the repair of a send queue, not counting the time
 * that its firmware takes.
 */
#define IPOIB_REPAIR_PAUSE	(HZ / 20)
/* A queue that is still stopped after this many pauses is taken to have stalled. */
#define IPOIB_REPAIR_PAUSES	20
/*
 * The longest that a repair can last. Once it has stopped the queue, a repair waits for 2 s and for
 * two firmware commands, each of which can take 180 s.
 */
#define IPOIB_REPAIR_LIMIT	(370 * HZ)

static int ipoib_inner_step(struct net_device *dev)
{
	return 0;
}

static void ipoib_inner_uninit(struct net_device *dev)
{
}

/*
 * Empty operations for a provider such as hfi1 to wrap. This driver does its real initialising,
 * opening and stopping before and after its calls to the provider, not inside them.
 */
static const struct net_device_ops ipoib_inner_ops = {
	.ndo_init = ipoib_inner_step,
	.ndo_uninit = ipoib_inner_uninit,
	.ndo_open = ipoib_inner_step,
	.ndo_stop = ipoib_inner_step,
};

/* Returns -EOPNOTSUPP if the port has no provider. */
int ipoib_provider_ask(struct ib_device *ca, u32 port, struct rdma_netdev_alloc_params *params)
{
	if (!ca->ops.rdma_netdev_get_params)
		return -EOPNOTSUPP;
	return ca->ops.rdma_netdev_get_params(ca, port, RDMA_NETDEV_IPOIB, params);
}

/*
 * A provider writes its own operations, features and MTUs to the netdev as it sets up. Save the
 * provider's values in priv->provider, and put ours back.
 */
static int ipoib_provider_set_up(struct ipoib_dev *priv, const struct ethtool_ops *none)
{
	struct ipoib_provider *provider = &priv->provider;
	struct net_device *dev = priv->dev;
	unsigned int min_mtu = dev->min_mtu, max_mtu = dev->max_mtu;
	int err;

	provider->ops = &ipoib_inner_ops;
	provider->ethtool = none;
	swap(dev->netdev_ops, provider->ops);
	swap(dev->ethtool_ops, provider->ethtool);
	swap(dev->priv_destructor, provider->destructor);
	swap(dev->hw_features, provider->features);
	swap(dev->mtu, provider->rx_mtu);

	err = rdma_init_netdev(priv->ca, priv->port_num, RDMA_NETDEV_IPOIB, dev->name,
			       dev->name_assign_type, NULL, dev);

	swap(dev->netdev_ops, provider->ops);
	swap(dev->ethtool_ops, provider->ethtool);
	swap(dev->priv_destructor, provider->destructor);
	swap(dev->hw_features, provider->features);
	swap(dev->mtu, provider->rx_mtu);
	dev->min_mtu = min_mtu;
	dev->max_mtu = max_mtu;
	ipoib_rn(dev)->clnt_priv = priv;
	return err;
}

/*
 * Lets the port's provider set up the netdev. @none is used as the provider's ethtool operations if
 * the provider installs none.
 */
int ipoib_provider_attach(struct ipoib_dev *priv, const struct ethtool_ops *none)
{
	struct rdma_netdev_alloc_params params;
	int err = ipoib_provider_ask(priv->ca, priv->port_num, &params);

	if (err)
		return err;
	/*
	 * If ipoib_provider_ask() failed when the netdev was allocated, the private area may be too
	 * small for the provider.
	 */
	if (netdev_priv(priv->dev) + params.sizeof_priv > (void *)priv)
		return -ENOSPC;

	err = ipoib_provider_set_up(priv, none);
	if (err)
		priv->provider.ops = NULL;
	return err;
}

/*
 * Whether another IPoIB driver already has the port's provider. mlx5 treats every netdev after its
 * first as a child, and a child's ethtool operations lack get_channels. That can happen to one of
 * our parents only when this module is loaded beside another IPoIB driver.
 */
bool ipoib_provider_is_taken(const struct ipoib_dev *priv)
{
	const struct ethtool_ops *ethtool = priv->provider.ethtool;

	return !__is_defined(IPOIB_REPLACES_IN_TREE) && !priv->parent && ethtool->get_drvinfo &&
	       !ethtool->get_channels;
}

void ipoib_provider_release(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;

	if (provider->ops && provider->destructor)
		provider->destructor(priv->dev);
	provider->ops = NULL;
}

static void ipoib_provider_join_ops(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	struct net_device *dev = priv->dev;

	provider->plain_ops = dev->netdev_ops;
	provider->joint_ops = *dev->netdev_ops;
	ipoib_compat_copy_timestamp_ops(&provider->joint_ops, provider->ops);
	dev->netdev_ops = &provider->joint_ops;

	/* This driver's own features already include all the provider's other features. */
	dev->hw_features |= provider->features & NETIF_F_RXHASH;
	dev->features |= provider->features & NETIF_F_RXHASH;
}

/* Whether the provider takes the software timestamps of the frames that it sends. */
bool ipoib_provider_stamps_sends(struct ipoib_dev *priv)
{
	const struct ethtool_ops *ethtool = priv->provider.ethtool;
	struct ipoib_ts_info info = {};

	return ethtool->get_ts_info && !ethtool->get_ts_info(priv->dev, &info) &&
	       info.so_timestamping & SOF_TIMESTAMPING_TX_SOFTWARE;
}

static void ipoib_provider_ask_stats(struct ipoib_dev *priv, struct rtnl_link_stats64 *stats)
{
	if (priv->provider.ops->ndo_get_stats64)
		priv->provider.ops->ndo_get_stats64(priv->dev, stats);
	else if (priv->dev->tstats)
		dev_get_tstats64(priv->dev, stats);
}

/*
 * On older kernels hfi1 allocates its counters in ndo_init and frees them in ndo_uninit, so the
 * provider is asked only while it is initialised.
 */
void ipoib_provider_read_stats(struct ipoib_dev *priv, struct rtnl_link_stats64 *stats)
{
	struct ipoib_provider *provider = &priv->provider;

	rcu_read_lock();
	/* Pairs with the releases in ipoib_provider_bind() and ipoib_provider_unbind(). */
	if (smp_load_acquire(&provider->initialised)) {
		ipoib_provider_ask_stats(priv, stats);
		stats->rx_packets += provider->forgotten_rx.packets;
		stats->rx_bytes += provider->forgotten_rx.bytes;
		stats->tx_packets += provider->forgotten_tx.packets;
		stats->tx_bytes += provider->forgotten_tx.bytes;
	} else {
		*stats = provider->last_counts;
	}
	rcu_read_unlock();
}

/*
 * Calls the provider's ndo_init. That is the only place where hfi1 learns which QPN to receive for,
 * which it reads from the netdev's address.
 */
static int ipoib_provider_bind(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	struct rtnl_link_stats64 now = {}, *last = &provider->last_counts;
	int err = provider->ops->ndo_init(priv->dev);

	if (err)
		return err;

	ipoib_provider_ask_stats(priv, &now);
	provider->forgotten_rx.packets = last->rx_packets - now.rx_packets;
	provider->forgotten_rx.bytes = last->rx_bytes - now.rx_bytes;
	provider->forgotten_tx.packets = last->tx_packets - now.tx_packets;
	provider->forgotten_tx.bytes = last->tx_bytes - now.tx_bytes;
	/* Pairs with the acquire in ipoib_provider_read_stats(). */
	smp_store_release(&provider->initialised, true);
	return 0;
}

/*
 * Closes the provider and calls its ndo_uninit, so that the provider lets go of the QP that the
 * address names. ipoib_provider_start() binds the provider again.
 */
void ipoib_provider_unbind(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	struct rtnl_link_stats64 counts = {};

	if (!provider->initialised)
		return;

	ipoib_provider_close(priv);
	ipoib_provider_read_stats(priv, &counts);
	provider->last_counts = counts;
	/* Pairs with the acquire in ipoib_provider_read_stats(). */
	smp_store_release(&provider->initialised, false);
	synchronize_net();
	provider->ops->ndo_uninit(priv->dev);
}

/*
 * On success the netdev's address has the QPN that receives: the provider's own QPN if there is
 * one, or else the UD QP's.
 */
int ipoib_provider_init(struct ipoib_dev *priv)
{
	__be32 qpn = cpu_to_be32(priv->ud_qp.qp->qp_num);
	int err = ipoib_feed_create(priv);
	u32 chosen;

	if (err)
		return err;

	dev_addr_mod(priv->dev, 0, (const u8 *)&qpn, sizeof(qpn));
	err = ipoib_provider_bind(priv);
	if (err) {
		ipoib_feed_destroy(priv);
		return err;
	}

	chosen = ipoib_addr_qpn((const struct ipoib_addr *)priv->dev->dev_addr);
	if (chosen != priv->ud_qp.qp->qp_num)
		priv->provider.own_qpn = chosen;
	INIT_LIST_HEAD(&priv->provider.children);
	INIT_LIST_HEAD(&priv->provider.sibling);
	if (priv->parent && priv->provider.own_qpn)
		list_add(&priv->provider.sibling, &priv->parent->provider.children);
	ipoib_provider_join_ops(priv);
	return 0;
}

void ipoib_provider_uninit(struct ipoib_dev *priv)
{
	list_del(&priv->provider.sibling);
	ipoib_provider_unbind(priv);
	ipoib_feed_destroy(priv);
}

/*
 * After an error, mlx5 repairs a send queue from a work item, which on some kernels takes RTNL.
 * mlx5 waits for that work item whenever it closes its rings, so closing them under RTNL can
 * deadlock.
 *
 * If a queue is stopped and our last frame did not stop it, a repair did. This function says
 * whether such a repair is overdue. The repair may have failed, or the firmware may be slow, and
 * there is no telling which until mlx5's own timeouts have passed. When plain verbs stand in they
 * start the queues, which hides the repair, so the provider then counts as stuck until those
 * timeouts have passed.
 */
bool ipoib_provider_is_stuck(const struct ipoib_dev *priv)
{
	unsigned int i;

	if (!priv->provider.own_qpn || !priv->provider.open)
		return false;

	for (i = 0; i < priv->dev->real_num_tx_queues; i++) {
		const struct ipoib_feed *feed = &priv->feeds[i];
		unsigned long idle = jiffies - READ_ONCE(feed->fed_at);
		bool failed = netif_tx_queue_stopped(feed->txq) && !READ_ONCE(feed->filled) &&
			      idle >= IPOIB_REPAIR_PAUSES * IPOIB_REPAIR_PAUSE;

		if (idle < IPOIB_REPAIR_LIMIT && (failed || priv->ud.why_verbs))
			return true;
	}
	return false;
}

/*
 * Whether closing mlx5's rings must be put off, because a repair may be under way. Only a frame can
 * cause an error, and the repair becomes visible only once it has stopped the queue. So the caller
 * must stop sending, and try again after a pause.
 *
 * Each pause includes a query to the firmware (IPOIB_PORT_ASK). No pause therefore ends while the
 * firmware stalls, and the last pause begins only after the firmware has answered.
 */
bool ipoib_provider_may_be_repairing(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	const struct ipoib_feed *feed = priv->feeds;
	bool fed = false, stopped = false;

	if (!provider->own_qpn || !provider->open)
		return false;
	if (ipoib_provider_is_stuck(priv) ||
	    (provider->pauses && jiffies - provider->paused_at < IPOIB_REPAIR_PAUSE))
		return true;

	for (; feed < priv->feeds + priv->dev->real_num_tx_queues; feed++) {
		fed |= jiffies - READ_ONCE(feed->fed_at) < IPOIB_REPAIR_PAUSE;
		stopped |= netif_tx_queue_stopped(feed->txq);
	}
	if (!fed && provider->pauses != 1 && (!stopped || provider->pauses > IPOIB_REPAIR_PAUSES)) {
		provider->pauses = 0;
		return false;
	}
	provider->pauses = fed ? 1 : provider->pauses + 1;
	provider->paused_at = jiffies;
	ipoib_port_notify(priv, IPOIB_PORT_ASK);
	return true;
}

/*
 * The provider's ndo_change_mtu sizes its receive buffers, but also sets the netdev's MTU to the
 * same value, so our own MTU is restored afterwards.
 */
static int ipoib_provider_size_buffers(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	struct net_device *dev = priv->dev;
	unsigned int mtu = max_t(unsigned int, ipoib_rn(dev)->mtu, provider->children_mtu);
	unsigned int own = dev->mtu;
	int err;

	if (mtu == provider->rx_mtu || !provider->ops->ndo_change_mtu)
		return 0;
	if (ipoib_provider_may_be_repairing(priv))
		return -EDEADLK;

	err = provider->ops->ndo_change_mtu(dev, mtu);
	WRITE_ONCE(dev->mtu, own);
	netif_tx_schedule_all(dev);
	if (!err)
		provider->rx_mtu = mtu;
	return mtu > provider->rx_mtu ? err : 0;
}

/*
 * A child receives into its parent's buffers, and the child's partition may have the larger MTU.
 * Returns -EDEADLK if the parent is locked, as it is while it brings its children up, or if the
 * parent is sending. In the second case the parent's work item takes the parent's carrier away
 * until the buffers have been resized.
 */
static int ipoib_provider_size_parent(struct ipoib_dev *parent, unsigned int mtu)
{
	int err;

	if (!parent)
		return 0;

	parent->provider.children_mtu = max(parent->provider.children_mtu, mtu);
	if (mtu <= parent->provider.rx_mtu)
		return 0;
	if (!ipoib_compat_trylock_ops(parent->dev))
		return -EDEADLK;
	err = ipoib_provider_size_buffers(parent);
	netdev_unlock_ops(parent->dev);
	if (err == -EDEADLK)
		ipoib_port_notify(parent, IPOIB_PORT_CHANGED);
	return err;
}

/* Sets the largest datagram, and resizes the receive buffers. The provider must be running. */
int ipoib_provider_set_mtu(struct ipoib_dev *priv, unsigned int mtu)
{
	struct rdma_netdev *rn = ipoib_rn(priv->dev);

	ASSERT_RTNL();

	if (mtu < rn->mtu) {
		/* Frames that wait may be too large now. */
		ipoib_feed_stop(priv);
		ipoib_feed_start(priv);
	}
	WRITE_ONCE(rn->mtu, mtu);
	return ipoib_provider_size_buffers(priv) ?: ipoib_provider_size_parent(priv->parent, mtu);
}

void ipoib_provider_set_pkey(struct ipoib_dev *priv)
{
	ipoib_rn(priv->dev)->set_id(priv->dev, priv->identity.pkey_index);
}

/*
 * A failed open can leave mlx5's QP in an error state, which only mlx5's ndo_uninit ends. The reset
 * is skipped for a child in another namespace than its parent, because mlx5's ndo_init looks for
 * the parent only in the child's namespace.
 */
static void ipoib_provider_reset_qp(struct ipoib_dev *priv)
{
	if (!priv->provider.own_qpn ||
	    (priv->parent && !net_eq(dev_net(priv->dev), dev_net(priv->parent->dev))))
		return;

	ipoib_provider_unbind(priv);
	ipoib_provider_bind(priv);
}

static int ipoib_provider_open(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	struct net_device *dev = priv->dev;
	int err;

	ipoib_provider_set_pkey(priv);
	err = provider->ops->ndo_open(dev);
	/* No reset after -ENOMEM: without memory, mlx5's ndo_init would silently forget the QP. */
	if (err && err != -ENOMEM)
		ipoib_provider_reset_qp(priv);
	if (err)
		return err;

	provider->open = true;
	/* Starting queues that the provider has stopped is safe only now, with its rings empty. */
	netif_tx_start_all_queues(dev);
	return 0;
}

/* The UD QP must have been started, and the netdev must have its address. */
int ipoib_provider_start(struct ipoib_dev *priv)
{
	struct ipoib_provider *provider = &priv->provider;
	int err;

	ASSERT_RTNL();

	WRITE_ONCE(ipoib_rn(priv->dev)->mtu, priv->port.ud_mtu);
	err = provider->initialised ? 0 : ipoib_provider_bind(priv);
	/* A provider that is already open gets the broadcast group's MTU after the join. */
	if (!err && !provider->open)
		err = ipoib_provider_size_buffers(priv) ?: ipoib_provider_open(priv);
	if (err)
		return err;

	ipoib_feed_start(priv);
	netif_tx_schedule_all(priv->dev);
	return 0;
}

/* Does nothing unless the provider is open. Leaves the netdev's queues stopped. */
void ipoib_provider_close(struct ipoib_dev *priv)
{
	ASSERT_RTNL();

	if (!priv->provider.open)
		return;

	netif_tx_disable(priv->dev);
	ipoib_feed_stop(priv);
	priv->provider.ops->ndo_stop(priv->dev);
	priv->provider.open = false;
}

/*
 * Whether children can rely on the parent's provider: either the provider is open, or the parent is
 * only waiting for the port, in which case its children are waiting too.
 */
static bool ipoib_provider_serves_children(const struct ipoib_dev *parent)
{
	enum ipoib_link_state state = parent->port.state;

	if (parent->ud.why_verbs)
		return false;
	return parent->provider.open || state == IPOIB_LINK_PORT_DOWN ||
	       state == IPOIB_LINK_NO_SM || state == IPOIB_LINK_JOINING;
}

/* Returns why a provider with a QP of its own cannot carry the datagrams now, or NULL. */
const char *ipoib_provider_obstacle(const struct ipoib_dev *priv)
{
	ASSERT_RTNL();

	if (ipoib_provider_is_stuck(priv))
		return "the accelerated path has a failed send queue";
	if (priv->ud_qp.qkey != IPOIB_USUAL_QKEY)
		return "the accelerated path receives only with Q_Key 0xb1b";
	if (priv->parent && !ipoib_provider_serves_children(priv->parent))
		return "the parent's accelerated path is closed";
	return NULL;
}

/*
 * Lends the netdev's queues to plain verbs, or takes them back, and leaves the queues stopped. The
 * provider stays set up meanwhile, because a netdev that is already registered cannot be given a
 * provider again.
 */
void ipoib_provider_set_aside(struct ipoib_dev *priv, bool aside)
{
	struct ipoib_provider *provider = &priv->provider;
	struct net_device *dev = priv->dev;
	unsigned int i;

	netif_tx_disable(dev);
	/*
	 * Reset BQL, because plain verbs report no completions to BQL, and so could never restart a
	 * queue that BQL has stopped. A provider that is still open will complete its own sends,
	 * and its counts must be left alone.
	 */
	for (i = 0; !provider->open && i < dev->num_tx_queues; i++)
		netdev_tx_reset_queue(netdev_get_tx_queue(dev, i));
	WRITE_ONCE(dev->netdev_ops, aside ? provider->plain_ops : &provider->joint_ops);
}
