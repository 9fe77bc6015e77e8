# SPDX-License-Identifier: GPL-2.0
"""Small frames on a connection are copied, and most of them ask for no completion."""

from datapath import connect, connections, set_queues
from marks import everywhere, on, without_rdmavt
from tests.bed.vm import traffic, wait_for

TRACING = "/sys/kernel/tracing"
REQUESTS = 1000
# Such a streak mostly ends with quiet sends.
STREAK = 20


def pair(fabric, peer="ours"):
    a, b = fabric.hosts("ours", peer, mode="connected")
    set_queues(1, a)
    connect(a, b)
    connect(b, a)
    b.start("traffic udp-answer")
    wait_for(lambda: ":5001" in b.run("ss -uan").stdout, "the server")
    return a, b


def ask(source, sink, count, then="true"):
    source.run(f"traffic udp-ask count={count} {sink.ipv4} && {then}")


@without_rdmavt
def test_requests_take_few_completions_and_are_counted_at_once(fabric):
    a, b = pair(fabric)
    before, stats = a.counters(), a.stats()
    ask(a, b, REQUESTS)
    assert stats.delta()["rc_tx_packets"] >= REQUESTS
    assert REQUESTS / 20 < before.delta()["signalled_sends"] < REQUESTS / 2
    wait_for(lambda: a.stats()["rc_tx_packets"] == b.stats()["rc_rx_packets"], "equal counts")


@without_rdmavt
def test_in_tree_peer_has_every_request_signalled(fabric):
    """Only a keepalive could fetch a completion later, and it would not know what that is."""
    a, plain = pair(fabric, "intree")
    before = a.counters()
    ask(a, plain, 100)
    assert before.delta()["signalled_sends"] >= 100


@without_rdmavt
def test_requests_take_few_mappings(fabric):
    a, b = pair(fabric)
    fabric.guest.write(f"{TRACING}/trace", "\n")
    fabric.override(f"{TRACING}/events/dma/dma_map_page/enable", 1)
    ask(a, b, REQUESTS)
    # This one is too large to be copied, and shows that mappings are seen.
    traffic.udp(a, b, b.ipv4, size=4000)
    mapped = int(fabric.guest.run(f"grep -c dir=TO_DEVICE {TRACING}/trace").stdout)
    assert 0 < mapped < REQUESTS / 4


@everywhere
def test_datagrams_of_every_size_around_the_limit_arrive_intact_and_in_order(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    connect(a, b)
    for first in 200, 1440:
        assert not traffic.udp(a, b, b.ipv4, count=100, size=first, step=1, gap_us=200).reordered


@on("6.12", "debug")
def test_route_changes_after_quiet_sends(fabric):
    a, b = pair(fabric)
    ask(a, b, STREAK, then="echo datagram >/sys/class/net/ib0/mode")
    before = a.counters()
    ask(a, b, 3)
    assert before.delta()["ud_tx_udp"] == 3
    assert not a.stats()["tx_errors"] and not a.stats()["cm_failures"]


@on("6.12", "debug")
def test_quiet_sends_do_not_count_as_lost_when_the_link_goes_down(fabric):
    a, b = pair(fabric)
    ask(a, b, STREAK, then="ip link set ib0 down")
    wait_for(lambda: not connections(a), "the connection to close")
    assert not a.stats()["tx_errors"]


@without_rdmavt
def test_connection_that_has_carried_nothing_counts_nothing_as_sent(fabric):
    """Else its failure would pass for that of a good connection, and bring no back-off."""
    a, b = fabric.hosts("ours", "ours", mode="connected")
    fabric.set_parameter("ack_timeout", 16)
    b.adapter.fault("no_ack")
    traffic.Endpoint(a, "udp-send", b.ipv4, size=64, gap_us=2000)
    wait_for(lambda: a.stats()["tx_errors"], "the connection to fail")
    assert not a.stats()["rc_tx_packets"]
