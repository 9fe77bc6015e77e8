/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_VF_H
#define IPOIB_VF_H

#include <linux/netdevice.h>

int ipoib_set_vf_link_state(struct net_device *dev, int vf, int state);
int ipoib_get_vf_config(struct net_device *dev, int vf, struct ifla_vf_info *info);
int ipoib_get_vf_stats(struct net_device *dev, int vf, struct ifla_vf_stats *stats);
int ipoib_set_vf_guid(struct net_device *dev, int vf, u64 guid, int type);
int ipoib_get_vf_guid(struct net_device *dev, int vf, struct ifla_vf_guid *node,
		      struct ifla_vf_guid *port);

#endif
