# SPDX-License-Identifier: GPL-2.0
"""The guest as an administrator sees it: package managers, DKMS, and whichever module loads."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from native_kbuild import RELAY, NativeKbuild
from releases import on_host
from tests.bed.vm import traffic
from tests.bed.vm.cache import CACHE, HERE, install, locked

# Everything that a test may leave under /run.
WORK = "/run/installation"
DPKG = f"dpkg --admindir={WORK}/dpkg --log=/dev/null --path-include='*' --force-unsafe-io"
# rpm gives its scripts a PATH of its own, which would lack the relay.
RPM = f'/usr/bin/rpm --dbpath {WORK}/rpm --nodeps --define "_install_script_path $PATH"'
FRAMEWORK = "/etc/dkms/framework.conf"
INSTALLED = ("/usr/src/ipoib-ng*", "/var/lib/dkms/ipoib-ng", "/usr/share/ipoib-ng",
             "/etc/depmod.d/*ipoib-ng*", "/usr/local/tmp.*",
             *(f"/lib/modules/*/{place}/{depth}ib?ipoib.ko*" for depth in ("", "*/")
               for place in ("updates", "extra", "weak-updates")),
             *(f"{prefix}/{place}/ipoibctl*" for prefix in ("/usr", "/usr/local")
               for place in ("sbin", "share/man/man8", "share/bash-completion/completions",
                             "lib/systemd/system")),
             "/usr/share/ipoibctl/*", "/usr/local/share/ipoibctl/*")
# The real ones take minutes. These note which module they would have packed.
PACK = f"""#!/bin/sh
[ ! -e {WORK}/boot-is-full ] || {{ echo "No space left on device" >&2; exit 1; }}
"""
UPDATE_INITRAMFS = PACK + '[ "$1 $2" = "-u -k" ] && modinfo -k $3 -n ib_ipoib > /boot/initrd.img-$3'
DRACUT = PACK + '[ "$1" = --force ] && modinfo -k "$3" -n ib_ipoib > "$2"'
WEAK_MODULES = f'#!/bin/sh\necho "$*" "$(cat)" >> {WORK}/weak-modules'
# How the openibd of OFED 23.04 and earlier refuses a module.
OLD_SERVICE = 'echo "Module $module does not belong to MLNX_OFED, skipping..."\n'


def words(paths):
    return " ".join(map(str, paths))


@cache
def signing_key():
    """DKMS would make one, which takes up to a minute under emulation."""
    install("openssl")
    with TemporaryDirectory() as scratch:
        on_host(scratch, "openssl", "req", "-new", "-x509", "-nodes", "-subj", "/CN=test key",
                "-newkey", "rsa:2048", "-keyout", "mok.key", "-outform", "DER", "-out", "mok.pub")
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def dkms_of(suite):
    """The program of another Debian release."""
    directory = CACHE / f"dkms-{suite}"
    program = directory / "root/usr/sbin/dkms"
    with locked(directory):
        if not program.exists():
            directory.mkdir(exist_ok=True)
            on_host(directory, "bash", "-ec", f'. "$0"; use_suites amd64 {suite}; '
                    'unpack "$PWD/root" dkms; rm -r apt', HERE / "fetch-lib.sh")
    return program


class Machine:
    def __init__(self, fabric):
        self.fabric, self.guest = fabric, fabric.guest
        relay = NativeKbuild(self.guest)
        self.run, self.builds = relay.run, relay.builds
        self.kernel = self.guest.kernel.release
        self.modules = f"/lib/modules/{self.kernel}"
        self.initramfs = f"/boot/initrd.img-{self.kernel}"
        self.hosts = []
        self._litter = [WORK, self.initramfs, f"/boot/initramfs-{self.kernel}.img"]
        self._originals = {}
        fabric.use("none")
        self._mount_small_module_tree()
        # At every start DKMS reads its settings, all comments, and asks rpm if the host has it.
        # Both take seconds.
        self._originals[FRAMEWORK] = self.guest.call("read", FRAMEWORK)[1]
        self.guest.run(f"mkdir -p /boot /etc/depmod.d {WORK}/dpkg/updates {WORK}/dpkg/info; "
                       f"ln -s /bin/false {RELAY}/bin/rpm; rm {FRAMEWORK}")
        self.guest.write(self.initramfs, "")
        self.guest.write(f"{RELAY}/bin/update-initramfs", UPDATE_INITRAMFS)
        for name, contents in signing_key().items():
            self.guest.write(f"/var/lib/dkms/{name}", contents)
        self.list_dkms("3.0.10")

    def _mount_small_module_tree(self):
        """depmod would read hundreds of modules each time."""
        kernel = self.guest.kernel
        names = words(path.relative_to(kernel.directory / "modules" / self.kernel)
                      for path in kernel.module_files("ib_ipoib"))
        self.guest.run(f"cd {self.modules}; mkdir -p {WORK}/modules/{self.kernel}; "
                       f"cp -a --parents {names} build modules.* {WORK}/modules/{self.kernel}; "
                       f"mount --bind {WORK}/modules /lib/modules")

    def list_dkms(self, version):
        """The guest's programs are only unpacked, so dpkg gets a database that lists them."""
        self.guest.write(f"{WORK}/dpkg/status", "".join(
            f"Package: {name}\nStatus: install ok installed\nVersion: {number}\n"
            "Architecture: all\nMaintainer: none\nDescription: unpacked\n\n"
            for name, number in (("dkms", version), ("libc6", 99), ("libmnl0", 99))))

    def add(self, path, contents):
        """Write a file, until the test ends."""
        if self.guest.exists(path):
            self._originals.setdefault(path, self.guest.call("read", path)[1])
        else:
            self._litter.append(path)
            self.guest.run(["mkdir", "-p", Path(path).parent])
        self.guest.write(path, contents)

    def forget_later(self, *patterns):
        self._litter += patterns

    def use_old_dkms(self):
        """The nearest to Ubuntu 22.04's 2.8.7 that Debian has."""
        # It sets a PATH of its own, which would lack the relay.
        program = dkms_of("bullseye").read_text()
        self.guest.write(f"{RELAY}/bin/dkms", program.replace('\nPATH="', f'\nPATH="{RELAY}/bin:'))
        self.list_dkms("2.8.4")

    def pose_as_rhel(self):
        """A DKMS as new as EPEL's, which then uses extra/ and moves other modules away."""
        self.guest.run(["ln", "-s", dkms_of("trixie"), f"{RELAY}/bin"])
        self.add("/etc/os-release", "ID=rhel\n")
        self.add("/etc/depmod.d/dist.conf", "search updates extra built-in weak-updates\n")
        self.add("/usr/sbin/weak-modules", WEAK_MODULES)
        self.add(f"{RELAY}/bin/dracut", DRACUT)
        self.guest.run(f"rm {RELAY}/bin/update-initramfs {self.initramfs}")
        self.initramfs = f"/boot/initramfs-{self.kernel}.img"
        self.guest.write(self.initramfs, "")

    def files(self):
        return [path for pattern in INSTALLED for path in self.guest.glob(pattern)]

    def on_disk(self, field="version"):
        return self.guest.run(f"modinfo -F {field} ib_ipoib").stdout.strip()

    def fails(self, command, *messages):
        result = self.run(command, check=False)
        assert result.returncode and all(text in result.stderr for text in messages), result

    def reload(self, driver):
        """Load whatever modprobe picks, and pass traffic through it."""
        if self.guest.loaded("ib_ipoib"):
            self.guest.rmmod("ib_ipoib")
        self.guest.run("modprobe ib_ipoib")
        for host in self.hosts:
            host.driver = driver
            host.attach()
        self.hosts = self.hosts or self.fabric.hosts(driver, driver, up=False)
        self.fabric.bring_up(*self.hosts)
        a, b = self.hosts
        traffic.tcp(a, b, b.ipv4, size=100_000)

    def runs_ours(self, version, prefix=None):
        self.reload("ours")
        assert self.guest.read("/sys/module/ib_ipoib/version") == version
        assert f"\nversion: ng-{version}\n" in self.hosts[0].run("ethtool -i ib0").stdout
        assert self.guest.read(self.initramfs) == self.on_disk("filename")
        if prefix:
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
        self.guest.run(f"umount /lib/modules; rm -rf {words(self.files() + self._litter)}")
        for path, contents in self._originals.items():
            self.guest.write(path, contents)
        self.fabric.reset()
        self.fabric.use("none")


@pytest.fixture
def machine(fabric):
    machine = Machine(fabric)
    yield machine
    machine.clean()
