// SPDX-License-Identifier: GPL-2.0
/* The driver's files that are under test. test_conn.c fakes what ipoib_conn.c calls. */
#include <linux/module.h>

/* The tracepoints stay with the driver. */
#define IPOIB_TRACE_H
#define trace_ipoib_conn_state(...) do { } while (0)

#include "ipoib_bundle.c"
#include "ipoib_conn.c"
#include "ipoib_frag.c"
#include "ipoib_frame.c"
#include "ipoib_hold.c"
#include "ipoib_offload.c"
#include "ipoib_packet.c"
#include "ipoib_wire.c"

MODULE_DESCRIPTION("Property tests of the IPoIB driver");
MODULE_LICENSE("GPL");
