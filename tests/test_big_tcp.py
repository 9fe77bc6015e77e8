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
    pytest.param(4, marks=on("6.12", "7.3", full=["debug"])),
    pytest.param(6, marks=on("6.12", "6.1", "7.3", "debug", "6.12+swiotlb"))])


def big_sender(host):
    host.set_offload_sizes(gso=BIG, gro=USUAL)
    # Else TCP sizes its packets by its rate, and so by the speed of the machine.
    host.sysctl("net.ipv4.tcp_min_tso_segs", 255)
    # CUBIC can leave slow start with a window that is too small for such packets.
    host.sysctl("net.ipv4.tcp_congestion_control", "reno")
    host.sysctl("net.ipv4.tcp_wmem", "4096 4000000 8000000")


def largest(watched):
    return max((int(line.split()[0]) for line in watched.stdout.split("\n")[:-1]), default=0)


def carry_until_big(source, sink, address, watched, **options):
    """TCP makes a big packet only of data that has had to wait, so one transfer may have none."""
    sink.sysctl("net.ipv4.tcp_rmem", "4096 4000000 8000000")
    stack = stack_counters(sink)
    wait_for(lambda: traffic.tcp(source, sink, address, SIZE, **options) and
             largest(watched) > USUAL, "a big packet", 180)
    assert not stack.delta()["TcpInCsumErrors"]


def watch(host, verb="watch"):
    process = host.start(["rawip", verb, "ib0"])
    process.wait_output("ready")
    return process


@each_version
@pytest.mark.parametrize("mtu", [1500, pytest.param(CONNECTED_MTU, marks=pytest.mark.second_tier)])
def test_receiver_gets_big_packets_only_if_it_allows_them(fabric, version, mtu):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=mtu)
    big_sender(a)
    connect(a, b)
    arrivals, stats = watch(b), a.stats()
    carry_until_big(a, b, b.address(version), watch(a, "watch-out"))
    assert 0 < largest(arrivals) <= USUAL
    counted = stats.delta()
    assert counted["rc_tx_packets"] < counted["rc_tx_bytes"] / 1500 / 8

    b.set_offload_sizes(gso=USUAL, gro=BIG)
    carry_until_big(a, b, b.address(version), arrivals)
    assert not a.stats()["tx_dropped"] and not b.stats()["rx_dropped"]


@each_version
def test_big_packet_routed_on_to_a_link_without_offloads_arrives_intact(fabric, version):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=1500)
    lan = Lan(fabric, b, a, mtu=1500)
    big_sender(a)
    b.set_offload_sizes(gso=USUAL, gro=BIG)
    connect(a, b)
    carry_until_big(a, lan.shell, lan.address(version), watch(b))


@on("6.12", "7.3", full=["debug"])
@pytest.mark.parametrize("peer, mode", [("intree", "connected"), ("ours", "datagram")])
def test_big_packet_is_segmented_for_any_other_path(fabric, peer, mode):
    a, b = fabric.hosts("ours", peer, mode=mode, mtu=2044)
    big_sender(a)
    for version in both_versions:
        carry_until_big(a, b, b.address(version), watch(a, "watch-out"), sendfile=int(version == 6))
    assert max(b.counters()[f"{transport}_rx_largest"] for transport in ("rc", "ud")) == 2048
    # A burst may find the in-tree ring dry.
    assert a.stats()["tx_dropped"] == a.stats()["tx_drop_closed"]
