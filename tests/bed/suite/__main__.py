# SPDX-License-Identifier: GPL-2.0
"""Run the linters and the tests side by side, in several guests, and add up the results."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Semaphore

from tools import lint

from ..vm import CONFIGS, build
from ..vm.cache import CHECKOUT, BuildError
from ..vm.kernel import Kernel, prepare
from ..vm.timings import add_timing_option, use_for_every_host
from .plan import Queue, Selection, Test
from .report import Report

PYTEST = ("pytest", "-p", "tests.bed.suite.plugin", "--unmarked-too", "-qq")
TESTS_FAILED, NO_TESTS_COLLECTED = 1, 5
# Fewer are not worth another boot.
TESTS_PER_GUEST = 20
# It needs the kernel's source, and takes minutes when it has not seen the files before.
SECOND_TIER_LINTERS = ("checkpatch",)
Job = Callable[[], None]


class CollectionError(Exception):
    """pytest could not list the tests."""


def collect(pattern: str, scratch: Path) -> list[Test]:
    listing = scratch / "tests.json"
    chosen = [pattern] if pattern.startswith("tests/") else ["-k", pattern]
    done = subprocess.run([sys.executable, "-m", *PYTEST, "--collect-only", f"--list-to={listing}",
                           *chosen], cwd=CHECKOUT, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)
    if done.returncode not in (0, NO_TESTS_COLLECTED):
        raise CollectionError(done.stdout or f"pytest ended with status {done.returncode}")
    return [Test(**fields) for fields in json.loads(listing.read_text())]


def run_labelled(report: Report, label: str, *arguments: str) -> tuple[int, str]:
    """Run a Python module. Returns its status, and its output without the results."""
    # The checking kernel's CPUs run in parallel, and spin while one of them is kept waiting.
    checking = [guest for guest in report.guests if CONFIGS[guest].kernel == "debug"]
    priority = ["nice", "-n", "10"] if checking and label not in checking else []
    with subprocess.Popen([*priority, sys.executable, "-u", "-m", *arguments], cwd=CHECKOUT,
                          text=True, errors="replace", stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as job:
        output = "".join(line for line in job.stdout or [] if not report.read(label, line))
    return job.returncode, f"{output}It ended with status {job.returncode}."


def run_linters(report: Report, everything: bool) -> None:
    words = ["--all"] if everything else [name for name in lint.linters(())
                                          if name not in SECOND_TIER_LINTERS]
    status, output = run_labelled(report, "lint", "tools.lint", *words)
    report.add("lint", output if status else "", "make lint ALL=1" if everything else "make lint")


def run_guest(report: Report, guest: str, queue: Queue) -> None:
    """Run tests from the queue until it is empty."""
    if queue.empty:
        return
    try:
        prepare(CONFIGS[guest].kernel)
        # Else their time would count as the first test's.
        for target in (CONFIGS[guest].simulator, "driver"):
            build.Module(Kernel(CONFIGS[guest].kernel), target).build()
    except BuildError as error:
        # Trying again for each test would take hours.
        if list(queue.take()):
            report.add(f"preparing {guest}", str(error))
        return
    status, output = run_labelled(report, guest, *PYTEST, "--no-summary", "--capture=tee-sys",
                                  f"--guest={guest}", f"--queue={queue.directory}")
    if status not in (0, TESTS_FAILED):
        report.add(f"pytest on {guest}", output)


def run_in_turn(turns: Semaphore, job: Job) -> None:
    with turns:
        job()


def guest_jobs(report: Report, plan: dict[str, list[Test]], scratch: Path,
               slots: int) -> tuple[list[Job], list[Job]]:
    """Each configuration's first guest, and the further ones that join it when a slot is free."""
    first: list[Job] = []
    further: list[Job] = []
    # A guest whose CPUs run in parallel takes two cores, whichever configuration it has.
    wide = math.ceil(slots / 2)
    turns = Semaphore(wide)
    for guest, tests in plan.items():
        queue = Queue(scratch / guest)
        queue.fill(tests)
        job, room = partial(run_guest, report, guest, queue), slots
        if CONFIGS[guest].parallel:
            job, room = partial(run_in_turn, turns, job), wide
        first.append(job)
        further += [job] * (min(room, math.ceil(len(tests) / TESTS_PER_GUEST)) - 1)
    # The checking kernel's go last: they would only hold their slots while it is being built.
    return first, further[::-1]


def run(selection: Selection, slots: int, scratch: Path) -> Report:
    plan = selection.plan(collect(selection.pattern, scratch))
    if not plan:
        raise CollectionError("no test matches the selection")
    report = Report(plan)
    print("Tests:", ", ".join(f"{len(tests)} on {guest}" for guest, tests in plan.items()),
          flush=True)
    jobs, further = guest_jobs(report, plan, scratch, slots)
    if not selection.pattern and not selection.kernel:
        jobs.append(partial(run_linters, report, selection.all or selection.full))
    pool = ThreadPoolExecutor(slots)
    try:
        for started in [pool.submit(job) for job in jobs + further]:
            started.result()
    finally:
        pool.shutdown(cancel_futures=True)
    return report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.suite", description=__doc__)
    parser.add_argument("--test", default="", help="a path or node under tests/, or a -k pattern")
    parser.add_argument("--kernel", choices=CONFIGS, help="only this guest configuration")
    parser.add_argument("--all", action="store_true", help="add the second tier")
    parser.add_argument("--second-tier", action="store_true", help="run it without the first")
    parser.add_argument("--full", action="store_true",
                        help="add the second tier, and the runs that are too slow for CI")
    parser.add_argument("--jobs", type=int, default=max(3, (os.cpu_count() or 1) // 2),
                        help="how many guests run at a time")
    add_timing_option(parser)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    use_for_every_host(arguments.timing)
    selection = Selection(arguments.test, arguments.kernel or "",
                          arguments.all or arguments.second_tier, arguments.full,
                          arguments.second_tier)
    build.drop_unused_results()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            report = run(selection, arguments.jobs, Path(scratch))
        except CollectionError as error:
            report = Report({})
            report.add("choosing the tests", str(error))
    return not report.summarise()


if __name__ == "__main__":
    sys.exit(main())
