# SPDX-License-Identifier: GPL-2.0
"""What waits where, and at whose cost. test_timed_fabric.py compares the drivers."""

import pytest

from crowd import Crowd
from datapath import connect, qdisc_backlog
from marks import also_checked, second_tier, stock_kernels
from recovery import Flow, build, introduce, qpns, wait_count, wait_qps
from tests.bed.vm import traffic, wait_for


@also_checked
def test_datagrams_wait_in_the_qdisc_while_the_adapter_stalls(fabric, provider):
    a, b = build(fabric, "ours:datagram", "ours")
    a.run("tc qdisc replace dev ib0 root pfifo limit 1000")
    Flow(a, b).wait("ud").finish()
    receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=50)
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=400, size=1400, port=receiver.port).wait()
    # The ring takes 128, and hfi1's takes 256.
    assert qdisc_backlog(a) > (140 if provider == "hfi1" else 240)
    a.adapter.fault("stall", 0)
    assert receiver.wait().reordered == 0
    wait_for(lambda: not qdisc_backlog(a), "the qdisc to empty")
    assert a.stats()["tx_dropped"] == 0


@also_checked
@pytest.mark.parametrize("switch", ["rnr", pytest.param("stall", marks=second_tier)])
def test_packets_for_a_connection_that_stands_leave_the_qdisc_and_arrive_later(fabric, switch):
    a, b = build(fabric, "ours", "ours")
    connect(a, b)
    receiver, stats = traffic.Endpoint(b, "udp-recv", b.ipv4, count=400), a.stats()
    faulty, value = (b, "all") if switch == "rnr" else (a, 1)
    faulty.adapter.fault(switch, value)
    traffic.Endpoint(a, "udp-send", b.ipv4, count=400, size=1400, port=receiver.port).wait()
    # Up to 30 small packets that ask for no completion count when they are posted.
    assert not qdisc_backlog(a) and stats.delta()["rc_tx_packets"] < 40
    faulty.adapter.fault(switch, 0)
    assert receiver.wait().reordered == 0
    assert not stats.delta()["cm_failures"] and b.stats()["rx_dropped"] == 0


@second_tier
def test_stalled_peers_leave_room_for_one_that_stands_briefly(fabric):
    a, b, *stalled = build(fabric, "ours", *["ours:datagram"] * 10)
    # Else their connections would end before the test does.
    fabric.set_parameter("ack_timeout", 20)
    for peer in b, *stalled:
        connect(a, peer)
    stats = a.stats()
    for peer in stalled:
        peer.adapter.fault("no_ack")
    traffic.Endpoint(a, "udp-send", *(peer.ipv4 for peer in stalled), size=60000, count=200,
                     gap_us=1000).wait()
    wait_count(stats, "tx_drop_backlog_full")

    receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=250, timeout=20)
    b.adapter.fault("rnr", "all")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=250, port=receiver.port).wait()
    b.adapter.fault("rnr", 0)
    receiver.wait()


@second_tier
def test_connection_drains_while_others_have_all_the_credit(fabric):
    a, b = build(fabric, "ours:datagram", "ours:datagram", max_cqe=2048)
    a.run("tc qdisc replace dev ib0 root noqueue")
    crowd = Crowd(fabric, a)
    addresses = crowd.introduce(400)
    a.set_mode("connected")
    connect(a, b)
    crowd.connect(400)
    stats, closing = a.stats(), qpns(b)
    a.adapter.fault("stall")
    # A few connections share the credit that is spare, and the others have one send each.
    traffic.Endpoint(a, "udp-send", *addresses[:60], count=100, size=300).wait()
    traffic.Endpoint(a, "udp-send", *addresses[60:], count=1, size=300).wait()
    assert a.counters()["pending_sends"] >= 960
    a.adapter.fault("qp_error", next(qp["remote_qpn"] for qp in b.adapter.table("qps")
                                     if qp["qpn"] in closing))
    wait_qps(b, 0)
    wait_for(lambda: len(qpns(a)) <= 400, "the connection to be gone")
    a.adapter.fault("stall", 0)
    assert stats.delta()["cm_drain_timeouts"] == 0


@second_tier
def test_peers_that_stall_together_leave_credit_for_a_healthy_one(fabric):
    a, b = build(fabric, "ours:datagram", "ours:datagram")
    fabric.set_parameter("ack_timeout", 20)
    crowd = Crowd(fabric, a)
    addresses = crowd.introduce(40)
    a.set_mode("connected")
    connect(a, b)
    crowd.connect(40)
    crowd.peer.adapter.fault("no_ack")
    traffic.Endpoint(a, "udp-send", *addresses, count=130, size=300).wait()
    stats = a.stats()
    assert 1000 < a.counters()["pending_sends"] < 3100
    traffic.udp(a, b, b.ipv4, count=50)
    assert not stats.delta()["cm_failures"]


@stock_kernels
def test_dry_in_tree_peer_is_redialled_quietly_and_loses_no_datagram(fabric):
    a, plain = build(fabric, "ours", "intree:datagram")
    introduce(a, plain)
    flow = Flow(a, plain, burst=4).wait("rc")
    mark, stats = a.guest.mark(), a.stats()
    for count in range(1, 4):
        plain.adapter.fault("rnr", 1)
        wait_count(stats, "cm_dry_peers", count)
        flow.wait("rc")
    flow.finish(lossless=True)
    assert stats.delta()["cm_failures"] == 0
    assert not a.guest.log(mark, "using datagrams")
