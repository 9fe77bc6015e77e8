# SPDX-License-Identifier: GPL-2.0
"""CM messages that are lost, late or unwelcome. UD carries the traffic meanwhile."""

import pytest

from marks import (also_checked, checked, checked_in_full, second_tier, without_connectx,
                   without_rdmavt)
from recovery import (Flow, build, disconnect, introduce, qpns, wait_count, wait_fired,
                      wait_gone, wait_qps)
from tests.bed.vm import wait_for

pytestmark = checked

# Well above the 0.8 s that the CM waits for an answer, so that the message also arrives twice.
LATE_MS = 1300


def opener_and_acceptors(fabric):
    """In datagram mode a host accepts connections but opens none."""
    a, ours, intree = build(fabric, "ours", "ours:datagram", "intree:datagram")
    introduce(a, ours, intree)
    return a, {"ours": ours, "intree": intree}


@pytest.fixture
def pair(shared, request):
    a, acceptors = shared(opener_and_acceptors)
    b = acceptors[getattr(request, "param", "ours")]
    yield a, b
    for host in a, b:
        host.adapter.fault("clear_faults")
    disconnect(a, b)


@also_checked
@pytest.mark.parametrize("pair", ["ours", "intree"], indirect=True)
@pytest.mark.parametrize("message", ["req", "rep", "rtu"])
@pytest.mark.parametrize("fault, value", [("drop", 1), ("delay", LATE_MS)])
def test_connection_opens_despite(pair, fault, value, message):
    a, b = pair
    victim = b if message == "rep" else a
    before = victim.counters()
    victim.adapter.fault(f"{fault}_cm_{message}", value)
    flow = Flow(a, b).wait("rc")
    wait_qps(a, 1)
    flow.finish(lossless=True)
    if fault == "drop":
        assert before.delta()["faults_fired"] == 1
    if message != "rtu":
        assert before.delta()[f"cm_{message}"] > 1


@pytest.mark.parametrize("message", ["dreq", "drep"])
@pytest.mark.parametrize("fault, value", [("drop", "all"), ("delay", LATE_MS)])
def test_connection_closes_and_reopens_despite(pair, fault, value, message):
    a, b = pair
    victim = b if message == "drep" else a
    flow = Flow(a, b).wait("rc")
    before, old = victim.counters(), qpns(b)
    victim.adapter.fault(f"{fault}_cm_{message}", value)
    a.set_mode("datagram")
    wait_qps(a, 0)
    flow.wait("ud")
    a.set_mode("connected")
    flow.wait("rc")
    wait_gone(b, old)
    flow.finish(lossless=True)
    assert before.delta()[f"cm_{message}"]


@pytest.mark.parametrize("fault, value", [("drop_cm_rej", 1), ("delay_cm_rej", LATE_MS)])
def test_connection_opens_after_a_rej_that_goes_astray(pair, fault, value):
    a, b = pair
    before = b.counters()
    b.adapter.fault("fail_create_qp")
    b.adapter.fault(fault, value)
    Flow(a, b).wait("rc").finish(lossless=True)
    assert before.delta()["cm_rej"]


@also_checked
def test_dreq_from_the_acceptor_loses_nothing(pair):
    a, b = pair
    flow = Flow(a, b).wait("rc")
    before, old = b.counters(), qpns(a)
    # Checksum trust is agreed for a connection's life, so a change closes it.
    b.run("ethtool -K ib0 rx off")
    wait_gone(a, old)
    flow.wait("rc").finish(lossless=True)
    assert before.delta()["cm_dreq"]
    b.run("ethtool -K ib0 rx on")


@also_checked
def test_rejected_requests_are_logged_once(pair):
    a, b = pair
    mark, sent, received = a.guest.mark(), a.counters(), b.counters()
    a.adapter.fault("reject_req", "all")
    flow = Flow(a, b)
    wait_count(sent, "cm_req", 4)
    flow.wait("ud")
    assert received.delta()["ud_rx_udp"] and not received.delta()["rc_rx_udp"]
    a.adapter.fault("reject_req", 0)
    flow.wait("rc").finish(lossless=True)
    line, = a.guest.log(mark, "using datagrams")
    assert "connection rejected" in line


def test_unanswered_requests_leave_the_traffic_on_ud(pair):
    a, b = pair
    mark, stats = a.guest.mark(), a.stats()
    a.adapter.fault("drop_cm_req", "all")
    flow = Flow(a, b).wait("ud")
    wait_count(stats, "cm_failures")
    flow.wait("ud")
    a.adapter.fault("drop_cm_req", 0)
    flow.wait("rc").finish(lossless=True)
    line, = a.guest.log(mark, "using datagrams")
    assert "no answer" in line
    assert stats.delta()["cm_attempts"] == stats.delta()["cm_failures"] + 1


@checked_in_full
def test_plain_opener_gets_through_a_lost_rtu_and_a_late_rep(fabric):
    a, plain = build(fabric, "ours:datagram", "intree")
    plain.adapter.fault("drop_cm_rtu")
    a.adapter.fault("delay_cm_rep", LATE_MS)
    Flow(plain, a).wait("rc").finish()
    wait_fired(plain, "drop_cm_rtu")
    assert a.stats()["cm_established"] == 1


@checked_in_full
@second_tier
@without_connectx
@without_rdmavt
def test_connection_without_its_rtu_closes_while_the_cm_is_busy(fabric):
    """A REP that the CM still repeats can hold the closing up for over a minute."""
    a, plain, caller, slow = build(fabric, "ours:datagram", "intree", "intree", "intree:datagram")
    for host, peer in (plain, a), (caller, slow):
        introduce(host, peer)
    # The CM runs one handler at a time on each CPU.
    fabric.override("/sys/devices/virtual/workqueue/cpumask", 1)
    plain.adapter.fault("drop_cm_rtu", "all")
    plain.adapter.fault("stall")
    Flow(plain, a)
    wait_qps(plain, 1)
    before = slow.counters()
    slow.adapter.fault("delay_create_qp", 4000)
    Flow(caller, slow)
    wait_count(before, "faults_fired")
    plain.adapter.fault("stall", 0)
    wait_for(lambda: a.stats()["cm_established"], "data to stand in for the RTU")
    mark = a.guest.mark()
    a.down()
    assert not a.guest.log(mark, "cm_destroy_id_wait_timeout")


@checked_in_full
@second_tier
def test_connection_whose_rtu_never_comes_goes_on_working(fabric):
    a, b = build(fabric, "ours", "ours:datagram")
    a.adapter.fault("drop_cm_rtu", "all")
    before = b.counters()
    flow = Flow(a, b).wait("rc")
    wait_count(before, "cm_rep", 8)
    # The CM gives up 0.8 s after its last REP, and these take twice as long.
    flow.wait("rc", 40).finish(lossless=True)
    assert b.stats()["cm_established"] == 1
    b.run("ethtool -G ib0 rx 16")
    wait_qps(b, 0)


@checked_in_full
def test_plain_peer_that_cannot_be_accepted_is_moved_to_ud(fabric):
    a, plain = build(fabric, "ours", "intree")
    mark = a.guest.mark()
    assert a.get("address").startswith("80:")
    a.adapter.fault("fail_create_qp", "all")
    Flow(plain, a).wait("ud").finish()
    assert a.get("address").startswith("00:")
    assert len(a.guest.log(mark, "connected mode is unavailable")) == 1
