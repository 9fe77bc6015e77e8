/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that the probes of probes.sh see. */
#include <linux/ethtool.h>
#include <linux/hrtimer.h>
#include <linux/icmpv6.h>
#include <linux/netdevice.h>
#include <linux/tcp.h>
#include <net/icmp.h>
#include <net/rtnetlink.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>

#if __has_include(<net/gro.h>)
#include <net/gro.h>
#endif
#if __has_include(<net/page_pool/helpers.h>)
#include <net/page_pool/helpers.h>
#elif __has_include(<net/page_pool.h>)
#include <net/page_pool.h>
#endif
