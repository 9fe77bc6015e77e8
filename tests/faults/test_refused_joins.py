# SPDX-License-Identifier: GPL-2.0
"""Joins that the subnet manager refuses, and a link that the adapter has no resources for."""

import re

import pytest

from admin import assert_refused
from marks import checked, without_providers
from recovery import Flow, build, wait_count
from tests.bed.soak import wire
from tests.bed.vm import traffic, wait_for

pytestmark = checked
GROUP, MGID = "239.5.0.1", "ff12:401b:ffff::f05:1"


@pytest.fixture
def pair(shared):
    return shared(build, "ours:datagram", "ours:datagram")


def state(host):
    return host.run("ipoibctl --json status ib0").json()[0]["state"]


@pytest.mark.parametrize("verb", ["post_recv", "attach_mcast"])
def test_status_says_no_resources_until_the_adapter_has_them(pair, verb):
    a, b = pair
    a.down()
    a.adapter.fault(f"fail_{verb}", "all")
    a.up()
    wait_for(lambda: state(a) == "no-resources", "the state no-resources")
    a.wait_carrier(present=False)
    a.adapter.fault("clear_faults")
    a.wait_carrier()
    Flow(b, a).wait().finish()


@without_providers("mlx5")
def test_rings_that_cannot_be_made_keep_their_size_and_the_groups_return(pair):
    a, b = pair
    flow = Flow(b, a, GROUP).wait()
    rings = a.run("ethtool -g ib0").stdout
    a.adapter.fault("fail_post_recv", "all")
    assert_refused(a, "ethtool -G ib0 rx 100 tx 100", "keeping the old size")
    a.adapter.fault("clear_faults")
    assert a.run("ethtool -g ib0").stdout == rings
    a.wait_carrier()
    flow.wait().finish()


def test_refused_sender_asks_again_as_a_non_member_and_then_drops(pair, fabric):
    """An old SM knows only the second kind of send-only join. OpenSM refuses this MGID to both."""
    a, _ = pair
    frame = wire.frame(wire.Packets(a.ipv4, GROUP).udp()).hex()
    stats = a.stats()
    a.run("sendframe ib0", stdin=f"00ffffffff12a01bffff{1:020x}{frame}\n")
    wait_count(stats, "tx_drop_no_group")
    wait_count(stats, "mcast_join_failures", 2)
    wait_for(lambda: "Join State != FullMember" in fabric.sm.log(), "a non-member's join")
    assert a.has_carrier()


def join_states(guest):
    """Of GROUP's members, as the SA has them."""
    records = guest.run(f"saquery -C sim0 --smkey 1 --mgid {MGID} MCMR", check=False).stdout
    return sorted(int(state, 16) for state in re.findall(r"JoinState\.+(\w+)", records))


@pytest.mark.parametrize("refusals, join_state", [(1, 8), ("all", 4)])
def test_sender_stays_a_non_member_only_if_the_sm_insists(fabric, refusals, join_state):
    """A group goes with its last full member, and nobody tells the non-members."""
    fabric.use("production")
    a, b = fabric.hosts("ours", "ours", up=False)
    # IPv6 would send to groups of its own, and take the refusal.
    a.sysctl("net.ipv6.conf.ib0.disable_ipv6", 1)
    fabric.bring_up(a, b)
    traffic.Endpoint(b, "udp-recv", GROUP, timeout=600)
    wait_for(lambda: join_states(fabric.guest) == [1], "the listener's join")
    a.adapter.fault("refuse_send_only", refusals)
    before = a.counters()
    flow = Flow(a, b, GROUP).wait()
    wait_count(before, "sa_join", 3)
    wait_for(lambda: join_states(fabric.guest) == [1, join_state], "the sender's join", 20)
    flow.finish()
