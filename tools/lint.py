# SPDX-License-Identifier: GPL-2.0
"""Run every linter, or those named. One that cannot run counts as failed."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .vm import build
from .vm.cache import CACHE, CHECKOUT, ENVIRONMENT, BuildError, digest, kernel_source
from .vm.kernel import KERNELS, Kernel

# Advice that holds only inside the kernel.
NOT_FOR_PROGRAMS = "VOLATILE,PREFER_KERNEL_TYPES,NEW_TYPEDEFS,CAMELCASE,PREFER_PACKED," \
    "PREFER_DEFINED_ATTRIBUTE_MACRO,STRCPY,STRNCPY,SSCANF_TO_KSTRTO"
Complaints = Iterator[str]


def files(*suffixes: str) -> list[str]:
    generated = (".mod.c", "ipoib_probes.h", "ipoib_unit.c")
    paths = [*CHECKOUT.iterdir(), *(path for top in ("tools", "tests", ".ci")
                                    for path in (CHECKOUT / top).rglob("*"))]
    return sorted(str(path.relative_to(CHECKOUT)) for path in paths if path.is_file() and
                  path.name.endswith(suffixes) and not path.name.endswith(generated))


def tool(*command: object) -> Complaints:
    done = subprocess.run([str(word) for word in command], cwd=CHECKOUT, env=ENVIRONMENT,
                          text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        yield done.stdout or f"{command[0]} ended with status {done.returncode}"


def modules(kernel: str) -> list[build.Module]:
    targets = ["ibsim", "driver", *build.test_modules()]
    found = [build.Module(Kernel(kernel), target) for target in targets]
    return [module for module in found if kernel == "debug" or not module.needs_kunit]


def compilers() -> Complaints:
    """Every build has W=1 and -Werror, or -Wall -Wextra -Werror."""
    build.agent()
    for name, pattern in build.helper_sources().items():
        build.program(name, pattern)
    build.Module(Kernel("6.12"), "by-file").build()
    for kernel in KERNELS:
        for module in modules(kernel):
            if kernel == "debug" or module.target in ("ibsim", "driver"):
                module.build()
    yield from ()


def sparse() -> Complaints:
    yield from tool("sparse", "--version")
    # The checking kernel is the one that can build every module.
    for module in modules("debug"):
        if output := module.sparse():
            yield output


def checkpatch() -> Complaints:
    script = kernel_source() / "scripts/checkpatch.pl"
    passed = CACHE / "checkpatch"
    passed.mkdir(exist_ok=True)
    for name in files(".c", ".h"):
        in_kernel = (CHECKOUT / name).with_name("Kbuild").exists()
        options = ["--no-tree", "--terse", "--no-summary", "--show-types", "--file", name]
        options += [] if in_kernel else ["--ignore", NOT_FOR_PROGRAMS]
        # It is slow, so a file that has passed is not read again until it changes.
        stamp = passed / digest(script.stat().st_mtime, options, (CHECKOUT / name).read_bytes())
        if not stamp.exists():
            complaints = list(tool(script, *options))
            yield from complaints
            if not complaints:
                stamp.touch()


def is_shell(name: str) -> bool:
    first_line = (CHECKOUT / name).read_bytes().partition(b"\n")[0]
    return Path(name).suffix == ".sh" or first_line.startswith(b"#!") and first_line.endswith(b"sh")


def shellcheck() -> Complaints:
    return tool("shellcheck", "--external-sources", *filter(is_shell, files("")))


def flake8() -> Complaints:
    return tool(sys.executable, "-m", "flake8", *files(".py"))


def mypy() -> Complaints:
    return tool(sys.executable, "-m", "mypy", "--strict", f"--cache-dir={CACHE}/mypy",
                *(name for name in files(".py") if not name.startswith("tests/")))


LINTERS: dict[str, Callable[[], Complaints]] = {
    linter.__name__: linter for linter in (flake8, mypy, shellcheck, checkpatch, compilers, sparse)}


def passes(name: str) -> bool:
    try:
        complaints = list(LINTERS[name]())
    except (BuildError, OSError) as error:
        complaints = [str(error)]
    print(*(text.rstrip() for text in complaints), f"{name}: {'FAILED' if complaints else 'ok'}",
          sep="\n", flush=True)
    return not complaints


def main() -> int:
    names = sys.argv[1:] or list(LINTERS)
    if unknown := set(names) - set(LINTERS):
        sys.exit(f"no such linter: {', '.join(unknown)}; there are {', '.join(LINTERS)}")
    return not all([passes(name) for name in names])


if __name__ == "__main__":
    sys.exit(main())
