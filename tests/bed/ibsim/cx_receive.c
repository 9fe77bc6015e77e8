// SPDX-License-Identifier: GPL-2.0
/* A ConnectX's receive queues: a QP's own, shared ones and a netdev's. */
#include "cx.h"

#define CX_MAX_BUFFERS		32
#define CX_END_OF_LIST		cpu_to_be32(0x100)
#define CX_CQE_HAS_GRH		BIT(28)
#define CX_CQE_SL		GENMASK(27, 24)

/* One entry of a receive queue. */
struct cx_buffer {
	struct kvec vec[CX_MAX_BUFFERS];
	u32 length;
};

static struct cx_rq *cx_as_rq(struct cx_object *object)
{
	return container_of(object, struct cx_rq, object);
}

u8 cx_rq_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_rq_in, object->command, ctx);
	struct cx_rq *rq = cx_as_rq(object);

	ibsim_firmware_command(&object->fn->adapter);
	rq->ring = cx_work_ring(object, MLX5_ADDR_OF(rqc, context, wq), MLX5_RCV_DBR);
	rq->cq = cx_use(object, CX_CQ, MLX5_GET(rqc, context, cqn));
	return rq->cq ? 0 : cx_misuse(object->fn, "a receive queue without a CQ");
}

u8 cx_modify_rq(const struct cx_call *call, struct cx_object *object)
{
	struct cx_rq *rq = cx_as_rq(object);

	if (MLX5_GET(modify_rq_in, call->in, rq_state) != rq->state)
		return cx_misuse(call->fn, "rq %#x is in another state", object->id);
	spin_lock_irq(&ibsim_lock);
	rq->state = MLX5_GET(modify_rq_in, call->in, ctx.state);
	if (rq->state == MLX5_RQC_STATE_RST)
		rq->ring.next = 0;
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

u8 cx_query_rq(const struct cx_call *call, struct cx_object *object)
{
	MLX5_SET(query_rq_out, call->out, rq_context.state, cx_as_rq(object)->state);
	return 0;
}

static void cx_srq_event(struct ibsim_irq *irq, unsigned int cause)
{
	cx_queue_event(&container_of(irq, struct cx_rq, shared.events)->object,
		       cause == IB_EVENT_SRQ_ERR ? MLX5_EVENT_TYPE_SRQ_CATAS_ERROR :
						   MLX5_EVENT_TYPE_SRQ_RQ_LIMIT);
}

u8 cx_rmp_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_rmp_in, object->command, ctx);
	struct ibsim_adapter *adapter = &object->fn->adapter;
	struct cx_rq *rq = cx_as_rq(object);

	ibsim_firmware_command(adapter);
	if (ibsim_fault(adapter, IBSIM_FAIL_CREATE_SRQ))
		return CX_STATUS(NO_RES_ERR);
	rq->ring = cx_work_ring(object, MLX5_ADDR_OF(rmpc, context, wq), MLX5_RCV_DBR);
	ibsim_srq_init(&rq->shared, adapter);
	spin_lock_irq(&ibsim_lock);
	ibsim_irq_use_engine(&rq->shared.events, cx_srq_event);
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

void cx_rmp_stop(struct cx_object *object)
{
	ibsim_srq_exit(&cx_as_rq(object)->shared, &object->fn->adapter);
}

u8 cx_modify_rmp(const struct cx_call *call, struct cx_object *object)
{
	ibsim_firmware_command(&call->fn->adapter);
	spin_lock_irq(&ibsim_lock);
	cx_as_rq(object)->shared.limit = MLX5_GET(modify_rmp_in, call->in, ctx.wq.lwm);
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

u16 cx_posted(const struct cx_ring *ring)
{
	return ring->pages ? cx_read_record(ring->record) - ring->next : 0;
}

/* Returns false, with a violation, if a part of the entry is not memory that it may use. */
static bool cx_read_buffer(struct cx_function *fn, const struct cx_ring *ring, u16 index,
			   bool linked, struct cx_buffer *buffer)
{
	const struct mlx5_wqe_data_seg *piece = cx_ring_entry(ring, index);
	u32 count = min_t(u32, BIT(ring->log_stride) / sizeof(*piece), CX_MAX_BUFFERS) - linked;
	struct kvec *vec = buffer->vec;

	buffer->length = 0;
	for (piece += linked; count-- && piece->lkey != CX_END_OF_LIST; piece++, vec++) {
		vec->iov_len = be32_to_cpu(piece->byte_count) & ~MLX5_HW_START_PADDING;
		/* mlx5 fills up a netdev's entries with empty pieces. */
		if (!vec->iov_len)
			break;
		vec->iov_base = cx_memory(fn, ring, piece, vec->iov_len);
		if (!vec->iov_base)
			return false;
		buffer->length += vec->iov_len;
	}
	return true;
}

static struct mlx5_cqe64 cx_describe_arrival(const struct cx_qp *qp,
					     const struct ibsim_packet *packet, u16 index)
{
	return (struct mlx5_cqe64) {
		.sop_drop_qpn = cpu_to_be32(qp->object.id),
		.wqe_counter = cpu_to_be16(index),
		.byte_cnt = cpu_to_be32(ibsim_received_length(&qp->base, packet)),
		.slid = cpu_to_be16(packet->slid),
		.ml_path = ibsim_arrival_bits(qp->base.port, packet),
		.flags_rqpn = cpu_to_be32((packet->has_grh ? CX_CQE_HAS_GRH : 0) |
					  FIELD_PREP(CX_CQE_SL, packet->sl) | packet->source_qpn),
		.immediate = packet->has_immediate ? packet->immediate : cpu_to_be32(packet->pkey),
	};
}

static void cx_deliver(struct cx_qp *qp, const struct ibsim_packet *packet,
		       const struct cx_buffer *buffer, struct cx_cq *cq, struct mlx5_cqe64 *cqe)
{
	if (ibsim_place(&qp->base, packet, buffer->vec) & IB_WC_IP_CSUM_OK)
		cqe->hds_ip_ext = CQE_L2_OK | CQE_L3_OK | CQE_L4_OK;
	cx_complete(cq, &qp->base, cqe,
		    packet->has_immediate ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_RESP_SEND);
}

/* Unlike a QP, a netdev's queue drops what is too long for it, and goes on. */
static enum ibsim_answer cx_receive_for_netdev(struct cx_qp *qp, const struct ibsim_packet *packet)
{
	/* Under ibsim_lock. */
	static u8 frame[IBSIM_MAX_MTU] __aligned(8);
	struct ibsim_counters *count = &qp->base.adapter->count;
	struct mlx5_cqe64 cqe = cx_describe_arrival(qp, packet, 0);
	struct cx_buffer buffer;
	struct cx_rq *rq;

	ibsim_gather(frame, packet, packet->length);
	rq = packet->length < IBSIM_ENCAP_LEN ? NULL : cx_steer(qp, frame, packet->length, &cqe);
	if (!rq || rq->state != MLX5_RQC_STATE_RDY || !cx_posted(&rq->ring) ||
	    !cx_read_buffer(qp->object.fn, &rq->ring, rq->ring.next, false, &buffer))
		return IBSIM_NAK_RNR;
	if (be32_to_cpu(cqe.byte_cnt) > buffer.length) {
		count->of[IBSIM_DROP_TOO_LONG]++;
		return IBSIM_NAK_INVALID;
	}
	cqe.wqe_counter = cpu_to_be16(rq->ring.next++);
	cqe.check_sum = (__force __be16)~ip_compute_csum(frame + IBSIM_ENCAP_LEN,
							 packet->length - IBSIM_ENCAP_LEN);
	count->of[IBSIM_NETDEV_RX]++;
	count->netdev_rx[rq->cq->base.vector]++;
	cx_deliver(qp, packet, &buffer, rq->cq, &cqe);
	return IBSIM_ACK;
}

/* Takes the next entry of a shared queue, which is known to have one, and returns its index. */
static u16 cx_take_shared(struct cx_rq *srq)
{
	const struct mlx5_wqe_srq_next_seg *link = cx_ring_entry(&srq->ring, srq->head);
	u16 index = srq->head;

	srq->head = be16_to_cpu(link->next_wqe_index);
	srq->ring.next++;
	ibsim_srq_check_limit(&srq->shared, cx_posted(&srq->ring));
	return index;
}

static enum ibsim_answer cx_receive_for_verbs(struct cx_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_qp *base = &qp->base;
	struct cx_rq *srq = base->ib.srq ? to_cx_srq(base->ib.srq) : NULL;
	struct cx_ring *ring = srq ? &srq->ring : &qp->receives;
	struct cx_cq *cq = to_cx_cq(base->ib.recv_cq);
	enum ib_wc_status status;
	struct cx_buffer buffer;
	struct mlx5_cqe64 cqe;
	u16 index;

	if (srq && srq->shared.failed)
		ibsim_qp_fatal(base);
	if (!cx_posted(ring) || base->attr.qp_state == IB_QPS_ERR)
		return IBSIM_NAK_RNR;
	index = srq ? cx_take_shared(srq) : ring->next++;
	if (srq && ibsim_fault(base->adapter, IBSIM_STRAND))
		return IBSIM_ACK;

	cqe = cx_describe_arrival(qp, packet, index);
	if (!cx_read_buffer(qp->object.fn, ring, index, srq, &buffer)) {
		status = IB_WC_LOC_PROT_ERR;
	} else if (!ibsim_message_fits(base, packet, buffer.length)) {
		status = IB_WC_LOC_LEN_ERR;
	} else {
		cx_deliver(qp, packet, &buffer, cq, &cqe);
		return IBSIM_ACK;
	}
	cx_complete_with_error(cq, base, &cqe, MLX5_CQE_RESP_ERR, status);
	ibsim_qp_set_error(base);
	return IBSIM_NAK_INVALID;
}

enum ibsim_answer cx_receive(struct ibsim_qp *base, const struct ibsim_packet *packet,
			     u16 pkey_index)
{
	struct cx_qp *qp = to_cx_qp(base);

	if (packet->operation != IBSIM_SEND)
		return IBSIM_NAK_ACCESS;
	if (base->ib.qp_type == IB_QPT_GSI)
		cx_note_join(qp->object.fn, packet);
	return base->hidden ? cx_receive_for_netdev(qp, packet) : cx_receive_for_verbs(qp, packet);
}

/* For a QP in ERR. Posting a receive rings no doorbell, so this has to be done again and again. */
void cx_flush_receives(struct cx_qp *qp)
{
	struct ibsim_qp *base = &qp->base;

	if (!qp->receives.pages)
		return;
	while (cx_posted(&qp->receives)) {
		struct mlx5_cqe64 cqe = {
			.sop_drop_qpn = cpu_to_be32(qp->object.id),
			.wqe_counter = cpu_to_be16(qp->receives.next++),
		};

		base->adapter->count.of[IBSIM_FLUSHED]++;
		cx_complete_with_error(to_cx_cq(base->ib.recv_cq), base, &cqe, MLX5_CQE_RESP_ERR,
				       IB_WC_WR_FLUSH_ERR);
	}
	cx_look_later(qp->object.fn);
}
