# SPDX-License-Identifier: GPL-2.0
"""Flows spread over queues, and each queue has a connection and a completion vector."""

from ctl import peer
from datapath import connect, connections, set_queues
from marks import (also_checked, on, stock_kernels, without_connectx, without_providers,
                   without_rdmavt)
from recovery import wait_count
from tests.bed.vm import Config, Fabric, Guest, traffic, wait_for

QUEUES = 4


def busy_queues(counted, direction):
    return {queue for queue in range(64) if counted.get(f"queue{queue}_{direction}_packets")}


def xps_masks(host):
    paths = host.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus")
    return [int(host.read(path), 16) for path in paths]


def start_flows(source, sink, count=64):
    """One flow to each of so many addresses that the hash leaves no queue out."""
    for path in source.glob("/sys/class/net/ib0/queues/tx-*/xps_cpus"):
        source.write(path, 0)
    addresses = [f"203.0.113.{number}" for number in range(1, count + 1)]
    source.run(f"ip route replace 203.0.113.0/24 via {sink.ipv4}")
    return traffic.Endpoint(source, "udp-send", *addresses, size=64, gap_us=100000)


@stock_kernels
@without_rdmavt
@without_connectx
def test_flows_spread_over_queues_connections_and_vectors(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    set_queues(QUEUES, a, b)
    flows = start_flows(a, b)
    wait_for(lambda: sum(int(qp["received"]) > 0 for qp in connections(b)) == QUEUES,
             "traffic on a connection for each queue")
    before = b.counters()
    wait_for(lambda: all(before.delta()[f"interrupts_{vector}"] for vector in range(QUEUES)),
             "interrupts on each vector")
    assert busy_queues(a.stats(), "tx") == busy_queues(b.stats(), "rx") == set(range(QUEUES))
    for host in a, b:
        # The loser of two crossing REQs may still be on its way out.
        wait_for(lambda: sorted(int(qp["recv_vector"]) for qp in connections(host)) ==
                 list(range(QUEUES)), "one connection on each vector")
        assert host.counters()["live_srq"] == QUEUES
    flows.stop()


@also_checked
def test_64_queues_each_get_a_connection_and_share_one_ring_of_buffers(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected", adapter={"netdev_channels": 65})
    before = b.counters()
    set_queues(64, a, b)
    flows = start_flows(a, b, count=250)
    wait_for(lambda: len(busy_queues(b.stats(), "rx")) > 56, "traffic on nearly all queues", 180)
    flows.stop()
    ring = int(b.run("ethtool -g ib0").stdout.partition("Current")[2].split()[3])
    assert 4 * 56 < before.delta()["posted_receives"] <= 5 * 64 + ring // 2
    assert b.counters()["live_srq"] > 56
    assert not a.stats()["cm_failures"]


@stock_kernels
@without_providers
def test_each_cpu_sends_on_the_queue_of_its_vector(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    assert sorted(xps_masks(a)) == [1, 2]
    for queue, mask in enumerate(xps_masks(a)):
        flow = a.start(f"taskset {mask} traffic udp-send gap_us=10000 {b.ipv4}")
        wait_count(a.stats(), f"queue{queue}_tx_packets", 5)
        stats = a.stats()
        wait_count(stats, "rc_tx_packets", 20)
        assert busy_queues(stats.delta(), "tx") == {queue}
        flow.kill()
        # The next flow may have the same hash, and would then keep to this one's queue.
        wait_for(lambda: peer(a, b)["idle_ms"] > 600, "a pause")
    set_queues(QUEUES, a)
    assert sorted(xps_masks(a)) == [1, 1, 2, 2]


def test_flow_keeps_its_connection_when_its_program_moves_to_another_cpu(fabric):
    """On two connections it would reach two CQs, which the receiver may poll in any order."""
    a, b = fabric.hosts("ours", "ours", mode="connected")
    connect(a, b)

    def stays():
        flow = a.start(f"echo $$; exec taskset 1 traffic udp-send size=3000 gap_us=5000 {b.ipv4}")
        flow.wait_output("\n")
        wait_count(a.stats(), "rc_tx_packets", 5)
        stats = a.stats()
        for mask in 2, 1, 2:
            a.run(["taskset", "-p", mask, flow.stdout.split()[0]])
            wait_count(a.stats(), "rc_tx_packets", 20)
        flow.kill()
        return len(busy_queues(stats.delta(), "tx")) == 1

    # If the whole guest is held up, the flow pauses and may move.
    wait_for(stays, "a flow to keep its connection", 20)


@without_rdmavt
@without_connectx
def test_two_adapters_take_different_vectors(fabric):
    fabric.use("production")
    hosts = fabric.hosts("ours", "ours", mode="connected")
    start_flows(*hosts)
    wait_for(lambda: [len(connections(host)) for host in hosts] == [2, 2], "two connections")
    assert {int(qp["recv_vector"]) for host in hosts for qp in connections(host)} == {0, 1, 2, 3}


@on("7.3")
def test_buffers_and_queues_are_on_the_adapters_numa_node():
    """It boots a guest of its own, so it runs beside a configuration with few tests."""
    def free_mib(node):
        meminfo = guest.read(f"/sys/devices/system/node/node{node}/meminfo")
        return int(meminfo.split("MemFree:")[1].split()[0]) // 1024

    with Guest(Config(cpus=4, numa_nodes=2, parallel=False)) as guest:
        # Else the work item that fills the ring could be on that node by chance.
        guest.write("/sys/devices/virtual/workqueue/cpumask", 3)
        fabric = Fabric(guest)
        fabric.use("production")
        a, b = fabric.hosts("ours", "ours", mode="connected", adapter={"node": 1})
        set_queues(2, a, b)
        assert sorted(xps_masks(b)) == [4, 8]
        b.run("ethtool -L ib0 combined 1; ethtool -G ib0 rx 2048")
        b.set("cm_transport", "uc")
        before = free_mib(0), free_mib(1)
        connect(a, b)
        assert before[0] - free_mib(0) < 32 and before[1] - free_mib(1) > 96
        fabric.reset()


@without_providers("mlx5")
def test_queue_count_changes_under_traffic(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    stream = traffic.Stream(a, b, b.ipv4, gap_us=5000)
    # The receiver has fewer queues than the sender at first.
    for count, hosts in (QUEUES, [a]), (1, [a, b]):
        set_queues(count, *hosts)
        start_flows(a, b)
        wait_for(lambda: [int(qp["sent"]) > 0 for qp in connections(a)] == [True] * count,
                 f"{count} connections")
        stats = a.stats()
        wait_for(lambda: busy_queues(stats.delta(), "tx") == set(range(count)), "their traffic")
        stream.wait_progress()
    stream.finish()


@without_providers("mlx5")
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
    a, b = fabric.hosts("ours", "intree", mode="connected", adapter={"max_cqe": 2048, "vectors": 1})
    connect(a, b)
    a.adapter.fault("stall")
    traffic.Endpoint(a, "udp-send", b.ipv4, count=64)
    wait_for(lambda: sum(int(qp["pending"]) for qp in connections(a)) > 32, "32 sends", 20)
