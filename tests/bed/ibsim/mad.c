// SPDX-License-Identifier: GPL-2.0
/* Management datagrams in transit: counting, dropping, delaying and rejecting them. */
#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>

#include "ibsim.h"

/* Offsets into the data of CM messages. */
#define CM_LOCAL_ID	0
#define CM_REMOTE_ID	4
#define CM_REJ_REASON	10
#define CM_REP_QPN	12
/* And of an SA message with an MCMemberRecord. */
#define SA_JOIN_STATE	80
#define SA_GROUP_MTU	70
#define SA_INVALID	0x0200
/* And with a PathRecord. In both, a selector shares the MTU's byte. */
#define SA_PATH_MTU	86
#define SA_MTU_MASK	0x3f

struct delayed_mad {
	struct list_head node;
	struct ibsim_timer timer;
	struct ibsim_packet packet;
	struct kvec vec;
	struct ib_mad mad;
};

static LIST_HEAD(delayed_mads);

static void ibsim_deliver_delayed(struct ibsim_timer *timer)
{
	struct delayed_mad *delayed = container_of(timer, struct delayed_mad, timer);
	struct ibsim_port *to = ibsim_lookup_lid(delayed->packet.dlid);

	if (to && ibsim_link_carries_data(to))
		ibsim_datagram_to_port(to, &delayed->packet);
	list_del(&delayed->node);
	kfree(delayed);
}

/* Without memory the MAD is lost, which its sender must cope with anyway. */
static void delay(const struct ibsim_packet *packet, const struct ib_mad *mad, u64 ns)
{
	struct delayed_mad *delayed = kmalloc(sizeof(*delayed), GFP_ATOMIC | __GFP_NOWARN);

	if (!delayed)
		return;
	delayed->mad = *mad;
	delayed->vec = (struct kvec) { &delayed->mad, sizeof(*mad) };
	delayed->packet = *packet;
	delayed->packet.vec = &delayed->vec;
	list_add(&delayed->node, &delayed_mads);
	ibsim_timer_init(&delayed->timer, ibsim_deliver_delayed);
	ibsim_timer_start(&delayed->timer, ns);
}

/* The engine has stopped. */
void ibsim_free_delayed_mads(void)
{
	struct delayed_mad *delayed, *next;

	list_for_each_entry_safe(delayed, next, &delayed_mads, node)
		kfree(delayed);
}

/* Returns IBSIM_MAD_KINDS for one that has no counter and no switch. */
static unsigned int kind_of(const struct ib_mad_hdr *header)
{
	unsigned int cm = be16_to_cpu(header->attr_id) - be16_to_cpu(CM_REQ_ATTR_ID);

	if (header->mgmt_class == IB_MGMT_CLASS_CM && cm <= IBSIM_CM_DREP)
		return cm;
	if (header->mgmt_class == IB_MGMT_CLASS_SUBN_ADM)
		return header->method & IB_MGMT_METHOD_RESP ? IBSIM_SA_ANSWER : IBSIM_SA_REQUEST;
	return IBSIM_MAD_KINDS;
}

static enum ibsim_counter sa_counter(const struct ib_mad_hdr *header)
{
	u16 attribute = be16_to_cpu(header->attr_id);

	if (attribute == IB_SA_ATTR_PATH_REC)
		return IBSIM_SA_PATH;
	if (attribute == IB_SA_ATTR_MC_MEMBER_REC && header->method == IB_MGMT_METHOD_SET)
		return IBSIM_SA_JOIN;
	if (attribute == IB_SA_ATTR_MC_MEMBER_REC && header->method == IB_SA_METHOD_DELETE)
		return IBSIM_SA_LEAVE;
	return IBSIM_SA_OTHER;
}

static void observe(struct ibsim_adapter *adapter, unsigned int kind, const struct ib_mad *mad)
{
	struct ibsim_qp *accepting;

	adapter->count.mads[kind]++;
	if (kind == IBSIM_SA_REQUEST)
		adapter->count.of[sa_counter(&mad->mad_hdr)]++;
	if (kind != IBSIM_CM_REP)
		return;
	accepting = xa_load(&adapter->qps, get_unaligned_be24(mad->data + CM_REP_QPN));
	if (accepting)
		accepting->passive = true;
}

static void send_back(struct ibsim_port *sender, struct ibsim_packet *packet)
{
	swap(packet->slid, packet->dlid);
	packet->has_grh = false;
	ibsim_datagram_to_port(sender, packet);
}

/* Turns a REQ into the REJ that its target might have sent. */
static void reject(struct ibsim_port *sender, struct ibsim_packet *packet, struct ib_mad *mad)
{
	u32 reason = sender->adapter->faults[IBSIM_REJECT_REASON] ?: IB_CM_REJ_CONSUMER_DEFINED;
	u32 id = get_unaligned_be32(mad->data + CM_LOCAL_ID);

	mad->mad_hdr.attr_id = CM_REJ_ATTR_ID;
	memset(mad->data, 0, sizeof(mad->data));
	put_unaligned_be32(id, mad->data + CM_REMOTE_ID);
	put_unaligned_be16(reason, mad->data + CM_REJ_REASON);
	send_back(sender, packet);
}

static bool joins_send_only(const struct ib_mad *mad)
{
	return sa_counter(&mad->mad_hdr) == IBSIM_SA_JOIN &&
	       (mad->data[SA_JOIN_STATE] & BIT(SENDONLY_FULLMEMBER_JOIN));
}

static void refuse_join(struct ibsim_port *sender, struct ibsim_packet *packet, struct ib_mad *mad)
{
	mad->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	mad->mad_hdr.status = cpu_to_be16(SA_INVALID);
	sender->adapter->count.mads[IBSIM_SA_ANSWER]++;
	send_back(sender, packet);
}

/* Between an Omni-Path adapter and OpenSM, which knows only InfiniBand's MTUs. */
static void translate_mtu(const struct ibsim_port *to, struct ib_mad *mad)
{
	u16 attribute = be16_to_cpu(mad->mad_hdr.attr_id);
	u8 *byte = &mad->data[attribute == IB_SA_ATTR_PATH_REC ? SA_PATH_MTU : SA_GROUP_MTU];
	int mtu = min_t(int, *byte & SA_MTU_MASK, IB_MTU_4096);

	if (attribute != IB_SA_ATTR_PATH_REC && attribute != IB_SA_ATTR_MC_MEMBER_REC)
		return;
	if (mad->mad_hdr.method & IB_MGMT_METHOD_RESP)
		mtu = ibsim_real_mtu(to, mtu);
	*byte = (*byte & ~SA_MTU_MASK) | mtu;
}

/*
 * The RDMA core asks for the SA's ClassPortInfo in Omni-Path's format. An answer without
 * capabilities has it send InfiniBand's path queries, and convert the records.
 */
static void answer_for_opensm(struct ibsim_port *sender, struct ibsim_packet *packet,
			      struct ib_mad *mad)
{
	mad->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	send_back(sender, packet);
}

/* Returns true if a fault took the MAD. */
static bool intercept(struct ibsim_port *from, struct ibsim_port *to, struct ibsim_packet *packet,
		      struct ib_mad *mad)
{
	unsigned int kind = kind_of(&mad->mad_hdr);
	/* The SA's answers belong to the adapter that asked. */
	struct ibsim_adapter *owner = kind == IBSIM_SA_ANSWER ? to->adapter : from->adapter;

	if (kind != IBSIM_MAD_KINDS)
		observe(owner, kind, mad);
	if (ibsim_lost_on_the_way(from, to, packet->dlid, packet->sl))
		return true;
	if (kind == IBSIM_MAD_KINDS)
		return false;
	if (ibsim_fault(owner, IBSIM_LOSE_MAD + kind))
		owner->count.of[IBSIM_DROP_FAULT]++;
	else if (kind == IBSIM_CM_REQ && ibsim_fault(owner, IBSIM_REJECT_REQ))
		reject(from, packet, mad);
	else if (kind == IBSIM_SA_REQUEST && joins_send_only(mad) &&
		 ibsim_fault(owner, IBSIM_REFUSE_SEND_ONLY))
		refuse_join(from, packet, mad);
	else if (owner->faults[IBSIM_DELAY_MAD + kind])
		delay(packet, mad, (u64)owner->faults[IBSIM_DELAY_MAD + kind] * NSEC_PER_MSEC +
				   ibsim_latency_ns(from, to));
	else
		return false;
	return true;
}

static void forward(struct ibsim_port *from, struct ibsim_port *to,
		    const struct ibsim_packet *packet, const struct ib_mad *mad)
{
	u64 ns = ibsim_latency_ns(from, to);

	if (ns)
		delay(packet, mad, ns);
	else
		ibsim_datagram_to_port(to, packet);
}

static void send_gmp(struct ibsim_port *from, struct ibsim_packet *packet, struct ib_mad *mad)
{
	struct ibsim_port *to = ibsim_route(from, packet->dlid);
	bool sa = mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM;

	if (sa && to && (ibsim_is_opa(&from->adapter->flavour) ||
			 ibsim_is_opa(&to->adapter->flavour)))
		translate_mtu(to, mad);
	if (!to)
		from->adapter->count.of[IBSIM_DROP_NO_ROUTE]++;
	else if (sa && mad->mad_hdr.base_version == OPA_MGMT_BASE_VERSION)
		answer_for_opensm(from, packet, mad);
	else if (from->adapter->faults[IBSIM_DEAD])
		from->adapter->count.of[IBSIM_DROP_FAULT]++;
	else if (!intercept(from, to, packet, mad))
		forward(from, to, packet, mad);
}

void ibsim_send_mad(struct ibsim_qp *qp, struct ibsim_packet *original)
{
	union {
		struct ib_mad gmp;
		struct ib_smp smp;
	} mad = {};
	struct kvec vec = { &mad, sizeof(mad) };
	struct ibsim_packet packet = *original;

	ibsim_gather(&mad, original, original->length);
	packet.vec = &vec;
	packet.length = sizeof(mad);
	if (qp->ib.qp_type == IB_QPT_SMI)
		ibsim_switch_smp(qp->port, &packet, &mad.smp);
	else
		send_gmp(qp->port, &packet, &mad.gmp);
}
