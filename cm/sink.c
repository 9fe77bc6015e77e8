// SPDX-License-Identifier: GPL-2.0
/*
 * Getting buffers back from an idle SRQ. Only a message makes the adapter give one up, so a UD QP
 * on that SRQ, the sink, is sent empty datagrams from this port. They never reach the link.
 *
 * They also show whether the SRQ has any buffer left. A QP whose peer dies in the middle of a
 * message keeps one until it is closed, and a small ring that has lost all in this way would see no
 * load to grow by.
 */
#include <rdma/ib_cache.h>

#include "ipoib.h"
#include "cm/sink.h"

#define IPOIB_SINK_PAUSE 60

static int ipoib_sink_open(struct ipoib_dev *priv, struct ib_qp *sink)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.qkey = READ_ONCE(priv->ud_qp.qkey),
		.pkey_index = priv->identity.pkey_index,
		.port_num = priv->port_num,
	};
	int err;

	err = ib_modify_qp(sink, &attr, IB_QP_STATE | IB_QP_QKEY | IB_QP_PKEY_INDEX | IB_QP_PORT);
	attr.qp_state = IB_QPS_RTR;
	return err ?: ib_modify_qp(sink, &attr, IB_QP_STATE);
}

/* Returns NULL on failure. NAPI knows a sink by its lack of a context. */
static struct ib_qp *ipoib_sink_create(struct ipoib_channel *ch, struct ib_srq *srq)
{
	struct ib_qp_init_attr attr = {
		.send_cq = ipoib_channel_cq(ch),
		.recv_cq = ipoib_channel_cq(ch),
		.srq = srq,
		.cap.max_send_wr = 1,
		.cap.max_send_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_UD,
	};
	struct ib_qp *sink = ib_create_qp(ch->priv->pd, &attr);

	if (IS_ERR(sink))
		return NULL;
	if (!ipoib_sink_open(ch->priv, sink))
		return sink;

	ib_destroy_qp(sink);
	return NULL;
}

static struct ipoib_ah *ipoib_sink_path(struct ipoib_dev *priv)
{
	struct rdma_ah_attr attr = { .type = rdma_ah_find_type(priv->ca, priv->port_num) };
	const struct ib_gid_attr *source;

	rdma_ah_set_port_num(&attr, priv->port_num);
	rdma_ah_set_dlid(&attr, READ_ONCE(priv->port.lid));
	/* Virtual functions can share a LID. */
	if (rdma_is_grh_required(priv->ca, priv->port_num)) {
		source = rdma_find_gid_by_port(priv->ca, &priv->identity.gid, IB_GID_TYPE_IB,
					       priv->port_num, NULL);
		if (IS_ERR(source))
			return ERR_CAST(source);
		rdma_move_grh_sgid_attr(&attr, &priv->identity.gid, 0, 1, 0, source);
	}
	return ipoib_ah_create(priv, &attr, NULL);
}

/* Uses up @count buffers of the sink's SRQ, or fewer if anything fails. */
static void ipoib_sink_fill(struct ipoib_dev *priv, struct ib_qp *sink, unsigned int count)
{
	struct ipoib_ah *ah = ipoib_sink_path(priv);
	struct sk_buff_head frames;
	struct sk_buff *skb;

	if (IS_ERR(ah))
		return;

	__skb_queue_head_init(&frames);
	while (count-- && (skb = ipoib_frame_empty(ah, sink->qp_num)))
		__skb_queue_tail(&frames, skb);
	local_bh_disable();
	ipoib_sq_send(&priv->ud_qp.sq, &frames, IPOIB_NO_QUEUE, true);
	local_bh_enable();
	ipoib_ah_retire(priv, ah);
}

/* A limited member of a partition cannot send to itself, and the SM would hear of it. */
static bool ipoib_sink_is_reachable(struct ipoib_dev *priv)
{
	u16 pkey;

	return !ib_get_cached_pkey(priv->ca, priv->port_num, priv->identity.pkey_index, &pkey) &&
	       pkey & IPOIB_PKEY_FULL;
}

/* At each tick, before the ring is resized: learns from what became of the last datagrams. */
void ipoib_sink_look(struct ipoib_sink *sink, const struct ipoib_rq *rq, unsigned int users)
{
	unsigned int count = READ_ONCE(rq->count);

	if (sink->asked && sink->completions == READ_ONCE(rq->completions)) {
		if (users >= count && count < rq->max)
			sink->stranded = count;
		else
			sink->pause = IPOIB_SINK_PAUSE;
	}
	sink->stranded = min(sink->stranded, users);
}

/* After that: fetches the @surplus, or one buffer if the SRQ is silent and could have none. */
void ipoib_sink_ask(struct ipoib_sink *sink, struct ipoib_channel *ch, const struct ipoib_rq *rq,
		    unsigned int users, unsigned int surplus)
{
	bool silent = sink->completions == READ_ONCE(rq->completions);
	unsigned int count = surplus ?: silent && users >= READ_ONCE(rq->count);

	sink->completions = READ_ONCE(rq->completions);
	sink->asked = count && !sink->pause;
	sink->pause -= !!sink->pause;
	if (!sink->asked || !ipoib_sink_is_reachable(ch->priv))
		return;

	sink->qp = sink->qp ?: ipoib_sink_create(ch, rq->srq);
	if (sink->qp)
		ipoib_sink_fill(ch->priv, sink->qp, count);
}

/* The channel has no other QP left, and its SRQ is about to go. */
void ipoib_sink_destroy(struct ipoib_sink *sink, struct ipoib_channel *ch)
{
	if (!sink->qp)
		return;

	ipoib_channel_abandon(ch);
	ib_destroy_qp(sink->qp);
}
