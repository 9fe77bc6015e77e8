# SPDX-License-Identifier: GPL-2.0
"""How many datagrams a socket holds, which follows from what the driver charges it for each."""

import signal

from datapath import connect, stack_counters
from tests.bed.vm import traffic, wait_for

KIB = 1024
# Where a receive buffer's pieces end, and where a large one is full enough not to be copied.
BOUNDARIES = (4 * KIB, 4 * KIB + 32 * KIB // 3, 36 * KIB, 36 * KIB + 28 * KIB // 3)
# With its headers, the first of each pair ends just before the boundary, and the second just after.
SIZES = sorted([64, 300, 1400, 2100, 8000, 12800, 16384, 32768, 65000,
                *(size for boundary in BOUNDARIES for size in (boundary - 128, boundary))])
# No driver can charge less than this on top of the data, because the sk_buff takes as much.
LEAST_OVERHEAD = 200


def capacity(source, sink, size):
    """The datagrams that a socket with the default buffer takes while nobody reads it."""
    # Unlike udp-recv, this leaves its buffer alone.
    reader = traffic.Endpoint(sink, "udp-answer", sink.ipv4)
    wait_for(lambda: f":{reader.port:04X} " in sink.read("/proc/thread-self/net/udp"), "the socket")
    reader.process.signal(signal.SIGSTOP)
    count = int(sink.guest.read("/proc/sys/net/core/rmem_default")) // (size + LEAST_OVERHEAD) + 2
    stack = stack_counters(sink)
    traffic.Endpoint(source, "udp-send", sink.ipv4, port=reader.port, size=size, count=count).wait()
    wait_for(lambda: stack.delta()["IpInDelivers"] >= count, f"{count} datagrams of {size} bytes")
    counted = stack.delta()
    reader.process.kill()
    assert counted["UdpRcvbufErrors"] and not counted["UdpInDatagrams"]
    return count - counted["UdpRcvbufErrors"]


def capacities(source, sink):
    connect(source, sink)
    return {size: capacity(source, sink, size) for size in SIZES}


def test_default_socket_holds_three_quarters_as_many_datagrams_as_in_tree(fabric):
    hosts = fabric.hosts("ours", "ours", "intree", "intree", mode="connected")
    ours, intree = capacities(*hosts[:2]), capacities(*hosts[2:])
    figures = {size: f"{size} bytes: {ours[size]}, in-tree {intree[size]}" for size in SIZES}
    print(*figures.values(), sep="\n")
    assert not [figures[size] for size in SIZES if 4 * ours[size] < 3 * intree[size]]
