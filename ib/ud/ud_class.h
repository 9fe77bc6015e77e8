/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_UD_CLASS_H
#define IPOIB_UD_CLASS_H

#include "ib/send/sq.h"

/* A UD QP that only sends, and only the unicast datagrams of one QoS class. */
struct ipoib_ud_class {
	struct list_head node;		/* in ud_qp.classes: changed under RTNL, read under RCU */
	u16 qos;
	struct ipoib_sq sq;
};

#define ipoib_for_each_ud_class(class, priv) \
	list_for_each_entry_lockless(class, &(priv)->ud_qp.classes, node)

int ipoib_ud_class_add(struct ipoib_dev *priv, struct ib_qp *qp, u16 qos);
void ipoib_ud_classes_stop(struct ipoib_dev *priv);
struct ipoib_sq *ipoib_ud_class_ring(struct ipoib_dev *priv, u16 qos);

#endif
