/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A ConnectX as its drivers see it: a PCI function, with firmware and rings in the host's memory.
 * The kernel's own mlx5_core and mlx5_ib drive it. The rest of the simulator moves its messages.
 *
 * The model follows those drivers' source, and so shows nothing of real firmware.
 * Lock order: cx_function.firmware, ibsim_lock.
 */
#ifndef IBSIM_CX_H
#define IBSIM_CX_H

#include "ibsim.h"

#include <linux/bitfield.h>
#include <linux/mlx5/driver.h>
#include <linux/mlx5/cq.h>
#include <linux/mlx5/qp.h>

/* The pages of the BAR: the initialization segment, the MSI-X tables, and then the doorbells. */
#define CX_BAR_BYTES		SZ_128K
#define CX_MSIX_TABLE		0x4000
#define CX_MSIX_PENDING		0x5000
#define CX_FIRST_UAR		8
#define CX_LAST_UAR		(CX_BAR_BYTES / SZ_4K - 1)
/* The driver keeps the first vector for all but completions. */
#define CX_VECTORS		(IBSIM_MAX_VECTORS + 1)
#define CX_LOG_SLOTS		5
#define CX_SLOTS		BIT(CX_LOG_SLOTS)
#define CX_REMEMBERED_JOINS	256

#define CX_OP(name)		MLX5_CMD_OP_##name
#define CX_STATUS(name)		MLX5_CMD_STAT_##name

enum cx_kind {
	CX_SQ, CX_TIS, CX_QP, CX_RQ, CX_RMP, CX_XRC_SRQ, CX_TIR, CX_RQT, CX_GROUP, CX_TABLE,
	CX_CQ, CX_EQ, CX_MKEY, CX_PD, CX_UAR, CX_DOMAIN, CX_XRCD, CX_COUNTER_SET,
	CX_KINDS
};

/* The doorbells that a function has heard. Those of the command slots come first. */
enum cx_bell { CX_BELL_SEND = CX_SLOTS, CX_BELL_ARM };

/* Every structure for a kind of object begins with this. An object uses only later kinds. */
struct cx_object {
	struct cx_function *fn;
	/* The command that made it. Its context and the addresses of its pages are in there. */
	void *command;
	enum cx_kind kind;
	u32 id;
	/* Under cx_function.firmware. */
	struct cx_object *uses[4];
	u32 users;
};

struct cx_ring {
	const __be64 *pages;
	/* The doorbell record, in which the driver counts what it has posted or polled. */
	__be32 *record;
	u32 offset, pd;
	/* The device's own count. */
	u32 next;
	u8 page_shift, log_stride, log_size;
};

struct cx_eq {
	struct cx_object object;
	struct cx_ring ring;
	u32 vector;
};

struct cx_cq {
	struct cx_object object;
	struct ibsim_cq base;
	struct cx_ring ring;
	struct cx_eq *eq;
	/* On its function's list from its first completion on, whenever it is not armed. */
	struct list_head unarmed;
	/* The sequence number with which the driver arms it next. */
	u8 sequence;
};

/* A netdev's receive queue, or a shared one, whose entries are a linked list. */
struct cx_rq {
	struct cx_object object;
	struct ibsim_srq shared;
	struct cx_ring ring;
	struct cx_cq *cq;
	u16 head;
	u8 state;
};

/* A QP, or one of a netdev's send queues. base.sq holds the requests that have been read. */
struct cx_qp {
	struct cx_object object;
	struct ibsim_qp base;
	struct cx_ring sends, receives;
	struct list_head node;
	/* For a netdev's send queue, the QP in whose name it sends. */
	struct cx_qp *underlay;
	/* For that QP, the flow table at which its packets begin. */
	u32 root;
	/* What the send queue's record said at the last doorbell. */
	u16 rung;
	/* Messages can find it. */
	bool published;
};

struct cx_table {
	struct cx_object object;
	/* The commands that set its rules, by their place. */
	struct xarray rules;
};

struct cx_slot {
	struct work_struct work;
	struct cx_function *fn;
	u16 opcode;
};

struct cx_join {
	union ib_gid mgid;
	u16 mlid;
};

struct cx_function {
	struct ibsim_adapter adapter;
	struct pci_bus *bus;
	void __iomem *bar;

	/* Lets one command run at a time. It guards the buffers, and changes to objects[]. */
	struct mutex firmware;
	void *in, *out;
	/* An object that was found under ibsim_lock lives until that is dropped. */
	struct xarray objects[CX_KINDS];
	struct cx_slot slots[CX_SLOTS];

	u64 command_queue;
	struct list_head qps, unarmed_cqs;
	/* Vectors that were raised while they were masked. */
	DECLARE_BITMAP(pending, CX_VECTORS);
	struct cx_join joins[CX_REMEMBERED_JOINS];
	u32 join_count;
	/* The firmware has died, and touches no memory until the driver has started it again. */
	bool dead;
	/* The driver has started it again, and the next command begins by forgetting everything. */
	bool restarted;
};

struct cx_call {
	struct cx_function *fn;
	void *in, *out;
	u32 length;
	u16 opcode, modifier;
};

#define to_function(p)	container_of(p, struct cx_function, adapter)
#define to_cx_qp(p)	container_of(p, struct cx_qp, base)
#define to_cx_cq(p)	container_of(to_cq(p), struct cx_cq, base)
#define to_cx_srq(p)	container_of(to_srq(p), struct cx_rq, shared)

/* Returns the status with which firmware refuses a bad parameter. */
#define cx_misuse(fn, format, ...) \
	(ibsim_violation(&(fn)->adapter, "firmware: " format, ##__VA_ARGS__), \
	 CX_STATUS(BAD_PARAM_ERR))

static inline struct mlx5_init_seg __iomem *cx_segment(const struct cx_function *fn)
{
	return fn->bar;
}

static inline void *cx_find(struct cx_function *fn, enum cx_kind kind, u32 id)
{
	return xa_load(&fn->objects[kind], id);
}

/* Most commands have an object's number in the low bits of their third word. */
static inline u32 cx_number(const void *command, unsigned int word)
{
	return get_unaligned_be32(command + 4 * word) & IBSIM_24_BITS;
}

static inline struct cx_ring cx_make_ring(const void *pages, u32 log_page, u32 log_stride,
					  u32 log_size)
{
	return (struct cx_ring) {
		.pages = pages, .page_shift = MLX5_ADAPTER_PAGE_SHIFT + log_page,
		.log_stride = log_stride, .log_size = log_size,
	};
}

/* @at counts bytes, and wraps with the ring. */
static inline void *cx_ring_byte(const struct cx_ring *ring, u32 at)
{
	u32 place = ring->offset + (at & (BIT(ring->log_stride + ring->log_size) - 1));

	return phys_to_virt(be64_to_cpu(ring->pages[place >> ring->page_shift]) +
			    (place & (BIT(ring->page_shift) - 1)));
}

static inline void *cx_ring_entry(const struct cx_ring *ring, u32 index)
{
	return cx_ring_byte(ring, index << ring->log_stride);
}

static inline u32 cx_read_record(const __be32 *record)
{
	/* Pairs with the driver's barrier between a ring's entries and their record. */
	return be32_to_cpu(smp_load_acquire(record));
}

/* cx_bus.c */
int cx_bars_map(void);
void cx_bars_unmap(void);
void __iomem *cx_bar(unsigned int index);
struct cx_function *cx_function_of(struct device *dev);
int cx_bus_add(struct cx_function *fn);
void cx_bus_remove(struct cx_function *fn);
void cx_send_interrupts(struct cx_function *fn);

/* cx_command.c */
int cx_commands_init(struct cx_function *fn);
void cx_commands_exit(struct cx_function *fn);
void cx_take_commands(struct cx_function *fn, unsigned long slots);
void cx_die(struct cx_function *fn);

/* cx_doorbell.c */
int cx_watch(struct cx_function *fn);
void cx_unwatch(struct cx_function *fn);
void cx_watch_uar(struct cx_function *fn, u32 uar);
void cx_look_later(struct cx_function *fn);
void cx_expect_command(void);

/* cx_events.c */
struct cx_eq *cx_eq_for(struct cx_function *fn, u8 type);
void cx_post_event(struct cx_eq *eq, const struct mlx5_eqe *event);
void cx_queue_event(struct cx_object *object, u8 type);
void cx_port_event(struct ibsim_irq *irq, unsigned int cause);
void cx_complete(struct cx_cq *cq, struct ibsim_qp *qp, struct mlx5_cqe64 *cqe, u8 opcode);
void cx_complete_with_error(struct cx_cq *cq, struct ibsim_qp *qp, struct mlx5_cqe64 *cqe,
			    u8 opcode, enum ib_wc_status status);
void cx_hear_arming(struct cx_function *fn);
u8 cx_eq_start(struct cx_object *object);
u8 cx_cq_start(struct cx_object *object);
void cx_cq_stop(struct cx_object *object);
u8 cx_modify_cq(const struct cx_call *call, struct cx_object *object);

/* cx_firmware.c */
u8 cx_execute(const struct cx_call *call);
bool cx_may_refuse(u16 opcode);

/* cx_objects.c */
void *cx_use(struct cx_object *user, enum cx_kind kind, u32 id);
struct cx_ring cx_work_ring(struct cx_object *object, void *wq, unsigned int record);
bool cx_is_destruction(u16 opcode);
bool cx_make_or_destroy(const struct cx_call *call, u8 *status);
struct cx_object *cx_subject(const struct cx_call *call, enum cx_kind kind, u32 id);
void cx_forget_objects(struct cx_function *fn, bool complain);
void *cx_memory(struct cx_function *fn, const struct cx_ring *ring,
		const struct mlx5_wqe_data_seg *piece, u32 length);

/* cx_port.c */
u8 cx_query_caps(const struct cx_call *call, struct cx_object *unused);
u8 cx_query_port(const struct cx_call *call, struct cx_object *unused);
u8 cx_modify_port(const struct cx_call *call, struct cx_object *unused);
u8 cx_query_gid(const struct cx_call *call, struct cx_object *unused);
u8 cx_query_pkey(const struct cx_call *call, struct cx_object *unused);
u8 cx_access_register(const struct cx_call *call, struct cx_object *unused);
u8 cx_answer_mad(const struct cx_call *call, struct cx_object *unused);

/* cx_qp.c */
u8 cx_qp_start(struct cx_object *object);
u8 cx_sq_start(struct cx_object *object);
void cx_qp_stop(struct cx_object *object);
void cx_qp_reset(struct cx_qp *qp);
u8 cx_modify_qp(const struct cx_call *call, struct cx_object *object);
u8 cx_query_qp(const struct cx_call *call, struct cx_object *object);
u8 cx_modify_sq(const struct cx_call *call, struct cx_object *object);
u8 cx_query_sq(const struct cx_call *call, struct cx_object *object);
void cx_note_join(struct cx_function *fn, const struct ibsim_packet *packet);
u8 cx_attach(const struct cx_call *call, struct cx_object *object);
u8 cx_detach(const struct cx_call *call, struct cx_object *object);

/* cx_receive.c */
u8 cx_rq_start(struct cx_object *object);
u8 cx_rmp_start(struct cx_object *object);
void cx_rmp_stop(struct cx_object *object);
u8 cx_modify_rq(const struct cx_call *call, struct cx_object *object);
u8 cx_query_rq(const struct cx_call *call, struct cx_object *object);
u8 cx_modify_rmp(const struct cx_call *call, struct cx_object *object);
u16 cx_posted(const struct cx_ring *ring);
enum ibsim_answer cx_receive(struct ibsim_qp *base, const struct ibsim_packet *packet,
			     u16 pkey_index);
void cx_flush_receives(struct cx_qp *qp);

/* cx_send.c */
u8 cx_alloc_sends(struct cx_qp *qp);
void cx_hear_sends(struct cx_function *fn);
u32 cx_serve(struct ibsim_qp *base);
void cx_report_send(struct ibsim_qp *base, const struct ibsim_wqe *wqe, enum ib_wc_status status);

/* cx_steering.c */
u8 cx_tis_start(struct cx_object *object);
u8 cx_rqt_start(struct cx_object *object);
u8 cx_table_start(struct cx_object *object);
void cx_table_stop(struct cx_object *object);
u8 cx_modify_rqt(const struct cx_call *call, struct cx_object *object);
u8 cx_modify_tir(const struct cx_call *call, struct cx_object *object);
u8 cx_modify_table(const struct cx_call *call, struct cx_object *object);
u8 cx_set_root(const struct cx_call *call, struct cx_object *unused);
u8 cx_set_rule(const struct cx_call *call, struct cx_object *object);
struct cx_rq *cx_steer(struct cx_qp *underlay, const u8 *frame, u32 length,
		       struct mlx5_cqe64 *cqe);

#endif
