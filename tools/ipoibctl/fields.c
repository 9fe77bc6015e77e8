// SPDX-License-Identifier: GPL-2.0
/* What each command shows. Scripts rely on the keys, which ipoibctl.8 lists. */
#include "ipoibctl.h"

const struct field status_fields[MAX_FIELDS] = {
	{ "ifname", "interface", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ifindex", NULL, IPOIB_A_IFINDEX, FORMAT_NUMBER },
	{ "carrier", "carrier", IPOIB_A_CARRIER, FORMAT_BOOL },
	{ "state", "state", IPOIB_A_STATE, FORMAT_STRING },
	{ "reason", "reason", IPOIB_A_REASON, FORMAT_STRING },
	{ "device", "adapter", IPOIB_A_DEVICE, FORMAT_STRING },
	{ "port", "port", IPOIB_A_PORT, FORMAT_NUMBER },
	{ "lid", "LID", IPOIB_A_LID, FORMAT_NUMBER },
	{ "pkey", "P_Key", IPOIB_A_PKEY, FORMAT_PKEY },
	{ "membership", "membership", IPOIB_A_MEMBERSHIP, FORMAT_STRING },
	{ "address", "address", IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "mode", "mode", IPOIB_A_MODE, FORMAT_STRING },
	{ "cm_transport", "CM transport", IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "mtu", "MTU", IPOIB_A_MTU, FORMAT_NUMBER },
	{ "ud_mtu", "datagram MTU", IPOIB_A_UD_MTU, FORMAT_NUMBER },
	{ "max_mtu", "largest MTU", IPOIB_A_MAX_MTU, FORMAT_NUMBER },
	{ "queues", "queues", IPOIB_A_QUEUES, FORMAT_NUMBER },
	{ "ring_size", "ring size", IPOIB_A_RING_SIZE, FORMAT_NUMBER },
	{ "rings", NULL, IPOIB_A_RING, FORMAT_RINGS },
	{ "peers", "peers", IPOIB_A_PEERS, FORMAT_NUMBER },
	{ "connections", "connections", IPOIB_A_CONNECTIONS, FORMAT_NUMBER },
	{ "groups", "groups", IPOIB_A_GROUPS, FORMAT_NUMBER },
	{ "ud_path", "datagram path", IPOIB_A_UD_PATH, FORMAT_STRING },
	{ "ud_path_reason", "why verbs", IPOIB_A_UD_PATH_REASON, FORMAT_STRING },
	{ "last_error", "last error", IPOIB_A_LAST_ERROR, FORMAT_STRING },
	{ "guid", "port GUID", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GUID },
	{ "driver_version", "driver", IPOIB_A_DRIVER_VERSION, FORMAT_STRING },
};

const struct field peer_fields[MAX_FIELDS] = {
	{ "ifname", "DEV", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ifindex", NULL, IPOIB_A_IFINDEX, FORMAT_NUMBER },
	{ "ip_addresses", "IP", OWN_A_IP, FORMAT_IPS },
	{ "hostname", "HOST", OWN_A_HOSTNAME, FORMAT_STRING },
	{ "address", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "gid", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS_GID },
	{ "guid", "GUID", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GUID },
	{ "qpn", "QPN", IPOIB_A_ADDRESS, FORMAT_ADDRESS_QPN },
	{ "lid", "LID", IPOIB_A_LID, FORMAT_NUMBER },
	{ "sl", "SL", IPOIB_A_SL, FORMAT_NUMBER },
	{ "rate_mbps", "RATE", IPOIB_A_RATE_MBPS, FORMAT_GBPS },
	{ "path_mtu", "PATH-MTU", IPOIB_A_PATH_MTU, FORMAT_NUMBER },
	{ "state", "STATE", IPOIB_A_STATE, FORMAT_STRING },
	{ "transport", "VIA", IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "mtu", "MTU", IPOIB_A_MTU, FORMAT_NUMBER },
	{ "connections", "CONNS", IPOIB_A_CONNECTION, FORMAT_CONNECTIONS },
	{ "capabilities", "CAPABILITIES", IPOIB_A_CAPS, FORMAT_CAPS },
	{ "tx_packets", NULL, IPOIB_A_TX_PACKETS, FORMAT_NUMBER },
	{ "tx_bytes", "TX-BYTES", IPOIB_A_TX_BYTES, FORMAT_NUMBER },
	{ "rx_packets", NULL, IPOIB_A_RX_PACKETS, FORMAT_NUMBER },
	{ "rx_bytes", "RX-BYTES", IPOIB_A_RX_BYTES, FORMAT_NUMBER },
	{ "held", NULL, IPOIB_A_HELD, FORMAT_NUMBER },
	{ "idle_ms", NULL, IPOIB_A_IDLE_MS, FORMAT_NUMBER },
	{ "silent_ms", NULL, IPOIB_A_SILENT_MS, FORMAT_NUMBER },
	{ "waited_ms", "WAITED-MS", IPOIB_A_WAITED_MS, FORMAT_NUMBER },
	{ "waiting", "WAITING", IPOIB_A_WAITING, FORMAT_NUMBER },
	{ "in_flight", NULL, IPOIB_A_IN_FLIGHT, FORMAT_NUMBER },
	{ "round_trip_us", "RTT-US", IPOIB_A_ROUND_TRIP_US, FORMAT_NUMBER },
	{ "tx_dropped", "DROPPED", IPOIB_A_TX_DROPPED, FORMAT_NUMBER },
	{ "rx_dropped", NULL, IPOIB_A_RX_DROPPED, FORMAT_NUMBER },
	{ "last_error_age_ms", "ERROR-AGE", IPOIB_A_ERROR_AGE_MS, FORMAT_AGE },
	{ "last_error", "LAST-ERROR", IPOIB_A_LAST_ERROR, FORMAT_STRING },
};

const struct field connection_fields[MAX_FIELDS] = {
	{ "state", NULL, IPOIB_A_STATE, FORMAT_STRING },
	{ "transport", NULL, IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "role", NULL, IPOIB_A_ROLE, FORMAT_STRING },
	{ "queue", NULL, IPOIB_A_QUEUE, FORMAT_NUMBER },
	{ "qos_class", NULL, IPOIB_A_QOS_CLASS, FORMAT_NUMBER },
	{ "sl", NULL, IPOIB_A_SL, FORMAT_NUMBER },
	{ "lid", NULL, IPOIB_A_LID, FORMAT_NUMBER },
	{ "local_qpn", NULL, IPOIB_A_QPN, FORMAT_NUMBER },
	{ "mtu", NULL, IPOIB_A_MTU, FORMAT_NUMBER },
	{ "capabilities", NULL, IPOIB_A_CAPS, FORMAT_CAPS },
	{ "tx_packets", NULL, IPOIB_A_TX_PACKETS, FORMAT_NUMBER },
	{ "tx_bytes", NULL, IPOIB_A_TX_BYTES, FORMAT_NUMBER },
	{ "rx_packets", NULL, IPOIB_A_RX_PACKETS, FORMAT_NUMBER },
	{ "rx_bytes", NULL, IPOIB_A_RX_BYTES, FORMAT_NUMBER },
	{ "idle_ms", NULL, IPOIB_A_IDLE_MS, FORMAT_NUMBER },
};

/* For the table of peers --connections. JSON has them inside each peer, with or without that. */
const struct field connection_row_fields[MAX_FIELDS] = {
	{ "ifname", "DEV", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ip_addresses", "IP", OWN_A_IP, FORMAT_IPS },
	{ "hostname", "HOST", OWN_A_HOSTNAME, FORMAT_STRING },
	{ "guid", "GUID", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GUID },
	{ "qos_class", "QOS-CLASS", IPOIB_A_QOS_CLASS, FORMAT_NUMBER },
	{ "queue", "QUEUE", IPOIB_A_QUEUE, FORMAT_NUMBER },
	{ "sl", "SL", IPOIB_A_SL, FORMAT_NUMBER },
	{ "lid", "LID", IPOIB_A_LID, FORMAT_NUMBER },
	{ "tx_bytes", "TX-BYTES", IPOIB_A_TX_BYTES, FORMAT_NUMBER },
	{ "rx_bytes", "RX-BYTES", IPOIB_A_RX_BYTES, FORMAT_NUMBER },
	{ "transport", "VIA", IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "role", "ROLE", IPOIB_A_ROLE, FORMAT_STRING },
	{ "state", "STATE", IPOIB_A_STATE, FORMAT_STRING },
};

const struct field ring_fields[MAX_FIELDS] = {
	{ "queue", NULL, IPOIB_A_QUEUE, FORMAT_NUMBER },
	{ "buffers", NULL, IPOIB_A_BUFFERS, FORMAT_NUMBER },
	{ "buffers_used", NULL, IPOIB_A_BUFFERS_USED, FORMAT_NUMBER },
	{ "ran_empty", NULL, IPOIB_A_RAN_EMPTY, FORMAT_NUMBER },
};

const struct field group_fields[MAX_FIELDS] = {
	{ "ifname", "DEV", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ifindex", NULL, IPOIB_A_IFINDEX, FORMAT_NUMBER },
	{ "address", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "mgid", "MGID", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GID },
	{ "mlid", "MLID", IPOIB_A_LID, FORMAT_NUMBER },
	{ "state", "STATE", IPOIB_A_STATE, FORMAT_STRING },
	{ "membership", "MEMBERSHIP", IPOIB_A_ROLE, FORMAT_STRING },
	{ "tx_packets", "TX-PACKETS", IPOIB_A_TX_PACKETS, FORMAT_NUMBER },
	{ "tx_bytes", "TX-BYTES", IPOIB_A_TX_BYTES, FORMAT_NUMBER },
	{ "held", NULL, IPOIB_A_HELD, FORMAT_NUMBER },
	{ "idle_ms", NULL, IPOIB_A_IDLE_MS, FORMAT_NUMBER },
	{ "last_error", "LAST-ERROR", IPOIB_A_LAST_ERROR, FORMAT_STRING },
};

/* In text, a value follows its label at once. Those that can hold spaces come last. */
const struct field event_fields[MAX_FIELDS] = {
	{ "time", "", OWN_A_TIME, FORMAT_STRING },
	{ "event", "", OWN_A_KIND, FORMAT_STRING },
	{ "ifname", "dev=", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ifindex", NULL, IPOIB_A_IFINDEX, FORMAT_NUMBER },
	{ "ip_addresses", "ip=", OWN_A_IP, FORMAT_IPS },
	{ "hostname", "host=", OWN_A_HOSTNAME, FORMAT_STRING },
	{ "address", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "guid", "guid=", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GUID },
	{ "transport", "via=", IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "role", "role=", IPOIB_A_ROLE, FORMAT_STRING },
	{ "queue", "queue=", IPOIB_A_QUEUE, FORMAT_NUMBER },
	{ "qos_class", NULL, IPOIB_A_QOS_CLASS, FORMAT_NUMBER },
	{ "sl", NULL, IPOIB_A_SL, FORMAT_NUMBER },
	{ "lid", NULL, IPOIB_A_LID, FORMAT_NUMBER },
	{ "local_qpn", NULL, IPOIB_A_QPN, FORMAT_NUMBER },
	{ "carrier", "carrier=", IPOIB_A_CARRIER, FORMAT_BOOL },
	{ "old_state", "from=", IPOIB_A_OLD_STATE, FORMAT_STRING },
	{ "state", "state=", IPOIB_A_STATE, FORMAT_STRING },
	{ "reason", "reason=", IPOIB_A_REASON, FORMAT_STRING },
	{ "last_error", "error=", IPOIB_A_LAST_ERROR, FORMAT_STRING },
};

const struct field finding_fields[MAX_FIELDS] = {
	{ "check", NULL, OWN_A_KIND, FORMAT_STRING },
	{ "ifname", NULL, IPOIB_A_IFNAME, FORMAT_STRING },
	{ "problem", NULL, OWN_A_PROBLEM, FORMAT_STRING },
	{ "advice", NULL, OWN_A_ADVICE, FORMAT_STRING },
	{ "severity", NULL, OWN_A_RESULT, FORMAT_STRING },
	{ "peer", NULL, OWN_A_PEER, FORMAT_STRING },
};

const struct field step_fields[MAX_FIELDS] = {
	{ "step", NULL, OWN_A_KIND, FORMAT_STRING },
	{ "result", NULL, OWN_A_RESULT, FORMAT_STRING },
	{ "time_us", NULL, OWN_A_TIME, FORMAT_NUMBER },
	{ "detail", NULL, OWN_A_PROBLEM, FORMAT_STRING },
};

const struct field top_interface_fields[MAX_FIELDS] = {
	{ "ifname", "DEV", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "peers", "PEERS", IPOIB_A_PEERS, FORMAT_NUMBER },
	{ "connections", "CONNS", IPOIB_A_CONNECTIONS, FORMAT_NUMBER },
	{ "ring_used_percent", "RING-USED%", OWN_A_RING_PERCENT, FORMAT_NUMBER },
	{ "ran_empty_per_second", "RING-EMPTY/S", OWN_A_EMPTY_RATE, FORMAT_NUMBER },
	{ "mode", "MODE", IPOIB_A_MODE, FORMAT_STRING },
	{ "state", "STATE", IPOIB_A_STATE, FORMAT_STRING },
};

const struct field top_peer_fields[MAX_FIELDS] = {
	{ "ifname", "DEV", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ip_addresses", "IP", OWN_A_IP, FORMAT_IPS },
	{ "hostname", "HOST", OWN_A_HOSTNAME, FORMAT_STRING },
	{ "address", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "tx_bytes_per_second", "TX-MBIT", OWN_A_TX_RATE, FORMAT_MBPS },
	{ "rx_bytes_per_second", "RX-MBIT", OWN_A_RX_RATE, FORMAT_MBPS },
	{ "wait_percent", "WAIT%", OWN_A_WAIT_PERCENT, FORMAT_NUMBER },
	{ "waiting", "WAITING", IPOIB_A_WAITING, FORMAT_NUMBER },
	{ "round_trip_us", "RTT-US", IPOIB_A_ROUND_TRIP_US, FORMAT_NUMBER },
	{ "drops_per_second", "DROPS/S", OWN_A_DROP_RATE, FORMAT_NUMBER },
	{ "state", "STATE", IPOIB_A_STATE, FORMAT_STRING },
	{ "guid", "GUID", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GUID },
	{ "last_error_age_ms", "ERROR-AGE", IPOIB_A_ERROR_AGE_MS, FORMAT_AGE },
	{ "last_error", "LAST-ERROR", IPOIB_A_LAST_ERROR, FORMAT_STRING },
};

void choose_fields(struct field *shown, const struct field *fields, bool ips, bool hostnames)
{
	for (; fields->key; fields++)
		if ((fields->attribute != OWN_A_IP || ips) &&
		    (fields->attribute != OWN_A_HOSTNAME || hostnames))
			*shown++ = *fields;
}
