/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LIMIT_H
#define IPOIB_LIMIT_H

#include <linux/list.h>
#include <linux/spinlock.h>

struct ipoib_conn;
struct ipoib_dev;

/* An interface's use of max_connections and max_half_open. */
struct ipoib_limits {
	atomic_t half_open;		/* incoming connections that are not yet established */

	spinlock_t lock;		/* guards the rest, and each connection's node */
	struct list_head conns;		/* those that may own a QP, oldest first */
	unsigned int count;
};

struct ipoib_conn_limit {
	struct list_head node;		/* empty until the connection is admitted */
	unsigned long evict_at;		/* it evicts no other connection before this */
	bool half_open;
};

void ipoib_limits_init(struct ipoib_dev *priv);
void ipoib_limit_trim(struct ipoib_dev *priv);

void ipoib_limit_init(struct ipoib_conn *conn);
int ipoib_limit_admit(struct ipoib_conn *conn);
bool ipoib_limit_claim_idle_qp(struct ipoib_conn *conn);
void ipoib_limit_release(struct ipoib_conn *conn);
int ipoib_limit_enter_half_open(struct ipoib_conn *conn);
void ipoib_limit_leave_half_open(struct ipoib_conn *conn);

#endif
