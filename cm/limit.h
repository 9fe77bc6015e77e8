/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SLOT_H
#define IPOIB_SLOT_H

#include "cm/conn.h"

int ipoib_slot_take(struct ipoib_conn *conn);
bool ipoib_slot_claim_idle_qp(struct ipoib_conn *conn);
void ipoib_slot_give_back(struct ipoib_conn *conn);
int ipoib_half_open_enter(struct ipoib_conn *conn);
void ipoib_half_open_leave(struct ipoib_conn *conn);
void ipoib_slots_trim(struct ipoib_dev *priv);

#endif
