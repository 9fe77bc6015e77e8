# SPDX-License-Identifier: GPL-2.0
"""The manual's fenced blocks, so that a test runs the very text that a reader copies."""

import posixpath
import re
from contextlib import contextmanager

from tests.bed.vm.cache import CHECKOUT


def blocks(page, heading):
    """Those between this heading and the next one below the title's level."""
    text = (CHECKOUT / "Documentation" / page).read_text()
    section, = (part for part in re.split(r"^##+ ", text, flags=re.MULTILINE)
                if part.startswith(f"{heading}\n"))
    found = re.findall(r"^```\w*\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no block under {heading!r}"
    return found


def settings(*headings):
    """The files under these headings of persistent.md, by the path in each one's first line."""
    return {re.match(r"# (/etc/\S+)\n", block)[1]: block
            for heading in headings for block in blocks("persistent.md", heading)}


@contextmanager
def written(guest, files):
    """Later tests share the guest, so the files are removed afterwards."""
    guest.run(["mkdir", "-p", *map(posixpath.dirname, files)])
    try:
        for path, text in files.items():
            guest.write(path, text)
        yield
    finally:
        guest.run(["rm", "-f", *files])
