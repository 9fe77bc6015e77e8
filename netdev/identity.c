// SPDX-License-Identifier: GPL-2.0
/* Reading the port's GID, P_Key and LID, and making the interface's addresses from them. */
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>

#include "ipoib.h"

/*
 * Looks up the interface's partition in the port's P_Key table. A parent takes whichever partition
 * is at index 0, and a child keeps the partition that it was created for. If the table lists a
 * partition twice, ib_find_pkey() prefers the entry with full membership.
 *
 * This asks the adapter and not the RDMA core's cache, because the cache stays wrong if one refresh
 * fails, or if two refreshes overlap.
 */
static int ipoib_identity_ask_pkey(struct ipoib_dev *priv, struct ipoib_port_facts *facts)
{
	u16 entry = 0;
	int err = 0;

	facts->has_pkey = false;
	if (priv->parent)
		facts->pkey = priv->identity.pkey;
	else
		err = ib_query_pkey(priv->ca, priv->port_num, 0, &facts->pkey);
	if (err || !(facts->pkey & IPOIB_PKEY_MASK))
		return err;

	err = ib_find_pkey(priv->ca, priv->port_num, facts->pkey, &facts->pkey_index);
	/* The entry may hold another partition by now, so only its membership bit is taken. */
	if (!err)
		err = ib_query_pkey(priv->ca, priv->port_num, facts->pkey_index, &entry);
	facts->full_member = entry & IPOIB_PKEY_FULL;
	facts->has_pkey = !err;
	return err == -ENOENT ? 0 : err;
}

static bool ipoib_identity_port_has_gid(struct ipoib_dev *priv, const union ib_gid *gid)
{
	const struct ib_gid_attr *attr;

	attr = rdma_find_gid_by_port(priv->ca, gid, IB_GID_TYPE_IB, priv->port_num, NULL);
	if (IS_ERR(attr))
		return false;
	rdma_put_gid_attr(attr);
	return true;
}

static bool ipoib_identity_read_gid(struct ipoib_dev *priv, struct ipoib_port_info *info)
{
	/* The RDMA core's cache lacks a GID for a moment whenever a port event refreshes it. */
	if (rdma_query_gid(priv->ca, priv->port_num, 0, &info->gid))
		info->gid = priv->port.facts.gid;
	if (!info->gid.global.interface_id) {
		info->gid = priv->identity.gid;
		return false;
	}
	/* Choosing the port's own GUID undoes an earlier choice: follow the port from now on. */
	if (priv->identity.chosen_guid == info->gid.global.interface_id)
		priv->identity.chosen_guid = 0;
	if (!priv->identity.chosen_guid)
		return true;

	info->gid.global.interface_id = priv->identity.chosen_guid;
	return ipoib_identity_port_has_gid(priv, &info->gid);
}

/*
 * Asks the adapter about the port. The caller must not hold RTNL, because stalled firmware would
 * then block the configuration of every netdev.
 */
void ipoib_identity_ask(struct ipoib_dev *priv, struct ipoib_port_facts *facts)
{
	facts->err = ib_query_port(priv->ca, priv->port_num, &facts->attr) ?:
		     priv->ca->ops.query_gid(priv->ca, priv->port_num, 0, &facts->gid) ?:
		     ipoib_identity_ask_pkey(priv, facts);
	/* mlx5 reports success although its firmware has refused to tell the MTU. */
	if (!facts->err && facts->attr.state == IB_PORT_ACTIVE &&
	    rdma_mtu_from_attr(priv->ca, priv->port_num, &facts->attr) <= 0)
		facts->err = -EIO;
}

/*
 * A child is created under RTNL, where the adapter must not be asked. So the child starts with its
 * parent's facts and the RDMA core's cached P_Key table.
 */
void ipoib_identity_inherit(struct ipoib_dev *priv)
{
	struct ipoib_port_facts *facts = &priv->port.facts;
	u16 entry = 0;

	*facts = priv->parent->port.facts;
	facts->pkey = priv->identity.pkey;
	facts->has_pkey = !ib_find_cached_pkey(priv->ca, priv->port_num, facts->pkey,
					       &facts->pkey_index) &&
			  !ib_get_cached_pkey(priv->ca, priv->port_num, facts->pkey_index, &entry);
	facts->full_member = entry & IPOIB_PKEY_FULL;
}

static int ipoib_identity_speed(const struct ib_port_attr *attr)
{
	/*
	 * The speed of one lane in Mbit/s, indexed by the bit that is set in active_speed: SDR,
	 * DDR, QDR, FDR10, FDR, EDR, HDR, NDR, XDR.
	 */
	static const int lane[] = { 2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000, 200000 };
	int width = ib_width_enum_to_int(attr->active_width), bit = fls(attr->active_speed);

	return width > 0 && bit && bit <= ARRAY_SIZE(lane) ? width * lane[bit - 1] : 0;
}

/*
 * Fills @info from the port's latest facts. If the last query of the adapter failed, returns that
 * query's error instead.
 */
int ipoib_identity_read(struct ipoib_dev *priv, struct ipoib_port_info *info)
{
	struct ipoib_port_facts *facts = &priv->port.facts;
	struct ib_port_attr *attr = &facts->attr;
	bool has_gid;

	if (facts->err)
		return facts->err;

	info->pkey = facts->has_pkey ? facts->pkey | IPOIB_PKEY_FULL : priv->identity.pkey;
	info->pkey_index = facts->has_pkey ? facts->pkey_index : priv->identity.pkey_index;
	has_gid = ipoib_identity_read_gid(priv, info);
	info->lid = attr->lid;
	info->lmc = attr->lmc;
	info->speed = ipoib_identity_speed(attr);
	info->max_path_mtu = rdma_mtu_from_attr(priv->ca, priv->port_num, attr);
	info->max_ud_mtu = clamp(info->max_path_mtu, 256, ipoib_rx_largest_datagram(priv->ca)) -
			   IPOIB_ENCAP_LEN;

	if (attr->state == IB_PORT_INIT || attr->state == IB_PORT_ARMED)
		info->state = IPOIB_LINK_NO_SM;
	else if (attr->state != IB_PORT_ACTIVE)
		info->state = IPOIB_LINK_PORT_DOWN;
	else if (!facts->has_pkey)
		info->state = IPOIB_LINK_NO_PKEY;
	else
		info->state = has_gid ? IPOIB_LINK_JOINING : IPOIB_LINK_NO_GID;
	return 0;
}

/* Returns true if the data path must be restarted to adopt @info. A new LID needs no restart. */
bool ipoib_identity_differs(const struct ipoib_dev *priv, const struct ipoib_port_info *info)
{
	const struct ipoib_identity *id = &priv->identity;

	return info->pkey != id->pkey || info->pkey_index != id->pkey_index ||
	       info->max_ud_mtu != id->max_ud_mtu ||
	       memcmp(&info->gid, &id->gid, sizeof(info->gid));
}

/*
 * The tick polls this, because the RDMA core does not pass on GID change events for InfiniBand
 * ports.
 */
bool ipoib_identity_has_lost_gid(struct ipoib_dev *priv)
{
	return !ipoib_identity_port_has_gid(priv, &priv->identity.gid);
}

/* Takes over @info, and makes the broadcast address from it. The data path must be stopped. */
void ipoib_identity_adopt(struct ipoib_dev *priv, const struct ipoib_port_info *info)
{
	static const union ib_gid ipv4_broadcast = {
		.raw = { 0xff, 0x12, 0x40, 0x1b, [12] = 0xff, 0xff, 0xff, 0xff },
	};
	struct ipoib_addr *broadcast = (struct ipoib_addr *)priv->dev->broadcast;
	struct ipoib_identity *id = &priv->identity;

	id->gid = info->gid;
	WRITE_ONCE(id->pkey, info->pkey);
	id->pkey_index = info->pkey_index;
	id->max_ud_mtu = info->max_ud_mtu;

	id->broadcast = ipv4_broadcast;
	put_unaligned_be16(info->pkey, &id->broadcast.raw[IPOIB_MGID_PKEY]);
	put_unaligned_be32(IPOIB_QPN_MASK, broadcast);
	memcpy(broadcast->gid, &id->broadcast, sizeof(broadcast->gid));
}

/*
 * Returns the bond that the interface is a slave of, or NULL. A bond does not follow a change of
 * its slave's hardware address, so the driver updates the bond's address too. The bond also has the
 * IP addresses, so announcements must be sent through the bond.
 */
struct net_device *ipoib_identity_bond(struct ipoib_dev *priv)
{
	return netif_is_bond_slave(priv->dev) ? netdev_master_upper_dev_get(priv->dev) : NULL;
}

static void ipoib_identity_set_address(struct net_device *dev, const struct ipoib_addr *addr)
{
	netif_addr_lock_bh(dev);
	dev_addr_set(dev, (const u8 *)addr);
	netif_addr_unlock_bh(dev);
	if (dev->reg_state == NETREG_REGISTERED)
		call_netdevice_notifiers(NETDEV_CHANGEADDR, dev);
}

/*
 * Makes the hardware address, and returns true if it has changed. The RC flag is set in both
 * modes, as in the in-tree driver, so that a change of mode keeps the address.
 */
bool ipoib_identity_update_address(struct ipoib_dev *priv)
{
	struct net_device *dev = priv->dev, *bond = ipoib_identity_bond(priv);
	struct ipoib_addr addr;

	ASSERT_RTNL();

	put_unaligned_be32(priv->ud.qpn, &addr);
	memcpy(addr.gid, &priv->identity.gid, sizeof(addr.gid));
	if (!priv->port.cm_error && ipoib_allows_conns(priv))
		addr.flags = IPOIB_ADDR_RC | (ipoib_uses_uc(priv) ? IPOIB_ADDR_UC : 0);
	if (!memcmp(dev->dev_addr, &addr, sizeof(addr)))
		return false;

	if (bond && !memcmp(bond->dev_addr, dev->dev_addr, sizeof(addr)))
		ipoib_identity_set_address(bond, &addr);
	ipoib_identity_set_address(dev, &addr);
	return true;
}

/* Called under RTNL. The new GUID takes effect at the next ipoib_port_sync(). */
void ipoib_identity_choose_guid(struct ipoib_dev *priv, __be64 guid)
{
	priv->identity.chosen_guid = guid;
}

/*
 * Gives a new interface its P_Key, and a child its parent's chosen GUID, before the netdev is
 * registered. @pkey may have the membership bit or not.
 */
void ipoib_identity_init(struct ipoib_dev *priv, u16 pkey)
{
	priv->identity.pkey = pkey | IPOIB_PKEY_FULL;
	if (priv->parent)
		priv->identity.chosen_guid = priv->parent->identity.chosen_guid;
}
