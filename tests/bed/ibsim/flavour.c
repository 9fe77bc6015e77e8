// SPDX-License-Identifier: GPL-2.0
/* The "key=value" words that describe an adapter. */
#include "ibsim.h"

struct option {
	const char *key;
	size_t offset;
	u32 initial, min, max;
	/* If set, the value is one of these words and is stored as its index. */
	const char *words[4];
};

#define FIELD(name) offsetof(struct ibsim_flavour, name)

static const struct option options[] = {
	{ "verbs", FIELD(verbs), .words = { "own", "rdmavt", "connectx" } },
	{ "enhanced", FIELD(enhanced), 1, 0, 1 },
	{ "deth_sqpn", FIELD(deth_sqpn), 1, 0, 1 },
	{ "owner", FIELD(owner), .words = { "any", "ib_ipoib", "other" } },
	{ "srq", FIELD(srq), 1, 0, 1 },
	{ "uc", FIELD(uc), 1, 0, 1 },
	{ "max_sge", FIELD(max_sge), 30, 1, 64 },
	{ "max_srq_sge", FIELD(max_srq_sge), 31, 1, 64 },
	{ "max_qp_wr", FIELD(max_qp_wr), 16384, 1, 65536 },
	{ "max_srq_wr", FIELD(max_srq_wr), 16384, 1, 65536 },
	{ "max_cqe", FIELD(max_cqe), IBSIM_MAX_CQE, 2048, IBSIM_MAX_CQE },
	{ "max_qp", FIELD(max_qp), BIT(18), 1, BIT(18) },
	{ "send_ring_sges", FIELD(send_ring_sges), U32_MAX, 1, U32_MAX },
	{ "dma", FIELD(dma), .words = { "real", "virt", "iommu" } },
	{ "completion", FIELD(workqueue), .words = { "irq", "workqueue" } },
	{ "mtu", FIELD(mtu), .words = { "2048", "4096", "8192", "10240" } },
	{ "csum", FIELD(csum), .words = { "0", "1", "nolso" } },
	{ "vectors", FIELD(vectors), 4, 1, IBSIM_MAX_VECTORS },
	{ "moderation", FIELD(moderation), 0, 0, 1 },
	{ "ports", FIELD(ports), 1, 1, IBSIM_MAX_PORTS },
	{ "vf", FIELD(vf), 0, 0, 1 },
	{ "undrained", FIELD(dangling_completions), .words = { "discard", "dangle" } },
	{ "marker", FIELD(marker_needs_rts), .words = { "always", "rts" } },
	{ "ack_delay", FIELD(ack_delay), 12, 0, 31 },
	{ "qpn", FIELD(qpns_restart), .words = { "continue", "restart" } },
	{ "block_loopback", FIELD(block_loopback), 0, 0, 1 },
	{ "chain", FIELD(split_chains), .words = { "atomic", "split" } },
	{ "habits", FIELD(rdmavt_habits), .words = { "usual", "rdmavt" } },
	{ "max_recv_sge", FIELD(max_recv_sge), 64, 1, 64 },
	{ "node", FIELD(node), (u32)NUMA_NO_NODE, 0, MAX_NUMNODES - 1 },
	{ "netdev", FIELD(netdev), .words = { "none", "hfi1" } },
	{ "netdev_channels", FIELD(netdev_channels), 4, 1, IBSIM_MAX_CHANNELS },
	{ "netdev_fails", FIELD(netdev_fails), .words = { "none", "params", "setup", "init" } },
	{ "unrung", FIELD(rings_unrung), .words = { "violation", "ring" } },
	{ "oversize", FIELD(drops_oversize), .words = { "violation", "drop" } },
	{ "qp_qkey", FIELD(qp_keeps_qkey), .words = { "follows", "kept" } },
	{}
};

/* The rest describe the simulator's own verbs. */
static const char *const keys_for_rdmavt[] = {
	"verbs", "srq", "uc", "max_sge", "max_srq_sge", "max_recv_sge", "max_qp_wr", "max_srq_wr",
	"max_cqe", "max_qp", "mtu", "vectors", "ports", "ack_delay", "node", NULL
};

static const char *const keys_for_connectx[] = {
	"verbs", "enhanced", "deth_sqpn", "owner", "mtu", "vectors", "ack_delay", "node", NULL
};

static u32 *field_of(struct ibsim_flavour *flavour, const struct option *option)
{
	return (void *)flavour + option->offset;
}

static bool parse_value(const struct option *option, const char *text, u32 *value)
{
	int index;

	if (!option->words[0])
		return !kstrtou32(text, 0, value) && *value >= option->min && *value <= option->max;
	index = match_string(option->words, ARRAY_SIZE(option->words), text);
	*value = index;
	return index >= 0;
}

static int parse_word(struct ibsim_flavour *flavour, char *word)
{
	const char *key = strsep(&word, "=");
	const struct option *option;

	for (option = options; option->key; option++) {
		if (strcmp(key, option->key))
			continue;
		if (word && parse_value(option, word, field_of(flavour, option)))
			return 0;
		pr_notice("\"%s\" is not a value of %s\n", word ?: "", key);
		return -EINVAL;
	}
	pr_notice("adapters have no option \"%s\"\n", key);
	return -EINVAL;
}

static int fit_to_verbs(struct ibsim_flavour *flavour)
{
	bool rdmavt = flavour->verbs == IBSIM_ON_RDMAVT;
	const char *const *keys = rdmavt ? keys_for_rdmavt : keys_for_connectx;
	const char *verbs = options->words[flavour->verbs];
	const struct option *option;

	for (option = options; option->key; option++) {
		if (*field_of(flavour, option) == option->initial ||
		    match_string(keys, -1, option->key) >= 0)
			continue;
		pr_notice("%s cannot be set with verbs=%s\n", option->key, verbs);
		return -EINVAL;
	}
	if (ibsim_is_opa(flavour)) {
		pr_notice("mtu cannot be above 4096 with verbs=%s\n", verbs);
		return -EINVAL;
	}
	if (rdmavt) {
		flavour->dma = IBSIM_DMA_VIRT;
		flavour->workqueue = true;
	} else {
		flavour->csum = IBSIM_CSUM_ON;
		flavour->netdev_channels = flavour->vectors;
	}
	return 0;
}

int ibsim_parse_flavour(struct ibsim_flavour *flavour, char *text)
{
	const struct option *option;
	char *word;

	for (option = options; option->key; option++)
		*field_of(flavour, option) = option->initial;
	while ((word = strsep(&text, " \t")))
		if (*word && parse_word(flavour, word))
			return -EINVAL;
	if (flavour->verbs != IBSIM_OWN_VERBS && fit_to_verbs(flavour))
		return -EINVAL;
	if (flavour->node == (u32)NUMA_NO_NODE || node_online(flavour->node))
		return 0;
	pr_notice("there is no NUMA node %u\n", flavour->node);
	return -EINVAL;
}

void ibsim_show_flavour(struct seq_file *file, struct ibsim_adapter *adapter)
{
	const struct option *option;

	for (option = options; option->key; option++) {
		u32 value = *field_of(&adapter->flavour, option);

		if (option->words[0])
			seq_printf(file, "%s=%s\n", option->key, option->words[value]);
		else
			seq_printf(file, "%s=%u\n", option->key, value);
	}
}
