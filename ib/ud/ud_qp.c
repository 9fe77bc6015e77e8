// SPDX-License-Identifier: GPL-2.0
/*
 * The UD QP: making, starting and draining it. Every interface has a UD QP. On an interface with a
 * provider, the UD QP carries only the traffic that the provider does not take over.
 */
#include <linux/iopoll.h>
#include <linux/rtnetlink.h>

#include "ipoib.h"

/* A QP cannot grow, so it is made large enough for the ring sizes that ethtool is likely to set. */
#define IPOIB_UD_MIN_SEND_WR	256U
#define IPOIB_UD_MIN_RECV_WR	1024U
/* The fragments of one packet arrive together, and UD drops a datagram that finds no buffer. */
#define IPOIB_UD_MIN_BUFFERS	64U
/*
 * The pools keep this much for reuse. The amount is large because a program that reads its socket
 * returns the pages of a whole socket receive queue at once.
 */
#define IPOIB_UD_POOL_BYTES	SZ_8M
#define IPOIB_UD_DRAIN_US	(2 * USEC_PER_SEC)
#define IPOIB_UD_MODIFY_TRIES	8
/* SGEs for an skb's head and the default MAX_SKB_FRAGS. A kernel can be built with more. */
#define IPOIB_UD_USUAL_SGES	18U
#define IPOIB_MLX5_HEADER_BYTES	96
#define IPOIB_MLX5_SGE_BYTES	16
#define IPOIB_MLX5_BLOCK_BYTES	64

static void ipoib_ud_send_failed(struct ipoib_sq *sq, const char *why)
{
	if (sq->open)
		ipoib_warn(sq->ch->priv, "a datagram could not be sent: %s\n", why);
}

static void ipoib_ud_send_drained(struct ipoib_sq *sq)
{
	ipoib_port_notify(sq->ch->priv, IPOIB_PORT_UD_HALTED);
}

static const struct ipoib_sq_ops ipoib_ud_sq_ops = {
	.failed = ipoib_ud_send_failed,
	.drained = ipoib_ud_send_drained,
};

static void ipoib_ud_cq_failed(struct ipoib_channel *ch)
{
	WRITE_ONCE(ch->priv->ud_qp.cq_failed, true);
	ipoib_port_notify(ch->priv, IPOIB_PORT_UD_FAILED);
}

static void ipoib_ud_qp_event(struct ib_event *event, void *priv)
{
	if (event->event == IB_EVENT_QP_FATAL || event->event == IB_EVENT_QP_REQ_ERR ||
	    event->event == IB_EVENT_QP_ACCESS_ERR)
		ipoib_port_notify(priv, IPOIB_PORT_UD_FAILED);
}

static int ipoib_ud_create_cq(struct ipoib_dev *priv)
{
	struct ipoib_ud_qp *ud = &priv->ud_qp;

	WRITE_ONCE(ud->cq_failed, false);
	return ipoib_channel_create_cq(priv->channels.ud, ud->max_send_wr, ud->max_recv_wr,
				       ipoib_ud_cq_failed);
}

static struct ib_qp_init_attr ipoib_ud_describe_qp(struct ipoib_dev *priv)
{
	struct ib_cq *cq = ipoib_channel_cq(priv->channels.ud);
	struct ipoib_ud_qp *ud = &priv->ud_qp;
	struct ib_qp_init_attr attr = {
		.event_handler = ipoib_ud_qp_event,
		.qp_context = priv,
		.send_cq = cq,
		.recv_cq = cq,
		.cap.max_send_wr = ud->max_send_wr,
		.cap.max_recv_wr = ud->max_recv_wr,
		.cap.max_send_sge = ud->max_sge,
		.cap.max_recv_sge = ud->max_recv_sge,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_UD,
		.create_flags = ud->create_flags | (ud->offloads ? IB_QP_CREATE_IPOIB_UD_LSO : 0),
	};

	if (priv->ca->attrs.device_cap_flags & IB_DEVICE_MANAGED_FLOW_STEERING)
		attr.create_flags |= IB_QP_CREATE_NETIF_QP;
	if (priv->ca->attrs.kernel_cap_flags & IBK_BLOCK_MULTICAST_LOOPBACK)
		attr.create_flags |= IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	return attr;
}

static int ipoib_ud_create_qp(struct ipoib_dev *priv)
{
	struct ib_qp_init_attr attr = ipoib_ud_describe_qp(priv);
	struct ib_qp *qp = ib_create_qp(priv->pd, &attr);

	if (IS_ERR(qp))
		return PTR_ERR(qp);

	priv->ud_qp.qp = qp;
	priv->ud_qp.least_buffers = 0;
	return 0;
}

/*
 * Returns the most sends that a QP can have, at @sges SGEs each. On mlx5, max_qp_wr counts blocks,
 * and one send takes several blocks. mlx5 logs a message when it is asked for a QP that needs more.
 */
static unsigned int ipoib_ud_most_sends(const struct ib_device *ca, unsigned int sges)
{
	if (ca->ops.driver_id != RDMA_DRIVER_MLX5)
		return ca->attrs.max_qp_wr;
	return ca->attrs.max_qp_wr / DIV_ROUND_UP(IPOIB_MLX5_HEADER_BYTES +
						  sges * IPOIB_MLX5_SGE_BYTES,
						  IPOIB_MLX5_BLOCK_BYTES);
}

static void ipoib_ud_read_limits(struct ipoib_dev *priv)
{
	const struct ib_device_attr *attrs = &priv->ca->attrs;
	unsigned int max_wr = min(attrs->max_qp_wr, attrs->max_cqe / 2);
	struct ipoib_ud_qp *ud = &priv->ud_qp;

	ud->max_recv_wr = min(max(priv->config.rx_ring, IPOIB_UD_MIN_RECV_WR), max_wr);
	ud->max_sge = min_t(unsigned int, attrs->max_send_sge, MAX_SKB_FRAGS + 1);
	ud->max_send_wr = min3(max(priv->config.tx_ring, IPOIB_UD_MIN_SEND_WR), max_wr,
			       ipoib_ud_most_sends(priv->ca, ud->max_sge));
	/* Enough SGEs for a receive buffer that is made of single pages. */
	ud->max_recv_sge = min(attrs->max_recv_sge,
			       rdma_core_cap_opa_port(priv->ca, priv->port_num) ? 3 : 2);
	ud->rx_csum = attrs->device_cap_flags & IB_DEVICE_UD_IP_CSUM;
	/* mlx5 silently skips the checksum on a QP that was made without LSO. */
	ud->offloads = ud->rx_csum && attrs->kernel_cap_flags & IBK_UD_TSO;
}

/*
 * An adapter need not allow its maximum of work requests and its maximum of SGEs in the same QP.
 * After the adapter has refused the QP, this lowers one of the two numbers. Returns false if
 * neither can go lower.
 */
static bool ipoib_ud_shrink_request(struct ipoib_dev *priv)
{
	struct ipoib_ud_qp *ud = &priv->ud_qp;

	if (ud->max_sge > IPOIB_UD_USUAL_SGES)
		ud->max_sge = IPOIB_UD_USUAL_SGES;
	else if (ud->max_send_wr > IPOIB_UD_MIN_SEND_WR)
		ud->max_send_wr = max(ud->max_send_wr / 2, IPOIB_UD_MIN_SEND_WR);
	else
		return false;

	netdev_info(priv->dev, "the adapter refuses the UD QP; asking for %u sends of %u SGEs\n",
		    ud->max_send_wr, ud->max_sge);
	return true;
}

/* Creates the UD QP and its CQ. @flags are added to the QP's create flags. */
int ipoib_ud_qp_create(struct ipoib_dev *priv, u32 flags)
{
	struct ipoib_channel *ch = priv->channels.ud;
	int err;

	priv->ud_qp.create_flags = flags;
	priv->ud_qp.qkey = IPOIB_USUAL_QKEY;
	INIT_LIST_HEAD(&priv->ud_qp.classes);
	ipoib_ud_read_limits(priv);
	ipoib_sq_init(&priv->ud_qp.sq, ch, IPOIB_UD, &ipoib_ud_sq_ops, NULL);
	err = ipoib_ud_create_cq(priv);
	if (err)
		return err;

	do {
		err = ipoib_ud_create_qp(priv);
	} while (err && ipoib_ud_shrink_request(priv));
	if (err)
		ipoib_channel_destroy_cq(ch);
	return err;
}

static void ipoib_ud_free_rings(struct ipoib_dev *priv)
{
	ipoib_sq_release(&priv->ud_qp.sq);
	ipoib_rq_destroy(priv->ud_qp.rq);
	priv->ud_qp.rq = NULL;
	ipoib_pools_destroy(&priv->channels.ud->recv.pools);
}

void ipoib_ud_qp_destroy(struct ipoib_dev *priv)
{
	if (!priv->ud_qp.qp)
		return;

	ib_destroy_qp(priv->ud_qp.qp);
	priv->ud_qp.qp = NULL;
	ipoib_ud_free_rings(priv);
	ipoib_channel_destroy_cq(priv->channels.ud);
}

/*
 * The QP is lost if it could not be made, or if its CQ has failed: such a CQ completes nothing
 * more, and a QP cannot be moved to another CQ.
 */
bool ipoib_ud_qp_is_lost(const struct ipoib_dev *priv)
{
	return !priv->ud_qp.qp || READ_ONCE(priv->ud_qp.cq_failed);
}

/*
 * Replaces a lost QP and its CQ. The QP must not be attached to any group. The old QP and CQ are
 * destroyed first, because the adapter may have no room for both old and new. After an error the QP
 * is still lost.
 */
int ipoib_ud_qp_renew(struct ipoib_dev *priv)
{
	int err;

	ASSERT_RTNL();

	if (!ipoib_ud_qp_is_lost(priv))
		return 0;

	if (priv->ud_qp.qp) {
		ipoib_channel_abandon(priv->channels.ud);
		ipoib_ud_qp_stop(priv, false);
		ipoib_ud_qp_destroy(priv);
	}
	err = ipoib_ud_create_cq(priv) ?: ipoib_ud_create_qp(priv);
	if (err) {
		ipoib_warn(priv, "cannot replace the UD QP: %pe\n", ERR_PTR(err));
		ipoib_channel_destroy_cq(priv->channels.ud);
	}
	return err;
}

static int ipoib_ud_modify(struct ipoib_dev *priv, struct ib_qp *qp, enum ib_qp_state state,
			   int mask)
{
	struct ib_qp_attr attr = {
		.qp_state = state,
		.qkey = priv->ud_qp.qkey,
		.pkey_index = priv->identity.pkey_index,
		.port_num = priv->port_num,
	};

	return ib_modify_qp(qp, &attr, IB_QP_STATE | mask);
}

static int ipoib_ud_to_init(struct ipoib_dev *priv, struct ib_qp *qp)
{
	return ipoib_ud_modify(priv, qp, IB_QPS_INIT, IB_QP_QKEY | IB_QP_PKEY_INDEX | IB_QP_PORT);
}

static int ipoib_ud_to_rts(struct ipoib_dev *priv, struct ib_qp *qp)
{
	return ipoib_ud_modify(priv, qp, IB_QPS_RTR, 0) ?:
	       ipoib_ud_modify(priv, qp, IB_QPS_RTS, IB_QP_SQ_PSN);
}

/*
 * For the transitions to ERR and RESET. A firmware command can fail for a moment, for example for
 * lack of memory, and a QP that cannot be reset keeps its buffers and cannot be started again. The
 * exact number of tries does not matter: it only bounds the loop.
 */
static int ipoib_ud_modify_with_retries(struct ipoib_dev *priv, enum ib_qp_state state)
{
	int err, tries = IPOIB_UD_MODIFY_TRIES;

	do {
		err = ipoib_ud_modify(priv, priv->ud_qp.qp, state, 0);
	} while (err && --tries);
	return err;
}

/* Whether the interface's address names the UD QP, as opposed to a provider's own QP. */
bool ipoib_ud_qp_receives(const struct ipoib_dev *priv)
{
	return !priv->provider.own_qpn || READ_ONCE(priv->ud.why_verbs);
}

static int ipoib_ud_alloc_rings(struct ipoib_dev *priv)
{
	unsigned int buffers = max(priv->config.rx_ring, IPOIB_UD_MIN_BUFFERS);
	struct ipoib_channel *ch = priv->channels.ud;
	struct ipoib_ud_qp *ud = &priv->ud_qp;
	struct ipoib_rx_layout layout;
	int err;

	ipoib_rx_layout_ud(&layout, priv->identity.max_ud_mtu + IPOIB_ENCAP_LEN,
			   ud->max_recv_sge);
	err = ipoib_pools_create(ch, layout.large, ipoib_rq_affordable(IPOIB_UD_POOL_BYTES));
	if (err)
		return err;

	/*
	 * Even a QP that receives nothing gets one buffer, because posting that buffer reveals a
	 * dead adapter.
	 */
	buffers = ipoib_ud_qp_receives(priv) ? min(buffers, ud->max_recv_wr) : 1;
	ud->rq = ipoib_rq_create(ch, ud->qp, &layout, buffers, ud->least_buffers);
	if (!ud->rq)
		ipoib_ud_free_rings(priv);
	return ud->rq ? 0 : -ENOMEM;
}

static int ipoib_ud_bring_up(struct ipoib_dev *priv)
{
	struct ipoib_ud_qp *ud = &priv->ud_qp;

	return ipoib_ud_to_init(priv, ud->qp) ?:
	       ipoib_rq_post_idle(ud->rq) ?:
	       ipoib_ud_to_rts(priv, ud->qp) ?:
	       ipoib_sq_open(&ud->sq, ud->qp, min(priv->config.tx_ring, ud->max_send_wr),
			     ud->max_sge);
}

/* The QP of a QoS class is like the running UD QP, but only sends. */
static int ipoib_ud_start_class(struct ipoib_dev *priv, u16 qos)
{
	struct ib_qp_init_attr attr = ipoib_ud_describe_qp(priv);
	struct ib_qp *qp;
	int err;

	attr.cap.max_send_wr = priv->ud_qp.sq.depth;
	attr.cap.max_recv_wr = 1;
	attr.create_flags &= IB_QP_CREATE_IPOIB_UD_LSO;
	qp = ib_create_qp(priv->pd, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);

	err = ipoib_ud_to_init(priv, qp) ?: ipoib_ud_to_rts(priv, qp) ?:
	      ipoib_ud_class_add(priv, qp, qos);
	if (err)
		ib_destroy_qp(qp);
	return err;
}

/**
 * ipoib_ud_qp_follow_classes() - give each QoS class of the settings a new QP for its datagrams
 * @priv: the interface
 *
 * The classes' old QPs are destroyed. New QPs are made only if the UD QP is running and the back
 * end is plain verbs.
 *
 * Context: Under RTNL; sleeps.
 */
void ipoib_ud_qp_follow_classes(struct ipoib_dev *priv)
{
	unsigned int i;
	int err;

	ipoib_ud_classes_stop(priv);
	if (!priv->ud_qp.sq.open || !priv->ud.why_verbs)
		return;

	for (i = 0; i < TC_MAX_QUEUE; i++) {
		u16 qos = ipoib_class_qos(priv, i);

		if (!qos || ipoib_ud_class_ring(priv, qos))
			continue;
		err = ipoib_ud_start_class(priv, qos);
		if (err)
			ipoib_warn(priv, "QoS class %u shares the UD QP, for want of its own: %pe\n",
				   qos, ERR_PTR(err));
	}
}

/*
 * Gives the QP its rings, and brings it to RTS. A QP that is already running is stopped first, and
 * keeps its number and its groups. Returns -EBUSY if the QP could not be reset.
 */
int ipoib_ud_qp_start(struct ipoib_dev *priv)
{
	int err;

	ASSERT_RTNL();

	ipoib_ud_qp_stop(priv, true);
	if (priv->ud_qp.rq)
		return -EBUSY;

	err = ipoib_ud_alloc_rings(priv) ?: ipoib_ud_bring_up(priv);
	if (err)
		ipoib_ud_qp_stop(priv, true);
	else
		ipoib_ud_qp_follow_classes(priv);
	return err;
}

/* Whether no further completion is to be expected. */
static bool ipoib_ud_is_drained(struct ipoib_ud_qp *ud)
{
	return READ_ONCE(ud->cq_failed) ||
	       (ipoib_rq_is_drained(ud->rq) && !ipoib_sq_is_busy(&ud->sq));
}

/*
 * rdmavt implements the verbs of hfi1 and qib. Unlike other drivers, rdmavt does not empty a QP's
 * receive queue when the QP is reset.
 */
static bool ipoib_ud_is_on_rdmavt(const struct ipoib_dev *priv)
{
	return priv->ca->ops.driver_id == RDMA_DRIVER_HFI1 ||
	       priv->ca->ops.driver_id == RDMA_DRIVER_QIB;
}

static int ipoib_ud_reset(struct ipoib_dev *priv)
{
	int err = ipoib_ud_modify_with_retries(priv, IB_QPS_RESET);

	if (!err)
		ipoib_channel_sweep(priv->channels.ud);
	return err;
}

static int ipoib_ud_finish_rdmavt_reset(struct ipoib_dev *priv)
{
	struct ipoib_ud_qp *ud = &priv->ud_qp;

	/*
	 * Across a reset, rdmavt remembers how many receives were posted, and later takes that many
	 * without checking the queue. If the next ring posted fewer, a burst would be written to
	 * old, freed buffers.
	 */
	ud->least_buffers = ud->rq->count;
	if (ipoib_rq_is_drained(ud->rq))
		return 0;

	/*
	 * On rdmavt only a flush removes posted receives. Some are left, because there was no flush
	 * or the flush overtook receives that were being posted, so flush and reset again.
	 */
	return ipoib_ud_to_init(priv, ud->qp) ?:
	       ipoib_ud_modify_with_retries(priv, IB_QPS_ERR) ?: ipoib_ud_reset(priv);
}

/*
 * Drains and resets the QP, and frees its rings. @drain is false if the adapter has died, and so
 * may never flush the QP. If the adapter refuses the reset, the rings are kept, and ud_qp.rq stays
 * set.
 */
void ipoib_ud_qp_stop(struct ipoib_dev *priv, bool drain)
{
	struct ipoib_ud_qp *ud = &priv->ud_qp;
	bool drained;

	ASSERT_RTNL();

	if (!ud->rq)
		return;

	ipoib_sq_close(&ud->sq);
	ipoib_ud_classes_stop(priv);
	ipoib_rq_close(ud->rq);
	/* Waits for a poll that may still be reposting buffers. */
	synchronize_net();

	if (drain && !ipoib_ud_is_drained(ud) && !ipoib_ud_modify_with_retries(priv, IB_QPS_ERR) &&
	    read_poll_timeout(ipoib_ud_is_drained, drained, drained, 500, IPOIB_UD_DRAIN_US, false,
			      ud))
		ipoib_warn(priv, "the adapter did not flush the UD QP\n");

	/* Until the QP is reset the adapter may write to its buffers, so they cannot be freed. */
	if (ipoib_ud_reset(priv) ||
	    (ipoib_ud_is_on_rdmavt(priv) && ipoib_ud_finish_rdmavt_reset(priv))) {
		ipoib_warn(priv, "the adapter refuses to reset the UD QP\n");
		return;
	}
	ipoib_ud_free_rings(priv);
}

/* Gives the running UD QP the broadcast group's Q_Key. Call under RTNL; sleeps. */
int ipoib_ud_qp_set_qkey(struct ipoib_dev *priv, u32 qkey)
{
	u32 old = priv->ud_qp.qkey;
	int err;

	if (qkey == old)
		return 0;

	priv->ud_qp.qkey = qkey;
	err = ipoib_ud_modify(priv, priv->ud_qp.qp, IB_QPS_RTS, IB_QP_QKEY);
	if (err)
		priv->ud_qp.qkey = old;
	else
		ipoib_ud_qp_follow_classes(priv);
	return err;
}

static int ipoib_ud_resume_ring(struct ipoib_sq *sq)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int err;

	/* A ring that still has failed sends to reap asks to be resumed again once it is empty. */
	if (!READ_ONCE(sq->halted) || data_race(ipoib_sq_in_flight(sq)))
		return 0;

	err = ib_query_qp(sq->qp, &attr, IB_QP_STATE, &init);
	if (!err && attr.qp_state == IB_QPS_SQE)
		err = ipoib_ud_modify(sq->ch->priv, sq->qp, IB_QPS_RTS, 0);
	else if (!err && attr.qp_state != IB_QPS_RTS)
		err = -EIO;
	if (!err)
		ipoib_sq_resume(sq);
	return err;
}

/**
 * ipoib_ud_qp_resume() - go on sending after a failed send has left a UD QP in SQE
 * @priv: the interface
 *
 * Context: Under RTNL; sleeps.
 * Return: 0, or an error if the UD QP must be restarted.
 */
int ipoib_ud_qp_resume(struct ipoib_dev *priv)
{
	struct ipoib_ud_class *class;
	int err = ipoib_ud_resume_ring(&priv->ud_qp.sq);

	ipoib_for_each_ud_class(class, priv)
		err = err ?: ipoib_ud_resume_ring(&class->sq);
	return err;
}

/**
 * ipoib_ud_qp_is_stalled() - has the UD QP, or that of a class, stopped completing its sends?
 * @priv: the interface
 * @timeout: in jiffies
 *
 * Context: Any context.
 * Return: true if any of those QPs has had sends in flight for @timeout without completing one.
 */
bool ipoib_ud_qp_is_stalled(struct ipoib_dev *priv, unsigned long timeout)
{
	bool stalled = ipoib_sq_is_stalled(&priv->ud_qp.sq, timeout);
	struct ipoib_ud_class *class;

	rcu_read_lock();
	ipoib_for_each_ud_class(class, priv)
		stalled |= ipoib_sq_is_stalled(&class->sq, timeout);
	rcu_read_unlock();
	return stalled;
}
