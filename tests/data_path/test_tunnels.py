# SPDX-License-Identifier: GPL-2.0
"""TCP in tunnels: in super-packets between our hosts, and in segments everywhere else."""

import pytest

from datapath import Lan, both_versions, connect, stack_counters
from marks import every_kernel, on, others_in_full, second_tier, without_providers
from tests.bed.vm import traffic
from tests.bed.vm.tunnel import FAR_END, dig

SIZE = 1 << 18
INNER_MTU = 1400
# The kind, and the version of IP outside it.
USUAL = [("vxlan", 4), ("geneve", 6), ("sit", 4), ("gre-csum", 4)]
OTHERS = [("vxlan", 6), ("vxlan-nocsum", 4), ("geneve", 4), ("ipip", 4), ("gre", 4), ("gretap", 4),
          ("ip6tnl", 6), ("ip6gre", 6)]
each_tunnel = pytest.mark.parametrize("kind, outer", [
    pytest.param(*USUAL[0], marks=every_kernel),
    *(pytest.param(*tunnel, marks=others_in_full) for tunnel in USUAL[1:]),
    *(pytest.param(*tunnel, marks=[second_tier, others_in_full]) for tunnel in OTHERS)])


def routed_pair(fabric):
    """Two connected hosts. The second is also the router of an Ethernet without offloads."""
    a, b = fabric.hosts("ours", "ours", mode="connected", mtu=1500)
    # Else TCP sizes its packets by its rate, and so by the speed of the machine.
    a.sysctl("net.ipv4.tcp_min_tso_segs", 16)
    lan = Lan(fabric, b, a, mtu=1500)
    connect(a, b)
    return a, b, lan


def carry(kind, ends, addresses, whole_at=None, **options):
    """TCP of each version through a tunnel. The host `whole_at` must get super-packets of each."""
    versions = [4] if kind == "ipip" else both_versions
    stack = stack_counters(ends[1])
    dig(kind, ends, addresses, INNER_MTU)
    for version in versions:
        stats = whole_at and whole_at.stats()
        traffic.tcp(*ends, FAR_END[version], SIZE, **options)
        assert not whole_at or stats.delta()["rx_super_packets"]
    for end in ends:
        end.run("ip link del tun0")
    assert not any(count for name, count in stack.delta().items() if "CsumErrors" in name)


@each_tunnel
def test_tcp_in_a_tunnel_travels_in_super_packets(shared, kind, outer):
    a, b, _ = shared(routed_pair)
    carry(kind, (a, b), (a.address(outer), b.address(outer)), whole_at=b)
    assert not b.stats()["rx_dropped"]


@each_tunnel
def test_tunnel_routed_on_to_a_link_without_offloads_arrives_intact(shared, kind, outer):
    a, b, lan = shared(routed_pair)
    stack = stack_counters(b)
    carry(kind, (a, lan.shell), (a.address(outer), lan.address(outer)), whole_at=b)
    assert not stack.delta()["IpFragCreates"] and not stack.delta()["Icmp6OutPktTooBigs"]


@on("6.12", "6.1", full=["7.3", "debug"])
@pytest.mark.parametrize("peer, mode", [("intree", "connected"), ("ours", "datagram")])
def test_tunnel_is_segmented_for_any_other_path(fabric, peer, mode):
    a, b = fabric.hosts("ours", peer, mode=mode, mtu=1500)
    a.sysctl("net.ipv4.tcp_min_tso_segs", 16)
    for number, (kind, outer) in enumerate(USUAL):
        carry(kind, (a, b), (a.address(outer), b.address(outer)), sendfile=number % 2)
    assert max(b.counters()[f"{transport}_rx_largest"] for transport in ("rc", "ud")) <= 1504
    # A burst may find the in-tree ring dry.
    assert a.stats()["tx_dropped"] == a.stats()["tx_drop_closed"]


@on("6.12", "6.1", "7.3")
@without_providers("hfi1")
def test_merged_packets_that_are_routed_into_a_tunnel_get_good_checksums(fabric):
    """GRO makes them with a frag_list, which the stack splits before the driver sees them."""
    source, router, far = fabric.hosts("ours", "ours", "intree", mtu=2044)
    source.sysctl("net.ipv4.tcp_min_tso_segs", 44)
    router.sysctl("net.ipv4.ip_forward", 1)
    dig("vxlan", (router, far), (router.ipv4, far.ipv4), INNER_MTU)
    source.run(f"ip route add {FAR_END[4]} via {router.ipv4} mtu {INNER_MTU}")
    far.run(f"ip route add {source.ipv4} via 203.0.113.1")
    stack = stack_counters(far)
    traffic.tcp(source, far, FAR_END[4], 8 * SIZE)
    assert not any(count for name, count in stack.delta().items() if "CsumErrors" in name)
