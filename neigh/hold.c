// SPDX-License-Identifier: GPL-2.0
/* Holding packets until their destination can be reached. */
#include <linux/sizes.h>
#include <net/dst.h>

#include "ipoib.h"
#include "packet/parse.h"

#define IPOIB_HOLD_TIME		(5 * HZ)
#define IPOIB_HOLD_BYTES	SZ_8M
#define IPOIB_HOLD_TOTAL_BYTES	SZ_64M
/* How many packets that arrive during a release still queue behind the held ones. */
#define IPOIB_HOLD_MAX_LATE	256

static void ipoib_hold_charge(struct ipoib_dev *priv, struct ipoib_hold *hold, int bytes)
{
	hold->bytes += bytes;
	atomic_add(bytes, &priv->held_bytes);
}

/**
 * ipoib_hold_has_expired() - has a held packet waited too long?
 * @skb: stays the caller's
 *
 * Context: A retry callback.
 * Return: true if so.
 */
bool ipoib_hold_has_expired(const struct sk_buff *skb)
{
	return time_is_before_jiffies(ipoib_frame(skb)->expires);
}

/* A destination takes no more than is still free, so any number of them leave room for one more. */
static bool ipoib_hold_has_room(struct ipoib_dev *priv, const struct ipoib_hold *hold,
				const struct sk_buff *skb)
{
	unsigned int bytes = hold->bytes + skb->truesize;

	return bytes <= IPOIB_HOLD_BYTES &&
	       bytes + atomic_read(&priv->held_bytes) <= IPOIB_HOLD_TOTAL_BYTES;
}

/*
 * Consumes @skb. Returns true if the owner's work item must run: what the first packet waits for
 * may have come since its sender looked. Until then the gate keeps later ones from overtaking it.
 */
bool ipoib_hold_add(struct ipoib_dev *priv, struct ipoib_hold *hold, struct sk_buff *skb)
{
	bool first = skb_queue_empty(&hold->packets);

	if (!ipoib_hold_has_room(priv, hold, skb)) {
		ipoib_drop(priv, skb, IPOIB_TX_DROP_HOLD_FULL, hold->dest);
		return false;
	}

	/* This keeps skb->sk, which decides whether an IPv6 packet may be fragmented. */
	if (ipoib_packet_shares_socket(skb))
		skb_orphan_partial(skb);
	if (first)
		WRITE_ONCE(hold->gated, true);
	skb_dst_force(skb);
	ipoib_frame(skb)->expires = jiffies + IPOIB_HOLD_TIME;
	ipoib_frame(skb)->held_bytes = skb->truesize;
	ipoib_hold_charge(priv, hold, skb->truesize);
	__skb_queue_tail(&hold->packets, skb);
	ipoib_count(priv, IPOIB_TX_HELD);
	return first;
}

/* Puts @packets, which are older, before all that are held. */
void ipoib_hold_put_back(struct ipoib_dev *priv, struct ipoib_hold *hold,
			 struct sk_buff_head *packets)
{
	struct sk_buff_head newer;
	struct sk_buff *skb;

	__skb_queue_head_init(&newer);
	skb_queue_splice_init(&hold->packets, &newer);
	while ((skb = __skb_dequeue(packets)))
		ipoib_hold_add(priv, hold, skb);
	skb_queue_splice_tail(&newer, &hold->packets);
}

void ipoib_hold_purge(struct ipoib_dev *priv, struct ipoib_hold *hold, enum ipoib_counter reason)
{
	struct sk_buff *skb;

	ipoib_hold_charge(priv, hold, -hold->bytes);
	while ((skb = __skb_dequeue(&hold->packets)))
		ipoib_drop(priv, skb, reason, hold->dest);
	WRITE_ONCE(hold->gated, false);
}

/**
 * ipoib_hold_gate() - make new packets queue behind those that are held
 * @hold: the packets
 * @lock: the lock that guards them
 *
 * Call it before publishing what the packets wait for, and release them afterwards. Else a new
 * packet could overtake them.
 *
 * Context: Process context. Takes @lock.
 */
void ipoib_hold_gate(struct ipoib_hold *hold, spinlock_t *lock)
{
	spin_lock_bh(lock);
	WRITE_ONCE(hold->gated, !skb_queue_empty(&hold->packets));
	spin_unlock_bh(lock);
}

/* Returns the next packet, or puts back @kept and opens the gate. */
static struct sk_buff *ipoib_hold_next(struct ipoib_hold *hold, struct sk_buff_head *kept)
{
	struct sk_buff *skb = __skb_dequeue(&hold->packets);

	if (!skb) {
		skb_queue_splice(kept, &hold->packets);
		WRITE_ONCE(hold->gated, false);
	}
	return skb;
}

/* Offers each packet to @retry, under RCU and without @lock, as the transmit path would. */
void ipoib_hold_release(struct ipoib_dev *priv, struct ipoib_hold *hold, spinlock_t *lock,
			ipoib_hold_retry_t retry, void *owner)
{
	int in_order = ipoib_hold_count(hold) + IPOIB_HOLD_MAX_LATE;
	struct sk_buff_head kept;
	struct sk_buff *skb;
	int gone = 0;

	__skb_queue_head_init(&kept);
	do {
		local_bh_disable();
		rcu_read_lock();
		spin_lock(lock);
		ipoib_hold_charge(priv, hold, -gone);
		/*
		 * Senders on other CPUs could keep the loop going for ever. Let
		 * them overtake instead.
		 */
		if (in_order-- <= 0)
			WRITE_ONCE(hold->gated, false);
		skb = ipoib_hold_next(hold, &kept);
		gone = skb ? ipoib_frame(skb)->held_bytes : 0;
		spin_unlock(lock);
		if (skb && !retry(owner, skb)) {
			__skb_queue_tail(&kept, skb);
			gone = 0;
		}
		rcu_read_unlock();
		local_bh_enable();
		cond_resched();
	} while (skb);
}
