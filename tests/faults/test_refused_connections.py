# SPDX-License-Identifier: GPL-2.0
"""Connections from another driver that cannot be accepted, or cannot be kept."""

import pytest

from datapath import RC_FLAG, address_flags
from marks import checked
from recovery import build, restart, wait_count, wait_qps
from tests.bed.soak import wire
from tests.bed.soak.peer import IPV4 as PEER_IPV4, Peer, Target
from tests.bed.vm import wait_for

pytestmark = checked
NO_RESOURCES = 3


def host_and_peer(fabric):
    host, = build(fabric, "ours:datagram")
    return host, Peer(fabric)


@pytest.fixture
def scene(shared):
    return shared(host_and_peer)


def request(host, peer):
    return peer.wait("rep", "rej", on=peer.request(Target.of(host), peer.plain_offer()))


def test_rc_flag_is_withdrawn_each_time_that_three_requests_are_refused(scene):
    host, peer = scene
    stats = host.stats()
    host.adapter.fault("fail_create_qp", "all")
    for _ in range(2):
        for _ in range(3):
            assert address_flags(host) == RC_FLAG
            answer = request(host, peer)
            assert (answer.what, answer.value) == ("rej", NO_RESOURCES)
        wait_for(lambda: not address_flags(host), "the RC flag to go")
        # Else the flag stays away for 30 s.
        restart(host)
    host.adapter.fault("clear_faults")
    assert stats.delta()["cm_reject_resources"] == 6


def test_message_above_the_receive_size_is_counted_and_ends_only_its_connection(scene):
    host, peer = scene
    frame = wire.frame(wire.Packets(PEER_IPV4, host.ipv4).udp())
    stats = host.stats()
    with pytest.raises(OSError):
        peer.send(request(host, peer).endpoint, frame.ljust(70000, b"\0"))
    assert "exceed the buffer" in host.guest.take_reports()[0]
    wait_qps(host, 0)
    counted = stats.delta()
    assert (counted["rx_error_completion"], counted["rx_errors"]) == (1, 1)
    assert counted["rc_rx_packets"] == 0
    peer.send(request(host, peer).endpoint, frame)
    wait_count(stats, "rc_rx_packets")
