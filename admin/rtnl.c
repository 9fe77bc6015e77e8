// SPDX-License-Identifier: GPL-2.0
/* The rtnetlink kind "ipoib": `ip link add`, `ip link set` and `ip -d link show`. */
#include <linux/rtnetlink.h>

#include "admin/iface.h"
#include "admin/rtnl.h"
#include "admin/settings.h"

static bool ipoib_owns_kind;
/*
 * The private area and the numbers of queues for a child's netdev. rtnetlink allocates that netdev
 * before the parent is known, so the sizes must suffice for every port. Protected by RTNL.
 */
static struct ipoib_room ipoib_child_room = {
	L1_CACHE_ALIGN(sizeof(struct rdma_netdev)), IPOIB_MAX_QUEUES, IPOIB_MAX_QUEUES
};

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

	if (!tb[IFLA_LINK]) {
		NL_SET_ERR_MSG(extack, "A child needs a parent link");
		return ERR_PTR(-EINVAL);
	}
	parent = ipoib_iface_find(__dev_get_by_index(net, nla_get_u32(tb[IFLA_LINK])));
	if (!parent) {
		NL_SET_ERR_MSG(extack, "The parent is not an interface of this IPoIB driver");
		return ERR_PTR(-ENODEV);
	}
	if (parent->parent) {
		NL_SET_ERR_MSG(extack, "A child cannot have children");
		return ERR_PTR(-EINVAL);
	}
	return parent;
}

/* An address given in IFLA_ADDRESS is overwritten, because the adapter chooses the QPN. */
static int ipoib_rtnl_new(struct net *link_net, struct net_device *dev, struct nlattr **tb,
			  struct nlattr **data, struct netlink_ext_ack *extack)
{
	struct ipoib_dev *parent = ipoib_rtnl_find_parent(link_net, tb, extack);
	struct ipoib_dev *priv = ipoib_iface_place(dev, ipoib_child_room.reserved);
	struct ipoib_config *config = &priv->config;

	if (IS_ERR(parent))
		return PTR_ERR(parent);

	ipoib_iface_configure_child(priv, parent,
				    ipoib_rtnl_attr(data, IFLA_IPOIB_PKEY, parent->identity.pkey));
	config->connected = ipoib_rtnl_attr(data, IFLA_IPOIB_MODE, config->connected);
	config->umcast = ipoib_rtnl_attr(data, IFLA_IPOIB_UMCAST, 0);
	return ipoib_check_mode(priv, config->connected, extack) ?: ipoib_iface_publish_child(priv);
}

IPOIB_DEFINE_NEWLINK(ipoib_rtnl_new)

static int ipoib_rtnl_change(struct net_device *dev, struct nlattr **tb, struct nlattr **data,
			     struct netlink_ext_ack *extack)
{
	struct ipoib_dev *priv = ipoib_priv(dev);
	int err;

	if ((ipoib_rtnl_attr(data, IFLA_IPOIB_PKEY, priv->identity.pkey) | IPOIB_PKEY_FULL) !=
	    priv->identity.pkey) {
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

/* `ip link del` deletes only children. A parent exists for as long as its port does. */
static void ipoib_rtnl_delete(struct net_device *dev, struct list_head *to_delete)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	if (priv->parent)
		unregister_netdevice_queue(dev, to_delete);
}

static size_t ipoib_rtnl_info_size(const struct net_device *dev)
{
	return IFLA_IPOIB_MAX * nla_total_size(sizeof(u16));
}

static int ipoib_rtnl_fill_info(struct sk_buff *skb, const struct net_device *dev)
{
	const struct ipoib_dev *priv = ipoib_priv(dev);

	return nla_put_u16(skb, IFLA_IPOIB_PKEY, READ_ONCE(priv->identity.pkey)) ?:
	       nla_put_u16(skb, IFLA_IPOIB_MODE, READ_ONCE(priv->config.connected)) ?:
	       nla_put_u16(skb, IFLA_IPOIB_UMCAST, READ_ONCE(priv->config.umcast));
}

static struct net *ipoib_rtnl_parent_net(const struct net_device *dev)
{
	const struct ipoib_dev *priv = ipoib_priv(dev);

	return dev_net(priv->parent ? priv->parent->dev : dev);
}

static unsigned int ipoib_rtnl_tx_queues(void)
{
	return ipoib_child_room.tx_queues;
}

static unsigned int ipoib_rtnl_rx_queues(void)
{
	return ipoib_child_room.rx_queues;
}

static struct rtnl_link_ops ipoib_rtnl_ops __read_mostly = {
	.kind = "ipoib",
	/*
	 * When a namespace is destroyed, the parent interfaces in it must move back to the initial
	 * namespace. The flag applies to the whole kind, so children move back too.
	 */
	.netns_refund = true,
	.priv_size = L1_CACHE_ALIGN(sizeof(struct rdma_netdev)) + sizeof(struct ipoib_dev),
	.get_num_tx_queues = ipoib_rtnl_tx_queues,
	.get_num_rx_queues = ipoib_rtnl_rx_queues,
	.policy = ipoib_rtnl_policy,
	.maxtype = IFLA_IPOIB_MAX,
	.validate = ipoib_rtnl_validate,
	.newlink = ipoib_rtnl_new_compat,
	.changelink = ipoib_rtnl_change,
	.dellink = ipoib_rtnl_delete,
	.get_size = ipoib_rtnl_info_size,
	.fill_info = ipoib_rtnl_fill_info,
	.get_link_net = ipoib_rtnl_parent_net,
};

/**
 * ipoib_rtnl_make_room() - see that `ip link add` allocates children large enough for a port
 * @ca: the adapter
 * @port: the port number
 *
 * A child on mlx5 needs as many of mlx5's channels as its parent can have. That takes the same
 * number of receive queues, and a few more transmit queues. mlx5 asks for eight times as many
 * transmit queues, but a child does not need them.
 *
 * Context: Before the port has its interface. Takes RTNL.
 */
void ipoib_rtnl_make_room(struct ib_device *ca, u32 port)
{
	struct ipoib_room room = ipoib_ud_room(ca, port), *child = &ipoib_child_room;

	rtnl_lock();
	child->reserved = max(child->reserved, room.reserved);
	child->rx_queues = max(child->rx_queues, room.rx_queues);
	child->tx_queues = max(child->tx_queues, min(room.tx_queues, 2 * room.rx_queues));
	ipoib_rtnl_ops.priv_size = child->reserved + sizeof(struct ipoib_dev);
	rtnl_unlock();
}

/**
 * ipoib_rtnl_register() - register the rtnetlink kind "ipoib"
 * @setup: sets up the netdev of a new child
 *
 * Context: Module load. Takes RTNL.
 * Return: 0 or an error. It is no error if another driver has registered the kind already.
 */
int ipoib_rtnl_register(void (*setup)(struct net_device *dev))
{
	int err;

	ipoib_rtnl_ops.setup = setup;
	err = rtnl_link_register(&ipoib_rtnl_ops);
	ipoib_owns_kind = !err;
	if (err != -EEXIST)
		return err;

	pr_notice("another driver has the link kind \"ipoib\"; make children through sysfs\n");
	return 0;
}

/* Called at module unload. Takes RTNL. */
void ipoib_rtnl_unregister(void)
{
	if (ipoib_owns_kind)
		rtnl_link_unregister(&ipoib_rtnl_ops);
}

/* Returns the rtnl_link_ops for a new netdev, or NULL if another driver has the kind "ipoib". */
const struct rtnl_link_ops *ipoib_rtnl_kind(void)
{
	return ipoib_owns_kind ? &ipoib_rtnl_ops : NULL;
}
