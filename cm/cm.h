/* SPDX-License-Identifier: GPL-2.0 */
/* ipoib_cm.c: the listener, and which connections a peer should have. */
#ifndef IPOIB_CM_H
#define IPOIB_CM_H

#include "neigh/peer.h"

struct ib_cm_id;

struct ipoib_cm {
	atomic_t epoch;			/* connections of an earlier epoch are closed */
	struct ib_cm_id *listeners[2];	/* on Linux's service ID and on the RFC's; under RTNL */
};

void ipoib_cm_init(struct ipoib_dev *priv);
int ipoib_cm_listen(struct ipoib_dev *priv);
void ipoib_cm_unlisten(struct ipoib_dev *priv);
void ipoib_cm_tick(struct ipoib_dev *priv);
void ipoib_cm_review(struct ipoib_dev *priv);
void ipoib_cm_renew(struct ipoib_dev *priv);
void ipoib_cm_rebuild(struct ipoib_dev *priv);
void ipoib_cm_step(struct ipoib_peer *peer);
bool ipoib_cm_peer_refuses(const struct ipoib_peer *peer);

#endif
