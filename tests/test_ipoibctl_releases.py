# SPDX-License-Identifier: GPL-2.0
"""This ipoibctl with the first release's driver, and that release's ipoibctl with this driver."""

import subprocess

import pytest

from ctl import ask, assert_fails, guid, table, wait_peer
from marks import second_tier
from tools.vm import traffic
from tools.vm.cache import CHECKOUT
from tools.vm.sources import FIRST_RELEASE

pytestmark = second_tier


@pytest.fixture
def first_tool(tmp_path):
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", FIRST_RELEASE])
    subprocess.run(["tar", "-x"], cwd=tmp_path, input=archive, check=True)
    subprocess.run(["gcc", "-D_GNU_SOURCE", '-DIPOIB_VERSION="1.0.0"', "-I.", "-o", "first",
                    *tmp_path.glob("tools/ipoibctl/*.c"), "-lmnl"], cwd=tmp_path, check=True)
    return tmp_path / "first"


def connected(fabric):
    a, b = fabric.hosts("ours", "ours", mode="connected")
    traffic.tcp(a, b, b.ipv4, size=1000)
    wait_peer(a, b, state="connected")
    return a, b


def shape(value):
    """Keys in their order, and types: the values move between two looks."""
    if isinstance(value, dict):
        return [(key, shape(each)) for key, each in value.items()]
    return shape(value[0]) if isinstance(value, list) else type(value)


def test_the_first_tool_works_and_what_it_printed_is_still_printed(fabric, first_tool):
    a, _ = connected(fabric)
    tools = first_tool, "ipoibctl"
    for command in "status", "peers", "groups":
        old, new = (shape(a.run([tool, "--j", command]).json()) for tool in tools)
        assert [each for each in new if each[0] in dict(old)] == old
    for command in "peers", "groups":
        old, new = (a.run([tool, command]).stdout.splitlines() for tool in tools)
        assert old[0].split() == new[0].split() and old[1].split()[:5] == new[1].split()[:5]
        assert not any(line.endswith(" ") for line in new)
    old, new = ([line[:16] for line in a.run([tool, "status"]).stdout.splitlines()]
                for tool in tools)
    assert [label for label in new if label in old] == old


def test_with_the_first_driver_it_shows_what_it_can_and_says_what_it_cannot(fabric):
    fabric.use("none")
    fabric.guest.load("first-release", recv_queue_size=64)
    try:
        a, b = connected(fabric)
        assert ask(a, "status")[0].items() >= {"state": "up", "driver_version": None}.items()
        row, = table(a, "peers", "--ip", "-a", b.ipv4)
        assert row.items() >= {"IP": b.ipv4, "GUID": guid(b), "SL": "-", "RATE": "-"}.items()
        assert "too old to tell SL" in a.run("ipoibctl peers --ip").stderr
        assert_fails(a, "ipoibctl monitor", 8, "too old for monitor")
        assert_fails(a, f"ipoibctl reset {b.ipv4}", 8, "too old for reset")
        a.down()
        assert "ib0: no carrier" in a.run("ipoibctl check", check=False).stdout
    finally:
        fabric.guest.rmmod("ipoib_first")
