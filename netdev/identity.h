/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_IDENTITY_H
#define IPOIB_IDENTITY_H

#include <rdma/ib_verbs.h>

#include "common/link.h"

struct ipoib_dev;

/* Who the interface is on the fabric. Changes under RTNL, while the data path is stopped. */
struct ipoib_identity {
	union ib_gid gid;
	union ib_gid broadcast;
	u16 pkey;
	u16 pkey_index;
	unsigned int max_ud_mtu;	/* the largest UD MTU that the port allows */
	/*
	 * 0 for the port's own GUID. Unlike the other fields, this can change while the data path
	 * runs.
	 */
	__be64 chosen_guid;
};

/* The facts about a port that only the adapter can supply. The adapter may be slow to answer. */
struct ipoib_port_facts {
	int err;
	struct ib_port_attr attr;
	union ib_gid gid;
	bool has_pkey;		/* the P_Key table lists the interface's partition */
	bool full_member;	/* of that partition */
	u16 pkey;
	u16 pkey_index;
};

/* The state of a port, derived from its latest ipoib_port_facts and its GID table. */
struct ipoib_port_info {
	enum ipoib_link_state state;	/* IPOIB_LINK_JOINING if the port can be used */
	union ib_gid gid;
	u16 pkey;
	u16 pkey_index;
	u32 lid;
	u8 lmc;
	int speed;
	int max_path_mtu;
	unsigned int max_ud_mtu;
};

void ipoib_identity_init(struct ipoib_dev *priv, u16 pkey);
void ipoib_identity_choose_guid(struct ipoib_dev *priv, __be64 guid);
void ipoib_identity_ask(struct ipoib_dev *priv, struct ipoib_port_facts *facts);
void ipoib_identity_inherit(struct ipoib_dev *priv);
int ipoib_identity_read(struct ipoib_dev *priv, struct ipoib_port_info *info);
bool ipoib_identity_differs(const struct ipoib_dev *priv, const struct ipoib_port_info *info);
bool ipoib_identity_has_lost_gid(struct ipoib_dev *priv);
void ipoib_identity_adopt(struct ipoib_dev *priv, const struct ipoib_port_info *info);
struct net_device *ipoib_identity_bond(struct ipoib_dev *priv);
bool ipoib_identity_update_address(struct ipoib_dev *priv);

#endif
