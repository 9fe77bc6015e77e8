// SPDX-License-Identifier: GPL-2.0
/* A ConnectX's QPs and its netdevs' send queues: making them, their states and their groups. */
#include <rdma/ib_sa.h>

#include "cx.h"

/* In the QP's context: the QP has no queues, and lends its name to those of a netdev. */
#define CX_UNDERLAY		2
#define CX_LOG_BLOCK_BYTES	6
#define CX_LOG_UNIT_BYTES	4
/* Offsets into an SA message with an MCMemberRecord. */
#define CX_JOIN_MGID		56
#define CX_JOIN_MLID		92

#define CX_QPC(field)		MLX5_GET(qpc, context, field)

static struct cx_qp *cx_as_qp(struct cx_object *object)
{
	return container_of(object, struct cx_qp, object);
}

static void cx_qp_event(struct ibsim_irq *irq, unsigned int cause)
{
	static const u8 types[] = {
		[IB_EVENT_QP_FATAL] = MLX5_EVENT_TYPE_WQ_CATAS_ERROR,
		[IB_EVENT_COMM_EST] = MLX5_EVENT_TYPE_COMM_EST,
		[IB_EVENT_QP_LAST_WQE_REACHED] = MLX5_EVENT_TYPE_SRQ_LAST_WQE,
	};
	struct cx_qp *qp = container_of(irq, struct cx_qp, base.events);

	if (qp->object.kind == CX_QP)
		cx_queue_event(&qp->object, types[cause]);
}

static void cx_qp_init(struct cx_qp *qp)
{
	struct ibsim_adapter *adapter = &qp->object.fn->adapter;

	ibsim_qp_init(&qp->base, adapter);
	ibsim_irq_use_engine(&qp->base.events, cx_qp_event);
	qp->base.ib.device = &adapter->ib;
	qp->base.ib.qp_type = IB_QPT_UD;
}

static struct ib_cq *cx_use_cq(struct cx_qp *qp, u32 id)
{
	struct cx_cq *cq = cx_use(&qp->object, CX_CQ, id);

	if (!cq)
		return NULL;
	cq->base.management |= qp->base.mad;
	return &cq->base.ib;
}

/* mlx5_ib sends for QP 1 from a UD QP in each partition, and has a QP for its memory keys. */
static u8 cx_set_type(struct cx_qp *qp, void *context)
{
	u32 type = CX_QPC(st), offloads = CX_QPC(ulp_stateless_offload_mode);
	struct ibsim_qp *base = &qp->base;

	qp->published = type != MLX5_QP_ST_REG_UMR && CX_QPC(deth_sqpn) != 1;
	base->mad = !qp->published || type == MLX5_QP_ST_QP0 || type == MLX5_QP_ST_QP1;
	base->hidden = offloads == CX_UNDERLAY;
	base->lso = offloads;
	base->blocks_loopback = CX_QPC(block_lb_mc);
	if (base->mad) {
		base->ib.qp_type = type == MLX5_QP_ST_QP0 ? IB_QPT_SMI : IB_QPT_GSI;
		base->ib.qp_num = type != MLX5_QP_ST_QP0;
	} else if (type == MLX5_QP_ST_RC || type == MLX5_QP_ST_UC) {
		base->ib.qp_type = type == MLX5_QP_ST_RC ? IB_QPT_RC : IB_QPT_UC;
		base->transport = type == MLX5_QP_ST_RC ? IBSIM_RC : IBSIM_UC;
	} else if (type != MLX5_QP_ST_UD) {
		return cx_misuse(qp->object.fn, "no QPs of type %#x", type);
	}
	return 0;
}

/* The receive queue comes first in the QP's pages. */
static u8 cx_find_rings(struct cx_qp *qp, void *context)
{
	void *pages = MLX5_ADDR_OF(create_qp_in, qp->object.command, pas);
	__be32 *records = phys_to_virt(MLX5_GET64(qpc, context, dbr_addr));
	struct cx_rq *srq;

	cx_use(&qp->object, CX_PD, CX_QPC(pd));
	qp->base.ib.send_cq = cx_use_cq(qp, CX_QPC(cqn_snd));
	qp->base.ib.recv_cq = cx_use_cq(qp, CX_QPC(cqn_rcv));
	if (!qp->base.ib.send_cq || !qp->base.ib.recv_cq)
		return cx_misuse(qp->object.fn, "a QP without a CQ");
	if (CX_QPC(rq_type) == MLX5_SRQ_RQ) {
		srq = cx_use(&qp->object, CX_RMP, CX_QPC(srqn_rmpn_xrqn));
		if (!srq)
			return cx_misuse(qp->object.fn, "a QP on an SRQ that does not exist");
		qp->base.ib.srq = &srq->shared.ib;
	} else if (CX_QPC(rq_type) == MLX5_NON_ZERO_RQ) {
		qp->receives = cx_make_ring(pages, CX_QPC(log_page_size),
					    CX_LOG_UNIT_BYTES + CX_QPC(log_rq_stride),
					    CX_QPC(log_rq_size));
		qp->receives.record = &records[MLX5_RCV_DBR];
		qp->receives.pd = CX_QPC(pd);
	}
	if (CX_QPC(no_sq))
		return 0;
	qp->sends = cx_make_ring(pages, CX_QPC(log_page_size), CX_LOG_BLOCK_BYTES,
				 CX_QPC(log_sq_size));
	qp->sends.record = &records[MLX5_SND_DBR];
	qp->sends.pd = CX_QPC(pd);
	if (qp->receives.pages)
		qp->sends.offset = BIT(qp->receives.log_stride + qp->receives.log_size);
	return cx_alloc_sends(qp);
}

static void cx_enlist(struct cx_qp *qp)
{
	spin_lock_irq(&ibsim_lock);
	list_add_tail(&qp->node, &qp->object.fn->qps);
	qp->base.adapter->count.live[IBSIM_NETDEV] += qp->base.hidden;
	spin_unlock_irq(&ibsim_lock);
}

/* The faults and delays of verbs spare the QPs that the drivers make for themselves. */
static bool cx_is_consumers(const struct cx_qp *qp)
{
	return !qp->base.mad && !qp->base.hidden;
}

u8 cx_qp_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_qp_in, object->command, qpc);
	struct cx_qp *qp = cx_as_qp(object);
	struct ibsim_qp *base = &qp->base;
	u8 status;

	cx_qp_init(qp);
	status = cx_set_type(qp, context);
	if (!status && cx_is_consumers(qp)) {
		ibsim_delay_create_qp(base->adapter);
		ibsim_firmware_command(base->adapter);
		if (ibsim_fault(base->adapter, IBSIM_FAIL_CREATE_QP))
			status = CX_STATUS(NO_RES_ERR);
	}
	if (!status && !base->hidden)
		status = cx_find_rings(qp, context);
	if (!status && !base->mad && ibsim_qp_publish(base))
		status = CX_STATUS(NO_RES_ERR);
	if (status) {
		ibsim_queue_free(base->adapter, &base->sq);
		return status;
	}
	if (!base->mad)
		object->id = base->ib.qp_num;
	else if (qp->published)
		ibsim_qp_announce(base);
	cx_enlist(qp);
	return 0;
}

/* A send queue without a TIS carries only the requests with which mlx5 calls its own NAPI. */
u8 cx_sq_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_sq_in, object->command, ctx);
	struct cx_qp *sq = cx_as_qp(object);
	struct cx_object *tis;
	u8 status;

	cx_qp_init(sq);
	sq->base.lso = true;
	sq->sends = cx_work_ring(object, MLX5_ADDR_OF(sqc, context, wq), MLX5_SND_DBR);
	sq->base.ib.send_cq = cx_use_cq(sq, MLX5_GET(sqc, context, cqn));
	if (!sq->base.ib.send_cq)
		return cx_misuse(object->fn, "a send queue without a CQ");
	if (MLX5_GET(sqc, context, tis_lst_sz)) {
		tis = cx_use(object, CX_TIS, MLX5_GET(sqc, context, tis_num_0));
		if (!tis)
			return cx_misuse(object->fn, "a send queue on a TIS that does not exist");
		sq->underlay = cx_as_qp(tis->uses[0]);
		sq->base.ib.qp_num = sq->underlay->object.id;
		status = cx_alloc_sends(sq);
		if (status)
			return status;
	}
	ibsim_firmware_command(sq->base.adapter);
	cx_enlist(sq);
	return 0;
}

/* Afterwards the device touches none of the QP's memory. */
void cx_qp_reset(struct cx_qp *qp)
{
	lockdep_assert_held(&ibsim_lock);
	ibsim_qp_enter(&qp->base, IB_QPS_RESET);
	qp->sends.next = 0;
	qp->receives.next = 0;
	qp->rung = 0;
}

void cx_qp_stop(struct cx_object *object)
{
	struct cx_qp *qp = cx_as_qp(object);

	spin_lock_irq(&ibsim_lock);
	list_del(&qp->node);
	qp->base.adapter->count.live[IBSIM_NETDEV] -= qp->base.hidden;
	cx_qp_reset(qp);
	if (object->fn->dead)
		ibsim_detach_all(&qp->base);
	spin_unlock_irq(&ibsim_lock);
	if (qp->published)
		ibsim_qp_withdraw(&qp->base);
	else
		ibsim_irq_disable(&qp->base.events);
	ibsim_queue_free(qp->base.adapter, &qp->base.sq);
}

static const struct cx_transition {
	u16 opcode;
	/* IB_QPS_SQD, which the model lacks, stands for any state. */
	enum ib_qp_state from, to;
	int mask;
} cx_transitions[] = {
	{ CX_OP(RST2INIT_QP), IB_QPS_RESET, IB_QPS_INIT,
	  IB_QP_PKEY_INDEX | IB_QP_QKEY | IB_QP_ACCESS_FLAGS },
	{ CX_OP(INIT2INIT_QP), IB_QPS_INIT, IB_QPS_INIT },
	{ CX_OP(INIT2RTR_QP), IB_QPS_INIT, IB_QPS_RTR,
	  IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN | IB_QP_MIN_RNR_TIMER },
	{ CX_OP(RTR2RTS_QP), IB_QPS_RTR, IB_QPS_RTS,
	  IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN },
	{ CX_OP(RTS2RTS_QP), IB_QPS_RTS, IB_QPS_RTS },
	{ CX_OP(SQERR2RTS_QP), IB_QPS_SQE, IB_QPS_RTS },
	{ CX_OP(2ERR_QP), IB_QPS_SQD, IB_QPS_ERR },
	{ CX_OP(2RST_QP), IB_QPS_SQD, IB_QPS_RESET },
};

/* Returns the mask of the optional attributes that the command sets. */
static int cx_read_attributes(const struct cx_call *call, struct ib_qp_attr *attr)
{
	u32 optional = MLX5_GET(rst2init_qp_in, call->in, opt_param_mask);
	void *context = MLX5_ADDR_OF(rst2init_qp_in, call->in, qpc);

	*attr = (struct ib_qp_attr) {
		.qp_access_flags = (CX_QPC(rwe) ? IB_ACCESS_REMOTE_WRITE : 0) |
				   (CX_QPC(rre) ? IB_ACCESS_REMOTE_READ : 0),
		.pkey_index = CX_QPC(primary_address_path.pkey_index),
		.qkey = CX_QPC(q_key),
		.ah_attr.type = RDMA_AH_ATTR_TYPE_IB,
		.ah_attr.ib.dlid = CX_QPC(primary_address_path.rlid),
		.ah_attr.ib.src_path_bits = CX_QPC(primary_address_path.mlid),
		.ah_attr.sl = CX_QPC(primary_address_path.sl),
		.path_mtu = CX_QPC(mtu),
		.dest_qp_num = CX_QPC(remote_qpn),
		.rq_psn = CX_QPC(next_rcv_psn),
		.sq_psn = CX_QPC(next_send_psn),
		.min_rnr_timer = CX_QPC(min_rnr_nak),
		.timeout = CX_QPC(primary_address_path.ack_timeout),
		.retry_cnt = CX_QPC(retry_count),
		.rnr_retry = CX_QPC(rnr_retry),
	};
	return (optional & MLX5_QP_OPTPAR_PKEY_INDEX ? IB_QP_PKEY_INDEX : 0) |
	       (optional & MLX5_QP_OPTPAR_Q_KEY ? IB_QP_QKEY : 0) |
	       (optional & MLX5_QP_OPTPAR_RNR_TIMEOUT ? IB_QP_MIN_RNR_TIMER : 0);
}

static u8 cx_move_qp(struct cx_qp *qp, const struct cx_call *call, const struct cx_transition *step)
{
	struct ibsim_qp *base = &qp->base;
	struct ib_qp_attr attr;
	int mask;

	if (step->to == IB_QPS_RESET) {
		cx_qp_reset(qp);
		return 0;
	}
	if (step->to != IB_QPS_ERR) {
		/* A driver cannot help losing a race with an error. */
		if (step->from != base->attr.qp_state && base->failed)
			return CX_STATUS(BAD_QP_STATE_ERR);
		if (step->from != base->attr.qp_state)
			return cx_misuse(call->fn, "QP %u: command %#x in %s", qp->object.id,
					 call->opcode, ibsim_state_names[base->attr.qp_state]);
		mask = step->mask | cx_read_attributes(call, &attr);
		if (mask & IB_QP_PKEY_INDEX && attr.pkey_index >= IBSIM_PKEYS)
			return cx_misuse(call->fn, "QP %u: bad P_Key index", qp->object.id);
		ibsim_qp_store_attributes(base, &attr, mask);
	}
	ibsim_qp_enter(base, step->to);
	base->adapter->count.of[IBSIM_NETDEV_OPENS] += base->hidden && step->to == IB_QPS_RTS;
	return 0;
}

u8 cx_modify_qp(const struct cx_call *call, struct cx_object *object)
{
	const struct cx_transition *step = cx_transitions;
	struct cx_qp *qp = cx_as_qp(object);
	u8 status = CX_STATUS(INT_ERR);

	while (step->opcode != call->opcode)
		step++;
	if (cx_is_consumers(qp)) {
		ibsim_firmware_command(qp->base.adapter);
		if (ibsim_fault(qp->base.adapter, IBSIM_FAIL_MODIFY_QP))
			return status;
	}
	spin_lock_irq(&ibsim_lock);
	if (!call->fn->dead)
		status = cx_move_qp(qp, call, step);
	spin_unlock_irq(&ibsim_lock);
	return status;
}

/* Only the state is current. The rest is what the QP was made with. */
u8 cx_query_qp(const struct cx_call *call, struct cx_object *object)
{
	static const u8 states[] = {
		[IB_QPS_RESET] = MLX5_QP_STATE_RST, [IB_QPS_INIT] = MLX5_QP_STATE_INIT,
		[IB_QPS_RTR] = MLX5_QP_STATE_RTR, [IB_QPS_RTS] = MLX5_QP_STATE_RTS,
		[IB_QPS_SQE] = MLX5_QP_STATE_SQER, [IB_QPS_ERR] = MLX5_QP_STATE_ERR,
	};
	void *context = MLX5_ADDR_OF(query_qp_out, call->out, qpc);

	memcpy(context, MLX5_ADDR_OF(create_qp_in, object->command, qpc), MLX5_ST_SZ_BYTES(qpc));
	MLX5_SET(qpc, context, state, states[READ_ONCE(cx_as_qp(object)->base.attr.qp_state)]);
	return 0;
}

static u8 cx_sq_state(const struct cx_qp *sq)
{
	enum ib_qp_state state = READ_ONCE(sq->base.attr.qp_state);

	if (state == IB_QPS_RESET)
		return MLX5_SQC_STATE_RST;
	return state == IB_QPS_RTS ? MLX5_SQC_STATE_RDY : MLX5_SQC_STATE_ERR;
}

u8 cx_modify_sq(const struct cx_call *call, struct cx_object *object)
{
	u8 to = MLX5_GET(modify_sq_in, call->in, ctx.state), status = 0;
	struct cx_qp *sq = cx_as_qp(object);

	spin_lock_irq(&ibsim_lock);
	if (call->fn->dead || MLX5_GET(modify_sq_in, call->in, sq_state) != cx_sq_state(sq)) {
		status = CX_STATUS(BAD_RES_STATE_ERR);
	} else if (to == MLX5_SQC_STATE_RST) {
		cx_qp_reset(sq);
		/* The driver leaves the old count here, and another queue's doorbell may come. */
		*sq->sends.record = 0;
	} else {
		ibsim_qp_enter(&sq->base, to == MLX5_SQC_STATE_RDY ? IB_QPS_RTS : IB_QPS_ERR);
	}
	spin_unlock_irq(&ibsim_lock);
	return status;
}

u8 cx_query_sq(const struct cx_call *call, struct cx_object *object)
{
	MLX5_SET(query_sq_out, call->out, sq_context.state, cx_sq_state(cx_as_qp(object)));
	return 0;
}

/* The device is not told a group's LID, so the file "groups" takes it from the SA's answers. */
void cx_note_join(struct cx_function *fn, const struct ibsim_packet *packet)
{
	union {
		struct ib_mad_hdr header;
		u8 bytes[CX_JOIN_MLID + sizeof(__be16)];
	} mad;
	struct cx_join *join;

	ibsim_gather(&mad, packet, sizeof(mad));
	if (mad.header.mgmt_class != IB_MGMT_CLASS_SUBN_ADM || mad.header.status ||
	    mad.header.method != IB_MGMT_METHOD_GET_RESP ||
	    mad.header.attr_id != cpu_to_be16(IB_SA_ATTR_MC_MEMBER_REC))
		return;
	join = &fn->joins[fn->join_count++ % CX_REMEMBERED_JOINS];
	memcpy(&join->mgid, mad.bytes + CX_JOIN_MGID, sizeof(join->mgid));
	join->mlid = get_unaligned_be16(mad.bytes + CX_JOIN_MLID);
}

static u16 cx_joined_lid(struct cx_function *fn, const union ib_gid *mgid)
{
	const struct cx_join *join;
	u16 mlid = 0;
	u32 age;

	spin_lock_irq(&ibsim_lock);
	for (age = 1; age <= CX_REMEMBERED_JOINS && !mlid; age++) {
		join = &fn->joins[(fn->join_count - age) % CX_REMEMBERED_JOINS];
		mlid = memcmp(&join->mgid, mgid, sizeof(*mgid)) ? 0 : join->mlid;
	}
	spin_unlock_irq(&ibsim_lock);
	return mlid;
}

u8 cx_attach(const struct cx_call *call, struct cx_object *object)
{
	union ib_gid *mgid = (void *)MLX5_ADDR_OF(attach_to_mcg_in, call->in, multicast_gid);

	return ibsim_mcast_ops.attach_mcast(&cx_as_qp(object)->base.ib, mgid,
					    cx_joined_lid(call->fn, mgid)) ?
	       CX_STATUS(NO_RES_ERR) : 0;
}

u8 cx_detach(const struct cx_call *call, struct cx_object *object)
{
	union ib_gid *mgid = (void *)MLX5_ADDR_OF(detach_from_mcg_in, call->in, multicast_gid);

	return ibsim_mcast_ops.detach_mcast(&cx_as_qp(object)->base.ib, mgid, 0) ?
	       CX_STATUS(BAD_PARAM_ERR) : 0;
}
