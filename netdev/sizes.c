// SPDX-License-Identifier: GPL-2.0
/*
 * The netdev's GSO and GRO limits, which turn BIG TCP on in connected mode. A limit that the
 * administrator has changed is left alone from then on.
 */
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "ipoib.h"

/*
 * The raised limit, which is about eight full messages. It is just below the kernel's maximum, so
 * that it can be told from the maximum if an administrator chooses that value.
 */
#define IPOIB_BIG_SIZE		(SZ_512K - 16)
#define IPOIB_USUAL_SIZE	SZ_64K

/* The caller holds the RCU read lock. */
static bool ipoib_sizes_forwards(struct net_device *dev, bool ipv6)
{
	struct inet6_dev *in6 = __in6_dev_get(dev);
	struct in_device *in = __in_dev_get_rcu(dev);

	return ipv6 ? in6 && READ_ONCE(in6->cnf.forwarding) : in && IN_DEV_FORWARD(in);
}

/*
 * The GRO limit is not raised on an interface that forwards, because the outgoing interface would
 * have to segment the big packets in software.
 */
static bool ipoib_sizes_wants_big(struct ipoib_dev *priv, bool gro, bool ipv6)
{
	struct net_device *master;
	bool forwards;

	rcu_read_lock();
	master = netdev_master_upper_dev_get_rcu(priv->dev);
	forwards = ipoib_sizes_forwards(priv->dev, ipv6) ||
		   (master && ipoib_sizes_forwards(master, ipv6));
	rcu_read_unlock();
	return READ_ONCE(priv->config.connected) && !(gro && forwards);
}

/*
 * Returns whether any limit that the administrator has not changed differs from what it should be.
 * If @correct is true, also sets each such limit.
 */
static bool ipoib_sizes_review(struct ipoib_dev *priv, bool correct)
{
	bool outdated = false;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->sizes.raised); i++) {
		bool gro = i & 1, ipv6 = i & 2, *raised = &priv->sizes.raised[i];
		unsigned int *limit = ipoib_compat_big_limit(priv->dev, gro, ipv6);
		bool was = READ_ONCE(*raised);

		if (!limit || READ_ONCE(*limit) != (was ? IPOIB_BIG_SIZE : IPOIB_USUAL_SIZE) ||
		    was == ipoib_sizes_wants_big(priv, gro, ipv6))
			continue;
		outdated = true;
		if (correct) {
			WRITE_ONCE(*limit, was ? IPOIB_USUAL_SIZE : IPOIB_BIG_SIZE);
			WRITE_ONCE(*raised, !was);
		}
	}
	return outdated;
}

/* The tick polls this, because no notifier reports that forwarding was turned on or off. */
bool ipoib_sizes_are_outdated(struct ipoib_dev *priv)
{
	return ipoib_sizes_review(priv, false);
}

void ipoib_sizes_update(struct ipoib_dev *priv)
{
	ASSERT_RTNL();

	ipoib_sizes_review(priv, true);
}
