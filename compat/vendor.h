/* SPDX-License-Identifier: GPL-2.0 */
/* Where NVIDIA's OFED differs from the kernel's RDMA core: see compat/probes_vendor.sh. */
#ifndef IPOIB_COMPAT_VENDOR_H
#define IPOIB_COMPAT_VENDOR_H

/* The declarations must come before the macros of the same names. */
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>

#include "ipoib_probes.h"

/*
 * OFED's boot service loads only modules that depend on mlx_compat. That module exports an empty
 * function for this purpose. Kbuild looks for the function in the stack's Module.symvers.
 */
#ifdef IPOIB_HAVE_MLX_COMPAT
void mlx_backport_dependency_symbol(void);
static void (*const ipoib_vendor_dependency)(void) __used = mlx_backport_dependency_symbol;
#endif

/* Up to OFED 23.04, a last argument lets the caller decline the accelerated path. */
#ifndef IPOIB_HAVE_INIT_NETDEV_WITHOUT_FORCE_FAIL
#define rdma_init_netdev(...) rdma_init_netdev(__VA_ARGS__, 0)
#endif

/* OFED 5.8 takes a number of retries, which it ignores. */
#ifndef IPOIB_HAVE_PATH_QUERY_WITHOUT_RETRIES
#define ib_sa_path_rec_get(client, device, port, rec, mask, timeout_ms, ...) \
	ib_sa_path_rec_get(client, device, port, rec, mask, timeout_ms, 0, __VA_ARGS__)
#endif

#endif
