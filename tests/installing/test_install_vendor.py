# SPDX-License-Identifier: GPL-2.0
"""Replacing and restoring the ib_ipoib of a vendor's RDMA stack, laid out as NVIDIA's is."""

import pytest

import installation
from installation import OLD_SERVICE, RPM, WORK, words
from marks import on, only_in_full, without_providers, without_rdmavt
from releases import KERNEL, core_of_an_earlier_kernel, current, on_host

machine = installation.machine
pytestmark = [only_in_full, without_providers("hfi1", "mlx5-verbs"), without_rdmavt]

VERSION = "25.10"
STACK = f"mlnx-ofed-kernel/{VERSION}"
DKMS_CONF = f"""PACKAGE_NAME=mlnx-ofed-kernel
PACKAGE_VERSION={VERSION}
BUILT_MODULE_NAME[0]=ib_ipoib
DEST_MODULE_LOCATION[0]=/updates
AUTOINSTALL=yes
MAKE="cp module ib_ipoib.ko"
CLEAN=true
"""


@pytest.fixture
def theirs(tmp_path):
    """The kernel's module, with a version that DKMS takes for higher than ours."""
    own = KERNEL.module_files("ib_ipoib")[-1]
    on_host(tmp_path, "objcopy", "--dump-section", ".modinfo=info", own, "module")
    with open(tmp_path / "info", "a") as info:
        info.write(f"version={VERSION}\0")
    on_host(tmp_path, "objcopy", "--update-section", ".modinfo=info", "module")
    return (tmp_path / "module").read_bytes()


def make(target):
    return f"make -C {current().unpacked} {target}"


def add_dkms_stack(machine, theirs):
    machine.forget_later("/usr/src/mlnx-ofed-kernel*", "/var/lib/dkms/mlnx-ofed-kernel")
    machine.add(f"/usr/src/mlnx-ofed-kernel-{VERSION}/dkms.conf", DKMS_CONF)
    machine.add(f"/usr/src/mlnx-ofed-kernel-{VERSION}/module", theirs)
    machine.run(f"dkms add {STACK}")


def add_rpm_stack(machine, theirs):
    place = "extra/mlnx-ofa_kernel/drivers/infiniband/ulp/ipoib"
    machine.add(f"{machine.modules}/{place}/ib_ipoib.ko", theirs)
    machine.add("/etc/depmod.d/zz01-mlnx-ofa_kernel-ib_ipoib.conf",
                f"override ib_ipoib * {place}\n")
    machine.run("depmod")
    assert machine.on_disk() == VERSION


def runs_theirs(machine):
    machine.reload("intree")
    assert machine.guest.read("/sys/module/ib_ipoib/version") == VERSION
    assert machine.guest.read(machine.initramfs) == machine.on_disk("filename")
    assert set(machine.files()) <= {machine.on_disk("filename")}


@pytest.mark.parametrize("form", ["dkms", "kmod"])
def test_our_rpms_replace_and_restore_a_module_that_has_an_override(machine, theirs, form):
    machine.pose_as_rhel()
    add_rpm_stack(machine, theirs)
    path = machine.on_disk("filename")
    package = current().rpms[1] if form == "dkms" else current().kmod_rpms[1]
    machine.run(f"{RPM} -U {package}")
    machine.runs_ours(current().version)
    assert machine.guest.call("read", path)[1] == theirs
    machine.run(f"{RPM} -e $(/usr/bin/rpm -qp {package})")
    runs_theirs(machine)


def test_dkms_builds_the_vendors_stack_first_and_its_module_comes_back(machine, theirs):
    add_dkms_stack(machine, theirs)
    machine.fails(make("install"), "DKMS has not installed mlnx-ofed-kernel")
    machine.run(f"dkms install --force {STACK}; touch {WORK}/boot-is-full")
    before = machine.files()
    machine.fails(make("install"), "driver stays")
    assert (machine.files(), machine.on_disk()) == (before, VERSION)

    machine.run(f"rm {WORK}/boot-is-full; {make('install')}")
    machine.runs_ours(current().version)

    # As for a new kernel.
    (ours,) = machine.guest.glob("/usr/src/ipoib-ng-*")
    machine.run(f"dkms unbuild ipoib-ng/{ours.split('-')[-1]}; dkms unbuild {STACK}")
    output = machine.run("dkms autoinstall").stdout
    assert output.index("cp module") < output.index("make -j")
    assert machine.on_disk() == current().version

    machine.run(make("uninstall"))
    runs_theirs(machine)


def test_a_stack_that_overwrote_ours_comes_back_even_with_dkms_2_8(machine, theirs):
    machine.use_old_dkms()
    machine.run(make("install"))
    add_dkms_stack(machine, theirs)
    machine.run(f"dkms install --force {STACK}")
    assert machine.on_disk() == VERSION
    machine.run(make("install"))
    machine.runs_ours(current().version)
    machine.run(make("uninstall"))
    runs_theirs(machine)


@on(full=["vendor"])
def test_on_a_vendors_core_ours_replaces_its_driver_and_gives_way_again(machine):
    theirs, stack = machine.on_disk("filename"), machine.guest.kernel.vendor_stack
    assert "/updates/ofa/" in theirs
    machine.run(make(f"install OFA_DIR={stack}"))
    machine.runs_ours(current().version, "/usr/local")
    assert machine.on_disk("rdma_headers") == str(stack)
    machine.run(make("uninstall"))
    machine.reload("intree")
    assert (machine.on_disk("filename"), machine.files()) == (theirs, [])


def test_a_vendors_core_without_its_headers_is_refused(machine):
    core = KERNEL.module_files("ib_core")[-1]
    machine.add(f"{machine.modules}/updates/ib_core.ko", core.read_bytes())
    machine.run("depmod")
    machine.fails(make("install"), "ib_core.ko is a vendor's", "set OFA_DIR")
    assert machine.files() == []


def headers_like_the_kernels(tree):
    (tree / "include/rdma").mkdir(parents=True)
    (tree / "include/rdma/ib_verbs.h").write_text("#include_next <rdma/ib_verbs.h>\n")
    (tree / "Module.symvers").touch()
    return tree


def test_a_stack_that_is_linked_in_from_an_earlier_kernel_is_found_or_named(machine, tmp_path):
    earlier, core = core_of_an_earlier_kernel()
    machine.add(f"/lib/modules/{earlier}/extra/ib_core.ko", core)
    machine.forget_later("/usr/src/ofa_kernel")
    machine.add(f"/usr/src/ofa_kernel/x86_64/{earlier}/Module.symvers", "")
    machine.add("/etc/depmod.d/zz01-ib_core.conf", "override ib_core * weak-updates\n")
    machine.run(f"cd {machine.modules}; mkdir weak-updates; "
                f"ln -s /lib/modules/{earlier}/extra/ib_core.ko weak-updates; depmod")
    tree = headers_like_the_kernels(tmp_path / earlier)
    machine.run(make(f"install OFA_DIR={tree}"))
    assert f"OFA_DIR={tree}" in machine.builds[0]
    machine.run(make("install OFA_DIR=auto"))
    assert len(machine.builds) == 2 and machine.on_disk() == current().version


@pytest.mark.parametrize("form", ["dkms", "kmod"])
def test_installing_waits_until_an_old_boot_service_would_load_ours(machine, form):
    machine.pose_as_rhel()
    machine.add("/etc/init.d/openibd", OLD_SERVICE)
    machine.add("/etc/infiniband/openib.conf", "IPOIB_LOAD=yes\nFORCE_MODE=no\n")
    install = make("install") if form == "dkms" else f"{RPM} -U {current().kmod_rpms[1]}"
    machine.fails(install, "set FORCE_MODE=yes")
    assert machine.files() == []
    machine.add("/etc/infiniband/openib.conf", "IPOIB_LOAD=yes\nFORCE_MODE=yes\n")
    machine.run(install)
    assert machine.on_disk() == current().version


def test_ofa_dir_is_kept_for_other_kernels_and_upgrades_until_it_is_reset(machine, tmp_path):
    tree = headers_like_the_kernels(tmp_path / machine.kernel)
    machine.run(make(f"install OFA_DIR={tree}"))
    assert f"OFA_DIR={tree}" in machine.builds[0]
    (conf,) = machine.guest.glob("/usr/src/ipoib-ng-*/dkms.conf")
    command = machine.guest.run(["bash", "-c", f'kernelver=99.0; . {conf}; echo "$MAKE"']).stdout
    assert f"OFA_DIR={tmp_path}/99.0" in command.split()

    # A new version of the stack needs a new build, of the same sources too.
    machine.guest.write(f"{tree}/Module.symvers", "\n")
    machine.run(make("install"))
    assert f"OFA_DIR={tree}" in machine.builds[1]

    machine.run(make("install OFA_DIR=auto"))
    assert "OFA_DIR" not in words(machine.builds[2])
