# SPDX-License-Identifier: GPL-2.0
"""How long things take on an adapter and its link. See Documentation/simulator.md."""

import argparse
import os
from dataclasses import dataclass

# It names the profile that every host gets, in this process and in those that it starts.
TIMING_VARIABLE = "IPOIB_TIMING"


@dataclass(frozen=True)
class Timing:
    """Each field is the adapter's debugfs file of that name. With 0, the thing takes no time."""

    # In Mbit/s, in each direction.
    rate: int = 0
    # One way, for this link. A message takes the sum of both ports' latencies.
    latency_us: int = 0
    ack_delay_us: int = 0
    irq_delay_us: int = 0
    wake_delay_us: int = 0
    verbs_delay_us: int = 0


# One CPU that runs an instruction a nanosecond serves all hosts and the fabric, so the links are
# slower than real ones. Otherwise that CPU would set the pace, and no link would ever be full.
PROFILES: dict[str, Timing] = {
    "rack": Timing(rate=10_000, latency_us=1, ack_delay_us=1, irq_delay_us=2, wake_delay_us=50,
                   verbs_delay_us=300),
    "busy-host": Timing(rate=5000, latency_us=1, ack_delay_us=1, irq_delay_us=200,
                        wake_delay_us=2000, verbs_delay_us=2000),
    "congested": Timing(rate=1000, latency_us=50, ack_delay_us=100, irq_delay_us=2,
                        wake_delay_us=50, verbs_delay_us=300),
    # Light takes 500 microseconds through 100 km of fibre, and each of two hosts has half of it.
    "100km": Timing(rate=2000, latency_us=250, ack_delay_us=1, irq_delay_us=2, wake_delay_us=50,
                    verbs_delay_us=300),
}


def resolve(timing: Timing | str) -> Timing:
    """A profile's timing for its name. The empty name stands for no timing."""
    if isinstance(timing, Timing):
        return timing
    if timing and timing not in PROFILES:
        raise ValueError(f"no timing profile is called {timing!r}; there are: "
                         + ", ".join(PROFILES))
    return PROFILES.get(timing, Timing())


def add_timing_option(parser: argparse.ArgumentParser, default: str = "no timings") -> None:
    parser.add_argument("--timing", choices=PROFILES, default="",
                        help=f"give every host's adapter this profile (default: {default})")


def use_for_every_host(name: str) -> None:
    """It applies to each Fabric that is made from now on, in child processes too."""
    os.environ[TIMING_VARIABLE] = name
