// SPDX-License-Identifier: GPL-2.0
/* Holding packets until their destination can be reached, and releasing them in order. */
#include "ipoib.h"

/* One release takes this many packets that arrive meanwhile, and leaves the rest to the next. */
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

/*
 * Offers each packet to @retry, under RCU and without the owner's lock, as the transmit path
 * would. Senders on other CPUs could keep that going for ever, so it may stop early. It then
 * leaves the gate shut and returns true, and the owner's work item must run again.
 */
bool ipoib_hold_release(struct ipoib_hold *hold, ipoib_hold_retry_t retry, void *owner)
{
	unsigned int left = ipoib_hold_count(hold) + IPOIB_HOLD_MAX_LATE;
	struct ipoib_fq *fq = &hold->fq;
	struct sk_buff_head kept;
	struct sk_buff *skb;
	bool unfinished;

	__skb_queue_head_init(&kept);
	spin_lock_bh(fq->lock);
	while (left-- && (skb = ipoib_fq_take(fq))) {
		spin_unlock(fq->lock);
		rcu_read_lock();
		if (!retry(owner, skb))
			__skb_queue_tail(&kept, skb);
		rcu_read_unlock();
		local_bh_enable();
		cond_resched();
		spin_lock_bh(fq->lock);
	}
	unfinished = fq->count;
	WRITE_ONCE(hold->gated, unfinished);
	if (skb_queue_empty(&kept))
		ipoib_fq_moved(fq);
	ipoib_fq_put_back(fq, &kept);
	spin_unlock_bh(fq->lock);
	return unfinished;
}
