/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_HOLD_H
#define IPOIB_HOLD_H

#include <linux/skbuff.h>

#include "common/stats.h"

/*
 * Packets that wait for a path, a connection or a join, bounded in bytes and
 * time. Guarded by the lock of whoever embeds it.
 */
struct ipoib_hold {
	struct sk_buff_head packets;
	const struct ipoib_addr *dest;	/* the owner's */
	unsigned int bytes;
	/* Set while a release is due: new packets must queue here too, so as not to overtake. */
	bool gated;
};

/* Consumes @skb and returns true, or returns false to go on holding it. */
typedef bool (*ipoib_hold_retry_t)(void *owner, struct sk_buff *skb);

static inline void ipoib_hold_init(struct ipoib_hold *hold, const struct ipoib_addr *dest)
{
	hold->dest = dest;
	__skb_queue_head_init(&hold->packets);
}

static inline unsigned int ipoib_hold_count(const struct ipoib_hold *hold)
{
	return skb_queue_len_lockless(&hold->packets);
}

bool ipoib_hold_has_expired(const struct sk_buff *skb);
bool ipoib_hold_add(struct ipoib_dev *priv, struct ipoib_hold *hold, struct sk_buff *skb);
void ipoib_hold_put_back(struct ipoib_dev *priv, struct ipoib_hold *hold,
			 struct sk_buff_head *packets);
void ipoib_hold_purge(struct ipoib_dev *priv, struct ipoib_hold *hold, enum ipoib_counter reason);
void ipoib_hold_gate(struct ipoib_hold *hold, spinlock_t *lock);
void ipoib_hold_release(struct ipoib_dev *priv, struct ipoib_hold *hold, spinlock_t *lock,
			ipoib_hold_retry_t retry, void *owner);

#endif
