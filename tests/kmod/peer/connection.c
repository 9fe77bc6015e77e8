// SPDX-License-Identifier: GPL-2.0
/* Opening and accepting connections, and reporting each CM message. */
#include <rdma/ib_cache.h>

#include "peer.h"

#define PEER_FIRST_ACCEPTED	0x100000
#define PEER_CM_TIMEOUT		20	/* 4.3 s */
#define PEER_ACK_TIMEOUT	14	/* 67 ms */
#define PEER_RNR_TIMER		16	/* 2.56 ms */
#define PEER_RETRIES		6
/* Enough for the private data of IPoIB and of any extension. */
#define PEER_DATA_SHOWN		32

static int peer_advance(struct peer_endpoint *end, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };
	int mask, err;

	err = ib_cm_init_qp_attr(end->cm_id, &attr, &mask);
	if (err)
		return err;

	attr.qp_access_flags = 0;
	attr.timeout = PEER_ACK_TIMEOUT;
	attr.min_rnr_timer = PEER_RNR_TIMER;
	attr.retry_cnt = PEER_RETRIES;
	attr.rnr_retry = PEER_RETRIES;
	return ib_modify_qp(end->qp, &attr, mask);
}

static int peer_make_ready(struct peer_endpoint *end)
{
	int err = peer_advance(end, IB_QPS_INIT) ?: peer_fill_receives(end) ?:
		  peer_advance(end, IB_QPS_RTR) ?: peer_advance(end, IB_QPS_RTS);

	WRITE_ONCE(end->ready, !err);
	return err;
}

static void peer_take_rep(struct peer_endpoint *end, const struct ib_cm_event *event)
{
	int err = peer_make_ready(end);

	if (!err && !end->withholds_rtu)
		err = ib_send_cm_rtu(end->cm_id, NULL, 0);
	peer_report(end, err ? "error" : "rep", -err, event->private_data, PEER_DATA_SHOWN);
}

static int peer_connection_event(struct ib_cm_id *cm_id, const struct ib_cm_event *event)
{
	struct peer_endpoint *end = cm_id->context;

	switch (event->event) {
	case IB_CM_REP_RECEIVED:
		peer_take_rep(end, event);
		break;
	case IB_CM_RTU_RECEIVED:
		peer_report(end, "rtu", 0, event->private_data, PEER_DATA_SHOWN);
		break;
	case IB_CM_REJ_RECEIVED:
		peer_report(end, "rej", event->param.rej_rcvd.reason, event->private_data,
			    PEER_DATA_SHOWN);
		break;
	case IB_CM_DREQ_RECEIVED:
		ib_send_cm_drep(cm_id, NULL, 0);
		peer_report(end, "dreq", 0, NULL, 0);
		break;
	default:
		peer_report(end, "other", event->event, NULL, 0);
	}
	return 0;
}

static int peer_create_cm_id(struct peer_endpoint *end, ib_cm_handler handler)
{
	struct ib_cm_id *cm_id = ib_create_cm_id(end->peer->device, handler, end);

	if (IS_ERR(cm_id))
		return PTR_ERR(cm_id);
	end->cm_id = cm_id;
	return 0;
}

/* Made up, since the SA would give no path that is wrong. */
static int peer_make_path(struct ib_device *device, const struct peer_request *request,
			  struct sa_path_rec *path)
{
	struct ib_port_attr port;
	int err;

	*path = (struct sa_path_rec) {
		.rec_type = SA_PATH_REC_TYPE_IB,
		.pkey = cpu_to_be16(request->pkey),
		.reversible = 1,
		.mtu = request->path_mtu,
		.rate = IB_RATE_10_GBPS,
	};
	err = ib_query_port(device, PEER_PORT, &port) ?:
	      rdma_query_gid(device, PEER_PORT, 0, &path->sgid);
	if (err)
		return err;

	path->dgid.global.subnet_prefix = path->sgid.global.subnet_prefix;
	path->dgid.global.interface_id = cpu_to_be64(request->guid);
	/* A REQ to the Nth of the other port's LIDs comes from the Nth of ours. */
	sa_path_set_slid(path, port.lid + request->lid % (1 << port.lmc));
	sa_path_set_dlid(path, request->lid);
	return 0;
}

int peer_connect(struct peer_endpoint *end, const struct peer_request *request,
		 struct peer_bytes private_data)
{
	struct sa_path_rec path;
	struct ib_cm_req_param req = {
		.primary_path = &path,
		.service_id = cpu_to_be64(request->service),
		.qp_type = request->qp_type,
		.private_data = private_data.data,
		.private_data_len = private_data.len,
		.remote_cm_response_timeout = PEER_CM_TIMEOUT,
		.local_cm_response_timeout = PEER_CM_TIMEOUT,
		.max_cm_retries = PEER_RETRIES,
	};
	int err;

	if (private_data.len > IB_CM_REQ_PRIVATE_DATA_SIZE)
		return -EMSGSIZE;
	err = peer_make_path(end->peer->device, request, &path) ?:
	      peer_create_qp(end, request->qp_type) ?:
	      peer_create_cm_id(end, peer_connection_event);
	if (err)
		return err;

	end->withholds_rtu = request->withholds_rtu;
	req.qp_num = end->qp->qp_num;
	if (request->as_guid)
		path.sgid.global.interface_id = cpu_to_be64(request->as_guid);
	/* Else the CM would look for the port that has the path's SGID. */
	req.ppath_sgid_attr = rdma_get_gid_attr(end->peer->device, PEER_PORT, 0);
	if (IS_ERR(req.ppath_sgid_attr))
		return PTR_ERR(req.ppath_sgid_attr);
	err = ib_send_cm_req(end->cm_id, &req);
	rdma_put_gid_attr(req.ppath_sgid_attr);
	return err;
}

static int peer_accept(struct peer_endpoint *end, const struct peer_endpoint *listener,
		       enum ib_qp_type type)
{
	struct ib_cm_rep_param rep = {
		.private_data = listener->rep_data,
		.private_data_len = sizeof(listener->rep_data),
	};
	int err = peer_create_qp(end, type) ?: peer_make_ready(end);

	if (err)
		return err;
	rep.qp_num = end->qp->qp_num;
	return ib_send_cm_rep(end->cm_id, &rep);
}

static int peer_listener_event(struct ib_cm_id *cm_id, const struct ib_cm_event *event)
{
	struct peer_endpoint *listener = cm_id->context, *end;
	int err;

	end = peer_endpoint_create(listener->peer, PEER_FIRST_ACCEPTED, INT_MAX);
	if (IS_ERR(end))
		return PTR_ERR(end);

	end->cm_id = cm_id;
	cm_id->context = end;
	cm_id->cm_handler = peer_connection_event;
	peer_report(end, "req", be64_to_cpu(cm_id->service_id), event->private_data,
		    PEER_DATA_SHOWN);
	err = peer_accept(end, listener, event->param.req_rcvd.qp_type);
	if (err)
		peer_report(end, "error", -err, NULL, 0);
	return 0;
}

int peer_listen(struct peer_endpoint *end, u64 service, struct peer_bytes rep_data)
{
	if (rep_data.len > sizeof(end->rep_data))
		return -EMSGSIZE;

	memcpy(end->rep_data, rep_data.data, rep_data.len);
	return peer_create_cm_id(end, peer_listener_event) ?:
	       ib_cm_listen(end->cm_id, cpu_to_be64(service));
}
