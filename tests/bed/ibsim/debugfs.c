// SPDX-License-Identifier: GPL-2.0
/* The files that plug adapters and describe them. The fault switches are in faults.c. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "ibsim.h"

static struct dentry *root, *add_file;

/* Fetches what was written, without trailing white space. */
int ibsim_read_command(char *text, size_t size, const char __user *user, size_t count)
{
	if (count >= size)
		return -E2BIG;
	if (copy_from_user(text, user, count))
		return -EFAULT;
	text[count] = '\0';
	strim(text);
	return 0;
}

static int parse_index(const char *text, unsigned int *index)
{
	if (!kstrtouint(text, 10, index) && *index < IBSIM_MAX_ADAPTERS)
		return 0;
	pr_notice("\"%s\" is not an adapter number from 0 to %d\n", text, IBSIM_MAX_ADAPTERS - 1);
	return -EINVAL;
}

static ssize_t add_write(struct file *file, const char __user *user, size_t count, loff_t *position)
{
	struct ibsim_flavour flavour;
	char text[256], *rest = text;
	unsigned int index;
	int err;

	err = ibsim_read_command(text, sizeof(text), user, count);
	if (!err)
		err = parse_index(strsep(&rest, " \t"), &index);
	if (!err)
		err = ibsim_parse_flavour(&flavour, rest);
	if (!err)
		err = ibsim_plug(index, &flavour);
	return err ?: count;
}

static ssize_t remove_write(struct file *file, const char __user *user, size_t count,
			    loff_t *position)
{
	unsigned int index;
	char text[16];
	int err;

	err = ibsim_read_command(text, sizeof(text), user, count);
	if (!err)
		err = parse_index(text, &index);
	if (!err)
		err = ibsim_unplug(index);
	return err ?: count;
}

static const struct file_operations add_fops = { .owner = THIS_MODULE, .write = add_write };
static const struct file_operations remove_fops = { .owner = THIS_MODULE, .write = remove_write };

static int show_locked(struct seq_file *file,
		       void (*show)(struct seq_file *file, struct ibsim_adapter *adapter))
{
	spin_lock_irq(&ibsim_lock);
	show(file, file->private);
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static int counters_show(struct seq_file *file, void *unused)
{
	return show_locked(file, ibsim_show_counters);
}
DEFINE_SHOW_ATTRIBUTE(counters);

static int qps_show(struct seq_file *file, void *unused)
{
	return show_locked(file, ibsim_show_qps);
}
DEFINE_SHOW_ATTRIBUTE(qps);

static int groups_show(struct seq_file *file, void *unused)
{
	const struct ibsim_adapter *adapter = file->private;

	return show_locked(file, adapter->verbs->show_groups);
}
DEFINE_SHOW_ATTRIBUTE(groups);

static int flavour_show(struct seq_file *file, void *unused)
{
	return show_locked(file, ibsim_show_flavour);
}
DEFINE_SHOW_ATTRIBUTE(flavour);

void ibsim_debugfs_add(struct ibsim_adapter *adapter)
{
	adapter->dir = debugfs_create_dir(adapter->name, root);
	debugfs_create_file("counters", 0444, adapter->dir, adapter, &counters_fops);
	debugfs_create_file("qps", 0444, adapter->dir, adapter, &qps_fops);
	debugfs_create_file("groups", 0444, adapter->dir, adapter, &groups_fops);
	debugfs_create_file("flavour", 0444, adapter->dir, adapter, &flavour_fops);
	ibsim_faults_add(adapter);
	ibsim_timing_add_files(adapter);
	ibsim_route_add_file(adapter);
}

void ibsim_debugfs_init(void)
{
	root = debugfs_create_dir("ibsim", NULL);
	add_file = debugfs_create_file("add", 0200, root, NULL, &add_fops);
	debugfs_create_file("remove", 0200, root, NULL, &remove_fops);
	debugfs_create_file("violations", 0644, root, NULL, &ibsim_violations_fops);
	debugfs_create_u64("busy_ns", 0444, root, &ibsim_busy_ns);
	debugfs_create_bool("in_caller", 0644, root, &ibsim_in_caller);
}

/* No adapter is plugged after this. */
void ibsim_debugfs_close(void)
{
	debugfs_remove(add_file);
}

void ibsim_debugfs_exit(void)
{
	debugfs_remove(root);
}
