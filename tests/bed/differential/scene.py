# SPDX-License-Identifier: GPL-2.0
"""A scene: hosts, the flows between them, and what happens meanwhile. Hosts count from 0."""

from dataclasses import dataclass, fields
from typing import Any

from ..vm.timings import Timing

# The driver of a host that runs the in-tree driver in one run, and ours in the other.
TESTED = "tested"
MAX_QUEUES = 8
# The priorities of classes 1 and 2, on a host that has classes. All others are in class 0.
URGENT, BULK = 4, 5


def describe(value: Any) -> str:
    """A dataclass as it would be written in Python, without the fields that have their defaults."""
    if not hasattr(value, "__dataclass_fields__"):
        return repr(value)
    given = (f"{field.name}={describe(getattr(value, field.name))}" for field in fields(value)
             if getattr(value, field.name) != field.default)
    return f"{type(value).__name__}({', '.join(given)})"


@dataclass(frozen=True)
class Node:
    """A host. The in-tree driver has several queues only on an accelerated path."""

    timing: Timing = Timing()
    driver: str = TESTED
    mode: str = "connected"
    # 0 is the largest that the mode allows.
    mtu: int = 0
    queues: int = 1
    # Options of the simulator, on top of the flavour "mlx".
    adapter: tuple[tuple[str, object], ...] = ()
    # Three traffic classes, with the QoS classes 0, 1 and 2. The in-tree driver keeps to one.
    classes: bool = False
    # For the route to the port's LID plus an offset, its rate in Mbit/s or "cut".
    routes: tuple[tuple[int, int | str], ...] = ()


@dataclass(frozen=True)
class Flow:
    """One blocking socket. The usage in main.c explains the kinds and the options."""

    kind: str
    source: int
    # Only an unconnected UDP socket can have several. It sends each message to each in turn.
    sinks: tuple[int, ...]
    size: int
    count: int
    start_us: int = 0
    gap_us: int = 0
    burst: int = 1
    connected: bool = False
    priority: int = 0
    sndbuf: int = 0
    sendfile: bool = False
    background: bool = False
    # The host that forwards it. What comes back takes the direct way.
    via: int | None = None

    def path(self, sink: int) -> list[tuple[int, int]]:
        """The sender and the receiver of each hop."""
        if self.via is None:
            return [(self.source, sink)]
        return [(self.source, self.via), (self.via, sink)]


@dataclass(frozen=True)
class Event:
    """Something that happens on a host while the flows run.

    The action is "mode", "queues", one of the simulator's files such as "pause_ms", or the absolute
    path of a file. "sample" reads the simulator's counters, or the file that the value names.
    The simulator's "route" takes values such as "1 cut", "1 250" and "1 ok".
    """

    at_us: int
    host: int
    action: str
    value: object = ""


@dataclass(frozen=True)
class Scene:
    nodes: tuple[Node, ...]
    flows: tuple[Flow, ...]
    events: tuple[Event, ...] = ()
    # Flows that run first, and are not measured. Without them, the hosts have never met.
    warm_up: tuple[Flow, ...] = ()
    # The time between the warm-up and the flows.
    idle_us: int = 0
    # Each port has 2 ** lmc LIDs.
    lmc: int = 0
    # Whether OpenSM gives each QoS class a lane of its own, with class 1's before the others.
    qos: bool = False

    @property
    def legs(self) -> list[tuple[Flow, int]]:
        """Each flow with each of its sinks, in the order of a run's figures."""
        return [(flow, sink) for flow in self.flows for sink in flow.sinks]

    def __str__(self) -> str:
        lines = [f"host {number}: {describe(node)}" for number, node in enumerate(self.nodes)]
        lines += map(describe, (*self.flows, *self.events))
        lines += [f"The hosts have {'met' if self.warm_up else 'never met'}, and have been idle "
                  f"for {self.idle_us / 1000:g} ms."]
        if self.lmc or self.qos:
            lines += [f"The subnet has LMC {self.lmc}, and {'a' if self.qos else 'no'} QoS policy."]
        return "\n".join(lines)


def greetings(flows: tuple[Flow, ...]) -> tuple[Flow, ...]:
    """A warm-up that resolves and connects the hosts of these flows, in both directions.

    It is TCP, which repairs what the in-tree driver drops until it has a connection.
    """
    hops = {hop for flow in flows for sink in flow.sinks
            for hop in (*flow.path(sink), (flow.source, sink))}
    return tuple(Flow("requests", one, (other,), size=1, count=2, gap_us=60_000)
                 for one, other in sorted({(min(hop), max(hop)) for hop in hops}))
