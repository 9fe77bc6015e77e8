// SPDX-License-Identifier: GPL-2.0
/* Posting work requests: they are checked and queued here, and no payload is touched. */
#include <linux/delay.h>

#include "ibsim.h"

/* Long enough for an emulated CPU to take a buffer through a whole receive. */
#define SPLIT_PAUSE_US 1500

static int store_sges(struct ibsim_adapter *adapter, const struct ibsim_queue *queue,
		      struct ibsim_wqe *wqe, const struct ib_sge *sge, u32 count)
{
	struct kvec *vec = wqe->vec;
	u64 length = 0;

	if (count > queue->max_sge)
		return ibsim_violation(adapter, "too many SGEs: %u on a queue of %u", count,
				       queue->max_sge);
	for (; count; count--, sge++) {
		if (!sge->length)
			continue;
		if (sge->lkey != queue->lkey)
			return ibsim_violation(adapter, "bad lkey %#x", sge->lkey);
		vec->iov_base = ibsim_dma_to_memory(adapter, sge);
		if (!vec->iov_base)
			return ibsim_violation(adapter, "bad DMA address %#llx", sge->addr);
		if (queue->bus_offset)
			ibsim_bus_addresses(queue, wqe)[vec - wqe->vec] = sge->addr;
		vec->iov_len = sge->length;
		length += sge->length;
		vec++;
	}
	if (length > IBSIM_MAX_MESSAGE)
		return ibsim_violation(adapter, "message of %llu bytes", length);
	wqe->length = length;
	wqe->vecs = vec - wqe->vec;
	return 0;
}

static struct ibsim_wqe *claim_slot(struct ibsim_queue *queue, u64 wr_id)
{
	struct ibsim_wqe *wqe;

	if (queue->posted - queue->freed == queue->size)
		return NULL;
	wqe = ibsim_slot(queue, queue->posted);
	*wqe = (struct ibsim_wqe) { .wr_id = wr_id };
	return wqe;
}

static bool is_posted(const struct ibsim_queue *queue, u64 wr_id)
{
	unsigned long n;

	for (n = queue->done; n != queue->posted; n++)
		if (ibsim_slot(queue, n)->wr_id == wr_id)
			return true;
	return false;
}

/*
 * As rdmavt does, let go of the queue before looking for the next request. The one just posted
 * can complete meanwhile, and another CPU can post its buffer again.
 */
static const struct ib_recv_wr *next_after_pause(const struct ib_recv_wr *wr, unsigned long *flags)
	__must_hold(&ibsim_lock)
{
	spin_unlock_irqrestore(&ibsim_lock, *flags);
	udelay(SPLIT_PAUSE_US);
	spin_lock_irqsave(&ibsim_lock, *flags);
	return READ_ONCE(wr->next);
}

static int post_receive(struct ibsim_adapter *adapter, struct ibsim_queue *queue,
			const struct ib_recv_wr *wr)
{
	struct ibsim_wqe *wqe = claim_slot(queue, wr->wr_id);
	int err;

	if (!wqe) {
		ibsim_violation(adapter, "receive queue overflow: %u slots", queue->size);
		return -ENOMEM;
	}
	if (adapter->flavour.split_chains && is_posted(queue, wr->wr_id))
		return ibsim_violation(adapter, "receive %#llx posted twice", wr->wr_id);
	err = store_sges(adapter, queue, wqe, wr->sg_list, wr->num_sge);
	if (err)
		return err;
	queue->posted++;
	return 0;
}

/*
 * @fault is IBSIM_FAULTS for the MAD layer, whose receives are neither refused nor counted.
 * May drop ibsim_lock, which the caller took with @flags.
 */
int ibsim_post_receives(struct ibsim_adapter *adapter, struct ibsim_queue *queue,
			unsigned int fault, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad, unsigned long *flags)
{
	bool mad = fault == IBSIM_FAULTS;
	int err = mad ? 0 : ibsim_refuses_post(adapter, fault);

	lockdep_assert_held(&ibsim_lock);
	while (wr && !err) {
		err = post_receive(adapter, queue, wr);
		if (err)
			break;
		adapter->count.of[IBSIM_POSTED_RECEIVES] += !mad;
		wr = adapter->flavour.split_chains && !mad ? next_after_pause(wr, flags) : wr->next;
	}
	if (err)
		*bad = wr;
	return err;
}

static int ibsim_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			   const struct ib_recv_wr **bad)
{
	struct ibsim_qp *qp = to_qp(ibqp);
	unsigned long flags;
	int err;

	spin_lock_irqsave(&ibsim_lock, flags);
	if (ibqp->srq || qp->attr.qp_state == IB_QPS_RESET) {
		*bad = wr;
		err = ibsim_violation(qp->adapter, "QP %u: receive posted %s", ibqp->qp_num,
				      ibqp->srq ? "past its SRQ" : "in RESET");
	} else {
		err = ibsim_post_receives(qp->adapter, &qp->rq,
					  qp->mad ? IBSIM_FAULTS : IBSIM_FAIL_POST_RECV, wr, bad,
					  &flags);
	}
	if (qp->attr.qp_state == IB_QPS_ERR)
		ibsim_schedule(qp);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return err;
}

static int store_destination(struct ibsim_qp *qp, struct ibsim_wqe *wqe, const struct ib_ud_wr *wr)
{
	if (!wr->ah || wr->ah->pd != qp->ib.pd || to_ah(wr->ah)->attr.port_num != qp->port->number)
		return ibsim_violation(qp->adapter, "QP %u: no AH, or one of another PD or port",
				       qp->ib.qp_num);
	if (qp->ib.qp_type == IB_QPT_GSI) {
		if (wr->pkey_index >= IBSIM_PKEYS)
			return ibsim_violation(qp->adapter, "QP 1: bad P_Key index");
		wqe->pkey_index = wr->pkey_index;
	}
	if (wqe->opcode == IB_WR_LSO) {
		if (wr->hlen <= 0 || wr->hlen > IBSIM_MAX_LSO_HEADER || wr->mss <= 0 ||
		    wr->mss > U16_MAX)
			return ibsim_violation(qp->adapter, "QP %u: LSO header of %d, MSS of %d",
					       qp->ib.qp_num, wr->hlen, wr->mss);
		memcpy(ibsim_lso_header(wqe), wr->header, wr->hlen);
		wqe->header_len = wr->hlen;
		wqe->mss = wr->mss;
	}
	wqe->remote_qpn = wr->remote_qpn & IBSIM_24_BITS;
	wqe->remote_qkey = wr->remote_qkey;
	wqe->ah = to_ah(wr->ah);
	wqe->ah->pending_sends++;
	return 0;
}

static int store_send(struct ibsim_qp *qp, struct ibsim_wqe *wqe, const struct ib_send_wr *wr)
{
	int err;

	if (wr->opcode != IB_WR_SEND && wr->opcode != IB_WR_SEND_WITH_IMM &&
	    !(wr->opcode == IB_WR_LSO && qp->lso))
		return ibsim_violation(qp->adapter, "QP %u: unsupported opcode %d", qp->ib.qp_num,
				       wr->opcode);
	if (wr->send_flags & IB_SEND_INLINE)
		return ibsim_violation(qp->adapter, "QP %u: inline data", qp->ib.qp_num);
	if ((wr->send_flags & IB_SEND_IP_CSUM) && !qp->adapter->flavour.csum)
		return ibsim_violation(qp->adapter, "QP %u: no checksum offload", qp->ib.qp_num);
	wqe->opcode = wr->opcode;
	wqe->flags = wr->send_flags | (qp->signal_all ? IB_SEND_SIGNALED : 0);
	wqe->immediate = wr->ex.imm_data;
	err = store_sges(qp->adapter, &qp->sq, wqe, wr->sg_list, wr->num_sge);
	if (!err && qp->transport == IBSIM_UD)
		err = store_destination(qp, wqe, ud_wr(wr));
	return err;
}

static int post_send(struct ibsim_qp *qp, const struct ib_send_wr *wr)
{
	enum ib_qp_state state = qp->attr.qp_state;
	u64 *count = qp->adapter->count.of;
	struct ibsim_wqe *wqe;
	int err;

	if (state < IB_QPS_RTS)
		return ibsim_violation(qp->adapter, "QP %u: send posted before RTS", qp->ib.qp_num);
	wqe = claim_slot(&qp->sq, wr->wr_id);
	if (!wqe) {
		ibsim_violation(qp->adapter, "QP %u: send queue overflow: %u slots", qp->ib.qp_num,
				qp->sq.size);
		return -ENOMEM;
	}
	/* In the error states a request is only flushed, whatever it asks for. */
	err = state == IB_QPS_RTS ? store_send(qp, wqe, wr) : 0;
	if (err)
		return err;
	qp->sq.posted++;
	if (!qp->mad) {
		count[IBSIM_PENDING_SENDS]++;
		count[IBSIM_SIGNALLED_SENDS] += !!(wqe->flags & IB_SEND_SIGNALED);
	}
	return 0;
}

static int ibsim_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			   const struct ib_send_wr **bad)
{
	struct ibsim_qp *qp = to_qp(ibqp);
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&ibsim_lock, flags);
	if (qp->adapter->fatal) {
		err = -EIO;
	} else if (!qp->mad) {
		qp->adapter->count.of[IBSIM_DOORBELLS]++;
		if (ibsim_fault(qp->adapter, IBSIM_FAIL_POST_SEND))
			err = -ENOMEM;
	} else if (ibsim_too_late_to_send(qp)) {
		err = -EIO;
	}
	while (wr && !err) {
		err = post_send(qp, wr);
		if (!err)
			wr = wr->next;
	}
	if (err)
		*bad = wr;
	ibsim_doorbell(qp);
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return err;
}

const struct ib_device_ops ibsim_post_ops = {
	.post_recv = ibsim_post_recv,
	.post_send = ibsim_post_send,
};
