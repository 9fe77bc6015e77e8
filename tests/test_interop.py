# SPDX-License-Identifier: GPL-2.0
"""What must hold on every kind of adapter, between our hosts and the in-tree driver's.

The tests of a flavour share one fabric and run in this order: the first two need peers that have
never spoken, and the last one unloads the driver.
"""

from collections import namedtuple
from itertools import permutations

import pytest

from datapath import (CONNECTED_MTU, attached_groups, both_versions, connect, forget_path_mtus,
                      ip_batch, path_mtu, transports, treat_as_datagram_only)
from marks import everywhere, on
from tools.vm import FLAVOURS, traffic, wait_for

Site = namedtuple("Site", "a b plain_a plain_b")
# These differ most in the code that they run.
ON_EVERY_KERNEL = ("mlx", "hfi", "nosrq")
LARGEST_PING = CONNECTED_MTU - 28
STREAM_BYTES = 150000


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=everywhere if name in ON_EVERY_KERNEL else
                 on("6.12", "6.1", "6.12+swiotlb")) for name in FLAVOURS])
def flavour(request):
    return request.param


def four_hosts(fabric, flavour):
    site = Site(*fabric.hosts("ours", "ours", "intree", "intree", flavour=flavour))
    if flavour == "nolso":
        # The in-tree driver trusts the checksum flag that such an adapter ignores.
        for host in site.plain_a, site.plain_b:
            host.run("ethtool -K ib0 tx off")
    return site


def set_modes(hosts, *modes):
    for host, mode in zip(hosts, modes):
        if host.get("mode") != mode:
            ours = (host.driver, mode) == ("ours", "connected")
            host.set_mode(mode, CONNECTED_MTU if ours else None)


@pytest.fixture
def site(shared, flavour):
    site = shared(four_hosts, flavour)
    set_modes(site, *["connected"] * 4)
    return site


@pytest.fixture
def ud_mtu(flavour):
    return FLAVOURS[flavour].get("mtu", 2048) - 4


def test_first_large_ping_to_a_cold_peer_is_answered(site):
    before = site.a.counters()
    site.a.ping(site.b, size=16000)
    counted = before.delta()
    assert counted["ud_tx_arp"] and counted["sa_path"], "the peer was not cold"
    assert transports(counted, "fragment") == {"ud"}


def test_burst_to_a_cold_peer_waits_for_a_slow_sa(site):
    before = site.a.counters()
    site.a.adapter.fault("delay_sa_answer", 200)
    received = traffic.udp(site.a, site.plain_a, site.plain_a.ipv4, count=64, size=500)
    site.a.adapter.fault("clear_faults")
    assert before.delta()["sa_path"], "the peer was not cold"
    assert received.packets == 64


def carry_payloads(source, sink):
    """TCP and UDP over both IP versions. Returns what the sink's adapter counted."""
    before = sink.counters()
    # TCP goes first: the in-tree driver drops datagrams while it connects.
    for version in both_versions:
        traffic.tcp(source, sink, sink.address(version), STREAM_BYTES)
    for version in both_versions:
        traffic.udp(source, sink, sink.address(version), count=4, size=13, step=3001)
    return before.delta()


def check_direction(source, sink):
    if source.get("mode") == "connected":
        # Datagrams carry our traffic until the connection is up.
        wait_for(lambda: carry_payloads(source, sink)["rc_rx_bytes"] > STREAM_BYTES,
                 f"{source.name} to send to {sink.name} on a connection")
    else:
        counted = carry_payloads(source, sink)
        assert counted["ud_rx_bytes"] > 2 * STREAM_BYTES, (source.name, sink.name)


def test_payloads_arrive_intact_in_every_pairing(site):
    set_modes(site, "connected", "datagram", "connected", "datagram")
    for source, sink in permutations(site, 2):
        check_direction(source, sink)
    # What is left is like with like, where the two directions are the same case.
    for mode in "datagram", "connected":
        set_modes(site, *[mode] * 4)
        check_direction(site.a, site.b)
        check_direction(site.plain_a, site.plain_b)
    check_direction(site.b, site.a)


def test_each_kind_of_packet_takes_its_transport(site):
    a, b = site.a, site.b
    connect(a, b)
    ip_batch(a, "neigh flush dev ib0")
    before = a.counters()
    for version in both_versions:
        a.ping(b.address(version))
        traffic.tcp(a, b, b.address(version), 10000)
        traffic.udp(a, b, b.address(version))
    counted = before.delta()
    assert {kind: transports(counted, kind) for kind in ("arp", "icmp", "tcp", "udp")} == {
        "arp": {"ud"}, "icmp": {"ud"}, "tcp": {"rc"}, "udp": {"rc"}}
    # Two echo requests and a neighbour solicitation; that and the ARP request are multicast.
    assert counted["ud_tx_icmp"] >= 3 and counted["multicast_tx"] >= 2


def test_largest_ping_that_must_not_be_fragmented(site, flavour):
    pairs = [(site.a, site.b)]
    # With few SGEs, the in-tree driver's buffers are smaller than it says.
    if flavour != "smallsge":
        pairs += [(site.a, site.plain_a), (site.plain_a, site.a)]
    for source, sink in pairs:
        before = sink.counters()
        source.ping(sink, "-M", "do", size=LARGEST_PING)
        assert before.delta()["rc_rx_bytes"] >= CONNECTED_MTU


def test_mode_without_a_newline_gives_one_stable_size_limit(site, ud_mtu):
    a, b = site.a, site.b
    a.set("mode", "datagram")
    assert int(a.get("mtu")) == ud_mtu
    a.set("mode", "connected")
    assert (a.get("mode"), int(a.get("mtu"))) == ("connected", CONNECTED_MTU)
    for size in LARGEST_PING, ud_mtu - 28, ud_mtu - 27, 16384, LARGEST_PING + 1, LARGEST_PING:
        result = a.ping(b, "-M", "do", size=size, wait=20 if size <= LARGEST_PING else 0.01,
                        check=size <= LARGEST_PING)
        assert (f"mtu={CONNECTED_MTU}" in result.stderr) == (size > LARGEST_PING)


@pytest.mark.parametrize("group", ["239.1.2.3", "ff05::1:2:3"])
def test_large_multicast_is_delivered_the_first_time(site, group):
    first = traffic.join(site.a, site.b, group)
    members = [first, traffic.join(site.a, site.plain_a, group, port=first.port, id=1)]
    before = site.a.counters()
    traffic.Endpoint(site.a, "udp-send", group, port=first.port, id=2, count=2, size=8000,
                     step=57000).wait()
    for member in members:
        # All else is probes of 64 bytes.
        wait_for(lambda: (got := member.progress()).bytes - 64 * (got.packets - 2) == 73000,
                 "8,000 and 65,000 bytes")
        assert member.stop().corrupt == 0
    counted = before.delta()
    assert transports(counted, "fragment") == {"ud"}
    assert counted["multicast_tx"] >= counted["ud_tx_fragment"]


def test_datagram_only_peer_answers_large_pings_and_has_a_path_mtu(site, ud_mtu):
    a, b = site.a, site.b
    treat_as_datagram_only(a, b)
    a.ping(b, size=30000)
    assert path_mtu(a, b.ipv4) is None
    refused = a.ping(b, "-M", "do", size=30000, check=False)
    assert f"mtu = {ud_mtu}" in refused.stdout
    assert path_mtu(a, b.ipv4) == ud_mtu
    ip_batch(a, "neigh flush dev ib0 nud all")
    forget_path_mtus(a)


def test_unloading_under_traffic_leaves_no_verbs_object(site):
    a, b, plain, _ = site
    for source, sink in (a, b), (a, plain), (plain, b):
        traffic.Stream(source, sink, sink.ipv4, gap_us=5000)
    a.guest.rmmod("ipoib_ng")
    for host in a, b:
        left = host.counters()
        # The in-tree driver's unused interface has one UD QP here.
        assert (left["live_qp_rc"], left["live_qp_ud"], attached_groups(host)) == (0, 1, {})
        # The simulator reports any other object that outlives its adapter.
        host.adapter.unplug()
    a.guest.check()
