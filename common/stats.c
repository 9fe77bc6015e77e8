// SPDX-License-Identifier: GPL-2.0
/* Counting events and dropped packets, and the tracepoints. */
#include "ipoib.h"

#define CREATE_TRACE_POINTS
#include "common/trace.h"
#undef CREATE_TRACE_POINTS

static const char * const ipoib_counter_names[IPOIB_COUNTERS] = {
	[IPOIB_TX_DROP_MALFORMED] = "tx_drop_malformed",
	[IPOIB_TX_DROP_PROTOCOL] = "tx_drop_protocol",
	[IPOIB_TX_DROP_ADDRESS] = "tx_drop_address",
	[IPOIB_TX_DROP_DOWN] = "tx_drop_down",
	[IPOIB_TX_DROP_NO_MEMORY] = "tx_drop_no_memory",
	[IPOIB_TX_DROP_NO_PATH] = "tx_drop_no_path",
	[IPOIB_TX_DROP_NO_CONNECTION] = "tx_drop_no_connection",
	[IPOIB_TX_DROP_NO_GROUP] = "tx_drop_no_group",
	[IPOIB_TX_DROP_HOLD_FULL] = "tx_drop_hold_full",
	[IPOIB_TX_DROP_BACKLOG_FULL] = "tx_drop_backlog_full",
	[IPOIB_TX_DROP_TABLE_FULL] = "tx_drop_table_full",
	[IPOIB_TX_DROP_TOO_BIG] = "tx_drop_too_big",
	[IPOIB_TX_DROP_CHECKSUM] = "tx_drop_checksum",
	[IPOIB_TX_DROP_DMA] = "tx_drop_dma",
	[IPOIB_TX_DROP_CLOSED] = "tx_drop_closed",
	[IPOIB_TX_ERROR_POST] = "tx_error_post",
	[IPOIB_TX_ERROR_COMPLETION] = "tx_error_completion",
	[IPOIB_TX_ERROR_FLUSHED] = "tx_error_flushed",
	[IPOIB_RX_DROP_SHORT] = "rx_drop_short",
	[IPOIB_RX_DROP_PROTOCOL] = "rx_drop_protocol",
	[IPOIB_RX_DROP_METADATA] = "rx_drop_metadata",
	[IPOIB_RX_DROP_NO_MEMORY] = "rx_drop_no_memory",
	[IPOIB_RX_ERROR_COMPLETION] = "rx_error_completion",
	[IPOIB_RX_REPOST_FAILURES] = "rx_repost_failures",
	[IPOIB_RX_RING_EMPTY] = "rx_ring_empty",
	[IPOIB_RX_SEGMENTED] = "rx_segmented",
	[IPOIB_TX_HELD] = "tx_held",
	[IPOIB_TX_FRAGMENTED] = "tx_fragmented",
	[IPOIB_TX_RESEGMENTED] = "tx_resegmented",
	[IPOIB_TX_COPIED] = "tx_copied",
	[IPOIB_TX_TIMEOUTS] = "tx_timeouts",
	[IPOIB_UD_RESTARTS] = "ud_restarts",
	[IPOIB_PATH_QUERIES] = "path_queries",
	[IPOIB_PATH_FAILURES] = "path_failures",
	[IPOIB_PEER_EVICTIONS] = "peer_evictions",
	[IPOIB_MCAST_JOIN_FAILURES] = "mcast_join_failures",
	[IPOIB_MCAST_EVICTIONS] = "mcast_evictions",
	[IPOIB_CM_ATTEMPTS] = "cm_attempts",
	[IPOIB_CM_ESTABLISHED] = "cm_established",
	[IPOIB_CM_FAILURES] = "cm_failures",
	[IPOIB_CM_CROSSED] = "cm_crossed",
	[IPOIB_CM_IDLE_CLOSES] = "cm_idle_closes",
	[IPOIB_CM_EVICTIONS] = "cm_evictions",
	[IPOIB_CM_DRAIN_TIMEOUTS] = "cm_drain_timeouts",
	[IPOIB_CM_REJECT_PORT] = "cm_reject_port",
	[IPOIB_CM_REJECT_PKEY] = "cm_reject_pkey",
	[IPOIB_CM_REJECT_TRANSPORT] = "cm_reject_transport",
	[IPOIB_CM_REJECT_SIZE] = "cm_reject_size",
	[IPOIB_CM_REJECT_ADDRESS] = "cm_reject_address",
	[IPOIB_CM_REJECT_RESOURCES] = "cm_reject_resources",
	[IPOIB_CM_DRY_PEERS] = "cm_dry_peers",
};

/* Each counter maps to the nearest of the kernel's drop reasons, as a module cannot add any. */
static const unsigned int ipoib_skb_reasons[IPOIB_COUNTERS] = {
	[IPOIB_TX_DROP_MALFORMED] = IPOIB_SKB_REASON(DEV_HDR),
	[IPOIB_TX_DROP_PROTOCOL] = IPOIB_SKB_REASON(UNHANDLED_PROTO),
	[IPOIB_TX_DROP_ADDRESS] = IPOIB_SKB_REASON(DEV_HDR),
	[IPOIB_TX_DROP_DOWN] = IPOIB_SKB_REASON(DEV_READY),
	[IPOIB_TX_DROP_NO_MEMORY] = IPOIB_SKB_REASON(NOMEM),
	[IPOIB_TX_DROP_NO_PATH] = IPOIB_SKB_REASON(NEIGH_FAILED),
	[IPOIB_TX_DROP_NO_CONNECTION] = IPOIB_SKB_REASON(NEIGH_FAILED),
	[IPOIB_TX_DROP_NO_GROUP] = IPOIB_SKB_REASON(NEIGH_FAILED),
	[IPOIB_TX_DROP_HOLD_FULL] = IPOIB_SKB_REASON(NEIGH_QUEUEFULL),
	[IPOIB_TX_DROP_BACKLOG_FULL] = IPOIB_SKB_REASON(FULL_RING),
	[IPOIB_TX_DROP_TABLE_FULL] = IPOIB_SKB_REASON(NEIGH_CREATEFAIL),
	[IPOIB_TX_DROP_TOO_BIG] = IPOIB_SKB_REASON(PKT_TOO_BIG),
	[IPOIB_TX_DROP_CHECKSUM] = IPOIB_SKB_REASON(SKB_CSUM),
	[IPOIB_TX_DROP_DMA] = IPOIB_SKB_REASON(NOMEM),
	[IPOIB_TX_DROP_CLOSED] = IPOIB_SKB_REASON(DEV_READY),
	[IPOIB_TX_ERROR_POST] = IPOIB_SKB_REASON(DEV_READY),
	[IPOIB_TX_ERROR_FLUSHED] = IPOIB_SKB_REASON(DEV_READY),
	[IPOIB_RX_DROP_METADATA] = IPOIB_SKB_REASON(DEV_HDR),
	[IPOIB_RX_DROP_NO_MEMORY] = IPOIB_SKB_REASON(NOMEM),
};

const char *ipoib_counter_name(enum ipoib_counter counter)
{
	return ipoib_counter_names[counter];
}

const char *ipoib_transport_name(enum ipoib_transport transport)
{
	static const char * const names[] = {
		[IPOIB_UD] = "ud", [IPOIB_RC] = "rc", [IPOIB_UC] = "uc",
	};

	return names[transport];
}

/* Adds one to a counter. Any context. */
void ipoib_count(struct ipoib_dev *priv, enum ipoib_counter counter)
{
	this_cpu_inc(priv->counts->of[counter]);
}

/* Returns the sum of a counter over all CPUs. Any context. */
u64 ipoib_counter_read(struct ipoib_dev *priv, enum ipoib_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(priv->counts, cpu)->of[counter]);
	return sum;
}

/**
 * ipoib_count_drop() - count and trace a lost packet that has no skb to free
 * @priv: the interface
 * @reason: the counter
 * @len: the packet's length, for the tracepoint
 * @peer: the peer or group that the packet was for or came from; NULL if not known
 *
 * Context: Any context.
 */
noinline void ipoib_count_drop(struct ipoib_dev *priv, enum ipoib_counter reason, unsigned int len,
			       const struct ipoib_addr *peer)
{
	struct ipoib_addr addr __aligned(sizeof(u32)) = {};

	if (peer)
		addr = *peer;
	/* Clear the flags, so that a peer has the same address in every event. */
	addr.flags = 0;
	ipoib_count(priv, reason);
	if (peer)
		priv->peers.count_drop(priv, &addr, reason);
	trace_ipoib_drop(priv->dev, ipoib_counter_names[reason], len, &addr, 0);
}

/**
 * ipoib_count_datagram_drop() - ipoib_count_drop() for a received datagram
 * @priv: the interface
 * @reason: the counter
 * @len: the datagram's length
 * @wc: the datagram's completion, which has the sender's QPN and LID, but not its GID
 *
 * Context: Any context.
 */
noinline void ipoib_count_datagram_drop(struct ipoib_dev *priv, enum ipoib_counter reason,
					unsigned int len, const struct ib_wc *wc)
{
	struct ipoib_addr addr = {};

	put_unaligned_be32(wc->src_qp & IPOIB_QPN_MASK, &addr);
	ipoib_count(priv, reason);
	trace_ipoib_drop(priv->dev, ipoib_counter_names[reason], len, &addr, wc->slid);
}

/**
 * ipoib_free_dropped() - free a packet whose loss is counted elsewhere, and tell the kernel why
 * @skb: consumed
 * @reason: the counter
 *
 * Context: Any context in which interrupts are enabled.
 */
noinline void ipoib_free_dropped(struct sk_buff *skb, enum ipoib_counter reason)
{
	ipoib_compat_kfree_skb_reason(skb, ipoib_skb_reasons[reason] ?:
					   IPOIB_SKB_REASON(NOT_SPECIFIED));
}

/**
 * ipoib_drop() - count, trace and free a packet
 * @priv: the interface
 * @skb: consumed
 * @reason: the counter
 * @peer: the peer or group that the packet was for or came from; NULL if not known
 *
 * Context: Any context.
 */
noinline void ipoib_drop(struct ipoib_dev *priv, struct sk_buff *skb, enum ipoib_counter reason,
			 const struct ipoib_addr *peer)
{
	ipoib_count_drop(priv, reason, skb->len, peer);
	if (irqs_disabled())
		dev_kfree_skb_any(skb);
	else
		ipoib_free_dropped(skb, reason);
}
