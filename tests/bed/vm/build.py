# SPDX-License-Identifier: GPL-2.0
"""Building modules and guest programs.

Results are filed under a digest of their sources, so every checkout shares them and a guest never
sees one change. What is not on file is built incrementally, in a copy of the sources.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import sources
from .cache import CACHE, CHECKOUT, ENVIRONMENT, BuildError, digest, locked, say
from .kernel import Kernel
from .machine import X86, Machine
from .sources import Sources

DRIVER_NAMES = {"driver": "ipoib_ng", "production": "ib_ipoib", "by-file": "ib_ipoib",
                "version-1": "ipoib_v1"}
# The second has adapters on rdmavt too.
SIMULATORS = ("ibsim", "ibsim-rdmavt")
MODULE_FLAGS = ("W=1", "KCFLAGS=-Werror", "CONFIG_DEBUG_INFO=", "CONFIG_DEBUG_INFO_BTF_MODULES=")
PROGRAM_FLAGS = ("-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread",
                 "-Wno-missing-field-initializers")
# If set, the checking kernel's driver is built with gcov in this directory, which keeps the notes.
COVERAGE = os.environ.get("IPOIB_COVERAGE", "")
KEEP_SECONDS = 7 * 24 * 3600


def _compile(command: list[str], directory: Path) -> str:
    done = subprocess.run(command, cwd=directory, env=ENVIRONMENT, text=True, errors="replace",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = done.stdout.replace(f"{directory}/", "")
    if done.returncode:
        raise BuildError(f"the build in {directory} failed:\n{output}")
    return output


def filed(name: str, key: str, work: Path, make: Callable[[], Path]) -> Path:
    """The result filed under the key. If there is none, make() builds it under work's lock."""
    result = CACHE / "results" / key / name
    if not result.exists():
        with locked(work):
            if not result.exists():
                say(f"building {work.parent.name}/{work.name}")
                built = make()
                result.parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copy(built, f"{result}.{os.getpid()}")).rename(result)
    os.utime(result.parent)
    return result


def drop_unused_results() -> None:
    for result in (CACHE / "results").glob("*"):
        if result.stat().st_mtime < time.time() - KEEP_SECONDS:
            shutil.rmtree(result, ignore_errors=True)


def list_symbols(directory: Path, files: Iterable[str]) -> str:
    """A line that begins "OBJECT: SYMBOL TYPE" for each global symbol of the C files' objects."""
    objects = [name.removesuffix(".c") + ".o" for name in files if name.endswith(".c")]
    return _compile(["nm", "--portability", "--print-file-name", "--extern-only", *objects],
                    directory)


def test_modules() -> list[str]:
    return sorted(path.parent.name for path in CHECKOUT.glob("tests/kmod/*/Kbuild"))


@dataclass(frozen=True)
class Module:
    """A target for a kernel: one of DRIVER_NAMES or SIMULATORS, or a directory in tests/kmod.

    The driver is compiled as one unit, as make and DKMS do it. "by-file" is for the linters.
    So is the simulator, to save time; but by file on 6.12, where its cost is in the benchmark.
    """

    kernel: Kernel
    target: str

    @property
    def _subdirectory(self) -> str:
        if self.target in DRIVER_NAMES:
            return ""
        return "tests/bed/ibsim" if self.target in SIMULATORS else f"tests/kmod/{self.target}"

    @property
    def _instrumented(self) -> bool:
        return bool(COVERAGE) and self.kernel.name == "debug" and self.target in DRIVER_NAMES

    @property
    def _work(self) -> Path:
        if self._instrumented:
            return Path(COVERAGE, self.target)
        suffix = "-pinned" if sources.REVISION else ""
        return CACHE / "build" / self.kernel.name / (self.target + suffix)

    @property
    def needs_kunit(self) -> bool:
        own = sources.from_tree(f"tests/kmod/{self.target}/*")
        return any(b"<kunit/" in text for text in own.values())

    def _sources(self) -> Sources:
        if self.target in SIMULATORS:
            found = sources.pinned("tests/bed/ibsim/*")
        elif self.target == "version-1":
            found = sources.version_1()
        elif self.target in DRIVER_NAMES:
            found = sources.driver()
        elif self.needs_kunit:
            # It includes the driver's C files, so it must be of the same revision.
            found = sources.driver() | sources.pinned(f"{self._subdirectory}/*")
        else:
            found = sources.from_tree(f"{self._subdirectory}/*")
        if str(Path(self._subdirectory, "Kbuild")) not in found:
            raise BuildError(f"{self.target}: no Kbuild in {CHECKOUT / self._subdirectory}")
        return found

    def _make(self, found: Sources, *extra: str) -> str:
        sources.stage(found, self._work)
        name = [f"IPOIB_NAME={DRIVER_NAMES[self.target]}"] if self.target in DRIVER_NAMES else []
        name += [f"IPOIB_ONE_UNIT={int(self.target != 'by-file')}"]
        name += [f"IBSIM_ONE_UNIT={int((self.kernel.name, self.target) != ('6.12', 'ibsim'))}"]
        name += [f"IBSIM_RDMAVT={int(self.target == 'ibsim-rdmavt')}"]
        name += ["GCOV_PROFILE=y"] if self._instrumented else []
        return _compile([*self.kernel.make(), "-k", f"-j{os.cpu_count()}", *MODULE_FLAGS, *name,
                         f"M={self._work / self._subdirectory}", *extra, "modules"], self._work)

    def build(self) -> Path:
        found = self._sources()

        def make() -> Path:
            if output := self._make(found):
                say(output)
            directory = self._work / self._subdirectory
            first = (directory / "modules.order").read_text().split()[0]
            return (directory / first).with_suffix(".ko")

        key = digest(self.kernel.identity, self.target, MODULE_FLAGS, found,
                     COVERAGE if self._instrumented else "")
        return filed(f"{DRIVER_NAMES.get(self.target, self.target)}.ko", key, self._work, make)

    def symbols(self) -> str:
        """What list_symbols() says of the objects. Only "by-file" has one for each C file."""
        found = self._sources()

        def make() -> Path:
            if output := self._make(found):
                say(output)
            (listing := self._work / "symbols.txt").write_text(list_symbols(self._work, found))
            return listing

        key = digest(self.kernel.identity, self.target, MODULE_FLAGS, found)
        return filed("symbols.txt", key, self._work, make).read_text()

    def sparse(self) -> str:
        """What sparse has to say."""
        found = self._sources()

        def make() -> Path:
            output = self._make(found, "C=2")
            (report := self._work / "sparse.txt").write_text(output)
            return report

        checker = subprocess.check_output(["sparse", "--version"], env=ENVIRONMENT)
        key = digest(checker, self.kernel.identity, self.target, MODULE_FLAGS, found)
        return filed("sparse.txt", key, self._work, make).read_text()


def _program(name: str, machine: Machine, found: Sources, command: list[str]) -> Path:
    work = CACHE / "build" / f"programs-{machine.name}" / name

    def make() -> Path:
        sources.stage(found, work)
        _compile(command, work)
        return work / name

    return filed(name, digest(command, found), work, make)


def program(name: str, pattern: str, machine: Machine = X86) -> Path:
    """Link the C files that match. A static program starts much faster in the guest."""
    own = sources.from_tree(pattern)
    found = own | sources.from_tree(str(Path(pattern).with_name("*.h")))
    return _program(name, machine, found,
                    [*machine.compiler(), *PROGRAM_FLAGS, "-o", name, *own, "-static"])


def library(name: str, source: str) -> Path:
    """A shared object, of a C file and its header."""
    return _program(name, X86, sources.from_tree(source, str(Path(source).with_suffix(".h"))),
                    [*X86.compiler(), *PROGRAM_FLAGS, "-shared", "-fPIC", "-o", name, source])


def ipoibctl(machine: Machine = X86) -> Path:
    """Of the same revision as the driver, whose headers it includes."""
    makefile = "tools/ipoibctl/Makefile"
    found = {name: text for name, text in sources.driver().items() if name.endswith(".h")}
    found |= sources.pinned("tools/ipoibctl/*.[ch]")
    found |= sources.from_tree(makefile, "tools/version.sh")
    return _program("ipoibctl", machine, found,
                    ["make", "-sB", "-f", makefile, f"CC={' '.join(machine.compiler())}",
                     f"CFLAGS={' '.join(PROGRAM_FLAGS)}"])


def agent(machine: Machine = X86) -> Path:
    return program("init", "tests/bed/vm/agent/*.c", machine)


def helper_builders(machine: Machine = X86) -> list[Callable[[], Path]]:
    """For each program on the guest's PATH, the call that builds it."""
    patterns = {path.stem: f"tests/bin/{path.name}" for path in CHECKOUT.glob("tests/bin/*.c")}
    patterns["traffic"] = "tests/bed/traffic/*.c"
    return [partial(ipoibctl, machine),
            *(partial(program, name, pattern, machine) for name, pattern in patterns.items())]


def helpers(machine: Machine) -> list[Path]:
    """Those that build. A broken one fails lint and the tests that use it, and nothing else."""
    built = []
    for builder in helper_builders(machine):
        try:
            built.append(builder())
        except BuildError as error:
            say(str(error))
    return built
