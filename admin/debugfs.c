// SPDX-License-Identifier: GPL-2.0
/*
 * The files NAME_path and NAME_mcg in debugfs. Scripts that were written for the in-tree driver
 * read them, so their fields, spacing and order are that driver's.
 */
#include <linux/debugfs.h>
#include <linux/rtnetlink.h>
#include <linux/seq_file.h>
#include <linux/sort.h>

#include "ipoib.h"
#include "admin/debugfs.h"

/* A copy of one peer's path or of one group, so that sorting and printing need no lock. */
struct ipoib_debugfs_row {
	union ib_gid gid;
	bool complete;
	union {
		struct {
			u32 dlid;
			u8 sl;
			u8 rate;
		};
		struct {
			unsigned long created;
			unsigned int held;
			bool send_only;
		};
	};
};

static struct dentry *ipoib_debugfs_dir;
/* Every interface, in the order in which each got its present name. Protected by RTNL. */
static LIST_HEAD(ipoib_debugfs_list);

/* Sorts by GID. Among the peers at one GID, those that have a path come first. */
static int ipoib_debugfs_compare(const void *a, const void *b)
{
	const struct ipoib_debugfs_row *left = a, *right = b;
	int order = memcmp(&left->gid, &right->gid, sizeof(left->gid));

	return order ? order : right->complete - left->complete;
}

/* No format of printk leaves out leading zeros without also abbreviating words that are zero. */
static void ipoib_debugfs_print_gid(struct seq_file *file, const union ib_gid *gid)
{
	unsigned int i;

	for (i = 0; i < sizeof(gid->raw); i += 2)
		seq_printf(file, "%s%x", i ? ":" : "GID: ", get_unaligned_be16(&gid->raw[i]));
	seq_putc(file, '\n');
}

static void ipoib_debugfs_print_path(struct seq_file *file, const struct ipoib_debugfs_row *row)
{
	int mbps = ib_rate_to_mbps(row->rate);

	seq_printf(file, "  complete: %6s\n", row->complete ? "yes" : "no");
	if (!row->complete)
		return;

	seq_printf(file, "  DLID:     0x%04x\n", row->dlid);
	seq_printf(file, "  SL: %12u\n", row->sl);
	seq_printf(file, "  rate: %8d.%d Gb/sec\n", mbps / 1000, mbps % 1000);
}

static void ipoib_debugfs_print_group(struct seq_file *file, const struct ipoib_debugfs_row *row)
{
	seq_printf(file, "  created: %10ld\n", (long)row->created);
	seq_printf(file, "  queuelen: %9u\n", row->held);
	seq_printf(file, "  complete: %9s\n", row->complete ? "yes" : "no");
	seq_printf(file, "  send_only: %8s\n", row->send_only ? "yes" : "no");
}

/* Prints one record for each GID, because a path leads to a port, which can have many peers. */
static void ipoib_debugfs_print(struct seq_file *file, struct ipoib_debugfs_row *rows, size_t count,
				void (*print)(struct seq_file *file,
					      const struct ipoib_debugfs_row *row))
{
	size_t i;

	sort(rows, count, sizeof(*rows), ipoib_debugfs_compare, NULL);
	for (i = 0; i < count && !seq_has_overflowed(file); i++) {
		if (i && !memcmp(&rows[i].gid, &rows[i - 1].gid, sizeof(rows->gid)))
			continue;
		ipoib_debugfs_print_gid(file, &rows[i].gid);
		print(file, &rows[i]);
		seq_putc(file, '\n');
		cond_resched();
	}
}

static int ipoib_debugfs_path_show(struct seq_file *file, void *unused)
{
	struct ipoib_dev *priv = file->private;
	size_t count = 0, most = READ_ONCE(priv->peers.count);
	struct ipoib_debugfs_row *rows = kvcalloc(most, sizeof(*rows), GFP_KERNEL);
	struct ipoib_peer *peer;

	if (!rows)
		return -ENOMEM;

	rcu_read_lock();
	list_for_each_entry_rcu(peer, &priv->peers.list, entry.node) {
		struct ipoib_debugfs_row *row;

		/* Any further peers were added after this read began, and are left out. */
		if (count == most)
			break;
		if (READ_ONCE(peer->retired))
			continue;

		row = &rows[count++];
		memcpy(&row->gid, peer->addr.gid, sizeof(row->gid));
		row->dlid = READ_ONCE(peer->path.dlid);
		/* Pairs with the release in ipoib_path_install(). */
		row->complete = smp_load_acquire(&peer->path.mtu) && row->dlid;
		row->sl = READ_ONCE(peer->path.sl);
		row->rate = READ_ONCE(peer->path.rate);
	}
	rcu_read_unlock();

	ipoib_debugfs_print(file, rows, count, ipoib_debugfs_print_path);
	kvfree(rows);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ipoib_debugfs_path);

static int ipoib_debugfs_mcg_show(struct seq_file *file, void *unused)
{
	struct ipoib_dev *priv = file->private;
	size_t count = 0, most = READ_ONCE(priv->mcast.count);
	struct ipoib_debugfs_row *rows = kvcalloc(most, sizeof(*rows), GFP_KERNEL);
	struct ipoib_group *group;

	if (!rows)
		return -ENOMEM;

	rcu_read_lock();
	list_for_each_entry_rcu(group, &priv->mcast.list, node) {
		struct ipoib_debugfs_row *row;

		if (count == most)
			break;

		row = &rows[count++];
		row->gid = group->mgid;
		row->complete = rcu_access_pointer(group->join.ah);
		row->created = group->created;
		row->held = ipoib_hold_count(&group->hold);
		row->send_only = !READ_ONCE(group->subscribed);
	}
	rcu_read_unlock();

	ipoib_debugfs_print(file, rows, count, ipoib_debugfs_print_group);
	kvfree(rows);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ipoib_debugfs_mcg);

static struct dentry *ipoib_debugfs_create(struct ipoib_dev *priv, const char *suffix,
					   const struct file_operations *fops)
{
	char name[IFNAMSIZ + sizeof("_path")];

	snprintf(name, sizeof(name), "%s_%s", priv->debugfs.name, suffix);
	return debugfs_create_file(name, 0444, ipoib_debugfs_dir, priv, fops);
}

/* debugfs waits for the reads that are under way, and fails later reads of a file that is open. */
static void ipoib_debugfs_delete_files(struct ipoib_debugfs *debugfs)
{
	debugfs_remove(debugfs->path_file);
	debugfs_remove(debugfs->mcg_file);
	debugfs->path_file = NULL;
	debugfs->mcg_file = NULL;
}

/*
 * Gives the files of @name to the interface that should have them. All network namespaces share one
 * debugfs, so several interfaces can want the same files. The interface in the initial namespace
 * wins, because the host's scripts expect that interface. If the initial namespace has no such
 * interface, the interface that has had the name longest wins.
 */
static void ipoib_debugfs_assign(const char *name)
{
	struct ipoib_dev *priv, *holder = NULL, *owner = NULL;

	ASSERT_RTNL();

	list_for_each_entry(priv, &ipoib_debugfs_list, debugfs.node) {
		if (strcmp(priv->debugfs.name, name))
			continue;
		if (priv->debugfs.path_file)
			holder = priv;
		if (!owner || net_eq(dev_net(priv->dev), &init_net))
			owner = priv;
	}
	if (owner == holder)
		return;

	if (holder)
		ipoib_debugfs_delete_files(&holder->debugfs);
	owner->debugfs.path_file = ipoib_debugfs_create(owner, "path", &ipoib_debugfs_path_fops);
	owner->debugfs.mcg_file = ipoib_debugfs_create(owner, "mcg", &ipoib_debugfs_mcg_fops);
}

/**
 * ipoib_debugfs_add() - give an interface its files, unless another has a better claim to the name
 * @priv: the interface, with its tables of peers and groups
 *
 * Context: ndo_init, under RTNL.
 */
void ipoib_debugfs_add(struct ipoib_dev *priv)
{
	strscpy(priv->debugfs.name, priv->dev->name, sizeof(priv->debugfs.name));
	list_add_tail(&priv->debugfs.node, &ipoib_debugfs_list);
	ipoib_debugfs_assign(priv->debugfs.name);
}

/**
 * ipoib_debugfs_remove() - remove an interface's files, and let a namesake take them over
 * @priv: the interface
 *
 * Context: ndo_uninit, under RTNL. Waits for readers, which never take RTNL.
 */
void ipoib_debugfs_remove(struct ipoib_dev *priv)
{
	list_del(&priv->debugfs.node);
	ipoib_debugfs_delete_files(&priv->debugfs);
	ipoib_debugfs_assign(priv->debugfs.name);
}

static int ipoib_debugfs_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);
	struct ipoib_dev *priv;

	/* A move to another namespace, which can change the name too, ends in NETDEV_REGISTER. */
	if (event != NETDEV_CHANGENAME && event != NETDEV_REGISTER)
		return NOTIFY_DONE;

	list_for_each_entry(priv, &ipoib_debugfs_list, debugfs.node) {
		if (priv->dev != dev)
			continue;
		if (strcmp(priv->debugfs.name, dev->name)) {
			ipoib_debugfs_remove(priv);
			ipoib_debugfs_add(priv);
		} else {
			ipoib_debugfs_assign(dev->name);
		}
		break;
	}
	return NOTIFY_DONE;
}

static struct notifier_block ipoib_debugfs_notifier = {
	.notifier_call = ipoib_debugfs_event,
};

/**
 * ipoib_debugfs_register() - create the driver's directory, and begin to follow renames
 *
 * A module that was built under another name (IPOIB_NAME) names its directory after itself, and
 * leaves the directory "ipoib" to the driver that it is loaded beside.
 *
 * Context: Module load, before any adapter is added. Takes RTNL.
 * Return: 0, also if the kernel has no debugfs, or an error.
 */
int ipoib_debugfs_register(void)
{
	const char *name = __is_defined(IPOIB_REPLACES_IN_TREE) ? "ipoib" : KBUILD_MODNAME;
	int err = register_netdevice_notifier(&ipoib_debugfs_notifier);

	if (!err)
		ipoib_debugfs_dir = debugfs_create_dir(name, NULL);
	return err;
}

/* Called at module unload, once no interface is left. Takes RTNL. */
void ipoib_debugfs_unregister(void)
{
	debugfs_remove(ipoib_debugfs_dir);
	unregister_netdevice_notifier(&ipoib_debugfs_notifier);
}
