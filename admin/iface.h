/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LINK_H
#define IPOIB_LINK_H

#include "ipoib.h"

/* Every interface, parents before their children. Changed under RTNL, read under it or RCU. */
extern struct list_head ipoib_interfaces;
extern const struct attribute_group ipoib_sysfs_group;

int ipoib_link_register(void);
void ipoib_link_unregister(void);
int ipoib_link_add_port(struct ib_device *ca, u32 port);
void ipoib_link_remove_adapter(struct ib_device *ca);
int ipoib_link_add_child(struct ipoib_dev *parent, u16 pkey);
int ipoib_link_doom_child(struct ipoib_dev *parent, u16 pkey);
void ipoib_link_await_doomed(void);
void ipoib_link_forget(struct ipoib_dev *priv);

#endif
