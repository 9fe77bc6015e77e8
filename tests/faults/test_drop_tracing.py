# SPDX-License-Identifier: GPL-2.0
"""A drop is traced with its peer, and the kernel's own tracepoint gets a reason for it."""

import re

from datapath import connect, treat_as_datagram_only
from marks import on, second_tier
from recovery import set_neighbours
from tests.bed.soak import wire
from tests.bed.soak.peer import Peer, Target
from tests.bed.vm import traffic, wait_for

TRACING = "/sys/kernel/tracing"
ABSENT_IPV4, ABSENT = "192.0.2.77", f"00000077fe80{0xdeadbeef:028x}"
NOBODY = "00" * 20


class Trace:
    def __init__(self, fabric):
        self.guest = fabric.guest
        self.guest.write(f"{TRACING}/trace", "\n")
        for event in "ipoib/ipoib_drop", "skb/kfree_skb":
            fabric.override(f"{TRACING}/events/{event}/enable", 1)

    def expect(self, counter, peer, reason=None, slid=0):
        events = [rf"ipoib_drop: dev=ib0 reason={counter} len=\d+ peer={peer} slid={slid}\n"]
        if reason:
            events.append(rf"kfree_skb: .* reason: {reason}\n")
        for event in events:
            wait_for(lambda: re.search(event, self.guest.read(f"{TRACING}/trace") + "\n"), event)
        self.guest.write(f"{TRACING}/trace", "\n")


def without_flags(host):
    return "00" + host.get("address").replace(":", "")[2:]


def send(host, address, **options):
    traffic.Endpoint(host, "udp-send", address, **{"count": 1, "size": 64} | options).wait()


@on("6.12", "6.1", "7.3")
def test_packets_that_are_not_sent_name_their_destination_and_a_reason(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    connect(a, b)
    trace, peer = Trace(fabric), without_flags(b)

    a.run("sendframe ib0", stdin=f"80{peer[2:]}{wire.frame(bytes(40), 0x88b5).hex()}\n")
    trace.expect("tx_drop_protocol", peer, "UNHANDLED_PROTO")
    a.run("sendframe ib0", stdin=f"{peer}{wire.frame(b'').hex()}\n")
    trace.expect("tx_drop_malformed", NOBODY, "DEV_HDR")

    set_neighbours(a, {ABSENT_IPV4: bytes.fromhex(ABSENT).hex(":")})
    send(a, ABSENT_IPV4)
    trace.expect("tx_drop_no_path", ABSENT, "NEIGH_FAILED")

    a.adapter.fault("send_error_rc")
    send(a, b.ipv4)
    trace.expect("tx_error_completion", peer)

    treat_as_datagram_only(a, b)
    send(a, b.ipv4, size=3000, df="probe")
    trace.expect("tx_drop_too_big", peer, "PKT_TOO_BIG")

    a.adapter.fault("drop_sa_request", "all")
    send(a, "239.4.0.1")
    a.down()
    trace.expect("tx_drop_no_group", "00ffffffff12401bffff" + f"{0xf040001:020x}", "NEIGH_FAILED")


@second_tier
def test_bad_frames_name_their_sender(fabric, provider):
    host, = fabric.hosts("ours", mode="connected")
    peer, trace = Peer(fabric), Trace(fabric)
    frame = wire.frame(bytes(40), 0x88b5)

    connection = peer.request(Target.of(host), peer.plain_offer())
    peer.wait("rep", on=connection)
    peer.send(connection, frame)
    trace.expect("rx_drop_protocol", "00" + peer.address.hex()[2:])

    # A provider hands its datagrams to the stack unseen.
    if not provider:
        lid = fabric.guest.read(f"/sys/class/infiniband/{peer.adapter.name}/ports/1/lid")
        peer.send_datagram(Target.of(host), frame)
        trace.expect("rx_drop_protocol", f"{peer.qpn:08x}{0:032x}", slid=int(lid, 16))
    if not provider and not host.adapter.is_connectx:
        host.adapter.fault("fail_post_send", "all")
        send(host, "192.0.2.255")
        trace.expect("tx_error_post", host.get("broadcast").replace(":", ""), "DEV_READY")
