/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An adapter on the kernel's rdmavt. Its PDs, AHs, CQs, QPs, SRQs, memory regions, groups, RC
 * timers and user verbs are rdmavt's. These files do what is left to hfi1 and qib: they move
 * messages between rdmavt's queues and the link.
 *
 * The engine takes a QP's locks under ibsim_lock. So whatever rdmavt calls with those held, or from
 * a verb that a consumer may call under its own, must not take ibsim_lock. rdmavt itself calls the
 * handlers for an SRQ's limit and for a full CQ from the engine.
 */
#ifndef IBSIM_RVT_H
#define IBSIM_RVT_H

#include <rdma/rdmavt_qp.h>

#include "ibsim.h"

#define IBSIM_RVT_MAX_MESSAGE	SZ_16M

struct ibsim_rvt_adapter {
	struct ibsim_adapter adapter;
	struct rvt_ibport ports[IBSIM_MAX_PORTS];
	/* The MAD layer's, which verb faults spare. Set before there are other consumers. */
	const struct ib_pd *management_pds[IBSIM_MAX_PORTS];
};

struct ibsim_rvt_srq {
	struct rvt_srq rvt;
	/* In the adapter's list. */
	struct list_head node;
};

struct ibsim_rvt_qp {
	/*
	 * Its queues are empty. Its attributes are a copy that is written under rdmavt's locks, so
	 * the fabric can see them late, and whoever touches a queue looks at the state again.
	 */
	struct ibsim_qp end;
	/* Gets from rdmavt's locks to ibsim_lock. */
	struct irq_work doorbell;
	bool announced;
};

#define to_rvt_adapter(p)	container_of(p, struct ibsim_rvt_adapter, adapter.ib)
#define to_rvt_srq(p)		container_of(p, struct ibsim_rvt_srq, rvt.ibsrq)

static inline struct rvt_qp *ibsim_to_rvt(const struct ibsim_qp *end)
{
	return ibqp_to_rvtqp(end->handle);
}

static inline struct ibsim_qp *ibsim_from_rvt(const struct rvt_qp *qp)
{
	return &((struct ibsim_rvt_qp *)qp->priv)->end;
}

static inline struct rvt_ibport *ibsim_rvt_port(const struct ibsim_port *port)
{
	return port->adapter->rdi.ports[port->number - 1];
}

static inline bool ibsim_rvt_may(const struct rvt_qp *qp, int what)
{
	return ib_rvt_state_ops[qp->state] & what;
}

/* The requests in a receive queue. A program's count as none, because it keeps the ring itself. */
static inline u32 ibsim_rvt_posted(struct rvt_rq *rq)
{
	return rq->kwq ? rvt_get_rq_count(rq, rq->kwq->head, rq->kwq->tail) : 0;
}

/* rvt_faults.c */
int ibsim_rvt_guard_verbs(struct ib_device *device);

/* rvt_qp.c */
void ibsim_rvt_set_qp_hooks(struct rvt_driver_provided *hooks);
void ibsim_rvt_fail(struct ibsim_qp *end);
void ibsim_rvt_fail_responder(struct ibsim_qp *end, enum ib_wc_status status);
void ibsim_rvt_show_queues(struct seq_file *file, const struct ibsim_qp *end);
u32 ibsim_rvt_pending(const struct ibsim_qp *end);

/* rvt_receive.c */
enum ibsim_answer ibsim_rvt_receive(struct ibsim_qp *end, const struct ibsim_packet *packet,
				    u16 pkey_index);
void ibsim_rvt_multicast(struct ibsim_port *port, const struct ibsim_packet *packet);
void ibsim_rvt_show_groups(struct seq_file *file, struct ibsim_adapter *adapter);

/* rvt_send.c */
extern const struct rvt_operation_params ibsim_rvt_requests[RVT_OPERATION_MAX];
extern const enum ib_wc_opcode ibsim_rvt_completions[RVT_OPERATION_MAX];
int ibsim_rvt_check_request(struct rvt_qp *qp, struct rvt_swqe *wqe, bool *call_send);
u32 ibsim_rvt_serve(struct ibsim_qp *end);

#endif
