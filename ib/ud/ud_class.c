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

static int ipoib_ud_class_bring_up(struct ipoib_dev *priv, struct ib_qp *qp)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.qkey = priv->ud_qp.qkey,
		.pkey_index = priv->identity.pkey_index,
		.port_num = priv->port_num,
	};
	int err;

	err = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_QKEY | IB_QP_PKEY_INDEX | IB_QP_PORT);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(qp, &attr, IB_QP_STATE);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

static int ipoib_ud_class_add(struct ipoib_dev *priv, struct ib_qp_init_attr attr, u16 qos)
{
	struct ipoib_ud_class *class = kzalloc(sizeof(*class), GFP_KERNEL);
	const struct ipoib_sq *main_sq = &priv->ud_qp.sq;
	struct ib_qp *qp;
	int err;

	if (!class)
		return -ENOMEM;
	qp = ib_create_qp(priv->pd, &attr);
	err = PTR_ERR_OR_ZERO(qp);
	if (err)
		goto free_class;

	class->qos = qos;
	ipoib_sq_init(&class->sq, main_sq->ch, IPOIB_UD, main_sq->ops, NULL);
	err = ipoib_ud_class_bring_up(priv, qp) ?:
	      ipoib_sq_open(&class->sq, qp, main_sq->depth, main_sq->max_sge);
	if (err)
		goto destroy_qp;
	list_add_tail_rcu(&class->node, &priv->ud_qp.classes);
	return 0;

destroy_qp:
	ib_destroy_qp(qp);
free_class:
	kfree(class);
	return err;
}

/*
 * Makes a QP for each QoS class in the settings. @attr describes the running UD QP, on which the
 * new QPs are modelled.
 */
void ipoib_ud_classes_start(struct ipoib_dev *priv, struct ib_qp_init_attr *attr)
{
	unsigned int i;
	int err;

	ASSERT_RTNL();

	attr->cap.max_send_wr = priv->ud_qp.sq.depth;
	attr->cap.max_recv_wr = 1;
	attr->create_flags &= IB_QP_CREATE_IPOIB_UD_LSO;
	for (i = 0; i < TC_MAX_QUEUE; i++) {
		u16 qos = ipoib_class_qos(priv, i);

		if (!qos || ipoib_ud_class_ring(priv, qos))
			continue;
		err = ipoib_ud_class_add(priv, *attr, qos);
		if (err)
			ipoib_warn(priv, "QoS class %u shares the UD QP, for want of its own: %pe\n",
				   qos, ERR_PTR(err));
	}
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
