/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the kernels that the simulator builds for. Kbuild sets HAVE_*. */
#ifndef IBSIM_COMPAT_H
#define IBSIM_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#ifdef HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#ifndef HAVE_KERNEL_CAP_FLAGS
#include "compat_5.10.h"
#else
#define port_t u32
#define ibsim_let_core_count(dev) ((dev)->pcpu_stat_type = NETDEV_PCPU_STAT_TSTATS)
#define ibsim_own_stats_op NULL
#define ibsim_begin_own_counts(dev) ((void)(dev))
#define ibsim_set_tx_timeout(rn, handler) ((rn)->tx_timeout = (handler))
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *timer),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

/* Constant where the driver core allows it. */
#define ibsim_bus_type typeof(*((struct device *)NULL)->bus)

/* What the last argument of create_cq points to. */
#ifdef HAVE_CQ_ATTR_BUNDLE
#define ibsim_cq_udata uverbs_attr_bundle
#else
#define ibsim_cq_udata ib_udata
#endif

/* The core wants this op of a kernel-verbs provider, but it may refuse. */
static inline struct ib_mr *ibsim_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
					      u64 iova, int access,
#ifdef HAVE_IB_DMAH
					      struct ib_dmah *dmah,
#endif
					      struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static inline bool ibsim_private_area_holds(const struct net_device *dev, size_t bytes)
{
#ifdef HAVE_PRIV_LEN
	return dev->priv_len >= bytes;
#else
	const void *start = (const void *)dev - dev->padded;

	return is_vmalloc_addr(start) || netdev_priv(dev) + bytes <= start + ksize(start);
#endif
}

#endif
