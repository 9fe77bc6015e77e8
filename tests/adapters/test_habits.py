# SPDX-License-Identifier: GPL-2.0
"""What real adapters do: declare ACK delays, reuse numbers, split chains, and die."""

import pytest

from crowd import Crowd
from datapath import connect, set_queues
from marks import (also_checked, checked, second_tier, without_connectx, without_providers,
                   without_rdmavt)
from recovery import Flow, build, qpns, qps, ud_buffers, wait_fired, wait_gone
from tests.bed.soak.peer import Peer, Target
from tests.bed.vm import traffic, wait_for


@pytest.mark.parametrize("wanted, used", [(13, 16), (18, 18), (10, 10)])
def test_ack_timeout_allows_for_the_declared_delay_unless_lowered(fabric, wanted, used):
    a, b = build(fabric, "ours", "ours:datagram", ack_delay=16)
    fabric.set_parameter("ack_timeout", wanted)
    connect(a, b)
    assert {int(qp["timeout"]) for qp in qps(a) + qps(b)} == {used}


@also_checked
def test_connection_that_the_cm_finds_stale_is_ended(fabric):
    a, b = build(fabric, "ours", "ours", qpn="restart")
    Flow(b, a).wait("rc").finish()
    old, address = qpns(a), b.get("address")
    b.adapter.pull_cables()
    b.adapter.unplug()
    b.adapter.plug()
    b.attach("connected")
    fabric.bring_up(b)
    assert b.get("address") == address and qpns(a) == old
    mark = a.guest.mark()
    flow = Flow(b, a)
    wait_gone(a, old)
    flow.wait("rc").finish()
    assert a.guest.log(mark, "the CM found it stale")


@checked
def test_no_buffer_is_posted_twice_when_chains_are_split(fabric):
    """Only this configuration runs its CPUs at the same time."""
    fabric.use("production", recv_queue_size=4)
    a, b = fabric.hosts("ours", "ours", mode="connected", adapter={"chain": "split"})
    fabric.set_parameter("rnr_timer", 1)
    set_queues(2, a, b)
    receiver, before = traffic.Endpoint(b, "udp-recv", b.ipv4), b.stats()
    for number in range(8):
        traffic.Endpoint(a, "udp-send", b.ipv4, port=receiver.port, id=number, size=300, burst=8,
                         gap_us=5000)
    wait_for(lambda: before.delta()["rc_rx_packets"] > 2000, "2,000 datagrams", 180)
    assert receiver.stop().packets


@without_providers("mlx5")
@without_rdmavt
def test_own_multicast_is_blocked_where_the_adapter_can(fabric):
    a, b = fabric.hosts("ours", "ours", adapter={"block_loopback": 1})
    for host in a, b:
        host.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)
    traffic.join(a, b, "239.1.2.3")
    traffic.Endpoint(a, "udp-recv", "239.1.2.3")
    wait_for(lambda: a.counters()["live_mcast"] == b.counters()["live_mcast"], "the join")
    before = a.counters()
    traffic.udp(a, b, "192.0.2.255", count=20)
    assert before.delta()["ud_rx_udp"] == 0


@also_checked
def test_one_receive_sge_is_enough_for_a_4096_byte_fabric(fabric):
    a, b = build(fabric, "ours:datagram", "ours:datagram", max_recv_sge=1, mtu=4096)
    assert a.get("mtu") == "4092"
    traffic.udp(a, b, b.ipv4, count=12, size=4053, step=1, df="do")
    traffic.tcp(b, a, a.ipv6, size=1 << 17)


@second_tier
def test_parent_prefers_a_full_member_entry_to_a_limited_one_at_index_0(fabric):
    a, b = build(fabric, "ours", "ours")
    a.adapter.fault("pkey", "5 0xffff")
    for host in a, b:
        host.adapter.fault("pkey", "0 0x7fff")
    Flow(a, b).wait("rc").finish()
    assert {qp["pkey"] for qp in qps(a) + qps(a, "ud")} == {"0xffff"}


@also_checked
@pytest.mark.parametrize("undrained", ["discard", "dangle"])
@without_connectx
def test_dead_adapter_is_given_up_without_waiting_for_it(fabric, undrained):
    a, b = build(fabric, "ours", "ours", undrained=undrained)
    peer = Peer(fabric)
    for _ in range(5):
        peer.wait("rep", on=peer.request(Target.of(a), peer.plain_offer()))
    flows = [Flow(a, b, gap_us=2000).wait("rc"), Flow(b, a, gap_us=2000).wait("rc")]
    mark = a.guest.mark()
    a.adapter.fault("fatal")
    a.wait_carrier(present=False)
    wait_for(lambda: not qps(a) and not a.counters()["live_srq"], "the connections to go")
    wait_for(lambda: a.run("ipoibctl --json status").json()[0]["state"] == "adapter-failed",
             "the cause to be known")
    assert not a.guest.log(mark, "the adapter did not")
    for flow in flows:
        flow.finish()


@also_checked
@without_rdmavt
def test_ring_has_buffers_left_when_dead_senders_keep_one_each(fabric):
    fabric.use("production", recv_queue_size=64)
    a, b = fabric.hosts("ours", "ours", mode="connected", adapter={"vectors": 1})
    flow = Flow(a, b).wait("rc")
    Crowd(fabric, b).connect(40)
    wait_for(lambda: b.counters()["posted_receives"] > ud_buffers(b) + 40, "a buffer for each")
    stats = a.stats()
    b.adapter.fault("strand", 40)
    wait_fired(b, "strand")
    flow.wait("rc").finish()
    assert not stats.delta()["cm_attempts"]
