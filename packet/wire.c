// SPDX-License-Identifier: GPL-2.0
/* Writing and checking the private data of CM messages. */
#include <linux/sizes.h>

#include "packet/wire.h"

/**
 * ipoib_offer_write() - encode the private data of a CM message
 * @offer: what to encode. If it has no caps, only the standard fields are filled in
 * @data: the result
 *
 * Context: Any context.
 */
void ipoib_offer_write(const struct ipoib_offer *offer, struct ipoib_cm_data *data)
{
	*data = (struct ipoib_cm_data) {
		.qpn = cpu_to_be32(offer->qpn),
		.rx_size = cpu_to_be32(offer->mtu + IPOIB_ENCAP_LEN),
	};
	if (!offer->caps)
		return;

	data->magic = cpu_to_be32(IPOIB_EXT_MAGIC);
	data->version = IPOIB_EXT_VERSION;
	data->queue = offer->queue;
	data->qos = cpu_to_be32(offer->qos);
	data->flags = (offer->crossed ? IPOIB_EXT_CROSSED : 0) |
		      (offer->caps & IPOIB_CAPS_OFFLOADS ? IPOIB_EXT_OFFLOADS : 0) |
		      (offer->caps & IPOIB_CAP_MULTIQUEUE ? IPOIB_EXT_MULTIQUEUE : 0);
}

/**
 * ipoib_offer_read() - check and decode the private data of a CM message
 * @data: from the wire, untrusted
 * @offer: the result
 *
 * Context: Any context.
 * Return: 0, -EADDRNOTAVAIL for an impossible QPN, or -EMSGSIZE for an impossible size.
 */
int ipoib_offer_read(const struct ipoib_cm_data *data, struct ipoib_offer *offer)
{
	u32 rx_size = be32_to_cpu(data->rx_size);

	*offer = (struct ipoib_offer) { .qpn = be32_to_cpu(data->qpn) & IPOIB_QPN_MASK };
	if (!ipoib_qpn_is_unicast(offer->qpn))
		return -EADDRNOTAVAIL;
	if (rx_size < ETH_MIN_MTU + IPOIB_ENCAP_LEN || rx_size > SZ_2G)
		return -EMSGSIZE;

	offer->mtu = min(rx_size - IPOIB_ENCAP_LEN, IPOIB_CM_MTU);
	if (data->magic != cpu_to_be32(IPOIB_EXT_MAGIC) || data->version != IPOIB_EXT_VERSION ||
	    rx_size < IPOIB_BUNDLE_LEN)
		return 0;

	offer->caps = IPOIB_CAPS_BASE |
		      (data->flags & IPOIB_EXT_OFFLOADS ? IPOIB_CAPS_OFFLOADS : 0) |
		      (data->flags & IPOIB_EXT_MULTIQUEUE ? IPOIB_CAP_MULTIQUEUE : 0);
	offer->queue = data->queue;
	offer->qos = be32_to_cpu(data->qos) & IPOIB_QOS_MASK;
	offer->crossed = data->flags & IPOIB_EXT_CROSSED;
	return 0;
}
