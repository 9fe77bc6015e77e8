// SPDX-License-Identifier: GPL-2.0
/* Holding packets until their destination can be reached, and releasing them in order. */
#include "ipoib.h"

/* A release takes this many packets that arrive meanwhile, before it stops their senders. */
#define IPOIB_HOLD_MAX_LATE	256

/*
 * Consumes @skb. Returns true if the owner's work item must run: what the first packet waits for
 * may have come since its sender looked. Until then the gate keeps later ones from overtaking it.
 */
bool ipoib_hold_add(struct ipoib_hold *hold, struct sk_buff *skb, bool absent)
{
	bool first = !hold->fq.count;

	if (!ipoib_fq_add(&hold->fq, skb, absent))
		return false;

	if (first)
		WRITE_ONCE(hold->gated, true);
	ipoib_count(hold->fq.priv, IPOIB_TX_HELD);
	return first;
}

void ipoib_hold_purge(struct ipoib_hold *hold, enum ipoib_counter reason)
{
	ipoib_fq_purge(&hold->fq, reason);
	WRITE_ONCE(hold->gated, false);
}

/**
 * ipoib_hold_gate() - make new packets queue behind those that are held
 * @hold: the packets
 *
 * Call it before publishing what the packets wait for, and release them afterwards. Else a new
 * packet could overtake them.
 *
 * Context: Process context. Takes the owner's lock.
 */
void ipoib_hold_gate(struct ipoib_hold *hold)
{
	spin_lock_bh(hold->fq.lock);
	WRITE_ONCE(hold->gated, hold->fq.count);
	spin_unlock_bh(hold->fq.lock);
}

/* Returns true if the queue was empty: the gate is then open, and @kept is back in the queue. */
static bool ipoib_hold_offer_next(struct ipoib_hold *hold, ipoib_hold_retry_t retry, void *owner,
				  struct sk_buff_head *kept, bool gate)
{
	struct sk_buff *skb;

	spin_lock_bh(hold->fq.lock);
	skb = ipoib_fq_take(&hold->fq);
	WRITE_ONCE(hold->gated, skb && gate);
	if (!skb && skb_queue_empty(kept))
		ipoib_fq_moved(&hold->fq);
	else if (!skb)
		ipoib_fq_put_back(&hold->fq, kept);
	spin_unlock(hold->fq.lock);

	rcu_read_lock();
	if (skb && !retry(owner, skb))
		ipoib_fq_set_aside(&hold->fq, kept, skb);
	rcu_read_unlock();
	local_bh_enable();
	return !skb;
}

/*
 * Offers each packet to @retry, under RCU and without the owner's lock, as the transmit path
 * would. Senders on many CPUs could add packets faster than that, so the last ones are offered with
 * the netdev's queues frozen. Without a qdisc senders ignore that, and may then overtake.
 */
void ipoib_hold_release(struct ipoib_hold *hold, ipoib_hold_retry_t retry, void *owner)
{
	unsigned int left = ipoib_hold_count(hold) + IPOIB_HOLD_MAX_LATE;
	struct net_device *dev = hold->fq.priv->dev;
	struct sk_buff_head kept;
	bool done = false;

	__skb_queue_head_init(&kept);
	for (; left && !done; left--) {
		done = ipoib_hold_offer_next(hold, retry, owner, &kept, true);
		cond_resched();
	}
	if (done)
		return;

	netif_tx_lock_bh(dev);
	for (left = ipoib_hold_count(hold); !done; left -= !!left)
		done = ipoib_hold_offer_next(hold, retry, owner, &kept, left);
	netif_tx_unlock_bh(dev);
}
