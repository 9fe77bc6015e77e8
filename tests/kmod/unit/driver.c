// SPDX-License-Identifier: GPL-2.0
/* The driver's files that are under test. test_conn.c fakes what cm/conn.c calls. */
#include <linux/module.h>
#include <net/tcp.h>

#include "segments.h"

#define napi_gro_receive unit_merged

/* The tracepoints stay with the driver. */
#define IPOIB_TRACE_H
#define trace_ipoib_conn_state(...) do { } while (0)

#include "ipoib_frag.c"
#include "cm/conn.c"
#include "cm/events.c"
#include "ib/send/fq.c"
#include "ib/send/hold.c"
#include "netdev/merge.c"
#include "packet/big.c"
#include "packet/bundle.c"
#include "packet/frame.c"
#include "packet/meta.c"
#include "packet/offload.c"
#include "packet/parse.c"
#include "packet/tunnel.c"
#include "packet/wire.c"

MODULE_DESCRIPTION("Property tests of the IPoIB driver");
MODULE_LICENSE("GPL");
