// SPDX-License-Identifier: GPL-2.0
/* The NAPI poll: takes completions from a channel's CQ to the receive path and the send rings. */
#include "ipoib.h"
#include "netdev/poll.h"
#include "netdev/rx.h"

/*
 * The most completions that one poll handles. Send completions do not count against the NAPI
 * budget, so the budget alone would not end a poll.
 */
#define IPOIB_POLL_LIMIT 512

/*
 * Handles a batch of completions, and returns the number of packets received. @whole says that the
 * batch contains all the receive completions of this poll.
 */
static int ipoib_poll_dispatch(struct ipoib_channel *ch, const struct ib_wc *wcs, int count,
			       bool whole)
{
	int i, receives = 0, received = 0;

	whole &= !ipoib_compat_gro_waits(&ch->napi);
	for (i = 0; whole && i < count; i++)
		receives += wcs[i].wr_id & IPOIB_WR_RECV;
	for (i = 0; i < count; i++) {
		if (wcs[i].wr_id & IPOIB_WR_RECV)
			received += ipoib_rx_complete(ch, &wcs[i], receives == 1);
		else
			ipoib_sq_complete(ch, &wcs[i]);
	}
	ipoib_rq_post_batch(ch);
	if (!list_empty(&ch->send.ready))
		ipoib_sq_post_ready(ch, ipoib_tx_build_for_conn);
	return received;
}

/*
 * The NAPI poll function of every channel. Returns the number of packets received, or @budget if
 * there is more to do.
 */
__flatten int ipoib_poll(struct napi_struct *napi, int budget)
{
	struct ipoib_channel *ch = container_of(napi, struct ipoib_channel, napi);
	/*
	 * Read before polling, so that an empty CQ proves that all completions from before the
	 * sweep began are handled. Pairs with the release in ipoib_channel_sweep_locked().
	 */
	int sweep = smp_load_acquire(&ch->sweep.left);
	struct ipoib_cq *cq = rcu_dereference_bh(ch->cq);
	int received = 0, polled = 0;
	bool empty = !cq;

	while (!empty && received < budget && polled < IPOIB_POLL_LIMIT) {
		int wanted = min(budget - received, IPOIB_POLL_BATCH);
		int count = max(ib_poll_cq(cq->cq, wanted, cq->wcs), 0);

		polled += count;
		empty = count < wanted;
		if (likely(!READ_ONCE(cq->abandoned)))
			received += ipoib_poll_dispatch(ch, cq->wcs, count, empty && !received);
	}
	if (ch->is_ud)
		ipoib_merge_flush(&ch->priv->merge, napi);
	else
		ipoib_srq_end_poll(ch);
	ipoib_rq_end_poll(ch, empty);
	if (unlikely(sweep))
		ipoib_channel_advance_sweep(ch, empty ? 0 : sweep - polled);
	/* Bundles and segments can overshoot the budget. */
	if (!empty || received >= budget)
		return budget;

	if (cq)
		ipoib_coalesce_sample(ch, received);
	if (napi_complete_done(napi, received) && cq &&
	    ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
		napi_schedule(napi);
	return received;
}
