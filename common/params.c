// SPDX-License-Identifier: GPL-2.0
/* Module parameters and their ranges. */
#include <linux/module.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "common/params.h"

struct ipoib_params ipoib_params __read_mostly = {
	.send_queue_size = 128,
	.recv_queue_size = 256,
	.max_nonsrq_conn_qp = 128,
	.retry_count = 7,
	.rnr_retry_count = 7,
	.rnr_timer = 7,
	.idle_timeout = 300,
	.max_connections = 49152,
	.max_half_open = 16384,
	.max_peers = 32768,
	.max_groups = 16384,
	.enhanced = true,
	.default_transport = IPOIB_RC,
};

struct ipoib_range {
	unsigned int *value;
	int min;
	int max;
	/*
	 * Clamp a value that is out of range instead of refusing it. The in-tree driver loads with
	 * any number for such a parameter, so existing configurations may hold any number.
	 */
	bool clamp;
	bool automatic;		/* 0 leaves the choice to the driver */
};

static int ipoib_range_set(const char *text, const struct kernel_param *kp)
{
	const struct ipoib_range *range = kp->arg;
	int value;

	if (kstrtoint(text, 0, &value)) {
		pr_err("%s takes a number from %d to %d\n", kp->name, range->min, range->max);
		return -EINVAL;
	}
	if (!value && range->automatic) {
		WRITE_ONCE(*range->value, 0);
		return 0;
	}
	if (value < range->min || value > range->max) {
		pr_warn("%s=%d is outside %d to %d%s\n", kp->name, value, range->min, range->max,
			range->clamp ? ", using the nearest" : "");
		if (!range->clamp)
			return -ERANGE;
	}
	WRITE_ONCE(*range->value, clamp(value, range->min, range->max));
	return 0;
}

static int ipoib_range_get(char *buf, const struct kernel_param *kp)
{
	const struct ipoib_range *range = kp->arg;

	return sysfs_emit(buf, "%u\n", READ_ONCE(*range->value));
}

static const struct kernel_param_ops ipoib_range_ops = {
	.set = ipoib_range_set,
	.get = ipoib_range_get,
};

#define IPOIB_RANGE(field, low, high)	(&(struct ipoib_range) { &ipoib_params.field, low, high })
#define IPOIB_CLAMPED(field, low, high)	\
	(&(struct ipoib_range) { &ipoib_params.field, low, high, true })
#define IPOIB_AUTOMATIC(field, low, high) \
	(&(struct ipoib_range) { &ipoib_params.field, low, high, .automatic = true })

module_param_cb(send_queue_size, &ipoib_range_ops,
		IPOIB_CLAMPED(send_queue_size, IPOIB_MIN_RING, IPOIB_MAX_RING), 0444);
MODULE_PARM_DESC(send_queue_size, "Send ring entries (2-8192, default 128)");
module_param_cb(recv_queue_size, &ipoib_range_ops,
		IPOIB_CLAMPED(recv_queue_size, IPOIB_MIN_RING, IPOIB_MAX_RING), 0444);
MODULE_PARM_DESC(recv_queue_size, "Receive ring entries (2-8192, default 256)");
module_param_cb(max_nonsrq_conn_qp, &ipoib_range_ops,
		IPOIB_CLAMPED(max_nonsrq_conn_qp, 0, 4096), 0444);
MODULE_PARM_DESC(max_nonsrq_conn_qp,
		 "Connections per interface on adapters without an SRQ (0-4096, default 128)");
module_param_cb(ack_timeout, &ipoib_range_ops,
		IPOIB_AUTOMATIC(ack_timeout, 8, IPOIB_MAX_ACK_TIMEOUT), 0644);
MODULE_PARM_DESC(ack_timeout,
		 "RC ACK timeout, 4.096 us * 2^n; from 13 up, at least the peer's ACK delay (8-20; default 0: by the SM's packet lifetime)");
module_param_cb(retry_count, &ipoib_range_ops, IPOIB_RANGE(retry_count, 0, 7), 0644);
MODULE_PARM_DESC(retry_count, "RC retries after an ACK timeout (0-7, default 7)");
module_param_cb(rnr_retry_count, &ipoib_range_ops, IPOIB_RANGE(rnr_retry_count, 0, 7), 0644);
MODULE_PARM_DESC(rnr_retry_count,
		 "RC retries while the receiver has no buffer (0-7, default 7: until it stalls)");
module_param_cb(rnr_timer, &ipoib_range_ops, IPOIB_RANGE(rnr_timer, 0, 31), 0644);
MODULE_PARM_DESC(rnr_timer,
		 "Wait between those retries, as an InfiniBand timer code (0-31, default 7: 0.12 ms)");
module_param_cb(idle_timeout, &ipoib_range_ops, IPOIB_RANGE(idle_timeout, 1, 86400), 0644);
MODULE_PARM_DESC(idle_timeout,
		 "Seconds after which an idle connection is closed (1-86400, default 300)");
module_param_cb(max_connections, &ipoib_range_ops, IPOIB_RANGE(max_connections, 1, 262144), 0644);
MODULE_PARM_DESC(max_connections, "Connections per interface (1-262144, default 49152)");
module_param_cb(max_half_open, &ipoib_range_ops, IPOIB_RANGE(max_half_open, 1, 65536), 0644);
MODULE_PARM_DESC(max_half_open,
		 "Incoming connections still being set up, per interface (1-65536, default 16384)");
module_param_cb(max_peers, &ipoib_range_ops, IPOIB_RANGE(max_peers, 2, 262144), 0644);
MODULE_PARM_DESC(max_peers, "Peers per interface (2-262144, default 32768)");
module_param_cb(max_groups, &ipoib_range_ops, IPOIB_RANGE(max_groups, 8, 65536), 0644);
MODULE_PARM_DESC(max_groups, "Multicast groups per interface (8-65536, default 16384)");

/* Parses "connected" or "datagram", with or without a newline. Returns 0 or -EINVAL. */
int ipoib_mode_parse(const char *text, bool *connected)
{
	if (sysfs_streq(text, "connected"))
		*connected = true;
	else if (sysfs_streq(text, "datagram"))
		*connected = false;
	else
		return -EINVAL;
	return 0;
}

const char *ipoib_mode_name(bool connected)
{
	return connected ? "connected" : "datagram";
}

static int ipoib_default_mode_set(const char *text, const struct kernel_param *kp)
{
	int err = ipoib_mode_parse(text, &ipoib_params.default_connected);

	if (err)
		pr_err("default_mode takes datagram or connected\n");
	return err;
}

static int ipoib_default_mode_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%s\n", ipoib_mode_name(ipoib_params.default_connected));
}

module_param_call(default_mode, ipoib_default_mode_set, ipoib_default_mode_get, NULL, 0644);
MODULE_PARM_DESC(default_mode, "Mode of new interfaces: datagram (default) or connected");

const char *ipoib_cm_transport_name(enum ipoib_transport transport)
{
	return transport == IPOIB_UD ? "none" : ipoib_transport_name(transport);
}

/**
 * ipoib_cm_transport_parse() - parse "rc", "uc" or "none", in upper or lower case
 * @text: may end in a newline
 * @transport: set on success; "none" gives IPOIB_UD
 *
 * Context: Any context.
 * Return: 0 or -EINVAL.
 */
int ipoib_cm_transport_parse(const char *text, enum ipoib_transport *transport)
{
	enum ipoib_transport each;

	for (each = 0; each < IPOIB_TRANSPORTS; each++) {
		size_t len = strlen(ipoib_cm_transport_name(each));

		if (!strncasecmp(text, ipoib_cm_transport_name(each), len) &&
		    sysfs_streq(text + len, "")) {
			WRITE_ONCE(*transport, each);
			return 0;
		}
	}
	return -EINVAL;
}

static int ipoib_default_transport_set(const char *text, const struct kernel_param *kp)
{
	int err = ipoib_cm_transport_parse(text, &ipoib_params.default_transport);

	if (err)
		pr_err("default_cm_transport takes rc, uc or none\n");
	return err;
}

static int ipoib_default_transport_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%s\n", ipoib_cm_transport_name(ipoib_params.default_transport));
}

module_param_call(default_cm_transport, ipoib_default_transport_set, ipoib_default_transport_get,
		  NULL, 0644);
MODULE_PARM_DESC(default_cm_transport,
		 "Connections of new interfaces: rc (default), uc, or none to offer and accept none");

/* No value stops the module from loading, because existing configurations may hold any value. */
static int ipoib_enhanced_set(const char *text, const struct kernel_param *kp)
{
	int number;

	if (!kstrtoint(text, 0, &number))
		ipoib_params.enhanced = number;
	else if (kstrtobool(text, &ipoib_params.enhanced))
		pr_warn("ipoib_enhanced takes 0 or 1, using %d\n", ipoib_params.enhanced);
	return 0;
}

static int ipoib_enhanced_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%d\n", ipoib_params.enhanced);
}

module_param_call(ipoib_enhanced, ipoib_enhanced_set, ipoib_enhanced_get, NULL, 0444);
MODULE_PARM_DESC(ipoib_enhanced,
		 "1 (default): datagrams use the adapter's accelerated path, if it has one; 0: plain verbs");

module_param_named(debug_level, ipoib_params.debug_level, int, 0644);
MODULE_PARM_DESC(debug_level, "Above 0, log paths and connection states");
module_param_named(mcast_debug_level, ipoib_params.mcast_debug_level, int, 0644);
MODULE_PARM_DESC(mcast_debug_level, "Above 0, log multicast joins and leaves");

static int ipoib_ignored_set(const char *text, const struct kernel_param *kp)
{
	pr_info("%s is accepted and has no effect in this driver\n", kp->name);
	return 0;
}

static int ipoib_ignored_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "0\n");
}

module_param_call(data_debug_level, ipoib_ignored_set, ipoib_ignored_get, NULL, 0644);
MODULE_PARM_DESC(data_debug_level, "Ignored: use the ipoib tracepoints");
module_param_call(cm_data_debug_level, ipoib_ignored_set, ipoib_ignored_get, NULL, 0644);
MODULE_PARM_DESC(cm_data_debug_level, "Ignored: use the ipoib tracepoints");
