/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LIMIT_H
#define IPOIB_LIMIT_H

#include <linux/hashtable.h>
#include <linux/spinlock.h>

struct ipoib_conn;
struct ipoib_dev;
struct ipoib_holder;

/* An interface's use of max_connections and max_half_open. */
struct ipoib_limits {
	atomic_t half_open;		/* incoming connections that are not yet established */

	spinlock_t lock;		/* guards the fields below, the holders and the nodes */
	struct list_head conns;		/* admitted connections, which may own a QP; oldest first */
	unsigned int count;
	DECLARE_HASHTABLE(holders, 6);	/* by LID */
};

struct ipoib_conn_limit {
	struct ipoib_holder *holder;	/* NULL until the connection is admitted */
	struct list_head node;
	unsigned long evict_at;		/* the connection starts no eviction before this time */
	bool half_open;
};

void ipoib_limits_init(struct ipoib_dev *priv);
void ipoib_limit_trim(struct ipoib_dev *priv);

int ipoib_limit_admit(struct ipoib_conn *conn);
bool ipoib_limit_claim_idle_qp(struct ipoib_conn *conn);
bool ipoib_limit_port_is_greedy(const struct ipoib_conn *conn);
void ipoib_limit_release(struct ipoib_conn *conn);
int ipoib_limit_enter_half_open(struct ipoib_conn *conn);
void ipoib_limit_leave_half_open(struct ipoib_conn *conn);

#endif
