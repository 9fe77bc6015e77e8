/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_IFACE_H
#define IPOIB_IFACE_H

#include "ipoib.h"

#define IPOIB_DEFAULT_PKEY 0xffff

/* Every interface, parents before their children. Writers hold RTNL; readers hold RTNL or RCU. */
extern struct list_head ipoib_interfaces;

void ipoib_ifaces_init(void (*setup)(struct net_device *dev));
struct ipoib_dev *ipoib_iface_find(const struct net_device *dev);

int ipoib_iface_add_port(struct ib_device *ca, u32 port);
void ipoib_iface_remove_adapter(struct ib_device *ca);
int ipoib_iface_add_child(struct ipoib_dev *parent, u16 pkey);
int ipoib_iface_delete_child(struct ipoib_dev *parent, u16 pkey);
void ipoib_iface_wait_deleted(void);

struct ipoib_dev *ipoib_iface_place(struct net_device *dev, size_t reserved);
void ipoib_iface_configure_child(struct ipoib_dev *priv, struct ipoib_dev *parent, u16 pkey);
int ipoib_iface_publish_child(struct ipoib_dev *priv);
void ipoib_iface_forget(struct ipoib_dev *priv);
void ipoib_iface_set_children(struct ipoib_dev *parent, bool up);
int ipoib_iface_set_address(struct net_device *dev, void *sockaddr);

#endif
