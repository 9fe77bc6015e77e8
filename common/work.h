/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_WORK_H
#define IPOIB_WORK_H

#include <linux/workqueue.h>

struct ipoib_dev;

/* What the lower layers ask netdev/port.c to look at. */
enum ipoib_port_event {
	IPOIB_PORT_ASK,		/* the adapter must be asked for the port's attributes */
	IPOIB_PORT_CHANGED,	/* the GID, the P_Keys or the back end may no longer fit */
	IPOIB_PORT_LOST,	/* the port went down, if only for a moment */
	IPOIB_PORT_NEW_SM,	/* a subnet manager has restarted or taken over */
	IPOIB_PORT_BROADCAST,	/* the broadcast join has a new result */
	IPOIB_PORT_UD_HALTED,	/* a send failed, and the UD QP must be resumed */
	IPOIB_PORT_UD_FAILED,	/* the UD QP must be reset, or made anew */
	IPOIB_PORT_UD_STALLED,	/* datagrams no longer complete, on either back end */
	IPOIB_PORT_CM_FAILED,	/* we keep failing to accept connections */
	IPOIB_PORT_RETRY,	/* repeat a refused post, a failed listen, or an announcement */
	IPOIB_PORT_QUEUES,	/* a queue has moved to its other channel */
};

/* Any layer adds events. netdev/port.c owns the work item, and takes the events under RTNL. */
struct ipoib_port_events {
	unsigned long pending;
	struct delayed_work work;
};

/*
 * For all work that sending may depend on. Memory reclaim may depend on sending, so this workqueue
 * is WQ_MEM_RECLAIM, and its work items never take RTNL.
 */
extern struct workqueue_struct *ipoib_conn_wq;
/* For work that needs RTNL. */
extern struct workqueue_struct *ipoib_rtnl_wq;

int ipoib_workqueues_create(void);
void ipoib_workqueues_destroy(void);

void ipoib_port_notify(struct ipoib_dev *priv, enum ipoib_port_event event);
void ipoib_port_notify_after(struct ipoib_dev *priv, enum ipoib_port_event event,
			     unsigned long delay);

#endif
