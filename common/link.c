// SPDX-License-Identifier: GPL-2.0
/* The names and explanations of the link states, for the log and for ipoibctl. */
#include "common/link.h"

static const struct {
	const char *name;
	const char *reason;
} ipoib_link_states[] = {
	[IPOIB_LINK_ADMIN_DOWN] = { "admin-down", "the interface is down" },
	[IPOIB_LINK_ADAPTER_FAILED] = { "adapter-failed", "the adapter does not answer" },
	[IPOIB_LINK_PORT_DOWN] = { "port-down", "the InfiniBand port has no link" },
	[IPOIB_LINK_NO_SM] = { "no-sm", "no subnet manager answers" },
	[IPOIB_LINK_NO_PKEY] = { "no-pkey", "the P_Key is not in the port's table" },
	[IPOIB_LINK_NO_GID] = { "no-gid", "the GUID is not in the port's table" },
	[IPOIB_LINK_NO_RESOURCES] = { "no-resources", "out of memory or adapter resources" },
	[IPOIB_LINK_JOINING] = { "joining", "joining the broadcast group" },
	[IPOIB_LINK_NO_GROUP] = { "no-broadcast-group", "the broadcast group does not exist" },
	[IPOIB_LINK_MTU_MISMATCH] = { "mtu-mismatch",
				      "the broadcast group's MTU is above the port's" },
	[IPOIB_LINK_RATE_MISMATCH] = { "rate-mismatch",
				       "the broadcast group's rate is above the port's" },
	[IPOIB_LINK_REFUSED] = { "join-refused", "the subnet manager refuses the broadcast join" },
	[IPOIB_LINK_UP] = { "up", "the broadcast group is joined" },
};

const char *ipoib_link_state_name(enum ipoib_link_state state)
{
	return ipoib_link_states[state].name;
}

const char *ipoib_link_state_reason(enum ipoib_link_state state)
{
	return ipoib_link_states[state].reason;
}
