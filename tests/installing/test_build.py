# SPDX-License-Identifier: GPL-2.0
"""The Makefiles, used as a user would: on the host, in a clean copy of the checkout."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from marks import only_in_full, second_tier
from tests.bed.vm import build, sources, traffic
from tests.bed.vm.cache import CHECKOUT, ENVIRONMENT
from tests.bed.vm.kernel import Kernel


def run(directory, *command):
    return subprocess.run(command, cwd=directory, env=ENVIRONMENT, check=True, text=True,
                          stdout=subprocess.PIPE).stdout


def files(top):
    return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()}


@pytest.fixture
def copy(tmp_path):
    """Without what git ignores."""
    top = tmp_path / "ipoib"
    shutil.copytree(CHECKOUT, top, ignore=shutil.ignore_patterns(".git", "__pycache__"))
    run(top, "git", "init", "-q")
    run(top, "git", "clean", "-dfqX")
    return top


@pytest.fixture
def kdir():
    return f"KDIR={Kernel('6.12').directory / 'build'}"


def carries_traffic_in_both_modes(fabric, module):
    fabric.use("none")
    fabric.guest.insmod(module)
    for mode, transport in (("datagram", "ud"), ("connected", "rc")):
        a, b = fabric.hosts(f"ours:{mode}", f"ours:{mode}")
        # In connected mode, a packet of this kind waits for the connection.
        a.ping(b, "-M", "do", size=int(a.get("mtu")) - 100)
        before = b.stats()
        traffic.tcp(a, b, b.ipv4, size=1 << 20)
        assert before.delta()[f"{transport}_rx_bytes"] > 1 << 19


def test_plain_make_builds_a_module_that_works_and_make_clean_leaves_nothing(fabric, copy, kdir):
    before = files(copy)
    run(copy, "make", kdir)
    carries_traffic_in_both_modes(fabric, copy / "ib_ipoib.ko")

    run(copy, "make", "ipoibctl")
    version = fabric.guest.read("/sys/module/ib_ipoib/version")
    assert run(copy, "tools/ipoibctl/ipoibctl", "--version") == f"ipoibctl {version}\n"

    built = files(copy) - before
    assert set(run(copy, "git", "check-ignore", *built).split()) == built
    run(copy, "make", "clean", kdir)
    assert files(copy) == before


@second_tier
def test_the_module_works_when_each_file_is_compiled_by_itself(fabric):
    carries_traffic_in_both_modes(fabric, build.Module(fabric.guest.kernel, "by-file").build())


@only_in_full
def test_compile_commands_has_a_working_command_for_each_file(copy, kdir):
    before = files(copy)
    run(copy, "make", "-j2", "compile_commands", kdir)
    entries = json.loads((copy / "compile_commands.json").read_text())
    assert [entry["file"] for entry in entries] == [
        str(copy / name) for name in sources.driver_files(copy) if name.endswith(".c")]
    for entry in entries:
        # Preprocessing finds every header, and is much faster than compiling again.
        run(entry["directory"], *entry["arguments"], "-E")
        assert entry["file"] in Path(entry["file"]).with_suffix(".o").read_text()
    run(copy, "make", "clean", kdir)
    assert files(copy) == before


def test_ipoibctl_builds_elsewhere_with_the_given_flags_and_installs_under_destdir(copy, tmp_path):
    before = files(copy)
    run(tmp_path, "make", "-f", copy / "tools/ipoibctl/Makefile", "install", "PREFIX=/usr",
        "DESTDIR=root", "CFLAGS=-g", "CPPFLAGS=-Dquery=renamed", "LDFLAGS=-Wl,--defsym=extra=1")
    assert files(tmp_path / "root") == {
        "usr/sbin/ipoibctl", "usr/share/man/man8/ipoibctl.8",
        "usr/share/bash-completion/completions/ipoibctl",
        "usr/share/ipoibctl/alerts.yml", "usr/share/ipoibctl/check_hosts.py",
        "usr/lib/systemd/system/ipoibctl-metrics.service",
        "usr/lib/systemd/system/ipoibctl-metrics.timer"}
    contents = run(tmp_path, "objdump", "-ht", "root/usr/sbin/ipoibctl").split()
    assert {".debug_info", "renamed", "extra"} <= set(contents)
    assert files(copy) == before


def test_help_names_every_target_and_every_variable():
    text = run(CHECKOUT, "make", "help")
    database = run(CHECKOUT, "make", "--print-data-base", "--no-builtin-rules", "help")
    targets = set(re.findall(r"^([a-z][\w.-]*):(?!=)", database, re.MULTILINE))
    assert "install" in targets
    assert set(re.findall(r"^  (\S+)", text, re.MULTILINE)) == targets

    makefiles = "".join((CHECKOUT / name).read_text()
                        for name in ("Makefile", "tools/packaging/install.mk"))
    internal = {"MAKE", "CURDIR", *re.findall(r"^(?:define |(?=\w+ :?=))(\w+)", makefiles, re.M)}
    variables = set(re.findall(r"\$\(([A-Z_]+)\)", makefiles)) - internal
    assert "KDIR" in variables
    assert variables <= set(re.findall(r"(\w+)=", text))
