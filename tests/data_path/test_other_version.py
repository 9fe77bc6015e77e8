# SPDX-License-Identifier: GPL-2.0
"""A release with another version of the wire extension, built from git, as a peer."""

import pytest

from admin import interfaces_of
from datapath import both_versions, connect, set_queues
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.tunnel import FAR_END, dig

SIZE = 1 << 20


@pytest.fixture
def pair(fabric):
    """A host on this driver and one on that release, which takes over the second's port."""
    fabric.use("production")
    new, old = fabric.hosts("ours", "ours", mode="connected", mtu=1500, up=False, addresses=False,
                            adapter={"netdev_channels": 65})
    fabric.guest.load("version-1", recv_queue_size=64)
    old.run("ip link set ib0 name unused")
    old.take(fabric.guest, *interfaces_of(fabric.guest, old.adapter.guid))
    old.set_mode("connected", 1500)
    for host in new, old:
        host.add_address(f"{host.ipv4}/24")
        host.add_address(f"{host.ipv6}/64")
        host.sysctl("net.ipv4.tcp_min_tso_segs", 64)
    fabric.bring_up(new, old)
    yield new, old
    fabric.end_processes()
    fabric.guest.rmmod("ipoib_v1")


@pytest.mark.parametrize("opener", ["new", "old"])
def test_both_directions_work_in_standard_ipoib(pair, opener):
    new, old = pair
    set_queues(64, new)
    new.set_offload_sizes(gso=8 * 65535, gro=8 * 65535)
    first, second = pair if opener == "new" else pair[::-1]
    second.set_mode("datagram", 1500)
    connect(first, second)
    second.set_mode("connected", 1500)
    dig("vxlan", pair, (new.ipv4, old.ipv4), mtu=1450)

    for source, sink in pair, pair[::-1]:
        stats, wire = sink.stats(), sink.counters()
        for version in both_versions:
            traffic.tcp(source, sink, sink.address(version), SIZE)
        traffic.udp(source, sink, sink.ipv4, count=80, size=1400, gso=1, burst=40)
        traffic.udp(source, sink, sink.ipv4, count=100, size=12, step=1)
        traffic.tcp(source, sink, FAR_END[4] if sink is old else "203.0.113.1", SIZE // 4)
        assert wire.delta()["rc_rx_bytes"] > 2 * SIZE and not wire.delta()["rc_rx_reserved"]
        assert not stats.delta()["rx_dropped"] and not stats.delta()["rx_errors"]

    def capabilities():
        peers = new.run("ipoibctl --json peers").json()
        return [each["capabilities"] for peer in peers for each in peer["connections"]
                if each["state"] == "established"]

    assert not any(wait_for(capabilities, "a connection"))
