# SPDX-License-Identifier: GPL-2.0
"""Checksums and segmentation: left to the peer, left to the adapter, or done in software."""

from socket import IPPROTO_TCP

import pytest

import packets
from datapath import (CONNECTED_MTU, Lan, both_versions, connect, connections, set_queues,
                      stack_counters, udp_counter)
from marks import (every_kernel, from_the_oldest, on, with_connectx, without_providers,
                   without_rdmavt)
from tests.bed.vm import traffic, wait_for

pytestmark = with_connectx
SIZE = 1 << 19
each_version = pytest.mark.parametrize("version", both_versions)


def routed_pair(fabric):
    """Two connected hosts at MTU 1500. The second is also the router of an Ethernet."""
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=1500)
    # Else TCP sizes its packets by its rate, and so by the speed of the machine.
    a.sysctl("net.ipv4.tcp_min_tso_segs", 16)
    lan = Lan(fabric, b, a, mtu=1500)
    connect(a, b)
    connect(b, a)
    return a, b, lan


def send_udp_super_packets(source, sink, address):
    traffic.udp(source, sink, address, count=80, size=1400, gso=1, burst=40)


@from_the_oldest
@each_version
def test_tcp_travels_in_super_packets_at_mtu_1500(shared, version):
    a, b, _ = shared(routed_pair)
    stats, before = b.stats(), b.counters()
    traffic.tcp(a, b, b.address(version), SIZE)
    counted = before.delta()
    assert counted["rc_rx_bytes"] > SIZE
    assert counted["rc_rx_messages"] < SIZE / 1500 / 2
    assert stats.delta()["rx_super_packets"]


@every_kernel
@each_version
def test_udp_travels_in_super_packets_at_mtu_1500(shared, version):
    a, b, _ = shared(routed_pair)
    stats, before = a.stats(), a.counters()
    send_udp_super_packets(a, b, b.address(version))
    assert before.delta()["rc_tx_udp"] == stats.delta()["tx_super_packets"] == 2


@every_kernel
@each_version
def test_super_packet_routed_on_to_a_link_without_offloads_arrives_intact(shared, version):
    a, b, lan = shared(routed_pair)
    stats, before, watch = b.stats(), stack_counters(lan.shell), packets.Watch(lan.shell, "eth0")
    traffic.tcp(a, lan.shell, lan.address(version), SIZE // 4)
    tcp_super_packets = stats.delta()["rx_super_packets"]
    send_udp_super_packets(a, lan.shell, lan.address(version))
    assert 0 < tcp_super_packets <= stats.delta()["rx_super_packets"] - 2
    segments = watch.take(SIZE // 4, IPPROTO_TCP)
    assert max(segment.length for segment in segments) == 1500
    assert {segment.checksum for segment in segments} - {"verified"} == {"unchecked"}
    assert before.delta()["TcpInCsumErrors"] == 0


@every_kernel
@each_version
def test_bad_checksum_from_another_network_is_still_refused(shared, version):
    a, _, lan = shared(routed_pair)
    ends = lan.address(version), a.address(version)
    stack, before = stack_counters(a), a.counters()
    packets.send(lan.shell,
                 packets.ip(*ends, packets.udp(*ends, 1000, damage=True)),
                 packets.ip(*ends, packets.tcp(*ends, 1000, damage=True), IPPROTO_TCP),
                 packets.ip(*ends, packets.udp(*ends, 1000)))
    fates = [udp_counter(version, "InCsumErrors"), "TcpInCsumErrors",
             udp_counter(version, "NoPorts")]
    wait_for(lambda: [stack.delta()[fate] for fate in fates] == [1, 1, 1],
             "two packets to be refused and one accepted")
    assert before.delta()["rc_rx_udp"] == 2


def checksum_state(source, sink):
    """What the sink's stack is told about a small datagram's checksum."""
    watch = packets.Watch(sink)
    traffic.udp(source, sink, sink.ipv4, size=1234)
    return [arrival.checksum for arrival in watch.take(1234) if arrival.length > 1234].pop()


@without_rdmavt
def test_rx_off_ends_the_trust_in_adapter_and_peer(fabric, provider):
    a, b = fabric.hosts("ours", "ours", mtu=1500)
    set_queues(1, a, b)
    b.run("ethtool -K ib0 gro off")
    for setting, state in ("off", "unchecked"), ("on", "unchecked" if provider else "verified"):
        b.run(f"ethtool -K ib0 rx {setting}")
        assert checksum_state(a, b) == state

    a.set_mode("connected", 1500)
    connect(a, b)
    assert checksum_state(a, b) == "verified"
    for setting, state in ("off", "unchecked"), ("on", "verified"):
        b.run(f"ethtool -K ib0 rx {setting}")
        wait_for(lambda: not connections(a), "the old agreement to end")
        connect(a, b)
        before = b.counters()
        assert checksum_state(a, b) == state
        traffic.tcp(a, b, b.ipv4, SIZE // 4)
        counted = before.delta()
        assert counted["rc_rx_tcp"] and bool(counted["rc_rx_reserved"]) == (setting == "on")


@on("6.12", "6.12+swiotlb")
@pytest.mark.parametrize("flavour, offloads", [("mlx", True), ("nolso", False)])
@without_providers
@without_rdmavt
def test_adapter_checksums_and_segments_datagrams_if_it_can(fabric, flavour, offloads):
    a, = fabric.hosts("ours", flavour=flavour)
    # Here the stack checks every checksum itself.
    b, = fabric.hosts("ours", flavour="nocsum")
    traffic.udp(a, b, b.ipv4, count=8)
    assert a.counters()["csum_tx"] == (8 if offloads else 0)
    for version in both_versions:
        traffic.tcp(a, b, b.address(version), SIZE // 2)
        send_udp_super_packets(a, b, b.address(version))
    assert bool(a.counters()["lso_sends"]) == offloads
    assert not any(count for name, count in stack_counters(b).items() if "CsumErrors" in name)


@on("6.12", "6.1", "5.10", full=["debug"])
def test_sendfile_reaches_a_plain_peer_and_our_own(fabric):
    a, b, plain = fabric.hosts("ours", "ours", "intree", mode="connected")
    for sink in plain, b:
        connect(a, sink)
        before, stack = sink.counters(), stack_counters(sink)
        for version in both_versions:
            traffic.tcp(a, sink, sink.address(version), SIZE, sendfile=1)
        assert before.delta()["rc_rx_bytes"] > 2 * SIZE
        assert sink.counters()["rc_rx_largest"] > 30000
        assert stack.delta()["TcpInCsumErrors"] == 0


@on("6.12+swiotlb", full=["debug"])
def test_full_mtu_works_with_only_two_sges(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=CONNECTED_MTU,
                        adapter={"max_sge": 2, "max_srq_sge": 2})
    a.ping(b, "-M", "do", size=CONNECTED_MTU - 28)
    for version in both_versions:
        traffic.tcp(a, b, b.address(version), SIZE, sendfile=int(version == 6))
        traffic.udp(a, b, b.address(version), count=3, size=5000, step=30000)
    assert b.counters()["rc_rx_largest"] > CONNECTED_MTU
    assert a.stats()["tx_copied"]
    a.set_mode("datagram")
    traffic.tcp(a, b, b.ipv4, SIZE // 2)


@every_kernel
@each_version
@without_providers("hfi1")
def test_merged_datagrams_are_the_same_segments_again_after_a_router(fabric, version):
    a, b = fabric.hosts("ours", "ours", mtu=1500)
    a.sysctl("net.ipv4.tcp_min_tso_segs", 16)
    lan = Lan(fabric, b, a, mtu=1500)
    for setting, merged in ("on", True), ("off", False):
        b.run(f"ethtool -K ib0 gro {setting}")
        stack = stack_counters(lan.shell)
        watches = packets.Watch(b), packets.Watch(lan.shell, "eth0")
        traffic.tcp(a, lan.shell, lan.address(version), SIZE // 4)
        before, after = (max(each.length for each in watch.take(SIZE // 4, IPPROTO_TCP))
                         for watch in watches)
        assert (before > 1500, after) == (merged, 1500)
        assert stack.delta()["TcpInCsumErrors"] == 0


def segments(source, sink, idents, size=1000):
    return [packets.ip(source.ipv4, sink.ipv4, packets.tcp(source.ipv4, sink.ipv4, size,
                                                           seq=1 + size * index),
                       IPPROTO_TCP, df=True, ident=ident) for index, ident in enumerate(idents)]


@without_providers
@without_rdmavt
@pytest.mark.parametrize("idents, joined", [((8, 8, 9), [2, 1]), ((8, 8, 8, 9), [3, 1]),
                                            ((8, 8, 9, 10), [2, 2]), ((8, 9, 10, 10), [3, 1])])
def test_segments_are_joined_by_their_ids_as_gro_joins_them(fabric, idents, joined):
    a, b = fabric.hosts("ours", "ours")
    a.ping(b)

    def in_one_poll():
        watch = packets.Watch(b)
        a.adapter.fault("stall")
        packets.send(a, *segments(a, b, idents))
        a.adapter.fault("stall", 0)
        return [each.payload_length // 1000 for each in watch.take(1000 * len(idents), IPPROTO_TCP)]

    # A poll that is already running can take some of them early.
    assert joined in (in_one_poll() for _ in range(3))


@without_providers
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_gro_flush_timeout_joins_segments_that_arrive_one_by_one(fabric, mode):
    a, b = fabric.hosts("ours", "ours", mode=mode, adapter={"vectors": 1})
    if mode == "connected":
        connect(a, b)
    a.ping(b)
    b.set("gro_flush_timeout", 3 * 10**9)

    def are_joined():
        watch = packets.Watch(b)
        for segment in segments(a, b, (8, 9)):
            packets.send(a, segment)
        return len(watch.take(2000, IPPROTO_TCP)) == 1

    # Any other poll in between flushes the first.
    wait_for(are_joined, "two segments to be joined", 20)
