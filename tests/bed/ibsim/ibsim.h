/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Software InfiniBand adapters on one software switch.
 *
 * ibsim_lock guards all state of the fabric and of every verbs object, unless a comment says
 * otherwise. The simulator calls no consumer's handler under it. Lock order: the plug mutex
 * (adapter.c), a consumer's locks, ibsim_lock, rdmavt's locks, the faults' or the violation log's.
 */
#ifndef IBSIM_H
#define IBSIM_H

#undef pr_fmt
#define pr_fmt(fmt) "ibsim: " fmt

#include <linux/hashtable.h>
#include <linux/if_link.h>
#include <linux/seq_file.h>
#include <linux/timerqueue.h>
#include <linux/uio.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>
#ifdef IBSIM_RDMAVT
#include <rdma/rdma_vt.h>
#endif

#include "compat.h"
#include "counters.h"

#define IBSIM_MAX_ADAPTERS	64
#define IBSIM_MAX_PORTS		2
/* Adapter N's first port is cabled to switch port N + 1. Second ports share the rest. */
#define IBSIM_SWITCH_PORTS	(IBSIM_MAX_ADAPTERS + 8)
#define IBSIM_LIDS		4096
#define IBSIM_MLIDS		4096
#define IBSIM_PKEYS		32
#define IBSIM_VLS		8
/* This is how PortInfo and ib_port_attr say IBSIM_VLS. */
#define IBSIM_VLS_CODE		4
/* Ten seconds, or ten Tbit/s. */
#define IBSIM_MAX_TIMING	10000000U
#define IBSIM_VFS		4
#define IBSIM_MAX_MTU		10240
#define IBSIM_MAX_CQE		(BIT(22) - 1)
#define IBSIM_MAX_MESSAGE	BIT(30)
#define IBSIM_MAX_LSO_HEADER	128
#define IBSIM_ENCAP_LEN		4
#define IBSIM_24_BITS		0xffffff
#define IBSIM_FIRST_QPN		0x48
#define IBSIM_RNR_FOR_EVER	7
#define IBSIM_GUID_BASE		0x0200510000000000ULL

enum ibsim_verbs_kind { IBSIM_OWN_VERBS, IBSIM_ON_RDMAVT, IBSIM_ON_CONNECTX };
enum ibsim_owner { IBSIM_OWNER_ANY, IBSIM_OWNER_IB_IPOIB, IBSIM_OWNER_OTHER };
enum ibsim_csum { IBSIM_CSUM_OFF, IBSIM_CSUM_ON, IBSIM_CSUM_NO_LSO };
enum ibsim_netdev_kind { IBSIM_NO_NETDEV, IBSIM_HFI1 };
enum ibsim_netdev_step { IBSIM_NO_STEP, IBSIM_STEP_PARAMS, IBSIM_STEP_SETUP, IBSIM_STEP_INIT };

/* The rate is in Mbit/s, and the others are in microseconds. */
enum ibsim_timing {
	IBSIM_RATE, IBSIM_LATENCY, IBSIM_ACK_DELAY, IBSIM_IRQ_DELAY, IBSIM_WAKE_DELAY,
	IBSIM_VERBS_DELAY,
	IBSIM_TIMINGS
};

struct ibsim_netdev;

/* Fixed once the adapter is plugged. */
enum ibsim_dma { IBSIM_DMA_REAL, IBSIM_DMA_VIRT, IBSIM_DMA_IOMMU };

struct ibsim_flavour {
	u32 verbs, rdmavt_habits;
	u32 enhanced, deth_sqpn, owner;
	u32 srq, uc, max_sge, max_srq_sge, max_qp_wr, max_srq_wr, max_cqe, max_qp, send_ring_sges;
	u32 dma, workqueue, mtu, csum, vectors, moderation, ports, vf;
	u32 dangling_completions, marker_needs_rts;
	u32 ack_delay, qpns_restart, block_loopback, split_chains, max_recv_sge, node;
	u32 netdev, netdev_channels, netdev_fails, qp_keeps_qkey;
	u32 drops_oversize, rings_unrung;
};

/* Fires in the engine, under ibsim_lock. */
struct ibsim_timer {
	struct timerqueue_node node;
	void (*fire)(struct ibsim_timer *timer);
	/* The timed engine may run this much later for it. ibsim_now() hides the delay. */
	u32 slack_ns;
};

/*
 * A source of interrupts. Its handler runs once per cause raised: in a hard interrupt, or, where
 * the adapter sends real interrupts itself, in the engine under ibsim_lock.
 */
struct ibsim_irq {
	/* On its CPU's list of raised interrupts, or on its adapter's list of paused ones. */
	struct list_head node;
	/* Only a completion interrupt that comes late uses these two. */
	struct ibsim_timer late;
	struct ibsim_adapter *adapter;
	void (*handle)(struct ibsim_irq *irq, unsigned int cause);
	unsigned long causes;
	unsigned int cpu;
	bool in_engine;
	bool running;
	bool disabled;
};

struct ibsim_vl_weight {
	u8 vl, weight;
};

/* What the SM has told one end of a cable about the lanes that it sends on. */
struct ibsim_vl_tables {
	/* Each input port of the switch has a map with two SLs in a byte. An adapter uses map 0. */
	u8 sl_to_vl[IBSIM_SWITCH_PORTS + 1][IBSIM_SLS / 2];
	struct ibsim_vl_weight low[IBSIM_VLS], high[IBSIM_VLS];
	/* A bit for each VL that has a weight in the high-priority table. */
	u16 high_lanes;
	/* Until the SM writes a table, every SL uses VL 0. */
	bool written;
};

/* One virtual lane of a link. */
struct ibsim_lane {
	struct list_head waiting;
	/* The QP or the port whose turn it is, only for comparing, and its bytes so far. */
	const void *user;
	u32 used;
	/* On the way to a port, the switch port that was served last. */
	u8 last_port;
};

/* One direction of a port's cable, or a route to the port. It is busy while its timer is queued. */
struct ibsim_link {
	struct ibsim_timer timer;
	struct ibsim_port *port;
	const u32 *rate;
	/* These two belong to the end that sends. */
	const struct ib_port_info *end;
	const struct ibsim_vl_tables *tables;
	struct ibsim_lane lanes[IBSIM_VLS];
	/* On an outbound link, the QP whose piece is leaving. */
	struct ibsim_qp *sending;
	/* What the high-priority lanes have sent since another lane last did. */
	u64 high_bytes;
	/* The lanes of low and of high priority that were served last. */
	u8 last_vl[2];
};

/* When the latest message from each port of the switch arrives, on each lane. */
struct ibsim_order {
	ktime_t last_due[IBSIM_SWITCH_PORTS + 1][IBSIM_VLS];
};

/* The way to one of a port's LIDs. It exists from the first write about it until the port goes. */
struct ibsim_route {
	struct ibsim_link link;
	struct ibsim_order order;
	/* A bit for each adapter whose packets are lost. */
	u64 cut_for;
	u32 rate;
};

/* How far a QP's next message has come through the links. */
struct ibsim_transfer {
	/* On a lane of a route or of the destination's link, while the piece waits for it. */
	struct list_head inbound;
	ktime_t through_at;
	/* The bytes of the present piece, and those after it. */
	u32 piece, left;
	u32 largest_piece;
	u16 dlid;
	u8 sl;
	bool begun;
	/* The message could not begin, because a port is held. */
	bool held;
};

struct ibsim_port {
	struct ibsim_adapter *adapter;
	struct ib_port_info info;
	struct ibsim_qp *mad_qp[2];
	struct ibsim_irq events;
	__be64 guid;
	u16 pkeys[IBSIM_PKEYS];
	u8 number;
	u8 switch_port;
	/* No route at or above this offset exists. */
	u8 route_count;
	struct ibsim_link outbound, inbound;
	/* When the message that has just left will have crossed its destination's inbound link. */
	ktime_t through_at;
	struct ibsim_vl_tables tables;
	struct ibsim_route *routes[IBSIM_PORT_LIDS];
	/* This covers groups, and the LIDs that have no entry in routes. */
	struct ibsim_order order;
};

struct ibsim_vf {
	u32 link_state;
	u64 node_guid;
	u64 port_guid;
};

struct ibsim_adapter {
	union {
		struct ib_device ib;
#ifdef IBSIM_RDMAVT
		/* It begins with an ib_device. */
		struct rvt_dev_info rdi;
#endif
	};
	const struct ibsim_verbs *verbs;
	struct device *slot;
	struct dentry *dir;
	char name[8];
	unsigned int index;
	struct ibsim_flavour flavour;
	struct ibsim_port ports[IBSIM_MAX_PORTS];
	struct ibsim_vf vfs[IBSIM_VFS];
	/* Changed under its own lock. A QP found under ibsim_lock lives until that is dropped. */
	struct xarray qps;
	struct list_head leaky_node;
	struct list_head srqs;
	struct list_head netdevs;
	struct list_head stalled_qps;
	DECLARE_HASHTABLE(attachments, 8);
	struct ibsim_counters count;
	u32 faults[IBSIM_FAULTS];
	ktime_t rnr_until;
	u32 timing[IBSIM_TIMINGS];
	/* These timers end a pause of the host's interrupts, and a hold of the fabric's. */
	struct ibsim_timer pause, hold;
	bool paused, held;
	struct list_head paused_irqs;
	u32 held_bytes;
	/* When the host last handled completions, and when it last woke up or will have. */
	ktime_t host_busy_at, host_awake_at;
	/* It has had a fatal error, which lasts until it is unplugged. */
	bool fatal;
	/* Its MAD layer is about to go. Set once, without the lock. */
	bool closing;
};

struct ibsim_pd {
	struct ib_pd ib;
	u32 lkey;
	/* The MAD layer's, which verb faults spare. */
	bool management;
};

struct ibsim_ah {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
	unsigned int pending_sends;
};

struct ibsim_wqe {
	u64 wr_id;
	struct ibsim_ah *ah;
	u32 length;
	u32 remote_qpn;
	u32 remote_qkey;
	__be32 immediate;
	u16 pkey_index;
	u16 mss;
	u8 header_len;
	u8 opcode;
	u8 flags;
	u8 vecs;
	/* The SGEs, as the adapter addresses them. An LSO header follows the last. */
	struct kvec vec[];
};

/* freed <= done <= posted: a slot is free only once a completion that covers it is polled. */
struct ibsim_queue {
	void *slots;
	unsigned long posted, done, freed;
	u32 size, max_sge, stride, lkey;
	/* Behind an IOMMU, where in a slot its SGEs' bus addresses are. Otherwise 0. */
	u32 bus_offset;
};

struct ibsim_cqe {
	struct ib_wc wc;
	/* NULL once the QP is gone. */
	struct ibsim_queue *queue;
	u32 slots;
};

struct ibsim_cq {
	struct ib_cq ib;
	struct ibsim_cqe *ring;
	unsigned long head, tail;
	struct ibsim_irq completion, events;
	struct work_struct work;
	struct ibsim_timer moderation;
	u32 size, vector, armed, unannounced;
	u16 max_count, max_usecs;
	bool overrun;
	/* The MAD layer's, which timings spare. */
	bool management;
};

struct ibsim_srq {
	struct ib_srq ib;
	struct list_head node;
	struct ibsim_queue queue;
	struct ibsim_irq events;
	u32 limit;
	bool failed;
};

struct ibsim_qp {
	struct ib_qp ib;
	/* What the consumer holds: ib, unless the QP is rdmavt's. */
	struct ib_qp *handle;
	struct ibsim_adapter *adapter;
	struct ibsim_port *port;
	/* The accelerated netdev that it is part of, or that holds it while open. */
	struct ibsim_netdev *netdev;
	struct ibsim_queue sq, rq;
	/* On the engine's ready list, or on the list of whatever it waits for. */
	struct list_head ready;
	struct ibsim_transfer transfer;
	/* Its RC messages that are on their way, and the answers to them. */
	struct list_head flights;
	/* Positions in sq, for RC on a timed fabric. window.c explains them. */
	unsigned long next_send, never_sent;
	struct ibsim_timer retry;
	struct ibsim_irq events;
	struct ib_qp_attr attr;
	enum ibsim_transport transport;
	u64 sent, received;
	/* Sends that are done, and that no completion covers yet. */
	u32 unsignalled;
	u32 unpolled;
	u32 attachments;
	u8 retries, rnr_retries;
	bool mad, signal_all, lso, passive, blocks_loopback;
	/* Part of a netdev: it has no queues, PD or CQs. */
	bool hidden;
	/* Made with IB_QP_CREATE_NETDEV_USE. */
	bool for_netdev;
	bool reached_rts, established, last_wqe_due, ack_overdue;
	/* As a responder, it has asked for its next PSN, and ignores later ones in silence. */
	bool nak_sent;
	/* The adapter changed the state, so the consumer may not know it yet. */
	bool failed;
};

enum ibsim_operation { IBSIM_SEND, IBSIM_RDMA_WRITE, IBSIM_RDMA_READ };
enum ibsim_answer {
	IBSIM_SILENCE, IBSIM_ACK, IBSIM_NAK_RNR, IBSIM_NAK_INVALID, IBSIM_NAK_ACCESS,
	IBSIM_NAK_SEQUENCE
};

/* A message on the wire. Its payload, or the room for what it reads, is in the sender's memory. */
struct ibsim_packet {
	const struct ibsim_qp *not_for;	/* multicast: its sender, if that blocks loopback */
	const struct kvec *vec;
	u32 length;
	u32 source_qpn, dest_qpn, qkey;
	u32 psn, last_psn;
	enum ibsim_operation operation;
	/* What RDMA reaches, or the key that a send invalidates. */
	u64 remote_address;
	u32 rkey;
	__be32 immediate;
	u16 slid, dlid, pkey;
	u8 sl;
	u8 payload;
	/* A connected message has these of its sender. */
	u8 transport, path_mtu;
	bool reserved, has_grh, has_immediate, invalidates, solicited, checksummed;
	struct ib_grh grh;
};

/* What a responder sends back, and the PSN that it is about. */
struct ibsim_reply {
	enum ibsim_answer answer;
	u32 psn;
	u8 rnr_timer;
};

/* A message, or the answer to one, between two ports of a timed fabric. */
struct ibsim_flight {
	struct list_head node;
	struct ibsim_timer timer;
	struct ibsim_port *from, *to;
	void (*arrive)(struct ibsim_flight *flight);
	/* For RC, the requester until it stops, and the message's position in its send queue. */
	struct ibsim_qp *qp;
	struct list_head qp_node;
	unsigned long request;
	bool is_answer;
	union {
		struct ibsim_packet packet;
		struct ibsim_reply reply;
	};
	/* The flight's own copy of the payload, if it has one. */
	struct kvec *copy, only_piece;
	u32 pieces;
};

struct ibsim_cursor {
	const struct kvec *vec;
	size_t offset;
};

/*
 * Who keeps an adapter's queues: the simulator itself (own.c), the kernel's rdmavt (rvt.h), or the
 * kernel's mlx5 drivers (cx.h).
 */
struct ibsim_verbs {
	struct ibsim_adapter *(*alloc)(void);
	int (*add)(struct ibsim_adapter *adapter);
	void (*remove)(struct ibsim_adapter *adapter);
	void (*free)(struct ibsim_adapter *adapter);
	/* How the names of the faults and counters that it does not have begin. */
	const char *const *lacks;

	/* The rest run under ibsim_lock. This one sends a message, and returns the bytes moved. */
	u32 (*serve)(struct ibsim_qp *qp);
	/* For verbs whose sends wait in ibsim_qp.sq: one has failed, or is signalled. */
	void (*report_send)(struct ibsim_qp *qp, const struct ibsim_wqe *wqe,
			    enum ib_wc_status status);
	enum ibsim_answer (*receive)(struct ibsim_qp *qp, const struct ibsim_packet *packet,
				     u16 pkey_index);
	void (*multicast)(struct ibsim_port *port, const struct ibsim_packet *packet);
	/* Moves a QP to ERR. */
	void (*fail)(struct ibsim_qp *qp);
	void (*take_stock)(struct ibsim_adapter *adapter);
	void (*show_queues)(struct seq_file *file, const struct ibsim_qp *qp);
	void (*show_groups)(struct seq_file *file, struct ibsim_adapter *adapter);
};

#define to_adapter(p)	container_of(p, struct ibsim_adapter, ib)
#define to_pd(p)	container_of(p, struct ibsim_pd, ib)
#define to_ah(p)	container_of(p, struct ibsim_ah, ib)
#define to_cq(p)	container_of(p, struct ibsim_cq, ib)
#define to_srq(p)	container_of(p, struct ibsim_srq, ib)
#define to_qp(p)	container_of(p, struct ibsim_qp, ib)

static inline struct ibsim_port *ibsim_port(struct ib_device *device, u32 number)
{
	return &to_adapter(device)->ports[number - 1];
}

static inline enum ib_port_state ibsim_link_state(const struct ib_port_info *end)
{
	return end->linkspeed_portstate & 0xf;
}

static inline enum ib_mtu ibsim_port_mtu(const struct ibsim_port *port)
{
	return port->info.neighbormtu_mastersmsl >> 4;
}

/* An enum ib_mtu, or above those an enum opa_mtu. */
static inline int ibsim_flavour_mtu(const struct ibsim_flavour *flavour)
{
	return IB_MTU_2048 + flavour->mtu;
}

static inline bool ibsim_is_opa(const struct ibsim_flavour *flavour)
{
	return ibsim_flavour_mtu(flavour) > IB_MTU_4096;
}

/* OpenSM knows no MTU above 4096, so on Omni-Path that one stands for the flavour's. */
static inline int ibsim_real_mtu(const struct ibsim_port *port, int mtu)
{
	return mtu == IB_MTU_4096 ? max(mtu, ibsim_flavour_mtu(&port->adapter->flavour)) : mtu;
}

static inline u32 ibsim_port_bytes(const struct ibsim_port *port)
{
	return opa_mtu_enum_to_int(ibsim_real_mtu(port, ibsim_port_mtu(port)));
}

static inline u16 ibsim_port_lid(const struct ibsim_port *port)
{
	return be16_to_cpu(port->info.lid);
}

static inline u8 ibsim_port_lmc(const struct ibsim_port *port)
{
	return port->info.mkeyprot_resv_lmc & IBSIM_MAX_LMC;
}

static inline bool ibsim_port_has_lid(const struct ibsim_port *port, u16 lid)
{
	return !((lid ^ ibsim_port_lid(port)) >> ibsim_port_lmc(port));
}

/* The bits of @lid that choose among the port's LIDs. */
static inline u8 ibsim_path_bits(const struct ibsim_port *port, u16 lid)
{
	return lid & (BIT(ibsim_port_lmc(port)) - 1);
}

/* A group's LID and the permissive one have no path bits. */
static inline u8 ibsim_arrival_bits(const struct ibsim_port *port,
				    const struct ibsim_packet *packet)
{
	return packet->dlid < IBSIM_LIDS ? ibsim_path_bits(port, packet->dlid) : 0;
}

static inline u16 ibsim_source_lid(const struct ibsim_port *port, const struct rdma_ah_attr *path)
{
	return ibsim_port_lid(port) | ibsim_path_bits(port, rdma_ah_get_path_bits(path));
}

static inline u8 ibsim_sl(const struct rdma_ah_attr *path)
{
	return rdma_ah_get_sl(path) % IBSIM_SLS;
}

static inline void ibsim_set_path(struct ibsim_packet *packet, const struct ibsim_port *from,
				  const struct rdma_ah_attr *path)
{
	packet->slid = ibsim_source_lid(from, path);
	packet->dlid = rdma_ah_get_dlid(path);
	packet->sl = ibsim_sl(path);
}

static inline u8 ibsim_map_sl(const struct ibsim_vl_tables *tables, u8 input, u8 sl)
{
	return tables->sl_to_vl[input][sl / 2] >> (sl % 2 ? 0 : 4) & 0xf;
}

/* These two return IBSIM_VLS or more for an SL that has no data lane. */
static inline u8 ibsim_outbound_vl(const struct ibsim_port *from, u8 sl)
{
	return ibsim_map_sl(&from->tables, 0, sl);
}

static inline u8 ibsim_inbound_vl(const struct ibsim_port *from, const struct ibsim_port *to, u8 sl)
{
	return ibsim_map_sl(to->inbound.tables, from->switch_port, sl);
}

/* Returns NULL for a group's LID, and for one whose route was never slowed or cut. */
static inline struct ibsim_route *ibsim_route_to(const struct ibsim_port *port, u16 lid)
{
	if (!port->route_count || lid >= IBSIM_LIDS)
		return NULL;
	return port->routes[ibsim_path_bits(port, lid)];
}

static inline bool ibsim_is_cut(const struct ibsim_route *route, const struct ibsim_port *from)
{
	return route && (route->cut_for & BIT_ULL(from->adapter->index));
}

static inline u64 ibsim_timing_ns(const struct ibsim_adapter *adapter, enum ibsim_timing timing)
{
	return (u64)adapter->timing[timing] * NSEC_PER_USEC;
}

/* The same partition, and at least one full member. */
static inline bool ibsim_pkeys_match(u16 a, u16 b)
{
	return (a & 0x7fff) && !((a ^ b) & 0x7fff) && ((a | b) & 0x8000);
}

static inline struct ibsim_wqe *ibsim_slot(const struct ibsim_queue *queue, unsigned long n)
{
	return queue->slots + n % queue->size * queue->stride;
}

static inline struct ibsim_wqe *ibsim_next_wqe(const struct ibsim_queue *queue)
{
	return queue->done == queue->posted ? NULL : ibsim_slot(queue, queue->done);
}

static inline void *ibsim_lso_header(struct ibsim_wqe *wqe)
{
	return &wqe->vec[wqe->vecs];
}

static inline u64 *ibsim_bus_addresses(const struct ibsim_queue *queue, struct ibsim_wqe *wqe)
{
	return (void *)wqe + queue->bus_offset;
}

/* Whoever found an object under ibsim_lock before this call has let go of it afterwards. */
#define ibsim_wait_for_readers() do { \
	spin_lock_irq(&ibsim_lock); \
	spin_unlock_irq(&ibsim_lock); \
} while (0)

/* adapter.c */
void ibsim_describe_adapter(const struct ibsim_adapter *adapter, struct ib_device_attr *attr);
bool ibsim_lacks(const struct ibsim_adapter *adapter, const char *name);
int ibsim_plug(unsigned int index, const struct ibsim_flavour *flavour);
int ibsim_unplug(unsigned int index);
void ibsim_free_leaky_adapters(void);

/* closing.c */
extern struct ib_client ibsim_closing_client;
bool ibsim_too_late_to_answer(struct ibsim_adapter *adapter, const struct ib_mad_hdr *header);
bool ibsim_too_late_to_send(const struct ibsim_qp *qp);
void ibsim_stop_mad_handler(struct ibsim_qp *qp);

/* connected.c */
enum ibsim_answer ibsim_transmit_connected(struct ibsim_qp *qp, struct ibsim_packet *packet,
					   u8 *rnr_timer);
struct ibsim_port *ibsim_depart_connected(struct ibsim_qp *qp, struct ibsim_packet *packet,
					  bool again);
struct ibsim_reply ibsim_arrive_connected(struct ibsim_port *from, struct ibsim_port *to,
					  const struct ibsim_packet *packet);

/* counters.c */
void ibsim_classify(struct ibsim_packet *packet);
void ibsim_count_traffic(struct ibsim_traffic *traffic, const struct ibsim_packet *packet);
void ibsim_count_arrival(const struct ibsim_qp *qp, const struct ibsim_packet *packet);
void ibsim_count_object(struct ibsim_adapter *adapter, enum ibsim_object kind, int change);
void ibsim_take_stock(struct ibsim_adapter *adapter);
void ibsim_show_counters(struct seq_file *file, struct ibsim_adapter *adapter);

/* cq.c */
extern const struct ib_device_ops ibsim_cq_ops, ibsim_moderation_ops;
extern struct workqueue_struct *ibsim_completion_wq;
void ibsim_cq_init(struct ibsim_cq *cq, u32 vector);
void ibsim_cq_exit(struct ibsim_cq *cq);
void ibsim_cq_announce(struct ibsim_cq *cq);
void ibsim_cq_overrun(struct ibsim_cq *cq, struct ibsim_qp *qp);
void ibsim_cq_push(struct ib_cq *ibcq, const struct ibsim_cqe *cqe, bool solicited);
void ibsim_cq_fail(struct ib_cq *ibcq);
void ibsim_cq_silence(struct ib_cq *ibcq);
void ibsim_cq_forget(struct ib_cq *ibcq, struct ibsim_qp *qp);

/* cx_*.c, which share cx.h */
#ifdef IBSIM_CONNECTX
extern const struct ibsim_verbs ibsim_connectx_verbs;
#define IBSIM_CONNECTX_VERBS (&ibsim_connectx_verbs)
void cx_reserve_netdev(struct ib_device *device);
#else
#define IBSIM_CONNECTX_VERBS NULL
static inline void cx_reserve_netdev(struct ib_device *device) {}
#endif

/* datagram.c */
int ibsim_check_datagram_size(const struct ibsim_qp *qp, u32 length);
void ibsim_emit_datagram(struct ibsim_qp *qp, struct ibsim_wqe *wqe, const struct rdma_ah_attr *ah,
			 struct ibsim_packet *packet);
void ibsim_transmit_datagram(struct ibsim_qp *qp, struct ibsim_packet *packet);
void ibsim_datagram_to_qp(struct ibsim_qp *qp, const struct ibsim_packet *packet);
void ibsim_datagram_to_port(struct ibsim_port *port, const struct ibsim_packet *packet);

/* debugfs.c */
void ibsim_debugfs_init(void);
void ibsim_debugfs_close(void);
void ibsim_debugfs_exit(void);
void ibsim_debugfs_add(struct ibsim_adapter *adapter);
int ibsim_read_command(char *text, size_t size, const char __user *user, size_t count);

/* dma.c */
struct device *ibsim_dma_device(const struct ibsim_adapter *adapter);
void *ibsim_dma_to_memory(const struct ibsim_adapter *adapter, const struct ib_sge *sge);
bool ibsim_dma_still_mapped(struct ibsim_qp *qp, const struct ibsim_queue *queue,
			    struct ibsim_wqe *wqe);

/* endpoint.c */
extern const char *const ibsim_state_names[];
void ibsim_qp_init(struct ibsim_qp *qp, struct ibsim_adapter *adapter);
void ibsim_delay_create_qp(struct ibsim_adapter *adapter);
int ibsim_qp_prepare(struct ibsim_qp *qp, const struct ib_qp_init_attr *init);
void ibsim_qp_announce(struct ibsim_qp *qp);
void ibsim_qp_store_attributes(struct ibsim_qp *qp, const struct ib_qp_attr *attr, int mask);
void ibsim_qp_halt(struct ibsim_qp *qp);
void ibsim_qp_reset(struct ibsim_qp *qp);
void ibsim_qp_withdraw(struct ibsim_qp *qp);
void ibsim_qp_fatal(struct ibsim_qp *qp);
u32 ibsim_received_length(const struct ibsim_qp *qp, const struct ibsim_packet *packet);
struct ib_wc ibsim_receive_wc(const struct ibsim_qp *qp, const struct ibsim_packet *packet,
			      u16 pkey_index);
void ibsim_count_received(struct ibsim_qp *qp, const struct ibsim_packet *packet);
bool ibsim_message_fits(struct ibsim_qp *qp, const struct ibsim_packet *packet, u32 room);
void ibsim_show_qps(struct seq_file *file, struct ibsim_adapter *adapter);
void ibsim_show_group(struct seq_file *file, const struct ibsim_qp *qp, const union ib_gid *mgid,
		      u16 mlid);

/* engine.c */
extern spinlock_t ibsim_lock;
extern u64 ibsim_busy_ns;
extern bool ibsim_in_caller;
extern bool ibsim_timed;
int ibsim_engine_start(void);
void ibsim_engine_stop(void);
void ibsim_engine_wake(void);
void ibsim_engine_keep_time(void);
ktime_t ibsim_now(void);
void ibsim_schedule(struct ibsim_qp *qp);
void ibsim_doorbell(struct ibsim_qp *qp);
void ibsim_resume(struct ibsim_adapter *adapter);
bool ibsim_stalls(struct ibsim_qp *qp);
void ibsim_timer_init(struct ibsim_timer *timer, void (*fire)(struct ibsim_timer *timer));
void ibsim_timer_start(struct ibsim_timer *timer, u64 ns);
void ibsim_timer_at(struct ibsim_timer *timer, ktime_t due, u32 slack_ns);
void ibsim_timer_stop(struct ibsim_timer *timer);

/* faults.c */
bool ibsim_fault(struct ibsim_adapter *adapter, unsigned int fault);
int ibsim_refuses_post(struct ibsim_adapter *adapter, enum ibsim_fault fault);
u32 ibsim_fault_delay(struct ibsim_adapter *adapter, enum ibsim_fault fault);
void ibsim_revive(struct ibsim_adapter *adapter);
void ibsim_faults_add(struct ibsim_adapter *adapter);

/* flavour.c */
int ibsim_parse_flavour(struct ibsim_flavour *flavour, char *text);
void ibsim_show_flavour(struct seq_file *file, struct ibsim_adapter *adapter);

/* flight.c */
bool ibsim_nothing_in_flight(void);
u64 ibsim_latency_ns(const struct ibsim_port *from, const struct ibsim_port *to);
struct ibsim_flight *ibsim_launch(struct ibsim_port *from, struct ibsim_port *to, ktime_t due,
				  void (*arrive)(struct ibsim_flight *flight));
struct ibsim_flight *ibsim_launch_message(struct ibsim_port *from, struct ibsim_port *to,
					  const struct ibsim_packet *packet,
					  void (*arrive)(struct ibsim_flight *flight));
void ibsim_launch_copy(struct ibsim_port *from, struct ibsim_port *to,
		       const struct ibsim_packet *packet,
		       void (*arrive)(struct ibsim_flight *flight));
bool ibsim_payload_is_gone(const struct ibsim_flight *flight);
void ibsim_disown_flights(struct ibsim_qp *qp);
void ibsim_lose_flights(const struct ibsim_adapter *adapter);
bool ibsim_wait_for_hold(struct ibsim_qp *qp, const struct ibsim_port *to);
void ibsim_end_hold(struct ibsim_timer *timer);

/* irq.c */
void ibsim_irq_setup(void);
void ibsim_irq_teardown(void);
void ibsim_irq_init(struct ibsim_irq *irq, unsigned int spread,
		    void (*handle)(struct ibsim_irq *irq, unsigned int cause));
void ibsim_irq_use_engine(struct ibsim_irq *irq,
			  void (*handle)(struct ibsim_irq *irq, unsigned int cause));
void ibsim_irq_raise(struct ibsim_irq *irq, unsigned int cause);
void ibsim_irq_deliver(void);
void ibsim_irq_disable(struct ibsim_irq *irq);

/* lanes.c */
u16 ibsim_smp_sl_to_vl(struct ib_smp *smp, struct ibsim_vl_tables *tables, u8 input);
u16 ibsim_smp_vl_arbitration(struct ib_smp *smp, struct ibsim_vl_tables *tables);
struct ibsim_lane *ibsim_arbitrate(struct ibsim_link *link);
void ibsim_charge_lane(struct ibsim_link *link, const struct ibsim_lane *lane, u32 bytes);

/* late_irq.c */
void ibsim_late_irq_due(struct ibsim_timer *timer);
void ibsim_raise_late(struct ibsim_adapter *adapter, struct ibsim_irq *irq);
void ibsim_host_is_busy(struct ibsim_adapter *adapter);
void ibsim_end_pause(struct ibsim_timer *timer);

/* link.c */
bool ibsim_links_are_idle(void);
bool ibsim_link_has_sent(struct ibsim_qp *qp, u32 length, const struct rdma_ah_attr *path);
void ibsim_link_abandon(struct ibsim_qp *qp);
void ibsim_link_init(struct ibsim_port *port);
void ibsim_route_link_init(struct ibsim_port *port, struct ibsim_route *route);
void ibsim_link_exit(struct ibsim_port *port);

/* mad.c */
void ibsim_send_mad(struct ibsim_qp *qp, struct ibsim_packet *packet);
void ibsim_free_delayed_mads(void);

/* mcast.c */
extern const struct ib_device_ops ibsim_mcast_ops;
void ibsim_multicast_to_port(struct ibsim_port *port, const struct ibsim_packet *packet);
void ibsim_detach_all(struct ibsim_qp *qp);
void ibsim_show_groups(struct seq_file *file, struct ibsim_adapter *adapter);

/* netdev*.c, which share netdev.h */
extern const struct ib_device_ops ibsim_netdev_ops;
void ibsim_settle_netdevs(struct ibsim_adapter *adapter);
void ibsim_free_leaked_netdevs(struct ibsim_adapter *adapter);
void ibsim_netdev_release_qp(struct ibsim_netdev *netdev);
void ibsim_netdev_receive(struct ibsim_qp *qp, const struct ibsim_packet *packet);
u32 ibsim_netdev_pending(const struct ibsim_netdev *netdev);
u32 ibsim_netdev_next_length(struct ibsim_netdev *netdev);
const struct rdma_ah_attr *ibsim_netdev_next_path(struct ibsim_netdev *netdev);
void ibsim_netdev_execute(struct ibsim_netdev *netdev);

/* offload.c */
void ibsim_send_checksummed(struct ibsim_qp *qp, struct ibsim_packet *packet);
void ibsim_send_segmented(struct ibsim_qp *qp, struct ibsim_wqe *wqe, struct ibsim_packet *packet);
bool ibsim_checksum_ok(const struct ibsim_packet *packet);

/* own.c */
extern const struct ibsim_verbs ibsim_own_verbs;

/* port.c */
extern const struct ib_device_ops ibsim_port_ops;
void ibsim_port_init(struct ibsim_adapter *adapter, u8 number);
void ibsim_link_end_init(struct ib_port_info *end, enum ib_mtu mtu);
void ibsim_link_end_set(struct ib_port_info *end, enum ib_port_state state);
void ibsim_describe_port(const struct ibsim_port *port, struct ib_port_attr *attr);
int ibsim_find_pkey(const struct ibsim_port *port, u16 pkey);

/* post.c */
extern const struct ib_device_ops ibsim_post_ops;
int ibsim_post_receives(struct ibsim_adapter *adapter, struct ibsim_queue *queue,
			unsigned int fault, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad, unsigned long *flags);

/* qp.c */
extern const struct ib_device_ops ibsim_qp_ops;
void ibsim_qp_numbers_init(struct ibsim_adapter *adapter);
int ibsim_qp_publish(struct ibsim_qp *qp);
void ibsim_qp_enter(struct ibsim_qp *qp, enum ib_qp_state state);
void ibsim_qp_set_error(struct ibsim_qp *qp);
void ibsim_show_queues(struct seq_file *file, const struct ibsim_qp *qp);

/* queue.c */
void *ibsim_ring_alloc(struct ibsim_adapter *adapter, size_t bytes);
void ibsim_ring_free(struct ibsim_adapter *adapter, void *ring, size_t bytes);
int ibsim_queue_init(struct ibsim_queue *queue, struct ibsim_adapter *adapter, u32 size,
		     u32 max_sge, u32 extra);
void ibsim_queue_free(struct ibsim_adapter *adapter, struct ibsim_queue *queue);
void ibsim_copy(struct ibsim_cursor *to, struct ibsim_cursor *from, size_t length);
void ibsim_read(void *buffer, struct ibsim_cursor *from, size_t length);
void ibsim_gather(void *buffer, const struct ibsim_packet *packet, size_t length);
void ibsim_report_send(struct ibsim_qp *qp, const struct ibsim_wqe *wqe, enum ib_wc_status status);
int ibsim_place(struct ibsim_qp *qp, const struct ibsim_packet *packet, const struct kvec *buffer);
void ibsim_complete_send(struct ibsim_qp *qp, enum ib_wc_status status);
enum ibsim_answer ibsim_receive(struct ibsim_qp *qp, const struct ibsim_packet *packet,
				u16 pkey_index);
void ibsim_flush(struct ibsim_qp *qp);
void ibsim_discard_work(struct ibsim_qp *qp);
void ibsim_discard_receives(struct ibsim_qp *qp);

/* route.c */
bool ibsim_way_is_barred(struct ibsim_port *from, struct ibsim_port *to, u16 dlid, u8 sl);
bool ibsim_has_slowed_route(const struct ibsim_port *port);
void ibsim_end_cuts(struct ibsim_port *port);
void ibsim_route_add_file(struct ibsim_adapter *adapter);
void ibsim_free_routes(struct ibsim_port *port);

/* Returns true, and counts the drop, if a packet has no lane or its route is cut. */
static inline bool ibsim_lost_on_the_way(struct ibsim_port *from, struct ibsim_port *to, u16 dlid,
					 u8 sl)
{
	return unlikely(to->route_count | from->tables.written | to->inbound.tables->written) &&
	       ibsim_way_is_barred(from, to, dlid, sl);
}

/* rvt_*.c, which share rvt.h */
#ifdef IBSIM_RDMAVT
extern const struct ibsim_verbs ibsim_rvt_verbs;
#define IBSIM_RVT_VERBS (&ibsim_rvt_verbs)
#else
#define IBSIM_RVT_VERBS NULL
#endif

/* send.c */
u32 ibsim_serve(struct ibsim_qp *qp);
void ibsim_send_succeeded(struct ibsim_qp *qp);
void ibsim_give_up(struct ibsim_qp *qp, enum ib_wc_status status);
void ibsim_wait_for_receiver(struct ibsim_qp *qp, u8 timer_code);
void ibsim_wait_for_ack(struct ibsim_qp *qp);
void ibsim_retry(struct ibsim_timer *timer);

/* sma.c */
extern const struct ib_device_ops ibsim_sma_ops;
bool ibsim_smp_is_request(const struct ib_smp *smp);
bool ibsim_is_for_agent(const struct ib_mad *mad);
void ibsim_agent_answers(struct ibsim_port *port, struct ib_smp *smp);
void ibsim_smp_make_response(struct ib_smp *smp, u16 status);
void ibsim_smp_node_info(struct ib_smp *smp, u8 type, u8 ports, __be64 node_guid,
			 __be64 port_guid, u8 arrival);
u16 ibsim_smp_port_info(struct ib_smp *smp, struct ib_port_info *end, struct ibsim_port *link,
			u8 arrival);
u16 ibsim_smp_pkeys(struct ib_smp *smp, u16 *pkeys);
void ibsim_send_trap(const struct ib_port_info *from, u8 node_type, u16 number);

/* srq.c */
extern const struct ib_device_ops ibsim_srq_ops;
void ibsim_srq_init(struct ibsim_srq *srq, struct ibsim_adapter *adapter);
void ibsim_srq_exit(struct ibsim_srq *srq, struct ibsim_adapter *adapter);
void ibsim_srq_check_limit(struct ibsim_srq *srq, u32 posted);
void ibsim_fail_srqs(struct ibsim_adapter *adapter);

/* switch.c */
void ibsim_switch_init(void);
int ibsim_switch_connect(struct ibsim_port *port);
void ibsim_switch_disconnect(struct ibsim_port *port);
void ibsim_switch_report_change(void);
void ibsim_set_link(struct ibsim_port *port, bool up);
bool ibsim_link_carries_data(const struct ibsim_port *port);
struct ibsim_port *ibsim_lookup_lid(u16 lid);
struct ibsim_port *ibsim_route(struct ibsim_port *from, u16 dlid);
bool ibsim_group_routed(const struct ibsim_port *port, u16 mlid);
struct ibsim_port *ibsim_group_member(unsigned int number, u16 mlid);
void ibsim_switch_multicast(struct ibsim_port *from, const struct ibsim_packet *packet);
void ibsim_switch_smp(struct ibsim_port *from, struct ibsim_packet *packet, struct ib_smp *smp);

/* slot.c */
int ibsim_slots_init(void);
void ibsim_slots_exit(void);
struct device *ibsim_slot_add(unsigned int index, int vfs);

/* timing.c */
bool ibsim_needs_time(void);
void ibsim_timing_changed(struct ibsim_adapter *adapter);
void ibsim_pause(struct ibsim_adapter *adapter, u32 ms);
void ibsim_hold(struct ibsim_adapter *adapter, u32 ms);
void ibsim_firmware_command(const struct ibsim_adapter *adapter);
void ibsim_timing_add_files(struct ibsim_adapter *adapter);
void ibsim_timing_init(struct ibsim_adapter *adapter);
void ibsim_timing_exit(struct ibsim_adapter *adapter);

/* verbs.c, vf.c */
extern const struct ib_device_ops ibsim_verbs_ops, ibsim_vf_ops;

/* violations.c */
extern const struct file_operations ibsim_violations_fops;
__printf(2, 3) int ibsim_violation(const struct ibsim_adapter *adapter, const char *format, ...);

/* window.c */
void ibsim_go_back(struct ibsim_qp *qp);
void ibsim_send_in_window(struct ibsim_qp *qp, struct ibsim_packet *packet);
struct ibsim_wqe *ibsim_next_to_send(struct ibsim_qp *qp);

#endif
