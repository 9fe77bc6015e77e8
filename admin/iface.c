// SPDX-License-Identifier: GPL-2.0
/* Creating and deleting interfaces: for a port, through sysfs, and through rtnetlink. */
#include <linux/rtnetlink.h>

#include "admin/iface.h"
#include "admin/settings.h"

#define IPOIB_DEFAULT_CHANNELS	4U
#define IPOIB_DEFAULT_PKEY	0xffff
#define IPOIB_DELETE_WAIT	(5 * HZ)

LIST_HEAD(ipoib_interfaces);

static struct rtnl_link_ops ipoib_rtnl_ops;
static bool ipoib_owns_kind;
/* Children that delete_child has named and that may still exist. Written under RTNL. */
static bool ipoib_deletions_pending;
static DECLARE_WAIT_QUEUE_HEAD(ipoib_deletions_done);

static void ipoib_iface_configure(struct ipoib_dev *priv, struct ib_device *ca, u32 port)
{
	struct net_device *dev = priv->dev;

	priv->ca = ca;
	priv->port.num = port;
	priv->port.pkey = IPOIB_DEFAULT_PKEY;
	priv->config.tx_ring = ipoib_params.send_queue_size;
	priv->config.rx_ring = ipoib_params.recv_queue_size;
	priv->config.channels = min3(min(IPOIB_DEFAULT_CHANNELS, num_online_cpus()),
				     min(dev->num_tx_queues, dev->num_rx_queues),
				     max_t(unsigned int, ca->num_comp_vectors, 1));
	priv->config.moderation.adaptive = ca->ops.modify_cq;
	priv->config.connected = READ_ONCE(ipoib_params.default_connected) &&
				 !ipoib_check_mode(priv, true, NULL);

	SET_NETDEV_DEV(dev, ca->dev.parent);
	dev->dev_port = port - 1;
	dev->dev_id = port - 1;
	dev->sysfs_groups[0] = &ipoib_sysfs_group;
	if (ipoib_owns_kind)
		dev->rtnl_link_ops = &ipoib_rtnl_ops;
}

static void ipoib_iface_configure_child(struct ipoib_dev *priv, struct ipoib_dev *parent, u16 pkey)
{
	ipoib_iface_configure(priv, parent->ca, parent->port.num);
	priv->parent = parent;
	priv->port.pkey = pkey | IPOIB_PKEY_FULL;
	priv->config.guid = parent->config.guid;
}

static int ipoib_iface_publish(struct ipoib_dev *priv)
{
	int err;

	err = netif_set_real_num_queues(priv->dev, priv->config.channels, priv->config.channels) ?:
	      register_netdevice(priv->dev);
	if (!err)
		list_add_tail_rcu(&priv->node, &ipoib_interfaces);
	return err;
}

/* From ndo_uninit, which a grace period follows. */
void ipoib_iface_forget(struct ipoib_dev *priv)
{
	ASSERT_RTNL();

	if (!list_empty(&priv->node))
		list_del_rcu(&priv->node);
}

static struct ipoib_dev *ipoib_iface_alloc(const char *name)
{
	struct net_device *dev = alloc_netdev_mqs(sizeof(struct ipoib_dev), name, NET_NAME_UNKNOWN,
						  ipoib_netdev_setup, IPOIB_MAX_QUEUES,
						  IPOIB_MAX_QUEUES);

	return dev ? netdev_priv(dev) : NULL;
}

int ipoib_iface_add_port(struct ib_device *ca, u32 port)
{
	struct ipoib_dev *priv = ipoib_iface_alloc("ib%d");
	int err;

	if (!priv)
		return -ENOMEM;

	ipoib_iface_configure(priv, ca, port);
	rtnl_lock();
	err = ipoib_iface_publish(priv);
	if (err)
		free_netdev(priv->dev);
	rtnl_unlock();
	return err;
}

void ipoib_iface_remove_adapter(struct ib_device *ca)
{
	struct ipoib_dev *priv;
	LIST_HEAD(to_delete);

	rtnl_lock();
	list_for_each_entry_reverse(priv, &ipoib_interfaces, node)
		if (priv->ca == ca)
			unregister_netdevice_queue(priv->dev, &to_delete);
	unregister_netdevice_many(&to_delete);
	rtnl_unlock();
}

/* One made through sysfs, wherever it is now; else one that is still in the parent's namespace. */
static struct ipoib_dev *ipoib_iface_find_child(struct ipoib_dev *parent, u16 pkey)
{
	struct ipoib_dev *priv, *found = NULL;

	list_for_each_entry(priv, &ipoib_interfaces, node) {
		if (priv->parent != parent || priv->deleting ||
		    priv->port.pkey != (pkey | IPOIB_PKEY_FULL))
			continue;
		if (priv->made_by_sysfs)
			return priv;
		if (!found && net_eq(dev_net(priv->dev), dev_net(parent->dev)))
			found = priv;
	}
	return found;
}

/* delete_child names a child by its P_Key alone, so create_child makes one for each. */
int ipoib_iface_add_child(struct ipoib_dev *parent, u16 pkey)
{
	struct ipoib_dev *priv = ipoib_iface_find_child(parent, pkey);
	char name[IFNAMSIZ];
	int err;

	if ((priv && priv->made_by_sysfs) || (pkey | IPOIB_PKEY_FULL) == parent->port.pkey)
		return -ENOTUNIQ;

	/* NetworkManager expects the P_Key in the name as it wrote it. */
	snprintf(name, sizeof(name), "%.10s.%04x", parent->dev->name, pkey);
	priv = ipoib_iface_alloc(name);
	if (!priv)
		return -ENOMEM;

	ipoib_iface_configure_child(priv, parent, pkey);
	priv->made_by_sysfs = true;
	dev_net_set(priv->dev, dev_net(parent->dev));
	err = ipoib_iface_publish(priv);
	if (err)
		free_netdev(priv->dev);
	return err;
}

static void ipoib_iface_delete_marked(struct work_struct *work)
{
	struct ipoib_dev *priv;
	LIST_HEAD(to_delete);

	rtnl_lock();
	list_for_each_entry(priv, &ipoib_interfaces, node)
		if (priv->deleting)
			unregister_netdevice_queue(priv->dev, &to_delete);
	unregister_netdevice_many(&to_delete);
	WRITE_ONCE(ipoib_deletions_pending, false);
	wake_up_all(&ipoib_deletions_done);
	rtnl_unlock();
}

static DECLARE_WORK(ipoib_iface_delete_work, ipoib_iface_delete_marked);

/*
 * Unregistering can wait for RTNL, whose holder may be waiting for the sysfs
 * write that asked for this. So a work item does it, and the write's wait ends.
 */
int ipoib_iface_delete_child(struct ipoib_dev *parent, u16 pkey)
{
	struct ipoib_dev *priv = ipoib_iface_find_child(parent, pkey);

	if (!priv)
		return -ENODEV;

	priv->deleting = true;
	WRITE_ONCE(ipoib_deletions_pending, true);
	queue_work(ipoib_rtnl_wq, &ipoib_iface_delete_work);
	return 0;
}

void ipoib_iface_wait_deleted(void)
{
	wait_event_timeout(ipoib_deletions_done, !READ_ONCE(ipoib_deletions_pending),
			   IPOIB_DELETE_WAIT);
}

static const struct nla_policy ipoib_rtnl_policy[IFLA_IPOIB_MAX + 1] = {
	[IFLA_IPOIB_UMCAST] = { .type = NLA_U16 },
	[IFLA_IPOIB_MODE] = { .type = NLA_U16 },
	[IFLA_IPOIB_PKEY] = { .type = NLA_U16 },
};

static u16 ipoib_rtnl_attr(struct nlattr **data, int type, u16 fallback)
{
	return data && data[type] ? nla_get_u16(data[type]) : fallback;
}

static int ipoib_rtnl_validate(struct nlattr **tb, struct nlattr **data,
			       struct netlink_ext_ack *extack)
{
	if (!(ipoib_rtnl_attr(data, IFLA_IPOIB_PKEY, IPOIB_DEFAULT_PKEY) & IPOIB_PKEY_MASK)) {
		NL_SET_ERR_MSG(extack, "0x0000 and 0x8000 are not valid P_Keys");
		return -EINVAL;
	}
	if (ipoib_rtnl_attr(data, IFLA_IPOIB_MODE, 0) > IPOIB_MODE_CONNECTED) {
		NL_SET_ERR_MSG(extack, "The mode is datagram (0) or connected (1)");
		return -EINVAL;
	}
	return 0;
}

static struct ipoib_dev *ipoib_rtnl_find_parent(struct net *net, struct nlattr **tb,
						struct netlink_ext_ack *extack)
{
	struct ipoib_dev *parent;
	struct net_device *dev;

	if (!tb[IFLA_LINK]) {
		NL_SET_ERR_MSG(extack, "A child needs a parent link");
		return ERR_PTR(-EINVAL);
	}
	dev = __dev_get_by_index(net, nla_get_u32(tb[IFLA_LINK]));
	if (!dev || !ipoib_netdev_is_ours(dev)) {
		NL_SET_ERR_MSG(extack, "The parent is not an interface of this IPoIB driver");
		return ERR_PTR(-ENODEV);
	}
	parent = netdev_priv(dev);
	if (parent->parent) {
		NL_SET_ERR_MSG(extack, "A child cannot have children");
		return ERR_PTR(-EINVAL);
	}
	return parent;
}

/* Any IFLA_ADDRESS is replaced: the adapter chooses the QPN. */
int ipoib_rtnl_new(struct net *link_net, struct net_device *dev, struct nlattr **tb,
		   struct nlattr **data, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *parent = ipoib_rtnl_find_parent(link_net, tb, extack);
	struct ipoib_dev *priv = netdev_priv(dev);
	struct ipoib_config *config = &priv->config;

	if (IS_ERR(parent))
		return PTR_ERR(parent);

	ipoib_iface_configure_child(priv, parent,
				    ipoib_rtnl_attr(data, IFLA_IPOIB_PKEY, parent->port.pkey));
	config->connected = ipoib_rtnl_attr(data, IFLA_IPOIB_MODE, config->connected);
	config->umcast = ipoib_rtnl_attr(data, IFLA_IPOIB_UMCAST, 0);
	config->mtu = tb[IFLA_MTU] ? dev->mtu : 0;
	return ipoib_check_mode(priv, config->connected, extack) ?: ipoib_iface_publish(priv);
}

static int ipoib_rtnl_change(struct net_device *dev, struct nlattr **tb, struct nlattr **data,
			     struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = netdev_priv(dev);
	int err;

	if ((ipoib_rtnl_attr(data, IFLA_IPOIB_PKEY, priv->port.pkey) | IPOIB_PKEY_FULL) !=
	    priv->port.pkey) {
		NL_SET_ERR_MSG(extack, "The P_Key of an existing interface cannot be changed");
		return -EOPNOTSUPP;
	}
	err = ipoib_set_mode(priv, ipoib_rtnl_attr(data, IFLA_IPOIB_MODE, priv->config.connected),
			     extack);
	if (!err)
		ipoib_set_umcast(priv, ipoib_rtnl_attr(data, IFLA_IPOIB_UMCAST,
						       priv->config.umcast));
	return err;
}

/* A parent stays as long as its port. */
static void ipoib_rtnl_delete(struct net_device *dev, struct list_head *to_delete)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	if (priv->parent)
		unregister_netdevice_queue(dev, to_delete);
}

static size_t ipoib_rtnl_info_size(const struct net_device *dev)
{
	return IFLA_IPOIB_MAX * nla_total_size(sizeof(u16));
}

static int ipoib_rtnl_fill_info(struct sk_buff *skb, const struct net_device *dev)
{
	const struct ipoib_dev *priv = netdev_priv(dev);

	return nla_put_u16(skb, IFLA_IPOIB_PKEY, READ_ONCE(priv->port.pkey)) ?:
	       nla_put_u16(skb, IFLA_IPOIB_MODE, READ_ONCE(priv->config.connected)) ?:
	       nla_put_u16(skb, IFLA_IPOIB_UMCAST, READ_ONCE(priv->config.umcast));
}

static struct net *ipoib_rtnl_parent_net(const struct net_device *dev)
{
	const struct ipoib_dev *priv = netdev_priv(dev);

	return dev_net(priv->parent ? priv->parent->dev : dev);
}

static unsigned int ipoib_rtnl_num_queues(void)
{
	return IPOIB_MAX_QUEUES;
}

static struct rtnl_link_ops ipoib_rtnl_ops __read_mostly = {
	.kind = "ipoib",
	/* Ports must survive their namespace, and the core has one rule for a kind. */
	.netns_refund = true,
	.priv_size = sizeof(struct ipoib_dev),
	.setup = ipoib_netdev_setup,
	.get_num_tx_queues = ipoib_rtnl_num_queues,
	.get_num_rx_queues = ipoib_rtnl_num_queues,
	.policy = ipoib_rtnl_policy,
	.maxtype = IFLA_IPOIB_MAX,
	.validate = ipoib_rtnl_validate,
	.newlink = ipoib_compat_newlink,
	.changelink = ipoib_rtnl_change,
	.dellink = ipoib_rtnl_delete,
	.get_size = ipoib_rtnl_info_size,
	.fill_info = ipoib_rtnl_fill_info,
	.get_link_net = ipoib_rtnl_parent_net,
};

int ipoib_rtnl_register(void)
{
	int err = rtnl_link_register(&ipoib_rtnl_ops);

	ipoib_owns_kind = !err;
	if (err != -EEXIST)
		return err;

	pr_notice("another driver has the link kind \"ipoib\"; make children through sysfs\n");
	return 0;
}

void ipoib_rtnl_unregister(void)
{
	if (ipoib_owns_kind)
		rtnl_link_unregister(&ipoib_rtnl_ops);
}
