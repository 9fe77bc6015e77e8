// SPDX-License-Identifier: GPL-2.0
/* Counting, and the names under which ethtool shows the counts. */
#include <linux/ethtool.h>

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
};

static const char * const ipoib_traffic_names[] = {
	[IPOIB_RX_PACKETS] = "rx_packets",
	[IPOIB_RX_BYTES] = "rx_bytes",
	[IPOIB_TX_PACKETS] = "tx_packets",
	[IPOIB_TX_BYTES] = "tx_bytes",
};

const char *ipoib_transport_name(enum ipoib_transport transport)
{
	static const char * const names[] = {
		[IPOIB_UD] = "ud", [IPOIB_RC] = "rc", [IPOIB_UC] = "uc",
	};

	return names[transport];
}

void ipoib_count(struct ipoib_dev *priv, enum ipoib_counter counter)
{
	atomic_long_inc(&priv->counters[counter]);
}

void ipoib_count_drop(struct ipoib_dev *priv, enum ipoib_counter reason, unsigned int len)
{
	ipoib_count(priv, reason);
	trace_ipoib_drop(priv->dev, ipoib_counter_names[reason], len);
}

void ipoib_drop(struct ipoib_dev *priv, struct sk_buff *skb, enum ipoib_counter reason)
{
	ipoib_count_drop(priv, reason, skb->len);
	dev_kfree_skb_any(skb);
}

void ipoib_drop_all(struct ipoib_dev *priv, struct sk_buff_head *list, enum ipoib_counter reason)
{
	struct sk_buff *skb;

	while ((skb = __skb_dequeue(list)))
		ipoib_drop(priv, skb, reason);
}

static u64 ipoib_counter_sum(struct ipoib_dev *priv, enum ipoib_counter first,
			     enum ipoib_counter last)
{
	u64 sum = 0;

	while (first <= last)
		sum += atomic_long_read(&priv->counters[first++]);
	return sum;
}

static u64 ipoib_traffic_read(struct ipoib_channel *ch, enum ipoib_transport transport,
			      enum ipoib_traffic kind)
{
	unsigned int start;
	u64 value;

	do {
		start = u64_stats_fetch_begin(&ch->stats.sync);
		value = u64_stats_read(&ch->stats.value[transport][kind]);
	} while (u64_stats_fetch_retry(&ch->stats.sync, start));
	return value;
}

static u64 ipoib_transport_total(struct ipoib_dev *priv, enum ipoib_transport transport,
				 enum ipoib_traffic kind)
{
	unsigned int i;
	u64 sum = 0;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++)
		sum += ipoib_traffic_read(&priv->channels[i], transport, kind);
	return sum;
}

static u64 ipoib_total(struct ipoib_dev *priv, enum ipoib_traffic kind)
{
	return ipoib_transport_total(priv, IPOIB_UD, kind) +
	       ipoib_transport_total(priv, IPOIB_RC, kind) +
	       ipoib_transport_total(priv, IPOIB_UC, kind);
}

void ipoib_stats_get64(struct net_device *dev, struct rtnl_link_stats64 *stats)
{
	struct ipoib_dev *priv = netdev_priv(dev);

	stats->rx_packets = ipoib_total(priv, IPOIB_RX_PACKETS);
	stats->rx_bytes = ipoib_total(priv, IPOIB_RX_BYTES);
	stats->tx_packets = ipoib_total(priv, IPOIB_TX_PACKETS);
	stats->tx_bytes = ipoib_total(priv, IPOIB_TX_BYTES);
	stats->multicast = ipoib_total(priv, IPOIB_RX_MULTICAST);
	stats->tx_dropped = ipoib_counter_sum(priv, IPOIB_TX_DROP_MALFORMED, IPOIB_TX_DROP_CLOSED);
	stats->tx_errors = ipoib_counter_sum(priv, IPOIB_TX_ERROR_POST, IPOIB_TX_ERROR_FLUSHED);
	stats->rx_dropped = ipoib_counter_sum(priv, IPOIB_RX_DROP_SHORT, IPOIB_RX_DROP_NO_MEMORY);
	stats->rx_errors = atomic_long_read(&priv->counters[IPOIB_RX_ERROR_COMPLETION]);
}

/* One walk yields the count, the names and the values, so they cannot disagree. */
struct ipoib_listing {
	u8 *names;
	u64 *values;
	int count;
};

static void ipoib_list(struct ipoib_listing *out, const char *prefix, const char *name, u64 value)
{
	if (out->names)
		ethtool_sprintf(&out->names, "%s%s%s", prefix, *prefix ? "_" : "", name);
	if (out->values)
		out->values[out->count] = value;
	out->count++;
}

static void ipoib_list_totals(struct ipoib_dev *priv, struct ipoib_listing *out)
{
	struct rtnl_link_stats64 stats = {};
	unsigned int i;
	u64 doorbells = 0;

	for (i = 0; i < ARRAY_SIZE(priv->channels); i++)
		doorbells += READ_ONCE(priv->channels[i].doorbells);
	for (i = 0; i < ARRAY_SIZE(ipoib_traffic_names); i++)
		ipoib_list(out, "", ipoib_traffic_names[i], ipoib_total(priv, i));

	ipoib_stats_get64(priv->dev, &stats);
	ipoib_list(out, "", "rx_errors", stats.rx_errors);
	ipoib_list(out, "", "tx_errors", stats.tx_errors);
	ipoib_list(out, "", "rx_dropped", stats.rx_dropped);
	ipoib_list(out, "", "tx_dropped", stats.tx_dropped);
	ipoib_list(out, "", "multicast", stats.multicast);
	ipoib_list(out, "", "rx_super_packets", ipoib_total(priv, IPOIB_RX_SUPER));
	ipoib_list(out, "", "tx_super_packets", ipoib_total(priv, IPOIB_TX_SUPER));
	ipoib_list(out, "", "rx_bundled_packets", ipoib_total(priv, IPOIB_RX_BUNDLED));
	ipoib_list(out, "", "tx_bundled_packets", ipoib_total(priv, IPOIB_TX_BUNDLED));
	ipoib_list(out, "", "tx_doorbells", doorbells);
}

static void ipoib_list_channel(struct ipoib_channel *ch, struct ipoib_listing *out)
{
	char prefix[ETH_GSTRING_LEN];
	unsigned int kind;

	snprintf(prefix, sizeof(prefix), "queue%u", ch->index);
	for (kind = 0; kind < ARRAY_SIZE(ipoib_traffic_names); kind++)
		ipoib_list(out, prefix, ipoib_traffic_names[kind],
			   ipoib_traffic_read(ch, IPOIB_RC, kind) +
			   ipoib_traffic_read(ch, IPOIB_UC, kind));
}

/* Fills whichever of @names and @values is given, and returns the number of entries. */
int ipoib_stats_list(struct ipoib_dev *priv, u8 *names, u64 *values)
{
	struct ipoib_listing out = { .names = names, .values = values };
	unsigned int i, kind;

	ipoib_list_totals(priv, &out);
	for (i = 0; i < IPOIB_TRANSPORTS; i++)
		for (kind = 0; kind < ARRAY_SIZE(ipoib_traffic_names); kind++)
			ipoib_list(&out, ipoib_transport_name(i), ipoib_traffic_names[kind],
				   ipoib_transport_total(priv, i, kind));
	for (i = 0; i < IPOIB_COUNTERS; i++)
		ipoib_list(&out, "", ipoib_counter_names[i], atomic_long_read(&priv->counters[i]));
	/* Every queue, in use or not: ethtool asks for the count and the values apart. */
	for (i = 0; i < IPOIB_MAX_QUEUES; i++)
		ipoib_list_channel(&priv->channels[i], &out);
	return out.count;
}
