# SPDX-License-Identifier: GPL-2.0
"""The scene that a seed stands for. It depends on nothing but the seed."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from ..vm.timings import Timing
from .scene import BULK, MAX_QUEUES, TESTED, URGENT, Event, Flow, Node, Scene, greetings
from .verdict import is_bulk

# All hosts share one CPU, which keeps up with these rates in Mbit/s. 0 is no limit.
RATES = (200, 1000, 1000, 1000, 2000, 2000, 0)
# A scene's bulk flows share so many MiB, which bounds its wall time. A packet counts as at least
# PACKET_COST bytes. The larger volumes overflow whatever a driver may hold for a peer.
VOLUMES, PACKET_COST = (4, 16, 32), 6000
DATAGRAM_SIZES = (64, 512, 1400, 1400, 4000, 6000, 16000, 60000)


def _timing(random: Random, rate: int) -> Timing:
    def sometimes(chance: float, *values: int) -> int:
        return random.choice(values) if random.random() < chance else 0

    return Timing(rate=sometimes(0.25, *RATES) or rate,
                  latency_us=sometimes(0.35, 50, 250, 1000, 2500) or random.choice((1, 5)),
                  ack_delay_us=sometimes(0.3, 10, 100, 500),
                  irq_delay_us=sometimes(0.3, 20, 100, 500),
                  wake_delay_us=sometimes(0.4, 100, 500, 2000),
                  verbs_delay_us=sometimes(0.5, 300, 1000, 5000))


def _nodes(random: Random) -> tuple[Node, ...]:
    count, rate = random.choice((2, 2, 3, 3, 4, 5)), random.choice(RATES)
    datagram_share = random.choice((0, 0, 0, 0.4, 1))
    modes = ["datagram" if random.random() < datagram_share else "connected" for _ in range(count)]
    # The in-tree driver drops what is too large for a peer in datagram mode, and a flow that it
    # loses tells little. So most subnets that have such a host keep to an MTU that fits it.
    small = "datagram" in modes and random.random() < 0.8
    mtu = random.choice((1500, 2044) if small else (1500, 9000, 65520, 65520, 65520))
    drivers = [random.choice((TESTED, TESTED, TESTED, "intree", "intree", "ours")) for _ in modes]
    drivers[random.randrange(2)] = TESTED
    queues = (1, 2, 4, MAX_QUEUES)
    return tuple(Node(_timing(random, rate), driver, mode, mtu, random.choice(queues))
                 for driver, mode in zip(drivers, modes))


def _tcp(random: Random, source: int, sink: int) -> Flow:
    return Flow("tcp", source, (sink,), random.choice((4096, 65536, 65536, 262144)), count=0)


def _udp(random: Random, source: int, sink: int) -> Flow:
    return Flow("udp", source, (sink,), random.choice(DATAGRAM_SIZES), count=0,
                connected=random.random() < 0.5)


def _bulk(random: Random, source: int, sink: int) -> Flow:
    return random.choice((_tcp, _udp))(random, source, sink)


def _light(random: Random, source: int, sink: int) -> Flow:
    """Requests with pauses, or paced datagrams."""
    if random.random() < 0.5:
        return Flow("requests", source, (sink,), random.choice((1, 200, 4096, 65536)), count=5,
                    gap_us=random.choice((0, 500, 3000, 10_000, 150_000, 2_000_000)))
    flow, burst = _udp(random, source, sink), random.choice((1, 1, 6, 32))
    count = min(burst * random.choice((4, 16)), 128, (1 << 20) // flow.size)
    return replace(flow, count=count, burst=burst, gap_us=random.choice((500, 2000, 10_000)))


def _pairs(random: Random, hosts: list[int]) -> list[Flow]:
    return [_bulk(random, *random.sample(hosts, 2)) for _ in range(random.randint(1, 3))]


def _parallel(random: Random, hosts: list[int]) -> list[Flow]:
    return [_bulk(random, hosts[0], hosts[1])] * random.choice((1, 4, 8))


def _incast(random: Random, hosts: list[int]) -> list[Flow]:
    flow = _bulk(random, hosts[1], hosts[0])
    return [replace(flow, source=source) for source in hosts[1:]]


def _fan_out(random: Random, hosts: list[int]) -> list[Flow]:
    if random.random() < 0.5:
        return [_bulk(random, hosts[0], sink) for sink in hosts[1:]]
    return [replace(_udp(random, hosts[0], hosts[1]), sinks=tuple(hosts[1:]), connected=False)]


def _forwarding(random: Random, hosts: list[int]) -> list[Flow]:
    if len(hosts) < 3:
        return _pairs(random, hosts)
    return [replace(kind(random, *random.sample(hosts[1:], 2)), via=hosts[0])
            for kind in (_bulk, random.choice((_bulk, _light)))]


def _quiet(random: Random, hosts: list[int]) -> list[Flow]:
    return [_light(random, hosts[0], hosts[1])]


PATTERNS: tuple[Callable[[Random, list[int]], list[Flow]], ...] = (
    _pairs, _parallel, _incast, _fan_out, _forwarding, _forwarding, _quiet)


def _sized(flows: list[Flow], nodes: tuple[Node, ...], volume: int) -> list[Flow]:
    """Give the flows that have no count yet equal parts of the scene's volume in bytes."""
    parts = sum(len(flow.path(sink)) for flow in flows if not flow.count for sink in flow.sinks)
    mtu = min(min(node.mtu, 2044) if node.mode == "datagram" else node.mtu for node in nodes)

    def count(flow: Flow) -> int:
        packets = -(-flow.size // mtu)
        return max(2, volume // max(flow.size, packets * PACKET_COST) // parts)

    return [replace(flow, count=flow.count or count(flow)) for flow in flows]


def plain_scene(seed: int) -> Scene:
    """On a subnet with one LID for each port, and one class."""
    random = Random(seed)
    nodes = _nodes(random)
    hosts = list(range(len(nodes)))
    flows = random.choice(PATTERNS)(random, hosts)
    flows += [_light(random, *random.sample(hosts, 2)) for _ in range(random.choice((0, 1, 1, 2)))]
    # A scene in which no host under test has traffic would compare nothing.
    if all(nodes[host].driver != TESTED for flow in flows for sink in flow.sinks
           for hop in flow.path(sink) for host in hop):
        flows.append(_bulk(random, *random.sample(hosts[:2], 2)))
    chosen = tuple(replace(flow, start_us=random.choice((0, 0, 0, 1000, 5000)))
                   for flow in _sized(flows, nodes, random.choice(VOLUMES) << 20))
    pauses = tuple(Event(random.randrange(10_000), random.choice(random.choice(chosen).sinks),
                         "pause_ms", random.choice((2, 10, 40, 150)))
                   for _ in range(random.random() < 0.4))
    if random.random() < 0.2:
        return Scene(nodes, chosen, pauses)
    idle_us = random.choice((0, 200_000, 2_000_000, 10_000_000))
    return Scene(nodes, chosen, pauses, greetings(chosen), idle_us)


def _with_lmc(random: Random, scene: Scene) -> Scene:
    """A port's routes are equally slow, or else the in-tree driver could win by having the best."""
    lmc = random.choice((1, 2, 2, 3))

    def slowed(node: Node) -> Node:
        rate = (node.timing.rate or max(RATES)) // random.choice((2, 4))
        return replace(node, routes=tuple((offset, rate) for offset in range(1 << lmc)))

    return replace(scene, lmc=lmc, nodes=tuple(
        slowed(node) if random.random() < 0.25 else node for node in scene.nodes))


def _with_classes(random: Random, scene: Scene) -> Scene:
    """No bulk flow is urgent, because it would starve the others, and rightly so."""
    def priority(flow: Flow) -> int:
        return random.choice((0, BULK) if is_bulk(scene, flow) else (0, URGENT, URGENT, BULK))

    qos = random.random() < 0.8
    nodes = tuple(replace(node, classes=random.random() < 0.8) for node in scene.nodes)
    flows = tuple(replace(flow, priority=priority(flow)) for flow in scene.flows)
    return replace(scene, qos=qos, nodes=nodes, flows=flows)


def draw(seed: int) -> Scene:
    """Each addition has a generator of its own, so it changes nothing else about a seed's scene."""
    scene = plain_scene(seed)
    for name, add in ("LMC", _with_lmc), ("QoS", _with_classes):
        random = Random(f"{name} {seed}")
        if random.random() < 0.25:
            scene = add(random, scene)
    return scene
