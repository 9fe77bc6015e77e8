# SPDX-License-Identifier: GPL-2.0
"""Installing, upgrading and removing, with the real DKMS, dpkg and modprobe in the guest."""

import shutil
import subprocess

import pytest

from marks import only_in_full, second_tier, without_providers
from native_kbuild import RELAY, NativeKbuild
from tools.vm import build, sources, traffic
from tools.vm.cache import CHECKOUT, ENVIRONMENT

CLONE, DPKG_DB = "/run/clone", "/run/dpkg"
# Optimising ipoibctl is slow under emulation.
MAKE = f"make -C {CLONE} CFLAGS=-O0"
DPKG = f"dpkg --admindir={DPKG_DB} --log=/dev/null --path-include='*' --force-unsafe-io"
INSTALLED = ("/usr/src/ipoib-ng*", "/var/lib/dkms/ipoib-ng", "/lib/modules/*/updates/*/*",
             "/usr/share/ipoib-ng", "/usr/sbin/ipoibctl", "/usr/local/sbin/ipoibctl",
             "/usr/share/man/man8/ipoibctl*", "/usr/local/share/man/man8/ipoibctl*",
             "/usr/local/tmp.*")
# The real one takes minutes. This notes which module it would have packed.
UPDATE_INITRAMFS = """#!/bin/sh
[ ! -e /run/boot-is-full ] || { echo "No space left on device" >&2; exit 1; }
[ "$1 $2" = "-u -k" ] && modinfo -k "$3" -n ib_ipoib > "/boot/initrd.img-$3"
"""
# The in-tree driver takes over these adapters, and needs a more lenient hfi1.
pytestmark = without_providers("hfi1")


def on_host(directory, *command):
    subprocess.run(command, cwd=directory, env=ENVIRONMENT, check=True)


@pytest.fixture(scope="module")
def versions():
    """The version under each of the origin's tags."""
    current = subprocess.check_output([build.ipoibctl(), "--version"], text=True).split()[1]
    return {"current": current, "next": f"{current}.1"}


def release(top, tag):
    on_host(top, "git", "add", ".")
    on_host(top, "git", "-c", "user.name=test", "-c", "user.email=test@example.org",
            "-c", "commit.gpgsign=false", "commit", "-qm", tag)
    on_host(top, "git", "update-ref", f"refs/tags/{tag}", "HEAD")
    on_host(top, "make", "deb", "CFLAGS=-O0", f"DEB_DIR={top / tag}")


@pytest.fixture(scope="module")
def origin(tmp_path_factory, versions):
    """A repository with the tags "current", "next" and "broken", and the packages of each."""
    top = tmp_path_factory.mktemp("origin")
    for name in ("tools/packaging", "tools/ipoibctl", "Documentation"):
        shutil.copytree(CHECKOUT / name, top / name)
    for name in ("Makefile", "dkms.conf", ".gitignore", "tools/driver-files.mk"):
        shutil.copy(CHECKOUT / name, top / name)
    on_host(top, "git", "init", "-q", "-b", "main")
    found = sources.driver() | sources.pinned("tools/ipoibctl/*.[ch]")
    for tag, version in versions.items():
        old, new = f'"{versions["current"]}"'.encode(), f'"{version}"'.encode()
        sources.stage({name: text.replace(old, new) for name, text in found.items()}, top)
        release(top, tag)
    with open(top / "Kbuild", "a") as kbuild:
        kbuild.write("ccflags-y += -include no-such-directory/header.h\n")
    release(top, "broken")
    on_host(top, "git", "repack", "-adq")
    return top


class Machine:
    """The guest as an administrator sees it, with two adapters on whichever module loads."""

    def __init__(self, fabric, work):
        self.fabric, self.guest = fabric, fabric.guest
        self.run = NativeKbuild(self.guest, work).run
        self.modules = f"/lib/modules/{self.guest.kernel.release}"
        self.initramfs = f"/boot/initrd.img-{self.guest.kernel.release}"
        self.hosts = []
        fabric.use("none")
        self.guest.run("mkdir -p /boot")
        self.guest.write(self.initramfs, "")
        self.guest.write(f"{RELAY}/bin/update-initramfs", UPDATE_INITRAMFS)

    def files(self):
        return [path for pattern in INSTALLED for path in self.guest.glob(pattern)]

    def version_on_disk(self):
        return self.guest.run("modinfo -F version ib_ipoib").stdout.strip()

    def fails(self, command, *messages):
        result = self.run(command, check=False)
        assert result.returncode and all(text in result.stderr for text in messages), result

    def reload(self, driver):
        """Load whatever modprobe picks, and pass traffic through it."""
        if self.guest.loaded("ib_ipoib"):
            self.guest.run("rmmod ib_ipoib")
        self.guest.run("modprobe ib_ipoib")
        for host in self.hosts:
            host.driver = driver
            host.attach()
        self.hosts = self.hosts or self.fabric.hosts(driver, driver, up=False)
        self.fabric.bring_up(*self.hosts)
        a, b = self.hosts
        traffic.tcp(a, b, b.ipv4, size=100_000)

    def runs_ours(self, version, prefix):
        self.reload("ours")
        assert self.guest.read("/sys/module/ib_ipoib/version") == version
        assert self.guest.read(self.initramfs) == f"{self.modules}/updates/dkms/ib_ipoib.ko"
        tool = f"{prefix}/sbin/ipoibctl"
        assert self.guest.run([tool, "--version"]).stdout == f"ipoibctl {version}\n"
        assert self.hosts[0].run([tool, "status", "--json"]).json()[0]["carrier"]
        assert self.guest.exists(f"{prefix}/share/man/man8/ipoibctl.8*")

    def runs_the_kernels_own(self):
        assert self.files() == []
        self.reload("intree")
        assert "O" not in self.guest.read("/sys/module/ib_ipoib/taint")
        assert self.guest.read(self.initramfs).startswith(f"{self.modules}/kernel/")

    def clean(self):
        """Later tests share the guest, even if this one has failed."""
        self.fabric.end_processes()
        left = self.files()
        self.guest.run(["rm", "-rf", *left, self.initramfs, CLONE, DPKG_DB, "/run/boot-is-full",
                        f"{self.modules}/updates", "/lib/modules/99.0"])
        if left:
            self.guest.run("depmod")
        self.fabric.reset()
        self.fabric.use("none")


@pytest.fixture
def machine(fabric, tmp_path_factory):
    machine = Machine(fabric, tmp_path_factory.getbasetemp() / "kbuild")
    yield machine
    machine.clean()


def install_packages(machine, origin):
    # The guest's programs are only unpacked, so dpkg gets a database that lists them.
    machine.guest.run(f"mkdir -p {DPKG_DB}/updates {DPKG_DB}/info")
    machine.guest.write(f"{DPKG_DB}/status", "".join(
        f"Package: {name}\nStatus: install ok installed\nVersion: 99\nArchitecture: all\n"
        "Maintainer: none\nDescription: unpacked\n\n" for name in ("dkms", "libc6", "libmnl0")))
    machine.run(f"{DPKG} -i {origin}/current/*.deb")


def install_clone(machine, origin, tag):
    machine.guest.write("/run/gitconfig", "[safe]\ndirectory = *\n")
    machine.run(f"GIT_CONFIG_GLOBAL=/run/gitconfig git clone -q -b {tag} file://{origin} {CLONE}")
    machine.run(f"{MAKE} install")


@second_tier
def test_the_packages_install_and_remove(machine, origin, versions):
    install_packages(machine, origin)
    machine.runs_ours(versions["current"], "/usr")
    assert machine.guest.run("modinfo -F signer ib_ipoib").stdout.startswith("DKMS")
    machine.fails(f"make -C {origin} uninstall", "use apt")
    machine.run(f"{DPKG} --purge ipoib-ng-dkms ipoibctl")
    machine.runs_the_kernels_own()


def test_a_clone_installs_and_uninstalls(machine, origin, versions):
    install_clone(machine, origin, "current")
    machine.runs_ours(versions["current"], "/usr/local")
    machine.run(f"{MAKE} uninstall")
    machine.runs_the_kernels_own()


@only_in_full
def test_the_packages_upgrade_unless_the_build_fails(machine, origin, versions):
    install_packages(machine, origin)
    before = machine.files()
    machine.fails(f"{DPKG} -i {origin}/broken/*dkms*.deb", "no-such-directory", "driver stays")
    assert (machine.files(), machine.version_on_disk()) == (before, versions["current"])

    machine.run(f"{DPKG} -i {origin}/next/*.deb")
    assert machine.version_on_disk() == versions["next"]
    assert len(machine.guest.glob("/usr/src/ipoib-ng*")) == 1


@only_in_full
def test_a_clone_keeps_its_driver_when_installed_again_or_when_a_change_fails(
        machine, origin, versions):
    install_clone(machine, origin, "next")
    before = machine.files()
    machine.run(f"{CLONE}/tools/packaging/module.sh install")
    assert (machine.files(), machine.version_on_disk()) == (before, versions["next"])

    machine.run(f"git -C {CLONE} checkout -q current; touch /run/boot-is-full")
    machine.fails(f"{MAKE} install", "No space left", "cannot rebuild the initramfs")
    assert (machine.files(), machine.version_on_disk()) == (before, versions["next"])
    assert versions["next"] in machine.guest.run("/usr/local/sbin/ipoibctl --version").stdout


@only_in_full
def test_a_refused_installation_says_why_and_leaves_nothing(machine, origin):
    script = f"{origin}/tools/packaging/module.sh install"
    machine.fails(f"make -C {origin} install DESTDIR=/run/root", "use make deb")
    machine.fails(f"make -C {origin} install CC=false", "libmnl-dev")
    machine.fails(f"KERNELS=99.0 {script}", "install linux-headers-99.0")

    machine.run("mkdir -p /lib/modules/99.0/build/include; cd /lib/modules/99.0/build; "
                "touch Makefile .config")
    machine.fails(f"KERNELS=99.0 {script}", "no kernel has InfiniBand support")

    machine.run(f"mkdir -p {machine.modules}/updates/vendor; cd {machine.modules}; "
                "cp kernel/drivers/infiniband/ulp/ipoib/ib_ipoib.ko updates/vendor; depmod")
    machine.fails(script, "updates/vendor/ib_ipoib.ko. Remove it first")
    assert machine.files() == [f"{machine.modules}/updates/vendor/ib_ipoib.ko"]
