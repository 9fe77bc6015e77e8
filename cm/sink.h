/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_SINK_H
#define IPOIB_SINK_H

#include "ib/channel.h"

/* All zero at first. Under ipoib_srqs.lock. */
struct ipoib_sink {
	struct ib_qp *qp;		/* made when it is first needed */
	unsigned int completions;	/* of the ring, at the last tick */
	bool asked;			/* datagrams were sent then */
	unsigned int pause;		/* ticks until the next try, after they got lost */
	unsigned int stranded;		/* the most buffers that QPs may be keeping */
};

void ipoib_sink_look(struct ipoib_sink *sink, const struct ipoib_rq *rq, unsigned int users);
void ipoib_sink_ask(struct ipoib_sink *sink, struct ipoib_channel *ch, const struct ipoib_rq *rq,
		    unsigned int users, unsigned int surplus);
void ipoib_sink_destroy(struct ipoib_sink *sink, struct ipoib_channel *ch);

#endif
