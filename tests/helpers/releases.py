# SPDX-License-Identifier: GPL-2.0
"""Versions of the project to install, and their packages. Each is made on the host, once."""

import shutil
import subprocess
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bed.vm import sources
from tests.bed.vm.cache import CHECKOUT, ENVIRONMENT, install
from tests.bed.vm.kernel import Kernel

KERNEL = Kernel("6.12")


def on_host(directory, *command, check=True, **variables):
    done = subprocess.run([str(word) for word in command], cwd=directory, text=True,
                          env=ENVIRONMENT | variables, capture_output=True)
    assert not (check and done.returncode), f"{command}:\n{done.stdout}{done.stderr}"
    return done


def kdir():
    return f"KDIR={KERNEL.directory / 'build'}"


def commit(top, date="2027-01-02T12:00:00Z"):
    on_host(top, "git", "-c", "user.name=test", "-c", "user.email=test@example.org",
            "-c", "commit.gpgsign=false", "commit", "-qa", "--allow-empty", "-m", "test",
            GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)


def version_of(top):
    return on_host("/", "sh", top / "tools/version.sh").stdout.strip()


def core_of_an_earlier_kernel():
    """That kernel's release, and an ib_core.ko that says it was built for it."""
    earlier = "5" + KERNEL.release[1:]
    return earlier, KERNEL.module_files("ib_core")[-1].read_bytes().replace(
        f"vermagic={KERNEL.release}".encode(), f"vermagic={earlier}".encode())


class Release:
    def __init__(self):
        self._scratch = TemporaryDirectory(prefix="ipoib-release-")
        self.scratch = Path(self._scratch.name)
        self.top = self.scratch / "checkout"

    @cached_property
    def version(self):
        return version_of(self.top)

    def _make(self, target, variable, *arguments):
        output = self.scratch / f"{target}-{len(arguments)}"
        on_host(self.top, "make", target, f"{variable}={output}", *arguments)
        return sorted(output.iterdir())

    @cached_property
    def tarball(self):
        (tarball,) = self._make("dist", "DIST_DIR")
        return tarball

    def unpack(self, directory):
        on_host(directory, "tar", "-xf", self.tarball)
        return directory / f"ipoib-ng-{self.version}"

    @cached_property
    def unpacked(self):
        return self.unpack(self.scratch)

    @cached_property
    def debs(self):
        """The driver's, then the tool's."""
        install("debhelper", "dh-dkms")
        return self._make("deb", "DEB_DIR")

    @cached_property
    def rpms(self):
        """The source's, the driver's, then the tool's."""
        install("rpm")
        return self._make("rpm", "RPM_DIR", "KMOD=0")

    @cached_property
    def kmod_rpms(self):
        """The tool's, then the built module's."""
        install("rpm")
        return self._make("rpm", "RPM_DIR", kdir(), "KMOD=1")[2:]


def _work_tree():
    """Only the driver's files are committed, so a build stays in the cache until they change."""
    release = Release()
    shutil.copytree(CHECKOUT, release.top, ignore=shutil.ignore_patterns(".git", "__pycache__"))
    on_host(release.top, "git", "init", "-q")
    on_host(release.top, "git", "add", *sources.driver_files(release.top))
    commit(release.top)
    return release


@cache
def current():
    return _work_tree()


@cache
def later(addition=""):
    """One commit on, which adds this to Kbuild."""
    release = _work_tree()
    with open(release.top / "Kbuild", "a") as kbuild:
        kbuild.write(addition)
    commit(release.top)
    return release


def broken():
    return later("ccflags-y += -include no-such-directory/header.h\n")
