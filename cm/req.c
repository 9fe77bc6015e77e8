// SPDX-License-Identifier: GPL-2.0
/* The CM listener: checking a REQ and handing it to its peer. */
#include "cm/handshake.h"
#include "cm/limit.h"

struct ipoib_refusal {
	enum ipoib_counter counter;
	enum ib_cm_rej_reason reason;
	const char *why;
};

static const struct ipoib_refusal ipoib_wrong_port = {
	IPOIB_CM_REJECT_PORT, IB_CM_REJ_INVALID_GID, "it is for another port",
};

static const struct ipoib_refusal ipoib_wrong_pkey = {
	IPOIB_CM_REJECT_PKEY, IB_CM_REJ_CONSUMER_DEFINED, "it has another P_Key",
};

static const struct ipoib_refusal ipoib_wrong_transport = {
	IPOIB_CM_REJECT_TRANSPORT, IB_CM_REJ_INVALID_TRANSPORT_TYPE, "its QP type is not offered",
};

static const struct ipoib_refusal ipoib_wrong_size = {
	IPOIB_CM_REJECT_SIZE, IB_CM_REJ_CONSUMER_DEFINED, "its receive size is impossible",
};

static const struct ipoib_refusal ipoib_wrong_mtu = {
	IPOIB_CM_REJECT_SIZE, IB_CM_REJ_INVALID_MTU, "its path MTU does not fit the port",
};

static const struct ipoib_refusal ipoib_wrong_qpn = {
	IPOIB_CM_REJECT_ADDRESS, IB_CM_REJ_CONSUMER_DEFINED, "its UD QPN is impossible",
};

/* The CM matches only the adapter and the service ID. */
static const struct ipoib_refusal *ipoib_listen_check(struct ipoib_dev *priv,
						      const struct ib_cm_event *event,
						      struct ipoib_offer *offer)
{
	const struct ib_cm_req_event_param *req = &event->param.req_rcvd;
	int mtu = rdma_mtu_enum_to_int(priv->ca, priv->port.num, req->primary_path->mtu);
	int err = ipoib_offer_read(event->private_data, offer);

	if (req->port != priv->port.num)
		return &ipoib_wrong_port;
	if ((be16_to_cpu(req->primary_path->pkey) ^ priv->port.pkey) & IPOIB_PKEY_MASK)
		return &ipoib_wrong_pkey;
	if (req->qp_type != IB_QPT_RC &&
	    (req->qp_type != IB_QPT_UC || !READ_ONCE(priv->config.use_uc)))
		return &ipoib_wrong_transport;
	if (mtu <= 0 || mtu > READ_ONCE(priv->port.max_path_mtu))
		return &ipoib_wrong_mtu;
	if (err)
		return err == -EMSGSIZE ? &ipoib_wrong_size : &ipoib_wrong_qpn;
	return NULL;
}

static int ipoib_listen_hand_over(struct ipoib_peer *peer, struct ib_cm_id *cm_id,
				  const struct ib_cm_req_event_param *req,
				  const struct ipoib_offer *offer)
{
	/* A plain peer names no queue, so such peers take turns. */
	struct ipoib_conn *conn = ipoib_conn_create(peer,
						    req->qp_type == IB_QPT_UC ? IPOIB_UC : IPOIB_RC,
						    offer->caps ? offer->queue :
						    peer->id % IPOIB_MAX_QUEUES, GFP_ATOMIC);

	if (!conn)
		return -ENOMEM;

	conn->offer = *offer;
	ipoib_conn_adopt(conn, cm_id);
	if (ipoib_limit_enter_half_open(conn) || ipoib_cm_add_conn(conn)) {
		ipoib_limit_leave_half_open(conn);
		kfree(conn);
		return -ENOMEM;
	}
	if (rcu_access_pointer(peer->path.ah) &&
	    READ_ONCE(peer->path.dlid) != be32_to_cpu(sa_path_get_dlid(req->primary_path)))
		ipoib_path_mark_stale(peer);
	ipoib_peer_kick(peer);
	return 0;
}

/* Any error makes the CM destroy @cm_id. For -ENOMEM it sends no REJ, so the peer tries again. */
static int ipoib_listen_event(struct ib_cm_id *cm_id, const struct ib_cm_event *event)
{
	const struct ib_cm_req_event_param *req = &event->param.req_rcvd;
	struct ipoib_addr addr __aligned(sizeof(u32));
	struct ipoib_dev *priv = cm_id->context;
	const struct ipoib_refusal *refusal;
	struct ipoib_offer offer;
	struct ipoib_peer *peer;
	int err;

	if (event->event != IB_CM_REQ_RECEIVED)
		return -EINVAL;

	refusal = ipoib_listen_check(priv, event, &offer);
	if (refusal) {
		ipoib_count(priv, refusal->counter);
		ipoib_warn(priv, "rejected a REQ from %pI6c: %s\n", &req->primary_path->dgid,
			   refusal->why);
		ipoib_handshake_reject(priv, cm_id, refusal->reason, false);
		return -EINVAL;
	}

	put_unaligned_be32(offer.qpn, &addr);
	memcpy(addr.gid, &req->primary_path->dgid, sizeof(addr.gid));
	rcu_read_lock();
	peer = ipoib_peer_get(priv, &addr);
	err = IS_ERR(peer) ? -ENOMEM : ipoib_listen_hand_over(peer, cm_id, req, &offer);
	rcu_read_unlock();
	if (err)
		ipoib_count(priv, IPOIB_CM_REJECT_RESOURCES);
	return err;
}

/* Waits for running handlers. */
void ipoib_listen_stop(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->listener.ids); i++) {
		if (priv->listener.ids[i])
			ib_destroy_cm_id(priv->listener.ids[i]);
		priv->listener.ids[i] = NULL;
	}
}

/* Does nothing if it is listening already. */
int ipoib_listen_start(struct ipoib_dev *priv)
{
	static const u64 services[] = { IPOIB_SERVICE_LINUX, IPOIB_SERVICE_RFC };
	unsigned int i;
	int err = 0;

	for (i = 0; i < ARRAY_SIZE(services) && !err && !priv->listener.ids[i]; i++) {
		struct ib_cm_id *id = ib_create_cm_id(priv->ca, ipoib_listen_event, priv);

		err = PTR_ERR_OR_ZERO(id);
		if (err)
			break;
		priv->listener.ids[i] = id;
		err = ib_cm_listen(id, cpu_to_be64(services[i] | priv->ud.qp->qp_num));
	}
	if (err)
		ipoib_listen_stop(priv);
	return err;
}
