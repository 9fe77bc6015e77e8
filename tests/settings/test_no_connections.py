# SPDX-License-Identifier: GPL-2.0
"""With cm_transport set to none, an interface neither offers nor accepts connections."""

import errno

import pytest

from admin import assert_refused, assert_write_refused, installed, status
from marks import also_checked, with_connectx
from recovery import Flow, build, qps, set_neighbours, wait_count
from tests.bed.vm import traffic, wait_for


@also_checked
@with_connectx
@pytest.mark.parametrize("driver", ["ours", "intree"])
def test_peer_moves_to_datagrams_and_back(fabric, driver):
    a, b = build(fabric, "ours:datagram", driver)
    flow = Flow(b, a).wait("rc")
    offering = a.get("address")
    a.set("cm_transport", "None\n")
    assert a.get("cm_transport") == "none" and a.get("address") == "00" + offering[2:]
    wait_for(lambda: not qps(a), "the connections to close")
    flow.wait()
    traffic.tcp(b, a, a.ipv4, size=100_000)
    assert not qps(a) and status(a)["last_error"] is None

    a.set("cm_transport", "rc")
    assert a.get("address") == offering
    flow.wait("rc").finish()


def test_request_is_rejected_even_if_the_peer_believes_in_the_offer(fabric):
    a, b = build(fabric, "ours:datagram", "ours")
    set_neighbours(b, {a.ipv4: a.get("address")})
    a.set("cm_transport", "none")
    a.down()
    fabric.bring_up(a)
    stats = b.stats()
    flow = Flow(b, a)
    wait_count(stats, "cm_failures")
    flow.wait().finish()
    assert not a.stats()["cm_established"] and not a.counters()["live_srq"]


def test_it_excludes_connected_mode_and_is_the_default_of_children(fabric):
    a, = installed(fabric, 1, {"default_cm_transport": "none", "default_mode": "connected"})
    assert (a.get("mode"), a.get("cm_transport")) == ("datagram", "none")
    assert_write_refused(a, "mode", "connected", "cm_transport is none", errno.EOPNOTSUPP)
    assert_refused(a, "ip link add link ib0 name child type ipoib mode connected",
                   "cm_transport is none")
    a.run("ip link add link ib0 name child type ipoib")
    assert a.get("address", "child").startswith("00:")

    a.set("cm_transport", "rc")
    a.set_mode("connected")
    assert_write_refused(a, "cm_transport", "none", "only in datagram mode", errno.EBUSY)
    assert a.get("cm_transport") == "rc"
    with pytest.raises(OSError) as refusal:
        fabric.set_parameter("default_cm_transport", "nonesuch")
    assert refusal.value.errno == errno.EINVAL
