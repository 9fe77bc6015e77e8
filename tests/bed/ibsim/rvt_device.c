// SPDX-License-Identifier: GPL-2.0
/* Registering an adapter with rdmavt. */
#include <linux/module.h>
#include <linux/pci.h>

#include "rvt.h"

#define LKEY_BITS	14
#define QP_BUCKETS	256
#define MAX_READS	16

/* rdmavt wants one only to name it in its log lines. */
static struct pci_dev *name_for_log(struct rvt_dev_info *rdi)
{
	static struct pci_dev name = { .dev.init_name = "rdmavt" };

	return &name;
}

static int cpu_of_vector(struct rvt_dev_info *rdi, int vector)
{
	return cpumask_local_spread(vector, rdi->dparms.node);
}

/* rdmavt asks for every AH and path, and with a QP's locks held. */
static int query_port_unlocked(struct ib_device *device, u32 number, struct ib_port_attr *attr)
{
	if (ibsim_fault(to_adapter(device), IBSIM_FAIL_QUERY_PORT))
		return -EIO;
	ibsim_describe_port(ibsim_port(device, number), attr);
	attr->max_msg_sz = IBSIM_RVT_MAX_MESSAGE;
	return 0;
}

static int refuse_changes(struct ib_device *device, int mask, struct ib_device_modify *change)
{
	return -EOPNOTSUPP;
}

static const struct attribute_group *no_port_files[] = { NULL };

/* rdmavt fills in what these, the port's and the agent's leave out. */
static const struct ib_device_ops rdmavt_device_ops = {
	.owner = THIS_MODULE,
	/* rdma-core picks its provider by this, and hfi1's asks for no more than rdmavt's ABI. */
	.driver_id = RDMA_DRIVER_HFI1,
	.enable_driver = ibsim_rvt_guard_verbs,
	.modify_device = refuse_changes,
	.port_groups = no_port_files,
	.query_port = query_port_unlocked,
	INIT_RDMA_OBJ_SIZE(ib_srq, ibsim_rvt_srq, rvt.ibsrq),
};

static void set_limits(struct ibsim_adapter *adapter)
{
	struct rvt_driver_params *params = &adapter->rdi.dparms;

	*params = (struct rvt_driver_params) {
		.lkey_table_size = LKEY_BITS,
		.qp_table_size = QP_BUCKETS,
		/* QP numbers are even, and count up from 2. */
		.qpn_inc = 1,
		.qos_shift = 1,
		.qpn_res_start = RVT_KDETH_QP_BASE,
		.qpn_res_end = RVT_KDETH_QP_BASE,
		.nports = adapter->flavour.ports,
		.npkeys = IBSIM_PKEYS,
		.node = adapter->flavour.node,
		.psn_mask = IBSIM_24_BITS,
		.psn_modify_mask = IBSIM_24_BITS,
		.max_rdma_atomic = MAX_READS,
	};
	ibsim_describe_adapter(adapter, &params->props);
	params->props.device_cap_flags |= IB_DEVICE_MEM_MGT_EXTENSIONS;
	params->props.max_qp += adapter->flavour.ports * ARRAY_SIZE(adapter->ports->mad_qp);
	params->props.max_sge_rd = adapter->flavour.max_sge;
	params->props.max_fast_reg_page_list_len = IBSIM_RVT_MAX_MESSAGE / PAGE_SIZE;
}

static struct ibsim_adapter *alloc_rdmavt(void)
{
	struct rvt_dev_info *rdi;

	rdi = rvt_alloc_device(sizeof(struct ibsim_rvt_adapter), IBSIM_MAX_PORTS);
	return rdi ? to_adapter(&rdi->ibdev) : NULL;
}

static int add_rdmavt(struct ibsim_adapter *adapter)
{
	struct rvt_ibport *ports = to_rvt_adapter(&adapter->ib)->ports;
	struct rvt_dev_info *rdi = &adapter->rdi;
	u32 i;

	ib_set_device_ops(&adapter->ib, &rdmavt_device_ops);
	ib_set_device_ops(&adapter->ib, &ibsim_port_ops);
	ib_set_device_ops(&adapter->ib, &ibsim_sma_ops);
	set_limits(adapter);
	rdi->post_parms = ibsim_rvt_requests;
	rdi->wc_opcode = ibsim_rvt_completions;
	rdi->driver_f.get_pci_dev = name_for_log;
	rdi->driver_f.comp_vect_cpu_lookup = cpu_of_vector;
	rdi->driver_f.setup_wqe = ibsim_rvt_check_request;
	ibsim_rvt_set_qp_hooks(&rdi->driver_f);
	for (i = 0; i < adapter->flavour.ports; i++) {
		spin_lock_init(&ports[i].lock);
		rvt_init_port(rdi, &ports[i], i, adapter->ports[i].pkeys);
	}
	rvt_set_ibdev_name(rdi, "%s%d", "sim", adapter->index);
	return rvt_register_device(rdi);
}

static void remove_rdmavt(struct ibsim_adapter *adapter)
{
	rvt_unregister_device(&adapter->rdi);
}

static void free_rdmavt(struct ibsim_adapter *adapter)
{
	rvt_dealloc_device(&adapter->rdi);
}

static void count_requests(struct ibsim_adapter *adapter)
{
	u64 sends = 0, receives = 0;
	struct ibsim_rvt_srq *srq;
	struct ibsim_qp *end;
	unsigned long qpn;

	xa_for_each(&adapter->qps, qpn, end) {
		/* In RESET, its rings may be freed already. */
		if (end->attr.qp_state == IB_QPS_RESET)
			continue;
		sends += ibsim_rvt_pending(end);
		receives += ibsim_rvt_posted(&ibsim_to_rvt(end)->r_rq);
	}
	list_for_each_entry(srq, &adapter->srqs, node)
		receives += ibsim_rvt_posted(&srq->rvt.rq);
	adapter->count.of[IBSIM_PENDING_SENDS] = sends;
	adapter->count.of[IBSIM_POSTED_RECEIVES] = receives;
}

static void take_stock(struct ibsim_adapter *adapter)
{
	struct ibsim_counters *count = &adapter->count;
	const struct rvt_dev_info *rdi = &adapter->rdi;

	count->live[IBSIM_PD] = READ_ONCE(rdi->n_pds_allocated);
	count->live[IBSIM_CQ] = READ_ONCE(rdi->n_cqs_allocated);
	count->live[IBSIM_SRQ] = READ_ONCE(rdi->n_srqs_allocated);
	count->live[IBSIM_AH] = READ_ONCE(rdi->n_ahs_allocated);
	count->live[IBSIM_MCAST] = READ_ONCE(rdi->n_mcast_grps_allocated);
	count_requests(adapter);
}

/* What rdmavt never does, and what it does out of sight. */
static const char *const lacking[] = {
	"fail_modify_cq", "fail_netdev", "drop_last_wqe", "strand", "srq_error", "cq_error",
	"irq_delay_us", "wake_delay_us", "pause_ms",
	"doorbells", "signalled_sends", "interrupts", "flushed", "mr", "adapter_bytes", NULL
};

const struct ibsim_verbs ibsim_rvt_verbs = {
	.alloc = alloc_rdmavt,
	.add = add_rdmavt,
	.remove = remove_rdmavt,
	.free = free_rdmavt,
	.lacks = lacking,
	.serve = ibsim_rvt_serve,
	.receive = ibsim_rvt_receive,
	.multicast = ibsim_rvt_multicast,
	.fail = ibsim_rvt_fail,
	.take_stock = take_stock,
	.show_queues = ibsim_rvt_show_queues,
	.show_groups = ibsim_rvt_show_groups,
};
