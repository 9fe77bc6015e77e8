# SPDX-License-Identifier: GPL-2.0
"""What must hold on every kind of adapter, between our hosts and the in-tree driver's.

The tests of a flavour share one fabric and run in this order: the first two need peers that have
never spoken, and the last one unloads the driver.
"""

from collections import Counter, namedtuple
from itertools import permutations

import pytest

from datapath import (CONNECTED_MTU, attached_groups, both_versions, connect, forget_path_mtus,
                      ip_batch, path_mtu, transports, treat_as_datagram_only)
from marks import checked_with_rdmavt, on, second_tier, with_providers, with_rdmavt
from tests.bed.vm import FLAVOURS, PLATFORM_CONFIGS, traffic, wait_for

Site = namedtuple("Site", "a b plain_a plain_b")
USUAL = ("6.12", "6.1", "6.12+swiotlb")
# A full run has each flavour on each stock kernel. hfi, like nocsum, has no checksum offload.
BOUNCED = ("6.12+swiotlb",)
CONFIGURATIONS = {"mlx": (*USUAL, "7.3", "debug", *PLATFORM_CONFIGS), "hfi": BOUNCED,
                  "nosrq": BOUNCED, "smallsge": BOUNCED, "nolso": ("6.12",),
                  "nocsum": BOUNCED}
OTHER_ADAPTERS = (with_providers, with_rdmavt, checked_with_rdmavt)
LARGEST_PING = CONNECTED_MTU - 28
STREAM_BYTES = 100000
DATAGRAMS = 4


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=[on(*CONFIGURATIONS[name], full=(*USUAL, "7.3")),
                              *(OTHER_ADAPTERS if name == "mlx" else [second_tier])])
    for name in CONFIGURATIONS])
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
            host.set_mode(mode)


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


def start_receivers(sink, senders, port):
    return [traffic.Endpoint(sink, "tcp-recv", port=port, count=2 * senders, bytes=STREAM_BYTES),
            *(traffic.Endpoint(sink, "udp-recv", sink.address(version), port=port,
                               count=DATAGRAMS * senders) for version in both_versions)]


def send_payloads(source, sinks, port, number):
    # TCP goes first: the in-tree driver drops datagrams while it connects.
    traffic.Endpoint(source, "tcp-send",
                     *(sink.address(version) for version in both_versions for sink in sinks),
                     port=port, bytes=STREAM_BYTES).wait()
    for version in both_versions:
        traffic.Endpoint(source, "udp-send", *(sink.address(version) for sink in sinks),
                         port=port, id=number, count=DATAGRAMS, size=13, step=3001).wait()


def exchange_payloads(pairs, port):
    """TCP and UDP over both IP versions for each (source, sink), on the source's transport."""
    sinks_of = {host: [sink for source, sink in pairs if source is host] for host, _ in pairs}
    for source, sink in pairs:
        if (source.driver, source.get("mode")) == ("ours", "connected"):
            connect(source, sink)
    before = {source: source.counters() for source in sinks_of}
    receivers = [receiver for sink, senders in Counter(sink for _, sink in pairs).items()
                 for receiver in start_receivers(sink, senders, port)]
    for number, (source, sinks) in enumerate(sinks_of.items()):
        send_payloads(source, sinks, port, number)
    for receiver in receivers:
        receiver.wait()
    for source, sinks in sinks_of.items():
        transport = {"connected": "rc", "datagram": "ud"}[source.get("mode")]
        counted = before[source].delta()
        assert counted[f"{transport}_tx_bytes"] > 2 * len(sinks) * STREAM_BYTES, source.name


def test_payloads_arrive_intact_in_every_pairing(site):
    a, b, plain_a, plain_b = site
    set_modes(site, "connected", "datagram", "connected", "datagram")
    exchange_payloads(list(permutations(site, 2)), port=5001)
    # What is left is like with like. Only our two-way connection has two different ends.
    set_modes(site, *["datagram"] * 4)
    exchange_payloads([(a, b), (plain_a, plain_b)], port=5002)
    set_modes(site, *["connected"] * 4)
    exchange_payloads([(a, b), (b, a), (plain_a, plain_b)], port=5003)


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
    for source, sink in (a, plain), (plain, b), (a, b):
        traffic.Stream(source, sink, sink.ipv4, gap_us=20000)
    a.guest.rmmod("ipoib_ng")
    for host in a, b:
        left = host.counters()
        # The in-tree driver's unused interface has one UD QP here.
        assert (left["live_qp_rc"], left["live_qp_ud"], attached_groups(host)) == (0, 1, {})
    # Any other object outlives its adapter when the fabric is reset, and the simulator reports it.
    a.guest.load("driver")
