# SPDX-License-Identifier: GPL-2.0
"""Run the same scenarios on this driver and on the in-tree one, and print what each cost."""

import argparse
import sys

from ..vm import PATHS, Config
from ..vm.timings import add_timing_option, use_for_every_host
from . import flow, subnet
from .bed import counted_fabric


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.parity", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only scenarios with one of these in the name")
    parser.add_argument("--provider", choices=PATHS, default="",
                        help="give the adapters this accelerated path")
    parser.add_argument("--rdmavt", action="store_true", help="use adapters on rdmavt")
    add_timing_option(parser)
    arguments = parser.parse_args()
    use_for_every_host(arguments.timing)
    if arguments.provider and arguments.rdmavt:
        parser.error("adapters on rdmavt have no accelerated path")
    words = arguments.words or [""]
    chosen = [scenario for scenario in flow.SCENARIOS + subnet.SCENARIOS
              if any(word in scenario.name for word in words)]
    if not chosen:
        parser.error("no scenario has such a name")

    faults = 0
    print("| Scenario | Cost | This driver | In-tree | |\n|---|---|---|---|---|")
    with counted_fabric(Config(provider=arguments.provider, rdmavt=arguments.rdmavt)) as fabric:
        for scenario in chosen:
            for cost, ours, intree in scenario.compare(fabric):
                complaint = cost.complaint(ours, intree)
                faults += bool(complaint)
                print(f"| {scenario.name.replace('_', ' ')} | {cost.name} | {ours:g} | {intree:g} "
                      f"| {complaint} |", flush=True)
    sys.exit(f"FAILED: {faults} of the figures" if faults else 0)


if __name__ == "__main__":
    main()
