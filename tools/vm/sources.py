# SPDX-License-Identifier: GPL-2.0
"""Source files, from the work tree or from the git revision named by IPOIB_REV."""

import io
import os
import subprocess
import tarfile
from functools import cache
from pathlib import Path, PurePosixPath

from .cache import CHECKOUT

Sources = dict[str, bytes]
REVISION = os.environ.get("IPOIB_REV", "")


def _is_source(name: str) -> bool:
    # An in-place build leaves generated C beside the sources.
    return (name.endswith((".c", ".h", ".sh", "Kbuild")) and
            not name.endswith((".mod.c", "ipoib_probes.h", "ipoib_unit.c")))


def from_tree(*patterns: str) -> Sources:
    paths = sorted(path for pattern in patterns for path in CHECKOUT.glob(pattern))
    return {str(path.relative_to(CHECKOUT)): path.read_bytes()
            for path in paths if _is_source(path.name)}


@cache
def _revision() -> Sources:
    archive = subprocess.check_output(["git", "-C", str(CHECKOUT), "archive", REVISION])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: file.read() for member in tar
                if _is_source(member.name) and (file := tar.extractfile(member))}


def pinned(*patterns: str) -> Sources:
    """Like from_tree(), but IPOIB_REV applies."""
    if not REVISION:
        return from_tree(*patterns)
    return {name: text for name, text in sorted(_revision().items())
            if any(PurePosixPath("/", name).match("/" + pattern) for pattern in patterns)}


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
