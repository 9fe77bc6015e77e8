# SPDX-License-Identifier: GPL-2.0
"""What rdmavt, the verbs of hfi1 and qib, does differently from other adapters."""

import pytest

from marks import on
from recovery import Flow, build, qps, wait_count, wait_fired, wait_qps
from tests.bed.vm import traffic, wait_for

pytestmark = on("6.12+rdmavt", "debug+rdmavt")
LARGE_RING, SMALL_RING = 200, 64
MODIFY_TRIES = 8


def datagram_hosts(fabric):
    """The receiver's UD QP has had a datagram, and no others come by themselves."""
    fabric.use("production", recv_queue_size=LARGE_RING)
    a, b = fabric.hosts("ours", "ours", mode="datagram", up=False, addresses=False)
    for host in a, b:
        host.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)
        host.add_address(f"{host.ipv4}/24")
    fabric.bring_up(a, b)
    a.ping(b)
    return a, b


def wait_receives(host, count):
    wait_for(lambda: host.counters()["posted_receives"] == count, f"{count} posted receives")


def overrun(source, sink):
    """Use up the sink's buffers while it does not poll. Those that it posts again are few."""
    receiver = traffic.Endpoint(sink, "udp-recv", sink.ipv4, size=100)
    sink.set("gro_flush_timeout", 10**9)
    sink.set("napi_defer_hard_irqs", 1000)
    before = sink.counters()
    sender = traffic.Endpoint(source, "udp-send", sink.ipv4, port=receiver.port, size=100,
                              burst=LARGE_RING, gap_us=20000)
    wait_count(before, "drop_no_receive")
    sender.stop()
    sink.set("napi_defer_hard_irqs", 0)
    wait_receives(sink, SMALL_RING)
    received = receiver.stop()
    assert received.packets and not received.corrupt and not received.duplicates


@pytest.mark.parametrize("link_is_down", [False, True], ids=["up", "down"])
def test_smaller_ud_ring_is_not_overrun(fabric, link_is_down):
    """A flush and a reset leave rdmavt's count of posted receives as it was."""
    a, b = datagram_hosts(fabric)
    if link_is_down:
        b.down()
    b.run(f"ethtool -G ib0 rx {SMALL_RING}")
    fabric.bring_up(b)
    overrun(a, b)
    traffic.udp(a, b, b.ipv4, count=20)


def test_no_receive_outlives_a_fatal_event(fabric):
    """A reset alone leaves them in rdmavt's queue, though their buffers are freed."""
    a, b = datagram_hosts(fabric)
    mark = fabric.guest.mark()
    b.adapter.fault("event", "device_fatal")
    b.down()
    fabric.bring_up(b)
    traffic.udp(a, b, b.ipv4, count=20)
    wait_receives(b, LARGE_RING)
    assert not fabric.guest.log(mark, "the adapter did not")


def test_no_receive_outlives_a_flush_that_missed_it(fabric):
    """Here the flush is refused. It can also overtake a chain of receives that is being posted."""
    a, b = datagram_hosts(fabric)
    b.adapter.fault("fail_modify_qp", MODIFY_TRIES)
    b.run("ethtool -G ib0 tx 64")
    wait_fired(b, "fail_modify_qp")
    wait_receives(b, LARGE_RING)
    traffic.udp(a, b, b.ipv4, count=20)


def test_link_goes_down_and_up_with_sends_out_to_a_dead_peer(fabric):
    """Their completions stay in the CQ when the QP goes. The in-tree driver follows them."""
    a, b = build(fabric, "ours", "ours")
    fabric.set_parameter("ack_timeout", 19)
    flow = Flow(a, b).wait("rc")
    b.adapter.fault("dead")
    wait_for(lambda: any(int(qp["pending"]) for qp in qps(a)), "a send to be out")
    a.down()
    wait_qps(a, 0)
    b.adapter.fault("dead", 0)
    fabric.bring_up(a)
    flow.wait("rc").finish()
    assert not a.stats()["cm_drain_timeouts"]


@pytest.mark.parametrize("mode, transport", [("datagram", "ud"), ("connected", "rc")])
def test_host_on_rdmavt_talks_to_one_on_other_verbs(fabric, mode, transport):
    a, = fabric.hosts("ours", mode=mode)
    b, = fabric.hosts("ours", mode=mode, adapter={"verbs": "own"})
    assert "doorbells" in b.counters().keys() - a.counters().keys()
    for source, sink in (a, b), (b, a):
        Flow(source, sink).wait(transport).finish()
        traffic.tcp(source, sink, sink.ipv4, size=1 << 18)
        # Only rdmavt takes a sequence number for each packet of a message.
        assert sink.counters()[f"{transport}_rx_tcp"] and not sink.counters()["drop_sequence"]
