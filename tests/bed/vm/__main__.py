# SPDX-License-Identifier: GPL-2.0
"""Build for a guest, run a script in one, or open a shell in one."""

import argparse
import sys
import time
from dataclasses import replace

from . import build
from .cache import BuildError
from .channel import GuestLost
from .fabric import Fabric
from .guest import CONFIGS, Guest, KernelReport
from .kernel import KERNELS, Kernel, prepare


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.vm", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    fetch = commands.add_parser("fetch", help="fill the cache")
    fetch.add_argument("kernels", nargs="*", default=KERNELS)
    make = commands.add_parser("build", help="build modules and print their paths")
    make.add_argument("--kernel", choices=KERNELS, default="6.12")
    make.add_argument("targets", nargs="*", default=["ibsim", "driver"],
                      help="driver (ipoib_ng), production (ib_ipoib), ibsim, ibsim-rdmavt, "
                           "or a test module")
    run = commands.add_parser("run", help="run a script in a guest")
    run.add_argument("script")
    run.add_argument("--console", action="store_true", help="print the kernel's log at the end")
    run.add_argument("--timeout", type=float, default=600, help="in seconds")
    for boot in (run, commands.add_parser("shell", help="open a shell in a guest")):
        boot.add_argument("--kernel", choices=CONFIGS, default="6.12")
        boot.add_argument("--cpus", type=int, default=2)
        boot.add_argument("--memory", type=int, default=2048, help="in MiB")
        boot.add_argument("--icount", action="store_true", help="count instructions, on one vCPU")
        boot.add_argument("--cmdline", default="", help="more for the kernel's command line")
        boot.add_argument("--load", default="", help="build targets to load, such as ibsim,driver")
        boot.add_argument("--hosts", default="",
                          help="such as ours,intree: namespaces h1, h2 at 192.0.2.1, 192.0.2.2")
    return parser.parse_args()


def stream(guest: Guest, script: str, timeout: float) -> int:
    process = guest.start(["bash", "-c", f"exec 2>&1\n{script}"])
    deadline = time.monotonic() + timeout
    shown = 0
    while process.running and time.monotonic() < deadline:
        shown += sys.stdout.write(process.stdout[shown:])
        sys.stdout.flush()
        time.sleep(0.05)
    sys.stdout.write(process.stdout[shown:])
    return process.wait(0, check=False).returncode


def populate(guest: Guest, arguments: argparse.Namespace) -> None:
    if arguments.hosts:
        Fabric(guest).hosts(*arguments.hosts.split(","))
    for target in arguments.load.replace(",", " ").split():
        guest.load(target)


def boot(arguments: argparse.Namespace) -> int:
    config = replace(CONFIGS[arguments.kernel], cpus=arguments.cpus, parallel=True,
                     memory_mib=arguments.memory, icount=arguments.icount,
                     cmdline=arguments.cmdline)
    if arguments.command == "shell":
        guest = Guest(config, interactive=True)
        try:
            populate(guest, arguments)
            console = guest.kernel.machine.console
            return guest.run(f"exec setsid -wc bash -i <>/dev/{console} >&0 2>&0", timeout=1e8,
                             check=False).returncode
        finally:
            guest.close()
    with Guest(config) as guest:
        try:
            populate(guest, arguments)
            return stream(guest, arguments.script, arguments.timeout)
        finally:
            if arguments.console:
                print("\n".join(guest.console.lines))


def main() -> int:
    arguments = parse_arguments()
    if arguments.command == "fetch":
        for name in arguments.kernels:
            prepare(name)
            print(name, Kernel(name).release)
    elif arguments.command == "build":
        for target in arguments.targets:
            print(build.Module(Kernel(arguments.kernel), target).build())
    else:
        return boot(arguments)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BuildError, GuestLost, KernelReport, OSError) as failure:
        sys.exit(f"{type(failure).__name__}: {failure}")
