# SPDX-License-Identifier: GPL-2.0
"""One running guest."""

import itertools
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from . import build, qemu
from .cache import CACHE, CHECKOUT, ENVIRONMENT, SYSTEM_PATH
from .channel import Channel, GuestLost
from .console import Console
from .kernel import Kernel, module_name
from .qemu import Config as Config
from .shell import Shell
from .waiting import wait_for

PROVIDERS = ("mlx5", "hfi1")
# The last is a ConnectX whose accelerated path is not used.
PATHS = (*PROVIDERS, "mlx5-verbs")
PLAIN_CONFIGS = {
    "debug": Config("debug"),
    "6.12": Config("6.12", parallel=False, memory_mib=3072),
    "6.12+swiotlb": Config("6.12", parallel=False, swiotlb=True),
    "6.1": Config("6.1", parallel=False),
    "7.3": Config("7.3", parallel=False),
}
PROVIDER_CONFIGS = {f"{name}+{provider}": replace(PLAIN_CONFIGS[name], provider=provider)
                    for name in ("debug", "6.12", "6.1", "7.3") for provider in PATHS
                    if provider == "mlx5" or name in ("debug", "6.12")}
PLATFORM_CONFIGS = {
    "ppc64el": Config("ppc64el", parallel=False),
    "s390x": Config("s390x", parallel=False),
    "5.10": Config("5.10", parallel=False, iommu=True),
    "vendor": Config("vendor", parallel=False),
    "rt": Config("rt", parallel=False),
    "6.12+iommu": Config("6.12", parallel=False, iommu=True),
}
# The configurations that tests run on. The slowest of each kind come first. But a second checking
# kernel would wait for the first one's build, and the two would then starve the guest beside them.
CONFIGS = (PLAIN_CONFIGS | {"6.12+rdmavt": replace(PLAIN_CONFIGS["6.12"], rdmavt=True)} |
           PLATFORM_CONFIGS | PROVIDER_CONFIGS |
           {"debug+rdmavt": replace(PLAIN_CONFIGS["debug"], rdmavt=True)})
KMEMLEAK = "/sys/kernel/debug/kmemleak"
_MARK = "vm-mark"


class KernelReport(Exception):
    """The kernel or the simulator reported a bug."""


def _name_addresses(text: str, kallsyms: str) -> str:
    """Name the backtrace addresses of modules that have been unloaded since kallsyms was read."""
    rows = [line.split(maxsplit=2) for line in kallsyms.splitlines()]

    def name(match: re.Match[str]) -> str:
        start, _, symbol = max(row for row in rows if row[0] <= match[1])
        return f"{symbol} +{int(match[1], 16) - int(start, 16):#x}"

    return re.sub(r"0x(ffffffff[0-9a-f]{8})$", name, text, flags=re.MULTILINE)


class Guest(Shell):
    """Boots when made. Its commands run in the checkout, as root; the host's files never change.

    As a context manager, it looks for kernel reports and powers off on the way out.
    """

    def __init__(self, config: Config = Config(), interactive: bool = False) -> None:
        self.config = config
        self.kernel = Kernel(config.kernel)
        self._marks = itertools.count()
        (CACHE / "run").mkdir(parents=True, exist_ok=True)
        self._scratch = tempfile.TemporaryDirectory(dir=CACHE / "run")
        scratch = Path(self._scratch.name)
        (scratch / "bin").mkdir()
        for helper in build.helpers(self.kernel.machine):
            shutil.copy(helper, scratch / "bin")
        ours, theirs = socket.socketpair()
        with theirs:
            self._qemu = subprocess.Popen(
                qemu.command(config, self.kernel, scratch, theirs.fileno()), env=ENVIRONMENT,
                pass_fds=[theirs.fileno()], stderr=subprocess.STDOUT,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=None if interactive else subprocess.PIPE)
        self.console = Console(self._qemu.stdout)
        super().__init__(Channel(ours, self.kernel.machine.byte_order), [])
        try:
            self.channel.wait(self.channel.hello, 300)
            self.call("setup", str(CHECKOUT), f"{scratch}/bin:{SYSTEM_PATH}".encode())
            self.write("/proc/sys/kernel/printk", 8)
        except GuestLost as error:
            self.close()
            raise GuestLost(f"{error}\n{self.console.tail()}") from None

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.check()
        finally:
            self.close()

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self.console.drain()
        self._scratch.cleanup()

    def loaded(self, name: str) -> bool:
        return self.exists(f"/sys/module/{name}/initstate")

    def insmod(self, path: Path, **parameters: object) -> None:
        """Load a module file of the host's, after the kernel's modules that it needs."""
        image = path.read_bytes()
        if found := re.search(rb"(?<![a-z_])depends=([\w,-]+)\0", image):
            for name in found[1].decode().replace("-", "_").split(","):
                self.modprobe(name)
        self.call("insmod", " ".join(f"{key}={value}" for key, value in parameters.items()), image)

    def modprobe(self, name: str, **parameters: object) -> None:
        """Load one of the kernel's own modules, unless it is loaded or built in."""
        files = self.kernel.module_files(name)
        if files and not self.loaded(module_name(files[-1])):
            self.insmod(files[-1], **parameters)

    def load(self, target: str, **parameters: object) -> None:
        """Build and load "driver", "production", a simulator or a directory in tests/kmod."""
        self.insmod(build.Module(self.kernel, target).build(), **parameters)

    def rmmod(self, name: str) -> None:
        self.call("rmmod", name)

    def function_range(self, name: str) -> tuple[int, int]:
        """Where a function of the kernel starts, and where the next one does."""
        lines = self.run(["grep", "-m1", "-A1", f" {name}$", "/proc/kallsyms"]).stdout.splitlines()
        return int(lines[0].split()[0], 16), int(lines[1].split()[0], 16)

    def mark(self, label: str = "") -> int:
        """Wait until the console has caught up, and return a position for log()."""
        mark = f"{_MARK} {next(self._marks)}: {label}".strip()
        start = len(self.console.lines)
        self.write("/dev/kmsg", f"<4>{mark}\n")
        wait_for(lambda: self.channel.lost or
                 any(line.endswith(mark) for line in self.console.lines[start:]), "the console")
        return len(self.console.lines)

    def log(self, since: int = 0, text: str = "") -> list[str]:
        """The kernel's messages since a mark(), or those of them that contain the text."""
        return [line for line in self.console.lines[since:self.mark()]
                if text in line and _MARK not in line]

    def take_reports(self) -> list[str]:
        """New kernel reports. A test that provokes one on purpose takes it, and so passes."""
        self.mark()
        return self.console.take_reports()

    def check(self) -> None:
        """Raise if the guest is gone or has reported a bug since the last check."""
        try:
            reports = self.take_reports()
        except (GuestLost, TimeoutError) as error:
            self.close()
            last_words = "\n".join(self.console.take_reports()[:150]) or self.console.tail()
            raise GuestLost(f"{error}\n{last_words}") from None
        if reports:
            raise KernelReport("\n".join(reports[:150]))

    def check_memory_leaks(self, unload: Callable[[], None] = lambda: None) -> None:
        """Call unload(), then ask kmemleak if the kernel has it. That takes half a minute."""
        if not self.exists(KMEMLEAK):
            return unload()
        symbols = self.read("/proc/kallsyms")
        unload()
        # It reports only objects that are five seconds old and unchanged between two scans.
        self.write(KMEMLEAK, "scan")
        self.run("sleep 5")
        self.write(KMEMLEAK, "scan")
        if leaks := self.read(KMEMLEAK):
            self.write(KMEMLEAK, "clear")
            self.take_reports()
            raise KernelReport(f"kmemleak:\n{_name_addresses(leaks[:4000], symbols)}")
