/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_QUESTION_H
#define IPOIB_QUESTION_H

#include "neigh/peer.h"

void ipoib_question_send(struct ipoib_peer *peer, const struct in6_addr *ip);
void ipoib_question_ask(struct ipoib_peer *peer);
bool ipoib_question_is_open(const struct ipoib_peer *peer);
void ipoib_question_end(struct ipoib_peer *peer);

#endif
