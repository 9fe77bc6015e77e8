# SPDX-License-Identifier: GPL-2.0
"""Datagrams through an adapter's accelerated path, and connections beside them.

The simulator reports any call that a real provider would not survive, and that fails the test.
"""

import re

import pytest

from admin import status, with_qkey
from datapath import CONNECTED_MTU, RC_FLAG, address_flags, both_versions, connect, qdisc_backlog
from marks import (also_checked, checked_in_full, every_kernel, on, second_tier, stock_kernels,
                   without_providers, without_rdmavt)
from recovery import Flow, introduce, move_to_new_lids, qps, set_neighbours, wait_count
from tests.bed.vm import PROVIDERS, traffic, tunnel, wait_for

pytestmark = [without_providers, without_rdmavt]
BY_DATAGRAM, ABSENT = "192.0.2.52", "192.0.2.99"
each_provider = pytest.mark.parametrize("flavour", PROVIDERS)


def busy_queues(counted, way):
    return sum(1 for name, count in counted.items()
               if count and re.fullmatch(rf"netdev_{way}_\d+", name))


def pair(fabric, flavour, mode="datagram", **adapter):
    fabric.use("production")
    a, b = fabric.hosts("ours", "ours", flavour=flavour, mode=mode,
                        adapter={"qp_qkey": "kept"} | adapter if flavour == "hfi1" else {})
    a.ping(b)
    return a, b


def settle(host, seconds):
    """Waits by the driver's own clock."""
    start = float(host.read("/proc/uptime").split()[0])
    wait_for(lambda: float(host.read("/proc/uptime").split()[0]) > start + seconds, "time to pass")


def second_address_by_datagram(a, b):
    """Gives b another address, which a is told takes no connections."""
    b.add_address(f"{BY_DATAGRAM}/24")
    set_neighbours(a, {b.ipv4: b.get("address"), BY_DATAGRAM: "00" + b.get("address")[2:]})
    traffic.udp(a, b, BY_DATAGRAM)


def one_queue_with_a_plain_qdisc(host):
    for xps in host.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus"):
        host.write(xps, "3" if "/tx-0/" in xps else "0")
    host.run("tc qdisc replace dev ib0 root pfifo limit 2000")


def ring_that_fills_within_the_third_large_packet(host, flavour):
    one_queue_with_a_plain_qdisc(host)
    host.set("queues/tx-0/byte_queue_limits/limit_min", "max")
    host.run("ethtool -G ib0 tx 128" if flavour == "mlx5" else "ip link set ib0 txqueuelen 40")


@stock_kernels
@each_provider
def test_datagrams_take_the_accelerated_path_and_are_counted(fabric, flavour):
    a, plain = fabric.hosts("ours", "intree", flavour=flavour)
    assert (status(a)["ud_path"], status(a)["ud_path_reason"]) == ("accelerated", None)
    assert address_flags(a) == RC_FLAG
    before, stats = a.counters(), a.stats()
    for version in both_versions:
        traffic.tcp(a, plain, plain.address(version), 1 << 18)
        traffic.tcp(plain, a, a.address(version), 1 << 18)
    a.ping(plain, size=30000)
    assert before.delta()["netdev_tx"] and before.delta()["netdev_rx"] > 100
    for way in "rx", "tx":
        assert stats.delta()[f"ud_{way}_bytes"] > 1 << 19
        assert int(a.get(f"statistics/{way}_bytes")) > 1 << 19
    peer, = a.run("ipoibctl --json peers ib0").json()
    assert peer["tx_bytes"] > 1 << 19


@each_provider
def test_flows_spread_over_the_providers_queues(fabric, flavour):
    a, b = pair(fabric, flavour, netdev_channels=4)
    # Else each of the two CPUs keeps to a queue of its own.
    for xps in a.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus"):
        a.write(xps, "0")
    sent, received = a.counters(), b.counters()
    traffic.Endpoint(a, "tcp-send", *[b.ipv4] * 32, bytes=1000,
                     port=traffic.Endpoint(b, "tcp-recv", count=32, bytes=1000).port).wait()
    assert busy_queues(sent.delta(), "tx") >= 2 and busy_queues(received.delta(), "rx") >= 2


@every_kernel
@each_provider
def test_mode_changes_under_traffic(fabric, flavour):
    a, b = pair(fabric, flavour)
    address, opens = a.get("address"), a.counters()["netdev_opens"]
    streams = [traffic.Stream(a, b, b.ipv4, gap_us=20000),
               traffic.Stream(b, a, a.ipv6, gap_us=20000)]
    for mode, used in [("connected", "rc_tx_tcp"), ("datagram", "ud_tx_tcp")] * 2:
        for host in a, b:
            host.set_mode(mode)
        wait_count(a.counters(), used, 10)
        if mode == "connected":
            a.ping(b, "-M", "do", size=CONNECTED_MTU - 28)
    for stream in streams:
        stream.finish()
    assert (a.get("address"), a.counters()["netdev_opens"]) == (address, opens)


@checked_in_full
@each_provider
def test_provider_gets_only_the_offloads_that_it_has(fabric, flavour):
    a, b = pair(fabric, flavour)
    for version in both_versions:
        before = a.counters()
        traffic.tcp(a, b, b.address(version), 1 << 18)
        traffic.udp(a, b, b.address(version), count=8)
        assert bool(before.delta()["lso_sends"]) == bool(before.delta()["csum_tx"]) == (
            flavour == "mlx5")
        traffic.tcp(a, b, b.address(version), 1 << 18, sendfile=1)
        traffic.udp(a, b, b.address(version), count=80, size=1400, gso=1, burst=40)
    tunnel.dig("vxlan", (a, b), (a.ipv4, b.ipv4), mtu=1450)
    traffic.tcp(a, b, tunnel.FAR_END[4], 1 << 18)


@on("6.12", "5.10", "debug")
@each_provider
def test_fragments_wait_while_the_providers_ring_is_full(fabric, flavour):
    a, b = pair(fabric, flavour, "connected")
    ring_that_fills_within_the_third_large_packet(a, flavour)
    member = traffic.join(a, b, "239.1.2.3")
    a.adapter.fault("rate", 50)
    # With no ARP, ND or announcement to follow them, a timer has to send the last fragments.
    introduce(a, b)
    introduce(b, a)
    a.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)
    settle(a, 2.5)
    for number, count in enumerate((3, 12), 1):
        goal = member.progress().bytes + count * 60000
        a.adapter.fault("stall")
        traffic.Endpoint(a, "udp-send", "239.1.2.3", port=member.port, id=number, count=count,
                         size=60000).wait()
        assert 30 <= a.counters()["pending_sends"] <= 64
        a.adapter.fault("stall", 0)
        wait_for(lambda: member.progress().bytes >= goal, "every fragment")
    received = member.stop()
    assert (received.corrupt, received.reordered, a.stats()["tx_dropped"]) == (0, 0, 0)


@second_tier
def test_fragments_of_a_socket_are_not_dropped_however_many_wait(fabric):
    """mlx5 wakes its queue for fewer slots than a large packet takes."""
    count, size = 80, 60000
    a, b = pair(fabric, "mlx5", "connected")
    ring_that_fills_within_the_third_large_packet(a, "mlx5")
    member = traffic.join(a, b, "239.1.2.3")
    start = member.progress().bytes
    a.adapter.fault("stall")
    # These fill the ring with sends that each complete alone, and so wake the queue for one slot.
    traffic.Endpoint(a, "udp-send", "239.1.2.3", port=9, count=128, size=2000).wait()
    traffic.Endpoint(a, "udp-send", "239.1.2.3", port=member.port, id=1, count=count,
                     size=size).wait()
    a.adapter.fault("rate", 2)
    a.adapter.fault("stall", 0)
    wait_for(lambda: not qdisc_backlog(a), "the driver to have taken them all")
    # That is more frames than may wait for packets without a socket.
    assert count - (member.progress().bytes - start) // size > 40
    a.adapter.fault("rate", 0)
    wait_for(lambda: member.progress().bytes >= start + count * size, "the rest")
    assert a.stats()["tx_dropped"] == 0


@checked_in_full
@each_provider
@pytest.mark.parametrize("last", ["connection", "hold"])
def test_doorbell_is_rung_when_a_burst_ends_elsewhere(fabric, flavour, last):
    fabric.guest.modprobe("sch_netem")
    a, b = pair(fabric, flavour, "connected")
    connect(a, b)
    set_neighbours(a, {ABSENT: b.get("address")[:-5] + "ee:ee"})
    one_queue_with_a_plain_qdisc(a)
    # The stack sends in bursts only from a queue's own qdisc, and as far as BQL lets it.
    a.run("tc qdisc replace dev ib0 root handle 1: mq;"
          "tc qdisc replace dev ib0 parent 1:1 netem slot 200ms 200ms")
    a.set("queues/tx-0/byte_queue_limits/limit_min", 100000)
    second_address_by_datagram(a, b)
    receiver = traffic.Endpoint(b, "udp-recv", BY_DATAGRAM, count=1, timeout=10)
    traffic.Endpoint(a, "udp-send", BY_DATAGRAM, b.ipv4 if last == "connection" else ABSENT,
                     port=receiver.port, count=1).wait()
    receiver.wait()


@also_checked
@each_provider
def test_connection_shares_a_queue_that_the_provider_can_stop(fabric, flavour):
    a, b = pair(fabric, flavour, "connected")
    connect(a, b)
    one_queue_with_a_plain_qdisc(a)
    a.set("queues/tx-0/byte_queue_limits/limit_max", 100000)
    second_address_by_datagram(a, b)
    receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=300)
    before = a.counters()
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, BY_DATAGRAM, port=receiver.port, count=300,
                     size=1400).wait()
    assert qdisc_backlog(a) > 60 and before.delta()["rc_tx_udp"] == 0
    a.adapter.fault("stall", 0)
    assert receiver.wait().reordered == 0
    assert a.stats()["tx_dropped"] == 0


def test_capture_sees_each_packet_once_when_a_full_queue_is_woken(fabric):
    """Fragments refill the ring before the qdisc's turn, and connections share the queue."""
    count = 12
    a, b = pair(fabric, "mlx5", "connected")
    connect(a, b)
    ring_that_fills_within_the_third_large_packet(a, "mlx5")
    a.set("queues/tx-0/byte_queue_limits/limit_max", "max")
    second_address_by_datagram(a, b)
    traffic.join(a, b, "239.1.2.3")
    receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=count, size=60000)
    capture = a.start("tcpdump -i ib0 -Z root -n -q -l -s 96 --immediate-mode -Q out udp")
    capture.wait_output("listening on ib0")
    a.adapter.fault("rate", 50)
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", "239.1.2.3", b.ipv4, port=receiver.port, count=count,
                     size=60000).wait()
    assert qdisc_backlog(a)
    a.adapter.fault("stall", 0)
    receiver.wait()
    traffic.Endpoint(a, "udp-send", BY_DATAGRAM, count=1).wait()
    capture.wait_output(f"> {BY_DATAGRAM}.")
    assert [capture.stdout.count(f"> {to}.") for to in ("239.1.2.3", b.ipv4)] == [count] * 2


@second_tier
@each_provider
def test_queue_that_hangs_is_restarted_with_its_qpn_and_groups(fabric, flavour):
    a, b = pair(fabric, flavour)
    member, address = traffic.join(b, a, "239.1.2.3"), a.get("address")
    before, stats = a.counters(), a.stats()
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=600, size=1400).wait()
    wait_count(stats, "ud_restarts")
    a.adapter.fault("stall", 0)
    # hfi1 must not be closed while its engine has sends.
    assert bool(before.delta()["netdev_opens"]) == (flavour == "mlx5")
    assert stats.delta()["tx_timeouts"] and a.get("address") == address
    a.wait_carrier()
    Flow(a, b).wait().finish()
    goal = member.progress().packets + 1
    traffic.Endpoint(b, "udp-send", "239.1.2.3", port=member.port, id=1, count=1).wait()
    wait_for(lambda: member.progress().packets == goal, "the group to be received")


@second_tier
@each_provider
def test_interface_goes_down_with_a_ring_that_filled_in_the_middle_of_a_packet(fabric, flavour):
    a, b = pair(fabric, flavour, "connected")
    ring_that_fills_within_the_third_large_packet(a, flavour)
    member, stats = traffic.join(a, b, "239.1.2.3"), a.stats()
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", "239.1.2.3", port=member.port, count=3, size=60000).wait()
    a.down()
    assert stats.delta()["tx_drop_closed"]
    a.adapter.fault("stall", 0)
    a.up()
    a.wait_carrier()
    a.ping(b)


@second_tier
@each_provider
def test_sends_follow_a_change_of_membership_at_the_same_index(fabric, flavour):
    a, b = pair(fabric, flavour)
    flow, before = Flow(a, b).wait(), b.counters()
    with fabric.sm.paused():
        # Two limited members must not hear each other.
        for host in b, a:
            host.adapter.fault("pkey", "0 0x7fff")
        wait_count(before, "drop_pkey", 10)
        for host in a, b:
            host.adapter.fault("pkey", "0 0xffff")
    flow.wait().finish()


@second_tier
@each_provider
def test_path_stays_open_through_a_cable_pull_and_reopens_for_a_new_pkey_index(fabric, flavour):
    a, b = pair(fabric, flavour)
    before = a.counters()
    a.adapter.fault("link", "down")
    a.wait_carrier(present=False)
    a.adapter.fault("link", "up")
    a.wait_carrier()
    Flow(a, b).wait().finish()
    assert before.delta()["netdev_opens"] == 0

    with fabric.sm.paused():
        # A lookup prefers the full member's entry.
        a.adapter.fault("pkey", "5 0xffff 0 0x7fff")
        wait_count(before, "netdev_opens")
    a.wait_carrier()
    Flow(a, b).wait().finish()


@second_tier
def test_mlx5_stops_receiving_when_its_pkey_is_taken_away(fabric):
    a, _ = pair(fabric, "mlx5")
    qpn = int(a.get("address").replace(":", "")[2:8], 16)
    with fabric.sm.paused():
        a.adapter.fault("pkey", "0 0")
        wait_for(lambda: [qp["state"] for qp in qps(a, "ud") if int(qp["qpn"], 0) == qpn] ==
                 ["RESET"], "the provider's QP to be reset")


@second_tier
def test_hfi1_works_with_the_broadcast_groups_qkey(fabric):
    fabric.subnet(with_qkey("Default"))
    a, = fabric.hosts("ours", flavour="hfi1", adapter={"qp_qkey": "kept"})
    b, = fabric.hosts("ours")
    traffic.join(a, b, "239.1.2.3").stop()
    traffic.join(b, a, "239.1.2.4").stop()
    assert status(a)["ud_path"] == "accelerated"


@second_tier
def test_peers_that_answer_cost_no_path_queries(fabric):
    a, b = pair(fabric, "mlx5")
    settle(a, 3)
    stats = a.stats(), b.stats()
    flows = Flow(a, b).wait(), traffic.Stream(b, a, a.ipv4, gap_us=50000)
    settle(a, 8)
    for flow in flows:
        flow.finish()
    assert [each.delta()["path_queries"] for each in stats] == [0, 0]


@each_provider
@pytest.mark.parametrize("version", [4, pytest.param(6, marks=second_tier)])
def test_one_way_flow_follows_an_in_tree_peer_to_its_new_lid(fabric, flavour, version):
    a, plain = fabric.hosts("ours", "intree", flavour=flavour)
    flow = Flow(a, plain, plain.address(version)).wait()
    # Else the new SM's event would have every path asked for again.
    lid, = move_to_new_lids(fabric, plain, no_clients_rereg="TRUE")
    flow.wait().finish()
    assert a.run("ipoibctl --json peers ib0").json()[0]["lid"] == lid


@second_tier
@pytest.mark.parametrize("sign", ["announcement", "arp", "nd"])
def test_signs_that_a_peer_has_moved_cause_a_path_query(fabric, sign):
    a, b = pair(fabric, "mlx5")
    # Its confirmations keep the peer from counting as silent.
    a.start(f"ping -i 0.1 {b.ipv4}")
    b.ping(a.ipv6)
    settle(a, 3)
    stats = a.stats()
    b.start({"announcement": f"arping -U -c 1 -I ib0 {b.ipv4}",
             "arp": f"arping -I ib0 {a.ipv4}",
             "nd": f"while echo neigh change {a.ipv6} dev ib0 nud probe; do sleep 0.6; done | "
                   "ip -batch -"}[sign])
    wait_count(stats, "path_queries")


@stock_kernels
def test_queue_beyond_the_connections_queues_can_send_on_one(fabric):
    a, b = pair(fabric, "hfi1", netdev_channels=128)
    a.run("tc qdisc replace dev ib0 root pfifo limit 2000")
    for xps in a.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus"):
        a.write(xps, "3" if "/tx-100/" in xps else "0")
    before = a.counters()
    traffic.udp(a, b, b.ipv4, count=5)
    assert before.delta()["netdev_tx_100"] >= 5

    a.set_mode("connected")
    connect(a, b)
    receiver = traffic.Endpoint(b, "udp-recv", b.ipv4, count=400)
    before = a.counters()
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=400, size=1400, port=receiver.port).wait()
    a.adapter.fault("stall", 0)
    assert receiver.wait().reordered == 0 and before.delta()["rc_tx_udp"] >= 400
