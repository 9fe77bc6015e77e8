# SPDX-License-Identifier: GPL-2.0
"""Pairs of hosts for Debian's programs that use RDMA or MPI, and which pairs they run on."""

import pytest

from admin import CHILD, PARTITIONS, add_child, bond_ports, interfaces_of
from marks import on

ON_RDMAVT = on("6.12+rdmavt")
ON_RDMAVT_IN_FULL = on(full=["6.12+rdmavt"])
# The server's driver, the client's driver, and their mode. Neighbours can share their hosts.
EVERY_PAIRING = [(server, client, mode) for mode in ("datagram", "connected")
                 for server, client in [("ours", "ours"), ("ours", "intree"), ("intree", "ours")]]
# Each mode with each kind of peer, and this driver on each side of an in-tree host.
MAIN_PAIRINGS = [("ours", "ours", "datagram"), ("intree", "ours", "datagram"),
                 ("ours", "ours", "connected"), ("ours", "intree", "connected")]


def pairings(always):
    """Repeats a test for every pairing. Those that are not listed are left to FULL=1."""
    return pytest.mark.parametrize("pairing", [
        pytest.param(pairing, id="{1}-to-{0}-{2}".format(*pairing),
                     marks=ON_RDMAVT if pairing in always else ON_RDMAVT_IN_FULL)
        for pairing in EVERY_PAIRING])


def hide_other_driver(host):
    """Gives another GID to the interfaces that the other driver has made for the host's ports.

    The RDMA core hands a request to the first driver that has an interface with its GID, and
    refuses it if that interface is down.
    """
    guest = host.guest
    for guid in host.adapter.guid, host.adapter.guid + 1:
        for name in interfaces_of(guest, guid):
            if guest.exists(f"/sys/class/net/{name}/cm_transport") != (host.driver == "ours"):
                octets = guest.read(f"/sys/class/net/{name}/address").split(":")
                octets[12] = "ee"
                guest.run(["ip", "link", "set", name, "address", ":".join(octets)])


def make_hosts(fabric, drivers, mode, **options):
    fabric.guest.modprobe("rdma_ucm")
    fabric.subnet(PARTITIONS)
    hosts = fabric.hosts(*drivers, mode=mode, **options)
    for host in hosts:
        hide_other_driver(host)
    return hosts


def parents(fabric, drivers, mode):
    """Like children() and bonds(), returns each host with the address to reach it at."""
    return [(host, host.ipv4) for host in make_hosts(fabric, drivers, mode)]


def children(fabric, drivers, mode):
    ends = list(zip(make_hosts(fabric, drivers, mode), ["198.51.100.1", "198.51.100.2"]))
    for host, address in ends:
        add_child(host, f"{address}/24")
        host.set_mode(mode, dev=CHILD)
    return ends


def bonds(fabric, drivers, mode):
    """The active slave is on the second port, which no program would take by default."""
    hosts = make_hosts(fabric, drivers, mode, up=False, addresses=False, adapter={"ports": 2})
    return [(host, host.ipv4) for host in bond_ports(hosts, mode, "ib1")]


def _reachable(fabric, build, drivers, mode):
    (first, _), (_, address) = ends = build(fabric, drivers, mode)
    # The programs allow only seconds for finding a neighbour.
    first.ping(address)
    return ends


def server_and_client(shared, pairing, build=parents):
    """Returns those two hosts, and the server's address."""
    *drivers, mode = pairing
    ends = shared(_reachable, build, sorted(drivers), mode)
    (server, address), (client, _) = ends if drivers == sorted(drivers) else reversed(ends)
    return server, client, address
