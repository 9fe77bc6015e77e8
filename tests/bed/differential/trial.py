# SPDX-License-Identifier: GPL-2.0
"""One seed on both drivers, and the report of it."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields

from . import verdict
from .bed import Bed, Figures, Run, Table
from .draw import draw
from .scene import Scene

# Hashes and the phase of the kernel's tick differ from run to run, so a scene is played again
# while there is a complaint: until every one of so many runs has had one, or else up to the most.
CONVINCING_RUNS, MOST_RUNS = 5, 12
TROUBLE = ("drop_", "rnr_", "retransmits", "send_errors", "flushed", "cm_req", "cm_rej", "cm_dreq")


def _listed(table: Table, prefixes: tuple[str, ...] = ("",)) -> str:
    return " ".join(f"{name}={value}" for name, value in table.items()
                    if value and name.startswith(prefixes)) or "no change"


@dataclass(frozen=True)
class Trial:
    seed: int
    provider: str
    scene: Scene
    ours: list[Run]
    intree: list[Run]

    @property
    def complaints(self) -> list[str]:
        """Damage in a single run is left out: two runs of one driver can differ by as much."""
        return verdict.complaints(self.scene, self.ours, self.intree, in_runs=2)

    @property
    def doubts(self) -> list[str]:
        """The same, with such damage."""
        return verdict.complaints(self.scene, self.ours, self.intree)

    @property
    def settled(self) -> bool:
        if len(self.ours) == MOST_RUNS or not self.doubts:
            return True
        return len(self.ours) >= CONVINCING_RUNS and all(
            verdict.complaints(self.scene, [ours], [intree])
            for ours, intree in zip(self.ours, self.intree))

    def _flows(self) -> Iterator[str]:
        names = [field.name for field in fields(Figures)][:-2]
        yield " " * 10 + "  ".join(names)
        for number, (flow, sink) in enumerate(self.scene.legs):
            yield f"flow {number}: {flow.kind} of {flow.size} bytes, host {flow.source} to {sink}"
            for driver, runs in ("ours", self.ours), ("in-tree", self.intree):
                for run in runs:
                    yield f"  {driver:8}" + "  ".join(
                        f"{value:{len(name)}}"
                        for name, value in zip(names, astuple(run.figures[number])))

    def _counters(self) -> Iterator[str]:
        for driver, runs in ("ours", self.ours), ("in-tree", self.intree):
            run = max(runs, key=lambda run: sum(each.lost + each.reordered for each in run.figures))
            yield f"Counters with {driver}, in run {runs.index(run) + 1}:"
            for host, (stats, counters) in enumerate(zip(run.stats, run.counters)):
                yield f"  host {host}, ethtool -S: {_listed(stats)}"
                yield f"  host {host}, simulator: {_listed(counters, TROUBLE)}"

    def __str__(self) -> str:
        return "\n".join([*self.doubts, str(self.scene), *self._flows(), *self._counters(),
                          f"Repeat it with: {command(self.seed, self.provider)}"])


def command(seed: int, provider: str) -> str:
    return f"make differential SEED={seed}" + (f" PROVIDER={provider}" if provider else "")


def try_seed(bed: Bed, seed: int) -> Trial:
    trial = Trial(seed, bed.fabric.guest.config.provider, draw(seed), [], [])
    while not trial.ours or not trial.settled:
        trial.intree.append(bed.play(trial.scene, "intree"))
        trial.ours.append(bed.play(trial.scene, "ours"))
    return trial
