// SPDX-License-Identifier: GPL-2.0
/* Fragments, read as an adapter reads them, reassemble to the packet that was cut. */
#include <net/ip.h>
#include <net/ipv6.h>

#include "packet/frag.h"
#include "packet/frame.h"
#include "packet/wire.h"
#include "random.h"

#define FRAG_RUNS		150
#define FRAG_MAX_PIECES		40
#define FRAG_BUFFER_LEN		(IPOIB_ENCAP_LEN + IPOIB_CM_MTU)

/* What the headers of a packet or of one of its fragments say. */
struct frag_view {
	unsigned int len;
	unsigned int header_len;	/* up to the payload that is cut */
	unsigned int offset;
	bool more;
	u32 id;
};

struct frag_run {
	struct kunit *test;
	u8 *original;			/* from the IP header on */
	struct frag_view whole;
	bool keeps_id;
	u8 later_options[MAX_IPOPTLEN];	/* IPv4: what fragments but the first must carry */
	unsigned int nexthdr_offset;	/* IPv6: of the field that names the payload */
};

struct frag_family {
	u16 ethertype;
	void (*make)(struct frag_run *run);
	/* Checks the headers of a fragment, and reads them. */
	struct frag_view (*view)(const struct frag_run *run, const u8 *ip);
};

static void frag_choose_payload(struct frag_view *whole, bool fragment)
{
	unsigned int room = IPOIB_CM_MTU - whole->header_len, len = unit_size(8, room);

	if (fragment) {
		whole->offset = round_down(unit_size(0, room - len), 8);
		whole->more = !whole->offset || unit_one_in(2);
	}
	whole->len = whole->header_len + (whole->more ? round_down(len, 8) : len);
}

static void frag_make_options(struct frag_run *run, u8 *options, unsigned int room)
{
	unsigned int at = 0;

	memset(options, IPOPT_END, room);
	memset(run->later_options, IPOPT_END, room);
	while (at < room && !unit_one_in(12)) {
		unsigned int len = unit_size(1, room - at);

		unit_fill(options + at, len);
		options[at] = len == 1 ? IPOPT_NOOP : unit_between(2, U8_MAX);
		if (len > 1)
			options[at + 1] = len;
		if (options[at] & IPOPT_COPY)
			memcpy(run->later_options + at, options + at, len);
		else
			memset(run->later_options + at, IPOPT_NOOP, len);
		at += len;
	}
}

static void frag_make_ipv4(struct frag_run *run)
{
	struct iphdr *ip = (void *)run->original;
	bool fragment = unit_one_in(2), df = unit_one_in(2);
	struct frag_view *whole = &run->whole;

	whole->header_len = 4 * unit_between(5, 15);
	frag_choose_payload(whole, fragment);
	unit_fill(ip, whole->len);
	frag_make_options(run, (u8 *)(ip + 1), whole->header_len - sizeof(*ip));
	ip->version = 4;
	ip->ihl = whole->header_len / 4;
	ip->tot_len = htons(whole->len);
	ip->frag_off = htons(whole->offset / 8 | (whole->more ? IP_MF : 0) | (df ? IP_DF : 0));
	whole->id = ntohs(ip->id);
	run->keeps_id = fragment || !df;
}

static struct frag_view frag_view_ipv4(const struct frag_run *run, const u8 *bytes)
{
	const struct iphdr *ip = (const void *)bytes, *original = (void *)run->original;
	struct frag_view view = {
		.len = ntohs(ip->tot_len),
		.header_len = ip->ihl * 4,
		.offset = (ntohs(ip->frag_off) & IP_OFFSET) * 8,
		.more = ntohs(ip->frag_off) & IP_MF,
		.id = ntohs(ip->id),
	};
	const void *options = view.offset ? (const void *)run->later_options : original + 1;
	struct kunit *test = run->test;

	KUNIT_ASSERT_MEMEQ(test, ip, original, offsetof(struct iphdr, tot_len));
	KUNIT_ASSERT_TRUE(test, ip->ttl == original->ttl && ip->protocol == original->protocol);
	KUNIT_ASSERT_MEMEQ(test, &ip->addrs, &original->addrs, sizeof(ip->addrs));
	KUNIT_ASSERT_MEMEQ(test, ip + 1, options, view.header_len - sizeof(*ip));
	KUNIT_ASSERT_FALSE(test, ntohs(ip->frag_off) & IP_DF);
	KUNIT_ASSERT_FALSE(test, ip_fast_csum(ip, ip->ihl));
	return view;
}

static u8 *frag_add_extension(struct frag_run *run, u8 type, unsigned int len)
{
	u8 *header = run->original + run->whole.header_len;

	run->original[run->nexthdr_offset] = type;
	run->nexthdr_offset = run->whole.header_len;
	run->whole.header_len += len;
	unit_fill(header, len);
	header[1] = len / 8 - 1;
	return header;
}

static void frag_make_ipv6(struct frag_run *run)
{
	static const u8 unfragmentable[] = { NEXTHDR_HOP, NEXTHDR_DEST, NEXTHDR_ROUTING };
	struct ipv6hdr *ip = (void *)run->original;
	struct frag_view *whole = &run->whole;
	struct frag_hdr *frag = NULL;

	unit_fill(ip, sizeof(*ip));
	whole->header_len = sizeof(*ip);
	run->nexthdr_offset = offsetof(struct ipv6hdr, nexthdr);
	for (int i = 0; i < ARRAY_SIZE(unfragmentable); i++)
		if (unit_one_in(2))
			frag_add_extension(run, unfragmentable[i], 8 * unit_size(1, 32));
	run->keeps_id = unit_one_in(2);
	if (run->keeps_id)
		frag = (void *)frag_add_extension(run, NEXTHDR_FRAGMENT, sizeof(*frag));
	run->original[run->nexthdr_offset] = unit_one_in(2) ? NEXTHDR_UDP : NEXTHDR_ICMP;

	frag_choose_payload(whole, frag);
	unit_fill(run->original + whole->header_len, whole->len - whole->header_len);
	ip->version = 6;
	ip->payload_len = htons(whole->len - sizeof(*ip));
	if (frag) {
		frag->frag_off = htons(whole->offset | whole->more);
		whole->id = ntohl(frag->identification);
	}
}

static struct frag_view frag_view_ipv6(const struct frag_run *run, const u8 *bytes)
{
	unsigned int kept = run->whole.header_len - (run->keeps_id ? sizeof(struct frag_hdr) : 0);
	const struct frag_hdr *frag = (const void *)bytes + kept;
	const struct ipv6hdr *ip = (const void *)bytes;
	struct kunit *test = run->test;

	KUNIT_ASSERT_MEMEQ(test, ip, run->original, offsetof(struct ipv6hdr, payload_len));
	for (unsigned int i = offsetof(struct ipv6hdr, nexthdr); i < kept; i++)
		if (bytes[i] != (i == run->nexthdr_offset ? NEXTHDR_FRAGMENT : run->original[i]))
			KUNIT_FAIL_AND_ABORT(test, "byte %u of the headers is wrong", i);
	KUNIT_ASSERT_EQ(test, frag->nexthdr, run->original[run->nexthdr_offset]);
	KUNIT_ASSERT_FALSE(test, frag->reserved || ntohs(frag->frag_off) & 6);
	return (struct frag_view) {
		.len = sizeof(*ip) + ntohs(ip->payload_len),
		.header_len = kept + sizeof(*frag),
		.offset = ntohs(frag->frag_off) & ~7,
		.more = ntohs(frag->frag_off) & 1,
		.id = ntohl(frag->identification),
	};
}

/* Consumes @frame. Sometimes the adapter has few SGEs. */
static unsigned int frag_gather(struct kunit *test, struct sk_buff *frame, u8 *to)
{
	unsigned int max_spans = IPOIB_MAX_SPANS, count, len = 0;
	struct ipoib_span spans[IPOIB_MAX_SPANS];

	if (unit_one_in(8)) {
		max_spans = unit_between(1, 4);
		frame = ipoib_frame_compact(frame, max_spans);
		KUNIT_ASSERT_NOT_NULL(test, frame);
	}
	count = ipoib_frame_spans(frame, spans);
	KUNIT_ASSERT_LE(test, count, max_spans);
	for (struct ipoib_span *span = spans; span < spans + count; span++) {
		KUNIT_ASSERT_TRUE(test, span->len && len + span->len <= FRAG_BUFFER_LEN);
		memcpy(to + len, page_address(span->page) + span->offset, span->len);
		len += span->len;
	}
	consume_skb(frame);
	return len;
}

static void frag_reassemble(struct frag_run *run, const struct frag_family *family,
			    struct sk_buff_head *frames, unsigned int mtu, u8 *buffer)
{
	const u8 *payload = run->original + run->whole.header_len, *ip = buffer + IPOIB_ENCAP_LEN;
	struct kunit *test = run->test;
	unsigned int done = 0;
	struct sk_buff *frame;

	while ((frame = __skb_dequeue(frames))) {
		unsigned int len = frag_gather(test, frame, buffer) - IPOIB_ENCAP_LEN;
		struct frag_view view = family->view(run, ip);
		bool last = skb_queue_empty(frames);

		if (!done && !run->keeps_id)
			run->whole.id = view.id;
		KUNIT_ASSERT_EQ(test, get_unaligned_be32(buffer), (u32)family->ethertype << 16);
		KUNIT_ASSERT_EQ(test, view.len, len);
		KUNIT_ASSERT_TRUE(test, len <= mtu && (last || len + 8 > mtu));
		KUNIT_ASSERT_EQ(test, view.id, run->whole.id);
		KUNIT_ASSERT_EQ(test, view.offset, run->whole.offset + done);
		KUNIT_ASSERT_EQ(test, view.more, !last || run->whole.more);
		len -= view.header_len;
		KUNIT_ASSERT_TRUE(test, len && !memcmp(ip + view.header_len, payload + done, len));
		done += len;
	}
	KUNIT_ASSERT_EQ(test, done, run->whole.len - run->whole.header_len);
}

static void frag_check_one(struct kunit *test, const struct frag_family *family, u8 *original,
			   u8 *buffer)
{
	struct frag_run run = { .test = test, .original = original + IPOIB_ENCAP_LEN };
	struct sk_buff_head frames;
	struct sk_buff *skb;
	unsigned int mtu;

	put_unaligned_be32((u32)family->ethertype << 16, original);
	family->make(&run);
	mtu = unit_size(run.whole.header_len + 16 + run.whole.len / FRAG_MAX_PIECES, 9000);
	skb = unit_skb(test, original, IPOIB_ENCAP_LEN + run.whole.len, IPOIB_ENCAP_LEN);
	skb->protocol = htons(family->ethertype);
	skb_set_network_header(skb, IPOIB_ENCAP_LEN);

	__skb_queue_head_init(&frames);
	KUNIT_ASSERT_EQ(test, ipoib_fragment(&init_net, skb, run.whole.header_len - 1, &frames),
			-EMSGSIZE);
	KUNIT_ASSERT_EQ(test, ipoib_fragment(&init_net, skb, mtu, &frames), 0);
	frag_reassemble(&run, family, &frames, mtu, buffer);
	KUNIT_ASSERT_FALSE(test, skb_shared(skb));
	consume_skb(skb);
}

static void frag_check(struct kunit *test, const struct frag_family *family)
{
	u8 *original = kunit_kmalloc(test, FRAG_BUFFER_LEN, GFP_KERNEL);
	u8 *buffer = kunit_kmalloc(test, FRAG_BUFFER_LEN, GFP_KERNEL);

	KUNIT_ASSERT_TRUE(test, original && buffer);
	for (int run = 0; run < FRAG_RUNS; run++)
		frag_check_one(test, family, original, buffer);
}

static void frag_ipv4_reassembles(struct kunit *test)
{
	frag_check(test, &(struct frag_family) { ETH_P_IP, frag_make_ipv4, frag_view_ipv4 });
}

static void frag_ipv6_reassembles(struct kunit *test)
{
	frag_check(test, &(struct frag_family) { ETH_P_IPV6, frag_make_ipv6, frag_view_ipv6 });
}

static struct kunit_case frag_cases[] = {
	KUNIT_CASE_SLOW(frag_ipv4_reassembles),
	KUNIT_CASE_SLOW(frag_ipv6_reassembles),
	{}
};

static struct kunit_suite frag_suite = {
	.name = "ipoib_frag", .init = unit_reseed, .test_cases = frag_cases,
};

kunit_test_suite(frag_suite);
