# SPDX-License-Identifier: GPL-2.0
"""Keeps one guest going from test to test, and replaces it when it can no longer be trusted."""

import re
from dataclasses import replace
from pathlib import Path

from tests.bed import gcov
from tests.bed.vm import Fabric, Guest, KernelReport
from tests.bed.vm.build import COVERAGE

# The checking kernel's clock, for dating a leak.
HZ = 250
FIRST_JIFFY = 2**32 - 300 * HZ


class Harness:
    def __init__(self, config):
        # gcov's counters are not atomic: CPUs that run in parallel would lose counts.
        self.config = replace(config, parallel=False) if COVERAGE else config
        self.guest = None
        self._fabric = None
        self._shared = None
        self._lines, self._test_start = [], 0
        self._test_starts = []

    @property
    def fabric(self):
        if not self._fabric:
            try:
                self._fabric = Fabric(self.guest)
            except OSError:
                self.guest.channel.abandon("the simulator is half set up")
                raise
        return self._fabric

    def shared(self, build, *args, **options):
        key = (build, args, options)
        if self._shared and self._shared[0] != key:
            self._reset()
        if not self._shared:
            self._shared = (key, build(self.fabric, *args, **options))
        return self._shared[1]

    def begin(self, name, shares):
        if self.guest and self.guest.channel.lost:
            self.power_off()
        if not self.guest:
            self.guest = Guest(self.config)
        if self._shared and not shares:
            self._reset()
        self._lines, self._test_start = self.guest.console.lines, self.guest.mark(name)
        self._test_starts.append((float(self.guest.read("/proc/uptime").split()[0]), name))

    def end(self, failed, keep):
        try:
            self.guest.check()
            if keep and self._shared and not failed:
                self._fabric.end_processes()
            else:
                self._reset()
        except BaseException:
            # Most checkers report only once, and the kernel may be damaged.
            self.power_off()
            raise

    def _reset(self):
        self._shared = None
        if self._fabric:
            self._fabric.reset()
        while self.guest.processes:
            self.guest.processes.pop().kill()

    def console_of_test(self):
        return "\n".join(self._lines[self._test_start:][-80:])

    def check_memory_leaks(self):
        """A scan is too slow to follow each test; a leak's age tells which test made it."""
        if not self.guest:
            return
        try:
            self.guest.check_memory_leaks(self._fabric.close if self._fabric else lambda: None)
        except KernelReport as report:
            culprits = {self._test_at((int(jiffies) - FIRST_JIFFY) / HZ)
                        for jiffies in re.findall(r"jiffies (\d+)", str(report))}
            if not culprits:
                raise
            raise KernelReport(f"leaked during {sorted(culprits)}\n{report}") from None

    def _test_at(self, uptime):
        return max((start for start in self._test_starts if start[0] <= uptime),
                   default=(0, "the boot"))[1]

    def power_off(self):
        guest = self.guest
        self.guest = self._fabric = self._shared = None
        self._test_starts = []
        if not guest:
            return
        try:
            if COVERAGE and not guest.channel.lost:
                gcov.save(guest, Path(COVERAGE))
        finally:
            guest.close()
