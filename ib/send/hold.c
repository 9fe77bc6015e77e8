// SPDX-License-Identifier: GPL-2.0
/* Holding packets until their destination can be reached, and releasing them in order. */
#include "ipoib.h"

/*
 * Besides the packets that were held when it began, a release handles this many new arrivals before
 * it freezes the netdev's queues.
 */
#define IPOIB_HOLD_MAX_LATE	256

/*
 * Holds @skb, which is consumed. Returns true if @skb is the first held packet. The caller must
 * then have the owner's work item run, because the path, connection or join may have become ready
 * since the sender looked. Until the work item runs, hold->gated keeps later packets from
 * overtaking @skb.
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
 * @hold: the held packets
 *
 * Call this before publishing the path, connection or join that the packets wait for, and release
 * the packets afterwards. Otherwise a new packet could overtake the held packets.
 *
 * Context: Process context. Takes the owner's lock.
 */
void ipoib_hold_gate(struct ipoib_hold *hold)
{
	spin_lock_bh(hold->fq.lock);
	WRITE_ONCE(hold->gated, hold->fq.count);
	spin_unlock_bh(hold->fq.lock);
}

/*
 * Offers one held packet to @retry, and adds the packet to @kept if @retry declines. Returns true
 * if the fair queue was empty: the gate is then open, and @kept is back in the fair queue.
 */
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
 * Offers each held packet to @retry, under RCU and without the owner's lock, as the transmit path
 * would. Senders on many CPUs could add packets faster than this loop removes them, so the last
 * packets are offered with the netdev's queues frozen. Without a qdisc, senders ignore the freeze,
 * and their packets may then overtake held packets.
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
