# SPDX-License-Identifier: GPL-2.0
"""Running the cases, against the in-tree driver at the same settings."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from ..vm import Fabric
from ..vm.adapter import SIMULATOR
from . import workloads
from .cases import Case, Engine
from .figures import Comparison, Pair, Sample, heading, number, row
from .profile import Profiler


@contextmanager
def _running(fabric: Fabric, engine: Engine) -> Iterator[None]:
    thread = fabric.guest.run("pgrep -x ibsim").stdout.strip()
    policy = "--other -p 0" if engine is Engine.SHARED else "--fifo -p 50"
    fabric.guest.run(f"chrt {policy} {thread}")
    fabric.override(f"{SIMULATOR}/in_caller", int(engine is Engine.IN_CALLER))
    try:
        yield
    finally:
        fabric.guest.run(f"chrt --other -p 0 {thread}")
        fabric.reset()


def _sample(fabric: Fabric, case: Case, engine: Engine, profiler: Profiler | None = None) -> Sample:
    fabric.use("both" if not case.alone else "intree" if "intree" in case.drivers else "production")
    hosts = fabric.hosts(*case.drivers, mode=case.mode, mtu=case.mtu, flavour=case.flavour,
                         timing=case.timing)
    title = f"{case.name or 'The same, in-tree'} ({engine.value})"
    with _running(fabric, engine), \
            profiler.watch(fabric.guest, title) if profiler else nullcontext():
        return case.workload(*hosts)


@cache
def _measure(fabric: Fabric, case: Case, engine: Engine) -> Sample:
    return workloads.median_of([_sample(fabric, case, engine) for _ in range(case.fresh_hosts)])


def compare(fabric: Fabric, cases: list[Case]) -> Iterator[Comparison]:
    print(heading("Case", "Unit", "This driver", "In-tree", "Ratio", "Own cost: shared",
                  "Prompt", "In the caller"))
    for case in cases:
        pairs = {engine: Pair(_measure(fabric, case, engine), _measure(fabric, case.rival, engine),
                              lower_is_better=case.unit == "µs") for engine in case.engines}
        comparison = Comparison(case.name, case.unit, pairs[Engine.SHARED],
                                pairs.get(Engine.PROMPT), pairs.get(Engine.IN_CALLER))
        print(comparison.row())
        yield comparison


def profile(fabric: Fabric, cases: list[Case], profiler: Profiler) -> None:
    """Each case with both drivers, on the fabric that is nearest to hardware."""
    for case in cases:
        # The kernel sets up its random numbers when they are first needed, which is not our cost.
        _sample(fabric, case, case.engines[-1])
        for each in case, case.rival:
            _sample(fabric, each, case.engines[-1], profiler)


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
