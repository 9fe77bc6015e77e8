// SPDX-License-Identifier: GPL-2.0
/* Address handles, each of which must outlive the last send that names it. */
#include "ipoib.h"

#define IPOIB_AH_REAP_DELAY (HZ / 10)

/**
 * ipoib_ah_create() - create an address handle
 * @priv: the interface
 * @attr: the handle's attributes. Their GID reference is released, even on failure
 * @dest: the address of the peer or group that the handle leads to
 * @qos: the QoS class whose QP is to send with the handle, or 0 for the UD QP
 *
 * Context: Process context; sleeps.
 * Return: The handle, to be published with ipoib_ah_replace(), or an ERR_PTR().
 */
struct ipoib_ah *ipoib_ah_create(struct ipoib_dev *priv, struct rdma_ah_attr *attr,
				 const struct ipoib_addr *dest, u16 qos)
{
	struct ipoib_ah *ah = kzalloc(sizeof(*ah), GFP_KERNEL);
	struct ib_ah *handle = ERR_PTR(-ENOMEM);

	if (ah)
		handle = rdma_create_ah(priv->pd, attr, RDMA_CREATE_AH_SLEEPABLE);
	rdma_destroy_ah_attr(attr);
	if (IS_ERR(handle)) {
		kfree(ah);
		return ERR_CAST(handle);
	}
	ah->ah = handle;
	ah->qos = qos;
	ah->dest = *dest;
	return ah;
}

static void ipoib_ah_retire(struct ipoib_dev *priv, struct ipoib_ah *ah)
{
	llist_add(&ah->retired, &priv->ahs.retired);
	queue_delayed_work(ipoib_conn_wq, &priv->ahs.reaper, IPOIB_AH_REAP_DELAY);
}

/**
 * ipoib_ah_replace() - publish an address handle, and retire the handle that it replaces
 * @priv: the interface
 * @published: the pointer that senders read under RCU; the caller is its only writer
 * @ah: the new handle, or NULL
 *
 * The old handle is destroyed later, once no send names it.
 *
 * Context: Any context.
 */
void ipoib_ah_replace(struct ipoib_dev *priv, struct ipoib_ah __rcu **published,
		      struct ipoib_ah *ah)
{
	struct ipoib_ah *old = rcu_dereference_protected(*published, true);

	if (ah)
		ah->sent = ipoib_ah_sent(old);
	rcu_assign_pointer(*published, ah);
	if (old)
		ipoib_ah_retire(priv, old);
}

/*
 * Keeps a handle alive beyond the RCU section in which it was found, until ipoib_ah_let_go().
 * Bottom halves must be off.
 */
void ipoib_ah_keep(struct ipoib_dev *priv, struct ipoib_ah *ah)
{
	spin_lock(&priv->channels.ud->send.lock);
	ipoib_ah_get(ah);
	spin_unlock(&priv->channels.ud->send.lock);
}

void ipoib_ah_let_go(struct ipoib_dev *priv, struct ipoib_ah *ah)
{
	spin_lock(&priv->channels.ud->send.lock);
	ipoib_ah_put(ah);
	spin_unlock(&priv->channels.ud->send.lock);
}

/* Whether a frame in the UD ring, its backlog or a feed names the handle. */
bool ipoib_ah_in_use(struct ipoib_dev *priv, const struct ipoib_ah *ah)
{
	struct ipoib_channel *ch = priv->channels.ud;
	bool in_use;

	spin_lock_bh(&ch->send.lock);
	in_use = ah->users;
	spin_unlock_bh(&ch->send.lock);
	return in_use;
}

static void ipoib_ahs_reap(struct work_struct *work)
{
	struct ipoib_dev *priv = container_of(work, struct ipoib_dev, ahs.reaper.work);
	struct llist_node *retired = llist_del_all(&priv->ahs.retired);
	struct ipoib_ah *ah, *next;

	if (!retired)
		return;

	/* Senders find a handle under RCU, so after a grace period its user count can only fall. */
	synchronize_net();
	llist_for_each_entry_safe(ah, next, retired, retired) {
		if (ipoib_ah_in_use(priv, ah)) {
			ipoib_ah_retire(priv, ah);
			continue;
		}
		rdma_destroy_ah(ah->ah, RDMA_DESTROY_AH_SLEEPABLE);
		kfree(ah);
	}
}

/*
 * Destroys all retired address handles now. Call in process context, once the UD ring has been
 * released. Waits for an RCU grace period.
 */
void ipoib_ahs_reap_all(struct ipoib_dev *priv)
{
	cancel_delayed_work_sync(&priv->ahs.reaper);
	ipoib_ahs_reap(&priv->ahs.reaper.work);
}

void ipoib_ahs_init(struct ipoib_dev *priv)
{
	init_llist_head(&priv->ahs.retired);
	INIT_DELAYED_WORK(&priv->ahs.reaper, ipoib_ahs_reap);
}
