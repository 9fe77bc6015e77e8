# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
#
# What differs between kernels. probe.sh reads this, and only the headers here read the results.
#
# probe NAME WORD STATEMENT: defines IPOIB_HAVE_NAME if the statement compiles, with p as a void
# pointer. If it does not, the compiler's error must have WORD in it.

capitals() {
	echo "$1" | tr 'a-z/.' 'A-Z__'
}

# sparse does not know __has_include, so the C files cannot ask by themselves.
header() {
	probe "$(capitals "$1")" absent "$(printf '#if !__has_include(<%s>)\n#error absent\n#endif' "$1")"
}

# call FUNCTION ARGUMENTS
call() {
	probe "$(capitals "$1")" "$1" "$1($2)"
}

# member NAME STRUCT MEMBER
member() {
	probe "$1" "$3" "(void)((struct $2 *)p)->$3"
}

# structure NAME STRUCT
structure() {
	probe "$1" "$2" "(void)sizeof(struct $2)"
}

# The newest of what the driver has no fallback for.
probe REQUIRED_VIRT_DMA ib_uses_virt_dma 'ib_uses_virt_dma(p)'
probe REQUIRED_NEED_SYNC dma_need_sync 'dma_need_sync(p, 0)'
structure REQUIRED_NESTED_PRIV netdev_nested_priv
member REQUIRED_PROVIDER_MTU rdma_netdev mtu

# The core of the kernel.
header linux/unaligned.h
call hrtimer_setup 'p, p, 0, 0'
call test_bit_acquire '0, (unsigned long *)p'

# Netdevs and packets.
header net/gso.h
call __netdev_notify_peers p
call dev_get_tstats64 'p, p'
call icmp_ndo_send 'p, 0, 0, 0'
call napi_build_skb 'p, 0'
call netdev_queue_set_dql_min_limit 'p, 0'
call netif_set_real_num_queues 'p, 0, 0'
call netif_set_tso_max_size 'p, 0'
call skb_tcp_all_headers p
call txq_trans_cond_update p
member GRO_BITMASK napi_struct gro_bitmask
member GRO_IPV4_MAX_SIZE net_device gro_ipv4_max_size
member GRO_IS_ATOMIC napi_gro_cb is_atomic
member GRO_MAX_SIZE net_device gro_max_size
member ETH_IOCTL net_device_ops ndo_eth_ioctl
member HWTSTAMP_OPS net_device_ops ndo_hwtstamp_get
member NAPI_FLUSH_TIMEOUT napi_struct gro_flush_timeout
member NET_UDP_TABLE netns_ipv4 udp_table
member RX_MODE_ASYNC net_device_ops ndo_set_rx_mode_async
member OPS_LOCK net_device request_ops_lock
probe COPY_CSUM_WITHOUT_SEED argument 'skb_copy_and_csum_bits(p, 0, p, 0)'
probe NAPI_WITHOUT_WEIGHT argument 'netif_napi_add(p, p, p)'
probe SELECT_WITHOUT_FALLBACK argument '((struct net_device_ops *)p)->ndo_select_queue(p, p, p)'
probe UDP_LOOKUP_WITHOUT_TABLE argument '__udp4_lib_lookup(p, 0, 0, 0, 0, 0, 0, p)'
structure GRO_NODE gro_node
structure NEWLINK_PARAMS rtnl_newlink_params

# Drop reasons, and what netdev netlink shows of queues.
probe DROP_REASONS '\(kfree_skb_reason\|SKB_DROP_REASON_\)' 'kfree_skb_reason(p,
	SKB_DROP_REASON_DEV_HDR | SKB_DROP_REASON_DEV_READY | SKB_DROP_REASON_FULL_RING |
	SKB_DROP_REASON_NEIGH_CREATEFAIL | SKB_DROP_REASON_NEIGH_FAILED |
	SKB_DROP_REASON_NEIGH_QUEUEFULL | SKB_DROP_REASON_NOMEM | SKB_DROP_REASON_PKT_TOO_BIG |
	SKB_DROP_REASON_SKB_CSUM | SKB_DROP_REASON_UNHANDLED_PROTO)'
probe QUEUE_NAPI netif_queue_set_napi 'netif_queue_set_napi(p, 0, 0, p)'
member NAPI_LIST_OWNER napi_struct list_owner
member QUEUE_STATS net_device stat_ops

# Page pools.
header net/page_pool.h
header net/page_pool/helpers.h
member POOL_TRACKS_MAPPINGS page_pool dma_mapped
member POOL_NAPI page_pool_params napi
member POOL_NETDEV page_pool_params netdev

# ethtool.
call ethtool_sprintf 'p, "name"'
probe COALESCE_EXTACK argument '((struct ethtool_ops *)p)->set_coalesce(p, p, p, p)'
probe RING_EXTACK argument '((struct ethtool_ops *)p)->set_ringparam(p, p, p, p)'
structure KERNEL_TS_INFO kernel_ethtool_ts_info

# The RDMA core.
call rdma_dev_net p
member KERNEL_CAP_FLAGS ib_device_attr kernel_cap_flags
member PROVIDER_TX_TIMEOUT rdma_netdev tx_timeout
probe LISTEN_WITHOUT_MASK argument 'ib_cm_listen(p, 0)'
probe WIDE_PORT_NUMBERS incompatible '((struct ib_client *)p)->get_net_dev_by_params =
	(struct net_device *(*)(struct ib_device *, u32, u16, const union ib_gid *,
				const struct sockaddr *, void *))p'

# path_callback NAME COUNT_PARAMETER
path_callback() {
	probe "$1" incompatible "ib_sa_path_rec_get(p, p, 0, p, 0, 0, $PATH_RETRIES 0, \
		(void (*)(int, struct sa_path_rec *, $2 void *))p, p, p)"
}
path_callback SIGNED_PATH_COUNT int,
path_callback UNSIGNED_PATH_COUNT 'unsigned int,'
