# SPDX-License-Identifier: GPL-2.0
"""A line for each test as it ends, and the summary."""

import json
import os
import shlex
import threading
from dataclasses import astuple, dataclass
from pathlib import PurePath

from ..vm.timings import TIMING_VARIABLE
from .plan import Test

# Tells a result from whatever else a pytest process prints.
RESULT = "@result "
SLOWEST = 10


@dataclass(frozen=True)
class Result:
    node: str
    seconds: float
    failure: str

    def encode(self) -> str:
        return RESULT + json.dumps(astuple(self))


def _name(guest: str, node: str) -> str:
    file, _, test = node.partition("::")
    return f"{PurePath(file).stem}{'::' if test else ''}{test} on {guest}"


class Report:
    """Any thread may add to it."""

    def __init__(self, plan: dict[str, list[Test]]) -> None:
        self.guests = list(plan)
        self._awaited = {(guest, test.node) for guest, tests in plan.items() for test in tests}
        self._total = len(self._awaited)
        self._durations: list[tuple[float, str]] = []
        self._passed = 0
        # Each one's name, what went wrong, and the command that repeats it.
        self._failures: list[tuple[str, str, str]] = []
        self._lock = threading.RLock()

    def read(self, label: str, line: str) -> bool:
        """Take a line of output from the job with this label. Returns whether it is a result."""
        text, _, result = line.rstrip("\n").partition(RESULT)
        with self._lock:
            if text:
                print(f"[{label}] {text}", flush=True)
            if result:
                self._add_test(label, Result(*json.loads(result)))
        return bool(result)

    def _add_test(self, guest: str, result: Result) -> None:
        self._awaited.remove((guest, result.node))
        name = _name(guest, result.node)
        self._durations.append((result.seconds, name))
        command = f"make test KERNEL={guest} T={shlex.quote(result.node)}"
        if timing := os.environ.get(TIMING_VARIABLE):
            command += f" TIMING={timing}"
        self.add(name, result.failure, command)
        print(f"[{len(self._durations):3}/{self._total}] {'FAILED' if result.failure else 'ok':6}"
              f"{result.seconds:6.1f} s  {name}", flush=True)

    def add(self, name: str, failure: str, command: str = "") -> None:
        with self._lock:
            if failure:
                self._failures.append((name, failure, command))
            else:
                self._passed += 1

    def summarise(self) -> bool:
        """Print the failures, then the totals. Returns whether all is well."""
        if self._durations:
            print("\nSlowest tests:")
        for seconds, name in sorted(self._durations, reverse=True)[:SLOWEST]:
            print(f"{seconds:7.1f} s  {name}")
        for name, failure, _ in self._failures:
            print(f"\n===== {name} =====\n{failure.rstrip()}")
        print()
        for guest, node in sorted(self._awaited):
            print(f"FAILED {_name(guest, node)}: it did not run to its end")
        for name, _, command in self._failures:
            print(f"FAILED {name}" + (f"\n       {command}" if command else ""))
        failed = len(self._failures) + len(self._awaited)
        print(f"{self._passed} passed, {failed} failed")
        return not failed
