/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_IFACE_H
#define IPOIB_IFACE_H

#include "ipoib.h"

/* Every interface, parents before their children. Changed under RTNL, read under it or RCU. */
extern struct list_head ipoib_interfaces;
extern const struct attribute_group ipoib_sysfs_group;

int ipoib_rtnl_register(void);
void ipoib_rtnl_unregister(void);
int ipoib_iface_add_port(struct ib_device *ca, u32 port);
void ipoib_iface_remove_adapter(struct ib_device *ca);
int ipoib_iface_add_child(struct ipoib_dev *parent, u16 pkey);
int ipoib_iface_delete_child(struct ipoib_dev *parent, u16 pkey);
void ipoib_iface_wait_deleted(void);
void ipoib_iface_forget(struct ipoib_dev *priv);

#endif
