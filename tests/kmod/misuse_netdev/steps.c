// SPDX-License-Identifier: GPL-2.0
/*
 * The steps, each a word or "word=argument". They act on one interface, which stays
 * administratively down, and sends to itself. Unloading undoes what is left, in order.
 */
#include <linux/if_arp.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>

#include "ulp.h"

#define MLID		0xc100
#define MOST_SENDS	10000

static char *device = "";
module_param(device, charp, 0);
MODULE_PARM_DESC(device, "The adapter's name");

struct ib_pd *ulp_pd;
static struct ib_device *adapter;
static struct ib_ah *ah;
/* NULL until it has been allocated. */
static struct interface *chosen;
static union ib_gid group = { .raw = { 0xff, 0x12 } };

static struct rdma_netdev *chosen_rn(void)
{
	return netdev_priv(chosen->dev);
}

static int outer_init(struct net_device *dev)
{
	return to_interface(dev)->provider->ndo_init(dev);
}

static void outer_uninit(struct net_device *dev)
{
	to_interface(dev)->provider->ndo_uninit(dev);
}

static const struct net_device_ops outer_ops = {
	.ndo_init = outer_init,
	.ndo_uninit = outer_uninit,
};

static void set_up(struct net_device *dev)
{
	dev->netdev_ops = &inner_ops;
	dev->type = ARPHRD_NONE;
	dev->addr_len = 20;
	dev->mtu = 2044;
	dev->tx_queue_len = 16;
}

static int allocate(const char *how)
{
	static struct interface interface;
	struct net_device *dev;

	if (chosen)
		return -EEXIST;
	if (!strcmp(how, "small"))
		dev = alloc_netdev(sizeof(struct rdma_netdev), "misuse%d", NET_NAME_ENUM, set_up);
	else
		dev = rdma_alloc_netdev(adapter, 1, RDMA_NETDEV_IPOIB, "misuse%d", NET_NAME_ENUM,
					set_up);
	if (IS_ERR_OR_NULL(dev))
		return dev ? PTR_ERR(dev) : -ENOMEM;
	if (!strcmp(how, "bare"))
		dev->netdev_ops = NULL;
	chosen = &interface;
	*chosen = (struct interface) { .dev = dev };
	chosen_rn()->clnt_priv = chosen;
	return 0;
}

static int initialize(const char *unused)
{
	struct net_device *dev = chosen->dev;
	int err = rdma_init_netdev(adapter, 1, RDMA_NETDEV_IPOIB, "", NET_NAME_ENUM, set_up, dev);

	if (err)
		return err;
	chosen->provider = dev->netdev_ops;
	chosen->destructor = dev->priv_destructor;
	dev->netdev_ops = &outer_ops;
	dev->priv_destructor = NULL;
	dev->needs_free_netdev = false;
	return 0;
}

static int scribble(const char *unused)
{
	*(u8 *)(chosen_rn() + 1) = 1;
	return 0;
}

static int do_register(const char *unused)
{
	int err = register_netdev(chosen->dev);

	chosen->registered = !err;
	return err;
}

static int init_again(const char *unused)
{
	return outer_init(chosen->dev);
}

static int do_unregister(const char *unused)
{
	unregister_netdev(chosen->dev);
	chosen->registered = false;
	return 0;
}

static int destroy(const char *unused)
{
	chosen->destructor(chosen->dev);
	chosen->destroyed = true;
	return 0;
}

static int forget_destructor(const char *unused)
{
	chosen->destroyed = true;
	return 0;
}

static int set_id(const char *text)
{
	int index, err = kstrtoint(text, 0, &index);

	if (!err)
		chosen_rn()->set_id(chosen->dev, index);
	return err;
}

static int do_open(const char *how)
{
	int err;

	chosen->leaves_qp_in_reset = !strcmp(how, "reset");
	rtnl_lock();
	err = chosen->provider->ndo_open(chosen->dev);
	rtnl_unlock();
	return err;
}

static int stop(const char *unused)
{
	int err;

	if (chosen->attached)
		chosen_rn()->detach_mcast(chosen->dev, adapter, &group, MLID);
	chosen->attached = false;
	rtnl_lock();
	err = chosen->provider->ndo_stop(chosen->dev);
	rtnl_unlock();
	return err;
}

static int attach(const char *unused)
{
	int err = chosen_rn()->attach_mcast(chosen->dev, adapter, &group, MLID, 1, QKEY);

	chosen->attached |= !err;
	return err;
}

static int destroy_qp(const char *unused)
{
	int err = ib_destroy_qp(chosen->qp);

	chosen->qp = NULL;
	return err;
}

static int transmit(const char *kind, u16 queue, struct ib_ah *to, bool more, bool locked)
{
	struct netdev_queue *txq = netdev_get_tx_queue(chosen->dev, 0);
	u32 qpn = be32_to_cpup((const __be32 *)chosen->dev->dev_addr) & 0xffffff;
	struct sk_buff *skb = make_frame(*kind ? kind : "plain");

	if (!skb)
		return -EINVAL;
	skb_set_queue_mapping(skb, queue);
	local_bh_disable();
	__this_cpu_write(softnet_data.xmit.more, more);
	if (locked) {
		__netif_tx_lock(txq, smp_processor_id());
		chosen_rn()->send(chosen->dev, skb, to, qpn);
		__netif_tx_unlock(txq);
	} else {
		chosen_rn()->send(chosen->dev, skb, to, qpn);
	}
	local_bh_enable();
	return 0;
}

static int send(const char *kind)
{
	return transmit(kind, 0, ah, false, true);
}

static int send_more(const char *kind)
{
	return transmit(kind, 0, ah, true, true);
}

static int send_unlocked(const char *kind)
{
	return transmit(kind, 0, ah, false, false);
}

static int send_beyond(const char *kind)
{
	return transmit(kind, chosen->dev->real_num_tx_queues, ah, false, true);
}

static int send_nowhere(const char *kind)
{
	return transmit(kind, 0, NULL, false, true);
}

static int fill(const char *kind)
{
	int sends, err = 0;

	for (sends = 0; sends < MOST_SENDS && !err; sends++) {
		if (netif_queue_stopped(chosen->dev))
			return 0;
		err = send(kind);
	}
	return err ?: -ETIME;
}

static int check_running(const char *unused)
{
	return netif_xmit_stopped(netdev_get_tx_queue(chosen->dev, 0)) ? -EBUSY : 0;
}

static const struct step {
	const char *name;
	int (*run)(const char *argument);
} steps[] = {
	{ "alloc", allocate }, { "setup", initialize }, { "scribble", scribble },
	{ "register", do_register },
	{ "init", init_again }, { "unregister", do_unregister }, { "destroy", destroy },
	{ "forget", forget_destructor }, { "set_id", set_id }, { "open", do_open },
	{ "stop", stop }, { "attach", attach },
	{ "destroy_qp", destroy_qp }, { "send", send }, { "more", send_more },
	{ "unlocked", send_unlocked }, { "beyond", send_beyond }, { "nowhere", send_nowhere },
	{ "fill", fill }, { "running", check_running },
};

static int take_step(const char *value, const struct kernel_param *unused)
{
	char text[32], *rest = text;
	const struct step *step;
	const char *name;

	strscpy(text, value, sizeof(text));
	strim(text);
	name = strsep(&rest, "=");
	for (step = steps; ah && step < steps + ARRAY_SIZE(steps); step++)
		if (!strcmp(step->name, name) && (chosen || step->run == allocate))
			return step->run(rest ?: "");
	return -ENOENT;
}

static const struct kernel_param_ops step_ops = { .set = take_step };
module_param_cb(step, &step_ops, NULL, 0200);
MODULE_PARM_DESC(step, "What to do next");

static void release(void)
{
	if (!chosen)
		return;
	if (chosen->registered) {
		stop("");
		do_unregister("");
	}
	if (chosen->destructor && !chosen->destroyed)
		destroy("");
	free_netdev(chosen->dev);
}

static int make_ah(void)
{
	struct rdma_ah_attr attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1 };
	struct ib_port_attr port;
	struct ib_ah *made;
	int err;

	err = ib_query_port(adapter, 1, &port);
	if (err)
		return err;
	rdma_ah_set_dlid(&attr, port.lid);
	made = rdma_create_ah(ulp_pd, &attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(made))
		return PTR_ERR(made);
	ah = made;
	return 0;
}

/* The test keeps the adapter plugged until this module has gone. */
static int consider(struct ib_device *candidate)
{
	if (!strcmp(dev_name(&candidate->dev), device))
		adapter = candidate;
	return -EOPNOTSUPP;
}

static int __init misuse_init(void)
{
	static struct ib_client finder = { .name = "misuse_netdev", .add = consider };
	int err = ib_register_client(&finder);

	if (err)
		return err;
	ib_unregister_client(&finder);
	if (!adapter)
		return -ENODEV;
	ulp_pd = ib_alloc_pd(adapter, 0);
	if (IS_ERR(ulp_pd))
		return PTR_ERR(ulp_pd);
	err = make_ah();
	if (err)
		ib_dealloc_pd(ulp_pd);
	return err;
}

static void __exit misuse_exit(void)
{
	release();
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	ib_dealloc_pd(ulp_pd);
}

module_init(misuse_init);
module_exit(misuse_exit);
MODULE_DESCRIPTION("Misuses accelerated netdevs, to test the simulator");
MODULE_LICENSE("GPL");
