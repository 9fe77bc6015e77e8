# SPDX-License-Identifier: GPL-2.0
"""A slow or silent SA, a new SM, a pulled cable, and a port whose LID, GID or P_Keys change."""

import pytest

from admin import idle_host
from marks import also_checked, checked, checked_in_full, second_tier
from recovery import (Flow, RING, build, forget, introduce, move_to_new_lids, qpns, qps, restart,
                      wait_count, wait_gone)
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.opensm import default_partition

pytestmark = checked

GROUP = "239.1.2.3"
BURST = 64


def with_room_for_a_burst(fabric):
    a, b = build(fabric, "ours", "ours")
    b.run(f"ethtool -G ib0 rx {BURST + RING}")
    return a, b


@pytest.fixture
def pair(shared):
    a, b = shared(with_room_for_a_burst)
    yield a, b
    a.adapter.fault("clear_faults")


def carries_everything(a, b):
    flows = [Flow(a, b, address) for address in (b.ipv4, b.ipv6, GROUP)]
    for flow in flows:
        flow.wait()
    flows[0].wait("rc")
    for flow in flows:
        flow.finish()


@pytest.mark.parametrize("switch, milliseconds", [
    ("delay_sa_answer", 200), ("delay_sa_request", 1200)])
def test_burst_to_a_cold_peer_waits_for_a_slow_sa(pair, switch, milliseconds):
    a, b = pair
    forget(a, b)
    introduce(a, b)
    stats = a.stats()
    a.adapter.fault(switch, milliseconds)
    assert traffic.udp(a, b, b.ipv4, BURST).packets == BURST
    assert stats.delta()["tx_held"]


@also_checked
@pytest.mark.parametrize("switch", ["drop_sa_request", "drop_sa_answer"])
def test_burst_to_a_cold_peer_survives_a_lost_path_query(pair, switch):
    a, b = pair
    forget(a, b)
    introduce(a, b)
    before = a.counters()
    receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=BURST)
    a.adapter.fault(switch, "all")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=BURST, port=receiver.port)
    wait_count(before, "sa_path", 2)
    a.adapter.fault(switch, 0)
    assert receiver.wait().packets == BURST


@also_checked
@pytest.mark.parametrize("switch", ["drop_sa_request", "drop_sa_answer"])
def test_lost_joins_are_repeated(pair, switch):
    a, b = pair
    before = a.counters()
    a.adapter.fault(switch, "all")
    # One as a listener and one as a sender.
    number = 1 if switch == "drop_sa_request" else 2
    flows = Flow(b, a, f"239.2.1.{number}"), Flow(a, b, f"239.2.2.{number}")
    wait_count(before, "sa_join", 3)
    a.adapter.fault(switch, 0)
    for flow in flows:
        flow.wait().finish()


def test_multicast_returns_after_slow_leaves_and_joins(pair):
    a, b = pair
    a.adapter.fault("delay_sa_answer", 300)
    restart(a)
    Flow(b, a, GROUP).wait().finish()


def test_link_goes_down_while_the_sa_is_silent(pair):
    a, b = pair
    flow = Flow(a, b).wait("rc")
    a.adapter.fault("drop_sa_request", "all")
    before = a.counters()
    traffic.Endpoint(a, "udp-recv", "239.1.2.4")
    wait_count(before, "sa_join")
    a.down()
    assert not qps(a)

    # And once more, with the broadcast join itself unanswered.
    before = a.counters()
    a.up()
    wait_count(before, "sa_request")
    assert not a.has_carrier()
    a.down()

    a.adapter.fault("drop_sa_request", 0)
    a.up()
    flow.wait("rc").finish()


@also_checked
@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_traffic_returns_after_a_cable_pull(pair, end):
    a, b = pair
    pulled = a if end == "sender" else b
    stream = traffic.Stream(a, b, b.ipv4, gap_us=50000)
    pulled.adapter.fault("link", "down")
    pulled.wait_carrier(present=False)
    wait_for(lambda: not qps(pulled), "the connections to close")
    pulled.adapter.fault("link", "up")
    pulled.wait_carrier()
    stream.wait_progress()
    stream.finish()
    carries_everything(a, b)


@also_checked
def test_carrier_waits_for_the_answer_to_the_broadcast_join(fabric):
    # The RDMA core could answer a host that has been up before from its own record of the group.
    a = idle_host(fabric)
    before, rises = a.counters(), a.get("carrier_up_count")
    a.adapter.fault("drop_sa_answer", "all")
    a.up()
    wait_count(before, "sa_join", 2)
    assert a.get("carrier_up_count") == rises
    a.adapter.fault("drop_sa_answer", 0)
    a.wait_carrier()
    assert a.get("carrier_up_count") != rises


@also_checked
def test_sm_restart_and_handover_lose_no_unicast(fabric):
    a, b, c = build(fabric, "ours", "ours", "ours:datagram")
    flows = [Flow(a, b).wait("rc"), Flow(c, a).wait("ud")]
    multicast = Flow(a, b, GROUP).wait()
    connection, changes = qpns(a), a.get("carrier_changes")

    def restart_sm():
        fabric.sm.restart()
        fabric.sm.wait_master()

    def hand_over():
        second = fabric.second_sm(sm_priority=5)
        second.wait_master()
        assert int(a.guest.read(f"{a.adapter.port}/sm_lid"), 16) == second.adapter.lid

    for change in restart_sm, hand_over:
        before = b.counters()
        change()
        wait_count(before, "sa_join")
        multicast.wait()
    for flow in flows:
        flow.wait().finish(lossless=True)
    assert connection <= qpns(a)
    assert a.get("carrier_changes") == changes
    # While there is an SA to answer them, leaving the groups takes no timeout.
    for host in a, b, c:
        host.adapter.unplug()


@checked_in_full
def test_peers_are_followed_to_new_lids(fabric):
    a, datagram, ours, plain = build(fabric, "ours", "ours:datagram", "ours", "intree")
    # Without ARP, only the driver can notice.
    introduce(a, ours, plain)
    introduce(datagram, ours, plain)
    flows = {Flow(source, sink).wait(transport): transport
             for source, transport in ((a, "rc"), (datagram, "ud")) for sink in (ours, plain)}
    lids = move_to_new_lids(fabric, ours, plain)
    for flow, transport in flows.items():
        flow.wait(transport).finish()
    assert {int(qp["remote_lid"]) for qp in qps(a) if qp["state"] == "RTS"} >= set(lids)
    Flow(ours, a).wait("rc").finish()


@second_tier
@checked_in_full
def test_path_to_a_peer_that_falls_silent_is_asked_for_again(fabric):
    a, b = build(fabric, "ours:datagram", "ours:datagram")
    introduce(a, b)
    Flow(a, b).wait()
    b.adapter.fault("dead")
    stats = a.stats()
    wait_count(a.counters(), "sa_path")
    assert stats.delta()["path_queries"]


@checked_in_full
def test_new_gid_is_adopted_and_announced(fabric):
    a, b = build(fabric, "ours", "ours")
    flow = Flow(a, b).wait("rc")
    old = qpns(a)
    # Until the SM has found the new port, no event reaches the driver.
    with fabric.sm.paused():
        b.adapter.fault("guid", "0x02005100abcdef01")
        wait_for(lambda: b.get("address").endswith("ab:cd:ef:01"), "the new address")
    wait_gone(a, old)
    flow.wait("rc").finish()
    carries_everything(b, a)


@checked_in_full
def test_parent_follows_the_pkey_at_index_0(fabric):
    a, b = hosts = build(fabric, "ours", "ours")
    carries_everything(a, b)
    fabric.sm.set_partitions(default_partition() + "Other=0x0042, ipoib, indx0 : ALL=full;\n")
    for host in hosts:
        wait_for(lambda: host.get("pkey") == "0x8042", "the new P_Key")
        host.wait_carrier()
        assert host.get("broadcast").startswith("00:ff:ff:ff:ff:12:40:1b:80:42")
    carries_everything(a, b)
    assert {qp["pkey"] for qp in qps(a)} == {"0x8042"}


@checked_in_full
def test_child_waits_for_its_pkey_and_lets_go_of_it(fabric):
    child = "ib0.8042"
    a, b = hosts = build(fabric, "ours", "ours")
    mark = a.guest.mark()
    for number, host in enumerate(hosts, 1):
        host.set("create_child", "0x8042")
        host.add_address(f"198.51.100.{number}/24", child)
        host.up(child)
        assert not host.has_carrier(child)
    assert len(a.guest.log(mark, "the P_Key is not in the port's table")) == len(hosts)

    fabric.sm.set_partitions(default_partition() + "Other=0x0042, ipoib : ALL=full;\n")
    for host in hosts:
        host.wait_carrier(child)
    Flow(a, b, "198.51.100.2").wait().finish()
    fabric.sm.set_partitions(default_partition())
    a.wait_carrier(child, present=False)
    assert a.has_carrier()


@checked_in_full
def test_missing_broadcast_group_is_named_once_and_joined_when_it_appears(fabric):
    fabric.use("production", recv_queue_size=RING)
    fabric.subnet("Default=0x7fff : ALL=full;\n")
    a, b = hosts = fabric.hosts("ours", "ours", up=False)
    a.adapter.wait_active()
    mark, before = a.guest.mark(), a.counters()
    a.up()
    wait_count(before, "sa_join", 4)
    assert not a.has_carrier()
    line, = a.guest.log(mark, "no carrier")
    assert "the broadcast group does not exist" in line
    assert a.stats()["mcast_join_failures"] >= 3

    fabric.sm.set_partitions(default_partition())
    fabric.bring_up(*hosts)
    Flow(a, b).wait().finish()
