// SPDX-License-Identifier: GPL-2.0
/*
 * The way into connected mode: the listener, and the policy that decides when to open a connection
 * to a peer and which incoming connections to accept. cm/conn.c takes each connection through its
 * states, and cm/route.c chooses which connection to send on.
 */
#include "cm/conn.h"
#include "cm/report.h"
#include "cm/req.h"
#include "cm/retry.h"
#include "cm/route.h"
#include "cm/spread.h"

/*
 * The limits on one peer's connections. The limit for each remote port allows every queue a new
 * connection beside one that is closing. The limit for all ports together is higher, so that a port
 * which falsely claims to be the peer cannot shut the real peer out.
 */
#define IPOIB_MAX_CONNS_BY_PORT	128
#define IPOIB_MAX_PEER_CONNS	192
/* How often a new connection checks whether an eviction has made room for it. */
#define IPOIB_ROOM_POLL		(HZ / 100)

static bool ipoib_cm_is_usable(const struct ipoib_dev *priv)
{
	return READ_ONCE(priv->config.connected) && !READ_ONCE(priv->port.cm_error);
}

/**
 * ipoib_cm_peer_refuses() - is there no use in waiting for a connection to a peer?
 * @peer: the peer
 *
 * Context: Any context.
 * Return: true if the peer is present but attempts to connect keep failing, or if this interface
 *	opens no connections.
 */
bool ipoib_cm_peer_refuses(const struct ipoib_peer *peer)
{
	return ipoib_retry_is_refused(peer) || !ipoib_cm_is_usable(peer->priv);
}

static enum ipoib_transport ipoib_cm_transport(const struct ipoib_peer *peer)
{
	bool uc = ipoib_uses_uc(peer->priv) && READ_ONCE(peer->tx.flags) & IPOIB_ADDR_UC;

	return uc && !peer->retry.no_uc ? IPOIB_UC : IPOIB_RC;
}

/* Whether @conn carries, or is meant to carry, what @queue sends in the QoS class @qos. */
static bool ipoib_cm_serves(const struct ipoib_conn *conn, u16 qos, unsigned int queue)
{
	return ipoib_conn_may_send(conn) && ipoib_conn_is_for(conn, qos, queue);
}

/*
 * A peer opens a second two-way connection for a queue only if the peer has lost the first, so
 * close our end of the first. Any host can claim to be the peer, so @conn counts as proof only if
 * it comes from the same port as the older connection, or from the port that the SA names.
 */
static void ipoib_cm_close_superseded(struct ipoib_conn *conn)
{
	struct ipoib_conn *other;

	if (conn->active || !conn->hs.caps)
		return;

	ipoib_for_each_conn(other, conn->peer)
		if (other != conn && other->state == IPOIB_CONN_ESTABLISHED &&
		    (other->active || other->hs.caps) &&
		    ipoib_conn_is_for(other, conn->qos, conn->queue) &&
		    (ipoib_conn_port(other) == ipoib_conn_port(conn) ||
		     ipoib_conn_leads_to_peer(conn)))
			ipoib_conn_close(other);
}

static void ipoib_cm_state_changed(struct ipoib_conn *conn, enum ipoib_conn_state old)
{
	struct ipoib_dev *priv = conn->peer->priv;

	ipoib_report_conn(conn, old);
	if (conn->state >= IPOIB_CONN_ESTABLISHED)
		ipoib_limit_leave_half_open(conn);
	if (old == IPOIB_CONN_ESTABLISHED)
		ipoib_retry_conn_leaving(conn);
	if (conn->state == IPOIB_CONN_FLUSHING && READ_ONCE(conn->sq.error) == IB_WC_RETRY_EXC_ERR)
		ipoib_spread_path_failed(conn);
	if (conn->state == IPOIB_CONN_ESTABLISHED ? ipoib_conn_may_send(conn) : conn->routed)
		ipoib_route_change(conn->peer);
	if (conn->state != IPOIB_CONN_ESTABLISHED)
		return;

	ipoib_count(priv, IPOIB_CM_ESTABLISHED);
	if (!conn->active)
		ipoib_retry_accepted(priv);
	ipoib_cm_close_superseded(conn);
}

static const struct ipoib_conn_ops ipoib_cm_conn_ops = {
	.state_changed = ipoib_cm_state_changed,
	.ended = ipoib_retry_conn_ended,
	.lost_buffers = ipoib_cm_rebuild,
};

static bool ipoib_cm_peer_has_room(struct ipoib_peer *peer, u32 port)
{
	struct ipoib_conn *conn;
	unsigned int count = 0;

	lockdep_assert_held(&peer->lock);

	ipoib_for_each_conn(conn, peer)
		count += ipoib_conn_port(conn) == port;
	return count < IPOIB_MAX_CONNS_BY_PORT && peer->conns.count < IPOIB_MAX_PEER_CONNS;
}

/* Hands @conn to its peer's work item. If this fails, the caller must kfree() @conn. */
static int ipoib_cm_add_conn(struct ipoib_conn *conn)
{
	struct ipoib_peer *peer = conn->peer;
	int err = -ENOSPC;

	ipoib_route_init_conn(conn);
	ipoib_train_init(conn);
	spin_lock_bh(&peer->lock);
	if (!peer->retired && ipoib_cm_peer_has_room(peer, ipoib_conn_port(conn))) {
		list_add_tail_rcu(&conn->node, &peer->conns.list);
		WRITE_ONCE(peer->conns.count, peer->conns.count + 1);
		err = 0;
	}
	spin_unlock_bh(&peer->lock);
	return err;
}

/* Unlinks and frees @conn, which must be closed and have no QP any more. */
static void ipoib_cm_remove_conn(struct ipoib_conn *conn)
{
	struct ipoib_peer *peer = conn->peer;

	spin_lock_bh(&peer->lock);
	ipoib_tally_add(&peer->conns.sent, conn->sq.sent.packets, conn->sq.sent.bytes);
	ipoib_tally_add(&peer->conns.received, conn->received.packets, conn->received.bytes);
	peer->conns.waited += conn->sq.waited;
	list_del_rcu(&conn->node);
	WRITE_ONCE(peer->conns.count, peer->conns.count - 1);
	spin_unlock_bh(&peer->lock);
	kfree_rcu(conn, rcu);
}

/*
 * RFC 4755, 3.3: of two REQs that cross, the one to the smaller address is accepted. Returns false
 * if our own REQ wins over @incoming. Otherwise closes the connections that we were opening for the
 * same traffic, and returns true.
 */
static bool ipoib_cm_wins_crossing(struct ipoib_conn *incoming)
{
	struct ipoib_peer *peer = incoming->peer;
	struct ipoib_addr own = { .flags = 0 };
	struct ipoib_conn *conn;

	put_unaligned_be32(peer->priv->ud.qpn, &own);
	memcpy(own.gid, &peer->priv->identity.gid, sizeof(own.gid));

	ipoib_for_each_conn(conn, peer) {
		if (!conn->active || conn->state > IPOIB_CONN_REQ_SENT ||
		    !ipoib_cm_serves(incoming, conn->qos, conn->queue))
			continue;
		if (conn->state == IPOIB_CONN_REQ_SENT) {
			ipoib_count(peer->priv, IPOIB_CM_CROSSED);
			if (memcmp(&own, &peer->addr, sizeof(own)) > 0)
				return false;
		}
		ipoib_conn_close(conn);
	}
	return true;
}

static int ipoib_cm_find_room(struct ipoib_conn *conn)
{
	struct ipoib_dev *priv = conn->peer->priv;
	struct ipoib_srq *srq;

	if (!conn->admission.srq) {
		/* Pairs with the barrier in ipoib_cm_review(). */
		smp_mb();
		/*
		 * Read the epoch before any setting. If a setting changes after this point, the
		 * interface's epoch will differ from the connection's, and the connection is
		 * closed.
		 */
		conn->admission.epoch = atomic_read_acquire(&priv->cm.epoch);
		srq = ipoib_srq_get(priv, conn->queue, ipoib_conn_is_from_plain_peer(conn));
		if (IS_ERR(srq))
			return PTR_ERR(srq);
		conn->admission.srq = srq;
	}
	if (!conn->active) {
		ipoib_handshake_agree(conn);
		if (!ipoib_cm_wins_crossing(conn))
			return -EALREADY;
	}
	return ipoib_limit_admit(conn);
}

/*
 * The adapter can run out of QPs before our own limit on connections is reached. Evicting another
 * connection can help in that case too.
 */
static int ipoib_cm_find_qp(struct ipoib_conn *conn)
{
	int err = ipoib_qp_create(conn);

	return err == -ENOMEM && !conn->qp.ib && ipoib_limit_claim_idle_qp(conn) ? -EAGAIN : err;
}

static void ipoib_cm_admit(struct ipoib_conn *conn)
{
	int err = ipoib_cm_find_room(conn) ?: ipoib_cm_find_qp(conn);

	if (!err) {
		ipoib_conn_open(conn);
	} else if (err == -EAGAIN) {
		ipoib_peer_wake_at(conn->peer, jiffies + IPOIB_ROOM_POLL);
	} else if (err == -EALREADY) {
		ipoib_handshake_reject(conn->peer->priv, conn->hs.cm_id, IB_CM_REJ_CONSUMER_DEFINED,
				       true);
		ipoib_conn_close(conn);
	} else {
		ipoib_conn_fail_locally(conn, err);
	}
}

static bool ipoib_cm_is_unwanted(const struct ipoib_conn *conn)
{
	const struct ipoib_peer *peer = conn->peer;

	if (ipoib_conn_has(conn, IPOIB_EVENT_EVICT) || !ipoib_allows_conns(peer->priv) ||
	    (conn->admission.srq && conn->admission.epoch != atomic_read(&peer->priv->cm.epoch)))
		return true;
	return conn->active && (!READ_ONCE(peer->priv->config.connected) ||
				conn->transport != ipoib_cm_transport(peer) ||
				ipoib_spread_is_misplaced(conn));
}

static void ipoib_cm_apply_policy(struct ipoib_conn *conn)
{
	struct ipoib_peer *peer = conn->peer;

	if (READ_ONCE(peer->retired))
		ipoib_conn_abort(conn, IPOIB_END_ORDERLY, NULL);
	else if (ipoib_srq_is_broken(conn->admission.srq))
		ipoib_conn_abort(conn, IPOIB_END_BROKEN, "a shared queue failed");
	else if (ipoib_conn_is_live(conn) && ipoib_cm_is_unwanted(conn))
		ipoib_conn_close(conn);
	else if (conn->state == IPOIB_CONN_NEW && !ipoib_conn_has(conn, IPOIB_EVENT_REJ) &&
		 ipoib_req_is_from_member(conn))
		ipoib_cm_admit(conn);
}

static void ipoib_cm_dispose(struct ipoib_conn *conn)
{
	ipoib_qp_destroy(conn);
	ipoib_route_release_conn(conn);
	ipoib_train_give_up(conn, true);
	ipoib_limit_release(conn);
	if (conn->admission.srq)
		ipoib_srq_put(conn->admission.srq, ipoib_conn_is_from_plain_peer(conn));
	ipoib_cm_remove_conn(conn);
}

/*
 * Whether @queue has a connection, or should wait for one that is being opened. Until the first
 * connection of a QoS class is established, we do not know whether the peer accepts a connection
 * for each queue, so all queues wait for that first connection.
 */
static bool ipoib_cm_is_served(struct ipoib_peer *peer, u16 qos, unsigned int queue)
{
	bool first = !ipoib_spread_has_class(peer, qos);
	struct ipoib_conn *conn;

	ipoib_for_each_conn(conn, peer)
		if (ipoib_conn_is_live(conn) &&
		    ipoib_cm_serves(conn, qos, first ? conn->queue : queue))
			return true;
	return false;
}

static bool ipoib_cm_start(struct ipoib_peer *peer, u16 qos, unsigned int queue)
{
	struct ipoib_path *path = ipoib_spread_choose(peer, qos, &queue);
	struct ipoib_conn *conn;

	if (!path)
		return false;

	conn = ipoib_conn_create(peer, &ipoib_cm_conn_ops, ipoib_cm_transport(peer), queue,
				 GFP_KERNEL);
	if (conn)
		ipoib_conn_aim(conn, qos, path);
	if (!conn || ipoib_cm_add_conn(conn)) {
		kfree(conn);
		ipoib_retry_soon(peer);
		ipoib_peer_wake_at(peer, peer->retry.at);
		return false;
	}
	ipoib_retry_attempt(peer);
	return true;
}

static bool ipoib_cm_start_wanted(struct ipoib_peer *peer)
{
	unsigned int bit, queues = ipoib_class_queues(peer->priv);
	unsigned long wanted = READ_ONCE(peer->wanted);

	if (!ipoib_cm_is_usable(peer->priv))
		ipoib_peer_want_none(peer);
	if (!ipoib_cm_is_usable(peer->priv) || READ_ONCE(peer->retired) ||
	    !rcu_access_pointer(peer->path.ah))
		return false;

	for_each_set_bit(bit, &wanted, IPOIB_MAX_QUEUES) {
		u16 qos = ipoib_class_qos(peer->priv, bit / queues % TC_MAX_QUEUE);

		if (ipoib_cm_is_served(peer, qos, bit % queues))
			continue;
		if (time_is_after_jiffies(ipoib_retry_next(peer)))
			ipoib_peer_wake_at(peer, ipoib_retry_next(peer));
		else if (ipoib_cm_start(peer, qos, bit % queues))
			return true;
	}
	return false;
}

/*
 * Steps each connection once. Returns true if another pass should follow because something has
 * changed: one connection's step can affect another connection.
 */
static bool ipoib_cm_pass(struct ipoib_peer *peer)
{
	struct ipoib_conn *conn, *closed = NULL;
	bool changed = false;

	ipoib_for_each_conn(conn, peer) {
		enum ipoib_conn_state state = conn->state;

		ipoib_cm_apply_policy(conn);
		ipoib_conn_step(conn);
		changed |= conn->state != state;
		if (conn->state != state && ipoib_route_step(peer))
			return false;
		if (conn->state == IPOIB_CONN_CLOSED)
			closed = conn;
	}
	if (closed)
		ipoib_cm_dispose(closed);
	return ipoib_cm_start_wanted(peer) || changed || closed;
}

/*
 * The peer has got its first path, or a path to a new LID. Connections that the peer opened from
 * that LID's port may now carry our traffic. All other connections are aborted: they lead to the
 * peer's former LID, or to a host that only claimed to be the peer.
 */
static void ipoib_cm_follow_path(struct ipoib_peer *peer)
{
	struct ipoib_conn *conn;

	peer->conns.lid = peer->path.dlid;
	ipoib_retry_reset(peer);
	ipoib_for_each_conn(conn, peer)
		if (conn->state < IPOIB_CONN_FLUSHING && !ipoib_conn_leads_to_peer(conn))
			ipoib_conn_abort(conn, IPOIB_END_ORDERLY, NULL);
	if (peer->conns.count)
		ipoib_route_change(peer);
}

/**
 * ipoib_cm_step() - open, advance and close a peer's connections
 * @peer: the peer
 *
 * Context: The peer's work item, with no lock held; sleeps.
 */
void ipoib_cm_step(struct ipoib_peer *peer)
{
	struct ipoib_conn *conn;

	ipoib_for_each_conn(conn, peer) {
		ipoib_qp_confirm_sends(conn);
		ipoib_train_give_up(conn, false);
	}
	if (peer->conns.lid != peer->path.dlid)
		ipoib_cm_follow_path(peer);
	ipoib_retry_listen(peer);
	while (!ipoib_route_step(peer) && ipoib_cm_pass(peer))
		cond_resched();
	ipoib_spread_datagrams(peer);
}

static int ipoib_cm_accept(struct ipoib_peer *peer, struct ib_cm_id *cm_id,
			   const struct ib_cm_req_event_param *req,
			   const struct ipoib_offer *offer)
{
	enum ipoib_transport transport = req->qp_type == IB_QPT_UC ? IPOIB_UC : IPOIB_RC;
	/* Plain peers need a full-sized receive ring, so they all share the first queue's. */
	unsigned int queue = offer->caps ? offer->queue : 0;
	struct ipoib_conn *conn;

	conn = ipoib_conn_create(peer, &ipoib_cm_conn_ops, transport, queue, GFP_ATOMIC);
	if (!conn)
		return -ENOMEM;

	ipoib_conn_adopt(conn, cm_id, offer, be32_to_cpu(sa_path_get_dlid(req->primary_path)),
			 req->primary_path->sl);
	conn->admission.from_outside = (req->bth_pkey ^ peer->priv->identity.pkey) &
				       IPOIB_PKEY_MASK;
	/*
	 * If the REQ casts doubt on where the peer is, have the SA asked. Mark the path before
	 * adding the connection: the peer's work item must not find the connection without the
	 * mark.
	 */
	if ((conn->admission.from_outside || rcu_access_pointer(peer->path.ah)) &&
	    !ipoib_conn_leads_to_peer(conn))
		ipoib_path_mark_stale(peer);
	if (ipoib_limit_enter_half_open(conn) || ipoib_cm_add_conn(conn)) {
		ipoib_limit_leave_half_open(conn);
		kfree(conn);
		return -ENOMEM;
	}
	ipoib_peer_kick(peer);
	return 0;
}

/*
 * The listener's CM handler. Returning any error makes the CM destroy @cm_id. For -ENOMEM the CM
 * sends no REJ, so the peer repeats its REQ.
 */
static int ipoib_cm_take_req(struct ib_cm_id *cm_id, const struct ib_cm_event *event)
{
	const struct ib_cm_req_event_param *req = &event->param.req_rcvd;
	struct ipoib_addr addr __aligned(sizeof(u32));
	struct ipoib_dev *priv = cm_id->context;
	struct ipoib_offer offer;
	struct ipoib_peer *peer;
	int err;

	if (event->event != IB_CM_REQ_RECEIVED || ipoib_req_check(cm_id, event, &offer))
		return -EINVAL;

	put_unaligned_be32(offer.qpn, &addr);
	memcpy(addr.gid, &req->primary_path->dgid, sizeof(addr.gid));
	rcu_read_lock();
	peer = ipoib_peer_get(priv, &addr);
	err = IS_ERR(peer) ? -ENOMEM : ipoib_cm_accept(peer, cm_id, req, &offer);
	rcu_read_unlock();
	if (err)
		ipoib_count(priv, IPOIB_CM_REJECT_RESOURCES);
	return err;
}

/* Stops listening for REQs. Called under RTNL. Waits for CM handlers that are running. */
void ipoib_cm_unlisten(struct ipoib_dev *priv)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(priv->cm.listeners); i++) {
		if (priv->cm.listeners[i])
			ib_destroy_cm_id(priv->cm.listeners[i]);
		priv->cm.listeners[i] = NULL;
	}
}

/**
 * ipoib_cm_listen() - listen for REQs, unless the interface does so already
 * @priv: the interface
 *
 * Context: Under RTNL, while the data path runs.
 * Return: 0 or an error.
 */
int ipoib_cm_listen(struct ipoib_dev *priv)
{
	static const u64 services[] = { IPOIB_SERVICE_LINUX, IPOIB_SERVICE_RFC };
	unsigned int i;
	int err = 0;

	for (i = 0; i < ARRAY_SIZE(services) && !err && !priv->cm.listeners[i]; i++) {
		struct ib_cm_id *id = ib_create_cm_id(priv->ca, ipoib_cm_take_req, priv);

		err = PTR_ERR_OR_ZERO(id);
		if (err)
			break;
		priv->cm.listeners[i] = id;
		err = ib_cm_listen(id, cpu_to_be64(services[i] | priv->ud.qpn));
	}
	if (err)
		ipoib_cm_unlisten(priv);
	else if (i)
		ipoib_srqs_prepare(priv);
	return err;
}

/**
 * ipoib_cm_review() - have a change of settings applied by each peer that has or wants a connection
 * @priv: the interface
 *
 * Context: Any context. Does not wait.
 */
void ipoib_cm_review(struct ipoib_dev *priv)
{
	struct ipoib_peer *peer;

	/* Either this walk sees a new connection, or ipoib_cm_find_room() sees the new setting. */
	smp_mb();
	rcu_read_lock();
	list_for_each_entry_rcu(peer, &priv->peers.list, entry.node)
		if (READ_ONCE(peer->conns.count) || READ_ONCE(peer->wanted))
			ipoib_peer_kick(peer);
	rcu_read_unlock();
}

/**
 * ipoib_cm_renew() - close every connection in an orderly way
 * @priv: the interface
 *
 * Traffic then opens new connections, which have the current settings.
 *
 * Context: Any context. Does not wait.
 */
void ipoib_cm_renew(struct ipoib_dev *priv)
{
	/* Pairs with the acquire in ipoib_cm_find_room(). */
	atomic_inc_return_release(&priv->cm.epoch);
	ipoib_cm_review(priv);
}

/**
 * ipoib_cm_rebuild() - ipoib_cm_renew(), and replace the SRQs and the connections' CQs too
 * @priv: the interface
 *
 * Context: Process context. Takes ipoib_srqs.lock, but does not wait for the connections.
 */
void ipoib_cm_rebuild(struct ipoib_dev *priv)
{
	ipoib_srqs_outdate(priv);
	ipoib_cm_renew(priv);
}

/**
 * ipoib_cm_tick() - apply a lowered connection limit, and resize, free or retry the SRQs
 * @priv: the interface
 *
 * Context: The tick. Takes ipoib_srqs.lock and ipoib_limits.lock.
 */
void ipoib_cm_tick(struct ipoib_dev *priv)
{
	ipoib_limit_trim(priv);
	if (ipoib_srqs_tick(priv))
		ipoib_cm_rebuild(priv);
}

/* Called from ndo_init. */
void ipoib_cm_init(struct ipoib_dev *priv)
{
	ipoib_limits_init(priv);
	ipoib_srqs_init(priv);
}
