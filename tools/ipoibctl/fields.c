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
	{ "address", "address", IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "mode", "mode", IPOIB_A_MODE, FORMAT_STRING },
	{ "cm_transport", "CM transport", IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "mtu", "MTU", IPOIB_A_MTU, FORMAT_NUMBER },
	{ "ud_mtu", "datagram MTU", IPOIB_A_UD_MTU, FORMAT_NUMBER },
	{ "max_mtu", "largest MTU", IPOIB_A_MAX_MTU, FORMAT_NUMBER },
	{ "queues", "queues", IPOIB_A_QUEUES, FORMAT_NUMBER },
	{ "peers", "peers", IPOIB_A_PEERS, FORMAT_NUMBER },
	{ "connections", "connections", IPOIB_A_CONNECTIONS, FORMAT_NUMBER },
	{ "groups", "groups", IPOIB_A_GROUPS, FORMAT_NUMBER },
	{ "ud_path", "datagram path", IPOIB_A_UD_PATH, FORMAT_STRING },
	{ "ud_path_reason", "why verbs", IPOIB_A_UD_PATH_REASON, FORMAT_STRING },
	{ "last_error", "last error", IPOIB_A_LAST_ERROR, FORMAT_STRING },
};

const struct field peer_fields[MAX_FIELDS] = {
	{ "ifname", "DEV", IPOIB_A_IFNAME, FORMAT_STRING },
	{ "ifindex", NULL, IPOIB_A_IFINDEX, FORMAT_NUMBER },
	{ "address", NULL, IPOIB_A_ADDRESS, FORMAT_ADDRESS },
	{ "gid", "GID", IPOIB_A_ADDRESS, FORMAT_ADDRESS_GID },
	{ "qpn", "QPN", IPOIB_A_ADDRESS, FORMAT_ADDRESS_QPN },
	{ "lid", "LID", IPOIB_A_LID, FORMAT_NUMBER },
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
	{ "last_error", "LAST-ERROR", IPOIB_A_LAST_ERROR, FORMAT_STRING },
};

const struct field connection_fields[MAX_FIELDS] = {
	{ "state", NULL, IPOIB_A_STATE, FORMAT_STRING },
	{ "transport", NULL, IPOIB_A_TRANSPORT, FORMAT_STRING },
	{ "role", NULL, IPOIB_A_ROLE, FORMAT_STRING },
	{ "queue", NULL, IPOIB_A_QUEUE, FORMAT_NUMBER },
	{ "local_qpn", NULL, IPOIB_A_QPN, FORMAT_NUMBER },
	{ "mtu", NULL, IPOIB_A_MTU, FORMAT_NUMBER },
	{ "capabilities", NULL, IPOIB_A_CAPS, FORMAT_CAPS },
	{ "tx_packets", NULL, IPOIB_A_TX_PACKETS, FORMAT_NUMBER },
	{ "tx_bytes", NULL, IPOIB_A_TX_BYTES, FORMAT_NUMBER },
	{ "rx_packets", NULL, IPOIB_A_RX_PACKETS, FORMAT_NUMBER },
	{ "rx_bytes", NULL, IPOIB_A_RX_BYTES, FORMAT_NUMBER },
	{ "idle_ms", NULL, IPOIB_A_IDLE_MS, FORMAT_NUMBER },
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
