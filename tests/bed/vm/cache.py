# SPDX-License-Identifier: GPL-2.0
"""The cache outside the checkout, which several runs may use at once."""

import fcntl
import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]
CACHE = Path(os.environ.get("IPOIB_CACHE") or
             Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ipoib").resolve()
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# The descriptor: pytest replaces sys.stderr with something that has none.
STDERR = 2
# An outer make's variables and job server must not reach the builds.
ENVIRONMENT = {name: value for name, value in os.environ.items()
               if not name.startswith(("MAKE", "MFLAGS", "IPOIB_NAME"))} | {"PATH": SYSTEM_PATH}


class BuildError(Exception):
    """Something could not be fetched or compiled."""


def say(message: str) -> None:
    print(f"[vm] {message}", file=sys.stderr, flush=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextmanager
def locked(directory: Path, quietly: bool = False) -> Iterator[None]:
    """Hold the lock that guards everything in a cache directory."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not quietly:
                say(f"waiting for another job that is filling {directory}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@cache
def _setup(*arguments: str) -> None:
    if subprocess.run([CHECKOUT / "tests/bed/setup", *arguments], stdout=STDERR).returncode:
        raise BuildError("could not install the host's tools")


def install(*arguments: str) -> None:
    """Run tests/bed/setup. Fetches run side by side, but apt allows one update at a time."""
    with locked(CACHE / "apt", quietly=True):
        _setup(*arguments)


def fetched(item: str, directory: Path, *arguments: Path | str, recipe: str = "") -> Path:
    """Have fetch.sh fill the directory, unless it has done so from the same recipe."""
    stamp = directory / "ready"

    def ready() -> bool:
        return stamp.exists() and stamp.read_text() == digest(recipe)

    if not ready():
        with locked(directory):
            if not ready():
                install("--refresh")
                say(f"preparing {directory}")
                if subprocess.run([HERE / "fetch.sh", item, directory, *arguments],
                                  env=ENVIRONMENT, stdout=STDERR).returncode:
                    raise BuildError(f"could not prepare {item} in {directory}")
                stamp.write_text(digest(recipe))
    return directory


def kernel_source() -> Path:
    return fetched("source", CACHE / "source") / "linux"
