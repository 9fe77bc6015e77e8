// SPDX-License-Identifier: GPL-2.0
/* What a ConnectX tells its driver: entries in event queues and in completion queues. */
#include "cx.h"

#define CX_LOG_ENTRY_BYTES	6
/* The word with which a driver arms a CQ. */
#define CX_ARM_SEQUENCE		GENMASK(29, 28)
#define CX_CQ_OVERRUN		1

u8 cx_eq_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_eq_in, object->command, eq_context_entry);
	struct cx_eq *eq = container_of(object, struct cx_eq, object);

	eq->ring = cx_make_ring(MLX5_ADDR_OF(create_eq_in, object->command, pas),
				MLX5_GET(eqc, context, log_page_size), CX_LOG_ENTRY_BYTES,
				MLX5_GET(eqc, context, log_eq_size));
	eq->vector = MLX5_GET(eqc, context, intr);
	if (eq->vector > object->fn->adapter.flavour.vectors)
		return cx_misuse(object->fn, "no vector %u", eq->vector);
	return 0;
}

/* The EQ that has asked for this type of event, if any has. */
struct cx_eq *cx_eq_for(struct cx_function *fn, u8 type)
{
	struct cx_eq *eq;
	unsigned long id;

	xa_for_each(&fn->objects[CX_EQ], id, eq)
		if (get_unaligned_be64(MLX5_ADDR_OF(create_eq_in, eq->object.command,
						    event_bitmask)) & BIT_ULL(type))
			return eq;
	return NULL;
}

/* Each event interrupts, whether or not the driver has armed the EQ again. */
void cx_post_event(struct cx_eq *eq, const struct mlx5_eqe *event)
{
	struct mlx5_eqe *entry;

	lockdep_assert_held(&ibsim_lock);
	if (!eq || eq->object.fn->dead)
		return;
	entry = cx_ring_entry(&eq->ring, eq->ring.next);
	memcpy(entry, event, offsetof(struct mlx5_eqe, owner));
	/* Pairs with the driver's barrier after it has seen the entry's owner. */
	smp_store_release(&entry->owner, (eq->ring.next++ >> eq->ring.log_size) & 1);
	__set_bit(eq->vector, eq->object.fn->pending);
	cx_send_interrupts(eq->object.fn);
}

/* For a QP or an SRQ. */
void cx_queue_event(struct cx_object *object, u8 type)
{
	struct mlx5_eqe event = { .type = type };

	event.data.qp_srq.qp_srq_n = cpu_to_be32(object->id);
	event.data.qp_srq.type = MLX5_EVENT_QUEUE_TYPE_QP;
	cx_post_event(cx_eq_for(object->fn, type), &event);
}

/* The device has no event for a new subnet manager. */
void cx_port_event(struct ibsim_irq *irq, unsigned int cause)
{
	static const u8 changes[BITS_PER_LONG] = {
		[IB_EVENT_PORT_ACTIVE] = MLX5_PORT_CHANGE_SUBTYPE_ACTIVE,
		[IB_EVENT_PORT_ERR] = MLX5_PORT_CHANGE_SUBTYPE_DOWN,
		[IB_EVENT_LID_CHANGE] = MLX5_PORT_CHANGE_SUBTYPE_LID,
		[IB_EVENT_PKEY_CHANGE] = MLX5_PORT_CHANGE_SUBTYPE_PKEY,
		[IB_EVENT_GID_CHANGE] = MLX5_PORT_CHANGE_SUBTYPE_GUID,
		[IB_EVENT_CLIENT_REREGISTER] = MLX5_PORT_CHANGE_SUBTYPE_CLIENT_REREG,
	};
	struct mlx5_eqe event = { .type = MLX5_EVENT_TYPE_PORT_CHANGE, .sub_type = changes[cause] };
	struct ibsim_port *port = container_of(irq, struct ibsim_port, events);
	struct cx_function *fn = to_function(port->adapter);

	event.data.port.port = port->number << 4;
	if (event.sub_type)
		cx_post_event(cx_eq_for(fn, event.type), &event);
	else if (cause == IB_EVENT_DEVICE_FATAL && port->adapter->fatal)
		cx_die(fn);
}

static void cx_cq_interrupt(struct ibsim_irq *irq, unsigned int cause)
{
	struct cx_cq *cq = container_of(irq, struct cx_cq, base.completion);
	struct mlx5_eqe event = { .type = MLX5_EVENT_TYPE_COMP };

	event.data.comp.cqn = cpu_to_be32(cq->object.id);
	if (list_empty(&cq->unarmed))
		list_add_tail(&cq->unarmed, &cq->object.fn->unarmed_cqs);
	cx_post_event(cq->eq, &event);
}

static void cx_cq_error(struct ibsim_irq *irq, unsigned int cause)
{
	struct cx_cq *cq = container_of(irq, struct cx_cq, base.events);
	struct mlx5_eqe event = { .type = MLX5_EVENT_TYPE_CQ_ERROR };

	event.data.cq_err.cqn = cpu_to_be32(cq->object.id);
	event.data.cq_err.syndrome = CX_CQ_OVERRUN;
	cx_post_event(cx_eq_for(cq->object.fn, event.type), &event);
}

u8 cx_cq_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_cq_in, object->command, cq_context);
	struct cx_cq *cq = container_of(object, struct cx_cq, object);
	struct ibsim_adapter *adapter = &object->fn->adapter;

	cq->eq = cx_use(object, CX_EQ, MLX5_GET(cqc, context, c_eqn_or_apu_element));
	if (!cq->eq)
		return cx_misuse(object->fn, "a CQ without an EQ");
	ibsim_firmware_command(adapter);
	if (ibsim_fault(adapter, IBSIM_FAIL_CREATE_CQ))
		return CX_STATUS(NO_RES_ERR);

	cq->ring = cx_make_ring(MLX5_ADDR_OF(create_cq_in, object->command, pas),
				MLX5_GET(cqc, context, log_page_size),
				CX_LOG_ENTRY_BYTES + !!MLX5_GET(cqc, context, cqe_sz),
				MLX5_GET(cqc, context, log_cq_size));
	cq->ring.record = phys_to_virt(MLX5_GET64(cqc, context, dbr_addr));
	/* The model goes by this record and not by the doorbell, and zeroes would look armed. */
	cq->ring.record[MLX5_SND_DBR] = cpu_to_be32(FIELD_PREP(CX_ARM_SEQUENCE, 2));
	INIT_LIST_HEAD(&cq->unarmed);
	cq->base.ib.device = &adapter->ib;
	ibsim_cq_init(&cq->base, cq->eq->vector ? cq->eq->vector - 1 : 0);
	ibsim_irq_use_engine(&cq->base.completion, cx_cq_interrupt);
	ibsim_irq_use_engine(&cq->base.events, cx_cq_error);
	cq->base.size = BIT(cq->ring.log_size);
	cq->base.max_usecs = MLX5_GET(cqc, context, cq_period);
	cq->base.max_count = MLX5_GET(cqc, context, cq_max_count);
	return 0;
}

void cx_cq_stop(struct cx_object *object)
{
	struct cx_cq *cq = container_of(object, struct cx_cq, object);

	ibsim_cq_exit(&cq->base);
	spin_lock_irq(&ibsim_lock);
	list_del_init(&cq->unarmed);
	/* Hearing the CQ armed may have started this again. */
	ibsim_timer_stop(&cq->base.moderation);
	spin_unlock_irq(&ibsim_lock);
}

u8 cx_modify_cq(const struct cx_call *call, struct cx_object *object)
{
	u32 chosen = get_unaligned_be32(MLX5_ADDR_OF(modify_cq_in, call->in,
						     modify_field_select_resize_field_select));
	void *context = MLX5_ADDR_OF(modify_cq_in, call->in, cq_context);
	struct ibsim_cq *cq = &container_of(object, struct cx_cq, object)->base;
	u16 usecs = cq->max_usecs, count = cq->max_count;

	if (call->modifier)
		return cx_misuse(call->fn, "a CQ cannot be resized");
	if (chosen & MLX5_CQ_MODIFY_PERIOD)
		usecs = MLX5_GET(cqc, context, cq_period);
	if (chosen & MLX5_CQ_MODIFY_COUNT)
		count = MLX5_GET(cqc, context, cq_max_count);
	return ibsim_moderation_ops.modify_cq(&cq->ib, count, usecs) ? CX_STATUS(INT_ERR) : 0;
}

/* The driver's sequence number counts the CQ's events, so each arming is taken only once. */
static bool cx_take_arming(struct cx_cq *cq, u32 *polled)
{
	u32 record = cx_read_record(&cq->ring.record[MLX5_SND_DBR]);

	if (FIELD_GET(CX_ARM_SEQUENCE, record) != cq->sequence % 4)
		return false;
	cq->sequence++;
	cq->base.armed = IB_CQ_NEXT_COMP;
	list_del_init(&cq->unarmed);
	*polled = record;
	return true;
}

/* A CQ that is armed with completions still in it interrupts again. */
void cx_hear_arming(struct cx_function *fn)
{
	struct cx_cq *cq, *next;
	u32 polled;

	list_for_each_entry_safe(cq, next, &fn->unarmed_cqs, unarmed) {
		if (!cx_take_arming(cq, &polled))
			continue;
		if (unlikely(ibsim_timed) && !cq->base.management)
			ibsim_host_is_busy(&fn->adapter);
		if ((polled ^ cq->ring.next) & IBSIM_24_BITS)
			ibsim_cq_announce(&cq->base);
	}
}

static void cx_push(struct cx_cq *cq, struct ibsim_qp *qp, struct mlx5_cqe64 *cqe, u8 opcode)
{
	struct cx_ring *ring = &cq->ring;
	struct mlx5_cqe64 *entry;
	u32 polled;

	lockdep_assert_held(&ibsim_lock);
	if (cq->base.overrun ||
	    ((ring->next - cx_read_record(ring->record)) & IBSIM_24_BITS) >= cq->base.size) {
		ibsim_cq_overrun(&cq->base, qp);
		return;
	}
	entry = cx_ring_entry(ring, ring->next) + BIT(ring->log_stride) - sizeof(*entry);
	memcpy(entry, cqe, offsetof(struct mlx5_cqe64, op_own));
	/* Pairs with the driver's barrier after it has seen the entry's owner. */
	smp_store_release(&entry->op_own, opcode << 4 | ((ring->next++ >> ring->log_size) & 1));

	if (cq->base.armed || cx_take_arming(cq, &polled))
		ibsim_cq_announce(&cq->base);
	else if (list_empty(&cq->unarmed))
		list_add_tail(&cq->unarmed, &cq->object.fn->unarmed_cqs);
}

void cx_complete(struct cx_cq *cq, struct ibsim_qp *qp, struct mlx5_cqe64 *cqe, u8 opcode)
{
	put_unaligned_be64(ibsim_now(), &cqe->timestamp_h);
	cx_push(cq, qp, cqe, opcode);
}

void cx_complete_with_error(struct cx_cq *cq, struct ibsim_qp *qp, struct mlx5_cqe64 *cqe,
			    u8 opcode, enum ib_wc_status status)
{
	static const u8 syndromes[] = {
		[IB_WC_LOC_LEN_ERR] = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
		[IB_WC_LOC_QP_OP_ERR] = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
		[IB_WC_LOC_PROT_ERR] = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
		[IB_WC_WR_FLUSH_ERR] = MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
		[IB_WC_REM_INV_REQ_ERR] = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
		[IB_WC_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
		[IB_WC_RNR_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
	};

	((struct mlx5_err_cqe *)cqe)->syndrome = syndromes[status];
	cx_push(cq, qp, cqe, opcode);
}
