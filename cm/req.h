/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_REQ_H
#define IPOIB_REQ_H

#include <rdma/ib_cm.h>

#include "packet/wire.h"

struct ipoib_conn;

int ipoib_req_check(struct ib_cm_id *cm_id, const struct ib_cm_event *event,
		    struct ipoib_offer *offer);
bool ipoib_req_is_from_member(struct ipoib_conn *conn);

#endif
