// SPDX-License-Identifier: GPL-2.0
/*
 * Starting and stopping the data path as the port and the administrator allow. An event carries no
 * data: each pass of ipoib_port_handle() reads the current state, and corrects whatever does not
 * match that state. The adapter is asked about its port only after IPOIB_PORT_ASK has been raised,
 * and never under RTNL.
 */
#include <linux/rtnetlink.h>
#include <linux/sched/mm.h>
#include <net/netlink.h>

#include "ipoib.h"
#include "common/monitor.h"

#define IPOIB_UD_STALL_TIME	(7 * HZ)
#define IPOIB_CM_RETRY_TIME	(30 * HZ)
#define IPOIB_ANNOUNCEMENTS	4
/*
 * The first announcement is delayed, because the stack drops packets until it has seen the carrier.
 */
#define IPOIB_FIRST_ANNOUNCEMENT	(HZ / 10)

struct ipoib_link_step {
	enum ipoib_link_state from;
	enum ipoib_link_state to;
};

static unsigned int ipoib_port_allowed_mtu(const struct ipoib_dev *priv)
{
	return min_not_zero(priv->port.chosen_mtu,
			    priv->config.connected ? IPOIB_CM_MTU : priv->port.ud_mtu);
}

/* Returns the largest MTU that can be chosen in the present mode. May be called in any context. */
unsigned int ipoib_port_max_mtu(const struct ipoib_dev *priv)
{
	return READ_ONCE(priv->config.connected) ? IPOIB_CM_MTU : priv->identity.max_ud_mtu;
}

/**
 * ipoib_port_change_mtu() - ndo_change_mtu
 * @dev: the netdev
 * @mtu: at most dev->max_mtu
 *
 * dev->max_mtu is the limit of connected mode even in datagram mode, because tools check an MTU
 * against dev->max_mtu before they set the mode. In datagram mode the port allows less, and the
 * broadcast group may allow less still. If the group is what limits the MTU, the chosen MTU is
 * remembered, and takes effect when the group allows more.
 *
 * Context: Under RTNL.
 * Return: 0, or -EINVAL if the mode and the port do not allow @mtu.
 */
int ipoib_port_change_mtu(struct net_device *dev, int mtu)
{
	struct ipoib_dev *priv = ipoib_priv(dev);

	if (mtu > ipoib_port_max_mtu(priv)) {
		netdev_warn(dev, "an MTU above %u needs connected mode\n",
			    ipoib_port_max_mtu(priv));
		return -EINVAL;
	}
	priv->port.chosen_mtu = mtu;
	WRITE_ONCE(dev->mtu, ipoib_port_allowed_mtu(priv));
	if (dev->mtu != mtu)
		netdev_info(dev, "the broadcast group limits the MTU to %u\n", dev->mtu);
	return 0;
}

static void ipoib_port_update_mtu(struct ipoib_dev *priv)
{
	unsigned int chosen = priv->port.chosen_mtu;
	struct net_device *dev = priv->dev;

	if (dev->reg_state != NETREG_REGISTERED) {
		dev->mtu = ipoib_port_allowed_mtu(priv);
		return;
	}
	/* This calls ipoib_port_change_mtu(), which records the MTU as chosen. Undo that. */
	netif_set_mtu(dev, ipoib_port_allowed_mtu(priv));
	priv->port.chosen_mtu = chosen;
}

/* Adapts the MTU and the connections to a new mode. Called under RTNL. */
void ipoib_port_mode_changed(struct ipoib_dev *priv)
{
	if (priv->config.connected || priv->port.chosen_mtu > priv->identity.max_ud_mtu)
		priv->port.chosen_mtu = 0;
	/* A new MTU makes sockets read the GSO limits again, so change those limits first. */
	ipoib_sizes_update(priv);
	ipoib_port_update_mtu(priv);
	ipoib_channels_link(priv);
	ipoib_cm_review(priv);
}

/*
 * Reports that datagrams no longer complete, and asks the port's work item to restart the back end.
 * May be called in any context.
 */
void ipoib_port_tx_timed_out(struct ipoib_dev *priv)
{
	ipoib_count(priv, IPOIB_TX_TIMEOUTS);
	ipoib_warn(priv, "the adapter has stopped sending datagrams; restarting the UD QP\n");
	ipoib_port_notify(priv, IPOIB_PORT_UD_STALLED);
}

static void ipoib_port_ib_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct ipoib_dev *priv = container_of(handler, struct ipoib_dev, port.handler);

	if (event->event != IB_EVENT_DEVICE_FATAL && event->element.port_num != priv->port_num)
		return;

	switch (event->event) {
	case IB_EVENT_DEVICE_FATAL:
		WRITE_ONCE(priv->port.adapter_died, true);
		ipoib_srqs_fail(priv);
		fallthrough;
	case IB_EVENT_PORT_ERR:
		set_bit(IPOIB_PORT_LOST, &priv->port_events.pending);
		break;
	case IB_EVENT_SM_CHANGE:
	case IB_EVENT_CLIENT_REREGISTER:
		set_bit(IPOIB_PORT_NEW_SM, &priv->port_events.pending);
		break;
	case IB_EVENT_PORT_ACTIVE:
	case IB_EVENT_LID_CHANGE:
	case IB_EVENT_PKEY_CHANGE:
	case IB_EVENT_GID_CHANGE:
		break;
	default:
		return;
	}
	ipoib_port_notify(priv, IPOIB_PORT_ASK);
}

/*
 * The tick runs while the data path does. It must not take RTNL, because ipoib_port_stop() waits
 * for the tick with RTNL held.
 */
static void ipoib_port_tick(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, port.tick.work);
	u64 repost_failures = ipoib_counter_read(priv, IPOIB_RX_REPOST_FAILURES);
	unsigned int noio = memalloc_noio_save();
	struct ipoib_port *port = &priv->port;

	ipoib_peers_tick(priv);
	ipoib_cm_tick(priv);
	ipoib_pools_tick(&priv->channels.ud->recv.pools);
	ipoib_rqs_tick(priv);

	/*
	 * The netdev watchdog notices a stall only once a queue has stopped,
	 * which may take long.
	 */
	if (ipoib_ud_qp_is_stalled(priv, IPOIB_UD_STALL_TIME))
		ipoib_port_tx_timed_out(priv);
	if (ipoib_identity_has_lost_gid(priv))
		ipoib_port_notify(priv, IPOIB_PORT_ASK);
	if (repost_failures != port->repost_failures || READ_ONCE(port->cm_error) ||
	    ipoib_sizes_are_outdated(priv))
		ipoib_port_notify(priv, IPOIB_PORT_RETRY);
	port->repost_failures = repost_failures;
	queue_delayed_work(ipoib_conn_wq, &port->tick, IPOIB_TICK);
	memalloc_noio_restore(noio);
}

/* The second half of stopping: once the last peer is gone, frees what the peers used. */
static void ipoib_port_finish_stop(struct ipoib_dev *priv)
{
	if (!priv->port.stopping || !ipoib_peers_are_gone(priv))
		return;

	priv->port.stopping = false;
	ipoib_srqs_release(priv);
	/*
	 * Once the UD QP has drained, no send names an address handle, so they can be
	 * freed. If the QP could not be reset, its handles wait for ndo_uninit.
	 */
	ipoib_ud_stop(priv, !READ_ONCE(priv->port.adapter_died));
	ipoib_ahs_reap_all(priv);
}

/*
 * Begins to stop the data path. This does not wait for the connections to close, because the caller
 * holds RTNL, and a bond needs RTNL to fail over.
 */
static void ipoib_port_stop(struct ipoib_dev *priv)
{
	if (!priv->port.started)
		return;

	priv->port.started = false;
	priv->port.stopping = true;
	netif_carrier_off(priv->dev);
	/* First stop the sources of new work: incoming REQs and the tick. */
	ipoib_cm_unlisten(priv);
	cancel_delayed_work_sync(&priv->port.tick);
	/* Then remove all groups and peers. No sender can find a destination after that. */
	ipoib_mcast_close(priv);
	ipoib_peers_close(priv);
	ipoib_port_finish_stop(priv);
}

static bool ipoib_port_is_stopped(const struct ipoib_port *port)
{
	return !port->started && !port->stopping;
}

static void ipoib_port_plan_announcements(struct ipoib_port *port)
{
	port->announcements = IPOIB_ANNOUNCEMENTS;
	port->announce_at = jiffies;
}

static void ipoib_port_sync_address(struct ipoib_dev *priv)
{
	if (ipoib_identity_update_address(priv))
		ipoib_port_plan_announcements(&priv->port);
}

static int ipoib_port_start(struct ipoib_dev *priv)
{
	int err = ipoib_ud_renew(priv);

	if (err)
		return err;

	/*
	 * Update the hardware address first, because a provider may read its QPN from the address.
	 */
	ipoib_port_sync_address(priv);
	err = ipoib_ud_start(priv);
	if (err)
		return err;

	WRITE_ONCE(priv->port.adapter_died, false);
	priv->port.started = true;
	priv->port.cm_retry_at = jiffies;
	ipoib_peers_open(priv);
	queue_delayed_work(ipoib_conn_wq, &priv->port.tick, IPOIB_TICK);
	err = ipoib_mcast_open(priv);
	if (err)
		ipoib_port_stop(priv);
	return err;
}

static int ipoib_port_restart(struct ipoib_dev *priv, bool stalled)
{
	int err = ipoib_ud_restart(priv, stalled);

	if (stalled && err == -EDEADLK) {
		ipoib_port_notify_after(priv, IPOIB_PORT_UD_STALLED, 1);
		return 0;
	}
	ipoib_count(priv, IPOIB_UD_RESTARTS);
	/* The core does not call ndo_set_rx_mode while a device is detached. */
	ipoib_mcast_resync(priv);
	if (err) {
		ipoib_port_stop(priv);
		ipoib_port_notify(priv, IPOIB_PORT_CHANGED);
	}
	return err;
}

/**
 * ipoib_port_restart_ud() - reset the back end and give it new rings
 * @priv: the interface
 *
 * The carrier, the groups and the connections stay.
 *
 * Context: Under RTNL; sleeps.
 * Return: 0, or an error. After an error the data path is stopped, and the port's work item starts
 *	it afresh.
 */
int ipoib_port_restart_ud(struct ipoib_dev *priv)
{
	ASSERT_RTNL();

	return priv->port.started ? ipoib_port_restart(priv, false) : 0;
}

static void ipoib_port_set_cm_error(struct ipoib_dev *priv, int err, const char *why)
{
	if (err && !priv->port.cm_error)
		ipoib_warn(priv, "connected mode is unavailable, using datagrams: %s (%pe)\n", why,
			   ERR_PTR(err));
	WRITE_ONCE(priv->port.cm_error, err);
}

static void ipoib_port_sync_cm(struct ipoib_dev *priv, unsigned long events)
{
	if (!priv->port.started || !ipoib_conns_can_receive(priv))
		return;

	if (!ipoib_allows_conns(priv)) {
		ipoib_cm_unlisten(priv);
		WRITE_ONCE(priv->port.cm_error, 0);
		priv->port.cm_retry_at = jiffies;
	} else if (events & BIT(IPOIB_PORT_CM_FAILED)) {
		ipoib_port_set_cm_error(priv, -ENOBUFS, "connections cannot be accepted");
		priv->port.cm_retry_at = jiffies + IPOIB_CM_RETRY_TIME;
	} else if (time_is_before_eq_jiffies(priv->port.cm_retry_at)) {
		ipoib_port_set_cm_error(priv, ipoib_cm_listen(priv), "cannot listen");
		priv->port.cm_retry_at = jiffies;
	}
}

static void ipoib_port_sync_ud(struct ipoib_dev *priv, unsigned long events)
{
	bool stalled = events & BIT(IPOIB_PORT_UD_STALLED);

	if (!priv->port.started)
		return;

	if (stalled || events & BIT(IPOIB_PORT_UD_FAILED) ||
	    (events & BIT(IPOIB_PORT_UD_HALTED) && ipoib_ud_qp_resume(priv)))
		ipoib_port_restart(priv, stalled);
	else if (events & BIT(IPOIB_PORT_RETRY))
		ipoib_rq_post_idle(priv->ud_qp.rq);
}

static int ipoib_port_adopt(struct ipoib_dev *priv, const struct ipoib_port_info *info)
{
	/*
	 * Close the back end if the P_Key has changed, moved or gone. A back end that stayed open
	 * would receive the traffic of whichever partition now has the old P_Key index.
	 */
	if ((info->state == IPOIB_LINK_NO_PKEY || info->pkey != priv->identity.pkey ||
	     info->pkey_index != priv->identity.pkey_index) && ipoib_ud_close(priv, false))
		return -EDEADLK;

	ipoib_identity_adopt(priv, info);
	WRITE_ONCE(priv->port.ud_mtu, min_not_zero(priv->port.ud_mtu, info->max_ud_mtu));
	return 0;
}

/* Returns whether the port is usable, and still matches the interface's present identity. */
static bool ipoib_port_suits(const struct ipoib_dev *priv, const struct ipoib_port_info *info)
{
	return info->state == IPOIB_LINK_JOINING && !ipoib_identity_differs(priv, info);
}

static int ipoib_port_sync_identity(struct ipoib_dev *priv)
{
	struct ipoib_port *port = &priv->port;
	struct ipoib_port_info info;
	int err;

	err = ipoib_identity_read(priv, &info);
	if (err) {
		port->port_state = IPOIB_LINK_ADAPTER_FAILED;
		return err;
	}

	if (!ipoib_port_suits(priv, &info))
		ipoib_port_stop(priv);
	if (ipoib_port_is_stopped(port))
		err = ipoib_port_adopt(priv, &info);
	if (ipoib_port_suits(priv, &info))
		ipoib_ud_reread_pkey(priv);

	/*
	 * After a change of LID, retire all peers, because their connections carry the old LID.
	 * Announce the address too, because other hosts learn of the new LID from ARP.
	 */
	if ((info.lid != port->lid || info.lmc != port->lmc) && info.state == IPOIB_LINK_JOINING) {
		if (port->lid)
			ipoib_port_plan_announcements(port);
		WRITE_ONCE(port->lid, info.lid);
		WRITE_ONCE(port->lmc, info.lmc);
		ipoib_peers_retire_all(priv);
	}
	WRITE_ONCE(port->speed, info.speed);
	WRITE_ONCE(port->max_path_mtu, info.max_path_mtu);
	port->port_state = info.state;
	return err;
}

/* Senders keep to the smaller of the two MTUs until the back end has the new one. */
static int ipoib_port_set_ud_mtu(struct ipoib_dev *priv, unsigned int mtu)
{
	int err;

	WRITE_ONCE(priv->port.ud_mtu, min(priv->port.ud_mtu, mtu));
	err = ipoib_ud_set_mtu(priv, mtu);
	if (!err)
		WRITE_ONCE(priv->port.ud_mtu, mtu);
	return err;
}

static enum ipoib_link_state ipoib_port_sync_broadcast(struct ipoib_dev *priv)
{
	struct ib_sa_mcmember_rec rec;
	enum ipoib_link_state state = ipoib_mcast_broadcast_result(priv, &rec);
	unsigned int mtu;
	int err;

	if (state != IPOIB_LINK_UP)
		return state;

	mtu = rdma_mtu_enum_to_int(priv->ca, priv->port_num, rec.mtu) - IPOIB_ENCAP_LEN;
	err = ipoib_ud_qp_set_qkey(priv, be32_to_cpu(rec.qkey)) ?: ipoib_port_set_ud_mtu(priv, mtu);
	if (err == -EDEADLK) {
		ipoib_port_notify_after(priv, IPOIB_PORT_CHANGED, 1);
		return IPOIB_LINK_JOINING;
	}
	if (err)
		return IPOIB_LINK_NO_RESOURCES;
	/*
	 * The group's Q_Key can require a switch to the other back end, which must then join the
	 * broadcast group itself.
	 */
	if (ipoib_ud_is_outdated(priv)) {
		ipoib_port_notify(priv, IPOIB_PORT_CHANGED);
		return IPOIB_LINK_JOINING;
	}

	WRITE_ONCE(priv->port.traffic_class, rec.traffic_class);
	ipoib_port_update_mtu(priv);
	return IPOIB_LINK_UP;
}

static int ipoib_port_fill_step(struct sk_buff *skb, void *object)
{
	const struct ipoib_link_step *step = object;

	return nla_put_u32(skb, IPOIB_A_CARRIER, step->to == IPOIB_LINK_UP) ?:
	       nla_put_string(skb, IPOIB_A_OLD_STATE, ipoib_link_state_name(step->from)) ?:
	       nla_put_string(skb, IPOIB_A_STATE, ipoib_link_state_name(step->to)) ?:
	       nla_put_string(skb, IPOIB_A_REASON, ipoib_link_state_reason(step->to));
}

static void ipoib_port_set_state(struct ipoib_dev *priv, enum ipoib_link_state state)
{
	struct ipoib_link_step step = { .from = priv->port.state, .to = state };
	bool gains_carrier = state == IPOIB_LINK_UP && !netif_carrier_ok(priv->dev);

	WRITE_ONCE(priv->port.state, state);
	if (state != IPOIB_LINK_UP) {
		netif_carrier_off(priv->dev);
	} else if (gains_carrier) {
		netif_carrier_on(priv->dev);
		priv->port.announce_at = jiffies + IPOIB_FIRST_ANNOUNCEMENT;
	}
	if (step.from != step.to || gains_carrier)
		ipoib_monitor_report(priv->dev, IPOIB_CMD_CARRIER_NTF, ipoib_port_fill_step, &step);
}

/* @waiting says that the data path will start as soon as the provider can be closed. */
static void ipoib_port_sync_carrier(struct ipoib_dev *priv, bool waiting)
{
	struct ipoib_port *port = &priv->port;
	enum ipoib_link_state state = port->port_state;

	if (!netif_running(priv->dev))
		state = IPOIB_LINK_ADMIN_DOWN;
	else if (port->started)
		state = ipoib_port_sync_broadcast(priv);
	else if (state == IPOIB_LINK_JOINING && READ_ONCE(port->adapter_died))
		state = IPOIB_LINK_ADAPTER_FAILED;
	else if (state == IPOIB_LINK_JOINING && !port->stopping && !waiting)
		state = IPOIB_LINK_NO_RESOURCES;

	if (state != port->state && state != IPOIB_LINK_UP && state != IPOIB_LINK_JOINING &&
	    state != IPOIB_LINK_ADMIN_DOWN)
		ipoib_warn(priv, "no carrier: %s (P_Key 0x%04x)\n", ipoib_link_state_reason(state),
			   priv->identity.pkey);
	ipoib_port_set_state(priv, state);
}

/* Peers go on using an old QPN or LID until they are told, or their neighbour entry times out. */
static void ipoib_port_announce(struct ipoib_dev *priv)
{
	struct ipoib_port *port = &priv->port;

	if (!port->announcements || !netif_carrier_ok(priv->dev))
		return;

	if (time_is_before_eq_jiffies(port->announce_at)) {
		port->announcements--;
		/*
		 * The first announcements come close together, because switches learn of a
		 * multicast join a moment late and may lose them.
		 */
		port->announce_at = jiffies + (2 * IPOIB_TICK >> port->announcements);
		__netdev_notify_peers(ipoib_identity_bond(priv) ?: priv->dev);
	}
	if (port->announcements)
		ipoib_port_notify_after(priv, IPOIB_PORT_RETRY,
					max_t(long, port->announce_at - jiffies, 0));
}

/*
 * Schedules another pass for conditions that must be polled. No event reports that memory is
 * available again, that the adapter answers again, or that a chosen GUID has appeared on the port.
 */
static void ipoib_port_plan_retry(struct ipoib_dev *priv, int err)
{
	enum ipoib_link_state state = priv->port.state;

	if (priv->port.facts.err)
		ipoib_port_notify_after(priv, IPOIB_PORT_ASK, IPOIB_TICK);
	else if (err == -EDEADLK && !ipoib_ud_will_be_outdated(priv))
		ipoib_port_notify_after(priv, IPOIB_PORT_CHANGED, 1);
	else if (err || state == IPOIB_LINK_NO_RESOURCES || state == IPOIB_LINK_NO_GID ||
		 ipoib_ud_will_be_outdated(priv))
		ipoib_port_notify_after(priv, IPOIB_PORT_CHANGED, IPOIB_TICK);
}

static int ipoib_port_handle(struct ipoib_dev *priv, unsigned long events)
{
	struct ipoib_port *port = &priv->port;
	int err = 0;

	ASSERT_RTNL();
	ipoib_compat_assert_ops_locked(priv->dev);

	/*
	 * The adapter must not be asked under RTNL. Pass the event back to the work item, which
	 * handles it before taking RTNL.
	 */
	if (events & BIT(IPOIB_PORT_ASK))
		ipoib_port_notify(priv, IPOIB_PORT_ASK);
	ipoib_port_finish_stop(priv);
	if (!netif_running(priv->dev) || events & BIT(IPOIB_PORT_LOST) ||
	    ipoib_ud_is_outdated(priv))
		ipoib_port_stop(priv);
	if (events & (BIT(IPOIB_PORT_CHANGED) | BIT(IPOIB_PORT_LOST) | BIT(IPOIB_PORT_NEW_SM)))
		err = ipoib_port_sync_identity(priv);
	if (events & BIT(IPOIB_PORT_NEW_SM)) {
		ipoib_paths_outdate(priv);
		ipoib_mcast_end_backoff(priv);
	}
	ipoib_port_sync_ud(priv, events);
	if (!err && ipoib_port_is_stopped(port) && netif_running(priv->dev) &&
	    port->port_state == IPOIB_LINK_JOINING)
		err = ipoib_port_start(priv);

	ipoib_sizes_update(priv);
	ipoib_port_sync_cm(priv, events);
	ipoib_port_sync_address(priv);
	ipoib_port_sync_carrier(priv, err == -EDEADLK);
	ipoib_port_announce(priv);
	ipoib_ud_wake_children(priv);
	ipoib_channels_link(priv);
	ipoib_port_plan_retry(priv, err);
	return err;
}

/**
 * ipoib_port_sync() - bring the data path, the address and the carrier up to date
 * @priv: the interface
 *
 * Call this after the administrator has changed a setting on which any of the three depends.
 *
 * Context: Under RTNL. If the data path is stopping, waits until it has stopped.
 * Return: 0 or an error. After an error the work item keeps trying.
 */
int ipoib_port_sync(struct ipoib_dev *priv)
{
	unsigned long events = xchg(&priv->port_events.pending, 0);
	int err = ipoib_port_handle(priv, events | BIT(IPOIB_PORT_CHANGED));

	while (priv->port.stopping) {
		ipoib_peers_wait_gone(priv);
		err = ipoib_port_handle(priv, BIT(IPOIB_PORT_CHANGED));
	}
	return err;
}

static void ipoib_port_work(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, port_events.work.work);
	struct ipoib_port *port = &priv->port;

	if (test_and_clear_bit(IPOIB_PORT_ASK, &priv->port_events.pending)) {
		ipoib_identity_ask(priv, &port->asked);
		port->has_asked = true;
	}
	/* Do not wait for RTNL, because its holder may be waiting to cancel this work item. */
	if (!rtnl_trylock()) {
		queue_delayed_work(ipoib_rtnl_wq, &priv->port_events.work, 1);
		return;
	}
	if (port->has_asked) {
		port->facts = port->asked;
		set_bit(IPOIB_PORT_CHANGED, &priv->port_events.pending);
	}
	netdev_lock_ops(priv->dev);
	if (priv->dev->reg_state == NETREG_REGISTERED)
		ipoib_port_handle(priv, xchg(&priv->port_events.pending, 0));
	netdev_unlock_ops(priv->dev);
	if (port->has_asked)
		WRITE_ONCE(port->is_awaited, false);
	port->has_asked = false;
	rtnl_unlock();
}

/**
 * ipoib_port_init() - begin to follow the port, and set the interface's address and MTU
 * @priv: the interface
 *
 * Context: ndo_init, under RTNL, once the UD QP exists and the port has its first facts.
 * Return: 0 or an error.
 */
int ipoib_port_init(struct ipoib_dev *priv)
{
	struct ipoib_port *port = &priv->port;
	struct ipoib_port_info info;
	int err;

	INIT_DELAYED_WORK(&priv->port_events.work, ipoib_port_work);
	INIT_DELAYED_WORK(&port->tick, ipoib_port_tick);
	INIT_IB_EVENT_HANDLER(&port->handler, priv->ca, ipoib_port_ib_event);
	port->cm_error = ipoib_conns_can_receive(priv) ? 0 : -EOPNOTSUPP;

	err = ipoib_identity_read(priv, &info);
	if (err)
		return err;

	ib_register_event_handler(&port->handler);
	/* The port may have changed before there was a handler. */
	ipoib_port_notify(priv, IPOIB_PORT_ASK);
	ipoib_port_adopt(priv, &info);
	ipoib_identity_update_address(priv);
	ipoib_port_plan_announcements(port);
	/* dev->mtu is still 0 here, unless `ip link add` gave an MTU. */
	port->chosen_mtu = priv->dev->mtu;
	ipoib_port_update_mtu(priv);
	return 0;
}

/*
 * Stops following the port, and waits for the port's work item. Called under RTNL, with the
 * interface down.
 */
void ipoib_port_destroy(struct ipoib_dev *priv)
{
	ib_unregister_event_handler(&priv->port.handler);
	cancel_delayed_work_sync(&priv->port_events.work);
}
