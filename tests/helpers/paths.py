# SPDX-License-Identifier: GPL-2.0
"""What the tests of traffic classes and of several paths share."""

from ctl import peer
from recovery import wait_count
from tests.bed.vm import traffic, wait_for

# With these priorities, set_classes() gives a packet the QoS classes 1 and 2.
URGENT, BULK = 4, 5
MQPRIO = "root mqprio num_tc 3 map 0 0 0 0 1 2 0 0 hw 1"


def set_classes(host, qos="0 1 2"):
    host.guest.modprobe("sch_mqprio")
    host.run(f"tc qdisc add dev ib0 {MQPRIO}")
    host.set("qos_classes", qos)


def connections(host, other):
    return [row for row in peer(host, other).get("connections", [])
            if row["state"] == "established"]


def offsets(host, other):
    """For each connection, which of the other host's LIDs it leads to."""
    base = other.adapter.lid
    return sorted(row["lid"] - base for row in connections(host, other))


class Flows:
    """Gentle flows of datagrams, so many that each of four paths gets some."""

    def __init__(self, source, sink, count=96, **options):
        self.source, self.sink = source, sink
        options = {"size": 200, "timeout": 600} | options
        self.receiver = traffic.Endpoint(sink, "udp-recv", sink.ipv4, **options)
        self.sender = traffic.Endpoint(source, "udp-send", sink.ipv4, port=self.receiver.port,
                                       sockets=count, gap_us=3000, **options)

    def wait_on(self, *used):
        """Wait until data reaches each of these LIDs of the sink's."""
        before = self.sink.counters()
        for offset in used:
            wait_count(before, f"lid_{offset}_rx_bytes", 2000)
        return self

    def finish(self, lossless=False):
        sent = self.sender.stop(check=lossless).packets
        if lossless:
            wait_for(lambda: self.receiver.progress().packets == sent, f"all {sent} datagrams", 20)
        received = self.receiver.stop()
        assert not (lossless and received.reordered)
        assert received.packets and not received.corrupt and not received.duplicates
        return received


def wait_every_flow(source, sink):
    """Wait until each of many new flows gets its datagram through, so none is on a dead path."""
    def attempt():
        return traffic.udp(source, sink, sink.ipv4, 96, check=False, sockets=96, size=200,
                           timeout=1, gap_us=500).packets == 96
    wait_for(attempt, f"every flow from {source.name} to reach {sink.name}", 90)
