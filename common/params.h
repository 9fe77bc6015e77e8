/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_PARAMS_H
#define IPOIB_PARAMS_H

#include "common/stats.h"

#define IPOIB_MIN_RING	2U
#define IPOIB_MAX_RING	8192U
#define IPOIB_USUAL_ACK_TIMEOUT		13U
#define IPOIB_MAX_ACK_TIMEOUT		20U

/* Most parameters can be written through sysfs at any time, and must be read with READ_ONCE(). */
struct ipoib_params {
	unsigned int send_queue_size;
	unsigned int recv_queue_size;
	unsigned int max_nonsrq_conn_qp;
	unsigned int ack_timeout;
	unsigned int retry_count;
	unsigned int rnr_retry_count;
	unsigned int rnr_timer;
	unsigned int idle_timeout;
	unsigned int max_connections;
	unsigned int max_half_open;
	unsigned int max_peers;
	unsigned int max_groups;
	bool default_connected;
	enum ipoib_transport default_transport;
	bool enhanced;
	int debug_level;
	int mcast_debug_level;
};

extern struct ipoib_params ipoib_params;

int ipoib_mode_parse(const char *text, bool *connected);
const char *ipoib_mode_name(bool connected);
int ipoib_cm_transport_parse(const char *text, enum ipoib_transport *transport);
const char *ipoib_cm_transport_name(enum ipoib_transport transport);

#endif
