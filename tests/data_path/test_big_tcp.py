# SPDX-License-Identifier: GPL-2.0
"""TCP packets above 64 KiB: cut up for the link, and whole again in a receiver that allows them."""

import re

import pytest

from admin import link
from datapath import (CONNECTED_MTU, Lan, both_versions, connect, set_queues, stack_counters,
                      treat_as_datagram_only)
from marks import on, without_providers, without_rdmavt
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.tunnel import FAR_END, dig

BIG, USUAL, DEFAULT = 8 * 65535, 65536, (512 << 10) - 16
SIZE = 4 << 20
# Linux 6.1 has it for IPv6 only.
each_version = pytest.mark.parametrize("version", [
    pytest.param(4, marks=on("6.12", "7.3", full=["debug"])),
    pytest.param(6, marks=on("6.12", "6.1", "7.3", "debug", "6.12+swiotlb"))])


def big_sender(host):
    host.set_offload_sizes(gso=BIG, gro=USUAL)
    send_in_large_packets(host)


def send_in_large_packets(host):
    # Else TCP sizes its packets by its rate, and so by the speed of the machine.
    host.sysctl("net.ipv4.tcp_min_tso_segs", 255)
    # CUBIC can leave slow start with a window that is too small for such packets.
    host.sysctl("net.ipv4.tcp_congestion_control", "reno")
    host.sysctl("net.ipv4.tcp_wmem", "4096 4000000 8000000")


def lengths(watched):
    return [int(line.split()[0]) for line in watched.stdout.split("\n")[:-1]]


def largest(watched):
    return max(lengths(watched), default=0)


def carry_until_big(source, sink, address, watched, **options):
    """TCP makes a big packet only of data that has had to wait, so one transfer may have none."""
    sink.sysctl("net.ipv4.tcp_rmem", "4096 4000000 8000000")
    stack = stack_counters(sink)
    wait_for(lambda: traffic.tcp(source, sink, address, SIZE, **options) and
             largest(watched) > USUAL, "a big packet", 180)
    assert not stack.delta()["TcpInCsumErrors"]


def watch(host, verb="watch", dev="ib0"):
    process = host.start(["rawip", verb, dev])
    process.wait_output("ready")
    return process


def limits(host):
    return link(host)["gso_max_size"], link(host)["gro_max_size"]


@each_version
def test_big_packets_cross_a_connection_with_default_settings(fabric, version):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    send_in_large_packets(a)
    connect(a, b)
    carry_until_big(a, b, b.address(version), watch(b))


@on("6.12", "7.3", full=["debug"])
@without_rdmavt
def test_big_packet_enters_the_stack_whole_though_its_messages_come_one_by_one(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    send_in_large_packets(a)
    connect(a, b)
    a.adapter.fault("rate", 100)
    b.sysctl("net.ipv4.tcp_rmem", "4096 4000000 8000000")
    sent, arrivals = watch(a, "watch-out"), watch(b)

    def big_bytes(watched):
        return sum(length for length in lengths(watched) if length > 2 * USUAL)

    # A host that stands still for a while delivers what it has.
    wait_for(lambda: traffic.tcp(a, b, b.ipv4, SIZE) and
             big_bytes(arrivals) > max(big_bytes(sent) * 2 / 3, SIZE / 2), "whole packets", 60)


def big_vxlan(fabric, kind, outer, far=None):
    """Returns the two hosts. The tunnel ends on the second, or on what `far` makes behind it."""
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=1500)
    end = far(fabric, b, a, mtu=1500) if far else b
    send_in_large_packets(a)
    connect(a, b)
    dig(kind, (a, end.shell if far else b), (a.address(outer), end.address(outer)), 1400)
    # A tunnel may make big packets only if it is bound to a netdev that takes them.
    a.run("ip link set tun0 type vxlan dev ib0")
    a.set_offload_sizes(gso=BIG, gro=USUAL, dev="tun0")
    return a, end


each_vxlan = pytest.mark.parametrize("kind, outer, inner", [
    pytest.param("vxlan", 4, 4, marks=on("6.12", "7.3", full=["debug"])),
    pytest.param("vxlan", 6, 6, marks=on("6.12", "7.3", "debug")),
    pytest.param("vxlan-nocsum", 4, 6, marks=[on("6.12", "6.1"), pytest.mark.second_tier])])


@each_vxlan
def test_big_packet_in_a_tunnel_crosses_as_a_train_and_leaves_the_tunnel_whole(fabric, kind, outer,
                                                                               inner):
    a, b = big_vxlan(fabric, kind, outer)
    b.set_offload_sizes(gso=USUAL, gro=BIG, dev="tun0")
    stats = a.stats()
    carry_until_big(a, b, FAR_END[inner], watch(b, dev="tun0"))
    counted = stats.delta()
    assert counted["rc_tx_packets"] < counted["rc_tx_bytes"] / 1500 / 8
    assert not a.stats()["tx_dropped"] and not b.stats()["rx_dropped"]


@each_vxlan
@pytest.mark.second_tier
def test_big_packet_in_a_tunnel_that_is_routed_on_arrives_intact(fabric, kind, outer, inner):
    a, lan = big_vxlan(fabric, kind, outer, far=Lan)
    stack = stack_counters(lan.shell)
    carry_until_big(a, lan.shell, FAR_END[inner], watch(a, "watch-out"))
    assert not any(count for name, count in stack.delta().items() if "CsumErrors" in name)


@on("6.12", "6.1", "7.3")
def test_limits_follow_the_mode_and_forwarding_until_the_administrator_sets_them(fabric):
    a, = fabric.hosts("ours")
    assert limits(a) == (USUAL, USUAL)
    a.set_mode("connected")
    assert limits(a) == (DEFAULT, DEFAULT)
    for forwards, gro in (1, USUAL), (0, DEFAULT):
        a.sysctl("net.ipv6.conf.all.forwarding", forwards)
        wait_for(lambda: limits(a) == (DEFAULT, gro), "GRO's limit to follow")
    a.set_mode("datagram")
    assert limits(a) == (USUAL, USUAL)

    a.set_mode("connected")
    a.set_offload_sizes(gso=USUAL, gro=BIG)
    for mode in "datagram", "connected":
        a.set_mode(mode)
        assert limits(a) == (USUAL, BIG)


@on("6.12", "debug", full=["7.3"])
@without_providers
@without_rdmavt
@pytest.mark.parametrize("flavour, version", [("mlx", 4), ("mlx5", 4), ("mlx5", 6)])
def test_adapter_still_segments_what_goes_to_a_peer_without_connections(fabric, flavour, version):
    a, = fabric.hosts("ours", mode="connected", flavour=flavour)
    b, = fabric.hosts("ours", flavour="nocsum")
    a.ping(b.address(version))
    treat_as_datagram_only(a, b)
    send_in_large_packets(a)
    before, sent = a.counters(), watch(a, "watch-out")
    carry_until_big(a, b, b.address(version), sent)
    parts = sum(length // USUAL + (length % USUAL > 8192) for length in lengths(sent))
    wait_for(lambda: before.delta()["lso_sends"] >= parts, "LSO of every packet", 10)
    assert not before.delta()["rc_tx_tcp"]


@pytest.mark.parametrize("sender, pattern", [
    # Datagrams of a flood always wait, so one goes between any two messages.
    pytest.param("udp-send gap_us=2000", "(Tu+){32}", id="flood"),
    pytest.param("udp-ask count=100000", "(T{1,4}u){24}", id="requests")])
def test_short_packet_passes_between_the_messages_of_a_big_one(fabric, sender, pattern):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    set_queues(1, a, b)
    a.run("ethtool -G ib0 tx 2")
    b.run("ethtool -K ib0 gro off")
    send_in_large_packets(a)
    connect(a, b)
    a.adapter.fault("rate", 50)
    sent = watch(a, "watch-out")
    streams = [traffic.Stream(a, b, b.ipv4) for _ in range(2)]
    b.start("traffic udp-answer")
    wait_for(lambda: ":5001" in b.run("ss -uan").stdout, "the server")
    probe = a.start(["traffic", *sender.split(), "size=64", b.ipv4])
    wait_for(lambda: largest(sent) > 4 * USUAL, "big packets")
    arrivals = watch(b)

    def kinds():
        return "".join("T" if length > 60000 else "u" * (length < 100)
                       for length in lengths(arrivals))

    wait_for(lambda: re.search(pattern, kinds()), "datagrams between the messages", 30)
    probe.kill()
    a.adapter.fault("rate", 0)
    for stream in streams:
        stream.finish()


@each_version
@pytest.mark.parametrize("mtu", [1500, pytest.param(CONNECTED_MTU, marks=pytest.mark.second_tier)])
def test_receiver_gets_big_packets_only_if_it_allows_them(fabric, version, mtu):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=mtu)
    big_sender(a)
    b.set_offload_sizes(gso=USUAL, gro=USUAL)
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
