/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PORT_H
#define IPOIB_PORT_H

#include <rdma/ib_verbs.h>

struct ipoib_dev;

/* Why there is, or is no, carrier. */
enum ipoib_link_state {
	IPOIB_LINK_ADMIN_DOWN,
	IPOIB_LINK_ADAPTER_FAILED,
	IPOIB_LINK_PORT_DOWN,
	IPOIB_LINK_NO_SM,
	IPOIB_LINK_NO_PKEY,
	IPOIB_LINK_NO_GID,
	IPOIB_LINK_NO_RESOURCES,
	IPOIB_LINK_JOINING,
	IPOIB_LINK_NO_GROUP,
	IPOIB_LINK_MTU_MISMATCH,
	IPOIB_LINK_RATE_MISMATCH,
	IPOIB_LINK_REFUSED,
	IPOIB_LINK_UP,
};

enum ipoib_port_event {
	IPOIB_PORT_CHANGED,	/* its state, LID, GID or P_Keys may differ */
	IPOIB_PORT_LOST,	/* it went down, if only for a moment */
	IPOIB_PORT_NEW_SM,
	IPOIB_PORT_BROADCAST,
	IPOIB_PORT_UD_HALTED,
	IPOIB_PORT_UD_FAILED,
	IPOIB_PORT_CM_FAILED,
	IPOIB_PORT_RETRY,
};

/* Written under RTNL. The identity changes only while the data path is stopped. */
struct ipoib_port {
	u32 num;
	union ib_gid gid;
	union ib_gid broadcast;
	u16 pkey;
	u16 pkey_index;

	u32 lid;
	u8 lmc;
	u8 traffic_class;
	int max_path_mtu;
	unsigned int max_ud_mtu;	/* of the port */
	unsigned int ud_mtu;		/* of the broadcast group */

	enum ipoib_link_state state;
	enum ipoib_link_state port_state;	/* as far as the port alone decides */
	bool started;
	u8 announcements;		/* of our address, still to be sent */
	int cm_error;			/* why connected mode is not on offer */
	unsigned long cm_retry_at;

	unsigned long events;
	struct ib_event_handler handler;
	struct delayed_work work;
	struct delayed_work tick;
	long repost_failures;		/* as the last tick saw them */
};

int ipoib_port_init(struct ipoib_dev *priv);
void ipoib_port_destroy(struct ipoib_dev *priv);
int ipoib_port_sync(struct ipoib_dev *priv);
int ipoib_port_restart_ud(struct ipoib_dev *priv);
void ipoib_port_notify(struct ipoib_dev *priv, enum ipoib_port_event event);
int ipoib_port_speed(struct ipoib_dev *priv);
const char *ipoib_link_state_name(enum ipoib_link_state state);
const char *ipoib_link_state_reason(enum ipoib_link_state state);

#endif
