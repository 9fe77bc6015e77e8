# SPDX-License-Identifier: GPL-2.0
"""Malformed and unusual input, from the test peer and from a packet socket."""

import re
import struct
import time
from dataclasses import replace

import pytest

from datapath import stack_counters
from marks import on
from tests.bed.soak import wire
from tests.bed.soak.peer import IPV4 as PEER_IPV4, UC, UD_ID, Peer, Target
from tests.bed.soak.subnet import CHILD_PKEY, PARTITIONS
from tests.bed.vm import traffic, wait_for

pytestmark = on("6.12", "debug", full=["6.1", "s390x"])
big_endian_too = on("6.12", "debug", "s390x", full=["6.1"])

INVALID_SERVICE_ID, INVALID_TRANSPORT, INVALID_GID, INVALID_MTU, CONSUMER = 8, 9, 12, 26, 28
OUR_RECEIVE_SIZE = 65524
EVERYTHING = wire.OFFLOADS | wire.MULTIQUEUE
SNMP = "/proc/thread-self/net/snmp"
LOG_BURST, LOG_INTERVAL = 10, 5
FAILURE = re.compile(r"[rt]x_(drop|error)_|cm_reject_")


class Scene:
    """One host of ours, and the test peer."""

    def __init__(self, fabric):
        fabric.subnet(PARTITIONS)
        self.fabric = fabric
        self.host, = fabric.hosts("ours", mode="connected", adapter={"ports": 2})
        # With two queues, a sender that moved to another CPU would leave its first connection.
        self.host.run("ethtool -L ib0 combined 1")
        self.peer = Peer(fabric)
        self.target = Target.of(self.host)
        self.packets = wire.Packets(PEER_IPV4, self.host.ipv4)
        # The host's "port unreachable" answers would mix with the frames that a test expects.
        self.host.run("ip rule add ipproto 1 blackhole")

    def begin(self):
        """To the host, the peer is now an interface that it has never heard of."""
        self.peer.restart()
        lladdr = self.peer.address.hex(":")
        self.host.run(f"ip neigh replace {PEER_IPV4} lladdr {lladdr} dev ib0 nud permanent")
        self.stats = self.host.stats()

    def failures(self):
        return {name: count for name, count in self.stats.delta().items()
                if count and FAILURE.match(name)}

    def dropped(self, direction="rx"):
        return int(self.host.get(f"statistics/{direction}_dropped"))

    def udp_counter(self, name="NoPorts"):
        names, values = (line.split() for line in self.host.read(SNMP).splitlines()
                         if line.startswith("Udp:"))
        return int(values[names.index(name)])

    def send(self, endpoint, frame):
        if endpoint == UD_ID:
            self.peer.send_datagram(self.target, frame)
        else:
            self.peer.send(endpoint, frame)

    def deliver(self, endpoint, frame=None, counter="NoPorts", after=(), datagrams=1):
        """The frame must reach UDP, and none of those that it comes `after` may."""
        goal = self.udp_counter(counter) + datagrams
        for each in (*after, frame or wire.frame(self.packets.udp())):
            self.send(endpoint, each)
        wait_for(lambda: self.udp_counter(counter) >= goal, f"UDP to count {counter}")
        assert self.udp_counter(counter) == goal

    def answer(self, offer, target=None, **options):
        connection = self.peer.request(target or self.target, offer, **options)
        return self.peer.wait("rep", "rej", on=connection)

    def connect(self, offer, **options):
        """Returns the connection and the host's offer."""
        answer = self.answer(offer, **options)
        assert answer.what == "rep", answer
        return answer.endpoint, wire.Offer.parse(answer.data)

    def start_sending(self, size=500):
        return traffic.Endpoint(self.host, "udp-send", PEER_IPV4, size=size, gap_us=100000)

    def frames(self, endpoint, count=3):
        wait_for(lambda: len(self.peer.events("frame", on=endpoint)) >= count,
                 f"frames on the peer's endpoint {endpoint}")
        return self.peer.events("frame", on=endpoint)


@pytest.fixture
def scene(shared):
    scene = shared(Scene)
    scene.begin()
    return scene


def flags_of(frames):
    return {int.from_bytes(frame.data[2:4], "big") for frame in frames}


def unknown_extensions(peer):
    return [replace(peer.extended_offer(), **change)
            for change in ({"version": 2}, {"version": 4}, {"magic": b"IPOY"})]


def test_short_frames_and_unknown_ethertypes_are_counted_and_dropped(scene):
    bad = wire.bad_frames(scene.packets)
    endpoints = [UD_ID, scene.connect(scene.peer.plain_offer())[0],
                 scene.connect(scene.peer.extended_offer())[0]]
    for endpoint in endpoints:
        scene.deliver(endpoint, after=sum(bad.values(), []))
    # A provider hands its datagrams to the stack unseen.
    seen = len(endpoints) - ("netdev" in scene.host.adapter.options)
    assert scene.failures() == {name: len(frames) * seen for name, frames in bad.items()}


def test_keepalive_follows_a_streak_of_small_packets_but_not_a_few(scene):
    def kinds_after(count):
        scene.begin()
        connection, _ = scene.connect(scene.peer.extended_offer())
        probe = scene.start_sending(size=3000)
        scene.frames(connection, 1)
        probe.process.kill()
        traffic.Endpoint(scene.host, "udp-send", PEER_IPV4, count=count, size=64,
                         gap_us=1000).wait()
        # The peer's work item, which sends the keepalive, runs once a second.
        time.sleep(2.5)
        return flags_of(scene.peer.events("frame", on=connection))

    wait_for(lambda: wire.KEEPALIVE in kinds_after(20), "a keepalive")
    assert wire.KEEPALIVE not in kinds_after(8)


@pytest.mark.parametrize("end", ["silence", "close", "endless"])
def test_train_that_breaks_off_is_delivered_as_far_as_it_came(scene, end):
    connection, _ = scene.connect(scene.peer.extended_offer())
    scene.deliver(connection)
    part = wire.described(scene.packets.tcp(), offset=16, gso=wire.GSO_TCP, size=100,
                          flags=wire.MORE)
    parts, stack = 21 if end == "endless" else 3, stack_counters(scene.host)
    for _ in range(parts):
        scene.send(connection, part)
    wait_for(lambda: scene.stats.delta()["rc_rx_packets"] > parts, "the parts")
    # Eight at most are held, and the ninth that ended their wait may still be in GRO.
    assert end != "endless" or stack.delta()["TcpInSegs"] >= 9
    if end == "close":
        scene.peer.restart()
    wait_for(lambda: stack.delta()["TcpInSegs"] == parts, "all that came", 20)
    assert not any(name.startswith("rx_") for name in scene.failures())


def test_wrong_requests_are_counted_and_rejected_with_a_reason(scene):
    host, good = scene.host, scene.peer.plain_offer()
    port2 = f"/sys/class/infiniband/{host.adapter.name}/ports/2"
    wait_for(lambda: host.guest.read(f"{port2}/state").endswith(": ACTIVE"), "the second port")
    other_port = replace(scene.target, lid=int(host.guest.read(f"{port2}/lid"), 16),
                         guid=scene.target.guid + 1)
    cases = [("port", INVALID_GID, good, {"target": other_port}),
             ("pkey", CONSUMER, good, {"pkey": CHILD_PKEY}),
             ("transport", INVALID_TRANSPORT, good, {"qp_type": UC}),
             *(("address", CONSUMER, replace(good, qpn=qpn), {}) for qpn in (0, 1, 0xffffff)),
             *(("size", INVALID_MTU, good, {"path_mtu": code}) for code in (0, 5, 15)),
             *(("size", CONSUMER, replace(good, size=size), {}) for size in (0, 71, 0xffffffff))]
    expected = {}
    for cause, reason, offer, options in cases:
        answer = scene.answer(offer, **options)
        assert (answer.what, answer.value) == ("rej", reason), (cause, offer)
        assert wire.Offer.parse(answer.data) == wire.Offer(scene.target.qpn, OUR_RECEIVE_SIZE)
        expected[f"cm_reject_{cause}"] = expected.get(f"cm_reject_{cause}", 0) + 1
    assert scene.failures() == expected

    # The limits themselves are fine, and the byte before the QPN is reserved.
    for change in ({"size": 72}, {"size": 1 << 20}, {"qpn": good.qpn | 0xff << 24}):
        scene.deliver(scene.connect(replace(good, **change))[0])


def test_both_service_ids_are_accepted_and_no_other(scene):
    for service in (wire.SERVICE_LINUX, wire.SERVICE_RFC):
        connection, offer = scene.connect(scene.peer.plain_offer(), service=service)
        assert offer == wire.Offer(scene.target.qpn, OUR_RECEIVE_SIZE)
        scene.deliver(connection)
    answer = scene.answer(scene.peer.plain_offer(), service=0x11 << 56)
    assert (answer.what, answer.value) == ("rej", INVALID_SERVICE_ID)


def test_the_rfc_service_id_is_tried_after_a_rejection(scene):
    peer = scene.peer
    before = peer.adapter.counters()
    peer.listen(peer.plain_offer(), wire.SERVICE_RFC)
    scene.start_sending()
    request = peer.wait("req")
    assert request.value == wire.SERVICE_RFC | peer.qpn
    assert before.delta()["cm_rej"] >= 1
    assert flags_of(scene.frames(request.endpoint)) == {0}
    assert scene.stats.delta()["cm_failures"] == 0


def test_reserved_bits_are_ignored_from_a_plain_peer(scene):
    for endpoint in (UD_ID, scene.connect(scene.peer.plain_offer())[0]):
        for flags in (wire.META, wire.VERIFIED, wire.KEEPALIVE, 0xffff):
            scene.deliver(endpoint, wire.frame(scene.packets.udp(), flags=flags))
        damaged = wire.frame(scene.packets.udp(damaged=True), flags=wire.VERIFIED)
        scene.deliver(endpoint, damaged, counter="InCsumErrors")
    assert scene.failures() == {}


def test_a_request_with_an_unknown_extension_gets_plain_behaviour(scene):
    connections = []
    for unknown in unknown_extensions(scene.peer):
        connection, offer = scene.connect(unknown)
        assert offer == wire.Offer(scene.target.qpn, OUR_RECEIVE_SIZE)
        scene.deliver(connection, wire.frame(scene.packets.udp(), flags=wire.META))
        connections.append(connection)
    scene.start_sending()
    assert flags_of(scene.frames(UD_ID, len(connections) + 5)) == {0}
    assert not any(scene.peer.events("frame", on=connection) for connection in connections)


def test_unknown_flags_are_left_out_of_the_agreement(scene):
    connection, offer = scene.connect(replace(scene.peer.extended_offer(), flags=0xfe))
    assert (offer.magic, offer.version, offer.flags) == (wire.MAGIC, wire.VERSION, EVERYTHING)
    scene.start_sending()
    wait_for(lambda: wire.VERIFIED in flags_of(scene.peer.events("frame", on=connection)),
             "a frame with a flag")


def test_a_reply_with_an_unknown_extension_gets_plain_behaviour(scene):
    peer = scene.peer
    peer.listen(unknown_extensions(peer)[0])
    scene.start_sending(size=20)
    request = peer.wait("req")
    assert wire.Offer.parse(request.data).flags == EVERYTHING
    frames = scene.frames(request.endpoint)
    assert flags_of(frames) == {0}
    for frame in frames:
        addresses, datagram = frame.data[16:24], frame.data[24:]
        pseudo = addresses + struct.pack("!HH", wire.UDP, len(datagram))
        assert wire.checksum(pseudo + datagram) == b"\xff\xff"


@big_endian_too
def test_what_the_host_sends_has_the_bytes_of_the_wire_extension(scene):
    """Both ends of other tests share a byte order, in which a mistake would cancel out."""
    peer = scene.peer
    peer.listen(peer.extended_offer())
    scene.start_sending(size=20)
    request = peer.wait("req")
    assert request.value == 0x10 << 56 | peer.qpn
    private = request.data[:16].hex(" ", 4).split()
    assert private[:3] == [f"{scene.target.qpn:08x}", "0000fff4", "49504f58"]
    assert re.fullmatch("03..0600", private[3])
    assert scene.frames(request.endpoint)[0].data[:5].hex(" ", -4) == "08000002 45"

    scene.fabric.end_processes()
    traffic.Endpoint(scene.host, "udp-send", PEER_IPV4, count=3, size=300, gso=1, burst=3).wait()
    assert wait_for(lambda: [frame.data[:12].hex(" ", 4) for frame in peer.events("frame")
                             if frame.value > 900]) == ["08000001 0300012c 00140006"]


def test_a_reply_with_a_bad_size_is_rejected_and_datagrams_carry_on(scene):
    peer = scene.peer
    peer.listen(replace(peer.plain_offer(), size=4))
    scene.start_sending()
    assert peer.wait("rej", "rtu").value == CONSUMER
    scene.frames(UD_ID, len(peer.events("frame")) + 3)
    assert {frame.endpoint for frame in peer.events("frame")} == {UD_ID}
    assert set(scene.failures()) == {"cm_reject_size"}


@big_endian_too
def test_malformed_metadata_is_counted_and_dropped(scene):
    connection, _ = scene.connect(scene.peer.extended_offer())
    good = wire.described(scene.packets.udp(damaged=True))
    cases = wire.bad_metadata(scene.packets)
    for name, frame in cases.items():
        before = scene.dropped()
        scene.deliver(connection, good, after=[frame])
        assert scene.dropped() == before + 1, name
    scene.send(connection, scene.packets.tunnelled(scene.packets.tcp()))
    scene.deliver(connection, wire.described(scene.packets.udp(400), gso=wire.GSO_UDP, size=100),
                  datagrams=4)
    assert scene.failures() == {"rx_drop_metadata": len(cases)}
    assert scene.stats.delta()["rx_super_packets"] == 2
    assert not scene.peer.events("dreq")


def test_metadata_is_dropped_unless_offloads_were_agreed(scene):
    udp = scene.packets.udp(400)
    frames = [wire.described(udp, gso=wire.GSO_UDP, size=100), wire.described(udp),
              wire.frame(udp, flags=wire.VERIFIED), scene.packets.tunnelled(scene.packets.tcp())]
    connection, _ = scene.connect(replace(scene.peer.extended_offer(), flags=wire.MULTIQUEUE))
    scene.deliver(connection, after=frames)
    assert scene.failures() == {"rx_drop_metadata": len(frames)}


@big_endian_too
def test_bundles_are_taken_apart_up_to_their_limits(scene):
    connection, _ = scene.connect(scene.peer.extended_offer())
    small = [wire.frame(scene.packets.udp(size)) for size in (*range(14), 223)]
    for frames, good, bad in [
            ([*small, wire.described(scene.packets.udp(3000))], 16, 0),
            ([small[0], wire.described(scene.packets.udp(), start=4), small[1]], 2, 1),
            ([*small, *small[:2]], 15, 1)]:
        goal, dropped = scene.udp_counter() + good, scene.dropped()
        scene.send(connection, wire.bundle(*frames))
        wait_for(lambda: (scene.udp_counter(), scene.dropped()) == (goal, dropped + bad),
                 f"{good} of {len(frames)} frames")


def test_data_before_the_rtu_is_received(scene):
    before = scene.peer.adapter.counters()
    connection, _ = scene.connect(scene.peer.plain_offer(), withhold_rtu=True)
    scene.deliver(connection)
    wait_for(lambda: scene.stats.delta()["cm_established"] == 1, "data to stand in for the RTU")
    assert before.delta()["cm_rtu"] == 0


def test_a_smaller_receive_size_is_honoured(scene):
    peer = scene.peer
    peer.listen(replace(peer.plain_offer(), size=1504))
    scene.start_sending(size=4000)
    frames = scene.frames(peer.wait("req").endpoint, 3)
    assert [frame.value for frame in frames[:3]] == [1504, 1504, 4 + 20 + 4008 - 2 * 1480]


def test_half_open_connections_are_bounded(scene):
    peer, limit = scene.peer, 3
    established, _ = scene.connect(peer.plain_offer())
    scene.deliver(established)
    parameter = f"/sys/module/{scene.fabric.module}/parameters/max_half_open"
    usual = scene.host.guest.read(parameter)
    scene.fabric.set_parameter("max_half_open", limit)
    opened = []
    for _ in range(limit + 3):
        opened.append(scene.connect(peer.plain_offer(), withhold_rtu=True)[0])
        if len(opened) > limit:
            peer.wait("rej", on=opened[-limit - 1])
    # The driver's own deadline would close them too, but counts no eviction.
    assert scene.stats.delta()["cm_evictions"] == 3
    for connection in (established, opened[-1]):
        scene.deliver(connection)
    scene.host.guest.write(parameter, usual)


def test_log_lines_are_rate_limited(scene):
    guest, bad = scene.host.guest, replace(scene.peer.plain_offer(), size=0)
    since, start, sent = guest.mark(), time.monotonic(), 0

    def lines_after_a_burst():
        nonlocal sent
        for connection in [scene.peer.request(scene.target, bad) for _ in range(5 * LOG_BURST)]:
            scene.peer.wait("rej", on=connection)
            sent += 1
        return [line for line in guest.log(since) if "rejected a REQ" in line]

    # Earlier tests may have used up this interval's lines.
    lines = wait_for(lines_after_a_burst, "a log line")
    assert "receive size" in lines[0]
    assert len(lines) <= LOG_BURST * (2 + (time.monotonic() - start) // LOG_INTERVAL)
    assert scene.failures() == {"cm_reject_size": sent}


def test_malformed_frames_from_a_packet_socket_are_counted_and_dropped(scene):
    to_peer = b"\0" + scene.peer.address[1:]
    packets = wire.Packets(scene.host.ipv4, PEER_IPV4)
    udp = packets.udp()
    malformed = [wire.frame(b""), wire.frame(udp[:19]), wire.frame(b"\x44" + udp[1:]),
                 wire.frame(b"\x65" + udp[1:]), wire.frame(b"\x4f" + udp[1:40]),
                 wire.frame(udp, wire.IPV6), wire.frame(b"\x60" + bytes(38), wire.IPV6),
                 wire.frame(b"\x60" + bytes(43), wire.IPV6),
                 # Too large for UD, and shorter than its header says.
                 wire.frame(packets.udp(5000)[:4000])]
    cases = {
        "tx_drop_malformed": [to_peer + frame for frame in malformed],
        "tx_drop_protocol": [to_peer + wire.frame(udp, kind) for kind in (0, 0x88b5)],
        "tx_drop_address": [qpn.to_bytes(4, "big") + to_peer[4:] + wire.frame(udp)
                            for qpn in (0, 1, 0xffffff)],
    }
    frames = [*sum(cases.values(), []), to_peer + wire.frame(udp, flags=0xffff)]
    scene.host.run("sendframe ib0", stdin="".join(f"{frame.hex()}\n" for frame in frames))
    arrived, = scene.frames(UD_ID, 1)
    assert (arrived.value, arrived.data) == (4 + len(udp), wire.frame(udp)[:len(arrived.data)])
    assert scene.failures() == {name: len(frames) for name, frames in cases.items()}
