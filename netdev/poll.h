/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_POLL_H
#define IPOIB_POLL_H

#include <linux/netdevice.h>

int ipoib_poll(struct napi_struct *napi, int budget);

#endif
