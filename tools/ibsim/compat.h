/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the kernels that the simulator builds for. Kbuild sets HAVE_*. */
#ifndef IBSIM_COMPAT_H
#define IBSIM_COMPAT_H

#include <rdma/ib_verbs.h>

#ifdef HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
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

#endif
