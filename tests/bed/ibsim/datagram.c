// SPDX-License-Identifier: GPL-2.0
/* The unreliable datagram transport, unicast and multicast. */
#include "ibsim.h"

#define USE_OWN_QKEY	BIT(31)
#define GRH_NEXT_BTH	0x1b

static bool is_multicast(const struct ibsim_packet *packet)
{
	return packet->dlid >= be16_to_cpu(IB_MULTICAST_LID_BASE);
}

static int pkey_index_for(const struct ibsim_qp *qp, u16 pkey)
{
	u16 index = qp->attr.pkey_index;

	if (qp->ib.qp_type == IB_QPT_SMI)
		return 0;
	if (qp->ib.qp_type == IB_QPT_GSI)
		return ibsim_find_pkey(qp->port, pkey);
	return ibsim_pkeys_match(qp->port->pkeys[index], pkey) ? index : -ENOENT;
}

static void deliver(struct ibsim_qp *qp, const struct ibsim_packet *packet, u16 pkey_index)
{
	enum ibsim_answer answer = qp->adapter->verbs->receive(qp, packet, pkey_index);
	u64 *count = qp->adapter->count.of;

	count[IBSIM_DROP_NO_RECEIVE] += answer == IBSIM_NAK_RNR;
	count[IBSIM_MULTICAST_RX] += answer == IBSIM_ACK && !qp->mad && is_multicast(packet);
}

void ibsim_datagram_to_qp(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	int pkey_index = pkey_index_for(qp, packet->pkey);
	bool smi = qp->ib.qp_type == IB_QPT_SMI;
	u64 *count = qp->adapter->count.of;

	if (qp->adapter->faults[IBSIM_DEAD] && !smi)
		count[IBSIM_DROP_FAULT]++;
	else if (qp->attr.qp_state < IB_QPS_RTR || qp->attr.qp_state == IB_QPS_ERR)
		count[IBSIM_DROP_NO_QP]++;
	else if (packet->length > ibsim_port_bytes(qp->port))
		count[IBSIM_DROP_MTU]++;
	else if (pkey_index < 0)
		count[IBSIM_DROP_PKEY]++;
	else if (packet->qkey != qp->attr.qkey && !smi)
		count[IBSIM_DROP_QKEY]++;
	else
		deliver(qp, packet, pkey_index);
}

/* The hfi1-like fast path looks at neither the QP's state nor its keys. */
static void bypass_qp(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	u64 *count = qp->adapter->count.of;

	if (qp->adapter->faults[IBSIM_DEAD])
		count[IBSIM_DROP_FAULT]++;
	else if (!qp->netdev)
		count[IBSIM_DROP_NO_QP]++;
	else if (packet->length > ibsim_port_bytes(qp->port))
		count[IBSIM_DROP_MTU]++;
	else if (ibsim_find_pkey(qp->port, packet->pkey) < 0)
		count[IBSIM_DROP_PKEY]++;
	else
		ibsim_netdev_receive(qp, packet);
}

void ibsim_datagram_to_port(struct ibsim_port *port, const struct ibsim_packet *packet)
{
	struct ibsim_qp *qp;

	lockdep_assert_held(&ibsim_lock);
	if (packet->dest_qpn < ARRAY_SIZE(port->mad_qp))
		qp = port->mad_qp[packet->dest_qpn];
	else
		qp = xa_load(&port->adapter->qps, packet->dest_qpn);
	if (!qp || qp->transport != IBSIM_UD || qp->port != port ||
	    (packet->has_grh && packet->grh.dgid.global.interface_id != port->guid))
		port->adapter->count.of[IBSIM_DROP_NO_QP]++;
	else if (qp->for_netdev && !packet->has_grh)
		bypass_qp(qp, packet);
	else
		ibsim_datagram_to_qp(qp, packet);
}

static void ibsim_unicast_arrives(struct ibsim_flight *flight)
{
	ibsim_datagram_to_port(flight->to, &flight->packet);
}

/* Returns false if no port has the LID. */
static bool send_unicast(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_port *to = ibsim_route(qp->port, packet->dlid);

	if (!to || ibsim_lost_on_the_way(qp->port, to, packet->dlid, packet->sl))
		return to;
	if (unlikely(ibsim_timed))
		ibsim_launch_copy(qp->port, to, packet, ibsim_unicast_arrives);
	else
		ibsim_datagram_to_port(to, packet);
	return true;
}

static bool send_multicast(struct ibsim_qp *qp, struct ibsim_packet *packet)
{
	if (!packet->has_grh || packet->dest_qpn != IB_MULTICAST_QPN) {
		ibsim_violation(qp->adapter, "QP %u: multicast needs a GRH and QPN 0xffffff",
				qp->ib.qp_num);
		return false;
	}
	qp->adapter->count.of[IBSIM_MULTICAST_TX]++;
	if (!ibsim_link_carries_data(qp->port))
		return false;
	/* The adapter loops multicast back; the switch never returns it. */
	packet->not_for = qp->blocks_loopback ? qp : NULL;
	qp->adapter->verbs->multicast(qp->port, packet);
	ibsim_switch_multicast(qp->port, packet);
	return true;
}

/* Puts one packet of at most the MTU on the wire. */
void ibsim_transmit_datagram(struct ibsim_qp *qp, struct ibsim_packet *packet)
{
	struct ibsim_adapter *adapter = qp->adapter;

	ibsim_classify(packet);
	ibsim_count_traffic(&adapter->count.tx[IBSIM_UD], packet);
	qp->sent++;
	packet->grh.paylen = cpu_to_be16(packet->length);
	if (adapter->faults[IBSIM_DEAD] || ibsim_fault(adapter, IBSIM_LOSE + IBSIM_UD))
		adapter->count.of[IBSIM_DROP_FAULT]++;
	else if (!(is_multicast(packet) ? send_multicast(qp, packet) : send_unicast(qp, packet)))
		adapter->count.of[IBSIM_DROP_NO_ROUTE]++;
}

static void address(const struct ibsim_qp *qp, const struct ibsim_wqe *wqe,
		    const struct rdma_ah_attr *ah, struct ibsim_packet *packet)
{
	struct ib_grh *grh = &packet->grh;

	ibsim_set_path(packet, qp->port, ah);
	packet->dest_qpn = wqe->remote_qpn;
	packet->qkey = wqe->remote_qkey & USE_OWN_QKEY ? qp->attr.qkey : wqe->remote_qkey;
	packet->has_grh = ah->ah_flags & IB_AH_GRH;
	if (!packet->has_grh)
		return;
	grh->version_tclass_flow = cpu_to_be32(6 << 28 | ah->grh.traffic_class << 20 |
					       ah->grh.flow_label);
	grh->next_hdr = GRH_NEXT_BTH;
	grh->hop_limit = ah->grh.hop_limit;
	grh->sgid.global.subnet_prefix = qp->port->info.gid_prefix;
	grh->sgid.global.interface_id = qp->port->guid;
	grh->dgid = ah->grh.dgid;
}

/* Sends what @wqe asks for, in packets that the caller knows to fit the MTU. */
void ibsim_emit_datagram(struct ibsim_qp *qp, struct ibsim_wqe *wqe, const struct rdma_ah_attr *ah,
			 struct ibsim_packet *packet)
{
	address(qp, wqe, ah, packet);
	if (qp->mad)
		ibsim_send_mad(qp, packet);
	else if (wqe->mss)
		ibsim_send_segmented(qp, wqe, packet);
	else if (qp->lso && (wqe->flags & IB_SEND_IP_CSUM))
		ibsim_send_checksummed(qp, packet);
	else
		ibsim_transmit_datagram(qp, packet);
}

int ibsim_check_datagram_size(const struct ibsim_qp *qp, u32 length)
{
	u32 mtu = qp->mad ? IB_MGMT_MAD_SIZE : ibsim_port_bytes(qp->port);

	if (length <= mtu)
		return 0;
	return ibsim_violation(qp->adapter, "QP %u: datagram of %u bytes exceeds the MTU of %u",
			       qp->ib.qp_num, length, mtu);
}
