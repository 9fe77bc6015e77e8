// SPDX-License-Identifier: GPL-2.0
/*
 * Where a queue's work is done: its completion vector, that vector's CPU, and the NUMA node.
 *
 * The verbs interface does not tell which CPU a vector interrupts. Adapter drivers assign their
 * vectors to CPUs in the order of cpumask_local_spread(), which starts with the CPUs of the
 * adapter's node, so this file assumes that order.
 */
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "ib/affinity.h"

/*
 * Returns a queue's completion vector. Only the vectors of the adapter's own NUMA node are used,
 * unless there are more queues than such vectors.
 */
unsigned int ipoib_queue_vector(const struct ipoib_dev *priv, unsigned int queue)
{
	int node = ipoib_node(priv);
	unsigned int near = node == NUMA_NO_NODE ? UINT_MAX : nr_cpus_node(node);
	unsigned int vectors = max(priv->ca->num_comp_vectors, 1);

	return (priv->config.first_vector + queue) %
	       min(vectors, max(near, READ_ONCE(priv->config.channels)));
}

/**
 * ipoib_affinity_set_xps() - have each queue's CPU send on that queue
 * @priv: the interface, registered
 *
 * A send then completes on the CPU that posted it. CPUs without a queue of their own choose a queue
 * by the flow's hash, as all CPUs do if setting XPS fails. If the interface has a provider, XPS is
 * left to the provider.
 *
 * Context: Under RTNL, whenever the number of queues has been set.
 */
void ipoib_affinity_set_xps(struct ipoib_dev *priv)
{
	unsigned int queue, cpu;

	ASSERT_RTNL();

	if (priv->ud.shares_queues)
		return;

	for (queue = 0; queue < priv->config.channels; queue++) {
		cpu = cpumask_local_spread(ipoib_queue_vector(priv, queue), ipoib_node(priv));
		netif_set_xps_queue(priv->dev, cpumask_of(cpu), queue);
	}
}
