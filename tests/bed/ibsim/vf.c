// SPDX-License-Identifier: GPL-2.0
/* The settings of SR-IOV virtual functions. They are stored; the functions carry no traffic. */
#include "ibsim.h"

/* The netdev layer calls these under the RTNL, which guards adapter->vfs. */
static struct ibsim_vf *find_vf(struct ib_device *device, int index)
{
	return index >= 0 && index < IBSIM_VFS ? &to_adapter(device)->vfs[index] : NULL;
}

static int ibsim_set_vf_link_state(struct ib_device *device, int index, port_t port, int state)
{
	struct ibsim_vf *vf = find_vf(device, index);

	if (!vf || state < 0 || state > IFLA_VF_LINK_STATE_DISABLE)
		return -EINVAL;
	vf->link_state = state;
	return 0;
}

static int ibsim_get_vf_config(struct ib_device *device, int index, port_t port,
			       struct ifla_vf_info *info)
{
	struct ibsim_vf *vf = find_vf(device, index);

	if (!vf)
		return -EINVAL;
	info->vf = index;
	info->linkstate = vf->link_state;
	return 0;
}

static int ibsim_get_vf_stats(struct ib_device *device, int index, port_t port,
			      struct ifla_vf_stats *stats)
{
	memset(stats, 0, sizeof(*stats));
	return find_vf(device, index) ? 0 : -EINVAL;
}

static int ibsim_set_vf_guid(struct ib_device *device, int index, port_t port, u64 guid, int type)
{
	struct ibsim_vf *vf = find_vf(device, index);

	if (vf && type == IFLA_VF_IB_NODE_GUID)
		vf->node_guid = guid;
	else if (vf && type == IFLA_VF_IB_PORT_GUID)
		vf->port_guid = guid;
	else
		return -EINVAL;
	return 0;
}

static int ibsim_get_vf_guid(struct ib_device *device, int index, port_t port,
			     struct ifla_vf_guid *node_guid, struct ifla_vf_guid *port_guid)
{
	struct ibsim_vf *vf = find_vf(device, index);

	if (!vf)
		return -EINVAL;
	node_guid->guid = vf->node_guid;
	port_guid->guid = vf->port_guid;
	return 0;
}

const struct ib_device_ops ibsim_vf_ops = {
	.get_vf_config = ibsim_get_vf_config,
	.get_vf_guid = ibsim_get_vf_guid,
	.get_vf_stats = ibsim_get_vf_stats,
	.set_vf_guid = ibsim_set_vf_guid,
	.set_vf_link_state = ibsim_set_vf_link_state,
};
