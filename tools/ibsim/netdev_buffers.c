// SPDX-License-Identifier: GPL-2.0
/*
 * An accelerated netdev's receive buffers.
 *
 * A ring starts without any, and the engine makes one when it finds none. NAPI replaces each that
 * it passes up. So an idle ring takes no memory, and the host pays for a busy one. Pages are used
 * again as in mlx5's page pool, or else a benchmark would measure the kernel clearing new ones.
 */
#include "netdev.h"

static u32 buffer_size(const struct ibsim_channel *channel)
{
	return sizeof(struct ib_grh) + IBSIM_ENCAP_LEN + channel->netdev->layout.mtu;
}

/* For the engine. */
struct sk_buff *ibsim_first_buffer(struct ibsim_channel *channel)
{
	return __netdev_alloc_skb(NULL, buffer_size(channel), GFP_ATOMIC | __GFP_NOWARN);
}

static void drop_page(struct ibsim_channel *channel, struct page *page)
{
	list_del(&page->lru);
	channel->page_count--;
	put_page(page);
}

static struct page *reuse_page(struct ibsim_channel *channel)
{
	struct page *page = list_first_entry_or_null(&channel->pages, struct page, lru);

	if (!page)
		return NULL;
	list_move_tail(&page->lru, &channel->pages);
	if (page_ref_count(page) == 1)
		return page;
	if (channel->page_count >= channel->netdev->layout.rx_size)
		drop_page(channel, page);
	return NULL;
}

static struct page *add_page(struct ibsim_channel *channel, unsigned int order)
{
	struct page *page = alloc_pages(GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC,
					order);

	if (!page)
		return NULL;
	list_add_tail(&page->lru, &channel->pages);
	channel->page_count++;
	return page;
}

/* For the NAPI. */
struct sk_buff *ibsim_next_buffer(struct ibsim_channel *channel)
{
	unsigned int order = get_order(SKB_DATA_ALIGN(NET_SKB_PAD + buffer_size(channel)) +
				       SKB_DATA_ALIGN(sizeof(struct skb_shared_info)));
	struct page *page = reuse_page(channel) ?: add_page(channel, order);
	struct sk_buff *skb = page ? napi_build_skb(page_address(page), PAGE_SIZE << order) : NULL;

	if (!skb)
		return NULL;
	get_page(page);
	skb_reserve(skb, NET_SKB_PAD);
	return skb;
}

/* The channel has stopped. */
void ibsim_free_buffers(struct ibsim_channel *channel)
{
	__skb_queue_purge(&channel->buffers);
	while (channel->page_count)
		drop_page(channel, list_first_entry(&channel->pages, struct page, lru));
}
