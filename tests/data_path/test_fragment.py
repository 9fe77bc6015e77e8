# SPDX-License-Identifier: GPL-2.0
"""Packets that are too large for a datagram, when no connection can take them."""

from socket import IPPROTO_TCP

import pytest

import packets
from datapath import (CONNECTED_MTU, Lan, both_versions, forget_path_mtus, ip_batch, path_mtu,
                      set_queues, stack_counters, transports, treat_as_datagram_only, udp_counter)
from marks import checked_in_full, every_kernel, second_tier, with_connectx
from tests.bed.vm import traffic, wait_for

pytestmark = with_connectx
UD_MTU = 2044
each_version = pytest.mark.parametrize("version", both_versions)


def datagram_only_pair(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    treat_as_datagram_only(a, b)
    treat_as_datagram_only(b, a)
    return a, b, Lan(fabric, a, b, mtu=9000)


@pytest.fixture
def network(shared):
    a, b, lan = shared(datagram_only_pair)
    yield a, b, lan
    assert a.counters()["cm_req"] == 0


@pytest.fixture
def network_that_learns(network):
    a, _, lan = network
    yield network
    forget_path_mtus(a)
    forget_path_mtus(lan.shell)


def assert_tiles(fragments, start, end, more=False):
    """They are of one datagram, fit the link, and cover this part of it in order."""
    assert len({fragment.ident for fragment in fragments}) == 1
    assert not any(fragment.df or fragment.length > UD_MTU for fragment in fragments)
    ends = [fragment.offset + fragment.payload_length for fragment in fragments]
    assert [fragment.offset for fragment in fragments] + [end] == [start] + ends
    assert [fragment.more for fragment in fragments] == [True] * (len(fragments) - 1) + [more]


def wait_reassembled(before, version):
    """A datagram for a closed port is counted as such only if its checksum is right."""
    wait_for(lambda: before.delta()[udp_counter(version, "NoPorts")], "the whole datagram")


@every_kernel
@each_version
def test_tcp_is_cut_into_smaller_segments(network, version):
    a, b, lan = network
    for source in a, lan.shell:
        stats, before = a.stats(), a.counters()
        traffic.tcp(source, b, b.address(version), 1 << 18)
        assert stats.delta()["tx_resegmented"] and not before.delta()["ud_tx_fragment"]
        assert path_mtu(source, b.address(version)) is None


@every_kernel
@each_version
def test_signed_tcp_is_not_cut_but_told_the_path_mtu(network_that_learns, version):
    a, b, _ = network_that_learns
    stats = a.stats()
    traffic.tcp(a, b, b.address(version), 1 << 17, md5="secret")
    counted = stats.delta()
    assert counted["tx_drop_too_big"] and not counted["tx_resegmented"]
    assert path_mtu(a, b.address(version)) == UD_MTU


@each_version
def test_cutting_does_not_repair_a_bad_tcp_checksum(network, version):
    a, b, lan = network
    ends = lan.address(version), b.address(version)
    stats, watch = a.stats(), packets.Watch(b)
    packets.send(lan.shell, *(packets.ip(*ends, packets.tcp(*ends, 8000, damage), IPPROTO_TCP,
                                         df=True) for damage in (True, False)))
    arrived = watch.take(8000, IPPROTO_TCP)
    assert sum(segment.payload_length - 20 for segment in arrived) == 8000
    assert stats.delta()["tx_drop_checksum"] == 1


@every_kernel
@each_version
def test_datagrams_are_fragmented_up_to_the_full_mtu_without_a_copy(network, version):
    a, b, _ = network
    largest = CONNECTED_MTU - {4: 20, 6: 40}[version]
    stats, watch = a.stats(), packets.Watch(b)
    traffic.udp(a, b, b.address(version), count=2, size=largest - 8)
    fragments = watch.take(2 * largest)
    first, second = fragments[:33], fragments[33:]
    assert_tiles(first, 0, largest)
    assert_tiles(second, 0, largest)
    assert first[0].ident != second[0].ident
    counted = stats.delta()
    assert (counted["tx_fragmented"], counted["tx_copied"]) == (2, 0)
    assert path_mtu(a, b.address(version)) is None


@each_version
def test_every_size_around_a_fragment_boundary_arrives(network, version):
    a, b, _ = network
    for size in UD_MTU - 60, 2 * UD_MTU - 120:
        assert traffic.udp(a, b, b.address(version), count=80, size=size, step=1).packets == 80
    assert a.counters()["ud_tx_largest"] == UD_MTU + 4


@every_kernel
def test_later_fragments_repeat_only_the_options_marked_for_copying(network):
    a, b, _ = network
    stream_id, experiment, no_op = b"\x88\x04\x12\x34", b"\x1e\x04\x56\x78", b"\x01"
    before, watch = stack_counters(b), packets.Watch(b)
    packets.send(a, packets.ip(a.ipv4, b.ipv4, packets.udp(a.ipv4, b.ipv4, 5000),
                               options=experiment + stream_id))
    fragments = watch.take(5008)
    assert_tiles(fragments, 0, 5008)
    assert [fragment.options.strip(no_op) for fragment in fragments] == [
        experiment + stream_id, stream_id, stream_id]
    wait_reassembled(before, 4)


@every_kernel
@pytest.mark.parametrize("version, forwarded", [(4, False), (4, True), (6, False)])
def test_fragments_are_split_again_under_their_own_id(network, version, forwarded):
    a, b, lan = network
    ends = (lan if forwarded else a).address(version), b.address(version)
    datagram = packets.udp(*ends, 14992)
    before = stack_counters(b)
    for start, end in (5000, 10000), (10000, 15000), (0, 5000):
        more, watch = end < len(datagram), packets.Watch(b)
        packets.send(lan.shell if forwarded else a,
                     packets.ip(*ends, datagram[start:end], ident=77, offset=start, more=more))
        fragments = watch.take(end - start)
        assert_tiles(fragments, start, end, more)
        assert fragments[0].ident == 77
    wait_reassembled(before, version)


@every_kernel
@pytest.mark.parametrize("version, forwarded, discovery, size", [
    (4, False, "do", 8000), (6, False, "do", 8000), (4, True, "want", 8000),
    (6, True, "want", 8000), (6, True, "want", 20000)])
def test_what_must_not_be_fragmented_is_answered_with_the_path_mtu(
        network_that_learns, version, forwarded, discovery, size):
    a, b, lan = network_that_learns
    source, address = lan.shell if forwarded else a, b.address(version)
    before = a.counters()
    refused = source.ping(address, "-M", discovery, size=size, check=False)
    assert {4: f"Frag needed and DF set (mtu = {UD_MTU})",
            6: f"Packet too big: mtu={UD_MTU}"}[version] in refused.stdout
    assert before.delta()["ud_tx_bytes"] < UD_MTU + 400
    assert path_mtu(source, address) == UD_MTU
    source.ping(address, size=size)


@checked_in_full
def test_path_mtu_is_reported_through_the_queue_that_the_packet_came_to(fabric):
    """Without a qdisc, the stack drops what a driver sends from within its own transmit."""
    source, router, sink = fabric.hosts("ours", "ours", "ours", mode="connected")
    set_queues(1, router)
    router.run("tc qdisc replace dev ib0 root noqueue")
    router.sysctl("net.ipv4.ip_forward", 1)
    router.sysctl("net.ipv6.conf.all.forwarding", 1)
    treat_as_datagram_only(router, sink)
    for version, far in (4, "203.0.113.1"), (6, "2001:db8:2::1"):
        ip_batch(source, f"route add {far} via {router.address(version)}")
        ip_batch(router, f"route add {far} via {sink.address(version)}")
        source.ping(far, "-M", "do", size=8000, check=False)
        assert path_mtu(source, far) == UD_MTU


def connecting_slowly(fabric, lost_reqs):
    a, b = fabric.hosts("ours", "ours")
    for version in both_versions:
        a.ping(b.address(version))
    a.adapter.fault("drop_cm_req", lost_reqs)
    a.set_mode("connected")
    return a, b


@each_version
def test_what_must_not_be_fragmented_waits_for_the_connection(fabric, version):
    a, b = connecting_slowly(fabric, lost_reqs=1)
    stats = a.stats()
    received = traffic.udp(a, b, b.address(version), count=8, size=30000, df="do")
    assert received.reordered == 0
    assert stats.delta()["tx_held"]
    assert transports(a.counters(), "udp") == {"rc"}
    assert path_mtu(a, b.address(version)) is None


def test_waiting_for_a_connection_is_bounded_in_bytes_and_time(fabric):
    a, b = connecting_slowly(fabric, lost_reqs="all")
    # What comes before the peer's work item has run is bounded by the socket's buffer instead.
    traffic.Endpoint(a, "udp-send", b.ipv4, count=160, size=65000, df="probe", gap_us=5000).wait()
    wait_for(lambda: a.stats()["tx_dropped"] >= 160, "every datagram to be given up")
    counted = a.stats()
    assert 0 < counted["tx_drop_hold_full"] < 160
    assert sum(counted[f"tx_drop_{reason}"]
               for reason in ("hold_full", "too_big", "no_connection")) == 160

    def told_the_path_mtu():
        a.ping(b, "-M", "do", size=8000, wait=1, check=False)
        return path_mtu(a, b.ipv4) == UD_MTU

    wait_for(told_the_path_mtu, "the path MTU, now that the peer does not answer")


def test_tcp_without_df_that_is_cut_up_repeats_no_ip_id(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    treat_as_datagram_only(a, b)
    b.run("ethtool -K ib0 gro off")
    watch, segment = packets.Watch(b), packets.tcp(a.ipv4, b.ipv4, 8000)
    packets.send(a, *(packets.ip(a.ipv4, b.ipv4, segment, IPPROTO_TCP, ident=n) for n in (1, 2, 3)))
    idents = [arrival.ident for arrival in watch.take(3 * 8000, IPPROTO_TCP)]
    assert len(set(idents)) == len(idents) == 12


@second_tier
def test_path_mtu_is_reported_if_a_peer_is_there_but_no_request_reaches_it(fabric):
    a, b = fabric.hosts("ours:connected", "ours")
    a.adapter.fault("drop_cm_req", "all")
    a.start(f"ping -n -i 0.2 {b.ipv4}")
    a.start(f"ping -n -i 0.2 -M do -s 8000 {b.ipv4}")
    wait_for(lambda: path_mtu(a, b.ipv4) == UD_MTU, "the path MTU")
