// SPDX-License-Identifier: GPL-2.0
/* Reading the port's GID, P_Key and LID, and making the interface's addresses from them. */
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>

#include "ipoib.h"
#include "netdev/identity.h"

/* A receive buffer for UD is one page, and an SGE for the GRH if the frame fills it. */
static unsigned int ipoib_identity_max_ud_mtu(struct ipoib_dev *priv, int max_path_mtu)
{
	int limit = priv->ca->attrs.max_recv_sge > 1 ? 4096 : 2048;

	return clamp(max_path_mtu, 256, limit) - IPOIB_ENCAP_LEN;
}

/* A parent follows index 0. A child keeps its P_Key and looks for it. */
static bool ipoib_identity_read_pkey(struct ipoib_dev *priv, struct ipoib_identity *id)
{
	u16 pkey;

	id->pkey = priv->port.pkey;
	id->pkey_index = priv->port.pkey_index;
	if (priv->parent)
		return !ib_find_cached_pkey(priv->ca, priv->port.num, id->pkey, &id->pkey_index);

	if (ib_query_pkey(priv->ca, priv->port.num, 0, &pkey) || !(pkey & IPOIB_PKEY_MASK))
		return false;
	id->pkey = pkey | IPOIB_PKEY_FULL;
	return true;
}

static bool ipoib_identity_port_has_gid(struct ipoib_dev *priv, const union ib_gid *gid)
{
	const struct ib_gid_attr *attr;

	attr = rdma_find_gid_by_port(priv->ca, gid, IB_GID_TYPE_IB, priv->port.num, NULL);
	if (IS_ERR(attr))
		return false;
	rdma_put_gid_attr(attr);
	return true;
}

static bool ipoib_identity_read_gid(struct ipoib_dev *priv, struct ipoib_identity *id)
{
	if (rdma_query_gid(priv->ca, priv->port.num, 0, &id->gid)) {
		id->gid = priv->port.gid;
		return false;
	}
	/* Whoever sets the port's own GUID again wants to follow the port. */
	if (priv->config.guid == id->gid.global.interface_id)
		priv->config.guid = 0;
	if (!priv->config.guid)
		return true;

	id->gid.global.interface_id = priv->config.guid;
	return ipoib_identity_port_has_gid(priv, &id->gid);
}

int ipoib_identity_read(struct ipoib_dev *priv, struct ipoib_identity *id)
{
	struct ib_port_attr attr;
	bool has_pkey, has_gid;
	int err;

	err = ib_query_port(priv->ca, priv->port.num, &attr);
	if (err)
		return err;

	has_pkey = ipoib_identity_read_pkey(priv, id);
	has_gid = ipoib_identity_read_gid(priv, id);
	id->lid = attr.lid;
	id->lmc = attr.lmc;
	id->max_path_mtu = rdma_mtu_from_attr(priv->ca, priv->port.num, &attr);
	id->max_ud_mtu = ipoib_identity_max_ud_mtu(priv, id->max_path_mtu);

	if (attr.state == IB_PORT_INIT || attr.state == IB_PORT_ARMED)
		id->state = IPOIB_LINK_NO_SM;
	else if (attr.state != IB_PORT_ACTIVE)
		id->state = IPOIB_LINK_PORT_DOWN;
	else if (!has_pkey)
		id->state = IPOIB_LINK_NO_PKEY;
	else
		id->state = has_gid ? IPOIB_LINK_JOINING : IPOIB_LINK_NO_GID;
	return 0;
}

/* In what the data path relies on. A new LID it can take while it runs. */
bool ipoib_identity_differs(const struct ipoib_dev *priv, const struct ipoib_identity *id)
{
	const struct ipoib_port *port = &priv->port;

	return id->pkey != port->pkey || id->pkey_index != port->pkey_index ||
	       id->max_ud_mtu != port->max_ud_mtu || memcmp(&id->gid, &port->gid, sizeof(id->gid));
}

/* On InfiniBand ports the RDMA core keeps GID change events to itself, so this is polled. */
bool ipoib_identity_has_lost_gid(struct ipoib_dev *priv)
{
	return !ipoib_identity_port_has_gid(priv, &priv->port.gid);
}

/* The data path is stopped. */
void ipoib_identity_adopt(struct ipoib_dev *priv, const struct ipoib_identity *id)
{
	static const union ib_gid ipv4_broadcast = {
		.raw = { 0xff, 0x12, 0x40, 0x1b, [12] = 0xff, 0xff, 0xff, 0xff },
	};
	struct ipoib_addr *broadcast = (struct ipoib_addr *)priv->dev->broadcast;
	struct ipoib_port *port = &priv->port;

	port->gid = id->gid;
	WRITE_ONCE(port->pkey, id->pkey);
	port->pkey_index = id->pkey_index;
	port->max_ud_mtu = id->max_ud_mtu;
	WRITE_ONCE(port->ud_mtu, min_not_zero(port->ud_mtu, id->max_ud_mtu));

	port->broadcast = ipv4_broadcast;
	put_unaligned_be16(id->pkey, &port->broadcast.raw[IPOIB_MGID_PKEY]);
	put_unaligned_be32(IPOIB_QPN_MASK, broadcast);
	memcpy(broadcast->gid, &port->broadcast, sizeof(broadcast->gid));
}

/* A bond has the IP addresses, and ignores what a slave says of its own address. */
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
 * Connections are on offer in both modes, as with the kernel's driver, so that
 * the mode does not change the address. Returns true if the address changed.
 */
bool ipoib_identity_update_address(struct ipoib_dev *priv)
{
	struct net_device *dev = priv->dev, *bond = ipoib_identity_bond(priv);
	struct ipoib_addr addr;

	ASSERT_RTNL();

	put_unaligned_be32(priv->ud.qp->qp_num, &addr);
	memcpy(addr.gid, &priv->port.gid, sizeof(addr.gid));
	if (!priv->port.cm_error)
		addr.flags = IPOIB_ADDR_RC | (priv->config.use_uc ? IPOIB_ADDR_UC : 0);
	if (!memcmp(dev->dev_addr, &addr, sizeof(addr)))
		return false;

	if (bond && !memcmp(bond->dev_addr, dev->dev_addr, sizeof(addr)))
		ipoib_identity_set_address(bond, &addr);
	ipoib_identity_set_address(dev, &addr);
	return true;
}
