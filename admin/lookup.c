// SPDX-License-Identifier: GPL-2.0
/* Finding the netdev that an incoming rdma_cm request is meant for. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "admin/iface.h"
#include "admin/lookup.h"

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

/**
 * ipoib_lookup_netdev() - ib_client.get_net_dev_by_params
 * @ca: the adapter
 * @port: the port number
 * @pkey: the request's P_Key
 * @gid: the GID that the request was sent to, or NULL for any
 * @addr: the IP address that the request was sent to, or NULL
 * @client_data: unused
 *
 * Several interfaces can share a port, a P_Key and a GID. The request is then meant for the
 * interface that has @addr, either on its own netdev or on a device stacked above that netdev.
 *
 * Context: Process context. Takes the RCU read lock.
 * Return: The netdev or a device above it, with a reference for the caller. NULL if none
 *	matches, or if several do and none has @addr.
 */
struct net_device *ipoib_lookup_netdev(struct ib_device *ca, ipoib_port_num_t port, u16 pkey,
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
		if (priv->ca != ca || priv->port_num != port ||
		    (READ_ONCE(priv->identity.pkey) ^ pkey) & IPOIB_PKEY_MASK ||
		    (gid && memcmp(gid, &priv->identity.gid, sizeof(*gid))))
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
