# SPDX-License-Identifier: GPL-2.0
"""Run tests on the checking kernel, and report which of the driver's lines and branches ran."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .gcov import Coverage
from .suite.__main__ import CollectionError, collect, run_guest
from .suite.plan import Queue
from .suite.report import Report
from .vm.cache import CACHE

MIN_PERCENT = 90
GUEST = "debug"
# A whole run has every test, whatever its marks, but those that match one of these.
LEFT_OUT = [
    # They test the tools, or another build of the driver than the one that counts.
    "test_fabric.py", "test_runner.py", "test_install.py", "test_commands.py", "test_kunit.py",
    "test_check_hosts.py", "test_deadlines.py", "test_scale.py", "test_gcov.py", "test_suite.py",
    # What random faults reach by chance would make the figure vary.
    "test_soak.py",
    # They need another kernel.
    "held_bytes_are_bounded", "table_overshoots",
    # They are slow here, and run the same lines as others.
    "test_host_software.py", "(test_interop.py and not mlx)", "streams_survive_both_ends",
    "connecting_recovers_from_each_allocation",
]


def new_run() -> Path:
    """Among the build results, which are removed once they are a week old."""
    (CACHE / "results").mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="coverage-", dir=CACHE / "results"))


def run_tests(pattern: str, jobs: int, run: Path) -> bool:
    """Returns whether all passed."""
    tests = collect(pattern or f"not ({' or '.join(LEFT_OUT)})", run)
    if not tests:
        raise CollectionError("no test matches the selection")
    report, queue = Report({GUEST: tests}), Queue(run / "queue")
    queue.fill(tests)
    # For tools/vm/build.py and tests/harness.py.
    os.environ["IPOIB_COVERAGE"] = str(run)
    with ThreadPoolExecutor(jobs) as pool:
        for guest in [pool.submit(run_guest, report, GUEST, queue) for _ in range(jobs)]:
            guest.result()
    return report.summarise()


def objections(coverage: Coverage, passed: bool, whole: bool) -> list[str]:
    found = [] if passed else ["a test failed"]
    if not coverage.files:
        found.append("no guest gave any counts of the driver")
    elif whole and not coverage.lines().reaches(MIN_PERCENT):
        found.append(f"under {MIN_PERCENT}% of the lines ran")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.coverage", description=__doc__)
    parser.add_argument("--test", default="", help="a path or node under tests/, or a -k pattern")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8),
                        help="how many guests run at a time")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs takes 1 or more")
    started, run = time.monotonic(), new_run()
    try:
        passed = run_tests(arguments.test, arguments.jobs, run)
    except CollectionError as error:
        sys.exit(str(error))
    coverage = Coverage(run)
    if coverage.files:
        coverage.annotate(run / "annotated")
        print(f"\n{coverage.table()}\n\nLines that never ran have ##### in {run / 'annotated'}")
    print(f"It took {time.monotonic() - started:.0f} s")
    problems = objections(coverage, passed, whole=not arguments.test)
    for problem in problems:
        print(f"FAILED: {problem}")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
