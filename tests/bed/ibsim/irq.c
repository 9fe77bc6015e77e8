// SPDX-License-Identifier: GPL-2.0
/* Interrupts: one per CPU for each batch of the engine's work, whatever the number of causes. */
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/smp.h>

#include "ibsim.h"

struct line {
	struct list_head raised;
	struct irq_work local;
	call_single_data_t remote;
};

static DEFINE_PER_CPU_ALIGNED(struct line, lines);
static struct cpumask lines_due;
static LIST_HEAD(raised_in_engine);

static void ibsim_interrupt(void *data)
{
	struct line *line = data;
	unsigned long causes, flags;
	struct ibsim_irq *irq;
	unsigned int cause;

	spin_lock_irqsave(&ibsim_lock, flags);
	while ((irq = list_first_entry_or_null(&line->raised, struct ibsim_irq, node))) {
		list_del_init(&irq->node);
		causes = irq->causes;
		irq->causes = 0;
		irq->running = true;
		spin_unlock(&ibsim_lock);
		for_each_set_bit(cause, &causes, BITS_PER_LONG)
			irq->handle(irq, cause);
		spin_lock(&ibsim_lock);
		irq->running = false;
	}
	spin_unlock_irqrestore(&ibsim_lock, flags);
}

static void ibsim_local_interrupt(struct irq_work *work)
{
	ibsim_interrupt(container_of(work, struct line, local));
}

/* PREEMPT_RT runs handlers in a thread, where they may take its sleeping locks. */
static void ibsim_threaded_interrupt(struct irq_work *work)
{
	local_bh_disable();
	ibsim_local_interrupt(work);
	local_bh_enable();
}

static void ibsim_wake_thread(void *data)
{
	irq_work_queue(&((struct line *)data)->local);
}

void ibsim_irq_setup(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct line *line = per_cpu_ptr(&lines, cpu);

		INIT_LIST_HEAD(&line->raised);
		if (IS_ENABLED(CONFIG_PREEMPT_RT)) {
			line->local = IRQ_WORK_INIT(ibsim_threaded_interrupt);
			INIT_CSD(&line->remote, ibsim_wake_thread, line);
		} else {
			line->local = IRQ_WORK_INIT_HARD(ibsim_local_interrupt);
			INIT_CSD(&line->remote, ibsim_interrupt, line);
		}
	}
}

void ibsim_irq_teardown(void)
{
	unsigned int cpu;

	/* Cross-calls run in order, so this waits for ours. */
	kick_all_cpus_sync();
	for_each_possible_cpu(cpu)
		irq_work_sync(&per_cpu_ptr(&lines, cpu)->local);
}

void ibsim_irq_init(struct ibsim_irq *irq, unsigned int spread,
		    void (*handle)(struct ibsim_irq *irq, unsigned int cause))
{
	INIT_LIST_HEAD(&irq->node);
	ibsim_timer_init(&irq->late, ibsim_late_irq_due);
	irq->handle = handle;
	irq->cpu = cpumask_local_spread(spread, NUMA_NO_NODE);
}

/* For an interrupt that has been initialized, and has not been raised yet. */
void ibsim_irq_use_engine(struct ibsim_irq *irq,
			  void (*handle)(struct ibsim_irq *irq, unsigned int cause))
{
	irq->handle = handle;
	irq->in_engine = true;
}

void ibsim_irq_raise(struct ibsim_irq *irq, unsigned int cause)
{
	lockdep_assert_held(&ibsim_lock);
	if (irq->disabled)
		return;
	irq->causes |= BIT(cause);
	if (list_empty(&irq->node))
		list_add_tail(&irq->node, irq->in_engine ? &raised_in_engine :
					  &per_cpu_ptr(&lines, irq->cpu)->raised);
	if (!irq->in_engine)
		__cpumask_set_cpu(irq->cpu, &lines_due);
	ibsim_engine_wake();
}

static void handle_in_engine(void)
{
	struct ibsim_irq *irq;
	unsigned long causes;
	unsigned int cause;

	while ((irq = list_first_entry_or_null(&raised_in_engine, struct ibsim_irq, node))) {
		list_del_init(&irq->node);
		causes = irq->causes;
		irq->causes = 0;
		for_each_set_bit(cause, &causes, BITS_PER_LONG)
			irq->handle(irq, cause);
	}
}

void ibsim_irq_deliver(void)
{
	unsigned int cpu;

	lockdep_assert_held(&ibsim_lock);
	handle_in_engine();
	for_each_cpu(cpu, &lines_due) {
		struct line *line = per_cpu_ptr(&lines, cpu);

		/* An offline CPU's interrupts are taken here. */
		if (cpu == smp_processor_id() ||
		    smp_call_function_single_async(cpu, &line->remote) == -ENXIO)
			irq_work_queue(&line->local);
	}
	cpumask_clear(&lines_due);
}

/* On return the handler is not running, and never runs again. */
void ibsim_irq_disable(struct ibsim_irq *irq)
{
	might_sleep();
	spin_lock_irq(&ibsim_lock);
	irq->disabled = true;
	ibsim_timer_stop(&irq->late);
	list_del_init(&irq->node);
	while (irq->running) {
		spin_unlock_irq(&ibsim_lock);
		usleep_range(20, 100);
		spin_lock_irq(&ibsim_lock);
	}
	spin_unlock_irq(&ibsim_lock);
}
