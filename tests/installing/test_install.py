# SPDX-License-Identifier: GPL-2.0
"""Installing, upgrading and removing, with the real DKMS, dpkg, rpm and modprobe in the guest."""

import pytest

import installation
from installation import DPKG, RPM, WORK, words
from marks import only_in_full, second_tier, without_providers, without_rdmavt
from releases import broken, current, kdir, later, on_host

machine = installation.machine
# The in-tree driver takes over these adapters, and needs a more lenient hfi1.
pytestmark = [without_providers("hfi1", "mlx5-verbs"), without_rdmavt]


def test_the_tarball_installs_and_uninstalls(machine):
    machine.run(f"make -C {current().unpacked} install")
    machine.runs_ours(current().version, "/usr/local")
    machine.run(f"make -C {current().unpacked} uninstall")
    machine.runs_the_kernels_own()


@second_tier
def test_the_packages_install_and_remove(machine):
    machine.run(f"{DPKG} -i {words(current().debs)}")
    machine.runs_ours(current().version, "/usr")
    assert machine.on_disk("signer") == "test key"
    machine.fails(f"make -C {current().unpacked} uninstall", "use apt")
    machine.run(f"{DPKG} --purge ipoib-ng-dkms ipoibctl")
    machine.runs_the_kernels_own()


@only_in_full
def test_the_packages_upgrade_unless_the_build_fails_and_go_back(machine):
    machine.run(f"{DPKG} -i {words(current().debs)}")
    machine.fails(f"{DPKG} -i {broken().debs[0]}", "no-such-directory", "driver stays")
    assert machine.on_disk() == current().version

    for release in later(), current():
        machine.run(f"{DPKG} -i {words(release.debs)}")
        machine.runs_ours(release.version, "/usr")
        assert len(machine.guest.glob("/var/lib/dkms/ipoib-ng/*/source")) == 1
    machine.run(f"{DPKG} --purge ipoib-ng-dkms ipoibctl")
    machine.runs_the_kernels_own()


@only_in_full
def test_the_packages_install_upgrade_and_remove_with_dkms_2_8(machine):
    machine.use_old_dkms()
    for release in current(), later():
        machine.run(f"{DPKG} --refuse-downgrade -i {words(release.debs)}")
        machine.runs_ours(release.version, "/usr")
    machine.run(f"{DPKG} --purge ipoib-ng-dkms ipoibctl")
    machine.runs_the_kernels_own()


@only_in_full
def test_the_dkms_rpm_takes_over_from_make_install_upgrades_and_is_removed(machine):
    machine.pose_as_rhel()
    machine.run(f"make -C {later().unpacked} install PREFIX={WORK}/source")
    for release in current(), later():
        machine.run(f"{RPM} -U {words(release.rpms[1:])}")
        machine.runs_ours(release.version, "/usr")
        assert machine.on_disk("filename") == f"{machine.modules}/extra/ib_ipoib.ko"
    assert not machine.guest.exists(f"{WORK}/weak-modules")
    machine.run(f"{RPM} -e ipoib-ng-dkms ipoibctl")
    machine.runs_the_kernels_own()


@only_in_full
def test_the_kmod_rpm_takes_over_from_make_install_and_is_removed(machine):
    machine.pose_as_rhel()
    machine.run(f"make -C {later().unpacked} install PREFIX={WORK}/source")
    machine.run(f"{RPM} -U {words(current().kmod_rpms)}")
    machine.runs_ours(current().version, "/usr")
    machine.fails(f"make -C {current().unpacked} install", "remove its kmod package")

    machine.run(f"make -C {later().unpacked} uninstall PREFIX={WORK}/source")
    # As in an upgrade, the old package's scripts run after the new one's.
    machine.run(f"{RPM} --reinstall {current().kmod_rpms[1]}")
    assert machine.on_disk() == current().version
    module = machine.on_disk("filename")
    assert f"--remove-modules {module}" not in machine.guest.read(f"{WORK}/weak-modules")

    machine.run(f"{RPM} -e kmod-ipoib-ng-{machine.kernel} ipoibctl")
    machine.runs_the_kernels_own()
    assert machine.guest.read(f"{WORK}/weak-modules").splitlines()[-2:] == [
        f"--add-modules {module}", f"--remove-modules {module}"]


@only_in_full
def test_modules_install_takes_over_from_dkms_unless_it_fails(machine, tmp_path):
    top = current().unpack(tmp_path)
    on_host(top, "make", kdir())
    # The guest would compile again, because it sees other times and paths.
    install = f"make -C {top} {kdir()} --old-file=modules modules_install"
    machine.run(f"make -C {later().unpacked} install")
    before = machine.files()
    machine.fails(f"touch {WORK}/boot-is-full; {install}", "No space left", "driver stays")
    assert (machine.files(), machine.on_disk()) == (before, later().version)

    machine.run(f"rm {WORK}/boot-is-full; {install}")
    machine.runs_ours(current().version)
    machine.run(f"make -C {top} uninstall")
    machine.runs_the_kernels_own()


@only_in_full
def test_a_checkout_replaces_another_version_and_stays_when_a_change_fails(machine):
    machine.run(f"make -C {later().unpacked} install")
    machine.run(f"make -C {current().top} install")
    machine.runs_ours(current().version, "/usr/local")
    before = machine.files()
    assert len(machine.guest.glob("/usr/src/ipoib-ng*")) == 1

    machine.run(f"make -C {current().unpacked} install; touch {WORK}/boot-is-full")
    assert len(machine.builds) == 2
    machine.fails(f"make -C {later().unpacked} install", "No space left", "rebuild the initramfs")
    assert (machine.files(), machine.on_disk()) == (before, current().version)
    assert current().version in machine.guest.run("/usr/local/sbin/ipoibctl --version").stdout


@only_in_full
@pytest.mark.parametrize("arguments, message", [
    ("CC=false", "libmnl-dev"),
    ("KERNELS=98.0", "install linux-headers-98.0"),
    ("KERNELS=99.0", "no InfiniBand support"),
    ("KERNELS=$(uname -r) OFA_DIR=/nowhere", "/nowhere has no Module.symvers"),
    ("OFA_DIR='/a b'", "only letters"),
], ids=["compiler", "headers", "infiniband", "stack", "name"])
def test_a_refused_installation_says_why_and_leaves_nothing(machine, arguments, message):
    machine.run("mkdir -p /lib/modules/99.0/build; cd /lib/modules/99.0/build; "
                "touch Makefile .config")
    machine.fails(f"make -C {current().unpacked} install {arguments}", message)
    assert machine.files() == []


@only_in_full
def test_an_upgrade_says_which_kernel_loses_the_driver_and_renews_its_initramfs(machine):
    machine.run(f"make -C {current().unpacked} install")
    # A second kernel that has the same installation, and no headers any more.
    machine.run("cd /var/lib/dkms/ipoib-ng; version=$(echo 1.*); "
                f"cp -a $version/{machine.kernel} $version/99.0; "
                "ln -s $version/99.0/x86_64 kernel-99.0-x86_64; "
                f"cp -a {machine.modules} /lib/modules/99.0; rm /lib/modules/99.0/build")
    machine.add("/boot/initrd.img-99.0", "")
    upgrade = machine.run(f"make -C {later().unpacked} install")
    assert "99.0 no longer has this driver" in upgrade.stderr
    assert machine.guest.read("/boot/initrd.img-99.0").startswith("/lib/modules/99.0/kernel/")
