/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The generic netlink family that ipoibctl uses. Numbers are never reused
 * and new ones go at the end of their list. Documentation/netlink/ipoib.yaml
 * says which message has which attributes.
 */
#ifndef IPOIB_UAPI_H
#define IPOIB_UAPI_H

#define IPOIB_GENL_NAME		"ipoib"
#define IPOIB_GENL_VERSION	1
#define IPOIB_GENL_MONITOR	"monitor"

enum ipoib_genl_command {
	IPOIB_CMD_UNSPEC,

	/*
	 * Dumps of the caller's network namespace. IPOIB_A_IFINDEX picks one interface, and
	 * IPOIB_A_ADDRESS one peer.
	 */
	IPOIB_CMD_GET_STATUS,
	IPOIB_CMD_GET_PEERS,
	IPOIB_CMD_GET_GROUPS,

	/* Takes IPOIB_A_IFINDEX and IPOIB_A_ADDRESS, and needs CAP_NET_ADMIN. */
	IPOIB_CMD_RESET_PEER,

	/* Events, for the group IPOIB_GENL_MONITOR in the interface's network namespace. */
	IPOIB_CMD_CARRIER_NTF,
	IPOIB_CMD_CONNECTION_NTF,
	IPOIB_CMD_PEER_ERROR_NTF,
};

enum ipoib_genl_attribute {
	IPOIB_A_UNSPEC,
	IPOIB_A_PAD,
	IPOIB_A_IFINDEX,	/* u32, in every message */
	IPOIB_A_IFNAME,		/* string, in every message */
	IPOIB_A_ADDRESS,	/* 20 bytes: of the interface, peer or group */
	IPOIB_A_LID,		/* u32: likewise; absent until known */
	IPOIB_A_STATE,		/* string: of the interface, peer, connection or group */
	IPOIB_A_TRANSPORT,	/* string: ud, rc or uc; of an interface rc, uc or none */
	IPOIB_A_MTU,		/* u32 */
	IPOIB_A_LAST_ERROR,	/* string; absent if there was none */

	/* Interfaces */
	IPOIB_A_DEVICE,		/* string */
	IPOIB_A_PORT,		/* u32 */
	IPOIB_A_PKEY,		/* u32 */
	IPOIB_A_MODE,		/* string: datagram or connected */
	IPOIB_A_UD_MTU,		/* u32 */
	IPOIB_A_MAX_MTU,	/* u32 */
	IPOIB_A_CARRIER,	/* u32: 0 or 1 */
	IPOIB_A_REASON,		/* string: IPOIB_A_STATE as a sentence */
	IPOIB_A_QUEUES,		/* u32 */
	IPOIB_A_PEERS,		/* u32 */
	IPOIB_A_CONNECTIONS,	/* u32 */
	IPOIB_A_GROUPS,		/* u32 */

	/* Peers, their connections, and groups */
	IPOIB_A_CAPS,		/* u32: enum ipoib_cap */
	IPOIB_A_TX_PACKETS,	/* u64 */
	IPOIB_A_TX_BYTES,	/* u64 */
	IPOIB_A_RX_PACKETS,	/* u64: on connections only */
	IPOIB_A_RX_BYTES,	/* u64: likewise */
	IPOIB_A_IDLE_MS,	/* u32 */
	IPOIB_A_HELD,		/* u32: packets waiting */
	IPOIB_A_CONNECTION,	/* nest, one for each connection of a peer */
	IPOIB_A_QUEUE,		/* u32: that a connection was opened for, or that a ring serves */
	IPOIB_A_ROLE,		/* string: active or passive; for a group full or send-only */
	IPOIB_A_QPN,		/* u32: a connection's local QP; absent until it has one */

	/* Interfaces */
	IPOIB_A_UD_PATH,	/* string: accelerated or verbs */
	IPOIB_A_UD_PATH_REASON,	/* string: why it is verbs; otherwise absent */
	IPOIB_A_DRIVER_VERSION,	/* string */

	/* Peers. The first three describe the path, and are absent until there is one. */
	IPOIB_A_SL,		/* u32 */
	IPOIB_A_RATE_MBPS,	/* u32: the nominal rate */
	IPOIB_A_PATH_MTU,	/* u32: in bytes */
	IPOIB_A_ERROR_AGE_MS,	/* u64: the time since IPOIB_A_LAST_ERROR */

	/* Events */
	IPOIB_A_OLD_STATE,	/* string: what IPOIB_A_STATE was before */

	/* Interfaces, and their receive rings */
	IPOIB_A_MEMBERSHIP,	/* string: full or limited; absent outside the partition */
	IPOIB_A_RING_SIZE,	/* u32: as set by ethtool -G rx */
	IPOIB_A_RING,		/* nest, one for each queue, and one without a queue for UD */
	IPOIB_A_BUFFERS,	/* u32 */
	IPOIB_A_BUFFERS_USED,	/* u32: the most at one time, in the last second or two */
	IPOIB_A_RAN_EMPTY,	/* u64 */

	/* Peers */
	IPOIB_A_WAITED_MS,	/* u64: the time in which packets waited for the peer */
	IPOIB_A_WAITING,	/* u32: packets that wait in the driver, held ones included */
	IPOIB_A_IN_FLIGHT,	/* u32: messages that the adapter has yet to complete */
	IPOIB_A_ROUND_TRIP_US,	/* u32: of an RC send; absent until one has been timed */
	IPOIB_A_TX_DROPPED,	/* u64 */
	IPOIB_A_RX_DROPPED,	/* u64: on connections only */
	IPOIB_A_SILENT_MS,	/* u32: the time since the peer was last heard from */

	/* Connections, which also have IPOIB_A_LID and IPOIB_A_SL */
	IPOIB_A_QOS_CLASS,	/* u32: that of the traffic it was opened for; 0 for none */

	__IPOIB_A_MAX
};

#define IPOIB_A_MAX (__IPOIB_A_MAX - 1)

/* What a connection may do beyond RFC 4755. */
enum ipoib_cap {
	IPOIB_CAP_TWO_WAY	= 1 << 0,
	IPOIB_CAP_CSUM		= 1 << 1,
	IPOIB_CAP_GSO		= 1 << 2,
	IPOIB_CAP_MULTIQUEUE	= 1 << 3,
	IPOIB_CAP_BUNDLE	= 1 << 4,
	IPOIB_CAP_TUNNEL	= 1 << 5,
};

#endif
