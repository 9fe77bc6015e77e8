// SPDX-License-Identifier: GPL-2.0
/* Plugging and unplugging adapters, and what they say of themselves. */
#include <linux/debugfs.h>

#include "ibsim.h"

/* Guards adapters[] and leaky, and is held for the whole of a plug or an unplug. */
static DEFINE_MUTEX(plug_mutex);
static struct ibsim_adapter *adapters[IBSIM_MAX_ADAPTERS];
/* Unplugged, but kept until the module goes: leaked objects still point to them. */
static LIST_HEAD(leaky);

void ibsim_describe_adapter(const struct ibsim_adapter *adapter, struct ib_device_attr *attr)
{
	const struct ibsim_flavour *flavour = &adapter->flavour;

	*attr = (struct ib_device_attr) {
		.sys_image_guid = adapter->ib.node_guid,
		.device_cap_flags = IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_SYS_IMAGE_GUID,
		.max_mr_size = U64_MAX,
		.page_size_cap = PAGE_SIZE,
		.max_qp = flavour->max_qp,
		.max_qp_wr = flavour->max_qp_wr,
		.max_send_sge = flavour->max_sge,
		.max_recv_sge = min(flavour->max_sge, flavour->max_recv_sge),
		.max_cq = BIT(18),
		.max_cqe = flavour->max_cqe,
		.max_mr = BIT(18),
		.max_pd = BIT(18),
		.max_ah = INT_MAX,
		.max_qp_rd_atom = 16,
		.max_qp_init_rd_atom = 16,
		.max_mcast_grp = IBSIM_MLIDS,
		.max_mcast_qp_attach = 256,
		.max_total_mcast_qp_attach = IBSIM_MLIDS * 256,
		.max_pkeys = IBSIM_PKEYS,
		.local_ca_ack_delay = flavour->ack_delay,
	};
	if (flavour->srq) {
		attr->max_srq = BIT(16);
		attr->max_srq_wr = flavour->max_srq_wr;
		attr->max_srq_sge = flavour->max_srq_sge;
	}
	if (flavour->csum)
		attr->device_cap_flags |= IB_DEVICE_UD_IP_CSUM;
	if (flavour->csum == IBSIM_CSUM_ON)
		attr->kernel_cap_flags |= IBK_UD_TSO;
	if (flavour->block_loopback)
		attr->kernel_cap_flags |= IBK_BLOCK_MULTICAST_LOOPBACK;
	if (flavour->netdev == IBSIM_HFI1)
		attr->kernel_cap_flags |= IBK_RDMA_NETDEV_OPA;
	if (flavour->moderation) {
		attr->cq_caps.max_cq_moderation_count = U16_MAX;
		attr->cq_caps.max_cq_moderation_period = U16_MAX;
	}
}

/* Whether the adapter's verbs cannot show the fault, or keep the counter, of this name. */
bool ibsim_lacks(const struct ibsim_adapter *adapter, const char *name)
{
	const char *const *prefix;

	if (strstr(name, "command"))
		return adapter->flavour.verbs != IBSIM_ON_CONNECTX;
	for (prefix = adapter->verbs->lacks; prefix && *prefix; prefix++)
		if (str_has_prefix(name, *prefix))
			return true;
	return false;
}

static void init_adapter(struct ibsim_adapter *adapter)
{
	struct ib_device *device = &adapter->ib;
	u32 number;

	snprintf(adapter->name, sizeof(adapter->name), "sim%u", adapter->index);
	xa_init_flags(&adapter->qps, XA_FLAGS_ALLOC);
	INIT_LIST_HEAD(&adapter->srqs);
	INIT_LIST_HEAD(&adapter->stalled_qps);
	hash_init(adapter->attachments);
	ibsim_qp_numbers_init(adapter);
	for (number = 1; number <= adapter->flavour.ports; number++)
		ibsim_port_init(adapter, number);
	ibsim_timing_init(adapter);

	device->node_type = RDMA_NODE_IB_CA;
	device->node_guid = adapter->ports[0].guid;
	device->phys_port_cnt = adapter->flavour.ports;
	device->num_comp_vectors = adapter->flavour.vectors;
	device->dev.parent = adapter->slot;
	set_dev_node(adapter->slot, adapter->flavour.node);
	strscpy(device->node_desc, adapter->name, sizeof(device->node_desc));
}

static void disconnect_ports(struct ibsim_adapter *adapter)
{
	u32 i;

	for (i = 0; i < adapter->flavour.ports; i++)
		ibsim_switch_disconnect(&adapter->ports[i]);
}

static int register_adapter(struct ibsim_adapter *adapter)
{
	int err = 0;
	u32 i;

	for (i = 0; i < adapter->flavour.ports && !err; i++)
		err = ibsim_switch_connect(&adapter->ports[i]);
	if (!err)
		err = adapter->verbs->add(adapter);
	if (err) {
		disconnect_ports(adapter);
		return err;
	}

	/* Only now is there a MAD layer to answer the sweep that this starts. */
	spin_lock_irq(&ibsim_lock);
	for (i = 0; i < adapter->flavour.ports; i++)
		ibsim_set_link(&adapter->ports[i], true);
	spin_unlock_irq(&ibsim_lock);
	ibsim_debugfs_add(adapter);
	return 0;
}

static int create_adapter(unsigned int index, const struct ibsim_flavour *flavour)
{
	static const struct ibsim_verbs *const kinds[] = {
		&ibsim_own_verbs, IBSIM_RVT_VERBS, IBSIM_CONNECTX_VERBS
	};
	const struct ibsim_verbs *verbs = kinds[flavour->verbs];
	struct ibsim_adapter *adapter;
	int err;

	lockdep_assert_held(&plug_mutex);
	if (!verbs) {
		pr_notice("this build lacks those verbs; rdmavt needs IBSIM_RDMAVT=1\n");
		return -EOPNOTSUPP;
	}
	adapter = verbs->alloc();
	if (!adapter)
		return -ENOMEM;
	adapter->verbs = verbs;
	adapter->index = index;
	adapter->flavour = *flavour;
	adapter->slot = ibsim_slot_add(index, flavour->vf ? IBSIM_VFS : 0);
	err = PTR_ERR_OR_ZERO(adapter->slot);
	if (err)
		goto free;
	init_adapter(adapter);
	err = register_adapter(adapter);
	if (err)
		goto unregister;
	adapters[index] = adapter;
	return 0;

unregister:
	device_unregister(adapter->slot);
free:
	verbs->free(adapter);
	return err;
}

int ibsim_plug(unsigned int index, const struct ibsim_flavour *flavour)
{
	int err;

	mutex_lock(&plug_mutex);
	err = adapters[index] ? -EEXIST : create_adapter(index, flavour);
	mutex_unlock(&plug_mutex);
	return err;
}

static bool report_leaks(struct ibsim_adapter *adapter)
{
	struct ibsim_qp *qp;
	unsigned long qpn;
	bool leaked;
	int kind;

	spin_lock_irq(&ibsim_lock);
	ibsim_take_stock(adapter);
	leaked = memchr_inv(adapter->count.live, 0, sizeof(adapter->count.live));
	for (kind = 0; kind < IBSIM_OBJECTS; kind++)
		if (adapter->count.live[kind])
			ibsim_violation(adapter, "leaked %llu %s at removal",
					adapter->count.live[kind], ibsim_object_names[kind]);
	ibsim_timing_exit(adapter);
	/* The engine must not follow a leaked QP to the unplugged adapter. */
	xa_for_each(&adapter->qps, qpn, qp)
		ibsim_qp_halt(qp);
	spin_unlock_irq(&ibsim_lock);
	return leaked;
}

static void free_adapter(struct ibsim_adapter *adapter)
{
	xa_destroy(&adapter->qps);
	adapter->verbs->free(adapter);
}

void ibsim_free_leaky_adapters(void)
{
	struct ibsim_adapter *adapter, *next;

	list_for_each_entry_safe(adapter, next, &leaky, leaky_node)
		free_adapter(adapter);
}

static void destroy_adapter(struct ibsim_adapter *adapter)
{
	u32 i;

	lockdep_assert_held(&plug_mutex);
	debugfs_remove(adapter->dir);
	/* The core's port cache is about to go, and events would update it. */
	for (i = 0; i < adapter->flavour.ports; i++)
		ibsim_irq_disable(&adapter->ports[i].events);
	adapter->verbs->remove(adapter);
	disconnect_ports(adapter);
	device_unregister(adapter->slot);
	if (!report_leaks(adapter)) {
		free_adapter(adapter);
		return;
	}
	/* The core keeps a name taken until its device is freed. */
	dev_set_name(&adapter->ib.dev, "leaky-%s", adapter->name);
	list_add(&adapter->leaky_node, &leaky);
}

int ibsim_unplug(unsigned int index)
{
	int err = -ENODEV;

	mutex_lock(&plug_mutex);
	if (adapters[index]) {
		destroy_adapter(adapters[index]);
		adapters[index] = NULL;
		err = 0;
	}
	mutex_unlock(&plug_mutex);
	return err;
}
