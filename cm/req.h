/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LISTEN_H
#define IPOIB_LISTEN_H

struct ib_cm_id;
struct ipoib_dev;

/* On Linux's service ID and on the RFC's. */
struct ipoib_listener {
	struct ib_cm_id *ids[2];
};

int ipoib_listen_start(struct ipoib_dev *priv);
void ipoib_listen_stop(struct ipoib_dev *priv);

#endif
