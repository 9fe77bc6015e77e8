// SPDX-License-Identifier: GPL-2.0
/* The workqueues, and the events by which any layer can wake the work item of the port. */
#include "ipoib.h"

struct workqueue_struct *ipoib_conn_wq;
struct workqueue_struct *ipoib_rtnl_wq;

/* Creates the module's two workqueues, at module load. Returns 0 or -ENOMEM. */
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

/* Called at module unload, once no interface is left. */
void ipoib_workqueues_destroy(void)
{
	destroy_workqueue(ipoib_rtnl_wq);
	destroy_workqueue(ipoib_conn_wq);
}

/**
 * ipoib_port_notify() - set a port event, and have it handled at once
 * @priv: the interface
 * @event: the event. If it is set several times before the handler runs, it is handled once
 *
 * Context: Any context. Takes no lock of the driver's.
 */
void ipoib_port_notify(struct ipoib_dev *priv, enum ipoib_port_event event)
{
	set_bit(event, &priv->port_events.pending);
	mod_delayed_work(ipoib_rtnl_wq, &priv->port_events.work, 0);
}

/**
 * ipoib_port_notify_after() - set a port event, and have it handled later
 * @priv: the interface
 * @event: the event
 * @delay: in jiffies. If the handler is already queued, it keeps the time that it has
 *
 * Context: Any context.
 */
void ipoib_port_notify_after(struct ipoib_dev *priv, enum ipoib_port_event event,
			     unsigned long delay)
{
	set_bit(event, &priv->port_events.pending);
	queue_delayed_work(ipoib_rtnl_wq, &priv->port_events.work, delay);
}
