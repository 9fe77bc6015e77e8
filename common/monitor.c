// SPDX-License-Identifier: GPL-2.0
/* Sending events to listeners on generic netlink. Each layer supplies its events' attributes. */
#include <linux/netdevice.h>
#include <net/genetlink.h>

#include "common/monitor.h"

#define IPOIB_MONITOR_GROUP	0
/* Large enough for any event. This size counts against each listener's socket buffer. */
#define IPOIB_MONITOR_SIZE	256

/* NULL if another build of this driver has already registered the netlink family. */
static const struct genl_family *ipoib_monitor_family __ro_after_init;

/**
 * ipoib_monitor_init() - begin to send events
 * @family: stays registered for as long as there are interfaces; its first group gets the events
 *
 * Context: Module load, before there is an interface.
 */
void ipoib_monitor_init(const struct genl_family *family)
{
	ipoib_monitor_family = family;
}

static struct sk_buff *ipoib_monitor_build(const struct net_device *dev, u8 event,
					   ipoib_fill_t fill, void *object)
{
	struct sk_buff *skb = genlmsg_new(IPOIB_MONITOR_SIZE, GFP_ATOMIC | __GFP_NOWARN);
	void *header = skb ? genlmsg_put(skb, 0, 0, ipoib_monitor_family, 0, event) : NULL;

	if (!header || nla_put_u32(skb, IPOIB_A_IFINDEX, dev->ifindex) ||
	    nla_put_string(skb, IPOIB_A_IFNAME, dev->name) || fill(skb, object)) {
		nlmsg_free(skb);
		return NULL;
	}
	genlmsg_end(skb, header);
	return skb;
}

/**
 * ipoib_monitor_report() - send an event to the listeners in an interface's namespace
 * @dev: the interface
 * @event: the kind of event
 * @fill: adds the event's attributes. Called under RCU, and only if there is a listener
 * @object: passed to @fill
 *
 * A listener that misses the event, for whatever reason, gets ENOBUFS.
 *
 * Context: Process context. Never waits for a listener.
 */
void ipoib_monitor_report(const struct net_device *dev, enum ipoib_genl_command event,
			  ipoib_fill_t fill, void *object)
{
	const struct genl_family *family = ipoib_monitor_family;
	struct sk_buff *skb;
	struct net *net;

	rcu_read_lock();
	net = dev_net(dev);
	if (family && genl_has_listeners(family, net, IPOIB_MONITOR_GROUP)) {
		skb = ipoib_monitor_build(dev, event, fill, object);
		if (skb)
			genlmsg_multicast_netns(family, net, skb, 0, IPOIB_MONITOR_GROUP,
						GFP_ATOMIC);
		else
			genl_set_err(family, net, 0, IPOIB_MONITOR_GROUP, -ENOBUFS);
	}
	rcu_read_unlock();
}
