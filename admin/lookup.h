/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LOOKUP_H
#define IPOIB_LOOKUP_H

#include "compat/compat.h"

struct net_device *ipoib_lookup_netdev(struct ib_device *ca, ipoib_port_num_t port, u16 pkey,
				       const union ib_gid *gid, const struct sockaddr *addr,
				       void *client_data);

#endif
