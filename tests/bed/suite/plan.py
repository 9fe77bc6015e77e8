# SPDX-License-Identifier: GPL-2.0
"""Which tests run on which guest configuration, and the queue that their guests share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ..vm import CONFIGS

FIRST_TIER_GUEST = "6.12"


@dataclass(frozen=True)
class Test:
    """A pytest node, and what its marks and fixtures say about it."""

    node: str
    on: list[str]
    on_in_full: list[str]
    second_tier: bool
    # Tests in a row that have the same batch run in one guest, in their order.
    batch: str

    @property
    def in_first_tier(self) -> bool:
        return FIRST_TIER_GUEST in self.on and not self.second_tier

    @property
    def cheapest_guest(self) -> str:
        """The one with the least to fetch and build."""
        return min(self.on + self.on_in_full, key=lambda name: (
            CONFIGS[name].kernel == "debug", CONFIGS[name].kernel != FIRST_TIER_GUEST, name))


@dataclass(frozen=True)
class Selection:
    """What the command line asks for."""

    pattern: str = ""
    kernel: str = ""
    all: bool = False
    full: bool = False
    without_first_tier: bool = False

    def guests(self, test: Test) -> set[str]:
        """Where a test that matches the pattern runs."""
        guests = {*test.on, *(test.on_in_full if self.full else [])}
        if self.kernel:
            guests = {self.kernel} if self.pattern else guests & {self.kernel}
        elif not self.all and not self.full:
            if self.pattern:
                guests = {test.cheapest_guest}
            else:
                guests = {FIRST_TIER_GUEST} if test.in_first_tier else set()
        if self.without_first_tier and test.in_first_tier:
            guests -= {FIRST_TIER_GUEST}
        return guests

    def plan(self, tests: list[Test]) -> dict[str, list[Test]]:
        """The tests of each configuration that has any, in the order of CONFIGS."""
        return {guest: chosen for guest in CONFIGS
                if (chosen := [test for test in tests if guest in self.guests(test)])}


@dataclass(frozen=True)
class Queue:
    """A directory with a file for each batch. The process that deletes a file runs its tests."""

    directory: Path

    def fill(self, tests: list[Test]) -> None:
        batches = [[test.node for test in batch]
                   for _, batch in groupby(tests, lambda test: test.batch)]
        self.directory.mkdir()
        # The large ones go first, so that the guests end at about the same time.
        for number, nodes in enumerate(sorted(batches, key=len, reverse=True)):
            (self.directory / f"{number:05}").write_text("\n".join(nodes))

    @property
    def empty(self) -> bool:
        return not any(self.directory.iterdir())

    def take(self) -> Iterator[str]:
        """Yield nodes. A batch is taken only when its first node is asked for."""
        for batch in sorted(self.directory.iterdir()):
            try:
                nodes = batch.read_text().splitlines()
                batch.unlink()
            except FileNotFoundError:
                continue
            yield from nodes
