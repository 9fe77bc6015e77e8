// SPDX-License-Identifier: GPL-2.0
/*
 * The netdev operations on SR-IOV virtual functions. The stack calls them under
 * RTNL, and the adapter's driver carries them out.
 */
#include "ipoib.h"
#include "admin/vf.h"

/*
 * Virtual functions belong to the whole adapter, so changing them takes a parent interface and
 * CAP_NET_ADMIN on the host. The stack checks only for that capability in the interface's
 * namespace, which would admit any container that has been given a child.
 */
static int ipoib_vf_may_change(const struct ipoib_dev *priv)
{
	if (priv->parent)
		return -EOPNOTSUPP;
	return capable(CAP_NET_ADMIN) ? 0 : -EPERM;
}

int ipoib_set_vf_link_state(struct net_device *dev, int vf, int state)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	return ipoib_vf_may_change(priv) ?:
	       ib_set_vf_link_state(priv->ca, vf, priv->port_num, state);
}

int ipoib_get_vf_config(struct net_device *dev, int vf, struct ifla_vf_info *info)
{
	struct ipoib_dev *priv = ipoib_priv(dev);
	int err = ib_get_vf_config(priv->ca, vf, priv->port_num, info);

	if (!err) {
		memcpy(info->mac, dev->dev_addr, INFINIBAND_ALEN);
		info->vf = vf;
	}
	return err;
}

int ipoib_get_vf_stats(struct net_device *dev, int vf, struct ifla_vf_stats *stats)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	return ib_get_vf_stats(priv->ca, vf, priv->port_num, stats);
}

int ipoib_set_vf_guid(struct net_device *dev, int vf, u64 guid, int type)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	if (type != IFLA_VF_IB_NODE_GUID && type != IFLA_VF_IB_PORT_GUID)
		return -EINVAL;
	return ipoib_vf_may_change(priv) ?:
	       ib_set_vf_guid(priv->ca, vf, priv->port_num, guid, type);
}

int ipoib_get_vf_guid(struct net_device *dev, int vf, struct ifla_vf_guid *node,
		      struct ifla_vf_guid *port)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	return ib_get_vf_guid(priv->ca, vf, priv->port_num, node, port);
}
