// SPDX-License-Identifier: GPL-2.0
/*
 * Fair queues, in which packets wait for one destination without stopping a netdev queue.
 *
 * A waiting packet stays charged to its socket, which slows the sender without a loss. An
 * unconnected socket has one send buffer for all its destinations, so one slow destination would
 * block the rest. Its packets are therefore "relieved" when they have waited for long: they count
 * against the fair queue's limit in place of the socket's. Packets that no socket is charged for
 * are "loose". When there are too many, the fattest flow, which has the most loose bytes, loses
 * some.
 *
 * The kernel's net/fq_impl.h does not fit: it drops packets whether or not a socket is charged for
 * them, and it reorders a flow whose hash bucket another queue had taken.
 */
#include <linux/hash.h>
#include <linux/sizes.h>

#include "ipoib.h"
#include "packet/parse.h"

/*
 * One fair queue may have IPOIB_FQ_BYTES of relieved packets, and as much again of loose packets.
 * IPOIB_FQ_TOTAL_BYTES limits both kinds together over a whole interface. An urgent flow's packets
 * may be relieved up to IPOIB_FQ_URGENT_BYTES beyond those limits.
 */
#define IPOIB_FQ_BYTES		SZ_8M
#define IPOIB_FQ_TOTAL_BYTES	SZ_64M
#define IPOIB_FQ_URGENT_BYTES	SZ_256K
/*
 * A user can open any number of sockets, so send buffers alone bound nothing. Once an interface has
 * this much charged, further packets count as loose.
 */
#define IPOIB_FQ_CHARGED_BYTES	ipoib_rq_affordable(SZ_1G)
#define IPOIB_FQ_QUANTUM	SZ_16K
/* Finding the fattest flow visits all flows, so each search drops this much at once. */
#define IPOIB_FQ_DROP_BYTES	SZ_64K
/* ipoib_fq_take_short() looks at no more flows than this. */
#define IPOIB_FQ_SEARCH		128
#define IPOIB_FQ_HASH_BITS	10
#define IPOIB_FLOW_SOCKET	BIT(30)
#define IPOIB_FLOW_HASH		BIT(29)

/*
 * How long a packet of an unconnected socket waits before it is relieved. With the timer's period
 * and a jiffy on top, the socket is blocked for less than 100 ms.
 */
#define IPOIB_FQ_PATIENCE	(HZ * 2 / 25)
#define IPOIB_FQ_PERIOD		(10 * NSEC_PER_MSEC)
/*
 * A socket with only one destination holds up no other traffic, so its packets are dropped only
 * after as long as an ACK may take.
 */
#define IPOIB_FQ_LONG_PATIENCE	(2 * HZ)

/* The packets of one socket, or of one hash value. A flow lives only while packets wait. */
struct ipoib_flow {
	struct rb_node node;
	struct list_head turn;
	struct sk_buff_head packets;
	u32 key;
	int deficit;
	unsigned int loose_bytes;
};

static struct ipoib_socket_note *ipoib_socket_note(struct ipoib_dev *priv, u32 id)
{
	return &priv->fqs.sockets[id % ARRAY_SIZE(priv->fqs.sockets)];
}

/**
 * ipoib_fq_note_socket() - learn whether an unconnected socket has several destinations
 * @priv: the interface
 * @skb: a packet of that socket, as the stack gave it; the caller keeps ownership
 *
 * Context: The transmit path.
 */
void ipoib_fq_note_socket(struct ipoib_dev *priv, const struct sk_buff *skb)
{
	u32 id = ipoib_socket_id(skb->sk), dest;
	struct ipoib_socket_note *note = ipoib_socket_note(priv, id);

	if (unlikely(skb_headlen(skb) < INFINIBAND_ALEN))
		return;

	/* The QPN and the end of the GID tell one peer from another. */
	dest = get_unaligned_be32(skb->data) << 8 ^
	       get_unaligned_be32(skb->data + INFINIBAND_ALEN - sizeof(u32));
	if (READ_ONCE(note->socket) != id) {
		WRITE_ONCE(note->dest, dest);
		WRITE_ONCE(note->socket, id);
	} else if (READ_ONCE(note->dest) != dest && READ_ONCE(note->dest)) {
		WRITE_ONCE(note->dest, 0);
	}
}

static void ipoib_fq_account(struct ipoib_fq *fq, struct ipoib_flow *flow,
			     const struct sk_buff *skb, int sign)
{
	const struct ipoib_waiting *waiting = ipoib_waiting(skb);
	struct ipoib_fqs *fqs = &fq->priv->fqs;
	int bytes = sign * waiting->bytes;

	lockdep_assert_held(fq->lock);

	WRITE_ONCE(fq->count, fq->count + sign);
	fq->bytes[waiting->bound] += bytes;
	atomic_add(bytes, waiting->bound == IPOIB_CHARGED ? &fqs->charged_bytes : &fqs->bytes);
	if (waiting->bound == IPOIB_LOOSE)
		flow->loose_bytes += bytes;
}

/*
 * A fair queue may hold no more than is still free of the interface's total. However many fair
 * queues are full, they therefore leave room for one more.
 */
static bool ipoib_fq_has_room(const struct ipoib_fq *fq, enum ipoib_bound bound, int more)
{
	int bytes = fq->bytes[bound] + READ_ONCE(fq->aside) + more;

	return bytes <= IPOIB_FQ_BYTES &&
	       bytes + atomic_read(&fq->priv->fqs.bytes) <= IPOIB_FQ_TOTAL_BYTES;
}

static void ipoib_fq_drop(struct ipoib_fq *fq, struct ipoib_flow *flow, struct sk_buff *skb)
{
	__skb_unlink(skb, &flow->packets);
	ipoib_fq_account(fq, flow, skb, -1);
	ipoib_drop(fq->priv, skb, fq->overflow, fq->dest);
}

static bool ipoib_fq_blocks_socket(const struct sk_buff *skb)
{
	return ipoib_waiting(skb)->bound == IPOIB_CHARGED && ipoib_packet_shares_socket(skb) &&
	       !sock_flag(skb->sk, SOCK_DEAD);
}

/*
 * Ends the charge of @skb to its socket, and counts @skb against the fair queue instead. Returns
 * false if the fair queue has no room for @skb.
 */
static bool ipoib_fq_relieve(struct ipoib_fq *fq, struct ipoib_flow *flow, struct sk_buff *skb)
{
	int extra = flow->key & IPOIB_FLOW_URGENT ? IPOIB_FQ_URGENT_BYTES : 0;

	if (!ipoib_fq_has_room(fq, IPOIB_RELIEVED, ipoib_waiting(skb)->bytes - extra))
		return false;

	ipoib_fq_account(fq, flow, skb, -1);
	/* The packet keeps skb->sk, which decides whether an IPv6 packet may be fragmented. */
	skb_orphan_partial(skb);
	ipoib_waiting(skb)->bound = IPOIB_RELIEVED;
	ipoib_fq_account(fq, flow, skb, 1);
	return true;
}

/* Whether the destination has taken nothing for longer than the socket of @skb can wait. */
static bool ipoib_fq_is_hopeless(const struct ipoib_fq *fq, const struct sk_buff *skb)
{
	u32 id = ipoib_socket_id(skb->sk);
	struct ipoib_socket_note *note = ipoib_socket_note(fq->priv, id);
	bool roams = READ_ONCE(note->socket) != id || !READ_ONCE(note->dest);

	return time_is_before_eq_jiffies(READ_ONCE(fq->moved_at) +
					 (roams ? IPOIB_FQ_PATIENCE : IPOIB_FQ_LONG_PATIENCE));
}

/*
 * Relieves the packets of an unconnected socket that has waited too long, or drops them if there is
 * no room and the destination is hopeless. Returns true if the flow's socket is unconnected and
 * still charged for some packets, so that the timer must run again.
 */
static bool ipoib_fq_review_flow(struct ipoib_fq *fq, struct ipoib_flow *flow)
{
	struct sk_buff *skb = skb_peek_tail(&flow->packets), *next;

	if (!skb || !ipoib_packet_shares_socket(skb))
		return false;

	skb_queue_walk_safe(&flow->packets, skb, next) {
		if (!ipoib_fq_blocks_socket(skb))
			continue;
		fq->late |= time_is_before_eq_jiffies(ipoib_waiting(skb)->since +
						      IPOIB_FQ_PATIENCE);
		if (fq->late && ipoib_fq_relieve(fq, flow, skb))
			continue;
		if (!fq->late || !ipoib_fq_is_hopeless(fq, skb))
			return true;
		ipoib_fq_drop(fq, flow, skb);
	}
	return false;
}

static void ipoib_fq_watch(struct ipoib_fq *fq)
{
	if (!hrtimer_is_queued(&fq->timer))
		hrtimer_start(&fq->timer, IPOIB_FQ_PERIOD, HRTIMER_MODE_REL_SOFT);
}

static enum hrtimer_restart ipoib_fq_review(struct hrtimer *timer)
{
	struct ipoib_fq *fq = container_of(timer, struct ipoib_fq, timer);
	struct ipoib_flow *flow, *next;

	spin_lock(fq->lock);
	rbtree_postorder_for_each_entry_safe(flow, next, &fq->flows, node)
		if (ipoib_fq_review_flow(fq, flow))
			ipoib_fq_watch(fq);
	spin_unlock(fq->lock);
	return HRTIMER_NORESTART;
}

/* An urgent flow loses packets only if no other flow has any to lose. */
static u64 ipoib_flow_fatness(const struct ipoib_flow *flow)
{
	return (u64)flow->loose_bytes << (flow->key & IPOIB_FLOW_URGENT ? 0 : 32);
}

static void ipoib_fq_thin_fattest(struct ipoib_fq *fq, struct ipoib_flow *fattest)
{
	struct ipoib_flow *flow, *next_flow;
	struct sk_buff *skb, *next;
	unsigned int left;

	rbtree_postorder_for_each_entry_safe(flow, next_flow, &fq->flows, node)
		if (ipoib_flow_fatness(flow) > ipoib_flow_fatness(fattest))
			fattest = flow;

	/* Drop the oldest packets, because the sender notices their loss soonest. */
	left = fattest->loose_bytes - min_t(u32, fattest->loose_bytes, IPOIB_FQ_DROP_BYTES);
	skb_queue_walk_safe(&fattest->packets, skb, next) {
		if (fattest->loose_bytes <= left)
			break;
		if (ipoib_waiting(skb)->bound == IPOIB_LOOSE)
			ipoib_fq_drop(fq, fattest, skb);
	}
}

/*
 * Decides a packet's flow and what bounds its memory. This is done only once, because both must
 * stay the same if the packet moves to another fair queue.
 */
static void ipoib_fq_classify(const struct ipoib_fq *fq, struct sk_buff *skb)
{
	struct ipoib_waiting *waiting = ipoib_waiting(skb);
	/* A pure TCP ACK has a socket, but its truesize is too small to charge that socket. */
	bool charged = skb->sk && sk_fullsock(skb->sk) && skb->truesize > skb->len &&
		       skb->destructor && skb->destructor != sock_efree;

	/*
	 * A charged packet's flow is its socket, because the fragments of the socket's large IP
	 * datagrams would not hash as its small packets do.
	 */
	if (charged)
		waiting->flow = IPOIB_FLOW_SOCKET | hash_ptr(skb->sk, 29);
	else
		waiting->flow = IPOIB_FLOW_HASH | hash_32(skb_get_hash(skb), IPOIB_FQ_HASH_BITS);
	if (ipoib_is_urgent(skb))
		waiting->flow |= IPOIB_FLOW_URGENT;

	charged &= atomic_read(&fq->priv->fqs.charged_bytes) < IPOIB_FQ_CHARGED_BYTES;
	waiting->bound = charged ? IPOIB_CHARGED : IPOIB_LOOSE;
	waiting->bytes = max_t(unsigned int, skb->truesize, SKB_TRUESIZE(skb->len));
	waiting->since = jiffies;
}

/*
 * Accounts for @skb and returns its flow, to which the caller must add @skb. If there is no memory
 * for a new flow, drops @skb and returns NULL.
 */
static struct ipoib_flow *ipoib_fq_admit(struct ipoib_fq *fq, struct sk_buff *skb)
{
	struct rb_node **link = &fq->flows.rb_node, *parent = NULL;
	u32 key = ipoib_waiting(skb)->flow;
	struct ipoib_flow *flow;

	while (*link) {
		parent = *link;
		flow = rb_entry(parent, struct ipoib_flow, node);
		if (flow->key == key)
			goto found;
		link = key < flow->key ? &parent->rb_left : &parent->rb_right;
	}

	flow = kmalloc(sizeof(*flow), GFP_ATOMIC | __GFP_NOWARN);
	if (!flow) {
		ipoib_drop(fq->priv, skb, IPOIB_TX_DROP_NO_MEMORY, fq->dest);
		return NULL;
	}
	flow->key = key;
	flow->deficit = IPOIB_FQ_QUANTUM;
	flow->loose_bytes = 0;
	__skb_queue_head_init(&flow->packets);
	rb_link_node(&flow->node, parent, link);
	rb_insert_color(&flow->node, &fq->flows);
	list_add_tail(&flow->turn,
		      &fq->turns[key & IPOIB_FLOW_URGENT ? IPOIB_TURN_URGENT : IPOIB_TURN_NEW]);
found:
	if (unlikely(key == IPOIB_FLOW_REPLAY)) {
		flow->deficit = INT_MAX;
		list_move(&flow->turn, &fq->turns[IPOIB_TURN_URGENT]);
	}
	if (!fq->count && !fq->late)
		WRITE_ONCE(fq->moved_at, jiffies);
	ipoib_fq_account(fq, flow, skb, 1);
	return flow;
}

/**
 * ipoib_fq_add() - let a packet wait
 * @fq: the fair queue
 * @skb: consumed
 * @absent: true if the destination cannot be reached yet. A packet of an unconnected socket is then
 *	relieved at once, or else dropped
 *
 * Context: Under fq->lock.
 * Return: false if @skb was refused, and counted as dropped.
 */
noinline bool ipoib_fq_add(struct ipoib_fq *fq, struct sk_buff *skb, bool absent)
{
	struct ipoib_flow *flow;

	if (!ipoib_waiting(skb)->flow)
		ipoib_fq_classify(fq, skb);
	flow = ipoib_fq_admit(fq, skb);
	if (!flow)
		return false;
	__skb_queue_tail(&flow->packets, skb);

	if (ipoib_waiting(skb)->bound == IPOIB_LOOSE) {
		if (!ipoib_fq_has_room(fq, IPOIB_LOOSE, 0))
			ipoib_fq_thin_fattest(fq, flow);
	} else if (ipoib_fq_blocks_socket(skb)) {
		if ((absent || fq->late) && ipoib_fq_relieve(fq, flow, skb))
			return true;
		if (absent || (fq->late && ipoib_fq_is_hopeless(fq, skb))) {
			ipoib_fq_drop(fq, flow, skb);
			return false;
		}
		ipoib_fq_watch(fq);
	}
	return true;
}

/**
 * ipoib_fq_put_back() - return packets that have already waited to the heads of their flows
 * @fq: the fair queue
 * @packets: consumed; oldest first. The limits are not checked again for these packets
 *
 * Context: Under fq->lock.
 */
void ipoib_fq_put_back(struct ipoib_fq *fq, struct sk_buff_head *packets)
{
	struct ipoib_flow *flow;
	struct sk_buff *skb;

	WRITE_ONCE(fq->aside, 0);
	while ((skb = __skb_dequeue_tail(packets))) {
		flow = ipoib_fq_admit(fq, skb);
		if (!flow)
			continue;
		__skb_queue_head(&flow->packets, skb);
		if (ipoib_fq_blocks_socket(skb))
			ipoib_fq_watch(fq);
	}
}

/* Deficit round robin. A flow that has just begun goes before those that have had their share. */
static struct ipoib_flow *ipoib_fq_next_flow(struct ipoib_fq *fq)
{
	enum ipoib_turn turn = IPOIB_TURN_URGENT;

	while (turn < IPOIB_TURNS) {
		struct ipoib_flow *flow = list_first_entry_or_null(&fq->turns[turn],
								   struct ipoib_flow, turn);

		if (!flow) {
			turn++;
		} else if (flow->deficit > 0 && !skb_queue_empty(&flow->packets)) {
			return flow;
		} else if (turn != IPOIB_TURN_NEW && skb_queue_empty(&flow->packets)) {
			list_del(&flow->turn);
			rb_erase(&flow->node, &fq->flows);
			kfree(flow);
		} else {
			/*
			 * An empty new flow also moves to the old flows. If it were freed here, its
			 * next packet would make it new again, and it could stay ahead for ever.
			 */
			flow->deficit = min(flow->deficit, 0) + IPOIB_FQ_QUANTUM;
			list_move_tail(&flow->turn,
				       &fq->turns[turn == IPOIB_TURN_NEW ? IPOIB_TURN_OLD : turn]);
		}
	}
	return NULL;
}

static struct sk_buff *ipoib_fq_take_from(struct ipoib_fq *fq, struct ipoib_flow *flow)
{
	struct sk_buff *skb = __skb_dequeue(&flow->packets);

	flow->deficit -= skb->len;
	ipoib_fq_account(fq, flow, skb, -1);
	return skb;
}

/* Takes the packet whose turn it is, or returns NULL if none waits. Call under fq->lock. */
noinline struct sk_buff *ipoib_fq_take(struct ipoib_fq *fq)
{
	struct ipoib_flow *flow = ipoib_fq_next_flow(fq);

	return flow ? ipoib_fq_take_from(fq, flow) : NULL;
}

/*
 * Takes out of turn the first packet that heads a flow, is no larger than a quantum, and does not
 * have the flow hash @hash. Unless urgent, that packet's flow then goes last, so that a flood of
 * small packets cannot keep other packets back. Returns NULL if there is no such packet.
 */
struct sk_buff *ipoib_fq_take_short(struct ipoib_fq *fq, u32 hash)
{
	unsigned int turn, left = IPOIB_FQ_SEARCH;
	struct ipoib_flow *flow;

	for (turn = 0; turn < IPOIB_TURNS; turn++) {
		list_for_each_entry(flow, &fq->turns[turn], turn) {
			struct sk_buff *skb = skb_peek(&flow->packets);

			if (!left--)
				return NULL;
			if (!skb || skb->len > IPOIB_FQ_QUANTUM || skb_get_hash(skb) == hash)
				continue;
			if (turn != IPOIB_TURN_URGENT)
				list_move_tail(&flow->turn, &fq->turns[IPOIB_TURN_OLD]);
			return ipoib_fq_take_from(fq, flow);
		}
	}
	return NULL;
}

void ipoib_fq_purge(struct ipoib_fq *fq, enum ipoib_counter reason)
{
	struct sk_buff *skb;

	while ((skb = ipoib_fq_take(fq)))
		ipoib_drop(fq->priv, skb, reason, fq->dest);
	fq->late = false;
}

/*
 * The fair queue must have been purged, and must get no more packets. The caller must not hold
 * fq->lock, which the timer takes.
 */
void ipoib_fq_destroy(struct ipoib_fq *fq)
{
	hrtimer_cancel(&fq->timer);
}

void ipoib_fq_init(struct ipoib_fq *fq, struct ipoib_dev *priv, spinlock_t *lock,
		   const struct ipoib_addr *dest, enum ipoib_counter overflow)
{
	unsigned int turn;

	*fq = (struct ipoib_fq) { priv, dest, overflow, lock, RB_ROOT };
	for (turn = 0; turn < IPOIB_TURNS; turn++)
		INIT_LIST_HEAD(&fq->turns[turn]);
	hrtimer_setup(&fq->timer, ipoib_fq_review, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}
