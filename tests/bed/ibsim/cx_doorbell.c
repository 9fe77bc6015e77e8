// SPDX-License-Identifier: GPL-2.0
/*
 * Hearing a ConnectX's doorbells.
 *
 * A write to a BAR in RAM interrupts nobody. So the model listens at the tracepoints that follow a
 * driver's work: the end of a transmission, of a softirq, of a work item and of a task's turn. A
 * slow timer hears the rest, and keeps the function's clock and its sign of life going.
 */
#include <linux/sched/clock.h>
#include <linux/tracepoint.h>

#include "cx.h"

/* No doorbell's first byte is 0xff. */
#define CX_SILENT		U64_MAX
#define CX_PATROL_NS		(10 * NSEC_PER_MSEC)
/* A driver that polls for a command's end passes none of the tracepoints. */
#define CX_QUICK_PATROL_NS	(50 * NSEC_PER_USEC)
#define CX_BELL_LATER		(CX_BELL_ARM + 1)

static struct cx_ear {
	/* Under ibsim_lock. */
	struct cx_function *fn;
	/* Bits of enum cx_bell that the engine has not acted on. */
	atomic64_t heard;
	u32 uars;
	bool look_later;
} cx_ears[IBSIM_MAX_ADAPTERS];

/* It changes under the plug mutex. */
static DECLARE_BITMAP(cx_watched, IBSIM_MAX_ADAPTERS);
static struct ibsim_timer cx_look_timer;
static struct hrtimer cx_patrol;
static struct irq_work cx_after_switch;
static ktime_t cx_polled_at;
/* The model's time at the tracepoints, until the engine adds it to its own. */
static atomic64_t cx_listening_ns;

static u64 *cx_doorbell(unsigned int index, u32 uar, u32 offset)
{
	return (__force void *)cx_bar(index) + uar * SZ_4K + offset;
}

static bool cx_take_doorbell(u64 *doorbell)
{
	return READ_ONCE(*doorbell) != CX_SILENT && xchg(doorbell, CX_SILENT) != CX_SILENT;
}

/*
 * A doorbell holds only its last write, so it says no more than that some record has changed. Each
 * command's doorbell is heard, because the driver rings each from a work item of its own.
 */
static u64 cx_listen_to(unsigned int index)
{
	struct mlx5_init_seg *segment = (__force void *)cx_bar(index);
	u32 uar, end = READ_ONCE(cx_ears[index].uars);
	u64 bells = 0;

	if (READ_ONCE(segment->cmd_dbell))
		bells = be32_to_cpu(xchg(&segment->cmd_dbell, 0));
	for (uar = CX_FIRST_UAR; uar < end; uar++) {
		if (cx_take_doorbell(cx_doorbell(index, uar, MLX5_BF_OFFSET)))
			bells |= BIT_ULL(CX_BELL_SEND);
		if (cx_take_doorbell(cx_doorbell(index, uar, MLX5_CQ_DOORBELL)))
			bells |= BIT_ULL(CX_BELL_ARM);
	}
	return bells;
}

/* Returns whether the engine has to be told. This takes no lock. */
static bool cx_listen(void)
{
	unsigned long flags;
	unsigned int index;
	bool fresh = false;
	u64 bells, start;

	local_irq_save(flags);
	start = sched_clock();
	for_each_set_bit(index, cx_watched, IBSIM_MAX_ADAPTERS) {
		bells = cx_listen_to(index);
		if (bells)
			fresh |= !atomic64_fetch_or(bells, &cx_ears[index].heard);
	}
	atomic64_add(sched_clock() - start, &cx_listening_ns);
	local_irq_restore(flags);
	return fresh;
}

static void cx_set_clock(unsigned int index)
{
	struct mlx5_init_seg __iomem *segment = cx_bar(index);
	u64 now = ktime_get_ns();

	writeq(swab64(now), &segment->internal_timer_h);
	iowrite32be((now >> 20) & IBSIM_24_BITS, &segment->health_counter);
}

static void cx_act(struct cx_function *fn, u64 bells)
{
	if (bells & (BIT_ULL(CX_BELL_SEND) | BIT_ULL(CX_BELL_LATER)) && !fn->dead)
		cx_hear_sends(fn);
	if (bells & BIT_ULL(CX_BELL_ARM) && !fn->dead)
		cx_hear_arming(fn);
	if (bells & BIT_ULL(CX_BELL_LATER))
		cx_send_interrupts(fn);
	if (lower_32_bits(bells))
		cx_take_commands(fn, lower_32_bits(bells));
}

static void cx_look(struct ibsim_timer *unused)
{
	unsigned int index;

	ibsim_busy_ns += atomic64_xchg(&cx_listening_ns, 0);
	for_each_set_bit(index, cx_watched, IBSIM_MAX_ADAPTERS)
		if (atomic64_read(&cx_ears[index].heard) && cx_ears[index].fn)
			cx_act(cx_ears[index].fn, atomic64_xchg(&cx_ears[index].heard, 0));
}

static void cx_call_engine(void)
{
	unsigned long flags;
	u64 start;

	spin_lock_irqsave(&ibsim_lock, flags);
	start = local_clock();
	if (!timerqueue_node_queued(&cx_look_timer.node))
		ibsim_timer_start(&cx_look_timer, 0);
	ibsim_busy_ns += local_clock() - start;
	spin_unlock_irqrestore(&ibsim_lock, flags);
}

/* The probes ignore their tracepoints' arguments. */
static void cx_probe(void *unused)
{
	if (cx_listen())
		cx_call_engine();
}

static void cx_switched(struct irq_work *unused)
{
	cx_call_engine();
}

/* The scheduler holds its lock here, so the engine's thread can only be woken later. */
static void cx_probe_switch(void *unused)
{
	if (cx_listen())
		irq_work_queue(&cx_after_switch);
}

static enum hrtimer_restart cx_go_round(struct hrtimer *timer)
{
	ktime_t quiet = ktime_get() - READ_ONCE(cx_polled_at);
	bool due = cx_listen();
	unsigned int index;

	for_each_set_bit(index, cx_watched, IBSIM_MAX_ADAPTERS) {
		cx_set_clock(index);
		if (!xchg(&cx_ears[index].look_later, false))
			continue;
		atomic64_or(BIT_ULL(CX_BELL_LATER), &cx_ears[index].heard);
		due = true;
	}
	if (due)
		cx_call_engine();
	hrtimer_start(timer, clamp_t(ktime_t, quiet / 2, CX_QUICK_PATROL_NS, CX_PATROL_NS),
		      HRTIMER_MODE_REL);
	return HRTIMER_NORESTART;
}

/* For what changes without a doorbell: a vector's mask, and the record of a receive queue. */
void cx_look_later(struct cx_function *fn)
{
	WRITE_ONCE(cx_ears[fn->adapter.index].look_later, true);
}

/* A driver has polled for one command, and will soon poll for the next. */
void cx_expect_command(void)
{
	WRITE_ONCE(cx_polled_at, ktime_get());
	hrtimer_start(&cx_patrol, CX_QUICK_PATROL_NS, HRTIMER_MODE_REL);
}

void cx_watch_uar(struct cx_function *fn, u32 uar)
{
	struct cx_ear *ear = &cx_ears[fn->adapter.index];

	WRITE_ONCE(ear->uars, max(ear->uars, uar + 1));
}

static void *cx_probe_for(const struct tracepoint *point)
{
	static const char *const names[] = {
		"net_dev_xmit", "softirq_exit", "workqueue_execute_end"
	};

	if (match_string(names, ARRAY_SIZE(names), point->name) >= 0)
		return cx_probe;
	return strcmp(point->name, "sched_switch") ? NULL : cx_probe_switch;
}

static void cx_add_probe(struct tracepoint *point, void *err)
{
	if (cx_probe_for(point) && !*(int *)err)
		*(int *)err = tracepoint_probe_register(point, cx_probe_for(point), NULL);
}

static void cx_remove_probe(struct tracepoint *point, void *unused)
{
	if (cx_probe_for(point))
		tracepoint_probe_unregister(point, cx_probe_for(point), NULL);
}

static void cx_stop_listening(void)
{
	for_each_kernel_tracepoint(cx_remove_probe, NULL);
	tracepoint_synchronize_unregister();
	hrtimer_cancel(&cx_patrol);
	irq_work_sync(&cx_after_switch);
	spin_lock_irq(&ibsim_lock);
	ibsim_timer_stop(&cx_look_timer);
	spin_unlock_irq(&ibsim_lock);
	cx_bars_unmap();
}

static int cx_start_listening(void)
{
	int err = cx_bars_map();

	if (err)
		return err;
	ibsim_timer_init(&cx_look_timer, cx_look);
	init_irq_work(&cx_after_switch, cx_switched);
	hrtimer_setup(&cx_patrol, cx_go_round, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	for_each_kernel_tracepoint(cx_add_probe, &err);
	if (err)
		cx_stop_listening();
	return err;
}

/* Gives the function its BAR, with nothing in it. The caller holds the plug mutex. */
int cx_watch(struct cx_function *fn)
{
	int err = bitmap_empty(cx_watched, IBSIM_MAX_ADAPTERS) ? cx_start_listening() : 0;
	unsigned int index = fn->adapter.index;

	if (err)
		return err;
	fn->bar = cx_bar(index);
	memset((__force void *)fn->bar, 0, CX_FIRST_UAR * SZ_4K);
	memset(cx_doorbell(index, CX_FIRST_UAR, 0), 0xff, CX_BAR_BYTES - CX_FIRST_UAR * SZ_4K);
	cx_set_clock(index);
	spin_lock_irq(&ibsim_lock);
	cx_ears[index] = (struct cx_ear) { fn };
	spin_unlock_irq(&ibsim_lock);
	set_bit(index, cx_watched);
	cx_expect_command();
	return 0;
}

/* Afterwards the engine no longer acts on its doorbells. */
void cx_unwatch(struct cx_function *fn)
{
	clear_bit(fn->adapter.index, cx_watched);
	spin_lock_irq(&ibsim_lock);
	cx_ears[fn->adapter.index].fn = NULL;
	spin_unlock_irq(&ibsim_lock);
	cx_commands_exit(fn);
	if (bitmap_empty(cx_watched, IBSIM_MAX_ADAPTERS))
		cx_stop_listening();
}
