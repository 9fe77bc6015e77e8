// SPDX-License-Identifier: GPL-2.0
/* Adding up the counts for `ip -s link`, `ethtool -S` and netdev netlink. */
#include <linux/ethtool.h>

#include "ipoib.h"
#include "admin/counters.h"
#include "compat/compat.h"

static const char * const ipoib_traffic_names[] = {
	[IPOIB_RX_PACKETS] = "rx_packets",
	[IPOIB_RX_BYTES] = "rx_bytes",
	[IPOIB_TX_PACKETS] = "tx_packets",
	[IPOIB_TX_BYTES] = "tx_bytes",
};

static u64 ipoib_counter_sum(struct ipoib_dev *priv, enum ipoib_counter first,
			     enum ipoib_counter last)
{
	u64 sum = 0;

	while (first <= last)
		sum += ipoib_counter_read(priv, first++);
	return sum;
}

static u64 ipoib_traffic_read(struct ipoib_channel *ch, enum ipoib_transport transport,
			      enum ipoib_traffic kind)
{
	struct u64_stats_sync *sync = ipoib_traffic_sync(&ch->stats, kind);
	unsigned int start;
	u64 value;

	do {
		start = u64_stats_fetch_begin(sync);
		value = u64_stats_read(&ch->stats.value[transport][kind]);
	} while (u64_stats_fetch_retry(sync, start));
	return value;
}

static u64 ipoib_transport_total(struct ipoib_dev *priv, enum ipoib_transport transport,
				 enum ipoib_traffic kind)
{
	struct ipoib_channel *ch;
	u64 sum = 0;

	ipoib_for_each_channel(ch, priv)
		sum += ipoib_traffic_read(ch, transport, kind);
	return sum;
}

static u64 ipoib_total(struct ipoib_dev *priv, enum ipoib_traffic kind)
{
	return ipoib_transport_total(priv, IPOIB_UD, kind) +
	       ipoib_transport_total(priv, IPOIB_RC, kind) +
	       ipoib_transport_total(priv, IPOIB_UC, kind);
}

/* ndo_get_stats64. Adds to @stats, which the caller has zeroed. Takes no lock, in any context. */
void ipoib_counters_get64(struct net_device *dev, struct rtnl_link_stats64 *stats)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	ipoib_ud_read_stats(priv, stats);
	stats->rx_packets += ipoib_total(priv, IPOIB_RX_PACKETS);
	stats->rx_bytes += ipoib_total(priv, IPOIB_RX_BYTES);
	stats->tx_packets += ipoib_total(priv, IPOIB_TX_PACKETS);
	stats->tx_bytes += ipoib_total(priv, IPOIB_TX_BYTES);
	stats->multicast += ipoib_total(priv, IPOIB_RX_MULTICAST);
	stats->tx_dropped += ipoib_counter_sum(priv, IPOIB_TX_DROP_MALFORMED, IPOIB_TX_DROP_CLOSED);
	stats->tx_errors += ipoib_counter_sum(priv, IPOIB_TX_ERROR_POST, IPOIB_TX_ERROR_FLUSHED);
	stats->rx_dropped += ipoib_counter_sum(priv, IPOIB_RX_DROP_SHORT, IPOIB_RX_DROP_NO_MEMORY);
	stats->rx_errors += ipoib_counter_read(priv, IPOIB_RX_ERROR_COMPLETION);
}

/* @kind must be one of the four kinds in ipoib_traffic_names[]. */
static u64 ipoib_traffic_in(const struct rtnl_link_stats64 *stats, enum ipoib_traffic kind)
{
	const u64 values[] = {
		[IPOIB_RX_PACKETS] = stats->rx_packets,
		[IPOIB_RX_BYTES] = stats->rx_bytes,
		[IPOIB_TX_PACKETS] = stats->tx_packets,
		[IPOIB_TX_BYTES] = stats->tx_bytes,
	};

	return values[kind];
}

/*
 * The output of ipoib_counters_list(). The same function produces the number of counters, their
 * names and their values for ethtool, so that the three cannot disagree.
 */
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
	struct ipoib_channel *ch;
	unsigned int i;
	u64 doorbells = 0;

	ipoib_for_each_channel(ch, priv)
		doorbells += READ_ONCE(ch->send.doorbells);
	ipoib_counters_get64(priv->dev, &stats);
	for (i = 0; i < ARRAY_SIZE(ipoib_traffic_names); i++)
		ipoib_list(out, "", ipoib_traffic_names[i], ipoib_traffic_in(&stats, i));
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

static void ipoib_list_transport(struct ipoib_dev *priv, enum ipoib_transport transport,
				 struct ipoib_listing *out)
{
	struct rtnl_link_stats64 unseen = {};
	unsigned int kind;

	if (transport == IPOIB_UD)
		ipoib_ud_read_stats(priv, &unseen);
	for (kind = 0; kind < ARRAY_SIZE(ipoib_traffic_names); kind++)
		ipoib_list(out, ipoib_transport_name(transport), ipoib_traffic_names[kind],
			   ipoib_transport_total(priv, transport, kind) +
			   ipoib_traffic_in(&unseen, kind));
}

static u64 ipoib_queue_total(struct ipoib_dev *priv, unsigned int queue, enum ipoib_traffic kind)
{
	struct ipoib_channel *ch;
	u64 sum = 0;

	ipoib_for_each_channel(ch, priv)
		if (!ch->is_ud && ch->queue == queue)
			sum += ipoib_traffic_read(ch, IPOIB_RC, kind) +
			       ipoib_traffic_read(ch, IPOIB_UC, kind);
	return sum;
}

static void ipoib_ring_add(struct ipoib_ring_counts *counts, struct ipoib_channel *ch)
{
	struct ipoib_ring_usage *usage = &ch->recv.usage;
	unsigned int buffers = atomic_read(&usage->buffers);

	counts->buffers += buffers;
	counts->used += min(max(READ_ONCE(usage->peak), READ_ONCE(usage->last_peak)), buffers);
	counts->empty += atomic_long_read(&usage->empty);
}

struct ipoib_ring_counts ipoib_counters_of_ud_ring(struct ipoib_dev *priv)
{
	struct ipoib_ring_counts counts = {};

	ipoib_ring_add(&counts, priv->channels.ud);
	return counts;
}

struct ipoib_ring_counts ipoib_counters_of_queue_ring(struct ipoib_dev *priv, unsigned int queue)
{
	struct ipoib_ring_counts counts = {};
	struct ipoib_channel *ch;

	ipoib_for_each_channel(ch, priv)
		if (!ch->is_ud && ch->queue == queue)
			ipoib_ring_add(&counts, ch);
	return counts;
}

static void ipoib_list_queue(struct ipoib_dev *priv, unsigned int queue, struct ipoib_listing *out)
{
	char prefix[ETH_GSTRING_LEN];
	unsigned int kind;

	snprintf(prefix, sizeof(prefix), "queue%u", queue);
	for (kind = 0; kind < ARRAY_SIZE(ipoib_traffic_names); kind++)
		ipoib_list(out, prefix, ipoib_traffic_names[kind],
			   ipoib_queue_total(priv, queue, kind));
	ipoib_list(out, prefix, ipoib_counter_name(IPOIB_RX_RING_EMPTY),
		   ipoib_counters_of_queue_ring(priv, queue).empty);
}

/* Fills whichever of @names and @values is given, and returns the number of entries. */
int ipoib_counters_list(struct ipoib_dev *priv, u8 *names, u64 *values)
{
	struct ipoib_listing out = { .names = names, .values = values };
	/* List every queue that the interface has ever had, so that no counter disappears. */
	unsigned int queues = priv->channels.count / IPOIB_CHANNEL_SETS;
	unsigned int i;

	ipoib_list_totals(priv, &out);
	for (i = 0; i < IPOIB_TRANSPORTS; i++)
		ipoib_list_transport(priv, i, &out);
	for (i = 0; i < IPOIB_COUNTERS; i++)
		ipoib_list(&out, "", ipoib_counter_name(i), ipoib_counter_read(priv, i));
	for (i = 0; i < queues; i++)
		ipoib_list_queue(priv, i, &out);
	return out.count;
}

static void ipoib_get_rx_queue(struct net_device *dev, int queue, struct ipoib_rx_stats *rx)
{
	rx->packets = ipoib_queue_total(ipoib_priv(dev), queue, IPOIB_RX_PACKETS);
	rx->bytes = ipoib_queue_total(ipoib_priv(dev), queue, IPOIB_RX_BYTES);
}

static void ipoib_get_tx_queue(struct net_device *dev, int queue, struct ipoib_tx_stats *tx)
{
	tx->packets = ipoib_queue_total(ipoib_priv(dev), queue, IPOIB_TX_PACKETS);
	tx->bytes = ipoib_queue_total(ipoib_priv(dev), queue, IPOIB_TX_BYTES);
}

/*
 * Sums the traffic that the first @queues queues do not account for: all datagrams, and the
 * connections of queues that have since been removed.
 */
static u64 ipoib_rest_total(struct ipoib_dev *priv, unsigned int queues, enum ipoib_traffic kind)
{
	u64 sum = ipoib_transport_total(priv, IPOIB_UD, kind);

	while (queues < priv->channels.count / IPOIB_CHANNEL_SETS)
		sum += ipoib_queue_total(priv, queues++, kind);
	return sum;
}

static void ipoib_get_rest(struct net_device *dev, struct ipoib_rx_stats *rx,
			   struct ipoib_tx_stats *tx)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	rx->packets = ipoib_rest_total(priv, dev->real_num_rx_queues, IPOIB_RX_PACKETS);
	rx->bytes = ipoib_rest_total(priv, dev->real_num_rx_queues, IPOIB_RX_BYTES);
	tx->packets = ipoib_rest_total(priv, dev->real_num_tx_queues, IPOIB_TX_PACKETS);
	tx->bytes = ipoib_rest_total(priv, dev->real_num_tx_queues, IPOIB_TX_BYTES);
}

static const struct ipoib_stat_ops ipoib_stats_by_queue = {
	.get_queue_stats_rx = ipoib_get_rx_queue,
	.get_queue_stats_tx = ipoib_get_tx_queue,
	.get_base_stats = ipoib_get_rest,
};

static void ipoib_get_all(struct net_device *dev, struct ipoib_rx_stats *rx,
			  struct ipoib_tx_stats *tx)
{
	struct rtnl_link_stats64 stats = {};

	ipoib_counters_get64(dev, &stats);
	rx->packets = stats.rx_packets;
	rx->bytes = stats.rx_bytes;
	tx->packets = stats.tx_packets;
	tx->bytes = stats.tx_bytes;
}

/*
 * With a provider, report only the totals. The driver cannot tell how the provider's datagrams are
 * spread over the queues, and leaving them out would make a busy queue look idle.
 */
static const struct ipoib_stat_ops ipoib_stats_in_total = {
	.get_base_stats = ipoib_get_all,
};

/**
 * ipoib_counters_install() - give a netdev its statistics for netdev netlink
 * @priv: the interface
 *
 * If the interface has a provider that installed statistics operations of its own, those stay.
 * Without a provider, the driver's operations replace any that a rejected provider has left.
 *
 * Context: ndo_init, once the back end exists.
 */
void ipoib_counters_install(struct ipoib_dev *priv)
{
	if (!priv->ud.shares_queues)
		ipoib_compat_set_stat_ops(priv->dev, &ipoib_stats_by_queue);
	else if (!ipoib_compat_has_stat_ops(priv->dev))
		ipoib_compat_set_stat_ops(priv->dev, &ipoib_stats_in_total);
}
