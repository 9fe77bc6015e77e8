# SPDX-License-Identifier: GPL-2.0
"""Flows spread over queues, and each queue has a connection and a completion vector."""

from datapath import connect, connections, set_queues
from marks import stock_kernels
from tools.vm import traffic, wait_for

QUEUES = 4


def busy_queues(counted, direction):
    return {queue for queue in range(8) if counted[f"queue{queue}_{direction}_packets"]}


def start_flows(source, sink):
    """One flow to each of so many addresses that the hash leaves no queue out."""
    addresses = [f"203.0.113.{number}" for number in range(1, 65)]
    source.run(f"ip route add 203.0.113.0/24 via {sink.ipv4}")
    return traffic.Endpoint(source, "udp-send", *addresses, size=64, gap_us=100000)


@stock_kernels
def test_flows_spread_over_queues_connections_and_vectors(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    set_queues(QUEUES, a, b)
    flows = start_flows(a, b)
    wait_for(lambda: sum(int(qp["received"]) > 0 for qp in connections(b)) == QUEUES,
             "traffic on a connection for each queue")
    before = b.counters()
    wait_for(lambda: all(before.delta()[f"interrupts_{vector}"] for vector in range(QUEUES)),
             "interrupts on each vector")
    flows.stop()
    assert busy_queues(a.stats(), "tx") == busy_queues(b.stats(), "rx") == set(range(QUEUES))
    for host in a, b:
        # The loser of two crossing REQs may still be on its way out.
        wait_for(lambda: sorted(int(qp["recv_vector"]) for qp in connections(host)) ==
                 list(range(QUEUES)), "one connection on each vector")


def test_queue_count_changes_under_traffic(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    stream = traffic.Stream(a, b, b.ipv4, gap_us=5000)
    start_flows(a, b)
    # The receiver has fewer queues than the sender at first.
    for count, hosts in (QUEUES, [a]), (1, [a, b]):
        set_queues(count, *hosts)
        wait_for(lambda: [int(qp["sent"]) > 0 for qp in connections(a)] == [True] * count,
                 f"{count} connections")
        stats = a.stats()
        wait_for(lambda: busy_queues(stats.delta(), "tx") == set(range(count)), "their traffic")
        stream.wait_progress()
    stream.finish()


def test_plain_peer_gets_one_connection_for_all_queues(fabric):
    a, plain = fabric.hosts("ours:connected", "intree:datagram")
    set_queues(QUEUES, a)
    connect(a, plain)
    start_flows(a, plain)
    before = plain.counters()
    wait_for(lambda: before.delta()["rc_rx_udp"] > 300, "several rounds of every flow")
    assert len(connections(a)) == 1
    assert before.delta()["ud_rx_udp"] == 0


def test_adapter_with_small_cqs_still_has_many_sends_in_flight(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected", adapter={"max_cqe": 2048})
    connect(a, b)
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=64)
    wait_for(lambda: sum(int(qp["pending"]) for qp in connections(a)) > 32, "32 sends", 20)
