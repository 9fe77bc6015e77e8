# SPDX-License-Identifier: GPL-2.0
"""A peer that stalls, dies, or comes back as a new host."""

import pytest

from marks import also_checked, checked, checked_in_full, second_tier, without_rdmavt
from recovery import Flow, build, qpns, wait_count, wait_gone
from tests.bed.vm import wait_for

pytestmark = checked


def use_transport(transport, *hosts):
    for host in hosts:
        if host.driver == "ours":
            host.set("cm_transport", transport)


@pytest.mark.parametrize("switch", [pytest.param("no_ack", marks=also_checked),
                                    pytest.param("rnr", marks=[checked_in_full, second_tier])])
def test_stalled_peer_does_not_hold_up_another(shared, switch):
    a, b, c = shared(build, "ours", "ours:datagram", "ours:datagram")
    bystander = Flow(a, c, gap_us=10000).wait("rc")
    kept = qpns(c)
    flood = Flow(a, b, burst=32, gap_us=100000).wait("rc")
    stats, old = a.stats(), qpns(b)
    before = b.counters()
    b.adapter.fault(switch, "all" if switch == "rnr" else 1)
    if switch == "rnr":
        wait_count(before, "rnr_naks_sent")
    bystander.wait("rc", count=20)
    wait_gone(b, old)
    b.adapter.fault("clear_faults")
    flood.wait("rc").finish()
    bystander.finish(lossless=True)
    assert qpns(c) == kept
    assert stats.delta()["tx_timeouts"] == 0


@pytest.mark.parametrize("transport", [pytest.param("rc", marks=also_checked),
                                       pytest.param("uc", marks=[checked_in_full, second_tier])])
def test_connection_to_a_dead_peer_is_closed_and_opened_when_it_revives(fabric, transport):
    a, b = build(fabric, "ours", "ours:datagram")
    use_transport(transport, a, b)
    flow = Flow(a, b).wait(transport)
    old, stale = qpns(a, transport), qpns(b, transport)
    b.adapter.fault("dead")
    wait_gone(a, old, transport)
    wait_count(a.counters(), "ud_tx_udp")
    b.adapter.fault("dead", 0)
    flow.wait(transport).finish()
    wait_gone(b, stale, transport)


@pytest.mark.parametrize("driver, transport", [
    ("ours", "rc"), pytest.param("ours", "uc", marks=[checked_in_full, second_tier]),
    pytest.param("intree", "rc", marks=checked_in_full)])
@without_rdmavt
def test_rebooted_peer_is_reached_at_its_new_qpn(fabric, driver, transport):
    a, b = build(fabric, "ours", f"{driver}:datagram")
    use_transport(transport, a, b)
    Flow(a, b).wait(transport).finish()
    old, address = qpns(a, transport), b.get("address")

    # A crash says no goodbye.
    b.adapter.fault("drop_cm_dreq", "all")
    before = b.counters()
    b.down()
    wait_count(before, "faults_fired")
    wait_for(lambda: not qpns(b, transport), "the peer to stop")
    b.adapter.unplug()
    b.adapter.plug()
    b.attach("datagram")
    use_transport(transport, b)
    fabric.bring_up(b)
    assert b.get("address") != address

    # Its own ARP request tells the new address. From then on nothing may be lost.
    wait_for(lambda: b.ping(a, wait=2, check=False).returncode == 0, "ARP to get through")
    Flow(a, b).wait(transport).finish(lossless=True)
    wait_gone(a, old, transport)
