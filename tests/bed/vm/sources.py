# SPDX-License-Identifier: GPL-2.0
"""Source files, from the work tree or from the git revision named by IPOIB_REV."""

import os
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from .cache import CHECKOUT, ENVIRONMENT

Sources = dict[str, bytes]
REVISION = os.environ.get("IPOIB_REV", "")
# The last release with version 1 of the wire extension.
VERSION_1 = "6f1a2b1"
# An in-place build leaves these beside the sources.
GENERATED = (".mod.c", "ipoib_probes.h", "_unit.c")


def driver_files(top: Path, lister: Path = CHECKOUT) -> list[str]:
    """What the module in this tree is built from. The C files are in the order of the layers."""
    return subprocess.check_output(["make", "-s", "-f", lister / "tools/driver-files.mk"],
                                   cwd=top, env=ENVIRONMENT, text=True).split()


def _read(top: Path, *patterns: str) -> Sources:
    paths = sorted(path for pattern in patterns for path in top.glob(pattern))
    return {str(path.relative_to(top)): path.read_bytes() for path in paths
            if path.name.endswith((".c", ".h", ".sh", "Kbuild", "Makefile")) and
            not path.name.endswith(GENERATED)}


@cache
def _revision(name: str) -> TemporaryDirectory[str]:
    top = TemporaryDirectory(prefix="ipoib-rev-")
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", name])
    subprocess.run(["tar", "-x", "-C", top.name], input=archive, check=True)
    return top


def _pinned_top() -> Path:
    return Path(_revision(REVISION).name) if REVISION else CHECKOUT


def from_tree(*patterns: str) -> Sources:
    return _read(CHECKOUT, *patterns)


def pinned(*patterns: str) -> Sources:
    """Like from_tree(), but IPOIB_REV applies."""
    return _read(_pinned_top(), *patterns)


def driver() -> Sources:
    """The driver's files. IPOIB_REV applies."""
    return pinned(*driver_files(_pinned_top(), _pinned_top()))


def version_1() -> Sources:
    top = Path(_revision(VERSION_1).name)
    return _read(top, *driver_files(top, top))


def stage(sources: Sources, directory: Path) -> None:
    """Make the directory hold these sources. Unchanged files keep their times, for make."""
    directory.mkdir(parents=True, exist_ok=True)
    manifest = directory / "staged"
    if manifest.exists():
        for name in set(manifest.read_text().splitlines()) - set(sources):
            (directory / name).unlink(missing_ok=True)
    manifest.write_text("\n".join(sources))
    for name, text in sources.items():
        path = directory / name
        if not path.exists() or path.read_bytes() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
