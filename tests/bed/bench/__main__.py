# SPDX-License-Identifier: GPL-2.0
"""Measure on simulated adapters, with one vCPU whose clock counts instructions."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ..vm import Config, Fabric, Guest
from ..vm.timings import add_timing_option, use_for_every_host
from . import memory, speed
from .cases import CASES
from .figures import chart
from .profile import Profiler

# The tests turn these off to save time.
AS_DEBIAN_SHIPS_IT = "init_on_alloc=1 mitigations=auto"
CONFIG = Config(icount=True, cmpxchg16b=True, cmdline=AS_DEBIAN_SHIPS_IT)
PARTS = {"veth": speed.veth, "interface memory": memory.interfaces,
         "receive memory": memory.receiving,
         "connection memory": memory.connections, "peer entries": memory.peers}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.bench", description=__doc__)
    parser.add_argument("words", nargs="*", help="measure only what has one of these in its name")
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    parser.add_argument("--profile", action="store_true",
                        help="count the chosen cases' instructions by function instead")
    add_timing_option(parser)
    arguments = parser.parse_args()
    use_for_every_host(arguments.timing)

    def chosen(name: str) -> bool:
        return not arguments.words or any(word.lower() in name.lower() for word in arguments.words)

    cases = [case for case in CASES if chosen(case.name)]
    parts = [part for name, part in PARTS.items() if chosen(name)]
    if not cases and not parts:
        parser.error("nothing has such a name; there are: " +
                     "; ".join([*(case.name for case in CASES), *PARTS]))

    if arguments.profile:
        with tempfile.NamedTemporaryFile() as table:
            profiler = Profiler(Path(table.name))
            with Guest(replace(CONFIG, plugin=profiler.plugin)) as guest:
                speed.profile(Fabric(guest), cases, profiler)
        return 0

    with Guest(CONFIG) as guest:
        print(f"Simulated adapters, Linux {guest.read('/proc/sys/kernel/osrelease')}, "
              "one instruction to the nanosecond." +
              (f" Timings: {arguments.timing}." if arguments.timing else ""))
        fabric = Fabric(guest)
        comparisons = list(speed.compare(fabric, cases)) if cases else []
        if arguments.chart and comparisons:
            arguments.chart.write_text(chart(comparisons))
        for part in parts:
            part(fabric)
    return 0


if __name__ == "__main__":
    sys.exit(main())
