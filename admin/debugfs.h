/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_DEBUGFS_H
#define IPOIB_DEBUGFS_H

#include <linux/netdevice.h>

struct ipoib_dev;

/* An interface's files in debugfs. Protected by RTNL. */
struct ipoib_debugfs {
	struct list_head node;		/* in ipoib_debugfs_list */
	char name[IFNAMSIZ];		/* a copy, because a rename does not report the old name */
	struct dentry *path_file;	/* NULL while a namesake has the files */
	struct dentry *mcg_file;
};

int ipoib_debugfs_register(void);
void ipoib_debugfs_unregister(void);
void ipoib_debugfs_add(struct ipoib_dev *priv);
void ipoib_debugfs_remove(struct ipoib_dev *priv);

#endif
