// SPDX-License-Identifier: GPL-2.0
/* Bringing messages to rdmavt's receive queues and memory regions. */
#include "rvt.h"

/* Copies the payload to qp->r_sge, which has room for it, and lets go of that. */
static void place_payload(struct rvt_qp *qp, const struct ibsim_packet *packet)
{
	/* A program can wait for an RDMA write by watching its last bytes. */
	bool watched = packet->operation == IBSIM_RDMA_WRITE && rvt_is_user_qp(qp);
	const struct kvec *piece = packet->vec;
	u32 left, step;

	for (left = packet->length; left; left -= step, piece++) {
		step = min_t(size_t, left, piece->iov_len);
		rvt_copy_sge(qp, &qp->r_sge, piece->iov_base, step, true, watched && step == left);
	}
	rvt_put_ss(&qp->r_sge);
}

/* The other way: from qp->r_sge to the requester's memory. */
static void fetch_payload(struct rvt_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_cursor to = { packet->vec };
	u32 left, step;

	for (left = packet->length; left; left -= step) {
		struct kvec piece = { qp->r_sge.sge.vaddr };
		struct ibsim_cursor from = { &piece };

		step = rvt_get_sge_length(&qp->r_sge.sge, left);
		piece.iov_len = step;
		ibsim_copy(&to, &from, step);
		rvt_update_sge(&qp->r_sge, step, true);
	}
}

static void announce_receive(struct ibsim_qp *end, const struct ibsim_packet *packet,
			     u16 pkey_index)
{
	struct ib_wc wc = ibsim_receive_wc(end, packet, pkey_index);
	struct rvt_qp *qp = ibsim_to_rvt(end);

	wc.qp = &qp->ibqp;
	wc.wr_id = qp->r_wr_id;
	if (packet->operation == IBSIM_RDMA_WRITE)
		wc.opcode = IB_WC_RECV_RDMA_WITH_IMM;
	if (packet->invalidates && !rvt_invalidate_rkey(qp, packet->rkey)) {
		wc.wc_flags |= IB_WC_WITH_INVALIDATE;
		wc.ex.invalidate_rkey = packet->rkey;
	}
	clear_bit(RVT_R_WRID_VALID, &qp->r_aflags);
	/* A full CQ fails the QP, under both locks. */
	spin_lock(&qp->s_lock);
	rvt_recv_cq(qp, &wc, packet->solicited);
	spin_unlock(&qp->s_lock);
}

static enum ibsim_answer refuse_message(struct ibsim_qp *end, enum ibsim_answer answer,
					enum ib_wc_status status)
{
	ibsim_rvt_fail_responder(end, status);
	return answer;
}

static void place_or_skip_grh(struct rvt_qp *qp, const struct ibsim_packet *packet)
{
	struct ib_grh grh = packet->grh;

	if (packet->has_grh)
		rvt_copy_sge(qp, &qp->r_sge, &grh, sizeof(grh), true, false);
	else
		rvt_skip_sge(&qp->r_sge, sizeof(grh), true);
}

static enum ibsim_answer take_send(struct ibsim_qp *end, const struct ibsim_packet *packet,
				   u16 pkey_index)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);
	int found = rvt_get_rwqe(qp, false);

	if (!found)
		return IBSIM_NAK_RNR;
	if (found < 0)
		return refuse_message(end, IBSIM_NAK_INVALID, IB_WC_LOC_QP_OP_ERR);
	if (!ibsim_message_fits(end, packet, qp->r_len))
		return refuse_message(end, IBSIM_NAK_INVALID, IB_WC_LOC_LEN_ERR);
	if (end->transport == IBSIM_UD)
		place_or_skip_grh(qp, packet);
	place_payload(qp, packet);
	ibsim_count_received(end, packet);
	announce_receive(end, packet, pkey_index);
	return IBSIM_ACK;
}

/* Points qp->r_sge at the memory that the request names, if the QP and the key allow it. */
static bool open_region(struct rvt_qp *qp, const struct ibsim_packet *packet, int access)
{
	if (!(qp->qp_access_flags & access))
		return false;
	if (!packet->length)
		return true;
	qp->r_sge.num_sge = rvt_rkey_ok(qp, &qp->r_sge.sge, packet->length, packet->remote_address,
					packet->rkey, access);
	return qp->r_sge.num_sge;
}

static enum ibsim_answer take_rdma(struct ibsim_qp *end, const struct ibsim_packet *packet,
				   u16 pkey_index)
{
	bool reads = packet->operation == IBSIM_RDMA_READ;
	struct rvt_qp *qp = ibsim_to_rvt(end);
	u64 *count = end->adapter->count.of;

	if (packet->has_immediate && !rvt_get_rwqe(qp, true))
		return IBSIM_NAK_RNR;
	if (!open_region(qp, packet, reads ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE))
		return refuse_message(end, IBSIM_NAK_ACCESS, IB_WC_LOC_PROT_ERR);
	if (reads)
		fetch_payload(qp, packet);
	else
		place_payload(qp, packet);
	count[reads ? IBSIM_RDMA_READ_BYTES : IBSIM_RDMA_WRITE_BYTES] += packet->length;
	if (packet->has_immediate)
		announce_receive(end, packet, pkey_index);
	return IBSIM_ACK;
}

enum ibsim_answer ibsim_rvt_receive(struct ibsim_qp *end, const struct ibsim_packet *packet,
				    u16 pkey_index)
{
	struct rvt_qp *qp = ibsim_to_rvt(end);
	enum ibsim_answer answer;

	spin_lock(&qp->r_lock);
	if (!ibsim_rvt_may(qp, RVT_PROCESS_RECV_OK))
		answer = IBSIM_SILENCE;
	else if (packet->operation == IBSIM_SEND)
		answer = take_send(end, packet, pkey_index);
	else
		answer = take_rdma(end, packet, pkey_index);
	spin_unlock(&qp->r_lock);
	return answer;
}

static int compare_group(const void *mgid, const struct rb_node *node)
{
	const struct rvt_mcast *group = rb_entry(node, struct rvt_mcast, rb_node);

	return memcmp(mgid, &group->mcast_addr.mgid, sizeof(union ib_gid));
}

/* Not by rvt_mcast_find(): a detach can free the group while its reference is being dropped. */
void ibsim_rvt_multicast(struct ibsim_port *port, const struct ibsim_packet *packet)
{
	struct rvt_ibport *groups = ibsim_rvt_port(port);
	struct rvt_mcast_qp *member;
	struct rvt_mcast *group;

	spin_lock(&groups->lock);
	group = rb_entry_safe(rb_find(&packet->grh.dgid, &groups->mcast_tree, compare_group),
			      struct rvt_mcast, rb_node);
	if (group && group->mcast_addr.lid == packet->dlid)
		list_for_each_entry(member, &group->qp_list, list)
			ibsim_datagram_to_qp(ibsim_from_rvt(member->qp), packet);
	spin_unlock(&groups->lock);
}

static void show_port_groups(struct seq_file *file, struct rvt_ibport *port)
{
	struct rvt_mcast *group, *next;
	struct rvt_mcast_qp *member;

	spin_lock(&port->lock);
	rbtree_postorder_for_each_entry_safe(group, next, &port->mcast_tree, rb_node)
		list_for_each_entry(member, &group->qp_list, list)
			ibsim_show_group(file, ibsim_from_rvt(member->qp), &group->mcast_addr.mgid,
					 group->mcast_addr.lid);
	spin_unlock(&port->lock);
}

void ibsim_rvt_show_groups(struct seq_file *file, struct ibsim_adapter *adapter)
{
	u32 i;

	for (i = 0; i < adapter->flavour.ports; i++)
		show_port_groups(file, ibsim_rvt_port(&adapter->ports[i]));
}
