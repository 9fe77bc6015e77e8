# SPDX-License-Identifier: GPL-2.0
"""Whether this driver did worse than the in-tree one in a scene."""

from collections.abc import Iterator
from statistics import median

from .bed import Run
from .scene import Flow, Node, Scene

# A time is clearly longer if it exceeds this multiple of the other, and the noise besides.
MARGIN = 1.25
JIFFY_US = 4000
# Losing this part of a flow, as fq_codel does to a long one, gains less time than the margin.
SLIGHT_LOSS = 0.05
# For the usual latency of a flow that has the fabric to itself.
QUIET_NOISE_US = 200
# Roughly what a hop costs the guest's one CPU, with the in-tree driver on both sides.
CPU_US_PER_PACKET, CPU_US_PER_BYTE = 20, 0.0005
# The resource that all flows share. The others are a host's port, in one direction.
CPU = (-1, "")


def _rate(node: Node, direction: str) -> int:
    """In Mbit/s, or 0 for no limit. Flows into a port may all have to share its slowest route."""
    routes = [what for _, what in node.routes if direction == "in" and isinstance(what, int)]
    return min(filter(None, (node.timing.rate, *routes)), default=0)


def _demands(scene: Scene, flow: Flow) -> dict[tuple[int, str], float]:
    """For how many microseconds a flow needs each resource."""
    demands = {CPU: 0.0}
    for sink in flow.sinks:
        for hop in flow.path(sink) + ([(sink, flow.source)] if flow.kind == "requests" else []):
            ends = [scene.nodes[host] for host in hop]
            mtu = min(2044 if end.mode == "datagram" else end.mtu or 65520 for end in ends)
            demands[CPU] += flow.count * (-(-flow.size // mtu) * CPU_US_PER_PACKET +
                                          flow.size * CPU_US_PER_BYTE)
            for port, end in zip(zip(hop, ("out", "in")), ends):
                if rate := _rate(end, port[1]):
                    demands[port] = demands.get(port, 0) + flow.count * flow.size * 8 / rate
    return demands


def is_bulk(scene: Scene, flow: Flow) -> bool:
    """Whether it offers more than its way could carry, even with no rival."""
    paced_us = flow.count / flow.burst * flow.gap_us
    return flow.kind != "requests" and paced_us < max(_demands(scene, flow).values())


def fair_wait_us(scene: Scene, flow: Flow) -> tuple[float, float]:
    """The time that a flow needs at its tightest resource if that is shared evenly, and how much
    of that time goes to its rivals."""
    everyone = [_demands(scene, each) for each in scene.flows]
    times = []
    for resource, own in _demands(scene, flow).items():
        shared = sum(min(own, demands.get(resource, 0)) for demands in everyone)
        times.append((shared, shared - own))
    return max(times)


def _allowed_us(scene: Scene, flow: Flow, figure: str, intree: float) -> float:
    if figure == "elapsed_us":
        # The in-tree driver may have served this flow first, at its rivals' cost. Ours may then
        # take as long as an even share needs, after the round trips that start a flow.
        shared, rivals = fair_wait_us(scene, flow)
        round_trip = 4 * max(node.timing.latency_us for node in scene.nodes)
        return MARGIN * max(intree, min(intree + rivals, shared + 4 * round_trip)) + JIFFY_US
    if figure == "worst_us":
        return MARGIN * intree + 2 * JIFFY_US
    alone = len(scene.flows) == 1 and not scene.events
    return MARGIN * intree + (QUIET_NOISE_US if alone else JIFFY_US)


def _damage(scene: Scene, leg: int, ours: list[Run], intree: list[Run],
            in_runs: int) -> Iterator[str]:
    # When a receiver is overrun, chance decides which of its flows suffer.
    fellows = [number for number, (_, sink) in enumerate(scene.legs) if sink == scene.legs[leg][1]]
    count = scene.legs[leg][0].count
    for figure in "lost", "reordered":
        our = [getattr(run.figures[leg], figure) for run in ours]
        their = max(sum(getattr(run.figures[number], figure) for number in fellows)
                    for run in intree)
        runs = sum(map(bool, our))
        far_more = figure == "lost" and min(our) > 2 * their + count / 4
        if runs >= in_runs and not their or far_more:
            yield (f"{figure} up to {max(our)} of {count}, in {runs} of {len(our)} runs, "
                   f"against {their}")


def _slowness(scene: Scene, leg: int, ours: list[Run], intree: list[Run]) -> Iterator[str]:
    flow = scene.legs[leg][0]
    if max(run.figures[leg].lost for run in intree) > SLIGHT_LOSS * flow.count:
        # A flow that the in-tree driver ends early, by losing data, sets no standard.
        return
    pause = sum(1000 * int(str(event.value)) for event in scene.events
                if event.action == "pause_ms")
    # A bulk flow's latency is only the depth of its own queue.
    for figure in ("elapsed_us",) if is_bulk(scene, flow) else ("median_us", "worst_us"):
        our, their = (median(getattr(run.figures[leg], figure) for run in runs)
                      for runs in (ours, intree))
        # A flow that ended just before a pause with one driver may run into it with the other.
        allowed = _allowed_us(scene, flow, figure, their) + (pause if their < pause else 0)
        if figure == "worst_us" and their < pause and not flow.gap_us:
            # Or it may have sat the pause out while connecting, which no request's time includes.
            allowed = max(allowed, median(run.figures[leg].elapsed_us for run in intree))
        if our > allowed:
            yield f"is slower: {figure} is {our:.0f} against {their:.0f}, and {allowed:.0f} allowed"


def complaints(scene: Scene, ours: list[Run], intree: list[Run], in_runs: int = 1) -> list[str]:
    """A loss or a reordering counts if it is in that many runs of ours, and in none of the in-tree
    driver's; so does a far greater loss in every run. Times are compared by their medians."""
    return [f"flow {leg} {complaint}" for leg in range(len(scene.legs))
            for complaint in (*_damage(scene, leg, ours, intree, in_runs),
                              *_slowness(scene, leg, ours, intree))]
