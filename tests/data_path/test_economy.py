# SPDX-License-Identifier: GPL-2.0
"""Work and memory that the data path saves, counted by the adapter and by the stack."""

import re

import pytest

from datapath import both_versions, connect, stack_counters, treat_as_datagram_only
from marks import without_providers, without_rdmavt
from recovery import ud_buffers
from tests.bed.vm import traffic, wait_for

RING, IDLE_BUFFERS = 256, 32
TRACING = "/sys/kernel/tracing"


def datagram_only_pair(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    treat_as_datagram_only(a, b)
    a.ping(b)
    return a, b


@pytest.fixture
def pair(shared):
    return shared(datagram_only_pair)


@without_providers
@without_rdmavt
def test_fragments_share_doorbells_and_completions(pair):
    a, b = pair
    before, stats = a.counters(), a.stats()
    traffic.udp(a, b, b.ipv4, count=4, size=65000)
    counted = before.delta()
    assert counted["ud_tx_fragment"] == 4 * 33
    assert counted["doorbells"] <= counted["signalled_sends"] < 33
    assert 0 < stats.delta()["tx_doorbells"] < 33


@without_providers("hfi1")
def test_tcp_segments_are_merged_before_the_stack_sees_them(pair):
    a, b = pair
    before, stack = b.counters(), stack_counters(b)
    traffic.tcp(a, b, b.ipv4, 1 << 20)
    assert 0 < 4 * stack.delta()["IpInDelivers"] < before.delta()["ud_rx_tcp"]


@without_providers("mlx5", "hfi1")
@pytest.mark.parametrize("version", both_versions)
def test_the_driver_merges_tcp_segments_before_gro_gets_them(fabric, version):
    """GRO would merge the segments too, so only what enters GRO shows the driver's part."""
    a, b = datagram_only_pair(fabric)
    fabric.guest.write(f"{TRACING}/trace", "\n")
    fabric.override(f"{TRACING}/events/net/napi_gro_receive_entry/enable", 1)

    def merged():
        traffic.tcp(a, b, b.address(version), 1 << 17)
        return re.search(r"dev=ib0 .* gso_size=[1-9]", fabric.guest.read(f"{TRACING}/trace"))

    # Segments are merged only if one poll finds several of them.
    wait_for(merged, "a packet of several segments to enter GRO")


def test_receive_buffers_exist_only_while_they_can_be_used(fabric):
    fabric.use("production")
    a, b = fabric.hosts("ours", "ours", mode="connected", up=False, adapter={"vectors": 1})

    def wait_posted(count):
        wait_for(lambda: a.counters()["posted_receives"] == count, f"{count} buffers")

    # mlx5_ib has an SRQ of its own.
    assert (a.counters()["posted_receives"], a.counters()["live_srq"]) == (0, a.adapter.is_connectx)
    fabric.bring_up(a, b)
    wait_posted(ud_buffers(a, RING))
    connect(a, b)
    wait_posted(ud_buffers(a, RING) + IDLE_BUFFERS)
    a.down()
    wait_posted(0)
