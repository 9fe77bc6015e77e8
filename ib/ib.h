/* SPDX-License-Identifier: GPL-2.0 */
/* ipoib_ib.c: datagrams, on either back end. */
#ifndef IPOIB_IB_H
#define IPOIB_IB_H

#include <linux/ethtool.h>
#include <rdma/ib_verbs.h>

struct ipoib_dev;

/* What the back end can do. Changes under RTNL, while the data path is stopped. */
struct ipoib_ud {
	u32 qpn;			/* in the interface's address */
	netdev_features_t offloads;	/* checksums and TSO that the back end can do */
	unsigned int max_sge;
	bool sees_senders;		/* each datagram passes netdev/rx.c, with its LID */
	bool shares_queues;		/* a provider, even if set aside, numbers the queues */
	bool stamps_sends;		/* the back end takes software transmit timestamps */
	const struct ethtool_ops *ethtool;	/* the back end's own operations; never NULL */
	const char *why_verbs;		/* why plain verbs are used; NULL if a provider is */
};

/* What a netdev must be allocated with. */
struct ipoib_room {
	size_t reserved;		/* bytes of private area before struct ipoib_dev */
	unsigned int tx_queues;
	unsigned int rx_queues;
};

int ipoib_ib_init(struct ipoib_dev *priv, int (*poll)(struct napi_struct *, int));

struct ipoib_room ipoib_ud_room(struct ib_device *ca, u32 port);
void ipoib_ud_choose(struct ipoib_dev *priv);
void ipoib_ud_release(struct ipoib_dev *priv);
int ipoib_ud_create(struct ipoib_dev *priv);
void ipoib_ud_destroy(struct ipoib_dev *priv);

bool ipoib_ud_is_outdated(const struct ipoib_dev *priv);
bool ipoib_ud_will_be_outdated(const struct ipoib_dev *priv);
void ipoib_ud_wake_children(struct ipoib_dev *priv);
int ipoib_ud_renew(struct ipoib_dev *priv);
int ipoib_ud_start(struct ipoib_dev *priv);
int ipoib_ud_restart(struct ipoib_dev *priv, bool stalled);
void ipoib_ud_stop(struct ipoib_dev *priv, bool drain);
int ipoib_ud_close(struct ipoib_dev *priv, bool at_once);
void ipoib_ud_reread_pkey(struct ipoib_dev *priv);
int ipoib_ud_set_mtu(struct ipoib_dev *priv, unsigned int mtu);
int ipoib_ud_attach(struct ipoib_dev *priv, union ib_gid *mgid, u16 lid, const u32 *qkey);
int ipoib_ud_detach(struct ipoib_dev *priv, union ib_gid *mgid, u16 lid);

void ipoib_ud_send(struct ipoib_dev *priv, struct sk_buff_head *frames, unsigned int queue,
		   bool doorbell);
void ipoib_ud_send_fence(struct ipoib_dev *priv, struct sk_buff *skb, unsigned int queue);
void ipoib_ud_report_timeout(struct ipoib_dev *priv, unsigned int queue);
void ipoib_ud_read_stats(struct ipoib_dev *priv, struct rtnl_link_stats64 *stats);

#endif
