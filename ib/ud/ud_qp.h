/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_UD_QP_H
#define IPOIB_UD_QP_H

#include "ib/recv/rq.h"
#include "ib/ud/ud_class.h"

/* OpenSM's default Q_Key, and the only Q_Key with which mlx5's own QP receives. */
#define IPOIB_USUAL_QKEY 0x0b1b

/*
 * The QP's number may be part of the interface's address, so the QP is replaced only if its CQ
 * fails.
 */
struct ipoib_ud_qp {
	struct ib_qp *qp;	/* NULL while the adapter refuses a replacement */
	bool cq_failed;		/* set by the event handler */
	u32 create_flags;
	unsigned int max_send_wr;
	unsigned int max_recv_wr;
	unsigned int max_sge;
	unsigned int max_recv_sge;
	bool rx_csum;
	bool offloads;		/* the adapter makes checksums and segments TCP */
	u32 qkey;		/* of the broadcast group, when it was last joined */
	struct ipoib_sq sq;
	struct list_head classes;	/* ib/ud/ud_class.c */
	struct ipoib_rq *rq;	/* NULL once the QP is reset */
	unsigned int least_buffers;	/* on rdmavt, the fewest buffers for the next ring */
};

/*
 * Call these under RTNL, except that ipoib_ud_qp_receives() only reads state and is also used
 * without RTNL. Starting and stopping need NAPI enabled.
 */
int ipoib_ud_qp_create(struct ipoib_dev *priv, u32 flags);
void ipoib_ud_qp_destroy(struct ipoib_dev *priv);
bool ipoib_ud_qp_is_lost(const struct ipoib_dev *priv);
int ipoib_ud_qp_renew(struct ipoib_dev *priv);
bool ipoib_ud_qp_receives(const struct ipoib_dev *priv);
int ipoib_ud_qp_start(struct ipoib_dev *priv);
void ipoib_ud_qp_stop(struct ipoib_dev *priv, bool drain);
int ipoib_ud_qp_set_qkey(struct ipoib_dev *priv, u32 qkey);
int ipoib_ud_qp_resume(struct ipoib_dev *priv);
void ipoib_ud_qp_follow_classes(struct ipoib_dev *priv);

bool ipoib_ud_qp_is_stalled(struct ipoib_dev *priv, unsigned long timeout);

#endif
