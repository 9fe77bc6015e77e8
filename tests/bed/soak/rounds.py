# SPDX-License-Identifier: GPL-2.0
"""Rounds of faults, each followed by a check that traffic is back."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from ..vm import PROFILES, Fabric, Timing, wait_for
from .faults import FAULTS, Fault
from .flows import Flows
from .subnet import Layout
from .testbed import Testbed

FAULTS_PER_ROUND = 10
# How long a round's faults stay in force after the last. A few outlast the driver's timers.
DWELL_SECONDS = (0.3,) * 7 + (1.0,) * 2 + (4.0,)
# Long enough to tell a slow recovery from none, and for the longest backoff.
GIVE_UP_SECONDS = 90


@dataclass(frozen=True)
class Round:
    """Each fault has a seed of its own, so timing cannot change what the others do."""

    faults: list[tuple[Fault, int]]
    dwell: float
    timing_seed: int


def plan(seed: int, count: int) -> Iterator[Round]:
    """A shorter run with the same seed has the same first rounds."""
    random, timings = Random(seed), Random(f"timings {seed}")
    for first in range(0, count, FAULTS_PER_ROUND):
        drawn = random.choices(FAULTS, [fault.weight for fault in FAULTS], k=FAULTS_PER_ROUND)
        faults = [(fault, random.getrandbits(64)) for fault in drawn][:count - first]
        yield Round(sorted(faults, key=lambda pair: pair[0].removes), random.choice(DWELL_SECONDS),
                    timings.getrandbits(64))


@dataclass
class Outcome:
    faults: int = 0
    checked_bytes: int = 0
    recoveries: list[float] = field(default_factory=list)


class Soak:
    def __init__(self, fabric: Fabric, seed: int) -> None:
        self._seed = seed
        layout = Layout.draw(seed)
        print(f"The subnet has {layout}.", flush=True)
        self.bed = Testbed(fabric, layout)
        self.flows = Flows(self.bed.hosts, self.bed.intree_hosts)
        self.flows.wait_moving(GIVE_UP_SECONDS)
        self.outcome = Outcome()
        self._started = time.monotonic()

    def _draw_timings(self, seed: int) -> None:
        """They change under traffic. A timing that was given to the whole fabric stays."""
        if self.bed.fabric.default_timing != Timing():
            return
        drawn = Random(seed).choices(list(PROFILES), k=len(self.bed.all_hosts))
        for host, name in zip(self.bed.all_hosts, drawn):
            host.adapter.set_timing(name)
        print("    timings:", ", ".join(f"{host.name} {name}"
                                        for host, name in zip(self.bed.all_hosts, drawn)))

    def _inject(self, fault: Fault, seed: int) -> None:
        random = Random(seed)
        host = random.choice(self.bed.all_hosts if fault.for_all else self.bed.hosts)
        print(f"    {host.name} {fault.action.__name__} ", end="", flush=True)
        print(fault.action(self.bed, host, random), flush=True)
        self.outcome.faults += 1

    def _recover(self) -> float:
        """The time counts from when the fabric is whole, since OpenSM's is not the driver's."""
        self.bed.heal()
        for flow in self.flows.datagrams:
            flow.follow_interfaces()
        start = time.monotonic()
        self.flows.wait_moving(GIVE_UP_SECONDS)
        return time.monotonic() - start

    def _run_round(self, this: Round) -> None:
        print(f"Round {len(self.outcome.recoveries) + 1}, "
              f"at {time.monotonic() - self._started:.0f} s")
        self._draw_timings(this.timing_seed)
        for fault, seed in this.faults:
            self._inject(fault, seed)
        time.sleep(this.dwell)
        self.outcome.recoveries.append(seconds := self._recover())
        print(f"    traffic was back in {seconds:.1f} s", flush=True)
        self.flows.check_slow_ones()
        self.bed.peer.restart()
        self.bed.guest.check()

    def _wait_for_connections(self) -> None:
        """UD hides a connected mode that never comes back."""
        hosts = self.bed.hosts
        for host in hosts:
            wait_for(lambda: not host.get("address").startswith("00"),
                     f"{host.name} to offer connections", GIVE_UP_SECONDS)
            host.set_mode("connected")
        for host, before in [(host, host.counters()) for host in hosts]:
            wait_for(lambda: any(before.delta()[f"{name}_tx_udp"] for name in ("rc", "uc")),
                     f"{host.name} to send on a connection", GIVE_UP_SECONDS)

    def run(self, count: int) -> Outcome:
        """Raises on a wrong byte, a kernel report, or traffic that stays away."""
        try:
            for this in plan(self._seed, count):
                self._run_round(this)
            self._wait_for_connections()
            self.outcome.checked_bytes = self.flows.finish()
        finally:
            if not self.bed.guest.channel.lost:
                self.bed.stop_failing_allocations()
                self.bed.subnet.close()
        self.bed.subnet.settle(self.bed.all_hosts)
        return self.outcome
