# SPDX-License-Identifier: GPL-2.0
"""Where a workload's instructions go, by kernel function, as count.c counts them."""

import struct
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..vm import Guest, build
from .figures import heading, row

FUNCTIONS_SHOWN = 40


class Profiler:
    def __init__(self, table: Path) -> None:
        self._table = table
        self.plugin = f"{build.library('count.so', 'tests/bed/bench/count.c')},table={table}"

    def _counts(self) -> Counter[int]:
        return Counter({address: count for address, count
                        in struct.iter_unpack("QQ", self._table.read_bytes()) if count})

    @contextmanager
    def watch(self, guest: Guest, title: str) -> Iterator[None]:
        """Print what the guest executes meanwhile. That includes the workload's warm-up."""
        before = self._counts()
        yield
        blocks = self._counts() - before
        symbols = sorted([(0, "(programs)"), *_functions(guest)])
        starts = [start for start, _ in symbols]
        functions: Counter[str] = Counter()
        modules: Counter[str] = Counter()
        for address, count in blocks.items():
            name = symbols[bisect(starts, address) - 1][1]
            functions[name] += count
            modules[name.partition(" ")[2] or "(the kernel and programs)"] += count
        print(heading(title, "Thousands of instructions", "Share"))
        for name, count in modules.most_common(4) + functions.most_common(FUNCTIONS_SHOWN):
            print(row(name, f"{count // 1000:,}", f"{count / blocks.total():.1%}"))


def _functions(guest: Guest) -> list[tuple[int, str]]:
    """A module's functions have its name after theirs, in brackets."""
    lines = map(str.split, guest.run("grep -i ' t ' /proc/kallsyms").stdout.splitlines())
    return [(int(address, 16), " ".join(name)) for address, _, *name in lines]
