// SPDX-License-Identifier: GPL-2.0
/* The log of what consumers did that hardware would not forgive. */
#include <linux/module.h>

#include "ibsim.h"

#define KEPT 64

/* Guards count and texts. */
static DEFINE_SPINLOCK(log_lock);
static unsigned long count;
static char texts[KEPT][160];

/* Returns -EINVAL, which is what most verbs then do. */
int ibsim_violation(const struct ibsim_adapter *adapter, const char *format, ...)
{
	struct va_format message = { .fmt = format };
	unsigned long flags;
	va_list args;

	va_start(args, format);
	message.va = &args;
	spin_lock_irqsave(&log_lock, flags);
	if (count < KEPT) {
		snprintf(texts[count], sizeof(texts[count]), "%s: %pV", adapter->name, &message);
		pr_err("violation: %s\n", texts[count]);
	}
	count++;
	spin_unlock_irqrestore(&log_lock, flags);
	va_end(args);
	return -EINVAL;
}

static int violations_show(struct seq_file *file, void *unused)
{
	unsigned long i;

	spin_lock_irq(&log_lock);
	seq_printf(file, "%lu\n", count);
	for (i = 0; i < count && i < KEPT; i++)
		seq_printf(file, "%s\n", texts[i]);
	spin_unlock_irq(&log_lock);
	return 0;
}

static int violations_open(struct inode *inode, struct file *file)
{
	return single_open(file, violations_show, NULL);
}

static ssize_t violations_clear(struct file *file, const char __user *user, size_t size,
				loff_t *position)
{
	spin_lock_irq(&log_lock);
	count = 0;
	spin_unlock_irq(&log_lock);
	return size;
}

const struct file_operations ibsim_violations_fops = {
	.owner = THIS_MODULE,
	.open = violations_open,
	.read = seq_read,
	.write = violations_clear,
	.llseek = seq_lseek,
	.release = single_release,
};
