# SPDX-License-Identifier: GPL-2.0
"""The kernels that a guest can boot."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .cache import CACHE, HERE, fetched, kernel_source
from .machine import ARM64, PPC64EL, S390X, X86, Machine

FOREIGN = {machine.name: machine for machine in (PPC64EL, S390X, ARM64)}
KERNELS = ("6.12", "6.1", "5.10", "7.3", "debug", "rt", "vendor", *FOREIGN)
# The checkers' own code: lockdep, and the stack traces that KASAN and kmemleak take. Checking
# that too would make every test much slower.
UNCHECKED = [f"{checker}_SANITIZE_{name}.o=n" for checker in ("KASAN", "UBSAN") for name in
             ("lockdep", "trace_preemptirq", "unwind_frame", "stacktrace", "extable",
              "tree_lookup")]


def module_name(path: Path | str) -> str:
    return Path(path).stem.replace("-", "_")


def _fetch(name: str) -> Path:
    directory = CACHE / "kernels" / name
    if name == "vendor":
        base = Kernel("6.12")
        recipe = str(base.identity) + (HERE / "fetch-vendor.sh").read_text()
        return fetched(name, directory, kernel_source(), base.directory, recipe=recipe)
    if name != "debug":
        wanted = re.findall(r"^WANTED_MODULES.*", (HERE / "fetch.sh").read_text(), re.MULTILINE)
        machine = Kernel(name).machine
        machine.install_tools()
        return fetched(name, directory, machine.tool_prefix, recipe="".join(wanted))
    lines = (HERE / "debug.config").read_text().splitlines()
    options = " ".join(sorted(line for line in lines if "CONFIG_" in line) + UNCHECKED)
    return fetched(name, directory, kernel_source(), *UNCHECKED, recipe=options)


def prepare(name: str) -> None:
    """Fetch a kernel and the guest's programs, side by side."""
    with ThreadPoolExecutor() as pool:
        programs = pool.submit(Kernel(name).machine.programs)
        _fetch(name)
        programs.result()


@dataclass(frozen=True)
class Kernel:
    """One of KERNELS. It is fetched or built when first used."""

    name: str

    @property
    def machine(self) -> Machine:
        return FOREIGN.get(self.name, X86)

    @cached_property
    def directory(self) -> Path:
        return _fetch(self.name)

    @cached_property
    def release(self) -> str:
        return (self.directory / "release").read_text().strip()

    @property
    def identity(self) -> tuple[str, int]:
        """Changes whenever modules have to be built again."""
        return self.release, (self.directory / "release").stat().st_mtime_ns

    @property
    def vendor_stack(self) -> Path | None:
        stack = self.directory / "ofa"
        return stack if stack.exists() else None

    @cached_property
    def _load_orders(self) -> dict[str, list[Path]]:
        root = self.directory / "modules" / self.release
        lines = (root / "modules.dep").read_text().replace(":", "").splitlines()
        return {module_name(line.split()[0]): [root / name for name in reversed(line.split())]
                for line in lines}

    def module_files(self, *names: str) -> list[Path]:
        """The files to load for these modules, in order. A built-in module needs none."""
        return list(dict.fromkeys(path for name in names
                                  for path in self._load_orders.get(name, [])))

    def make(self) -> list[str]:
        """The command that runs this kernel's build system, with the compiler it needs."""
        command = ["make", "-s", "-C", str(self.directory / "build")]
        command += [f"OFA_DIR={self.vendor_stack or 'none'}"]
        if self.machine.foreign:
            command += [f"ARCH={self.machine.arch}", f"CROSS_COMPILE={self.machine.tool_prefix}"]
        toolchain = self.directory / "toolchain"
        if not toolchain.exists():
            return command
        as_root = ["--map-root-user"] if os.geteuid() else []
        return ["unshare", "--mount", *as_root, str(HERE / "in-root.sh"), str(toolchain),
                str(CACHE), *command]
