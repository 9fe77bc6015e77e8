// SPDX-License-Identifier: GPL-2.0
/*
 * A UD QP for each QoS class. An adapter sends a QP's datagrams in order, so on a shared QP an
 * urgent class would wait whenever another class's virtual lane was blocked. A provider needs no
 * such QPs, because it has a ring for each netdev queue.
 */
#include <linux/rtnetlink.h>

#include "ipoib.h"

/* Under RCU or RTNL. Returns the send ring of the QoS class, or NULL if it has no QP of its own. */
struct ipoib_sq *ipoib_ud_class_ring(struct ipoib_dev *priv, u16 qos)
{
	struct ipoib_ud_class *class;

	ipoib_for_each_ud_class(class, priv)
		if (class->qos == qos)
			return &class->sq;
	return NULL;
}

/* Makes @qp, which is in RTS, the QP of the QoS class. After an error it is still the caller's. */
int ipoib_ud_class_add(struct ipoib_dev *priv, struct ib_qp *qp, u16 qos)
{
	struct ipoib_ud_class *class = kzalloc(sizeof(*class), GFP_KERNEL);
	const struct ipoib_sq *main_sq = &priv->ud_qp.sq;
	int err;

	ASSERT_RTNL();

	if (!class)
		return -ENOMEM;

	class->qos = qos;
	ipoib_sq_init(&class->sq, main_sq->ch, IPOIB_UD, main_sq->ops, NULL);
	err = ipoib_sq_open(&class->sq, qp, main_sq->depth, main_sq->max_sge);
	if (err)
		kfree(class);
	else
		list_add_tail_rcu(&class->node, &priv->ud_qp.classes);
	return err;
}

/* Destroys the classes' QPs, and drops the datagrams that have not left. NAPI must be enabled. */
void ipoib_ud_classes_stop(struct ipoib_dev *priv)
{
	struct ipoib_ud_class *class, *next;

	ASSERT_RTNL();

	list_for_each_entry_safe(class, next, &priv->ud_qp.classes, node) {
		list_del_rcu(&class->node);
		ipoib_sq_close(&class->sq);
		/* This call also waits for an RCU grace period, and so for senders to finish. */
		ipoib_channel_destroy_qp(class->sq.ch, class->sq.qp);
		ipoib_sq_release(&class->sq);
		kfree(class);
	}
}
