/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PORT_H
#define IPOIB_PORT_H

#include <rdma/ib_verbs.h>

#include "common/link.h"
#include "netdev/identity.h"

struct ipoib_dev;

/* Written under RTNL, unless noted. */
struct ipoib_port {
	struct ipoib_port_facts facts;
	struct ipoib_port_facts asked;	/* the work item's newest answer, until it gets RTNL */
	bool has_asked;			/* "asked" is valid; the work item sets this without RTNL */
	bool is_awaited;		/* a status request waits for the next answer */

	u32 lid;
	u8 lmc;
	u8 traffic_class;		/* of the broadcast group */
	int speed;			/* in Mbit/s; 0 if it is not known */
	int max_path_mtu;
	unsigned int ud_mtu;		/* of the broadcast group */
	unsigned int chosen_mtu;	/* the administrator's MTU; 0 for the mode's largest */

	enum ipoib_link_state state;
	enum ipoib_link_state port_state;	/* of the port alone; JOINING if usable */
	bool started;			/* the data path runs */
	bool stopping;			/* the data path is stopped, but peers still exist */
	bool adapter_died;		/* since the last start; set by the event handler */
	u8 announcements;		/* gratuitous ARPs and NAs still to be sent */
	unsigned long announce_at;
	int cm_error;			/* why connected mode is not on offer */
	unsigned long cm_retry_at;

	struct ib_event_handler handler;
	struct delayed_work tick;
	u64 repost_failures;		/* IPOIB_RX_REPOST_FAILURES at the last tick */
};

int ipoib_port_init(struct ipoib_dev *priv);
void ipoib_port_destroy(struct ipoib_dev *priv);
int ipoib_port_sync(struct ipoib_dev *priv);
int ipoib_port_restart_ud(struct ipoib_dev *priv);
void ipoib_port_tx_timed_out(struct ipoib_dev *priv);
unsigned int ipoib_port_max_mtu(const struct ipoib_dev *priv);
int ipoib_port_change_mtu(struct net_device *dev, int mtu);
void ipoib_port_mode_changed(struct ipoib_dev *priv);

#endif
