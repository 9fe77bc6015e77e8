# SPDX-License-Identifier: GPL-2.0
"""Receive rings and interrupt moderation follow the load. The clock counts instructions."""

import re
import signal

import pytest

from datapath import connect, connections, stack_counters
from marks import on, without_connectx, without_providers, without_rdmavt
from recovery import ud_buffers, wait_count
from tests.bed.bench import memory
from tests.bed.vm import Fabric, Guest, traffic

# They boot a guest of their own, so they run beside a configuration with few tests.
pytestmark = on("6.12+swiotlb")

IDLE_BUFFERS = 32


@pytest.fixture(scope="module")
def counted_fabric(counted_config):
    with Guest(counted_config) as guest:
        yield Fabric(guest)


@pytest.fixture
def fabric(counted_fabric):
    yield counted_fabric
    counted_fabric.reset()


def idle_pair(fabric, flavour="mlx"):
    fabric.use("production", idle_timeout=86400)
    a, b = fabric.hosts("ours", "ours", mode="connected", flavour=flavour)
    connect(a, b)
    a.run("sleep 10")
    return a, b


def posted_after(a, b, *commands, ring=256):
    """The receiver's buffers for connections after each command, before the clock can race on."""
    # Starting a program can wait for the host, and an idle guest's clock then jumps by seconds.
    count = ("while read -r name number; do [ $name != posted_receives ] || echo $number; done "
             f"<{b.adapter.debugfs}/counters")
    output = a.run("; ".join(f"{command} >/dev/null; {count}" for command in commands)).stdout
    return [int(number) - ud_buffers(b, ring) for number in re.findall(r"\d+", output)]


@without_rdmavt
@pytest.mark.parametrize("flavour", ["mlx", "hfi"])
def test_ring_grows_for_a_burst_and_keeps_its_buffers_for_the_next(fabric, flavour):
    a, b = idle_pair(fabric, flavour)
    stack, qps = stack_counters(b), connections(b)
    burst = (f"echo 5 >{b.adapter.debugfs}/pause_ms; "
             f"traffic udp-send count=400 size=1400 {b.ipv4} >/dev/null; sleep 0.1")
    idle, busy, idle_again, busy_again = posted_after(a, b, "true", burst, "sleep 10", burst)
    assert idle == IDLE_BUFFERS and 2 * IDLE_BUFFERS <= busy == idle_again <= busy_again <= 256
    assert stack.delta()["UdpNoPorts"] == 800
    assert [qp["qpn"] for qp in connections(b)] == [qp["qpn"] for qp in qps]
    assert b.stats()["rx_dropped"] == b.stats()["rx_errors"] == 0


@without_rdmavt
def test_ring_grows_no_further_than_ethtool_says(fabric):
    a, b = idle_pair(fabric)
    burst = (f"echo 5 >{b.adapter.debugfs}/pause_ms; "
             f"traffic udp-send count=400 size=1400 {b.ipv4} >/dev/null; sleep 0.1")
    b.run("ethtool -G ib0 rx 64")
    connect(a, b)
    a.run("sleep 10")
    assert posted_after(a, b, *[burst] * 4, ring=64)[-1] == 64


def test_burst_from_an_in_tree_host_to_an_idle_ring_loses_nothing(fabric):
    fabric.use("both", idle_timeout=86400)
    plain, b = fabric.hosts("intree", "ours", mode="connected")
    stack = stack_counters(b)
    send = f"traffic udp-send size=1400 {b.ipv4}"
    plain.run(f"{send} count=1; sleep 10; {send} count=400; sleep 1")
    assert stack.delta()["UdpNoPorts"] == 401


@without_rdmavt
@pytest.mark.parametrize("peer", ["ours", "intree"])
@without_connectx
def test_memory_is_kept_only_while_peers_are_connected(fabric, peer):
    alone, connected, after_a_burst, alone_again = memory.receive_kib(fabric, peer)
    assert max(alone, alone_again) < 2048
    assert max(connected, after_a_burst) - alone < memory.MOST_KIB


@without_connectx
def test_connection_that_only_receives_has_a_minimal_send_ring(fabric):
    fabric.use("both", idle_timeout=86400)
    plain, b = fabric.hosts("intree", "ours", mode="connected")
    connect(plain, b)
    connect(b, plain)
    assert {qp["passive"]: qp["max_send_wr"] for qp in connections(b)} == {"1": "2", "0": "129"}


@pytest.mark.parametrize("size, most", [(8000, 10000), (12800, 18000), (24000, 29200),
                                        (48000, 53200)])
def test_socket_is_not_charged_for_the_empty_part_of_a_large_page(fabric, size, most):
    a, b = idle_pair(fabric)
    reader = traffic.Endpoint(b, "udp-recv", b.ipv4, timeout=10**6)
    reader.process.signal(signal.SIGSTOP)
    before = b.counters()
    traffic.Endpoint(a, "udp-send", b.ipv4, port=reader.port, count=4, size=size).wait()
    wait_count(before, "rc_rx_udp", 4)
    charged = int(re.search(r"skmem:\(r(\d+)", b.run("ss -uam").stdout)[1])
    assert 4 * size < charged < 4 * most


@without_providers("mlx5")
@without_rdmavt
def test_interrupts_are_moderated_under_load_and_not_for_what_follows(fabric):
    a, b = idle_pair(fabric)
    # A train counts as one packet, and takes one interrupt anyway.
    a.set_offload_sizes(gso=65535, gro=65535)
    b.start("traffic udp-answer")
    b.start("iperf3 -s --forceflush").wait_output("listening")
    ask = f"traffic udp-ask count=9 gap_us=20000 {b.ipv4} | grep -v packets"

    def measure():
        before = b.counters()
        trips = a.run(f"iperf3 -c {b.ipv4} -n 64M >/dev/null; {ask}").stdout.split()
        interrupts = sum(n for name, n in before.delta().items() if name.startswith("interrupts_"))
        return interrupts, sorted(map(float, trips))[len(trips) // 2]

    adaptive_interrupts, adaptive_us = measure()
    b.run("ethtool -C ib0 adaptive-rx off")
    interrupts, us = measure()
    assert adaptive_interrupts < 0.8 * interrupts
    assert adaptive_us < us + 20
