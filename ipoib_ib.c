// SPDX-License-Identifier: GPL-2.0
/*
 * The way into the verbs layer, and the UD QP: making, starting and draining it.
 * ib/ has the parts that connections use too: channels, rings and buffers.
 */
#include <linux/iopoll.h>
#include <linux/rtnetlink.h>

#include "ipoib.h"

/* A QP cannot grow, so it is made with room for what ethtool is likely to ask. */
#define IPOIB_UD_MIN_SEND_WR	256U
#define IPOIB_UD_MIN_RECV_WR	1024U
/* The fragments of one packet arrive together, and UD drops what finds no buffer. */
#define IPOIB_UD_MIN_BUFFERS	64U
/* Large, because a program that reads its socket returns a whole receive queue at once. */
#define IPOIB_UD_POOL_BYTES	SZ_8M
#define IPOIB_UD_DRAIN_US	(2 * USEC_PER_SEC)
#define IPOIB_UD_MODIFY_TRIES	8
/* SGEs for an skb's head and the default MAX_SKB_FRAGS. A kernel can be built with more. */
#define IPOIB_UD_USUAL_SGES	18U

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
	ipoib_port_notify(ch->priv, IPOIB_PORT_UD_FAILED);
}

static void ipoib_ud_qp_event(struct ib_event *event, void *priv)
{
	if (event->event == IB_EVENT_QP_FATAL || event->event == IB_EVENT_QP_REQ_ERR ||
	    event->event == IB_EVENT_QP_ACCESS_ERR)
		ipoib_port_notify(priv, IPOIB_PORT_UD_FAILED);
}

static int ipoib_ud_create_qp(struct ipoib_dev *priv)
{
	struct ib_cq *cq = ipoib_channel_cq(priv->channels.ud);
	struct ipoib_ud *ud = &priv->ud;
	struct ib_qp_init_attr attr = {
		.event_handler = ipoib_ud_qp_event,
		.qp_context = priv,
		.send_cq = cq,
		.recv_cq = cq,
		.cap.max_send_wr = ud->max_send_wr,
		.cap.max_recv_wr = ud->max_recv_wr,
		.cap.max_send_sge = ud->max_sge,
		.cap.max_recv_sge = min(priv->ca->attrs.max_recv_sge, 2),
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_UD,
		.create_flags = ud->offloads ? IB_QP_CREATE_IPOIB_UD_LSO : 0,
	};

	if (priv->ca->attrs.device_cap_flags & IB_DEVICE_MANAGED_FLOW_STEERING)
		attr.create_flags |= IB_QP_CREATE_NETIF_QP;
	if (priv->ca->attrs.kernel_cap_flags & IBK_BLOCK_MULTICAST_LOOPBACK)
		attr.create_flags |= IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	ud->qp = ib_create_qp(priv->pd, &attr);
	return PTR_ERR_OR_ZERO(ud->qp);
}

static void ipoib_ud_read_limits(struct ipoib_dev *priv)
{
	const struct ib_device_attr *attrs = &priv->ca->attrs;
	unsigned int max_wr = min(attrs->max_qp_wr, attrs->max_cqe / 2);
	struct ipoib_ud *ud = &priv->ud;

	ud->max_send_wr = min(max(priv->config.tx_ring, IPOIB_UD_MIN_SEND_WR), max_wr);
	ud->max_recv_wr = min(max(priv->config.rx_ring, IPOIB_UD_MIN_RECV_WR), max_wr);
	ud->max_sge = min_t(unsigned int, attrs->max_send_sge, MAX_SKB_FRAGS + 1);
	ud->rx_csum = attrs->device_cap_flags & IB_DEVICE_UD_IP_CSUM;
	/* mlx5 silently skips the checksum on a QP that was made without LSO. */
	ud->offloads = ud->rx_csum && attrs->kernel_cap_flags & IBK_UD_TSO;
}

/*
 * An adapter's maximum of requests and its maximum of SGEs need not be possible together.
 * Lowers one of them after a refusal, or returns false if neither can go lower.
 */
static bool ipoib_ud_shrink_request(struct ipoib_dev *priv)
{
	struct ipoib_ud *ud = &priv->ud;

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

/**
 * ipoib_ud_create() - create the UD QP and its CQ, without buffers
 * @priv: the interface
 *
 * Context: ndo_init, under RTNL.
 * Return: 0 or an error.
 */
int ipoib_ud_create(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch = priv->channels.ud;
	int err;

	ipoib_ud_read_limits(priv);
	ipoib_sq_init(&priv->ud.sq, ch, IPOIB_UD, &ipoib_ud_sq_ops, NULL);
	err = ipoib_channel_create_cq(ch, priv->ud.max_send_wr, priv->ud.max_recv_wr,
				      ipoib_ud_cq_failed);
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
	ipoib_sq_release(&priv->ud.sq);
	ipoib_rq_destroy(priv->ud.rq);
	priv->ud.rq = NULL;
	ipoib_pools_destroy(&priv->channels.ud->recv.pools);
}

/**
 * ipoib_ud_destroy() - destroy the UD QP and its CQ
 * @priv: the interface
 *
 * Context: ndo_uninit, under RTNL.
 */
void ipoib_ud_destroy(struct ipoib_dev *priv)
{
	ib_destroy_qp(priv->ud.qp);
	ipoib_ud_free_rings(priv);
	ipoib_channel_destroy_cq(priv->channels.ud);
}

static int ipoib_ud_modify(struct ipoib_dev *priv, enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = {
		.qp_state = state,
		.qkey = priv->ud.qkey,
		.pkey_index = priv->identity.pkey_index,
		.port_num = priv->port_num,
	};

	return ib_modify_qp(priv->ud.qp, &attr, IB_QP_STATE | mask);
}

/*
 * For the steps to ERR and RESET. A firmware command can fail for a moment, for
 * example for lack of memory, and a QP that cannot be reset keeps its buffers and
 * cannot be started again. The number of tries is only a bound.
 */
static int ipoib_ud_modify_with_retries(struct ipoib_dev *priv, enum ib_qp_state state)
{
	int err, tries = IPOIB_UD_MODIFY_TRIES;

	do {
		err = ipoib_ud_modify(priv, state, 0);
	} while (err && --tries);
	return err;
}

static int ipoib_ud_alloc_rings(struct ipoib_dev *priv)
{
	unsigned int buffers = max(priv->config.rx_ring, IPOIB_UD_MIN_BUFFERS);
	struct ipoib_channel *ch = priv->channels.ud;
	struct ipoib_ud *ud = &priv->ud;
	struct ipoib_rx_layout layout;
	int err;

	ipoib_rx_layout_ud(&layout, priv->identity.max_ud_mtu + IPOIB_ENCAP_LEN,
			   priv->ca->attrs.max_recv_sge);
	err = ipoib_pools_create(priv, &ch->recv.pools, layout.large,
				 ipoib_rq_affordable(IPOIB_UD_POOL_BYTES));
	if (err)
		return err;

	ud->rq = ipoib_rq_create(ch, &layout, min(buffers, ud->max_recv_wr));
	if (!ud->rq) {
		ipoib_ud_free_rings(priv);
		return -ENOMEM;
	}
	return 0;
}

static int ipoib_ud_bring_up(struct ipoib_dev *priv)
{
	struct ipoib_ud *ud = &priv->ud;

	return ipoib_ud_modify(priv, IB_QPS_INIT, IB_QP_QKEY | IB_QP_PKEY_INDEX | IB_QP_PORT) ?:
	       ipoib_rq_start(ud->rq, ud->qp) ?:
	       ipoib_ud_modify(priv, IB_QPS_RTR, 0) ?:
	       ipoib_ud_modify(priv, IB_QPS_RTS, IB_QP_SQ_PSN) ?:
	       ipoib_sq_open(&ud->sq, ud->qp, min(priv->config.tx_ring, ud->max_send_wr),
			     ud->max_sge);
}

/**
 * ipoib_ud_start() - give the UD QP its rings, and bring it to RTS
 * @priv: the interface
 *
 * A QP that is running is stopped first. It keeps its number and its groups.
 *
 * Context: Under RTNL, with NAPI enabled; sleeps.
 * Return: 0; -EBUSY if the QP could not be reset; or another error, with the QP stopped.
 */
int ipoib_ud_start(struct ipoib_dev *priv)
{
	int err;

	ASSERT_RTNL();

	ipoib_ud_stop(priv, true);
	if (priv->ud.rq)
		return -EBUSY;

	err = ipoib_ud_alloc_rings(priv) ?: ipoib_ud_bring_up(priv);
	if (err)
		ipoib_ud_stop(priv, true);
	return err;
}

static bool ipoib_ud_is_drained(struct ipoib_ud *ud)
{
	return ipoib_rq_is_drained(ud->rq) && ipoib_sq_is_idle(&ud->sq);
}

/**
 * ipoib_ud_stop() - drain and reset the UD QP, and free its rings
 * @priv: the interface
 * @drain: false if the adapter has died, and so may never flush the QP
 *
 * If the adapter refuses the reset, the rings are kept, and ud.rq stays set.
 *
 * Context: Under RTNL, with NAPI enabled. Can wait IPOIB_UD_DRAIN_US for the adapter.
 */
void ipoib_ud_stop(struct ipoib_dev *priv, bool drain)
{
	struct ipoib_ud *ud = &priv->ud;
	bool drained;

	ASSERT_RTNL();

	if (!ud->rq)
		return;

	ipoib_sq_close(&ud->sq);
	ipoib_rq_close(ud->rq);
	/* Waits for a poll that may still be reposting buffers. */
	synchronize_net();

	if (drain && !ipoib_ud_is_drained(ud) && !ipoib_ud_modify_with_retries(priv, IB_QPS_ERR) &&
	    read_poll_timeout(ipoib_ud_is_drained, drained, drained, 500, IPOIB_UD_DRAIN_US, false,
			      ud))
		ipoib_warn(priv, "the adapter did not flush the UD QP\n");

	/* Until the QP is reset the adapter may write to its buffers, so they cannot be freed. */
	if (ipoib_ud_modify_with_retries(priv, IB_QPS_RESET)) {
		ipoib_warn(priv, "the adapter refuses to reset the UD QP\n");
		return;
	}
	ipoib_channel_sweep(priv->channels.ud);
	ipoib_ud_free_rings(priv);
}

/**
 * ipoib_ud_set_qkey() - give the running UD QP the broadcast group's Q_Key
 * @priv: the interface
 * @qkey: the Q_Key
 *
 * Context: Under RTNL; sleeps.
 * Return: 0 or the adapter's error.
 */
int ipoib_ud_set_qkey(struct ipoib_dev *priv, u32 qkey)
{
	u32 old = priv->ud.qkey;
	int err;

	if (qkey == old)
		return 0;

	priv->ud.qkey = qkey;
	err = ipoib_ud_modify(priv, IB_QPS_RTS, IB_QP_QKEY);
	if (err)
		priv->ud.qkey = old;
	return err;
}

/**
 * ipoib_ud_resume() - go on sending after a failed send has left the UD QP in SQE
 * @priv: the interface
 *
 * Context: Under RTNL; sleeps.
 * Return: 0, or an error if the QP must be restarted.
 */
int ipoib_ud_resume(struct ipoib_dev *priv)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int err;

	err = ib_query_qp(priv->ud.qp, &attr, IB_QP_STATE, &init);
	if (!err && attr.qp_state != IB_QPS_RTS)
		err = attr.qp_state == IB_QPS_SQE ? ipoib_ud_modify(priv, IB_QPS_RTS, 0) : -EIO;
	if (!err)
		ipoib_sq_resume(&priv->ud.sq);
	return err;
}

/**
 * ipoib_ib_speed() - ask the port for its rate
 * @priv: the interface
 *
 * Context: Process context; sleeps.
 * Return: Mbit/s, or a negative error.
 */
int ipoib_ib_speed(struct ipoib_dev *priv)
{
	/* By the bit that is set in active_speed: SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR, XDR. */
	static const int lane[] = { 2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000, 200000 };
	struct ib_port_attr attr;
	int err, width, bit;

	err = ib_query_port(priv->ca, priv->port_num, &attr);
	if (err)
		return err;

	width = ib_width_enum_to_int(attr.active_width);
	bit = fls(attr.active_speed);
	return width > 0 && bit && bit <= ARRAY_SIZE(lane) ? width * lane[bit - 1] : -EINVAL;
}

/**
 * ipoib_ib_init() - prepare an interface's channels, address handles and flow control
 * @priv: the interface
 * @poll: the NAPI poll function
 *
 * Context: ndo_init.
 * Return: 0 or -ENOMEM. Either way the caller owes ipoib_channels_remove().
 */
int ipoib_ib_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int))
{
	ipoib_coalesce_init(priv);
	ipoib_ahs_init(priv);
	ipoib_bql_init(priv);
	ipoib_lag_init(priv);
	return ipoib_channels_init(priv, poll);
}
