# SPDX-License-Identifier: GPL-2.0
"""Playing a scene on one driver, in a guest whose clock counts instructions.

Making a host costs more than playing a scene, so hosts are kept. Each is down between its scenes,
which makes its driver forget all peers and connections.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from ..vm import Config, Fabric, Guest, Host, Timing, build, wait_for
from .scene import BULK, MAX_QUEUES, TESTED, URGENT, Event, Flow, Node, Scene

PLAY = "/tmp/play"
# While the guest waits for one of the host's files it is idle, and its clock jumps. Touching a file
# copies it to the guest's own memory.
KEEP_OPENSM = "p=$(command -v opensm); touch -c $(realpath $p $(ldd $p | grep -o '/[^ ]* '))"
SYSCTLS = {
    "net.ipv4.ip_forward": 1,
    # A forwarded flow leaves by the interface that it came in by, and must keep to that way.
    "net.ipv4.conf.all.send_redirects": 0,
    "net.ipv4.conf.ib0.send_redirects": 0,
    # What one scene's streams have learnt must not help the next one's.
    "net.ipv4.tcp_no_metrics_save": 1,
    # What the stack drops while it waits for ARP is not lost by the driver.
    "net.ipv4.neigh.ib0.unres_qlen_bytes": 64 << 20,
    # Fragments that one scene leaves behind would use up the next one's memory for them.
    "net.ipv4.ipfrag_time": 2,
    # Its groups would triple the joins each time that the link comes up.
    "net.ipv6.conf.ib0.disable_ipv6": 1,
}
FLOW_OPTIONS = ("size", "count", "start_us", "gap_us", "burst", "connected", "priority", "sndbuf",
                "sendfile", "background")
# The subnet manager programs the switch for a group only after it has answered the join.
SETTLE_US = 50_000
# Flows that stand still for this long have ended. TCP sends a lost SYN again after a second.
PATIENCE_US = 2_500_000
Table = dict[str, int]


@dataclass(frozen=True)
class Figures:
    """What became of the messages that a flow had for one sink."""

    wanted: int
    sent: int
    received: int
    # For TCP, the segments that arrived before an earlier one: so a loss shows here too.
    reordered: int
    retransmitted: int
    # From the flow's start until the last arrival.
    elapsed_us: int
    # A datagram's way to its receiver, or a request's round trip.
    median_us: int
    worst_us: int
    # The longest two times between arrivals.
    longest_silence_us: int
    second_silence_us: int

    @property
    def lost(self) -> int:
        """With those that a socket which hung never took."""
        return self.wanted - self.received


@dataclass(frozen=True)
class Run:
    figures: list[Figures]
    # For each host, how ethtool -S and the simulator's counters changed during the flows.
    stats: list[Table]
    counters: list[Table]
    # What each "sample" event read, in the order of the scene's events.
    samples: list[Table]


def _forwarded_address(host: Host) -> str:
    """An address that is not on the link, so that it can have a route through another host."""
    return host.ipv4.replace("192.0.2.", "198.51.100.")


def _has_queues(host: Host) -> bool:
    """mlx5 allows no more than a queue for each CPU, and this guest has one."""
    return host.driver == "ours" and host.guest.config.provider != "mlx5"


def _has_classes(node: Node, host: Host) -> bool:
    return node.classes and host.driver == "ours"


def _largest_mtu(node: Node, host: Host) -> int:
    return host.largest_mtu() if node.mode == "connected" else 2044


def _first_up(host: Host) -> Iterator[str]:
    """Only the queues that a host has when it first comes up get the default qdisc, and fq_codel
    keeps the quantum of that moment's MTU. No scene may decide those for the next."""
    yield f"in {host.name}"
    if _has_queues(host):
        yield f"queues {MAX_QUEUES}"
    yield from ("up", "down")


def _add_classes(node: Node, host: Host) -> Iterator[str]:
    """mqprio makes new qdiscs for the queues, which must get the same quantum as the old ones."""
    yield f"write mtu {_largest_mtu(node, host)}"
    classes = {URGENT: 1, BULK: 2}
    yield "mqprio " + "".join(str(classes.get(priority, 0)) for priority in range(BULK + 1))
    yield "write qos_classes 0 1 2"


def _remove_classes(node: Node, host: Host) -> Iterator[str]:
    """That leaves the host without qdiscs, as if it had never been up."""
    yield from ("mqprio off", "write qos_classes 0")
    yield from (f"write mode {node.mode}", f"write mtu {_largest_mtu(node, host)}")
    yield from _first_up(host)


def _set_up(scene: Scene, hosts: list[Host]) -> Iterator[str]:
    for node, host in zip(scene.nodes, hosts):
        yield f"in {host.name}"
        # The in-tree driver has no mode to set on mlx5's accelerated path.
        if host.driver == "ours" or not host.adapter.has_mlx5_path:
            yield f"write mode {node.mode}"
        if _has_queues(host):
            yield f"queues {node.queues}"
        if _has_classes(node, host):
            yield from _add_classes(node, host)
        largest = _largest_mtu(node, host)
        yield f"write mtu {min(node.mtu or largest, largest)}"
        yield "up"
    for host in hosts:
        yield from (f"in {host.name}", "running")
    yield f"sleep {SETTLE_US}"
    for node, host in zip(scene.nodes, hosts):
        yield from (f"write {host.adapter.debugfs}/{name} {value}"
                    for name, value in asdict(node.timing).items() if value)
        yield from (f"write {host.adapter.debugfs}/route {offset} {what}"
                    for offset, what in node.routes)
    routes = {(sender, sink, receiver) for flow, sink in scene.legs if flow.via is not None
              for sender, receiver in flow.path(sink)}
    for sender, sink, receiver in sorted(routes):
        yield f"in {hosts[sender].name}"
        yield f"route {_forwarded_address(hosts[sink])} {hosts[receiver].ipv4}"


def _event(event: Event, number: int, host: Host) -> Iterator[str]:
    yield from (f"at {event.at_us}", f"in {host.name}")
    if event.action == "sample":
        yield f"read sample{number} {event.value or f'{host.adapter.debugfs}/counters'}"
    elif event.action == "queues":
        yield from [f"queues {event.value}"] if _has_queues(host) else []
    elif event.action == "mode" or event.action.startswith("/"):
        yield f"write {event.action} {event.value}"
    else:
        yield f"write {host.adapter.debugfs}/{event.action} {event.value}"


def _round(flows: tuple[Flow, ...], events: tuple[Event, ...], hosts: list[Host]) -> Iterator[str]:
    for flow in flows:
        words = [flow.kind, *(f"{name}={int(getattr(flow, name))}" for name in FLOW_OPTIONS)]
        for sink in (hosts[number] for number in flow.sinks):
            words += [f"{sink.name}@{sink.ipv4 if flow.via is None else _forwarded_address(sink)}"]
        yield from (f"in {hosts[flow.source].name}", " ".join(words))
    yield "start"
    for number, event in sorted(enumerate(events), key=lambda pair: pair[1].at_us):
        yield from _event(event, number, hosts[event.host])
    yield f"finish {PATIENCE_US + max(flow.start_us + flow.gap_us for flow in flows)}"


def _snapshot(label: str, hosts: list[Host]) -> Iterator[str]:
    for host in hosts:
        yield f"in {host.name}"
        yield f"stats {label}-stats-{host.name}"
        yield f"read {label}-counters-{host.name} {host.adapter.debugfs}/counters"


def _tear_down(scene: Scene, hosts: list[Host]) -> Iterator[str]:
    for node, host in zip(scene.nodes, hosts):
        yield f"write {host.adapter.debugfs}/clear_faults 1"
        yield f"write {host.adapter.debugfs}/route ok"
        yield from (f"write {host.adapter.debugfs}/{name} 0" for name in asdict(node.timing))
    for node, host in zip(scene.nodes, hosts):
        yield from (f"in {host.name}", "down")
        if _has_classes(node, host):
            yield from _remove_classes(node, host)
    yield f"sleep {SETTLE_US}"


def _script(scene: Scene, hosts: list[Host]) -> Iterator[str]:
    yield from _set_up(scene, hosts)
    if scene.warm_up:
        yield from _round(scene.warm_up, (), hosts)
    yield f"sleep {scene.idle_us}"
    yield from _snapshot("before", hosts)
    yield from _round(scene.flows, scene.events, hosts)
    yield from _snapshot("after", hosts)
    yield from _tear_down(scene, hosts)


def _parse(output: str, scene: Scene, hosts: list[Host]) -> Run:
    reports = []
    tables: dict[str, Table] = defaultdict(dict)
    for line in output.splitlines():
        if line.startswith("{"):
            reports.append(json.loads(line))
        else:
            label, name, value, *_ = line.split()
            tables[label][name.rstrip(":")] = int(value)

    def changes(kind: str) -> list[Table]:
        return [defaultdict(int, {
            name: value - tables[f"before-{kind}-{host.name}"].get(name, 0)
            for name, value in tables[f"after-{kind}-{host.name}"].items()}) for host in hosts]

    figures = [Figures(wanted=flow.count, **report)
               for (flow, _), report in zip(scene.legs, reports[-len(scene.legs):], strict=True)]
    samples = [tables[f"sample{number}"] for number, event in enumerate(scene.events)
               if event.action == "sample"]
    return Run(figures, changes("stats"), changes("counters"), samples)


class Bed:
    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self._kept: dict[object, list[Host]] = defaultdict(list)
        fabric.use("both")

    def _new_host(self, node: Node, driver: str) -> Host:
        host, = self.fabric.hosts(driver, mode=node.mode, adapter=dict(node.adapter), up=False,
                                  timing=Timing())
        for name, value in SYSCTLS.items():
            host.sysctl(name, value)
        host.add_address(f"{_forwarded_address(host)}/32", "lo")
        host.adapter.wait_active()
        self.fabric.guest.run([PLAY], stdin="\n".join(_first_up(host)))
        return host

    def _change_subnet(self, scene: Scene) -> None:
        """The hosts are down, so none of them remembers a LID or a service level."""
        manager = self.fabric.sm
        if (manager.lmc, manager.qos) == (scene.lmc, scene.qos):
            return
        manager.lmc, manager.qos = scene.lmc, scene.qos
        manager.restart()
        manager.wait_master()
        for adapter in self.fabric.adapters:
            wait_for(lambda: adapter.active and
                     int(adapter.guest.read(f"{adapter.port}/lid_mask_count")) == scene.lmc,
                     f"{adapter.name} to get its LIDs")

    def hosts(self, scene: Scene, tested: str) -> list[Host]:
        """Those that play the scene when the hosts under test run this driver."""
        hosts: list[Host] = []
        for node in scene.nodes:
            driver = tested if node.driver == TESTED else node.driver
            kept = self._kept[driver, node.adapter, node.mode]
            if all(host in hosts for host in kept):
                kept.append(self._new_host(node, driver))
            hosts.append(next(host for host in kept if host not in hosts))
        self._change_subnet(scene)
        if any(map(_has_classes, scene.nodes, hosts)):
            self.fabric.guest.modprobe("sch_mqprio")
        return hosts

    def play(self, scene: Scene, tested: str) -> Run:
        """Raises if the kernel or the simulator reported anything."""
        guest, hosts = self.fabric.guest, self.hosts(scene, tested)
        try:
            output = guest.run([PLAY], stdin="\n".join(_script(scene, hosts)), timeout=600).stdout
        except BaseException:
            # They were left in the middle of the scene.
            self._kept.clear()
            raise
        finally:
            guest.check()
        return _parse(output, scene, hosts)

    def clear(self) -> None:
        """Remove all hosts, and with them any setting that a scene does not make."""
        self._kept.clear()
        self.fabric.reset()
        self.fabric.use("both")


@contextmanager
def counted_bed(config: Config) -> Iterator[Bed]:
    """In a guest of its own."""
    program = build.program("play", "tests/bed/differential/*.c")
    with Guest(replace(config, icount=True)) as guest:
        guest.write(PLAY, program.read_bytes())
        guest.run(KEEP_OPENSM, timeout=600)
        yield Bed(Fabric(guest))
