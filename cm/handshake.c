// SPDX-License-Identifier: GPL-2.0
/* The CM messages of one connection: sending ours, and recording the peer's. */
#include <linux/random.h>

#include "cm/conn.h"

/* The CM sends a REQ 8 times, usually 0.8 s apart. UD carries the traffic meanwhile. */
#define IPOIB_CM_TIMEOUT	17
#define IPOIB_CM_RETRIES	7
/*
 * The most RNR retries that we ask of the peer. 7 would mean for ever, and a
 * plain peer has no timeout of its own for a stalled connection.
 */
#define IPOIB_PLAIN_RNR_RETRIES	6U
#define IPOIB_PSN_MASK		0xffffff

static void ipoib_handshake_record_rej(struct ipoib_conn *conn, const struct ib_cm_event *event)
{
	struct ipoib_offer offer;

	conn->hs.rej_reason = event->param.rej_rcvd.reason;
	conn->hs.crossed = conn->hs.rej_reason == IB_CM_REJ_CONSUMER_DEFINED &&
			!ipoib_offer_read(event->private_data, &offer) && offer.crossed;
}

/*
 * The CM handler of a connection. It copies what the peer's work item needs, because the CM frees
 * @event afterwards. It always returns 0, because any other value would make the CM destroy @cm_id.
 */
static int ipoib_handshake_event(struct ib_cm_id *cm_id, const struct ib_cm_event *event)
{
	struct ipoib_conn *conn = cm_id->context;

	switch (event->event) {
	case IB_CM_REP_RECEIVED:
		conn->hs.offer_is_bad = ipoib_offer_read(event->private_data, &conn->hs.offer);
		conn->hs.ack_delay = event->param.rep_rcvd.target_ack_delay;
		ipoib_conn_signal(conn, IPOIB_EVENT_REP);
		break;
	case IB_CM_RTU_RECEIVED:
		ipoib_conn_signal(conn, IPOIB_EVENT_RTU);
		break;
	case IB_CM_REJ_RECEIVED:
		ipoib_handshake_record_rej(conn, event);
		ipoib_conn_signal(conn, IPOIB_EVENT_REJ);
		break;
	case IB_CM_REQ_ERROR:
	case IB_CM_REP_ERROR:
		ipoib_conn_signal(conn, IPOIB_EVENT_NO_ANSWER);
		break;
	case IB_CM_DREQ_RECEIVED:
		ipoib_conn_signal(conn, IPOIB_EVENT_DREQ);
		break;
	case IB_CM_DREP_RECEIVED:
	case IB_CM_DREQ_ERROR:
		ipoib_conn_signal(conn, IPOIB_EVENT_DREP);
		break;
	case IB_CM_TIMEWAIT_EXIT:
		ipoib_conn_signal(conn, IPOIB_EVENT_TIMEWAIT_OVER);
		break;
	default:
		break;
	}
	return 0;
}

/* Takes over @cm_id, which the CM made for a REQ. Its later events bypass the listener. */
void ipoib_handshake_adopt(struct ipoib_conn *conn, struct ib_cm_id *cm_id,
			   const struct ipoib_offer *offer)
{
	conn->hs.offer = *offer;
	conn->hs.cm_id = cm_id;
	cm_id->context = conn;
	cm_id->cm_handler = ipoib_handshake_event;
}

static u32 ipoib_handshake_own_caps(const struct ipoib_conn *conn)
{
	u32 caps = IPOIB_CAPS_BASE;

	if (READ_ONCE(conn->peer->priv->dev->features) & NETIF_F_RXCSUM)
		caps |= IPOIB_CAPS_OFFLOADS;
	/* Without an SRQ, each further connection would need receive buffers of its own. */
	if (conn->admission.srq->ib_srq)
		caps |= IPOIB_CAP_MULTIQUEUE;
	return caps;
}

/* Settles the connection's caps and MTU, from our own caps and the peer's offer. */
void ipoib_handshake_agree(struct ipoib_conn *conn)
{
	u32 own = conn->active ? conn->hs.caps : ipoib_handshake_own_caps(conn);

	WRITE_ONCE(conn->hs.caps, own & conn->hs.offer.caps);
	conn->hs.mtu = conn->hs.offer.mtu;
}

static void ipoib_handshake_write(const struct ipoib_conn *conn, struct ipoib_cm_data *data)
{
	struct ipoib_offer offer = {
		.qpn = conn->peer->priv->ud.qpn,
		.mtu = IPOIB_CM_MTU,
		.caps = conn->hs.caps,
		.queue = conn->queue,
		.qos = conn->qos,
	};

	ipoib_offer_write(&offer, data);
}

int ipoib_handshake_send_req(struct ipoib_conn *conn)
{
	const struct ipoib_peer *peer = conn->peer;
	u64 service = peer->retry.rfc_service ? IPOIB_SERVICE_RFC : IPOIB_SERVICE_LINUX;
	struct sa_path_rec path = conn->path->rec;
	struct ipoib_cm_data data;
	struct ib_cm_req_param req = {
		.primary_path = &path,
		.service_id = cpu_to_be64(service | ipoib_addr_qpn(&peer->addr)),
		.qp_num = conn->qp.num,
		.qp_type = conn->qp.ib->qp_type,
		.starting_psn = get_random_u32() & IPOIB_PSN_MASK,
		.private_data = &data,
		.private_data_len = sizeof(data),
		.remote_cm_response_timeout = IPOIB_CM_TIMEOUT,
		.local_cm_response_timeout = IPOIB_CM_TIMEOUT,
		.max_cm_retries = IPOIB_CM_RETRIES,
		.retry_count = READ_ONCE(ipoib_params.retry_count),
		.rnr_retry_count = min(READ_ONCE(ipoib_params.rnr_retry_count),
				       IPOIB_PLAIN_RNR_RETRIES),
		.srq = !!conn->qp.ib->srq,
	};
	struct ib_cm_id *cm_id = ib_create_cm_id(peer->priv->ca, ipoib_handshake_event, conn);

	if (IS_ERR(cm_id))
		return PTR_ERR(cm_id);

	conn->hs.cm_id = cm_id;
	conn->hs.psn = req.starting_psn;
	conn->hs.caps = ipoib_handshake_own_caps(conn);
	/* The CM derives the peer's ACK timeout and the timewait from the packet lifetime. */
	path.packet_life_time = ipoib_qp_least_ack_timeout(conn) - 1;
	ipoib_handshake_write(conn, &data);
	return ib_send_cm_req(cm_id, &req);
}

/* The QP must be able to receive before the REP leaves: the peer may send before its RTU. */
int ipoib_handshake_send_rep(struct ipoib_conn *conn)
{
	struct ipoib_cm_data data;
	struct ib_cm_rep_param rep = {
		.qp_num = conn->qp.num,
		.starting_psn = get_random_u32() & IPOIB_PSN_MASK,
		.private_data = &data,
		.private_data_len = sizeof(data),
		.rnr_retry_count = min(READ_ONCE(ipoib_params.rnr_retry_count),
				       IPOIB_PLAIN_RNR_RETRIES),
		.srq = !!conn->qp.ib->srq,
	};

	conn->hs.psn = rep.starting_psn;
	ipoib_handshake_write(conn, &data);
	return ipoib_qp_connect(conn) ?: ib_send_cm_rep(conn->hs.cm_id, &rep) ?:
	       ipoib_qp_start(conn);
}

int ipoib_handshake_send_rtu(struct ipoib_conn *conn)
{
	struct ipoib_cm_data data;

	ipoib_handshake_write(conn, &data);
	return ipoib_qp_connect(conn) ?: ipoib_qp_start(conn) ?:
	       ib_send_cm_rtu(conn->hs.cm_id, &data, sizeof(data));
}

void ipoib_handshake_reject(struct ipoib_dev *priv, struct ib_cm_id *cm_id,
			    enum ib_cm_rej_reason reason, bool crossed)
{
	struct ipoib_offer offer = {
		.qpn = priv->ud.qpn,
		.mtu = IPOIB_CM_MTU,
		.caps = crossed ? IPOIB_CAPS_BASE : 0,
		.crossed = crossed,
	};
	struct ipoib_cm_data data;

	ipoib_offer_write(&offer, &data);
	ib_send_cm_rej(cm_id, reason, NULL, 0, &data, sizeof(data));
}

/*
 * Destroys the CM ID. The CM then sends whichever of REJ, DREQ and DREP is due, and waits for a
 * handler that is running.
 */
void ipoib_handshake_end(struct ipoib_conn *conn)
{
	if (conn->hs.cm_id)
		ib_destroy_cm_id(conn->hs.cm_id);
	conn->hs.cm_id = NULL;
}
