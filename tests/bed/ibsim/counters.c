// SPDX-License-Identifier: GPL-2.0
/* Counting traffic by what it carries, and printing the counters. */
#include <net/ip.h>
#include <net/ipv6.h>

#include "ibsim.h"

/* An extended frame may have this much between its encapsulation and its IP header. */
#define MAX_METADATA	32
#define QUEUES_SHOWN	16U
#define PEEK		(IBSIM_ENCAP_LEN + MAX_METADATA + sizeof(struct ipv6hdr) + 4)

const char *const ibsim_transport_names[IBSIM_TRANSPORTS] = { "ud", "rc", "uc" };

const char *const ibsim_mad_names[IBSIM_MAD_KINDS] = {
	"cm_req", "cm_mra", "cm_rej", "cm_rep", "cm_rtu", "cm_dreq", "cm_drep",
	"sa_request", "sa_answer",
};

const char *const ibsim_object_names[IBSIM_OBJECTS] = {
	"qp_ud", "qp_rc", "qp_uc", "qp_mad", "pd", "cq", "srq", "ah", "mr", "mcast", "netdev",
};

static const char *const payload_names[IBSIM_PAYLOADS] = {
	"arp", "icmp", "tcp", "udp", "fragment", "other",
};

static const char *const counter_names[IBSIM_COUNTERS] = {
	[IBSIM_MULTICAST_TX] = "multicast_tx",
	[IBSIM_MULTICAST_RX] = "multicast_rx",
	[IBSIM_PASSIVE_TX] = "passive_tx",
	[IBSIM_DOORBELLS] = "doorbells",
	[IBSIM_SIGNALLED_SENDS] = "signalled_sends",
	[IBSIM_SEND_ERRORS] = "send_errors",
	[IBSIM_FLUSHED] = "flushed",
	[IBSIM_RNR_NAKS_SENT] = "rnr_naks_sent",
	[IBSIM_RNR_NAKS_RECEIVED] = "rnr_naks_received",
	[IBSIM_RETRANSMITS] = "retransmits",
	[IBSIM_DUPLICATES] = "duplicates",
	[IBSIM_RDMA_WRITE_BYTES] = "rdma_write_bytes",
	[IBSIM_RDMA_READ_BYTES] = "rdma_read_bytes",
	[IBSIM_CSUM_TX] = "csum_tx",
	[IBSIM_CSUM_RX] = "csum_rx",
	[IBSIM_LSO_SENDS] = "lso_sends",
	[IBSIM_NETDEV_TX] = "netdev_tx",
	[IBSIM_NETDEV_RX] = "netdev_rx",
	[IBSIM_NETDEV_OPENS] = "netdev_opens",
	[IBSIM_SA_PATH] = "sa_path",
	[IBSIM_SA_JOIN] = "sa_join",
	[IBSIM_SA_LEAVE] = "sa_leave",
	[IBSIM_SA_OTHER] = "sa_other",
	[IBSIM_SMA_REQUESTS] = "sma_request",
	[IBSIM_DROP_FAULT] = "drop_fault",
	[IBSIM_DROP_NO_ROUTE] = "drop_no_route",
	[IBSIM_DROP_NO_QP] = "drop_no_qp",
	[IBSIM_DROP_PKEY] = "drop_pkey",
	[IBSIM_DROP_QKEY] = "drop_qkey",
	[IBSIM_DROP_MTU] = "drop_mtu",
	[IBSIM_DROP_NO_RECEIVE] = "drop_no_receive",
	[IBSIM_DROP_TOO_LONG] = "drop_too_long",
	[IBSIM_DROP_SEQUENCE] = "drop_sequence",
	[IBSIM_DROP_NO_MEMORY] = "drop_no_memory",
	[IBSIM_DROP_CUT] = "drop_cut",
	[IBSIM_DROP_NO_LANE] = "drop_no_lane",
	[IBSIM_DISCARDED_COMPLETIONS] = "discarded_completions",
	[IBSIM_LEAKED_SRQ_BUFFERS] = "leaked_srq_buffers",
	[IBSIM_FAULTS_FIRED] = "faults_fired",
	[IBSIM_COMMANDS] = "commands",
	[IBSIM_COMMANDS_REFUSED] = "commands_refused",
	[IBSIM_COMMANDS_STALLED] = "commands_stalled",
	[IBSIM_POSTED_RECEIVES] = "posted_receives",
	[IBSIM_PENDING_SENDS] = "pending_sends",
	[IBSIM_ADAPTER_BYTES] = "adapter_bytes",
};

static enum ibsim_payload by_protocol(u8 protocol)
{
	switch (protocol) {
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return IBSIM_ICMP;
	case IPPROTO_TCP:
		return IBSIM_TCP;
	case IPPROTO_UDP:
		return IBSIM_UDP;
	case IPPROTO_FRAGMENT:
		return IBSIM_FRAGMENT;
	default:
		return IBSIM_OTHER;
	}
}

static enum ibsim_payload by_ip_header(u16 type, const void *ip)
{
	const struct ipv6hdr *v6 = ip;
	const struct iphdr *v4 = ip;

	if (type == ETH_P_IP)
		return ip_is_fragment(v4) ? IBSIM_FRAGMENT : by_protocol(v4->protocol);
	/* MLD comes after a hop-by-hop header. */
	return by_protocol(v6->nexthdr == NEXTHDR_HOP ? *(const u8 *)(v6 + 1) : v6->nexthdr);
}

static bool is_ip_header(u16 type, const void *ip, u32 length)
{
	const struct ipv6hdr *v6 = ip;
	const struct iphdr *v4 = ip;

	if (type == ETH_P_IP)
		return v4->version == 4 && ntohs(v4->tot_len) == length;
	return v6->version == 6 && ntohs(v6->payload_len) + sizeof(*v6) == length;
}

/* Knowing no extension's format, look for the IP header whose length is the rest of the frame. */
static u32 find_ip_header(u16 type, const u8 *frame, u32 length)
{
	u32 offset;

	for (offset = IBSIM_ENCAP_LEN; offset <= IBSIM_ENCAP_LEN + MAX_METADATA; offset += 2)
		if (is_ip_header(type, frame + offset, length - offset))
			return offset;
	return IBSIM_ENCAP_LEN;
}

void ibsim_classify(struct ibsim_packet *packet)
{
	u8 frame[PEEK] __aligned(4) = {};
	u32 offset = IBSIM_ENCAP_LEN;
	u16 type;

	ibsim_gather(frame, packet, min_t(u32, packet->length, PEEK));
	type = get_unaligned_be16(frame);
	packet->reserved = get_unaligned_be16(frame + 2);
	if (type != ETH_P_IP && type != ETH_P_IPV6) {
		packet->payload = type == ETH_P_ARP ? IBSIM_ARP : IBSIM_OTHER;
		return;
	}
	if (packet->reserved)
		offset = find_ip_header(type, frame, packet->length);
	packet->payload = by_ip_header(type, frame + offset);
}

void ibsim_count_traffic(struct ibsim_traffic *traffic, const struct ibsim_packet *packet)
{
	traffic->messages++;
	traffic->bytes += packet->length;
	traffic->largest = max_t(u64, traffic->largest, packet->length);
	traffic->reserved += packet->reserved;
	traffic->payload[packet->payload]++;
}

void ibsim_count_arrival(const struct ibsim_qp *qp, const struct ibsim_packet *packet)
{
	struct ibsim_counters *count = &qp->adapter->count;

	ibsim_count_traffic(&count->rx[qp->transport], packet);
	count->sl_rx_bytes[packet->sl] += packet->length;
	if (packet->dlid < IBSIM_LIDS)
		count->lid_rx_bytes[ibsim_path_bits(qp->port, packet->dlid)] += packet->length;
}

void ibsim_count_object(struct ibsim_adapter *adapter, enum ibsim_object kind, int change)
{
	unsigned long flags;

	spin_lock_irqsave(&ibsim_lock, flags);
	adapter->count.live[kind] += change;
	spin_unlock_irqrestore(&ibsim_lock, flags);
}

/* Brings up to date the counts that are not kept as they change. */
void ibsim_take_stock(struct ibsim_adapter *adapter)
{
	lockdep_assert_held(&ibsim_lock);
	if (adapter->verbs->take_stock)
		adapter->verbs->take_stock(adapter);
}

static void show_table(struct seq_file *file, const char *prefix, const char *const *names,
		       const u64 *values, size_t count)
{
	size_t i;

	for (i = 0; i < count; i++)
		if (!ibsim_lacks(file->private, names[i]))
			seq_printf(file, "%s%s %llu\n", prefix, names[i], values[i]);
}

static void show_traffic(struct seq_file *file, const char *transport, const char *direction,
			 const struct ibsim_traffic *traffic)
{
	char prefix[8];

	scnprintf(prefix, sizeof(prefix), "%s_%s_", transport, direction);
	seq_printf(file, "%smessages %llu\n", prefix, traffic->messages);
	seq_printf(file, "%sbytes %llu\n", prefix, traffic->bytes);
	seq_printf(file, "%slargest %llu\n", prefix, traffic->largest);
	seq_printf(file, "%sreserved %llu\n", prefix, traffic->reserved);
	show_table(file, prefix, payload_names, traffic->payload, IBSIM_PAYLOADS);
}

static void show_queues(struct seq_file *file, const struct ibsim_adapter *adapter)
{
	u32 i;

	for (i = 0; i < max(adapter->flavour.netdev_channels, QUEUES_SHOWN); i++) {
		seq_printf(file, "netdev_tx_%u %llu\n", i, adapter->count.netdev_tx[i]);
		seq_printf(file, "netdev_rx_%u %llu\n", i, adapter->count.netdev_rx[i]);
	}
}

static void show_paths(struct seq_file *file, const struct ibsim_adapter *adapter)
{
	u32 i;

	for (i = 0; i < BIT(ibsim_port_lmc(adapter->ports)); i++)
		seq_printf(file, "lid_%u_rx_bytes %llu\n", i, adapter->count.lid_rx_bytes[i]);
	for (i = 0; i < IBSIM_SLS; i++)
		seq_printf(file, "sl_%u_rx_bytes %llu\n", i, adapter->count.sl_rx_bytes[i]);
}

void ibsim_show_counters(struct seq_file *file, struct ibsim_adapter *adapter)
{
	const struct ibsim_counters *count = &adapter->count;
	u32 i;

	ibsim_take_stock(adapter);
	for (i = 0; i < IBSIM_TRANSPORTS; i++) {
		show_traffic(file, ibsim_transport_names[i], "tx", &count->tx[i]);
		show_traffic(file, ibsim_transport_names[i], "rx", &count->rx[i]);
	}
	show_table(file, "", counter_names, count->of, IBSIM_COUNTERS);
	show_table(file, "", ibsim_mad_names, count->mads, IBSIM_MAD_KINDS);
	show_table(file, "live_", ibsim_object_names, count->live, IBSIM_OBJECTS);
	for (i = 0; i < adapter->flavour.vectors && !ibsim_lacks(adapter, "interrupts"); i++)
		seq_printf(file, "interrupts_%u %llu\n", i, count->interrupts[i]);
	if (adapter->flavour.netdev || adapter->flavour.verbs == IBSIM_ON_CONNECTX)
		show_queues(file, adapter);
	show_paths(file, adapter);
	seq_printf(file, "busy_ns %llu\n", ibsim_busy_ns);
}
