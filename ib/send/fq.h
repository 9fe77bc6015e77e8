/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_FQ_H
#define IPOIB_FQ_H

#include <linux/hrtimer.h>
#include <linux/pkt_sched.h>
#include <linux/rbtree.h>
#include <linux/skbuff.h>

#include "common/stats.h"

#define IPOIB_SOCKET_NOTES	256
#define IPOIB_FLOW_URGENT	BIT(31)
/* The flow of packets that were posted once and must be sent again. It goes before all others. */
#define IPOIB_FLOW_REPLAY	IPOIB_FLOW_URGENT

/* What bounds the memory of a waiting packet. */
enum ipoib_bound {
	IPOIB_CHARGED,	/* its socket's send buffer */
	IPOIB_RELIEVED,	/* the fair queue, which has taken over from the socket */
	IPOIB_LOOSE,	/* the fair queue, because no socket's send buffer is relied on */
	IPOIB_BOUNDS
};

/* The use of skb->cb from the stack's call until the packet becomes frames. */
struct ipoib_waiting {
	u32 flow;		/* 0 until the packet first waits and the rest is filled in */
	enum ipoib_bound bound;
	unsigned int bytes;	/* the memory that the packet takes */
	unsigned long since;
};

static inline struct ipoib_waiting *ipoib_waiting(const struct sk_buff *skb)
{
	return (struct ipoib_waiting *)skb->cb;
}

/* The flows of a fair queue are served in this order. */
enum ipoib_turn {
	IPOIB_TURN_URGENT,
	IPOIB_TURN_NEW,
	IPOIB_TURN_OLD,
	IPOIB_TURNS
};

/* What all fair queues of an interface share. */
struct ipoib_fqs {
	atomic_t bytes;			/* relieved and loose */
	atomic_t charged_bytes;
	/*
	 * Notes on unconnected sockets, indexed by their hash. A socket "roams" if it sends to
	 * several destinations. There is no lock: a race can only make a socket seem to roam.
	 */
	struct ipoib_socket_note {
		u32 socket;
		u32 dest;		/* digest of the only destination; 0 if the socket roams */
	} sockets[IPOIB_SOCKET_NOTES] ____cacheline_aligned_in_smp;
};

/* The packets that wait for one connection, peer or group. */
struct ipoib_fq {
	struct ipoib_dev *priv;
	const struct ipoib_addr *dest;
	enum ipoib_counter overflow;	/* counts the packets dropped for lack of room */
	spinlock_t *lock;		/* the owner's lock, which guards all that follows */
	struct rb_root flows;
	struct list_head turns[IPOIB_TURNS];
	unsigned int count;
	unsigned int bytes[IPOIB_BOUNDS];
	unsigned int aside;		/* bytes that are out for a retry, and will be put back */
	unsigned long moved_at;		/* when the destination last took a packet */
	/* Set once a socket has waited too long. Cleared when the fair queue has emptied. */
	bool late;
	struct hrtimer timer;		/* runs while an unconnected socket is charged */
};

/* The owner calls this, under fq->lock, when the destination has taken packets. */
static inline void ipoib_fq_moved(struct ipoib_fq *fq)
{
	WRITE_ONCE(fq->moved_at, jiffies);
	if (!fq->count)
		fq->late = false;
}

/*
 * Adds @skb, which was taken from @fq, to @list. The packet goes on counting against the limits of
 * @fq until ipoib_fq_put_back(). Only one caller at a time may set packets aside.
 */
static inline void ipoib_fq_set_aside(struct ipoib_fq *fq, struct sk_buff_head *list,
				      struct sk_buff *skb)
{
	if (ipoib_waiting(skb)->bound != IPOIB_CHARGED)
		WRITE_ONCE(fq->aside, fq->aside + ipoib_waiting(skb)->bytes);
	__skb_queue_tail(list, skb);
}

static inline bool ipoib_is_urgent(const struct sk_buff *skb)
{
	return (skb->priority & TC_PRIO_MAX) == TC_PRIO_INTERACTIVE ||
	       (skb->priority & TC_PRIO_MAX) == TC_PRIO_CONTROL;
}

void ipoib_fq_init(struct ipoib_fq *fq, struct ipoib_dev *priv, spinlock_t *lock,
		   const struct ipoib_addr *dest, enum ipoib_counter overflow);
void ipoib_fq_destroy(struct ipoib_fq *fq);
void ipoib_fq_note_socket(struct ipoib_dev *priv, const struct sk_buff *skb);

/* Call all of these under fq->lock. */
bool ipoib_fq_add(struct ipoib_fq *fq, struct sk_buff *skb, bool absent);
void ipoib_fq_put_back(struct ipoib_fq *fq, struct sk_buff_head *packets);
struct sk_buff *ipoib_fq_take(struct ipoib_fq *fq);
struct sk_buff *ipoib_fq_take_short(struct ipoib_fq *fq, u32 hash);
void ipoib_fq_purge(struct ipoib_fq *fq, enum ipoib_counter reason);

#endif
