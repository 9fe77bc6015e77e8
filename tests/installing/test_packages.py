# SPDX-License-Identifier: GPL-2.0
"""What the tarball, the packages and an image hold. All of it runs on the host."""

import shutil
from functools import cache

import pytest

from installation import OLD_SERVICE
from marks import only_in_full, second_tier
from releases import KERNEL, current, kdir, on_host, version_of
from tests.bed.vm import sources
from tests.bed.vm.cache import CHECKOUT, install

pytestmark = second_tier


def files(top):
    return {str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir()}


@cache
def tool_files():
    """What ipoibctl's own Makefile installs."""
    scratch = current().scratch
    on_host(current().top, "make", "-C", "tools/ipoibctl", "install", "CFLAGS=-O0",
            f"O={scratch}/tool", f"DESTDIR={scratch}/tool/root", "PREFIX=/usr")
    return files(scratch / "tool/root")


def check_contents(driver, tool):
    """The two packages' file names, without a leading slash."""
    tree = f"usr/src/ipoib-ng-{current().version}"
    wanted = {f"{tree}/{name}"
              for name in ("dkms.conf", "VERSION", *sources.driver_files(current().top))}
    assert wanted <= set(driver)
    for page in files(current().top / "Documentation"):
        assert any(name.endswith(f"/{page}") for name in driver), page
    for names in driver, tool:
        assert {"README.md", "CHANGELOG.md"} <= {name.rpartition("/")[2] for name in names}
    assert {"usr/share/ipoibctl/check_hosts.py", "usr/share/ipoibctl/alerts.yml",
            "usr/lib/systemd/system/ipoibctl-metrics.timer"} <= tool_files()
    assert tool_files() <= {name.removesuffix(".gz") for name in tool}


def test_the_tarball_has_the_sources_and_nothing_that_was_built(tmp_path):
    top = current().unpack(tmp_path)
    tracked = set(on_host(current().top, "git", "ls-files", "--cached", "--others",
                          "--exclude-standard").stdout.split())
    packed = files(top)
    assert set(on_host(CHECKOUT, "git", "ls-files", ":!.ci").stdout.split()) <= packed
    assert {name.split("/")[0] for name in packed - tracked} == {"VERSION", "debian",
                                                                 "ipoib-ng.spec"}
    for name in ("tools/ipoibctl/ipoibctl", "tests/bed/ibsim/main.o", "cm/qp.o", "ipoib_probes.h"):
        (top / name).touch()
    on_host(top, "make", "dist")
    listed = on_host(top, "tar", "-tf", current().tarball.name).stdout.split()
    assert {name.partition("/")[2] for name in listed if not name.endswith("/")} == packed


def test_the_debian_packages_are_complete_and_clean_under_lintian():
    install("lintian")
    debs = current().debs
    assert [deb.name for deb in debs] == [f"ipoib-ng-dkms_{current().version}_all.deb",
                                          f"ipoibctl_{current().version}_amd64.deb"]
    check_contents(*([line.split()[5][2:] for line in
                      on_host("/", "dpkg-deb", "-c", deb).stdout.splitlines()] for deb in debs))
    assert on_host("/", "dpkg-deb", "-f", debs[0], "Depends").stdout == "dkms (>= 2.8)\n"
    assert on_host("/", "lintian", "--display-info", "--pedantic", *debs).stdout == ""


def test_the_rpms_are_complete():
    rpms = current().rpms
    assert [rpm.name for rpm in rpms] == [
        f"{name}-{current().version}-1.{arch}.rpm" for name, arch in
        (("ipoib-ng", "src"), ("ipoib-ng-dkms", "noarch"), ("ipoibctl", "x86_64"))]
    check_contents(*([name[1:] for name in on_host("/", "rpm", "-qlp", rpm).stdout.split()]
                     for rpm in rpms[1:]))


@only_in_full
def test_the_tarball_builds_a_debian_source_package_that_is_clean_too(tmp_path):
    install("debhelper", "dh-dkms", "lintian")
    on_host(current().unpack(tmp_path), "dpkg-buildpackage", "--no-sign")
    (changes,) = tmp_path.glob("*.changes")
    assert on_host("/", "lintian", changes).stdout == ""


@pytest.mark.parametrize("arguments, message", [
    (["dist", "DIST_DIR=Makefile/x"], "cannot write to Makefile/x"),
    (["rpm", "KDIR=/nowhere"], "no kernel headers in /nowhere"),
    (["uninstall", "DESTDIR=image", "KERNELS=1.0"], "by KDIR and not by KERNELS"),
], ids=["directory", "headers", "kernels"])
def test_bad_input_gets_a_message_and_makes_nothing(arguments, message):
    install("rpm")
    before = files(current().unpacked)
    done = on_host(current().unpacked, "make", *arguments, check=False)
    assert done.returncode and message in done.stderr
    assert files(current().unpacked) == before


def image_with_a_vendors_module(image):
    modules = image / "lib/modules" / KERNEL.release
    (modules / "extra/vendor").mkdir(parents=True)
    shutil.copy(KERNEL.module_files("ib_ipoib")[-1], modules / "extra/vendor")
    for name in ("order", "builtin", "builtin.modinfo"):
        (modules / f"modules.{name}").touch()
    (image / "etc/depmod.d").mkdir(parents=True)
    (image / "etc/depmod.d/zz01-vendor.conf").write_text("override ib_ipoib * extra/vendor\n")
    on_host("/", "depmod", "-b", image, KERNEL.release)
    return image


def test_the_tarball_installs_into_an_image_and_uninstalls(tmp_path):
    top, image = current().unpack(tmp_path), image_with_a_vendors_module(tmp_path / "an image")
    before = files(image)
    make = ("make", kdir(), f"DESTDIR={image}", "PREFIX=/usr", "CFLAGS=-O0", "CONFIG_DEBUG_INFO=",
            "CONFIG_DEBUG_INFO_BTF_MODULES=")

    def chosen(field):
        return on_host("/", "modinfo", "-b", image, "-k", KERNEL.release, "-F", field,
                       "ib_ipoib").stdout.strip()

    last_word = image / "etc/depmod.d/zzzz.conf"
    last_word.write_text("override ib_ipoib * extra/vendor\n")
    assert "depmod prefers" in on_host(top, *make, "install", check=False).stderr
    last_word.unlink()
    assert files(image) == before

    service = {image / "etc/init.d/openibd": OLD_SERVICE,
               image / "etc/infiniband/openib.conf": "IPOIB_LOAD=yes\n#FORCE_MODE=yes\n"}
    for path, text in service.items():
        path.parent.mkdir()
        path.write_text(text)
    before = files(image)
    refused = on_host(top, *make, "modules_install", check=False)
    assert "set FORCE_MODE=yes" in refused.stderr and files(image) == before
    path.write_text('IPOIB_LOAD=yes\nFORCE_MODE="yes"\n')

    on_host(top, *make, "modules_install")
    assert chosen("version") == version_of(top) == current().version
    on_host(top, *make, "--old-file=modules", "install")
    assert tool_files() < files(image)
    on_host(top, *make, "uninstall", "CC=false")
    assert files(image) == before and "/extra/vendor/" in chosen("filename")


@pytest.mark.parametrize("link, victim", [
    ("lib", "modules/1.0/updates/ipoib-ng/ib_ipoib.ko"), ("usr/local/sbin", "ipoibctl")])
def test_an_absolute_link_in_an_image_is_not_followed(tmp_path, link, victim):
    image, outside = tmp_path / "image", tmp_path / "outside"
    for path in image / link, outside / victim:
        path.parent.mkdir(parents=True)
    (image / link).symlink_to(outside)
    (outside / victim).touch()
    done = on_host(current().unpacked, "make", "uninstall", f"DESTDIR={image}", check=False)
    assert done.returncode and "leads out of" in done.stderr and (outside / victim).exists()
