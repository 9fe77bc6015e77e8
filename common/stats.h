/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_STATS_H
#define IPOIB_STATS_H

#include <linux/netdevice.h>
#include <linux/u64_stats_sync.h>

struct ib_wc;
struct ipoib_addr;
struct ipoib_dev;

enum ipoib_transport {
	IPOIB_UD,
	IPOIB_RC,
	IPOIB_UC,
	IPOIB_TRANSPORTS
};

/*
 * Events off the fast path. The first four blocks add up to the netdev's tx_dropped,
 * tx_errors, rx_dropped and rx_errors, so each block must stay contiguous.
 */
enum ipoib_counter {
	IPOIB_TX_DROP_MALFORMED,
	IPOIB_TX_DROP_PROTOCOL,
	IPOIB_TX_DROP_ADDRESS,
	IPOIB_TX_DROP_DOWN,
	IPOIB_TX_DROP_NO_MEMORY,
	IPOIB_TX_DROP_NO_PATH,
	IPOIB_TX_DROP_NO_CONNECTION,
	IPOIB_TX_DROP_NO_GROUP,
	IPOIB_TX_DROP_HOLD_FULL,
	IPOIB_TX_DROP_BACKLOG_FULL,
	IPOIB_TX_DROP_TABLE_FULL,
	IPOIB_TX_DROP_TOO_BIG,
	IPOIB_TX_DROP_CHECKSUM,
	IPOIB_TX_DROP_DMA,
	IPOIB_TX_DROP_CLOSED,

	IPOIB_TX_ERROR_POST,
	IPOIB_TX_ERROR_COMPLETION,
	IPOIB_TX_ERROR_FLUSHED,

	IPOIB_RX_DROP_SHORT,
	IPOIB_RX_DROP_PROTOCOL,
	IPOIB_RX_DROP_METADATA,
	IPOIB_RX_DROP_NO_MEMORY,

	IPOIB_RX_ERROR_COMPLETION,

	IPOIB_RX_REPOST_FAILURES,
	IPOIB_RX_RING_EMPTY,
	IPOIB_RX_SEGMENTED,
	IPOIB_TX_HELD,
	IPOIB_TX_FRAGMENTED,
	IPOIB_TX_RESEGMENTED,
	IPOIB_TX_COPIED,
	IPOIB_TX_TIMEOUTS,
	IPOIB_UD_RESTARTS,
	IPOIB_PATH_QUERIES,
	IPOIB_PATH_FAILURES,
	IPOIB_PEER_EVICTIONS,
	IPOIB_MCAST_JOIN_FAILURES,
	IPOIB_MCAST_EVICTIONS,
	IPOIB_CM_ATTEMPTS,
	IPOIB_CM_ESTABLISHED,
	IPOIB_CM_FAILURES,
	IPOIB_CM_CROSSED,
	IPOIB_CM_IDLE_CLOSES,
	IPOIB_CM_EVICTIONS,
	IPOIB_CM_DRAIN_TIMEOUTS,
	IPOIB_CM_REJECT_PORT,
	IPOIB_CM_REJECT_PKEY,
	IPOIB_CM_REJECT_TRANSPORT,
	IPOIB_CM_REJECT_SIZE,
	IPOIB_CM_REJECT_ADDRESS,
	IPOIB_CM_REJECT_RESOURCES,
	IPOIB_CM_DRY_PEERS,
	IPOIB_COUNTERS
};

/* One CPU's share of the counters of enum ipoib_counter. */
struct ipoib_counts {
	unsigned long of[IPOIB_COUNTERS];
};

/*
 * Counted on the fast path, with one set for each channel. The channel's send lock guards the TX
 * counts, and only the channel's NAPI writes the RX counts.
 */
enum ipoib_traffic {
	IPOIB_RX_PACKETS,
	IPOIB_RX_BYTES,
	IPOIB_TX_PACKETS,
	IPOIB_TX_BYTES,
	IPOIB_TX_SUPER,
	IPOIB_TX_BUNDLED,
	IPOIB_RX_MULTICAST,
	IPOIB_RX_SUPER,
	IPOIB_RX_BUNDLED,
	IPOIB_TRAFFIC_KINDS
};

struct ipoib_traffic_stats {
	u64_stats_t value[IPOIB_TRANSPORTS][IPOIB_TRAFFIC_KINDS];
	struct u64_stats_sync rx_sync, tx_sync;
};

static inline struct u64_stats_sync *ipoib_traffic_sync(struct ipoib_traffic_stats *stats,
							enum ipoib_traffic kind)
{
	return kind >= IPOIB_TX_PACKETS && kind <= IPOIB_TX_BUNDLED ? &stats->tx_sync :
								      &stats->rx_sync;
}

struct ipoib_tally {
	u64 packets;
	u64 bytes;
};

static inline void ipoib_tally_add(struct ipoib_tally *tally, u64 packets, u64 bytes)
{
	tally->packets += packets;
	tally->bytes += bytes;
}

static inline void ipoib_traffic_add(struct ipoib_traffic_stats *stats,
				     enum ipoib_transport transport, enum ipoib_traffic kind,
				     unsigned int amount)
{
	u64_stats_update_begin(ipoib_traffic_sync(stats, kind));
	u64_stats_add(&stats->value[transport][kind], amount);
	u64_stats_update_end(ipoib_traffic_sync(stats, kind));
}

const char *ipoib_counter_name(enum ipoib_counter counter);
const char *ipoib_transport_name(enum ipoib_transport transport);
u64 ipoib_counter_read(struct ipoib_dev *priv, enum ipoib_counter counter);
void ipoib_count(struct ipoib_dev *priv, enum ipoib_counter counter);
void ipoib_count_drop(struct ipoib_dev *priv, enum ipoib_counter reason, unsigned int len,
		      const struct ipoib_addr *peer);
void ipoib_count_datagram_drop(struct ipoib_dev *priv, enum ipoib_counter reason,
			       unsigned int len, const struct ib_wc *wc);
void ipoib_free_dropped(struct sk_buff *skb, enum ipoib_counter reason);
void ipoib_drop(struct ipoib_dev *priv, struct sk_buff *skb, enum ipoib_counter reason,
		const struct ipoib_addr *peer);

#endif
