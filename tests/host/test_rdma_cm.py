# SPDX-License-Identifier: GPL-2.0
"""rdma_cm finds ports, P_Keys and listeners by IP address.

The listeners are in network namespaces, so the core reaches them only through the interface that
the driver names for a request.
"""

import ipaddress

from admin import CHILD, PKEY, add_child, bonded_pair, installed, start, wait_slaves
from marks import stock_kernels, with_rdmavt
from tests.bed.vm import traffic, wait_for

pytestmark = with_rdmavt


def rdmacm(namespace, *arguments, until):
    namespace.guest.modprobe("rdma_ucm")
    process = namespace.start(["rdmacm", *arguments])
    process.wait_output(until)
    return process


def gid(namespace, dev):
    return ipaddress.IPv6Address(bytes.fromhex(namespace.get("address", dev).replace(":", ""))[4:])


def assert_connects(client, server, address, dev, pkey=0xffff, port=1, bind=None):
    listener = rdmacm(server, "listen", bind or address, until="listening")
    caller = rdmacm(client, "connect", address, until="established")
    listener.wait_output("established")
    near, far = gid(client, dev), gid(server, dev)
    assert f"port={port} pkey={pkey:#06x} local={near} remote={far}\n" in caller.kill().stdout
    assert f"port={port} pkey={pkey:#06x} local={far} remote={near}\n" in listener.kill().stdout


@stock_kernels
def test_connects_over_a_parent_and_over_children(fabric):
    a, b = installed(fabric)
    assert_connects(a, b, b.ipv4, "ib0")
    assert_connects(a, b, b.ipv6, "ib0")

    add_child(a, "198.51.100.1/24", "2001:db8:1::1/64")
    add_child(b, "198.51.100.2/24")
    assert_connects(a, b, "198.51.100.2", CHILD, PKEY)

    # It shares the port, the GID and the P_Key with b's child: only the address tells them apart.
    twin = fabric.namespace("twin")
    b.run(f"ip link add link ib0 name twin type ipoib pkey {PKEY:#x}")
    twin.take(b, "twin", CHILD)
    start(twin, CHILD, "198.51.100.3/24", "2001:db8:1::3/64")
    assert_connects(a, twin, "198.51.100.3", CHILD, PKEY, bind="0.0.0.0")
    assert_connects(a, twin, "2001:db8:1::3", CHILD, PKEY)
    assert_connects(a, b, "198.51.100.2", CHILD, PKEY, bind="0.0.0.0")


def test_connects_over_a_bond_before_and_after_failover(fabric):
    a, b = hosts = bonded_pair(fabric, "datagram")
    assert_connects(a, b, b.ipv4, "bond0")
    # With a second candidate, the address has to be found on the slave's master.
    b.run("ip link add link ib1 name twin type ipoib")
    for host in hosts:
        wait_slaves(host, "ib1")
        host.set("bonding/active_slave", "ib1", "bond0")
    assert_connects(a, b, b.ipv4, "bond0", port=2)
    assert_connects(a, b, b.ipv6, "bond0", port=2)


def test_umcast_leaves_a_group_to_the_program_that_joined_it(fabric):
    a, b = installed(fabric)
    mgids = {"239.1.2.3": "ff12:401b:ffff::f01:203", "239.1.2.4": "ff12:401b:ffff::f01:204"}
    taken, free = mgids

    def attached():
        groups = fabric.guest.read(f"{b.adapter.debugfs}/groups")
        return {group for group, mgid in mgids.items() if mgid in groups}

    rdmacm(b, "join", b.ipv4, taken, until="established")
    b.set("umcast", 1)
    member = traffic.Endpoint(b, "udp-recv", taken, timeout=3600)
    traffic.join(a, b, free)
    assert attached() == {free}

    b.set("umcast", 0)
    wait_for(lambda: attached() == {taken, free}, "the driver to join the program's group")
    traffic.Endpoint(a, "udp-send", taken, port=member.port, gap_us=20000)
    wait_for(lambda: member.progress().packets, "datagrams to arrive")
