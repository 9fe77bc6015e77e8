// SPDX-License-Identifier: GPL-2.0
/* The subnet management agent of an adapter, and the parts that the switch's shares. */
#include <linux/delay.h>

#include "ibsim.h"

#define CLIENT_REREGISTER	0x80
#define SUBNET_TIMEOUT		0x1f
#define NOTICE_GENERIC		0x80
#define NOTICE_URGENT		1
#define NOTICE_INFO		4
#define MAX_SMA_DELAY_MS	10000U

struct notice {
	u8 type;
	u8 producer[3];
	__be16 number;
	__be16 issuer;
	__be16 count;
	union {
		__be16 switch_lid;
		struct {
			__be16 reserved;
			__be16 lid;
			__be16 changes;
			__be32 cap_mask;
		} __packed port;
	};
} __packed;

/* What the SM says to another SM, and traps, are not for the agent. */
bool ibsim_smp_is_request(const struct ib_smp *smp)
{
	return (smp->method == IB_MGMT_METHOD_GET || smp->method == IB_MGMT_METHOD_SET) &&
	       smp->attr_id != IB_SMP_ATTR_SM_INFO;
}

void ibsim_smp_make_response(struct ib_smp *smp, u16 status)
{
	smp->method = IB_MGMT_METHOD_GET_RESP;
	smp->status = cpu_to_be16(status);
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		smp->status |= IB_SMP_DIRECTION;
}

void ibsim_smp_node_info(struct ib_smp *smp, u8 type, u8 ports, __be64 node_guid,
			 __be64 port_guid, u8 arrival)
{
	*(struct ib_node_info *)smp->data = (struct ib_node_info) {
		.base_version = 1,
		.class_version = 1,
		.node_type = type,
		.num_ports = ports,
		.sys_guid = node_guid,
		.node_guid = node_guid,
		.port_guid = port_guid,
		.partition_cap = cpu_to_be16(IBSIM_PKEYS),
		.local_port_num = arrival,
	};
}

static u16 set_state(struct ib_port_info *end, struct ibsim_port *link, enum ib_port_state state)
{
	enum ib_port_state now = ibsim_link_state(end);

	if (state == IB_PORT_NOP || state == now || !link)
		return 0;
	if (state == IB_PORT_DOWN) {
		/* The link trains again at once. */
		ibsim_set_link(link, false);
		ibsim_set_link(link, true);
		return 0;
	}
	if (state != now + 1 || state < IB_PORT_ARMED || state > IB_PORT_ACTIVE)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	ibsim_link_end_set(end, state);
	return 0;
}

static u16 set_port_info(struct ib_port_info *end, struct ibsim_port *link,
			 const struct ib_port_info *wanted)
{
	u8 mtu = wanted->neighbormtu_mastersmsl >> 4;
	u8 vls = wanted->operationalvl_pei_peo_fpi_fpo >> 4;

	end->mkey = wanted->mkey;
	end->mkey_lease_period = wanted->mkey_lease_period;
	end->gid_prefix = wanted->gid_prefix;
	end->lid = wanted->lid;
	end->mkeyprot_resv_lmc = wanted->mkeyprot_resv_lmc & IBSIM_MAX_LMC;
	end->sm_lid = wanted->sm_lid;
	end->vl_high_limit = wanted->vl_high_limit;
	end->vlstallcnt_hoqlife = wanted->vlstallcnt_hoqlife;
	end->localphyerrors_overrunerrors = wanted->localphyerrors_overrunerrors;
	end->clientrereg_resv_subnetto = wanted->clientrereg_resv_subnetto & SUBNET_TIMEOUT;
	if (mtu >= IB_MTU_256 && mtu <= end->inittypereply_mtucap)
		end->neighbormtu_mastersmsl = wanted->neighbormtu_mastersmsl;
	if (vls && vls <= IBSIM_VLS_CODE)
		end->operationalvl_pei_peo_fpi_fpo = vls << 4;
	return set_state(end, link, ibsim_link_state(wanted));
}

/* @end is either end of the cable of @link, or has no cable. Returns the MAD's status. */
u16 ibsim_smp_port_info(struct ib_smp *smp, struct ib_port_info *end, struct ibsim_port *link,
			u8 arrival)
{
	struct ib_port_info *data = (struct ib_port_info *)smp->data;
	u16 status = smp->method == IB_MGMT_METHOD_SET ? set_port_info(end, link, data) : 0;

	*data = *end;
	data->local_port_num = arrival;
	return status;
}

u16 ibsim_smp_pkeys(struct ib_smp *smp, u16 *pkeys)
{
	int i;

	if (be32_to_cpu(smp->attr_mod) & 0xffff)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	for (i = 0; i < IBSIM_PKEYS; i++) {
		if (smp->method == IB_MGMT_METHOD_SET)
			pkeys[i] = get_unaligned_be16(smp->data + 2 * i);
		put_unaligned_be16(pkeys[i], smp->data + 2 * i);
	}
	return 0;
}

static void announce_changes(struct ibsim_port *port, const struct ib_port_info *before)
{
	const struct ib_port_info *now = &port->info;

	if (now->lid != before->lid || now->mkeyprot_resv_lmc != before->mkeyprot_resv_lmc)
		ibsim_irq_raise(&port->events, IB_EVENT_LID_CHANGE);
	if (now->sm_lid != before->sm_lid)
		ibsim_irq_raise(&port->events, IB_EVENT_SM_CHANGE);
	if (now->gid_prefix != before->gid_prefix)
		ibsim_irq_raise(&port->events, IB_EVENT_GID_CHANGE);
	if (ibsim_link_state(now) == IB_PORT_ACTIVE && ibsim_link_state(before) != IB_PORT_ACTIVE)
		ibsim_irq_raise(&port->events, IB_EVENT_PORT_ACTIVE);
}

static u16 adapter_port_info(struct ibsim_port *arrival, struct ib_smp *smp)
{
	const struct ib_port_info *wanted = (struct ib_port_info *)smp->data;
	u8 number = (be32_to_cpu(smp->attr_mod) & 0xff) ?: arrival->number;
	struct ib_port_info before;
	struct ibsim_port *port;
	u16 status;

	if (number > arrival->adapter->flavour.ports)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	port = ibsim_port(&arrival->adapter->ib, number);
	if (smp->method == IB_MGMT_METHOD_SET &&
	    (wanted->clientrereg_resv_subnetto & CLIENT_REREGISTER))
		ibsim_irq_raise(&port->events, IB_EVENT_CLIENT_REREGISTER);
	before = port->info;
	status = ibsim_smp_port_info(smp, &port->info, port, arrival->number);
	announce_changes(port, &before);
	return status;
}

static u16 adapter_pkeys(struct ibsim_port *port, struct ib_smp *smp)
{
	u16 before[IBSIM_PKEYS], status;

	memcpy(before, port->pkeys, sizeof(before));
	status = ibsim_smp_pkeys(smp, port->pkeys);
	if (memcmp(before, port->pkeys, sizeof(before)))
		ibsim_irq_raise(&port->events, IB_EVENT_PKEY_CHANGE);
	return status;
}

static u16 answer_for_port(struct ibsim_port *port, struct ib_smp *smp)
{
	struct ibsim_adapter *adapter = port->adapter;

	switch (smp->attr_id) {
	case IB_SMP_ATTR_NODE_INFO:
		ibsim_smp_node_info(smp, RDMA_NODE_IB_CA, adapter->flavour.ports,
				    adapter->ports[0].guid, port->guid, port->number);
		return 0;
	case IB_SMP_ATTR_NODE_DESC:
		strscpy_pad(smp->data, adapter->name, sizeof(smp->data));
		return 0;
	case IB_SMP_ATTR_GUID_INFO:
		memset(smp->data, 0, sizeof(smp->data));
		memcpy(smp->data, &port->guid, sizeof(port->guid));
		return 0;
	case IB_SMP_ATTR_PORT_INFO:
		return adapter_port_info(port, smp);
	case IB_SMP_ATTR_PKEY_TABLE:
		return adapter_pkeys(port, smp);
	case IB_SMP_ATTR_SL_TO_VL_TABLE:
		return ibsim_smp_sl_to_vl(smp, &port->tables, 0);
	case IB_SMP_ATTR_VL_ARB_TABLE:
		return ibsim_smp_vl_arbitration(smp, &port->tables);
	default:
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	}
}

/* Turns a request into its response. */
void ibsim_agent_answers(struct ibsim_port *port, struct ib_smp *smp)
{
	lockdep_assert_held(&ibsim_lock);
	ibsim_smp_make_response(smp, answer_for_port(port, smp));
}

bool ibsim_is_for_agent(const struct ib_mad *mad)
{
	u8 class = mad->mad_hdr.mgmt_class;

	if (class != IB_MGMT_CLASS_SUBN_LID_ROUTED && class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return false;
	return ibsim_smp_is_request((const struct ib_smp *)mad);
}

/* On hardware the agent is firmware, and the MAD layer's handler sleeps while it works. */
static void take_time(struct ibsim_adapter *adapter)
{
	u32 ms;

	spin_lock_irq(&ibsim_lock);
	adapter->count.of[IBSIM_SMA_REQUESTS]++;
	ms = adapter->faults[IBSIM_DELAY_SMA];
	spin_unlock_irq(&ibsim_lock);
	if (ms)
		msleep(min(ms, MAX_SMA_DELAY_MS));
}

static int ibsim_process_mad(struct ib_device *device, int mad_flags, port_t number,
			     const struct ib_wc *wc, const struct ib_grh *grh,
			     const struct ib_mad *in, struct ib_mad *out, size_t *out_size,
			     u16 *out_pkey_index)
{
	struct ib_smp *smp = (struct ib_smp *)out;
	bool ours = ibsim_is_for_agent(in);
	unsigned long flags;

	if (ours)
		take_time(to_adapter(device));
	if (ibsim_too_late_to_answer(to_adapter(device), &in->mad_hdr))
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED;
	if (!ours)
		return IB_MAD_RESULT_SUCCESS;
	*out = *in;
	spin_lock_irqsave(&ibsim_lock, flags);
	ibsim_agent_answers(ibsim_port(device, number), smp);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

void ibsim_send_trap(const struct ib_port_info *from, u8 node_type, u16 number)
{
	static u16 count;
	struct ib_smp smp = {
		.base_version = 1,
		.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
		.class_version = 1,
		.method = IB_MGMT_METHOD_TRAP,
		.tid = cpu_to_be64(++count),
		.attr_id = IB_SMP_ATTR_NOTICE,
	};
	struct ibsim_port *sm = ibsim_lookup_lid(be16_to_cpu(from->sm_lid));
	struct notice *notice = (struct notice *)smp.data;
	struct kvec vec = { &smp, sizeof(smp) };
	struct ibsim_packet packet = {
		.vec = &vec, .length = sizeof(smp), .slid = be16_to_cpu(from->lid),
	};

	if (!sm)
		return;
	notice->producer[2] = node_type;
	notice->number = cpu_to_be16(number);
	notice->issuer = from->lid;
	/* OpenSM ignores a notice that it has seen ten times in a row. */
	notice->count = cpu_to_be16(count);
	if (node_type == RDMA_NODE_IB_SWITCH) {
		notice->type = NOTICE_GENERIC | NOTICE_URGENT;
		notice->switch_lid = from->lid;
	} else {
		notice->type = NOTICE_GENERIC | NOTICE_INFO;
		notice->port.lid = from->lid;
		notice->port.cap_mask = from->cap_mask;
	}
	ibsim_datagram_to_port(sm, &packet);
}

const struct ib_device_ops ibsim_sma_ops = {
	.process_mad = ibsim_process_mad,
};
