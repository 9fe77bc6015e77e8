# SPDX-License-Identifier: GPL-2.0
"""Watching things change: polling for a condition, and differences of counters."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T], what: str = "a condition", timeout: float = 60) -> T:
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        if asked > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        # A costly question must leave the guest time for what is being waited for.
        time.sleep(max(pause, min(time.monotonic() - asked, 0.3)))
        pause = min(pause * 1.4, 0.2)


class Counters(dict[str, int]):
    """A snapshot of "name value" or "name: value" lines."""

    def __init__(self, read: Callable[[], str]) -> None:
        self._read = read
        rows = (line.strip().rpartition(" ") for line in read().splitlines())
        super().__init__((name.rstrip(": "), int(value)) for name, _, value in rows
                         if value.lstrip("-").isdigit())

    def delta(self) -> dict[str, int]:
        """How much each counter has grown since the snapshot."""
        return {name: value - self.get(name, 0) for name, value in Counters(self._read).items()}
