# SPDX-License-Identifier: GPL-2.0
"""What the build finds out about a kernel and its RDMA stack, and what it refuses."""

import os
import re
import shutil
import subprocess

import pytest

from admin import status
from marks import on, second_tier
from releases import core_of_an_earlier_kernel, current, kdir, on_host
from tests.bed.vm import build, sources, traffic
from tests.bed.vm.cache import ENVIRONMENT, install
from tests.bed.vm.kernel import Kernel

PROBES = "ipoib_probes.h"
# What turns 5.10's declarations into those of 4.18.0-553.
AS_IN_RHEL_8 = {
    "linux/netdevice.h": [(r"gro_bitmask;", "gro_count;"), (r"\brx_count;", "unused;"),
                          (r"(\*ndo_select_queue\)[^)]*)", r"\1, select_queue_fallback_t next")],
    "linux/skbuff.h": [(r"(skb_copy_and_csum_bits\([^)]*)", r"\1, __wsum seed")],
    "linux/icmpv6.h": [("icmpv6_ndo_send", "unused_v6")],
    "net/icmp.h": [("icmp_ndo_send", "unused_v4")]}
# RHEL's min() and max() warn of mixed types, which RHEL 9 makes an error. Debian's no longer do.
STRICT_MIN_MAX = """
#include <net/tcp.h>
#include <rdma/ib_verbs.h>
#undef min
#undef max
#define one_of(a, b, op) ((void)sizeof((typeof(a) *)0 == (typeof(b) *)0), (a) op (b) ? (a) : (b))
#define min(a, b) (typeof(a))one_of(a, b, <)
#define max(a, b) (typeof(a))one_of(a, b, >)
"""


@pytest.fixture
def tree(tmp_path):
    sources.stage(sources.driver(), tmp_path / "driver")
    return tmp_path / "driver"


def on_a_host(root, *command):
    """Run it with root/src as /usr/src, and with a modinfo that looks in root/lib/modules."""
    for name in "src", "bin":
        (root / name).mkdir(exist_ok=True)
    modinfo = shutil.which("modinfo", path=ENVIRONMENT["PATH"])
    (root / "bin/modinfo").write_text(f'#!/bin/sh\nexec {modinfo} -b {root} "$@"\n')
    (root / "bin/modinfo").chmod(0o755)
    return subprocess.run(
        ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-ec",
         'mount --bind "$0/src" /usr/src; PATH=$0/bin:$PATH exec "$@"', root, *command],
        env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def kbuild(tree, *words):
    """Make as DKMS does, on the host that the directory above the tree stands for."""
    return on_a_host(tree.parent, "make", "-C", Kernel("6.12").directory / "build", f"M={tree}",
                     "CONFIG_DEBUG_INFO=", "CONFIG_DEBUG_INFO_BTF_MODULES=", *words)


def install_core(root, place):
    """Gives the kernel an ib_core. In weak-updates, it is a link to an earlier kernel's."""
    kernel = Kernel("6.12")
    core = root / "lib/modules" / kernel.release / place / "ib_core.ko"
    core.parent.mkdir(parents=True)
    release, contents = kernel.release, kernel.module_files("ib_core")[-1].read_bytes()
    if place == "weak-updates":
        release, contents = core_of_an_earlier_kernel()
        (root / "lib/modules" / release / "extra").mkdir(parents=True)
        core.symlink_to(root / "lib/modules" / release / "extra/ib_core.ko")
    core.write_bytes(contents)
    on_host(root, "depmod", "-b", root, kernel.release)
    return release


def stack_with(directory, header="ib_verbs.h", old="", new=""):
    """The kernel's own RDMA headers, with one change, laid out as a vendor's."""
    own, = Kernel("6.12").directory.glob("packages/usr/src/*/include/rdma")
    shutil.copytree(own, directory / "include/rdma")
    text = (own / header).read_text()
    assert old in text
    (directory / "include/rdma" / header).write_text(text.replace(old, new))
    (directory / "Module.symvers").touch()
    return directory


def too_old(directory):
    return stack_with(directory, old="ib_uses_virt_dma", new="ib_not_yet")


def stops(tree, *words):
    done = kbuild(tree, *words, "modules")
    assert done.returncode and not (tree / PROBES).exists() and not list(tree.glob("*.o"))
    return done.stdout


def test_too_old_an_rdma_core_stops_the_build_and_says_what_it_lacks(tree, tmp_path):
    stack = too_old(tmp_path / "ofa")
    assert "too old for ib_ipoib: it lacks ib_uses_virt_dma" in stops(tree, f"OFA_DIR={stack}")


@pytest.mark.parametrize("header, old, new, cause", [
    ("ib_sa.h", "<linux/completion.h>", "<linux/lost.h>", "linux/lost.h: No such file"),
    # The probe asks how many arguments it takes.
    ("ib_cm.h", "int ib_cm_listen(", "int ib_cm_hear(", "ib_cm_listen")], ids=["header", "call"])
def test_probe_that_fails_for_another_reason_stops_the_build(tree, tmp_path, header, old, new,
                                                             cause):
    output = stops(tree, f"OFA_DIR={stack_with(tmp_path / 'ofa', header, old, new)}")
    assert cause in output and "Cannot find out what this kernel offers" in output


def test_compiler_that_fails_stops_the_build(tree):
    output = stops(tree, "KCFLAGS=-fno-such-option")
    assert "-fno-such-option" in output and "Cannot find out what this kernel offers" in output


@pytest.mark.parametrize("name", ["missing", "unbuilt"])
def test_named_stack_must_be_there_and_built(tree, tmp_path, name):
    (stack_with(tmp_path / "unbuilt") / "Module.symvers").unlink()
    assert f"{name} is not a built RDMA stack" in stops(tree, f"OFA_DIR={tmp_path / name}")


@second_tier
@pytest.mark.parametrize("place, words", [
    ("ofa_kernel/x86_64", []), ("ofa_kernel-dkms/x86_64", []), ("ofa_kernel", ["OFA_DIR=auto"])])
def test_vendors_stack_for_this_kernel_is_found(tree, tmp_path, place, words):
    too_old(tmp_path / "src" / place / Kernel("6.12").release)
    assert "too old" in stops(tree, *words)


@second_tier
@pytest.mark.parametrize("release, words", [("4.18.0-other", []), ("", ["OFA_DIR=none"])],
                         ids=["another-kernel", "none"])
def test_vendors_stack_is_left_alone(tree, tmp_path, release, words):
    stack = too_old(tmp_path / "src/ofa_kernel/x86_64" / (release or Kernel("6.12").release))
    (tmp_path / "src/ofa_kernel/default").symlink_to(stack)
    install_core(tmp_path, "kernel/drivers")
    done = kbuild(tree, *words, "IPOIB_ONE_UNIT=0", "packet/wire.o")
    assert not done.returncode, done.stdout


@second_tier
def test_stack_that_is_linked_in_from_an_earlier_kernel_is_found(tree, tmp_path):
    too_old(tmp_path / "src/ofa_kernel/x86_64" / install_core(tmp_path, "weak-updates"))
    stack_with(tmp_path / "src/ofa_kernel/x86_64" / Kernel("6.12").release)
    assert "too old" in stops(tree)


@second_tier
@pytest.mark.parametrize("place, message", [
    ("updates", "updates/ib_core.ko is a vendor's"), ("", "cannot tell which RDMA core")],
    ids=["no-headers", "no-kernel"])
def test_build_stops_where_it_could_be_for_the_wrong_core(tree, tmp_path, place, message):
    stack_with(tmp_path / "src/ofa_kernel/x86_64/4.18.0-other")
    if place:
        install_core(tmp_path, place)
    assert message in stops(tree)
    assert not kbuild(tree, "clean").returncode


@second_tier
def test_no_rpm_is_made_for_the_wrong_core(tmp_path):
    install("rpm")
    install_core(tmp_path, "weak-updates")
    done = on_a_host(tmp_path, "make", "-C", current().unpacked, "rpm", kdir(),
                     f"RPM_DIR={tmp_path}")
    assert done.returncode and "ib_core.ko is a vendor's" in done.stdout
    assert not list(tmp_path.glob("*.rpm"))


@on("vendor")
def test_module_for_a_stack_that_was_found_names_it_and_works(fabric, tree, tmp_path):
    kernel = fabric.guest.kernel
    (tmp_path / "src/ofa_kernel/x86_64").mkdir(parents=True)
    (tmp_path / "src/ofa_kernel/x86_64" / kernel.release).symlink_to(kernel.vendor_stack)
    done = kbuild(tree, "modules")
    assert not done.returncode, done.stdout
    assert (fabric.guest.run(["modinfo", "-F", "rdma_headers", tree / "ib_ipoib.ko"]).stdout ==
            f"/usr/src/ofa_kernel/x86_64/{kernel.release}\n")

    fabric.use("none")
    fabric.guest.insmod(tree / "ib_ipoib.ko")
    a, b = fabric.hosts("ours:connected", "ours:connected")
    traffic.tcp(a, b, b.ipv4, size=1 << 20)


@on("vendor")
def test_vendors_boot_service_would_take_the_module_for_one_of_its_own(guest):
    module = build.Module(guest.kernel, "production").build()
    assert "mlx_compat" in guest.run(["modinfo", "-F", "depends", module]).stdout


@on("vendor")
def test_calls_with_a_vendors_extra_arguments_give_a_provider_and_a_path(fabric):
    a, b = fabric.hosts("ours", "ours", flavour="hfi1")
    assert status(a)["ud_path"] == "accelerated"
    a.ping(b)
    assert a.stats()["path_queries"]


def refusal(fabric, module):
    fabric.use("none")
    mark = fabric.guest.mark()
    with pytest.raises(OSError):
        fabric.guest.insmod(module)
    assert not fabric.guest.loaded("ib_ipoib")
    return "\n".join(fabric.guest.log(mark))


@on("vendor")
def test_module_for_the_kernels_core_does_not_load_on_a_vendors(fabric):
    module = build.Module(Kernel("6.12"), "production").build()
    assert "disagrees about version of symbol" in refusal(fabric, module)


@on("vendor")
def test_wrong_headers_are_noticed_where_symbol_versions_do_not_tell(fabric, tree):
    symbols = fabric.guest.kernel.vendor_stack / "Module.symvers"
    done = kbuild(tree, f"KBUILD_EXTRA_SYMBOLS={symbols}", "modules")
    assert not done.returncode, done.stdout
    assert ("ib_core does not match the RDMA headers of this build (kernel)" in
            refusal(fabric, tree / "ib_ipoib.ko"))


@on("5.10")
def test_driver_compiles_with_the_declarations_of_rhel_8(tree, tmp_path):
    kernel = Kernel("5.10")
    own, = kernel.directory.glob("packages/usr/src/*-common/include")
    stack = tmp_path / "el8"
    for header in ("rdma/ib_verbs.h", *AS_IN_RHEL_8):
        text = (own / header).read_text()
        for pattern, replacement in AS_IN_RHEL_8.get(header, []):
            text, count = re.subn(pattern, replacement, text)
            assert count
        (stack / "include" / header).parent.mkdir(parents=True, exist_ok=True)
        (stack / "include" / header).write_text(text)
    (stack / "Module.symvers").touch()
    (stack / "strict.h").write_text(STRICT_MIN_MAX)
    subprocess.run([*kernel.make(), f"M={tree}", f"OFA_DIR={stack}", "CONFIG_DEBUG_INFO=",
                    f"CFLAGS_ipoib_unit.o=-Werror -O1 -include {stack}/strict.h", "ipoib_unit.o"],
                   env=ENVIRONMENT, check=True)
    assert not re.search("GRO_BITMASK|WITHOUT_SEED|WITHOUT_FALLBACK|ICMP_NDO",
                         (tree / PROBES).read_text())
