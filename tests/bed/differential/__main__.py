# SPDX-License-Identifier: GPL-2.0
"""Run seeded traffic on this driver and on the in-tree one, and fail where ours does worse."""

import argparse
import sys
import time

from ..vm import PATHS, Config
from .bed import counted_bed
from .draw import draw
from .trial import command, try_seed

DEFAULT_SEEDS = 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.differential", description=__doc__)
    parser.add_argument("--seed", type=int, help="the first seed (default: 1)")
    parser.add_argument("--seeds", type=int,
                        help=f"how many (default: {DEFAULT_SEEDS}, or 1 with --seed)")
    parser.add_argument("--provider", choices=PATHS, default="",
                        help="give the adapters this accelerated path")
    arguments = parser.parse_args()
    if arguments.seeds is not None and arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    first = 1 if arguments.seed is None else arguments.seed
    count = arguments.seeds or (DEFAULT_SEEDS if arguments.seed is None else 1)

    failed = []
    with counted_bed(Config(provider=arguments.provider)) as bed:
        for seed in range(first, first + count):
            start = time.monotonic()
            try:
                trial = try_seed(bed, seed)
            except Exception:
                print(f"seed {seed}: BROKE OFF\n{draw(seed)}\n"
                      f"Repeat it with: {command(seed, arguments.provider)}")
                raise
            print(f"seed {seed}: {'FAILED' if trial.complaints else 'ok'} "
                  f"({time.monotonic() - start:.1f} s)", flush=True)
            if trial.complaints:
                failed.append(seed)
            if trial.complaints or count == 1:
                print(trial, end="\n\n", flush=True)
            elif trial.doubts:
                print(*(f"  but {doubt}" for doubt in trial.doubts), sep="\n", flush=True)
    print(f"{count - len(failed)} passed, {len(failed)} failed" + (f": {failed}" if failed else ""))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
