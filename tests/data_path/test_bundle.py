# SPDX-License-Identifier: GPL-2.0
"""Small packets that wait for one connection share a message."""

from datapath import connect, set_queues
from marks import everywhere, without_rdmavt
from tests.bed.vm import traffic, wait_for

COUNT, RING = 200, 16


def connected_hosts(fabric, *drivers, **adapter):
    hosts = fabric.hosts(*drivers, mode="connected", adapter=adapter)
    hosts[0].run(f"ethtool -G ib0 tx {RING}")
    set_queues(1, hosts[0])
    connect(*hosts)
    return hosts


def send_behind_a_full_ring(source, sink):
    """Datagrams of each size from 12 bytes up, which the adapter sees only once all wait."""
    receiver = traffic.Endpoint(sink, "udp-recv", sink.ipv4, count=COUNT)
    source.adapter.fault("stall")
    traffic.Endpoint(source, "udp-send", sink.ipv4, port=receiver.port, count=COUNT, size=12,
                     step=1).wait()
    source.adapter.fault("stall", 0)
    return receiver


@everywhere
def test_waiting_datagrams_share_messages_and_arrive_in_order(fabric):
    a, b = connected_hosts(fabric, "ours", "ours")
    wait_for(lambda: a.stats()["rc_tx_packets"] == b.stats()["rc_rx_packets"], "quiet")
    before, sent, received = a.counters(), a.stats(), b.stats()
    assert send_behind_a_full_ring(a, b).wait().reordered == 0
    assert before.delta()["rc_tx_messages"] < COUNT / 4

    wait_for(lambda: sent.delta()["rc_tx_packets"] == COUNT, "the completions")
    sent, received = sent.delta(), received.delta()
    assert received["rc_rx_packets"] == COUNT
    assert sent["rc_tx_bytes"] == received["rc_rx_bytes"]
    assert sent["tx_bundled_packets"] == received["rx_bundled_packets"] > COUNT * 3 / 4


@without_rdmavt
def test_each_packet_of_a_failed_bundle_counts_as_lost(fabric):
    a, b = connected_hosts(fabric, "ours", "ours")
    wait_for(lambda: a.stats()["rc_tx_packets"] == b.stats()["rc_rx_packets"], "quiet")
    sent = a.stats()
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=COUNT, size=12, step=1).wait()
    posted = sent.delta()["rc_tx_packets"]
    # The ring's single frames get through, and the bundles that follow them do not.
    a.adapter.fault("rate", 1)
    a.adapter.fault("latency_us", 500_000)
    a.adapter.fault("stall", 0)
    wait_for(lambda: sent.delta()["rc_tx_packets"] > posted, "the first completion")
    a.adapter.fault("qp_error", "rc")
    fates = ("tx_errors", "tx_dropped", "rc_tx_packets", "ud_tx_packets")
    wait_for(lambda: sum(sent.delta()[name] for name in fates) >= COUNT, "each to be counted")
    assert sent.delta()["tx_errors"]


def test_an_in_tree_peer_gets_a_message_for_each_packet(fabric):
    a, plain = connected_hosts(fabric, "ours", "intree")
    before = a.counters()
    send_behind_a_full_ring(a, plain).wait()
    assert before.delta()["rc_tx_udp"] >= COUNT
    assert before.delta()["rc_tx_reserved"] == 0
