# SPDX-License-Identifier: GPL-2.0
"""Check that the driver's calls go one way, and that Kbuild lists every file.

The layers are the top files and the folders, in the order of Kbuild's list. A C file may not use
a function or a variable of a higher layer, and no C files may use each other in a cycle.

The uses are the undefined symbols of each file's object. An inline function or a macro has no
symbol, so only what it uses in turn is seen, as a use by the C file in which it is expanded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from tests.bed.vm import sources

NOT_THE_DRIVER = ("tools/", "tests/", ".")


@dataclass(frozen=True)
class Use:
    user: str
    symbol: str
    owner: str

    def __str__(self) -> str:
        return f"{self.user}: {self.symbol} of {self.owner}"


def _layer(file: str) -> str:
    return "".join(file.partition("/")[:2])


def _uses(listing: str) -> list[Use]:
    """Every use of what another of the driver's files defines."""
    rows = [(file.removesuffix(".o:") + ".c", symbol, kind)
            for file, symbol, kind, *_ in map(str.split, listing.splitlines())]
    owners = {symbol: file for file, symbol, kind in rows if kind != "U"}
    return [Use(file, symbol, owners[symbol]) for file, symbol, kind in rows
            if kind == "U" and symbol in owners]


def _cycles(uses: list[Use]) -> Iterator[str]:
    graph: dict[str, dict[str, list[Use]]] = {}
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
        yield "\n  ".join(["cycle: " + " -> ".join(cycle), *map(str, shown)])


def strays(top: Path) -> Iterator[str]:
    listed = [file for file in sources.driver_files(top)
              if "/" in file or file.endswith(".c") or file == "ipoib.h"]
    for file in sorted(str(path.relative_to(top)) for path in top.rglob("*.[ch]")):
        if not (file in listed or file.startswith(NOT_THE_DRIVER) or
                file.endswith(sources.GENERATED)):
            yield f"{file}: " + ("is not on the list in Kbuild" if file.endswith(".c") else
                                 "is not in the folder of a layer")


def calls(top: Path, listing: str) -> Iterator[str]:
    """The upward uses and the cycles in a listing from build.list_symbols()."""
    layers = [_layer(file) for file in sources.driver_files(top) if file.endswith(".c")]
    uses = _uses(listing)
    for use in uses:
        if layers.index(_layer(use.owner)) < layers.index(_layer(use.user)):
            yield f"{use}: upward, from {_layer(use.user)} to {_layer(use.owner)}"
    # Any other cycle has an upward step.
    yield from _cycles([use for use in uses if _layer(use.owner) == _layer(use.user)])
