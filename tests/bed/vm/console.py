# SPDX-License-Identifier: GPL-2.0
"""The guest's console, and the reports on it that mean a bug."""

import re
import threading
from typing import IO

REPORT = re.compile("|".join((
    # An emulated POWER machine starts with a blank NVRAM.
    r"\bWARNING:(?! nvram corruption)",
    r"\bOops\b", r"\bBUG\b", r"Kernel panic", r"general protection fault",
    r"KASAN:", r"UBSAN:", r"DMA-API: (?!preallocated|debugging enabled|dma_debug_entry pool)",
    r"ODEBUG:", r"blocked for more than", r"rcu: INFO:", r"INFO: trying to register non-static",
    r"kmemleak: (\d+ new suspected|Kernel memory leak detector disabled|Cannot (?!alloc.*scan))",
    r"unregister_netdevice: waiting", r"page_pool_release_retry", r"hw csum failure",
    r"Out of memory:", r"ibsim: violation:", r"rdmavt: .*(CQ is full|leak|not null|timeout)")))


class Console:
    def __init__(self, stream: IO[bytes] | None) -> None:
        self.lines: list[str] = []
        self._judged = 0
        self._reader = threading.Thread(target=self._collect, args=[stream or []], daemon=True)
        self._reader.start()

    def _collect(self, stream: IO[bytes]) -> None:
        for line in stream:
            self.lines.append(line.decode(errors="replace").rstrip())

    def drain(self) -> None:
        """Wait for the last words of a guest that has ended."""
        self._reader.join(5)

    def tail(self, count: int = 60) -> str:
        return "\n".join(self.lines[-count:])

    def take_reports(self) -> list[str]:
        """The lines from the first new report on; nothing if there is no report."""
        fresh = self.lines[self._judged:]
        self._judged += len(fresh)
        for index, line in enumerate(fresh):
            if REPORT.search(line):
                return fresh[index:]
        return []
