# SPDX-License-Identifier: GPL-2.0
"""The simulator's LIDs, routes and virtual lanes, under the in-tree driver and the test peer."""

import re
from dataclasses import replace

import pytest
from pytest import approx

from marks import second_tier, with_connectx, with_rdmavt, without_providers
from tests.bed.parity import bed
from tests.bed.soak.peer import Peer, Target
from tests.bed.vm import Timing, traffic, wait_for
from tests.bed.vm.opensm import default_partition

# No protocol has this frame's type, so a host only counts it.
FRAME = bytes(1000)
# The in-tree driver names no QoS class, so this policy goes by the partition that it asks in.
PARTITIONS = default_partition() + "".join(
    f"Level{sl}={sl}, ipoib, mtu=4 : ALL=full;\n" for sl in (1, 2, 3))
POLICY = """qos-ulps
    default : 0
    any, pkey 0x1 : 1
    any, pkey 0x2 : 2
    any, pkey 0x3 : 3
end-qos-ulps
"""


def lid_of(host, offset):
    return replace(Target.of(host), lid=host.adapter.lid + offset)


def connect(peer, host, offset):
    connection = peer.request(lid_of(host, offset), peer.plain_offer())
    assert peer.wait("rep", "rej", on=connection).what == "rep"
    wait_for(lambda: not any(qp["state"] in ("RESET", "INIT", "RTR")
                             for qp in peer.adapter.table("qps") if qp["type"] == "rc"), "RTS")
    return connection


def add_children(hosts, sl):
    """Host N gets 198.51.SL.N in the partition that has that SL."""
    dev = f"ib0.800{sl}"
    for number, host in enumerate(hosts, 1):
        host.run(f"ip link add {dev} link ib0 type ipoib pkey 0x800{sl} mode connected")
        host.set_mtu(host.largest_mtu(), dev)
        host.add_address(f"198.51.{sl}.{number}/24", dev)
        host.up(dev)
    for host in hosts:
        host.wait_carrier(dev)


def sl_for_class(a, b, qos_class):
    record = a.guest.run(["saquery", "-C", a.adapter.name, "-t", 60_000, "PR", "--qos_class",
                          qos_class, "--slid", a.adapter.lid, "--dlid", b.adapter.lid]).stdout
    return int(re.search(r"\bsl\.+(\w+)", record)[1], 16)


@with_connectx
@with_rdmavt
@pytest.mark.parametrize("mode, transport", [("connected", "rc"), ("datagram", "ud")])
def test_every_lid_of_a_port_carries_traffic(fabric, mode, transport):
    fabric.subnet(lmc=2)
    a, b = fabric.hosts("intree", "intree", mode=mode)
    assert b.read(f"{b.adapter.port}/lid_mask_count") == "2"
    traffic.tcp(a, b, b.ipv4, size=1 << 18)
    assert b.counters()[f"{transport}_rx_bytes"] > 1 << 17
    peer = Peer(fabric)
    for offset in 1, 2, 3:
        if mode == "connected":
            peer.send(connect(peer, b, offset), FRAME * offset)
            assert str(b.adapter.lid + offset) in [qp["local_lid"] for qp in b.adapter.table("qps")]
        else:
            peer.send_datagram(lid_of(b, offset), FRAME + bytes(offset))
    sizes = [1000, 2000, 3000] if mode == "connected" else [1001, 1002, 1003]
    wait_for(lambda: [b.counters()[f"lid_{offset}_rx_bytes"] for offset in (1, 2, 3)] == sizes,
             "each LID to count its frame", 20)


def test_a_subnet_lasts_through_a_restart_and_not_through_a_reset(fabric):
    fabric.subnet(lmc=2, qos=True)
    process = fabric.sm.process
    fabric.reset()
    fabric.subnet(lmc=2, qos=True)
    assert fabric.sm.process is process
    fabric.sm.restart()
    fabric.sm.wait_master()
    a, b = fabric.hosts("intree", "intree")
    assert a.read(f"{a.adapter.port}/lid_mask_count") == "2"
    assert [sl_for_class(a, b, qos_class) for qos_class in range(4)] == [0, 1, 2, 0]
    fabric.reset()
    a, b = fabric.hosts("intree", "intree")
    assert a.read(f"{a.adapter.port}/lid_mask_count") == "0" and sl_for_class(a, b, 1) == 0


@pytest.mark.parametrize("timing", [Timing(), Timing(rate=1000)], ids=["instant", "timed"])
def test_a_cut_loses_what_goes_to_one_lid(fabric, timing):
    fabric.subnet(lmc=2)
    host, = fabric.hosts("intree", mode="connected", timing=timing)
    peer, other = Peer(fabric), Peer(fabric)
    doomed, spared, unanswered = (connect(peer, host, offset) for offset in (1, 2, 3))
    others = connect(other, host, 1)

    host.adapter.route(1, f"cut {peer.adapter.number}")
    with pytest.raises(OSError):
        peer.send(doomed, FRAME)
    peer.send(spared, FRAME)
    other.send(others, FRAME)
    before = host.counters()
    assert before["drop_cut"] and before["lid_1_rx_bytes"] == len(FRAME)

    host.adapter.route(1, "cut")
    other.send_datagram(lid_of(host, 1), FRAME)
    other.request(lid_of(host, 1), other.plain_offer())
    wait_for(lambda: before.delta()["drop_cut"] >= 2, "a datagram and a REQ to be lost", 20)
    assert not before.delta()["lid_1_rx_bytes"]
    # Subnet management still gets through.
    fabric.guest.run(f"smpquery -C sim0 -t 60000 nodedesc {host.adapter.lid + 1}")
    host.adapter.fault("clear_faults")
    other.send(others, FRAME)

    peer.adapter.route(3, f"cut {host.adapter.number}")
    with pytest.raises(OSError):
        peer.send(unanswered, FRAME)
    assert host.counters()["lid_3_rx_bytes"] == len(FRAME)
    peer.adapter.route(3, "ok")
    peer.send(spared, FRAME)

    for offset, what in (128, "cut"), (0, "cut 64"), (0, "soon"), (0, 10_000_001), (0, ""):
        with pytest.raises(OSError):
            host.adapter.route(offset, what)


def test_a_path_has_the_policys_sl_and_is_lost_without_a_lane(fabric):
    fabric.subnet(PARTITIONS, qos=POLICY)
    a, b = hosts = fabric.hosts("intree", "intree", mode="connected")
    add_children(hosts, 1)
    traffic.tcp(a, b, "198.51.1.2", size=1 << 18)
    assert b.counters()["sl_1_rx_bytes"] > 1 << 18
    assert {qp["sl"] for qp in a.adapter.table("qps") if qp["type"] == "rc"} == {"1"}

    # The hosts keep their paths, because this SM does not ask them to register again.
    fabric.sm.restart(qos_sl2vl="0,15", no_clients_rereg="TRUE")
    fabric.sm.wait_master()
    a.ping("198.51.1.2", wait=0.1, check=False)
    wait_for(lambda: a.counters()["drop_no_lane"], "a drop on VL 15", 20)
    a.ping(b)


@pytest.fixture
def counted(counted_fabric):
    yield bed.Bed(counted_fabric, "intree")
    counted_fabric.reset()


@without_providers
def test_senders_share_a_slowed_route_and_routes_share_their_port(counted):
    fabric = counted.fabric
    fabric.subnet(lmc=2)
    host, = counted.mixed("intree")
    host.adapter.set_timing(Timing(rate=40))
    peers = [Peer(fabric) for _ in range(8)]
    for offset in range(4):
        host.adapter.route(offset, 10)

    def mbits(*offsets):
        script = ""
        for peer, offset in zip(peers, offsets):
            request = f"/tmp/request-{peer.adapter.name}"
            fabric.guest.write(request, b"send %x\n" % connect(peer, host, offset) + bytes(60000))
            script += (f"for _ in {{1..4}}; do cat {request} "
                       f">/sys/kernel/debug/peer/{peer.adapter.name}; done &\n")
        start, end = counted.run(f"now; {script} wait; now")
        return len(offsets) * 4 * 60000 * 8 / (end - start) / 1000

    # A peer pauses between its messages, so it takes two to fill a route.
    assert mbits(1, 1) == approx(10, rel=0.05)
    assert mbits(*[0, 1, 2, 3] * 2) == approx(40, rel=0.05)
    host.adapter.set_timing(Timing(rate=20))
    assert mbits(0, 1, 2, 3) == approx(20, rel=0.05)


@without_providers
@pytest.mark.parametrize("slow", ["inbound", pytest.param("outbound", marks=second_tier),
                                  pytest.param("route", marks=second_tier)])
def test_a_high_lane_waits_for_one_packet_and_low_ones_share(counted, slow):
    counted.fabric.subnet(PARTITIONS, qos=POLICY)
    a, b = hosts = counted.mixed("intree", "intree")
    for host in hosts:
        host.adapter.set_timing(Timing())
        host.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
    for sl in 1, 2, 3:
        add_children(hosts, sl)
    if slow == "route":
        b.adapter.route(0, 10)
    else:
        (a if slow == "outbound" else b).adapter.set_timing(Timing(rate=10))
    *trips, first, second = counted.run("""
        ask() { on 1 traffic udp-ask count=8 gap_us=300 198.51.$1.2 | grep -v '{'; }
        flood() { on 1 traffic udp-send port=9 count=8 size=60000 $1 >/dev/null; }
        for address in 192.0.2.2 198.51.{1,2,3}.2; do warm 1 $address; done
        for address in 192.0.2.1 198.51.{1,2,3}.1; do warm 2 $address; done
        spawn 2 traffic udp-answer; sleep 0.05
        flood 192.0.2.2; flood 198.51.2.2; ask 1; ask 3
        sleep 0.4; counter 2 sl_0_rx_bytes; counter 2 sl_2_rx_bytes""")
    # At this rate a packet takes 1,640 microseconds. A low lane waits for both busy ones.
    assert 1000 < max(trips[:8]) < 1640 + 300 < max(trips[8:]) < 2 * 1640 + 300
    assert second == approx(first, abs=70_000) and 200_000 < first < 400_000
