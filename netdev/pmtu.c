// SPDX-License-Identifier: GPL-2.0
/*
 * Reporting the path MTU to the sender of a packet that is too big. A work item sends the ICMP
 * error, because an error sent from the transmit path could re-enter the stack under locks that the
 * caller already holds.
 */
#include <linux/icmpv6.h>
#include <net/icmp.h>

#include "ipoib.h"

#define IPOIB_MAX_UNANSWERED 64

/* Consumes @skb, counts it as dropped, and tells its sender of @mtu if that is possible. */
noinline void ipoib_pmtu_too_big(struct ipoib_dev *priv, struct sk_buff *skb, unsigned int mtu,
				 const struct ipoib_addr *dest)
{
	struct ipoib_pmtu *pmtu = &priv->pmtu;
	bool routed = ipoib_packet_has_route(skb);

	if (routed)
		skb_dst_update_pmtu_no_confirm(skb, mtu);
	if (!routed || skb_queue_len_lockless(&pmtu->unanswered) >= IPOIB_MAX_UNANSWERED ||
	    !skb_dst_force(skb)) {
		ipoib_drop(priv, skb, IPOIB_TX_DROP_TOO_BIG, dest);
		return;
	}

	ipoib_count_drop(priv, IPOIB_TX_DROP_TOO_BIG, skb->len, dest);
	ipoib_frame(skb)->path_mtu = mtu;
	skb_queue_tail(&pmtu->unanswered, skb);
	queue_work(ipoib_conn_wq, &pmtu->work);
}

static void ipoib_pmtu_answer(struct sk_buff *skb)
{
	unsigned int mtu = ipoib_frame(skb)->path_mtu;

	__skb_pull(skb, skb_network_offset(skb));
	memset(skb->cb, 0, sizeof(skb->cb));
	if (skb->protocol == htons(ETH_P_IP))
		icmp_ndo_send(skb, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, htonl(mtu));
	else
		icmpv6_ndo_send(skb, ICMPV6_PKT_TOOBIG, 0, mtu);
	ipoib_free_dropped(skb, IPOIB_TX_DROP_TOO_BIG);
}

static void ipoib_pmtu_work(struct work_struct *work)
{
	struct ipoib_pmtu *pmtu = container_of(work, struct ipoib_pmtu, work);
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&pmtu->unanswered))) {
		local_bh_disable();
		rcu_read_lock();
		ipoib_pmtu_answer(skb);
		rcu_read_unlock();
		local_bh_enable();
		cond_resched();
	}
}

void ipoib_pmtu_init(struct ipoib_pmtu *pmtu)
{
	skb_queue_head_init(&pmtu->unanswered);
	INIT_WORK(&pmtu->work, ipoib_pmtu_work);
}
