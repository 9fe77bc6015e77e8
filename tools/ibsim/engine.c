// SPDX-License-Identifier: GPL-2.0
/* The fabric thread: it serves the QPs that have work, one message each in turn, and timers. */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/sched/clock.h>

#include "ibsim.h"

/* A batch ends in one interrupt, after this many messages or bytes. */
#define BATCH_MESSAGES	64
#define BATCH_BYTES	(256 * 1024)
/* A link with a rate makes up for this much of the thread's lateness. */
#define LINK_SLACK_NS	(100 * NSEC_PER_USEC)

DEFINE_SPINLOCK(ibsim_lock);
u64 ibsim_busy_ns;

static struct task_struct *thread;
static bool asleep;
static LIST_HEAD(ready_qps);
static struct timerqueue_head timers;

void ibsim_engine_wake(void)
{
	lockdep_assert_held(&ibsim_lock);
	if (asleep) {
		asleep = false;
		wake_up_process(thread);
	}
}

void ibsim_schedule(struct ibsim_qp *qp)
{
	if (list_empty(&qp->ready))
		list_add_tail(&qp->ready, &ready_qps);
	ibsim_engine_wake();
}

void ibsim_resume(struct ibsim_adapter *adapter)
{
	list_splice_tail_init(&adapter->stalled_qps, &ready_qps);
	ibsim_engine_wake();
}

void ibsim_timer_init(struct ibsim_timer *timer, void (*fire)(struct ibsim_timer *timer))
{
	timerqueue_init(&timer->node);
	timer->fire = fire;
}

void ibsim_timer_stop(struct ibsim_timer *timer)
{
	lockdep_assert_held(&ibsim_lock);
	if (timerqueue_node_queued(&timer->node))
		timerqueue_del(&timers, &timer->node);
}

void ibsim_timer_start(struct ibsim_timer *timer, u64 ns)
{
	ibsim_timer_stop(timer);
	timer->node.expires = ktime_add_ns(ktime_get(), ns);
	timerqueue_add(&timers, &timer->node);
	ibsim_engine_wake();
}

static void ibsim_run_timers(void)
{
	struct timerqueue_node *node;

	while ((node = timerqueue_getnext(&timers)) && node->expires <= ktime_get()) {
		struct ibsim_timer *timer = container_of(node, struct ibsim_timer, node);

		ibsim_timer_stop(timer);
		timer->fire(timer);
	}
}

void ibsim_link_is_free(struct ibsim_timer *timer)
{
	ibsim_resume(container_of(timer, struct ibsim_adapter, link_timer));
}

/* Takes the link for as long as @length bytes need it, or returns false if it is busy. */
static bool ibsim_take_link(struct ibsim_adapter *adapter, u32 length)
{
	u32 mbps = adapter->faults[IBSIM_RATE];
	ktime_t now;

	if (!mbps)
		return true;
	/* Those that wait for the timer were here first. */
	if (timerqueue_node_queued(&adapter->link_timer.node))
		return false;
	now = ktime_get();
	if (adapter->link_free_at > now) {
		ibsim_timer_start(&adapter->link_timer, adapter->link_free_at - now);
		return false;
	}
	adapter->link_free_at = max(adapter->link_free_at, now - LINK_SLACK_NS) +
				div_u64(length * 8000ULL, mbps);
	return true;
}

/* Sets the QP aside if its adapter cannot send now. */
bool ibsim_must_wait(struct ibsim_qp *qp, u32 length)
{
	if (!qp->adapter->faults[IBSIM_STALL] && ibsim_take_link(qp->adapter, length))
		return false;
	list_add_tail(&qp->ready, &qp->adapter->stalled_qps);
	return true;
}

/* Interrupts are off throughout, so the time counted holds none of the consumers' work. */
static void ibsim_run_batch(void)
{
	u64 start = local_clock();
	u32 messages, bytes = 0;

	ibsim_run_timers();
	for (messages = 0; messages < BATCH_MESSAGES && bytes < BATCH_BYTES; messages++) {
		struct ibsim_qp *qp = list_first_entry_or_null(&ready_qps, struct ibsim_qp, ready);

		if (!qp)
			break;
		list_del_init(&qp->ready);
		bytes += qp->adapter->verbs->serve(qp);
	}
	ibsim_irq_deliver();
	ibsim_busy_ns += local_clock() - start;
}

static int ibsim_thread(void *unused)
{
	struct timerqueue_node *timer;
	ktime_t deadline;

	while (!kthread_should_stop()) {
		spin_lock_irq(&ibsim_lock);
		asleep = false;
		ibsim_run_batch();
		if (!list_empty(&ready_qps)) {
			spin_unlock_irq(&ibsim_lock);
			cond_resched();
			continue;
		}
		timer = timerqueue_getnext(&timers);
		deadline = timer ? timer->expires : 0;
		asleep = true;
		set_current_state(TASK_IDLE);
		spin_unlock_irq(&ibsim_lock);
		if (!kthread_should_stop())
			schedule_hrtimeout(deadline ? &deadline : NULL, HRTIMER_MODE_ABS);
		__set_current_state(TASK_RUNNING);
	}
	return 0;
}

int ibsim_engine_start(void)
{
	timerqueue_init_head(&timers);
	thread = kthread_run(ibsim_thread, NULL, "ibsim");
	return PTR_ERR_OR_ZERO(thread);
}

void ibsim_engine_stop(void)
{
	kthread_stop(thread);
}
