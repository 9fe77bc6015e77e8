# SPDX-License-Identifier: GPL-2.0
"""The version that a tree gives its builds, and how the package managers order it."""

import os
import shutil

import pytest

from marks import second_tier
from releases import commit, current, on_host, version_of
from tests.bed.vm.cache import CHECKOUT, install

UNKNOWN = "1.1.0+unknown"


def add_script(top):
    (top / "tools").mkdir(parents=True)
    shutil.copy(CHECKOUT / "tools/version.sh", top / "tools")
    return top


@pytest.fixture
def top(tmp_path):
    top = add_script(tmp_path / "repository")
    (top / "file").write_text("")
    on_host(top, "git", "init", "-q")
    on_host(top, "git", "add", ".")
    commit(top)
    return top


@second_tier
def test_each_commit_and_each_change_sorts_higher_for_dpkg_and_rpm(top):
    install("rpm")
    versions = ["1.0.0", UNKNOWN, version_of(top)]
    # Ten in one second, as after a rebase; a new day; a clock that is behind; a new year.
    for number, day in enumerate(["2027-01-02"] * 10 + ["2027-01-03", "2026-06-01", "2028-01-01"]):
        (top / "file").write_text(str(number))
        versions.append(version_of(top))
        commit(top, f"{day}T12:00:00Z")
        versions.append(version_of(top))
    for lower, higher in zip(versions, versions[1:]):
        on_host(top, "dpkg", "--compare-versions", lower, "lt", higher)
        compare = f'%{{lua:print(rpm.vercmp("{lower}", "{higher}"))}}'
        assert on_host(top, "rpm", "--eval", compare).stdout == "-1\n", (lower, higher)


def test_the_version_names_the_commit_marks_a_change_and_fits_ethtool(top):
    clean = f"1.1.270102.1+{on_host(top, 'git', 'rev-parse', 'HEAD').stdout[:7]}"
    (top / "untracked").touch()
    assert version_of(top) == clean
    assert on_host(top, "tools/version.sh", TZ="Etc/GMT-14").stdout == f"{clean}\n"
    (top / "file").write_text("changed")
    assert version_of(top) == f"{clean}.dirty"
    assert len("ng-" + version_of(top).replace(".1+", ".999+")) <= 31


def test_a_shallow_clone_that_has_the_days_commits_gives_the_same_version(top, tmp_path):
    for _ in range(2):
        commit(top, "2027-01-03T12:00:00Z")
    for depth in 1, 2:
        on_host(tmp_path, "git", "clone", "-q", f"--depth={depth}", f"file://{top}", depth)
    assert version_of(tmp_path / "2") == version_of(top)
    assert version_of(tmp_path / "1") == version_of(top).replace(".2+", ".1+")


def test_another_users_checkout_gives_its_version_and_is_not_written_to(top):
    expected, index = version_of(top), (top / ".git/index").read_bytes()
    os.utime(top / "file", (1, 1))
    foreign = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": "/dev/null",
               "GIT_CONFIG_SYSTEM": "/dev/null"}
    assert "dubious ownership" in on_host(top, "git", "status", check=False, **foreign).stderr
    assert on_host(top, "tools/version.sh", **foreign).stdout.strip() == expected
    assert (top / ".git/index").read_bytes() == index


def test_an_enclosing_repository_gives_a_tree_no_version(top):
    assert version_of(add_script(top / "copy")) == UNKNOWN
    assert version_of(current().unpack(top)) == current().version


@second_tier
def test_ipoibctl_is_built_again_only_for_a_new_version(tmp_path):
    top = current().unpack(tmp_path)
    make = ("make", "-C", "tools/ipoibctl", "CFLAGS=-O0")
    on_host(top, *make)
    on_host(top, *make, "--question")
    (top / "VERSION").write_text("1.1.280101.1+abcdef0\n")
    on_host(top, *make)
    assert on_host(top, "tools/ipoibctl/ipoibctl", "--version").stdout.endswith("+abcdef0\n")
