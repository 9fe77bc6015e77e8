// SPDX-License-Identifier: GPL-2.0
/*
 * The engine: it serves the QPs that have work, one message each in turn, and fires timers.
 *
 * While no adapter has a timing, the engine is a kernel thread. On a timed fabric it runs from an
 * hrtimer instead, because a wire does not wait for the scheduler. It then fires each timer as if
 * at the very time that the timer was set for, so being late costs a link none of its rate.
 */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/sched/clock.h>

#include "ibsim.h"

/* A batch ends in one interrupt, after this many messages or bytes. */
#define BATCH_MESSAGES	64
#define BATCH_BYTES	(256 * 1024)
/* After a run, the timed engine leaves the CPU to the hosts for as long as it took, up to this. */
#define MAX_REST_NS	NSEC_PER_MSEC

DEFINE_SPINLOCK(ibsim_lock);
u64 ibsim_busy_ns;
bool ibsim_timed;
bool ibsim_in_caller;

static struct task_struct *thread;
static struct hrtimer alarm;
/* Nothing will run the engine before its next timer, unless it is woken. */
static bool asleep;
static LIST_HEAD(ready_qps);
static struct timerqueue_head timers;
/* The fabric's time during a run of the timed engine, and 0 outside one. */
static ktime_t fabric_time;
static ktime_t rested_at;

ktime_t ibsim_now(void)
{
	lockdep_assert_held(&ibsim_lock);
	return fabric_time ?: ktime_get();
}

static void set_alarm(ktime_t time)
{
	hrtimer_start(&alarm, max(time, rested_at), HRTIMER_MODE_ABS);
}

void ibsim_engine_wake(void)
{
	lockdep_assert_held(&ibsim_lock);
	if (!asleep)
		return;
	asleep = false;
	if (unlikely(ibsim_timed))
		set_alarm(ktime_get());
	else
		wake_up_process(thread);
}

/* Hands the work from the thread to the hrtimer, which gives it back when no timing is left. */
void ibsim_engine_keep_time(void)
{
	if (ibsim_timed)
		return;
	ibsim_timed = true;
	asleep = true;
	ibsim_engine_wake();
}

void ibsim_schedule(struct ibsim_qp *qp)
{
	if (!list_empty(&qp->ready))
		return;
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

void ibsim_timer_at(struct ibsim_timer *timer, ktime_t due, u32 slack_ns)
{
	ibsim_timer_stop(timer);
	timer->node.expires = due;
	timer->slack_ns = slack_ns;
	timerqueue_add(&timers, &timer->node);
	ibsim_engine_wake();
}

/*
 * This counts from the real time, not from the fabric's. A timer that starts itself again, as with
 * endless RNR retries, can therefore never keep one run of the engine from ending.
 */
void ibsim_timer_start(struct ibsim_timer *timer, u64 ns)
{
	ibsim_timer_at(timer, ktime_add_ns(ktime_get(), ns), 0);
}

static void fire_timer(struct timerqueue_node *node)
{
	struct ibsim_timer *timer = container_of(node, struct ibsim_timer, node);

	ibsim_timer_stop(timer);
	timer->fire(timer);
}

/* Sets the QP aside if its adapter is stalled. */
bool ibsim_stalls(struct ibsim_qp *qp)
{
	if (!qp->adapter->faults[IBSIM_STALL])
		return false;
	list_add_tail(&qp->ready, &qp->adapter->stalled_qps);
	return true;
}

static void serve_ready_qps(void)
{
	u32 messages, bytes = 0;

	for (messages = 0; messages < BATCH_MESSAGES && bytes < BATCH_BYTES; messages++) {
		struct ibsim_qp *qp = list_first_entry_or_null(&ready_qps, struct ibsim_qp, ready);

		if (!qp)
			break;
		list_del_init(&qp->ready);
		bytes += qp->adapter->verbs->serve(qp);
	}
}

/* Interrupts are off throughout, so the time counted holds none of the consumers' work. */
static void ibsim_run_batch(void)
{
	struct timerqueue_node *node;
	u64 start = local_clock();

	while ((node = timerqueue_getnext(&timers)) && node->expires <= ktime_get())
		fire_timer(node);
	serve_ready_qps();
	ibsim_irq_deliver();
	ibsim_busy_ns += local_clock() - start;
}

/*
 * A host has posted sends. With ibsim_in_caller they are executed here if the engine is idle, so
 * that no switch to its thread counts as the host's work, as none would on hardware.
 */
void ibsim_doorbell(struct ibsim_qp *qp)
{
	struct timerqueue_node *timer = timerqueue_getnext(&timers);
	ktime_t deadline = timer ? timer->expires : KTIME_MAX;
	bool runs_here = ibsim_in_caller && asleep && !ibsim_timed;

	asleep &= !runs_here;
	ibsim_schedule(qp);
	if (!runs_here)
		return;

	while (!list_empty(&ready_qps))
		ibsim_run_batch();
	asleep = true;
	timer = timerqueue_getnext(&timers);
	if (timer && timer->expires < deadline)
		ibsim_engine_wake();
}

/* Fires the timers that are due by @now. A QP that one of them readies is served at its time. */
static void catch_up(ktime_t now)
{
	struct timerqueue_node *node;

	while ((node = timerqueue_getnext(&timers)) && node->expires <= now) {
		/* The messages that a hold releases are overdue, and time must not go back. */
		fabric_time = max(fabric_time, node->expires);
		fire_timer(node);
		serve_ready_qps();
	}
	fabric_time = now;
}

/* The latest time at which no timer is overdue by more than its slack. */
static ktime_t next_run(void)
{
	struct timerqueue_node *node = timerqueue_getnext(&timers);
	ktime_t latest = KTIME_MAX;

	for (; node && node->expires < latest; node = timerqueue_iterate_next(node))
		latest = min(latest,
			     node->expires +
			     container_of(node, struct ibsim_timer, node)->slack_ns);
	return latest;
}

static void ibsim_run_timed(void)
{
	ktime_t end, start = ktime_get();
	LIST_HEAD(rung);

	asleep = false;
	/* A doorbell that was rung since the last run must not be answered in the past. */
	list_splice_init(&ready_qps, &rung);
	catch_up(start);
	list_splice(&rung, &ready_qps);
	serve_ready_qps();
	catch_up(start);
	fabric_time = 0;
	ibsim_irq_deliver();

	end = ktime_get();
	ibsim_busy_ns += end - start;
	rested_at = end + min_t(ktime_t, end - start, MAX_REST_NS);
	if (!ibsim_needs_time()) {
		ibsim_timed = false;
		wake_up_process(thread);
		return;
	}
	asleep = list_empty(&ready_qps);
	if (!asleep || timerqueue_getnext(&timers))
		set_alarm(asleep ? next_run() : end);
}

static enum hrtimer_restart ibsim_alarm(struct hrtimer *unused)
{
	unsigned long flags;

	spin_lock_irqsave(&ibsim_lock, flags);
	if (ibsim_timed)
		ibsim_run_timed();
	spin_unlock_irqrestore(&ibsim_lock, flags);
	return HRTIMER_NORESTART;
}

static int ibsim_thread(void *unused)
{
	struct timerqueue_node *timer;
	ktime_t deadline;

	while (!kthread_should_stop()) {
		spin_lock_irq(&ibsim_lock);
		deadline = 0;
		if (likely(!ibsim_timed)) {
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
		}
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
	hrtimer_setup(&alarm, ibsim_alarm, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	thread = kthread_run(ibsim_thread, NULL, "ibsim");
	return PTR_ERR_OR_ZERO(thread);
}

void ibsim_engine_stop(void)
{
	/* An alarm that is still set must neither set another nor wake a thread that has ended. */
	spin_lock_irq(&ibsim_lock);
	ibsim_timed = false;
	spin_unlock_irq(&ibsim_lock);
	hrtimer_cancel(&alarm);
	kthread_stop(thread);
}
