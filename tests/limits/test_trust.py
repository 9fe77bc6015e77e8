# SPDX-License-Identifier: GPL-2.0
"""No host or container can use up, turn off or take over what belongs to others."""

import struct
from dataclasses import replace

import pytest

from admin import assert_refused, idle_host
from crowd import Crowd
from datapath import RC_FLAG, address_flags
from marks import also_checked, second_tier, without_rdmavt
from packets import Watch
from recovery import Flow, build, qpns, wait_count
from tests.bed.soak import wire
from tests.bed.soak.peer import IPV4 as PEER_IPV4, Peer, Target
from tests.bed.soak.subnet import CHILD_PKEY, PARTITIONS
from tests.bed.vm import wait_for
from tests.bed.vm.tunnel import dig


@also_checked
@pytest.mark.parametrize("known", [True, pytest.param(False, marks=second_tier)])
def test_req_in_another_hosts_name_gets_none_of_its_traffic(fabric, known):
    a, b = build(fabric, "ours", "ours")
    peer, victim = Peer(fabric), Target.of(b)
    if known:
        Flow(a, b).wait("rc").finish()
    kept = qpns(b)
    claim = peer.request(Target.of(a), replace(peer.extended_offer(), qpn=victim.qpn),
                         as_guid=victim.guid)
    assert peer.wait("rep", "rej", on=claim).what == "rep"
    wait_for(lambda: a.stats()["cm_established"] == 1 + len(kept), "the claim to be accepted")
    Flow(a, b).wait("rc").finish(lossless=True)
    assert not peer.events("frame", on=claim)
    assert kept <= qpns(b)


@second_tier
@pytest.mark.parametrize("member", [True, False])
def test_req_that_arrives_in_another_partition_is_taken_only_from_a_member(fabric, member):
    fabric.subnet(PARTITIONS)
    host, = build(fabric, "ours")
    peer = Peer(fabric)
    assert fabric.guest.read(f"{peer.adapter.port}/pkeys/0") == "0xffff"
    # The CM's repeat of a REQ has the same contents, and the P_Key that its index has by then.
    peer.adapter.fault("drop_cm_req")
    peer.request(Target.of(host), peer.plain_offer(), as_guid=0 if member else 0xbad)
    wait_for(lambda: peer.adapter.counters()["faults_fired"], "the first REQ to be lost")
    peer.adapter.fault("pkey", f"0 {CHILD_PKEY:#x}")
    wait_for(lambda: host.stats()["cm_reject_pkey"] or qpns(host), "the REQ to be judged")
    assert bool(qpns(host)) == member and host.stats()["path_queries"]


def test_withdrawn_reqs_are_no_failure_of_this_hosts(fabric):
    host, = build(fabric, "ours")
    peer, stats, since = Peer(fabric), host.stats(), fabric.guest.mark()
    # The REQ is withdrawn while the host makes its QP, so that the CM refuses the REP.
    host.adapter.fault("delay_create_qp", 300)
    for _ in range(4):
        before = host.counters()
        peer.request(Target.of(host), peer.plain_offer())
        wait_count(before, "faults_fired")
        peer.restart()
        wait_for(lambda: not any(row["connections"]
                                 for row in host.run("ipoibctl --json peers ib0").json()),
                 "the REQ to be done with")
    host.adapter.fault("clear_faults")
    peer.wait("rep", on=peer.request(Target.of(host), peer.plain_offer()))
    assert address_flags(host) == RC_FLAG
    assert not stats.delta()["cm_failures"] and not fabric.guest.log(since, "cannot accept")


@also_checked
def test_port_with_many_qpns_cannot_take_the_connections_of_others(fabric):
    host, early, late = build(fabric, "ours:datagram", "ours", "ours")
    fabric.set_parameter("max_connections", 6)
    Flow(early, host).wait("rc").finish()
    kept, crowd = qpns(early), Crowd(fabric, host)
    for _ in range(10):
        crowd.connect(1, plain=True)
    assert qpns(early) == kept
    Flow(late, host).wait("rc").finish(lossless=True)
    assert qpns(early) == kept and address_flags(host) == RC_FLAG


@also_checked
def test_checksum_is_left_open_only_in_its_protocols_place(fabric):
    host, = build(fabric, "ours")
    peer, packets = Peer(fabric), wire.Packets(PEER_IPV4, host.ipv4)
    connection = peer.wait("rep", on=peer.request(Target.of(host), peer.extended_offer())).endpoint
    watch, stats = Watch(host), host.stats()
    for frame in (wire.described(packets.udp(), offset=2), wire.described(packets.tcp(), offset=2),
                  wire.described(packets.tcp(), start=40, offset=16),
                  wire.described(packets.udp(100), start=56), wire.described(packets.udp(101))):
        peer.send(connection, frame)
    assert [arrival.checksum == "partial" for arrival in watch.take(109)] == [False]
    assert stats.delta()["rx_drop_metadata"] == 4


@also_checked
def test_super_packet_is_segmented_if_its_reader_might_take_it_for_another_tunnel(fabric):
    """Else its contents could be forwarded with a checksum still to be written, anywhere."""
    host, = build(fabric, "ours")
    peer, packets = Peer(fabric), wire.Packets(PEER_IPV4, host.ipv4)
    connection = peer.wait("rep", on=peer.request(Target.of(host), peer.extended_offer())).endpoint
    dig("vxlan", [host], [host.ipv4], 1400, relay=PEER_IPV4)
    ethernet = bytes(12) + b"\x08\0"
    vxlan, either = b"\x08" + bytes(7) + ethernet, b"\x08\0\x65\x58" + bytes(36) + ethernet
    cases = [(4789, vxlan, True), (4789, either, False), (4790, vxlan, False)]
    if fabric.guest.config.kernel != "debug":
        fabric.guest.modprobe("fou")
        host.run("ip fou add port 4791 ipproto 47")
        cases.append((4791, vxlan, False))
    for port, header, whole in cases:
        watch, inner = Watch(host), packets.tcp()
        udp = struct.pack("!HHHxx", 9, port, 8 + len(header) + len(inner))
        peer.send(connection, packets.tunnelled(inner, wire.UDP, udp + header))
        states = [arrival.checksum for arrival in watch.take(len(inner))]
        assert ("partial" in states) == whole, (port, header)


@without_rdmavt
def test_only_the_host_changes_virtual_functions(fabric):
    host = idle_host(fabric, adapter={"vf": 1})
    host.run("ip link add link ib0 name kid type ipoib")
    changes = ("state disable", "node_guid 11:22:33:44:55:66:77:88")
    for change in changes:
        assert_refused(host, f"ip link set kid vf 0 {change}", "not supported")
        host.run(f"ip link set ib0 vf 0 {change}")

    container = host.start("exec unshare -Urn sh -c 'echo $$; exec sleep 600'")
    container.wait_output("\n")
    pid = int(container.stdout)
    host.run(f"ip link set ib0 netns {pid}")
    inside = f"nsenter -t {pid} -U -n ip link set ib0"
    host.run(f"{inside} mtu 1500")
    for change in changes:
        assert_refused(host, f"{inside} vf 0 {change}", "not permitted")


def test_dump_ends_after_the_highest_interface_index(fabric):
    host = idle_host(fabric)
    host.run("ip link add link ib0 name last index 2147483647 type ipoib")
    assert len(host.run("timeout 20 ipoibctl --json status").json()) == 2
    assert host.run("timeout 20 ipoibctl --json peers").json() == []
