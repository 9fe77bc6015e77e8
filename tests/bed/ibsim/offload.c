// SPDX-License-Identifier: GPL-2.0
/* UD checksum offload and TCP segmentation, for IPoIB frames. */
#include <linux/ip.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>

#include "ibsim.h"

/* An adapter may not write to the sender's memory, so it works on a copy. Under ibsim_lock. */
static u8 sending[IBSIM_MAX_MTU] __aligned(8), receiving[IBSIM_MAX_MTU] __aligned(8);

struct layers {
	struct iphdr *v4;
	struct ipv6hdr *v6;
	void *transport;
	u32 length;
	u8 protocol;
};

/* Finds a whole TCP or UDP packet directly after the IP header. */
static bool parse(u8 *frame, u32 length, struct layers *layers)
{
	u16 type = get_unaligned_be16(frame);
	void *ip = frame + IBSIM_ENCAP_LEN;
	u32 header;

	*layers = (struct layers) {};
	if (length < IBSIM_ENCAP_LEN + sizeof(struct iphdr) + sizeof(struct udphdr))
		return false;
	if (type == ETH_P_IP) {
		layers->v4 = ip;
		layers->protocol = layers->v4->protocol;
		header = layers->v4->ihl * 4;
		if (header < sizeof(struct iphdr) || ip_is_fragment(layers->v4))
			return false;
	} else if (type == ETH_P_IPV6) {
		layers->v6 = ip;
		layers->protocol = layers->v6->nexthdr;
		header = sizeof(struct ipv6hdr);
	} else {
		return false;
	}
	if (length < IBSIM_ENCAP_LEN + header)
		return false;
	layers->transport = ip + header;
	layers->length = length - IBSIM_ENCAP_LEN - header;
	return (layers->protocol == IPPROTO_TCP && layers->length >= sizeof(struct tcphdr)) ||
	       (layers->protocol == IPPROTO_UDP && layers->length >= sizeof(struct udphdr));
}

static __sum16 transport_sum(const struct layers *layers)
{
	__wsum sum = csum_partial(layers->transport, layers->length, 0);

	if (layers->v4)
		return csum_tcpudp_magic(layers->v4->saddr, layers->v4->daddr, layers->length,
					 layers->protocol, sum);
	return csum_ipv6_magic(&layers->v6->saddr, &layers->v6->daddr, layers->length,
			       layers->protocol, sum);
}

static void fill_checksums(const struct layers *layers)
{
	struct tcphdr *tcp = layers->transport;
	struct udphdr *udp = layers->transport;

	if (layers->v4)
		ip_send_check(layers->v4);
	if (layers->protocol == IPPROTO_TCP) {
		tcp->check = 0;
		tcp->check = transport_sum(layers);
	} else {
		udp->check = 0;
		udp->check = transport_sum(layers) ?: CSUM_MANGLED_0;
	}
}

static void transmit_copy(struct ibsim_qp *qp, const struct ibsim_packet *original, u32 length,
			  const struct layers *layers)
{
	struct ibsim_packet packet = *original;
	struct kvec vec = { sending, length };

	lockdep_assert_held(&ibsim_lock);
	if (layers) {
		fill_checksums(layers);
		qp->adapter->count.of[IBSIM_CSUM_TX]++;
	}
	packet.vec = &vec;
	packet.length = length;
	packet.checksummed = layers;
	ibsim_transmit_datagram(qp, &packet);
}

void ibsim_send_checksummed(struct ibsim_qp *qp, struct ibsim_packet *packet)
{
	struct layers layers;

	ibsim_gather(sending, packet, packet->length);
	transmit_copy(qp, packet, packet->length,
		      parse(sending, packet->length, &layers) ? &layers : NULL);
}

static void adjust_segment(const struct layers *layers, u32 index, u32 offset, bool last)
{
	struct tcphdr *tcp = layers->transport;

	if (layers->v4) {
		layers->v4->tot_len = htons(layers->v4->ihl * 4 + layers->length);
		be16_add_cpu(&layers->v4->id, index);
	} else {
		layers->v6->payload_len = htons(layers->length);
	}
	be32_add_cpu(&tcp->seq, offset);
	if (index)
		tcp->cwr = 0;
	if (!last) {
		tcp->fin = 0;
		tcp->psh = 0;
	}
}

void ibsim_send_segmented(struct ibsim_qp *qp, struct ibsim_wqe *wqe, struct ibsim_packet *packet)
{
	struct ibsim_cursor payload = { wqe->vec };
	u32 index, offset = 0;
	struct layers layers;

	qp->adapter->count.of[IBSIM_LSO_SENDS]++;
	for (index = 0; offset < wqe->length; index++) {
		u32 size = min_t(u32, wqe->mss, wqe->length - offset);

		memcpy(sending, ibsim_lso_header(wqe), wqe->header_len);
		ibsim_read(sending + wqe->header_len, &payload, size);
		if (!parse(sending, wqe->header_len + size, &layers) ||
		    layers.protocol != IPPROTO_TCP) {
			ibsim_violation(qp->adapter, "QP %u: LSO of other than TCP", qp->ib.qp_num);
			return;
		}
		adjust_segment(&layers, index, offset, offset + size == wqe->length);
		transmit_copy(qp, packet, wqe->header_len + size, &layers);
		offset += size;
	}
}

bool ibsim_checksum_ok(const struct ibsim_packet *packet)
{
	struct layers layers;

	lockdep_assert_held(&ibsim_lock);
	/* The wire corrupts nothing, so a sum that an adapter has just computed holds. */
	if (packet->checksummed)
		return true;
	ibsim_gather(receiving, packet, packet->length);
	if (!parse(receiving, packet->length, &layers))
		return false;
	if (layers.v4 && ip_fast_csum(layers.v4, layers.v4->ihl))
		return false;
	return !transport_sum(&layers);
}
