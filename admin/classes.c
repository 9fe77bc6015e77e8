// SPDX-License-Identifier: GPL-2.0
/*
 * Traffic classes. The mqprio qdisc maps each packet priority to a traffic class. Each traffic
 * class has a QoS class, which the driver puts into its path queries to the SA.
 */
#include <linux/rtnetlink.h>
#include <net/pkt_cls.h>
#include <net/pkt_sched.h>

#include "ipoib.h"
#include "ib/affinity.h"

/*
 * Checks an mqprio configuration. If the administrator has named no queues, this also gives each
 * class an equal share of the netdev's queues.
 *
 * Classes may share queues, because a packet's class, and with it the path and the connection,
 * follows from the packet's priority and not from its queue.
 */
static int ipoib_classes_check(struct net_device *dev, struct tc_mqprio_qopt_offload *mqprio)
{
	struct tc_mqprio_qopt *qopt = &mqprio->qopt;
	bool named = memchr_inv(qopt->count, 0, sizeof(qopt->count));
	unsigned int class, queues = dev->real_num_tx_queues;

	if (mqprio->mode != TC_MQPRIO_MODE_DCB || mqprio->shaper != TC_MQPRIO_SHAPER_DCB) {
		netdev_warn(dev, "mqprio takes no mode and no shaper: the subnet manager shares the link\n");
		return -EOPNOTSUPP;
	}
	for (class = 0; class < qopt->num_tc; class++) {
		if (!named) {
			qopt->offset[class] = class * queues / qopt->num_tc;
			qopt->count[class] = max((class + 1) * queues / qopt->num_tc -
						 qopt->offset[class], 1U);
		}
		if (!qopt->count[class] || qopt->offset[class] + qopt->count[class] > queues) {
			netdev_warn(dev, "mqprio: class %u needs queues from 0 to %u; leave out `queues`, or see ethtool -L\n",
				    class, queues - 1);
			return -EINVAL;
		}
	}
	return 0;
}

/* Puts @qopt into force. If @qopt has no classes, all packets return to class 0. */
static void ipoib_classes_apply(struct ipoib_dev *priv, const struct tc_mqprio_qopt *qopt)
{
	struct ipoib_classes *classes = &priv->config.classes;
	unsigned int i;

	netdev_reset_tc(priv->dev);
	netdev_set_num_tc(priv->dev, qopt->num_tc);
	for (i = 0; i < qopt->num_tc; i++)
		netdev_set_tc_queue(priv->dev, i, qopt->count[i], qopt->offset[i]);
	ipoib_affinity_set_xps(priv);

	WRITE_ONCE(classes->count, qopt->num_tc ?: 1);
	for (i = 0; i <= TC_BITMASK; i++)
		WRITE_ONCE(classes->of_priority[i], qopt->num_tc ? qopt->prio_tc_map[i] : 0);
	ipoib_cm_renew(priv);
}

/**
 * ipoib_setup_tc() - ndo_setup_tc, for `tc qdisc add ... mqprio ... hw 1`
 * @dev: the netdev
 * @type: what is to be offloaded
 * @data: for mqprio, a struct tc_mqprio_qopt_offload. The qdisc has checked the number of classes
 *	and the priority map, but not the queue ranges. It passes no classes when it is being
 *	destroyed
 *
 * Context: Under RTNL.
 * Return: 0, or an error with nothing changed.
 */
int ipoib_setup_tc(struct net_device *dev, enum tc_setup_type type, void *data)
{
	struct ipoib_classes *classes = &ipoib_priv(dev)->config.classes;
	struct tc_mqprio_qopt_offload *mqprio = data;
	int err;

	if (type != TC_SETUP_QDISC_MQPRIO)
		return -EOPNOTSUPP;

	if (mqprio->qopt.num_tc) {
		err = ipoib_classes_check(dev, mqprio);
		if (err)
			return err;
		mqprio->qopt.hw = TC_MQPRIO_HW_OFFLOAD_TCS;
		classes->qdiscs++;
	} else if (--classes->qdiscs || dev->reg_state != NETREG_REGISTERED) {
		/*
		 * Leave the classes alone if another offloaded qdisc remains: `tc qdisc replace`
		 * destroys the old qdisc after it has set up the new one. A netdev that is being
		 * unregistered needs no reset either.
		 */
		return 0;
	}
	ipoib_classes_apply(ipoib_priv(dev), &mqprio->qopt);
	return 0;
}

/*
 * Sets the QoS class of every traffic class. A connection keeps the QoS class that it was opened
 * for, so any change renews all connections.
 */
void ipoib_classes_set_qos(struct ipoib_dev *priv, const u16 qos[TC_MAX_QUEUE])
{
	struct ipoib_classes *classes = &priv->config.classes;
	unsigned int class;

	ASSERT_RTNL();

	if (!memcmp(classes->qos, qos, sizeof(classes->qos)))
		return;

	for (class = 0; class < TC_MAX_QUEUE; class++)
		WRITE_ONCE(classes->qos[class], qos[class]);
	netdev_lock_ops(priv->dev);
	ipoib_ud_qp_follow_classes(priv);
	netdev_unlock_ops(priv->dev);
	ipoib_cm_renew(priv);
}
