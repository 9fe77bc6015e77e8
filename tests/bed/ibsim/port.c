// SPDX-License-Identifier: GPL-2.0
/* An adapter's ports, as the verbs see them. */
#include "ibsim.h"

#define DEFAULT_GID_PREFIX	0xfe80000000000000ULL
#define WIDTHS_1X_4X		3
#define SPEEDS_UP_TO_QDR	7
#define LINK_DOWN_POLLS		2
#define TRAP_CAPABILITY_CHANGE	144

void ibsim_link_end_set(struct ib_port_info *end, enum ib_port_state state)
{
	u8 physical = state == IB_PORT_DOWN ? IB_PORT_PHYS_STATE_POLLING :
					      IB_PORT_PHYS_STATE_LINK_UP;

	end->linkspeed_portstate = SPEEDS_UP_TO_QDR << 4 | state;
	end->portphysstate_linkdown = physical << 4 | LINK_DOWN_POLLS;
}

void ibsim_link_end_init(struct ib_port_info *end, enum ib_mtu mtu)
{
	*end = (struct ib_port_info) {
		.gid_prefix = cpu_to_be64(DEFAULT_GID_PREFIX),
		.link_width_enabled = WIDTHS_1X_4X,
		.link_width_supported = WIDTHS_1X_4X,
		.link_width_active = IB_WIDTH_4X,
		.linkspeedactive_enabled = IB_SPEED_QDR << 4 | SPEEDS_UP_TO_QDR,
		.neighbormtu_mastersmsl = mtu << 4,
		.vlcap_inittype = IBSIM_VLS_CODE << 4,
		.vl_arb_high_cap = IBSIM_VLS,
		.vl_arb_low_cap = IBSIM_VLS,
		.inittypereply_mtucap = mtu,
		/* OpenSM would take the link down to change this to what both ends offer. */
		.operationalvl_pei_peo_fpi_fpo = IBSIM_VLS_CODE << 4,
		.guid_cap = 1,
		.resv_resptimevalue = 16,
	};
	ibsim_link_end_set(end, IB_PORT_DOWN);
}

static void ibsim_port_event(struct ibsim_irq *irq, unsigned int cause)
{
	struct ibsim_port *port = container_of(irq, struct ibsim_port, events);
	struct ib_event event = {
		.device = &port->adapter->ib, .element.port_num = port->number, .event = cause,
	};

	ib_dispatch_event(&event);
}

void ibsim_port_init(struct ibsim_adapter *adapter, u8 number)
{
	struct ibsim_port *port = &adapter->ports[number - 1];

	port->adapter = adapter;
	port->number = number;
	port->guid = cpu_to_be64(IBSIM_GUID_BASE | (adapter->index + 1) << 8 | number);
	port->pkeys[0] = IB_DEFAULT_PKEY_FULL;
	ibsim_link_end_init(&port->info, adapter->flavour.mtu ? IB_MTU_4096 : IB_MTU_2048);
	port->info.cap_mask = cpu_to_be32(IB_PORT_TRAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP |
					  IB_PORT_CAP_MASK_NOTICE_SUP | IB_PORT_CLIENT_REG_SUP |
					  IB_PORT_SL_MAP_SUP);
	ibsim_irq_init(&port->events, adapter->index, ibsim_port_event);
}

int ibsim_find_pkey(const struct ibsim_port *port, u16 pkey)
{
	int i;

	for (i = 0; i < IBSIM_PKEYS; i++)
		if (ibsim_pkeys_match(port->pkeys[i], pkey))
			return i;
	return -ENOENT;
}

/* Without ibsim_lock, the values can be of different moments. */
void ibsim_describe_port(const struct ibsim_port *port, struct ib_port_attr *attr)
{
	const struct ib_port_info *info = &port->info;

	attr->state = ibsim_link_state(info);
	attr->phys_state = info->portphysstate_linkdown >> 4;
	attr->max_mtu = info->inittypereply_mtucap;
	attr->active_mtu = ibsim_port_mtu(port);
	/* As with hfi1, only this tells of a larger one, whichever the fabric uses. */
	attr->phys_mtu = ibsim_is_opa(&port->adapter->flavour) ? IBSIM_MAX_MTU : 0;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = IBSIM_PKEYS;
	attr->port_cap_flags = be32_to_cpu(info->cap_mask);
	attr->max_msg_sz = IBSIM_MAX_MESSAGE;
	attr->lid = ibsim_port_lid(port);
	attr->lmc = ibsim_port_lmc(port);
	attr->sm_lid = be16_to_cpu(info->sm_lid);
	attr->sm_sl = info->neighbormtu_mastersmsl & 0xf;
	attr->subnet_timeout = info->clientrereg_resv_subnetto;
	attr->max_vl_num = IBSIM_VLS_CODE;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_QDR;
}

static int ibsim_query_port(struct ib_device *device, port_t number, struct ib_port_attr *attr)
{
	unsigned long flags;

	if (ibsim_fault(to_adapter(device), IBSIM_FAIL_QUERY_PORT))
		return -EIO;
	spin_lock_irqsave(&ibsim_lock, flags);
	ibsim_describe_port(ibsim_port(device, number), attr);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return 0;
}

static int ibsim_modify_port(struct ib_device *device, port_t number, int mask,
			     struct ib_port_modify *change)
{
	struct ib_port_info *info = &ibsim_port(device, number)->info;
	__be32 before;

	spin_lock_irq(&ibsim_lock);
	before = info->cap_mask;
	info->cap_mask |= cpu_to_be32(change->set_port_cap_mask);
	info->cap_mask &= ~cpu_to_be32(change->clr_port_cap_mask);
	/* This is how a master SM learns of another SM. */
	if (info->cap_mask != before && ibsim_link_state(info) != IB_PORT_DOWN &&
	    info->sm_lid != info->lid)
		ibsim_send_trap(info, RDMA_NODE_IB_CA, TRAP_CAPABILITY_CHANGE);
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static int ibsim_query_gid(struct ib_device *device, port_t number, int index, union ib_gid *gid)
{
	const struct ibsim_port *port = ibsim_port(device, number);
	unsigned long flags;

	if (index)
		return -EINVAL;
	spin_lock_irqsave(&ibsim_lock, flags);
	gid->global.subnet_prefix = port->info.gid_prefix;
	gid->global.interface_id = port->guid;
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return 0;
}

static int ibsim_query_pkey(struct ib_device *device, port_t number, u16 index, u16 *pkey)
{
	unsigned long flags;

	if (index >= IBSIM_PKEYS)
		return -EINVAL;
	spin_lock_irqsave(&ibsim_lock, flags);
	*pkey = ibsim_port(device, number)->pkeys[index];
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return 0;
}

static int ibsim_port_immutable(struct ib_device *device, port_t number,
				struct ib_port_immutable *immutable)
{
	bool opa = ibsim_is_opa(&to_adapter(device)->flavour);

	immutable->core_cap_flags = opa ? RDMA_CORE_PORT_INTEL_OPA | RDMA_CORE_CAP_OPA_AH :
					  RDMA_CORE_PORT_IBA_IB;
	immutable->max_mad_size = opa ? OPA_MGMT_MAD_SIZE : IB_MGMT_MAD_SIZE;
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = IBSIM_PKEYS;
	return 0;
}

const struct ib_device_ops ibsim_port_ops = {
	.get_port_immutable = ibsim_port_immutable,
	.modify_port = ibsim_modify_port,
	.query_gid = ibsim_query_gid,
	.query_pkey = ibsim_query_pkey,
	.query_port = ibsim_query_port,
};
