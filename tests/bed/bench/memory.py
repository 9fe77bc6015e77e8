# SPDX-License-Identifier: GPL-2.0
"""What interfaces, connections and peers cost, from the guest's count of free pages."""

import re
from dataclasses import replace
from statistics import median

from ..vm import Fabric, Guest, traffic, wait_for
from ..vm.host import Host
from .figures import heading, number, row
from .workloads import fanout

INTERFACES = 8
HOSTS = 16
PEER_COUNTS = (100, 1000, 10000)
ROUNDS = 5
# Nothing may expire while the idle guest's clock races ahead.
PATIENT = {"idle_timeout": 86400}
# What peers of one kind may cost: 16 MiB of buffers, which lie in 17 MiB of pages, and the lists,
# CQs and spare pages of both hosts.
MOST_KIB = 18 * 1024 + 512


def _used_kib(fabric: Fabric, settle: int = 2) -> float:
    """Up to a constant, and without the rings inside the adapters."""
    guest = fabric.guest
    guest.write("/proc/sys/vm/drop_caches", 3)
    for _ in range(settle):
        guest.run("sleep 1")
    guest.write("/proc/sys/vm/stat_refresh", 1)
    pages = re.findall(r"(?:pages free|count:) +(\d+)", guest.read("/proc/zoneinfo"))
    rings = sum(adapter.counters()["adapter_bytes"] for adapter in fabric.adapters)
    return -(guest.kernel.machine.page_size * sum(map(int, pages)) + rings) / 1024


def _posted(fabric: Fabric) -> int:
    return sum(adapter.counters()["posted_receives"] for adapter in fabric.adapters)


def interfaces(fabric: Fabric) -> None:
    print(heading("Each interface, with no connection", "Down: receive buffers", "Down: KiB",
                  "Up: receive buffers", "Up: KiB"))
    for name, drivers in (("This driver", "production"), ("In-tree", "intree")):
        # Loaded before the baseline, so that the module's own text is not counted.
        fabric.use(drivers)
        fabric.subnet()
        fabric.use("none")
        for adapter in [fabric.plug() for _ in range(INTERFACES)]:
            adapter.wait_active()
        used, posted = _used_kib(fabric), _posted(fabric)
        fabric.use(drivers)
        used += int(fabric.guest.read("/sys/module/ib_ipoib/coresize")) / 1024
        # The subnet manager's adapter gets an interface too, which stays down.
        down = (_used_kib(fabric) - used) / (INTERFACES + 1)
        posted_down = (_posted(fabric) - posted) / INTERFACES
        used = _used_kib(fabric)
        for path in sorted(fabric.guest.glob("/sys/class/net/ib*"))[1:]:
            fabric.guest.write(f"{path}/mode", "connected\n")
            fabric.guest.run(["ip", "link", "set", path.rpartition("/")[2], "up"])
            wait_for(lambda: fabric.guest.read(f"{path}/carrier") == "1", "carrier")
        up = down + (_used_kib(fabric) - used) / INTERFACES
        print(row(name, f"{posted_down:.0f}", number(down),
                  f"{(_posted(fabric) - posted) / INTERFACES:.0f}", number(up)))
        fabric.reset()


def _connected_qps(hosts: list[Host]) -> int:
    return sum(host.counters()["live_qp_rc"] for host in hosts)


def _talk(source: Host, sinks: list[Host]) -> None:
    traffic.Endpoint(source, "udp-send", *(sink.ipv4 for sink in sinks), count=1, size=64).wait()


def connections(fabric: Fabric) -> None:
    fabric.use("both", **PATIENT)
    hosts = fabric.hosts(*["ours"] * HOSTS, mode="connected")
    for host, neighbour in zip(hosts[::2], hosts[1::2]):
        _talk(host, [neighbour])
    wait_for(lambda: _connected_qps(hosts) == HOSTS, "each host's first connection")
    used = _used_kib(fabric)
    for index, host in enumerate(hosts[:-1]):
        _talk(host, hosts[index + 1:])
    wait_for(lambda: _connected_qps(hosts) == HOSTS * (HOSTS - 1), "all connections")
    each = (_used_kib(fabric) - used) / (_connected_qps(hosts) - HOSTS)
    print(heading("Idle connection, with its peer and neighbour entries", "KiB"))
    print(row("This driver", number(each)))
    fabric.reset()


def receive_kib(fabric: Fabric, peer: str) -> tuple[float, ...]:
    """What a host has more than while it was down: with no connection, with an idle one, 10 s
    after a burst, and once its connections are gone."""
    fabric.use("both", **PATIENT)
    # With a peer on our driver, the two hosts do the same and each has half.
    share = 2 if peer == "ours" else 1
    hosts = a, b = fabric.hosts("ours", peer, mode="connected", up=False)

    def exchange(size: int) -> None:
        for source, sink in hosts, hosts[::-1]:
            traffic.tcp(source, sink, sink.ipv4, size)

    a.adapter.wait_active()
    b.adapter.wait_active()
    fabric.bring_up(*hosts[share:])
    down = _used_kib(fabric)
    fabric.bring_up(a, b)
    used, posted = [_used_kib(fabric, settle=4)], _posted(fabric)
    exchange(1)
    wait_for(lambda: a.counters()["live_qp_rc"], "a connection")
    used += [_used_kib(fabric, settle=4)]
    exchange(64 << 20)
    fabric.guest.run("sleep 10")
    used += [_used_kib(fabric, settle=0)]
    fabric.set_parameter("idle_timeout", 1)
    # A connection's work item reads the timeout when it next runs.
    a.set_mode("datagram")
    wait_for(lambda: _posted(fabric) <= posted, "the buffers for connections to go")
    used += [_used_kib(fabric, settle=4)]
    fabric.reset()
    return tuple((each - down) / share for each in used)


def receiving(fabric: Fabric) -> None:
    print(heading("More than while down, in KiB", "With no connection", "With an idle one",
                  "10 s after a burst", "With none again"))
    print(row("A peer on this driver", *map(number, receive_kib(fabric, "ours"))))
    print(row("An in-tree peer", *map(number, receive_kib(fabric, "intree"))))
    with Guest(replace(fabric.guest.config, kernel="ppc64el")) as guest:
        print(row("A peer on this driver, 64 KiB pages",
                  *map(number, receive_kib(Fabric(guest), "ours"))))


def peers(fabric: Fabric) -> None:
    print(heading("Peer entries", "ns for each packet, sent to all in turn", "Bytes for each peer"))
    for count in PEER_COUNTS:
        fabric.use("both", **PATIENT)
        source, sink = fabric.hosts("ours", "ours")
        source.ping(sink)
        source.run(fanout(sink, 1, ROUNDS))
        used = _used_kib(fabric)
        rounds = source.run(fanout(sink, count, ROUNDS), timeout=1800).stdout.split()
        each = (_used_kib(fabric) - used) * 1024 / count
        print(row(f"{count:,}", number(median(map(float, rounds))), number(each)))
        fabric.reset()
