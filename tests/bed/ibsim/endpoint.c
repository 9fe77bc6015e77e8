// SPDX-License-Identifier: GPL-2.0
/* A queue pair as the fabric sees it, whoever keeps its queues: number, addresses and events. */
#include <linux/delay.h>

#include "ibsim.h"

#define MAX_DELAY_MS	10000U

const char *const ibsim_state_names[] = {
	[IB_QPS_RESET] = "RESET", [IB_QPS_INIT] = "INIT", [IB_QPS_RTR] = "RTR",
	[IB_QPS_RTS] = "RTS", [IB_QPS_SQD] = "SQD", [IB_QPS_SQE] = "SQE", [IB_QPS_ERR] = "ERR",
};

static void ibsim_qp_event(struct ibsim_irq *irq, unsigned int cause)
{
	struct ib_qp *qp = container_of(irq, struct ibsim_qp, events)->handle;
	struct ib_event event = { .device = qp->device, .element.qp = qp, .event = cause };

	if (qp->event_handler)
		qp->event_handler(&event, qp->qp_context);
}

void ibsim_qp_init(struct ibsim_qp *qp, struct ibsim_adapter *adapter)
{
	qp->handle = &qp->ib;
	qp->adapter = adapter;
	qp->port = &adapter->ports[0];
	INIT_LIST_HEAD(&qp->ready);
	INIT_LIST_HEAD(&qp->transfer.inbound);
	INIT_LIST_HEAD(&qp->flights);
	ibsim_timer_init(&qp->retry, ibsim_retry);
	ibsim_irq_init(&qp->events, adapter->index, ibsim_qp_event);
}

static int set_type(struct ibsim_qp *qp, const struct ib_qp_init_attr *init)
{
	const struct ibsim_flavour *flavour = &qp->adapter->flavour;
	u32 ud_flags = (flavour->csum == IBSIM_CSUM_ON ? IB_QP_CREATE_IPOIB_UD_LSO : 0) |
		       (flavour->block_loopback ? IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK : 0) |
		       (flavour->netdev == IBSIM_HFI1 ? IB_QP_CREATE_NETDEV_USE : 0);

	qp->mad = init->qp_type == IB_QPT_SMI || init->qp_type == IB_QPT_GSI;
	if (qp->mad || init->qp_type == IB_QPT_UD)
		qp->transport = IBSIM_UD;
	else if (init->qp_type == IB_QPT_RC)
		qp->transport = IBSIM_RC;
	else if (init->qp_type == IB_QPT_UC && qp->adapter->flavour.uc)
		qp->transport = IBSIM_UC;
	else
		return -EOPNOTSUPP;

	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->lso = init->create_flags & IB_QP_CREATE_IPOIB_UD_LSO;
	qp->blocks_loopback = init->create_flags & IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	qp->for_netdev = init->create_flags & IB_QP_CREATE_NETDEV_USE;
	if (init->create_flags & ~(init->qp_type == IB_QPT_UD ? ud_flags : 0))
		return -EOPNOTSUPP;
	return 0;
}

void ibsim_delay_create_qp(struct ibsim_adapter *adapter)
{
	u32 ms = min(ibsim_fault_delay(adapter, IBSIM_DELAY_CREATE_QP), MAX_DELAY_MS);

	if (ms)
		msleep(ms);
}

/* The first step of making a QP for a consumer. May sleep. */
int ibsim_qp_prepare(struct ibsim_qp *qp, const struct ib_qp_init_attr *init)
{
	int err = set_type(qp, init);

	ibsim_delay_create_qp(qp->adapter);
	if (qp->mad)
		qp->port = ibsim_port(&qp->adapter->ib, init->port_num);
	else
		ibsim_firmware_command(qp->adapter);
	return err;
}

static enum ibsim_object object_kind(const struct ibsim_qp *qp)
{
	return qp->mad ? IBSIM_QP_MAD : IBSIM_QP_UD + qp->transport;
}

/* The last step. Unless it is a MAD QP, it is in the adapter's table by now. */
void ibsim_qp_announce(struct ibsim_qp *qp)
{
	spin_lock_irq(&ibsim_lock);
	if (qp->mad)
		qp->port->mad_qp[qp->ib.qp_num] = qp;
	qp->adapter->count.live[object_kind(qp)]++;
	spin_unlock_irq(&ibsim_lock);
}

/* Takes the QP away from the engine. */
void ibsim_qp_halt(struct ibsim_qp *qp)
{
	ibsim_timer_stop(&qp->retry);
	ibsim_go_back(qp);
	ibsim_disown_flights(qp);
}

void ibsim_qp_reset(struct ibsim_qp *qp)
{
	ibsim_qp_halt(qp);
	ibsim_discard_work(qp);
	if (!qp->adapter->flavour.rdmavt_habits)
		ibsim_discard_receives(qp);
	qp->attr = (struct ib_qp_attr) { .qp_state = IB_QPS_RESET, .cap = qp->attr.cap };
	qp->retries = 0;
	qp->rnr_retries = 0;
	qp->ack_overdue = false;
	qp->reached_rts = false;
	qp->established = false;
	qp->nak_sent = false;
	qp->last_wqe_due = false;
}

void ibsim_qp_withdraw(struct ibsim_qp *qp)
{
	struct ib_qp *ibqp = &qp->ib;

	if (!qp->mad && !qp->hidden)
		ibsim_firmware_command(qp->adapter);
	spin_lock_irq(&ibsim_lock);
	/* The real adapter would wait here for ever. */
	if (qp->netdev && !qp->hidden) {
		ibsim_violation(qp->adapter, "QP %u destroyed while its netdev is open",
				ibqp->qp_num);
		ibsim_netdev_release_qp(qp->netdev);
	}
	if (qp->attachments) {
		ibsim_violation(qp->adapter, "QP %u destroyed while attached to %u groups",
				ibqp->qp_num, qp->attachments);
		ibsim_detach_all(qp);
	}
	ibsim_qp_reset(qp);
	ibsim_discard_receives(qp);
	if (qp->mad)
		qp->port->mad_qp[ibqp->qp_num] = NULL;
	spin_unlock_irq(&ibsim_lock);

	if (!qp->mad)
		xa_erase(&qp->adapter->qps, ibqp->qp_num);
	/* This takes ibsim_lock, and so also waits for whoever had found the QP. */
	ibsim_irq_disable(&qp->events);
	ibsim_count_object(qp->adapter, object_kind(qp), -1);
}

void ibsim_qp_fatal(struct ibsim_qp *qp)
{
	if (qp->hidden || qp->attr.qp_state == IB_QPS_RESET || qp->attr.qp_state == IB_QPS_ERR)
		return;
	qp->adapter->verbs->fail(qp);
	ibsim_irq_raise(&qp->events, IB_EVENT_QP_FATAL);
}

void ibsim_qp_store_attributes(struct ibsim_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct ib_qp_attr *kept = &qp->attr;

	if (mask & IB_QP_ACCESS_FLAGS)
		kept->qp_access_flags = attr->qp_access_flags;
	if (mask & IB_QP_PKEY_INDEX)
		kept->pkey_index = attr->pkey_index;
	if (mask & IB_QP_PORT)
		kept->port_num = attr->port_num;
	if (mask & IB_QP_QKEY)
		kept->qkey = attr->qkey;
	if (mask & IB_QP_AV)
		kept->ah_attr = attr->ah_attr;
	if (mask & IB_QP_PATH_MTU)
		kept->path_mtu = attr->path_mtu;
	if (mask & IB_QP_TIMEOUT)
		kept->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		kept->retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		kept->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_RQ_PSN)
		kept->rq_psn = attr->rq_psn;
	if (mask & IB_QP_SQ_PSN)
		kept->sq_psn = attr->sq_psn;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		kept->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		kept->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (mask & IB_QP_MIN_RNR_TIMER)
		kept->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_DEST_QPN)
		kept->dest_qp_num = attr->dest_qp_num;
	kept->ah_attr.grh.sgid_attr = NULL;
	if (mask & IB_QP_PORT)
		qp->port = ibsim_port(&qp->adapter->ib, attr->port_num);
}

void ibsim_show_qps(struct seq_file *file, struct ibsim_adapter *adapter)
{
	struct ibsim_qp *qp;
	unsigned long qpn;

	lockdep_assert_held(&ibsim_lock);
	xa_for_each(&adapter->qps, qpn, qp) {
		const struct ib_qp_attr *attr = &qp->attr;

		seq_printf(file, "qpn=%lu type=%s state=%s port=%u pkey=%#x ", qpn,
			   ibsim_transport_names[qp->transport], ibsim_state_names[attr->qp_state],
			   qp->port->number, qp->port->pkeys[attr->pkey_index]);
		seq_printf(file, "sl=%u local_lid=%u ", ibsim_sl(&attr->ah_attr),
			   ibsim_source_lid(qp->port, &attr->ah_attr));
		seq_printf(file, "remote_lid=%u remote_qpn=%u passive=%d srq=%d access=%#x ",
			   rdma_ah_get_dlid(&attr->ah_attr), attr->dest_qp_num, qp->passive,
			   !!qp->ib.srq, attr->qp_access_flags);
		seq_printf(file, "timeout=%u retry_cnt=%u rnr_retry=%u min_rnr_timer=%u ",
			   attr->timeout, attr->retry_cnt, attr->rnr_retry, attr->min_rnr_timer);
		adapter->verbs->show_queues(file, qp);
		seq_printf(file, "sent=%llu received=%llu\n", qp->sent, qp->received);
		if (seq_has_overflowed(file))
			break;
	}
}

void ibsim_show_group(struct seq_file *file, const struct ibsim_qp *qp, const union ib_gid *mgid,
		      u16 mlid)
{
	seq_printf(file, "mgid=%pI6c mlid=%#x qpn=%u routed=%d\n", mgid, mlid, qp->ib.qp_num,
		   ibsim_group_routed(qp->port, mlid));
}

u32 ibsim_received_length(const struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	return packet->length + (qp->transport == IBSIM_UD ? sizeof(struct ib_grh) : 0);
}

/* What the completion of a received message says, but for its request and its QP. */
struct ib_wc ibsim_receive_wc(const struct ibsim_qp *qp, const struct ibsim_packet *packet,
			      u16 pkey_index)
{
	return (struct ib_wc) {
		.opcode = IB_WC_RECV,
		.byte_len = ibsim_received_length(qp, packet),
		.wc_flags = (packet->has_grh ? IB_WC_GRH : 0) |
			    (packet->has_immediate ? IB_WC_WITH_IMM : 0),
		.ex.imm_data = packet->immediate,
		.src_qp = packet->source_qpn,
		.slid = packet->slid,
		.sl = packet->sl,
		.dlid_path_bits = ibsim_arrival_bits(qp->port, packet),
		.pkey_index = pkey_index,
		.port_num = qp->port->number,
	};
}

void ibsim_count_received(struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	qp->received++;
	if (!qp->mad)
		ibsim_count_arrival(qp, packet);
}

/* Returns false, with a violation, if a buffer of @room bytes is too small. */
bool ibsim_message_fits(struct ibsim_qp *qp, const struct ibsim_packet *packet, u32 room)
{
	u32 length = ibsim_received_length(qp, packet);

	if (length <= room)
		return true;
	ibsim_violation(qp->adapter, "QP %u: %u bytes from LID %u exceed the buffer of %u",
			qp->ib.qp_num, length, packet->slid, room);
	qp->adapter->count.of[IBSIM_DROP_TOO_LONG]++;
	return false;
}
