// SPDX-License-Identifier: GPL-2.0
/* Making, finding and destroying the objects that a ConnectX's firmware keeps. */
#include "cx.h"

/* An lkey of 0x100 ends a list of buffers, so no key may have the number 1. */
#define CX_FIRST_ID	0x10
#define CX_LAST_ID	0xffff

#define CX_MADE(name)		{ CX_OP(CREATE_##name), CX_OP(DESTROY_##name) }
#define CX_ALLOCATED(name)	{ CX_OP(ALLOC_##name), CX_OP(DEALLOC_##name) }

static const struct cx_class {
	const char *name;
	struct {
		u16 make, destroy;
	} opcodes;
	/* Those that are 0 are as for most kinds. */
	size_t size;
	u8 (*start)(struct cx_object *object);
	void (*stop)(struct cx_object *object);
	u32 first, last;
	u8 destroy_word;
} cx_classes[CX_KINDS] = {
	/* Only the QPs that no message can find have these numbers. */
	[CX_QP] = { "qp", CX_MADE(QP), sizeof(struct cx_qp), cx_qp_start, cx_qp_stop,
		    2, IBSIM_FIRST_QPN - 1 },
	[CX_SQ] = { "sq", CX_MADE(SQ), sizeof(struct cx_qp), cx_sq_start, cx_qp_stop },
	[CX_RQ] = { "rq", CX_MADE(RQ), sizeof(struct cx_rq), cx_rq_start },
	[CX_RMP] = { "rmp", CX_MADE(RMP), sizeof(struct cx_rq), cx_rmp_start, cx_rmp_stop },
	/* mlx5_ib keeps both kinds of SRQ in one table. */
	[CX_XRC_SRQ] = { "xrc_srq", CX_MADE(XRC_SRQ), .first = CX_LAST_ID + 1, IBSIM_24_BITS },
	[CX_TIS] = { "tis", CX_MADE(TIS), .start = cx_tis_start },
	[CX_TIR] = { "tir", CX_MADE(TIR) },
	[CX_RQT] = { "rqt", CX_MADE(RQT), .start = cx_rqt_start },
	[CX_GROUP] = { "flow group", CX_MADE(FLOW_GROUP), .destroy_word = 6 },
	[CX_TABLE] = { "flow table", CX_MADE(FLOW_TABLE), sizeof(struct cx_table), cx_table_start,
		       cx_table_stop, .destroy_word = 5 },
	[CX_CQ] = { "cq", CX_MADE(CQ), sizeof(struct cx_cq), cx_cq_start, cx_cq_stop },
	[CX_EQ] = { "eq", CX_MADE(EQ), sizeof(struct cx_eq), cx_eq_start, .last = U8_MAX },
	[CX_MKEY] = { "mkey", CX_MADE(MKEY) },
	[CX_PD] = { "pd", CX_ALLOCATED(PD) },
	[CX_UAR] = { "uar", CX_ALLOCATED(UAR), .first = CX_FIRST_UAR, CX_LAST_UAR },
	[CX_DOMAIN] = { "transport domain", CX_ALLOCATED(TRANSPORT_DOMAIN) },
	[CX_XRCD] = { "xrcd", CX_ALLOCATED(XRCD) },
	[CX_COUNTER_SET] = { "counter set", CX_ALLOCATED(Q_COUNTER), .last = U8_MAX },
};

/* Finds an object, which then cannot be destroyed before @user. NULL if there is none. */
void *cx_use(struct cx_object *user, enum cx_kind kind, u32 id)
{
	struct cx_object *used = cx_find(user->fn, kind, id), **free = user->uses;

	lockdep_assert_held(&user->fn->firmware);
	if (!used)
		return NULL;
	while (*free)
		free++;
	*free = used;
	used->users++;
	return used;
}

/* The ring that a work queue's context describes, with that word of its doorbell record. */
struct cx_ring cx_work_ring(struct cx_object *object, void *wq, unsigned int record)
{
	struct cx_ring ring = cx_make_ring(MLX5_ADDR_OF(wq, wq, pas),
					   MLX5_GET(wq, wq, log_wq_pg_sz),
					   MLX5_GET(wq, wq, log_wq_stride),
					   MLX5_GET(wq, wq, log_wq_sz));

	ring.record = (__be32 *)phys_to_virt(MLX5_GET64(wq, wq, dbr_addr)) + record;
	ring.pd = MLX5_GET(wq, wq, pd);
	cx_use(object, CX_PD, ring.pd);
	return ring;
}

static void cx_free_object(struct cx_object *object)
{
	unsigned int i;

	ibsim_wait_for_readers();
	for (i = 0; i < ARRAY_SIZE(object->uses) && object->uses[i]; i++)
		object->uses[i]->users--;
	kvfree(object->command);
	kfree(object);
}

static void cx_remove_object(struct cx_object *object)
{
	const struct cx_class *class = &cx_classes[object->kind];

	xa_cmpxchg(&object->fn->objects[object->kind], object->id, object, NULL, GFP_KERNEL);
	if (class->stop)
		class->stop(object);
	cx_free_object(object);
}

/* Starting a QP may have given it its number. */
static int cx_number_object(struct cx_object *object, const struct cx_class *class)
{
	struct xarray *objects = &object->fn->objects[object->kind];
	struct xa_limit limit = XA_LIMIT(class->first ?: CX_FIRST_ID, class->last ?: CX_LAST_ID);

	if (object->id)
		return xa_insert(objects, object->id, object, GFP_KERNEL);
	return xa_alloc(objects, &object->id, object, limit, GFP_KERNEL);
}

static u8 cx_make(const struct cx_call *call, const struct cx_class *class)
{
	struct cx_object *object = kzalloc(class->size ?: sizeof(*object), GFP_KERNEL);
	u8 status = CX_STATUS(NO_RES_ERR);

	if (!object)
		return status;
	object->fn = call->fn;
	object->kind = class - cx_classes;
	object->command = kvmalloc(call->length, GFP_KERNEL);
	if (object->command) {
		memcpy(object->command, call->in, call->length);
		status = class->start ? class->start(object) : 0;
	}
	if (status) {
		cx_free_object(object);
		return status;
	}
	if (cx_number_object(object, class)) {
		cx_remove_object(object);
		return CX_STATUS(LIM_ERR);
	}
	if (object->kind == CX_UAR)
		cx_watch_uar(call->fn, object->id);
	put_unaligned_be32(object->id, call->out + 8);
	return 0;
}

/* The object that a command is about. NULL, with a violation, if there is none. */
struct cx_object *cx_subject(const struct cx_call *call, enum cx_kind kind, u32 id)
{
	struct cx_object *object = cx_find(call->fn, kind, id);

	if (!object)
		ibsim_violation(&call->fn->adapter, "firmware: command %#x finds no %s %#x",
				call->opcode, cx_classes[kind].name, id);
	return object;
}

static u8 cx_destroy(const struct cx_call *call, const struct cx_class *class)
{
	struct cx_object *object = cx_subject(call, class - cx_classes,
					      cx_number(call->in, class->destroy_word ?: 2));

	if (!object)
		return CX_STATUS(BAD_RES_ERR);
	if (object->users)
		return cx_misuse(call->fn, "%s %#x destroyed while in use", class->name,
				 object->id);
	cx_remove_object(object);
	return 0;
}

static const struct cx_class *cx_class_for(u16 opcode)
{
	const struct cx_class *class;

	for (class = cx_classes; class < cx_classes + CX_KINDS; class++)
		if (opcode == class->opcodes.make || opcode == class->opcodes.destroy)
			return class;
	return NULL;
}

bool cx_is_destruction(u16 opcode)
{
	return cx_class_for(opcode) && cx_class_for(opcode)->opcodes.destroy == opcode;
}

/* Returns false if the command does neither. */
bool cx_make_or_destroy(const struct cx_call *call, u8 *status)
{
	const struct cx_class *class = cx_class_for(call->opcode);

	if (!class)
		return false;
	if (call->opcode == CX_OP(ALLOC_PD) && ibsim_fault(&call->fn->adapter, IBSIM_FAIL_ALLOC_PD))
		*status = CX_STATUS(NO_RES_ERR);
	else
		*status = (call->opcode == class->opcodes.make ? cx_make : cx_destroy)(call, class);
	return true;
}

void cx_forget_objects(struct cx_function *fn, bool complain)
{
	struct cx_object *object;
	unsigned long id;
	int kind;

	lockdep_assert_held(&fn->firmware);
	for (kind = 0; kind < CX_KINDS; kind++) {
		xa_for_each(&fn->objects[kind], id, object) {
			if (complain)
				ibsim_violation(&fn->adapter, "firmware: %s %#lx left at teardown",
						cx_classes[kind].name, id);
			cx_remove_object(object);
		}
	}
}

/* Where a piece of a request is in memory. NULL, with a violation, if the ring may not use it. */
void *cx_memory(struct cx_function *fn, const struct cx_ring *ring,
		const struct mlx5_wqe_data_seg *piece, u32 length)
{
	struct ib_sge sge = { be64_to_cpu(piece->addr), length, be32_to_cpu(piece->lkey) };
	const struct cx_object *key = cx_find(fn, CX_MKEY, sge.lkey >> 8);
	void *memory = ibsim_dma_to_memory(&fn->adapter, &sge);

	if (!key || MLX5_GET(create_mkey_in, key->command, memory_key_mkey_entry.pd) != ring->pd)
		ibsim_violation(&fn->adapter, "bad lkey %#x", sge.lkey);
	else if (!memory || !length)
		ibsim_violation(&fn->adapter, "bad DMA address %#llx", sge.addr);
	else
		return memory;
	return NULL;
}
