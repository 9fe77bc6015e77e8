// SPDX-License-Identifier: GPL-2.0
/* Virtual lanes: the tables that the SM writes for one end of a cable, and their arbitration. */
#include "ibsim.h"

/* VL arbitration has two blocks for each priority, and the tables here fit the first of each. */
#define LOW_BLOCK		1
#define HIGH_BLOCK		3
#define HIGH_LIMIT_UNIT		SZ_4K
#define NO_HIGH_LIMIT		255

/* Only a switch has more than one input port, and an adapter's @input is 0. */
u16 ibsim_smp_sl_to_vl(struct ib_smp *smp, struct ibsim_vl_tables *tables, u8 input)
{
	u8 *map = tables->sl_to_vl[input];

	if (smp->method == IB_MGMT_METHOD_SET) {
		memcpy(map, smp->data, sizeof(*tables->sl_to_vl));
		tables->written = true;
	}
	memcpy_and_pad(smp->data, sizeof(smp->data), map, sizeof(*tables->sl_to_vl), 0);
	return 0;
}

static u16 lanes_with_weight(const struct ibsim_vl_weight *entries)
{
	u16 lanes = 0;
	int i;

	for (i = 0; i < IBSIM_VLS; i++)
		if (entries[i].weight)
			lanes |= BIT(entries[i].vl & 0xf);
	return lanes;
}

u16 ibsim_smp_vl_arbitration(struct ib_smp *smp, struct ibsim_vl_tables *tables)
{
	u32 block = be32_to_cpu(smp->attr_mod) >> 16;
	struct ibsim_vl_weight *entries = block == HIGH_BLOCK ? tables->high : tables->low;

	if (block != LOW_BLOCK && block != HIGH_BLOCK)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	if (smp->method == IB_MGMT_METHOD_SET) {
		memcpy(entries, smp->data, sizeof(tables->low));
		tables->high_lanes = lanes_with_weight(tables->high);
		tables->written = true;
	}
	memcpy_and_pad(smp->data, sizeof(smp->data), entries, sizeof(tables->low), 0);
	return 0;
}

/* Once the high-priority lanes have used up VLHighLimit, one packet of another lane may pass. */
static bool high_may_send(const struct ibsim_link *link)
{
	u8 limit = link->end->vl_high_limit;

	return limit == NO_HIGH_LIMIT || link->high_bytes <= limit * HIGH_LIMIT_UNIT;
}

/* The lane that sends next, which is empty if nothing waits. Lanes of one priority take turns. */
struct ibsim_lane *ibsim_arbitrate(struct ibsim_link *link)
{
	u32 vl, high, waiting = 0;

	if (!link->tables->written)
		return link->lanes;
	for (vl = 0; vl < IBSIM_VLS; vl++)
		waiting |= !list_empty(&link->lanes[vl].waiting) << vl;
	if (!waiting)
		return link->lanes;
	high = waiting & link->tables->high_lanes;
	if (high != waiting && !high_may_send(link)) {
		waiting &= ~high;
		high = 0;
	}
	vl = link->last_vl[!!high];
	do
		vl = (vl + 1) % IBSIM_VLS;
	while (!((high ?: waiting) & BIT(vl)));
	return &link->lanes[vl];
}

/* The lane that ibsim_arbitrate() chose sends a packet of @bytes. */
void ibsim_charge_lane(struct ibsim_link *link, const struct ibsim_lane *lane, u32 bytes)
{
	u8 vl = lane - link->lanes;
	bool high = link->tables->high_lanes & BIT(vl);

	link->last_vl[high] = vl;
	link->high_bytes = high ? link->high_bytes + bytes : 0;
}
