/* SPDX-License-Identifier: GPL-2.0 */
/* A peer that sends whatever it is told to. What it knows of IPoIB is in tests/bed/soak. */
#ifndef PEER_H
#define PEER_H

#include <linux/kfifo.h>
#include <linux/xarray.h>
#include <rdma/ib_cm.h>

#define PEER_PORT	1
#define PEER_QKEY	0x0b1b	/* of OpenSM's broadcast groups */
#define PEER_UD_ID	0

struct peer_bytes {
	void *data;
	size_t len;
};

/* The UD QP, a listener, or one end of a connection. */
struct peer_endpoint {
	struct peer *peer;
	u32 id;
	struct ib_cm_id *cm_id;
	struct ib_qp *qp;
	atomic_t receives;
	bool ready;
	bool withholds_rtu;
	u8 rep_data[IB_CM_REP_PRIVATE_DATA_SIZE];
};

struct peer {
	struct ib_device *device;
	struct dentry *file;
	struct mutex lock;		/* one command or read at a time; no handler takes it */
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct xarray endpoints;	/* listeners come before the connections they accept */
	spinlock_t events_lock;		/* guards writing to events */
	struct kfifo events;
};

struct peer_request {
	u64 guid;
	u64 as_guid;	/* whose REQ it claims to be, or 0 */
	u64 service;
	u16 lid;
	u16 pkey;
	u32 qp_type;
	u32 withholds_rtu;
	u32 path_mtu;
};

void peer_report(struct peer_endpoint *end, const char *what, u64 value, const void *data,
		 size_t len);

struct peer_endpoint *peer_endpoint_create(struct peer *peer, u32 first_id, u32 last_id);
void peer_endpoint_destroy(struct peer_endpoint *end);
int peer_create_qp(struct peer_endpoint *end, enum ib_qp_type type);
int peer_fill_receives(struct peer_endpoint *end);
int peer_start_ud(struct peer_endpoint *end);
int peer_send(struct peer_endpoint *end, struct ib_send_wr *wr, struct peer_bytes frame);
int peer_send_ud(struct peer_endpoint *end, u16 lid, u32 qpn, struct peer_bytes frame);

int peer_connect(struct peer_endpoint *end, const struct peer_request *request,
		 struct peer_bytes private_data);
int peer_listen(struct peer_endpoint *end, u64 service, struct peer_bytes rep_data);

#endif
