# SPDX-License-Identifier: GPL-2.0
"""Run every linter, or those named. One that cannot run counts as failed."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.bed.vm import CONFIGS, build, sources
from tests.bed.vm.cache import CACHE, CHECKOUT, ENVIRONMENT, BuildError, digest, kernel_source
from tests.bed.vm.kernel import KERNELS, Kernel

from . import layers

# These put a provider's tables of operations together with ours, so those cannot be const.
JOIN_OPERATIONS = ("admin/ethtool.c", "compat/compat.h", "ib/provider/provider.h", "ipoib.h",
                   "tests/bed/ibsim/rvt_faults.c")
MAIN_KERNEL = "6.12"
# Advice that holds only inside the kernel.
NOT_FOR_PROGRAMS = "VOLATILE,PREFER_KERNEL_TYPES,NEW_TYPEDEFS,CAMELCASE,PREFER_PACKED," \
    "PREFER_DEFINED_ATTRIBUTE_MACRO,STRCPY,STRNCPY,SSCANF_TO_KSTRTO"
Complaints = Iterator[str]


def driver_code() -> list[str]:
    return [name for name in sources.driver_files(CHECKOUT) if name.endswith((".c", ".h"))]


def files(*suffixes: str) -> list[str]:
    others = (str(path.relative_to(CHECKOUT)) for top in ("compat", "tools", "tests", ".ci")
              for path in (CHECKOUT / top).rglob("*") if path.is_file())
    return sorted(name for name in {*driver_code(), *others}
                  if name.endswith(suffixes) and not name.endswith(sources.GENERATED))


def tool(*command: object) -> Complaints:
    done = subprocess.run([str(word) for word in command], cwd=CHECKOUT, env=ENVIRONMENT,
                          text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        yield done.stdout or f"{command[0]} ended with status {done.returncode}"


def modules(kernel: str) -> list[build.Module]:
    """Only the checking kernel has KUnit, and rdmavt and the tests' modules run on only two."""
    targets = ["ibsim", "driver"] if kernel in CONFIGS else ["driver"]
    targets += ["ibsim-rdmavt", *build.test_modules()] if kernel in (MAIN_KERNEL, "debug") else []
    found = [build.Module(Kernel(kernel), target) for target in targets]
    return [module for module in found if kernel == "debug" or not module.needs_kunit]


def layering() -> Complaints:
    """This also shows that each file compiles by itself."""
    # A file that Kbuild leaves out would stop the build, with a less helpful message.
    if strays := list(layers.strays(CHECKOUT)):
        yield from strays
    else:
        yield from layers.calls(CHECKOUT, build.Module(Kernel(MAIN_KERNEL), "by-file").symbols())


def compilers(kernels: tuple[str, ...]) -> Complaints:
    """Every build has W=1 and -Werror, or -Wall -Wextra -Werror."""
    for machine in {Kernel(kernel).machine for kernel in kernels if kernel in CONFIGS}:
        build.agent(machine)
        for builder in build.helper_builders(machine):
            builder()
    for kernel in kernels:
        for module in modules(kernel):
            module.build()
    yield from ()


def sparse(kernels: tuple[str, ...]) -> Complaints:
    kunit = [module for module in modules("debug") if module.needs_kunit]
    for module in modules(MAIN_KERNEL) + (kunit if "debug" in kernels else []):
        if output := module.sparse():
            yield output


def checkpatch_on(names: list[str], *options: str) -> Complaints:
    """It is slow, above all to start: so it gets many files at once, and none that has passed."""
    script = kernel_source() / "scripts/checkpatch.pl"
    command = [script, "--strict", "--no-tree", "--terse", "--no-summary", "--show-types", "--file",
               *options]
    passed = CACHE / "checkpatch"
    passed.mkdir(exist_ok=True)
    stamps = {name: passed / digest(script.stat().st_mtime, command, name,
                                    (CHECKOUT / name).read_bytes()) for name in names}

    def check(batch: list[str]) -> str:
        output = "".join(tool(*command, *batch))
        blamed = {line.partition(":")[0] for line in output.splitlines()}
        # Any other line is from checkpatch itself, which may not have finished.
        if blamed <= set(batch):
            for name in set(batch) - blamed:
                stamps[name].touch()
        return output

    due = [name for name in names if not stamps[name].exists()]
    jobs = os.cpu_count() or 1
    with ThreadPoolExecutor(jobs) as pool:
        yield from filter(None, pool.map(check, [due[i::jobs] for i in range(min(jobs, len(due)))]))


def checkpatch() -> Complaints:
    code, driver = files(".c", ".h"), driver_code()
    programs = [name for name in code
                if name not in driver and not (CHECKOUT / name).with_name("Kbuild").exists()]
    yield from checkpatch_on([name for name in code if name not in (*programs, *JOIN_OPERATIONS)])
    yield from checkpatch_on(list(JOIN_OPERATIONS), "--ignore", "CONST_STRUCT")
    yield from checkpatch_on(programs, "--ignore", NOT_FOR_PROGRAMS)


def kernel_doc() -> Complaints:
    script = Kernel(MAIN_KERNEL).directory / "build/scripts/kernel-doc"
    return tool(script, "-none", "-Werror", *driver_code())


def is_shell(name: str) -> bool:
    first_line = (CHECKOUT / name).read_bytes().partition(b"\n")[0]
    return Path(name).suffix == ".sh" or first_line.startswith(b"#!") and first_line.endswith(b"sh")


def shellcheck() -> Complaints:
    return tool("shellcheck", "--external-sources", *filter(is_shell, files("")))


def flake8() -> Complaints:
    return tool(sys.executable, "-m", "flake8", *files(".py"))


def mypy() -> Complaints:
    return tool(sys.executable, "-m", "mypy", "--strict", f"--cache-dir={CACHE}/mypy",
                *(name for name in files(".py") if name.startswith(("tools/", "tests/bed/"))))


def linters(kernels: tuple[str, ...]) -> dict[str, Callable[[], Complaints]]:
    return {"flake8": flake8, "mypy": mypy, "shellcheck": shellcheck,
            "layers": layering, "kernel-doc": kernel_doc, "checkpatch": checkpatch,
            "compilers": partial(compilers, kernels), "sparse": partial(sparse, kernels)}


def passes(name: str, linter: Callable[[], Complaints]) -> bool:
    try:
        complaints = list(linter())
    except (BuildError, OSError) as error:
        complaints = [str(error)]
    print(*(text.rstrip() for text in complaints), f"{name}: {'FAILED' if complaints else 'ok'}",
          sep="\n", flush=True)
    return not complaints


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.lint", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(linters(())))
    parser.add_argument("--all", action="store_true",
                        help=f"compile for every kernel, not only {MAIN_KERNEL}")
    arguments = parser.parse_args()
    known = linters(KERNELS if arguments.all else (MAIN_KERNEL,))
    if unknown := set(arguments.names) - set(known):
        sys.exit(f"no such linter: {', '.join(unknown)}; there are {', '.join(known)}")
    return not all([passes(name, known[name]) for name in arguments.names or known])


if __name__ == "__main__":
    sys.exit(main())
