/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Just enough of an IPoIB driver to use an accelerated netdev, rightly or wrongly. A test writes
 * one step at a time to the parameter "step", whose lock guards everything here.
 */
#ifndef ULP_H
#define ULP_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#define QKEY 0xb1b

struct interface {
	struct net_device *dev;
	const struct net_device_ops *provider;
	void (*destructor)(struct net_device *dev);
	struct ib_cq *cq;
	struct ib_qp *qp;
	bool registered, attached, destroyed, leaves_qp_in_reset;
};

static inline struct interface *to_interface(const struct net_device *dev)
{
	return ((struct rdma_netdev *)netdev_priv(dev))->clnt_priv;
}

extern struct ib_pd *ulp_pd;

/* frames.c */
struct sk_buff *make_frame(const char *kind);

/* inner.c */
extern const struct net_device_ops inner_ops;

#endif
