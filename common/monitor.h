/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_MONITOR_H
#define IPOIB_MONITOR_H

#include "common/uapi.h"

#define IPOIB_ERROR_LEN 96

struct genl_family;
struct net_device;
struct sk_buff;

/* Adds the attributes that describe @object to a message. Returns 0 or -EMSGSIZE. */
typedef int (*ipoib_fill_t)(struct sk_buff *skb, void *object);

void ipoib_monitor_init(const struct genl_family *family);
void ipoib_monitor_report(const struct net_device *dev, enum ipoib_genl_command event,
			  ipoib_fill_t fill, void *object);

#endif
