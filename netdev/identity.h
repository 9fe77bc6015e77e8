/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_IDENTITY_H
#define IPOIB_IDENTITY_H

#include "netdev/port.h"

/* Who the interface is on the fabric, as the port's tables have it now. */
struct ipoib_identity {
	enum ipoib_link_state state;	/* IPOIB_LINK_JOINING if the port can be used */
	union ib_gid gid;
	u16 pkey;
	u16 pkey_index;
	u32 lid;
	u8 lmc;
	int max_path_mtu;
	unsigned int max_ud_mtu;
};

int ipoib_identity_read(struct ipoib_dev *priv, struct ipoib_identity *id);
bool ipoib_identity_differs(const struct ipoib_dev *priv, const struct ipoib_identity *id);
bool ipoib_identity_has_lost_gid(struct ipoib_dev *priv);
void ipoib_identity_adopt(struct ipoib_dev *priv, const struct ipoib_identity *id);
struct net_device *ipoib_identity_bond(struct ipoib_dev *priv);
bool ipoib_identity_update_address(struct ipoib_dev *priv);

#endif
