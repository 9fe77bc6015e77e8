/* SPDX-License-Identifier: GPL-2.0 */
/* Calls and names that older kernels lack, as today's kernels spell them. Part of compat.h. */
#ifndef IPOIB_COMPAT_BACKPORTS_H
#define IPOIB_COMPAT_BACKPORTS_H

/* The kernel's declarations must come before the macros below that stand in for them. */
#include <linux/ethtool.h>
#include <linux/icmpv6.h>
#include <linux/netdevice.h>
#include <linux/tcp.h>
#include <net/icmp.h>
#include <rdma/ib_cm.h>

#include "ipoib_probes.h"

#ifndef __flatten
#define __flatten __attribute__((__flatten__))
#endif

#ifndef lockdep_assert
#define lockdep_assert(condition) WARN_ON_ONCE(IS_ENABLED(CONFIG_LOCKDEP) && !(condition))
#endif

#ifndef IPOIB_HAVE_TEST_BIT_ACQUIRE
static inline bool test_bit_acquire(unsigned int bit, const unsigned long *words)
{
	/* The caller says what this pairs with. */
	return smp_load_acquire(&words[BIT_WORD(bit)]) & BIT_MASK(bit);
}
#endif

#ifndef IPOIB_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef IPOIB_HAVE___NETDEV_NOTIFY_PEERS
static inline void __netdev_notify_peers(struct net_device *dev)
{
	call_netdevice_notifiers(NETDEV_NOTIFY_PEERS, dev);
	call_netdevice_notifiers(NETDEV_RESEND_IGMP, dev);
}
#endif

/* On kernels without dev_get_tstats64(), a provider has its own ndo_get_stats64 and no tstats. */
#ifndef IPOIB_HAVE_DEV_GET_TSTATS64
#define dev_get_tstats64(dev, out) netdev_stats_to_stats64(out, &(dev)->stats)
#endif

/*
 * These fallbacks do not undo NAT, so the ICMP error for a translated packet may not reach the
 * packet's sender.
 */
#ifndef IPOIB_HAVE_ICMP_NDO_SEND
#define icmp_ndo_send icmp_send
#define icmpv6_ndo_send icmpv6_send
#endif

#ifndef IPOIB_HAVE_NAPI_BUILD_SKB
#define napi_build_skb build_skb
#endif

#ifndef IPOIB_HAVE_NAPI_WITHOUT_WEIGHT
static inline void ipoib_compat_napi_add(struct net_device *dev, struct napi_struct *napi,
					 int (*poll)(struct napi_struct *, int))
{
	netif_napi_add(dev, napi, poll, NAPI_POLL_WEIGHT);
}

#undef netif_napi_add
#define netif_napi_add ipoib_compat_napi_add
#endif

#ifndef IPOIB_HAVE_NETDEV_QUEUE_SET_DQL_MIN_LIMIT
static inline void netdev_queue_set_dql_min_limit(struct netdev_queue *txq, unsigned int bytes) { }
#endif

#ifndef IPOIB_HAVE_NETIF_SET_REAL_NUM_QUEUES
static inline int netif_set_real_num_queues(struct net_device *dev, unsigned int tx,
					    unsigned int rx)
{
	unsigned int old_tx = dev->real_num_tx_queues;
	int err = netif_set_real_num_tx_queues(dev, tx) ?: netif_set_real_num_rx_queues(dev, rx);

	/*
	 * Only raising a count can fail, and both counts rise together. Going back therefore lowers
	 * the TX count, which cannot fail.
	 */
	if (err)
		netif_set_real_num_tx_queues(dev, old_tx);
	return err;
}
#endif

/* Kernels without BIG TCP have only gso_max_size, which is both the default and the maximum. */
#ifndef IPOIB_HAVE_NETIF_SET_TSO_MAX_SIZE
#define netif_set_tso_max_size netif_set_gso_max_size
#endif

#ifndef IPOIB_HAVE_COPY_CSUM_WITHOUT_SEED
#define skb_copy_and_csum_bits(skb, offset, to, len) skb_copy_and_csum_bits(skb, offset, to, len, 0)
#endif

#ifndef IPOIB_HAVE_SKB_TCP_ALL_HEADERS
static inline int skb_tcp_all_headers(const struct sk_buff *skb)
{
	return skb_transport_offset(skb) + tcp_hdrlen(skb);
}
#endif

#ifndef IPOIB_HAVE_TXQ_TRANS_COND_UPDATE
#define txq_trans_cond_update(txq) WRITE_ONCE((txq)->trans_start, jiffies)
#endif

#ifndef IPOIB_HAVE_ETHTOOL_SPRINTF
static inline __printf(2, 3) void ethtool_sprintf(u8 **name, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(*name, ETH_GSTRING_LEN, format, values);
	va_end(values);
	*name += ETH_GSTRING_LEN;
}
#endif

#ifndef IPOIB_HAVE_KERNEL_CAP_FLAGS
#define kernel_cap_flags device_cap_flags
#define IBK_BLOCK_MULTICAST_LOOPBACK IB_DEVICE_BLOCK_MULTICAST_LOOPBACK
#define IBK_RDMA_NETDEV_OPA IB_DEVICE_RDMA_NETDEV_OPA
#define IBK_UD_TSO IB_DEVICE_UD_TSO
#endif

#ifndef IPOIB_HAVE_LISTEN_WITHOUT_MASK
#define ib_cm_listen(id, service) ib_cm_listen(id, service, 0)
#endif

#endif
