/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_HOLD_H
#define IPOIB_HOLD_H

#include "ib/send/fq.h"

#define IPOIB_HOLD_TIME (5 * HZ)

/* Packets that wait for a path, a connection or a join. Guarded by the lock of its owner. */
struct ipoib_hold {
	struct ipoib_fq fq;
	/* Set while a release is due: new packets must be held too, so as not to overtake. */
	bool gated;
};

/* Consumes @skb and returns true, or returns false to go on holding it. */
typedef bool (*ipoib_hold_retry_t)(void *owner, struct sk_buff *skb);

static inline unsigned int ipoib_hold_count(const struct ipoib_hold *hold)
{
	return READ_ONCE(hold->fq.count);
}

static inline bool ipoib_hold_has_expired(const struct sk_buff *skb)
{
	return time_is_before_jiffies(ipoib_waiting(skb)->since + IPOIB_HOLD_TIME);
}

bool ipoib_hold_add(struct ipoib_hold *hold, struct sk_buff *skb, bool absent);
void ipoib_hold_purge(struct ipoib_hold *hold, enum ipoib_counter reason);
void ipoib_hold_gate(struct ipoib_hold *hold);
void ipoib_hold_release(struct ipoib_hold *hold, ipoib_hold_retry_t retry, void *owner);

#endif
