# SPDX-License-Identifier: GPL-2.0
"""Tables and queues stay within their limits, and the longest idle entry makes room."""

import pytest

from marks import checked_in_full, second_tier, without_connectx, without_providers
from recovery import (Flow, RING, build, introduce, qpns, qps, restart, set_neighbours,
                      wait_count, wait_qps)
from tests.bed.vm import traffic, wait_for

MIB = 1 << 20


def without_ipv6(host):
    """Then the host has no groups and no peers but those of the test."""
    host.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)


def phantoms(host, peer, count):
    """Neighbours on the peer's port, at QPNs where nothing listens."""
    gid = peer.get("address")[12:]
    neighbours = {f"192.0.2.{100 + n}": f"00:7f:00:{n:02x}:{gid}" for n in range(count)}
    set_neighbours(host, neighbours)
    return list(neighbours)


def send(host, *addresses):
    traffic.Endpoint(host, "udp-send", *addresses, count=1, size=64).wait()


@checked_in_full
@pytest.mark.parametrize("limit", [
    "max_connections", pytest.param("max_nonsrq_conn_qp", marks=second_tier),
    pytest.param("adapter", marks=[second_tier, without_providers("mlx5")]), "max_peers"])
def test_longest_idle_peer_gives_up_its_connection(fabric, limit):
    if limit == "max_nonsrq_conn_qp":
        fabric.use("production", recv_queue_size=RING, max_nonsrq_conn_qp=2)
        a, = fabric.hosts("ours:connected", flavour="nosrq")
        first, second, third = fabric.hosts(*["ours"] * 3)
    elif limit == "adapter":
        a, first, second, third = build(fabric, "ours", *["ours:datagram"] * 3, max_qp=3)
    else:
        a, first, second, third = build(fabric, "ours", *["ours:datagram"] * 3)
        fabric.set_parameter(limit, 2)
    introduce(a, first, second, third)
    # The oldest connection is not the longest idle one.
    busy = Flow(a, first).wait("rc")
    kept = qpns(first)
    Flow(a, second).wait("rc").finish(lossless=True)
    Flow(a, third).wait("rc").finish(lossless=True)
    wait_qps(second, 0)
    wait_qps(a, 2)
    assert qpns(first) == kept
    assert a.stats()["peer_evictions" if limit == "max_peers" else "cm_evictions"] == 1
    busy.finish(lossless=True)


def test_plain_peers_are_never_cut_off_at_the_connection_limit(fabric):
    a, ours, *plain = build(fabric, "ours:datagram", "ours", "intree", "intree")
    fabric.set_parameter("max_connections", 1)
    # This one's connection is in use, but it can make do with UD, and a plain peer cannot.
    flexible = Flow(ours, a).wait("rc")
    for source in plain + plain:
        flow = Flow(source, a).wait()
        assert len(qps(a)) <= 1
        flow.finish()
    flexible.wait().finish()
    assert a.stats()["cm_evictions"] >= 4
    assert a.get("address").startswith("80:")


def test_lowering_the_connection_limit_closes_the_excess(fabric):
    a, *others = build(fabric, "ours", "ours:datagram", "ours:datagram")
    flows = [Flow(a, other).wait("rc") for other in others]
    fabric.set_parameter("max_connections", 1)
    wait_qps(a, 1)
    for flow in flows:
        flow.wait().finish(lossless=True)
    assert len(qps(a)) == 1


@without_connectx
def test_peer_table_is_bounded(fabric):
    limit, count = 4, 24
    a, b = build(fabric, "ours:datagram", "ours:datagram")
    without_ipv6(a)
    restart(a)
    fabric.set_parameter("max_peers", limit)
    stats, before = a.stats(), a.counters()
    send(a, *phantoms(a, b, count))
    wait_for(lambda: stats.delta()["peer_evictions"] == count - limit, "the excess to go")
    wait_for(lambda: before.delta()["live_ah"] <= limit, "their address handles to go")
    fabric.set_parameter("max_peers", limit - 1)
    wait_for(lambda: stats.delta()["peer_evictions"] == count - limit + 1, "one more to go")
    Flow(a, b).wait().finish(lossless=True)


@checked_in_full
def test_longest_idle_group_makes_room_but_never_one_that_is_listened_to(fabric):
    limit, groups = 8, [f"239.3.0.{n}" for n in range(1, 13)]
    a, b = build(fabric, "ours", "ours")
    without_ipv6(a)
    # Version 3 would send its reports, at random times, to a group of their own.
    a.sysctl("net.ipv4.conf.ib0.force_igmp_version", 2)
    restart(a)
    fabric.set_parameter("max_groups", limit)
    listened = Flow(b, a, "239.3.1.1").wait()
    stats = a.stats()
    for group in groups:
        before = a.counters()
        send(a, group)
        wait_count(before, "ud_tx_udp")
    # Besides: the broadcast group, all hosts, and the one listened to.
    assert stats.delta()["mcast_evictions"] == len(groups) + 3 - limit
    wait_for(lambda: a.counters()["live_mcast"] == 3, "the listeners' attachments alone")
    for group, evicted in (groups[-1], False), (groups[0], True):
        before = a.counters()
        send(a, group)
        wait_count(before, "ud_tx_udp")
        # Not an exact count: the RDMA core repeats a join that the SA is slow to answer.
        assert bool(before.delta()["sa_join"]) == evicted
    listened.wait().finish()

    mark = a.guest.mark()
    a.run("ip -batch -", stdin="".join(f"address add {group}/32 dev ib0 autojoin\n"
                                       for group in groups))
    wait_for(lambda: a.guest.log(mark, "more groups than max_groups"), "the warning")
    wait_for(lambda: a.counters()["live_mcast"] == limit, "as many attachments as allowed")


@pytest.mark.parametrize("peers, limit", [
    (1, 8 * MIB), pytest.param(12, 64 * MIB, marks=second_tier)])
def test_held_bytes_are_bounded(fabric, peers, limit):
    """Not on the checking kernel, where packets would expire before they filled the room."""
    size = 60000
    a, b = build(fabric, "ours", "ours")
    without_ipv6(a)
    addresses = phantoms(a, b, peers)
    stats = a.stats()
    a.adapter.fault("drop_sa_request", "all")
    sender = traffic.Endpoint(a, "udp-send", *addresses, size=size)
    wait_count(stats, "tx_drop_hold_full")
    sender.process.kill()
    counted = stats.delta()
    assert limit / 4 < counted["tx_held"] * size
    assert (counted["tx_held"] - counted["tx_drop_no_path"]) * size <= limit

    wait_for(lambda: stats.delta()["tx_drop_no_path"] == counted["tx_held"], "them to expire")
    a.adapter.fault("drop_sa_request", 0)
    Flow(a, b).wait().finish(lossless=True)


@without_providers
def test_log_lines_are_rate_limited(fabric):
    errors = 60
    a, b = build(fabric, "ours:datagram", "ours:datagram")
    flow = Flow(a, b, gap_us=5000).wait()
    mark, before = a.guest.mark(), a.counters()
    a.adapter.fault("send_error_ud", errors)
    wait_count(before, "faults_fired", errors)
    flow.wait().finish()
    assert 0 < len(a.guest.log(mark, "could not be sent")) < errors
