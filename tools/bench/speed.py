# SPDX-License-Identifier: GPL-2.0
"""Throughput and latency, against the in-tree driver at the same settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..vm import Fabric
from ..vm.host import Host
from . import workloads
from .figures import Comparison, Sample, heading, number, row

Workload = Callable[[Host, Host], Sample]


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    unit: str = "Mbit/s"
    mode: str = "connected"
    mtu: int = 65520
    drivers: tuple[str, str] = ("ours", "ours")
    flavour: str = "mlx"


def _tcp(megabytes: int, streams: int = 1) -> Workload:
    return lambda source, sink: workloads.tcp(source, sink, sink.ipv4, megabytes, streams)


def _udp(source: Host, sink: Host) -> Sample:
    return workloads.udp(source, sink, sink.ipv4)


def _ping(source: Host, sink: Host) -> Sample:
    return workloads.ping(source, sink.ipv4)


CASES = [
    Case("TCP, connected, MTU 65520", _tcp(768)),
    Case("TCP, 4 streams, connected, MTU 65520", _tcp(768, streams=4)),
    Case("TCP, connected, MTU 9000", _tcp(96), mtu=9000),
    Case("TCP, connected, MTU 1500", _tcp(64), mtu=1500),
    Case("TCP from an in-tree host, MTU 65520", _tcp(128), drivers=("intree", "ours")),
    Case("TCP to an in-tree host, MTU 65520", _tcp(128), drivers=("ours", "intree")),
    Case("TCP, datagram, adapter with LSO", _tcp(64), mode="datagram", mtu=2044),
    Case("TCP, datagram, no offloads", _tcp(48), mode="datagram", mtu=2044, flavour="nocsum"),
    Case("64-byte UDP, connected", _udp, "kpps"),
    Case("64-byte UDP, datagram", _udp, "kpps", "datagram", 2044),
    Case("ping, connected", _ping, "µs"),
    Case("ping, datagram", _ping, "µs", "datagram", 2044),
]


def _measure(fabric: Fabric, case: Case, drivers: tuple[str, str]) -> Sample:
    fabric.use("both")
    source, sink = fabric.hosts(*drivers, mode=case.mode, mtu=case.mtu, flavour=case.flavour)
    try:
        return case.workload(source, sink)
    finally:
        fabric.reset()


def compare(fabric: Fabric, cases: list[Case]) -> Iterator[Comparison]:
    print(heading("Case", "Unit", "This driver", "In-tree", "Ratio",
                  "Fabric's share (this / in-tree)"))
    for case in cases:
        comparison = Comparison(case.name, case.unit, _measure(fabric, case, case.drivers),
                                _measure(fabric, case, ("intree", "intree")),
                                lower_is_better=case.workload is _ping)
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
