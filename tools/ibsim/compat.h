/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the kernels that the simulator builds for. */
#ifndef IBSIM_COMPAT_H
#define IBSIM_COMPAT_H

#include <linux/version.h>
#include <rdma/ib_verbs.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* What the last argument of create_cq points to. */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
#define ibsim_cq_udata uverbs_attr_bundle
#else
#define ibsim_cq_udata ib_udata
#endif

/* The core wants this op of a kernel-verbs provider, but it may refuse. */
static inline struct ib_mr *ibsim_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
					      u64 iova, int access,
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
					      struct ib_dmah *dmah,
#endif
					      struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

#endif
