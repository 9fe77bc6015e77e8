// SPDX-License-Identifier: GPL-2.0
/* Checking an incoming REQ, and rejecting it if it is not for us or makes no sense. */
#include "cm/conn.h"
#include "cm/req.h"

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

static const struct ipoib_refusal ipoib_no_member = {
	IPOIB_CM_REJECT_PKEY, IB_CM_REJ_CONSUMER_DEFINED,
	"it came in another partition, and the SA has not confirmed its sender",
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

/*
 * The CM has matched only the adapter and the service ID, so check the rest of the REQ. Returns the
 * reason to reject the REQ, or NULL if there is none.
 */
static const struct ipoib_refusal *ipoib_req_fault(struct ipoib_dev *priv,
						   const struct ib_cm_event *event,
						   struct ipoib_offer *offer)
{
	const struct ib_cm_req_event_param *req = &event->param.req_rcvd;
	int mtu = rdma_mtu_enum_to_int(priv->ca, priv->port_num, req->primary_path->mtu);
	int err = ipoib_offer_read(event->private_data, offer);

	if (req->port != priv->port_num)
		return &ipoib_wrong_port;
	if ((be16_to_cpu(req->primary_path->pkey) ^ priv->identity.pkey) & IPOIB_PKEY_MASK)
		return &ipoib_wrong_pkey;
	if (req->qp_type != IB_QPT_RC &&
	    (req->qp_type != IB_QPT_UC || !ipoib_uses_uc(priv)))
		return &ipoib_wrong_transport;
	if (mtu <= 0 || mtu > READ_ONCE(priv->port.max_path_mtu))
		return &ipoib_wrong_mtu;
	if (err)
		return err == -EMSGSIZE ? &ipoib_wrong_size : &ipoib_wrong_qpn;
	return NULL;
}

static void ipoib_req_refuse(struct ipoib_dev *priv, struct ib_cm_id *cm_id, const void *gid,
			     const struct ipoib_refusal *refusal)
{
	ipoib_count(priv, refusal->counter);
	ipoib_warn(priv, "rejected a REQ from %pI6c: %s\n", gid, refusal->why);
	ipoib_handshake_reject(priv, cm_id, refusal->reason, false);
}

/* Fills in @offer, or sends a REJ and returns -EINVAL. */
int ipoib_req_check(struct ib_cm_id *cm_id, const struct ib_cm_event *event,
		    struct ipoib_offer *offer)
{
	struct ipoib_dev *priv = cm_id->context;
	const struct ipoib_refusal *refusal = ipoib_req_fault(priv, event, offer);

	if (!refusal)
		return 0;

	ipoib_req_refuse(priv, cm_id, &event->param.req_rcvd.primary_path->dgid, refusal);
	return -EINVAL;
}

/*
 * The P_Key inside a REQ is only a claim, unless the REQ also arrived in that partition. Some mlx5
 * firmware sends every REQ in the default partition, so such a REQ is not rejected outright: the SA
 * is asked whether the sender is a member of our partition. Returns true if the new connection may
 * go on. Otherwise the connection waits for the SA's answer, or has been rejected.
 */
bool ipoib_req_is_from_member(struct ipoib_conn *conn)
{
	struct ipoib_peer *peer = conn->peer;
	const struct ipoib_path *path = &peer->path;

	if (!conn->admission.from_outside || ipoib_conn_leads_to_peer(conn))
		return true;
	if (!(peer->asking.wants_turn || (READ_ONCE(path->stale) && !path->failures)) ||
	    time_is_before_eq_jiffies(conn->deadline)) {
		ipoib_req_refuse(peer->priv, conn->hs.cm_id, peer->addr.gid, &ipoib_no_member);
		ipoib_conn_close(conn);
	}
	return false;
}
