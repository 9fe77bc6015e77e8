// SPDX-License-Identifier: GPL-2.0
/* Completion interrupts that come late: on a busy core, a sleeping one, or a host that pauses. */
#include "ibsim.h"

/* A host that has had no completion to handle for this long has gone to sleep. */
#define QUIET_NS	NSEC_PER_MSEC

void ibsim_late_irq_due(struct ibsim_timer *timer)
{
	struct ibsim_irq *irq = container_of(timer, struct ibsim_irq, late);

	if (!irq->adapter->paused)
		ibsim_irq_raise(irq, 0);
	else if (list_empty(&irq->node))
		list_add_tail(&irq->node, &irq->adapter->paused_irqs);
}

void ibsim_raise_late(struct ibsim_adapter *adapter, struct ibsim_irq *irq)
{
	ktime_t due, now = ibsim_now();

	lockdep_assert_held(&ibsim_lock);
	if (irq->disabled || timerqueue_node_queued(&irq->late.node))
		return;
	if (now - adapter->host_busy_at >= QUIET_NS)
		adapter->host_awake_at = now + ibsim_timing_ns(adapter, IBSIM_WAKE_DELAY);
	/* The interrupts that follow the first one also wait until the host is awake. */
	due = max(now, adapter->host_awake_at) + ibsim_timing_ns(adapter, IBSIM_IRQ_DELAY);
	adapter->host_busy_at = max(adapter->host_busy_at, due);
	irq->adapter = adapter;
	ibsim_timer_at(&irq->late, due, 0);
}

/* A host that arms an interrupt has just been polling, for however long, and so is not asleep. */
void ibsim_host_is_busy(struct ibsim_adapter *adapter)
{
	lockdep_assert_held(&ibsim_lock);
	adapter->host_busy_at = max(adapter->host_busy_at, ktime_get());
}

void ibsim_end_pause(struct ibsim_timer *timer)
{
	struct ibsim_adapter *adapter = container_of(timer, struct ibsim_adapter, pause);
	struct ibsim_irq *irq, *next;

	adapter->paused = false;
	list_for_each_entry_safe(irq, next, &adapter->paused_irqs, node) {
		list_del_init(&irq->node);
		ibsim_irq_raise(irq, 0);
	}
	ibsim_timing_changed(adapter);
}
