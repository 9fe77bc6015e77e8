/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_JOIN_H
#define IPOIB_JOIN_H

#include "neigh/mcast.h"

bool ipoib_join_step(struct ipoib_group *group);
void ipoib_join_leave(struct ipoib_group *group);

#endif
