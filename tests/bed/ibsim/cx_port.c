// SPDX-License-Identifier: GPL-2.0
/* What a ConnectX says of itself and of its port. */
#include <linux/mlx5/port.h>

#include "cx.h"

#define CX_WIDTH_4X	BIT(2)

#define CX_CAP(name, value)	MLX5_SET(cmd_hca_cap, caps, name, value)
#define CX_OFFLOAD(name, value)	MLX5_SET(per_protocol_networking_offload_caps, caps, name, value)
#define CX_TABLES(name, value) \
	MLX5_SET(flow_table_nic_cap, caps, flow_table_properties_nic_receive.name, value)
#define CX_PORT(name, value)	MLX5_SET(hca_vport_context, context, name, value)

static void cx_describe_features(const struct ibsim_flavour *flavour, void *caps)
{
	CX_CAP(port_type, MLX5_CAP_PORT_TYPE_IB);
	CX_CAP(num_ports, 1);
	CX_CAP(ib_virt, 1);
	CX_CAP(ipoib_basic_offloads, 1);
	CX_CAP(ipoib_enhanced_offloads, flavour->enhanced);
	CX_CAP(rc, 1);
	CX_CAP(uc, 1);
	CX_CAP(ud, 1);
	CX_CAP(xrc, 1);
	CX_CAP(block_lb_mc, 1);
	CX_CAP(set_deth_sqpn, flavour->deth_sqpn);
	CX_CAP(cqe_version, 1);
	CX_CAP(cq_moderation, 1);
	CX_CAP(cq_period_start_from_cqe, 1);
#ifdef HAVE_CQ_PERIOD_MODE_MODIFY
	CX_CAP(cq_period_mode_modify, 1);
#endif
	CX_CAP(vport_counters, 1);
	CX_CAP(local_ca_ack_delay, flavour->ack_delay);
	CX_CAP(stat_rate_support, U16_MAX);
	CX_CAP(log_pg_sz, MLX5_ADAPTER_PAGE_SHIFT);
	/* The clock counts nanoseconds. */
	CX_CAP(device_frequency_khz, USEC_PER_SEC);
	CX_CAP(device_frequency_mhz, MSEC_PER_SEC);
	/* Else mlx5_ib fills its cache with thousands of memory keys. */
	CX_CAP(umr_modify_entity_size_disabled, 1);
	/* Without BlueFlame registers, a page's send doorbells all begin within one word. */
	CX_CAP(bf, 0);
	CX_CAP(log_bf_reg_size, 0);
}

static void cx_describe_limits(void *caps)
{
	CX_CAP(log_max_qp, 17);
	CX_CAP(log_max_qp_sz, 15);
	CX_CAP(log_max_srq, 16);
	CX_CAP(log_max_srq_sz, 15);
	CX_CAP(log_max_cq, 16);
	CX_CAP(log_max_cq_sz, 22);
	CX_CAP(max_num_eqs, U8_MAX);
	CX_CAP(log_max_eq_sz, 22);
	CX_CAP(log_max_mkey, 16);
	CX_CAP(log_max_mrw_sz, 64);
	CX_CAP(log_max_klm_list_size, 16);
	CX_CAP(log_max_pd, 16);
	CX_CAP(log_max_xrcd, 16);
	CX_CAP(log_max_ra_req_qp, 4);
	CX_CAP(log_max_ra_res_qp, 4);
	CX_CAP(log_max_msg, 30);
	CX_CAP(log_max_mcg, 21);
	CX_CAP(max_qp_mcg, 240);
	CX_CAP(max_qp_cnt, U8_MAX);
	CX_CAP(log_max_transport_domain, 16);
	CX_CAP(log_max_rq, 16);
	CX_CAP(log_max_sq, 16);
	CX_CAP(log_max_tir, 16);
	CX_CAP(log_max_tis, 16);
	CX_CAP(log_max_rmp, 16);
	CX_CAP(log_max_rqt, 16);
	CX_CAP(log_max_rqt_size, 11);
	CX_CAP(log_max_wq_sz, 15);
	CX_CAP(max_wqe_sz_sq, 1024);
	CX_CAP(max_wqe_sz_rq, 512);
}

static void cx_describe_tables(void *caps)
{
	CX_TABLES(ft_support, 1);
	CX_TABLES(flow_modify_en, 1);
	CX_TABLES(modify_root, 1);
	CX_TABLES(identified_miss_table_mode, 1);
	CX_TABLES(flow_table_modify, 1);
	CX_TABLES(log_max_ft_size, 24);
	CX_TABLES(max_ft_level, U8_MAX);
	CX_TABLES(log_max_ft_num, 16);
	CX_TABLES(log_max_destination, 6);
	CX_TABLES(log_max_flow, 24);
	CX_TABLES(ft_field_support.outer_ip_version, 1);
}

u8 cx_query_caps(const struct cx_call *call, struct cx_object *unused)
{
	void *caps = MLX5_ADDR_OF(query_hca_cap_out, call->out, capability);

	/* The lowest bit chooses between the current values and the largest. */
	switch (call->modifier >> 1) {
	case MLX5_CAP_GENERAL:
		cx_describe_features(&call->fn->adapter.flavour, caps);
		cx_describe_limits(caps);
		break;
	case MLX5_CAP_IPOIB_ENHANCED_OFFLOADS:
		CX_OFFLOAD(csum_cap, 1);
		CX_OFFLOAD(max_lso_cap, 18);
		CX_OFFLOAD(rss_ind_tbl_cap, 11);
		break;
	case MLX5_CAP_FLOW_TABLE:
		cx_describe_tables(caps);
		break;
	}
	return 0;
}

static struct ib_port_attr cx_port_attr(struct cx_function *fn)
{
	struct ib_port_attr attr = {};

	spin_lock_irq(&ibsim_lock);
	ibsim_describe_port(fn->adapter.ports, &attr);
	spin_unlock_irq(&ibsim_lock);
	return attr;
}

u8 cx_query_port(const struct cx_call *call, struct cx_object *unused)
{
	void *context = MLX5_ADDR_OF(query_hca_vport_context_out, call->out, hca_vport_context);
	struct ibsim_adapter *adapter = &call->fn->adapter;
	u64 guid = be64_to_cpu(READ_ONCE(adapter->ports->guid));
	struct ib_port_attr attr = cx_port_attr(call->fn);

	if (ibsim_fault(adapter, IBSIM_FAIL_QUERY_PORT))
		return CX_STATUS(INT_ERR);
	CX_PORT(has_smi, 1);
	CX_PORT(port_physical_state, attr.phys_state);
	CX_PORT(port_state, attr.state);
	CX_PORT(vport_state, attr.state);
	CX_PORT(lid, attr.lid);
	CX_PORT(lmc, attr.lmc);
	CX_PORT(sm_lid, attr.sm_lid);
	CX_PORT(sm_sl, attr.sm_sl);
	CX_PORT(subnet_timeout, attr.subnet_timeout);
	CX_PORT(cap_mask1, attr.port_cap_flags);
	CX_PORT(cap_mask1_field_select, U32_MAX);
	MLX5_SET64(hca_vport_context, context, port_guid, guid);
	MLX5_SET64(hca_vport_context, context, node_guid, guid);
	MLX5_SET64(hca_vport_context, context, system_image_guid, guid);
	return 0;
}

u8 cx_modify_port(const struct cx_call *call, struct cx_object *unused)
{
	void *context = MLX5_ADDR_OF(modify_hca_vport_context_in, call->in, hca_vport_context);
	u32 chosen = MLX5_GET(hca_vport_context, context, cap_mask1_field_select);
	u32 wanted = MLX5_GET(hca_vport_context, context, cap_mask1);
	struct ib_port_modify change = { chosen & wanted, chosen & ~wanted };

	ibsim_port_ops.modify_port(&call->fn->adapter.ib, 1, 0, &change);
	return 0;
}

/* The entries after the first have the prefix, and no GUID. */
u8 cx_query_gid(const struct cx_call *call, struct cx_object *unused)
{
	union ib_gid *gid = call->out + MLX5_ST_SZ_BYTES(query_hca_vport_gid_out);

	ibsim_port_ops.query_gid(&call->fn->adapter.ib, 1, 0, gid);
	if (MLX5_GET(query_hca_vport_gid_in, call->in, gid_index))
		gid->global.interface_id = 0;
	return 0;
}

/* The smallest table that a function can declare is longer than the port's. The rest is empty. */
u8 cx_query_pkey(const struct cx_call *call, struct cx_object *unused)
{
	u16 pkey = 0;

	ibsim_port_ops.query_pkey(&call->fn->adapter.ib, 1,
				  MLX5_GET(query_hca_vport_pkey_in, call->in, pkey_index), &pkey);
	put_unaligned_be32(pkey, call->out + MLX5_ST_SZ_BYTES(query_hca_vport_pkey_out));
	return 0;
}

/* Every other register reads as zeroes, and takes any value. */
u8 cx_access_register(const struct cx_call *call, struct cx_object *unused)
{
	void *data = MLX5_ADDR_OF(access_register_out, call->out, register_data);
	struct ib_port_attr attr = cx_port_attr(call->fn);

	switch (MLX5_GET(access_register_in, call->in, register_id)) {
	case MLX5_REG_PMTU:
		MLX5_SET(pmtu_reg, data, max_mtu, ib_mtu_enum_to_int(attr.max_mtu));
		MLX5_SET(pmtu_reg, data, admin_mtu, ib_mtu_enum_to_int(attr.max_mtu));
		MLX5_SET(pmtu_reg, data, oper_mtu, ib_mtu_enum_to_int(attr.active_mtu));
		break;
	case MLX5_REG_PTYS:
		MLX5_SET(ptys_reg, data, ib_link_width_oper, CX_WIDTH_4X);
		MLX5_SET(ptys_reg, data, ib_proto_oper, attr.active_speed);
		break;
	case MLX5_REG_PVLC:
		MLX5_SET(pvlc_reg, data, vl_hw_cap, IBSIM_VLS);
		break;
	}
	return 0;
}

/* For a request from this host itself. Those from the fabric never reach the host. */
u8 cx_answer_mad(const struct cx_call *call, struct cx_object *unused)
{
	struct ib_smp *smp = (void *)MLX5_ADDR_OF(mad_ifc_out, call->out, response_mad_packet);

	memcpy(smp, MLX5_ADDR_OF(mad_ifc_in, call->in, mad), sizeof(*smp));
	spin_lock_irq(&ibsim_lock);
	if (ibsim_is_for_agent((struct ib_mad *)smp))
		ibsim_agent_answers(call->fn->adapter.ports, smp);
	else
		ibsim_smp_make_response(smp, IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB);
	spin_unlock_irq(&ibsim_lock);
	return 0;
}
