// SPDX-License-Identifier: GPL-2.0
/* An adapter's timings: their files, pauses and holds, and whether the fabric takes time at all. */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/module.h>

#include "ibsim.h"

static const char *const timing_names[IBSIM_TIMINGS] = {
	[IBSIM_RATE] = "rate",
	[IBSIM_LATENCY] = "latency_us",
	[IBSIM_ACK_DELAY] = "ack_delay_us",
	[IBSIM_IRQ_DELAY] = "irq_delay_us",
	[IBSIM_WAKE_DELAY] = "wake_delay_us",
	[IBSIM_VERBS_DELAY] = "verbs_delay_us",
};

/* The adapters that need the timed engine. */
static DECLARE_BITMAP(timed_adapters, IBSIM_MAX_ADAPTERS);

/* The fabric stays timed until its last message has arrived, so that none is overtaken. */
bool ibsim_needs_time(void)
{
	return !bitmap_empty(timed_adapters, IBSIM_MAX_ADAPTERS) || !ibsim_links_are_idle() ||
	       !ibsim_nothing_in_flight();
}

void ibsim_timing_changed(struct ibsim_adapter *adapter)
{
	/* The delay of verbs is the last timing, and the only one that does without the engine. */
	bool timed = adapter->held || adapter->paused || ibsim_has_slowed_route(adapter->ports) ||
		     memchr_inv(adapter->timing, 0, IBSIM_VERBS_DELAY * sizeof(*adapter->timing));

	lockdep_assert_held(&ibsim_lock);
	__assign_bit(adapter->index, timed_adapters, timed);
	if (timed)
		ibsim_engine_keep_time();
	ibsim_engine_wake();
}

/* A pause or a hold ends @ms from now, even if one is under way. So 0 ends it at once. */
static void last_for(struct ibsim_adapter *adapter, bool *state, struct ibsim_timer *end, u32 ms)
{
	if (!ms && !*state)
		return;
	*state = true;
	ibsim_timer_start(end, (u64)ms * NSEC_PER_MSEC);
	ibsim_timing_changed(adapter);
}

void ibsim_pause(struct ibsim_adapter *adapter, u32 ms)
{
	last_for(adapter, &adapter->paused, &adapter->pause, ms);
}

void ibsim_hold(struct ibsim_adapter *adapter, u32 ms)
{
	last_for(adapter, &adapter->held, &adapter->hold, ms);
}

/* Sleeps for as long as the adapter's firmware takes over a command. */
void ibsim_firmware_command(const struct ibsim_adapter *adapter)
{
	u32 us = READ_ONCE(adapter->timing[IBSIM_VERBS_DELAY]);

	if (us)
		usleep_range(us, us + 1);
}

/* What one file stands for. */
struct timing_file {
	struct ibsim_adapter *adapter;
	enum ibsim_timing timing;
};

static ssize_t timing_write(struct file *file, const char __user *user, size_t count,
			    loff_t *position)
{
	const struct timing_file *which = file->private_data;
	u32 value;

	if (kstrtou32_from_user(user, count, 0, &value) || value > IBSIM_MAX_TIMING) {
		pr_notice("%pD2 takes a number from 0 to %u\n", file, IBSIM_MAX_TIMING);
		return -EINVAL;
	}
	spin_lock_irq(&ibsim_lock);
	WRITE_ONCE(which->adapter->timing[which->timing], value);
	ibsim_timing_changed(which->adapter);
	spin_unlock_irq(&ibsim_lock);
	return count;
}

static ssize_t timing_read(struct file *file, char __user *user, size_t count, loff_t *position)
{
	const struct timing_file *which = file->private_data;
	char text[16];

	snprintf(text, sizeof(text), "%u\n", READ_ONCE(which->adapter->timing[which->timing]));
	return simple_read_from_buffer(user, count, position, text, strlen(text));
}

static const struct file_operations timing_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.read = timing_read,
	.write = timing_write,
};

void ibsim_timing_add_files(struct ibsim_adapter *adapter)
{
	struct timing_file which = { adapter };
	void *copy;

	for (; which.timing < IBSIM_TIMINGS; which.timing++) {
		const char *name = timing_names[which.timing];

		if (ibsim_lacks(adapter, name))
			continue;
		/* The copy is freed with the slot, which outlives the directory. */
		copy = devm_kmemdup(adapter->slot, &which, sizeof(which), GFP_KERNEL);
		if (copy)
			debugfs_create_file(name, 0644, adapter->dir, copy, &timing_fops);
	}
}

void ibsim_timing_init(struct ibsim_adapter *adapter)
{
	u32 i;

	INIT_LIST_HEAD(&adapter->paused_irqs);
	ibsim_timer_init(&adapter->pause, ibsim_end_pause);
	ibsim_timer_init(&adapter->hold, ibsim_end_hold);
	for (i = 0; i < adapter->flavour.ports; i++)
		ibsim_link_init(&adapter->ports[i]);
}

/* The adapter's ports are off the switch. Afterwards no timer and no flight refers to it. */
void ibsim_timing_exit(struct ibsim_adapter *adapter)
{
	u32 i;

	lockdep_assert_held(&ibsim_lock);
	memset(adapter->timing, 0, sizeof(adapter->timing));
	ibsim_lose_flights(adapter);
	for (i = 0; i < adapter->flavour.ports; i++)
		ibsim_link_exit(&adapter->ports[i]);
	ibsim_timer_stop(&adapter->pause);
	ibsim_timer_stop(&adapter->hold);
	ibsim_end_pause(&adapter->pause);
	ibsim_end_hold(&adapter->hold);
}
