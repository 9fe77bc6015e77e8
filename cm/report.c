// SPDX-License-Identifier: GPL-2.0
/* Describing a connection on netlink. */
#include <net/netlink.h>

#include "cm/report.h"
#include "common/monitor.h"

struct ipoib_conn_change {
	const struct ipoib_conn *conn;
	enum ipoib_conn_state old;
};

/*
 * Adds a connection's state, and the attributes that distinguish it from the peer's other
 * connections, to the netlink message @skb. Called under RCU or in the peer's work item. Returns 0
 * or -EMSGSIZE.
 */
int ipoib_report_put_conn(struct sk_buff *skb, const struct ipoib_conn *conn)
{
	u32 qpn = conn->qp.num;

	return nla_put_string(skb, IPOIB_A_STATE, ipoib_conn_state_name(READ_ONCE(conn->state))) ?:
	       nla_put_string(skb, IPOIB_A_TRANSPORT, ipoib_transport_name(conn->transport)) ?:
	       nla_put_string(skb, IPOIB_A_ROLE, conn->active ? "active" : "passive") ?:
	       nla_put_u32(skb, IPOIB_A_QUEUE, conn->queue) ?:
	       nla_put_u32(skb, IPOIB_A_QOS_CLASS, conn->qos) ?:
	       nla_put_u32(skb, IPOIB_A_SL, conn->sl) ?:
	       nla_put_u32(skb, IPOIB_A_LID, conn->lid) ?:
	       (qpn ? nla_put_u32(skb, IPOIB_A_QPN, qpn) : 0);
}

static int ipoib_report_fill_change(struct sk_buff *skb, void *object)
{
	const struct ipoib_conn_change *change = object;

	return ipoib_peer_put_address(skb, change->conn->peer) ?:
	       nla_put_string(skb, IPOIB_A_OLD_STATE, ipoib_conn_state_name(change->old)) ?:
	       ipoib_report_put_conn(skb, change->conn);
}

/* Tells netlink listeners that @conn has left the state @old. */
void ipoib_report_conn(const struct ipoib_conn *conn, enum ipoib_conn_state old)
{
	struct ipoib_conn_change change = { .conn = conn, .old = old };

	ipoib_monitor_report(conn->peer->priv->dev, IPOIB_CMD_CONNECTION_NTF,
			     ipoib_report_fill_change, &change);
}
