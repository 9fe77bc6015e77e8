/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ipoib

#if !defined(IPOIB_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IPOIB_TRACE_H

#include <linux/if_infiniband.h>
#include <linux/netdevice.h>
#include <linux/tracepoint.h>

#define IPOIB_TRACE_WORD 32

TRACE_EVENT(ipoib_drop,
	    TP_PROTO(const struct net_device *dev, const char *reason, unsigned int len,
		     const void *peer, u32 slid),
	    TP_ARGS(dev, reason, len, peer, slid),
	    TP_STRUCT__entry(__array(char, dev, IFNAMSIZ)
			     __array(char, reason, IPOIB_TRACE_WORD)
			     __field(unsigned int, len)
			     __array(u8, peer, INFINIBAND_ALEN)
			     __field(u32, slid)),
	    TP_fast_assign(strscpy(__entry->dev, dev->name, IFNAMSIZ);
			   strscpy(__entry->reason, reason, IPOIB_TRACE_WORD);
			   __entry->len = len;
			   memcpy(__entry->peer, peer, INFINIBAND_ALEN);
			   __entry->slid = slid;),
	    TP_printk("dev=%s reason=%s len=%u peer=%s slid=%u", __entry->dev, __entry->reason,
		      __entry->len, __print_hex_str(__entry->peer, INFINIBAND_ALEN), __entry->slid)
);

TRACE_EVENT(ipoib_conn_state,
	    TP_PROTO(const struct net_device *dev, const void *peer, unsigned int queue,
		     const char *from, const char *to),
	    TP_ARGS(dev, peer, queue, from, to),
	    TP_STRUCT__entry(__array(char, dev, IFNAMSIZ)
			     __array(u8, peer, INFINIBAND_ALEN)
			     __field(unsigned int, queue)
			     __array(char, from, IPOIB_TRACE_WORD)
			     __array(char, to, IPOIB_TRACE_WORD)),
	    TP_fast_assign(strscpy(__entry->dev, dev->name, IFNAMSIZ);
			   memcpy(__entry->peer, peer, INFINIBAND_ALEN);
			   __entry->queue = queue;
			   strscpy(__entry->from, from, IPOIB_TRACE_WORD);
			   strscpy(__entry->to, to, IPOIB_TRACE_WORD);),
	    TP_printk("dev=%s peer=%s queue=%u from=%s to=%s", __entry->dev,
		      __print_hex_str(__entry->peer, INFINIBAND_ALEN), __entry->queue,
		      __entry->from, __entry->to)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH common
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
