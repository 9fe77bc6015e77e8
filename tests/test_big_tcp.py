# SPDX-License-Identifier: GPL-2.0
"""TCP packets above 64 KiB: cut up for the link, and whole again in a receiver that allows them."""

import pytest

from datapath import CONNECTED_MTU, Lan, both_versions, connect, stack_counters
from marks import on
from tools.vm import traffic, wait_for

BIG, USUAL = 8 * 65535, 65536
SIZE = 4 << 20
# Linux 6.1 has it for IPv6 only.
each_version = pytest.mark.parametrize("version", [
    pytest.param(4, marks=on("6.12", "7.3", "debug")),
    pytest.param(6, marks=on("6.12", "6.1", "7.3", "debug", "6.12+swiotlb"))])


def big_sender(host):
    host.set_offload_sizes(gso=BIG, gro=USUAL)
    # Else TCP sizes its packets by its rate, and so by the speed of the machine.
    host.sysctl("net.ipv4.tcp_min_tso_segs", 255)
    host.sysctl("net.ipv4.tcp_wmem", "4096 4000000 8000000")


def largest_packets(source, sink, address, watched, **options):
    """What each of the watched (host, direction) pairs sees of a transfer."""
    sink.sysctl("net.ipv4.tcp_rmem", "4096 4000000 8000000")
    watches = [host.start(["rawip", verb, "ib0"]) for host, verb in watched]
    for watch in watches:
        watch.wait_output("ready")
    stack = stack_counters(sink)
    traffic.tcp(source, sink, address, SIZE, **options)
    assert not stack.delta()["TcpInCsumErrors"]
    wait_for(lambda: all(watch.stdout for watch in watches), "the packets")
    return [max(int(line.split()[0]) for line in watch.kill().stdout.split("\n")[:-1])
            for watch in watches]


@each_version
@pytest.mark.parametrize("mtu", [1500, pytest.param(CONNECTED_MTU, marks=pytest.mark.second_tier)])
def test_receiver_gets_big_packets_only_if_it_allows_them(fabric, version, mtu):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=mtu)
    big_sender(a)
    connect(a, b)
    watched = [(a, "watch-out"), (b, "watch")]
    stats = a.stats()
    sent, received = largest_packets(a, b, b.address(version), watched)
    assert received <= USUAL < sent
    assert stats.delta()["rc_tx_packets"] < SIZE / 1500 / 8

    b.set_offload_sizes(gso=USUAL, gro=BIG)
    wait_for(lambda: min(largest_packets(a, b, b.address(version), watched)) > USUAL,
             "a big packet to arrive whole")
    assert not a.stats()["tx_dropped"] and not b.stats()["rx_dropped"]


@each_version
def test_big_packet_routed_on_to_a_link_without_offloads_arrives_intact(fabric, version):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=1500)
    lan = Lan(fabric, b, a, mtu=1500)
    big_sender(a)
    b.set_offload_sizes(gso=USUAL, gro=BIG)
    connect(a, b)
    wait_for(lambda: largest_packets(a, lan.shell, lan.address(version), [(b, "watch")])[0] > USUAL,
             "a big packet to be routed", 180)


@on("6.12", "7.3", full=["debug"])
@pytest.mark.parametrize("peer, mode", [("intree", "connected"), ("ours", "datagram")])
def test_big_packet_is_segmented_for_any_other_path(fabric, peer, mode):
    a, b = fabric.hosts("ours", peer, mode=mode, mtu=2044)
    big_sender(a)
    for version in both_versions:
        sent, = largest_packets(a, b, b.address(version), [(a, "watch-out")],
                                sendfile=int(version == 6))
        assert sent > USUAL
    assert max(b.counters()[f"{transport}_rx_largest"] for transport in ("rc", "ud")) == 2048
    # A burst may find the in-tree ring dry.
    assert a.stats()["tx_dropped"] == a.stats()["tx_drop_closed"]
