// SPDX-License-Identifier: GPL-2.0
/* The connection state machine, under random events, failures and expired deadlines. */
#include "cm/conn.h"
#include "random.h"

#define CONN_RUNS		3000
#define CONN_MAX_ACTIONS	30
#define CONN_STATES		(IPOIB_CONN_CLOSED + 1)
/* The pairs of states that conn_step_is_justified() can accept. */
#define CONN_KINDS_OF_STEP	15

/* What the connection has done to the fakes in this run. */
static struct conn_record {
	bool req_sent, rep_sent, rtu_sent, dreq_sent;
	bool flushed, sq_closed, marker_posted;
	bool has_cm_id, wake_set;
	int times_ended;
	unsigned long deadline;		/* of the state that it is leaving */
} did;

static struct kunit *conn_test;
static bool conn_steps_seen[CONN_STATES][CONN_STATES];
static struct net_device conn_dev = { .name = "unit" };
static struct ipoib_dev conn_priv = { .dev = &conn_dev };
static struct ipoib_peer conn_peer = { .priv = &conn_priv };
static struct ib_cm_id conn_cm_id;
static struct ib_srq conn_srq;
static struct ib_qp conn_qp;

struct ipoib_params ipoib_params = { .idle_timeout = 300, .ack_timeout = 13, .retry_count = 7 };

static int conn_maybe_fail(void)
{
	return unit_one_in(8) ? -ENOMEM : 0;
}

static int conn_send(struct ib_cm_id *cm_id, bool *sent)
{
	int err = conn_maybe_fail();

	KUNIT_EXPECT_TRUE(conn_test, did.has_cm_id && cm_id == &conn_cm_id && !*sent);
	*sent = !err;
	return err;
}

static int conn_make_ready(struct ipoib_conn *conn)
{
	int err = conn_maybe_fail();

	conn->qp.ready = !err;
	return err;
}

int ipoib_handshake_send_req(struct ipoib_conn *conn)
{
	if (conn_maybe_fail())
		return -ENOMEM;
	conn->hs.cm_id = &conn_cm_id;
	did.has_cm_id = true;
	return conn_send(conn->hs.cm_id, &did.req_sent);
}

int ipoib_handshake_send_rep(struct ipoib_conn *conn)
{
	return conn_make_ready(conn) ?: conn_send(conn->hs.cm_id, &did.rep_sent);
}

int ipoib_handshake_send_rtu(struct ipoib_conn *conn)
{
	return conn_make_ready(conn) ?: conn_send(conn->hs.cm_id, &did.rtu_sent);
}

void ipoib_handshake_reject(struct ipoib_dev *priv, struct ib_cm_id *cm_id,
			    enum ib_cm_rej_reason reason, bool crossed)
{
	conn_send(cm_id, &(bool) { false });
}

int ib_send_cm_dreq(struct ib_cm_id *cm_id, const void *private_data, u8 private_data_len)
{
	return conn_send(cm_id, &did.dreq_sent);
}

void ipoib_handshake_end(struct ipoib_conn *conn)
{
	KUNIT_EXPECT_PTR_EQ(conn_test, conn->hs.cm_id, did.has_cm_id ? &conn_cm_id : NULL);
	conn->hs.cm_id = NULL;
	did.has_cm_id = false;
}

static void conn_admit(struct ipoib_conn *conn)
{
	conn->qp.ib = conn_maybe_fail() ? NULL : &conn_qp;
	if (!conn->qp.ib || conn_maybe_fail())
		ipoib_conn_fail_locally(conn, -ENOMEM);
	else
		ipoib_conn_open(conn);
}

bool ipoib_qp_flush(struct ipoib_conn *conn)
{
	KUNIT_EXPECT_TRUE(conn_test, conn->qp.ib && did.sq_closed);
	conn->qp.in_error |= !conn_maybe_fail();
	did.flushed = conn->qp.in_error && ipoib_conn_has(conn, IPOIB_EVENT_LAST_WQE);
	return did.flushed;
}

int ipoib_sq_post_marker(struct ipoib_sq *sq)
{
	KUNIT_EXPECT_FALSE(conn_test, did.marker_posted);
	did.marker_posted = !conn_maybe_fail();
	return did.marker_posted ? 0 : -ENOMEM;
}

void ipoib_sq_close(struct ipoib_sq *sq)
{
	did.sq_closed = true;
}

void ipoib_peer_wake_at(struct ipoib_peer *peer, unsigned long when)
{
	did.wake_set = true;
}

static void conn_ended(struct ipoib_conn *conn, enum ipoib_conn_end end, const char *why,
		       bool was_established)
{
	KUNIT_EXPECT_TRUE(conn_test, end == IPOIB_END_ORDERLY || why);
	did.times_ended++;
}

void ipoib_handshake_adopt(struct ipoib_conn *conn, struct ib_cm_id *cm_id,
			   const struct ipoib_offer *offer)
{
	conn->hs.cm_id = cm_id;
}

int ipoib_rq_post_idle(struct ipoib_rq *rq)
{
	return 0;
}

void ipoib_handshake_agree(struct ipoib_conn *conn)
{
	conn->hs.caps = unit_one_in(2) ? IPOIB_CAP_TWO_WAY : 0;
}

void ipoib_qp_send_keepalive(struct ipoib_conn *conn)
{
	KUNIT_EXPECT_TRUE(conn_test, conn->transport == IPOIB_UC && !did.sq_closed);
}

void ipoib_count(struct ipoib_dev *priv, enum ipoib_counter counter) { }
void ipoib_peer_kick(struct ipoib_peer *peer) { }

static bool conn_handshake_is_complete(const struct ipoib_conn *conn, enum ipoib_conn_state old)
{
	if (conn->events.set & (BIT(IPOIB_EVENT_REJ) | BIT(IPOIB_EVENT_DREQ) |
				BIT(IPOIB_EVENT_QP_FAILED)))
		return false;
	if (old == IPOIB_CONN_REQ_SENT)
		return ipoib_conn_has(conn, IPOIB_EVENT_REP) && !conn->hs.offer_is_bad &&
		       did.rtu_sent;
	return old == IPOIB_CONN_REP_SENT &&
	       (ipoib_conn_has(conn, IPOIB_EVENT_RTU) || ipoib_conn_has(conn, IPOIB_EVENT_HEARD));
}

/* Each state may be entered only from certain others, and only once certain things are done. */
static bool conn_step_is_justified(const struct ipoib_conn *conn, enum ipoib_conn_state old)
{
	bool overdue = time_is_before_eq_jiffies(did.deadline);

	switch (conn->state) {
	case IPOIB_CONN_REQ_SENT:
		return old == IPOIB_CONN_NEW && conn->active && did.req_sent;
	case IPOIB_CONN_REP_SENT:
		return old == IPOIB_CONN_NEW && !conn->active && did.rep_sent;
	case IPOIB_CONN_ESTABLISHED:
		return conn_handshake_is_complete(conn, old);
	case IPOIB_CONN_FINISHING:
		return old == IPOIB_CONN_ESTABLISHED;
	case IPOIB_CONN_DREQ_SENT:
		return old == IPOIB_CONN_FINISHING && did.dreq_sent &&
		       !ipoib_conn_has(conn, IPOIB_EVENT_DREQ) &&
		       (overdue || (!conn->sq.busy &&
				    (conn->active || ipoib_conn_has(conn, IPOIB_EVENT_RTU) ||
				     ipoib_conn_has(conn, IPOIB_EVENT_NO_ANSWER))));
	case IPOIB_CONN_FLUSHING:
		return old < IPOIB_CONN_FLUSHING;
	case IPOIB_CONN_DRAINING:
		return old == IPOIB_CONN_FLUSHING && conn->qp.in_error && did.marker_posted &&
		       (did.flushed || overdue);
	case IPOIB_CONN_CLOSED:
		if (old == IPOIB_CONN_DRAINING)
			return overdue || ipoib_conn_has(conn, IPOIB_EVENT_MARKER);
		return old == IPOIB_CONN_FLUSHING && (overdue || !conn->qp.ready);
	default:
		return false;
	}
}

static void conn_state_changed(struct ipoib_conn *conn, enum ipoib_conn_state old)
{
	KUNIT_EXPECT_TRUE_MSG(conn_test, conn_step_is_justified(conn, old), "%s to %s, events %#lx",
			      ipoib_conn_state_name(old), ipoib_conn_state_name(conn->state),
			      conn->events.set);
	conn_steps_seen[old][conn->state] = true;
}

static void conn_lost_buffers(struct ipoib_dev *priv)
{
	KUNIT_EXPECT_NOT_NULL(conn_test, conn_qp.srq);
}

static const struct ipoib_conn_ops conn_ops = {
	.state_changed = conn_state_changed,
	.ended = conn_ended,
	.lost_buffers = conn_lost_buffers,
};

static void conn_pass_time(struct ipoib_conn *conn)
{
	conn->deadline = jiffies - 10 * HZ;
	conn->last_tx = jiffies - ipoib_params.idle_timeout * HZ;
	conn->last_rx = conn->last_tx;
	conn->sq.progress = conn->last_tx;
}

/* Half the time it is the event that the state is waiting for, so that runs get far. */
static void conn_raise_event(struct ipoib_conn *conn)
{
	static const enum ipoib_conn_event awaited[CONN_STATES] = {
		[IPOIB_CONN_REQ_SENT] = IPOIB_EVENT_REP,
		[IPOIB_CONN_REP_SENT] = IPOIB_EVENT_RTU,
		[IPOIB_CONN_ESTABLISHED] = IPOIB_EVENT_HEARD,
		[IPOIB_CONN_DREQ_SENT] = IPOIB_EVENT_DREP,
		[IPOIB_CONN_FLUSHING] = IPOIB_EVENT_LAST_WQE,
		[IPOIB_CONN_DRAINING] = IPOIB_EVENT_MARKER,
	};
	enum ipoib_conn_event event = unit_one_in(2) ? awaited[conn->state] :
						       unit_between(0, IPOIB_EVENT_EVICT);

	if (event == IPOIB_EVENT_QP_FAILED)
		ipoib_conn_qp_failed(conn, "at random");
	else
		ipoib_conn_signal(conn, event);
}

static void conn_act(struct ipoib_conn *conn)
{
	unsigned int choice = unit_between(0, 19);

	did.deadline = conn->deadline;
	conn->sq.busy = unit_one_in(2);
	conn->sq.progress = jiffies - (unit_one_in(5) ? 60 * HZ : HZ + 1);
	if (conn->state == IPOIB_CONN_NEW && choice >= 6)
		conn_admit(conn);
	else if (choice == 0)
		ipoib_conn_abort(conn, IPOIB_END_BROKEN, "at random");
	else if (choice == 1)
		ipoib_conn_close(conn);
	else if (choice == 2)
		conn_pass_time(conn);
	else if (choice <= 4)
		ipoib_conn_received(conn, 100);
	else
		conn_raise_event(conn);
}

/* A connection that rests without a timer could stay so for ever. */
static void conn_settle(struct ipoib_conn *conn)
{
	int steps = 0;

	do {
		did.deadline = conn->deadline;
		did.wake_set = false;
	} while (ipoib_conn_step(conn) && ++steps < CONN_STATES);
	KUNIT_EXPECT_TRUE_MSG(conn_test, conn->state == IPOIB_CONN_CLOSED || did.wake_set,
			      "no timer in %s", ipoib_conn_state_name(conn->state));
}

static void conn_live_one_life(struct ipoib_conn *conn)
{
	did = (struct conn_record) { .has_cm_id = unit_one_in(2) };
	if (did.has_cm_id)
		ipoib_conn_adopt(conn, &conn_cm_id, &(struct ipoib_offer) {}, 1, 0);
	conn->hs.offer_is_bad = conn->active && unit_one_in(8);
	conn_qp.srq = unit_one_in(2) ? &conn_srq : NULL;

	for (int i = unit_between(0, CONN_MAX_ACTIONS); i; i--) {
		conn_act(conn);
		if (!unit_one_in(3))
			conn_settle(conn);
	}
	/* From here on nothing answers. */
	for (int i = 0; i < CONN_STATES; i++) {
		conn_pass_time(conn);
		conn_settle(conn);
	}
	KUNIT_EXPECT_EQ(conn_test, conn->state, IPOIB_CONN_CLOSED);
	KUNIT_EXPECT_FALSE(conn_test, did.has_cm_id || conn->hs.cm_id);
	KUNIT_EXPECT_EQ(conn_test, did.sq_closed, !!conn->qp.ib);
	KUNIT_EXPECT_EQ(conn_test, did.times_ended, 1);
}

/* The state machine insists on running in its peer's work item. */
static void conn_work(struct work_struct *work)
{
	for (int run = 0; run < CONN_RUNS && conn_test->status != KUNIT_FAILURE; run++) {
		struct ipoib_conn *conn;

		conn = ipoib_conn_create(&conn_peer, &conn_ops,
					 unit_one_in(2) ? IPOIB_RC : IPOIB_UC, 0, GFP_KERNEL);
		KUNIT_EXPECT_NOT_NULL(conn_test, conn);
		if (conn)
			conn_live_one_life(conn);
		kfree(conn);
		cond_resched();
	}
}

static void conn_takes_only_legal_steps_and_ends_closed(struct kunit *test)
{
	int kinds = 0;

	conn_test = test;
	/* A burst of 0 keeps the driver's warnings off the console. */
	ratelimit_state_init(&conn_priv.log_limit, HZ, 0);
	ratelimit_set_flags(&conn_priv.log_limit, RATELIMIT_MSG_ON_RELEASE);
	INIT_DELAYED_WORK(&conn_peer.work, conn_work);
	queue_delayed_work(system_long_wq, &conn_peer.work, 0);
	flush_delayed_work(&conn_peer.work);

	for (int from = 0; from < CONN_STATES; from++)
		for (int to = 0; to < CONN_STATES; to++)
			kinds += conn_steps_seen[from][to];
	KUNIT_EXPECT_EQ(test, kinds, CONN_KINDS_OF_STEP);
}

static struct kunit_case conn_cases[] = {
	KUNIT_CASE_SLOW(conn_takes_only_legal_steps_and_ends_closed),
	{}
};

static struct kunit_suite conn_suite = {
	.name = "ipoib_conn", .init = unit_reseed, .test_cases = conn_cases,
};

kunit_test_suite(conn_suite);
