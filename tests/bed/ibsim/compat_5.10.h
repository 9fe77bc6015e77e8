/* SPDX-License-Identifier: GPL-2.0 */
/* What 5.10 lacks. The simulator runs on no other kernel before 6.1, so one test stands for all. */
#ifndef IBSIM_COMPAT_5_10_H
#define IBSIM_COMPAT_5_10_H

#define IBSIM_ON_5_10
#define port_t u8

#define kernel_cap_flags device_cap_flags
#define IBK_BLOCK_MULTICAST_LOOPBACK IB_DEVICE_BLOCK_MULTICAST_LOOPBACK
#define IBK_RDMA_NETDEV_OPA IB_DEVICE_RDMA_NETDEV_OPA
#define IBK_UD_TSO IB_DEVICE_UD_TSO
#define c_eqn_or_apu_element c_eqn
#define MLX5_IFC_FLOW_DESTINATION_TYPE_TIR MLX5_FLOW_DESTINATION_TYPE_TIR

#define IRQ_WORK_INIT(handler) ((struct irq_work) { .func = (handler) })
#define IRQ_WORK_INIT_HARD(handler) \
	((struct irq_work) { .flags = ATOMIC_INIT(IRQ_WORK_HARD_IRQ), .func = (handler) })
#define INIT_CSD(csd, handler, data) \
	(*(csd) = (call_single_data_t) { .func = (handler), .info = (data) })
#define netif_napi_add(dev, napi, poll) netif_napi_add(dev, napi, poll, NAPI_POLL_WEIGHT)

/* hfi1 keeps its counts by itself, and is not told of a timeout. */
#define ibsim_let_core_count(dev) ((void)(dev))
#define ibsim_set_tx_timeout(rn, handler) ((void)(rn), (void)(handler))
#define dev_sw_netstats_rx_add ibsim_count_rx

static inline void ibsim_count_rx(struct net_device *dev, unsigned int bytes)
{
	DEV_STATS_INC(dev, rx_packets);
	DEV_STATS_ADD(dev, rx_bytes, bytes);
}

static inline void dev_sw_netstats_tx_add(struct net_device *dev, u32 packets, u32 bytes)
{
	DEV_STATS_ADD(dev, tx_packets, packets);
	DEV_STATS_ADD(dev, tx_bytes, bytes);
}

static inline void ibsim_begin_own_counts(struct net_device *dev)
{
	memset(&dev->stats, 0, sizeof(dev->stats));
}

static inline void ibsim_own_stats_op(struct net_device *dev, struct rtnl_link_stats64 *stats)
{
	netdev_stats_to_stats64(stats, &dev->stats);
}

static inline size_t kmalloc_size_roundup(size_t bytes)
{
	return bytes ? roundup_pow_of_two(bytes) : 0;
}

#endif
