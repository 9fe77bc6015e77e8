# SPDX-License-Identifier: GPL-2.0
"""Making scenes for the tests on a fabric that takes time, and reading their figures."""

from dataclasses import replace

from tests.bed.differential.scene import TESTED, Flow, Node, Scene, greetings
from tests.bed.vm.timings import Timing

MS, SECOND, MIB = 1000, 1_000_000, 1 << 20
# Two runs of one driver differ by less than this factor.
SAME = 1.05
FOR_EVER = 100_000


def node(rate=1000, driver=TESTED, mode="connected", mtu=0, queues=1, adapter=(), **timing):
    return Node(Timing(rate=rate, **{"latency_us": 1} | timing), driver, mode, mtu, queues, adapter)


def udp(source, sink, size, count, **options):
    return Flow("udp", source, (sink,), size, count, **options)


def tcp(source, sink, mib, **options):
    return Flow("tcp", source, (sink,), 65536, 16 * mib, **options)


def warm(nodes, flows, *events, idle_us=10 * SECOND):
    """A scene whose hosts are connected, and have been idle since."""
    return Scene(tuple(nodes), tuple(flows), events, greetings(tuple(flows)), idle_us)


def on_every_queue(scene):
    """With a warm-up of so many flows that each of the sender's eight queues has a connection."""
    return replace(scene, warm_up=scene.warm_up * 48)


def both(bed, scene, prepare=lambda *hosts: None):
    """The runs with this driver and with the in-tree one. The hosts are down for prepare()."""
    runs = []
    for driver in "ours", "intree":
        prepare(*bed.hosts(scene, driver))
        runs.append(bed.play(scene, driver))
    return runs


def measure(what, runs, figure):
    """A figure of each run."""
    ours, intree = map(figure, runs)
    print(f"{what}: {ours:.0f} with this driver, {intree:.0f} with the in-tree one")
    return ours, intree


def lost(runs, flows=slice(None)):
    wanted = sum(each.wanted for each in runs[0].figures[flows])
    return measure(f"lost of {wanted}", runs,
                   lambda run: sum(each.lost for each in run.figures[flows]))


def reordered(runs):
    return measure("out of order", runs, lambda run: sum(each.reordered for each in run.figures))


def first(runs, name):
    """A figure of the first flow."""
    return measure(name, runs, lambda run: getattr(run.figures[0], name))


def mbits(runs, scene):
    """Of all flows together, until the last has ended."""
    return measure("Mbit/s", runs, lambda run: round(
        8 * sum(each.received * flow.size for each, flow in zip(run.figures, scene.flows)) /
        max(each.elapsed_us for each in run.figures)))
