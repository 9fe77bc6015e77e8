// SPDX-License-Identifier: GPL-2.0
/* A ConnectX's command queue, and the faults of its firmware: refusals, stalls and death. */
#include <linux/delay.h>

#include "cx.h"

#define CX_LOG_SLOT_BYTES	6
#define CX_QUEUE_SHAPE		(CX_LOG_SLOTS << 4 | CX_LOG_SLOT_BYTES)
#define CX_INTERFACE_REVISION	5
#define CX_FIRMWARE_MAJOR	20
#define CX_IN_BYTES		SZ_64K
#define CX_OUT_BYTES		SZ_16K

static struct mlx5_cmd_layout *cx_layout(const struct cx_slot *slot)
{
	return phys_to_virt(slot->fn->command_queue +
			    ((slot - slot->fn->slots) << CX_LOG_SLOT_BYTES));
}

/* A message begins in its slot, and goes on in a chain of mailboxes. */
static void cx_copy_mailboxes(u8 *flat, u32 length, __be64 address, bool reading)
{
	struct mlx5_cmd_prot_block *block;
	u32 at, step;

	for (at = sizeof_field(struct mlx5_cmd_layout, in); at < length; at += step) {
		block = phys_to_virt(be64_to_cpu(address));
		step = min_t(u32, length - at, sizeof(block->data));
		memcpy(reading ? flat + at : block->data, reading ? block->data : flat + at, step);
		address = block->next;
	}
}

static void cx_read_call(struct cx_call *call, const struct mlx5_cmd_layout *layout)
{
	call->length = be32_to_cpu(layout->inlen);
	call->modifier = be32_to_cpu(layout->in[1]);
	memset(call->out, 0, clamp_t(u32, be32_to_cpu(layout->outlen), sizeof(layout->out),
				     CX_OUT_BYTES));
	memcpy(call->in, layout->in, sizeof(layout->in));
	cx_copy_mailboxes(call->in, min_t(u32, call->length, CX_IN_BYTES), layout->in_ptr, true);
}

static void cx_write_answer(const struct cx_call *call, struct cx_slot *slot, struct cx_eq *eq)
{
	struct mlx5_eqe event = { .type = MLX5_EVENT_TYPE_CMD };
	struct mlx5_cmd_layout *layout = cx_layout(slot);

	memcpy(layout->out, call->out, sizeof(layout->out));
	cx_copy_mailboxes(call->out, min_t(u32, be32_to_cpu(layout->outlen), CX_OUT_BYTES),
			  layout->out_ptr, false);
	/* Pairs with the driver's barrier after it has seen the slot's owner. */
	smp_store_release(&layout->status_own, 0);
	event.data.cmd.vector = cpu_to_be32(BIT(slot - call->fn->slots));
	if (eq)
		cx_post_event(eq, &event);
	else
		cx_expect_command();
}

/* Whether a refusal or a stall that has been asked for is meant for this command. */
static bool cx_is_picked(struct ibsim_adapter *adapter, u16 opcode)
{
	u32 only = READ_ONCE(adapter->faults[IBSIM_ONLY_COMMAND]);

	if (only && opcode != only)
		return false;
	if (!READ_ONCE(adapter->faults[IBSIM_STALL_COMMANDS]) &&
	    !(READ_ONCE(adapter->faults[IBSIM_REFUSE_COMMAND]) && cx_may_refuse(opcode)))
		return false;
	return !ibsim_fault(adapter, IBSIM_SPARE_COMMANDS);
}

static void cx_count_command(struct ibsim_adapter *adapter, enum ibsim_counter counter)
{
	spin_lock_irq(&ibsim_lock);
	adapter->count.of[counter]++;
	spin_unlock_irq(&ibsim_lock);
}

static void cx_stall(struct ibsim_adapter *adapter)
{
	if (READ_ONCE(adapter->faults[IBSIM_STALL_COMMANDS]))
		cx_count_command(adapter, IBSIM_COMMANDS_STALLED);
	while (READ_ONCE(adapter->faults[IBSIM_STALL_COMMANDS]) && !READ_ONCE(adapter->fatal) &&
	       !READ_ONCE(adapter->closing))
		usleep_range(USEC_PER_MSEC, 2 * USEC_PER_MSEC);
}

static void cx_finish_restart(struct cx_function *fn)
{
	lockdep_assert_held(&fn->firmware);
	if (!READ_ONCE(fn->restarted))
		return;
	cx_forget_objects(fn, !fn->dead);
	spin_lock_irq(&ibsim_lock);
	if (fn->dead)
		ibsim_revive(&fn->adapter);
	fn->dead = false;
	fn->restarted = false;
	spin_unlock_irq(&ibsim_lock);
}

static u8 cx_status_of(const struct cx_call *call, bool picked)
{
	if (call->length > CX_IN_BYTES)
		return cx_misuse(call->fn, "command %#x of %u bytes", call->opcode, call->length);
	if (picked && cx_may_refuse(call->opcode) &&
	    ibsim_fault(&call->fn->adapter, IBSIM_REFUSE_COMMAND))
		return CX_STATUS(NO_RES_ERR);
	return cx_execute(call);
}

static void cx_run_call(struct cx_call *call, struct cx_slot *slot, bool picked)
{
	struct cx_function *fn = call->fn;
	u64 *count = fn->adapter.count.of;
	bool polled, dead;
	u8 status;

	spin_lock_irq(&ibsim_lock);
	dead = fn->dead;
	/* The driver polls for the commands that make and destroy this EQ, too. */
	polled = !cx_eq_for(fn, MLX5_EVENT_TYPE_CMD);
	if (!dead)
		cx_read_call(call, cx_layout(slot));
	spin_unlock_irq(&ibsim_lock);
	if (dead)
		return;

	status = cx_status_of(call, picked);
	*(u8 *)call->out = status;
	spin_lock_irq(&ibsim_lock);
	count[IBSIM_COMMANDS]++;
	count[IBSIM_COMMANDS_REFUSED] += !!status;
	if (!fn->dead)
		cx_write_answer(call, slot, polled ? NULL : cx_eq_for(fn, MLX5_EVENT_TYPE_CMD));
	spin_unlock_irq(&ibsim_lock);
}

static void cx_run_slot(struct work_struct *work)
{
	struct cx_slot *slot = container_of(work, struct cx_slot, work);
	struct cx_function *fn = slot->fn;
	struct cx_call call = { fn, fn->in, fn->out, .opcode = slot->opcode };
	bool picked = cx_is_picked(&fn->adapter, call.opcode);

	if (picked)
		cx_stall(&fn->adapter);
	mutex_lock(&fn->firmware);
	cx_finish_restart(fn);
	cx_run_call(&call, slot, picked);
	mutex_unlock(&fn->firmware);
}

/* The driver's write of the queue's address has wiped out bits that are read-only on a device. */
static void cx_notice_restart(struct cx_function *fn)
{
	struct mlx5_init_seg __iomem *segment = cx_segment(fn);
	u32 low = ioread32be(&segment->cmdq_addr_l_sz);

	if (low & CX_QUEUE_SHAPE)
		return;
	fn->command_queue = (u64)ioread32be(&segment->cmdq_addr_h) << 32 | low;
	fn->restarted = true;
	iowrite32be(low | CX_QUEUE_SHAPE, &segment->cmdq_addr_l_sz);
}

void cx_take_commands(struct cx_function *fn, unsigned long slots)
{
	unsigned int number;

	lockdep_assert_held(&ibsim_lock);
	cx_notice_restart(fn);
	if (fn->dead && !fn->restarted)
		return;
	for_each_set_bit(number, &slots, CX_SLOTS) {
		struct cx_slot *slot = &fn->slots[number];

		slot->opcode = be32_to_cpu(cx_layout(slot)->in[0]) >> 16;
		queue_work(system_highpri_wq, &slot->work);
	}
}

/* The driver finds out when it next checks the function's health. */
void cx_die(struct cx_function *fn)
{
	struct cx_qp *qp;

	lockdep_assert_held(&ibsim_lock);
	fn->dead = true;
	list_for_each_entry(qp, &fn->qps, node)
		cx_qp_reset(qp);
	iowrite32be(MLX5_INITIAL_SEG_NIC_INTERFACE_DISABLED << MLX5_NIC_IFC_OFFSET | CX_QUEUE_SHAPE,
		    &cx_segment(fn)->cmdq_addr_l_sz);
}

/* The function has its BAR. Whatever this returns, the caller owes cx_commands_exit(). */
int cx_commands_init(struct cx_function *fn)
{
	struct mlx5_init_seg __iomem *segment = cx_segment(fn);
	struct cx_slot *slot;

	for (slot = fn->slots; slot < fn->slots + CX_SLOTS; slot++) {
		slot->fn = fn;
		INIT_WORK(&slot->work, cx_run_slot);
	}
	iowrite32be(CX_FIRMWARE_MAJOR, &segment->fw_rev);
	iowrite32be(CX_INTERFACE_REVISION << 16, &segment->cmdif_rev_fw_sub);
	iowrite32be(CX_QUEUE_SHAPE, &segment->cmdq_addr_l_sz);
	fn->in = ibsim_ring_alloc(&fn->adapter, CX_IN_BYTES + CX_OUT_BYTES);
	if (!fn->in)
		return -ENOMEM;
	fn->out = fn->in + CX_IN_BYTES;
	return 0;
}

/* No doorbell is heard any more. */
void cx_commands_exit(struct cx_function *fn)
{
	struct cx_slot *slot;

	for (slot = fn->slots; slot < fn->slots + CX_SLOTS; slot++)
		cancel_work_sync(&slot->work);
	mutex_lock(&fn->firmware);
	cx_forget_objects(fn, !fn->dead);
	mutex_unlock(&fn->firmware);
	ibsim_ring_free(&fn->adapter, fn->in, CX_IN_BYTES + CX_OUT_BYTES);
}
