// SPDX-License-Identifier: GPL-2.0
/* The workqueues, and the events by which any layer can wake the work item of the port. */
#include "ipoib.h"

struct workqueue_struct *ipoib_conn_wq;
struct workqueue_struct *ipoib_rtnl_wq;

int ipoib_workqueues_create(void)
{
	ipoib_conn_wq = alloc_workqueue("ipoib_conn", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!ipoib_conn_wq)
		return -ENOMEM;

	ipoib_rtnl_wq = alloc_workqueue("ipoib_rtnl", WQ_UNBOUND, 0);
	if (!ipoib_rtnl_wq) {
		destroy_workqueue(ipoib_conn_wq);
		return -ENOMEM;
	}
	return 0;
}

void ipoib_workqueues_destroy(void)
{
	destroy_workqueue(ipoib_rtnl_wq);
	destroy_workqueue(ipoib_conn_wq);
}

void ipoib_port_events_init(struct ipoib_dev *priv, work_func_t handle)
{
	INIT_DELAYED_WORK(&priv->port_events.work, handle);
}

void ipoib_port_notify(struct ipoib_dev *priv, enum ipoib_port_event event)
{
	set_bit(event, &priv->port_events.pending);
	mod_delayed_work(ipoib_rtnl_wq, &priv->port_events.work, 0);
}

void ipoib_port_notify_later(struct ipoib_dev *priv, enum ipoib_port_event event)
{
	set_bit(event, &priv->port_events.pending);
	queue_delayed_work(ipoib_rtnl_wq, &priv->port_events.work, IPOIB_TICK);
}

unsigned long ipoib_port_take_events(struct ipoib_dev *priv)
{
	return xchg(&priv->port_events.pending, 0);
}
