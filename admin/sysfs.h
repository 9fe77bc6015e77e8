/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SYSFS_H
#define IPOIB_SYSFS_H

#include <linux/sysfs.h>

extern const struct attribute_group ipoib_sysfs_group;

#endif
