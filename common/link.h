/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LINK_H
#define IPOIB_LINK_H

/* Whether the interface has carrier, and if not, why not. */
enum ipoib_link_state {
	IPOIB_LINK_ADMIN_DOWN,
	IPOIB_LINK_ADAPTER_FAILED,
	IPOIB_LINK_PORT_DOWN,
	IPOIB_LINK_NO_SM,
	IPOIB_LINK_NO_PKEY,
	IPOIB_LINK_NO_GID,
	IPOIB_LINK_NO_RESOURCES,
	IPOIB_LINK_JOINING,
	IPOIB_LINK_NO_GROUP,
	IPOIB_LINK_MTU_MISMATCH,
	IPOIB_LINK_RATE_MISMATCH,
	IPOIB_LINK_REFUSED,
	IPOIB_LINK_UP,
};

const char *ipoib_link_state_name(enum ipoib_link_state state);
const char *ipoib_link_state_reason(enum ipoib_link_state state);

#endif
