# SPDX-License-Identifier: GPL-2.0
"""Boot a guest, and build a simulated fabric in it. See Documentation/testing.md."""

from .channel import GuestLost
from .fabric import FLAVOURS, Fabric
from .guest import (CONFIGS, PATHS, PLAIN_CONFIGS, PLATFORM_CONFIGS, PROVIDERS, Config, Guest,
                    KernelReport)
from .host import Host
from .shell import CommandFailed, Process, Result
from .timings import PROFILES, Timing
from .waiting import Counters, wait_for

__all__ = ["CONFIGS", "FLAVOURS", "PATHS", "PLAIN_CONFIGS", "PLATFORM_CONFIGS", "PROFILES",
           "PROVIDERS", "CommandFailed", "Config", "Counters", "Fabric", "Guest", "GuestLost",
           "Host", "KernelReport", "Process", "Result", "Timing", "wait_for"]
