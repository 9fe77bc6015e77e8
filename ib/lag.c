// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the connections that keep a netdev queue stopped because their peer lags.
 *
 * A ring that completes nothing may be waiting for the link, and then the queue should stay
 * stopped; or for its peer, and then it should not. A datagram tells the two apart: it needs the
 * same adapter and link, but no answer. If such a probe gets out and the ring still does not move,
 * the peer is the cause.
 */
#include <linux/sizes.h>

#include "ipoib.h"

#define IPOIB_LAG_INTERVAL	NSEC_PER_MSEC
/* Less than the default RNR wait, and far more than an ACK takes. */
#define IPOIB_LAG_PATIENCE	(3 * NSEC_PER_MSEC / 2)
/* The slowest link that is not mistaken for a lag: 1 Gbit/s. */
#define IPOIB_LAG_NS_PER_BYTE	8
/* Probes that follow each other within this time describe the same spell of trouble. */
#define IPOIB_LAG_MEMORY	(10 * NSEC_PER_MSEC)
/* No adapter gives out this number, so the peer's drops the probe without a trace. */
#define IPOIB_PROBE_QPN		(IPOIB_QPN_MASK - 1)

static void ipoib_lag_probe_done(struct sk_buff *skb)
{
	struct ipoib_dev *priv = skb_shinfo(skb)->destructor_arg;
	struct ipoib_lag *lag = &priv->lag;
	struct ipoib_channel *ch;

	/* Interrupt moderation may be hiding sends that completed before the probe. */
	ipoib_for_each_channel(ch, priv)
		if (!list_empty(&ch->send.charged))
			napi_schedule(&ch->napi);

	/* One lucky probe does not show that the link has been free. */
	lag->link_delay = max(ktime_get() - lag->probe_sent_at, lag->link_delay / 2);
	/* Pairs with the acquire in ipoib_lag_check(). */
	smp_store_release(&lag->probing, false);
}

static void ipoib_lag_probe(struct ipoib_dev *priv, struct ipoib_ah *ah)
{
	struct sk_buff *skb = ipoib_frame_empty(ah, IPOIB_PROBE_QPN);

	if (!skb)
		return;

	skb_shinfo(skb)->destructor_arg = priv;
	skb->destructor = ipoib_lag_probe_done;
	if (ktime_get() - priv->lag.probe_sent_at > priv->lag.link_delay + IPOIB_LAG_MEMORY)
		priv->lag.link_delay = 0;
	priv->lag.probing = true;
	priv->lag.probe_sent_at = ktime_get();

	ipoib_count(priv, IPOIB_TX_LINK_PROBES);
	ipoib_sq_send_one(&priv->ud_qp.sq, skb, IPOIB_NO_QUEUE);
}

/* The most that a ring sends before it has something to report. */
static unsigned int ipoib_lag_turn_bytes(const struct ipoib_sq *sq)
{
	return min_t(unsigned int, sq->flow.charged, SZ_64K);
}

/* What all connections together may send before each has had a turn. */
static s64 ipoib_lag_round_bytes(struct ipoib_dev *priv)
{
	struct ipoib_channel *ch;
	struct ipoib_sq *sq;
	s64 bytes = 0;

	ipoib_for_each_channel(ch, priv) {
		if (list_empty(&ch->send.charged))
			continue;
		spin_lock(&ch->send.lock);
		list_for_each_entry(sq, &ch->send.charged, flow.node)
			bytes += ipoib_lag_turn_bytes(sq);
		spin_unlock(&ch->send.lock);
	}
	return bytes;
}

/*
 * An adapter serves its QPs in turn, and a ring needs a turn for each send up to its next
 * signalled one. A probe waits for about one turn. But a small probe can also slip in between
 * large messages, so allow as well for what our other connections have to send.
 */
static bool ipoib_lag_is_proven(const struct ipoib_lag *lag, const struct ipoib_sq *sq, ktime_t now)
{
	unsigned int turns = 1 + min(ipoib_sq_in_flight(sq), IPOIB_SIGNAL_EVERY);
	s64 others = max_t(s64, lag->round_bytes - ipoib_lag_turn_bytes(sq), 0);

	return lag->probe_sent_at > sq->flow.moved_at &&
	       now - sq->flow.moved_at >= IPOIB_LAG_PATIENCE + turns * lag->link_delay +
					  others * IPOIB_LAG_NS_PER_BYTE;
}

/* Returns the path of a ring that has stood still but is not proven to lag, if there is one. */
static struct ipoib_ah *ipoib_lag_check_channel(struct ipoib_channel *ch, ktime_t now)
{
	struct ipoib_ah *suspect = NULL;
	struct ipoib_sq *sq, *next;

	spin_lock(&ch->send.lock);
	list_for_each_entry_safe(sq, next, &ch->send.charged, flow.node) {
		if (ipoib_backlog_forget_if_uncharged(sq) ||
		    now - sq->flow.moved_at < IPOIB_LAG_INTERVAL)
			continue;
		if (ipoib_lag_is_proven(&ch->priv->lag, sq, now))
			ipoib_backlog_set_lagging(sq, now);
		else
			suspect = rcu_dereference(*sq->flow.path) ?: suspect;
	}
	spin_unlock(&ch->send.lock);
	return suspect;
}

static void ipoib_lag_check(struct ipoib_dev *priv)
{
	struct ipoib_ah *suspect = NULL;
	ktime_t now = ktime_get();
	struct ipoib_channel *ch;

	/* Pairs with the release in ipoib_lag_probe_done(). */
	if (smp_load_acquire(&priv->lag.probing))
		return;

	priv->lag.round_bytes = ipoib_lag_round_bytes(priv);
	rcu_read_lock();
	ipoib_for_each_channel(ch, priv)
		if (!list_empty(&ch->send.charged))
			suspect = ipoib_lag_check_channel(ch, now) ?: suspect;
	if (suspect)
		ipoib_lag_probe(priv, suspect);
	rcu_read_unlock();
}

static bool ipoib_lag_has_stopped_queue(const struct net_device *dev)
{
	unsigned int i;

	for (i = 0; i < dev->real_num_tx_queues; i++)
		if (netif_xmit_stopped(netdev_get_tx_queue(dev, i)))
			return true;
	return false;
}

static enum hrtimer_restart ipoib_lag_timer(struct hrtimer *timer)
{
	struct ipoib_dev *priv = container_of(timer, struct ipoib_dev, lag.timer);

	ipoib_lag_check(priv);
	if (ipoib_lag_has_stopped_queue(priv->dev))
		ipoib_lag_watch(priv);
	return HRTIMER_NORESTART;
}

/**
 * ipoib_lag_watch() - look for lagging peers, for as long as a netdev queue is stopped
 * @priv: the interface
 *
 * Context: Bottom halves off, after a queue has stopped.
 */
void ipoib_lag_watch(struct ipoib_dev *priv)
{
	if (!hrtimer_is_queued(&priv->lag.timer) && READ_ONCE(priv->limits.count))
		hrtimer_start(&priv->lag.timer, IPOIB_LAG_INTERVAL, HRTIMER_MODE_REL_SOFT);
}

/**
 * ipoib_lag_stop() - cancel the watch, and wait for it if it is running
 * @priv: the interface
 *
 * Context: Process context, once no connection is left.
 */
void ipoib_lag_stop(struct ipoib_dev *priv)
{
	hrtimer_cancel(&priv->lag.timer);
}

void ipoib_lag_init(struct ipoib_dev *priv)
{
	hrtimer_setup(&priv->lag.timer, ipoib_lag_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}
