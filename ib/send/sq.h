/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SQ_H
#define IPOIB_SQ_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"
#include "ib/send/fq.h"
#include "ib/send/short.h"
#include "ib/send/window.h"
#include "packet/frame.h"

/* A set of queues is a bitmap in one unsigned long. */
#define IPOIB_MAX_QUEUES	BITS_PER_LONG
/*
 * A send that takes longer than this counts as having waited for its peer, even if no packet waits
 * behind the send.
 */
#define IPOIB_USUAL_SEND_TIME	(HZ / 100)

struct ipoib_channel;
struct ipoib_packet;
struct ipoib_sq;

/* What the send rings on one channel share. */
struct ipoib_channel_send {
	/*
	 * Guards this struct, the channel's send rings, and the fields @users and @sent of their
	 * address handles.
	 */
	spinlock_t lock;
	struct list_head ready;		/* rings that NAPI is to post for */
	unsigned int credit;		/* sends that the CQ still has room for */
	unsigned int marker_credit;	/* further room in the CQ, kept for markers */
	int spare;			/* unused weight; an opening window gets a share */
	unsigned long doorbells;
	struct ipoib_shorts shorts;	/* ib/send/short.c */

	/* For the UD QP, whose backlog stops the netdev queues that fill it. */
	unsigned int backlog_bytes[IPOIB_MAX_QUEUES];
	unsigned long stopped;		/* a bit for each entry whose queue is stopped */

	struct ipoib_chain *chain;	/* scratch space for posting, while the CQ exists */
};

struct ipoib_sq_slot {
	struct ipoib_sq *sq;
	struct sk_buff *skb;
};

struct ipoib_sq_map {
	u64 addr;
	u32 len;
};

/* Called with the channel's send lock held. */
struct ipoib_sq_ops {
	void (*failed)(struct ipoib_sq *sq, const char *why);
	/* The last send of a halted or paused ring has completed, or the marker has. */
	void (*drained)(struct ipoib_sq *sq);
};

/*
 * Consumes a connection's packet, and adds its frames to the ring's backlog. @pkt is NULL if the
 * packet has yet to be parsed. Called with the channel's send lock held.
 */
typedef void (*ipoib_build_t)(struct ipoib_sq *sq, struct sk_buff *skb,
			      const struct ipoib_packet *pkt);

/*
 * The BIG TCP packet whose frames are in the backlog. Small packets of other flows may pass between
 * those frames.
 */
struct ipoib_sq_train {
	unsigned int frames;	/* still in the backlog; 0 if there is no such packet */
	u32 hash;		/* the packet's flow hash */
	/* Other frames are ahead of the train's next frame, or have just been sent. */
	bool passed;
};

/*
 * The send side of one QP. A connection's packets wait in the fair queue, and become frames in the
 * backlog when the ring has room for them. ch->send.lock guards all fields.
 */
struct ipoib_sq {
	struct ipoib_channel *ch;
	struct ib_qp *qp;
	const struct ipoib_sq_ops *ops;
	enum ipoib_transport transport;
	unsigned int max_sge;
	bool extended;		/* the peer takes bundles and keepalives */

	bool open;
	bool busy;		/* something waits or is in flight */
	/* The last signalled send was a keepalive, with only quiet sends in flight before it. */
	bool confirming;
	bool halted;		/* a send has failed, so the QP takes no more */
	struct ipoib_fq *paused;	/* while a route changes: where packets wait instead */
	enum ib_wc_status error;	/* status of the send that halted the ring */

	struct ipoib_sq_slot *slots;
	unsigned int depth, slot_mask, head, tail;
	struct ipoib_window window;	/* ib/send/window.c */
	struct ipoib_sq_map *maps;	/* a second ring, with the slots' DMA mappings */
	unsigned int map_mask, map_head, map_tail;
	struct ipoib_sq_slot marker;
	struct sk_buff_head unsent;	/* frames that the peer had no buffer for */
	struct sk_buff_head backlog;
	struct ipoib_sq_train train;

	struct list_head ready;
	unsigned int unsignalled_bytes;
	unsigned int quiet;	/* how many of the newest sends asked for no completion */
	unsigned int streak;	/* short messages since ipoib_sq_end_streak() */
	unsigned long progress;	/* when the ring last completed a send, or became busy */
	unsigned long waited;	/* jiffies that packets spent waiting, up to @progress */
	struct ipoib_tally sent;
	struct ipoib_fq fq;	/* ib/send/fq.c */
};

static inline unsigned int ipoib_sq_in_flight(const struct ipoib_sq *sq)
{
	return sq->head - sq->tail;
}

/* How many of the sends in flight a completion is going to report. */
static inline unsigned int ipoib_sq_awaited(const struct ipoib_sq *sq)
{
	return ipoib_sq_in_flight(sq) - sq->quiet;
}

/*
 * Another CPU may make the ring busy at any time. The answer is reliable only if the ring is paused
 * or closed, or if the caller cares only about its own packets.
 */
static inline bool ipoib_sq_is_busy(const struct ipoib_sq *sq)
{
	/* Pairs with the release in ipoib_sq_wake(), so that sq->progress is current. */
	return smp_load_acquire(&sq->busy);
}

static inline bool ipoib_sq_is_stalled(const struct ipoib_sq *sq, unsigned long timeout)
{
	return ipoib_sq_is_busy(sq) && time_is_before_jiffies(READ_ONCE(sq->progress) + timeout) &&
	/*
	 * Quiet sends alone are not a stall. The race is harmless, because a ring that changes
	 * meanwhile has made progress.
	 */
	       data_race(!sq->quiet || ipoib_sq_awaited(sq));
}

/* For how many jiffies packets have been waiting for the peer since the ring's last progress. */
static inline unsigned long ipoib_sq_current_wait(const struct ipoib_sq *sq)
{
	long gap = jiffies - READ_ONCE(sq->progress);

	return gap > (READ_ONCE(sq->fq.count) ? 0 : IPOIB_USUAL_SEND_TIME) ? gap : 0;
}

/* Records that the peer takes bundles and keepalives. Call before the ring's first send. */
static inline void ipoib_sq_extend(struct ipoib_sq *sq)
{
	sq->extended = true;
}

void ipoib_sq_init_channel(struct ipoib_channel *ch);
int ipoib_sq_start_channel(struct ipoib_channel *ch, unsigned int credit);
void ipoib_sq_stop_channel(struct ipoib_channel *ch);

void ipoib_sq_init(struct ipoib_sq *sq, struct ipoib_channel *ch, enum ipoib_transport transport,
		   const struct ipoib_sq_ops *ops, const struct ipoib_addr *peer);
int ipoib_sq_open(struct ipoib_sq *sq, struct ib_qp *qp, unsigned int depth, unsigned int max_sge);
void ipoib_sq_pause(struct ipoib_sq *sq, struct ipoib_fq *instead, struct sk_buff_head *packets,
		    bool other_path);
void ipoib_sq_take_unsent(struct ipoib_sq *sq, struct sk_buff_head *frames);
void ipoib_sq_close(struct ipoib_sq *sq);
void ipoib_sq_release(struct ipoib_sq *sq);
int ipoib_sq_post_marker(struct ipoib_sq *sq);
void ipoib_sq_resume(struct ipoib_sq *sq);
bool ipoib_sq_end_streak(struct ipoib_sq *sq);

bool ipoib_sq_offer(struct ipoib_sq *sq, struct sk_buff *skb, const struct ipoib_packet *pkt,
		    ipoib_build_t build);
void ipoib_sq_send(struct ipoib_sq *sq, struct sk_buff_head *frames, unsigned int queue,
		   bool doorbell);
void ipoib_sq_complete(struct ipoib_channel *ch, const struct ib_wc *wc);
void ipoib_sq_post_ready(struct ipoib_channel *ch, ipoib_build_t build);

#endif
