/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_AFFINITY_H
#define IPOIB_AFFINITY_H

#include "ipoib.h"

static inline int ipoib_node(const struct ipoib_dev *priv)
{
	return ibdev_to_node(priv->ca);
}

unsigned int ipoib_queue_vector(const struct ipoib_dev *priv, unsigned int queue);
void ipoib_affinity_set_xps(struct ipoib_dev *priv);

#endif
