/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_TRAIN_H
#define IPOIB_TRAIN_H

#include <linux/skbuff.h>

struct ipoib_conn;

/* The first parts of a BIG TCP packet that is still arriving. Guarded by parts.lock. */
struct ipoib_train {
	struct sk_buff_head parts;
	unsigned long began;
	bool open;	/* some parts await delivery; NAPI reads this without the lock */
};

static inline bool ipoib_train_is_open(const struct ipoib_train *train)
{
	/* Pairs with the release in ipoib_train_give_up(). */
	return smp_load_acquire(&train->open);
}

void ipoib_train_init(struct ipoib_conn *conn);
bool ipoib_train_hold(struct ipoib_conn *conn, struct sk_buff *skb);
void ipoib_train_take(struct ipoib_conn *conn, struct sk_buff_head *parts);
void ipoib_train_give_up(struct ipoib_conn *conn, bool closed);

#endif
