# SPDX-License-Identifier: GPL-2.0
"""A packet that cannot be sent is dropped and counted under its reason, and traffic goes on."""

import pytest

from datapath import path_mtu, stack_counters
from marks import checked, on
from recovery import Flow, build, qpns, restart, set_neighbours, wait_count, wait_gone
from tests.bed.soak import wire
from tests.bed.vm import traffic, wait_for

pytestmark = checked
ABSENT_IPV4, ABSENT_GID = "192.0.2.77", "fe80::dead:beef"
ABSENT_ADDRESS = bytes.fromhex(f"00000077fe80{0xdeadbeef:028x}").hex(":")
UD_MTU = 2044
TABLE_SLACK = 256
WAITING_ERRORS = 64


def quiet_pair(fabric):
    """Without IPv6, the first host sends nothing but what the test does."""
    a, b = build(fabric, "ours", "ours:datagram")
    a.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)
    set_neighbours(a, {ABSENT_IPV4: ABSENT_ADDRESS, b.ipv4: b.get("address")})
    return a, b


@pytest.fixture
def pair(shared):
    a, b = hosts = shared(quiet_pair)
    yield a, b
    for host in hosts:
        host.adapter.fault("clear_faults")


def send(host, address, count=1, size=64):
    traffic.Endpoint(host, "udp-send", address, count=count, size=size).wait()


def losses(stats):
    return {name: count for name, count in stats.delta().items()
            if count and name.startswith(("tx_drop_", "tx_error_"))}


def test_packets_for_a_port_that_the_sa_does_not_know_are_dropped(pair):
    a, b = pair
    stats, mark = a.stats(), a.guest.mark()
    sender = traffic.Endpoint(a, "udp-send", ABSENT_IPV4, size=64, gap_us=100000)
    wait_for(lambda: a.guest.log(mark, f"no path to {ABSENT_GID}"), "the warning")
    wait_for(lambda: any((row["state"], row.get("last_error")) ==
                         ("no-path", "path query: the SA knows no path")
                         for row in a.run("ipoibctl --json peers ib0").json()), "the cause")
    sent = sender.stop().packets
    wait_count(stats, "tx_drop_no_path", sent)
    assert losses(stats) == {"tx_drop_no_path": sent}
    assert stats.delta()["path_failures"]
    Flow(a, b).wait().finish(lossless=True)


def test_packets_for_a_group_expire_while_its_join_is_not_answered(pair):
    a, b = pair
    stats = a.stats()
    a.adapter.fault("drop_sa_request", "all")
    send(a, "239.4.0.1", count=5)
    wait_count(stats, "tx_drop_no_group", 5)
    assert losses(stats) == {"tx_drop_no_group": 5}
    a.adapter.fault("drop_sa_request", 0)
    Flow(a, b, "239.4.0.2").wait().finish()


def test_held_packets_are_dropped_when_the_link_goes_down(fabric):
    a, b = quiet_pair(fabric)
    stats = a.stats()
    a.adapter.fault("fail_create_ah", "all")
    # Older ones expire, but there are always new ones.
    sender = traffic.Endpoint(a, "udp-send", b.ipv4, size=64, gap_us=20000)
    wait_count(stats, "tx_held", 5)
    a.down()
    sender.process.kill()
    counted = stats.delta()
    assert counted["tx_drop_down"]
    assert counted["tx_dropped"] >= counted["tx_held"]


def test_backlog_of_a_peer_that_takes_nothing_is_bounded_and_ends_with_its_connection(fabric):
    size = 60000
    a, b = quiet_pair(fabric)
    # The driver waits this out before it gives up a stalled connection: over half a minute.
    fabric.set_parameter("ack_timeout", 20)
    a.run("ethtool -G ib0 tx 2")
    Flow(a, b).wait("rc").finish(lossless=True)
    stats, connection = a.stats(), qpns(a)
    b.adapter.fault("no_ack")
    sender = traffic.Endpoint(a, "udp-send", b.ipv4, size=size, gap_us=10000)
    wait_count(stats, "tx_drop_backlog_full")
    count = sender.stop().packets
    a.adapter.fault("qp_error", "rc")
    wait_gone(a, connection)
    b.adapter.fault("no_ack", 0)
    lost = losses(stats)
    assert 4 << 20 < lost["tx_drop_closed"] * size < (8 << 20) + size
    assert lost.keys() == {"tx_drop_backlog_full", "tx_drop_closed", "tx_error_flushed"}
    assert sum(lost.values()) == count
    Flow(a, b).wait("rc").finish()


def run_ahead_of_work_items(fabric, host, command, stdin=""):
    """At real-time priority, on the only CPU that the driver's work items may use."""
    fabric.override("/sys/devices/virtual/workqueue/cpumask", 1)
    fabric.override("/proc/sys/kernel/sched_rt_runtime_us", -1)
    host.run(f"taskset 1 chrt 1 {command}", stdin=stdin)


def test_only_so_many_packets_wait_for_a_too_big_error(fabric):
    count = 6 * WAITING_ERRORS
    a, b = quiet_pair(fabric)
    set_neighbours(a, {b.ipv4: "00" + b.get("address")[2:]})
    a.ping(b)
    stats, stack = a.stats(), stack_counters(a)
    run_ahead_of_work_items(fabric, a,
                            f"traffic udp-send count={count} size={UD_MTU} df=probe {b.ipv4}")
    assert path_mtu(a, b.ipv4) == UD_MTU
    # That waits for the errors that are due.
    restart(a)
    assert stats.delta()["tx_drop_too_big"] == count
    # Since 6.12, other tasks get a twentieth of the time whatever the priorities.
    assert WAITING_ERRORS <= stack.delta()["IcmpOutDestUnreachs"] < count / 2


@on("6.1")
@pytest.mark.parametrize("table", ["peers", "groups"])
def test_table_overshoots_its_limit_by_only_so_much(fabric, table):
    """On the one kernel where a real-time sender keeps the eviction from running at all."""
    limit, count = 8, 300
    a, b = quiet_pair(fabric)
    fabric.set_parameter(f"max_{table}", limit)
    frame = wire.frame(wire.Packets(a.ipv4, b.ipv4).udp(0)).hex()
    gid = b.get("address").replace(":", "")[8:]
    addresses = [f"007f{n:04x}{gid}" if table == "peers" else f"00ffffffff12401bffff{n + 9:020x}"
                 for n in range(count)]
    stats = a.stats()
    run_ahead_of_work_items(fabric, a, "sendframe ib0",
                            "".join(f"{address}{frame}\n" for address in addresses))
    assert 0 <= count - TABLE_SLACK - stats.delta()["tx_drop_table_full"] <= limit
    wait_for(lambda: a.run("ipoibctl --json status ib0").json()[0][table] == limit, "evictions")
    Flow(a, b).wait().finish()


def test_datagrams_wait_in_the_qdisc_while_the_send_ring_is_full(fabric):
    count = 30
    a, b = quiet_pair(fabric)
    # Nothing listens at this QPN, which spares the guest the receiving.
    set_neighbours(a, {b.ipv4: "00:7f:00:00" + b.get("address")[11:]})
    a.run("ethtool -G ib0 tx 2")
    stats, before = a.stats(), a.counters()
    send(a, b.ipv4)
    wait_count(before, "ud_tx_udp")
    a.adapter.fault("stall")
    send(a, b.ipv4, count, size=20000)
    assert 0 < stats.delta()["tx_fragmented"] < count
    a.adapter.fault("stall", 0)
    wait_count(stats, "tx_fragmented", count)
