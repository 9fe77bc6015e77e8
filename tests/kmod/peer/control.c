// SPDX-License-Identifier: GPL-2.0
/*
 * The file peer/<adapter> in debugfs. A write is one command, with its numbers
 * in hex, then a newline, then the bytes of a frame or of private data:
 *
 *   start				close everything, and make a new UD QP
 *   ud LID QPN				send a datagram
 *   connect ID LID GUID SERVICE PKEY QP_TYPE WITHHOLD_RTU PATH_MTU AS_GUID
 *   listen ID SERVICE			accept every REQ, with this private data
 *   send ID				send on a connection
 *
 * A read takes the events so far, as lines of "ID WHAT VALUE BYTES" in hex.
 */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "peer.h"

#define PEER_EVENT_BYTES	SZ_64K
#define PEER_BYTES_SHOWN	64
#define PEER_MAX_COMMAND	SZ_128K
#define PEER_CQ_ENTRIES		16384

static struct dentry *peer_root;

/* Events that nobody reads in time are lost. */
void peer_report(struct peer_endpoint *end, const char *what, u64 value, const void *data,
		 size_t len)
{
	int length, shown = min_t(size_t, len, PEER_BYTES_SHOWN);
	char line[2 * PEER_BYTES_SHOWN + 48];
	struct peer *peer = end->peer;

	length = sprintf(line, "%x %s %llx :%*phN\n", end->id, what, value, shown, data);

	spin_lock(&peer->events_lock);
	if (kfifo_avail(&peer->events) >= length)
		kfifo_in(&peer->events, line, length);
	spin_unlock(&peer->events_lock);
}

static void peer_stop(struct peer *peer)
{
	struct peer_endpoint *end;
	unsigned long id;

	xa_for_each(&peer->endpoints, id, end)
		peer_endpoint_destroy(end);
	kfifo_reset(&peer->events);
	if (!IS_ERR_OR_NULL(peer->cq))
		ib_free_cq(peer->cq);
	if (!IS_ERR_OR_NULL(peer->pd))
		ib_dealloc_pd(peer->pd);
	peer->cq = NULL;
	peer->pd = NULL;
}

static int peer_start(struct peer *peer)
{
	struct peer_endpoint *end;

	peer_stop(peer);
	if (!kfifo_initialized(&peer->events) &&
	    kfifo_alloc(&peer->events, PEER_EVENT_BYTES, GFP_KERNEL))
		return -ENOMEM;

	peer->pd = ib_alloc_pd(peer->device, 0);
	peer->cq = ib_alloc_cq(peer->device, NULL, PEER_CQ_ENTRIES, 0, IB_POLL_WORKQUEUE);
	if (IS_ERR(peer->pd) || IS_ERR(peer->cq))
		return -ENOMEM;

	end = peer_endpoint_create(peer, PEER_UD_ID, PEER_UD_ID);
	return PTR_ERR_OR_ZERO(end) ?: peer_start_ud(end);
}

static int peer_obey(struct peer *peer, const char *command, struct peer_bytes bytes)
{
	struct peer_endpoint *ud = xa_load(&peer->endpoints, PEER_UD_ID), *end;
	struct ib_send_wr wr = {};
	struct peer_request to;
	u32 id, qpn;

	lockdep_assert_held(&peer->lock);

	if (!strcmp(command, "start"))
		return peer_start(peer);
	if (!ud)
		return -ENOTCONN;
	if (sscanf(command, "ud %hx %x", &to.lid, &qpn) == 2)
		return peer_send_ud(ud, to.lid, qpn, bytes);
	if (sscanf(command, "send %x", &id) == 1 && id != PEER_UD_ID)
		return peer_send(xa_load(&peer->endpoints, id), &wr, bytes);
	if (sscanf(command, "listen %x %llx", &id, &to.service) == 2) {
		end = peer_endpoint_create(peer, id, id);
		return PTR_ERR_OR_ZERO(end) ?: peer_listen(end, to.service, bytes);
	}
	if (sscanf(command, "connect %x %hx %llx %llx %hx %x %x %x %llx", &id, &to.lid, &to.guid,
		   &to.service, &to.pkey, &to.qp_type, &to.withholds_rtu, &to.path_mtu,
		   &to.as_guid) == 9) {
		end = peer_endpoint_create(peer, id, id);
		return PTR_ERR_OR_ZERO(end) ?: peer_connect(end, &to, bytes);
	}
	return -EINVAL;
}

static ssize_t peer_write(struct file *file, const char __user *from, size_t len, loff_t *offset)
{
	struct peer *peer = file->private_data;
	char *command, *bytes;
	int err = -EINVAL;

	if (len > PEER_MAX_COMMAND)
		return -EMSGSIZE;
	command = memdup_user_nul(from, len);
	if (IS_ERR(command))
		return PTR_ERR(command);

	bytes = strchr(command, '\n');
	if (bytes) {
		*bytes++ = '\0';
		mutex_lock(&peer->lock);
		err = peer_obey(peer, command,
				(struct peer_bytes) { bytes, command + len - bytes });
		mutex_unlock(&peer->lock);
	}
	kfree(command);
	return err ?: len;
}

static ssize_t peer_read(struct file *file, char __user *to, size_t len, loff_t *offset)
{
	struct peer *peer = file->private_data;
	unsigned int copied = 0;
	int err = 0;

	mutex_lock(&peer->lock);
	if (!kfifo_is_empty(&peer->events))
		err = kfifo_to_user(&peer->events, to, len, &copied);
	mutex_unlock(&peer->lock);
	return err ?: (ssize_t)copied;
}

static const struct file_operations peer_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.read = peer_read,
	.write = peer_write,
};

static struct ib_client peer_client;

static int peer_add(struct ib_device *device)
{
	struct peer *peer = kzalloc(sizeof(*peer), GFP_KERNEL);

	if (!peer)
		return -ENOMEM;

	peer->device = device;
	mutex_init(&peer->lock);
	spin_lock_init(&peer->events_lock);
	xa_init_flags(&peer->endpoints, XA_FLAGS_ALLOC);
	peer->file = debugfs_create_file(dev_name(&device->dev), 0600, peer_root, peer, &peer_fops);
	ib_set_client_data(device, &peer_client, peer);
	return 0;
}

static void peer_remove(struct ib_device *device, void *data)
{
	struct peer *peer = data;

	debugfs_remove(peer->file);
	peer_stop(peer);
	xa_destroy(&peer->endpoints);
	kfifo_free(&peer->events);
	kfree(peer);
}

static struct ib_client peer_client = { .name = "peer", .add = peer_add, .remove = peer_remove };

static int __init peer_init(void)
{
	int err;

	peer_root = debugfs_create_dir("peer", NULL);
	err = ib_register_client(&peer_client);
	if (err)
		debugfs_remove(peer_root);
	return err;
}
module_init(peer_init);

static void __exit peer_exit(void)
{
	ib_unregister_client(&peer_client);
	debugfs_remove(peer_root);
}
module_exit(peer_exit);

MODULE_DESCRIPTION("A peer that sends any frame or connection request, for tests");
MODULE_LICENSE("GPL");
