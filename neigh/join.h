/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_JOIN_H
#define IPOIB_JOIN_H

#include <rdma/ib_sa.h>

#include "common/link.h"

struct ipoib_dev;
struct ipoib_group;

/*
 * Our membership of one group. Written by the multicast work item, or by ipoib_mcast_close() once
 * it has cancelled the work item.
 */
struct ipoib_join {
	struct ipoib_ah __rcu *ah;	/* senders can use the group while this is set */
	struct ib_sa_multicast *member;	/* NULL unless joining or joined */
	u8 state;			/* the JoinState that we asked for */
	bool joined;
	bool refused;			/* no send-only join is possible, so hold no packets */
	bool second_chance;		/* see ipoib_join_doubts_refusal() */
	u16 attached_lid;		/* 0 unless the back end receives the group */
	u32 attached_qkey;
	u16 mlid;
	u8 failures;			/* in a row */
	int error;			/* of the last attempt */
	unsigned long retry_at;
	struct list_head waiting;	/* in ipoib_join_turns.waiting */
	bool has_turn;

	/* The SA's answer, left by its callback under ipoib_mcast.lock. */
	bool answered;
	int answer;
	struct ib_sa_mcmember_rec rec;
};

/*
 * The RDMA core repeats a join 11 times in 3 s, so only a few joins may be out at once, or a slow
 * SA would never catch up. The other groups wait for a turn. Used by the multicast work item.
 */
struct ipoib_join_turns {
	struct list_head waiting;
	unsigned int taken;
	bool timed_out;		/* the last join timed out: allow one turn until the SA answers */
};

/* The outcome of the broadcast join, which decides the carrier. Under ipoib_mcast.lock. */
struct ipoib_broadcast_result {
	enum ipoib_link_state state;
	struct ib_sa_mcmember_rec rec;	/* the other groups copy their parameters from here */
};

void ipoib_join_init(struct ipoib_group *group);
void ipoib_join_reset_result(struct ipoib_dev *priv);
bool ipoib_join_is_full(const struct ipoib_group *group);
void ipoib_join_forget_refusal(struct ipoib_group *group);
void ipoib_join_end_backoff(struct ipoib_group *group);
void ipoib_join_step(struct ipoib_group *group);
bool ipoib_join_backs_off(const struct ipoib_group *group);
void ipoib_join_leave(struct ipoib_group *group);

#endif
