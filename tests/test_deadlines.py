# SPDX-License-Identifier: GPL-2.0
"""Times that are promised. The clock counts instructions, so a busy machine cannot break them."""

import re

import pytest

from marks import on
from recovery import Flow, build, introduce, move_to_lids, wait_count
from tools.vm import Config, Fabric, Guest, traffic, wait_for

# It boots a guest of its own, so it runs beside a configuration with few tests.
pytestmark = on("7.3")


@pytest.fixture(scope="module")
def counted_fabric():
    with Guest(Config(icount=True, skip_idle=False)) as guest:
        yield Fabric(guest)


@pytest.fixture
def fabric(counted_fabric):
    yield counted_fabric
    counted_fabric.reset()


def now(guest):
    return float(guest.run("date +%s.%N").stdout)


def test_link_goes_down_within_2_s_while_the_sa_is_silent(fabric):
    a, b = build(fabric, "ours", "ours")
    traffic.tcp(a, b, b.ipv4, 1 << 16)
    a.adapter.fault("drop_sa_request", "all")
    before = a.counters()
    traffic.Endpoint(a, "udp-recv", "239.1.2.4")
    wait_count(before, "sa_join")
    start, end = a.run("date +%s.%N; ip link set ib0 down; date +%s.%N").stdout.split()
    assert float(end) - float(start) < 2

    a.adapter.fault("drop_sa_request", 0)
    fabric.bring_up(a)


def test_peer_with_a_new_lid_is_reached_within_5_s(fabric):
    a, b = build(fabric, "ours", "ours")
    introduce(a, b)
    ping = a.start(f"stdbuf -oL ping -nD -i 0.1 {b.ipv4}")
    ping.wait_output("bytes from")
    move_to_lids(fabric, {b: 900})
    moved = now(fabric.guest)

    def replies():
        stamps = re.findall(r"\[([\d.]+)\] \d+ bytes from", ping.stdout)
        return [float(stamp) for stamp in stamps if float(stamp) > moved]

    assert wait_for(replies, "a reply from the new LID")[0] - moved < 5
    assert b.adapter.lid == 900


def test_rejected_requests_back_off(fabric):
    a, b = build(fabric, "ours", "ours:datagram")
    a.adapter.fault("reject_req", "all")
    before, start = a.counters(), now(a)
    flow = Flow(a, b)
    wait_count(before, "cm_req", 4)
    assert now(a) - start > 0.25 + 0.5 + 1 - 0.05
    a.adapter.fault("reject_req", 0)
    flow.wait("rc").finish(lossless=True)
