/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An accelerated netdev in the manner of hfi1: the adapter's side of struct rdma_netdev. The ULP
 * is the IPoIB driver.
 *
 * A netdev's settings change only in its operations, which the ULP serializes. The engine and the
 * NAPIs read them only between ibsim_channels_start() and ibsim_channels_stop().
 * Lock order: a transmit queue's lock, ibsim_lock.
 */
#ifndef IBSIM_NETDEV_H
#define IBSIM_NETDEV_H

#include "ibsim.h"

#include <linux/netdevice.h>

/* More than either ULP keeps for an interface. */
#define IBSIM_POISON_BYTES	16384

/* A slot of a transmit ring. */
struct ibsim_send {
	struct sk_buff *skb;
	struct rdma_ah_attr ah;
	u32 remote_qpn, qkey;
	bool failed;
};

/* The transmit rings of all of a netdev's channels, one after the other. */
struct ibsim_rings {
	size_t bytes;
	struct ibsim_send slots[];
};

/* A transmit ring and a receive ring, with their interrupt and their NAPI. */
struct ibsim_channel {
	struct ibsim_netdev *netdev;
	struct napi_struct napi;
	struct ibsim_irq irq;
	struct ibsim_send *ring;
	u32 index;

	/* Under the transmit queue's lock. freed <= done <= rung <= posted. */
	unsigned long posted;
	/* rung + 1 if the watch last found rung behind, or else 0. */
	unsigned long suspect;
	bool stopped;

	/* Under ibsim_lock. rung changes under the transmit queue's lock too. */
	unsigned long rung, done;
	struct list_head turn;
	struct sk_buff_head buffers, arrived;
	bool armed;

	/* The NAPI's. */
	unsigned long freed;
};

enum ibsim_stage { IBSIM_SET_UP, IBSIM_INITIALIZED, IBSIM_UNINITIALIZED };

/* What the rings are made from. */
struct ibsim_layout {
	u32 channels, tx_size, rx_size, mtu;
};

/* Apart from the net_device, so that it can be reported after the ULP has freed that. */
struct ibsim_netdev {
	struct net_device *dev;
	struct ibsim_adapter *adapter;
	/* The engine serves the transmit rings in its name. It has no number. */
	struct ibsim_qp hidden;
	struct ibsim_layout layout;
	struct ibsim_rings *rings;
	struct delayed_work doorbell_watch;
	u32 qkey;
	bool has_id, open;
	/* The rings exist. Senders read it with BHs off. */
	bool sending;

	/* Under ibsim_lock. */
	struct list_head node;
	enum ibsim_stage stage;
	/* The QP that the wire sees: the hidden one, or the ULP's while the netdev is open. */
	struct ibsim_qp *qp;
	/* The channels that have rung sends. */
	struct list_head turns;
	u32 pending;
	bool receiving;

	const struct net_device_ops *inner_ops;
	u32 steered_qpn;
	u16 pkey;

	struct ibsim_channel channels[];
};

/* The net_device's private area. */
struct ibsim_private {
	struct rdma_netdev rn;
	u8 poison[IBSIM_POISON_BYTES];
	struct ibsim_adapter *adapter;
	/* NULL once the destructor has run. */
	struct ibsim_netdev *netdev;
};

static inline struct ibsim_netdev *to_netdev(const struct net_device *dev)
{
	return ((struct ibsim_private *)netdev_priv(dev))->netdev;
}

static inline u32 ibsim_largest_mtu(const struct ibsim_netdev *netdev)
{
	return opa_mtu_enum_to_int(ibsim_flavour_mtu(&netdev->adapter->flavour));
}

static inline struct netdev_queue *ibsim_tx_queue(const struct ibsim_channel *channel)
{
	return netdev_get_tx_queue(channel->netdev->dev, channel->index);
}

static inline struct ibsim_send *ibsim_ring_slot(const struct ibsim_channel *channel,
						 unsigned long n)
{
	return &channel->ring[n & (channel->netdev->layout.tx_size - 1)];
}

#define ibsim_misuse(netdev, format, ...) \
	ibsim_violation((netdev)->adapter, "netdev: " format, ##__VA_ARGS__)

/* netdev.c */
struct ibsim_netdev *ibsim_netdev_create(struct ib_device *device, u32 port,
					 struct net_device *dev, u32 channels);
struct ibsim_netdev *ibsim_netdev_to_destroy(struct net_device *dev);
void ibsim_netdev_destroy(struct ibsim_netdev *netdev);
int ibsim_netdev_may_init(struct ibsim_netdev *netdev);
int ibsim_netdev_may_open(struct ibsim_netdev *netdev);
void ibsim_netdev_set_stage(struct ibsim_netdev *netdev, enum ibsim_stage stage);
bool ibsim_netdev_takes_id(struct ibsim_netdev *netdev, int index);
void ibsim_check_poison(struct ibsim_netdev *netdev);

/* netdev_channel.c */
void ibsim_channels_add(struct ibsim_netdev *netdev);
void ibsim_channels_remove(struct ibsim_netdev *netdev);
struct ibsim_rings *ibsim_rings_alloc(struct ibsim_netdev *netdev);
void ibsim_rings_free(struct ibsim_netdev *netdev, struct ibsim_rings *rings);
void ibsim_channels_start(struct ibsim_netdev *netdev, struct ibsim_rings *rings);
struct ibsim_rings *ibsim_channels_stop(struct ibsim_netdev *netdev);
void ibsim_channel_notify(struct ibsim_channel *channel);

/* netdev_hfi1.c */
int ibsim_hfi1_setup(struct ib_device *device, port_t port, struct net_device *dev, void *unused);

/* netdev_rules.c */
struct ibsim_channel *ibsim_channel_for(struct ibsim_netdev *netdev, const struct sk_buff *skb);
bool ibsim_may_send(struct ibsim_channel *channel, const struct sk_buff *skb, struct ib_ah *ah);
void ibsim_watch_doorbells(struct work_struct *work);
void ibsim_report_unrung(struct ibsim_channel *channel);

/* netdev_rx.c */
int ibsim_deliver_arrivals(struct ibsim_channel *channel, int budget);
void ibsim_stop_receiving(struct ibsim_netdev *netdev);

/* netdev_tx.c */
int ibsim_netdev_send(struct net_device *dev, struct sk_buff *skb, struct ib_ah *ah, u32 qpn);
void ibsim_ring_doorbell(struct ibsim_channel *channel);
void ibsim_reap_sends(struct ibsim_channel *channel, int budget);
void ibsim_discard_sends(struct ibsim_netdev *netdev);

#endif
