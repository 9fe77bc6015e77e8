# SPDX-License-Identifier: GPL-2.0
"""Check that the driver's calls go one way, and that Kbuild lists every file.

The layers are the top files and the folders, in the order of Kbuild's list; ipoib.h belongs to
the lowest. A unit is NAME.c with its NAME.h, or a lone header. The header of ipoib_NAME.c is
NAME.h in the folder that follows it. A unit may not use a function, a function-like macro or a
variable of a higher layer, and no units may use each other in a cycle.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from . import csymbols
from .vm import sources

NOT_THE_DRIVER = ("tools/", "tests/", ".")


@dataclass(frozen=True)
class Unit:
    name: str
    layer: str
    depth: int


@dataclass(frozen=True)
class Use:
    file: str
    line: int
    symbol: str
    user: Unit
    owner: Unit

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.symbol} of {self.owner.name}"


def _layer(file: str) -> str:
    return "".join(file.partition("/")[:2])


def _units(files: list[str]) -> dict[str, Unit]:
    """The unit of each file that has one."""
    c_files = [file for file in files if file.endswith(".c")]
    layers = list(dict.fromkeys(map(_layer, c_files)))
    units = {file: Unit(file, _layer(file), layers.index(_layer(file)))
             for file in files if _layer(file) in layers}
    for file in c_files:
        units[file.removesuffix(".c") + ".h"] = units[file]
    for file, folder in pairwise(layers):
        if file.endswith(".c"):
            units[folder + Path(file).stem.removeprefix("ipoib_") + ".h"] = units[file]
    units["ipoib.h"] = Unit("ipoib.h", layers[-1], len(layers) - 1)
    return {file: units[file] for file in files if file in units}


def _uses(top: Path, units: dict[str, Unit]) -> Iterator[Use]:
    """Every use of what another unit defines."""
    symbols = {file: csymbols.scan((top / file).read_text()) for file in units}
    definers: dict[str, list[str]] = {}
    for file in units:
        for name in symbols[file].defined:
            definers.setdefault(name, []).append(file)

    for file, user in units.items():
        for name, line in sorted(set(symbols[file].used), key=lambda use: use[::-1]):
            # What is private to a C file is still seen by the headers that it includes.
            owners = [units[other] for other in definers.get(name, [])
                      if not symbols[other].defined[name] or units[other] == user or
                      other.endswith(".h") or file.endswith(".h")]
            if owners and user not in owners:
                yield Use(file, line, name, user, owners[0])


def _cycles(uses: list[Use]) -> Iterator[str]:
    graph: dict[Unit, dict[Unit, list[Use]]] = {}
    for use in uses:
        graph.setdefault(use.user, {}).setdefault(use.owner, []).append(use)
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        steps = [graph[user][owner] for user, owner in pairwise(cycle)]
        # The step with the fewest uses is the likeliest mistake: show all of it, and go on without.
        weakest = min(steps, key=len)
        del graph[weakest[0].user][weakest[0].owner]
        shown = [use for step in steps for use in (step if step is weakest else step[:1])]
        yield "\n  ".join(["cycle: " + " -> ".join(unit.name for unit in cycle), *map(str, shown)])


def _strays(top: Path, units: dict[str, Unit]) -> Iterator[str]:
    for file in sorted(str(path.relative_to(top)) for path in top.rglob("*.[ch]")):
        if not (file in units or file.startswith(NOT_THE_DRIVER) or
                file.endswith(sources.GENERATED)):
            yield f"{file}: " + ("is not on the list in Kbuild" if file.endswith(".c") else
                                 "is not in the folder of a layer")


def complaints(top: Path) -> Iterator[str]:
    units = _units(sources.driver_files(top))
    yield from _strays(top, units)
    uses = list(_uses(top, units))
    for use in uses:
        if use.owner.depth < use.user.depth:
            yield f"{use}: upward, from {use.user.layer} to {use.owner.layer}"
    # Any other cycle has an upward step.
    yield from _cycles([use for use in uses if use.owner.depth == use.user.depth])
