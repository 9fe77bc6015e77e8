# SPDX-License-Identifier: GPL-2.0
"""gcov's counts: taking them from a guest, adding them up, and showing them.

A run's directory has one build of the driver for each module name, with the sources and gcov's
notes. The counts of each guest that loaded a build are in a folder of their own in it.
"""

import json
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .vm import Guest

DEBUGFS = "/sys/kernel/debug/gcov"


def save(guest: Guest, run: Path) -> None:
    """Call once for a guest. Its kernel has added in the counts of unloaded modules."""
    for path in guest.glob(f"{DEBUGFS}{run}/*/*.gcda"):
        data = Path(path.removeprefix(DEBUGFS))
        folder = Path(tempfile.mkdtemp(prefix="guest-", dir=data.parent))
        (folder / data.name).write_bytes(guest.call("read", path)[1])
        notes = data.with_suffix(".gcno")
        (folder / notes.name).symlink_to(notes)


@dataclass
class Counts:
    """How often each line and each branch of one source file ran."""

    lines: Counter[int] = field(default_factory=Counter)
    # By line, function and position: a line is listed once for each function that inlines it.
    branches: Counter[tuple[int, str, int]] = field(default_factory=Counter)

    def add(self, line: dict[str, Any]) -> None:
        # gcov derives most counts by subtraction, so a function caught midway can give -1.
        number = line["line_number"]
        self.lines[number] += max(line["count"], 0)
        for position, branch in enumerate(line["branches"]):
            self.branches[number, line.get("function_name", ""), position] += max(
                branch["count"], 0)


@dataclass(frozen=True)
class Share:
    ran: int
    total: int

    @staticmethod
    def of(counts: Iterable[int]) -> "Share":
        ran = [count > 0 for count in counts]
        return Share(sum(ran), len(ran))

    def reaches(self, percent: int) -> bool:
        return self.ran * 100 >= self.total * percent

    def __str__(self) -> str:
        # Rounded down, so that 89.99% does not read as 90.0%.
        percent = f"{self.ran * 1000 // self.total / 10:.1f}%" if self.total else "-"
        return f"{self.ran}/{self.total}".rjust(11) + percent.rjust(8)


def _gcov(data: Path) -> dict[str, Any]:
    done = subprocess.run(["gcov", "--json-format", "--branch-probabilities", "--stdout", data],
                          capture_output=True, text=True)
    if done.returncode or done.stderr:
        raise RuntimeError(f"gcov cannot use {data}: {done.stderr}")
    return dict(json.loads(done.stdout))


class Coverage:
    """The sum over a run's builds and guests, for the files inside the builds."""

    def __init__(self, run: Path) -> None:
        self.files: dict[str, Counts] = defaultdict(Counts)
        self._sources: dict[str, Path] = {}
        for data in sorted(run.glob("*/guest-*/*.gcda")):
            self._add(_gcov(data), build=data.parents[1])

    def _add(self, report: dict[str, Any], build: Path) -> None:
        for entry in report["files"]:
            source = Path(report["current_working_directory"], entry["file"]).resolve()
            if source.is_relative_to(build):
                name = str(source.relative_to(build))
                self._sources[name] = source
                for line in entry["lines"]:
                    self.files[name].add(line)

    def lines(self, *names: str) -> Share:
        """Of these files, or of all."""
        return Share.of(count for name in names or self.files
                        for count in self.files[name].lines.values())

    def branches(self, *names: str) -> Share:
        return Share.of(count for name in names or self.files
                        for count in self.files[name].branches.values())

    def table(self) -> str:
        names = sorted(self.files, key=lambda name: ("/" in name, name))
        rows = [f"{'File':24}{'Lines':>19}{'Branches':>19}"]
        rows += [f"{name:24}{self.lines(name)}{self.branches(name)}" for name in names]
        return "\n".join([*rows, f"{'Total':24}{self.lines()}{self.branches()}"])

    def annotate(self, directory: Path) -> None:
        """Copy the sources there, each line after its count, or after ##### if it never ran."""
        for name, counts in self.files.items():
            copy = directory / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("w") as output:
                for number, text in enumerate(self._sources[name].read_text().splitlines(), 1):
                    count = counts.lines.get(number, "-") or "#####"
                    print(f"{count:>9}:\t{text}", file=output)
