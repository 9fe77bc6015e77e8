/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_RTNL_H
#define IPOIB_RTNL_H

#include <net/rtnetlink.h>

struct ib_device;

int ipoib_rtnl_register(void (*setup)(struct net_device *dev));
void ipoib_rtnl_unregister(void);
void ipoib_rtnl_make_room(struct ib_device *ca, u32 port);
const struct rtnl_link_ops *ipoib_rtnl_kind(void);

#endif
