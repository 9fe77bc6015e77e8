// SPDX-License-Identifier: GPL-2.0
/*
 * A ConnectX's send queues. Requests are read from the driver's ring into a queue of the kind that
 * the simulator's own verbs have, and are carried out from there. No payload is copied for that.
 */
#include "cx.h"

/* How many requests the device reads ahead, and so how many of a connection can be under way. */
#define CX_READ_AHEAD	256
#define CX_MAX_PIECES	32
/* A request is measured in units, and begins a block. */
#define CX_UNIT_BYTES	16
#define CX_UNITS	GENMASK(5, 0)
#define CX_INDEX	GENMASK(23, 8)
#define CX_AV_HAS_GRH	BIT(30)
#define CX_AV_FLOW	GENMASK(19, 0)
#define CX_AV_PATH_BITS	GENMASK(6, 0)
#define CX_HEADER_BYTES	GENMASK(9, 0)

/* A request in the driver's ring. The places count bytes. */
struct cx_reader {
	struct cx_qp *qp;
	struct ibsim_wqe *wqe;
	u32 at, end;
};

u8 cx_alloc_sends(struct cx_qp *qp)
{
	bool datagrams = qp->base.transport == IBSIM_UD;
	u32 blocks = BIT(qp->sends.log_size);

	qp->base.attr.cap.max_send_wr = blocks;
	return ibsim_queue_init(&qp->base.sq, qp->base.adapter, min_t(u32, blocks, CX_READ_AHEAD),
				CX_MAX_PIECES,
				datagrams ? IBSIM_MAX_LSO_HEADER + sizeof(struct ibsim_ah) : 0) ?
	       CX_STATUS(NO_RES_ERR) : 0;
}

static void *cx_next_segment(struct cx_reader *reader, u32 bytes)
{
	void *segment = cx_ring_byte(&reader->qp->sends, reader->at);

	reader->at += bytes;
	return segment;
}

static int cx_bad_request(struct cx_reader *reader, const char *what)
{
	return ibsim_violation(reader->qp->base.adapter, "QP %u: %s", reader->qp->base.ib.qp_num,
			       what);
}

static int cx_add_piece(struct cx_reader *reader, void *start, u32 length)
{
	struct ibsim_wqe *wqe = reader->wqe;
	struct kvec *last = &wqe->vec[wqe->vecs] - 1;

	if (wqe->vecs && last->iov_base + last->iov_len == start)
		last->iov_len += length;
	else if (wqe->vecs < CX_MAX_PIECES)
		wqe->vec[wqe->vecs++] = (struct kvec) { start, length };
	else
		return cx_bad_request(reader, "too many SGEs");
	wqe->length += length;
	return 0;
}

/* Takes bytes from the ring, which can wrap after any block. They are copied if @to is set. */
static int cx_read_inline(struct cx_reader *reader, u32 length, u8 *to)
{
	int err = reader->at + length > reader->end ? cx_bad_request(reader, "cut short") : 0;
	u32 step;

	for (; length && !err; length -= step) {
		step = min(length, MLX5_SEND_WQE_BB - reader->at % MLX5_SEND_WQE_BB);
		if (to)
			to = memcpy(to, cx_next_segment(reader, step), step) + step;
		else
			err = cx_add_piece(reader, cx_next_segment(reader, step), step);
	}
	reader->at = ALIGN(reader->at, CX_UNIT_BYTES);
	return err;
}

static int cx_read_pieces(struct cx_reader *reader)
{
	const struct mlx5_wqe_data_seg *piece;
	struct cx_qp *qp = reader->qp;
	void *memory;
	int err = 0;
	u32 length;

	while (reader->at < reader->end && !err) {
		piece = cx_next_segment(reader, sizeof(piece->byte_count));
		length = be32_to_cpu(piece->byte_count);
		if (length & MLX5_INLINE_SEG) {
			err = cx_read_inline(reader, length & ~MLX5_INLINE_SEG, NULL);
			continue;
		}
		reader->at += sizeof(*piece) - sizeof(piece->byte_count);
		memory = cx_memory(qp->object.fn, &qp->sends, piece, length);
		err = memory ? cx_add_piece(reader, memory, length) : -EFAULT;
	}
	return err;
}

/* The address is kept at the end of the request's slot. */
static void cx_read_address(struct cx_reader *reader)
{
	const struct mlx5_av *av = cx_next_segment(reader, sizeof(*av));
	struct ibsim_qp *base = &reader->qp->base;
	struct ibsim_wqe *wqe = reader->wqe;
	u32 route = be32_to_cpu(av->grh_gid_fl);

	wqe->ah = (void *)wqe + base->sq.stride - sizeof(*wqe->ah);
	wqe->ah->attr = (struct rdma_ah_attr) {
		.type = RDMA_AH_ATTR_TYPE_IB,
		.ib.dlid = be16_to_cpu(av->rlid),
		.ib.src_path_bits = av->fl_mlid & CX_AV_PATH_BITS,
		.sl = av->stat_rate_sl & 0xf,
		.ah_flags = route & CX_AV_HAS_GRH ? IB_AH_GRH : 0,
		.grh.flow_label = route & CX_AV_FLOW,
		.grh.hop_limit = av->hop_limit,
		.grh.traffic_class = av->tclass,
	};
	memcpy(&wqe->ah->attr.grh.dgid, av->rgid, sizeof(av->rgid));
	wqe->remote_qpn = be32_to_cpu(av->dqp_dct) & IBSIM_24_BITS;
	wqe->remote_qkey = be32_to_cpu(av->key.qkey.qkey);
	wqe->pkey_index = base->attr.pkey_index;
}

/* With LSO, the bytes in the ring are the header of every segment. They go to @header. */
static int cx_read_offloads(struct cx_reader *reader, bool lso, u8 *header)
{
	struct ibsim_wqe *wqe = reader->wqe;
	const struct mlx5_wqe_eth_seg *offloads;
	u32 length;

	/* A unit of padding comes first. */
	reader->at += CX_UNIT_BYTES;
	offloads = cx_next_segment(reader, offsetof(struct mlx5_wqe_eth_seg, inline_hdr.start));
	length = be16_to_cpu(offloads->inline_hdr.sz) & CX_HEADER_BYTES;
	if (offloads->cs_flags)
		wqe->flags |= IB_SEND_IP_CSUM;
	if (!lso)
		return cx_read_inline(reader, length, NULL);
	if (!length || length > IBSIM_MAX_LSO_HEADER || !offloads->mss)
		return cx_bad_request(reader, "LSO with a bad header or MSS");
	wqe->mss = be16_to_cpu(offloads->mss);
	wqe->header_len = length;
	return cx_read_inline(reader, length, header);
}

static int cx_read_request(struct cx_reader *reader, const struct mlx5_wqe_ctrl_seg *control)
{
	u8 header[IBSIM_MAX_LSO_HEADER], opcode = be32_to_cpu(control->opmod_idx_opcode);
	const struct ibsim_qp *base = &reader->qp->base;
	bool lso = opcode == MLX5_OPCODE_LSO && base->lso;
	struct ibsim_wqe *wqe = reader->wqe;
	int err;

	if (opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_SEND_IMM && !lso)
		return cx_bad_request(reader, "unsupported opcode");
	wqe->opcode = opcode == MLX5_OPCODE_SEND_IMM ? IB_WR_SEND_WITH_IMM : IB_WR_SEND;
	wqe->immediate = control->imm;
	if (base->transport == IBSIM_UD)
		cx_read_address(reader);
	err = (base->lso ? cx_read_offloads(reader, lso, header) : 0) ?: cx_read_pieces(reader);
	if (!err && lso)
		memcpy(ibsim_lso_header(wqe), header, wqe->header_len);
	return err;
}

static void cx_count_request(struct cx_qp *qp, const struct ibsim_wqe *wqe)
{
	struct ibsim_counters *count = &qp->base.adapter->count;

	if (qp->base.mad)
		return;
	count->of[IBSIM_PENDING_SENDS]++;
	if (!qp->underlay) {
		count->of[IBSIM_SIGNALLED_SENDS] += !!(wqe->flags & IB_SEND_SIGNALED);
		return;
	}
	qp->underlay->base.sent++;
	count->of[IBSIM_NETDEV_TX]++;
	count->netdev_tx[to_cq(qp->base.ib.send_cq)->vector]++;
}

/* Returns false if the request has to wait. One that does nothing completes in its turn. */
static bool cx_take_request(struct cx_qp *qp, const struct mlx5_wqe_ctrl_seg *control, u32 bytes)
{
	struct cx_reader reader = { qp, .at = qp->sends.next * MLX5_SEND_WQE_BB };
	struct ibsim_wqe bare = {
		.wr_id = be32_to_cpu(control->opmod_idx_opcode),
		.flags = control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE ? IB_SEND_SIGNALED : 0,
	};
	struct ibsim_qp *base = &qp->base;
	struct ibsim_queue *sq = &base->sq;
	bool running = base->attr.qp_state == IB_QPS_RTS;

	if ((u8)bare.wr_id == MLX5_OPCODE_NOP) {
		if (bare.flags && sq->done == sq->posted)
			cx_report_send(base, &bare, running ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
		return !bare.flags || sq->done == sq->posted;
	}
	if (sq->posted - sq->done == sq->size)
		return false;

	reader.wqe = ibsim_slot(sq, sq->posted++);
	*reader.wqe = bare;
	reader.end = reader.at + bytes;
	reader.at += sizeof(*control);
	cx_count_request(qp, reader.wqe);
	/* In the error states a request is only flushed, whatever it asks for. */
	if (running && cx_read_request(&reader, control))
		ibsim_qp_fatal(base);
	ibsim_schedule(base);
	return true;
}

static void cx_take_requests(struct cx_qp *qp)
{
	const struct mlx5_wqe_ctrl_seg *control;
	struct cx_ring *ring = &qp->sends;
	u32 bytes;

	while ((u16)ring->next != qp->rung) {
		control = cx_ring_entry(ring, ring->next);
		bytes = (be32_to_cpu(control->qpn_ds) & CX_UNITS) * CX_UNIT_BYTES;
		if (!bytes || FIELD_GET(CX_INDEX, be32_to_cpu(control->opmod_idx_opcode)) !=
			      (u16)ring->next) {
			ibsim_violation(qp->base.adapter, "QP %u: send queue overflow",
					qp->base.ib.qp_num);
			ring->next = qp->rung;
		} else if (cx_take_request(qp, control, bytes)) {
			ring->next += DIV_ROUND_UP(bytes, MLX5_SEND_WQE_BB);
		} else {
			return;
		}
	}
}

static void cx_hear_queue(struct cx_qp *qp)
{
	struct ibsim_qp *base = &qp->base;
	u16 posted = cx_read_record(qp->sends.record);

	if (posted == qp->rung)
		return;
	qp->rung = posted;
	base->adapter->count.of[IBSIM_DOORBELLS] += !base->mad && base->sq.size;
	if (qp->underlay) {
		base->attr.pkey_index = qp->underlay->base.attr.pkey_index;
		base->attr.qkey = qp->underlay->base.attr.qkey;
	}
	cx_take_requests(qp);
}

/* Some send queue's doorbell has rung. */
void cx_hear_sends(struct cx_function *fn)
{
	struct cx_qp *qp;

	list_for_each_entry(qp, &fn->qps, node) {
		if (qp->sends.pages && qp->base.attr.qp_state >= IB_QPS_RTS)
			cx_hear_queue(qp);
		if (qp->base.attr.qp_state == IB_QPS_ERR)
			cx_flush_receives(qp);
	}
}

u32 cx_serve(struct ibsim_qp *base)
{
	struct cx_qp *qp = to_cx_qp(base);
	u32 bytes;

	if (base->hidden)
		return 0;
	if (base->attr.qp_state == IB_QPS_ERR)
		cx_flush_receives(qp);
	bytes = ibsim_serve(base);
	cx_take_requests(qp);
	return bytes;
}

void cx_report_send(struct ibsim_qp *base, const struct ibsim_wqe *wqe, enum ib_wc_status status)
{
	struct cx_cq *cq = to_cx_cq(base->ib.send_cq);
	struct mlx5_cqe64 cqe = {
		.sop_drop_qpn = cpu_to_be32((u8)wqe->wr_id << 24 | to_cx_qp(base)->object.id),
		.wqe_counter = cpu_to_be16(FIELD_GET(CX_INDEX, wqe->wr_id)),
	};

	if (status)
		cx_complete_with_error(cq, base, &cqe, MLX5_CQE_REQ_ERR, status);
	else
		cx_complete(cq, base, &cqe, MLX5_CQE_REQ);
}
