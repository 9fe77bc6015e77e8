// SPDX-License-Identifier: GPL-2.0
/* Which QPs of an adapter are attached to which multicast groups. */
#include <linux/jhash.h>

#include "ibsim.h"

struct attachment {
	struct hlist_node node;
	struct ibsim_qp *qp;
	union ib_gid mgid;
	u16 mlid;
};

static u32 hash_of(const union ib_gid *mgid)
{
	return jhash(mgid, sizeof(*mgid), 0);
}

static struct attachment *find(struct ibsim_qp *qp, const union ib_gid *mgid)
{
	struct attachment *entry;

	lockdep_assert_held(&ibsim_lock);
	hash_for_each_possible(qp->adapter->attachments, entry, node, hash_of(mgid))
		if (entry->qp == qp && !memcmp(&entry->mgid, mgid, sizeof(*mgid)))
			return entry;
	return NULL;
}

static bool mlid_fits(const struct attachment *entry, u16 mlid)
{
	return entry->mlid == mlid || !entry->qp->adapter->flavour.rdmavt_habits;
}

static void detach(struct attachment *entry)
{
	entry->qp->attachments--;
	entry->qp->adapter->count.live[IBSIM_MCAST]--;
	hash_del(&entry->node);
	kfree(entry);
}

static int ibsim_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct ibsim_qp *qp = to_qp(ibqp);
	struct attachment *entry, *old;

	if (ibsim_fault(qp->adapter, IBSIM_FAIL_ATTACH_MCAST))
		return -ENOMEM;
	entry = kmalloc(sizeof(*entry), GFP_KERNEL);
	if (!entry)
		return -ENOMEM;
	*entry = (struct attachment) { .qp = qp, .mgid = *mgid, .mlid = mlid };

	spin_lock_irq(&ibsim_lock);
	/* Attaching twice is legal, and delivers once. */
	old = find(qp, mgid);
	if (old && !mlid_fits(old, mlid)) {
		spin_unlock_irq(&ibsim_lock);
		kfree(entry);
		return -EINVAL;
	}
	if (old)
		detach(old);
	hash_add(qp->adapter->attachments, &entry->node, hash_of(mgid));
	qp->attachments++;
	qp->adapter->count.live[IBSIM_MCAST]++;
	spin_unlock_irq(&ibsim_lock);
	return 0;
}

static int ibsim_detach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid)
{
	struct attachment *entry;
	int err = -EINVAL;

	spin_lock_irq(&ibsim_lock);
	entry = find(to_qp(qp), mgid);
	if (entry && mlid_fits(entry, mlid)) {
		detach(entry);
		err = 0;
	}
	spin_unlock_irq(&ibsim_lock);
	return err;
}

void ibsim_detach_all(struct ibsim_qp *qp)
{
	struct attachment *entry;
	struct hlist_node *next;
	int bucket;

	lockdep_assert_held(&ibsim_lock);
	hash_for_each_safe(qp->adapter->attachments, bucket, next, entry, node)
		if (entry->qp == qp)
			detach(entry);
}

void ibsim_multicast_to_port(struct ibsim_port *port, const struct ibsim_packet *packet)
{
	const union ib_gid *mgid = &packet->grh.dgid;
	struct attachment *entry;

	lockdep_assert_held(&ibsim_lock);
	hash_for_each_possible(port->adapter->attachments, entry, node, hash_of(mgid))
		if (entry->qp->port == port && entry->qp != packet->not_for &&
		    !memcmp(&entry->mgid, mgid, sizeof(*mgid)) && mlid_fits(entry, packet->dlid))
			ibsim_datagram_to_qp(entry->qp, packet);
}

void ibsim_show_groups(struct seq_file *file, struct ibsim_adapter *adapter)
{
	struct attachment *entry;
	int bucket;

	lockdep_assert_held(&ibsim_lock);
	hash_for_each(adapter->attachments, bucket, entry, node)
		ibsim_show_group(file, entry->qp, &entry->mgid, entry->mlid);
}

const struct ib_device_ops ibsim_mcast_ops = {
	.attach_mcast = ibsim_attach_mcast,
	.detach_mcast = ibsim_detach_mcast,
};
