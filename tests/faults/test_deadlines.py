# SPDX-License-Identifier: GPL-2.0
"""Times that are promised. The clock counts instructions, so a busy machine cannot break them."""

import re
from dataclasses import replace

import pytest

from admin import start, wait_slaves
from crowd import Crowd
from datapath import connect, path_mtu
from marks import on, without_connectx, without_providers, without_rdmavt
from recovery import Flow, build, disconnect, introduce, move_to_new_lids, wait_count
from tests.bed.vm import Fabric, Guest, traffic, wait_for

# It boots a guest of its own, so it runs beside a configuration with few tests.
pytestmark = on("7.3")


@pytest.fixture(scope="module")
def counted_fabric(counted_config):
    with Guest(replace(counted_config, skip_idle=False)) as guest:
        yield Fabric(guest)


@pytest.fixture
def fabric(counted_fabric):
    yield counted_fabric
    counted_fabric.reset()


def now(guest):
    return float(guest.run("date +%s.%N").stdout)


def first_reply(ping, after):
    def replies():
        stamps = re.findall(r"\[([\d.]+)\] \d+ bytes from", ping.stdout)
        return [float(stamp) for stamp in stamps if float(stamp) > after]

    return wait_for(replies, "a reply")[0]


def test_link_goes_down_within_2_s_while_the_sa_is_silent(fabric):
    a, b = build(fabric, "ours", "ours")
    traffic.tcp(a, b, b.ipv4, 1 << 16)
    a.adapter.fault("drop_sa_request", "all")
    before = a.counters()
    traffic.Endpoint(a, "udp-recv", "239.1.2.4")
    wait_count(before, "sa_join")
    begin, end = a.run("date +%s.%N; ip link set ib0 down; date +%s.%N").stdout.split()
    assert float(end) - float(begin) < 2

    a.adapter.fault("drop_sa_request", 0)
    fabric.bring_up(a)


def test_peer_with_a_new_lid_is_reached_within_5_s(fabric):
    a, b = build(fabric, "ours", "ours")
    introduce(a, b)
    ping = a.start(f"stdbuf -oL ping -nD -i 0.1 {b.ipv4}")
    ping.wait_output("bytes from")
    move_to_new_lids(fabric, b)
    moved = now(fabric.guest)
    assert first_reply(ping, after=moved) - moved < 5


def test_rejected_requests_back_off(fabric):
    a, b = build(fabric, "ours", "ours:datagram")
    a.adapter.fault("reject_req", "all")
    before, begin = a.counters(), now(a)
    flow = Flow(a, b)
    wait_count(before, "cm_req", 4)
    assert now(a) - begin > 0.25 + 0.5 + 1 - 0.05
    a.adapter.fault("reject_req", 0)
    flow.wait("rc").finish(lossless=True)


def test_new_qpn_is_announced_within_1_s_of_carrier(fabric):
    a, b = build(fabric, "ours", "ours")
    ping = a.start(f"stdbuf -oL ping -nD -i 0.05 {b.ipv4}")
    ping.wait_output("bytes from")
    b.adapter.unplug()
    b.adapter.plug()
    b.attach("connected")
    b.adapter.wait_active()
    up = float(b.run("ip link set ib0 up; until grep -q 1 /sys/class/net/ib0/carrier; do "
                     "sleep 0.02; done; date +%s.%N").stdout)
    assert first_reply(ping, after=up) - up < 1


@without_connectx
def test_bond_fails_over_within_1_s_from_a_dead_adapter_with_1000_connections(fabric):
    fabric.guest.modprobe("bonding", max_bonds=0)
    host, spare, other = build(fabric, "ours", "ours", "ours")
    spare.run(f"ip link set ib0 down; ip link set ib0 name ib1 netns {host.name}")
    host.run("ip -batch -", stdin="""
        link set ib0 down
        address flush dev ib0
        link add bond0 type bond mode active-backup fail_over_mac active miimon 50
        link set ib0 master bond0
        link set ib1 master bond0
        """)
    start(host, "bond0", f"{host.ipv4}/24")
    wait_slaves(host, "ib0", "ib1")
    host.set("bonding/active_slave", "ib0", "bond0")
    Crowd(fabric, host).connect(1000)
    ping = other.start(f"stdbuf -oL ping -nD -i 0.05 {host.ipv4}")
    ping.wait_output("bytes from")

    assert host.counters()["live_qp_rc"] >= 1000
    before, died = map(float, fabric.guest.run(
        f"date +%s.%N; echo 1 >{host.adapter.debugfs}/fatal; date +%s.%N").stdout.split())
    assert first_reply(ping, after=died) - before < 1
    wait_for(lambda: not host.counters()["live_qp_rc"], "the connections to go")
    assert now(host) - died < 2


def test_working_connection_from_the_peer_ends_the_back_off(fabric):
    a, b = build(fabric, "ours", "ours:datagram")
    a.adapter.fault("reject_req", "all")
    before, flow = a.counters(), Flow(a, b)
    # The next attempt is now 4 s away.
    wait_count(before, "cm_req", 5)
    flow.finish()
    a.adapter.fault("reject_req", 0)
    b.set_mode("connected")
    Flow(b, a).wait("rc").finish()
    disconnect(b, a)
    assert float(re.search(r"time=([\d.]+)", a.ping(b, "-M", "do", size=8000).stdout)[1]) < 500


@pytest.mark.parametrize("change", ["-L ib0 combined 1", "-G ib0 rx 64"])
@without_providers("mlx5")
def test_new_in_tree_sender_loses_nothing_while_another_ones_connection_closes(fabric, change):
    b, first, second = build(fabric, "ours", "intree", "intree", vectors=2)
    b.run("ethtool -L ib0 combined 2")
    Flow(first, b).wait("rc").finish()
    introduce(second, b)
    b.run(f"ethtool {change}")
    Flow(second, b).wait("rc").finish(lossless=True)


@without_rdmavt
def test_peer_that_returns_with_a_new_qpn_keeps_its_path_mtu(fabric):
    a, b = build(fabric, "ours", "ours")
    ping = a.start(f"stdbuf -oL ping -nD -i 0.2 -M do -s 8000 {b.ipv4}")
    ping.wait_output("bytes from")
    stats = a.stats()
    b.adapter.unplug()
    wait_for(lambda: stats.delta()["tx_held"], "a packet to wait for the old QPN")
    b.adapter.plug()
    b.attach("connected")
    fabric.bring_up(b)
    first_reply(ping, after=now(a))
    wait_for(lambda: not any(peer["held"] for peer in a.run("ipoibctl --json peers").json()),
             "the packets for the old QPN to go")
    assert stats.delta()["tx_drop_no_connection"] and path_mtu(a, b.ipv4) is None


def test_in_tree_peer_that_stays_dry_is_dialled_ever_more_rarely(fabric):
    a, plain = build(fabric, "ours", "intree:datagram")
    flow = Flow(a, plain, gap_us=2000).wait("rc")
    stats = a.stats()
    plain.adapter.fault("rnr", "all")
    a.run("sleep 2")
    assert 1 < stats.delta()["cm_attempts"] < 45
    flow.wait("ud")
    plain.adapter.fault("rnr", 0)
    flow.wait("rc").finish()


@without_providers
@without_rdmavt
@pytest.mark.parametrize("requests, on_ud", [(6, range(6, 7)), (100, range(8, 30))])
def test_short_exchange_is_over_before_a_connection_is_opened(fabric, requests, on_ud):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    b.start("traffic udp-answer")
    wait_for(lambda: ":5001" in b.run("ss -uan").stdout, "the server")
    a.run(f"traffic udp-ask count={requests} gap_us=100 {b.ipv4}")
    assert a.counters()["ud_tx_udp"] in on_ud
    wait_for(lambda: a.stats()["cm_established"], "the connection")


@without_providers
@without_rdmavt
def test_peer_that_closes_abruptly_after_quiet_sends_is_reached_again_at_once(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    b.start("traffic udp-answer")
    connect(a, b)
    trip = a.run(f"traffic udp-ask count=20 {b.ipv4} >/dev/null; "
                 f"echo rc >{b.adapter.debugfs}/qp_error; sleep 0.02; "
                 f"traffic udp-ask count=1 {b.ipv4}")
    assert int(trip.stdout.split()[0]) < 200_000
