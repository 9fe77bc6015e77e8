# SPDX-License-Identifier: GPL-2.0
"""Active-backup bonds over the two ports of an adapter."""

import pytest

from admin import bonded_pair, wait_slaves
from marks import second_tier, stock_kernels
from tests.bed.vm import traffic, wait_for


def pull(hosts, cable, state="down"):
    for host in hosts:
        host.adapter.fault(cable, state)


def wait_active(hosts, slave):
    for host in hosts:
        wait_for(lambda: host.get("bonding/active_slave", "bond0") == slave, f"a move to {slave}")
        wait_for(lambda: host.get("address", "bond0") == host.get("address", slave),
                 "the bond to take its slave's address")


@pytest.mark.parametrize("mode, transport", [
    pytest.param("connected", "rc", marks=stock_kernels),
    pytest.param("datagram", "ud", marks=second_tier)])
def test_streams_survive_both_ends_failing_over_at_once(fabric, mode, transport):
    a, b = hosts = bonded_pair(fabric, mode)
    streams = [traffic.Stream(a, b, b.ipv4, gap_us=50000),
               traffic.Stream(b, a, a.ipv6, gap_us=50000)]
    for cable, backup in ("link", "ib1"), ("port2/link", "ib0"):
        for host in hosts:
            wait_slaves(host, backup)
        before = b.stats(backup)
        pull(hosts, cable)
        wait_active(hosts, backup)
        wait_for(lambda: before.delta()[f"{transport}_rx_bytes"] > 1 << 17, f"traffic on {backup}")
        for stream in streams:
            stream.wait_progress(1 << 17)
        pull(hosts, cable, "up")
    for stream in streams:
        stream.finish()


def test_multicast_follows_the_active_slave_and_slaves_can_leave(fabric):
    a, b = bonded_pair(fabric, "connected")
    member = traffic.join(a, b, "239.1.2.3", dev="bond0")
    b.set("bonding/active_slave", "ib1", "bond0")
    seen = member.progress().bytes
    traffic.Endpoint(a, "udp-send", "239.1.2.3", dev="bond0", port=member.port, size=8000,
                     gap_us=20000, id=1)
    wait_for(lambda: member.progress().bytes > seen + 16000, "the group to follow the active slave")

    b.set("bonding/slaves", "-ib1", "bond0")
    wait_active([b], "ib0")
    traffic.tcp(b, a, a.ipv4, size=1 << 17)
    # The bond builds headers with its slaves' code, so it has to go with the last of them.
    b.adapter.unplug()
    assert not b.exists("/sys/class/net/bond0")


@stock_kernels
def test_bond_takes_and_announces_a_new_address_of_its_active_slave(fabric):
    a, b = bonded_pair(fabric, "datagram")
    b.ping(a)
    # Only an announcement can change the entry now.
    b.sysctl("net.ipv4.neigh.bond0.delay_first_probe_time", 3600)
    for slave in "ib1", "ib0":
        a.set("cm_transport", "uc", slave)
        assert a.get("address", "bond0") == a.get("address", "ib0")
    wait_for(lambda: " c0:" in b.run(f"ip neigh show {a.ipv4}").stdout, "the UC flag", 20)
