# SPDX-License-Identifier: GPL-2.0
"""Inject a seeded random mix of faults under checked traffic, on simulated adapters."""

import argparse
import secrets
import sys
from contextlib import suppress

from ..vm import CONFIGS, CommandFailed, Fabric, Guest, GuestLost, KernelReport
from ..vm.timings import add_timing_option, use_for_every_host
from .flows import WrongBytes
from .rounds import Outcome, Soak

RECOVERY_SECONDS = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9),
                        help="replay the faults of an earlier run")
    parser.add_argument("--faults", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--kernel", choices=CONFIGS, default="debug",
                        help="default: debug, the checking kernel")
    add_timing_option(parser, "each round draws them from the seed")
    arguments = parser.parse_args()
    if arguments.faults < 1:
        parser.error("--faults takes a number above 0")
    return arguments


def describe_failure(guest: Guest, soak: Soak) -> None:
    print(f"\nThe guest's console ends:\n{guest.console.tail(40)}")
    for host in soak.bed.hosts:
        with suppress(OSError, CommandFailed, GuestLost):
            state = host.run("ip address show ib0; ip neigh; ipoibctl status; ipoibctl peers; "
                             "ipoibctl groups; tc qdisc show dev ib0 root; grep -H . "
                             f"/sys/class/net/ib0/qos_classes {host.adapter.port}/pkeys/[01]",
                             check=False)
            counts = {name: count for name, count in host.stats().items() if count}
            print(f"\n{host.name}, LID {host.adapter.lid}:\n{state.stdout}{counts}")


def run(arguments: argparse.Namespace) -> Outcome:
    with Guest(CONFIGS[arguments.kernel]) as guest:
        fabric = Fabric(guest)
        soak = Soak(fabric, arguments.seed)
        try:
            outcome = soak.run(arguments.faults)
        except (OSError, CommandFailed, WrongBytes):
            describe_failure(guest, soak)
            raise
        print("Unloading, and looking for leaks.", flush=True)
        guest.check_memory_leaks(fabric.close)
    return outcome


def complaint_about(outcome: Outcome) -> str:
    """Print the figures, and return what is wrong with them."""
    times = outcome.recoveries
    print(f"{outcome.faults} faults in {len(times)} rounds; {outcome.checked_bytes:,} bytes "
          f"arrived and none was wrong.\nThe slowest recovery took {max(times):.1f} s, after round "
          f"{times.index(max(times)) + 1}.")
    slow = [str(number) for number, time in enumerate(times, 1) if time > RECOVERY_SECONDS]
    return f"over {RECOVERY_SECONDS} s to recover from round {', '.join(slow)}" if slow else ""


def main() -> None:
    arguments = parse_arguments()
    replay = f"make soak SEED={arguments.seed} FAULTS={arguments.faults} KERNEL={arguments.kernel}"
    if arguments.timing:
        replay += f" TIMING={arguments.timing}"
    use_for_every_host(arguments.timing)
    print(f"Seed {arguments.seed}. To replay: {replay}", flush=True)
    try:
        complaint = complaint_about(run(arguments))
    except (OSError, CommandFailed, GuestLost, KernelReport, WrongBytes) as error:
        complaint = str(error)
    if complaint:
        sys.exit(f"FAILED: {complaint}\nTo replay: {replay}")
    print("Passed.")


if __name__ == "__main__":
    main()
