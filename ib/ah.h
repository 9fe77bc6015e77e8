/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_AH_H
#define IPOIB_AH_H

#include <linux/llist.h>
#include <rdma/ib_verbs.h>

#include "common/stats.h"
#include "packet/wire.h"

struct ipoib_ah {
	struct ib_ah *ah;
	u16 qos;		/* the QoS class whose QP sends with this handle, or 0 */
	/* @users and @sent change under the UD channel's send lock. */
	unsigned int users;	/* frames in the UD ring, its backlog or a feed */
	struct ipoib_tally sent;
	/* What was given to a provider. Atomic, because the provider's queues share no lock. */
	atomic64_t fed_packets;
	atomic64_t fed_bytes;
	struct llist_node retired;
	struct ipoib_addr dest;	/* for tracing drops. A copy, because frames can outlive a peer */
};

struct ipoib_ahs {
	struct llist_head retired;
	struct delayed_work reaper;
};

void ipoib_ahs_init(struct ipoib_dev *priv);
void ipoib_ahs_reap_all(struct ipoib_dev *priv);
struct ipoib_ah *ipoib_ah_create(struct ipoib_dev *priv, struct rdma_ah_attr *attr,
				 const struct ipoib_addr *dest, u16 qos);
void ipoib_ah_replace(struct ipoib_dev *priv, struct ipoib_ah __rcu **published,
		      struct ipoib_ah *ah);
bool ipoib_ah_in_use(struct ipoib_dev *priv, const struct ipoib_ah *ah);
void ipoib_ah_keep(struct ipoib_dev *priv, struct ipoib_ah *ah);
void ipoib_ah_let_go(struct ipoib_dev *priv, struct ipoib_ah *ah);

/*
 * For the send rings, under the channel's send lock. A frame on a connection has no address handle,
 * so @ah may be NULL.
 */
static inline void ipoib_ah_get(struct ipoib_ah *ah)
{
	if (ah)
		ah->users++;
}

static inline void ipoib_ah_put(struct ipoib_ah *ah)
{
	if (ah)
		ah->users--;
}

static inline void ipoib_ah_count_sent(struct ipoib_ah *ah, unsigned int packets, unsigned int len)
{
	ipoib_tally_add(&ah->sent, packets, len);
}

static inline void ipoib_ah_count_fed(struct ipoib_ah *ah, unsigned int len)
{
	atomic64_inc(&ah->fed_packets);
	atomic64_add(len, &ah->fed_bytes);
}

static inline struct ipoib_tally ipoib_ah_sent(const struct ipoib_ah *ah)
{
	struct ipoib_tally sent = {};

	if (ah)
		ipoib_tally_add(&sent, ah->sent.packets + atomic64_read(&ah->fed_packets),
				ah->sent.bytes + atomic64_read(&ah->fed_bytes));
	return sent;
}

#endif
