// SPDX-License-Identifier: GPL-2.0
/*
 * Which of a netdev's receive queues gets a packet. A chain of flow tables leads to a TIR, which
 * names a queue, or a table of queues to hash into. Only the outer IP header and ports are matched.
 */
#include <linux/ipv6.h>
#include <linux/mlx5/fs.h>
#include <net/ip.h>

#include "cx.h"

#define CX_KEY_WORDS	MLX5_ST_SZ_DW(fte_match_set_lyr_2_4)
#define CX_MAX_TABLES	64
#define CX_PORTS_BYTES	4
/* The fields that a TIR hashes, and what a completion says of them. */
#define CX_HASH_ADDRESSES	(MLX5_HASH_FIELD_SEL_SRC_IP | MLX5_HASH_FIELD_SEL_DST_IP)
#define CX_HASH_PORTS		(MLX5_HASH_FIELD_SEL_L4_SPORT | MLX5_HASH_FIELD_SEL_L4_DPORT)
#define CX_HASHED_IP		BIT(2)
#define CX_HASHED_PORTS		BIT(6)

#define CX_KEY(field, value)	MLX5_SET(fte_match_set_lyr_2_4, flow->key, field, value)
#define CX_KEY_AT(field)	MLX5_ADDR_OF(fte_match_set_lyr_2_4, flow->key, field)

struct cx_flow {
	u32 key[CX_KEY_WORDS];
	/* Each is the source's and then the destination's, or NULL. */
	const u8 *addresses, *ports;
	u32 address_bytes;
};

u8 cx_tis_start(struct cx_object *object)
{
	struct cx_qp *qp = cx_use(object, CX_QP,
				  MLX5_GET(create_tis_in, object->command, ctx.underlay_qpn));

	return qp && qp->base.hidden ? 0 : cx_misuse(object->fn, "a TIS without an underlay QP");
}

/* The table gets room for its largest size, so that a change can be made in place. */
u8 cx_rqt_start(struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_rqt_in, object->command, rqt_context);
	u32 used = MLX5_GET(rqtc, context, rqt_actual_size);
	u32 most = MLX5_GET(rqtc, context, rqt_max_size);
	void *larger;

	if (!used || used > most)
		return cx_misuse(object->fn, "a table of %u queues, with room for %u", used, most);
	larger = kvmalloc(MLX5_ST_SZ_BYTES(create_rqt_in) + most * sizeof(u32), GFP_KERNEL);
	if (!larger)
		return CX_STATUS(NO_RES_ERR);
	memcpy(larger, object->command, MLX5_ST_SZ_BYTES(create_rqt_in) + used * sizeof(u32));
	kvfree(object->command);
	object->command = larger;
	return 0;
}

u8 cx_modify_rqt(const struct cx_call *call, struct cx_object *object)
{
	void *context = MLX5_ADDR_OF(create_rqt_in, object->command, rqt_context);
	void *wanted = MLX5_ADDR_OF(modify_rqt_in, call->in, ctx);
	u32 used = MLX5_GET(rqtc, wanted, rqt_actual_size);

	if (!used || used > MLX5_GET(rqtc, context, rqt_max_size))
		return cx_misuse(call->fn, "rqt %#x has no room for %u queues", object->id, used);
	spin_lock_irq(&ibsim_lock);
	MLX5_SET(rqtc, context, rqt_actual_size, used);
	memcpy(context + MLX5_ST_SZ_BYTES(rqtc), wanted + MLX5_ST_SZ_BYTES(rqtc),
	       used * sizeof(u32));
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

u8 cx_modify_tir(const struct cx_call *call, struct cx_object *object)
{
	if (!MLX5_GET(modify_tir_in, call->in, bitmask.hash))
		return 0;
	spin_lock_irq(&ibsim_lock);
	/* The choice of fields follows the key. */
	memcpy(MLX5_ADDR_OF(create_tir_in, object->command, ctx.rx_hash_toeplitz_key),
	       MLX5_ADDR_OF(modify_tir_in, call->in, ctx.rx_hash_toeplitz_key),
	       MLX5_FLD_SZ_BYTES(tirc, rx_hash_toeplitz_key) +
	       MLX5_ST_SZ_BYTES(rx_hash_field_select));
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static struct cx_table *cx_as_table(struct cx_object *object)
{
	return container_of(object, struct cx_table, object);
}

static void *cx_table_context(const struct cx_object *object)
{
	return MLX5_ADDR_OF(create_flow_table_in, object->command, flow_table_context);
}

u8 cx_table_start(struct cx_object *object)
{
	xa_init(&cx_as_table(object)->rules);
	return 0;
}

void cx_table_stop(struct cx_object *object)
{
	struct xarray *rules = &cx_as_table(object)->rules;
	unsigned long place;
	void *rule;

	ibsim_wait_for_readers();
	xa_for_each(rules, place, rule)
		kfree(rule);
	xa_destroy(rules);
}

u8 cx_modify_table(const struct cx_call *call, struct cx_object *object)
{
	void *wanted = MLX5_ADDR_OF(modify_flow_table_in, call->in, flow_table_context);

	spin_lock_irq(&ibsim_lock);
	MLX5_SET(flow_table_context, cx_table_context(object), table_miss_action,
		 MLX5_GET(flow_table_context, wanted, table_miss_action));
	MLX5_SET(flow_table_context, cx_table_context(object), table_miss_id,
		 MLX5_GET(flow_table_context, wanted, table_miss_id));
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

/* With a modifier, the command takes the root away. */
u8 cx_set_root(const struct cx_call *call, struct cx_object *unused)
{
	struct cx_object *qp = cx_subject(call, CX_QP,
					  MLX5_GET(set_flow_table_root_in, call->in, underlay_qpn));

	if (!qp)
		return CX_STATUS(BAD_RES_ERR);
	WRITE_ONCE(container_of(qp, struct cx_qp, object)->root,
		   call->modifier ? 0 : MLX5_GET(set_flow_table_root_in, call->in, table_id));
	return 0;
}

/* The command that deletes a rule has its place where the one that sets it does. */
u8 cx_set_rule(const struct cx_call *call, struct cx_object *object)
{
	void *old, *rule = NULL;

	if (call->opcode == CX_OP(SET_FLOW_TABLE_ENTRY)) {
		rule = kmemdup(call->in, call->length, GFP_KERNEL);
		if (!rule)
			return CX_STATUS(NO_RES_ERR);
	}
	old = xa_store(&cx_as_table(object)->rules, MLX5_GET(set_fte_in, call->in, flow_index),
		       rule, GFP_KERNEL);
	ibsim_wait_for_readers();
	kfree(xa_is_err(old) ? rule : old);
	return xa_is_err(old) ? CX_STATUS(NO_RES_ERR) : 0;
}

static void cx_read_flow(struct cx_flow *flow, const u8 *frame, u32 length)
{
	const void *next, *ip = frame + IBSIM_ENCAP_LEN, *end = frame + length;
	u16 type = get_unaligned_be16(frame);
	const struct ipv6hdr *v6 = ip;
	const struct iphdr *v4 = ip;
	bool whole = true;
	u8 protocol;
	u32 bytes;

	CX_KEY(ethertype, type);
	if (type == ETH_P_IP && ip + sizeof(*v4) <= end) {
		flow->addresses = ip + offsetof(struct iphdr, saddr);
		bytes = sizeof(v4->saddr);
		protocol = v4->protocol;
		whole = !ip_is_fragment(v4);
		next = ip + v4->ihl * 4;
	} else if (type == ETH_P_IPV6 && ip + sizeof(*v6) <= end) {
		flow->addresses = ip + offsetof(struct ipv6hdr, saddr);
		bytes = sizeof(v6->saddr);
		protocol = v6->nexthdr;
		next = v6 + 1;
	} else {
		return;
	}
	flow->address_bytes = 2 * bytes;
	CX_KEY(ip_version, type == ETH_P_IP ? 4 : 6);
	CX_KEY(ip_protocol, protocol);
	/* An IPv4 address is at the end of its field. */
	memcpy(CX_KEY_AT(src_ipv4_src_ipv6) + sizeof(v6->saddr) - bytes, flow->addresses, bytes);
	memcpy(CX_KEY_AT(dst_ipv4_dst_ipv6) + sizeof(v6->daddr) - bytes, flow->addresses + bytes,
	       bytes);
	if (!whole || (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) ||
	    next + CX_PORTS_BYTES > end)
		return;
	flow->ports = next;
	memcpy(protocol == IPPROTO_TCP ? CX_KEY_AT(tcp_sport) : CX_KEY_AT(udp_sport), next,
	       CX_PORTS_BYTES);
}

static bool cx_rule_matches(struct cx_function *fn, void *context, const struct cx_flow *flow)
{
	struct cx_object *group = cx_find(fn, CX_GROUP, MLX5_GET(flow_context, context, group_id));
	const u32 *mask, *value = (void *)MLX5_ADDR_OF(flow_context, context, match_value);
	unsigned int i;

	if (!group)
		return false;
	mask = (void *)MLX5_ADDR_OF(create_flow_group_in, group->command, match_criteria);
	for (i = 0; i < CX_KEY_WORDS; i++)
		if ((flow->key[i] ^ value[i]) & mask[i])
			return false;
	return true;
}

/* Returns the context of the first rule that matches, or NULL. */
static void *cx_match(struct cx_table *table, const struct cx_flow *flow)
{
	unsigned long place;
	void *rule;

	xa_for_each(&table->rules, place, rule)
		if (cx_rule_matches(table->object.fn, MLX5_ADDR_OF(set_fte_in, rule, flow_context),
				    flow))
			return MLX5_ADDR_OF(set_fte_in, rule, flow_context);
	return NULL;
}

static struct cx_object *cx_choose_tir(struct cx_function *fn, u32 id, const struct cx_flow *flow)
{
	void *rule, *context, *to;
	struct cx_table *table;
	unsigned int depth;

	for (depth = 0; depth < CX_MAX_TABLES && (table = cx_find(fn, CX_TABLE, id)); depth++) {
		context = cx_table_context(&table->object);
		rule = cx_match(table, flow);
		if (rule ? !MLX5_GET(flow_context, rule, destination_list_size) :
			   !MLX5_GET(flow_table_context, context, table_miss_action))
			break;
		if (!rule) {
			id = MLX5_GET(flow_table_context, context, table_miss_id);
			continue;
		}
		to = rule + MLX5_ST_SZ_BYTES(flow_context);
		id = MLX5_GET(dest_format_struct, to, destination_id);
		if (MLX5_GET(dest_format_struct, to, destination_type) ==
		    MLX5_IFC_FLOW_DESTINATION_TYPE_TIR)
			return cx_find(fn, CX_TIR, id);
	}
	return NULL;
}

/* The Toeplitz hash of some bytes, where @key has advanced by the bytes that came before them. */
static u32 cx_toeplitz(const u8 *key, const u8 *input, u32 bytes)
{
	u64 window = get_unaligned_be32(key);
	unsigned long bit, bits;
	u32 i, hash = 0;

	for (i = 0; i < bytes; i++) {
		window = window << 8 | key[i + sizeof(u32)];
		bits = input[i];
		for_each_set_bit(bit, &bits, BITS_PER_BYTE)
			hash ^= window >> (bit + 1);
	}
	return hash;
}

static u32 cx_hash(void *tir, const struct cx_flow *flow, struct mlx5_cqe64 *cqe)
{
	u32 hash, fields = MLX5_GET(tirc, tir, rx_hash_field_selector_outer.selected_fields);
	const u8 *key = (void *)MLX5_ADDR_OF(tirc, tir, rx_hash_toeplitz_key);

	if (!flow->addresses || !(fields & CX_HASH_ADDRESSES))
		return 0;
	hash = cx_toeplitz(key, flow->addresses, flow->address_bytes);
	cqe->rss_hash_type = CX_HASHED_IP;
	if (flow->ports && fields & CX_HASH_PORTS) {
		hash ^= cx_toeplitz(key + flow->address_bytes, flow->ports, CX_PORTS_BYTES);
		cqe->rss_hash_type |= CX_HASHED_PORTS;
	}
	cqe->rss_hash_result = cpu_to_be32(hash);
	return hash;
}

/* NULL if the frame is to be dropped. The hash goes into @cqe. */
struct cx_rq *cx_steer(struct cx_qp *underlay, const u8 *frame, u32 length, struct mlx5_cqe64 *cqe)
{
	struct cx_function *fn = underlay->object.fn;
	struct cx_object *tir, *rqt;
	struct cx_flow flow = {};
	void *context, *queues;

	lockdep_assert_held(&ibsim_lock);
	cx_read_flow(&flow, frame, length);
	tir = cx_choose_tir(fn, READ_ONCE(underlay->root), &flow);
	if (!tir)
		return NULL;
	context = MLX5_ADDR_OF(create_tir_in, tir->command, ctx);
	if (MLX5_GET(tirc, context, disp_type) == MLX5_TIRC_DISP_TYPE_DIRECT)
		return cx_find(fn, CX_RQ, MLX5_GET(tirc, context, inline_rqn));
	rqt = cx_find(fn, CX_RQT, MLX5_GET(tirc, context, indirect_table));
	if (!rqt)
		return NULL;
	queues = MLX5_ADDR_OF(create_rqt_in, rqt->command, rqt_context);
	return cx_find(fn, CX_RQ, cx_number(queues + MLX5_ST_SZ_BYTES(rqtc),
					    cx_hash(context, &flow, cqe) %
					    MLX5_GET(rqtc, queues, rqt_actual_size)));
}
