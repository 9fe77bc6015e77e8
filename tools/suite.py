# SPDX-License-Identifier: GPL-2.0
"""Run the linters and each guest configuration's tests side by side, and add up the results."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from .vm import CONFIGS, build
from .vm.cache import CHECKOUT

NO_TESTS_COLLECTED = 5


@dataclass
class Outcome:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    durations: list[tuple[float, str]] = field(default_factory=list)


def run_labelled(label: str, *arguments: str) -> int:
    started = time.monotonic()
    # The checking kernel's CPUs run in parallel, and spin while one of them is kept waiting.
    priority = [] if label == "debug" else ["nice", "-n", "10"]
    with subprocess.Popen([*priority, sys.executable, "-u", "-m", *arguments], cwd=CHECKOUT,
                          text=True, errors="replace", stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as job:
        for line in job.stdout or []:
            print(f"[{label}] {line}", end="", flush=True)
    print(f"[{label}] took {time.monotonic() - started:.0f} s\n", end="", flush=True)
    return job.returncode


def lint() -> Outcome:
    return Outcome(failed=["lint"]) if run_labelled("lint", "tools.lint") else Outcome(passed=1)


def read_results(guest: str, report: Path) -> Outcome:
    outcome = Outcome()
    # A test that fails, and then fails again in its teardown, is listed twice.
    failures: dict[str, bool] = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname', '').removeprefix('tests.')}::{case.get('name')} on {guest}"
        bad = any(child.tag in ("failure", "error", "skipped") for child in case)
        failures[name] = failures.get(name, False) or bad
        outcome.durations.append((float(case.get("time", 0)), name))
    outcome.failed = [name for name, bad in failures.items() if bad]
    outcome.passed = len(failures) - len(outcome.failed)
    return outcome


def test_on(guest: str, selection: list[str]) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        status = run_labelled(guest, "pytest", "-v", "--no-header", "--capture=no",
                              f"--guest={guest}", f"--junitxml={report}", *selection)
        outcome = read_results(guest, report) if report.exists() else Outcome()
    if status not in (0, NO_TESTS_COLLECTED) and not outcome.failed:
        outcome.failed.append(f"pytest on {guest} (status {status})")
    return outcome


def summarise(outcomes: list[Outcome]) -> int:
    durations = sorted((row for outcome in outcomes for row in outcome.durations), reverse=True)
    failed = [name for outcome in outcomes for name in outcome.failed]
    passed = sum(outcome.passed for outcome in outcomes)
    print("\nSlowest tests:")
    for seconds, name in durations[:20]:
        print(f"{seconds:7.1f} s  {name}")
    if not passed and not failed:
        failed.append("no test matches the selection")
    for name in failed:
        print(f"FAILED {name}")
    print(f"{passed} passed, {len(failed)} failed")
    return bool(failed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.suite", description=__doc__)
    parser.add_argument("--test", default="", help="a path or node under tests/, or a -k pattern")
    parser.add_argument("--kernel", choices=CONFIGS, help="only this guest configuration")
    parser.add_argument("--full", action="store_true", help="add the runs that are too slow for CI")
    parser.add_argument("--jobs", type=int, default=max(3, (os.cpu_count() or 1) // 2))
    arguments = parser.parse_args()
    selection = []
    if arguments.test:
        selection = [arguments.test] if arguments.test.startswith("tests/") else [
            "-k", arguments.test]
        selection += ["--unmarked-too"] if arguments.kernel else []
    selection += ["--full"] if arguments.full else []
    build.drop_unused_results()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        jobs = [pool.submit(test_on, guest, selection)
                for guest in ([arguments.kernel] if arguments.kernel else CONFIGS)]
        if not arguments.test and not arguments.kernel:
            jobs.append(pool.submit(lint))
    return summarise([job.result() for job in jobs])


if __name__ == "__main__":
    sys.exit(main())
