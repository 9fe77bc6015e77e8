// SPDX-License-Identifier: GPL-2.0
/*
 * The header that the stack puts on a packet: the destination address, which ipoib_start_xmit()
 * removes, and then the encapsulation header. A bond takes over these header_ops from its slave, so
 * they must not assume that the netdev's private data belongs to this driver.
 */
#include <net/neighbour.h>

#include "packet/header.h"
#include "packet/wire.h"

static void ipoib_header_fill(struct ipoib_header *header, const void *dest, __be16 proto)
{
	header->dest = dest ? *(const struct ipoib_addr *)dest : (struct ipoib_addr) {};
	header->encap = (struct ipoib_encap) { proto };
}

static int ipoib_header_create(struct sk_buff *skb, struct net_device *dev, unsigned short type,
			       const void *daddr, const void *saddr, unsigned int len)
{
	ipoib_header_fill(skb_push(skb, IPOIB_HARD_HEADER_LEN), daddr, htons(type));
	return IPOIB_HARD_HEADER_LEN;
}

static struct ipoib_header *ipoib_header_cached(struct hh_cache *hh)
{
	return (void *)hh->hh_data + HH_DATA_OFF(IPOIB_HARD_HEADER_LEN);
}

/*
 * Once the neighbour entry has a cached header, the stack copies that header and no longer calls
 * ipoib_header_create().
 */
static int ipoib_header_cache(const struct neighbour *neighbour, struct hh_cache *hh, __be16 type)
{
	ipoib_header_fill(ipoib_header_cached(hh), neighbour->ha, type);
	/* Pairs with the read of hh_len in neigh_output(). */
	smp_store_release(&hh->hh_len, IPOIB_HARD_HEADER_LEN);
	return 0;
}

static void ipoib_header_update(struct hh_cache *hh, const struct net_device *dev,
				const unsigned char *dest)
{
	memcpy(&ipoib_header_cached(hh)->dest, dest, sizeof(struct ipoib_addr));
}

const struct header_ops ipoib_header_ops = {
	.create = ipoib_header_create,
	.cache = ipoib_header_cache,
	.cache_update = ipoib_header_update,
};
