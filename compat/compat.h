/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the supported kernels. Each difference is found by a compile probe
 * (compat/probes.sh), because version numbers say nothing about backports.
 */
#ifndef IPOIB_COMPAT_H
#define IPOIB_COMPAT_H

#include <net/rtnetlink.h>
#include <net/udp.h>
#include <rdma/ib_verbs.h>

#include "ipoib_probes.h"
#include "compat/backports.h"
#include "compat/ethtool.h"
#include "compat/lock.h"
#include "compat/pool.h"
#include "compat/queues.h"
#include "compat/vendor.h"

#ifdef IPOIB_HAVE_NET_GSO_H
#include <net/gso.h>
#endif

#ifdef IPOIB_HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* Defines fn_compat(), a path query's callback that calls @fn without the number of paths. */
#if defined(IPOIB_HAVE_SIGNED_PATH_COUNT)
#define IPOIB_PATH_COUNT int count,
#elif defined(IPOIB_HAVE_UNSIGNED_PATH_COUNT)
#define IPOIB_PATH_COUNT unsigned int count,
#else
#define IPOIB_PATH_COUNT
#endif
#define IPOIB_DEFINE_PATH_CALLBACK(fn)								\
static void fn##_compat(int status, struct sa_path_rec *rec, IPOIB_PATH_COUNT void *context)	\
{												\
	fn(status, rec, context);								\
}

#ifdef IPOIB_HAVE_WIDE_PORT_NUMBERS
#define ipoib_port_num_t u32
#else
#define ipoib_port_num_t u8
#endif

/*
 * The namespace in which the RDMA stack's own IPoIB driver creates a port's interface. That driver
 * has used the adapter's namespace for as long as the stack has had rdma_dev_net().
 */
static inline struct net *ipoib_compat_adapter_net(struct ib_device *ca)
{
#ifdef IPOIB_HAVE_RDMA_DEV_NET
	return rdma_dev_net(ca);
#else
	return &init_net;
#endif
}

static inline void ipoib_compat_provider_timeout(struct net_device *dev, unsigned int queue)
{
#ifdef IPOIB_HAVE_PROVIDER_TX_TIMEOUT
	struct rdma_netdev *rn = netdev_priv(dev);

	if (rn->tx_timeout)
		rn->tx_timeout(dev, queue);
#endif
}

static inline unsigned int ipoib_compat_gro_max_size(const struct sk_buff *skb)
{
#ifdef IPOIB_HAVE_GRO_IPV4_MAX_SIZE
	if (skb->protocol == htons(ETH_P_IP))
		return READ_ONCE(skb->dev->gro_ipv4_max_size);
#endif
#ifdef IPOIB_HAVE_GRO_MAX_SIZE
	return READ_ONCE(skb->dev->gro_max_size);
#else
	return SZ_64K;
#endif
}

/*
 * Returns the netdev's GRO or GSO size limit that allows BIG TCP, or NULL if the kernel has no such
 * limit for that version of IP.
 */
static inline unsigned int *ipoib_compat_big_limit(struct net_device *dev, bool gro, bool ipv6)
{
#ifdef IPOIB_HAVE_GRO_IPV4_MAX_SIZE
	if (!ipv6)
		return gro ? &dev->gro_ipv4_max_size : &dev->gso_ipv4_max_size;
#endif
#if defined(GSO_LEGACY_MAX_SIZE) && defined(GRO_LEGACY_MAX_SIZE)
	if (ipv6)
		return gro ? &dev->gro_max_size : &dev->gso_max_size;
#endif
	return NULL;
}

/* Whether GRO keeps packets from one poll to the next. */
static inline bool ipoib_compat_gro_waits(const struct napi_struct *napi)
{
#ifdef IPOIB_HAVE_NAPI_FLUSH_TIMEOUT
	return READ_ONCE(napi->gro_flush_timeout);
#else
	return READ_ONCE(napi->dev->gro_flush_timeout);
#endif
}

/*
 * The GSO types that must be kept away from GRO. Older GRO cannot follow the IP IDs of an IPv4 GSO
 * packet, and marks the IDs as fixed.
 */
#ifdef IPOIB_HAVE_GRO_IS_ATOMIC
#define IPOIB_GRO_KEEPS_OFF SKB_GSO_TCPV4
#else
#define IPOIB_GRO_KEEPS_OFF 0
#endif

/* Whether GRO holds no packet, so that a packet that bypasses GRO overtakes nothing. */
static inline bool ipoib_compat_gro_is_empty(const struct napi_struct *napi)
{
#ifdef IPOIB_HAVE_GRO_NODE
	return !napi->gro.bitmask && !napi->gro.rx_count;
#elif defined(IPOIB_HAVE_GRO_BITMASK)
	return !napi->gro_bitmask && !napi->rx_count;
#else
	return !napi->gro_count;
#endif
}

#ifndef NETIF_F_GRO_UDP_FWD
#define NETIF_F_GRO_UDP_FWD 0
#endif

static inline bool ipoib_compat_udp_wants_gro(struct sock *sk)
{
#ifdef udp_test_bit
	return udp_test_bit(GRO_ENABLED, sk);
#else
	return udp_sk(sk)->gro_enabled;
#endif
}

/*
 * Calls __udp4_lib_lookup() or __udp6_lib_lookup(). The caller gives the arguments up to the
 * interface indexes, and this macro adds the rest, which differ between kernels.
 */
#if defined(IPOIB_HAVE_UDP_LOOKUP_WITHOUT_TABLE)
#define ipoib_compat_udp_lookup(fn, ...) fn(__VA_ARGS__, NULL)
#elif defined(IPOIB_HAVE_NET_UDP_TABLE)
#define ipoib_compat_udp_lookup(fn, ...) \
	fn(__VA_ARGS__, IPOIB_FIRST_ARG(__VA_ARGS__)->ipv4.udp_table, NULL)
#define IPOIB_FIRST_ARG(first, ...) (first)
#else
#define ipoib_compat_udp_lookup(fn, ...) fn(__VA_ARGS__, &udp_table, NULL)
#endif

/* The parameters of ndo_select_queue that follow the skb. */
#ifdef IPOIB_HAVE_SELECT_WITHOUT_FALLBACK
#define IPOIB_SELECT_QUEUE_REST() struct net_device *subordinate
#else
#define IPOIB_SELECT_QUEUE_REST() struct net_device *subordinate, select_queue_fallback_t fallback
#endif

/* Copies the operations that configure hardware timestamps. Older kernels use an ioctl. */
static inline void ipoib_compat_copy_timestamp_ops(struct net_device_ops *to,
						   const struct net_device_ops *from)
{
#ifdef IPOIB_HAVE_ETH_IOCTL
	to->ndo_eth_ioctl = from->ndo_eth_ioctl;
#else
	to->ndo_do_ioctl = from->ndo_do_ioctl;
#endif
#ifdef IPOIB_HAVE_HWTSTAMP_OPS
	to->ndo_hwtstamp_get = from->ndo_hwtstamp_get;
	to->ndo_hwtstamp_set = from->ndo_hwtstamp_set;
#endif
}

/* Defines fn_compat(), which has the type of rtnl_link_ops.newlink and calls @fn. */
#ifdef IPOIB_HAVE_NEWLINK_PARAMS
#define IPOIB_DEFINE_NEWLINK(fn)								\
static int fn##_compat(struct net_device *dev, struct rtnl_newlink_params *params,		\
		       struct netlink_ext_ack *extack)						\
{												\
	return fn(rtnl_newlink_link_net(params), dev, params->tb, params->data, extack);	\
}
#else
#define IPOIB_DEFINE_NEWLINK(fn)								\
static int fn##_compat(struct net *net, struct net_device *dev, struct nlattr **tb,		\
		       struct nlattr **data, struct netlink_ext_ack *extack)			\
{												\
	return fn(net, dev, tb, data, extack);							\
}
#endif

#endif
