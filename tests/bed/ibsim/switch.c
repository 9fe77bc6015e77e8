// SPDX-License-Identifier: GPL-2.0
/* The switch: its cables, its forwarding tables and its management agent. */
#include "ibsim.h"

#define MASK_WORDS		DIV_ROUND_UP(IBSIM_SWITCH_PORTS + 1, 16)
#define MLIDS_PER_BLOCK		32
#define NO_PORT			0xff
#define PORT_STATE_CHANGE	0x04
#define LIFETIME		0xf8
#define TRAP_LINK_CHANGE	128
#define TRAP_TRIES		10
#define TRAP_INTERVAL_NS	(500 * NSEC_PER_MSEC)

struct switch_info {
	__be16 linear_cap, random_cap, multicast_cap, linear_top;
	u8 default_ports[3];
	u8 lifetime_change;
} __packed;

static struct {
	struct switch_info info;
	/* The switch's ends of the cables. Port 0 is the switch itself. */
	struct ib_port_info ends[IBSIM_SWITCH_PORTS + 1];
	struct ibsim_vl_tables tables[IBSIM_SWITCH_PORTS + 1];
	struct ibsim_port *cables[IBSIM_SWITCH_PORTS + 1];
	u16 pkeys[IBSIM_PKEYS];
	u8 unicast[IBSIM_LIDS];
	u16 multicast[IBSIM_MLIDS][MASK_WORDS];
	struct ibsim_timer trap;
	unsigned int trap_tries;
} sw;

/* Repeated until the SM represses it. */
static void ibsim_switch_trap(struct ibsim_timer *timer)
{
	ibsim_send_trap(&sw.ends[0], RDMA_NODE_IB_SWITCH, TRAP_LINK_CHANGE);
	if (++sw.trap_tries < TRAP_TRIES)
		ibsim_timer_start(timer, TRAP_INTERVAL_NS);
}

void ibsim_switch_init(void)
{
	int i;

	sw.info.linear_cap = cpu_to_be16(IBSIM_LIDS);
	sw.info.multicast_cap = cpu_to_be16(IBSIM_MLIDS);
	for (i = 0; i <= IBSIM_SWITCH_PORTS; i++)
		ibsim_link_end_init(&sw.ends[i], IB_MTU_4096);
	ibsim_link_end_set(&sw.ends[0], IB_PORT_ACTIVE);
	sw.ends[0].cap_mask = cpu_to_be32(IB_PORT_TRAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP |
					  IB_PORT_SL_MAP_SUP);
	sw.pkeys[0] = IB_DEFAULT_PKEY_FULL;
	memset(sw.unicast, NO_PORT, sizeof(sw.unicast));
	ibsim_timer_init(&sw.trap, ibsim_switch_trap);
}

void ibsim_switch_report_change(void)
{
	sw.info.lifetime_change |= PORT_STATE_CHANGE;
	sw.trap_tries = 0;
	ibsim_timer_start(&sw.trap, NSEC_PER_MSEC);
}

static bool link_up(const struct ibsim_port *port)
{
	return ibsim_link_state(&port->info) != IB_PORT_DOWN;
}

void ibsim_set_link(struct ibsim_port *port, bool up)
{
	enum ib_port_state state = up ? IB_PORT_INIT : IB_PORT_DOWN;

	lockdep_assert_held(&ibsim_lock);
	if (up == link_up(port))
		return;
	/* A ConnectX reports a link that has come up too, and mlx5 passes that on as an error. */
	if (ibsim_link_state(&port->info) == IB_PORT_ACTIVE ||
	    port->adapter->flavour.verbs == IBSIM_ON_CONNECTX)
		ibsim_irq_raise(&port->events, IB_EVENT_PORT_ERR);
	ibsim_link_end_set(&port->info, state);
	ibsim_link_end_set(&sw.ends[port->switch_port], state);
	ibsim_switch_report_change();
}

int ibsim_switch_connect(struct ibsim_port *port)
{
	u8 number = port->number == 1 ? port->adapter->index + 1 : IBSIM_MAX_ADAPTERS + 1;

	spin_lock_irq(&ibsim_lock);
	while (number <= IBSIM_SWITCH_PORTS && sw.cables[number])
		number++;
	if (number <= IBSIM_SWITCH_PORTS) {
		port->switch_port = number;
		sw.cables[number] = port;
		sw.ends[number].neighbormtu_mastersmsl = port->info.neighbormtu_mastersmsl;
		/* A new adapter must not inherit the lanes of an earlier subnet. */
		sw.ends[number].operationalvl_pei_peo_fpi_fpo = IBSIM_VLS_CODE << 4;
		sw.ends[number].vl_high_limit = 0;
		memset(&sw.tables[number], 0, sizeof(sw.tables[number]));
		port->inbound.end = &sw.ends[number];
		port->inbound.tables = &sw.tables[number];
	}
	spin_unlock_irq(&ibsim_lock);
	if (port->switch_port)
		return 0;
	pr_notice("the switch has no room for another second port\n");
	return -ENOSPC;
}

void ibsim_switch_disconnect(struct ibsim_port *port)
{
	if (!port->switch_port)
		return;
	spin_lock_irq(&ibsim_lock);
	ibsim_set_link(port, false);
	sw.cables[port->switch_port] = NULL;
	spin_unlock_irq(&ibsim_lock);
}

bool ibsim_link_carries_data(const struct ibsim_port *port)
{
	return ibsim_link_state(&port->info) >= IB_PORT_ARMED &&
	       ibsim_link_state(&sw.ends[port->switch_port]) >= IB_PORT_ARMED;
}

static struct ibsim_port *live_cable(unsigned int number)
{
	struct ibsim_port *port = number <= IBSIM_SWITCH_PORTS ? sw.cables[number] : NULL;

	lockdep_assert_held(&ibsim_lock);
	return port && link_up(port) ? port : NULL;
}

/* Follows the table that the SM wrote, right or wrong. */
struct ibsim_port *ibsim_lookup_lid(u16 lid)
{
	struct ibsim_port *port = lid && lid < IBSIM_LIDS ? live_cable(sw.unicast[lid]) : NULL;

	return port && ibsim_port_has_lid(port, lid) ? port : NULL;
}

struct ibsim_port *ibsim_route(struct ibsim_port *from, u16 dlid)
{
	struct ibsim_port *to;

	if (!ibsim_link_carries_data(from))
		return NULL;
	if (ibsim_port_has_lid(from, dlid))
		return from;
	to = ibsim_lookup_lid(dlid);
	return to && ibsim_link_carries_data(to) ? to : NULL;
}

static const u16 *group_mask(u16 mlid)
{
	u16 index = mlid - be16_to_cpu(IB_MULTICAST_LID_BASE);

	return index < IBSIM_MLIDS ? sw.multicast[index] : NULL;
}

bool ibsim_group_routed(const struct ibsim_port *port, u16 mlid)
{
	const u16 *mask = group_mask(mlid);

	return mask && (mask[port->switch_port / 16] & BIT(port->switch_port % 16)) &&
	       ibsim_link_carries_data(port);
}

/* The port on the switch's port @number, if the switch forwards the group to it. */
struct ibsim_port *ibsim_group_member(unsigned int number, u16 mlid)
{
	struct ibsim_port *port = live_cable(number);

	return port && ibsim_group_routed(port, mlid) ? port : NULL;
}

static void ibsim_multicast_arrives(struct ibsim_flight *flight)
{
	/* The sender's QP may be gone by now, and another may have its address. */
	flight->packet.not_for = NULL;
	flight->to->adapter->verbs->multicast(flight->to, &flight->packet);
}

void ibsim_switch_multicast(struct ibsim_port *from, const struct ibsim_packet *packet)
{
	const u16 *mask = group_mask(packet->dlid);
	unsigned int word, bit;

	for (word = 0; mask && word < MASK_WORDS; word++) {
		unsigned long ports = mask[word];

		for_each_set_bit(bit, &ports, 16) {
			struct ibsim_port *to = live_cable(word * 16 + bit);

			if (!to || to == from || !ibsim_link_carries_data(to) ||
			    ibsim_lost_on_the_way(from, to, packet->dlid, packet->sl))
				continue;
			if (unlikely(ibsim_timed))
				ibsim_launch_copy(from, to, packet, ibsim_multicast_arrives);
			else
				to->adapter->verbs->multicast(to, packet);
		}
	}
}

static u16 switch_info(struct ib_smp *smp)
{
	struct switch_info *data = (struct switch_info *)smp->data;

	if (smp->method == IB_MGMT_METHOD_SET) {
		/* Writing 1 clears PortStateChange. */
		u8 change = sw.info.lifetime_change & ~data->lifetime_change & PORT_STATE_CHANGE;

		sw.info.linear_top = data->linear_top;
		sw.info.lifetime_change = (data->lifetime_change & LIFETIME) | change;
	}
	memset(smp->data, 0, sizeof(smp->data));
	*data = sw.info;
	return 0;
}

static u16 unicast_table(struct ib_smp *smp, u32 block)
{
	u8 *entries;

	if (block >= IBSIM_LIDS / IB_SMP_DATA_SIZE)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	entries = &sw.unicast[block * IB_SMP_DATA_SIZE];
	if (smp->method == IB_MGMT_METHOD_SET)
		memcpy(entries, smp->data, IB_SMP_DATA_SIZE);
	memcpy(smp->data, entries, IB_SMP_DATA_SIZE);
	return 0;
}

static u16 multicast_table(struct ib_smp *smp, u32 modifier)
{
	u32 first = (modifier & 0x1ff) * MLIDS_PER_BLOCK, word = modifier >> 28, i;

	if (first >= IBSIM_MLIDS || word >= MASK_WORDS)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	for (i = 0; i < MLIDS_PER_BLOCK; i++) {
		if (smp->method == IB_MGMT_METHOD_SET)
			sw.multicast[first + i][word] = get_unaligned_be16(smp->data + 2 * i);
		put_unaligned_be16(sw.multicast[first + i][word], smp->data + 2 * i);
	}
	return 0;
}

static u16 answer_for_switch(struct ib_smp *smp, u8 arrival)
{
	__be64 guid = cpu_to_be64(IBSIM_GUID_BASE);
	u32 modifier = be32_to_cpu(smp->attr_mod);
	u8 number = modifier & 0xff, input = modifier >> 8;

	switch (smp->attr_id) {
	case IB_SMP_ATTR_NODE_INFO:
		ibsim_smp_node_info(smp, RDMA_NODE_IB_SWITCH, IBSIM_SWITCH_PORTS, guid, guid,
				    arrival);
		return 0;
	case IB_SMP_ATTR_NODE_DESC:
		strscpy_pad(smp->data, "ibsim switch", sizeof(smp->data));
		return 0;
	case IB_SMP_ATTR_PORT_INFO:
		if (number > IBSIM_SWITCH_PORTS)
			return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
		return ibsim_smp_port_info(smp, &sw.ends[number], sw.cables[number], arrival);
	case IB_SMP_ATTR_SL_TO_VL_TABLE:
		if (number > IBSIM_SWITCH_PORTS || input > IBSIM_SWITCH_PORTS)
			return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
		return ibsim_smp_sl_to_vl(smp, &sw.tables[number], input);
	case IB_SMP_ATTR_VL_ARB_TABLE:
		if (number > IBSIM_SWITCH_PORTS)
			return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
		return ibsim_smp_vl_arbitration(smp, &sw.tables[number]);
	case IB_SMP_ATTR_PKEY_TABLE:
		return ibsim_smp_pkeys(smp, sw.pkeys);
	case IB_SMP_ATTR_SWITCH_INFO:
		return switch_info(smp);
	case IB_SMP_ATTR_LINEAR_FORWARD_TABLE:
		return unicast_table(smp, modifier);
	case IB_SMP_ATTR_MCAST_FORWARD_TABLE:
		return multicast_table(smp, modifier);
	default:
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	}
}

/* These three return the port that the SMP goes to next, if any. */
static struct ibsim_port *consume(struct ibsim_port *from, struct ib_smp *smp)
{
	if (smp->method == IB_MGMT_METHOD_TRAP_REPRESS && sw.trap_tries)
		ibsim_timer_stop(&sw.trap);
	if (!ibsim_smp_is_request(smp))
		return NULL;
	ibsim_smp_make_response(smp, answer_for_switch(smp, from->switch_port));
	return from;
}

/* The kernel has taken the end nodes' steps, and the switch is always hop 1. */
static struct ibsim_port *route_directed(struct ibsim_port *from, struct ibsim_packet *packet,
					 struct ib_smp *smp)
{
	packet->slid = be16_to_cpu(IB_LID_PERMISSIVE);
	if (!link_up(from))
		return NULL;
	if (ib_get_smp_direction(smp))
		return --smp->hop_ptr == 1 ? live_cable(smp->return_path[1]) : NULL;
	if (smp->hop_ptr != 1)
		return NULL;
	smp->return_path[1] = from->switch_port;
	if (smp->hop_cnt == 1)
		return consume(from, smp);
	return live_cable(smp->initial_path[++smp->hop_ptr]);
}

static struct ibsim_port *route_by_lid(struct ibsim_port *from, struct ibsim_packet *packet,
				       struct ib_smp *smp)
{
	if (ibsim_port_has_lid(from, packet->dlid))
		return from;
	if (!link_up(from))
		return NULL;
	if (packet->dlid != be16_to_cpu(sw.ends[0].lid))
		return ibsim_lookup_lid(packet->dlid);
	swap(packet->slid, packet->dlid);
	return consume(from, smp);
}

static struct ibsim_port *route_smp(struct ibsim_port *from, struct ibsim_packet *packet,
				    struct ib_smp *smp)
{
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return route_directed(from, packet, smp);
	return route_by_lid(from, packet, smp);
}

/* A ConnectX's agent is in its firmware, which also takes the end node's steps of a route. */
static struct ibsim_port *answer_in_firmware(struct ibsim_port *port, struct ibsim_packet *packet,
					     struct ib_smp *smp)
{
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		smp->return_path[smp->hop_ptr] = port->number;
	port->adapter->count.of[IBSIM_SMA_REQUESTS]++;
	ibsim_agent_answers(port, smp);
	swap(packet->slid, packet->dlid);
	return route_smp(port, packet, smp);
}

/* @smp is the payload of @packet, and may be changed. */
void ibsim_switch_smp(struct ibsim_port *from, struct ibsim_packet *packet, struct ib_smp *smp)
{
	struct ibsim_port *to = route_smp(from, packet, smp);

	if (to && to->adapter->flavour.verbs == IBSIM_ON_CONNECTX && ibsim_smp_is_request(smp))
		to = answer_in_firmware(to, packet, smp);
	packet->dest_qpn = 0;
	if (to)
		ibsim_datagram_to_port(to, packet);
}
