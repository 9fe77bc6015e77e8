// SPDX-License-Identifier: GPL-2.0
/* Fault switches: numbers that the fabric consults, and commands that act at once. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "ibsim.h"

#define ALL U32_MAX

/* Guards changes to every adapter's faults[], and its count of those fired. Nothing nests in it. */
static DEFINE_SPINLOCK(fault_lock);

static u32 strike(struct ibsim_adapter *adapter, unsigned int fault, bool use_up)
{
	unsigned long flags;
	u32 value;

	spin_lock_irqsave(&fault_lock, flags);
	value = adapter->faults[fault];
	adapter->faults[fault] -= use_up && value && value != ALL;
	adapter->count.of[IBSIM_FAULTS_FIRED] += !!value;
	spin_unlock_irqrestore(&fault_lock, flags);
	return value;
}

static void set_fault(struct ibsim_adapter *adapter, unsigned int fault, u32 value)
{
	lockdep_assert_held(&ibsim_lock);
	spin_lock(&fault_lock);
	adapter->faults[fault] = value;
	spin_unlock(&fault_lock);
}

/* Uses up one occurrence of a counted fault, if any is left. Needs no lock. */
bool ibsim_fault(struct ibsim_adapter *adapter, unsigned int fault)
{
	return unlikely(READ_ONCE(adapter->faults[fault])) && strike(adapter, fault, true);
}

/* The error of a consumer's post that a fault or the adapter's death stops, or 0. */
int ibsim_refuses_post(struct ibsim_adapter *adapter, enum ibsim_fault fault)
{
	if (READ_ONCE(adapter->fatal))
		return -EIO;
	return ibsim_fault(adapter, fault) ? -ENOMEM : 0;
}

/* How many milliseconds a delay is set to. It counts as fired. */
u32 ibsim_fault_delay(struct ibsim_adapter *adapter, enum ibsim_fault fault)
{
	return strike(adapter, fault, false);
}

static int set_link(struct ibsim_port *port, char *text)
{
	bool up = !strcmp(text, "up");

	if (!up && strcmp(text, "down") && kstrtobool(text, &up))
		return -EINVAL;
	ibsim_set_link(port, up);
	return 0;
}

static int set_guid(struct ibsim_port *port, char *text)
{
	u64 guid;

	if (kstrtou64(text, 16, &guid) || !guid)
		return -EINVAL;
	port->guid = cpu_to_be64(guid);
	ibsim_irq_raise(&port->events, IB_EVENT_GID_CHANGE);
	ibsim_switch_report_change();
	return 0;
}

static int set_lid(struct ibsim_port *port, char *text)
{
	u16 lid;

	if (kstrtou16(text, 0, &lid) || !lid || lid >= IBSIM_LIDS)
		return -EINVAL;
	port->info.lid = cpu_to_be16(lid);
	ibsim_irq_raise(&port->events, IB_EVENT_LID_CHANGE);
	ibsim_switch_report_change();
	return 0;
}

static int set_pkey(struct ibsim_port *port, char *text)
{
	u16 pkeys[IBSIM_PKEYS], index;

	memcpy(pkeys, port->pkeys, sizeof(pkeys));
	while (text)
		if (kstrtou16(strsep(&text, " "), 0, &index) || index >= IBSIM_PKEYS || !text ||
		    kstrtou16(strsep(&text, " "), 0, &pkeys[index]))
			return -EINVAL;
	memcpy(port->pkeys, pkeys, sizeof(pkeys));
	ibsim_irq_raise(&port->events, IB_EVENT_PKEY_CHANGE);
	return 0;
}

static int raise_event(struct ibsim_port *port, char *text)
{
	static const char *const names[] = {
		[IB_EVENT_DEVICE_FATAL] = "device_fatal",
		[IB_EVENT_LID_CHANGE] = "lid_change",
		[IB_EVENT_PKEY_CHANGE] = "pkey_change",
		[IB_EVENT_SM_CHANGE] = "sm_change",
		[IB_EVENT_CLIENT_REREGISTER] = "client_reregister",
		[IB_EVENT_GID_CHANGE] = "gid_change",
	};
	unsigned int event;

	for (event = 0; event < ARRAY_SIZE(names); event++) {
		if (names[event] && !strcmp(names[event], text)) {
			ibsim_irq_raise(&port->events, event);
			return 0;
		}
	}
	return -EINVAL;
}

static int fail_qps(struct ibsim_port *port, char *text)
{
	int transport = match_string(ibsim_transport_names, IBSIM_TRANSPORTS, text);
	bool connected = !strcmp(text, "connected");
	unsigned long qpn, wanted = 0;
	struct ibsim_qp *qp;

	if (transport < 0 && !connected &&
	    (kstrtoul(text, 0, &wanted) || !xa_load(&port->adapter->qps, wanted)))
		return -EINVAL;
	xa_for_each(&port->adapter->qps, qpn, qp)
		if (qpn == wanted || (int)qp->transport == transport ||
		    (connected && qp->transport != IBSIM_UD))
			ibsim_qp_fatal(qp);
	return 0;
}

static int fail_srqs(struct ibsim_port *port, char *text)
{
	if (strcmp(text, "1"))
		return -EINVAL;
	ibsim_fail_srqs(port->adapter);
	return 0;
}

static int fail_cqs(struct ibsim_port *port, char *text)
{
	int transport = match_string(ibsim_transport_names, IBSIM_TRANSPORTS, text);
	struct ibsim_qp *qp;
	unsigned long qpn;

	if (transport < 0)
		return -EINVAL;
	xa_for_each(&port->adapter->qps, qpn, qp)
		if ((int)qp->transport == transport && !qp->hidden)
			ibsim_cq_fail(qp->ib.recv_cq);
	return 0;
}

static int rnr_for(struct ibsim_port *port, char *text)
{
	u32 ms;

	if (kstrtou32(text, 0, &ms))
		return -EINVAL;
	port->adapter->rnr_until = ms ? ktime_add_ms(ktime_get(), ms) : 0;
	return 0;
}

static int pause_for(struct ibsim_port *port, char *text)
{
	u32 ms;

	if (kstrtou32(text, 0, &ms))
		return -EINVAL;
	ibsim_pause(port->adapter, ms);
	return 0;
}

static int hold_for(struct ibsim_port *port, char *text)
{
	u32 ms;

	if (kstrtou32(text, 0, &ms))
		return -EINVAL;
	ibsim_hold(port->adapter, ms);
	return 0;
}

static int fail_adapter(struct ibsim_port *port, char *text)
{
	if (strcmp(text, "1"))
		return -EINVAL;
	port->adapter->fatal = true;
	set_fault(port->adapter, IBSIM_DEAD, 1);
	ibsim_irq_raise(&port->events, IB_EVENT_DEVICE_FATAL);
	return 0;
}

/* For an adapter that its driver has reset after a fatal error. */
void ibsim_revive(struct ibsim_adapter *adapter)
{
	adapter->fatal = false;
	set_fault(adapter, IBSIM_DEAD, 0);
}

static int clear_faults(struct ibsim_port *port, char *text)
{
	struct ibsim_adapter *adapter = port->adapter;

	if (strcmp(text, "1"))
		return -EINVAL;
	spin_lock(&fault_lock);
	memset(adapter->faults, 0, sizeof(adapter->faults));
	adapter->faults[IBSIM_DEAD] = adapter->fatal;
	spin_unlock(&fault_lock);
	adapter->rnr_until = 0;
	ibsim_end_cuts(port);
	ibsim_pause(adapter, 0);
	ibsim_hold(adapter, 0);
	ibsim_resume(adapter);
	return 0;
}

static const struct command {
	const char *name;
	int (*run)(struct ibsim_port *port, char *text);
	const char *usage;
	bool per_port;
} commands[] = {
	{ "link", set_link, "up or down", true },
	{ "guid", set_guid, "a GUID in hex", true },
	{ "lid", set_lid, "a LID from 1 to 4095", true },
	{ "pkey", set_pkey, "pairs of an index below 32 and a P_Key", true },
	{ "event", raise_event, "the name of a port event", true },
	{ "qp_error", fail_qps, "ud, rc, uc, connected or the number of a QP" },
	{ "srq_error", fail_srqs, "1" },
	{ "cq_error", fail_cqs, "ud, rc or uc" },
	{ "fatal", fail_adapter, "1" },
	{ "rnr_ms", rnr_for, "milliseconds" },
	{ "pause_ms", pause_for, "milliseconds" },
	{ "hold_ms", hold_for, "milliseconds" },
	{ "clear_faults", clear_faults, "1" },
};

static const char *const switch_names[IBSIM_FAULTS] = {
	[IBSIM_LOSE_ACK] = "drop_ack",
	[IBSIM_STRAND] = "strand",
	[IBSIM_LOSE_LAST_WQE] = "drop_last_wqe",
	[IBSIM_REJECT_REQ] = "reject_req",
	[IBSIM_REJECT_REASON] = "reject_reason",
	[IBSIM_REFUSE_SEND_ONLY] = "refuse_send_only",
	[IBSIM_NO_ACK] = "no_ack",
	[IBSIM_DEAD] = "dead",
	[IBSIM_STALL] = "stall",
	[IBSIM_RNR] = "rnr",
	[IBSIM_DELAY_SMA] = "delay_sma",
	[IBSIM_DELAY_CREATE_QP] = "delay_create_qp",
	[IBSIM_FAIL_ALLOC_PD] = "fail_alloc_pd",
	[IBSIM_FAIL_CREATE_CQ] = "fail_create_cq",
	[IBSIM_FAIL_MODIFY_CQ] = "fail_modify_cq",
	[IBSIM_FAIL_CREATE_QP] = "fail_create_qp",
	[IBSIM_FAIL_MODIFY_QP] = "fail_modify_qp",
	[IBSIM_FAIL_CREATE_SRQ] = "fail_create_srq",
	[IBSIM_FAIL_CREATE_AH] = "fail_create_ah",
	[IBSIM_FAIL_ATTACH_MCAST] = "fail_attach_mcast",
	[IBSIM_FAIL_POST_SEND] = "fail_post_send",
	[IBSIM_FAIL_POST_RECV] = "fail_post_recv",
	[IBSIM_FAIL_POST_SRQ_RECV] = "fail_post_srq_recv",
	[IBSIM_FAIL_QUERY_PORT] = "fail_query_port",
	[IBSIM_FAIL_NETDEV_PARAMS] = "fail_netdev_params",
	[IBSIM_FAIL_NETDEV_SETUP] = "fail_netdev_setup",
	[IBSIM_FAIL_NETDEV_INIT] = "fail_netdev_init",
	[IBSIM_FAIL_NETDEV_OPEN] = "fail_netdev_open",
	[IBSIM_REFUSE_COMMAND] = "refuse_command",
	[IBSIM_STALL_COMMANDS] = "stall_commands",
	[IBSIM_ONLY_COMMAND] = "only_command",
	[IBSIM_SPARE_COMMANDS] = "spare_commands",
};

/* What one file stands for: a command, or else a switch. */
struct control {
	struct ibsim_port *port;
	const struct command *command;
	unsigned int fault;
};

static int set_switch(struct ibsim_adapter *adapter, unsigned int fault, const char *text)
{
	u32 value = ALL;

	if (strcmp(text, "all") && kstrtou32(text, 0, &value))
		return -EINVAL;
	set_fault(adapter, fault, value);
	if (fault == IBSIM_STALL)
		ibsim_resume(adapter);
	return 0;
}

static ssize_t control_write(struct file *file, const char __user *user, size_t count,
			     loff_t *position)
{
	const struct control *control = file->private_data;
	char text[32];
	int err;

	err = ibsim_read_command(text, sizeof(text), user, count);
	if (err)
		return err;
	spin_lock_irq(&ibsim_lock);
	if (control->command)
		err = control->command->run(control->port, text);
	else
		err = set_switch(control->port->adapter, control->fault, text);
	spin_unlock_irq(&ibsim_lock);
	if (err)
		pr_notice("%pD2 takes %s\n", file,
			  control->command ? control->command->usage : "a number or \"all\"");
	return err ?: count;
}

static ssize_t control_read(struct file *file, char __user *user, size_t count, loff_t *position)
{
	const struct control *control = file->private_data;
	u32 value = READ_ONCE(control->port->adapter->faults[control->fault]);
	char text[16] = "all\n";

	if (control->command)
		return -EINVAL;
	if (value != ALL)
		snprintf(text, sizeof(text), "%u\n", value);
	return simple_read_from_buffer(user, count, position, text, strlen(text));
}

static const struct file_operations control_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.read = control_read,
	.write = control_write,
};

static void add_control(struct dentry *dir, const char *name, const struct control *control)
{
	struct ibsim_adapter *adapter = control->port->adapter;
	void *copy;

	if (ibsim_lacks(adapter, name))
		return;
	/* Freed with the slot, which outlives the directory. */
	copy = devm_kmemdup(adapter->slot, control, sizeof(*control), GFP_KERNEL);
	if (copy)
		debugfs_create_file(name, control->command ? 0200 : 0644, dir, copy, &control_fops);
}

static void add_switches(struct ibsim_adapter *adapter, const char *prefix,
			 const char *const *names, unsigned int first, unsigned int count)
{
	struct control control = { .port = adapter->ports };
	char name[32];

	for (control.fault = first; control.fault < first + count; control.fault++) {
		snprintf(name, sizeof(name), "%s%s", prefix, *names++);
		add_control(adapter->dir, name, &control);
	}
}

static void add_commands(struct dentry *dir, struct ibsim_port *port)
{
	struct control control = { .port = port, .command = commands };

	for (; control.command < commands + ARRAY_SIZE(commands); control.command++)
		if (port->number == 1 || control.command->per_port)
			add_control(dir, control.command->name, &control);
}

void ibsim_faults_add(struct ibsim_adapter *adapter)
{
	add_switches(adapter, "drop_", ibsim_mad_names, IBSIM_LOSE_MAD, IBSIM_MAD_KINDS);
	add_switches(adapter, "delay_", ibsim_mad_names, IBSIM_DELAY_MAD, IBSIM_MAD_KINDS);
	add_switches(adapter, "drop_", ibsim_transport_names, IBSIM_LOSE, IBSIM_TRANSPORTS);
	add_switches(adapter, "send_error_", ibsim_transport_names, IBSIM_SEND_ERROR,
		     IBSIM_TRANSPORTS);
	add_switches(adapter, "", switch_names + IBSIM_LOSE_ACK, IBSIM_LOSE_ACK,
		     IBSIM_FAULTS - IBSIM_LOSE_ACK);
	add_commands(adapter->dir, &adapter->ports[0]);
	if (adapter->flavour.ports > 1)
		add_commands(debugfs_create_dir("port2", adapter->dir), &adapter->ports[1]);
}
