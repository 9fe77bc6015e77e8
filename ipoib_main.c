// SPDX-License-Identifier: GPL-2.0
/* The module, its InfiniBand client, and the netdev lookup that rdma_cm relies on. */
#include <linux/inetdevice.h>
#include <linux/module.h>
#include <net/addrconf.h>

#include "admin/genl.h"
#include "admin/iface.h"
#include "admin/settings.h"

struct workqueue_struct *ipoib_conn_wq;
struct workqueue_struct *ipoib_rtnl_wq;
struct ib_sa_client ipoib_sa_client;

struct ipoib_address_search {
	const struct sockaddr *addr;
	struct net_device *found;
};

static bool ipoib_has_address(struct net_device *dev, const struct sockaddr *addr)
{
	struct in_device *in_dev = __in_dev_get_rcu(dev);

	if (addr->sa_family == AF_INET)
		return in_dev && inet_confirm_addr(dev_net(dev), in_dev, 0,
						   ((struct sockaddr_in *)addr)->sin_addr.s_addr,
						   RT_SCOPE_HOST);
	return IS_ENABLED(CONFIG_IPV6) && addr->sa_family == AF_INET6 &&
	       ipv6_chk_addr(dev_net(dev), &((struct sockaddr_in6 *)addr)->sin6_addr, dev, 1);
}

static int ipoib_search_address(struct net_device *dev, struct netdev_nested_priv *nested)
{
	struct ipoib_address_search *search = nested->data;

	if (!ipoib_has_address(dev, search->addr))
		return 0;
	search->found = dev;
	return 1;
}

/* Interfaces can share a port, P_Key and GID. Then the IP address decides. */
static struct net_device *ipoib_find_netdev(struct ib_device *ca, u32 port, u16 pkey,
					    const union ib_gid *gid, const struct sockaddr *addr,
					    void *client_data)
{
	struct ipoib_address_search search = { .addr = addr };
	struct netdev_nested_priv nested = { .data = &search };
	struct net_device *only = NULL;
	unsigned int matches = 0;
	struct ipoib_dev *priv;

	rcu_read_lock();
	list_for_each_entry_rcu(priv, &ipoib_interfaces, node) {
		if (priv->ca != ca || priv->port.num != port ||
		    (READ_ONCE(priv->port.pkey) ^ pkey) & IPOIB_PKEY_MASK ||
		    (gid && memcmp(gid, &priv->port.gid, sizeof(*gid))))
			continue;

		matches++;
		only = netdev_master_upper_dev_get_rcu(priv->dev) ?: priv->dev;
		if (addr && !search.found && !ipoib_search_address(priv->dev, &nested))
			netdev_walk_all_upper_dev_rcu(priv->dev, ipoib_search_address, &nested);
	}
	if (!search.found && matches == 1)
		search.found = only;
	dev_hold(search.found);
	rcu_read_unlock();
	return search.found;
}

static int ipoib_add_adapter(struct ib_device *ca)
{
	bool added = false;
	unsigned int port;

	rdma_for_each_port(ca, port) {
		int err;

		if (!rdma_protocol_ib(ca, port))
			continue;
		err = ipoib_iface_add_port(ca, port);
		if (err)
			ibdev_warn(ca, "no IPoIB interface for port %u: %pe\n", port, ERR_PTR(err));
		added |= !err;
	}
	return added ? 0 : -EOPNOTSUPP;
}

static void ipoib_remove_adapter(struct ib_device *ca, void *client_data)
{
	ipoib_iface_remove_adapter(ca);
}

static struct ib_client ipoib_client = {
	.name = KBUILD_MODNAME,
	.add = ipoib_add_adapter,
	.remove = ipoib_remove_adapter,
	.get_net_dev_by_params = ipoib_find_netdev,
};

static int __init ipoib_register(void)
{
	int err = ipoib_rtnl_register();

	if (err)
		return err;
	err = ipoib_genl_register();
	if (err)
		goto unregister_rtnl;
	ib_sa_register_client(&ipoib_sa_client);
	err = ib_register_client(&ipoib_client);
	if (!err)
		return 0;

	ib_sa_unregister_client(&ipoib_sa_client);
	ipoib_genl_unregister();
unregister_rtnl:
	ipoib_rtnl_unregister();
	return err;
}

static void ipoib_destroy_workqueues(void)
{
	if (ipoib_rtnl_wq)
		destroy_workqueue(ipoib_rtnl_wq);
	if (ipoib_conn_wq)
		destroy_workqueue(ipoib_conn_wq);
}

static int __init ipoib_module_init(void)
{
	int err;

	ipoib_conn_wq = alloc_workqueue("ipoib_conn", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	ipoib_rtnl_wq = alloc_workqueue("ipoib_rtnl", WQ_UNBOUND, 0);
	err = ipoib_conn_wq && ipoib_rtnl_wq ? ipoib_register() : -ENOMEM;
	if (err)
		ipoib_destroy_workqueues();
	return err;
}

static void __exit ipoib_module_exit(void)
{
	ib_unregister_client(&ipoib_client);
	ib_sa_unregister_client(&ipoib_sa_client);
	ipoib_genl_unregister();
	ipoib_rtnl_unregister();
	ipoib_destroy_workqueues();
}

module_init(ipoib_module_init);
module_exit(ipoib_module_exit);

MODULE_DESCRIPTION("IP over InfiniBand, in datagram and connected mode");
MODULE_LICENSE("GPL");
MODULE_VERSION(IPOIB_VERSION);
#ifdef IPOIB_REPLACES_IN_TREE
MODULE_ALIAS_RTNL_LINK("ipoib");
#endif
