# SPDX-License-Identifier: GPL-2.0
"""Throughput and latency, against the in-tree driver at the same settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from ..vm import Fabric, tunnel
from ..vm.host import Host
from . import workloads
from .figures import Comparison, Pair, Sample, heading, number, row

# Each takes the hosts, of which the last receives.
Workload = Callable[..., Sample]
BIG_TCP_SIZE = 256 << 10


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    unit: str = "Mbit/s"
    mode: str = "connected"
    mtu: int = 65520
    drivers: tuple[str, ...] = ("ours", "ours")
    flavour: str = "mlx"
    # The in-tree driver has none.
    big_tcp: bool = False
    # For a workload that can run only once on the same hosts, or differs from start to start by
    # more than the two drivers do.
    fresh_hosts: int = 1


@cache
def _tcp(megabytes: int, options: str = "", version: int = 4) -> Workload:
    return lambda a, b: workloads.tcp(a, b, b.address(version), megabytes, options)


def _in_tunnel(kind: str) -> Workload:
    def workload(a: Host, b: Host) -> Sample:
        tunnel.dig(kind, (a, b), (a.ipv4, b.ipv4), mtu=1450)
        return workloads.tcp(a, b, tunnel.FAR_END[4], 160)

    return workload


def _without_gro(workload: Workload) -> Workload:
    def changed(a: Host, b: Host) -> Sample:
        b.run("ethtool -K ib0 gro off")
        return workload(a, b)

    return changed


def _udp(a: Host, b: Host) -> Sample:
    return workloads.udp(a, b, b.ipv4)


def _fan_in(*hosts: Host) -> Sample:
    return workloads.fan_in(list(hosts[:-1]), hosts[-1], 24)


def _bursts(size: int, segments: int, count: int) -> Workload:
    return lambda a, b: workloads.bursts(a, b, size, segments, count)


def _ping(a: Host, b: Host) -> Sample:
    return workloads.ping(a, b.ipv4)


@cache
def _trips(size: int, after_megabytes: int = 0) -> Workload:
    return lambda a, b: workloads.trips(a, b, size, 300, after_megabytes)


def _trips_beside_streams(a: Host, b: Host) -> Sample:
    a.guest.modprobe("sch_fq_codel")
    a.run("tc qdisc replace dev ib0 root fq_codel")
    a.adapter.fault("rate", 1000)
    return workloads.trips(a, b, 1, 1, beside_streams=48)


def _accelerated(name: str, workload: Workload, unit: str = "Mbit/s") -> Case:
    return Case(f"mlx5, datagram: {name}", workload, unit, "datagram", 2044, flavour="mlx5",
                fresh_hosts=3)


CASES = [
    Case("TCP, MTU 65520", _tcp(384)),
    Case("TCP, MTU 65520, BIG TCP", _tcp(384), big_tcp=True),
    Case("TCP, MTU 65520, IPv6", _tcp(384, version=6)),
    Case("TCP, MTU 65520, IPv6, BIG TCP", _tcp(384, version=6), big_tcp=True),
    Case("TCP, MTU 65520, 4 streams", _tcp(384, "-P 4")),
    Case("TCP, MTU 65520, 12 senders", _fan_in, drivers=("ours",) * 13),
    Case("TCP, MTU 9000", _tcp(96), mtu=9000),
    Case("TCP, MTU 1500", _tcp(64), mtu=1500),
    Case("TCP in VXLAN, inner MTU 1450", _in_tunnel("vxlan")),
    Case("TCP in Geneve, inner MTU 1450", _in_tunnel("geneve")),
    Case("UDP with GSO and GRO, 44 x 1400 bytes", _bursts(1400, 44, 320), "kpps"),
    Case("TCP, MTU 65520, gro off", _without_gro(_tcp(128))),
    Case("TCP, MTU 1500, gro off", _without_gro(_tcp(32)), mtu=1500),
    Case("UDP with GSO, gro off", _without_gro(_bursts(1400, 44, 320)), "kpps"),
    Case("TCP from an in-tree host", _tcp(384), drivers=("intree", "ours")),
    Case("TCP to an in-tree host", _tcp(384), drivers=("ours", "intree")),
    Case("sendfile to an in-tree host", _tcp(128, "-Z"), drivers=("ours", "intree")),
    Case("TCP, datagram, adapter with LSO", _tcp(64), mode="datagram", mtu=2044),
    Case("TCP, datagram, no offloads", _tcp(48), mode="datagram", mtu=2044, flavour="nocsum"),
    Case("Round trip, 1 byte", _trips(1), "µs"),
    Case("Round trip, 1 KiB", _trips(1024), "µs"),
    Case("Round trip, 16 KiB", _trips(16384), "µs"),
    Case("Round trip, 1 KiB, after bulk", _trips(1024, after_megabytes=32), "µs"),
    Case("Round trip beside 48 streams, 1 Gbit/s", _trips_beside_streams, "µs", fresh_hosts=3),
    Case("64-byte UDP, connected", _udp, "kpps"),
    Case("64-byte UDP, connected, bursts of 16", _bursts(64, 1, 4000), "kpps"),
    Case("64-byte UDP, datagram", _udp, "kpps", "datagram", 2044),
    Case("ping, connected", _ping, "µs"),
    Case("ping, datagram", _ping, "µs", "datagram", 2044),
    Case("The first MiB to the first, cold peer", lambda a, b: workloads.first(a, b, 1 << 20), "µs",
         fresh_hosts=3),
    _accelerated("TCP", _tcp(128)),
    _accelerated("TCP, IPv6", _tcp(128, version=6)),
    _accelerated("TCP, 4 streams", _tcp(128, "-P 4")),
    _accelerated("UDP with GSO and GRO", _bursts(1400, 44, 320), "kpps"),
    _accelerated("64-byte UDP", _udp, "kpps"),
    _accelerated("64-byte UDP, bursts of 16", _bursts(64, 1, 4000), "kpps"),
    _accelerated("round trip, 1 byte", _trips(1), "µs"),
    _accelerated("ping", _ping, "µs"),
    Case("mlx5, connected: TCP", _tcp(128), flavour="mlx5"),
    Case("mlx5, connected: round trip, 1 byte", _trips(1), "µs", flavour="mlx5"),
    Case("mlx5, connected: 64-byte UDP, bursts of 16", _bursts(64, 1, 4000), "kpps",
         flavour="mlx5"),
    Case("hfi1-like, datagram: TCP", _tcp(48), mode="datagram", mtu=4092, flavour="hfi1"),
]


@contextmanager
def _scheduled(fabric: Fabric, prompt: bool) -> Iterator[None]:
    """A prompt fabric runs as soon as it has work. Otherwise it shares the CPU like any task."""
    thread = fabric.guest.run("pgrep -x ibsim").stdout.strip()
    fabric.guest.run(f"chrt {'--fifo -p 50' if prompt else '--other -p 0'} {thread}")
    try:
        yield
    finally:
        fabric.guest.run(f"chrt --other -p 0 {thread}")
        fabric.reset()


def _sample(fabric: Fabric, case: Case, prompt: bool) -> Sample:
    fabric.use("both")
    hosts = fabric.hosts(*case.drivers, mode=case.mode, mtu=case.mtu, flavour=case.flavour)
    for host in hosts if case.big_tcp else ():
        host.set_offload_sizes(BIG_TCP_SIZE, BIG_TCP_SIZE)
    with _scheduled(fabric, prompt):
        return case.workload(*hosts)


@cache
def _measure(fabric: Fabric, case: Case, prompt: bool) -> Sample:
    return workloads.median_of([_sample(fabric, case, prompt) for _ in range(case.fresh_hosts)])


def _pair(fabric: Fabric, case: Case, prompt: bool) -> Pair:
    rival = replace(case, name="", drivers=("intree",) * len(case.drivers), big_tcp=False)
    if case.flavour == "mlx5":
        # It has no other mode there.
        rival = replace(rival, mode="datagram", mtu=2044)
    return Pair(_measure(fabric, case, prompt), _measure(fabric, rival, prompt),
                lower_is_better=case.unit == "µs")


def compare(fabric: Fabric, cases: list[Case]) -> Iterator[Comparison]:
    print(heading("Case", "Unit", "This driver", "In-tree", "Ratio", "Host's own cost",
                  "Prompt fabric: ratio", "Prompt fabric: own cost"))
    for case in cases:
        comparison = Comparison(case.name, case.unit, _pair(fabric, case, prompt=False),
                                _pair(fabric, case, prompt=True))
        print(comparison.row())
        yield comparison


def veth(fabric: Fabric) -> None:
    """The stack alone: no driver can do better, and it does not even copy."""
    source, sink = fabric.namespace("near"), fabric.namespace("far")
    source.run("ip link add ib0 type veth peer name ib0 netns far")
    for host, address in ((source, "192.0.2.1"), (sink, "192.0.2.2")):
        host.add_address(f"{address}/24")
        host.up()
    source.wait_carrier()
    print(heading("veth", "Unit", "Figure"))
    for name, unit, sample in (
            ("TCP", "Mbit/s", workloads.tcp(source, sink, "192.0.2.2", 128)),
            ("64-byte UDP", "kpps", workloads.udp(source, sink, "192.0.2.2")),
            ("ping", "µs", workloads.ping(source, "192.0.2.2"))):
        print(row(name, unit, number(sample.value)))
    fabric.reset()
