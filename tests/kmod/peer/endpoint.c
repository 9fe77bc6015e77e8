// SPDX-License-Identifier: GPL-2.0
/* An endpoint's QP: sending on it, and reporting what it receives. */
#include <linux/wait_bit.h>

#include "peer.h"

#define PEER_RECEIVES	4
#define PEER_BUFFER_LEN	8192

struct peer_message {
	struct ib_cqe cqe;
	struct peer_endpoint *end;
	struct ib_sge sge;
	void *data;
	struct completion sent;
	enum ib_wc_status status;
};

static int peer_map(struct peer_message *message, size_t len, enum dma_data_direction direction)
{
	struct peer *peer = message->end->peer;

	message->sge = (struct ib_sge) {
		.addr = ib_dma_map_single(peer->device, message->data, len, direction),
		.length = len,
		.lkey = peer->pd->local_dma_lkey,
	};
	return ib_dma_mapping_error(peer->device, message->sge.addr);
}

static void peer_unmap(struct peer_message *message, enum dma_data_direction direction)
{
	ib_dma_unmap_single(message->end->peer->device, message->sge.addr, message->sge.length,
			    direction);
}

/* Frees @message if it fails. */
static int peer_post_receive(struct peer_message *message, bool wanted)
{
	struct ib_recv_wr wr = { .wr_cqe = &message->cqe, .sg_list = &message->sge, .num_sge = 1 };
	atomic_t *receives = &message->end->receives;

	if (wanted && !peer_map(message, PEER_BUFFER_LEN, DMA_FROM_DEVICE)) {
		if (!ib_post_recv(message->end->qp, &wr, NULL))
			return 0;
		peer_unmap(message, DMA_FROM_DEVICE);
	}
	kfree(message->data);
	kfree(message);
	if (atomic_dec_and_test(receives))
		wake_up_var(receives);
	return -EIO;
}

static void peer_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct peer_message *message = container_of(wc->wr_cqe, struct peer_message, cqe);
	size_t grh_len = message->end->id == PEER_UD_ID ? sizeof(struct ib_grh) : 0;
	size_t len = wc->byte_len - grh_len;

	peer_unmap(message, DMA_FROM_DEVICE);
	if (wc->status == IB_WC_SUCCESS)
		peer_report(message->end, "frame", len, message->data + grh_len, len);
	peer_post_receive(message, wc->status == IB_WC_SUCCESS);
}

int peer_fill_receives(struct peer_endpoint *end)
{
	int i, err = 0;

	for (i = 0; i < PEER_RECEIVES && !err; i++) {
		struct peer_message *message = kzalloc(sizeof(*message), GFP_KERNEL);

		if (!message)
			return -ENOMEM;
		message->cqe.done = peer_received;
		message->end = end;
		message->data = kmalloc(PEER_BUFFER_LEN, GFP_KERNEL);
		atomic_inc(&end->receives);
		err = peer_post_receive(message, message->data);
	}
	return err;
}

static void peer_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct peer_message *message = container_of(wc->wr_cqe, struct peer_message, cqe);

	message->status = wc->status;
	complete(&message->sent);
}

/* Waits for the completion, which the QP's finite retry counts ensure. */
int peer_send(struct peer_endpoint *end, struct ib_send_wr *wr, struct peer_bytes frame)
{
	struct peer_message message = { .cqe.done = peer_sent, .end = end, .data = frame.data };
	int err;

	if (!end || !READ_ONCE(end->ready))
		return -ENOTCONN;
	if (frame.len && peer_map(&message, frame.len, DMA_TO_DEVICE))
		return -ENOMEM;

	init_completion(&message.sent);
	wr->wr_cqe = &message.cqe;
	wr->sg_list = &message.sge;
	wr->num_sge = !!frame.len;
	wr->opcode = IB_WR_SEND;
	err = ib_post_send(end->qp, wr, NULL);
	if (!err)
		wait_for_completion(&message.sent);
	if (frame.len)
		peer_unmap(&message, DMA_TO_DEVICE);
	return err ?: message.status == IB_WC_SUCCESS ? 0 : -ECOMM;
}

int peer_send_ud(struct peer_endpoint *end, u16 lid, u32 qpn, struct peer_bytes frame)
{
	struct rdma_ah_attr attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = PEER_PORT };
	struct ib_ud_wr wr = { .remote_qpn = qpn, .remote_qkey = PEER_QKEY };
	int err;

	if (!end)
		return -ENOTCONN;

	rdma_ah_set_dlid(&attr, lid);
	wr.ah = rdma_create_ah(end->peer->pd, &attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(wr.ah))
		return PTR_ERR(wr.ah);
	err = peer_send(end, &wr.wr, frame);
	rdma_destroy_ah(wr.ah, RDMA_DESTROY_AH_SLEEPABLE);
	return err;
}

int peer_create_qp(struct peer_endpoint *end, enum ib_qp_type type)
{
	struct ib_qp_init_attr attr = {
		.send_cq = end->peer->cq,
		.recv_cq = end->peer->cq,
		.cap.max_send_wr = 1,
		.cap.max_recv_wr = PEER_RECEIVES,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = type,
	};
	struct ib_qp *qp = ib_create_qp(end->peer->pd, &attr);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	end->qp = qp;
	return 0;
}

static int peer_advance_ud(struct peer_endpoint *end, enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = { .qp_state = state, .port_num = PEER_PORT, .qkey = PEER_QKEY };

	return ib_modify_qp(end->qp, &attr, IB_QP_STATE | mask);
}

int peer_start_ud(struct peer_endpoint *end)
{
	int err = peer_create_qp(end, IB_QPT_UD) ?:
		  peer_advance_ud(end, IB_QPS_INIT, IB_QP_PORT | IB_QP_QKEY | IB_QP_PKEY_INDEX) ?:
		  peer_fill_receives(end) ?: peer_advance_ud(end, IB_QPS_RTR, 0) ?:
		  peer_advance_ud(end, IB_QPS_RTS, IB_QP_SQ_PSN);

	if (err)
		return err;
	end->ready = true;
	peer_report(end, "qpn", end->qp->qp_num, NULL, 0);
	return 0;
}

struct peer_endpoint *peer_endpoint_create(struct peer *peer, u32 first_id, u32 last_id)
{
	struct peer_endpoint *end = kzalloc(sizeof(*end), GFP_KERNEL);
	int err;

	if (!end)
		return ERR_PTR(-ENOMEM);

	end->peer = peer;
	err = xa_alloc(&peer->endpoints, &end->id, end, XA_LIMIT(first_id, last_id), GFP_KERNEL);
	if (!err)
		return end;
	kfree(end);
	return ERR_PTR(err);
}

void peer_endpoint_destroy(struct peer_endpoint *end)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (end->cm_id)
		ib_destroy_cm_id(end->cm_id);
	if (atomic_read(&end->receives) && !WARN_ON(ib_modify_qp(end->qp, &attr, IB_QP_STATE)))
		wait_var_event(&end->receives, !atomic_read(&end->receives));
	if (end->qp)
		ib_destroy_qp(end->qp);
	xa_erase(&end->peer->endpoints, end->id);
	kfree(end);
}
