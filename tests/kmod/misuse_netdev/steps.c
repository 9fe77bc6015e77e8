// SPDX-License-Identifier: GPL-2.0
/*
 * The steps, each a word or "word=argument". They act on the interface that was allocated last.
 * It stays administratively down, and sends to itself. Unloading undoes what is left, in order.
 */
#include <linux/ethtool.h>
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
/* A parent and its child. */
static struct interface interfaces[2], *chosen;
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

static int outer_get_iflink(const struct net_device *dev)
{
	return to_interface(dev)->iflink;
}

static const struct net_device_ops outer_ops = {
	.ndo_init = outer_init,
	.ndo_uninit = outer_uninit,
	.ndo_get_iflink = outer_get_iflink,
};

static void set_up(struct net_device *dev)
{
	static const struct header_ops header_ops;

	dev->header_ops = &header_ops;
	dev->netdev_ops = &inner_ops;
	dev->type = ARPHRD_NONE;
	dev->addr_len = 20;
	dev->mtu = 2044;
	dev->tx_queue_len = 16;
}

static int allocate(const char *how)
{
	struct interface *next = &interfaces[!!interfaces[0].dev];
	struct net_device *dev;

	if (next->dev)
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
	chosen = next;
	*chosen = (struct interface) { .dev = dev };
	chosen->iflink = interfaces[0].dev->ifindex;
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

static int set_iflink(const char *index)
{
	return kstrtoint(index, 0, &chosen->iflink);
}

static int choose_parent(const char *unused)
{
	chosen = interfaces;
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

static void lock_ops(void)
{
	rtnl_lock();
#ifdef HAVE_OPS_LOCK
	if (chosen->dev->request_ops_lock)
		netdev_lock(chosen->dev);
#endif
}

static void unlock_ops(void)
{
#ifdef HAVE_OPS_LOCK
	if (chosen->dev->request_ops_lock)
		netdev_unlock(chosen->dev);
#endif
	rtnl_unlock();
}

static int do_open(const char *how)
{
	int err;

	chosen->leaves_qp_in_reset = !strcmp(how, "reset");
	lock_ops();
	err = chosen->provider->ndo_open(chosen->dev);
	unlock_ops();
	return err;
}

static int stop(const char *how)
{
	int err;

	if (chosen->attached)
		chosen_rn()->detach_mcast(chosen->dev, adapter, &group, MLID);
	chosen->attached = false;
	if (!strcmp(how, "unlocked"))
		return chosen->provider->ndo_stop(chosen->dev);
	lock_ops();
	err = chosen->provider->ndo_stop(chosen->dev);
	unlock_ops();
	return err;
}

static int change_mtu(const char *text)
{
	int mtu, err = kstrtoint(text, 0, &mtu);

	if (err)
		return err;
	lock_ops();
	err = chosen->provider->ndo_change_mtu(chosen->dev, mtu);
	unlock_ops();
	return err;
}

static int set_rings(const char *text)
{
	struct ethtool_ringparam rings = {};
	int err = kstrtou32(text, 0, &rings.tx_pending);

	if (err)
		return err;
	rings.rx_pending = rings.tx_pending;
	lock_ops();
	err = chosen->dev->ethtool_ops->set_ringparam(chosen->dev, &rings, NULL, NULL);
	unlock_ops();
	return err;
}

static int set_channels(const char *text)
{
	struct ethtool_channels channels = {};
	int err = kstrtou32(text, 0, &channels.combined_count);

	if (err)
		return err;
	lock_ops();
	err = chosen->dev->ethtool_ops->set_channels(chosen->dev, &channels);
	unlock_ops();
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

static int wake(const char *unused)
{
	netif_wake_queue(chosen->dev);
	return 0;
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
	{ "iflink", set_iflink }, { "parent", choose_parent }, { "register", do_register },
	{ "init", init_again }, { "unregister", do_unregister }, { "destroy", destroy },
	{ "forget", forget_destructor }, { "set_id", set_id }, { "open", do_open },
	{ "stop", stop }, { "mtu", change_mtu }, { "attach", attach },
	{ "rings", set_rings }, { "channels", set_channels },
	{ "destroy_qp", destroy_qp }, { "send", send }, { "more", send_more },
	{ "unlocked", send_unlocked }, { "beyond", send_beyond }, { "nowhere", send_nowhere },
	{ "fill", fill }, { "wake", wake }, { "running", check_running },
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

static void release(struct interface *interface)
{
	chosen = interface;
	if (!chosen->dev)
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
	release(&interfaces[1]);
	release(&interfaces[0]);
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	ib_dealloc_pd(ulp_pd);
}

module_init(misuse_init);
module_exit(misuse_exit);
MODULE_DESCRIPTION("Misuses accelerated netdevs, to test the simulator");
MODULE_LICENSE("GPL");
