// SPDX-License-Identifier: GPL-2.0
/*
 * The list of interfaces, and creating and deleting them. Each port has one parent interface, which
 * can have children.
 */
#include <linux/rtnetlink.h>

#include "admin/iface.h"
#include "admin/settings.h"
#include "compat/compat.h"
#include "ib/affinity.h"

#define IPOIB_DELETE_WAIT	(5 * HZ)

LIST_HEAD(ipoib_interfaces);

static void (*ipoib_iface_setup)(struct net_device *dev) __ro_after_init;
/* True while a child that delete_child has named may still exist. Written under RTNL. */
static bool ipoib_deletions_pending;
static DECLARE_WAIT_QUEUE_HEAD(ipoib_deletions_done);

/* Stores the setup callback for alloc_netdev_mqs(). Must be called before any adapter is added. */
void __init ipoib_ifaces_init(void (*setup)(struct net_device *dev))
{
	ipoib_iface_setup = setup;
}

/* Returns the interface of @dev, or NULL if @dev is NULL or belongs to another driver. */
struct ipoib_dev *ipoib_iface_find(const struct net_device *dev)
{
	struct ipoib_dev *priv;

	ASSERT_RTNL();

	list_for_each_entry(priv, &ipoib_interfaces, node)
		if (priv->dev == dev)
			return priv;
	return NULL;
}

/* Puts an interface into a new netdev's private area, after the @reserved bytes. */
struct ipoib_dev *ipoib_iface_place(struct net_device *dev, size_t reserved)
{
	struct ipoib_dev *priv = netdev_priv(dev) + reserved;

	ipoib_rn(dev)->clnt_priv = priv;
	priv->dev = dev;
	INIT_LIST_HEAD(&priv->node);
	ratelimit_state_init(&priv->log_limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);
	return priv;
}

static void ipoib_iface_configure(struct ipoib_dev *priv, struct ib_device *ca, u32 port, u16 pkey)
{
	struct net_device *dev = priv->dev;

	priv->ca = ca;
	priv->port_num = port;
	ipoib_identity_init(priv, pkey);
	ipoib_settings_init(priv);

	SET_NETDEV_DEV(dev, ca->dev.parent);
	dev->dev_port = port - 1;
	dev->dev_id = port - 1;
}

void ipoib_iface_configure_child(struct ipoib_dev *priv, struct ipoib_dev *parent, u16 pkey)
{
	priv->parent = parent;
	ipoib_iface_configure(priv, parent->ca, parent->port_num, pkey);
	ipoib_identity_inherit(priv);
}

/*
 * Chooses the first completion vector of a new interface. Its vectors follow those of the newest
 * interface on the same NUMA node, so that the two interfaces use different CPUs.
 */
static unsigned int ipoib_iface_next_vector(const struct ipoib_dev *priv)
{
	const struct ipoib_dev *other;

	list_for_each_entry_reverse(other, &ipoib_interfaces, node)
		if (ipoib_node(other) == ipoib_node(priv))
			return other->config.first_vector + other->config.channels;
	return 0;
}

/* The caller holds RTNL, and has called ipoib_ud_choose(). */
static int ipoib_iface_register(struct ipoib_dev *priv)
{
	int err;

	priv->config.first_vector = ipoib_iface_next_vector(priv);
	err = register_netdevice(priv->dev);
	if (err) {
		/* In any other reg_state, the netdev's destructor releases the back end. */
		if (priv->dev->reg_state == NETREG_UNINITIALIZED)
			ipoib_ud_release(priv);
		return err;
	}

	ipoib_affinity_set_xps(priv);
	list_add_tail_rcu(&priv->node, &ipoib_interfaces);
	return 0;
}

int ipoib_iface_publish_child(struct ipoib_dev *priv)
{
	ipoib_ud_choose(priv);
	return ipoib_iface_register(priv);
}

/*
 * Takes an interface off the list, from ndo_uninit. RCU readers of the list stay safe, because the
 * networking core waits for a grace period before it frees the netdev.
 */
void ipoib_iface_forget(struct ipoib_dev *priv)
{
	ASSERT_RTNL();

	if (!list_empty(&priv->node))
		list_del_rcu(&priv->node);
}

static struct ipoib_dev *ipoib_iface_alloc(struct ib_device *ca, u32 port, const char *name)
{
	struct ipoib_room room = ipoib_ud_room(ca, port);
	struct net_device *dev;

	dev = alloc_netdev_mqs(room.reserved + sizeof(struct ipoib_dev), name, NET_NAME_UNKNOWN,
			       ipoib_iface_setup, room.tx_queues, room.rx_queues);
	return dev ? ipoib_iface_place(dev, room.reserved) : NULL;
}

/* Creates and registers the parent interface of a port. Sleeps, and takes RTNL. */
int ipoib_iface_add_port(struct ib_device *ca, u32 port)
{
	struct ipoib_dev *priv = ipoib_iface_alloc(ca, port, "ib%d");
	struct net *net;
	int err;

	if (!priv)
		return -ENOMEM;

	/*
	 * A namespace that is being destroyed cannot take a new netdev. Its adapters are about to
	 * move to the initial namespace, so create the netdev in the initial namespace.
	 */
	net = maybe_get_net(ipoib_compat_adapter_net(ca));
	if (!net)
		net = get_net(&init_net);
	dev_net_set(priv->dev, net);
	ipoib_iface_configure(priv, ca, port, IPOIB_DEFAULT_PKEY);
	ipoib_identity_ask(priv, &priv->port.facts);
	ipoib_ud_choose(priv);
	rtnl_lock();
	err = ipoib_iface_register(priv);
	if (err)
		free_netdev(priv->dev);
	rtnl_unlock();
	put_net(net);
	return err;
}

/*
 * Deletes an adapter's interfaces, children first. Sleeps, and takes RTNL. On return the driver has
 * no verbs object left on the adapter.
 */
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

/*
 * Finds the child that a write of @pkey to delete_child refers to. The child that create_child made
 * is preferred, in whichever namespace it is now. Otherwise any child with that P_Key in the
 * parent's namespace matches.
 */
static struct ipoib_dev *ipoib_iface_find_child(struct ipoib_dev *parent, u16 pkey)
{
	struct ipoib_dev *priv, *found = NULL;

	list_for_each_entry(priv, &ipoib_interfaces, node) {
		if (priv->parent != parent || priv->deleting ||
		    priv->identity.pkey != (pkey | IPOIB_PKEY_FULL))
			continue;
		if (priv->made_by_sysfs)
			return priv;
		if (!found && net_eq(dev_net(priv->dev), dev_net(parent->dev)))
			found = priv;
	}
	return found;
}

/*
 * Handles a write to the sysfs file create_child. That file makes only one child for each P_Key,
 * because delete_child identifies a child by its P_Key alone.
 */
int ipoib_iface_add_child(struct ipoib_dev *parent, u16 pkey)
{
	struct ipoib_dev *priv = ipoib_iface_find_child(parent, pkey);
	char name[IFNAMSIZ];
	int err;

	if ((priv && priv->made_by_sysfs) || (pkey | IPOIB_PKEY_FULL) == parent->identity.pkey)
		return -ENOTUNIQ;

	/*
	 * NetworkManager expects the name to have the P_Key as written, so add no membership bit.
	 */
	snprintf(name, sizeof(name), "%.10s.%04x", parent->dev->name, pkey);
	priv = ipoib_iface_alloc(parent->ca, parent->port_num, name);
	if (!priv)
		return -ENOMEM;

	ipoib_iface_configure_child(priv, parent, pkey);
	priv->made_by_sysfs = true;
	dev_net_set(priv->dev, dev_net(parent->dev));
	err = ipoib_iface_publish_child(priv);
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
 * Handles a write to the sysfs file delete_child. The write cannot unregister the child itself:
 * unregistering a netdev takes RTNL again, and the holder of RTNL may by then be removing the
 * parent's sysfs files, which waits for this very write. To avoid that deadlock, a work item
 * deletes the child, and the write waits for the work item with a timeout.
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

/*
 * Returns the flags for dev_change_flags() that change only IFF_UP. That function reads IFF_PROMISC
 * and IFF_ALLMULTI as the user's requests, which are kept in dev->gflags, while dev->flags has the
 * state that is in effect.
 */
static unsigned int ipoib_iface_flags(const struct net_device *dev, bool up)
{
	const unsigned int wishes = IFF_PROMISC | IFF_ALLMULTI;

	return (dev->flags & ~(wishes | IFF_UP)) | (dev->gflags & wishes) | (up ? IFF_UP : 0);
}

/*
 * Brings an interface's children up or down with it. Called from ndo_open or ndo_stop, under RTNL.
 */
void ipoib_iface_set_children(struct ipoib_dev *parent, bool up)
{
	struct ipoib_dev *priv;

	if (parent->parent)
		return;

	list_for_each_entry(priv, &ipoib_interfaces, node) {
		/* A child that is being closed together with its parent is no longer running. */
		if (priv->parent == parent && netif_running(priv->dev) != up)
			dev_change_flags(priv->dev, ipoib_iface_flags(priv->dev, up), NULL);
	}
}

static void ipoib_iface_set_guid(struct ipoib_dev *priv, __be64 guid)
{
	ipoib_identity_choose_guid(priv, guid);
	ipoib_port_sync(priv);
}

/**
 * ipoib_iface_set_address() - ndo_set_mac_address
 * @dev: the netdev
 * @sockaddr: the new address
 *
 * Only the GUID can be chosen: the adapter gives the QPN, and the subnet manager the prefix.
 * Children follow their parent.
 *
 * Context: Under RTNL. May restart the data path.
 * Return: 0, or -EINVAL if the QPN or the subnet prefix differs, or the GUID is 0.
 */
int ipoib_iface_set_address(struct net_device *dev, void *sockaddr)
{
	const u8 *bytes = sockaddr + offsetof(struct sockaddr, sa_data);
	const unsigned int guid_at = INFINIBAND_ALEN - sizeof(__be64);
	struct ipoib_dev *priv = ipoib_priv(dev), *child;
	__be64 guid = get_unaligned((const __be64 *)(bytes + guid_at));

	if (memcmp(bytes + 1, dev->dev_addr + 1, guid_at - 1) || !guid) {
		netdev_warn(dev, "only the GUID, the last 8 bytes of the address, can be set\n");
		return -EINVAL;
	}

	ipoib_iface_set_guid(priv, guid);
	list_for_each_entry(child, &ipoib_interfaces, node) {
		if (child->parent != priv)
			continue;
		netdev_lock_ops(child->dev);
		ipoib_iface_set_guid(child, guid);
		netdev_unlock_ops(child->dev);
	}
	return 0;
}
