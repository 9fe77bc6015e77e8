# SPDX-License-Identifier: GPL-2.0
"""RARP and TIPC, which the link carries besides IP and ARP."""

import pytest

from marks import checked
from recovery import Flow, build, wait_count
from tests.bed.soak import wire
from tests.bed.vm import wait_for

pytestmark = checked
RARP, TIPC = 0x8035, 0x88ca


def beside_in_tree(fabric):
    a, plain = build(fabric, "ours", "intree")
    Flow(a, plain).wait("rc").finish()
    Flow(plain, a).wait("rc").finish()
    return a, plain


def send(source, address, ethertype, payload):
    frame = wire.frame(payload, ethertype)
    source.run("sendframe ib0", stdin=f"{address.replace(':', '')}{frame.hex()}\n")


@pytest.mark.parametrize("ethertype, transport", [(RARP, "ud"), (TIPC, "rc")], ids=["rarp", "tipc"])
def test_frames_pass_to_and_from_an_in_tree_host(shared, ethertype, transport):
    hosts = shared(beside_in_tree)
    payload = bytes(n % 251 for n in range(1500))
    for source, sink in hosts, reversed(hosts):
        listener = sink.start(["recvframe", "ib0", hex(ethertype)])
        listener.wait_output("ready")
        before = source.counters()
        send(source, sink.get("address"), ethertype, payload)
        assert bytes.fromhex(listener.wait().stdout) == payload
        wait_for(lambda: before.delta()[f"{transport}_tx_bytes"] > len(payload), transport)


def test_frame_that_is_too_large_for_a_datagram_is_dropped(shared):
    a, plain = shared(beside_in_tree)
    stats, before = a.stats(), a.counters()
    send(a, "00" + plain.get("address")[2:], TIPC, bytes(3000))
    wait_count(stats, "tx_drop_too_big")
    assert before.delta()["ud_tx_bytes"] < 2000
