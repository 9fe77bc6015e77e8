/* SPDX-License-Identifier: GPL-2.0 */
/* ipoib_ib.c: the UD QP. */
#ifndef IPOIB_IB_H
#define IPOIB_IB_H

#include "ib/rq.h"
#include "ib/sq.h"

/* The QP lives as long as the interface, because its number is part of the address. */
struct ipoib_ud {
	struct ib_qp *qp;
	unsigned int max_send_wr;
	unsigned int max_recv_wr;
	unsigned int max_sge;
	bool rx_csum;
	bool offloads;		/* the adapter makes checksums and segments TCP */
	u32 qkey;
	struct ipoib_sq sq;
	struct ipoib_rq *rq;	/* NULL once the QP is reset */
};

int ipoib_ib_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int));
int ipoib_ib_speed(struct ipoib_dev *priv);

int ipoib_ud_create(struct ipoib_dev *priv);
void ipoib_ud_destroy(struct ipoib_dev *priv);
int ipoib_ud_start(struct ipoib_dev *priv);
void ipoib_ud_stop(struct ipoib_dev *priv, bool drain);
int ipoib_ud_set_qkey(struct ipoib_dev *priv, u32 qkey);
int ipoib_ud_resume(struct ipoib_dev *priv);

#endif
