# SPDX-License-Identifier: GPL-2.0
"""The driver under both of its names at once."""

from admin import idle_host, interfaces_of
from marks import checked


@checked
def test_second_build_makes_its_interfaces_and_leaves_ipoibctl_to_the_first(fabric):
    host, guest = idle_host(fabric), fabric.guest
    mark = guest.mark()
    guest.load("driver")
    try:
        assert guest.log(mark, "another build of this driver is loaded")
        second, = interfaces_of(guest, host.adapter.guid)
        assert guest.run(f"ipoibctl status {second}", check=False).returncode
    finally:
        guest.rmmod("ipoib_ng")
    assert host.run("ipoibctl --json status ib0").json()[0]["state"] == "admin-down"
