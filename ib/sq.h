/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SQ_H
#define IPOIB_SQ_H

#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"
#include "ib/backlog.h"
#include "ib/bql.h"
#include "packet/frame.h"

/* Room for all fragments of the largest packet in one chain of work requests. */
#define IPOIB_CHAIN_WRS		40
#define IPOIB_CHAIN_SGES	128
#define IPOIB_SIGNAL_EVERY	32U
/* The sends with which a burst starts, and so the fewest buffers that an SRQ has. */
#define IPOIB_FIRST_WINDOW	4U

struct ipoib_channel;
struct ipoib_sq;

/* What the send rings on one channel share. */
struct ipoib_channel_send {
	/* Guards this struct, those rings, and the users and tally of their address handles. */
	spinlock_t lock;
	struct list_head ready;		/* rings with a backlog to post */
	struct list_head charged;	/* connections' rings that BQL may be counting */
	struct ipoib_refunds refunds;	/* ib/bql.c */
	unsigned int credit;		/* sends that the CQ still has room for */
	unsigned int reserve;		/* with less credit than this, connections are rationed */
	unsigned int marker_credit;	/* further room, which only markers use */
	unsigned int backlog_bytes;
	unsigned long doorbells;

	/* Space in which to build a chain. It exists while the CQ does. */
	struct ib_ud_wr *wrs;
	struct ib_sge *sges;
	struct ipoib_span *spans;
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
	/* The last send has completed after a failure, or the marker has. */
	void (*drained)(struct ipoib_sq *sq);
};

/*
 * The send side of one QP: a ring of the sends that the adapter has, and a backlog of
 * frames that wait for a slot. All under ch->send.lock.
 */
struct ipoib_sq {
	struct ipoib_channel *ch;
	struct ib_qp *qp;
	const struct ipoib_sq_ops *ops;
	enum ipoib_transport transport;
	unsigned int max_sge;
	bool may_bundle;	/* settled before the first send */

	bool open;
	bool halted;		/* a send has failed, so the QP takes no more */
	bool tail_is_signalled;	/* the newest send in flight will have a completion */
	enum ib_wc_status error;	/* of the send that halted it */

	struct ipoib_sq_slot *slots;
	unsigned int depth, slot_mask, head, tail;
	unsigned int window;		/* how much of the depth may be used now */
	unsigned int first_window;
	unsigned long window_used_at;
	struct ipoib_sq_map *maps;	/* a second ring, with the slots' DMA mappings */
	unsigned int map_mask, map_head, map_tail;
	struct ipoib_sq_slot marker;
	struct sk_buff_head unsent;	/* frames that the peer had no buffer for */

	/* ib/backlog.c */
	struct sk_buff_head backlog;
	unsigned int backlog_bytes;
	struct ipoib_sq_flow flow;

	struct list_head ready;
	unsigned int unsignalled_bytes;
	unsigned long progress;	/* when it last completed a send, or became busy */
	struct ipoib_tally sent;
	const struct ipoib_addr *peer;	/* of a connection; never changes */
};

static inline unsigned int ipoib_sq_in_flight(const struct ipoib_sq *sq)
{
	return sq->head - sq->tail;
}

void ipoib_sq_init_channel(struct ipoib_channel *ch);
int ipoib_sq_start_channel(struct ipoib_channel *ch, unsigned int credit);
void ipoib_sq_stop_channel(struct ipoib_channel *ch);

void ipoib_sq_init(struct ipoib_sq *sq, struct ipoib_channel *ch, enum ipoib_transport transport,
		   const struct ipoib_sq_ops *ops, struct ipoib_ah __rcu **path,
		   const struct ipoib_addr *peer);
int ipoib_sq_open(struct ipoib_sq *sq, struct ib_qp *qp, unsigned int depth, unsigned int max_sge);
void ipoib_sq_allow_bundles(struct ipoib_sq *sq);
void ipoib_sq_start_slowly(struct ipoib_sq *sq);
void ipoib_sq_take_unsent(struct ipoib_sq *sq, struct sk_buff_head *frames);
void ipoib_sq_close(struct ipoib_sq *sq);
void ipoib_sq_release(struct ipoib_sq *sq);
int ipoib_sq_post_marker(struct ipoib_sq *sq);
void ipoib_sq_resume(struct ipoib_sq *sq);
bool ipoib_sq_is_idle(struct ipoib_sq *sq);
bool ipoib_sq_is_stalled(struct ipoib_sq *sq, unsigned long timeout);

void ipoib_sq_send(struct ipoib_sq *sq, struct sk_buff_head *frames, unsigned int queue,
		   bool doorbell);
void ipoib_sq_send_one(struct ipoib_sq *sq, struct sk_buff *skb, unsigned int queue);
void ipoib_sq_ring_doorbells(struct ipoib_channel *ch);
void ipoib_sq_complete(struct ipoib_channel *ch, const struct ib_wc *wc);
void ipoib_sq_end_poll(struct ipoib_channel *ch);

#endif
