# SPDX-License-Identifier: GPL-2.0
"""Omni-Path's MTUs of 8 and 10 KiB, beside the in-tree driver."""

import pytest

from admin import status
from marks import on, second_tier, without_providers, without_rdmavt
from recovery import wait_count
from tests.bed.vm import traffic, wait_for
from tests.bed.vm.opensm import default_partition

pytestmark = [without_providers, without_rdmavt]
GROUP, IP_AND_UDP = "239.1.2.3", 28


@on("6.12", "5.10", "debug")
@pytest.mark.parametrize("flavour, mtu", [
    ("hfi1", 10240), ("hfi", 10240), pytest.param("hfi1", 8192, marks=second_tier)])
def test_datagrams_have_the_broadcast_groups_mtu(fabric, flavour, mtu):
    hosts = fabric.hosts("ours", "intree", flavour=flavour, adapter={"mtu": mtu})
    assert [int(host.get("mtu")) for host in hosts] == [mtu - 4] * 2
    for source, sink in hosts, reversed(hosts):
        source.ping(sink, "-M", "do", size=mtu - 4 - IP_AND_UDP)
        assert sink.counters()["ud_rx_largest"] == mtu
        traffic.tcp(source, sink, sink.ipv6, 1 << 18)
        # On hfi1 a group's datagrams take other buffers than the rest.
        member = traffic.join(source, sink, GROUP)
        before = sink.counters()
        for number, size in enumerate((4000, 4100, mtu - 4 - IP_AND_UDP), 1):
            goal = member.progress().packets + 1
            traffic.Endpoint(source, "udp-send", GROUP, port=member.port, id=number, count=1,
                             size=size).wait()
            wait_for(lambda: member.progress().packets >= goal, f"{size} bytes for the group")
        assert not member.stop().corrupt and not before.delta()["ud_rx_fragment"]
    assert hosts[0].run("ipoibctl --json peers ib0").json()[0]["path_mtu"] == mtu


@second_tier
def test_connections_take_a_path_of_10k(fabric):
    hosts = fabric.hosts("ours", "intree", flavour="hfi", mode="connected", adapter={"mtu": 10240})
    for source, sink in hosts, reversed(hosts):
        before = sink.counters()
        source.ping(sink, "-M", "do", size=60000)
        traffic.tcp(source, sink, sink.ipv4, 1 << 18)
        wait_count(before, "rc_rx_bytes", 1 << 18)
    member, before = traffic.join(*hosts, GROUP), hosts[1].counters()
    goal = member.progress().bytes + 30000
    traffic.Endpoint(hosts[0], "udp-send", GROUP, port=member.port, id=1, count=1, size=30000)
    wait_for(lambda: member.progress().bytes >= goal, "the fragments")
    assert before.delta()["ud_rx_fragment"] == 3


@second_tier
def test_smaller_group_limits_the_mtu_until_it_grows(fabric):
    fabric.subnet(default_partition(2048))
    ours, plain = hosts = fabric.hosts("ours", "intree", flavour="hfi1", adapter={"mtu": 10240})
    for host in hosts:
        assert host.run("ip link set ib0 mtu 10237", check=False).returncode
        host.run("ip link set ib0 mtu 10236")
        assert host.get("mtu") == "2044"
    fabric.sm.restart(default_partition(10240))
    wait_for(lambda: status(ours)["ud_mtu"] == 10236 and ours.get("mtu") == plain.get("mtu") ==
             "10236", "the new group's MTU")
    wait_for(lambda: not ours.ping(plain, "-M", "do", size=10236 - IP_AND_UDP, wait=1,
                                   check=False).returncode, "a reply")
