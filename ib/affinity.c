// SPDX-License-Identifier: GPL-2.0
/*
 * Where a queue's work is done: its completion vector, that vector's CPU, and the NUMA node.
 *
 * Verbs do not tell where a vector interrupts. Adapters' drivers give their vectors to CPUs in
 * the order of cpumask_local_spread(), those of the adapter's node first, so that is assumed.
 */
#include <linux/rtnetlink.h>

#include "ipoib.h"
#include "ib/affinity.h"

/* Stays with the vectors of the adapter's own node, unless there are more queues than those. */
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
 * A send then completes on the CPU that made it. Other CPUs choose a queue by the flow's hash, as
 * all do if this fails. A provider's queues are left to it.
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
