// SPDX-License-Identifier: GPL-2.0
/*
 * The generic netlink family that ipoibctl uses. Dumps take no snapshot: objects
 * can change while they are read under RCU.
 */
#include <linux/iopoll.h>
#include <linux/rtnetlink.h>
#include <net/genetlink.h>

#include "admin/counters.h"
#include "admin/genl.h"
#include "admin/iface.h"
#include "cm/conn.h"
#include "cm/report.h"
#include "common/monitor.h"

#define IPOIB_PORT_PATIENCE_US	(200 * USEC_PER_MSEC)

/* The position of a dump. It is kept in netlink_callback.ctx from one call to the next. */
struct ipoib_cursor {
	unsigned long id;	/* of the last peer or group sent */
	unsigned int ifindex;	/* unsigned, so that it can pass the highest index */
	int only;
};

struct ipoib_dump {
	struct sk_buff *skb;
	struct netlink_callback *cb;
	struct ipoib_cursor *cursor;
	struct ipoib_dev *priv;
};

static struct genl_family ipoib_genl_family;
static bool ipoib_owns_family;

static int ipoib_put_tally(struct sk_buff *skb, int packets_type, const struct ipoib_tally *tally)
{
	return nla_put_u64_64bit(skb, packets_type, tally->packets, IPOIB_A_PAD) ?:
	       nla_put_u64_64bit(skb, packets_type + 1, tally->bytes, IPOIB_A_PAD);
}

static int ipoib_put_age(struct sk_buff *skb, int type, unsigned long since)
{
	u64 ms = jiffies64_to_msecs(max_t(long, jiffies - since, 0));

	return nla_put_u32(skb, type, min_t(u64, ms, U32_MAX));
}

static int ipoib_put_nonzero(struct sk_buff *skb, int type, u32 value)
{
	return value ? nla_put_u32(skb, type, value) : 0;
}

static int ipoib_put_errno(struct sk_buff *skb, const char *what, int err)
{
	char text[IPOIB_ERROR_LEN];

	snprintf(text, sizeof(text), "%s: %pe", what, ERR_PTR(err));
	return err ? nla_put_string(skb, IPOIB_A_LAST_ERROR, text) : 0;
}

static int ipoib_put_ud_path(struct sk_buff *skb, const char *why_verbs)
{
	if (!why_verbs)
		return nla_put_string(skb, IPOIB_A_UD_PATH, "accelerated");
	return nla_put_string(skb, IPOIB_A_UD_PATH, "verbs") ?:
	       nla_put_string(skb, IPOIB_A_UD_PATH_REASON, why_verbs);
}

static int ipoib_put_membership(struct sk_buff *skb, const struct ipoib_port_facts *facts)
{
	if (!READ_ONCE(facts->has_pkey))
		return 0;
	return nla_put_string(skb, IPOIB_A_MEMBERSHIP,
			      READ_ONCE(facts->full_member) ? "full" : "limited");
}

/* The UD QP's ring has a @queue of -1. */
static int ipoib_put_ring(struct sk_buff *skb, int queue, struct ipoib_ring_counts counts)
{
	struct nlattr *nest = nla_nest_start(skb, IPOIB_A_RING);

	if (!nest || (queue >= 0 && nla_put_u32(skb, IPOIB_A_QUEUE, queue)) ||
	    nla_put_u32(skb, IPOIB_A_BUFFERS, counts.buffers) ||
	    nla_put_u32(skb, IPOIB_A_BUFFERS_USED, counts.used) ||
	    nla_put_u64_64bit(skb, IPOIB_A_RAN_EMPTY, counts.empty, IPOIB_A_PAD))
		return -EMSGSIZE;

	nla_nest_end(skb, nest);
	return 0;
}

static int ipoib_put_rings(struct sk_buff *skb, struct ipoib_dev *priv)
{
	int queue, err = nla_put_u32(skb, IPOIB_A_RING_SIZE, READ_ONCE(priv->config.rx_ring));

	if (!err && ipoib_ud_qp_receives(priv))
		err = ipoib_put_ring(skb, -1, ipoib_counters_of_ud_ring(priv));
	for (queue = 0; !err && queue < READ_ONCE(priv->config.channels); queue++)
		err = ipoib_put_ring(skb, queue, ipoib_counters_of_queue_ring(priv, queue));
	return err;
}

static int ipoib_fill_status(struct sk_buff *skb, void *object)
{
	struct ipoib_dev *priv = object;
	const struct ipoib_config *config = &priv->config;
	const struct ipoib_port *port = &priv->port;
	enum ipoib_link_state state = READ_ONCE(port->state);
	struct net_device *dev = priv->dev;

	return nla_put(skb, IPOIB_A_ADDRESS, INFINIBAND_ALEN, dev->dev_addr) ?:
	       nla_put_string(skb, IPOIB_A_DEVICE, dev_name(&priv->ca->dev)) ?:
	       nla_put_u32(skb, IPOIB_A_PORT, priv->port_num) ?:
	       ipoib_put_nonzero(skb, IPOIB_A_LID, READ_ONCE(port->lid)) ?:
	       nla_put_u32(skb, IPOIB_A_PKEY, READ_ONCE(priv->identity.pkey)) ?:
	       nla_put_string(skb, IPOIB_A_MODE, ipoib_mode_name(READ_ONCE(config->connected))) ?:
	       nla_put_string(skb, IPOIB_A_TRANSPORT,
			      ipoib_cm_transport_name(READ_ONCE(config->transport))) ?:
	       nla_put_u32(skb, IPOIB_A_MTU, READ_ONCE(dev->mtu)) ?:
	       nla_put_u32(skb, IPOIB_A_UD_MTU, READ_ONCE(port->ud_mtu)) ?:
	       nla_put_u32(skb, IPOIB_A_MAX_MTU, ipoib_port_max_mtu(priv)) ?:
	       nla_put_u32(skb, IPOIB_A_CARRIER, netif_carrier_ok(dev)) ?:
	       nla_put_string(skb, IPOIB_A_STATE, ipoib_link_state_name(state)) ?:
	       nla_put_string(skb, IPOIB_A_REASON, ipoib_link_state_reason(state)) ?:
	       nla_put_u32(skb, IPOIB_A_QUEUES, READ_ONCE(config->channels)) ?:
	       nla_put_u32(skb, IPOIB_A_PEERS, READ_ONCE(priv->peers.count)) ?:
	       nla_put_u32(skb, IPOIB_A_CONNECTIONS, READ_ONCE(priv->limits.count)) ?:
	       nla_put_u32(skb, IPOIB_A_GROUPS, READ_ONCE(priv->mcast.count)) ?:
	       nla_put_string(skb, IPOIB_A_DRIVER_VERSION, IPOIB_VERSION) ?:
	       ipoib_put_ud_path(skb, priv->ud.why_verbs) ?:
	       ipoib_put_membership(skb, &port->facts) ?:
	       ipoib_put_rings(skb, priv) ?:
	       ipoib_put_errno(skb, "connected mode is unavailable", READ_ONCE(port->cm_error));
}

static int ipoib_fill_conn(struct sk_buff *skb, const struct ipoib_conn *conn)
{
	struct nlattr *nest = nla_nest_start(skb, IPOIB_A_CONNECTION);

	if (!nest || ipoib_report_put_conn(skb, conn) ||
	    ipoib_put_nonzero(skb, IPOIB_A_MTU, conn->hs.mtu) ||
	    nla_put_u32(skb, IPOIB_A_CAPS, conn->hs.mtu ? READ_ONCE(conn->hs.caps) : 0) ||
	    ipoib_put_age(skb, IPOIB_A_IDLE_MS, ipoib_conn_last_used(conn)) ||
	    ipoib_put_tally(skb, IPOIB_A_TX_PACKETS, &conn->sq.sent) ||
	    ipoib_put_tally(skb, IPOIB_A_RX_PACKETS, &conn->received))
		return -EMSGSIZE;

	nla_nest_end(skb, nest);
	return 0;
}

static const char *ipoib_peer_state_name(struct ipoib_peer *peer)
{
	struct ipoib_conn *conn;

	if (rcu_access_pointer(peer->route.any))
		return "connected";
	ipoib_for_each_conn(conn, peer)
		if (READ_ONCE(conn->state) < IPOIB_CONN_ESTABLISHED)
			return "connecting";
	if (!rcu_access_pointer(peer->path.ah))
		return "no-path";
	return READ_ONCE(peer->retry.failures) ? "backing-off" : "datagram";
}

/*
 * The caller holds the peer's lock, which keeps the traffic of a closing connection from being
 * counted twice, or not at all.
 */
static int ipoib_fill_peer_history(struct sk_buff *skb, struct ipoib_peer *peer)
{
	struct ipoib_tally sent = peer->conns.sent;
	struct ipoib_tally received = peer->conns.received;
	struct ipoib_path *path;
	struct ipoib_conn *conn;

	lockdep_assert_held(&peer->lock);

	ipoib_for_each_path(path, peer) {
		struct ipoib_tally datagrams = ipoib_ah_sent(rcu_dereference(path->ah));

		ipoib_tally_add(&sent, datagrams.packets, datagrams.bytes);
	}
	ipoib_for_each_conn(conn, peer) {
		ipoib_tally_add(&sent, conn->sq.sent.packets, conn->sq.sent.bytes);
		ipoib_tally_add(&received, conn->received.packets, conn->received.bytes);
	}
	if (peer->error_what &&
	    nla_put_u64_64bit(skb, IPOIB_A_ERROR_AGE_MS,
			      ktime_ms_delta(ktime_get(), peer->error_at), IPOIB_A_PAD))
		return -EMSGSIZE;
	return ipoib_peer_put_error(skb, peer) ?:
	       ipoib_put_tally(skb, IPOIB_A_TX_PACKETS, &sent) ?:
	       ipoib_put_tally(skb, IPOIB_A_RX_PACKETS, &received);
}

/* The send rings are read without their locks, so a figure can be one completion behind. */
static int ipoib_fill_congestion(struct sk_buff *skb, struct ipoib_peer *peer)
{
	u64 waited = READ_ONCE(peer->held_for) + peer->conns.waited, round_trip = 0;
	unsigned int waiting = ipoib_hold_count(&peer->hold), in_flight = 0;
	struct ipoib_conn *conn;

	lockdep_assert_held(&peer->lock);

	ipoib_for_each_conn(conn, peer) {
		const struct ipoib_sq *sq = &conn->sq;
		/*
		 * The ring's head and tail can move between the two reads, so this can be negative.
		 */
		int awaited = ipoib_sq_is_busy(sq) ? data_race(ipoib_sq_awaited(sq)) : 0;

		waited += READ_ONCE(sq->waited) + (awaited > 0 ? ipoib_sq_current_wait(sq) : 0);
		waiting += READ_ONCE(sq->fq.count) + skb_queue_len_lockless(&sq->backlog);
		in_flight += max(awaited, 0);
		/* Only RC measures a round trip: a UC send completes without an acknowledgment. */
		if (conn->transport == IPOIB_RC && ipoib_conn_is_live(conn))
			round_trip = max(round_trip, READ_ONCE(sq->window.round_trip));
	}
	return nla_put_u64_64bit(skb, IPOIB_A_WAITED_MS, jiffies64_to_msecs(waited), IPOIB_A_PAD) ?:
	       nla_put_u32(skb, IPOIB_A_WAITING, waiting) ?:
	       nla_put_u32(skb, IPOIB_A_IN_FLIGHT, in_flight) ?:
	       ipoib_put_nonzero(skb, IPOIB_A_ROUND_TRIP_US,
				 DIV_ROUND_UP_ULL(round_trip, NSEC_PER_USEC)) ?:
	       nla_put_u64_64bit(skb, IPOIB_A_TX_DROPPED, atomic_long_read(&peer->tx_dropped),
				 IPOIB_A_PAD) ?:
	       nla_put_u64_64bit(skb, IPOIB_A_RX_DROPPED, atomic_long_read(&peer->rx_dropped),
				 IPOIB_A_PAD) ?:
	       ipoib_put_age(skb, IPOIB_A_SILENT_MS, READ_ONCE(peer->last_heard));
}

/*
 * Returns the nominal speed in Mbit/s of an enum ib_rate, or 0 if the rate is unknown.
 * ib_rate_to_mbps() does not suit, because it gives the signalling rate, which no other tool shows.
 * The table uses numbers because older kernels lack the names of the later rates.
 */
static u32 ipoib_nominal_mbps(u8 rate)
{
	static const u32 mbps[] = {
		[2] = 2500, 10000, 30000, 5000, 20000, 40000, 60000, 80000, 120000,
		[11] = 14000, 56000, 112000, 168000, 25000, 100000, 200000, 300000,
		[19] = 28000, 50000, 400000, 600000, 800000,
		[25] = 1600000,
	};

	return rate < ARRAY_SIZE(mbps) ? mbps[rate] : 0;
}

static int ipoib_fill_path(struct sk_buff *skb, const struct ipoib_path *path)
{
	/* Pairs with the release in ipoib_path_install(). */
	u16 mtu = smp_load_acquire(&path->mtu);

	if (!mtu)
		return 0;
	return nla_put_u32(skb, IPOIB_A_PATH_MTU, mtu) ?:
	       nla_put_u32(skb, IPOIB_A_SL, READ_ONCE(path->sl)) ?:
	       ipoib_put_nonzero(skb, IPOIB_A_RATE_MBPS, ipoib_nominal_mbps(READ_ONCE(path->rate)));
}

static int ipoib_fill_peer(struct sk_buff *skb, void *object)
{
	struct ipoib_peer *peer = object;
	struct ipoib_conn *conn = rcu_dereference(peer->route.any);
	bool on_conn = conn && READ_ONCE(peer->priv->config.connected);
	int err;

	spin_lock_bh(&peer->lock);
	err = ipoib_peer_put_address(skb, peer) ?:
	      ipoib_put_nonzero(skb, IPOIB_A_LID, READ_ONCE(peer->path.dlid)) ?:
	      nla_put_string(skb, IPOIB_A_STATE, ipoib_peer_state_name(peer)) ?:
	      nla_put_string(skb, IPOIB_A_TRANSPORT,
			     ipoib_transport_name(on_conn ? conn->transport : IPOIB_UD)) ?:
	      nla_put_u32(skb, IPOIB_A_MTU, on_conn ? conn->hs.mtu : peer->priv->port.ud_mtu) ?:
	      nla_put_u32(skb, IPOIB_A_CAPS, conn ? conn->hs.caps : 0) ?:
	      nla_put_u32(skb, IPOIB_A_HELD, ipoib_hold_count(&peer->hold)) ?:
	      ipoib_put_age(skb, IPOIB_A_IDLE_MS, READ_ONCE(peer->last_used)) ?:
	      ipoib_fill_path(skb, &peer->path) ?:
	      ipoib_fill_congestion(skb, peer) ?:
	      ipoib_fill_peer_history(skb, peer);
	ipoib_for_each_conn(conn, peer)
		err = err ?: ipoib_fill_conn(skb, conn);
	spin_unlock_bh(&peer->lock);
	return err;
}

static const char *ipoib_group_state_name(const struct ipoib_group *group, int error)
{
	if (READ_ONCE(group->join.joined))
		return "joined";
	/* -ENETRESET only says that a new subnet manager must be told of the join. */
	return error && error != -ENETRESET ? "failed" : "joining";
}

static int ipoib_fill_group(struct sk_buff *skb, void *object)
{
	struct ipoib_group *group = object;
	const struct ipoib_ah *ah = rcu_dereference(group->join.ah);
	struct ipoib_tally sent = ipoib_ah_sent(ah);
	int error = READ_ONCE(group->join.error);
	struct ipoib_addr addr;

	put_unaligned_be32(IPOIB_QPN_MASK, &addr);
	memcpy(addr.gid, &group->mgid, sizeof(addr.gid));
	return nla_put(skb, IPOIB_A_ADDRESS, sizeof(addr), &addr) ?:
	       ipoib_put_nonzero(skb, IPOIB_A_LID, READ_ONCE(group->join.mlid)) ?:
	       nla_put_string(skb, IPOIB_A_STATE, ipoib_group_state_name(group, error)) ?:
	       nla_put_string(skb, IPOIB_A_ROLE, group->subscribed ? "full" : "send-only") ?:
	       nla_put_u32(skb, IPOIB_A_HELD, ipoib_hold_count(&group->hold)) ?:
	       ipoib_put_age(skb, IPOIB_A_IDLE_MS, READ_ONCE(group->last_used)) ?:
	       ipoib_put_tally(skb, IPOIB_A_TX_PACKETS, &sent) ?:
	       ipoib_put_errno(skb, "join", error);
}

static int ipoib_dump_object(struct ipoib_dump *dump, ipoib_fill_t fill, void *object,
			     unsigned long id)
{
	const struct genlmsghdr *request = nlmsg_data(dump->cb->nlh);
	struct net_device *dev = dump->priv->dev;
	struct sk_buff *skb = dump->skb;
	void *header;

	if (id <= dump->cursor->id)
		return 0;

	header = genlmsg_put(skb, NETLINK_CB(dump->cb->skb).portid, dump->cb->nlh->nlmsg_seq,
			     &ipoib_genl_family, NLM_F_MULTI, request->cmd);
	if (!header)
		return -EMSGSIZE;
	if (nla_put_u32(skb, IPOIB_A_IFINDEX, dev->ifindex) ||
	    nla_put_string(skb, IPOIB_A_IFNAME, dev->name) || fill(skb, object)) {
		genlmsg_cancel(skb, header);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	dump->cursor->id = id;
	return 0;
}

/* The first byte of an address holds flags, which do not tell peers apart. */
static bool ipoib_dump_wants(const struct nlattr *only, const struct ipoib_peer *peer)
{
	return !READ_ONCE(peer->retired) &&
	       (!only || !memcmp(nla_data(only) + 1, (u8 *)&peer->addr + 1, INFINIBAND_ALEN - 1));
}

static int ipoib_dump_interface(struct ipoib_dump *dump)
{
	const struct nlattr *only = nlmsg_find_attr(dump->cb->nlh, GENL_HDRLEN, IPOIB_A_ADDRESS);
	const struct genlmsghdr *request = nlmsg_data(dump->cb->nlh);
	struct ipoib_group *group;
	struct ipoib_peer *peer;

	if (request->cmd == IPOIB_CMD_GET_STATUS)
		return ipoib_dump_object(dump, ipoib_fill_status, dump->priv, 1);

	if (request->cmd == IPOIB_CMD_GET_PEERS) {
		list_for_each_entry_rcu(peer, &dump->priv->peers.list, entry.node)
			if (ipoib_dump_wants(only, peer) &&
			    ipoib_dump_object(dump, ipoib_fill_peer, peer, peer->entry.id))
				return -EMSGSIZE;
		return 0;
	}
	list_for_each_entry_rcu(group, &dump->priv->mcast.list, node)
		if (ipoib_dump_object(dump, ipoib_fill_group, group, group->id))
			return -EMSGSIZE;
	return 0;
}

/* The interface with the lowest index that the dump has not finished. */
static struct ipoib_dev *ipoib_dump_next(struct net *net, const struct ipoib_cursor *cursor)
{
	struct ipoib_dev *priv, *next = NULL;

	list_for_each_entry_rcu(priv, &ipoib_interfaces, node) {
		int ifindex = priv->dev->ifindex;

		if (net_eq(dev_net(priv->dev), net) && ifindex >= cursor->ifindex &&
		    (!cursor->only || ifindex == cursor->only) &&
		    (!next || ifindex < next->dev->ifindex))
			next = priv;
	}
	return next;
}

static int ipoib_genl_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct ipoib_dump dump = { .skb = skb, .cb = cb, .cursor = (void *)cb->ctx };
	int err = 0;

	rcu_read_lock();
	while (!err && (dump.priv = ipoib_dump_next(sock_net(skb->sk), dump.cursor))) {
		if (dump.cursor->ifindex != dump.priv->dev->ifindex)
			dump.cursor->id = 0;
		dump.cursor->ifindex = dump.priv->dev->ifindex;
		err = ipoib_dump_interface(&dump);
		if (!err) {
			dump.cursor->ifindex++;
			dump.cursor->id = 0;
		}
	}
	rcu_read_unlock();
	return skb->len ?: err;
}

static bool ipoib_genl_awaits_ports(struct net *net)
{
	struct ipoib_dev *priv;
	bool awaits = false;

	rcu_read_lock();
	list_for_each_entry_rcu(priv, &ipoib_interfaces, node)
		awaits |= READ_ONCE(priv->port.is_awaited) && net_eq(dev_net(priv->dev), net);
	rcu_read_unlock();
	return awaits;
}

/*
 * Refreshes the state of the ports that are not active, before a status dump. Many adapters raise
 * no event for a port until a subnet manager has activated the port, so the adapter has to be
 * asked. If the adapter's answer is late, the dump shows the last known state.
 */
static void ipoib_genl_ask_idle_ports(struct net *net)
{
	struct ipoib_dev *priv;
	bool awaits;

	/* RTNL keeps an interface from cancelling the port's work item while this queues it. */
	if (!rtnl_trylock())
		return;
	list_for_each_entry(priv, &ipoib_interfaces, node) {
		if (net_eq(dev_net(priv->dev), net) &&
		    (priv->port.state == IPOIB_LINK_PORT_DOWN ||
		     priv->port.state == IPOIB_LINK_NO_SM)) {
			WRITE_ONCE(priv->port.is_awaited, true);
			ipoib_port_notify(priv, IPOIB_PORT_ASK);
		}
	}
	rtnl_unlock();
	read_poll_timeout(ipoib_genl_awaits_ports, awaits, !awaits, USEC_PER_MSEC,
			  IPOIB_PORT_PATIENCE_US, false, net);
}

static int ipoib_genl_start(struct netlink_callback *cb)
{
	const struct nlattr *only = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, IPOIB_A_IFINDEX);
	const struct nlattr *addr = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, IPOIB_A_ADDRESS);
	const struct genlmsghdr *request = nlmsg_data(cb->nlh);
	struct ipoib_cursor *cursor = (void *)cb->ctx;
	bool found;

	BUILD_BUG_ON(sizeof(*cursor) > sizeof(cb->ctx));
	if (addr && (request->cmd != IPOIB_CMD_GET_PEERS || nla_len(addr) != INFINIBAND_ALEN)) {
		NL_SET_ERR_MSG(cb->extack, "Only a dump of peers takes an address, of 20 bytes");
		return -EINVAL;
	}
	/*
	 * A peer with over 100 connections needs a larger skb than this. Netlink allocates a larger
	 * skb for a reader that receives into a buffer of 32 KiB.
	 */
	cb->min_dump_alloc = SZ_16K;
	if (request->cmd == IPOIB_CMD_GET_STATUS)
		ipoib_genl_ask_idle_ports(sock_net(cb->skb->sk));
	if (!only)
		return 0;

	cursor->only = nla_get_u32(only);
	rcu_read_lock();
	found = cursor->only && ipoib_dump_next(sock_net(cb->skb->sk), cursor);
	rcu_read_unlock();
	if (!found)
		NL_SET_ERR_MSG(cb->extack, "Not an interface of this IPoIB driver");
	return found ? 0 : -ENODEV;
}

static int ipoib_genl_reset_on(struct genl_info *info, int ifindex, const struct ipoib_addr *addr)
{
	struct ipoib_dev *priv = ipoib_iface_find(__dev_get_by_index(genl_info_net(info), ifindex));
	int err;

	ASSERT_RTNL();

	if (!priv) {
		GENL_SET_ERR_MSG(info, "Not an interface of this IPoIB driver");
		return -ENODEV;
	}
	err = ipoib_peer_reset(priv, addr);
	if (err)
		GENL_SET_ERR_MSG(info, "The interface has no such peer");
	return err;
}

static int ipoib_genl_reset(struct sk_buff *skb, struct genl_info *info)
{
	const struct nlattr *ifindex = info->attrs[IPOIB_A_IFINDEX];
	const struct nlattr *addr = info->attrs[IPOIB_A_ADDRESS];
	int err;

	if (!ifindex || !addr || nla_len(addr) != INFINIBAND_ALEN) {
		GENL_SET_ERR_MSG(info, "An interface index and a 20-byte address are needed");
		return -EINVAL;
	}
	rtnl_lock();
	err = ipoib_genl_reset_on(info, nla_get_u32(ifindex), nla_data(addr));
	rtnl_unlock();
	return err;
}

static const struct nla_policy ipoib_genl_policy[IPOIB_A_ADDRESS + 1] = {
	[IPOIB_A_IFINDEX] = { .type = NLA_U32 },
	[IPOIB_A_ADDRESS] = { .type = NLA_BINARY, .len = INFINIBAND_ALEN },
};

static const struct genl_ops ipoib_genl_ops[] = {
	{ .cmd = IPOIB_CMD_GET_STATUS, .start = ipoib_genl_start, .dumpit = ipoib_genl_dump },
	{ .cmd = IPOIB_CMD_GET_PEERS, .start = ipoib_genl_start, .dumpit = ipoib_genl_dump },
	{ .cmd = IPOIB_CMD_GET_GROUPS, .start = ipoib_genl_start, .dumpit = ipoib_genl_dump },
	/*
	 * The administrator of a container that has the interface may reset a peer, because the
	 * same administrator could drop all peers by taking the interface down.
	 */
	{ .cmd = IPOIB_CMD_RESET_PEER, .doit = ipoib_genl_reset, .flags = GENL_UNS_ADMIN_PERM },
};

static const struct genl_multicast_group ipoib_genl_groups[] = {
	{ .name = IPOIB_GENL_MONITOR },
};

static struct genl_family ipoib_genl_family __ro_after_init = {
	.name = IPOIB_GENL_NAME,
	.version = IPOIB_GENL_VERSION,
	.module = THIS_MODULE,
	.netnsok = true,
	.parallel_ops = true,
	.policy = ipoib_genl_policy,
	.maxattr = IPOIB_A_ADDRESS,
	.ops = ipoib_genl_ops,
	.n_ops = ARRAY_SIZE(ipoib_genl_ops),
	.mcgrps = ipoib_genl_groups,
	.n_mcgrps = ARRAY_SIZE(ipoib_genl_groups),
};

/*
 * Registers the generic netlink family at module load. If another build of this driver has
 * registered the family already, this succeeds without it.
 */
int ipoib_genl_register(void)
{
	int err = genl_register_family(&ipoib_genl_family);

	ipoib_owns_family = !err;
	if (!err)
		ipoib_monitor_init(&ipoib_genl_family);
	if (err != -EEXIST)
		return err;

	pr_notice("another build of this driver is loaded; ipoibctl shows only that one\n");
	return 0;
}

void ipoib_genl_unregister(void)
{
	if (ipoib_owns_family)
		genl_unregister_family(&ipoib_genl_family);
}
